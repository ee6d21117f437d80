-- The oracle's reductions. Each has `result(type)`, and `fold(values, slacks, type, result_type)` for one result's
-- elements, row by row. With `converts`, those come in the type that it gives.
local slack = require "spec.oracle.slack"
local types = require "spec.oracle.types"

local UNKNOWN = slack.UNKNOWN
local SUM_ULPS = 4 -- of the sum of the sizes, which is all that compensation can promise when terms cancel

local reductions = {}

local function accumulator(t) return t.name == "float16" and types.float32 or t.part or t end

local function widened(t)
  if t.kind == "bool" or t.is_signed then return types.int64 end
  return t.kind == "integer" and types.uint64 or t
end

local function floating(t) return (t.kind == "bool" or t.kind == "integer") and types.float64 or t end

local function total(list)
  local sum = 0
  for _, value in ipairs(list) do
    sum = sum + value
  end
  return sum
end

local function parts(values, k)
  local list = {}
  for i, z in ipairs(values) do
    list[i] = z[k]
  end
  return list
end

local function real_sum(values, t)
  local sum, lost, special, sizes, are_sixteenths = 0.0, 0.0, 0.0, 0.0, true
  for _, value in ipairs(values) do
    if slack.is_finite(value) then
      local next_sum = sum + value
      lost = lost + (math.abs(sum) >= math.abs(value) and sum - next_sum + value or value - next_sum + sum)
      sum, sizes, are_sixteenths = next_sum, sizes + math.abs(value), are_sixteenths and value * 16 % 1 == 0
    else
      special = special + value
    end
  end
  if sizes > t.largest / 4 then return sum, UNKNOWN end -- some order may overflow
  if special ~= 0 then return special, 0 end
  if are_sixteenths and sizes * 16 * t.epsilon < 1 then return sum, sum == 0 and #values > 0 and slack.SIGN or 0 end
  return sum + lost, SUM_ULPS * t.epsilon * sizes + slack.SIGN
end

local function sum_over(count, values, slacks, t, ulps)
  local inherited = total(slacks)
  if t.kind == "integer" then return slack.settle(t, total(values), inherited, 0) end
  if t.kind == "float" then
    local sum, room = real_sum(values, accumulator(t))
    return slack.settle(t, sum / count, (room + inherited) / math.max(count, 1), ulps)
  end
  local re, re_room = real_sum(parts(values, 1), t.part)
  local im, im_room = real_sum(parts(values, 2), t.part)
  return slack.settle(t, { re / count, im / count }, (re_room + im_room + inherited) / math.max(count, 1), ulps)
end

reductions.sum = { result = widened, converts = widened }
function reductions.sum.fold(values, slacks, t) return sum_over(1, values, slacks, t, 0) end

reductions.mean = { result = floating, converts = floating }
function reductions.mean.fold(values, slacks, t) return sum_over(#values, values, slacks, t, 2) end

reductions.prod = { result = widened, converts = widened }
function reductions.prod.fold(values, slacks, t)
  local product = types.cast(types.int8, t, 1)
  for _, value in ipairs(values) do
    product = t.kind ~= "complex" and product * value
      or { product[1] * value[1] - product[2] * value[2], product[1] * value[2] + product[2] * value[1] }
  end
  if t.kind == "integer" then return slack.settle(t, product, total(slacks), 0) end
  local real, growth, shrinkage, relative = accumulator(t), 1.0, 1.0, 0.0
  for k, value in ipairs(values) do
    local size = slack.size(value)
    if slacks[k] > 0 then relative = relative + slacks[k] / size end
    if size > 1 and size < math.huge then growth = growth * size end
    if size < 1 and size > 0 then shrinkage = shrinkage * size end
  end
  relative = relative + #values * real.epsilon * (t.kind == "complex" and 2 or 1)
  local is_safe = growth < real.largest / 8 and shrinkage > 8 / real.largest and relative < 0.1 -- in any order
  if not is_safe then return types.round(t, product), UNKNOWN end
  return slack.settle(t, product, slack.is_finite(product) and 2 * relative * slack.size(product) or 0, 1)
end

reductions.norm = { result = function(t) return t.part or floating(t) end, converts = floating }
function reductions.norm.fold(values, slacks, t, result)
  if t.kind == "complex" then values = table.move(parts(values, 2), 1, #values, #values + 1, parts(values, 1)) end
  local scale, has_nan, squares = 0.0, false, {}
  for _, value in ipairs(values) do
    scale, has_nan = math.max(scale, math.abs(value)), has_nan or value ~= value
  end
  local inherited = 2 * total(slacks)
  if has_nan then return 0 / 0, (scale == math.huge or inherited == UNKNOWN) and UNKNOWN or 0 end -- hypot prefers inf
  if scale == 0 or scale == math.huge then return slack.settle(result, scale, inherited, 0) end
  for k, value in ipairs(values) do
    squares[k] = (value / scale) ^ 2
  end
  local norm = scale * math.sqrt((real_sum(squares, types.float64)))
  local underflow = math.sqrt(#values * accumulator(t).tiny) -- only overflow is ruled out
  return slack.settle(result, norm, inherited + math.min(underflow, underflow ^ 2 / norm), 6)
end

local function ordered(t) return t.kind == "complex" and types.leave_open("the order of complex numbers") or t end

for name, direction in pairs { min = -1, max = 1 } do
  local function beats(t, a, b)
    if a ~= a or b ~= b then return b == b end
    if direction < 0 then
      a, b = b, a
    end
    if t.kind == "bool" then return a and not b end
    if t.name == "uint64" then return math.ult(b, a) end
    return a > b
  end

  -- The winner's position, the widest slack among those that could win, and whether another could.
  local function winner(values, slacks, t)
    local best = 1
    for k = 2, #values do
      if beats(t, values[k], values[best]) then best = k end
    end
    local widest, is_contested = slacks[best], false
    for k, room in ipairs(slacks) do
      local reach = room + slacks[best]
      if k ~= best and reach > 0 and slack.distance(values[k], values[best]) <= reach then
        widest, is_contested = math.max(widest, room), true
      end
    end
    return best, widest, is_contested
  end

  reductions[name] = { result = ordered, needs_elements = true }
  reductions[name].fold = function(values, slacks, t)
    local best, widest = winner(values, slacks, t)
    return values[best], widest
  end

  reductions["arg" .. name] = { result = function(t) return ordered(t) and types.int64 end, needs_elements = true }
  reductions["arg" .. name].fold = function(values, slacks, t)
    local best, _, is_contested = winner(values, slacks, t)
    return best, is_contested and UNKNOWN or 0
  end
end

for name, decisive in pairs { any = true, all = false } do
  local function bool() return types.bool end
  reductions[name] = { result = bool, converts = bool }
  reductions[name].fold = function(values, slacks)
    for k, value in ipairs(values) do
      if value == decisive and slacks[k] == 0 then return decisive, 0 end
    end
    return not decisive, total(slacks)
  end
end

return reductions
