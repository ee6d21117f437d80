--- Runs work-groups. Each work-item is a coroutine, which yields where it must wait for others: at a barrier for its
--- group, and at a shuffle or reduction for its sub-group. They run in order, so `print` shows them in order.
local core = require "moonkern.core.interpret"
local host = require "moonkern.core.host"

---@class moonkern.work_group
---@field id integer[]
---@field phase integer how many barriers it has passed
---@field shared table<string, any[]> the shared arrays made at each place in the code

---@class moonkern.work_item
---@field group moonkern.work_group
---@field id integer[]
---@field local_id integer[]
---@field index integer its position in the group, from 1
---@field thread thread? while it has started and not finished
---@field stop moonkern.stop? where it waits
---@field shared_made table<string, integer>? how many shared arrays it has asked for at each place
---@field accesses table<string, moonkern.access>? its last from each line, until it finishes

---@class moonkern.stop
---@field name string the intrinsic's
---@field site string file and line
---@field path string the line of every call on the way there
---@field combine? fun(stops: moonkern.stop[]): any[] gives each lane its result; a barrier has none
---@field value any
---@field operand any

---@class moonkern.scheduler
---@field item moonkern.work_item the one that is running
---@field name string the kernel's
---@field body fun() the kernel, with its arguments
---@field space moonkern.resolved_space
---@field built_ins table<string, function>
---@field arrays moonkern.known_arrays
---@field idle thread[] coroutines whose work-item has finished
local Scheduler = {}
Scheduler.__index = Scheduler

local WAITING, FINISHED = {}, {}

---@param fields table its name, body, space, built-ins and arrays
---@return moonkern.scheduler
function Scheduler.new(fields)
  fields.idle = {}
  return setmetatable(fields, Scheduler)
end

--- Work-items that cooperate may not be masked. Of a function that cannot be lifted, that shows once they begin to.
function Scheduler:require_whole_groups()
  local space = self.space
  for dimension, size in ipairs(space.local_size) do
    if space.global_size[dimension] % size ~= 0 then
      core.resolve_space({ global_size = space.global_size, local_size = space.local_size }, self.name, true) -- raises
    end
  end
end

---@param item moonkern.work_item
---@return string
function Scheduler.describe(item) return ("work-item (%s)"):format(table.concat(item.id, ", ")) end

local describe = Scheduler.describe

--- Tells apart the calls of a helper function, which are separate code on a device.
---@return string
function Scheduler.call_path()
  local lines = {}
  for level = 2, math.maxinteger do
    local frame = debug.getinfo(level, "l")
    if not frame then break end
    lines[level - 1] = frame.currentline
  end
  return table.concat(lines, " ")
end

--- Suspends the running work-item until the others have come to the same place.
---@param stop table a moonkern.stop, without its site and path
---@return any result
function Scheduler:wait(stop)
  if coroutine.running() ~= self.item.thread then host.raise(("mk.%s was called in a coroutine"):format(stop.name)) end
  self:require_whole_groups()
  stop.site, stop.path = host.caller(), Scheduler.call_path()
  self.item.stop = stop
  return coroutine.yield(WAITING)
end

---@return thread
function Scheduler:new_thread()
  local thread = coroutine.create(function()
    while true do
      self.body()
      coroutine.yield(FINISHED)
    end
  end)
  -- A coroutine inherits a hook written in C, but not one written in Lua, as most debuggers' are.
  local hook, mask, count = debug.gethook()
  if type(hook) == "function" then debug.sethook(thread, hook, mask, count) end
  return thread
end

--- Runs a work-item until it waits or finishes.
---@param item moonkern.work_item
---@param result any for the call in which it waits
function Scheduler:advance(item, result)
  local thread = item.thread or table.remove(self.idle) or self:new_thread()
  self.item, item.thread, item.stop = item, thread, nil
  local ok, signal = coroutine.resume(thread, result)
  if not ok then
    local lacks_item = type(signal) == "string" and not signal:find(describe(item), 1, true)
    error(lacks_item and ("%s, in %s"):format(signal, describe(item)) or signal, 0)
  elseif signal == FINISHED then
    item.thread, item.accesses, self.idle[#self.idle + 1] = nil, nil, thread
  elseif signal ~= WAITING then
    host.raise("a kernel cannot yield")
  end
end

--- Raises unless the work-items all wait at one place, or have all finished.
---@param items moonkern.work_item[]
---@param first integer
---@param last integer
---@return moonkern.stop?
local function common_stop(items, first, last)
  local leader = items[first]
  for i = first + 1, last do
    local a, b = leader, items[i]
    if not a.stop then
      a, b = b, a
    end
    local stop, other = a.stop, b.stop
    if stop and not (other and other.name == stop.name and other.site == stop.site and other.path == stop.path) then
      local instead = "finished without it"
      if other and other.site == stop.site and other.name == stop.name then
        instead = "came to it through another call"
      elseif other then
        instead = ("waits in mk.%s at %s"):format(other.name, other.site)
      end
      local whole = stop.combine and "sub-group" or "group"
      local form = "%s: the whole %s must reach mk.%s together: %s waits here, but %s %s"
      error(form:format(stop.site, whole, stop.name, describe(a), describe(b), instead), 0)
    end
  end
  return leader.stop
end

--- Runs one sub-group to its next barrier, or to its end.
---@param items moonkern.work_item[]
---@param first integer
---@param last integer
function Scheduler:run_sub_group(items, first, last)
  local results = {}
  while true do
    local stops = {}
    for i = first, last do
      self:advance(items[i], results[i - first + 1])
      stops[i - first + 1] = items[i].stop
    end
    local stop = common_stop(items, first, last)
    if not (stop and stop.combine) then return end
    results = stop.combine(stops)
  end
end

---@param group moonkern.work_group
---@param items moonkern.work_item[]
function Scheduler:run(group, items)
  repeat
    for first = 1, #items, self.space.lanes do
      self:run_sub_group(items, first, math.min(first + self.space.lanes - 1, #items))
    end
    group.phase = group.phase + 1
  until not common_stop(items, 1, #items)
  group.shared = nil -- the records of accesses keep the group alive
end

return Scheduler
