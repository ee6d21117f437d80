--- Checks a user's table once, and answers questions about it.
local arguments = require "moonkern.arguments"
local format = require "moonkern.tune.format"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local space = require "moonkern.tune.space"

local fail, describe = arguments.fail, host.describe

local LONGEST_NAME <const> = 80
local MOST_SCANNED <const> = 1 << 20

--- The types that each field may have.
local FIELDS = {
  name = "string",
  version = "string or number",
  space = "table",
  constraint = "function",
  default = "table",
  shape = "table or function",
  reach = "number",
  run = "function",
  build = "function",
  device = "string or userdata",
  reference = "function",
  expected = "table",
  outputs = "table",
  tolerance = "number or table",
  strategy = "string",
  budget = "number",
  timeout = "number",
  trials = "number",
  fresh = "boolean",
  progress = "boolean or function",
}

---@class moonkern.tune.checked
---@field given moonkern.tune.problem
---@field name string
---@field version string
---@field space moonkern.tune.space
local Problem = {}
Problem.__index = Problem

local problem = {}

---@param name any
function problem.check_name(name)
  if type(name) ~= "string" then fail("the name of a tuned kernel must be a string, got %s", describe(name)) end
  if #name == 0 or #name > LONGEST_NAME then
    fail("the name of a tuned kernel must have 1 to %d bytes, not %d", LONGEST_NAME, #name)
  end
end

--- A copy in which whole floats are integers, so that 2^10 and 1024 are one shape.
---@param shape any
---@return moonkern.tune.values
function problem.check_shape(shape)
  if type(shape) ~= "table" then fail("the shape must be a table, got %s", describe(shape)) end
  local copy = {}
  for key, value in pairs(shape) do
    space.check_field(key, value, "the shape")
    copy[key] = type(value) == "number" and math.tointeger(value) or value
  end
  return copy
end

---@param given moonkern.tune.problem
---@return string
local function version_of(given)
  if given.version then return tostring(given.version) end
  return require("moonkern.tune.fingerprint").digest(given.run or given.build --[[@as function]])
end

---@param given any
---@return moonkern.tune.checked
function problem.check(given)
  if type(given) ~= "table" then fail("a tuning problem must be a table, got %s", describe(given)) end
  for key, value in pairs(given) do
    if not FIELDS[key] then fail("the tuning problem has the unknown key '%s'", key) end
    if not FIELDS[key]:find(type(value)) then
      fail("'%s' in the tuning problem must be a %s, got %s", key, FIELDS[key], describe(value))
    end
  end
  problem.check_name(given.name)
  if given.run and given.build or not (given.run or given.build or given.version) then
    fail("the tuning problem needs either 'run' or 'build'")
  end
  if given.reach and (given.reach < 0 or given.reach ~= given.reach) then
    fail("'reach' must be a number of doublings from 0 up, got %s", given.reach)
  end
  local checked = { given = given, name = given.name, space = space.new(given.space), version = version_of(given) }
  for key, value in pairs(given.default or {}) do
    space.check_field(key, value, "the default")
  end
  if given.default and not checked.space.index_of(given.default) then
    fail("the default %s is not in the space", format.spell(given.default))
  end
  return setmetatable(checked, Problem)
end

--- The device that the problem names, or else its first array's, or the default one.
---@return moonkern.device
function Problem:device_for(...)
  for k = 1, self.given.device and 0 or select("#", ...) do
    local value = select(k, ...)
    if mk.is_array(value) then return value:device() end
  end
  local device, reason = mk.device(self.given.device)
  if not device then fail("%s", reason) end
  return device --[[@as moonkern.device]]
end

--- By default the type and the sizes of each array among the arguments, as `type1`, `size1_1`, `size1_2` and so on.
---@return moonkern.tune.values
function Problem:shape_for(...)
  local shape = self.given.shape
  if type(shape) == "function" then return shape(...) end
  if shape then return shape end
  shape = {}
  for k = 1, select("#", ...) do
    local value = select(k, ...)
    if mk.is_array(value) then
      shape["type" .. k] = tostring(value:dtype())
      for d, size in ipairs(value:shape()) do
        shape["size" .. k .. "_" .. d] = size
      end
    end
  end
  return shape
end

--- Tells whether candidates meet the constraint at a shape.
---@param shape moonkern.tune.values
---@param device moonkern.device
---@return fun(parameters: moonkern.tune.values): boolean
function Problem:constraint_at(shape, device)
  local constraint, info = self.given.constraint, device:info()
  return function(parameters) return not constraint or not not constraint(parameters, shape, info) end
end

--- The default, or else the first candidate that meets the constraint.
---@param accepts fun(parameters: moonkern.tune.values): boolean
---@return moonkern.tune.values?
function Problem:fallback(accepts)
  local default = self.given.default and self.space.at(self.space.index_of(self.given.default) --[[@as integer]])
  if default and accepts(default) then return default end
  for index = 1, math.min(self.space.count, MOST_SCANNED) do
    local parameters = self.space.at(index)
    if accepts(parameters) then return parameters end
  end
end

--- The function of the arguments that runs one candidate.
---@param parameters moonkern.tune.values
---@param device moonkern.device
---@return function
function Problem:instantiate(parameters, device)
  local run, own = self.given.run, space.copy(parameters)
  if run then
    return function(...) return run(own, ...) end
  end
  local built = self.given.build(own, device)
  if type(built) ~= "function" then fail("'build' must return a function, got %s", describe(built)) end
  return built
end

return problem
