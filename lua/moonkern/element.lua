--- Element types as Lua tables, and the conversions that a device makes between scalars. On the host every integer is a
--- Lua integer (a uint64 keeps its bits) and every float a Lua float that has been rounded to its type.
local host = require "moonkern.core.host"
local libm = require "moonkern.core.math"

local math_type = math.type

---@class moonkern.element
---@field name string
---@field kind "bool"|"integer"|"float"|"complex"|"vector"|"struct"|"array"
---@field size integer in bytes
---@field signed boolean
---@field handle any as users give it: a name, or a struct
---@field length integer how many lanes, parts, fields or items it has
---@field element moonkern.element the type of each lane, part or item
---@field fields { name: string, offset: integer, type: moonkern.element }[]

local element = {}

--- Raises at the line of the nearest caller outside moonkern.
---@param format string
---@param ... any
function element.fail(format, ...) host.raise(format:format(...)) end

local fail = element.fail
local layouts = {} -- types live as long as the state

---@param name any a type's name, or a struct
---@return moonkern.element
function element.of(name)
  local layout = layouts[name]
  if not layout then
    layout = host.type_layout(name)
    layouts[name] = layout
  end
  return layout
end

---@param integer moonkern.element
---@param value integer
---@return integer
local function wrap(integer, value)
  local bits = integer.size * 8
  local low, sign = value & (1 << bits) - 1, 1 << bits - 1
  return integer.signed and (low ~ sign) - sign or low
end

---@param float moonkern.element
---@param value number
---@return number
local function round(float, value)
  if float.size == 8 then return value * 1.0 end
  return float.size == 4 and libm.to_float32(value) or libm.float16_value(libm.float16_bits(value))
end

---@param integer moonkern.element
---@param value number
---@return integer
local function saturate(integer, value)
  local magnitude_bits = integer.size * 8 - (integer.signed and 1 or 0)
  local limit = 2.0 ^ magnitude_bits
  if value ~= value or value < 0 and not integer.signed then return 0 end
  if value >= limit then return (1 << magnitude_bits) - 1 end
  if value <= -limit then return -1 << magnitude_bits end
  return math.tointeger(libm.trunc(value >= 2.0 ^ 63 and value - 2.0 ^ 64 or value)) --[[@as integer]]
end

--- The conversion that a store makes: integers wrap, floats round, and a float never becomes an integer.
---@param scalar moonkern.element
---@param value any
---@return any
function element.convert(scalar, value)
  local kind, given = scalar.kind, math_type(value)
  if kind == "float" and given then return round(scalar, value) end
  if kind == "integer" and given == "integer" then return wrap(scalar, value) end
  if kind == "bool" and type(value) == "boolean" then return value end
  if kind == "integer" and given then
    fail("cannot store the float %s as %s: use math.floor or mk.cast", value, scalar.name)
  end
  fail("cannot store %s as %s", host.describe(value), scalar.name)
end

--- The conversion that `mk.cast` makes.
---@param scalar moonkern.element
---@param value any
---@return any
function element.cast(scalar, value)
  if type(value) == "boolean" then value = value and 1 or 0 end
  local given = math_type(value)
  if not given then fail("cannot cast %s to %s", host.describe(value), scalar.name) end
  if scalar.kind == "bool" then return value ~= 0 end
  if scalar.kind == "integer" and given == "float" then return saturate(scalar, value) end
  return element.convert(scalar, value)
end

--- Lua's `<`, but for the upper half of uint64.
---@param scalar moonkern.element
---@param a number
---@param b number
---@return boolean
function element.less(scalar, a, b)
  if scalar.name == "uint64" then return math.ult(a, b) end
  return a < b
end

local ipairs_step, is_running_at = ipairs({}), require("moonkern.core.system").is_running_at

--- For an `__index` that raises outside 1..length: whether this read is the one that ends an `ipairs`.
---@param key any
---@param length integer
---@return boolean
function element.ends_ipairs(key, length) return key == length + 1 and is_running_at(3, ipairs_step) end

return element
