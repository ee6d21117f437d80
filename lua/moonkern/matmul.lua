--- mk.matmul, by NumPy's rules, and its tuning.
local arguments = require "moonkern.arguments"
local element = require "moonkern.element"
local gemm = require "moonkern.blas.gemm"
local mk = require "moonkern"
local plans = require "moonkern.blas.gemm_plan"

local fail, spell = arguments.fail, arguments.spell

---@param x moonkern.array
local function check_type(x)
  local kind = element.of(x:dtype()).kind
  if kind == "struct" or kind == "vector" then fail("matmul: expected numbers, got an array of %s", x:dtype()) end
end

--- Both as arrays of the type that their sum would have.
local function promote(a, b, hold)
  local function sample(x) return hold(mk.empty(0, x:dtype(), x:device())) end
  local type = hold(sample(a) + sample(b)):dtype()
  local function converted(x) return x:dtype() == type and x or hold(x:astype(type)) end
  return converted(a), converted(b)
end

---@param a_shape integer[]
---@param b_shape integer[]
---@return integer[]
local function broadcast_batches(a_shape, b_shape)
  local shape, rank = {}, math.max(#a_shape, #b_shape)
  for d = 1, rank - 2 do
    local left, right = a_shape[d - rank + #a_shape] or 1, b_shape[d - rank + #b_shape] or 1
    if left ~= right and left ~= 1 and right ~= 1 then
      fail("matmul: the batches of %s and %s do not broadcast", spell(a_shape), spell(b_shape))
    end
    shape[d] = left == 1 and right or left
  end
  return shape
end

--- Checks the factors, and gives them as gemm takes them, with a new array for the result and its shape.
---@param hold moonkern.temporaries
---@return moonkern.array, moonkern.array, moonkern.array, integer[]
local function prepare(a, b, hold)
  local a_shape, b_shape = arguments.array(a, "matmul's first argument"), arguments.array(b, "matmul's second argument")
  local has_rows, has_columns, device = #a_shape > 1, #b_shape > 1, a:device()
  local depth, b_depth = a_shape[#a_shape], b_shape[#b_shape - 1] or b_shape[1]
  if depth ~= b_depth then
    fail("matmul: cannot multiply %s by %s, since %d is not %d", spell(a_shape), spell(b_shape), depth, b_depth)
  end
  if b:device() ~= device then
    fail("matmul: the arrays are on %s and %s; move one with :to(device)", device:selector(), b:device():selector())
  end
  check_type(a)
  check_type(b)
  local shape = broadcast_batches(a_shape, b_shape)
  local rank = #shape + 2
  shape[rank - 1], shape[rank] = a_shape[#a_shape - 1] or 1, has_columns and b_shape[#b_shape] or 1

  if a:dtype() ~= b:dtype() then
    a, b = promote(a, b, hold)
  end
  a, b = has_rows and a or hold(a:reshape { 1, depth }), has_columns and b or hold(b:reshape { depth, 1 })
  local c = mk.empty(shape, a:dtype(), device)
  if not has_columns then table.remove(shape, rank) end
  if not has_rows then table.remove(shape, rank - 1) end
  return a, b, (has_rows and has_columns) and c or hold(c), shape
end

---@param a moonkern.array
---@param b moonkern.array
---@return moonkern.array|moonkern.element_value
local function matmul(a, b)
  local hold <close> = arguments.temporaries()
  local left, right, c, shape = prepare(a, b, hold)
  gemm(1, left, right, 0, c)
  if #shape == 0 then return c[{ 1, 1 }] end
  return c == hold[#hold] and c:reshape(shape) or c
end

local SEARCH_KEYS = { strategy = true, budget = true, trials = true, fresh = true, progress = true, tolerance = true }

---@param a moonkern.array
---@param b moonkern.array
---@param options? table
local function tune_matmul(a, b, options)
  local hold <close> = arguments.temporaries()
  local left, right, c = prepare(a, b, hold)
  hold(c):assign(c:dtype() ~= "bool" and 0)
  if left:size() == 0 or c:size() == 0 then fail("tune_matmul: the product is empty") end
  local problem = plans.tuning_problem(left, right, c)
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

return { matmul = matmul, tune_matmul = tune_matmul }
