--- The tiles of a triangular product multiply by zeros near the diagonal, which turns an infinity or NaN in the other
--- factor into NaNs where it does not belong. This sums each NaN of the result again, from the triangle's terms alone.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local reals = require "moonkern.blas.reals"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let

local RUNS <const> = { cpu = 1024, gpu = 4 } -- neighbours that a work-item looks at

---@param join fun(a: moonkern.node, b: moonkern.node): moonkern.node
local function is_nan(value, join)
  local first = A.ne(value[1], value[1])
  return value[2] and join(first, A.ne(value[2], value[2])) or first
end

--- The loop starts at the diagonal, and stops once the sum can no longer change. The term that stopped it is tried
--- first for the next element, so that a whole row of NaNs costs little.
local function sum_again(body, precision, p, row, column, culprit)
  local function add_term(into, sum, depth)
    local entry = reals.split(let(into, "entry", A.cast(p.a[row][depth], precision.wide)))
    if entry[2] then entry[2] = A.select(p.conjugates, -entry[2], entry[2]) end
    reals.accumulate(into, sum, entry, reals.split(let(into, "other", A.cast(p.b[depth][column], precision.wide))))
  end
  local trial = {}
  local term = reals.variable(trial, "term", precision.real, precision.parts)
  add_term(trial, term, culprit)
  add(trial, A.when(is_nan(term, A.land), A.continue_loop()))
  add(body, A.when(A.select(p.upper, A.gt(culprit, row), A.lt(culprit, row)), trial))

  local sum, unit = reals.variable(body, "sum", precision.real, precision.parts), {}
  reals.assign(unit, sum, reals.split(A.cast(p.b[row][column], precision.wide)))
  add(body, A.when(p.unit, unit))
  local bounds = { A.cast(p.unit, "int64"), A.select(p.upper, A.extent(p.a, 0) - row, row + 1) }
  add_loop(body, "distance", "int64", bounds, function(distance, each)
    local depth = let(each, "depth", A.select(p.upper, row + distance, row - distance))
    add_term(each, sum, depth)
    return A.when(is_nan(sum, A.land), { A.assign(culprit, depth), A.break_loop() })
  end)
  add(body, A.assign(p.c[row][column], A.cast(reals.joined(reals.scaled(reals.split(p.alpha), sum)), precision.type)))
end

local build = draft.cached(function(precision, is_by_rows, run)
  local form = "alpha: %s, a: const T[][], b: const T[][], c: T[][], upper: bool, unit: bool, conjugates: bool"
  local p, body, mending = draft.parameters((form:gsub("T", precision.type)), precision.wide), {}, {}
  local line, first = let(body, "line", A.get_global_id(1)), let(body, "first", A.get_global_id(0) * run)
  local bounds = { first, let(body, "limit", A.min(first + run, A.extent(p.c, is_by_rows and 1 or 0))) }
  local function examine(each, at)
    local row, column = is_by_rows and line or at, is_by_rows and at or line
    return is_nan(reals.split(let(each, "value", A.cast(p.c[row][column], precision.wide))), A.lor), row, column
  end
  local count, culprit = draft.declare(body, "count", "int32"), draft.declare(mending, "culprit", "int64")
  add_loop(
    body,
    "at",
    "int64",
    bounds,
    function(at, each) return A.update(count, "+", A.cast(examine(each, at), "int32")) end
  )
  add_loop(mending, "at", "int64", bounds, function(at, each)
    local is_suspect, row, column = examine(each, at)
    add(each, A.when(A.lnot(is_suspect), A.continue_loop()))
    sum_again(each, precision, p, row, column, culprit)
  end)
  add(body, A.when(A.gt(count, 0), mending))
  return draft.kernel("trmm_repair", p, body)
end)

--- Follows `c = alpha * a * b`, where `a` is triangular.
---@param alpha number|number[]
---@param a moonkern.array
---@param b moonkern.array
---@param c moonkern.array not empty
---@param options moonkern.gemm_options
---@param is_by_rows boolean a row of `c` has the shorter stride
return function(alpha, a, b, c, options, is_by_rows)
  local run = RUNS[options.family or axis.info(c:device()).is_cpu and "cpu" or "gpu"]
  local space = { axis.divide_up(c:size(is_by_rows and 2 or 1), run), c:size(is_by_rows and 1 or 2) }
  local upper, unit, conjugates = options.upper == true, options.unit == true, options.conjugate_a == true
  build(of(c), is_by_rows, run):launch(space, alpha, a, b, c, upper, unit, conjugates)
end
