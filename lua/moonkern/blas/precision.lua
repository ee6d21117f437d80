--- What kernels need to know of each element type, and arithmetic on scalars that may be complex.
local element = require "moonkern.element"

---@class moonkern.precision
---@field type string
---@field wide string what it accumulates in
---@field real string a part of `wide`
---@field parts integer 2 for a complex type
---@field size integer of `wide`, in bytes

local precision = {}

--- The real type that a product's sums are kept in, and how many of those make a number.
---@param type string
---@return string lane
---@return integer parts
function precision.arithmetic(type)
  local layout = element.of(type)
  if layout.kind == "complex" then return layout.element.name, 2 end
  if layout.kind == "float" then return layout.size == 8 and "float64" or "float32", 1 end
  return (layout.size == 8 or layout.kind == "bool") and "uint64" or "uint32", 1
end

local TYPES = {} ---@type table<string, moonkern.precision>
for _, type in ipairs { "float16", "float32", "float64", "complex64", "complex128" } do
  local real, parts = precision.arithmetic(type)
  local wide = parts == 2 and type or real
  TYPES[type] = { type = type, wide = wide, real = real, parts = parts, size = element.of(wide).size }
end

---@param x moonkern.array
---@return moonkern.precision
function precision.of(x) return TYPES[x:dtype()] end

---@param value number|number[]
---@return number|number[]
function precision.conjugate(value) return type(value) == "table" and { value[1], -value[2] } or value end

--- Whether a scalar from Lua is that real number.
---@param scalar number|number[]
---@param real number
---@return boolean
function precision.equals(scalar, real)
  return scalar == real or type(scalar) == "table" and scalar[1] == real and scalar[2] == 0
end

--- `y = beta y`, which does not read `y` if beta is 0.
---@param beta number|number[]
---@param y moonkern.array
function precision.rescale(beta, y)
  if beta == 0 then
    y:assign(0)
  elseif beta ~= 1 then
    y:assign(y:astype(precision.of(y).wide) * beta)
  end
end

return precision
