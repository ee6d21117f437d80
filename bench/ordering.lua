--- Scans, sorts and selections, beside CuPy and PyTorch on a GPU, and beside PyOpenCL and NumPy on a CPU. Every call
--- allocates its result, and samples of it are compared with the peer's.
local measure = require "bench.measure"
local mk = require "moonkern"
local peer = require "bench.peer"
local report = require "bench.report"

local TYPES = { "float32", "int32", "float64", "int64" }

--- The same numbers as `draw` in peers/ordering.py: any integer, a float in [-1, 1), or else a byte.
local draw = mk.kernel(function(x, is_small, is_float)
  local i = mk.global_id()
  local bits = i * 0x9e3779b97f4a7c15
  bits = (bits ~ bits >> 32) * 0xbf58476d1ce4e5b9
  bits = bits ~ bits >> 32
  if is_small then
    x[i] = bits & 0xff
  elseif is_float then
    x[i] = bits * 0x1p-63
  else
    x[i] = bits
  end
end)

local mark_positive = mk.kernel(function(x, mask)
  local i = mk.global_id()
  mask[i] = x[i] > 0
end)

---@param is_cpu boolean
---@return table[] cases each an operation, a type, a shape and perhaps a dimension; `kind` is "small" for bytes
local function list_cases(is_cpu)
  local cases, large, side = {}, is_cpu and 1 << 22 or 1 << 26, is_cpu and 2048 or 4096
  for _, operation in ipairs { "cumsum", "sort", "argsort" } do
    local kind = operation == "cumsum" and "small" or "any"
    local function add(type, shape, along) cases[#cases + 1] = { operation, type, shape, along, kind = kind } end
    local longest = is_cpu and operation ~= "cumsum" and large // 4 or large
    for _, type in ipairs(TYPES) do
      for _, length in ipairs(is_cpu and { 1000, longest } or { 1000, 30000, 1000000, longest }) do
        add(type, { length })
      end
    end
    add("float32", { side * side // 16, 16 })
    add("float32", { side * side // 512, 512 })
    add("float32", { side // 16, side * 16 })
    add("float32", { side, side }, 1)
    if operation == "cumsum" then add("float32", { side * side // 4, 3 }, 1) end
  end
  cases[#cases + 1] = { "sort", "int64", { is_cpu and large // 4 or large }, kind = "small" }
  cases[#cases + 1] = { "select", "float32", { 1000 }, kind = "any" }
  cases[#cases + 1] = { "select", "float32", { large }, kind = "any" }
  return cases
end

---@param info moonkern.device_info
---@param case table
local function run_case(info, case)
  local operation, type, shape = table.unpack(case)
  local dimension = case[4] or #shape
  local x <close> = mk.empty(shape, type)
  local flat <close> = x:reshape(x:size())
  draw:launch(#flat, flat, case.kind == "small", type:find("float") ~= nil)
  local mask <close> = operation == "select" and mk.empty(shape, "bool") or nil
  if mask then mark_positive:launch(#x, x, mask) end

  local function work() return mk[operation](x, mask or dimension) end
  local result <close> = work()
  local samples = peer.samples(result)
  for k = 1, operation == "argsort" and #samples or 0 do
    samples[k] = samples[k] - 1
  end
  local ours = measure.race(measure.repeating(function() work():close() end))

  local label = ("%s %s %s"):format(operation, type, table.concat(shape, "x"))
  if dimension < #shape then label = label .. " down" end
  if case.kind == "small" and operation ~= "cumsum" then label = label .. " bytes" end
  local names = info.is_cpu and { "pyopencl", "numpy" } or { "cupy", "torch" }
  local results = peer.time_all("ordering", names, operation, type, case.kind, dimension, table.unpack(shape))
  if #results == 0 then report.time(label, ours) end
  for _, theirs in ipairs(results) do
    -- The peers' sums of float32 drift.
    local difference = peer.compare(samples, theirs.samples, operation == "cumsum" and type == "float32" and 0.01 or 0)
    if difference then error(("%s differs from %s: %s"):format(label, theirs.name, difference)) end
    local least = theirs.name == "cupy" and 1 or theirs.name == "pyopencl" and info.backend == "opencl" and 2 or nil
    report.speed(("%s, %s"):format(label, theirs.name), ours, theirs, operation ~= "select" and least or nil)
  end
end

---@param device moonkern.device
return function(device)
  local info = device:info()
  for _, case in ipairs(list_cases(info.is_cpu)) do
    run_case(info, case)
  end
end
