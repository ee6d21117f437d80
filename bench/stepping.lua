--- What laziness costs a loop: passes made for dead temporaries, and memory held by dropped ones.
local measure = require "bench.measure"
local mk = require "moonkern"
local pattern = require("bench.expressions").pattern
local report = require "bench.report"

local stepping = {}

local DT <const> = 0.1
local INSIDE = { { 2, -2 }, { 2, -2 } }
local ABOVE, BELOW = { { 1, -3 }, { 2, -2 } }, { { 3, -1 }, { 2, -2 } }
local LEFT, RIGHT = { { 2, -2 }, { 1, -3 } }, { { 2, -2 }, { 3, -1 } }

local decay = mk.kernel(function(u, v)
  local i, j = mk.global_id()
  v[i][j] = u[i][j] + DT * (u[i][j] * (1 - u[i][j] * u[i][j]))
end)

local diffuse = mk.kernel(function(u, v)
  local i, j = mk.global_id()
  local centre = u[i + 1][j + 1]
  v[i + 1][j + 1] = centre + DT * (u[i][j + 1] + u[i + 2][j + 1] + u[i + 1][j] + u[i + 1][j + 2] - 4 * centre)
end)

---@class bench.loop
---@field name string
---@field is_stencil boolean?
---@field passes integer? that the data needs, if not 1
---@field run fun(count: integer, u: moonkern.array, v: moonkern.array)

---@type bench.loop[]
local LOOPS = {
  {
    name = "whole, swapped",
    run = function(count, u, v)
      for _ = 1, count do
        v:assign(u + DT * (u * (1 - u * u)))
        u, v = v, u
      end
    end,
  },
  {
    name = "whole, in place",
    run = function(count, u)
      for _ = 1, count do
        u:assign(u + DT * (u * (1 - u * u)))
      end
    end,
  },
  {
    name = "whole, named",
    run = function(count, u)
      for _ = 1, count do
        local rate = u * (1 - u * u)
        u:assign(u + DT * rate)
      end
    end,
  },
  {
    name = "interior, swapped",
    is_stencil = true,
    run = function(count, u, v)
      for _ = 1, count do
        v[INSIDE]:assign(u[INSIDE] + DT * (u[ABOVE] + u[BELOW] + u[LEFT] + u[RIGHT] - 4 * u[INSIDE]))
        u, v = v, u
      end
    end,
  },
  {
    name = "interior, in place",
    is_stencil = true,
    passes = 2, -- neighbours must be read before they are written
    run = function(count, u)
      for _ = 1, count do
        u[INSIDE]:assign(u[INSIDE] + DT * (u[ABOVE] + u[BELOW] + u[LEFT] + u[RIGHT] - 4 * u[INSIDE]))
      end
    end,
  },
  {
    name = "interior, named",
    is_stencil = true,
    run = function(count, u, v)
      for _ = 1, count do
        local laplacian = u[ABOVE] + u[BELOW] + u[LEFT] + u[RIGHT] - 4 * u[INSIDE]
        v[INSIDE]:assign(u[INSIDE] + DT * laplacian)
        u, v = v, u
      end
    end,
  },
}

--- The mean over a whole run, since the best round would leave out the collector's pauses.
---@param run fun(count: integer)
---@return bench.timing seconds a step
---@return number launches a step
local function time_steps(run)
  run(4)
  mk.wait()
  local launches, start, steps, count = mk.stats().launches, measure.now(), 0, 4
  repeat
    run(count)
    mk.wait()
    steps, count = steps + count, count * 2
  until measure.now() - start > 0.06
  local seconds = (measure.now() - start) / steps
  return { best = seconds, median = seconds }, (mk.stats().launches - launches) / steps
end

---@param megabytes integer
---@return table
local function ballast(megabytes)
  local tables = {}
  while collectgarbage("count") < megabytes * 1024 do
    for _ = 1, 1000 do
      tables[#tables + 1] = { #tables, 0.5 }
    end
  end
  return tables
end

--- The floor is a kernel for the same step, once for each pass. A copy that the driver makes is not a launch, so the
--- time has a limit too.
---@param device moonkern.device
function stepping.steps(device)
  local n = device:info().is_cpu and 2048 or 4096
  local u, v = pattern({ n, n }, "float32", 1), pattern({ n, n }, "float32", 1)
  local whole, interior = measure.sprint(
    measure.repeating(function() decay:launch({ n, n }, u, v) end),
    measure.repeating(function() diffuse:launch({ n - 2, n - 2 }, u, v) end)
  )
  local mode = collectgarbage("incremental")
  local _ <close> = setmetatable({}, { __close = function() collectgarbage(mode) end })
  for _, megabytes in ipairs { 0, 100 } do
    collectgarbage()
    local heap = ballast(megabytes)
    for _, its_mode in ipairs { "incremental", "generational" } do
      collectgarbage(its_mode)
      report.row(("steps at %dx%d, %s, %d tables"):format(n, n, its_mode, #heap), {})
      for _, loop in ipairs(LOOPS) do
        local ours, launches = time_steps(function(count) loop.run(count, u, v) end)
        local passes = loop.passes or 1
        local floor = measure.per(loop.is_stencil and interior or whole, 1 / passes)
        report.speed(("  %s: time"):format(loop.name), ours, floor, 0.8)
        local cells = { ("%.2f"):format(launches), "", "", "<= " .. passes }
        report.row(("  %s: launches"):format(loop.name), cells, launches < passes + 0.05)
      end
    end
  end
  collectgarbage()
end

--- Nothing here collects, closes or waits.
---@param device moonkern.device
function stepping.dropped(device)
  collectgarbage()
  local count = device:info().is_cpu and 100 or 10000
  local x, peak = pattern({ 1 << 24 }, "float32", 1), 0
  local function drop(times)
    for k = 1, times do
      (x + k):eval()
      peak = math.max(peak, mk.stats().bytes)
    end
    mk.wait()
  end
  drop(1)
  local seconds = measure.once(drop, count) / count
  local label = ("%d dropped temporaries of 64 MB"):format(count)
  report.row(label .. ": peak", { ("%.0f MB"):format(peak / 1e6), "", "", "< 1 GB" }, peak < 1e9)
  local target = mk.empty(#x, "float32")
  local in_place = measure.sprint(measure.repeating(function() target:assign(x + 1) end))
  report.speed(label .. ": each", { best = seconds, median = seconds }, in_place)
end

return stepping
