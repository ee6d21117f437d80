--- Array expressions beside the driver's floors and the Python peers. Building the tree in Lua is always timed, and so
--- is allocating the result, which stays on the device.
local floors = require "bench.floor"
local measure = require "bench.measure"
local mk = require "moonkern"
local peer = require "bench.peer"
local report = require "bench.report"

local expressions = {}

local GPU_PEERS, CPU_PEERS = { "cupy", "torch", "torch.compile" }, { "numpy", "numexpr", "pyopencl" }
local ELEMENT_BYTES = { uint8 = 1, float16 = 2, float32 = 4, int32 = 4, int64 = 8, float64 = 8, complex64 = 8 }
local PERIOD <const> = 10007 -- a prime at which cubing permutes, so that a row has no ties

--- The same numbers as `pattern` in peers/expressions.py.
---@param shape integer[]
---@param type string
---@param seed integer
---@return moonkern.array
function expressions.pattern(shape, type, seed)
  local k = (mk.range(0, shape[1] * (shape[2] or 1) - 1) + seed * 1009) % PERIOD
  local mixed = k * k * k % PERIOD
  local values = type:find("int") and mixed % 251 or mixed / 4096 - 1
  if type:find("complex") then values = mk.complex(values, k / 8192) end
  return values:astype(type):eval():reshape(shape)
end

---@class bench.trial
---@field label string
---@field repeated fun(count: integer)
---@field bytes number each input and output once
---@field is_number boolean the result comes back to Lua
---@field peers bench.peer_result[] those that agree with it, the fastest first

---@param x any
---@return integer
local function bytes_of(x) return mk.is_array(x) and x:size() * ELEMENT_BYTES[x:dtype()] or 0 end

--- Makes the inputs, runs the formula once, and times the peers that compute the same.
---@param device moonkern.device
---@param formula bench.formula
---@param n integer
---@return bench.trial
local function prepare(device, formula, n)
  collectgarbage() -- the last formula's arrays
  local type, shapes, run = formula.type or "float32", formula.shapes(n), formula.run
  local arrays, words, bytes = {}, {}, 0
  for k, shape in ipairs(shapes) do
    arrays[k], words[k] = expressions.pattern(shape, type, k), table.concat(shape, "x")
    bytes = bytes + bytes_of(arrays[k]) * (formula.share_read or 1)
  end
  for _ = 1, formula.outputs or 0 do
    arrays[#arrays + 1] = mk.empty(shapes[1], type)
  end
  local a, b, c, d = table.unpack(arrays)
  local results = { run(a, b, c, d) }
  for _, result in ipairs(results) do
    bytes = bytes + bytes_of(result)
  end

  local label, samples, peers = formula.name .. " " .. words[1], peer.samples(results[#results]), {}
  for k = 1, formula.counts_from_1 and #samples or 0 do
    samples[k] = samples[k] - 1
  end
  local names = device:info().is_cpu and CPU_PEERS or GPU_PEERS
  for _, result in ipairs(peer.time_all("expressions", names, formula.name, type, table.unpack(words))) do
    local difference = peer.compare(samples, result.samples, formula.tolerance or 1e-4)
    if difference then
      report.row(("%s: to %s"):format(label, result.name), { "DIFFERS: " .. difference, "", "", "" }, false)
    end
    peers[#peers + 1] = not difference and result or nil
  end

  local function repeated(count)
    for _ = 1, count do
      run(a, b, c, d)
    end
    mk.wait()
  end
  return { label = label, repeated = repeated, bytes = bytes, is_number = not mk.is_array(results[1]), peers = peers }
end

---@param trial bench.trial
---@param ours bench.timing
---@param least fun(name: string, is_fastest: boolean): number?
local function report_peers(trial, ours, least)
  for k, result in ipairs(trial.peers) do
    report.speed(("%s: to %s"):format(trial.label, result.name), ours, result, least(result.name, k == 1))
  end
end

--- At 32 by 32, where a launch is the floor. The targets are for GPUs.
---@param device moonkern.device
---@param formula bench.formula
function expressions.small(device, formula)
  local trial, is_gpu = prepare(device, formula, 32), not device:info().is_cpu
  local floor, reason = floors.open(device)
  local raw = floor and (trial.is_number and floor.launch_and_read or function(count) floor.launch(count, 0) end)
  local ours, raw_time = measure.sprint(trial.repeated, raw)
  local label = trial.label .. (trial.is_number and ": to a launch and read" or ": to a raw launch")
  if raw then
    report.overhead(
      label,
      ours,
      raw_time,
      is_gpu and 1e-6 + 0.2e-6 * (formula.operations + (formula.views or 0)) or nil
    )
  else
    report.skip(label, tostring(reason))
  end
  report_peers(
    trial,
    ours,
    function(_, is_fastest) return is_gpu and is_fastest and formula.operations > 1 and 4 or nil end
  )
end

local copy_kernel = mk.kernel(function(from, to)
  local i = mk.global_id()
  to[i] = from[i]
end)

local copiers = {} ---@type table<moonkern.device, fun(from: moonkern.array, to: moonkern.array)>

--- Repeats the faster of the driver's copy and a kernel's, since a CPU's driver copies on one thread.
---@param device moonkern.device
---@param from moonkern.array
---@param to moonkern.array
---@return fun(count: integer)
local function copying(device, from, to)
  local function repeating(copy)
    return measure.repeating(function() copy(from, to) end)
  end
  if not copiers[device] then
    local function by_driver(x, y) y:assign(x) end
    local function by_kernel(x, y) copy_kernel:launch(#x, x, y) end
    local driver, kernel = measure.sprint(repeating(by_driver), repeating(by_kernel))
    copiers[device] = driver.best < kernel.best and by_driver or by_kernel
    local label = ("a copy at %.0f GB/s: kernel to driver"):format(
      2e-9 * bytes_of(from) / math.min(driver.best, kernel.best)
    )
    report.speed(label, kernel, driver)
  end
  return repeating(copiers[device])
end

--- Where memory is the floor: the time in which a copy moves as many bytes.
---@param device moonkern.device
---@param formula bench.formula
function expressions.large(device, formula)
  local is_cpu = device:info().is_cpu
  local n = is_cpu and 4096 or 8192
  local trial = prepare(device, formula, n)
  local from <close> = expressions.pattern({ n * n }, "float32", 1)
  local to <close> = mk.empty(n * n, "float32")
  local ours, copy = measure.sprint(trial.repeated, copying(device, from, to))
  local least = not is_cpu and 0.9 or not formula.is_arithmetic and 0.8 or nil
  report.speed(trial.label .. ": to a copy", ours, measure.per(copy, 2 * bytes_of(from) / trial.bytes), least)
  report_peers(trial, ours, function(name, is_fastest)
    if name == "torch.compile" then return 1 / 1.03 end
    return is_cpu and is_fastest and formula.operations > 1 and 2 or nil
  end)
end

local STEPS = {
  function(e, x) return e + x end,
  function(e, x) return e - x end,
  function(e, x) return x - e end,
  function(e, x) return e * x end,
  function(e, x) return mk.maximum(e, x) end,
  function(e, x) return mk.minimum(e, x) end,
}

--- Each tree is drawn at random from 18^8, so neither moonkern's cache nor a driver's has seen it. The compiler is
--- already loaded.
---@param device moonkern.device
function expressions.first_result(device)
  local x, y = expressions.pattern({ 256, 256 }, "float32", 1), expressions.pattern({ 256, 256 }, "float32", 2)
  for _, kind in ipairs {
    { "element-wise", function(e) return e[1][1] end },
    { "a sum", function(e) return e:sum() end },
    { "a row chain", function(e) return (e / e:sum(2))[1][1] end },
  } do
    local function first_time()
      local compiles, start = mk.stats().compiles, measure.now()
      local e = mk.tanh(x)
      for _ = 1, 8 do
        e = STEPS[math.random(#STEPS)](e, ({ x, y, 0.5 })[math.random(3)])
      end
      kind[2](e)
      assert(mk.stats().compiles > compiles, "the expression was not new")
      return measure.now() - start
    end
    local limit = device:backend() == "cuda" and 0.1 or nil
    report.time("first result, 9 operations: " .. kind[1], measure.in_turns({ first_time }, 3), nil, limit)
  end
end

return expressions
