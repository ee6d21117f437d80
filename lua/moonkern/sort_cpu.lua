--- Sorting on CPUs. The shortest rows are ranked by counting. A longer one is split by the leading bits of its keys,
--- counted from the least of them, until its parts are leaves. Where there are fewer rows than cores, all the cores
--- make a row's first split together.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local leaf = require "moonkern.sort_leaf"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"
local ranking = require "moonkern.sort_rank"

local prefetch = require("moonkern.core.host").prefetch

local A, add, declare, let, loop = mk.ast, draft.add, draft.declare, draft.let, draft.loop
local add_loop, divide_up, max, min = draft.add_loop, axis.divide_up, math.max, math.min

local LEAST_SHARE <const> = 1 << 15 -- elements that repay waking a thread
local SHARES_PER_CORE <const> = 4
local BIN_BITS <const> = 12
local FEWEST_BIN_BITS <const> = 5
local FILL_BITS <const> = 7 -- a split aims at bins of up to 128 elements
local LINE_BYTES <const> = 64
local BINS <const> = 1 << BIN_BITS
local BLOCK <const> = 256 -- elements whose bins are found together, in vector code
local RUN <const> = leaf.LONGEST // 2 -- neighbouring bins are joined up to this length
--- Two neighbours among the waiting parts of one split are longer than a run. Each split may add two more.
local SPARE_WAITING <const> = 64
local ROOM_BYTES <const> = 160 << 10 -- for a work-item's arrays
local IN_X <const>, IN_A <const>, IN_B <const> = 0, 1, 2

--- Gives a function that takes arrays from this work-item's room.
local function allotting(body, p)
  local room, used = let(body, "room", p.rooms + A.get_global_id(0) * ROOM_BYTES), 0
  return function(name, type, count)
    local start = used
    used = used + count * mk.sizeof(type) + 320 -- so that they start in different cache sets
    assert(used <= ROOM_BYTES)
    return let(body, name, A.cast(room + start, type .. "*"))
  end
end

--- The elements and indices on one side, from a position on. `p.a` is the result itself, unless that holds indices.
local function side_at(body, p, side, in_row, in_room)
  local a = p.a + (p.result and in_room or in_row)
  local function choose(name, in_a, in_b) return let(body, name, A.select(A.eq(side, IN_A), in_a, in_b)) end
  local written = choose("written", a, p.b + in_room)
  return {
    written = written,
    values = let(body, "values", A.select(A.eq(side, IN_X), p.x + in_row, written)),
    indices = p.result and choose("indices", p.a_indices + in_room, p.b_indices + in_room),
  }
end

---@class moonkern.sort_part some of a row's elements, on one side
---@field key moonkern.sort_key
---@field flip moonkern.node
---@field values moonkern.node
---@field count moonkern.node
---@field index_of fun(i: moonkern.node): moonkern.node where in its row an element was, from 0

---@return moonkern.sort_part
local function new_part(key, p, from, side, first, count)
  local function index_of(i) return A.select(A.eq(side, IN_X), first + i, A.cast(from.indices[i], "int64")) end
  return { key = key, flip = p.flip, values = from.values, count = count, index_of = index_of }
end

local function key_of(body, part, i) return part.key.of(body, let(body, "value", part.values[i]), part.flip) end

--- Adds variables for the least and the greatest of each word.
local function new_extremes(body, key)
  local extremes = {}
  for w = 1, key.words do
    extremes[2 * w - 1], extremes[2 * w] = let(body, "least", ~A.constant(0, key.word)), declare(body, "most", key.word)
  end
  return extremes
end

local function widen(body, extremes, value_for)
  for k, extreme in ipairs(extremes) do
    add(body, A.assign(extreme, (k % 2 == 1 and A.min or A.max)(extreme, value_for(k))))
  end
end

--- The keys go by way of `keys`, which makes both loops vector code, and leaves a leaf's there.
local function find_extremes(body, part, keys)
  local extremes = new_extremes(body, part.key)
  add_loop(body, "start", "int64", { 0, part.count, leaf.LONGEST }, function(start, block)
    local bounds = { 0, let(block, "size", A.cast(A.min(part.count - start, leaf.LONGEST), "int32")) }
    add_loop(block, "k", "int32", bounds, function(k, each)
      for w, word in ipairs(key_of(each, part, start + k)) do
        add(each, A.assign(keys[w][k], word))
      end
    end)
    add_loop(block, "k", "int32", bounds, function(k, each)
      widen(each, extremes, function(which) return keys[(which + 1) // 2][k] end)
    end)
  end)
  return extremes
end

---@class moonkern.sort_range of the weightiest word that differs between some keys
---@field bits moonkern.node of the difference from the least; 0 if the keys are equal
---@field digit fun(words: moonkern.node[], lost: moonkern.node): moonkern.node that difference, less its lowest bits

---@return moonkern.sort_range
local function range_of(body, key, extremes)
  local width = 8 * mk.sizeof(key.word)
  local function choose(first, second)
    return second and A.select(A.eq(extremes[1], extremes[2]), second, first) or first
  end
  local least = let(body, "origin", choose(extremes[1], extremes[3]))
  return {
    bits = let(body, "bits", width - A.cast(A.clz(choose(extremes[2], extremes[4]) - least), "int32")),
    digit = function(words, lost) return choose(words[1], words[2]) - least >> (lost & width - 1) end,
  }
end

--- Gives a function that makes a loop over the part's elements. Its `fill` gets a body, a position and its bin.
local function binning(body, part, range, bin_bits, bins)
  local lost = let(body, "lost", A.max(range.bits - bin_bits, 0))
  return function(fill)
    return loop("start", "int64", { 0, part.count, BLOCK }, function(start, block)
      local size = let(block, "size", A.cast(A.min(part.count - start, BLOCK), "int32"))
      add_loop(block, "k", "int32", { 0, size }, function(k, each)
        local digit = range.digit(key_of(each, part, start + k), lost)
        return A.assign(bins[k], A.cast(digit, "uint32"))
      end)
      add(block, A.unroll(loop("k", "int32", { 0, size }, function(k, each) fill(each, start + k, bins[k]) end), 4))
    end)
  end
end

local function count_bins(each_element, counts, bin_count)
  return {
    loop("bin", "int32", { 0, bin_count }, function(bin) return A.assign(counts[bin], 0) end),
    each_element(function(each, _, bin) add(each, A.update(counts[bin], "+", 1)) end),
  }
end

--- Moves each element to the next place for its bin.
local function move_elements(each_element, part, places, to)
  return each_element(function(each, i, bin)
    local next_place = let(each, "next_place", places + bin)
    local place = let(each, "place", next_place[0])
    add(each, A.assign(next_place[0], place + 1), A.assign(to.written[place], part.values[i]))
    add(each, prefetch(to.written + place + LINE_BYTES // part.key.size))
    if not to.indices then return end
    add(each, A.assign(to.indices[place], part.index_of(i)), prefetch(to.indices + place + LINE_BYTES // 4))
  end)
end

--- Splits a part. `push(limit)` gives the statements that note where a new part ends; the last comes first.
local function split(body, part, range, room, to, push)
  local bin_bits =
    let(body, "bin_bits", A.clamp(64 - FILL_BITS - A.cast(A.clz(part.count), "int32"), FEWEST_BIN_BITS, BIN_BITS))
  local each_element, places = binning(body, part, range, bin_bits, room.bins), room.places
  local bin_count, total = let(body, "bin_count", 1 << bin_bits), declare(body, "total", "int64")
  add(body, count_bins(each_element, places, bin_count))
  add_loop(body, "bin", "int32", { 0, bin_count }, function(bin, each)
    local count = let(each, "count", places[bin])
    add(each, A.assign(places[bin], total), A.update(total, "+", count))
  end)
  add(body, push(total))
  local start = let(body, "run_start", total)
  add_loop(body, "bin", "int32", { bin_count - 1, -1, -1 }, function(bin, each)
    local is_too_long = A.land(A.gt(total - places[bin], RUN), A.lt(start, total), A.lt(places[bin], start))
    add(each, A.when(is_too_long, { A.assign(total, start), push(total) }), A.assign(start, places[bin]))
  end)
  add(body, move_elements(each_element, part, places, to))
end

--- Writes a part to the result in its final order, if it is a leaf or its keys are equal.
local function finish(body, part, range, room, out)
  local gives_indices, ordering = room.held == nil, {}
  local count = let(ordering, "leaf_count", A.cast(part.count, "int32"))
  if room.held then
    add_loop(ordering, "i", "int32", { 0, count }, function(i) return A.assign(room.held[i], part.values[i]) end)
  end
  leaf.order(ordering, part.key, room, range, count)
  local function write(values, position)
    return loop(
      "i",
      "int64",
      { 0, part.count },
      function(i) return A.assign(out[i], gives_indices and part.index_of(position(i)) + 1 or values[position(i)]) end
    )
  end
  add(ordering, write(room.held, function(i) return room.order[i] end))
  add(body, A.when(A.eq(range.bits, 0), write(part.values, function(i) return i end), ordering))
end

local SHARED_PARAMETERS <const> =
  "rooms: uint8*, ends: int64*, pieces: int64, share: int64, length: int64, flip: %s, %s"

--- A work-item sorts its share of the rows. With `pieces`, it sorts one piece of a row whose first split is made, which
--- ends where `ends` says. The parts that wait are a stack of their ends and sides, which follows the rooms.
local sorting_kernel = draft.cached(function(key, index_type)
  local form = "rows: int64, " .. SHARED_PARAMETERS
  local p, body, id = draft.parameters(form, key.word, parts.buffer_parameters(key, index_type)), {}, A.get_global_id(0)
  local take = allotting(body, p)
  local room = leaf.room(key, take) --[[@as table]]
  room.places, room.bins = take("places", "int64", BINS), take("bins", "uint32", BLOCK)
  room.held = not index_type and take("held", key.type, leaf.LONGEST) or nil
  local is_whole, pieces = A.eq(p.pieces, 0), A.max(p.pieces, 1)
  local first_row = let(body, "first_row", id // pieces * p.share)
  local in_room = let(body, "in_room", id // pieces * p.length)
  local origin = let(body, "first", A.select(A.gt(id % pieces, 0), p.ends[id - 1], 0))
  local limit = let(body, "limit", A.select(is_whole, p.length, p.ends[id]))
  local stacks = A.cast(p.rooms + A.get_global_size(0) * ROOM_BYTES, "int64*")
  local waiting = let(body, "waiting", stacks + ((in_room + origin) * 2 // RUN + id * SPARE_WAITING))
  add_loop(body, "row", "int64", { first_row, A.min(first_row + p.share, p.rows) }, function(row, each)
    local first, top, step = let(each, "first", origin), let(each, "top", A.constant(1, "int64")), {}
    add(each, A.assign(waiting[0], limit << 2 | A.select(is_whole, IN_X, IN_B)))
    add(step, A.update(top, "-", 1))
    local side, count = let(step, "side", waiting[top] & 3), let(step, "count", (waiting[top] >> 2) - first)
    local in_row = let(step, "in_row", row * p.length + first)
    local part = new_part(key, p, side_at(step, p, side, in_row, in_room + first), side, first, count)
    local range, splitting, finishing = range_of(step, key, find_extremes(step, part, room.keys)), {}, {}
    local other = let(splitting, "other", A.select(A.eq(side, IN_B), IN_A, IN_B))
    local function push(size) return { A.assign(waiting[top], first + size << 2 | other), A.update(top, "+", 1) } end
    split(splitting, part, range, room, side_at(splitting, p, other, in_row, in_room + first), push)
    finish(finishing, part, range, room, let(finishing, "out", (p.result or p.a) + in_row))
    add(finishing, A.update(first, "+", count))
    add(step, A.when(A.land(A.gt(count, leaf.LONGEST), A.gt(range.bits, 0)), splitting, finishing))
    add(each, A.while_loop(A.lt(first, limit), step))
  end)
  return draft.kernel("sort_parts", p, body)
end)

--- One kernel takes all the steps of a first split, since compiling is slow. In step 0 a work-item finds the extremes
--- of its share of a row, in 1 it counts the bins, and in 2 it moves the elements, and ends its piece at a bin's edge.
local splitting_kernel = draft.cached(function(key, index_type)
  local form = "step: int32, " .. SHARED_PARAMETERS
  local p, body, id = draft.parameters(form, key.word, parts.buffer_parameters(key, index_type)), {}, A.get_global_id(0)
  local take, piece = allotting(body, p), let(body, "piece", id % p.pieces)
  local room = { extremes = take("extremes", key.word, 4), counts = take("counts", "int64", BINS) }
  local places, bins = take("places", "int64", BINS), take("bins", "uint32", BLOCK)
  local function of_piece(array, other) return array + (other - piece) * (ROOM_BYTES // mk.sizeof(A.type(array[0]))) end
  local start, first = let(body, "start", id // p.pieces * p.length), let(body, "first", piece * p.share)
  local count = let(body, "count", A.clamp(p.length - first, 0, p.share))
  local in_x, survey = A.constant(IN_X, "int32"), {}
  local part = new_part(key, p, side_at(body, p, in_x, start + first, start + first), in_x, first, count)
  for k, extreme in ipairs(find_extremes(survey, part, leaf.room(key, take).keys)) do
    add(survey, A.assign(room.extremes[k - 1], extreme))
  end
  add(body, A.when(A.eq(p.step, 0), { survey, A.ret() }))

  local extremes = new_extremes(body, key)
  add_loop(body, "other", "int64", { 0, p.pieces }, function(other, each)
    widen(each, extremes, function(k) return of_piece(room.extremes, other)[k - 1] end)
  end)
  local each_element = binning(body, part, range_of(body, key, extremes), BIN_BITS, bins)
  add(body, A.when(A.eq(p.step, 1), { count_bins(each_element, room.counts, BINS), A.ret() }))

  local total = declare(body, "total", "int64")
  add_loop(body, "bin", "int32", { 0, BINS }, function(bin, each)
    local is_short = let(each, "is_short", A.lt(total, first + p.share))
    add_loop(each, "other", "int64", { 0, p.pieces }, function(other, sum)
      add(sum, A.when(A.eq(other, piece), A.assign(places[bin], total)))
      add(sum, A.update(total, "+", of_piece(room.counts, other)[bin]))
    end)
    add(each, A.when(is_short, A.assign(p.ends[id], total)))
  end)
  add(body, move_elements(each_element, part, places, side_at(body, p, A.constant(IN_B, "int32"), start, start)))
  return draft.kernel("sort_split", p, body)
end)

---@param job moonkern.sort_job
---@return moonkern.sorter
return function(job)
  local key, rows, length, flip, device = job.key, job.rows, job.length, job.flip, job.device
  local cores = job.info.compute_units
  local share = max(divide_up(rows, cores * SHARES_PER_CORE), LEAST_SHARE // 4 // length)
  local items = divide_up(rows, share)
  if length <= ranking.LONGEST then
    local kernel, space = ranking.kernel(key, job.gives_indices), axis.groups(items, 1)
    return function(x, out) kernel:launch(space, x, out, rows, share, length, flip) end
  end

  local index_type = job.gives_indices and (length <= 1 << 32 and "uint32" or "int64") or nil
  local pieces, splitter, spare_count = 0, nil, items * length
  if rows < cores and length >= 2 * LEAST_SHARE then
    pieces, splitter =
      min(length // LEAST_SHARE, divide_up(cores * SHARES_PER_CORE, rows)), splitting_kernel(key, index_type)
    share, items, spare_count = 1, rows * pieces, rows * length
  end
  local kernel, space = sorting_kernel(key, index_type), axis.groups(items, 1)
  local room_bytes = items * ROOM_BYTES + (spare_count * 2 // RUN + items * SPARE_WAITING) * 8
  local buffers_for = parts.buffers(job, length > leaf.LONGEST and spare_count or 0, index_type)
  local no_ends = mk.empty(0, "int64", device)
  return function(x, out)
    local rooms <close> = mk.empty(room_bytes, "uint8", device)
    if length <= leaf.LONGEST then
      kernel:launch(space, rows, rooms, no_ends, pieces, share, length, flip, buffers_for(x, out))
      return
    end
    local keep <close> = arguments.temporaries()
    local ends, buffers = splitter and keep(mk.empty(items, "int64", device)) or no_ends, { buffers_for(x, out, keep) }
    if splitter then
      local span = divide_up(length, pieces)
      for step = 0, 2 do
        splitter:launch(space, step, rooms, ends, pieces, span, length, flip, table.unpack(buffers))
      end
    end
    kernel:launch(space, rows, rooms, ends, pieces, share, length, flip, table.unpack(buffers))
  end
end
