-- Compares every CBLAS routine with OpenBLAS in every precision, on the default device.
--
--     lua5.4 spec/blas_sweep.lua [pattern] [seeds] [sizes...]
--
-- The pattern is matched with names such as "ztrsv" and "hgemv". MOONKERN_EMULATE=1 runs a GPU's kernels on a CPU,
-- and MOONKERN_CBLAS=1 makes the calls through libmoonkern_cblas.so.
local cases = require "spec.blas_cases"
local mk = require "moonkern"

local sizes = arg[3] and { table.unpack(arg, 3) } or { 0, 1, 2, 7, 37, 150, 700 }
if os.getenv("MOONKERN_EMULATE") then require("moonkern.axis").info(mk.zeros(1):device()).is_cpu = false end

local library = os.getenv("MOONKERN_CBLAS") and require("cblas").open(require("spec.netlib_testers").library)

local count, failures = 0, 0
for _, case in ipairs(cases.list()) do
  local is_chosen = (case.letter .. case.routine.name):find(arg[1] or "") and not (library and case.letter == "h")
  for _, size in ipairs(is_chosen and sizes or {}) do
    for _ = 1, tonumber(arg[2] or 4) do
      count = count + 1
      local ok, message = pcall(cases.check, case, math.tointeger(tonumber(size)), count, {}, library)
      if not ok then
        failures = failures + 1
        print(message)
      end
    end
  end
end
print(("%d calls, %d failures, %d compilations"):format(count, failures, mk.stats().compiles))
os.exit(failures == 0, true)
