-- Compares mk.parallel with plain Lua on every device: PolyBench, the other nests, and random ones. On `c` it also runs
-- the plans that a GPU would get. Run it from the repository's root, with the module on Lua's paths:
--
--     lua5.4 spec/parallel_sweep.lua [first seed] [last seed]
local mk = require "moonkern"
local parallel_support = require "spec.parallel_support"
local support = require "spec.support"

local first, last = tonumber(arg[1]) or 1, tonumber(arg[2]) or 200
local lists = { require "spec.polybench", require "spec.loop_nests", (require "spec.everyday_nests") }
local checks, failures = 0, 0

local function try(label, ...)
  local ok, message = pcall(...)
  checks, failures = checks + 1, failures + (ok and 0 or 1)
  if not ok then print(("%s: %s"):format(label, message)) end
end

for _, device in ipairs(support.devices()) do
  mk.use(device)
  local makers = { [device:selector()] = mk.parallel }
  makers["a GPU's plan"] = device:backend() == "c" and parallel_support.as_on_gpu or nil
  for label, make in pairs(makers) do
    for _, list in ipairs(first == 1 and lists or {}) do
      for _, kernel in ipairs(list) do
        local parallel = (kernel.has_other_results and mk.parallel or make)(kernel.run)
        for _, sizes in ipairs({ { 7, 9, 5 }, { 0 }, { 1 }, { 2, 3 }, { 37, 19, 41 }, kernel.checked_at }) do
          try(label, parallel_support.check, kernel, parallel, sizes)
        end
      end
    end
    for seed = first, last do
      try(label, parallel_support.check_nest, seed, make)
    end
  end
end
print(("%d checks, %d failures"):format(checks, failures))
os.exit(failures == 0, true)
