--- A CPU's inner loops over stored rows, on explicit vectors. Complex numbers stay interleaved, and are multiplied with
--- the help of a copy whose parts are swapped.
local draft = require "moonkern.draft"
local mk = require "moonkern"

local A, add, declare, let = mk.ast, draft.add, draft.declare, draft.let

local VECTOR_BYTES <const> = 32

local lanes = {}

--- The elements in one vector.
---@param precision moonkern.precision
---@return integer
function lanes.count(precision) return VECTOR_BYTES // precision.size end

---@param precision moonkern.precision
---@param lane fun(k: integer): moonkern.operand
---@param type? string of a lane, if not the one that sums take
---@return moonkern.node
local function compose(precision, lane, type)
  local list = {}
  for k = 1, lanes.count(precision) * precision.parts do
    list[k] = lane(k - 1)
  end
  return A.compose(("%sx%d"):format(type or precision.real, #list), table.unpack(list))
end

--- A variable that points to the same memory, as reals.
local function reals_at(body, precision, name, pointer, qualifiers)
  local scalar = precision.parts == 2 and precision.real or tostring(A.type(pointer[0]))
  return let(body, name, A.cast(pointer, ("%s %s*"):format(qualifiers, scalar))), scalar
end

local function converted(vector, type) return A.cast(vector, type .. tostring(A.type(vector)):match("x%d+$")) end

local function swapped(precision, vector)
  return compose(precision, function(k) return vector[k ~ 1] end)
end

--- Adds a variable that holds the vector at a pointer.
---@param body table
---@param precision moonkern.precision
---@param name string
---@param pointer moonkern.node
---@return moonkern.node
function lanes.load(body, precision, name, pointer)
  local from, scalar = reals_at(body, precision, name .. "_at", pointer, "const")
  local vector = compose(precision, function(k) return from[k] end, scalar)
  return let(body, name, converted(vector, precision.real))
end

--- Adds `terms` to the vector at a pointer.
---@param body table
---@param precision moonkern.precision
---@param pointer moonkern.node
---@param terms fun(total: moonkern.node): moonkern.node
function lanes.accumulate(body, precision, pointer, terms)
  local sum = terms(lanes.load(body, precision, "old", pointer))
  local to, scalar = reals_at(body, precision, "to", pointer, "")
  local total = let(body, "total", converted(sum, scalar))
  for k = 0, lanes.count(precision) * precision.parts - 1 do
    add(body, A.assign(to[k], total[k]))
  end
end

--- Prepares to multiply vectors, conjugated if the sign is -1, by one number.
---@param body table
---@param precision moonkern.precision
---@param factor moonkern.node
---@param sign moonkern.node
---@return fun(total: moonkern.node, vector: moonkern.node): moonkern.node multiply_add
function lanes.multiplier(body, precision, factor, sign)
  factor = let(body, "factor", factor)
  if precision.parts == 1 then
    return function(total, vector) return total + vector * factor end
  end
  local re, im = factor.re, factor.im
  local straight = let(body, "straight", compose(precision, function(k) return k % 2 == 0 and re or sign * re end))
  local crossed = let(body, "crossed", compose(precision, function(k) return k % 2 == 0 and -sign * im or im end))
  return function(total, vector) return total + vector * straight + swapped(precision, vector) * crossed end
end

--- The sum of every `step`th lane, from `first`.
local function across(vector, first, step, count)
  if step >= count then return vector[first] end
  return across(vector, first, 2 * step, count) + across(vector, first + step, 2 * step, count)
end

--- Starts a sum of products, whose first factors are conjugated if the sign is -1.
---@param body table
---@param precision moonkern.precision
---@param sign moonkern.node
---@return fun(a: moonkern.node, x: moonkern.node): table step
---@return moonkern.node sum its value, once the steps have run
function lanes.dot(body, precision, sign)
  local count = lanes.count(precision) * precision.parts
  local straight = declare(body, "sums", "%sx%d", precision.real, count)
  if precision.parts == 1 then
    return function(a, x) return { A.update(straight, "+", a * x) } end, across(straight, 0, 1, count)
  end
  local crossed = declare(body, "crossed_sums", "%sx%d", precision.real, count)
  local re = across(straight, 0, 2, count) - sign * across(straight, 1, 2, count)
  local im = across(crossed, 0, 2, count) + sign * across(crossed, 1, 2, count)
  local function step(a, x)
    local other = swapped(precision, x)
    return { A.update(straight, "+", a * x), A.update(crossed, "+", a * other) }
  end
  return step, A.complex(re, im)
end

--- Adds a variable for the end of the whole vectors in `first` to `limit`.
---@param body table
---@param precision moonkern.precision
---@param first moonkern.node
---@param limit moonkern.node
---@return moonkern.node
function lanes.whole(body, precision, first, limit)
  return let(body, "whole", first + (A.max(limit - first, 0) & -lanes.count(precision)))
end

return lanes
