--- Times candidates by the device's clock. Every run starts from the same data, put back outside the timed span.
local core = require "moonkern.core.tune"
local mk = require "moonkern"

local timing = {}

local FEWEST_RUNS <const>, MOST_RUNS <const> = 7, 127
local ENOUGH_SECONDS <const> = 0.02
local LONG_SECONDS <const> = 0.5 -- after which a slow kernel gets no more runs
local FINAL_ROUNDS <const> = 5
local CLOCK_TICK <const> = 1e-9

--- After so many runs, a candidate whose fastest is this many times the best one's time is abandoned. One short
--- run proves nothing, since a single interruption can multiply it.
local HOPELESS = { [1] = 4, [3] = 2, [7] = 1.3 }

--- A result that is still an expression has not done its work.
local function evaluate(...)
  for k = 1, select("#", ...) do
    local value = select(k, ...)
    if mk.is_array(value) then value:eval() end
  end
end

--- Queues all the runs before waiting, so that the device stays busy and its clocks up.
---@param run function
---@param sandbox moonkern.tune.sandbox
---@param device moonkern.device
---@param count integer
---@param samples number[] receives the seconds, and is left sorted
local function sample(run, sandbox, device, count, samples)
  local starts, ends = {}, {}
  for k = 1, count do
    sandbox:reset(true)
    starts[k] = mk.event(device)
    evaluate(sandbox:call(run))
    ends[k] = mk.event(device)
  end
  for k = 1, count do
    local start <close> = starts[k]
    local finish <close> = ends[k]
    samples[#samples + 1] = math.max(finish:since(start), CLOCK_TICK)
  end
  table.sort(samples)
end

--- The lower quartile: other work on the machine only ever adds time, and the minimum would reward luck.
---@param samples number[] sorted
local function typical(samples) return samples[(#samples + 3) // 4] end

--- The candidate has run once already, which compiled it.
---@param run function
---@param sandbox moonkern.tune.sandbox
---@param device moonkern.device
---@param best number the time to beat
---@return number seconds
function timing.measure(run, sandbox, device, best)
  local samples, start = {}, core.now()
  repeat
    sample(run, sandbox, device, #samples + 1, samples)
    local count, spent = #samples, core.now() - start
    local is_hopeless = samples[1] > best * (HOPELESS[count] or HOPELESS[7])
      and (count > 1 or samples[1] > ENOUGH_SECONDS)
  until is_hopeless or count >= MOST_RUNS or spent > (count >= FEWEST_RUNS and ENOUGH_SECONDS or LONG_SECONDS)
  return typical(samples)
end

--- Times close rivals in turns, so that a drift in the machine's speed falls on all of them.
---@param runs function[]
---@param sandbox moonkern.tune.sandbox
---@param device moonkern.device
---@param seconds number roughly what each takes
---@param deadline number
---@return number[]? seconds nil if there was time for too few rounds
function timing.race(runs, sandbox, device, seconds, deadline)
  local count = math.max(1, math.min(MOST_RUNS // FINAL_ROUNDS, math.floor(ENOUGH_SECONDS / 4 / seconds)))
  local samples, times = {}, {}
  for round = 1, FINAL_ROUNDS do
    if core.now() + seconds * count * #runs > deadline then return round > 3 and times or nil end
    for turn = 1, #runs do
      local k = (round + turn) % #runs + 1
      samples[k] = samples[k] or {}
      sample(runs[k], sandbox, device, count, samples[k])
      times[k] = typical(samples[k])
    end
  end
  return times
end

return timing
