--- The interface as it exists at run time, for help and completion: the modules, and the classes with their methods.
local console = require "moonkern.core.console"
local mk = require "moonkern"

local interface = {}

--- By the name of the class that annotates it.
interface.modules = { moonkern = mk }
for name, module in pairs(mk) do
  if type(module) == "table" then interface.modules["moonkern." .. name] = module end
end

--- Where the annotations' name for a class is not its metatable's.
local RENAMED = { ["moonkern.kernel"] = "moonkern.ast_kernel" }

--- The name of the class that annotates a module or an object.
---@param value any
---@return string?
function interface.class_of(value)
  for name, module in pairs(interface.modules) do
    if rawequal(module, value) then return name end
  end
  local name = rawget(debug.getmetatable(value) or {}, "__name")
  return RENAMED[name] or type(name) == "string" and name or nil
end

--- The methods of each class, by the class's name.
---@return table<string, table<string, function>>
function interface.classes()
  local classes = {}
  local parallel <close> = mk.parallel(function() end)
  classes[interface.class_of(parallel)] = getmetatable(parallel)
  for _, metatable in next, debug.getregistry() do
    local name = type(metatable) == "table" and rawget(metatable, "methods") and rawget(metatable, "__name")
    if name then classes[RENAMED[name] or name] = metatable.methods end
  end
  return classes
end

--- A table's own fields, with those of a module that makes them as they are needed, or an object's methods.
---@param value any
---@return table
function interface.contents(value)
  local class = interface.class_of(value)
  if type(value) ~= "table" then return interface.classes()[class] or {} end
  if interface.modules[class] then pairs(value) end
  return value
end

--- Names in as many columns as fit the screen.
---@param names string[]
---@return string
function interface.columns(names)
  local width, lines = 0, {}
  for _, name in ipairs(names) do
    width = math.max(width, #name + 2)
  end
  local rows = -(-#names // math.max((select(2, console.screen()) - 1) // width, 1))
  for i, name in ipairs(names) do
    local row = (i - 1) % rows + 1
    lines[row] = (lines[row] or "") .. name .. (names[i + rows] and (" "):rep(width - #name) or "")
  end
  return table.concat(lines, "\n")
end

return interface
