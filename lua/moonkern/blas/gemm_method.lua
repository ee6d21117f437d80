--- Plans mk.matmul for the core, which keeps the answers and launches the kernels by itself.
local epilogues = require "moonkern.blas.gemm_epilogue"
local gemm = require "moonkern.blas.gemm"
local plans = require "moonkern.blas.gemm_plan"

--- An argument is a number, or says where the core finds it: `{ kind, number }`, as in fuse/product.h.
---@class moonkern.gemm_launch
---@field kernel moonkern.ast_kernel
---@field space table
---@field arguments (number|table)[]

local method = { store = require "moonkern.tune.store" }

--- With no launches, a library does the work.
---@param a moonkern.array
---@param b moonkern.array
---@param c moonkern.array only its layout counts
---@param steps? moonkern.epilogue_steps
---@return moonkern.gemm_launch[]
function method.plan(a, b, c, steps)
  local given = { alpha = 1, beta = 0, c = { "result" } }
  local _, stages = plans.make(a, b, c, { epilogue = steps and epilogues(steps, c:shape(), c:dtype(), given) })
  if not stages then return {} end
  given.a, given.b = { "factor", stages.is_swapped and 1 or 0 }, { "factor", stages.is_swapped and 0 or 1 }
  given.partials = { "partials", stages.partials_size }
  local launches = {}
  for position, stage in ipairs(stages) do
    given.scratch = { "scratch", stage.scratch_size }
    local arguments = {}
    for at, name in ipairs(stage.names) do
      arguments[at] = stage.values[at] or given[name]
    end
    launches[position] = { kernel = stage.kernel, space = stage.space, arguments = arguments }
  end
  return launches
end

---@param a moonkern.array
---@param b moonkern.array
---@param c moonkern.array
function method.call_library(a, b, c) gemm(1, a, b, 0, c) end

return method
