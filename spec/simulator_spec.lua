-- A CPU runs a group as loops, so without a GPU only Oclgrind runs the code that has real barriers. It reports bad
-- accesses, races and divergence. Left out are loops around atomics, whose plain reads it takes for races, and a kernel
-- with an instruction that it lacks.
local support = require "spec.support"

describe("code for a GPU, under Oclgrind", function()
  it("gives the same results, with no race, divergence or bad access", function()
    if not select(2, support.shell("oclgrind --version")) then return pending("Oclgrind is not installed") end
    local command = "MOONKERN_DEVICE=opencl MOONKERN_TREES=${MOONKERN_TREES:-12} MOONKERN_SEED=100 "
      .. "oclgrind --data-races --build-options -cl-opt-disable lua5.4 spec/run.lua --filter-out=atomic "
      .. "--filter-out='ends loops' --filter-out=variants "
      .. "spec/cooperation_spec.lua spec/checks_spec.lua spec/random_trees_spec.lua"
    local said, succeeded = support.shell(command)
    assert(succeeded and not said:find("Kernel: "), said)
  end)
end)
