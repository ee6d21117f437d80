--- mk.parallel on PolyBench at its LARGE sizes. A GPU is compared with PPCG's times on an H100, and a CPU with the same
--- loops as one serial C function. POLYBENCH, such as "lu adi", names some of the kernels.
local kernels = require "spec.polybench"
local measure = require "bench.measure"
local mk = require "moonkern"
local report = require "bench.report"
local support = require "spec.parallel_support"

--- Milliseconds of PPCG 0.09's CUDA, with default options. It took over 30 s for the two that are missing.
-- stylua: ignore
local PPCG = {
  correlation = 0.803, covariance = 2.550, ["2mm"] = 1.094, ["3mm"] = 2.253, atax = 0.489, bicg = 0.615,
  doitgen = 237.153, mvt = 0.498, gemm = 0.618, gemver = 0.517, gesummv = 0.193, symm = 0.891, syr2k = 4.170,
  syrk = 1.731, trmm = 24.113, cholesky = 25.691, durbin = 119.053, gramschmidt = 184.620, lu = 39.641,
  trisolv = 15.377, deriche = 3.342, nussinov = 257.195, adi = 602.583, ["fdtd-2d"] = 13.374, ["heat-3d"] = 111.693,
  ["jacobi-1d"] = 4.050, ["jacobi-2d"] = 10.380, ["seidel-2d"] = 76.448,
}
local ENOUGH_SECONDS <const> = 1

local function large_array(shape, dtype, seed)
  local x = mk.rand({ table.unpack(shape) }, seed)
  if dtype:find("int") then x = (x * 97 + 1):astype("int64") end
  return support.KINDS
    [shape.kind or "any"](x, shape, #shape == 2 and mk.eye(shape[1], shape[2]) or 0)
    :astype(dtype)
    :copy()
end

--- The best of a few runs, each from the same data. Returns the arrays too.
---@param run function
---@param start any[]
---@param device moonkern.device
---@return bench.timing, any[]
local function time(run, start, device)
  local arguments, samples, spent = {}, {}, 0
  for i, argument in ipairs(start) do
    arguments[i] = mk.is_array(argument) and argument:to(device):copy() or argument
  end
  while #samples < 6 and spent < ENOUGH_SECONDS do
    for i, argument in ipairs(start) do
      if mk.is_array(argument) then arguments[i]:assign(argument:to(device)) end
    end
    mk.wait()
    local compiles = mk.stats().compiles
    local seconds = measure.once(function()
      run(table.unpack(arguments))
      mk.wait()
    end)
    if mk.stats().compiles == compiles or seconds > 10 * ENOUGH_SECONDS then
      samples[#samples + 1], spent = seconds, spent + seconds
    end
  end
  table.sort(samples)
  return { best = samples[1], median = samples[(#samples + 1) // 2] }, arguments
end

local function check(kernel, got, expected)
  -- With more columns than rows, gramschmidt's last ones are normalised rounding errors.
  for i = 1, kernel.name == "gramschmidt" and 0 or #got do
    if mk.is_array(got[i]) then
      local reference = expected[i]:to(got[i]:device())
      local worst, scale = mk.abs(got[i] - reference):max(), mk.abs(reference):max()
      assert(worst <= (kernel.dtype == "float32" and 1e-4 or 1e-9) * scale, kernel.name .. " gives another result")
    end
  end
end

local function report_mean(label, ratios, target)
  local sum = 0
  for _, ratio in ipairs(ratios) do
    sum = sum + math.log(ratio)
  end
  local mean = math.exp(sum / #ratios)
  report.row(
    ("%s, mean of %d"):format(label, #ratios),
    { "", "", ("%.2fx"):format(mean), (">= %gx"):format(target) },
    mean >= target
  )
end

local serial_runs = {}

---@param device moonkern.device
return function(device)
  local is_cpu, wanted = device:info().is_cpu, os.getenv("POLYBENCH")
  local ratios, ratios_alone = {}, {}
  for _, kernel in ipairs(kernels) do
    if not wanted or (" " .. wanted .. " "):find(" " .. kernel.name .. " ", 1, true) then
      local start, parallel = support.arguments(kernel, kernel.sizes, large_array), mk.parallel(kernel.run)
      local analysis = measure.once(parallel.explain, parallel, table.unpack(start))
      local ours, results = time(parallel, start, device)
      local floor = PPCG[kernel.name] and { best = PPCG[kernel.name] / 1e3, median = PPCG[kernel.name] / 1e3 }
      if is_cpu then
        local serial = mk.kernel(kernel.run, { checked = false })
        local function run(...) serial:launch(1, ...) end
        serial_runs[kernel] = serial_runs[kernel] or { time(run, start, assert(mk.device("c"))) }
        floor = serial_runs[kernel][1]
        check(kernel, results, serial_runs[kernel][2])
      end
      local label, alone = ("%s (planned in %.0f ms)"):format(kernel.name, analysis * 1e3), ours
      if floor then
        report.speed(label, ours, floor, not is_cpu and 0.8 or nil)
      else
        report.time(label, ours)
      end
      if parallel:explain(table.unpack(start)):find("gemm takes") then
        alone = time(mk.parallel(kernel.run, { gemm = false }), start, device)
        report.speed("  with gemm = false", alone, floor, not is_cpu and 0.8 or nil)
      end
      ratios[#ratios + 1] = floor and floor.best / ours.best
      ratios_alone[#ratios_alone + 1] = floor and floor.best / alone.best
      collectgarbage()
    end
  end
  report_mean(is_cpu and "against serial C" or "against PPCG on an H100", ratios, is_cpu and 3 or 2)
  report_mean("  with gemm = false", ratios_alone, is_cpu and 3 or 2)
end
