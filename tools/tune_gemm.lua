--- Makes the tuning results that ship with the package, for the default device or a CPU's class.
---
---     lua5.4 tools/tune_gemm.lua FOLDER [PATTERN]   adds results, for names such as "float32 nt 64x64x64"
---     lua5.4 tools/tune_gemm.lua PART PARTS         only compiles a share of the candidates, to run several at once
---
--- A candidate is kept only where it clearly beats the untuned choice, and only as long as it does not lose to that at
--- the shapes nearby for which it would be chosen. That also keeps the file short.
local choices = require "moonkern.blas.gemm_choice"
local mk = require "moonkern"

local core = require "moonkern.core.tune"
local format = require "moonkern.tune.format"
local plans = require "moonkern.blas.gemm_plan"
local store = require "moonkern.tune.store"

local MARGIN <const>, NOISE <const> = 1.04, 1.02

--- Types, the ways in which the factors may lie, m, n, k and perhaps a batch.
local SHAPES = {
  gpu = {
    { "float32", "nn nt tn", 128, 128, 128 },
    { "float32", "nn nt tn", 256, 256, 256 },
    { "float32", "nn nt tn", 512, 512, 512 },
    { "float32", "nn nt tn", 1024, 1024, 1024 },
    { "float32", "nn nt tn", 2048, 2048, 2048 },
    { "float32", "nn nt", 4096, 4096, 4096 },
    { "float32", "nn", 2047, 2049, 2045 },
    { "float32", "nn", 4095, 4097, 4093 },
    { "float32", "nn nt", 2048, 2048, 32 },
    { "float32", "nn tn", 2560, 16, 2560 },
    { "float32", "nn tn", 2560, 32, 2560 },
    { "float32", "nn nt", 16, 4096, 4096 },
    { "float32", "nn nt tn", 32, 32, 60000 },
    { "float32", "nn nt", 128, 128, 128, 64 },
    { "float32", "nn", 16, 16, 16, 4096 },
    { "complex64", "nn nt", 512, 512, 512 },
    { "complex64", "nn nt", 1024, 1024, 1024 },
    { "complex64", "nn", 2048, 2048, 2048 },
  },
  cpu = {
    { "float32 float64", "nn", 64, 64, 64 },
    { "float32 float64", "nn", 256, 256, 256 },
    { "float32 float64", "nn", 512, 512, 512 },
    { "float32 float64", "nn", 1024, 1024, 1024 },
    { "float32", "nt tn", 256, 256, 256 },
    { "float32", "nt tn", 1024, 1024, 1024 },
    { "float32", "nn", 2048, 2048, 2048 },
    { "float32", "nn", 2560, 16, 2560 },
    { "float32", "nn", 32, 32, 60000 },
    { "float32", "nn", 16, 16, 16, 4096 },
  },
}

local device = mk.device() --[[@as moonkern.device]]
local info, part = device:info(), tonumber((assert(arg[1], "expected a folder or a part")))
local parts = part and tonumber(arg[2])

local function draw(type, count, rows, columns, is_transposed)
  local x = mk.rand(is_transposed and { count, columns, rows } or { count, rows, columns }, 1, "float32")
  x = (x - 0.5):astype(type):eval()
  return is_transposed and x:transpose(1, 3, 2) or x
end

--- The factors and a result. Each size is multiplied by its scale, and keeps its remainder by 4.
local function operands(type, layout, case, scales)
  local sizes = {}
  for d = 1, 3 do
    sizes[d] = math.floor(case[d + 2] * (scales and scales[d] or 1) / 4) * 4 + case[d + 2] % 4
  end
  local count, m, n, k = case[6] or 1, table.unpack(sizes)
  local a, b = draw(type, count, m, k, layout:sub(1, 1) == "t"), draw(type, count, k, n, layout:sub(2) == "t")
  return a, b, mk.empty({ count, m, n }, type)
end

--- The best of several rounds, which the candidates take in turns.
---@return number[] seconds
local function race(candidates, a, b, c)
  local launches, best = {}, {}
  for position, p in ipairs(candidates) do
    launches[position], best[position] = plans.make(a, b, c, { parameters = p }), math.huge
  end
  for round = 0, 6 do
    for position, launch in ipairs(launches) do
      local count = math.max(math.floor((info.is_cpu and 3e-3 or 3e-4) / best[position]), 1)
      launch(1, a, b, 0, c)
      local start <close> = mk.event()
      for _ = 1, count do
        launch(1, a, b, 0, c)
      end
      local finish <close> = mk.event()
      best[position] = math.min(best[position], finish:since(start) / count) * (round == 0 and 1.5 or 1)
    end
  end
  return best
end

--- Scales that reach the edge of what a result speaks for, and some within, since times jump with the sizes.
local function nearby()
  local most, scales = 2 ^ (choices.REACH / 3 ^ 0.5), {}
  for corner = 0, 7 do
    scales[#scales + 1] = { most ^ ((corner & 1) * 2 - 1), most ^ ((corner & 2) - 1), most ^ ((corner & 4) // 2 - 1) }
  end
  math.randomseed(1)
  for _ = 1, 16 do
    scales[#scales + 1] =
      { most ^ (2 * math.random() - 1), most ^ (2 * math.random() - 1), most ^ (2 * math.random() - 1) }
  end
  return scales
end

--- The lines for one shape, the first of which is for the untuned choice.
local function tune(name, type, layout, case)
  local a, b, c = operands(type, layout, case)
  local _, report = mk.tune_matmul(a, b, { strategy = "exhaustive", progress = false })
  local candidates, generated = { { kernel = "default" } }, 0
  for _, result in ipairs(report.results) do
    local kernel = result.parameters.kernel
    if kernel == "default" then break end
    generated = generated + (kernel == "cublas" and 0 or 1)
    candidates[#candidates + 1] = (kernel == "cublas" or generated <= 3) and result.parameters or nil
  end
  local seconds = race(candidates, a, b, c)
  local function drop(is_slow)
    for position = #candidates, 2, -1 do
      if is_slow(position) then
        table.remove(candidates, position)
        table.remove(seconds, position)
      end
    end
  end
  drop(function(position) return seconds[position] * MARGIN > seconds[1] end)
  local faster = #candidates - 1
  for _, scales in ipairs(nearby()) do
    local there = candidates[2] and race(candidates, operands(type, layout, case, scales))
    drop(function(position) return there[position] > there[1] * NOISE end)
  end
  local lines = {}
  for position, p in ipairs(candidates) do
    local record =
      { version = tostring(choices.VERSION), shape = report.shape, parameters = p, seconds = seconds[position] }
    lines[position] = format.line(record)
  end
  print(("%s: %d failed, %d faster, %d kept"):format(name, #report.failures, faster, #lines - 1))
  return table.concat(lines)
end

local function compile(type, layout, case)
  local a, b, c = operands(type, layout, case)
  local problem, numbers, count = choices.tuning_problem(a, b, c), {}, 0
  for _, p in ipairs(problem.space) do
    local kernel = format.spell(p):gsub("fill=%d+", "")
    if problem.constraint(p, problem.shape, info) then
      count = count + (numbers[kernel] and 0 or 1)
      numbers[kernel] = numbers[kernel] or count
      if (numbers[kernel] + layout:byte(2) + #type) % parts == part - 1 then
        plans.make(a, b, c, { parameters = p })(1, a, b, 0, c)
      end
    end
  end
end

store.use(nil, "")
local path = ("%s/%s"):format(arg[1], store.place("gemm", device, info.is_cpu and core.cpu_classes() or nil))
for _, case in ipairs(SHAPES[info.is_cpu and "cpu" or "gpu"]) do
  for type in case[1]:gmatch("%S+") do
    for layout in case[2]:gmatch("%S+") do
      local name = ("%s %s %s"):format(type, layout, table.concat(case, "x", 3))
      if parts then
        compile(type, layout, case)
      elseif name:find(arg[2] or "") then
        core.add_lines(path, format.HEADING, tune(name, type, layout, case))
      end
      collectgarbage()
    end
  end
end
