--- Running sums and products of long rows on NVIDIA's GPUs, in one reading. Each tile publishes its total, every 32nd
--- the total of 32 tiles, every 1024th that of 32 such, and so on. A tile's start is made of at most 31 totals from
--- each level, as its number's digits in base 32 tell. So unlike in a look-back, which takes whatever is ready, the
--- rounding never depends on timing. A group takes its tile by a ticket, so it only waits for groups that have started.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local handoff = require "moonkern.handoff"
local mk = require "moonkern"

local A, add, add_unrolled, declare, let = mk.ast, draft.add, draft.add_unrolled, draft.declare, draft.let
local await, publish = handoff.await, handoff.publish

local WARP <const> = 32
local GROUP <const> = 256
local WARPS <const> = GROUP // WARP
local LEVELS <const> = 6 -- a warp for each
--- By the words in a sum. Tiles are as large as local memory allows, so that the wait for earlier ones is a small part.
local RUNS = { 39, 23 }

--- Adds the statements that give the total of all earlier tiles of the row, and publish what this one completes.
local function total_before(body, t, total)
  local type, level = A.type(total), A.min(t.warp, LEVELS - 1)
  local words, sums = mk.sizeof(type) // 4, declare(body, "level_sums", "local %s[%d]", type, WARPS)
  local function place(of_level, number) return t.status + ((t.row * LEVELS + of_level) * t.tiles + number) * words end
  local function completes(of_level) return A.eq(t.tile + 1 & (1 << 5 * of_level) - 1, 0) end
  add(body, A.when(A.eq(t.item, 0), publish(place(0, t.tile), total)))

  local number, sum = let(body, "number", t.tile >> 5 * level), let(body, "sum", t.neutral)
  local is_wanted = A.land(A.lt(t.warp, LEVELS), A.lt(t.lane, number & WARP - 1))
  add(body, A.when(is_wanted, await(let(body, "wanted", place(level, (number & -WARP) + t.lane)), sum)))
  for step = 0, 4 do
    add(body, A.assign(sum, t.combine(sum, A.sub_group_shuffle_xor(sum, 1 << step))))
  end
  -- Not after the barrier, where it would wait for the one before it, and that for its own.
  add(body, A.when(A.land(A.eq(t.item, 0), completes(1)), publish(place(1, t.tile >> 5), t.combine(sum, total))))
  add(body, A.when(A.eq(t.lane, 0), A.assign(sums[t.warp], sum)), A.barrier())

  local before = let(body, "before", sums[0])
  for higher = 2, LEVELS do
    add(body, A.assign(before, t.combine(sums[higher - 1], before)))
    local publishing = publish(place(higher, t.tile >> 5 * higher), t.combine(before, total))
    if higher < LEVELS then add(body, A.when(A.land(A.eq(t.item, 0), completes(higher)), publishing)) end
  end
  return before
end

--- Adds a scan of the group's values. Gives the total before this work-item's, and that of all.
local function scan_group(body, t, value)
  local totals, sum = declare(body, "warp_totals", "local %s[%d]", A.type(value), WARPS), let(body, "sum", value)
  for step = 0, 4 do
    local earlier = let(body, "earlier", A.sub_group_shuffle_up(sum, 1 << step))
    add(body, A.when(A.ge(t.lane, 1 << step), A.assign(sum, t.combine(earlier, sum))))
  end
  local in_warp = let(body, "in_warp", A.sub_group_shuffle_up(sum, 1))
  local before, total =
    let(body, "in_tile", A.select(A.gt(t.lane, 0), in_warp, t.neutral)), let(body, "total", t.neutral)
  add(body, A.when(A.eq(t.lane, WARP - 1), A.assign(totals[t.warp], sum)), A.barrier())
  add_unrolled(body, WARPS, function(warp, each)
    add(each, A.when(A.eq(warp, t.warp), A.assign(before, t.combine(total, before))))
    add(each, A.assign(total, t.combine(total, totals[warp])))
  end)
  return before, total
end

--- Adds a pass over this work-item's run, whose length is odd so that the runs start in different banks. It gives their
--- total, and replaces the elements by their results if it has a `base`. Blocks of 8 keep rounding errors small.
local function scan_run(body, t, elements, run, base)
  local blocks, block = let(body, "blocks", t.neutral), let(body, "block", t.neutral)
  add_unrolled(body, run, function(k, each)
    local element = elements[t.item * run + k]
    add(each, A.assign(block, t.combine(block, element)))
    if base then add(each, A.assign(element, t.combine(base, t.combine(blocks, block)))) end
    add(each, A.when(A.eq(k & 7, 7), { A.assign(blocks, t.combine(blocks, block)), A.assign(block, t.neutral) }))
  end)
  return t.combine(blocks, block)
end

local scan_kernel = draft.cached(function(operation, from_type, to_type, run)
  local form = "x: const %s*, out: %s*, status: volatile uint64*, length: int64, tiles: int32"
  local p, body, type, size = draft.parameters(form, from_type, to_type), {}, operation.type, GROUP * run
  local elements, ticket = declare(body, "elements", "local %s[%d]", type, size), declare(body, "ticket", "local int32")
  local item = let(body, "item", A.get_local_id(0))
  add(body, A.when(A.eq(item, 0), A.assign(ticket, A.atomic_add(p.status[0], 1))), A.barrier())
  local t = { item = item, lane = item & WARP - 1, warp = item >> 5, status = p.status + 1, tiles = p.tiles }
  t.combine, t.neutral = operation.combine, A.constant(operation.initial, type)
  t.row, t.tile = let(body, "row", A.cast(A.quot(ticket, p.tiles), "int64")), let(body, "tile", A.rem(ticket, p.tiles))
  local start = let(body, "start", A.cast(t.tile, "int64") * size + item)
  local left = let(body, "left", A.cast(A.min(p.length - start, size), "int32"))
  local from, to = let(body, "from", p.x + (t.row * p.length + start)), p.out + (t.row * p.length + start)

  local values = declare(body, "values", "%s[%d]", from_type, run)
  add_unrolled(body, run, function(k) return A.when(A.lt(k * GROUP, left), A.assign(values[k], from[k * GROUP])) end)
  add_unrolled(body, run, function(k) return A.assign(elements[k * GROUP + item], A.cast(values[k], type)) end)
  add(body, A.barrier())
  local own = scan_run(body, t, elements, run)
  local in_tile, total = scan_group(body, t, own)
  scan_run(body, t, elements, run, let(body, "base", t.combine(total_before(body, t, total), in_tile)))
  add(body, A.barrier())
  add_unrolled(body, run, function(k)
    local result = A.cast(elements[k * GROUP + item], to_type)
    return A.when(A.lt(k * GROUP, left), A.assign(to[k * GROUP], result))
  end)
  return draft.kernel("scan_once", p, body)
end)

--- The operation must commute, start from its neutral element, and accumulate in a real type of 4 or 8 bytes.
---@param operation moonkern.scan_operation
---@param x moonkern.array
---@param out moonkern.array
---@param rows integer
---@param length integer
local function scan_once(operation, x, out, rows, length)
  local words = mk.sizeof(operation.type) // 4
  local run = RUNS[words]
  local tiles = axis.divide_up(length, GROUP * run)
  local status <close> = mk.zeros(1 + rows * LEVELS * tiles * words, "uint64", x:device())
  local kernel = scan_kernel(operation, x:dtype(), out:dtype(), run)
  kernel:launch(axis.groups(rows * tiles, GROUP), x, out, status, length, tiles)
end

return scan_once
