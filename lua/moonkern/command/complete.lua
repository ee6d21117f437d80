--- What Tab does. It follows names through tables and to objects' methods, and calls none of the user's code.
local interface = require "moonkern.interface"
local scope = require "moonkern.command.scope"
local system = require "moonkern.core.system"

---@param value any
---@return table
local function members_of(value)
  local members, seen = {}, {}
  while value ~= nil and not seen[value] do
    seen[value] = true
    for name, member in next, interface.contents(value) do
      if type(name) == "string" and members[name] == nil then members[name] = member end
    end
    local parent = rawget(debug.getmetatable(value) or {}, "__index")
    value = type(parent) == "table" and parent or nil
  end
  return members
end

--- What may follow a path such as `mk.blas.` or `x:`, or with an empty one begin an expression.
---@param path string
---@return table
local function choices_after(path)
  local choices = members_of(_G)
  for _, more in ipairs { scope.KEYWORDS, scope.locals() } do
    for name, value in pairs(more) do
      choices[name] = value
    end
  end
  for name in path:gmatch("([^.:]*)[.:]") do
    local value = choices[name]
    choices = type(value) ~= "number" and members_of(value) or {}
  end
  return choices
end

--- The names in a folder, for a path inside a string.
---@param folder string
---@return table
local function files_in(folder)
  local names = {}
  for name in system.names_in(folder == "" and "." or folder):gmatch("[^/]+") do
    if name ~= "." and name ~= ".." then names[name] = true end
  end
  return names
end

--- The text of a string that is still open at the end of the line.
---@param typed string
---@return string?
local function open_string(typed)
  local closed = typed:gsub("\\.", "  "):gsub("([\"']).-%1", "")
  return closed:match("[\"'](.*)$")
end

---@param typed string the line up to the cursor
---@return string? insertion
---@return string? listing
return function(typed)
  if typed:find("^%s*$") then return "  " end
  local quoted = open_string(typed)
  local path, start = (quoted or ""):match("^(.-)([^/]*)$")
  if not quoted then
    path, start = typed:match("[%w_.:]*$"):gsub("^.*%.%.", ""):match("^(.-)([%w_]*)$")
    if path .. start == "" then return " " end -- a tab in pasted text
  end
  local names = {}
  for name, value in pairs(quoted and files_in(path) or choices_after(path)) do
    local fits = quoted or name:find("^[%a_][%w_]*$") and (path:sub(-1) ~= ":" or type(value) == "function")
    if fits and name:sub(1, #start) == start then names[#names + 1] = name end
  end
  if not names[1] then return nil end
  table.sort(names)
  local shared = names[1]
  while names[#names]:sub(1, #shared) ~= shared or not utf8.len(shared) do
    shared = shared:sub(1, -2)
  end
  if #shared > #start or #names == 1 then return shared:sub(#start + 1) end
  return nil, interface.columns(names)
end
