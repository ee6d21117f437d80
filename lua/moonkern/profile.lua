--- `mk.profile`: the time of each kernel and transfer, as a table and as a trace in the format that Perfetto opens.
local arguments = require "moonkern.arguments"
local core = require "moonkern.core.profile"
local host = require "moonkern.core.host"

local duration, fail = require("moonkern.tune.report").duration, arguments.fail

local OPTIONS = { trace = "string", print = "boolean" }

---@class moonkern.profile
local Profile = {}

function Profile:__tostring()
  local width = #"name"
  for _, row in ipairs(self.rows) do
    width = math.max(width, #row.name)
  end
  local form = "%-" .. math.min(width, 64) .. "s  %-9s %7s %10s %10s %11s"
  local lines = { form:format("name", "device", "calls", "total", "mean", "rate") }
  for _, row in ipairs(self.rows) do
    local rate = row.bytes > 0 and row.seconds > 0 and ("%.1f GB/s"):format(row.bytes / row.seconds / 1e9) or ""
    local mean = duration(row.seconds / row.calls)
    lines[#lines + 1] = form:format(row.name, row.device, row.calls, duration(row.seconds), mean, rate)
  end
  return table.concat(lines, "\n"):gsub(" +\n", "\n"):gsub(" +$", "") .. ("\n%s in all"):format(duration(self.seconds))
end

---@param samples moonkern.profile.sample[]
---@return moonkern.profile.row[]
local function add_up(samples)
  local rows, found = {}, {}
  for _, sample in ipairs(samples) do
    local key = table.concat({ sample.kind, sample.device, sample.name }, " ")
    local row = found[key]
    if not row then
      row = { name = sample.name, kind = sample.kind, device = sample.device, calls = 0, seconds = 0, bytes = 0 }
      found[key], rows[#rows + 1] = row, row
    end
    row.calls, row.seconds, row.bytes = row.calls + 1, row.seconds + sample.seconds, row.bytes + sample.bytes
  end
  table.sort(rows, function(a, b) return a.seconds > b.seconds end)
  return rows
end

---@param text string
---@return string
local function quoted(text)
  return '"' .. text:gsub('[%c"\\]', function(character) return ("\\u%04x"):format(character:byte()) end) .. '"'
end

--- From integers, since a float's point follows the locale.
---@param seconds number
---@return string
local function microseconds(seconds)
  local nanoseconds = math.max(math.floor(seconds * 1e9), 0)
  return ("%d.%03d"):format(nanoseconds // 1000, nanoseconds % 1000)
end

local NAMING = '{"ph":"M","name":"%s","pid":%d,"tid":%d,"args":{"name":%s}}'
local SLICE = '{"ph":"X","name":%s,"cat":"%s","pid":%d,"tid":%d,"ts":%s,"dur":%s,"args":{"bytes":%d}}'

--- Each device is a process, and each of its queues a thread.
---@param samples moonkern.profile.sample[]
---@return string
local function trace(samples)
  local events, devices, count = {}, {}, 0
  for _, sample in ipairs(samples) do
    local device, queue = devices[sample.device], sample.queue
    if not device then
      count = count + 1
      device = { number = count }
      devices[sample.device], events[#events + 1] =
        device, NAMING:format("process_name", count, 0, quoted(sample.device))
    end
    local thread = 100 * device.number + queue
    if not device[queue] then
      local name = quoted(queue == 0 and "main" or "queue " .. queue)
      device[queue], events[#events + 1] = true, NAMING:format("thread_name", device.number, thread, name)
    end
    local start, length = microseconds(sample.start), microseconds(sample.seconds)
    events[#events + 1] =
      SLICE:format(quoted(sample.name), sample.kind, device.number, thread, start, length, sample.bytes)
  end
  return '{"displayTimeUnit":"ns","traceEvents":[\n' .. table.concat(events, ",\n") .. "\n]}\n"
end

---@param fn function
---@param options? { trace: string?, print: boolean? }
---@return moonkern.profile
local function profile(fn, options)
  if type(fn) ~= "function" then fail("mk.profile takes a function, got %s", host.describe(fn)) end
  options = options == nil and {} or options --[[@as table]]
  if type(options) ~= "table" then fail("mk.profile's options must be a table, got %s", host.describe(options)) end
  for key, value in pairs(options) do
    if not OPTIONS[key] then fail("mk.profile has the unknown option '%s' (expected trace, print)", tostring(key)) end
    if type(value) ~= OPTIONS[key] then
      fail("mk.profile's '%s' must be a %s, got %s", key, OPTIONS[key], host.describe(value))
    end
  end
  local session <close> = core.start()
  fn()
  local samples, seconds = session:finish()
  table.sort(samples, function(a, b) return a.start < b.start end)
  local result = setmetatable({ samples = samples, rows = add_up(samples), seconds = seconds }, Profile)
  if options.print ~= false then print(result) end
  if options.trace then core.write_file(options.trace, trace(samples)) end
  return result
end

return { profile = profile }
