--- Triangular solves of one vector. On a CPU a range of unknowns is halved: the half that comes first is solved, a
--- product takes it out of the other, and that is solved in turn. One core substitutes through each smallest range.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local lanes = require "moonkern.blas.lanes"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local product = require "moonkern.blas.product"
local stored = require "moonkern.blas.stored"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let

local RANGE <const> = 512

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

--- Replaces `x` by the solution.
---@param m moonkern.stored_matrix without its diagonal
---@param how moonkern.product
---@param is_unit boolean
---@param x moonkern.array contiguous, in the type that sums take
return function(m, how, is_unit, x)
  if not axis.info(x:device()).is_cpu then return require "moonkern.blas.solve_blocks"(m, how, is_unit, x) end
  local kernel, space = cpu_kernel(of(m.array), how.mode), axis.groups(1, 1)
  local reach, is_backward = math.max(m.below, m.above), m.is_upper == (how.mode.rows == true)

  local function solve(first, limit)
    if limit - first <= RANGE or reach <= RANGE then
      m.top, m.bottom, m.left, m.right = first, limit, first, limit
      return stored.launch(kernel, space, m, x, how.row_sign, is_unit, is_backward)
    end
    local middle = first + axis.divide_up(limit - first, 2 * RANGE) * RANGE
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
