--- Replay, the cost of a task, and what several queues gain.
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"

local tasks = {}

local saxpy = mk.kernel(function(a, x, y)
  local i = mk.global_id()
  y[i] = a * x[i] + y[i]
end)

local scale_tile = mk.kernel(function(a, y)
  local i, j = mk.global_id()
  y[i][j] = a * y[i][j]
end)

--- Each work-item follows a chain of `turns` dependent steps.
local iterate = mk.kernel(function(to, from, turns)
  local i = mk.global_id()
  local value = from[i]
  for _ = 1, turns do
    value = value * 0.999 + 0.001
  end
  to[i] = value
end)

---@param size integer
---@param device? string
local function floats(size, device) return mk.ones(size, "float32", device) end

---@param device moonkern.device
function tasks.replay(device)
  local KERNELS <const> = 100
  local x, y, a, limit = floats(256), floats(256), mk.scalar(0.5), device:backend() == "cuda" and 1.1e-6 or nil
  local launches = measure.race(measure.repeating(function() saxpy:launch(256, 0.5, x, y) end))
  ---@param label string
  ---@param count integer
  ---@param replay fun(recording: moonkern.recording, times: integer)
  ---@param issue fun(k: integer)
  ---@param target? number
  local function time(label, count, replay, issue, target)
    local recording <close> = mk.record(function()
      for k = 1, count do
        issue(k)
      end
    end)
    local timing = measure.race(function(times)
      replay(recording, times)
      mk.wait()
    end)
    report.time("replay: " .. label, measure.per(timing, count), launches, target)
  end
  local function at_once(recording, times) recording:replay(times) end
  local function singly(recording, times)
    for k = 1, times do
      a:set(0.5 + k % 2)
      recording:replay()
    end
  end
  local function plain() saxpy:launch(256, 0.5, x, y) end
  time("a kernel of 100", KERNELS, singly, plain, limit)
  time("a kernel of 2, many times at once", 2, at_once, plain, limit)
  time("an expression of 100", KERNELS, singly, function() y:assign(0.5 * x + y) end, limit)
  time(
    "of 100, one with a new scalar",
    KERNELS,
    singly,
    function(k) saxpy:launch(256, k == 1 and a or 0.5, x, y) end,
    limit
  )
  time("of 100, all with a new scalar", KERNELS, singly, function() saxpy:launch(256, a, x, y) end)
end

--- The host's time for one submission while a host task holds them all back, and then for one from start to end.
---@param count integer
---@param gate moonkern.array
---@param submit fun(k: integer)
---@return bench.timing submitting
---@return bench.timing running
local function time_submissions(count, gate, submit)
  local function all()
    for k = 1, count do
      submit(k)
    end
  end
  local function held()
    mk.task(function() end, nil, gate)
    local seconds = measure.once(all)
    mk.wait()
    return seconds / count
  end
  local function free()
    return measure.once(function()
      all()
      mk.wait()
    end) / count
  end
  return measure.in_turns({ held, free }, 5)
end

function tasks.submission()
  local LIMIT <const>, SIDE <const>, TILE <const> = 1e-6, 100, 4
  local x, y = floats(256), floats(256)
  local function compare(label, launch, count, gate, submit)
    local submitting, running = time_submissions(count, gate, submit)
    report.overhead(("task: submitting %s"):format(label), submitting, launch, LIMIT)
    report.overhead("task: the same, run to the end", running, launch)
  end
  local launch = measure.race(measure.repeating(function() saxpy:launch(256, 0.5, x, y) end))
  local function chained() mk.task(saxpy, 256, 0.5, x, y) end
  compare("a chain of 1,000", launch, 1000, y, chained)
  compare("a chain of 100,000", launch, 100000, y, chained)
  local handles = {} -- luacheck: ignore 241
  compare("1,000, keeping handles", launch, 1000, y, function(k) handles[k] = mk.task(saxpy, 256, 0.5, x, y) end)

  local matrix, tiles, space =
    floats(SIDE * TILE * SIDE * TILE):reshape { SIDE * TILE, SIDE * TILE }, {}, { TILE, TILE }
  for k = 0, SIDE * SIDE - 1 do
    local row, column = k // SIDE * TILE, k % SIDE * TILE
    table.insert(tiles, math.random(k + 1), matrix[{ { row + 1, row + TILE }, { column + 1, column + TILE } }])
  end
  local launches = measure.race(measure.repeating(function()
    for k = 1, #tiles do
      scale_tile:launch(space, 1.0, tiles[k])
    end
  end))
  compare(
    "10,000 tiles, shuffled",
    measure.per(launches, #tiles),
    #tiles,
    matrix,
    function(k) mk.task(scale_tile, space, 1.0, tiles[k]) end
  )

  local function bump(own) own[1] = own[1] + 1 end
  local direct = measure.race(measure.repeating(function()
    saxpy:launch(256, 0.5, x, y)
    bump(y)
  end))
  local _, on_host = time_submissions(1000, y, function() mk.task(bump, nil, y) end)
  report.time("task: on the host, beside a launch and a read", on_host, direct)
end

---@param device moonkern.device
---@param label string
---@param work function
---@param least? number
local function compare_with_one_queue(device, label, work, least)
  local queues = mk.queues(device)
  local function with(count)
    return function()
      mk.queues(device, count)
      return measure.once(work)
    end
  end
  work()
  local several, one = measure.in_turns({ with(queues), with(1) }, 7)
  mk.queues(device, queues)
  report.speed(label, several, one, least)
end

---@param device moonkern.device
function tasks.side_by_side(device)
  local info, arrays = device:info(), {}
  local size = info.is_cpu and 1 or info.compute_units // 8 * 256
  for k = 1, 8 do
    arrays[k] = floats(size)
  end
  for _, turns in ipairs { 30000, 500000 } do
    compare_with_one_queue(device, ("queues: 8 narrow kernels of %d steps"):format(turns), function()
      for _, x in ipairs(arrays) do
        mk.task(iterate, { global_size = size, local_size = math.min(size, 256) }, x, x, turns)
      end
      mk.wait()
    end, not info.is_cpu and 4 or nil)
  end
end

--- From the host's memory and back, in chunks.
---@param device moonkern.device
function tasks.pipeline(device)
  if device:info().is_cpu then return report.skip("queues: pipeline", "it needs a GPU") end
  local SIZE <const> = 1 << 27
  local x, y = floats(SIZE, "c"), floats(SIZE, "c")
  for _, case in ipairs { { 16, 2000 }, { 64, 2000 }, { 32, 20000 } } do
    local chunk, turns = SIZE // case[1], case[2]
    local function refresh()
      for _, array in ipairs { x, y } do
        mk.task(iterate, 1, array, array, 0) -- makes the device's copy stale
      end
    end
    compare_with_one_queue(device, ("queues: 512 MB each way, %d chunks, %d steps"):format(case[1], turns), function()
      refresh()
      for first = 1, SIZE, chunk do
        local part = { { first, first + chunk - 1 } }
        mk.task(iterate, { global_size = chunk, device = device }, y[part], x[part], turns)
      end
      mk.wait(y)
    end, 1.7)
  end
end

return tasks
