--- The text of a file of results. It is matched against patterns, and never run. docs/tuning.md describes it.
local format = { HEADING = "moonkern tuning results, format 1\n" }

---@alias moonkern.tune.values table<string, number|string|boolean>

--- One candidate at one shape. It has either a time or a failure.
---@class moonkern.tune.record
---@field version string of the kernel's code
---@field shape moonkern.tune.values
---@field parameters moonkern.tune.values
---@field seconds? number
---@field failure? "error"|"fault"|"wrong"|"crash"
---@field reason? string

local FAILURES = { error = true, fault = true, wrong = true, crash = true }
local WORDS = { ["true"] = true, ["false"] = false }

--- Writes the bytes that match a pattern as %XX.
---@param text string
---@param pattern string
---@return string
function format.escape(text, pattern)
  return (text:gsub(pattern, function(byte) return ("%%%02X"):format(byte:byte()) end))
end

local function quote(text) return '"' .. format.escape(text, '[\0-\31\127"%%{}]') .. '"' end

local function unescape(text)
  return (text:gsub("%%(%x%x)", function(digits) return string.char(tonumber(digits, 16)) end))
end

--- The same in any locale.
local function decimal(number, digits) return (("%." .. digits .. "g"):format(number):gsub("[^%de+-]+", ".")) end

--- A time as it will be read back.
---@param seconds number
---@return number
function format.round(seconds) return tonumber(decimal(seconds, 4)) + 0.0 end

---@param value number|string|boolean
---@return string
local function spell_value(value)
  if type(value) == "string" then return quote(value) end
  if math.type(value) ~= "float" then return tostring(value) end
  local text = decimal(value, 15)
  if tonumber(text) ~= value then text = decimal(value, 17) end
  return text:find("[.e]") and text or text .. ".0"
end

--- Such as `{tile=8 type="float32"}`. Equal tables have equal texts, so it serves as a key.
---@param values moonkern.tune.values
---@return string
function format.spell(values)
  local fields = {}
  for key, value in pairs(values) do
    fields[#fields + 1] = key .. "=" .. spell_value(value)
  end
  table.sort(fields)
  return "{" .. table.concat(fields, " ") .. "}"
end

---@param record moonkern.tune.record
---@return string
function format.line(record)
  local outcome = record.seconds and decimal(record.seconds, 4) .. " s" or record.failure .. " " .. quote(record.reason)
  local shape, parameters = format.spell(record.shape), format.spell(record.parameters)
  return ("%s %s %s %s\n"):format(quote(record.version), shape, parameters, outcome)
end

---@param word string
---@return number?
local function finite(word)
  local number = tonumber(word)
  return number and number - number == 0 and number or nil
end

---@param text string what stands between the braces
---@return moonkern.tune.values?
local function parse_values(text)
  local values, at = {}, 1
  while not text:find("^%s*$", at) do
    local key, value, after = text:match('^%s*([%w_]+)="([^"]*)"()', at)
    if key then
      value = unescape(value)
    else
      local word
      key, word, after = text:match("^%s*([%w_]+)=(%S+)()", at)
      value = key and (finite(word) or WORDS[word])
      if value == nil then return nil end
    end
    values[key], at = value, after
  end
  return values
end

---@param line string
---@param tables table<string, moonkern.tune.values?>
---@return moonkern.tune.record?
local function parse_line(line, tables)
  local version, shape, parameters, word, rest = line:match('^%s*"([^"]*)"%s+{([^}]*)}%s+{([^}]*)}%s+(%S+)%s+(.*)')
  if not version or not tables[shape] or not tables[parameters] then return nil end
  local record = { version = unescape(version), shape = tables[shape], parameters = tables[parameters] }
  if FAILURES[word] then
    local reason = rest:match('^"([^"]*)"%s*$')
    record.failure, record.reason = word, reason and unescape(reason)
    return reason and record
  end
  record.seconds = rest:find("^s%s*$") and finite(word)
  return record.seconds and record.seconds > 0 and record or nil
end

--- Records share their tables of values.
---@param text string
---@return moonkern.tune.record[]? records in the file's order
---@return string? complaint
function format.parse(text)
  if text == "" then return {} end
  local heading, start = text:gsub("^\239\187\191", ""):match("^([^\n]*)"), text:find("\n", 1, true) or #text
  local number = heading:match("^moonkern tuning results, format (%d+)%s*$")
  if not number or tonumber(number) == 0 then return nil, "is damaged at line 1" end
  if tonumber(number) > 1 then return nil, ("has format %s, which needs a later moonkern"):format(number) end

  local tables = setmetatable({}, {
    __index = function(known, spelt)
      known[spelt] = parse_values(spelt)
      return rawget(known, spelt)
    end,
  })
  local records, count = {}, 1
  for line in text:gmatch("([^\n]*)\n?", start + 1) do
    count = count + 1
    local record = parse_line(line, tables)
    if not record and line:find("^%s*[^%s#]") then return nil, ("is damaged at line %d"):format(count) end
    records[#records + 1] = record
  end
  return records
end

return format
