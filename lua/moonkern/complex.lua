--- Complex numbers on the host: `{re, im}`, as arrays take them, with operators.
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local libm = require "moonkern.core.math"

local fail = element.fail
local array_operators, is_array = require("moonkern.core.expression").operators, require("moonkern.core").is_array

---@class moonkern.complex
---@field re number
---@field im number
---@operator add(moonkern.complex|number): moonkern.complex
---@operator sub(moonkern.complex|number): moonkern.complex
---@operator mul(moonkern.complex|number): moonkern.complex
---@operator div(moonkern.complex|number): moonkern.complex
---@operator pow(moonkern.complex|number): moonkern.complex
---@operator unm: moonkern.complex

local complex = {}
local meta = { __name = "complex number" } ---@type table<string, any>

--- The position of each named part.
complex.parts = { re = 1, im = 2 }

---@param re number
---@param im number
---@return moonkern.complex
function complex.new(re, im) return setmetatable({ re * 1.0, im * 1.0 }, meta) end

---@param value any
---@return boolean
function complex.is(value) return getmetatable(value) == meta end

--- The parts of a number, a complex number or a plain `{re, im}`.
---@param value any
---@return number re
---@return number im
function complex.split(value)
  if math.type(value) then return value, 0.0 end
  local is_pair = complex.is(value) or type(value) == "table" and not getmetatable(value) and #value == 2
  if not (is_pair and math.type(value[1]) and math.type(value[2])) then
    fail("expected a complex number, got %s", host.describe(value))
  end
  return value[1], value[2]
end

local new, split = complex.new, complex.split

---@param event string
---@param operate fun(a: number, b: number, c: number, d: number): number, number
local function define(event, operate)
  meta[event] = function(x, y)
    if is_array(y) then return array_operators[event](x, y) end
    local a, b = split(x)
    return new(operate(a, b, split(y)))
  end
end

define("__add", function(a, b, c, d) return a + c, b + d end)
define("__sub", function(a, b, c, d) return a - c, b - d end)
define("__mul", function(a, b, c, d) return a * c - b * d, a * d + b * c end)
define("__div", libm.cdiv)
define("__pow", libm.cpow)

function meta.__unm(z) return new(-z[1], -z[2]) end
function meta.__eq(x, y) return complex.is(x) and complex.is(y) and x[1] == y[1] and x[2] == y[2] end
function meta.__tostring(z) return ("(%s, %s)"):format(z[1], z[2]) end

function meta.__index(z, key)
  return rawget(z, complex.parts[key] or fail("a complex number has the fields re and im, not %s", tostring(key)))
end

function meta.__newindex() fail("a complex number cannot be changed: make a new one with mk.complex") end

return complex
