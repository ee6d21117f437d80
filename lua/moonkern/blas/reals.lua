--- Arithmetic for kernels that keep a number as a list of real nodes: two for a complex one.
local draft = require "moonkern.draft"
local mk = require "moonkern"

local has_fma = require("moonkern.core.host").has_fma

local A, add, let = mk.ast, draft.add, draft.let

---@alias moonkern.gemm_value moonkern.node[]

local reals = {}

--- It is written as an fma, so that a sum is the same in a kernel that may not contract, as one with an epilogue is.
local function add_product(body, place, a, b)
  local fuses = has_fma and tostring(A.type(place)):find("^float")
  body[#body + 1] = A.assign(place, fuses and A.fma(a, b, place) or place + a * b)
end

--- Adds `sum += a * b` to a body. The parts may be vectors, and one factor may be real where the other is complex.
---@param body table
---@param sum moonkern.gemm_value
---@param a moonkern.gemm_value
---@param b moonkern.gemm_value
function reals.accumulate(body, sum, a, b)
  if #b < #a then return reals.accumulate(body, sum, b, a) end
  for part, place in ipairs(sum) do
    add_product(body, place, a[1], b[part])
  end
  if not a[2] then return end
  add_product(body, sum[1], a[2], -b[2])
  add_product(body, sum[2], a[2], b[1])
end

---@param a moonkern.gemm_value may be real where `b` is complex
---@param b moonkern.gemm_value
---@return moonkern.gemm_value
function reals.times(a, b)
  if not a[2] then return { a[1] * b[1], b[2] and a[1] * b[2] } end
  return { a[1] * b[1] - a[2] * b[2], a[1] * b[2] + a[2] * b[1] }
end

--- The same, but a scalar with no imaginary part scales each part, which keeps infinities.
---@param scalar moonkern.gemm_value
---@param value moonkern.gemm_value
---@return moonkern.gemm_value
function reals.scaled(scalar, value)
  local product = reals.times(scalar, value)
  for part = 1, value[2] and 2 or 0 do
    product[part] = A.select(A.eq(scalar[2], 0), scalar[1] * value[part], product[part])
  end
  return product
end

---@param number moonkern.node real or complex
---@return moonkern.gemm_value
function reals.split(number)
  local is_complex = tostring(A.type(number)):find("^complex")
  return is_complex and { number.re, number.im } or { number }
end

---@param value moonkern.gemm_value
---@return moonkern.node
function reals.joined(value) return value[2] and A.complex(value[1], value[2]) or value[1] end

--- Prepares to divide by a number: `x / divisor` is `x * scale * reciprocal`. The scale is 1, or a power of two where
--- the plain reciprocal would overflow or underflow.
---@param body table
---@param divisor moonkern.node
---@return moonkern.node reciprocal
---@return moonkern.node scale real
function reals.reciprocal(body, divisor)
  local parts = reals.split(divisor)
  local lane, size = A.type(parts[1]), A.call("abs", parts[1])
  size = let(body, "size", parts[2] and A.max(size, A.call("abs", parts[2])) or size)
  local limit, one = tostring(lane) == "float64" and 2 ^ 1000 or 2 ^ 100, A.constant(1, lane)
  local scale = let(body, "scale", A.select(A.lt(size, 1 / limit), 2 ^ 64, A.select(A.gt(size, limit), 2 ^ -64, one)))
  return let(body, "reciprocal", 1 / reals.joined(reals.times({ scale }, parts))), scale
end

--- A list of what `make(0)` to `make(count - 1)` give.
---@generic T
---@param count integer
---@param make fun(position: integer): T
---@return T[]
function reals.list(count, make)
  local list = {}
  for position = 1, count do
    list[position] = make(position - 1)
  end
  return list
end

local list = reals.list

--- A variable for each part of a value, starting at zero.
---@param body table
---@param name string
---@param type string
---@param parts integer
---@return moonkern.gemm_value
function reals.variable(body, name, type, parts)
  return list(parts, function() return draft.declare(body, name, type) end)
end

---@param body table
---@param places moonkern.gemm_value
---@param value moonkern.operand[]
function reals.assign(body, places, value)
  for part, place in ipairs(places) do
    add(body, A.assign(place, value[part]))
  end
end

--- The place of `count` scalars from an aligned pointer on.
---@param pointer moonkern.node
---@param qualifiers string
---@param scalar string
---@param count integer
---@return moonkern.node
function reals.vector_at(pointer, qualifiers, scalar, count)
  return A.cast(pointer, ("%s %s%s*"):format(qualifiers, scalar, count > 1 and "x" .. count or ""))[0]
end

---@param vector moonkern.node or a scalar, if `count` is 1
---@param count integer
---@return moonkern.node[]
function reals.lanes_of(vector, count)
  return count == 1 and { vector } or list(count, function(lane) return vector[lane] end)
end

---@param scalar string
---@param lanes moonkern.node[]
---@return moonkern.node
function reals.vector_of(scalar, lanes)
  return #lanes == 1 and lanes[1] or A.compose(scalar .. "x" .. #lanes, table.unpack(lanes))
end

return reals
