--- What a run of the tuner tells its user: a line while it works, and a report at the end.
local core = require "moonkern.core.tune"
local format = require "moonkern.tune.format"
local system = require "moonkern.core.system"

local WIDTH <const> = 79
local ROWS <const> = 5

---@class moonkern.tune.report
local Report = {}

---@param seconds number
---@return string
local function duration(seconds)
  if seconds >= 1 then return ("%.2f s"):format(seconds) end
  if seconds >= 1e-3 then return ("%.2f ms"):format(seconds * 1e3) end
  return ("%.1f us"):format(seconds * 1e6)
end

function Report:__tostring()
  local lines = {
    ("%s on %s at %s"):format(self.name, self.device:selector(), format.spell(self.shape)),
    ("%d tried in %s, %d known before, %d dropped%s"):format(
      self.tried,
      duration(self.elapsed),
      self.reused,
      #self.failures,
      self.is_complete and "" or ", more left to try"
    ),
  }
  local function list(records, row)
    for k = 1, math.min(#records, ROWS) do
      lines[#lines + 1] = row(records[k], format.spell(records[k].parameters))
    end
    if #records > ROWS then lines[#lines + 1] = ("%10s  and %d more"):format("", #records - ROWS) end
  end
  list(self.results, function(record, text) return ("%10s  %s"):format(duration(record.seconds), text) end)
  list(self.failures, function(record, text)
    local reason = record.reason:gsub("%s*\n%s*", " ")
    return ("%10s  %s: %s"):format(record.failure, text, reason)
  end)
  return table.concat(lines, "\n")
end

local report = { duration = duration }

---@param name string
---@param device moonkern.device
---@param shape moonkern.tune.values
---@return moonkern.tune.report
function report.new(name, device, shape)
  local made = { name = name, device = device, shape = shape, results = {}, failures = {} }
  made.tried, made.reused, made.elapsed, made.is_complete = 0, 0, 0, false
  return setmetatable(made, Report)
end

---@param made moonkern.tune.report
---@return string
local function progress_line(made)
  local best = made.results[1]
  local line = ("tuning %s: %d tried, %d dropped, %.0f s"):format(made.name, made.tried, #made.failures, made.elapsed)
  if best then line = ("%s, best %s %s"):format(line, duration(best.seconds), format.spell(best.parameters)) end
  return format.escape(line, "[^ -~]"):sub(1, WIDTH)
end

--- Call the result after each candidate, and close it at the end.
---@param made moonkern.tune.report
---@param progress? boolean|fun(report: moonkern.tune.report)
---@return any
function report.watcher(made, progress)
  local draws = (progress == nil or progress == true) and core.has_terminal()
  return setmetatable({}, {
    __call = function()
      if draws then system.show("\r" .. progress_line(made) .. "\27[K") end
      if type(progress) == "function" then progress(made) end
    end,
    __close = function()
      if draws then system.show("\r" .. progress_line(made) .. "\27[K\n") end
    end,
  })
end

return report
