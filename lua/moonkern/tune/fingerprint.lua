--- Sums up the code that a function can reach, so that results are not carried over to another kernel unseen.
local core = require "moonkern.core.tune"
local mk = require "moonkern"

local LIBRARY <const> = debug.getinfo(1, "S").source:gsub("tune/fingerprint%.lua$", "")
local DUMP_HEADER <const> = 32
local CONSTANT_SIZES = { [3] = 8, [19] = 8 } -- integers and floats; nil and booleans are their tags alone
local STRING_TAGS = { [4] = true, [20] = true }

--- Reads a stripped dump (Lua's ldump.c), leaving out line numbers so that comments and layout do not count.
---@param fn function
---@param pieces table<string, true> receives the code of the function and of each one inside it
---@return table<string, true> strings the constants, among which are the fields and globals that it names
local function read_code(fn, pieces)
  local dump, at, strings = string.dump(fn, true), DUMP_HEADER + 1, {}
  local function size()
    local value = 0
    repeat
      local byte = dump:byte(at)
      value, at = value << 7 | byte & 127, at + 1
    until byte > 127
    return value
  end
  local function take(count)
    at = at + count
    return dump:sub(at - count, at - 1)
  end
  local function read_function()
    for _ = 1, 3 do -- the source, and the first and last lines
      size()
    end
    local start = at
    take(3)
    take(4 * size())
    for _ = 1, size() do
      local tag = take(1):byte()
      if STRING_TAGS[tag] then strings[take(size() - 1)] = true end
      take(CONSTANT_SIZES[tag] or 0)
    end
    pieces[dump:sub(start, at - 1)] = true
    take(3 * size())
    for _ = 1, size() do
      read_function()
    end
    take(4) -- the empty lists of debugging information
  end
  read_function()
  return strings
end

--- The library's own functions and tables, which change as modules load, and the modules, which are followed by name.
local function boundaries()
  local seen, is_module = { [mk] = true, [package.loaded] = true }, { [_G] = true }
  for _, value in pairs(mk) do
    seen[value] = true
  end
  for _, module in pairs(package.loaded) do
    is_module[module] = type(module) == "table"
  end
  return seen, is_module
end

---@param fn function
---@param prefix string
local function comes_from(fn, prefix) return debug.getinfo(fn, "S").source:sub(1, #prefix) == prefix end

--- Follows upvalues, tables, kernels, and the globals and modules' fields that a function names. The pieces of code
--- form a set, so a kernel that the function makes and keeps adds nothing to them.
---@param root function|userdata
---@return table<string, true> pieces
---@return moonkern.array[] arrays
local function explore(root)
  local seen, is_module = boundaries()
  local pieces, arrays, waiting = {}, {}, { root }
  local is_own = type(root) == "function" and comes_from(root, LIBRARY)
  local excluded = is_own and LIBRARY .. "tune" or LIBRARY

  ---@param names? table<string, true>
  local function reach(value, names, followed)
    if value == nil or seen[value] or type(value) == "number" then return end
    if not names or not is_module[value] then
      seen[value], waiting[#waiting + 1] = true, value
    elseif not followed[value] then
      followed[value] = true
      for name in pairs(names) do
        reach(rawget(value, name), names, followed)
      end
    end
  end

  while #waiting > 0 do
    local value = table.remove(waiting)
    local kind = type(value)
    local metatable = kind == "userdata" and debug.getmetatable(value)
    local class = metatable and metatable.__name
    if kind == "function" and debug.getinfo(value, "S").what ~= "C" and not comes_from(value, excluded) then
      local names = read_code(value, pieces)
      for k = 1, debug.getinfo(value, "u").nups do
        local name, upvalue = debug.getupvalue(value, k)
        if name == "_ENV" and type(upvalue) == "table" then is_module[upvalue] = true end
        reach(upvalue, names, {})
      end
    elseif kind == "table" then
      reach(debug.getmetatable(value))
      for _, field in next, value do
        if not is_module[field] then reach(field) end
      end
    elseif kind == "string" and value:find(";", 1, true) then -- source text, unlike a path or a type's name
      pieces[value] = true
    elseif class == "moonkern.lua_kernel" then
      reach((debug.getuservalue(value, 1)))
    elseif class == "moonkern.kernel" then
      pieces[tostring(value)] = true
    elseif mk.is_array(value) and not is_own then
      arrays[#arrays + 1] = value
    end
  end
  return pieces, arrays
end

local fingerprint = {}

local known = setmetatable({}, { __mode = "k" }) ---@type table<function, { pieces: table, digest: string }>

--- Running may add trees and source text to the function's own caches, so a digest lasts until a piece of it has gone.
---@param root function
---@return string
function fingerprint.digest(root)
  local pieces, old = explore(root), known[root]
  for piece in pairs(old and old.pieces or {}) do
    if not pieces[piece] then known[root] = nil end
  end
  if not known[root] then
    local sum = 0
    for piece in pairs(pieces) do
      sum = sum + core.hash(piece)
    end
    known[root] = { pieces = pieces, digest = ("%016x"):format(sum) }
  end
  return known[root].digest
end

--- The user's arrays that a function or a kernel can reach.
---@param root function|userdata
---@return moonkern.array[]
function fingerprint.arrays(root) return (select(2, explore(root))) end

return fingerprint
