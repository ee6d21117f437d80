--- The BLAS libraries that run on the same processor as a device.
local measure = require "bench.measure"
local mk = require "moonkern"
local peer = require "bench.peer"
local report = require "bench.report"

---@class bench.library
---@field name "OpenBLAS"|"cuBLAS"|"CLBlast"
---@field routines table see cblas/peer.h

local libraries = {}

--- OpenCL's name for the processor.
---@param device moonkern.device
---@return string
local function opencl_name(device)
  for _, other in ipairs(device:backend() == "c" and mk.devices() or {}) do
    if other:backend() == "opencl" and other:info().is_cpu then return other:name() end
  end
  return device:name()
end

local OPENERS = {
  OpenBLAS = function() return require("cblas").open("libopenblas.so.0") end,
  cuBLAS = function() return require("cublas").open() end,
  CLBlast = function(device) return require("clblast").open(opencl_name(device)) end,
}

--- The processor's fastest library, and then CLBlast. Those that do not open are reported.
---@param device moonkern.device
---@return bench.library[]
function libraries.open(device)
  local opened = {}
  for _, name in ipairs { device:info().is_cpu and "OpenBLAS" or "cuBLAS", "CLBlast" } do
    if peer.is_wanted(name:lower()) then
      local ok, routines = pcall(OPENERS[name], device)
      if not ok then report.skip(name, routines:match("[^\n]*")) end
      opened[#opened + 1] = ok and { name = name, routines = routines } or nil
    end
  end
  return opened
end

--- Repeats a call, and waits for the library.
---@param library bench.library
---@param name string
---@param values any[]
---@return bench.timing
function libraries.time(library, name, values)
  local call = library.routines[name]
  local timing = measure.sprint(function(count)
    for _ = 1, count do
      call(table.unpack(values))
    end
    library.routines.wait()
  end)
  if library.name == "OpenBLAS" then os.execute("sleep 0.15") end -- its threads spin for a while after their work
  return timing
end

return libraries
