--- `mk.tune` and `mk.tuned`. The parts are in moonkern/tune; docs/tuning.md gives the meanings in full.
local arguments = require "moonkern.arguments"
local ask = require "moonkern.tune.chooser"
local format = require "moonkern.tune.format"
local problem = require "moonkern.tune.problem"
local space = require "moonkern.tune.space"

local tune = {}

---@param given any
---@return moonkern.tune.checked
local function runnable(given)
  local checked = problem.check(given)
  if not (given.run or given.build) then arguments.fail("the tuning problem needs either 'run' or 'build'") end
  return checked
end

---@param name string
---@param shape moonkern.tune.values
local function refuse_shape(name, shape)
  arguments.fail("no candidate of '%s' was found to meet the constraint at %s", name, format.spell(shape))
end

---@param given moonkern.tune.problem
---@param ... any
---@return moonkern.tune.values
---@return moonkern.tune.report
function tune.tune(given, ...)
  local report = require "moonkern.tune.session"(runnable(given), ...)
  if not report.results[1] and not report.failures[1] then refuse_shape(given.name, report.shape) end
  if not report.results[1] then arguments.fail("no candidate passed, for %s", report) end
  return space.copy(report.results[1].parameters), report
end

---@param given moonkern.tune.problem
---@return function
function tune.tuned(given)
  local checked, instances = runnable(type(given) == "table" and space.copy(given) or given), {}

  local function instance(parameters, device, shape)
    parameters = parameters or checked:fallback(checked:constraint_at(shape, device))
    if not parameters then return refuse_shape(checked.name, shape) end
    local key = device:selector() .. format.spell(parameters)
    instances[key] = instances[key] or checked:instantiate(parameters, device)
    return instances[key]
  end

  return function(...)
    local device, shape = checked:device_for(...), checked:shape_for(...)
    local answer = ask(checked.name, device, shape, checked.given)
    answer.run = answer.run or instance(answer.parameters, device, shape)
    return answer.run(...)
  end
end

return tune
