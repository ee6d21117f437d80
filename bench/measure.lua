--- Times rivals against each other. They take turns, so that a change in the machine's load falls on all of them.
local mk = require "moonkern"
local probe = require "probe"

local measure = { now = probe.now }

local ROUNDS <const> = 9
local SAMPLE_SECONDS <const> = 0.02

---@class bench.timing seconds for one repetition
---@field best number
---@field median number

---@param samples number[]
---@return bench.timing
local function summarize(samples)
  table.sort(samples)
  return { best = samples[1], median = samples[(#samples + 1) // 2] }
end

--- Collects one figure from each rival in every round. Who goes first rotates.
---@param rivals (fun(): number)[]
---@param rounds? integer
---@return bench.timing ...
function measure.in_turns(rivals, rounds)
  local samples = {}
  for round = 1, rounds or ROUNDS do
    for turn = 1, #rivals do
      local k = (round + turn) % #rivals + 1
      samples[k] = samples[k] or {}
      samples[k][round] = rivals[k]()
    end
  end
  for k = 1, #rivals do
    samples[k] = summarize(samples[k])
  end
  return table.unpack(samples)
end

---@param action function
---@param ... any
---@return number seconds
function measure.once(action, ...)
  local start = probe.now()
  action(...)
  return probe.now() - start
end

---@param rivals fun(count: integer)[]
---@param rounds integer
---@param sample_seconds number
---@return bench.timing ...
local function race(rivals, rounds, sample_seconds)
  local samplers = {}
  for k, rival in ipairs(rivals) do
    rival(1)
    local count = 1
    while math.min(measure.once(rival, count), measure.once(rival, count)) < sample_seconds / 2 do
      count = count * 2
    end
    samplers[k] = function()
      collectgarbage()
      return measure.once(rival, count) / count
    end
  end
  return measure.in_turns(samplers, rounds)
end

--- Each rival repeats its work `count` times and waits for it. The first call, which compiles, is not timed.
---@param ... fun(count: integer)
---@return bench.timing ...
function measure.race(...) return race({ ... }, ROUNDS, SAMPLE_SECONDS) end

--- A shorter race, for benchmarks of many cases.
---@param ... fun(count: integer)?
---@return bench.timing ...
function measure.sprint(...) return race({ ... }, 5, SAMPLE_SECONDS / 2) end

--- The briefest timing of one rival, for benchmarks of hundreds of cases.
---@param rival fun(count: integer)
---@return bench.timing
function measure.glance(rival) return (race({ rival }, 3, SAMPLE_SECONDS / 4)) end

--- A rival for `race` that repeats an action, then waits for the device.
---@param action function
---@return fun(count: integer)
function measure.repeating(action)
  return function(count)
    for _ = 1, count do
      action()
    end
    mk.wait()
  end
end

---@param timing bench.timing
---@param count number
---@return bench.timing
function measure.per(timing, count) return { best = timing.best / count, median = timing.median / count } end

return measure
