--- What moonkern adds to the driver's own costs: launching, starting, compiling and moving data.
local floors = require "bench.floor"
local measure = require "bench.measure"
local mk = require "moonkern"
local paths = require "bench.paths"
local process = require "bench.process"
local report = require "bench.report"
local saxpy = require "bench.saxpy"

local output_of = process.output_of

local overheads = {}

--- A benchmark that is skipped, and says so, where the device's floor was not built.
---@param name string
---@param run fun(device: moonkern.device, floor: bench.floor)
---@return fun(device: moonkern.device)
local function with_floor(name, run)
  return function(device)
    local floor, reason = floors.open(device)
    if floor then return run(device, floor) end
    report.skip(name, tostring(reason))
  end
end

--- Runs a task of child.lua.
---@param device moonkern.device
---@param floor bench.floor
---@param task string
---@param setting? string an addition to the environment
---@return string
local function run_child(device, floor, task, setting)
  return process.output_of_script(device, setting, "child.lua", task, tostring(floor.items), paths.programs)
end

overheads.launches = with_floor("launch", function(device, floor)
  local n = floor.items
  local x, y = mk.ones(n, "float32"), mk.zeros(n, "float32")
  local built, lifted = saxpy.from_ast(), mk.kernel(saxpy.in_lua)

  ---@param kernel moonkern.ast_kernel|moonkern.lua_kernel
  ---@param step number
  ---@return fun(count: integer)
  local function back_to_back(kernel, step)
    return function(count)
      for k = 1, count do
        kernel:launch(n, n, 2 + k * step, x, y)
      end
      mk.wait()
    end
  end

  local LIMIT <const> = 0.3e-6
  local show = device:backend() == "c" and report.time or report.overhead -- there the limit is on the whole launch
  for _, step in ipairs { 0.0, 0.5 } do
    local raw, ast, lua = measure.race(
      function(count) floor.launch(count, step) end,
      back_to_back(built, step),
      back_to_back(lifted, step)
    )
    local variant = step == 0 and "" or ", changing scalar"
    show("launch: AST kernel" .. variant, ast, raw, LIMIT)
    show("launch: Lua kernel" .. variant, lua, raw, LIMIT)
  end
  report.overhead(
    "launch and wait",
    measure.race(function(count)
      for _ = 1, count do
        built:launch(n, n, 2, x, y)
        mk.wait()
      end
    end, floor.launch_and_wait)
  )
end)

--- Drivers allocate as they launch. Those made by Lua or by moonkern itself are its own.
overheads.allocations = with_floor("allocations", function(device, floor)
  local output = run_child(device, floor, "allocations", "LD_PRELOAD=" .. paths.programs .. "/probe.so")
  local next_counts = output:gmatch("(%S+)\t(%S+)")
  local _, raw = next_counts()
  for _, kind in ipairs { "AST", "Lua" } do
    local own, all = next_counts()
    local cells = { ("%.1f"):format(all), ("%.1f"):format(raw), ("%.2f own"):format(own), "0 own" }
    report.row(("allocations a launch: %s kernel"):format(kind), cells, tonumber(own) < 0.01)
  end
end)

overheads.startup = with_floor("startup", function(device, floor)
  local rivals = {}
  for k, start in ipairs {
    function() return run_child(device, floor, "first_result") end,
    function() return output_of("env", floors.program(device)) end,
  } do
    assert(start() == "2.0\n", "the first result is wrong") -- and the caches are warm now
    rivals[k] = function() return measure.once(start) end
  end
  local ours, raw = measure.in_turns(rivals, 15)
  report.overhead("a second process's first result", ours, raw, 10e-3)
end)

--- Only on `c`: the other devices' drivers keep caches of their own.
overheads.cold_compile = with_floor("compile", function(device, floor)
  if device:backend() ~= "c" then return end
  local folder = output_of("mktemp", "-d"):gsub("\n", "")
  local _ <close> = setmetatable({}, { __close = function() output_of("rm", "-r", folder) end })
  local round = 0
  local ours, raw = measure.in_turns({
    function()
      round = round + 1
      local empty_cache = ("MOONKERN_CACHE=%s/%d"):format(folder, round)
      return assert(tonumber(run_child(device, floor, "compile", empty_cache)))
    end,
    function()
      local source, library = paths.root .. "/bench/floor/c.c", folder .. "/floor.so"
      return measure.once(
        output_of,
        "cc",
        "-O3",
        "-march=native",
        "-fopenmp",
        "-fPIC",
        "-shared",
        "-o",
        library,
        source
      )
    end,
  }, 5)
  report.time("cold compile and first launch", ours, raw, 150e-3)
end)

overheads.transfers = with_floor("transfer", function(_, floor)
  local COUNT <const> = 1 << 20
  local values = {}
  for i = 1, COUNT do
    values[i] = i / 4
  end
  local x = mk.array(values, "float32")
  assert(x:totable()[COUNT] == values[COUNT])
  local to_array, to_table = measure.race(
    measure.repeating(function() mk.array(values, "float32"):close() end),
    measure.repeating(function() x:totable() end)
  )
  report.time("table to array, an element", measure.per(to_array, COUNT), nil, 10e-9)
  report.time("array to table, an element", measure.per(to_table, COUNT), nil, 10e-9)
  local square = x:reshape { COUNT >> 10, 1 << 10 }
  local to_rows = measure.race(measure.repeating(function() square:totable() end))
  report.time("the same in rows of 1024", measure.per(to_rows, COUNT), nil, 10e-9)

  local bytes = ("moonkern"):rep(8 * COUNT)
  local text = mk.frombytes(bytes, #bytes, "uint8")
  local up, raw_up, down, raw_down = measure.race(
    measure.repeating(function() mk.frombytes(bytes, #bytes, "uint8"):close() end),
    measure.repeating(function() floor.upload(bytes) end),
    measure.repeating(function() assert(text:tobytes():byte(-1) == bytes:byte(-1)) end),
    measure.repeating(function() assert(floor.download(#bytes) == bytes:byte(-1)) end)
  )
  report.speed("string to array, 64 MiB", up, raw_up, 0.9)
  report.speed("array to string, 64 MiB", down, raw_down, 0.9)
end)

--- A host's call into a script that launches one kernel on wrapped memory, beside that launch from a loop in Lua.
---@param device moonkern.device
function overheads.embedded(device)
  local times, host = {}, paths.programs .. "/../hosts/call"
  for seconds in output_of("env", "MOONKERN_DEVICE=" .. device:selector(), host):gmatch("%S+") do
    times[#times + 1] = { best = tonumber(seconds), median = tonumber(seconds) }
  end
  report.overhead("a host's call that launches", times[2], times[1], 1e-6)
  report.overhead("the same, acquiring the result", times[4], times[3])
end

return overheads
