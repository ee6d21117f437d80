--- Races a workload's kernel against the hand-written one, after checking that they compute the same.
local measure = require "bench.measure"
local mk = require "moonkern"
local paths = require "bench.paths"
local report = require "bench.report"

local programs = {} ---@type table<moonkern.device, moonkern.program>

---@param device moonkern.device
---@param workload bench.workload
---@return moonkern.compiled_kernel
local function handwritten(device, workload)
  if not programs[device] then
    local extension = device:backend() == "cuda" and "cu" or "cl"
    local file <close> = assert(io.open(paths.root .. "/bench/handwritten/kernels." .. extension))
    programs[device] = mk.program(file:read("a"), { device = device })
  end
  return programs[device]:kernel(workload.name, workload.raw_types)
end

--- Nothing is written by hand for `c`, which is shown beside OpenCL on the same processor instead.
---@param device moonkern.device
---@return moonkern.device?
local function rival_device(device)
  if device:backend() ~= "c" then return device end
  for _, other in ipairs(mk.devices()) do
    if other:backend() == "opencl" and other:info().is_cpu then return other end
  end
end

--- The same, with every array in it copied to a device once.
---@param value any
---@param device moonkern.device
---@param copies table<moonkern.array, moonkern.array>
---@return any
local function moved(value, device, copies)
  if type(value) == "userdata" then
    copies[value] = copies[value] or value:to(device)
    return copies[value]
  end
  if type(value) ~= "table" then return value end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = moved(item, device, copies)
  end
  return copy
end

local FORMATS = { uint8 = "B", uint32 = "I4", float32 = "f", float32x4 = "f" }
local PROBES <const> = 20000

--- Runs once from cleared results, and returns values from all over them.
---@param problem bench.problem
---@param run function
---@return number[]
local function outcome(problem, run)
  for _, array in ipairs { problem.scratch or problem.results[1], table.unpack(problem.results) } do
    array:assign(mk.zeros(array:shape(), array:dtype()):to(array:device()))
  end
  run()
  local values = {}
  for _, array in ipairs(problem.results) do
    local bytes, format = array:tobytes(), FORMATS[array:dtype()]
    local size = format:packsize()
    local last = #bytes // size - 1
    local probes = math.min(last, PROBES)
    for probe = 0, probes do
      values[#values + 1] = format:unpack(bytes, last * probe // probes * size + 1)
    end
  end
  return values
end

---@param expected number[]
---@param actual number[]
---@param workload bench.workload
local function assert_agreement(expected, actual, workload)
  local strays, nonzero = 0, 0
  for k, value in ipairs(expected) do
    local tolerance = math.type(value) == "float" and 1e-4 * (1 + math.abs(value)) or 0
    local is_close = math.abs(actual[k] - value) <= tolerance
    strays, nonzero = strays + (is_close and 0 or 1), nonzero + (value == 0 and 0 or 1)
  end
  assert(nonzero > #expected / 10, "the hand-written kernel computed next to nothing")
  assert(strays <= (workload.stray_share or 0) * #expected, ("%d of %d results differ"):format(strays, #expected))
end

---@param kernel moonkern.compiled_kernel|moonkern.lua_kernel
---@param space any
---@param arguments any[]
---@return function
local function launcher(kernel, space, arguments)
  return function() kernel:launch(space, table.unpack(arguments)) end
end

---@param device moonkern.device
---@param workload bench.workload
return function(device, workload)
  if workload.is_naive and not device:info().is_cpu then return end
  local other = rival_device(device)
  if not other then return report.skip(workload.name, "no OpenCL CPU device to compare with") end
  local problem = workload.prepare(device:info().is_cpu)
  local raw_problem = other == device and problem or moved(problem, other, {})

  local entries = {}
  ---@param label string
  ---@param kernel moonkern.compiled_kernel|moonkern.lua_kernel
  ---@param least? number
  local function enter(label, kernel, least)
    local applies = other == device or workload.is_naive
    entries[#entries + 1] =
      { label = label, run = launcher(kernel, problem.space, problem.arguments), least = applies and least or nil }
  end
  if workload.is_naive then
    enter("checked", mk.kernel(workload.lua), 2)
  else
    enter("unchecked", mk.kernel(workload.lua, { checked = false }), 0.95)
    enter("checked", mk.kernel(workload.lua), workload.is_affine and 0.9 or nil)
  end
  if workload.ast then enter("checked AST", workload.ast, 0.95) end

  local raw =
    launcher(handwritten(other, workload), raw_problem.raw_space, raw_problem.raw_arguments or raw_problem.arguments)
  local expected, rivals = outcome(raw_problem, raw), { measure.repeating(raw) }
  for k, entry in ipairs(entries) do
    assert_agreement(expected, outcome(problem, entry.run), workload)
    rivals[k + 1] = measure.repeating(entry.run)
  end
  local timings = { measure.race(table.unpack(rivals)) }
  for k, entry in ipairs(entries) do
    local label = ("%s %s: %s%s"):format(
      workload.name,
      problem.size,
      entry.label,
      other == device and "" or ", to OpenCL"
    )
    report.speed(label, timings[k + 1], timings[1], entry.least)
  end
end
