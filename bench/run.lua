--- Measures moonkern against its speed targets, on the device in MOONKERN_DEVICE or else on every device.
--- MOONKERN_BENCH_DEVICES, such as "cuda opencl", names several. A name is one benchmark's, or a group's.
---
---     make bench-programs && lua5.4 bench/run.lua [name...]
local root = (arg[0]:match("^(.*)/") or ".") .. "/.."
local build = os.getenv("MOONKERN_BUILD") or root .. "/build"
package.path = ("%s/lua/?.lua;%s/lua/?/init.lua;%s/?.lua;"):format(root, root, root) .. package.path
package.cpath = ("%s/?.so;%s/bench/?.so;"):format(build, build) .. package.cpath

local mk = require "moonkern"
local paths = require "bench.paths"
paths.root, paths.programs = root, build .. "/bench"

local building = require "bench.building"
local expressions = require "bench.expressions"
local measure = require "bench.measure"
local overheads = require "bench.overheads"
local report = require "bench.report"
local stepping = require "bench.stepping"
local tasks = require "bench.tasks"
local throughput = require "bench.throughput"

local benchmarks = {
  { name = "build", once = building.trees },
  { name = "lift", once = building.lifting },
  { name = "start", once = require "bench.starting" },
  { name = "launch", on_device = overheads.launches },
  { name = "embedded", on_device = overheads.embedded },
  { name = "allocations", on_device = overheads.allocations },
  { name = "startup", on_device = overheads.startup },
  { name = "compile", on_device = overheads.cold_compile },
  { name = "transfer", on_device = overheads.transfers },
  { name = "gemm", on_device = require "bench.gemm" },
  { name = "fusion", on_device = require "bench.fusion" },
  { name = "ordering", on_device = require "bench.ordering" },
  { name = "replay", groups = { "tasks" }, on_device = tasks.replay },
  { name = "submission", groups = { "tasks" }, on_device = tasks.submission },
  { name = "queues", groups = { "tasks" }, on_device = tasks.side_by_side },
  { name = "pipeline", groups = { "tasks" }, on_device = tasks.pipeline },
  { name = "wide", on_device = require "bench.wide" },
  { name = "tuning", on_device = require "bench.tuning" },
  { name = "export", on_device = require "bench.export" },
  { name = "blas", on_device = require "bench.blas" },
  { name = "polybench", on_device = require "bench.polybench" },
}
for _, workload in ipairs(require "bench.workloads") do
  benchmarks[#benchmarks + 1] = { name = workload.name, on_device = function(device) throughput(device, workload) end }
end

for _, size in ipairs { "small", "large" } do
  for _, formula in ipairs(require "bench.formulas") do
    benchmarks[#benchmarks + 1] = {
      name = ("%s.%s"):format(formula.name, size),
      groups = { "expressions", size },
      on_device = function(device) expressions[size](device, formula) end,
    }
  end
end
for _, entry in ipairs {
  { "first", expressions.first_result },
  { "steps", stepping.steps },
  { "dropped", stepping.dropped },
} do
  benchmarks[#benchmarks + 1] = { name = entry[1], groups = { "expressions" }, on_device = entry[2] }
end

local known, chosen = {}, {}
for _, benchmark in ipairs(benchmarks) do
  for _, name in ipairs { benchmark.name, table.unpack(benchmark.groups or {}) } do
    if not known[name] then
      known[#known + 1], known[name] = name, {}
    end
    table.insert(known[name], benchmark.name)
  end
end
for _, name in ipairs(arg) do
  if not known[name] then
    error(("there is no benchmark '%s': choose from %s"):format(name, table.concat(known, " ")), 0)
  end
  for _, member in ipairs(known[name]) do
    chosen[member] = true
  end
end

local failures = 0

--- One that fails does not stop the others.
---@param title string
---@param kind "once"|"on_device"
---@param device moonkern.device?
local function run_all(title, kind, device)
  local start = measure.now()
  for _, benchmark in ipairs(benchmarks) do
    if benchmark[kind] and (#arg == 0 or chosen[benchmark.name]) then
      report.heading(title)
      local ok, message = xpcall(benchmark[kind] --[[@as function]], debug.traceback, device)
      if not ok then
        failures = failures + 1
        print(("%s FAILED: %s"):format(benchmark.name, message))
      end
    end
  end
  report.footer(measure.now() - start)
end

io.stdout:setvbuf("line")
print("Times are the best of several rounds, then the median. Targets are judged on the best.")
run_all("No device", "once")
local devices, only = {}, os.getenv("MOONKERN_DEVICE") or ""
for selector in (os.getenv("MOONKERN_BENCH_DEVICES") or ""):gmatch("[^%s,]+") do
  devices[#devices + 1] = assert(mk.device(selector))
end
for _, device in ipairs(devices[1] and devices or only ~= "" and { (assert(mk.device(only))) } or mk.devices()) do
  mk.use(device)
  run_all(tostring(device), "on_device", device)
end
print(("\nTargets missed: %d. Benchmarks failed: %d."):format(report.misses, failures))
os.exit(failures == 0, true)
