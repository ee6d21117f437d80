--- Triangular solves of one vector. A range of unknowns is halved: the half that comes first is solved, a product takes
--- it out of the other, and that is solved in turn. One core or group substitutes through each smallest range.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local lanes = require "moonkern.blas.lanes"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local product = require "moonkern.blas.product"
local stored = require "moonkern.blas.stored"

local A, add, add_loop, add_unrolled = mk.ast, draft.add, draft.add_loop, draft.add_unrolled
local declare, let = draft.declare, draft.let

local CPU_RANGE <const> = 512
local GPU_RANGE <const> = 256 -- a work-item for each
local GPU_LOOK_AHEAD <const> = 16 -- elements that a work-item loads before it needs them

local function parameters(precision)
  local form = "x: %s*, sign: %s, is_unit: bool, is_backward: bool"
  return stored.parameters("const " .. precision.type, form, precision.wide, precision.real)
end

--- The unknown that is solved at a step.
local function unknown(p, step) return A.select(p.is_backward, p.bottom - 1 - step, p.top + step) end

local cpu_kernel = draft.cached(function(precision, mode)
  local p, body = parameters(precision), {}
  add_loop(body, "step", "int64", { 0, p.bottom - p.top }, function(step, each)
    local i = let(each, "i", unknown(p, step))
    local row, value = let(each, "row", stored.row(p, i)), let(each, "value", p.x[i])
    local first, limit = let(each, "first", stored.first(p, i)), let(each, "limit", stored.limit(p, i))
    local whole = lanes.whole(each, precision, first, limit)
    local vectors, rest = { first, whole, lanes.count(precision) }, { whole, limit }
    local function element(j) return stored.value(precision, row[j], p.sign) end
    local finish = { A.when(A.lnot(p.is_unit), A.update(value, "/", element(i))), A.assign(p.x[i], value) }
    if mode.rows then
      local multiply_add, sum = lanes.dot(each, precision, p.sign)
      add_loop(
        each,
        "j",
        "int64",
        vectors,
        function(j, loop)
          return multiply_add(
            lanes.load(loop, precision, "values", row + j),
            lanes.load(loop, precision, "xs", p.x + j)
          )
        end
      )
      add(each, A.when(A.lt(first, whole), A.update(value, "-", sum)))
      add_loop(each, "j", "int64", rest, function(j) return A.update(value, "-", element(j) * p.x[j]) end)
      return finish
    end
    add(each, finish)
    local multiply_add = lanes.multiplier(each, precision, -value, p.sign)
    add_loop(each, "j", "int64", vectors, function(j, loop)
      local values = lanes.load(loop, precision, "values", row + j)
      lanes.accumulate(loop, precision, p.x + j, function(total) return multiply_add(total, values) end)
    end)
    add_loop(each, "j", "int64", rest, function(j) return A.update(p.x[j], "-", element(j) * value) end)
  end)
  return draft.kernel("blas_substitute", p, body)
end)

--- Takes the unknowns a group's size at a time. Those of earlier rounds are only within reach in a narrow band.
local gpu_kernel = draft.cached(function(precision, mode)
  local p, body = parameters(precision), {}
  local solved, item = declare(body, "solved", "local %s[%d]", precision.wide, GPU_RANGE), A.get_local_id(0)
  local count, reach = let(body, "count", p.bottom - p.top), let(body, "reach", A.max(p.below, p.above))
  add_loop(body, "start", "int64", { 0, count, GPU_RANGE }, function(start, round)
    local own = let(round, "own", A.min(start + item, count - 1))
    local i, earliest = let(round, "i", unknown(p, own)), let(round, "earliest", A.max(own - reach, 0))
    local function element(j)
      return stored.value(precision, mode.rows and stored.row(p, i)[j] or stored.row(p, j)[i], p.sign)
    end
    local value, diagonal = let(round, "value", p.x[i]), declare(round, "diagonal", precision.wide)
    add(round, A.when(A.lnot(p.is_unit), A.assign(diagonal, element(i))))
    add_loop(round, "step", "int64", { earliest, start }, function(step, each)
      local j = let(each, "j", unknown(p, step))
      return A.update(value, "-", element(j) * p.x[j])
    end)
    local nearest = let(round, "nearest", A.cast(A.max(earliest - start, 0), "int32"))
    local last = let(round, "last", A.cast(own - start, "int32"))
    local steps = { 0, A.cast(A.min(count - start, GPU_RANGE), "int32"), GPU_LOOK_AHEAD }
    add_loop(round, "ahead", "int32", steps, function(ahead, each)
      local elements = declare(each, "elements", "%s[%d]", precision.wide, GPU_LOOK_AHEAD)
      local function is_needed(k) return A.land(A.ge(ahead + k, nearest), A.lt(ahead + k, last)) end
      add_unrolled(each, GPU_LOOK_AHEAD, function(k, load)
        local j = let(load, "j", unknown(p, start + (ahead + k)))
        return A.when(is_needed(k), A.assign(elements[k], element(j)))
      end)
      add_unrolled(each, GPU_LOOK_AHEAD, function(k, step)
        local divide = A.when(A.lnot(p.is_unit), A.update(value, "/", diagonal))
        add(step, A.when(A.eq(item, ahead + k), { divide, A.assign(solved[item], value) }), A.barrier())
        return A.when(is_needed(k), A.update(value, "-", elements[k] * solved[ahead + k]))
      end)
    end)
    add(round, A.when(A.lt(start + item, count), A.assign(p.x[i], value)), A.barrier())
  end)
  return draft.kernel("blas_substitute", p, body)
end)

--- Replaces `x` by the solution.
---@param m moonkern.stored_matrix without its diagonal
---@param how moonkern.product
---@param is_unit boolean
---@param x moonkern.array contiguous, in the type that sums take
return function(m, how, is_unit, x)
  local is_cpu, by_rows, reach = axis.info(x:device()).is_cpu, how.mode.rows == true, math.max(m.below, m.above)
  local kernel = (is_cpu and cpu_kernel or gpu_kernel)(of(m.array), how.mode)
  local space, range = axis.groups(1, is_cpu and 1 or GPU_RANGE), is_cpu and CPU_RANGE or GPU_RANGE
  local is_backward = m.is_upper == by_rows

  local function solve(first, limit)
    if limit - first <= range or reach <= (is_cpu and range or range // 4) then
      m.top, m.bottom, m.left, m.right = first, limit, first, limit
      return stored.launch(kernel, space, m, x, how.row_sign, is_unit, is_backward)
    end
    local middle = first + axis.divide_up(limit - first, 2 * range) * range
    solve(is_backward and middle or first, is_backward and limit or middle)
    local from, to = math.max(first, middle - reach), math.min(limit, middle + reach)
    if m.is_upper then
      m.top, m.bottom, m.left, m.right = from, middle, middle, to
    else
      m.top, m.bottom, m.left, m.right = middle, to, from, middle
    end
    product.run(m, how, -1, x, 1, x)
    solve(is_backward and first or middle, is_backward and middle or limit)
  end
  solve(0, #x)
end
