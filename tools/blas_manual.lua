--- The BLAS routines for people and for their editors. Each function gives a file's lines.
local routines = require "moonkern.blas.routines"
local signature = require "moonkern.blas.signature"

local NOTICE <const> = "Written by `make generate` from lua/moonkern/blas/routines.lua."
local LUA_TYPES = {
  array = "moonkern.array",
  scalar = "moonkern.blas_scalar",
  real = "number",
  double = "number",
  position = "integer",
  rotation = "number[]",
  factors = "moonkern.blas_scalar[]|moonkern.array",
  boolean = "boolean",
  integer = "integer",
  pair = "integer|integer[]",
}

local function map(list, change)
  local changed = {}
  for _, item in ipairs(list) do
    changed[#changed + 1] = change(item)
  end
  return changed
end

local function call(routine, name)
  local names = map(routine.arguments, function(argument) return argument.name end)
  names[#names + 1] = routine.options[1] and "options"
  return ("%s(%s)"):format(name, table.concat(names, ", "))
end

local function shape(sizes) return (table.concat(sizes, " × "):gsub("triangle", "n(n+1)/2")) end

local function summary(routine)
  if not routine.structure or routine.structure == "general" and routine.storage == "full" then
    return routine.summary
  end
  local storage = (routine.storage or "full") == "full" and "" or " " .. routine.storage
  return ("%s, for a %s%s `%s`"):format(routine.summary, routine.structure:gsub("^h", "H"), storage, routine.matrix)
end

local manual = {}

---@return string[]
function manual.annotations()
  local lines = { "---@meta", "-- " .. NOTICE, "", "---@alias moonkern.blas_scalar number|number[]", "" }
  local function add(format, ...) lines[#lines + 1] = format:format(...) end
  add("---@class moonkern.blas\nlocal blas = {}")
  for _, routine in ipairs(routines.list) do
    if routine.options[1] then add("\n---@class moonkern.blas.%s_options", routine.name) end
    for _, option in ipairs(routine.options) do
      add("---@field %s? %s %s", option, LUA_TYPES[routines.OPTIONS[option][1]], routines.OPTIONS[option][2])
    end
    add("\n--- %s", summary(routine))
    for _, argument in ipairs(routine.arguments) do
      local list = routine.is_batched and argument.kind == "array" and "|moonkern.array[]" or ""
      local sizes = argument.sizes[1] and " " .. shape(argument.sizes) or ""
      add("---@param %s %s%s%s", argument.name, LUA_TYPES[argument.kind], list, sizes)
    end
    if routine.options[1] then add("---@param options? moonkern.blas.%s_options", routine.name) end
    for _, result in ipairs(routine.returns) do
      add("---@return %s%s", LUA_TYPES[result.kind], routine.returns[2] and " " .. result.name or "")
    end
    for _, argument in ipairs(routine.arguments) do
      if argument.is_written then add("---@return moonkern.array %s", argument.name) end
    end
    add("function blas.%s end", call(routine, routine.name))
    if routine.alias then add("\nblas.%s = blas.%s", routine.alias, routine.name) end
  end
  add("\n---@class moonkern\n---@field blas moonkern.blas")
  return lines
end

local function row(routine)
  local arrays = map(routine.arguments, function(argument)
    if not argument.sizes[1] then return argument.kind == "real" and ("`%s` real"):format(argument.name) or nil end
    local usual, switched = shape(argument.sizes), shape(argument.switched)
    return ("`%s` %s%s"):format(argument.name, usual, usual ~= switched and (" (%s)"):format(switched) or "")
  end)
  local meaning = summary(routine):gsub("%.?$", ".", 1)
  if routine.returns[2] then
    local names = map(routine.returns, function(result) return result.name end)
    meaning = ("%s Returns `%s`."):format(meaning, table.concat(names, ", "))
  end
  if routine.alias then meaning = ("%s Also `%s`."):format(meaning, routine.alias) end
  if not routine.precisions:find("c") then
    local types = routine.precisions:gsub(".", function(letter) return ("`%s`, "):format(signature.TYPES[letter]) end)
    meaning = ("%s Only %s."):format(meaning, routine.precisions:find("d") and "real numbers" or types:sub(1, -3))
  end
  local options = map(routine.options, function(option) return "`" .. option .. "`" end)
  local cells = { call(routine, routine.name), meaning, table.concat(arrays, ", "), table.concat(options, ", ") }
  return ("| `%s` | %s | %s | %s |"):format(table.unpack(cells))
end

---@return string[]
function manual.reference()
  local lines, group, options = { "<!-- " .. NOTICE .. " -->", "# BLAS routines", "" }, nil, {}
  lines[#lines + 1] =
    "[BLAS](blas.md) has the rules that they share. A size in brackets holds with `right`, or else `transpose`."
  for _, routine in ipairs(routines.list) do
    if routine.group ~= group then
      group = routine.group
      lines[#lines + 1] = ("\n## %s\n\n| Call | Meaning | Operands | Options |\n| --- | --- | --- | --- |"):format(
        group.title
      )
    end
    lines[#lines + 1] = row(routine)
  end
  lines[#lines + 1] = "\n## Options\n\n| Option | Meaning |\n| --- | --- |"
  for name, option in pairs(routines.OPTIONS) do
    options[#options + 1] = ("| `%s` | %s |"):format(name, option[2])
  end
  table.sort(options)
  return table.move(options, 1, #options, #lines + 1, lines)
end

return manual
