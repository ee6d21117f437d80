--- Asks the model, and remembers its answers.
local arguments = require "moonkern.arguments"
local mk = require "moonkern"
local model = require "moonkern.tune.model"
local problem = require "moonkern.tune.problem"
local store = require "moonkern.tune.store"

local MOST_ANSWERS <const> = 4096
local ANSWER <const> = {}

--- What is known for one name, device and problem, until the store changes.
---@class moonkern.tune.chooser
---@field revision integer
---@field own moonkern.tune.record[]
---@field own_count integer
---@field device moonkern.device
---@field problem? moonkern.tune.checked
---@field model moonkern.tune.model
---@field answers table a tree of shapes' keys and values, so that asking again allocates nothing
---@field answer_count integer

---@class moonkern.tune.answer
---@field parameters? moonkern.tune.values nil if no result applies
---@field run? function for `mk.tuned` to fill

local NO_PROBLEM <const> = {}
local choosers = setmetatable({}, { __mode = "k" }) -- by problem, name and device

---@return moonkern.tune.chooser
local function new_chooser(name, selector, given)
  problem.check_name(name)
  local device, reason = mk.device(selector)
  if not device then arguments.fail("%s", reason) end
  ---@cast device moonkern.device
  local checked = given and problem.check(given)
  local layers = { store.own(name, device), store.shipped(name, device) }
  local versions, is_in_space = {}, {}
  for layer, records in ipairs(layers) do
    versions[layer] = checked and checked.version or records[1] and records[#records].version
  end
  local made = model.new(layers, function(record, layer)
    if record.version ~= versions[layer] then return false end
    local parameters = record.parameters
    is_in_space[parameters] = is_in_space[parameters] or not checked or checked.space.index_of(parameters) ~= nil
    return is_in_space[parameters]
  end)
  return {
    revision = store.revision,
    own = layers[1],
    own_count = #layers[1],
    device = device,
    problem = checked,
    model = made,
    answers = {},
    answer_count = 0,
  }
end

--- Results for other kernels leave a chooser as it is.
---@param chooser moonkern.tune.chooser
---@param name string
---@return boolean
local function is_still_right(chooser, name)
  if store.own(name, chooser.device) ~= chooser.own or #chooser.own ~= chooser.own_count then return false end
  chooser.revision = store.revision
  return true
end

local function accepts_all() return true end

---@param chooser moonkern.tune.chooser
---@return moonkern.tune.answer
local function decide(chooser, given_shape)
  local shape = problem.check_shape(given_shape)
  local accepts = chooser.problem and chooser.problem:constraint_at(shape, chooser.device) or accepts_all
  local reach = chooser.problem and chooser.problem.given.reach
  local answer = { parameters = model.rank(chooser.model, shape, accepts, 1, reach)[1] }
  if chooser.answer_count == MOST_ANSWERS then
    chooser.answers, chooser.answer_count = {}, 0
  end
  local node = chooser.answers
  for key, value in pairs(given_shape) do
    node[key] = node[key] or {}
    node[key][value] = node[key][value] or {}
    node = node[key][value]
  end
  node[ANSWER], chooser.answer_count = answer, chooser.answer_count + 1
  return answer
end

---@param name string
---@param device moonkern.device|string
---@param shape moonkern.tune.values
---@param given? moonkern.tune.problem
---@return moonkern.tune.answer
return function(name, device, shape, given)
  device = device or mk.device()
  local by_name = choosers[given or NO_PROBLEM]
  local by_device = by_name and by_name[name]
  local chooser = by_device and by_device[device]
  if not chooser or chooser.revision ~= store.revision and not is_still_right(chooser, name) then
    chooser, by_name, by_device = new_chooser(name, device, given), by_name or {}, by_device or {}
    choosers[given or NO_PROBLEM], by_name[name], by_device[device] = by_name, by_device, chooser
  end
  if type(shape) ~= "table" then problem.check_shape(shape) end
  local node = chooser.answers
  for key, value in pairs(shape) do
    node = node[key]
    node = node and node[value]
    if not node then break end
  end
  return node and node[ANSWER] or decide(chooser, shape)
end
