-- Random products against plain Lua: every type, layout and family. Most compile, so it is no part of `make test`.
--
--     lua5.4 spec/gemm_sweep.lua SEED COUNT [cpu|gpu]
local matrices = require "spec.gemm_support"
local mk = require "moonkern"
local support = require "spec.support"

local TYPES = { "float32", "float32", "float64", "complex64", "complex128", "float16" }
local LAYOUTS = { "rows", "rows", "columns", "columns", "padded", "scattered" }
local LIMITS = { 4, 20, 70, 150, 300 }

local first, count, failures = math.tointeger(arg[1]), math.tointeger(arg[2]), 0
for seed = first, first + count - 1 do
  local random = support.random(seed)
  local function pick(list) return list[random(#list)] end
  local grain = pick { 1, 4 }
  local function size() return (random(pick(LIMITS)) + grain - 1) // grain * grain end
  local case = { pick(TYPES), size(), size(), size(), layouts = { pick(LAYOUTS), pick(LAYOUTS), pick(LAYOUTS) } }
  case.options = { family = arg[3], conjugate_a = random(2) == 1, conjugate_b = random(2) == 1 }
  if case[2] * case[3] < 2000 and random(2) == 1 then case[4] = case[4] * 31 end
  local ok, message = pcall(matrices.check_gemm, random, case)
  if not ok then
    failures = failures + 1
    print(("seed %d: %s"):format(seed, message))
  end
end
print(("%d products on %s, %d failed"):format(count, mk.device():selector(), failures))
os.exit(failures == 0, true)
