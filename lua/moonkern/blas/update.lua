--- Updates of rank 1 and 2 to a stored triangle: `M[i][j] += alpha x[i] y[j] + beta y[i] x[j]`. In a Hermitian one the
--- last factor of each term is conjugated, and the diagonal becomes real.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local lanes = require "moonkern.blas.lanes"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local stored = require "moonkern.blas.stored"

local A, add, add_loop, add_unrolled = mk.ast, draft.add, draft.add_loop, draft.add_unrolled
local declare, let = draft.declare, draft.let

local GPU_GROUP <const> = 256
local GPU_BYTES <const> = 64 -- that a work-item has in flight
local LEAST_CPU_WORK <const> = 1 << 15
local ITEMS_PER_CORE <const> = 4

--- Gives the parameters, and each term's scale, the vector that rows index, and the one that columns do.
local function parameters(precision, rank)
  local form = ("x: const W*, y: const W*, alpha: W, beta: W, sign: R"):gsub(
    "[WR]",
    { W = precision.wide, R = precision.real }
  )
  local p = stored.parameters(precision.type, form)
  return p, { { p.alpha, p.x, p.y }, rank == 2 and { p.beta, p.y, p.x } or nil }
end

--- A work-item takes a run of rows from each end, so that all have as much to do.
local cpu_kernel = draft.cached(function(precision, rank)
  local body, p, terms = {}, parameters(precision, rank)
  local run = let(body, "run", (p.bottom - 1) // (2 * A.get_global_size(0)) + 1)
  add_loop(body, "step", "int64", { 0, 2 * run }, function(step, each)
    local item = A.get_global_id(0)
    local i = let(each, "i", A.select(A.lt(step, run), item, 2 * (A.get_global_size(0) - 1) - item) * run + step)
    add(each, A.when(A.ge(i, p.bottom), A.continue_loop()))
    local row, factors, multipliers = let(each, "row", stored.row(p, i)), {}, {}
    local first, limit = let(each, "first", stored.first(p, i)), let(each, "limit", stored.limit(p, i))
    local whole = lanes.whole(each, precision, first, limit)
    for k, term in ipairs(terms) do
      factors[k] = let(each, "scaled", term[1] * term[2][i])
      multipliers[k] = lanes.multiplier(each, precision, factors[k], p.sign)
    end
    add_loop(each, "j", "int64", { first, whole, lanes.count(precision) }, function(j, loop)
      lanes.accumulate(loop, precision, row + j, function(total)
        for k, term in ipairs(terms) do
          total = multipliers[k](total, lanes.load(loop, precision, "values", term[3] + j))
        end
        return total
      end)
    end)
    add_loop(each, "j", "int64", { whole, limit }, function(j)
      local total = A.cast(row[j], precision.wide)
      for k, term in ipairs(terms) do
        total = total + factors[k] * stored.value(precision, term[3][j], p.sign)
      end
      return A.assign(row[j], total)
    end)
    if precision.parts == 2 then add(each, A.when(A.lt(p.sign, 0), A.assign(row[i].im, 0))) end
  end)
  return draft.kernel("blas_update", p, body)
end)

--- A work-item takes a few rows of one column.
local gpu_kernel = draft.cached(function(precision, rank)
  local body, p, terms = {}, parameters(precision, rank)
  local height, j = GPU_BYTES // precision.size, let(body, "j", A.get_global_id(0))
  local top = let(body, "own_top", A.get_global_id(1) * height)
  local function in_run(i) return A.cast(A.clamp(i - top, 0, height), "int32") end
  local first, limit =
    let(body, "first", in_run(j - p.above)), let(body, "limit", in_run(A.min(p.bottom, j + p.below + 1)))
  add(body, A.when(A.ge(first, limit), A.ret()))
  local factors, values = {}, declare(body, "values", "%s[%d]", precision.type, height)
  for k, term in ipairs(terms) do
    factors[k] = let(body, "scaled", term[1] * stored.value(precision, term[3][j], p.sign))
  end
  --- Adds a pass over the elements. The distance between two rows changes by `curve` at each.
  local function add_pass(fill)
    local at = let(body, "at", stored.row(p, top) + j)
    local step = let(body, "step", stored.row(p, A.min(top + 1, p.bottom - 1)) - stored.row(p, top))
    add_unrolled(body, height, function(k, each)
      local own = {}
      fill(k, at[0], own)
      add(
        each,
        A.when(A.land(A.ge(k, first), A.lt(k, limit)), own),
        A.assign(at, at + step),
        A.update(step, "+", p.curve)
      )
    end)
  end
  add_pass(function(k, element, each) add(each, A.assign(values[k], element)) end)
  add_pass(function(k, element, each)
    local total = let(each, "total", A.cast(values[k], precision.wide))
    for t, term in ipairs(terms) do
      add(each, A.update(total, "+", factors[t] * term[2][top + k]))
    end
    if precision.parts == 2 then add(each, A.when(A.land(A.lt(p.sign, 0), A.eq(top + k, j)), A.assign(total.im, 0))) end
    add(each, A.assign(element, total))
  end)
  return draft.kernel("blas_update", p, body)
end)

--- The vectors are contiguous, in the type that sums take. Without `beta` there is no second term.
---@param m moonkern.stored_matrix
---@param is_hermitian boolean
---@param x moonkern.array
---@param y moonkern.array
---@param alpha number|number[]
---@param beta? number|number[]
return function(m, is_hermitian, x, y, alpha, beta)
  local precision, info, n = of(m.array), axis.info(x:device()), m.bottom
  local space = info.is_cpu
      and axis.groups(math.min(ITEMS_PER_CORE * info.compute_units, n * n // 2 // LEAST_CPU_WORK + 1), 1)
    or { global_size = { n, axis.divide_up(n, GPU_BYTES // precision.size) }, local_size = { GPU_GROUP, 1 } }
  local kernel = (info.is_cpu and cpu_kernel or gpu_kernel)(precision, beta and 2 or 1)
  stored.launch(kernel, space, m, x, y, alpha, beta or 0, is_hermitian and -1 or 1)
end
