#!/usr/bin/env lua5.4
-- Runs StyLua on Lua 5.4 files: .ci/stylua.lua [--check] FILE...
-- conda-forge's build parses Lua 5.1 only. So each newer token is swapped for an older one of the same width, and
-- swapped back afterwards: StyLua never reorders tokens.

local STAND_INS = { ["//"] = "..", ["<<"] = "..", [">>"] = "..", ["&"] = "+", ["|"] = "+", ["~"] = "-" }
local SWAPPED = { [".."] = true, ["+"] = true, ["-"] = true, HEXFLOAT = true }
local TOKENS = {
  "%-%-[^\n]*",
  "#![^\n]*",
  "0[xX][%x.]+[pP][-+]?%d+",
  "%d[%d.]*[eE][-+]%d+",
  "goto [%w_]+",
  "[GL]_ = [%w_]+",
  "[%w_]+",
  " <c[lo][on]s[et]>",
  "::[%w_]+::",
  "%.%.%.?",
  "//",
  "<<",
  ">>",
  "~=",
}

--- The end of the string, comment, number, name or operator at a position.
---@param text string
---@param at integer
---@return integer
local function token_end(text, at)
  local level = text:match("^%-%-%[(=*)%[", at) or text:match("^%[(=*)%[", at)
  if level then return select(2, text:find("]" .. level .. "]", at, true)) or #text end
  local quote = text:match("^['\"]", at)
  while quote and at < #text do
    at = at + (text:sub(at, at) == "\\" and 2 or 1)
    if text:sub(at, at) == quote then return at end
  end
  for _, pattern in ipairs(TOKENS) do
    local _, last = text:find("^" .. pattern, at)
    if last then return last end
  end
  return at
end

---@param text string
---@param change fun(token: string): string
---@return string
local function map_tokens(text, change)
  local parts, at = {}, 1
  while at <= #text do
    local last = token_end(text, at)
    parts[#parts + 1], at = change(text:sub(at, last)), last + 1
  end
  return table.concat(parts)
end

---@param source string
---@return string
local function format(source)
  local originals, restored = {}, 0
  local disguised = map_tokens(source, function(token)
    local stand_in = STAND_INS[token] or token:find("^0[xX].*[pP]") and "HEXFLOAT" or token
    if SWAPPED[stand_in] then originals[#originals + 1] = token end
    return (stand_in:gsub("^ <(%a+)>$", "_AS%1"):gsub("^::(.*)::$", "L_ = %1"):gsub("^goto ", "G_ = "))
  end)
  local path = os.tmpname()
  local file = assert(io.open(path, "w"))
  assert(file:write(disguised):close())
  local pipe = assert(io.popen("stylua --config-path .stylua.toml - < " .. path))
  local formatted = pipe:read("a")
  os.remove(path)
  assert(pipe:close())
  return map_tokens(formatted, function(token)
    token = token:gsub("^([%w_]+)_AS(c[lo][on]s[et])$", "%1 <%2>"):gsub("^L_ = (.*)", "::%1::"):gsub("^G_ = ", "goto ")
    if not SWAPPED[token] then return token end
    restored = restored + 1
    return originals[restored]
  end)
end

local checks_only, is_clean = arg[1] == "--check", true
for i = checks_only and 2 or 1, #arg do
  local source = assert(io.open(arg[i])):read("a")
  local formatted = format(source)
  if formatted ~= source and checks_only then
    print(arg[i] .. " is not formatted: run .ci/stylua.lua on it")
    is_clean = false
  elseif formatted ~= source then
    assert(load(formatted:gsub("^#", "--"), arg[i]))
    assert(io.open(arg[i], "w")):write(formatted):close()
  end
end
os.exit(is_clean)
