-- Compares every CBLAS routine with OpenBLAS in every precision, on the default device.
--
--     lua5.4 spec/blas_sweep.lua [pattern] [seeds] [sizes...]
--
-- The pattern is matched with names such as "ztrsv" and "hgemv". MOONKERN_EMULATE=1 runs a GPU's kernels on a CPU,
-- and MOONKERN_CBLAS=1 makes the calls through libmoonkern_cblas.so. MOONKERN_REFERENCE=clblast or cublas
-- compares with that library instead, where it has the routine, and with the parameters that it takes.
-- Both read some of what they should not, so that then holds a number.
local cases = require "spec.blas_cases"
local mk = require "moonkern"

local sizes = arg[3] and { table.unpack(arg, 3) } or { 0, 1, 2, 7, 37, 150, 700 }
if os.getenv("MOONKERN_EMULATE") then
  local info = require("moonkern.axis").info(mk.zeros(1):device())
  info.is_cpu, info.has_warps = false, true
end

local reference, fixed = os.getenv("MOONKERN_REFERENCE"), {}
if reference == "cublas" then
  cases.reference, fixed = require("cublas").open(), { layout = require("moonkern.blas.netlib").COLUMN_MAJOR, junk = 3 }
elseif reference then
  assert(reference == "clblast", "MOONKERN_REFERENCE must be clblast or cublas")
  cases.reference, fixed = require("clblast").open(mk.device():name()), { inc = 1, junk = 3 }
end

local library = os.getenv("MOONKERN_CBLAS") and require("cblas").open(require("spec.netlib_testers").library)

local count, failures = 0, 0
for _, case in ipairs(cases.list()) do
  local is_chosen = (case.letter .. case.routine.name):find(arg[1] or "") and not (library and case.letter == "h")
  for _, size in ipairs(is_chosen and cases.reference[case.symbol.name] and sizes or {}) do
    for _ = 1, tonumber(arg[2] or 4) do
      count = count + 1
      local ok, message = pcall(function()
        for _ = 1, library and tonumber(size) < 100 and 6 or 1 do -- until the library replays it
          cases.check(case, math.tointeger(tonumber(size)), count, fixed, library)
        end
      end)
      if not ok then
        failures = failures + 1
        print(message)
      end
    end
  end
end
print(("%d calls, %d failures, %d compilations"):format(count, failures, mk.stats().compiles))
os.exit(failures == 0, true)
