--- A problem's candidates, numbered from 1 without being listed, since a product of lists can be vast.
local arguments = require "moonkern.arguments"
local format = require "moonkern.tune.format"
local host = require "moonkern.core.host"

local fail, describe = arguments.fail, host.describe

local MOST_CANDIDATES <const> = 2 ^ 53

---@class moonkern.tune.space
---@field count integer before constraints
---@field names string[] sorted
---@field choices table<string, any[]> each parameter's values
---@field at fun(index: integer): moonkern.tune.values a new table
---@field index_of fun(parameters: moonkern.tune.values): integer? nil if they are not in the space

local space = {}

--- Raises unless it can be stored.
---@param key any
---@param value any
---@param what string
function space.check_field(key, value, what)
  if type(key) ~= "string" or not key:find("^[A-Za-z_][A-Za-z0-9_]*$") then
    fail("the keys of %s must be identifiers, got %s", what, describe(key))
  end
  local kind = type(value)
  if kind ~= "string" and kind ~= "boolean" and (kind ~= "number" or value - value ~= 0) then
    fail("'%s' in %s must be a finite number, a string or a boolean, got %s", key, what, describe(value))
  end
end

---@param made moonkern.tune.space
---@return fun(name: string, value: any) add
---@return table<string, table<any, integer>> positions
local function collector(made)
  local positions = {}
  local function add(name, value)
    space.check_field(name, value, "the space")
    if not positions[name] then
      positions[name], made.choices[name], made.names[#made.names + 1] = {}, {}, name
      table.sort(made.names)
    end
    if positions[name][value] then return end
    table.insert(made.choices[name], value)
    positions[name][value] = #made.choices[name]
  end
  return add, positions
end

--- Every combination of the lists, with the last name changing fastest.
local function product(made, lists)
  local add, positions = collector(made)
  local names, choices = made.names, made.choices
  made.count = 1
  for name, list in pairs(lists) do
    if type(list) ~= "table" or #list == 0 then
      fail("'%s' in the space must be a list of one value or more, got %s", name, describe(list))
    end
    for k = 1, #list do
      add(name, list[k])
    end
    if made.count > MOST_CANDIDATES / #choices[name] then fail("the space has more than 2^53 candidates") end
    made.count = made.count * #choices[name]
  end

  function made.at(index)
    local parameters, rest = {}, index - 1
    for k = #names, 1, -1 do
      local list = choices[names[k]]
      parameters[names[k]], rest = list[rest % #list + 1], rest // #list
    end
    return parameters
  end

  function made.index_of(parameters)
    local index = 0
    for name in pairs(parameters) do
      if not choices[name] then return nil end
    end
    for _, name in ipairs(names) do
      local position = positions[name][parameters[name]]
      if not position then return nil end
      index = index * #choices[name] + position - 1
    end
    return index + 1
  end
end

--- Just the candidates that are written out, which need not have the same parameters.
local function listing(made, candidates)
  local add, distinct, indices = collector(made), {}, {}
  for k, candidate in pairs(candidates) do
    if math.type(k) ~= "integer" or type(candidate) ~= "table" then
      fail("the space must be lists of values by name, or a list of tables of parameters")
    end
  end
  for _, candidate in ipairs(candidates) do
    for name, value in pairs(candidate) do
      add(name, value)
    end
    local key = format.spell(candidate)
    if not indices[key] then
      distinct[#distinct + 1] = space.copy(candidate)
      indices[key] = #distinct
    end
  end
  made.count = #distinct
  function made.at(index) return space.copy(distinct[index]) end
  function made.index_of(parameters) return indices[format.spell(parameters)] end
end

---@param values table
---@return table
function space.copy(values)
  local copy = {}
  for key, value in pairs(values) do
    copy[key] = value
  end
  return copy
end

---@param given any
---@return moonkern.tune.space
function space.new(given)
  if type(given) ~= "table" then fail("the space must be a table, got %s", describe(given)) end
  if next(given) == nil then fail("the space is empty") end
  local made, fill = { names = {}, choices = {} }, given[1] == nil and product or listing
  fill(made, given)
  return made --[[@as moonkern.tune.space]]
end

return space
