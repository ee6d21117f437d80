--- Vectors on the host: a list of lanes, as arrays take them, with operators and swizzles. Lanes keep their width, so
--- an int8x4 wraps at 8 bits. A Lua number takes the type of the vector that it meets.
local element = require "moonkern.element"
local host = require "moonkern.core.host"

local fail = element.fail
local array_operators, is_array = require("moonkern.core.expression").operators, require("moonkern.core").is_array

---@class moonkern.vector
---@field [integer] number
---@field [string] any lanes by name: `x`, `zyx`, `s0f`, `lo`, `hi`, `even`, `odd`
---@operator add(moonkern.vector|number): moonkern.vector
---@operator sub(moonkern.vector|number): moonkern.vector
---@operator mul(moonkern.vector|number): moonkern.vector
---@operator div(moonkern.vector|number): moonkern.vector
---@operator idiv(moonkern.vector|number): moonkern.vector
---@operator mod(moonkern.vector|number): moonkern.vector
---@operator pow(moonkern.vector|number): moonkern.vector
---@operator unm: moonkern.vector

local vector = {}
local metamethods = {}
local SEALED = {}
local metatables = {} ---@type table<string, table> by the vector type's name

---@param value any
---@return moonkern.element? type nil unless the value is a vector
function vector.type_of(value)
  local meta = getmetatable(value)
  return type(meta) == "table" and meta.__index == metamethods.__index and meta.layout or nil
end

local type_of = vector.type_of

--- Turns a list of lanes that are already of the type `lane` into a vector.
---@param lane moonkern.element
---@param lanes any[]
---@return moonkern.vector
function vector.adopt(lane, lanes)
  local name = lane.name .. "x" .. #lanes
  local meta = metatables[name]
  if not meta then
    meta = { __name = name, layout = element.of(name) }
    for event, handler in pairs(metamethods) do
      meta[event] = handler
    end
    metatables[name] = meta
  end
  return setmetatable(lanes, meta)
end

--- As `adopt`, but the lanes are hidden, so that `array[i][k] = x` raises instead of changing a copy.
---@param lane moonkern.element
---@param lanes any[]
---@return moonkern.vector
function vector.seal(lane, lanes) return setmetatable({ [SEALED] = lanes }, getmetatable(vector.adopt(lane, lanes))) end

--- Makes a vector from one scalar, or from scalars and vectors that have its number of lanes between them.
---@param layout moonkern.element
---@param convert fun(lane: moonkern.element, value: any): any
---@param ... any
---@return moonkern.vector
function vector.new(layout, convert, ...)
  local lanes = {}
  for i = 1, select("#", ...) do
    local part = select(i, ...)
    if type_of(part) then
      for k = 1, #part do
        lanes[#lanes + 1] = convert(layout.element, part[k])
      end
    else
      lanes[#lanes + 1] = convert(layout.element, part)
    end
  end
  for k = 2, #lanes == 1 and layout.length or 0 do
    lanes[k] = lanes[1]
  end
  if #lanes ~= layout.length then fail("a %s takes %d lanes or one, got %d", layout.name, layout.length, #lanes) end
  return vector.adopt(layout.element, lanes)
end

--- The lane type in which two vectors meet, by C's usual conversions.
---@param a moonkern.element
---@param b moonkern.element
---@return moonkern.element
local function common_lane(a, b)
  if (a.kind == "float") ~= (b.kind == "float") then return a.kind == "float" and a or b end
  if a.size ~= b.size then return a.size > b.size and a or b end
  return a.signed and b or a
end

--- Applies a function lane by lane, to operands of which at least one is a vector.
---@param operate fun(lane: moonkern.element, ...: any): any
---@param is_float boolean whether integer lanes become float64 first
---@param ... any
---@return moonkern.vector
function vector.map(operate, is_float, ...)
  local operands, lane, length = table.pack(...), nil, nil
  for i = 1, operands.n do
    local layout = type_of(operands[i])
    if layout then
      if length and length ~= layout.length then
        fail("vectors of %d and %d lanes cannot meet", length, layout.length)
      end
      lane, length = lane and common_lane(lane, layout.element) or layout.element, layout.length
    elseif not math.type(operands[i]) then
      fail("expected a vector or a number, got %s", host.describe(operands[i]))
    end
    is_float = is_float or math.type(operands[i]) == "float"
  end
  ---@cast lane moonkern.element
  if is_float and lane.kind ~= "float" then lane = element.of("float64") end
  local lanes, values = {}, {}
  for k = 1, length do
    for i, operand in ipairs(operands) do
      values[i] = element.convert(lane, math.type(operand) and operand or operand[k])
    end
    lanes[k] = operate(lane, table.unpack(values))
    if type(lanes[k]) ~= "boolean" then lanes[k] = element.convert(lane, lanes[k]) end
  end
  return vector.adopt(type(lanes[1]) == "boolean" and element.of("bool") or lane, lanes)
end

--- The bits of an integer lane, without the copies of its sign.
---@param lane moonkern.element
---@param value integer
---@return integer
function vector.bits(lane, value) return value & (1 << lane.size * 8) - 1 end

---@param lane moonkern.element
---@param a number
---@param b number
---@return number
local function floor_divide(lane, a, b)
  if lane.kind == "integer" and b == 0 then fail("integer division by zero") end
  if lane.name ~= "uint64" then return a // b end
  if b < 0 then return math.ult(a, b) and 0 or 1 end
  local quotient = (a >> 1) // b << 1
  return math.ult(a - quotient * b, b) and quotient or quotient + 1
end

local operators = {
  __add = function(_, a, b) return a + b end,
  __sub = function(_, a, b) return a - b end,
  __mul = function(_, a, b) return a * b end,
  __div = function(_, a, b) return a / b end,
  __pow = function(_, a, b) return a ^ b end,
  __unm = function(_, a) return -a end,
  __idiv = floor_divide,
  __mod = function(lane, a, b) return lane.kind == "float" and a % b or a - floor_divide(lane, a, b) * b end,
  __band = function(_, a, b) return a & b end,
  __bor = function(_, a, b) return a | b end,
  __bxor = function(_, a, b) return a ~ b end,
  __bnot = function(_, a) return ~a end,
  __shl = function(lane, a, b) return vector.bits(lane, a) << b end,
  __shr = function(lane, a, b) return vector.bits(lane, a) >> b end,
}
for event, operate in pairs(operators) do
  local is_float = event == "__div" or event == "__pow"
  metamethods[event] = function(a, b)
    if is_array(b) then return array_operators[event](a, b) end
    return vector.map(operate, is_float, a, b)
  end
end

local halves = {
  lo = function(k) return k end,
  hi = function(k, half) return half + k end,
  even = function(k) return 2 * k - 1 end,
  odd = function(k) return 2 * k end,
}

--- The lanes that a subscript or a swizzle names.
---@param layout moonkern.element
---@param key any
---@return integer[]
local function select_lanes(layout, key)
  local chosen = {}
  if math.type(key) and math.tointeger(key) then
    if key < 1 or key > layout.length then fail("index %d is outside 1..%d", key, layout.length) end
    chosen[1] = key
  elseif halves[key] then
    for k = 1, layout.length % 2 == 0 and layout.length // 2 or 0 do
      chosen[k] = halves[key](k, layout.length // 2)
    end
  elseif type(key) == "string" then
    local digits = key:match("^s(%x+)$")
    for letter in (digits or key):gmatch(".") do
      chosen[#chosen + 1] = digits and tonumber(letter, 16) + 1 or ("xyzw"):find(letter, 1, true) or math.maxinteger
    end
  end
  if #chosen == 0 or math.max(table.unpack(chosen)) > layout.length then
    fail("a %s has no lane %s", layout.name, tostring(key))
  end
  return chosen
end

function metamethods.__index(v, key)
  local layout = getmetatable(v).layout
  if element.ends_ipairs(key, layout.length) then return nil end
  local lanes = select_lanes(layout, key)
  for i, k in ipairs(lanes) do
    lanes[i] = rawget(rawget(v, SEALED) or v, k)
  end
  if #lanes == 1 then return lanes[1] end
  return vector.adopt(layout.element, lanes)
end

function metamethods.__len(v) return getmetatable(v).layout.length end

function metamethods.__newindex() fail("a vector cannot be changed: make a new one with mk.vector") end

function metamethods.__tostring(v)
  local lanes = {}
  for k = 1, #v do
    lanes[k] = tostring(v[k])
  end
  return ("%s(%s)"):format(getmetatable(v).__name, table.concat(lanes, ", "))
end

return vector
