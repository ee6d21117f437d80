--- Copies of a call's arguments. Each block of memory is copied whole and the views are rebuilt on it, so that strides,
--- alignment and the ways in which arguments overlap are as in the real call.
local core = require "moonkern.core.tune"
local mk = require "moonkern"

---@class moonkern.tune.block
---@field original moonkern.array all the memory, as a vector
---@field copy moonkern.array
---@field is_read_only? boolean whether candidates are known to leave it alone

---@class moonkern.tune.sandboxed
---@field view moonkern.array
---@field block moonkern.tune.block
---@field position integer of the argument that is it or holds it
---@field label string

---@class moonkern.tune.sandbox
---@field arguments table packed
---@field arrays moonkern.tune.sandboxed[]
---@field blocks moonkern.tune.block[]
---@field private tables table<table, table> each copied table's first contents
---@field private by_memory table<lightuserdata, moonkern.tune.block>
local Sandbox = {}
Sandbox.__index = Sandbox

---@private
---@param array moonkern.array
---@return moonkern.tune.block
function Sandbox:block_of(array)
  local whole <close>, key = core.whole(array)
  if not self.by_memory[key] then
    self.by_memory[key] = { copy = whole:copy(), original = core.whole(array) }
    table.insert(self.blocks, self.by_memory[key])
  end
  return self.by_memory[key]
end

--- Tables are copied too, since they may hold arrays.
---@private
function Sandbox:mirror(value, position, label, mirrors)
  if mirrors[value] then return mirrors[value] end
  if mk.is_array(value) then
    local block = self:block_of(value)
    local view = core.view_like(value, block.copy)
    table.insert(self.arrays, { view = view, block = block, position = position, label = label })
    return view
  end
  if type(value) ~= "table" or value == mk or value == _G then return value end
  local copy, contents = {}, {}
  mirrors[value], self.tables[copy] = copy, contents
  for key, field in next, value do
    local leads_on = type(field) == "table" or type(field) == "userdata"
    copy[key] = leads_on and self:mirror(field, position, ("%s[%s]"):format(label, key), mirrors) or field
    contents[key] = copy[key]
  end
  return setmetatable(copy, debug.getmetatable(value))
end

---@param ... any
function Sandbox:copy_arguments(...)
  local mirrors = {}
  self.arguments = table.pack(...)
  for k = 1, self.arguments.n do
    self.arguments[k] = self:mirror(self.arguments[k], k, "argument " .. k, mirrors)
  end
end

--- Gives the copies their first contents again.
---@param only_written? boolean
function Sandbox:reset(only_written)
  for _, block in ipairs(self.blocks) do
    if not (only_written and block.is_read_only) then block.copy:assign(block.original) end
  end
  for copy, contents in pairs(self.tables) do
    for key in next, copy do
      rawset(copy, key, contents[key])
    end
    for key, field in pairs(contents) do
      rawset(copy, key, field)
    end
  end
end

---@param fn function
function Sandbox:call(fn) return fn(table.unpack(self.arguments, 1, self.arguments.n)) end

function Sandbox:__close()
  for _, array in ipairs(self.arrays) do
    array.view:close()
  end
  for _, block in ipairs(self.blocks) do
    block.original:close()
    block.copy:close()
  end
end

--- Empty, so that a `<close>` variable can hold it before anything is allocated.
---@return moonkern.tune.sandbox
return function() return setmetatable({ arrays = {}, blocks = {}, tables = {}, by_memory = {} }, Sandbox) end
