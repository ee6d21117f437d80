--- `kernel:interpret`: runs a kernel's own function in the Lua interpreter, as the reference for every device.
---
---   interpret_group      work-items as coroutines, meeting at barriers and sub-group operations
---   interpret_built_ins  what the work-item intrinsics do
---   interpret_array      checked proxies for arrays, rows and structs
---   interpret_memory     their contents, and the record of accesses that shows races
local Scheduler = require "moonkern.interpret_group"
local arrays = require "moonkern.interpret_array"
local built_ins = require "moonkern.interpret_built_ins"
local core = require "moonkern.core.interpret"
local running = require "moonkern.running"

local wait = require("moonkern.core").wait

--- Dimensions are in Lua's order: the last varies fastest.
---@class moonkern.resolved_space
---@field global_size integer[]
---@field local_size integer[]
---@field offset integer[]
---@field num_groups integer[]
---@field group_size integer work-items in a whole group
---@field lanes integer work-items in a whole sub-group

--- Iterates over every index from {1, ...} to `sizes`, the last dimension fastest.
---@param sizes integer[]
---@return fun(): integer[]?
local function each_index(sizes)
  local count, visited = 1, 0
  for _, size in ipairs(sizes) do
    count = count * size
  end
  return function()
    if visited == count then return nil end
    local index, rest = {}, visited
    for dimension = #sizes, 1, -1 do
      index[dimension], rest = rest % sizes[dimension] + 1, rest // sizes[dimension]
    end
    visited = visited + 1
    return index
  end
end

--- The work-items of a group, without those that hang over the global size.
---@param group moonkern.work_group
---@param space moonkern.resolved_space
---@return moonkern.work_item[]
local function items_of(group, space)
  local before, sizes, items = {}, {}, {}
  for dimension, size in ipairs(space.local_size) do
    before[dimension] = (group.id[dimension] - 1) * size
    sizes[dimension] = math.min(size, space.global_size[dimension] - before[dimension])
  end
  for local_id in each_index(sizes) do
    local id = {}
    for dimension, place in ipairs(local_id) do
      id[dimension] = space.offset[dimension] + before[dimension] + place
    end
    items[#items + 1] = { group = group, id = id, local_id = local_id, index = #items + 1, accesses = {} }
  end
  return items
end

--- Looks for an array among the parameters, the captured variables and the globals, and in tables that those hold.
---@param fn function
---@param arguments table
---@param array moonkern.array
---@return string
local function name_of(fn, arguments, array)
  local named = {}
  for i = 1, arguments.n do
    named[#named + 1] = { debug.getlocal(fn, i) or ("<argument %d>"):format(i), arguments[i] }
  end
  for i = 1, debug.getinfo(fn, "u").nups do
    named[#named + 1] = { debug.getupvalue(fn, i) }
  end
  for _, pair in ipairs(named) do
    if rawequal(pair[2], array) and pair[1] ~= "(no name)" then return pair[1] end
  end
  for _, pair in ipairs(named) do
    for key, value in next, type(pair[2]) == "table" and pair[2] or {} do
      if rawequal(value, array) and pair[1] == "_ENV" then return tostring(key) end
      if rawequal(value, array) then return (type(key) == "string" and "%s.%s" or "%s[%s]"):format(pair[1], key) end
    end
  end
  return "<array>"
end

--- Makes the scheduler the running one, and real arrays behave as on a device, until the result is closed.
---@param scheduler moonkern.scheduler
---@return table
local function enter(scheduler)
  local outer, metamethods = running.scheduler, arrays.metamethods()
  local function leave()
    core.swap_metamethods(metamethods)
    running.scheduler = outer
  end
  local guard = setmetatable({}, { __close = leave })
  core.swap_metamethods(metamethods)
  running.scheduler = scheduler
  return guard
end

---@param fn function
---@param options { name: string, cooperates: boolean? } the second is known if the function can be lifted
---@param given_space any
---@param ... any
return function(fn, options, given_space, ...)
  local arguments, space = table.pack(...), core.resolve_space(given_space, options.name, options.cooperates)
  if not space then return end -- it is empty
  local scheduler = Scheduler.new({
    body = function() fn(table.unpack(arguments, 1, arguments.n)) end,
    name = options.name,
    space = space,
    built_ins = built_ins,
    arrays = { places = {}, owners = {}, name = function(array) return name_of(fn, arguments, array) end },
  })
  wait() -- host tasks must not run while arrays behave as on a device
  local _ <close> = enter(scheduler)
  for id in each_index(space.num_groups) do
    local group = { id = id, phase = 0, shared = {} }
    scheduler:run(group, items_of(group, space))
  end
end
