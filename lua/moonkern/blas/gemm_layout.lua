--- Reads the layouts of a product's arrays: it orients the product, and merges its batch dimensions.
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local precision = require "moonkern.blas.precision"
local problems = require "moonkern.blas.gemm_problem"

local abs = math.abs

--- What a generator's space and parameters depend on.
---@class moonkern.gemm_sizes
---@field m integer
---@field n integer
---@field k integer
---@field count integer products
---@field lane string
---@field parts integer
---@field a_along "outer"|"depth"
---@field b_along "outer"|"depth"
---@field is_uneven boolean tiles differ in their work
---@field info moonkern.device_info

local layout = {}

--- An array as a batch of matrices, whose two directions have the given names.
local function read_matrix(array, rows, columns, own_rank)
  local shape, strides, offset = array:shape(), host.strides(array)
  local rank = #shape
  return {
    rank = rank,
    batch_rank = rank - (own_rank or 2),
    shape = shape,
    strides = strides,
    offset = offset,
    [rows] = strides[rank - 1],
    [columns] = strides[rank],
  }
end

local function merge_batches(matrices)
  local c = matrices[3]
  return problems.levels(c.shape, 1, c.batch_rank, matrices, function(matrix, d)
    local own = d - c.batch_rank + matrix.batch_rank
    return own >= 1 and matrix.shape[own] > 1 and matrix.strides[own] or 0
  end)
end

--- How many neighbours a 16-byte access may take in every line of a matrix.
local function find_run(matrix, levels, type, length, stride, other_stride)
  local run = math.min(16 // element.of(type).size, 4)
  local bits = matrix.offset | length | other_stride
  for _, level in ipairs(levels) do
    bits = bits | level[matrix]
  end
  return stride == 1 and bits % run == 0 and not matrix.structure and run or 1
end

---@return moonkern.gemm_factor_form
local function describe_factor(matrix, levels, type, size, k)
  local is_deep = size == 1 or k > 1 and abs(matrix.depth) <= abs(matrix.outer)
  if matrix.structure == "patches" then is_deep = false end
  local length, stride = is_deep and k or size, is_deep and matrix.depth or matrix.outer
  return {
    rank = matrix.rank,
    along = is_deep and "depth" or "outer",
    is_dense = stride == 1 or length == 1,
    run = find_run(matrix, levels, type, length, stride, is_deep and matrix.outer or matrix.depth),
    conjugate = matrix.conjugate,
    structure = matrix.structure,
    holds_later = matrix.holds_later,
    unit = matrix.unit,
  }
end

local function read_structures(a, b, c, options)
  local upper = options.upper == true
  for matrix, name in pairs { [a] = "a", [b] = "b", [c] = "c" } do
    matrix.structure, matrix.conjugate = options[name .. "_is"], options["conjugate_" .. name] or nil
    if matrix.structure then
      matrix.holds_later, matrix.unit = upper == (matrix ~= b), options.unit or nil
    end
  end
end

--- Whether every plain operand can be taken in runs.
---@param form moonkern.gemm_form
local function has_runs(form)
  for _, name in ipairs { "a", "b", "c" } do
    if form[name].run == 1 and not form[name].structure then return false end
  end
  return true
end

--- The product as its kernels see it, which is transposed if that suits C's layout or puts a thin side first.
--- Its shape is what the tuner's results are filed under.
---@param family moonkern.gemm_family
---@param arrays moonkern.array[] both factors, and C
---@param options moonkern.gemm_options
---@return table shape
---@return moonkern.gemm_form
---@return table<string, integer> numbers the strides, by the names of their parameters
---@return boolean is_swapped
function layout.describe(family, arrays, options)
  local type, patches = arrays[3]:dtype(), options.patches
  local a, c = read_matrix(arrays[1], "outer", "depth"), read_matrix(arrays[3], "row", "column")
  local b = read_matrix(arrays[2], "depth", "outer", patches and 3)
  local m, n, k = c.shape[c.rank - 1], c.shape[c.rank], options.scales_only and 0 or a.shape[a.rank]
  read_structures(a, b, c, options)
  if patches then
    b.structure, b.channel, b.y, b.x = "patches", table.unpack(b.strides, b.rank - 2)
  end
  local levels = merge_batches { a, b, c }
  local last, is_plain = levels[#levels], not (a.structure or b.structure or c.structure)
  if last and is_plain and last[b] == 0 and last[a] == m * a.outer and last[c] == m * c.row then
    m, levels[#levels] = m * last.size, nil
  end

  local is_swapped = abs(c.row) < abs(c.column)
  if math.min(m, n) <= family.thin then is_swapped = n < m end
  if is_swapped then
    a, b, m, n, c.row, c.column = b, a, n, m, c.column, c.row
    if c.structure then c.holds_later = not c.holds_later end
  end
  levels[1] = levels[1] or { size = 1, [a] = 0, [b] = 0, [c] = 0 }

  local form = {
    type = type,
    batch_rank = #levels,
    a = describe_factor(a, levels, type, m, k),
    b = describe_factor(b, levels, type, n, k),
    c = { rank = c.rank, is_dense = c.column == 1 or n == 1, structure = c.structure, holds_later = c.holds_later },
  }
  form.c.run = find_run(c, levels, type, n, c.column, c.row)

  local numbers, count = {}, 1
  for name, value in pairs(patches or {}) do
    numbers[name] = value
  end
  for name, matrix in pairs { a = a, b = b, c = c } do
    for _, stride in ipairs { "outer", "depth", "row", "column", "channel", "y", "x" } do
      numbers[name .. "_" .. stride] = matrix[stride]
    end
    for position, level in ipairs(levels) do
      numbers[name .. "_step" .. position], numbers["batch" .. position] = level[matrix], level.size
    end
  end
  for _, level in ipairs(levels) do
    count = count * level.size
  end
  local shape = { type = type, m = m, n = n, k = k, count = count, a = form.a.along, b = form.b.along }
  shape.is_thin, shape.has_runs = m <= family.thin, has_runs(form)
  return shape, form, numbers, is_swapped
end

---@param shape table
---@param info moonkern.device_info
---@return moonkern.gemm_sizes
function layout.sizes(shape, info)
  local sizes = { m = shape.m, n = shape.n, k = shape.k, count = shape.count, a_along = shape.a, b_along = shape.b }
  sizes.info, sizes.is_uneven, sizes.lane, sizes.parts = info, false, precision.arithmetic(shape.type)
  return sizes
end

return layout
