--- `mk.help`: finds what a value or a name is in the interface, and prints its annotations.
local annotations = require "moonkern.annotations"
local console = require "moonkern.core.console"
local interface = require "moonkern.interface"

local OVERVIEW <const> = [[
moonkern runs array arithmetic and kernels on GPUs and CPUs.

  x = mk.linspace(0, 10, 200)      an array; indices count from 1
  mk.show(mk.sin(x) * x)           arithmetic fuses into one kernel
  mk.devices()                     where it can run

  help(mk)   help(mk.blas)         a module's functions
  help(mk.kernel)   help(x.sum)    a function or a method
  help(x)                          an object's methods
  help "sort"                      by name, or whatever mentions a word]]

---@param text string
---@return string
local function plain(text) return (text:gsub("moonkern%.", "")) end

--- How the user reaches a class's members: "mk.blas." or "array:".
---@param class string
---@return string
local function prefix_of(class)
  return interface.modules[class] and class:gsub("^moonkern", "mk") .. "." or plain(class) .. ":"
end

---@param map table<string, any>
---@return string[]
local function sorted_names(map)
  local names = {}
  for name in pairs(map) do
    if type(name) == "string" and name:find("^%a") then names[#names + 1] = name end
  end
  table.sort(names)
  return names
end

--- Adds rows of a name, a type and a remark.
---@param lines string[]
---@param rows string[][]
local function add_table(lines, rows)
  local name_width, type_width = 0, 0
  for _, row in ipairs(rows) do
    name_width, type_width = math.max(name_width, #row[1]), math.max(type_width, math.min(#plain(row[2]), 24))
  end
  if rows[1] then lines[#lines + 1] = "" end
  for _, row in ipairs(rows) do
    local name, type = row[1] .. (" "):rep(name_width - #row[1]), plain(row[2])
    lines[#lines + 1] = ("  %s  %s%s  %s"):format(name, type, (" "):rep(type_width - #type), row[3]):gsub(" +$", "")
  end
end

--- A table of options is no use without its keys, so they follow the function that takes it.
---@param lines string[]
---@param class string
local function add_fields(lines, class)
  local members, rows = annotations.members(class), {}
  for _, name in ipairs(sorted_names(members)) do
    local member = members[name]
    if member.type then rows[#rows + 1] = { member.name, member.type, table.concat(member.text, " ") } end
  end
  add_table(lines, rows)
end

---@param heading string what it is called
---@param entry moonkern.annotation
---@return string
local function describe_function(heading, entry)
  local types = annotations.types()
  local alias = types[entry.type] and types[entry.type].type and types[entry.type]
  local signature = plain((alias or entry).type or ("(%s)"):format(entry.parameters))
  if entry.type then signature = signature:match("^fun(%(.*)") or (": " .. signature) end
  if heading:find(":") and not entry.is_method then signature = signature:gsub("^%([^,)]*,? ?", "(") end
  local lines, rows, tables = { heading .. signature }, {}, {}
  for _, text in ipairs { entry.text, alias and alias.text } do
    for _, line in ipairs(text) do
      lines[#lines + 1] = "  " .. line
    end
  end
  for _, tag in ipairs(entry.tags) do
    rows[#rows + 1] = { tag.name or tag.tag == "return" and "returns" or "or", tag.type, tag.text }
    for class in (tag.name and tag.type or ""):gmatch("moonkern[%w_.]+") do
      local is_plain_table = types[class] and next(types[class].members) and not interface.classes()[class]
      if is_plain_table and not tables[class] and (class:find("options$") or class == tag.type) then
        tables[#tables + 1], tables[class] = class, true
      end
    end
  end
  add_table(lines, rows)
  for _, class in ipairs(tables) do
    lines[#lines + 1] = "\n" .. plain(class) .. ":"
    local first = #lines + 1
    add_fields(lines, class)
    table.remove(lines, first)
  end
  return table.concat(lines, "\n")
end

---@param class string
---@return string
local function describe_class(class)
  local entry, live = annotations.types()[class], interface.modules[class] or interface.classes()[class]
  local lines = { interface.modules[class] and prefix_of(class):sub(1, -2) or plain(class) }
  if entry.type then lines[1] = lines[1] .. ": " .. plain(entry.type) end
  for _, line in ipairs(entry.text) do
    lines[#lines + 1] = "  " .. line
  end
  local names = sorted_names(annotations.members(class))
  if not live then add_fields(lines, class) end
  if live and names[1] then
    lines[#lines + 1] = ('\n%s\n\nhelp "%sNAME" describes one.'):format(interface.columns(names), prefix_of(class))
  end
  return table.concat(lines, "\n")
end

---@class moonkern.help.member
---@field class string
---@field name string
---@field value any
---@field entry moonkern.annotation
---@field is_own boolean not inherited

--- Every member of the modules, and then of the classes.
---@return moonkern.help.member[]
local function everything()
  local found = {}
  for _, owners in ipairs { interface.modules, interface.classes() } do
    for _, class in ipairs(sorted_names(owners)) do
      local members, own = annotations.members(class), annotations.types()[class]
      for _, name in ipairs(sorted_names(members)) do
        local is_own = own.members[name] ~= nil
        found[#found + 1] =
          { class = class, name = name, value = owners[class][name], entry = members[name], is_own = is_own }
      end
    end
  end
  return found
end

--- A method that has no words of its own is described by the function of that name.
---@param member moonkern.help.member
---@return string
local function describe_member(member)
  local module = interface.class_of(interface.modules[member.class] and interface.modules[member.class][member.name])
  if module and annotations.types()[module] then return describe_class(module) end
  local entry = member.entry
  if member.class == "moonkern.array" and not entry.text[1] then
    entry = annotations.members("moonkern")[member.name] or entry
  end
  return describe_function(prefix_of(member.class) .. member.name, entry)
end

---@param query string
---@return string
local function describe_name(query)
  local class = query == "mk" and "moonkern" or "moonkern." .. query:gsub("^mk%.", ""):gsub("^moonkern%.", "")
  local wanted, exact, related = query:gsub(":", "."), nil, {}
  for _, member in ipairs(everything()) do
    local path = prefix_of(member.class) .. member.name
    local dotted = "." .. path:gsub(":", ".")
    local is_named = dotted:sub(-#wanted - 1) == "." .. wanted
    if is_named and not exact and (member.is_own or wanted:find(".", 1, true)) then
      exact = member
    elseif member.is_own then
      local words = path .. " " .. table.concat(member.entry.text, " ")
      if is_named or not exact and words:lower():find(query:lower(), 1, true) then related[#related + 1] = path end
    end
  end
  local texts = { exact and describe_member(exact) }
  local is_class = annotations.types()[class] and not (exact and interface.modules[class])
  if is_class then texts[#texts + 1] = describe_class(class) end
  if related[1] and not is_class then texts[#texts + 1] = "See also:\n" .. interface.columns(related) end
  return texts[1] and table.concat(texts, "\n\n") or ("Nothing in moonkern mentions '%s'."):format(query)
end

---@param fn function
---@return string
local function describe_other_function(fn)
  local info = debug.getinfo(fn, "Su")
  if info.what == "C" then return "A C function from outside moonkern. Lua's own are in its reference manual." end
  local parameters = {}
  for i = 1, info.nparams do
    parameters[i] = debug.getlocal(fn, i) or "?"
  end
  parameters[#parameters + 1] = info.isvararg and "..." or nil
  local entry = info.source:find("^@") and annotations.above(info.source:sub(2), info.linedefined)
  entry = entry or { text = {}, tags = {} }
  entry.parameters = table.concat(parameters, ", ")
  return ("%s\n\nDefined at %s:%d."):format(describe_function("function", entry), info.short_src, info.linedefined)
end

---@param value any
---@return string
local function describe(value)
  if type(value) == "string" then return describe_name(value) end
  if type(value) == "function" then
    for _, member in ipairs(everything()) do
      if member.value == value then return describe_member(member) end
    end
    return describe_other_function(value)
  end
  local class = interface.class_of(value)
  if class and annotations.types()[class] then return describe_class(class) end
  local names = sorted_names(interface.contents(value))
  if names[1] then return "A table with these fields:\n" .. interface.columns(names) end
  return value == nil and 'That is nil. Check its spelling, or search with help "word".'
    or ("A %s, which moonkern has no help for."):format(class or type(value))
end

--- Breaks a line between words, and goes on under its last column.
---@param line string
---@param width integer
---@return string
local function wrap(line, width)
  local column, lines = #(line:match("^.*  ") or ""), {}
  local indent = (" "):rep(column <= width * 2 // 3 and column or 8)
  while #line > width do
    local kept = line:sub(1, width + 1):match("^(.*%S) ")
    if not kept or #kept <= #indent then break end
    lines[#lines + 1], line = kept, indent .. line:sub(#kept + 1):match("^ *(.*)")
  end
  lines[#lines + 1] = line
  return table.concat(lines, "\n")
end

---@param ... any
local function help(...)
  local text = select("#", ...) == 0 and OVERVIEW or describe((...))
  local is_terminal, columns = console.screen()
  print(is_terminal and text:gsub("[^\n]+", function(line) return wrap(line, columns) end) or text)
end

return { help = help }
