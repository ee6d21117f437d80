--- The kernels of scans. Each works on spans of rows, and has two uses. Given no `out`, it writes each span's total to
--- `seeds`. Given `out`, it scans each span from its seed, or from the operation's initial value if there are none.
--- No group waits for another, and the order of the operands depends only on the shape, so results repeat exactly.
--- Nothing assumes a neutral element or that operands commute, and `combine` only ever sees neighbouring runs.
local mk = require "moonkern"

local cast, min = mk.cast, math.min

---@class moonkern.scan_operation
---@field type moonkern.type what it accumulates in
---@field combine? fun(a: any, b: any): any
---@field initial? any
---@field is_simple? boolean a sum or product of real numbers
---@field initials? moonkern.array holds the initial value instead
---@field finite_part? fun(value: any): any only for sums of floats, whose carries are compensated

---@class moonkern.scan_plan
---@field length integer of a row
---@field inner integer the columns, each of which is a row of its own
---@field span integer the steps along a row that a group takes
---@field pieces integer how many spans make a stretch
---@field stretch integer one row, or several that one span holds
---@field shift integer 1 if the scan is exclusive, else 0
---@field each integer how many elements a work-item holds at once
---@field group integer
---@field has_columns boolean

--- A run this short is summed plainly with an error of a few units in the last place.
local BLOCK <const> = 16

local kernels = {}

local function initial_of(operation, seeds, at)
  if seeds then return cast(seeds[at], operation.type) end
  if operation.initials then return cast(operation.initials[1], operation.type) end
  return cast(operation.initial, operation.type)
end

--- Adds to a running total. `lost` is what rounding has taken from it so far, as in Kahan's summation.
local function advance(operation, total, lost, value)
  if not operation.finite_part then return operation.combine(total, value), lost end
  local owed = value + lost
  local sum = total + owed
  return sum, operation.finite_part(owed - (sum - total))
end

local function nothing_lost(operation) return operation.finite_part and cast(0, operation.type) or 0 end

--- The span's first element and the one past its last, from 0.
local function bounds(plan, span, count)
  local start = span // plan.pieces * plan.stretch
  local first = start + span % plan.pieces * plan.span
  return first, min(first + plan.span, start + plan.stretch, count)
end

local function store(out, at, plan, before, after)
  local value = after
  if plan.shift == 1 then value = before end
  out[at] = cast(value, out:dtype())
end

--- Sums in blocks, which do not wait for each other, and compensates only between them.
local function sum_run(operation, plan, x, out, total, first, last)
  local lost, before = nothing_lost(operation), total
  for start = first, last, BLOCK do
    local sum = cast(x[start], operation.type)
    if out then store(out, start, plan, before, total + sum) end
    for i = start + 1, min(start + BLOCK - 1, last) do
      before = total + sum
      sum = sum + cast(x[i], operation.type)
      if out then store(out, i, plan, before, total + sum) end
    end
    total, lost = advance(operation, total, lost, sum)
    before = total
  end
  return total
end

local function scan_run(operation, plan, x, out, total, first, last)
  if operation.finite_part then return sum_run(operation, plan, x, out, total, first, last) end
  for i = first, last do
    local before = total
    total = operation.combine(total, cast(x[i], operation.type))
    if out then store(out, i, plan, before, total) end
  end
  return total
end

--- For CPUs: a work-item runs through its span.
function kernels.spans(operation, plan, x, out, seeds)
  local span = mk.global_id()
  local first, limit = bounds(plan, span - 1, #x)
  if out then
    for start = first, limit - 1, plan.length do
      scan_run(operation, plan, x, out, initial_of(operation, seeds, span), start + 1, min(start + plan.length, limit))
    end
  else
    seeds[span] = scan_run(operation, plan, x, nil, cast(x[first + 1], operation.type), first + 2, limit)
  end
end

--- Scans the group's values, each over the `reach` before it, which is below `farthest` for all. A column's values lie
--- `inner` apart. Returns the row of `sums` that holds the results.
local function scan_group(operation, sums, item, inner, value, reach, farthest)
  local side, distance = 1, 1
  sums[1][item] = value
  mk.barrier()
  while distance < farthest do
    if distance <= reach then
      value = operation.combine(cast(sums[side][item - distance * inner], operation.type), value)
    end
    side, distance = 3 - side, distance * 2
    sums[side][item] = value
    mk.barrier()
  end
  return side
end

--- For GPUs: a group takes its span a tile at a time. Neighbouring work-items move neighbouring elements, and in
--- between each scans a run of `each`, which is odd so that the runs start in different banks. A span of several rows
--- is one tile. A few columns may share a tile, each scanned by work-items of its own.
function kernels.tiles(operation, plan, x, out, seeds)
  local type, combine, group, each = operation.type, operation.combine, plan.group, plan.each
  local inner = plan.has_columns and plan.inner or 1
  local tile, sums = mk.shared(type, group * each), mk.shared(type, 2, group)
  local item, span, size = mk.local_id(), mk.group_id(), group // inner * each
  -- Backwards, so that the scan starts on what taking the totals has left in the cache.
  if out then span = mk.num_groups() + 1 - span end
  local first, limit = bounds(plan, span - 1, #x // inner)
  local period, mine, column = min(plan.length, size), (item - 1) // inner * each, (item - 1) % inner + 1
  local head = period - mine % period + 1 -- where in this work-item's run the next row starts
  local seed = (span - 1) * inner + column
  local carry, lost = initial_of(operation, out and seeds, seed), nothing_lost(operation)
  local function slot(k) return (mine + k - 1) * inner + column end

  for start = first, limit - 1, size do
    local count = min(limit - start, size)
    local own = mk.private(type, each)
    if count * inner == group * each then
      for k = 1, each do
        own[k] = cast(x[start * inner + (k - 1) * group + item], type)
      end
    else
      for k = 1, each do
        own[k] = cast(x[start * inner + min((k - 1) * group + item, count * inner)], type)
      end
    end
    for k = 1, each do
      tile[(k - 1) * group + item] = own[k]
    end
    mk.barrier()

    local sum, next_head, reach = cast(own[1], type), head, 0
    if mine < count then
      sum, reach = cast(tile[slot(1)], type), (mine % period + each - 1) // each
    end
    own[1] = sum
    for k = 2, each do
      if mine + k <= count then
        local value = cast(tile[slot(k)], type)
        if out and k == next_head then
          sum, next_head, reach = value, next_head + period, 0
        else
          sum = combine(sum, value)
        end
      end
      own[k] = sum
    end
    local totals = sums[scan_group(operation, sums, item, inner, sum, reach, min(period // each + 2, group // inner))]

    if out then
      local base = carry
      if mine < count and head <= period then base = combine(carry, cast(totals[item - inner], type)) end
      local before = base
      next_head = head
      for k = 1, each do
        if mine + k <= count then
          if k == next_head then
            base, before, next_head = carry, carry, next_head + period
          end
          local after = combine(base, cast(own[k], type))
          store(tile, slot(k), plan, before, after)
          before = after
        end
      end
      mk.barrier()
      for k = 1, each do
        local at = (k - 1) * group + item
        if at <= count * inner then out[start * inner + at] = cast(tile[at], out:dtype()) end
      end
    end

    local total = cast(totals[(count - 1) // each * inner + column], type)
    if not out and start == first then
      carry = total
    elseif not out or start + size < limit then
      carry, lost = advance(operation, carry, lost, total)
    end
  end
  if not out and item <= inner then seeds[seed] = carry end
end

--- Which span of which block a work-item takes, and which `width` of its columns. Offsets count from 0.
local function locate_columns(plan, width)
  local id, strips = mk.global_id() - 1, (plan.inner + width - 1) // width
  local left, span = id % strips * width, id // strips
  local first = span % plan.pieces * plan.span
  local start = (span // plan.pieces * plan.length + first) * plan.inner + left
  return start, min(plan.span, plan.length - first), span * plan.inner + left, min(width, plan.inner - left)
end

--- For GPUs: a work-item goes down one column, reading `batch` elements at once to share the wait.
function kernels.columns(operation, plan, x, out, seeds)
  local batch = plan.each
  local type, start, count, seed = operation.type, locate_columns(plan, 1)
  local total, lost = initial_of(operation, out and seeds, seed + 1), nothing_lost(operation)
  if not out then total = cast(x[start + 1], type) end
  for first = out and 0 or 1, count - 1, batch do
    local values = mk.private(type, batch)
    for k = 1, batch do
      values[k] = cast(x[start + min(first + k - 1, count - 1) * plan.inner + 1], type)
    end
    for k = 1, batch do
      if first + k <= count then
        local before = total
        total, lost = advance(operation, total, lost, cast(values[k], type))
        if out then store(out, start + (first + k - 1) * plan.inner + 1, plan, before, total) end
      end
    end
  end
  if not out then seeds[seed + 1] = total end
end

--- For CPUs: a work-item goes down a strip of columns, which is wide enough for long vector loops.
function kernels.strips(operation, plan, x, out, seeds)
  local width = plan.each
  local type, start, count, seed, columns = operation.type, locate_columns(plan, width)
  local totals, losses = mk.private(type, width), operation.finite_part and mk.private(type, width)
  for c = 1, columns do
    if out then
      totals[c] = initial_of(operation, seeds, seed + c)
    else
      totals[c] = cast(x[start + c], type)
    end
  end
  for k = out and 0 or 1, count - 1 do
    for c = 1, columns do
      local before, at = cast(totals[c], type), start + k * plan.inner + c
      local after, lost = advance(operation, before, losses and losses[c], cast(x[at], type))
      if out then store(out, at, plan, before, after) end
      totals[c] = after
      if losses then losses[c] = lost end
    end
  end
  if out then return end
  for c = 1, columns do
    seeds[seed + c] = totals[c]
  end
end

return kernels
