--- The generated products beside OpenBLAS, through NumPy, and beside cuBLAS, called directly through CuPy. Samples of
--- each result are compared with the peer's. Other level 3 routines are timed beside a product of as many operations.
local measure = require "bench.measure"
local mk = require "moonkern"
local peer = require "bench.peer"
local report = require "bench.report"

local level3 = require "moonkern.blas.level3"

--- A type, which factors are transposed, m, n, k and perhaps a batch. `cpu` and `gpu` are the least shares of the
--- peer's speed. A CPU leaves out what is `large`.
local CASES = {
  { "float32", "nn", 64, 64, 64 },
  { "float32", "nn", 256, 256, 256 },
  { "float32", "nn", 512, 512, 512 },
  { "float32", "nn", 1024, 1024, 1024, cpu = 1 },
  { "float32", "nt", 1024, 1024, 1024, cpu = 1 },
  { "float32", "tn", 1024, 1024, 1024, cpu = 1 },
  { "float32", "tt", 1024, 1024, 1024, cpu = 1 },
  { "float32", "nn", 1531, 1277, 1409, cpu = 1 },
  { "float32", "nn", 2048, 2048, 2048, cpu = 1 },
  { "float32", "nn", 4096, 4096, 4096, gpu = 0.9, large = true },
  { "float32", "nt", 4096, 4096, 4096, gpu = 0.9, large = true },
  { "float32", "tn", 4096, 4096, 4096, gpu = 0.9, large = true },
  { "float32", "tt", 4096, 4096, 4096, gpu = 0.9, large = true },
  { "float32", "nn", 4095, 4097, 4093, large = true },
  { "float32", "nt", 2048, 2048, 32 },
  { "float32", "nn", 2560, 16, 2560, gpu = 2 },
  { "float32", "tn", 2560, 32, 2560, gpu = 2 },
  { "float32", "nn", 16, 3000, 2000, gpu = 2 },
  { "float32", "nn", 32, 32, 60000, gpu = 2 },
  { "float32", "nt", 64, 64, 60000, gpu = 2 },
  { "float32", "nn", 4096, 1, 4096 },
  { "float32", "nn", 1, 4096, 4096 },
  { "float32", "nn", 128, 128, 128, 64 },
  { "float32", "nn", 16, 16, 16, 4096 },
  { "float32", "nn", 3, 3, 3, 50000 },
  { "float64", "nn", 1024, 1024, 1024, cpu = 1 },
  { "float64", "nt", 2048, 2048, 2048, cpu = 1 },
  { "complex64", "nn", 1024, 1024, 1024 },
  { "complex128", "nn", 1024, 1024, 1024 },
}

--- The same numbers as `draw` in peers/gemm.py.
local fill = mk.kernel(function(x)
  local i = mk.global_id()
  x[i] = i * i % 1009 / 504.5 - 1
end)

---@return moonkern.array
local function draw(type, count, rows, columns, is_transposed)
  local flat <close> = mk.empty(count * rows * columns, type)
  fill:launch(#flat, flat)
  if not is_transposed then return flat:reshape { count, rows, columns } end
  local stored <close> = flat:reshape { count, columns, rows }
  return stored:transpose(1, 3, 2)
end

---@param case table
---@return bench.timing
---@return number[] samples
local function time_product(case)
  local type, layout, m, n, k, count = table.unpack(case, 1, 6)
  local c <close> = mk.empty({ count or 1, m, n }, type)
  local a <close> = draw(type, #c, m, k, layout:sub(1, 1) == "t")
  local b <close> = draw(type, #c, k, n, layout:sub(2) == "t")
  return measure.sprint(measure.repeating(function() level3.gemm(1, a, b, 0, c) end)), peer.samples(c)
end

---@param info moonkern.device_info
---@param case table
local function run_product(info, case)
  local type, layout, m, n, k, count = table.unpack(case, 1, 6)
  local label = ("gemm %s %s %dx%dx%d%s"):format(type, layout, m, n, k, count and " x" .. count or "")
  local ours, samples = time_product(case)
  local theirs =
    peer.time_all("gemm", { info.is_cpu and "numpy" or "cupy" }, "gemm", type, layout, m, n, k, count or 1)[1]
  if not theirs then return report.time(label, ours) end
  local difference = peer.compare(samples, theirs.samples, 1e-3)
  if difference then error(("%s differs from %s: %s"):format(label, theirs.name, difference)) end
  report.speed(label, ours, theirs, case[info.is_cpu and "cpu" or "gpu"])
  if info.is_cpu then os.execute("sleep 0.15") end -- OpenBLAS's threads spin for a while after their work
end

---@param size integer
local function run_routines(size)
  local a, b, c =
    draw("float32", 1, size, size)[1], draw("float32", 1, size, size)[1], mk.zeros({ size, size }, "float32")
  local small = (a / size):eval() -- so that working in place stays finite
  local product = measure.sprint(measure.repeating(function() level3.gemm(1, a, b, 0, c) end))
  for _, routine in ipairs {
    { "symm", 1, function() level3.symm(1, a, b, 0, c) end },
    { "syrk", 2, function() level3.syrk(1, a, 0, c) end },
    { "trmm", 2, function() level3.trmm(1, small, b, { unit = true }) end },
    { "trsm", 2, function() level3.trsm(1, small, b, { unit = true }) end },
  } do
    local ours = measure.sprint(measure.repeating(routine[3]))
    report.speed(("%s float32 %d, gemm"):format(routine[1], size), ours, measure.per(product, routine[2]), 0.7)
  end
end

---@param device moonkern.device
return function(device)
  local info = device:info()
  for _, case in ipairs(CASES) do
    if not (case.large and info.is_cpu) then run_product(info, case) end
  end
  run_routines(info.is_cpu and 1536 or 4096)
end
