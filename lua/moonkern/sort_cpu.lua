--- Sorting on CPUs. Short rows are ranked by counting, which vectorises and never mispredicts. Longer ones take a radix
--- sort, a byte at a time from the low end: by one work-item each if there are enough rows, else by all together.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"
local parts = require "moonkern.sort_parts"

local A, add, declare, let, loop, DIGITS = mk.ast, draft.add, draft.declare, draft.let, draft.loop, parts.DIGITS
local add_loop, divide_up, max, min = draft.add_loop, axis.divide_up, math.max, math.min

local LONGEST_RANKED <const> = 80
local LEAST_SHARE <const> = 1 << 15 -- elements that repay waking a thread
local SHARES_PER_CORE <const> = 4

--- Adds a loop over this work-item's share of the rows. `fill` gets a body and the row's offset.
local function each_row(body, p, fill)
  local first = A.get_global_id(0) * p.share
  local share = { first, A.min(first + p.share, p.rows) }
  add_loop(body, "row", "int64", share, function(row, each) fill(each, let(each, "start", row * p.length)) end)
end

local ranking_kernel = draft.cached(function(key, gives_indices)
  local form = "x: const %s*, out: %s*, rows: int64, share: int64, length: int32, flip: %s"
  local p, body, keys = draft.parameters(form, key.type, gives_indices and "int64" or key.type, key.word), {}, {}
  -- Vector units compare signed numbers, and like to count in lanes of the same width.
  local lane = key.word:sub(2)
  local sign = A.constant(1 << 8 * mk.sizeof(lane) - 1, key.word)
  for w = 1, key.words do
    keys[w] = declare(body, "keys", "%s[%d]", lane, LONGEST_RANKED)
  end
  each_row(body, p, function(row, start)
    add_loop(row, "i", "int32", { 0, p.length }, function(i, each)
      for w, word in ipairs(key.of(each, let(each, "value", p.x[start + i]), p.flip)) do
        add(each, A.assign(keys[w][i], A.cast(word ~ sign, lane)))
      end
    end)
    add_loop(row, "i", "int32", { 0, p.length }, function(i, each)
      local rank, mine = let(each, "rank", A.constant(0, lane)), {}
      for w = 1, key.words do
        mine[w] = let(each, "mine", keys[w][i])
      end
      add_loop(each, "j", "int32", { 0, p.length }, function(j, pair)
        local other = { keys[1][j], keys[2] and keys[2][j] }
        local is_before = parts.precedes(other, mine) | A.lt(j, i) & A.lnot(parts.precedes(mine, other))
        add(pair, A.update(rank, "+", A.cast(is_before, lane)))
      end)
      add(each, A.assign(p.out[start + rank], gives_indices and i + 1 or p.x[start + i]))
    end)
  end)
  return draft.kernel("sort_ranks", p, body)
end)

--- Adds the statements that find which bytes differ between the keys of `x[first]` to `x[limit - 1]` and `x[0]`.
local function find_varying(body, key, x, first, limit, flip)
  local model, differences = key.of(body, let(body, "model", x[0]), flip), {}
  for w = 1, key.words do
    differences[w] = declare(body, "difference", key.word)
  end
  add_loop(body, "i", "int64", { first, limit }, function(i, each)
    for w, word in ipairs(key.of(each, let(each, "value", x[i]), flip)) do
      add(each, A.update(differences[w], "|", word ~ model[w]))
    end
  end)
  local varying = declare(body, "varying", "int32")
  for pass = 0, key.passes - 1 do
    add(body, A.when(A.ne(parts.digit(differences, pass), 0), A.update(varying, "|", 1 << pass)))
  end
  return varying
end

--- A loop over elements of a pass's source. `fill` gets the position, the element and its digit.
local function each_digit(key, p, route, pass, bounds, fill)
  return loop("i", "int64", bounds, function(i, body)
    local value = let(body, "value", route.from[i])
    fill(body, i, value, let(body, "digit", parts.digit(key.of(body, value, p.flip), pass)))
  end)
end

local function count_digits(key, p, route, pass, bounds, counts)
  return each_digit(
    key,
    p,
    route,
    pass,
    bounds,
    function(body, _, _, digit) add(body, A.update(counts[digit], "+", 1)) end
  )
end

--- Moves each element to the next place for its digit. The last pass of an argsort moves only its index, to `result`.
local function move_elements(key, p, route, pass, bounds, places, result)
  local function move(store)
    return each_digit(key, p, route, pass, bounds, function(body, i, value, digit)
      local place = let(body, "place", places[digit])
      add(body, A.assign(places[digit], place + 1))
      store(body, place, value, result and A.select(route.is_first, i, A.cast(route.from_indices[i], "int64")))
    end)
  end
  local onward = move(
    function(body, place, value, index)
      add(body, A.assign(route.to[place], value), index and A.assign(route.to_indices[place], index) or {})
    end
  )
  if not result then return onward end
  return A.when(
    route.is_last,
    move(function(body, place, _, index) add(body, A.assign(result[place], index + 1)) end),
    onward
  )
end

--- The buffers from an offset on: `start` in the operand and the result, and `room` in the others.
local function buffers_at(body, p, start, room)
  local moved = { x = let(body, "row_x", p.x + start), b = p.b + room, a = p.a + (p.result and room or start) }
  if p.result then
    moved.a_indices, moved.b_indices, moved.result = p.a_indices + room, p.b_indices + room, p.result + start
  end
  return moved
end

local whole_rows_kernel = draft.cached(function(key, index_type)
  local form = "rows: int64, share: int64, length: int64, flip: %s, %s"
  local p, body = draft.parameters(form, key.word, parts.buffer_parameters(key, index_type)), {}
  each_row(body, p, function(row, start)
    local buffers = buffers_at(row, p, start, A.get_global_id(0) * p.length)
    local varying = find_varying(row, key, buffers.x, 0, p.length, p.flip)
    add_loop(row, "pass", "int32", { 0, key.passes }, function(pass, each)
      local route = parts.route(each, varying, pass, buffers)
      add(each, A.when(A.lnot(route.is_needed), A.continue_loop()))
      local places, total = declare(each, "places", "int64[%d]", DIGITS), declare(each, "total", "int64")
      add(each, count_digits(key, p, route, pass, { 0, p.length }, places))
      add_loop(each, "digit", "int32", { 0, DIGITS }, function(digit, sum)
        local count = let(sum, "count", places[digit])
        add(sum, A.assign(places[digit], total), A.update(total, "+", count))
      end)
      add(each, move_elements(key, p, route, pass, { 0, p.length }, places, buffers.result))
    end)
  end)
  return draft.kernel("sort_rows", p, body)
end)

--- One kernel takes all the steps, since compiling is slow. Step 0 finds the bytes that vary; then each pass has a step
--- that counts each piece's digits, and one that moves its elements.
local shared_rows_kernel = draft.cached(function(key, index_type)
  local form = "step: int32, varying: int32*, counts: int64*, pieces: int64, share: int64, length: int64, flip: %s, %s"
  local p, body = draft.parameters(form, key.word, parts.buffer_parameters(key, index_type)), {}
  local piece, row = let(body, "piece", A.get_global_id(0) % p.pieces), let(body, "row", A.get_global_id(0) // p.pieces)
  local buffers = buffers_at(body, p, row * p.length, row * p.length)
  local bounds = { let(body, "first", piece * p.share), let(body, "limit", A.min((piece + 1) * p.share, p.length)) }
  local survey = {}
  add(survey, A.atomic_or(p.varying[0], find_varying(survey, key, buffers.x, bounds[1], bounds[2], p.flip)), A.ret())
  add(body, A.when(A.eq(p.step, 0), survey))

  local pass = let(body, "pass", p.step - 1 >> 1)
  local route = parts.route(body, p.varying[0], pass, buffers)
  add(body, A.when(A.lnot(route.is_needed), A.ret()))
  local places, total = declare(body, "places", "int64[%d]", DIGITS), declare(body, "total", "int64")
  local counts = let(body, "row_counts", p.counts + row * p.pieces * DIGITS)
  local counting, own = { count_digits(key, p, route, pass, bounds, places) }, counts + piece * DIGITS
  add_loop(counting, "digit", "int32", { 0, DIGITS }, function(digit) return A.assign(own[digit], places[digit]) end)
  add(body, A.when(A.eq(p.step & 1, 1), { counting, A.ret() }))
  add_loop(body, "digit", "int32", { 0, DIGITS }, function(digit, each)
    add_loop(each, "other", "int64", { 0, p.pieces }, function(other, sum)
      add(sum, A.when(A.eq(other, piece), A.assign(places[digit], total)))
      add(sum, A.update(total, "+", counts[other * DIGITS + digit]))
    end)
  end)
  add(body, move_elements(key, p, route, pass, bounds, places, buffers.result))
  return draft.kernel("sort_pieces", p, body)
end)

---@param job moonkern.sort_job
local function sort(job)
  local key, rows, length, cores = job.key, job.rows, job.length, job.info.compute_units
  local index_type = job.gives_indices and (length <= 1 << 32 and "uint32" or "int64") or nil
  local share = max(divide_up(rows, cores * SHARES_PER_CORE), LEAST_SHARE // 4 // length)
  local items = divide_up(rows, share)
  local space = axis.groups(items, 1)
  local keep <close> = arguments.temporaries()
  if length <= LONGEST_RANKED then
    ranking_kernel(key, job.gives_indices):launch(space, job.x, job.out, rows, share, length, job.flip)
  elseif rows >= cores or length < 2 * LEAST_SHARE then
    local kernel = whole_rows_kernel(key, index_type)
    kernel:launch(space, rows, share, length, job.flip, parts.buffers(job, items * length, index_type, keep))
  else
    local pieces = min(length // LEAST_SHARE, divide_up(cores * SHARES_PER_CORE, rows))
    local buffers = { parts.buffers(job, rows * length, index_type, keep) }
    local varying <close> = mk.zeros(1, "int32", job.x:device())
    local counts <close> = mk.empty(rows * pieces * DIGITS, "int64", job.x:device())
    local kernel = shared_rows_kernel(key, index_type)
    space, share = axis.groups(rows * pieces, 1), divide_up(length, pieces)
    for step = 0, 2 * key.passes do
      kernel:launch(space, step, varying, counts, pieces, share, length, job.flip, table.unpack(buffers))
    end
  end
end

return sort
