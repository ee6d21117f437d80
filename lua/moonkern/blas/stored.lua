--- Full, band and packed storage as one index map, whose numbers are a kernel's arguments. Counting from 0, element
--- (i, j) is `array[i * row_step][offset + i * shift + curve * i * (i + 1) / 2 + j]`, and each row is contiguous.
--- A kernel works on the elements within `below` and `above` of the diagonal that lie in a window of rows and columns.
local draft = require "moonkern.draft"
local host = require "moonkern.core.host"
local mk = require "moonkern"

local A = mk.ast

---@class moonkern.stored_matrix
---@field array moonkern.array
---@field row_step integer
---@field offset integer
---@field shift integer
---@field curve integer
---@field below integer -1 leaves out the diagonal of an upper triangle
---@field above integer
---@field top integer the window's first row
---@field bottom integer just past its last
---@field left integer
---@field right integer
---@field is_upper boolean
---@field is_transposed boolean whether the routine's matrix is the transpose of this one

local stored = {}

--- The dimension along which a matrix has no gaps, the last by preference.
---@param a moonkern.array
---@return integer?
function stored.dense_dimension(a)
  local strides = host.strides(a)
  return (strides[2] == 1 or a:size(2) == 1) and 2 or strides[1] == 1 and 1 or nil
end

--- Describes a matrix that is not empty. `array` is a copy if the rows of `a` have gaps.
---@param routine moonkern.routine
---@param a moonkern.array
---@param rows integer
---@param columns integer
---@param options table
---@param hold moonkern.temporaries
---@return moonkern.stored_matrix
---@return moonkern.array? original what to assign a changed copy to
function stored.matrix(routine, a, rows, columns, options, hold)
  local storage, is_upper, is_transposed = routine.storage, options.upper == true, options.transpose == true
  local row_step, offset, shift, curve, original = 1, 0, 0, 0, nil
  if storage == "packed" then
    a, row_step, shift, curve = hold(a:reshape { 1, #a }), 0, is_upper and rows or 0, is_upper and -1 or 1
  end
  local dense = stored.dense_dimension(a)
  if dense == 1 and storage == "full" then
    a, is_upper, is_transposed, rows, columns = hold(a:transpose()), not is_upper, not is_transposed, columns, rows
  elseif dense ~= 2 then
    a, original = hold(a:copy()), a
  end
  local is_general = routine.structure == "general"
  local reach = storage == "band" and a:size(2) - 1 or is_general and rows + columns - 2 or rows - 1
  local below = is_general and rows - 1 or is_upper and 0 or reach
  if storage == "band" then
    if is_general then below = options.below and math.tointeger(options.below) or reach // 2 end
    offset, shift = below, -1
  end
  local matrix = {
    array = a,
    row_step = row_step,
    offset = offset,
    shift = shift,
    curve = curve,
    below = below,
    above = reach - below,
    top = 0,
    bottom = rows,
    left = 0,
    right = columns,
    is_upper = is_upper,
    is_transposed = is_transposed,
  }
  return matrix, original
end

--- Leaves out a triangle's diagonal.
---@param m moonkern.stored_matrix
function stored.make_strict(m) m[m.is_upper and "below" or "above"] = -1 end

--- The most columns that some consecutive rows reach.
---@param m moonkern.stored_matrix
---@param rows integer
---@return integer
function stored.span(m, rows) return math.max(math.min(m.right - m.left, rows + m.below + m.above), 1) end

--- Launches a kernel whose parameters are `stored.parameters`.
---@param kernel moonkern.ast_kernel
---@param space any
---@param m moonkern.stored_matrix
function stored.launch(kernel, space, m, ...)
  local array, top, bottom, left, right = m.array, m.top, m.bottom, m.left, m.right
  kernel:launch(space, array, m.row_step, m.offset, m.shift, m.curve, m.below, m.above, top, bottom, left, right, ...)
end

local NUMBERS <const> = "row_step offset shift curve below above top bottom left right "

--- The matrix's parameters, then those in `format`.
---@param type string of the elements, with or without "const"
---@param format string
---@return table
function stored.parameters(type, format, ...)
  return draft.parameters("a: %s[][], " .. NUMBERS:gsub(" ", ": int64, ") .. format, type, ...)
end

--- A pointer to where the row's column 0 would be.
---@param p table parameters
---@param i moonkern.node
---@return moonkern.node
function stored.row(p, i)
  return A.address(p.a[i * p.row_step][0]) + (p.offset + i * p.shift + p.curve * (i * (i + 1) >> 1))
end

--- The row's first column.
---@param p table
---@param i moonkern.node
---@return moonkern.node
function stored.first(p, i) return A.max(p.left, i - p.below) end

--- Just past the row's last column.
---@param p table
---@param i moonkern.node
---@return moonkern.node
function stored.limit(p, i) return A.min(p.right, i + p.above + 1) end

--- An element in the type that it accumulates in. A sign of -1 conjugates it.
---@param precision moonkern.precision
---@param element moonkern.node
---@param sign moonkern.node
---@return moonkern.node
function stored.value(precision, element, sign)
  return precision.parts == 2 and A.complex(element.re, element.im * sign) or A.cast(element, precision.wide)
end

return stored
