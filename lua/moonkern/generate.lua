--- Arrays that follow from their elements' positions. Each is an expression, so it fuses with what is done to it.
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local intrinsics = require "moonkern.intrinsics"
local mk = require "moonkern.core"
local random = require "moonkern.random"
local record = require "moonkern.core.record"

local fail = element.fail
local positions = require("moonkern.core.expression").positions

local generate = {}

local NARROW_INTEGERS = { int8 = true, uint8 = true, int16 = true, uint16 = true, int32 = true, uint32 = true }
local NARROW_FLOATS = { float16 = true, float32 = true, complex64 = true }

--- Parts the numbers that lead the arguments from the type and the device after them.
---@param name string
---@param fewest integer
---@param most integer
---@param ... any
---@return number[] numbers
---@return moonkern.type? type
---@return moonkern.device|string|nil device
local function leading_numbers(name, fewest, most, ...)
  local numbers, count = { ... }, 0
  while count < most and type(numbers[count + 1]) == "number" do
    count = count + 1
    if not intrinsics.isfinite(numbers[count]) then fail("mk.%s takes finite numbers, got %s", name, numbers[count]) end
  end
  if count < fewest then
    fail("mk.%s: argument %d must be a number, got %s", name, count + 1, host.describe(numbers[count + 1]))
  end
  return table.move(numbers, 1, count, 1, {}), numbers[count + 1], numbers[count + 2]
end

--- Reals are worked out in float64, unless the device lacks it and the result is narrower.
---@param index moonkern.array
---@param type? moonkern.type
---@return boolean
local function works_in_float32(index, type) return NARROW_FLOATS[type] and not index:device():info().has_float64 end

---@param first number
---@param last number
---@param step number
---@return integer
local function count_steps(first, last, step)
  if step > 0 and first > last or step < 0 and first < last then return 0 end
  local steps
  if math.type(first) == "integer" and math.type(last) == "integer" and math.type(step) == "integer" then
    steps = (last - first < 0) == (step < 0) and (last - first) // step or first == last and 0
  else
    -- A last value that only rounding takes past the bound still counts.
    steps = math.tointeger(math.floor((last - first + 0.0) / step * (1 + 0x1p-50)))
  end
  if not steps or steps < 0 or steps == math.maxinteger then fail("mk.range: the range has too many elements") end
  return steps + 1
end

---@param ... any
---@return moonkern.array
function generate.range(...)
  local numbers, type, device = leading_numbers("range", 1, 3, ...)
  if #numbers == 1 then table.insert(numbers, 1, 1) end
  local first, last, step = numbers[1], numbers[2], numbers[3] or 1
  if step == 0 then fail("mk.range: the step cannot be 0") end
  local is_real = math.type(first) == "float" or math.type(last) == "float" or math.type(step) == "float"
  local count = count_steps(first, last, step)
  for _, bound in
    ipairs(count > 0 and not is_real and NARROW_INTEGERS[type] and { first, first + (count - 1) * step } or {})
  do
    if intrinsics.cast(bound, type) ~= bound then fail("mk.range: %d is not a value of %s", bound, type) end
  end
  local index = positions(count, device)
  if is_real and works_in_float32(index, type) then index = index:astype("float32") end
  local values = first + index * (is_real and step + 0.0 or step)
  return type and values:astype(type) or values
end

---@param ... any
---@return moonkern.array
function generate.linspace(...)
  local numbers, type, device = leading_numbers("linspace", 3, 3, ...)
  local first, last, count = numbers[1] + 0.0, numbers[2] + 0.0, numbers[3]
  local index, intervals = positions(count, device), math.max(count - 1, 1)
  local step = (last - first) / intervals
  if math.abs(step) == math.huge then step = last / intervals - first / intervals end
  if works_in_float32(index, type) then
    -- Each half counts from its own end, which halves the error, and nothing overflows between the ends.
    step = intervals > 1 and step or 0.0
    local rising = first + index:astype("float32") * step
    local falling = last - (intervals - index):astype("float32") * step
    return mk.where(index:le(intervals // 2), rising, falling):astype(type)
  end
  return mk.where(index:eq(math.tointeger(intervals)), last, first + index * step):astype(type or "float64")
end

---@param ... any
---@return moonkern.array
function generate.eye(...)
  local numbers, type, device = leading_numbers("eye", 1, 2, ...)
  return positions({ numbers[1], 1 }, device):eq(positions(numbers[2] or numbers[1], device)):astype(type or "float64")
end

---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array
function generate.outer(a, b)
  for _, vector in ipairs { a or false, b or false } do
    if not mk.is_array(vector) then fail("mk.outer takes two arrays, got %s", host.describe(vector or nil)) end
    if #vector:shape() > 1 then
      fail("mk.outer takes arrays of one dimension, got %s", table.concat(vector:shape(), "x"))
    end
  end
  -- The conversion is a temporary, whose reshaping computes nothing.
  return a:astype(a:dtype()):reshape { #a, 1 } * b
end

--- The seeds of calls that name none: each call draws afresh, and a program draws the same at every run.
local next_seed = math.mininteger
--- A recorded call moves its seed on by this much at each replay. Being odd, it meets every seed before any repeats.
local SEEDS_PER_REPLAY <const> = 0x9e3779b97f4a7c15

---@param name string
---@param by_type table<string, fun(seed: integer, index: integer): number>
---@return function
local function drawing(name, by_type)
  return function(shape, seed, dtype, device)
    if type(seed) == "string" then
      seed, dtype, device = nil, seed, dtype
    end
    local counter ---@type moonkern.array?
    if seed == nil then
      seed, next_seed = next_seed, next_seed + 1
      counter = record.counter(seed, device)
    end
    if not (math.type(seed) and math.tointeger(seed)) then
      fail("mk.%s: the seed must be an integer, got %s", name, host.describe(seed))
    end
    local draw = by_type[dtype or "float64"]
      or fail("mk.%s draws float16, float32 or float64, not %s", name, tostring(dtype))
    if counter then counter:assign(counter + SEEDS_PER_REPLAY) end
    return mk.map(draw, counter or math.tointeger(seed), positions(shape, device) + 1):astype(dtype or "float64")
  end
end

--- With 11 bits, so that none rounds up to 1.
---@param seed integer
---@param index integer
---@return number
local function uniform16(seed, index) return intrinsics.cast(random.bits(seed, index) >> 53, "float32") * 0x1p-11 end

generate.rand = drawing("rand", { float16 = uniform16, float32 = random.uniform32, float64 = random.uniform })
generate.randn = drawing("randn", { float16 = random.normal32, float32 = random.normal32, float64 = random.normal })

return generate
