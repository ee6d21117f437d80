--- Sorts long rows of 8-bit and 16-bit integers on CPUs, by counting each value. No element has to move.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let
local divide_up, max, min = axis.divide_up, math.max, math.min

local COUNTER_BYTES <const> = 4
local LEAST_PIECE <const> = 1 << 17 -- elements that repay waking a thread
local LONGEST_PIECE <const> = 1 << 31 -- that a counter holds

local counting = {}

local function bins_of(key) return 1 << 8 * key.size end

local PARAMETERS <const> =
  "x: const %s*, out: %s*, counts: uint32*, pieces: int64, span: int64, length: int64, flip: uint32"

--- A work-item counts the keys in one piece of a row.
local counting_kernel = draft.cached(function(key)
  local p, body, id = draft.parameters(PARAMETERS, key.type, key.type), {}, A.get_global_id(0)
  local row, counts = let(body, "row", p.x + id // p.pieces * p.length), let(body, "own", p.counts + id * bins_of(key))
  local first = let(body, "first", id % p.pieces * p.span)
  add_loop(body, "bin", "int32", { 0, bins_of(key) }, function(bin) return A.assign(counts[bin], 0) end)
  local each_element = draft.loop(
    "i",
    "int64",
    { first, A.min(first + p.span, p.length) },
    function(i, each) return A.update(counts[key.of(each, row[i], p.flip)[1]], "+", 1) end
  )
  add(body, A.unroll(each_element, 4))
  return draft.kernel("sort_count", p, body)
end)

--- A work-item writes one row.
local filling_kernel = draft.cached(function(key)
  local p, body, id = draft.parameters(PARAMETERS, key.type, key.type), {}, A.get_global_id(0)
  local counts, out = let(body, "own", p.counts + id * p.pieces * bins_of(key)), let(body, "to", p.out + id * p.length)
  add_loop(body, "bin", "int32", { 0, bins_of(key) }, function(bin, each)
    local count, value = draft.declare(each, "count", "int64"), let(each, "value", A.cast(bin ~ p.flip, key.type))
    add_loop(
      each,
      "piece",
      "int64",
      { 0, p.pieces },
      function(piece) return A.update(count, "+", counts[piece * bins_of(key) + bin]) end
    )
    add_loop(each, "i", "int64", { 0, count }, function(i) return A.assign(out[i], value) end)
    add(each, A.assign(out, out + count))
  end)
  return draft.kernel("sort_fill", p, body)
end)

--- The counters must take no more room than the row.
---@param job moonkern.sort_job
---@return boolean
function counting.suits(job)
  local key = job.key
  return key.is_exact
    and key.size <= 2
    and not job.gives_indices
    and job.length * key.size >= bins_of(key) * COUNTER_BYTES
end

---@param job moonkern.sort_job
---@return moonkern.sorter
function counting.plan(job)
  local key, rows, length = job.key, job.rows, job.length
  local wanted = min(divide_up(job.info.compute_units, rows), length // LEAST_PIECE)
  local pieces = max(wanted, divide_up(length, LONGEST_PIECE))
  local count, fill, span = counting_kernel(key), filling_kernel(key), divide_up(length, pieces)
  local count_space, fill_space = axis.groups(rows * pieces, 1), axis.groups(rows, 1)
  return function(x, out)
    local counts <close> = mk.empty(rows * pieces * bins_of(key), "uint32", job.device)
    count:launch(count_space, x, out, counts, pieces, span, length, job.flip)
    fill:launch(fill_space, x, out, counts, pieces, span, length, job.flip)
  end
end

return counting
