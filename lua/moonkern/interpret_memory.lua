--- Memory as an interpreted kernel sees it: scalars at byte addresses, each with a record of who has touched it. Views
--- of one storage share a memory, so races show however the views overlap.
---
--- Work-items run one after another, so a race is found by reasoning and never by luck. Two accesses are ordered if one
--- work-item made both, or if a barrier of their common group lies between them. Any other pair races, unless both are
--- reads or both are atomic.
local core = require "moonkern.core.interpret"
local host = require "moonkern.core.host"

local caller, peek, poke = host.caller, core.peek, core.poke

--- A struct that a variable holds keeps its values when its element is assigned whole, as a Lua table would. So once a
--- barrier has passed, reading it ("reread") does not race with that ("replace").
---@alias moonkern.access_kind "read"|"write"|"atomic"|"reread"|"replace"

---@class moonkern.access
---@field item moonkern.work_item
---@field phase integer counts the barriers and groups before it
---@field site string file and line
---@field kind moonkern.access_kind

---@class moonkern.memory
---@field array moonkern.array? any view of the storage, for global memory
---@field values table<integer, any>? the contents of shared or private memory
---@field starts_zero boolean?
---@field history table<moonkern.access_kind, table<integer, moonkern.access>>? nil if private, which cannot race
local Memory = {}
Memory.__index = Memory

local CONFLICTS = {
  read = { "write", "replace", "atomic" },
  reread = { "write", "atomic" },
  atomic = { "write", "replace", "read", "reread" },
  replace = { "write", "replace", "atomic", "read" },
  write = { "write", "replace", "atomic", "read", "reread" },
}

---@return table<moonkern.access_kind, table>
local function no_history() return { read = {}, reread = {}, atomic = {}, replace = {}, write = {} } end

---@param array moonkern.array
---@return moonkern.memory
function Memory.of_array(array) return setmetatable({ array = array, history = no_history() }, Memory) end

---@return moonkern.memory
function Memory.shared() return setmetatable({ values = {}, history = no_history() }, Memory) end

---@param starts_zero boolean
---@return moonkern.memory
function Memory.private(starts_zero) return setmetatable({ values = {}, starts_zero = starts_zero }, Memory) end

---@param address integer
---@param scalar moonkern.element
---@return any value nil if it is shared memory that was never written
function Memory:load(address, scalar)
  if self.array then return peek(self.array, address, scalar.name) end
  local value = self.values[address]
  if value ~= nil or not self.starts_zero then return value end
  return scalar.kind ~= "bool" and (scalar.kind == "float" and 0.0 or 0)
end

---@param address integer
---@param scalar moonkern.element
---@param value any already converted to the type
function Memory:store(address, scalar, value)
  if self.array then return poke(self.array, address, scalar.name, value) end
  self.values[address] = value
end

---@param access moonkern.access?
---@param item moonkern.work_item
---@return boolean
local function is_unordered(access, item)
  return access ~= nil and access.item ~= item and (access.item.group ~= item.group or access.phase == item.group.phase)
end

--- The accesses of a loop share one record for each line.
---@param item moonkern.work_item
---@param kind moonkern.access_kind
---@return moonkern.access
local function new_access(item, kind)
  local site, phase = caller(), item.group.phase
  local access = item.accesses[site]
  if not access or access.kind ~= kind or access.phase ~= phase then
    access = { item = item, phase = phase, site = site, kind = kind }
    item.accesses[site] = access
  end
  return access
end

--- Records an access. Of each kind it keeps two, at `address` and `~address`, by different work-items: whoever comes
--- next and races with any of that kind races with one of these.
---@param address integer
---@param item moonkern.work_item
---@param kind moonkern.access_kind
---@return moonkern.access? rival an earlier access that this one races with
function Memory:touch(address, item, kind)
  local history = self.history
  if not history then return nil end
  local conflicts = CONFLICTS[kind]
  for i = 1, #conflicts do
    local earlier = history[conflicts[i]]
    local first = earlier[address]
    if first then
      if is_unordered(first, item) then return first end
      if is_unordered(earlier[~address], item) then return earlier[~address] end
    end
  end
  local own = history[kind]
  if not is_unordered(own[address], item) then
    own[address] = new_access(item, kind)
  elseif not is_unordered(own[~address], item) then
    own[~address] = new_access(item, kind)
  end
end

return Memory
