--- Prints results as a table. A time is the best of its rounds, then the median; targets are judged on the best.
local report = { misses = 0 }

local WIDTHS = { 44, 18, 18, 10, 12 }

---@param ... string
local function print_row(...)
  local cells = { ... }
  for k, width in ipairs(WIDTHS) do
    cells[k] = (cells[k] or "") .. (" "):rep(width - utf8.len(cells[k] or ""))
  end
  print((table.concat(cells, " "):gsub(" +$", "")))
end

---@param seconds number
---@return number scale
---@return string unit
local function unit_for(seconds)
  for _, unit in ipairs { { 1, "s" }, { 1e3, "ms" }, { 1e6, "µs" } } do
    if math.abs(seconds) * unit[1] >= 1 then return unit[1], unit[2] end
  end
  return 1e9, "ns"
end

---@param value number
---@return string
local function digits(value)
  return (math.abs(value) >= 100 and "%.0f" or math.abs(value) >= 10 and "%.1f" or "%.2f"):format(value)
end

---@param seconds number
---@return string
local function duration(seconds)
  local scale, unit = unit_for(seconds)
  return digits(seconds * scale) .. " " .. unit
end

---@param timing bench.timing?
---@return string
local function cell(timing)
  if not timing then return "" end
  local scale, unit = unit_for(timing.best)
  return ("%s (%s) %s"):format(digits(timing.best * scale), digits(timing.median * scale), unit)
end

local open_title

--- Starts a table, unless it is the open one.
---@param title string
function report.heading(title)
  if title == open_title then return end
  open_title = title
  print("\n" .. title)
  print_row("", "moonkern", "floor", "result", "target")
end

--- Ends the open table, if there is one.
---@param seconds number how long it took
function report.footer(seconds)
  if open_title then print(("(%.0f s)"):format(seconds)) end
  open_title = nil
end

--- A row whose cells are already text.
---@param label string
---@param cells string[] moonkern's figure, the floor's, the result and the target
---@param is_met boolean? nil if there is no target
function report.row(label, cells, is_met)
  if is_met == false then report.misses = report.misses + 1 end
  local verdict = is_met == nil and "" or is_met and "met" or "MISSED"
  print_row(label, cells[1], cells[2], cells[3], is_met ~= nil and cells[4] or "", verdict)
end

---@param label string
---@param reason string
function report.skip(label, reason) print_row(label, "skipped: " .. reason) end

--- How much longer than the floor.
---@param label string
---@param ours bench.timing
---@param floor bench.timing
---@param limit? number seconds
function report.overhead(label, ours, floor, limit)
  local excess = ours.best - floor.best
  local result = (excess >= 0 and "+" or "") .. duration(excess)
  report.row(label, { cell(ours), cell(floor), result, limit and "<= +" .. duration(limit) }, limit and excess <= limit)
end

--- The speed, as a share of the floor's.
---@param label string
---@param ours bench.timing
---@param floor bench.timing
---@param least? number
function report.speed(label, ours, floor, least)
  local share = floor.best / ours.best
  local target = least and (">= %.0f%%"):format(least * 100)
  report.row(label, { cell(ours), cell(floor), ("%.0f%%"):format(share * 100), target }, least and share >= least)
end

--- A time with a limit of its own. The floor is only for comparison.
---@param label string
---@param ours bench.timing
---@param floor? bench.timing
---@param limit? number seconds
function report.time(label, ours, floor, limit)
  report.row(label, { cell(ours), cell(floor), "", limit and "<= " .. duration(limit) }, limit and ours.best <= limit)
end

return report
