--- A triangular solve of one vector on a GPU, in one launch. A group takes a block of unknowns by a ticket. It takes
--- each earlier block out of them as soon as that is published, having loaded its tile of the matrix while it waited.
--- Only its own diagonal block is then left, for which every later group waits. So it inverts that beforehand, and
--- substitutes only if the inverse would cost accuracy. Steps count the unknowns in the order in which they are solved.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local handoff = require "moonkern.handoff"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local reals = require "moonkern.blas.reals"
local stored = require "moonkern.blas.stored"

local A, add, add_loop, declare, let = mk.ast, draft.add, draft.add_loop, draft.declare, draft.let
local joined, list = reals.joined, reals.list

local SIDE <const> = 16 -- of the square of threads
local PANEL <const> = 8 -- unknowns between two barriers of a substitution
local MOST_TILE_BYTES <const> = 288 -- in a thread's registers
local LINE_BYTES <const> = 128
local FIRST_TILES <const> = 3 -- that the cache fetches while a block is inverted
local FIRST_INVERTED <const> = 4 -- earlier blocks are solved before an inverse would be ready
local WORST_CONDITION <const> = 16 -- Skeel's, by which an inverse multiplies the bound on the error

--- What the parts of a kernel share. A thread has the elements of a tile at row `down + u * SIDE` and column
--- `across + v * SIDE`, with neighbouring threads on neighbours in memory. The first `size` also have an unknown.
---@class moonkern.solve_block
---@field p table the parameters
---@field precision moonkern.precision
---@field size integer unknowns in a block
---@field count integer values of u, and of v
---@field by_rows boolean
---@field direction integer of the unknowns' places in `x`
---@field is_band boolean
---@field prefetches boolean
---@field thread moonkern.node
---@field down moonkern.node
---@field across moonkern.node
---@field first moonkern.node the step of the block's first unknown
---@field rows moonkern.node how many of its unknowns there are
---@field panels moonkern.node the diagonal block by panels of columns, with the reciprocals of the diagonal
---@field scales moonkern.node that go with those reciprocals
---@field tops moonkern.node
---@field known moonkern.node two vectors that all threads read
---@field partials moonkern.node

---@param b moonkern.solve_block
local function unknown(b, step) return b.direction == 1 and step or b.p.bottom - 1 - step end

--- Where an unknown is published.
---@param b moonkern.solve_block
local function mailbox(b, step) return b.p.status + (1 + step * (b.precision.size // 4)) end

--- Whether an element is in the band; nil if all are.
---@param b moonkern.solve_block
local function is_near(b, distance) return b.is_band and A.le(distance, b.p.reach) or nil end

--- The start of the first block on which this one depends.
---@param b moonkern.solve_block
local function first_needed(b) return b.is_band and A.quot(A.max(b.first - b.p.reach, 0), b.size) * b.size or 0 end

local function both(first, second) return first and second and A.land(first, second) or first or second end

local function guarded(condition, statements) return condition and A.when(condition, statements) or statements end

--- A variable for each row of a thread's part of a tile.
---@param b moonkern.solve_block
local function new_sums(body, b)
  return list(b.count, function() return declare(body, "sum", b.precision.wide) end)
end

--- A pointer to the element in a row and a column, both as steps. A line past the end is the last one.
---@param b moonkern.solve_block
local function locate(body, b, row, column)
  local line = let(body, "line", unknown(b, A.min(b.by_rows and row or column, b.p.bottom - 1)))
  return let(body, "place", stored.row(b.p, line) + unknown(b, b.by_rows and column or row))
end

--- Adds `visit(element, u, v)` for the tile that links the block to the one from step `start` on.
---@param b moonkern.solve_block
local function each_element(body, b, start, visit)
  for line = 0, b.count - 1 do
    local row, column = b.first + b.down, start + b.across
    local place = locate(body, b, b.by_rows and row + line * SIDE or row, b.by_rows and column or column + line * SIDE)
    for at = 0, b.count - 1 do
      local element = stored.value(b.precision, place[at * SIDE * b.direction], b.p.sign)
      add(body, visit(element, b.by_rows and line or at, b.by_rows and at or line))
    end
  end
end

--- Asks the cache for that tile. Each thread takes half of a line.
---@param b moonkern.solve_block
local function prefetch(b, start)
  local body, half = {}, b.size // 2
  local line, along = b.thread >> 1, (b.thread & 1) * half
  local place = locate(body, b, b.first + (b.by_rows and line or along), start + (b.by_rows and along or line))
  for at = 0, half - 1, LINE_BYTES // mk.sizeof(b.precision.type) do
    add(body, host.prefetch(place + at * b.direction))
  end
  return A.when(A.land(A.lt(start, b.first), A.lt(line, b.size)), body)
end

--- Adds up the threads' sums along each row of the tile. Gives the row's total, in the threads that have an unknown.
---@param b moonkern.solve_block
local function total_rows(body, b, sums)
  for u, sum in ipairs(sums) do
    add(body, A.assign(b.partials[b.down + (u - 1) * SIDE][b.across], sum))
  end
  local function total(from, length)
    if length == 1 then return b.partials[b.thread][from] end
    return total(from, length // 2) + total(from + length // 2, length // 2)
  end
  add(body, A.barrier())
  local result = declare(body, "total", b.precision.wide)
  add(body, A.when(A.lt(b.thread, b.size), A.assign(result, total(0, SIDE))))
  return result
end

local function count_panel_rows(size) return size // PANEL * (size + PANEL) // 2 end

--- A panel holds only the rows from its own top down.
---@param b moonkern.solve_block
local function panel_row(b, panel, row) return panel * b.size - (panel * (panel + 1) >> 1) * PANEL + row end

--- The real places, in a local array of vectors that starts with the part, of a value's parts.
---@param b moonkern.solve_block
local function reals_at(b, vectors, index)
  return list(
    b.precision.parts,
    function(part) return A.cast(A.address(vectors[part][0]), ("local %s*"):format(b.precision.real))[index] end
  )
end

---@param b moonkern.solve_block
local function entry_at(b, row, column)
  return reals_at(b, b.panels, panel_row(b, column // PANEL, row) * PANEL + column % PANEL)
end

---@param b moonkern.solve_block
local function rescaled(b, value, row) return joined(reals.times({ b.scales[row] }, reals.split(value))) end

local function split(places, value)
  return places[2] and { A.assign(places[1], value.re), A.assign(places[2], value.im) } or A.assign(places[1], value)
end

local function magnitude(b, value) return A.cast(A.call("abs", value), b.precision.wide) end

--- Fills the panels. What is not part of the matrix counts as in the identity. Gives sums of the rows' magnitudes.
---@param b moonkern.solve_block
local function load_diagonal(body, b)
  local loads, stores, sums, one = {}, {}, new_sums(body, b), A.constant(1, b.precision.wide)
  each_element(loads, b, b.first, function(element, u, v)
    if v > u then return {} end
    local row, column = b.down + u * SIDE, b.across + v * SIDE
    local value, is_used = declare(body, "entry", b.precision.wide), both(A.lt(row, b.rows), is_near(b, row - column))
    if u == v then
      is_used = A.land(is_used, A.ge(row, column + A.cast(b.p.is_unit, "int32")))
      add(body, A.when(A.eq(row, column), A.assign(value, one)))
    end
    add(stores, A.update(sums[u + 1], "+", magnitude(b, value)))
    if u == v then
      local inverting = {}
      local reciprocal, scale = reals.reciprocal(inverting, value)
      add(inverting, A.assign(value, reciprocal), A.assign(b.scales[row], scale))
      add(stores, A.when(A.eq(row, column), inverting))
    end
    add(stores, guarded(u == v and A.ge(row, column & -PANEL) or nil, split(entry_at(b, row, column), value)))
    return A.when(is_used, A.assign(value, element))
  end)
  add(body, loads, stores)
  return sums
end

--- Turns the identity, `inverse[u][v]` for v up to u, into the diagonal block's inverse, by one row at a time.
---@param b moonkern.solve_block
local function invert(body, b, inverse)
  for w = 1, b.count do
    add(body, A.when(A.eq(b.down, b.across), A.assign(inverse[w][w], 1)))
  end
  for w = 1, b.count do
    add_loop(body, "turn", "int32", { 0, SIDE }, function(turn, each)
      local pivot, finishing = let(each, "pivot", turn + (w - 1) * SIDE), {}
      local places = list(w, function(v) return b.known[turn & 1][b.across + v * SIDE] end)
      local reciprocal = let(finishing, "reciprocal", rescaled(b, joined(entry_at(b, pivot, pivot)), pivot))
      for v, place in ipairs(places) do
        add(finishing, A.update(inverse[w][v], "*", reciprocal), A.assign(place, inverse[w][v]))
      end
      add(each, A.when(A.eq(b.down, turn), finishing), A.barrier())
      local finished = list(w, function(v) return let(each, "finished", places[v + 1]) end)
      for u = w, b.count do
        local updates = {}
        local factor = let(updates, "factor", joined(entry_at(b, b.down + (u - 1) * SIDE, pivot)))
        for v, value in ipairs(finished) do
          add(updates, A.update(inverse[u][v], "-", factor * value))
        end
        add(each, guarded(u == w and A.gt(b.down, turn) or nil, updates))
      end
    end)
  end
  add(body, A.barrier())
end

--- The product of the inverse, with `change` applied to its elements, and the threads' values. Its zeros are skipped,
--- so that an infinity reaches no unknown that does not depend on it.
---@param b moonkern.solve_block
local function multiply(body, b, inverse, value, change)
  add(body, A.when(A.lt(b.thread, b.size), A.assign(b.known[0][b.thread], value)), A.barrier())
  local sums = new_sums(body, b)
  local values = list(b.count, function(v) return let(body, "known", b.known[0][b.across + v * SIDE]) end)
  for u, row in ipairs(inverse) do
    for v, element in ipairs(row) do
      local update = A.update(sums[u], "+", (change and change(b, element) or element) * values[v])
      add(body, guarded((u == v or b.is_band) and A.ne(element, 0) or nil, update))
    end
  end
  return total_rows(body, b, sums)
end

--- What the earlier blocks contribute to the threads' unknowns.
---@param b moonkern.solve_block
local function sum_earlier(body, b)
  local size, wide, sums = b.size, b.precision.wide, new_sums(body, b)
  add_loop(body, "start", "int64", { first_needed(b), b.first, size }, function(start, each)
    local buffer, products = let(each, "buffer", A.cast(A.quot(start, size) & 1, "int32")), {}
    local gap = b.is_band and let(each, "gap", A.cast(b.first - start, "int32") + b.down - b.across)
    each_element(each, b, start, function(element, u, v)
      local loaded, is_used = declare(each, "loaded", wide), gap and is_near(b, gap + (u - v) * SIDE) or nil
      add(products, guarded(is_used, A.update(sums[u + 1], "+", loaded * b.known[buffer][b.across + v * SIDE])))
      return guarded(both(is_used, not b.by_rows and A.lt(b.down + u * SIDE, b.rows) or nil), A.assign(loaded, element))
    end)
    if b.prefetches then add(each, prefetch(b, start + size)) end
    local waiting = {}
    local known = declare(waiting, "known", wide)
    add(waiting, handoff.await(mailbox(b, start + b.thread), known), A.assign(b.known[buffer][b.thread], known))
    add(each, A.when(A.lt(b.thread, size), waiting), A.barrier())
    return products
  end)
  return total_rows(body, b, sums)
end

--- For each panel, the threads whose unknowns are not yet solved all solve its top for themselves, which takes less
--- time than passing each unknown on, and bring their own up to date.
---@param b moonkern.solve_block
local function substitute(body, b, value)
  local thread = b.thread
  add_loop(body, "start", "int32", { 0, b.rows, PANEL }, function(start, each)
    local panel, work = let(each, "panel", start // PANEL), {}
    local function read(vectors, index)
      local parts = list(b.precision.parts, function(part) return let(work, "parts", vectors[part][index]) end)
      return list(PANEL, function(k) return joined { parts[1][k], parts[2] and parts[2][k] } end)
    end
    local tops, mine, solved = read(b.tops, panel), read(b.panels, panel_row(b, panel, thread)), {}
    for row = 1, PANEL do
      local line, sum = read(b.panels, panel_row(b, panel, start + (row - 1))), let(work, "sum", tops[row])
      for earlier, known in ipairs(solved) do
        add(work, guarded(is_near(b, row - earlier), A.update(sum, "-", line[earlier] * known)))
      end
      solved[row] = let(work, "solved", rescaled(b, sum, start + (row - 1)) * line[row])
      local distance = thread - start - (row - 1)
      add(work, A.when(both(A.gt(distance, 0), is_near(b, distance)), A.update(value, "-", mine[row] * solved[row])))
      add(work, A.when(A.eq(distance, 0), A.assign(value, solved[row])))
    end
    local is_open = let(each, "is_open", A.land(A.ge(thread, start), A.lt(thread, b.size)))
    add(each, A.when(is_open, split(reals_at(b, b.tops, thread), value)), A.barrier(), A.when(is_open, work))
  end)
end

---@param b moonkern.solve_block
---@param has_inverse moonkern.node in local memory; whether the block is to be inverted
local function solve_block(body, b, has_inverse)
  local wide, inverting, multiplying, substituting = b.precision.wide, {}, {}, {}
  local value, place = declare(body, "value", wide), b.p.x[unknown(b, b.first + b.thread)]
  add(body, A.when(A.lt(b.thread, b.rows), A.assign(value, place)))
  local inverse = list(b.count, function(u)
    return list(u + 1, function() return declare(body, "inverse", wide) end)
  end)
  local magnitudes = load_diagonal(body, b)
  for tile = 0, b.prefetches and FIRST_TILES - 1 or -1 do
    add(body, prefetch(b, first_needed(b) + tile * b.size))
  end
  local weight = total_rows(inverting, b, magnitudes)
  invert(inverting, b, inverse)
  local condition = A.call("abs", multiply(inverting, b, inverse, weight, magnitude))
  add(inverting, A.when(A.lnot(A.le(condition, WORST_CONDITION)), A.assign(has_inverse, false)), A.barrier())
  add(body, A.when(A.ge(b.first, FIRST_INVERTED * b.size), inverting))

  add(body, A.update(value, "-", sum_earlier(body, b)))
  add(multiplying, A.assign(value, multiply(multiplying, b, inverse, value)))
  substitute(substituting, b, value)
  add(body, A.when(has_inverse, multiplying, substituting))
  local publishing = handoff.publish(mailbox(b, b.first + b.thread), value)
  add(body, A.when(A.lt(b.thread, b.rows), { publishing, A.assign(place, value) }))
end

local build = draft.cached(function(precision, size, by_rows, is_backward, is_band, prefetches)
  local form = "x: %s*, sign: %s, is_unit: bool, reach: int32, status: volatile uint64*"
  local p, body = stored.parameters("const " .. precision.type, form, precision.wide, precision.real), {}
  local thread, wide, parts = let(body, "thread", A.get_local_id(0)), precision.wide, precision.parts
  local slow, fast = let(body, "slow", thread // SIDE), let(body, "fast", thread % SIDE)
  local b = {
    p = p,
    precision = precision,
    size = size,
    count = size // SIDE,
    by_rows = by_rows,
    direction = is_backward and -1 or 1,
    is_band = is_band,
    prefetches = prefetches,
    thread = thread,
    down = by_rows and slow or fast,
    across = by_rows and fast or slow,
    panels = declare(body, "panels", "local %sx%d[%d][%d]", precision.real, PANEL, parts, count_panel_rows(size)),
    tops = declare(body, "tops", "local %sx%d[%d][%d]", precision.real, PANEL, parts, size // PANEL),
    scales = declare(body, "scales", "local %s[%d]", precision.real, size),
    known = declare(body, "known", "local %s[2][%d]", wide, size),
    partials = declare(body, "partials", "local %s[%d][%d]", wide, size, SIDE + 1),
  }
  local first, has_inverse = declare(body, "ticket", "local int64"), declare(body, "has_inverse", "local bool")
  local stride = A.cast(A.get_num_groups(0), "int64") * size
  add_loop(body, "round", "int64", { 0, A.quot(p.bottom + stride - 1, stride) }, function(_, round)
    local taking = { A.assign(first, A.atomic_add(p.status[0], size)) }
    add(taking, A.assign(has_inverse, A.ge(first, FIRST_INVERTED * size)))
    add(round, A.when(A.eq(thread, 0), taking), A.barrier())
    b.first = let(round, "first", first)
    b.rows = let(round, "rows", A.cast(A.min(p.bottom - b.first, size), "int32"))
    solve_block(round, b, has_inverse)
  end)
  return draft.kernel("blas_solve_blocks", p, body)
end)

--- The most unknowns in a block that local memory and registers allow.
local block_size = draft.cached(function(precision, local_memory)
  local size = 128
  while
    (count_panel_rows(size) * PANEL + size * (SIDE + 5) + 16) * precision.size > local_memory
    or (size // SIDE) ^ 2 * precision.size > MOST_TILE_BYTES
  do
    size = size - SIDE
  end
  return size
end)

--- Replaces `x` by the solution. Only NVIDIA's GPUs are known to keep every started group running, so on others one
--- group takes all the blocks.
---@param m moonkern.stored_matrix without its diagonal
---@param how moonkern.product
---@param is_unit boolean
---@param x moonkern.array
return function(m, how, is_unit, x)
  local info, precision = axis.info(x:device()), of(m.array)
  local by_rows, reach = how.mode.rows == true, math.max(m.below, m.above)
  local size = block_size(precision, info.local_memory)
  local kernel = build(precision, size, by_rows, m.is_upper == by_rows, reach < #x - 1, info.has_warps)
  local status <close> = mk.zeros(1 + #x * precision.size // 4, "uint64", x:device())
  local space = axis.groups(info.has_warps and axis.divide_up(#x, size) or 1, SIDE * SIDE)
  stored.launch(kernel, space, m, x, how.row_sign, is_unit, math.min(reach, #x - 1), status)
end
