--- A radix sort for NVIDIA's GPUs, after Adinets and Merrill's "Onesweep". One launch counts every byte of every key.
--- Then each pass reads and writes each element once: a group orders a tile by one byte in local memory, and learns
--- where its digits go by looking back at what earlier tiles have published. A group takes its tile by a ticket, so it
--- only waits for groups that have started, and those these GPUs keep running.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"

local A, add, declare, let, loop, unrolled = mk.ast, draft.add, draft.declare, draft.let, draft.loop, draft.unrolled
local digit_of, divide_up = parts.digit, axis.divide_up
local add_loop, add_unrolled, max, min = draft.add_loop, draft.add_unrolled, math.max, math.min

local DIGITS <const> = 256
local WARP <const> = 32
local SURVEY_EACH <const> = 16
local SURVEYS_PER_UNIT <const> = 4
local GROUP <const> = DIGITS -- so that each work-item has a digit to look after
local WARPS <const> = GROUP // WARP
local LOOKS <const> = 3
--- Large tiles write longer runs and look back less, but a short sort needs enough of them to go round.
local SMALL_TILE_BYTES <const> = 30720
local LARGE_TILE_BYTES <const> = 49152
local COUNTER_BYTES <const> = 12288 -- of local memory beside the tile
--- `control` holds the bytes that vary, then the next ticket, then each row's counts for each pass.
local TICKET <const> = 1
local COUNTS <const> = 32

--- Longer rows are counted in 64 bits.
local radix = { LONGEST_NARROW_ROW = (1 << 30) - 1 }

local survey_kernel = draft.cached(function(key, counter)
  local form = "x: const %s*, control: %s*, status: %s*, length: int64, pieces: int64, share: int64, flip: %s"
  local p, body = draft.parameters(form, key.type, counter, counter, key.word), {}
  local counts, item = declare(body, "counts", "local uint32[%d]", key.passes * DIGITS), A.get_local_id(0)
  local function each_count(fill) return loop("at", "int32", { item, key.passes * DIGITS, GROUP }, fill) end
  add(body, each_count(function(at) return A.assign(counts[at], 0) end))
  local share_of_status = { A.get_global_id(0), #p.status, A.get_global_size(0) }
  add_loop(body, "at", "int64", share_of_status, function(at) return A.assign(p.status[at], 0) end)
  add(body, A.barrier())

  local row = let(body, "row", A.get_group_id(0) // p.pieces)
  local first = let(body, "first", A.get_group_id(0) % p.pieces * p.share)
  local x, limit = let(body, "row_x", p.x + row * p.length), let(body, "limit", A.min(first + p.share, p.length))
  local function count(each, value)
    local words = key.of(each, let(each, "value", value), p.flip)
    for pass = 0, key.passes - 1 do
      add(each, A.atomic_add(counts[pass * DIGITS + digit_of(words, pass)], 1))
    end
  end
  local step = GROUP * SURVEY_EACH
  local rest = let(body, "rest", limit - (limit - first) % step)
  add_loop(body, "start", "int64", { first, rest, step }, function(start, batch)
    local values, mine = declare(batch, "values", "%s[%d]", key.type, SURVEY_EACH), let(batch, "mine", x + start + item)
    add_unrolled(batch, SURVEY_EACH, function(k) return A.assign(values[k], mine[k * GROUP]) end)
    add_unrolled(batch, SURVEY_EACH, function(k, each) count(each, values[k]) end)
  end)
  add_loop(body, "i", "int64", { rest + item, limit, GROUP }, function(i, each) count(each, x[i]) end)
  add(body, A.barrier())

  local totals = let(body, "totals", p.control + COUNTS + row * (key.passes * DIGITS))
  add(body, each_count(function(at) return A.when(A.ne(counts[at], 0), A.atomic_add(totals[at], counts[at])) end))
  local model, varying = key.of(body, let(body, "model", x[0]), p.flip), declare(body, "varying", counter)
  for pass = 0, key.passes - 1 do
    local alike = counts[pass * DIGITS + digit_of(model, pass)]
    add(body, A.when(A.ne(alike, limit - first), A.update(varying, "|", 1 << pass)))
  end
  add(body, A.when(A.eq(item, 0), A.atomic_or(p.control[0], varying)))
  return draft.kernel("sort_survey", p, body)
end)

--- Adds the sum of a value over the work-items before this one.
local function sum_before(body, value, item)
  local totals = declare(body, "warp_totals", "local %s[%d]", A.type(value), WARPS)
  local sum, lane, warp = let(body, "sum", value), item & WARP - 1, item >> 5
  for step = 0, 4 do
    local earlier = let(body, "earlier", A.sub_group_shuffle_up(sum, 1 << step))
    add(body, A.when(A.ge(lane, 1 << step), A.update(sum, "+", earlier)))
  end
  add(body, A.when(A.eq(lane, WARP - 1), A.assign(totals[warp], sum)), A.barrier())
  add_unrolled(body, WARPS - 1, function(k) return A.when(A.lt(k, warp), A.update(sum, "+", totals[k])) end)
  return let(body, "before", sum - value)
end

--- Adds the statements that give the lanes of a warp successive places from their digits' counters, in lane order.
local function take_place(body, counters, digit, lane)
  local peers = let(body, "peers", A.sub_group_match(digit, 8))
  local leader = let(body, "leader", WARP - 1 - A.cast(A.clz(peers), "int32") & WARP - 1)
  local rank = let(body, "rank", A.popcount(peers & (A.constant(1, "uint32") << lane) - 1))
  local first = declare(body, "first", "uint32")
  add(body, A.when(A.eq(lane, leader), A.assign(first, A.atomic_add(counters[digit], rank + 1))))
  return A.sub_group_shuffle(first, A.get_sub_group_local_id() - lane + leader) + rank
end

---@class moonkern.sort_route
---@field is_needed moonkern.node
---@field is_first moonkern.node
---@field is_last moonkern.node
---@field done moonkern.node how many passes have run
---@field from moonkern.node
---@field to moonkern.node
---@field from_indices moonkern.node
---@field to_indices moonkern.node

--- Where a pass reads and writes. A byte that is the same in all keys needs no pass, and only the
--- device knows which those are: `varying` has a bit for each of the others. The passes alternate so as to end in `a`.
---@param body table
---@param varying moonkern.node
---@param pass moonkern.node
---@param buffers table pointers: `x`, `a` and `b`, and perhaps `a_indices` and `b_indices`
---@return moonkern.sort_route
local function find_route(body, varying, pass, buffers)
  local needed = let(body, "needed", A.max(A.cast(varying, "uint32"), 1))
  local later = let(body, "later", needed >> (pass & 31))
  local done = let(body, "done", A.popcount(needed) - A.popcount(later))
  local ends_in_a = let(body, "ends_in_a", A.eq(A.popcount(later) & 1, 1))
  local route = { is_needed = A.eq(later & 1, 1), is_first = A.eq(done, 0), is_last = A.eq(later, 1), done = done }
  route.from = let(body, "from", A.select(route.is_first, buffers.x, A.select(ends_in_a, buffers.b, buffers.a)))
  route.to = let(body, "to", A.select(ends_in_a, buffers.a, buffers.b))
  if buffers.a_indices then
    route.from_indices = let(body, "from_indices", A.select(ends_in_a, buffers.b_indices, buffers.a_indices))
    route.to_indices = let(body, "to_indices", A.select(ends_in_a, buffers.a_indices, buffers.b_indices))
  end
  return route
end

---@class moonkern.radix_tile what the stages of a pass share
---@field key moonkern.sort_key
---@field each integer elements for a work-item
---@field p table the kernel's parameters
---@field route moonkern.sort_route
---@field [string] any the kernel's variables

--- The digit of an element.
local function digit_in(body, t, value) return let(body, "digit", digit_of(t.key.of(body, value, t.p.flip), t.pass)) end

--- Counts an element with its warp's, and gives the count before it.
local function count_one(body, t, value) return A.atomic_add(t.counters[t.item >> 5][digit_in(body, t, value)], 1) end

--- Tickets run on from pass to pass, so every launch has the same arguments, which makes it quicker.
local function claim_tile(body, t)
  local p, taking = t.p, {}
  t.claim = declare(body, "claim", "local uint32[3]")
  local ticket = let(taking, "ticket", A.cast(A.atomic_add(p.control[TICKET], 1), "uint32"))
  local groups = A.cast(A.get_num_groups(0), "uint32")
  for k, part in ipairs { ticket // groups, ticket % groups // p.tiles, ticket % p.tiles } do
    add(taking, A.assign(t.claim[k - 1], part))
  end
  add(body, A.when(A.eq(t.item, 0), taking))
  local varying = let(body, "varying", p.control[0])
  add_unrolled(body, WARPS, function(warp) return A.assign(t.counters[warp][t.item], 0) end)
  add(body, A.barrier())
  t.pass, t.tile = let(body, "pass", A.cast(t.claim[0], "int32")), let(body, "tile", A.cast(t.claim[2], "int32"))
  t.route = find_route(body, varying, t.pass, p)
  add(body, A.when(A.lnot(t.route.is_needed), A.ret()))
  t.row = let(body, "row", A.cast(t.claim[1], "int64"))
  t.start = let(body, "start", A.cast(t.tile, "int64") * (GROUP * t.each))
  t.count = let(body, "count", A.cast(A.min(p.length - t.start, GROUP * t.each), "int32"))
  t.is_full = A.eq(t.count, GROUP * t.each)
end

--- A warp holds a run of the tile. What a row's last tile lacks is made up by elements that stay last.
local function load_tile(body, t)
  local mine = let(body, "mine", (t.item >> 5) * (WARP * t.each) + t.lane)
  local function load(own, pointer, filler)
    local from = pointer + (t.row * t.p.length + t.start + mine)
    local whole = unrolled(t.each, function(k) return A.assign(own[k], from[k * WARP]) end)
    local part = unrolled(t.each, function(k)
      local is_inside = A.lt(mine + k * WARP, t.count)
      return A.assign(own[k], A.select(is_inside, from[k * WARP], filler))
    end)
    return A.when(t.is_full, whole, part)
  end
  t.values = declare(body, "values", "%s[%d]", t.key.type, t.each)
  add(body, load(t.values, t.route.from, t.key.last(t.p.flip)))
  if not t.p.result then return end
  t.indices = declare(body, "indices", "%s[%d]", t.counter, t.each)
  local first = let(body, "first_index", A.cast(t.start + mine, t.counter))
  local counting = unrolled(t.each, function(k) return A.assign(t.indices[k], first + k * WARP) end)
  add(body, A.when(t.route.is_first, counting, load(t.indices, t.route.from_indices, 0)))
end

--- A word of `status` is a tile's count of one digit, above two bits that tell whether it includes all earlier tiles.
--- Their meaning moves on with each pass, so that what the last pass left reads as unpublished.
local function status_of(t, tile) return t.status[A.cast(tile, "int64") * DIGITS] end

local function publish(t, is_inclusive)
  local count = is_inclusive and t.earlier + t.total or A.cast(t.total, t.counter)
  return A.assign(status_of(t, t.tile), count << 2 | t.route.done * 2 + (is_inclusive and 2 or 1) & 3)
end

--- Counts the digits and publishes the counts before ranking, so that later tiles seldom wait. Each warp's counters are
--- left at its first places in the ordered tile. A row's first tile starts each digit where the survey puts it.
local function count_tile(body, t)
  local p, item = t.p, t.item
  add_unrolled(body, t.each, function(k, each) return count_one(each, t, t.values[k]) end)
  add(body, A.barrier())
  t.total, t.earlier = declare(body, "total", "uint32"), declare(body, "earlier", t.counter)
  t.status = let(body, "own_status", p.status + (t.row * p.tiles * DIGITS + item))
  add_unrolled(body, WARPS, function(warp) return A.update(t.total, "+", t.counters[warp][item]) end)
  local opening = {}
  local in_row = let(opening, "in_row", p.control[COUNTS + (t.row * t.key.passes + t.pass) * DIGITS + item])
  add(opening, A.assign(t.earlier, sum_before(opening, in_row, item)), publish(t, true))
  add(body, A.when(A.eq(t.tile, 0), opening, publish(t, false)))
  t.digit_start = sum_before(body, t.total, item)
  local running = let(body, "running", t.digit_start)
  add_unrolled(body, WARPS, function(warp, each)
    local count = let(each, "count", t.counters[warp][item])
    return { A.assign(t.counters[warp][item], running), A.update(running, "+", count) }
  end)
  add(body, A.barrier())
end

local function order_tile(body, t)
  local p, counters = t.p, t.counters[t.item >> 5]
  -- If the compiler saw that these digits are those that were counted, it would keep them, in twice the registers.
  t.pass = let(body, "same_pass", A.cast(t.claim[0], "int32"))
  local stably = unrolled(t.each, function(k, each)
    local place = let(each, "place", take_place(each, counters, digit_in(each, t, t.values[k]), t.lane))
    return { A.assign(p.ordered[place], t.values[k]), t.indices and A.assign(p.ordered_indices[place], t.indices[k]) }
  end)
  if t.indices or not t.key.is_exact then return add(body, stably) end
  -- The first pass has no order to keep, if equal elements look alike.
  local anyhow = unrolled(t.each, function(k, each)
    local place = count_one(each, t, t.values[k])
    return A.assign(p.ordered[place], t.values[k])
  end)
  add(body, A.when(A.land(t.route.is_first, t.is_full), anyhow, stably))
end

--- Sums a digit's counts over earlier tiles. Several are asked for at once, to share the wait.
local function look_back(body, t)
  local back, batch = let(body, "back", t.tile - 1), {}
  local words = declare(batch, "words", "%s[%d]", t.counter, LOOKS)
  add_unrolled(batch, LOOKS, function(k) return A.assign(words[k], status_of(t, A.max(back - k, 0))) end)
  for k = 0, LOOKS - 1 do
    local state = let(batch, "state", words[k] - t.route.done * 2 & 3)
    add(batch, A.when(A.eq(state, 0), A.continue_loop()), A.update(t.earlier, "+", words[k] >> 2))
    add(batch, A.when(A.eq(state, 2), A.break_loop()), A.update(back, "-", 1))
  end
  add(body, A.when(A.gt(t.tile, 0), { A.while_loop(A.constant(true), batch), publish(t, true) }))
end

--- The last pass of an argsort writes only indices.
local function store_tile(body, t)
  local p, offsets = t.p, declare(body, "offsets", "local %s[%d]", t.counter, DIGITS)
  add(body, A.assign(offsets[t.item], t.earlier - t.digit_start), A.barrier())
  local function each_element(store)
    local function element(k, each)
      local at = let(each, "at", k * GROUP + t.item)
      local value = let(each, "value", p.ordered[at])
      local place = let(each, "place", offsets[digit_in(each, t, value)] + A.cast(at, t.counter))
      return store(place, value, p.ordered_indices[at])
    end
    local part = loop("k", "int32", { 0, A.quot(t.count - t.item + GROUP - 1, GROUP) }, element)
    return A.when(t.is_full, unrolled(t.each, element), part)
  end
  local function in_row(name, pointer) return pointer and let(body, name, pointer + t.row * p.length) end
  local to, to_indices = in_row("row_to", t.route.to), in_row("row_to_indices", t.route.to_indices)
  local result = in_row("row_result", p.result)
  local function pass_on(place, value, index)
    return { A.assign(to[place], value), to_indices and A.assign(to_indices[place], index) }
  end
  if not result then return add(body, each_element(pass_on)) end
  local function finish(place, _, index) return A.assign(result[place], index + 1) end
  add(body, A.when(t.route.is_last, each_element(finish), each_element(pass_on)))
end

local pass_kernel = draft.cached(function(key, counter, index_type, each)
  local form = "ordered: local %s*, ordered_indices: local C*, control: C*, status: volatile C*, length: int64, "
  form = form:gsub("C", counter) .. "tiles: uint32, flip: %s, %s"
  local p, body = draft.parameters(form, key.type, key.word, parts.buffer_parameters(key, index_type)), {}
  local t = { key = key, counter = counter, each = each, p = p, item = let(body, "item", A.get_local_id(0)) }
  t.lane = let(body, "lane", t.item & WARP - 1)
  t.counters = declare(body, "counters", "local uint32[%d][%d]", WARPS, DIGITS)
  for _, stage in ipairs { claim_tile, load_tile, count_tile, order_tile, look_back, store_tile } do
    stage(body, t)
  end
  return draft.kernel("sort_pass", p, body)
end)

---@param job moonkern.sort_job
---@return moonkern.sorter
function radix.plan(job)
  local key, rows, length, info = job.key, job.rows, job.length, job.info
  local is_narrow = length <= radix.LONGEST_NARROW_ROW
  local counter = is_narrow and "uint32" or "uint64"
  local index_type = job.gives_indices and counter or nil
  local record = max(key.size, 4) + (not index_type and 0 or is_narrow and 4 or 8)
  local is_large = length * record > 4 * LARGE_TILE_BYTES
    and rows * length * record > 3 * info.compute_units * LARGE_TILE_BYTES
  local tile_bytes = min(is_large and LARGE_TILE_BYTES or SMALL_TILE_BYTES, info.local_memory - COUNTER_BYTES)
  local each = tile_bytes // GROUP // record
  local tiles = divide_up(length, GROUP * each)
  local step = GROUP * SURVEY_EACH
  local share = min(divide_up(rows * length, info.compute_units * SURVEYS_PER_UNIT * step) * step, 1 << 30)
  local pieces = divide_up(length, share)
  local survey, survey_space = survey_kernel(key, counter), axis.groups(rows * pieces, GROUP)
  local kernel, space = pass_kernel(key, counter, index_type, each), axis.groups(rows * tiles, GROUP)
  local ordered = mk.local_memory(key.type, GROUP * each)
  local ordered_indices = mk.local_memory(counter, index_type and GROUP * each or 1)
  local buffers_for = parts.buffers(job, rows * length, index_type, key.passes)
  return function(x, out)
    local control <close> = mk.zeros(COUNTS + rows * key.passes * DIGITS, counter, job.device)
    local status <close> = mk.empty(rows * tiles * DIGITS, counter, job.device)
    local keep <close> = arguments.temporaries()
    local buffers = { buffers_for(x, out, keep) }
    survey:launch(survey_space, x, control, status, length, pieces, share, job.flip)
    for _ = 1, key.passes do
      kernel:launch(space, ordered, ordered_indices, control, status, length, tiles, job.flip, table.unpack(buffers))
    end
  end
end

return radix
