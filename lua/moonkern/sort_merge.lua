--- Merge sorts for GPUs, which need nothing but barriers. A group sorts a tile in local memory: several short rows, or
--- one run of a long one. Runs are then merged in pairs, a launch for each doubling. A work-item finds where its part
--- of a merge starts by bisection, as in Odeh, Green, Mwassi, Shmueli and Birk's "Merge Path".
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"

local A, add, declare, let, unrolled = mk.ast, draft.add, draft.declare, draft.let, draft.unrolled
local add_loop, add_unrolled, divide_up, precedes = draft.add_loop, draft.add_unrolled, axis.divide_up, parts.precedes

local EACH <const> = 8 -- elements for a work-item, or twice that where groups must be small
local SMALL_GROUP <const> = 128
local LARGEST_TILE <const> = 4096

local merge = {}

--- Adds a search for how many of the first `count` results come from the left run. Ties go to the left.
---@param left_count moonkern.node
---@param right_count moonkern.node
---@param left fun(body: table, at: moonkern.node): moonkern.node[] a key
---@param right fun(body: table, at: moonkern.node): moonkern.node[]
---@return moonkern.node
local function split(body, count, left_count, right_count, left, right)
  local low, high = let(body, "low", A.max(count - right_count, 0)), let(body, "high", A.min(count, left_count))
  local step = {}
  local middle = let(step, "middle", low + high >> 1)
  local is_too_many = precedes(right(step, count - 1 - middle), left(step, middle))
  add(step, A.when(is_too_many, A.assign(high, middle), A.assign(low, middle + 1)))
  add(body, A.while_loop(A.lt(low, high), step))
  return low
end

local function each_of(list, transform)
  local results = {}
  for k, item in ipairs(list) do
    results[k] = transform(item, k)
  end
  return results
end

--- A gap after every 32 keeps work-items that lie EACH apart in different banks.
local function spaced(slot) return slot + (slot >> 5) end

--- A tile has a power of two of slots, `1 << shift`, for each row. Spare slots hold the highest key, and stay last
--- because the sort is stable. Only keys and their first slots move; elements are fetched at the end.
local tile_kernel = draft.cached(function(key, gives_indices, group, held)
  local form = "x: const %s*, out: %s*, rows: int64, length: int64, runs: int64, shift: int32, flip: %s"
  local p, body = draft.parameters(form, key.type, gives_indices and "int64" or key.type, key.word), {}
  local size, shift = group * held, p.shift & 15
  -- Columns of a record: the key's words, then its origin.
  local shared, own = {}, {}
  for w = 1, key.words + 1 do
    local name = w <= key.words and "keys" or "origins"
    shared[w] = declare(body, name, "local %s[%d]", w <= key.words and key.word or "uint16", spaced(size) + 2)
    own[w] = declare(body, "own_" .. name, "%s[%d]", w <= key.words and key.word or "int32", held)
  end
  local origins = shared[#shared]
  local function key_in(columns, at) return { columns[1][at], key.words == 2 and columns[2][at] or nil } end

  local item, slots = let(body, "item", A.get_local_id(0)), let(body, "slots", 1 << shift)
  local first_row = let(body, "first_row", A.get_group_id(0) // p.runs * (size >> shift))
  local run_start = let(body, "run_start", A.get_group_id(0) % p.runs * size)
  local start = let(body, "start", first_row * p.length + run_start)
  local count = let(body, "count", A.cast(A.min(p.length - run_start, slots), "int32"))
  local row_count = let(body, "row_count", A.cast(A.min(p.rows - first_row, size), "int32"))
  --- `fill` gets a slot, whether it holds an element, the offset of its row and its position in that.
  local function each_slot(fill)
    return unrolled(held, function(k, each)
      local slot = let(each, "slot", k * group + item)
      local row, at = let(each, "row", slot >> shift), let(each, "at", slot & slots - 1)
      fill(each, spaced(slot), A.land(A.lt(at, count), A.lt(row, row_count)), start + row * count, at)
    end)
  end

  add(
    body,
    each_slot(function(each, slot, is_used, row, at)
      local value = let(each, "value", A.select(is_used, p.x[row + at], key.last(p.flip)))
      add(each, each_of(key.of(each, value, p.flip), function(word, w) return A.assign(shared[w][slot], word) end))
    end),
    A.barrier()
  )
  local mine = let(body, "mine", item * held)
  add_unrolled(body, held, function(k, each)
    for w, column in ipairs(own) do
      add(each, A.assign(column[k], w < #own and shared[w][spaced(mine) + k] or mine + k & slots - 1))
    end
  end)

  -- Exchanging only neighbours keeps equal keys in order.
  for round = 0, held - 1 do
    for k = round % 2, held - 2, 2 do
      local exchange = {}
      for _, column in ipairs(own) do
        local kept = let(exchange, "kept", column[k])
        add(exchange, A.assign(column[k], column[k + 1]), A.assign(column[k + 1], kept))
      end
      add(body, A.when(A.ne(k + 1 & slots - 1, 0) & precedes(key_in(own, k + 1), key_in(own, k)), exchange))
    end
  end

  local function publish(first_column)
    return {
      A.barrier(),
      unrolled(held, function(k, each)
        for w = first_column, #own do
          add(each, A.assign(shared[w][spaced(mine) + k], own[w][k]))
        end
      end),
      A.barrier(),
    }
  end
  local width, round = let(body, "width", A.constant(held, "int32")), publish(1)
  local pair = let(round, "pair", mine & -2 * width)
  local middle, limit = let(round, "right_start", pair + width), let(round, "limit", pair + 2 * width)
  local function run_from(first)
    return function(_, at) return key_in(shared, spaced(first + at)) end
  end
  local left = let(round, "left", pair + split(round, mine - pair, width, width, run_from(pair), run_from(middle)))
  local right = let(round, "right", middle + mine - left)
  local left_key = each_of(key_in(shared, spaced(left)), function(word) return let(round, "left_key", word) end)
  local right_key = each_of(key_in(shared, spaced(right)), function(word) return let(round, "right_key", word) end)
  add_unrolled(round, held, function(k, each)
    local is_right = let(each, "is_right", A.lt(right, limit) & (A.ge(left, middle) | precedes(right_key, left_key)))
    local taken = let(each, "taken", A.select(is_right, right, left))
    add(each, A.assign(own[#own][k], origins[spaced(taken)]))
    for w, word in ipairs(key_in(shared, spaced(taken + 1))) do
      local following = let(each, "following", word)
      add(each, A.assign(own[w][k], A.select(is_right, right_key[w], left_key[w])))
      add(each, A.when(is_right, A.assign(right_key[w], following), A.assign(left_key[w], following)))
    end
    add(each, A.when(is_right, A.update(right, "+", 1), A.update(left, "+", 1)))
  end)
  add(round, A.update(width, "*", 2))
  add(body, A.while_loop(A.lt(width, slots), round), publish(#own))

  add(
    body,
    each_slot(function(each, slot, is_used, row, at)
      local result = gives_indices and run_start + origins[slot] + 1 or p.x[row + origins[slot]]
      add(each, A.when(is_used, A.assign(p.out[row + at], result)))
    end)
  )
  return draft.kernel("sort_tiles", p, body)
end)

--- Merges neighbouring runs of `width`. Those of an argsort hold indices into `x`.
local runs_kernel = draft.cached(function(key, gives_indices)
  local type = gives_indices and "int64" or key.type
  local form = "x: const %s*, from: const %s*, to: %s*, length: int64, width: int64, flip: %s"
  local p, body = draft.parameters(form, key.type, type, type, key.word), {}
  local start, mine = let(body, "start", A.get_global_id(1) * p.length), let(body, "mine", A.get_global_id(0) * EACH)
  local pair = let(body, "pair", mine & -2 * p.width)
  local middle = let(body, "right_start", A.min(pair + p.width, p.length))
  local limit = let(body, "limit", A.min(middle + p.width, p.length))
  local function key_at(each, at)
    local held = p.from[start + at]
    return key.of(each, let(each, "value", gives_indices and p.x[start + held - 1] or held), p.flip)
  end
  local function run_from(first)
    return function(each, at) return key_at(each, first + at) end
  end
  local taken = split(body, mine - pair, middle - pair, limit - middle, run_from(pair), run_from(middle))
  local left = let(body, "left", pair + taken)
  local right = let(body, "right", middle + mine - left)
  add_loop(body, "i", "int64", { mine, A.min(mine + EACH, limit) }, function(i, each)
    local is_right, both = let(each, "is_right", A.ge(left, middle)), {}
    add(both, A.assign(is_right, precedes(key_at(both, right), key_at(both, left))))
    add(each, A.when(A.land(A.lt(left, middle), A.lt(right, limit)), both))
    add(each, A.assign(p.to[start + i], p.from[start + A.select(is_right, right, left)]))
    add(each, A.when(is_right, A.update(right, "+", 1), A.update(left, "+", 1)))
  end)
  return draft.kernel("sort_merge", p, body)
end)

--- OpenCL's drivers, NVIDIA's too, may hold a kernel to groups of 256.
---@param info moonkern.device_info
---@return integer
local function largest_group(info) return math.min(info.backend == "cuda" and 512 or 256, info.largest_group) end

--- The most elements that one group can sort.
---@param job moonkern.sort_job
---@return integer
function merge.largest_tile(job)
  local record = mk.sizeof(job.key.word) * job.key.words + 2
  local size, room = LARGEST_TILE, math.min(job.info.local_memory, 48 << 10)
  while size > 2 * EACH * largest_group(job.info) or (spaced(size) + 8) * record > room do
    size = size // 2
  end
  return size
end

---@param job moonkern.sort_job
---@return moonkern.sorter
function merge.plan(job)
  local rows, length, size = job.rows, job.length, merge.largest_tile(job)
  if length <= SMALL_GROUP * EACH then size = math.min(size, SMALL_GROUP * EACH) end
  local shift, runs = 64 - mk.clz(math.min(length, size) - 1), divide_up(length, size)
  local doublings, group = 64 - mk.clz(runs - 1), math.min(size // EACH, largest_group(job.info))
  local space = axis.groups(divide_up(rows, size >> shift) * runs, group)
  local sort_tiles = tile_kernel(job.key, job.gives_indices, group, size // group)
  return function(x, out)
    local spare <close> = runs > 1 and mk.empty(rows * length, out:dtype(), job.device) or nil --[[@as moonkern.array]]
    local from, to = out, spare
    if doublings % 2 == 1 then
      from, to = to, from
    end
    sort_tiles:launch(space, x, from, rows, length, runs, shift, job.flip)
    for doubling = 0, doublings - 1 do
      local kernel = runs_kernel(job.key, job.gives_indices)
      kernel:launch({ divide_up(length, EACH), rows }, x, from, to, length, size << doubling, job.flip)
      from, to = to, from
    end
  end
end

return merge
