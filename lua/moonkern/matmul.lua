--- The tuning of mk.matmul.
local arguments = require "moonkern.arguments"
local choices = require "moonkern.blas.gemm_choice"
local mk = require "moonkern"
local plans = require "moonkern.blas.gemm_plan"

local operands_for_gemm = require("moonkern.core.product").operands_for_gemm

local fail = arguments.fail

local SEARCH_KEYS = { strategy = true, budget = true, trials = true, fresh = true, progress = true, tolerance = true }

---@param a moonkern.array
---@param b moonkern.array
---@param options? table
local function tune_matmul(a, b, options)
  local hold <close> = arguments.temporaries()
  local left, right, c = operands_for_gemm(a, b)
  hold(left)
  hold(right)
  hold(c):assign(c:dtype() ~= "bool" and 0)
  if left:size() == 0 or c:size() == 0 then fail("tune_matmul: the product is empty") end
  local problem = choices.tuning_problem(left, right, c)
  if options ~= nil and type(options) ~= "table" then fail("tune_matmul: the options must be a table") end
  for key, value in pairs(options or {}) do
    if not SEARCH_KEYS[key] then fail("tune_matmul has no option '%s'", key) end
    problem[key] = value
  end
  function problem.build(p)
    local launch = plans.make(left, right, c, { parameters = p })
    return function(x, y, z) launch(1, x, y, 0, z) end
  end
  return mk.tune(problem, left, right, c)
end

return { tune_matmul = tune_matmul }
