--- Reads the LuaCATS annotations that editors use, so that `mk.help` has no texts of its own.
local arguments = require "moonkern.arguments"
local system = require "moonkern.core.system"

--- A function, a field, a class or an alias.
---@class moonkern.annotation
---@field name string
---@field text string[] the lines of its comment
---@field type? string of a field or an alias
---@field parameters? string of a function, as in its definition
---@field is_method? boolean
---@field tags { tag: string, name: string?, type: string, text: string }[] its parameters, results and overloads
---@field generics table<string, string> what each of its type variables may be
---@field members table<string, moonkern.annotation> of a class
---@field parents string[]

local FOLDER <const> = tostring(select(2, ...)):match(".*/") or "./"

local annotations = {}

---@param name string
---@param text string[]
---@return moonkern.annotation
local function new(name, text)
  local entry = { name = name, text = text, tags = {}, generics = {}, members = {}, parents = {} }
  return entry
end

--- Splits a type from what follows it. A space ends it only outside brackets, and not after a colon or a comma.
---@param text string
---@return string type
---@return string rest
local function split_type(text)
  local masked = text
  for _, pair in ipairs { "%b()", "%b{}", "%b[]", "%b<>", '%b""', "[:,] " } do
    masked = masked:gsub(pair, function(part) return ("_"):rep(#part) end)
  end
  local length = #masked:match("^%S*")
  return text:sub(1, length), text:sub(length + 2)
end

--- For a line such as `array.sort, array.tile = mk.sort, mk.tile`, which gives functions more names.
---@param line string
---@param variables table<string, moonkern.annotation> the file's classes and local functions
local function share_names(line, variables)
  local targets, sources = line:match("^([%w_., ]+) = ([%w_., ]+)$")
  local next_source = (sources or ""):gmatch("([%w_]+)%.?([%w_]*)")
  for owner, name in (targets or ""):gmatch("([%w_]+)%.([%w_]+)") do
    local holder, member = next_source()
    local same = variables[holder] and (member == "" and variables[holder] or variables[holder].members[member])
    if same and variables[owner] then variables[owner].members[name] = same end
  end
end

---@param source string
---@param types table<string, moonkern.annotation> gains its classes and aliases
---@param functions table<integer, moonkern.annotation> gains its functions, by their first line
local function read(source, types, functions)
  local variables, pending, class, number = { mk = types.moonkern }, new("", {}), nil, 0
  for line in source:gmatch("([^\n]*)\n?") do
    number = number + 1
    local tag, rest = line:match("^%s*%-%-%-@(%a+) ?(.*)")
    local name, after = (rest or ""):match("^(%S*) ?(.*)")
    local comment = not tag and line:match("^%s*%-%-%- ?(.*)")
    if comment then
      table.insert(pending.text, comment)
    elseif tag == "class" or tag == "alias" then
      name = name:gsub(":$", "")
      class = types[name] or new(name, {})
      class.text = class.text[1] and class.text or pending.text
      class.type = tag == "alias" and split_type(after) or nil
      for parent in (tag == "class" and after or ""):gmatch("[%w_.]+") do
        table.insert(class.parents, parent)
      end
      types[name], pending = class, new("", {})
    elseif tag == "field" and class and name ~= "package" and name ~= "private" then
      local type, text = split_type(after)
      local field = new(name, text ~= "" and { text } or pending.text)
      field.type, class.members[name:gsub("%?$", "")], pending = type, field, new("", {})
    elseif tag == "generic" then
      pending.generics[name:gsub(":$", "")] = after ~= "" and after or "any"
    elseif tag == "param" or tag == "return" or tag == "overload" then
      local type, text = split_type(tag == "param" and after or rest)
      type = type:gsub("[%w_.]+", pending.generics)
      table.insert(pending.tags, { tag = tag, name = tag == "param" and name or nil, type = type, text = text })
    elseif not tag then
      local owner, separator, member, parameters = line:match("^function ([%w_]+)([.:])([%w_]+)%((.-)%)")
      if variables[owner] and not member:find("^__") then
        pending.name, pending.parameters, pending.is_method = member, parameters, separator == ":"
        variables[owner].members[member] = pending
      end
      local own_name = line:match("^local function ([%w_]+)")
      if own_name then variables[own_name] = pending end
      pending.parameters = pending.parameters or line:match("^local function [%w_]+%((.-)%)")
      share_names(line, variables)
      local variable = class and line:match("^local ([%w_]+) =")
      if variable then variables[variable] = class end
      functions[number], pending, class = pending, new("", {}), nil
    end
  end
end

local known ---@type table<string, moonkern.annotation>?

--- The interface's classes and aliases, by name: those in moonkern/meta, and in the modules that annotate themselves.
---@return table<string, moonkern.annotation>
function annotations.types()
  if known then return known end
  local paths, types = {}, {}
  for name in system.names_in(FOLDER .. "meta"):gmatch("([^/]+%.lua)/") do
    paths[#paths + 1] = "meta/" .. name
  end
  if not paths[1] then arguments.fail("help reads the annotations in %smeta, which are not there", FOLDER) end
  table.sort(paths)
  for _, path in ipairs { "init.lua", "ast.lua", "parallel.lua", "random.lua", table.unpack(paths) } do
    read(system.read_file(FOLDER .. path) or "", types, {})
  end
  known = types
  return types
end

--- A class's members, with those that it inherits.
---@param class string
---@return table<string, moonkern.annotation>
function annotations.members(class)
  local own, members = annotations.types()[class] or new(class, {}), {}
  for _, parent in ipairs(own.parents) do
    for name, member in pairs(annotations.members(parent)) do
      members[name] = member
    end
  end
  for name, member in pairs(own.members) do
    members[name] = member
  end
  return members
end

--- The comment above a function in any file that can still be read.
---@param path string
---@param line integer
---@return moonkern.annotation?
function annotations.above(path, line)
  local functions = {}
  read(system.has_files() and system.read_file(path) or "", { moonkern = new("moonkern", {}) }, functions)
  return functions[line]
end

return annotations
