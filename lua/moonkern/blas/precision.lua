--- What kernels need to know of each element type, and arithmetic on scalars that may be complex.

---@class moonkern.precision
---@field type string
---@field wide string what it accumulates in
---@field real string a part of `wide`
---@field parts integer 2 for a complex type
---@field size integer of `wide`, in bytes

---@type table<string, moonkern.precision>
local TYPES = {
  float16 = { type = "float16", wide = "float32", real = "float32", parts = 1, size = 4 },
  float32 = { type = "float32", wide = "float32", real = "float32", parts = 1, size = 4 },
  float64 = { type = "float64", wide = "float64", real = "float64", parts = 1, size = 8 },
  complex64 = { type = "complex64", wide = "complex64", real = "float32", parts = 2, size = 8 },
  complex128 = { type = "complex128", wide = "complex128", real = "float64", parts = 2, size = 16 },
}

local precision = {}

---@param x moonkern.array
---@return moonkern.precision
function precision.of(x) return TYPES[x:dtype()] end

---@param value number|number[]
---@return number|number[]
function precision.conjugate(value) return type(value) == "table" and { value[1], -value[2] } or value end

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
