--- A value as the prompt prints it: plain tables show their contents, and the rest what `tostring` gives.
local KEYWORDS = require("moonkern.command.scope").KEYWORDS

-- An entry may assign to any global.
local debug, math, next, table, tostring, type = debug, math, next, table, tostring, type

local WIDTH <const> = 80
local MOST_ENTRIES = { 100, 30, 10, 10 } -- at each depth that is shown

local spell

---@param a any
---@param b any
---@return boolean
local function comes_before(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" then return a < b end
  return tostring(a) < tostring(b)
end

---@param entries string[]
---@return string
local function lay_out(entries)
  local flat = table.concat(entries, ", ")
  if #flat + 4 <= WIDTH and not flat:find("\n") then return flat == "" and "{}" or "{ " .. flat .. " }" end
  local lines = {}
  for _, entry in ipairs(entries) do
    local last = lines[#lines]
    local shares_line = last and #last + #entry + 4 <= WIDTH and not (last .. entry):find("[\n={]")
    lines[#lines + (shares_line and 0 or 1)] = (shares_line and last .. " " or "") .. entry .. ","
  end
  return "{\n  " .. table.concat(lines, "\n"):gsub("\n", "\n  ") .. "\n}"
end

---@param value table
---@param around table[] the tables that it is inside
---@return string
local function spell_table(value, around)
  for depth, outer in ipairs(around) do
    if rawequal(outer, value) or depth == #MOST_ENTRIES then return "{...}" end
  end
  around[#around + 1] = value
  local length, keys, entries = rawlen(value), {}, {}
  for key in next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then keys[#keys + 1] = key end
  end
  table.sort(keys, comes_before)
  for i = 1, math.min(length + #keys, MOST_ENTRIES[#around]) do
    local key = i <= length and i or keys[i - length]
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$") and not KEYWORDS[key]
    local label = i <= length and "" or is_name and key .. " = " or ("[%s] = "):format(spell(key, around))
    entries[i] = label .. spell(rawget(value, key), around)
  end
  if #entries < length + #keys then table.insert(entries, ("... %d more"):format(length + #keys - #entries)) end
  around[#around] = nil
  return lay_out(entries)
end

---@param value any
---@param around table[]
---@return string
function spell(value, around)
  if type(value) == "string" and around[1] then return (("%q"):format(value):gsub("\\\n", "\\n")) end
  if type(value) == "function" and around[1] then return "function" end
  local metatable = debug.getmetatable(value)
  if type(value) ~= "table" or metatable and rawget(metatable, "__tostring") then return tostring(value) end
  return spell_table(value, around)
end

---@param value any
---@return string
return function(value) return spell(value, {}) end
