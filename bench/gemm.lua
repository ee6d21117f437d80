--- The generated products beside OpenBLAS or cuBLAS, and CLBlast. Samples of each result are compared with the peers'.
--- Other level 3 routines are timed beside a product of as many operations.
local arguments = require "moonkern.arguments"
local choices = require "moonkern.blas.gemm_choice"
local libraries = require "bench.libraries"
local measure = require "bench.measure"
local mk = require "moonkern"
local netlib = require "moonkern.blas.netlib"
local peer = require "bench.peer"
local report = require "bench.report"

local format = require "moonkern.tune.format"
local level3 = require "moonkern.blas.level3"
local store = require "moonkern.tune.store"

local LETTERS = { float32 = "s", float64 = "d", complex64 = "c", complex128 = "z" }

--- A type, which factors are transposed, m, n, k and perhaps a batch. `cpu` and `gpu` are the least shares of the speed
--- of OpenBLAS and cuBLAS. A CPU leaves out what is `large`.
local CASES = {
  { "float32", "nn", 64, 64, 64 },
  { "float32", "nn", 256, 256, 256 },
  { "float32", "nn", 512, 512, 512 },
  { "float32", "nt", 600, 700, 500 },
  { "float32", "nn", 1024, 1024, 1024, cpu = 1 },
  { "float32", "nt", 1024, 1024, 1024, cpu = 1 },
  { "float32", "tn", 1024, 1024, 1024, cpu = 1 },
  { "float32", "tt", 1100, 1200, 1040, cpu = 1 },
  { "float32", "nn", 1531, 1277, 1409, cpu = 1 },
  { "float32", "tn", 333, 777, 555 },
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
  { "float32", "nt", 5000, 8, 1500, gpu = 2 },
  { "float32", "nn", 32, 32, 60000, gpu = 2 },
  { "float32", "nt", 64, 64, 60000, gpu = 2 },
  { "float32", "tn", 24, 40, 100000, gpu = 2 },
  { "float32", "nn", 4096, 1, 4096 },
  { "float32", "nn", 1, 4096, 4096 },
  { "float32", "nn", 128, 128, 128, 64 },
  { "float32", "nt", 100, 60, 80, 200 },
  { "float32", "nn", 16, 16, 16, 4096 },
  { "float32", "nn", 3, 3, 3, 50000 },
  { "float64", "nn", 1024, 1024, 1024, cpu = 1 },
  { "float64", "nt", 1900, 2100, 2000, cpu = 1 },
  { "complex64", "nn", 1024, 1024, 1024 },
  { "complex128", "nn", 1024, 1024, 1024 },
  { "float16", "nn", 4096, 4096, 4096, large = true },
}

local fill = mk.kernel(function(x)
  local i = mk.global_id()
  x[i] = i * i % 1009 / 504.5 - 1
end)

--- The matrices, and the array that holds them.
---@param hold moonkern.temporaries
---@return moonkern.array, moonkern.array
local function draw(hold, type, count, rows, columns, is_transposed)
  local flat = hold(mk.empty(count * rows * columns, type))
  fill:launch(#flat, flat)
  if not is_transposed then return hold(flat:reshape { count, rows, columns }), flat end
  return hold(hold(flat:reshape { count, columns, rows }):transpose(1, 3, 2)), flat
end

--- Column-major, so with the factors exchanged.
---@param library bench.library
---@param stored moonkern.array[] what holds a, b and c
---@return bench.timing
---@return number[] samples
local function time_library(library, case, stored)
  local type, layout, m, n, k, count = table.unpack(case, 1, 6)
  local a <close> = library.routines.buffer(stored[1]:tobytes())
  local b <close> = library.routines.buffer(stored[2]:tobytes())
  local c <close> = library.routines.buffer(("\0"):rep(stored[3]:size() * mk.sizeof(type)))
  local a_turns, b_turns = layout:sub(1, 1) == "t", layout:sub(2) == "t"
  local function flag(turns) return turns and netlib.TRANSPOSE or netlib.NO_TRANSPOSE end
  local values = { netlib.COLUMN_MAJOR, flag(b_turns), flag(a_turns), n, m, k, 1, b, b_turns and k or n }
  table.move({ a, a_turns and m or k, 0, c, n, n * k, m * k, m * n, count }, 1, 9, #values + 1, values)
  local name = LETTERS[type] .. (count and "gemm_strided_batched" or "gemm")
  local timing = libraries.time(library, name, values)
  local result <close> = mk.frombytes(library.routines.bytes(c), stored[3]:shape(), type, "c")
  return timing, peer.samples(result)
end

---@param mode moonkern.cublas_mode
---@return bench.timing
---@return number[] samples
local function time_ours(mode, a, b, c)
  mk.use_cublas(mode)
  return measure.sprint(measure.repeating(function() level3.gemm(1, a, b, 0, c) end)), peer.samples(c)
end

local function is_tuned(a, b, c)
  local shape = format.spell(choices.tuning_problem(a, b, c).shape --[[@as table]])
  for _, records in ipairs { store.own("gemm", c:device()), store.shipped("gemm", c:device()) } do
    for _, record in ipairs(records) do
      if format.spell(record.shape) == shape then return true end
    end
  end
  return false
end

--- What one device's products share.
---@class bench.gemm_run
---@field info moonkern.device_info
---@field libraries bench.library[]
---@field byte bench.timing of a copy, for each byte that it reads or writes
---@field shares table<string, number[]> by what their geometric mean is called

---@param run bench.gemm_run
---@param case table
local function run_product(run, case)
  local type, layout, m, n, k, count = table.unpack(case, 1, 6)
  local hold <close> = arguments.temporaries()
  local c = hold(mk.empty({ count or 1, m, n }, type))
  local a, a_stored = draw(hold, type, #c, m, k, layout:sub(1, 1) == "t")
  local b, b_stored = draw(hold, type, #c, k, n, layout:sub(2) == "t")
  local ours, samples = time_ours("off", a, b, c)
  local is_seen, target = is_tuned(a, b, c), case[run.info.is_cpu and "cpu" or "gpu"]
  report.time(
    ("%s %s %dx%dx%d%s%s"):format(type, layout, m, n, k, count and " x" .. count or "", is_seen and ", tuned" or ""),
    ours
  )

  local function compare(name, other_samples, tolerance)
    local difference = peer.compare(samples, other_samples, tolerance or 2e-3)
    if difference then error(("the product differs from %s: %s"):format(name, difference)) end
  end
  for _, library in ipairs(LETTERS[type] and run.libraries or {}) do
    local theirs, their_samples = time_library(library, case, { a_stored, b_stored, c })
    compare(library.name, their_samples)
    report.speed("  beside " .. library.name, ours, theirs, library.name ~= "CLBlast" and target or nil)
    for _, which in ipairs { "", not is_seen and ", shapes not tuned" or nil } do
      local name = ("%s beside %s%s"):format(type, library.name, which)
      run.shares[name] = run.shares[name] or {}
      table.insert(run.shares[name], theirs.best / ours.best)
    end
  end
  if target == 2 then
    local bytes = (a:size() + b:size() + c:size()) * mk.sizeof(type)
    report.speed("  beside a copy of as many bytes", ours, measure.per(run.byte, 1 / bytes))
  end
  local takes_tf32 = type == "float32" and case.large and layout == "nn"
  for _, mode in ipairs(run.info.backend == "cuda" and { "on", takes_tf32 and "tf32" or nil } or {}) do
    local timing, other_samples = time_ours(mode, a, b, c)
    compare("that with cuBLAS", other_samples, mode == "tf32" and 1e-2 or nil)
    report.speed(('  use_cublas "%s", beside "off"'):format(mode), timing, ours)
  end
end

---@param run bench.gemm_run
local function report_means(run)
  local names = {}
  for name, shares in pairs(run.shares) do
    names[#names + 1] = #shares > 2 and name or nil
  end
  table.sort(names)
  for _, name in ipairs(names) do
    local shares, sum = run.shares[name], 0
    for _, share in ipairs(shares) do
      sum = sum + math.log(share)
    end
    local mean, least = math.exp(sum / #shares), name:find("CLBlast") and (run.info.is_cpu and 5 or 2)
    local cells = { ("geometric mean of %d"):format(#shares), "", ("%.0f%%"):format(mean * 100) }
    cells[4] = least and (">= %d00%%"):format(least)
    report.row(name, cells, least and mean >= least)
  end
end

---@param size integer
local function run_routines(size)
  local hold <close> = arguments.temporaries()
  local a, b = draw(hold, "float32", 1, size, size)[1], draw(hold, "float32", 1, size, size)[1]
  local c = hold(mk.zeros({ size, size }, "float32"))
  local small = hold((a / size):eval()) -- so that working in place stays finite
  mk.use_cublas("off")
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

---@return bench.timing
local function time_byte()
  local bytes = 1 << 28
  local from <close> = mk.ones(bytes // 8, "float32")
  local to <close> = mk.empty(bytes // 8, "float32")
  return measure.per(measure.sprint(measure.repeating(function() to:assign(from) end)), bytes)
end

--- MOONKERN_BENCH_GEMM holds a pattern that chooses among names such as "float32 nt 64 64 60000" and "routines".
---@param device moonkern.device
return function(device)
  local run = { info = device:info(), libraries = libraries.open(device), byte = time_byte(), shares = {} }
  local pattern, mode = os.getenv("MOONKERN_BENCH_GEMM") or "", mk.use_cublas("off")
  for _, case in ipairs(CASES) do
    if not (case.large and run.info.is_cpu) and table.concat(case, " "):find(pattern) then run_product(run, case) end
  end
  report_means(run)
  if ("routines"):find(pattern) then run_routines(run.info.is_cpu and 1536 or 4096) end
  mk.use_cublas(mode)
end
