--- Products on GPUs.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"
local reals = require "moonkern.blas.reals"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let
local accumulate, divide_up, list = reals.accumulate, axis.divide_up, reals.list
local max, min = math.max, math.min

local WARP <const> = 32
local LOADS_IN_FLIGHT <const> = 8
local SCHEDULERS <const> = 4 -- in a compute unit

--- A group takes `rows` by `columns` of C, and each thread `thread_rows` by `thread_columns` of that, in registers.
--- The factors pass through shared memory `depth` at a time. While one such tile is multiplied, the next is on its way
--- through registers to a second buffer, so that one barrier a tile is enough. All of these are powers of two.
---@type moonkern.gemm_generator
local tiled = { keys = { "rows", "columns", "depth", "thread_rows", "thread_columns" } }

local function count_threads(p) return p.rows // p.thread_rows * (p.columns // p.thread_columns) end

--- A factor's way from global memory to registers. Shared memory holds `[buffer][depth][part][outer]`, with rows padded
--- by 16 bytes, so that storing a transposed tile meets no bank twice.
---@class moonkern.gemm_stage
---@field fetch fun(body: table, start: moonkern.node, count?: moonkern.node) into registers; zeros from `count` on
---@field put fun(body: table, buffer: moonkern.operand) from there into shared memory
---@field take fun(body: table, buffer: moonkern.operand, depth: integer) the thread's own, into `fragments[depth % 2]`
---@field fragments table<integer, moonkern.gemm_value[]>
---@field chunk integer how many neighbours a thread has together
---@field position fun(item: integer): moonkern.node in the tile, of the thread's item

---@param source moonkern.gemm_source
---@param side { name: string, size: integer, own: integer, seat: any, origin: any, limit: any } rows or columns
---@return moonkern.gemm_stage
local function new_stage(problem, p, body, thread, source, side)
  local lane, parts, threads = problem.lane, problem.parts, count_threads(p)
  local widest, is_deep = 16 // element.of(lane).size, source.along == "depth"
  local run, chunk, pitch = source.run, min(widest, side.own), side.size + widest
  local buffer_size = p.depth * parts * pitch
  local memory = draft.declare(body, side.name .. "_tiles", "local %sx%d[%d]", lane, widest, 2 * buffer_size // widest)
  local tiles = A.cast(A.address(memory[0]), ("local %s*"):format(lane))

  -- Neighbouring threads take 8 depths together, since more would meet in a bank. A thin product, which waits for
  -- global memory anyway, gains from taking 16.
  local stripe = min(p.rows, p.columns) <= 16 and 16 or 8
  local length, lines = is_deep and p.depth or side.size, is_deep and side.size or p.depth
  local abreast = min((is_deep and min(stripe, length) or length) // run, threads)
  local along, line = let(body, "along", A.rem(thread, abreast) * run), let(body, "line", A.quot(thread, abreast))
  local is_busy = threads // abreast > lines and A.lt(line, lines) or nil
  local own_outer, own_depth = is_deep and line or along, is_deep and along or line
  local writer = let(body, side.name .. "_writer", tiles + (own_depth * (parts * pitch) + own_outer))
  local reader = let(body, side.name .. "_reader", tiles + side.seat * chunk)

  -- Positions past the edge read the last ones again, and their sums are never stored.
  local pieces, outers = {}, {}
  for lines_on = 0, lines - 1, threads // abreast do
    for along_on = 0, length - 1, abreast * run do
      local outer, depth = is_deep and lines_on or along_on, is_deep and along_on or lines_on
      outers[outer] = outers[outer]
        or let(body, "outer", A.min(side.origin + (own_outer + outer), side.limit - (is_deep and 1 or run)))
      local values = list(run, function() return reals.variable(body, "staged", lane, parts) end)
      pieces[#pieces + 1] = { outer = outer, depth = depth, values = values }
    end
  end
  local function if_busy(statements) return is_busy and A.when(is_busy, statements) or statements end

  local stage = { chunk = chunk, fragments = {} }
  for parity = 0, 1 do
    stage.fragments[parity] = list(side.own, function() return reals.variable(body, side.name, lane, parts) end)
  end

  local function gap(item) return item // chunk * (side.size // side.own * chunk) end
  function stage.position(item) return side.seat * chunk + (gap(item) + item % chunk) end

  function stage.fetch(into, start, count)
    local loads = {}
    for _, piece in ipairs(pieces) do
      local load, depth = {}, own_depth + piece.depth
      for at, value in ipairs(source.load(load, outers[piece.outer], depth, run, start)) do
        reals.assign(load, piece.values[at], value)
      end
      add(loads, count and A.when(A.lt(depth, count), load) or load)
    end
    add(into, if_busy(loads))
  end

  function stage.put(into, buffer)
    local stores, together = {}, is_deep and 1 or min(run, widest)
    for _, piece in ipairs(pieces) do
      for part = 0, parts - 1 do
        for at = 0, run - 1, together do
          local depth, outer = piece.depth + (is_deep and at or 0), piece.outer + (is_deep and 0 or at)
          local pointer = writer + buffer * buffer_size + ((depth * parts + part) * pitch + outer)
          local scalars = list(together, function(next) return piece.values[at + next + 1][part + 1] end)
          add(stores, A.assign(reals.vector_at(pointer, "local", lane, together), reals.vector_of(lane, scalars)))
        end
      end
    end
    add(into, if_busy(stores))
  end

  function stage.take(into, buffer, depth)
    for part = 0, parts - 1 do
      for item = 0, side.own - 1, chunk do
        local pointer = reader + buffer * buffer_size + ((depth * parts + part) * pitch + gap(item))
        local loaded = let(into, "loaded", reals.vector_at(pointer, "local", lane, chunk))
        for at, real in ipairs(reals.lanes_of(loaded, chunk)) do
          add(into, A.assign(stage.fragments[depth % 2][item + at][part + 1], real))
        end
      end
    end
  end
  return stage
end

--- A thread's place among the group's. A warp is up to 8 threads wide, and pairs of lanes share a column: NVIDIA's
--- shared memory serves 16-byte reads twice as fast when lanes 1 or 2 apart ask for the same address.
local function find_seat(body, p, thread)
  local abreast = p.columns // p.thread_columns
  local warp_width = min(abreast, 8)
  local lane, warp, warps_abreast = A.rem(thread, WARP), A.quot(thread, WARP), abreast // warp_width
  local down = (lane & 1) + A.quot(lane, 2 * warp_width) * 2 + A.quot(warp, warps_abreast) * (WARP // warp_width)
  local across = A.rem(A.quot(lane, 2), warp_width) + A.rem(warp, warps_abreast) * warp_width
  return let(body, "down", down), let(body, "across", across)
end

function tiled.build(problem, p)
  local number, body = problem.parameter, {}
  local m, n = number("m"), number("n")
  local thread, group = let(body, "thread", A.get_local_id(0)), A.get_group_id(0)
  if problem.deepens then group = A.get_num_groups(0) - 1 - group end -- the longest work starts first
  local line = let(body, "line", A.quot(group, number("column_tiles")))
  local top = let(body, "top", A.rem(line, number("row_tiles")) * p.rows)
  local left = let(body, "left", A.rem(group, number("column_tiles")) * p.columns)
  local product = problem.open(body, let(body, "index", A.quot(line, number("row_tiles"))))
  if product.is_idle then add(body, A.when(product.is_idle(top, left, p.rows, p.columns), A.ret())) end

  local down, across = find_seat(body, p, thread)
  local rows = { name = "a", size = p.rows, own = p.thread_rows, seat = down, origin = top, limit = m }
  local columns = { name = "b", size = p.columns, own = p.thread_columns, seat = across, origin = left, limit = n }
  local a, b =
    new_stage(problem, p, body, thread, product.a, rows), new_stage(problem, p, body, thread, product.b, columns)
  local function both(step, ...)
    a[step](...)
    b[step](...)
  end
  local sums = list(p.thread_rows, function()
    return list(p.thread_columns, function() return reals.variable(body, "sum", problem.lane, problem.parts) end)
  end)

  -- The short tile comes first, so that the loop needs no guard on depths.
  local first, limit = product.depths(top, left, p.rows, p.columns)
  first, limit = let(body, "first", first), let(body, "limit", limit)
  local short, buffer =
    let(body, "short_depth", (limit - first - 1 & p.depth - 1) + 1), draft.declare(body, "buffer", "int32")
  both("fetch", body, first, short)
  local function hand_over(into, coming)
    local fetching = {}
    both("put", into, buffer)
    both("fetch", fetching, coming)
    -- Compilers move a load down to its use, but never past a barrier.
    add(into, A.when(A.lt(coming, limit), fetching), A.barrier())
  end
  hand_over(body, first + short)
  both("take", body, 0, 0)
  add_loop(body, "coming", "int64", { first + short + p.depth, limit + (p.depth + 1), p.depth }, function(coming, step)
    for depth = 0, p.depth - 1 do
      if depth == p.depth - 1 then
        add(step, A.assign(buffer, 1 - buffer))
        hand_over(step, coming)
      end
      both("take", step, buffer, (depth + 1) % p.depth)
      for row, factor in ipairs(a.fragments[depth % 2]) do
        for turn = 1, p.thread_columns do
          local column = row % 2 == 1 and turn or p.thread_columns + 1 - turn -- reuses the last operand
          accumulate(step, sums[row][column], factor, b.fragments[depth % 2][column])
        end
      end
    end
  end)

  local run, runs = problem.store_run <= b.chunk and problem.store_run or 1, {}
  local starts = list(p.thread_columns // run, function(at) return let(body, "column", left + b.position(at * run)) end)
  for item, row_sums in ipairs(sums) do
    local row = let(body, "row", top + a.position(item - 1))
    for at, column in ipairs(starts) do
      local values = table.move(row_sums, (at - 1) * run + 1, at * run, 1, {})
      runs[#runs + 1] = { row = row, column = column, values = values, guard = A.land(A.lt(row, m), A.lt(column, n)) }
    end
    if #runs * run >= 16 or item == #sums then
      product.store(body, runs)
      runs = {}
    end
  end
  return body
end

function tiled.arrange(p, sizes)
  local numbers = { row_tiles = divide_up(sizes.m, p.rows), column_tiles = divide_up(sizes.n, p.columns) }
  return axis.groups(sizes.count * numbers.row_tiles * numbers.column_tiles, count_threads(p)), numbers
end

function tiled.fits(p, sizes)
  local threads, size = count_threads(p), element.of(sizes.lane).size
  local shared = 2 * p.depth * sizes.parts * ((p.rows + p.columns) * size + 32)
  return sizes.k > 0
    and p.rows // p.thread_rows * min(p.columns // p.thread_columns, 8) >= WARP
    and threads <= sizes.info.largest_group
    and shared <= sizes.info.local_memory
end

--- For small and thin products. A `team` of threads shares the depths of each element of C, and a group has `teams`.
--- Neighbouring threads run `across` "depth" or "columns".
---@type moonkern.gemm_generator
local direct = { keys = { "team", "teams", "across" } }

function direct.build(problem, p)
  local number, lane, parts, body = problem.parameter, problem.lane, problem.parts, {}
  local thread, is_deep = let(body, "thread", A.get_local_id(0)), p.across == "depth"
  local member = let(body, "member", is_deep and A.rem(thread, p.team) or A.quot(thread, p.teams))
  local wanted =
    let(body, "wanted", A.get_group_id(0) * p.teams + (is_deep and A.quot(thread, p.team) or A.rem(thread, p.teams)))
  local output = let(body, "output", A.min(wanted, number("outputs") - 1))
  local line, column = let(body, "line", A.quot(output, number("n"))), let(body, "column", A.rem(output, number("n")))
  local row = let(body, "row", A.rem(line, number("m")))
  local product = problem.open(body, let(body, "index", A.quot(line, number("m"))))
  local sum, first, limit = reals.variable(body, "sum", lane, parts), product.depths(row, column, 1, 1)
  add_loop(body, "depth", "int64", { first + member, limit, LOADS_IN_FLIGHT * p.team }, function(depth, step)
    local products = {}
    for offset = 0, (LOADS_IN_FLIGHT - 1) * p.team, p.team do
      local loads = {}
      local function factor(source, outer)
        local value = source.load(loads, outer, offset, 1, depth)[1]
        local variable = reals.variable(step, "factor", lane, #value)
        reals.assign(loads, variable, value)
        return variable
      end
      accumulate(products, sum, factor(product.a, row), factor(product.b, column))
      add(step, A.when(A.lt(depth + offset, limit), loads))
    end
    return products
  end)

  -- Each step brings up to eight members' sums together.
  local shared = draft.declare(body, "shared", "local %s[%d][%d]", lane, parts, p.team * p.teams)
  local left = p.team
  while left > 1 do
    local kept, stores, additions = max(left // 8, 1), {}, {}
    for part, own in ipairs(sum) do
      add(stores, A.assign(shared[part - 1][thread], own))
      for other = kept, left - 1, kept do
        add(additions, A.assign(own, own + shared[part - 1][thread + other * (is_deep and 1 or p.teams)]))
      end
    end
    add(body, A.when(A.lt(member, left), stores), A.barrier(), A.when(A.lt(member, kept), additions))
    left = kept
  end
  local guard = A.land(A.eq(member, 0), A.eq(wanted, output))
  product.store(body, { { row = row, column = column, values = { sum }, guard = guard } })
  return body
end

function direct.arrange(p, sizes)
  local outputs = sizes.count * sizes.m * sizes.n
  return axis.groups(divide_up(outputs, p.teams), p.team * p.teams), { outputs = outputs }
end

function direct.fits(p, sizes) return p.team * p.teams <= sizes.info.largest_group end

local THIN <const> = 2 -- rows

---@type moonkern.gemm_family
local family = { generators = { tiled = tiled, direct = direct }, thin = THIN }

--- `fill` is the number of warps that each scheduler should have.
function family.count_slices(p, sizes)
  local threads = family.generators[p.kernel].arrange(p, sizes).global_size
  local wanted = (p.fill or 0) * sizes.info.compute_units * SCHEDULERS * WARP // threads
  return max(1, min(wanted, sizes.k // (p.team and p.team * 2 * LOADS_IN_FLIGHT or 32)))
end

--- Teams are large enough to coalesce their loads, and then to fill the device.
local function direct_default(sizes, across)
  local group, outputs = min(256, sizes.info.largest_group), sizes.count * sizes.m * sizes.n
  local enough = sizes.info.compute_units * SCHEDULERS * WARP * 8
  local team = 1
  if across == "depth" and sizes.k >= WARP then
    team = sizes.k >= group * LOADS_IN_FLIGHT and outputs * WARP < enough * 2 and group or WARP
  elseif sizes.k >= WARP and outputs < enough then
    team = outputs <= 2048 and sizes.k >= 4 * WARP and WARP or 8
  end
  return { kernel = "direct", team = team, teams = max(group // team, 1), across = across, fill = 16 }
end

function family.merger(sizes) return direct_default(sizes, "columns") end

--- The values of `tiled.keys`, and the multiply-adds that a thread of an H100 does in a cycle.
local TILES = {
  { 128, 128, 8, 16, 8, speed = 0.931 },
  { 128, 128, 8, 8, 8, speed = 0.912 },
  { 128, 64, 8, 8, 8, speed = 0.902 },
  { 64, 128, 8, 8, 8, speed = 0.901 },
  { 64, 64, 16, 8, 4, speed = 0.866 },
  { 128, 32, 16, 8, 4, speed = 0.782 },
  { 32, 128, 16, 8, 4, speed = 0.78 },
  { 64, 32, 16, 4, 4, speed = 0.728 },
  { 32, 32, 16, 4, 4, speed = 0.74 },
  { 128, 16, 16, 8, 4, speed = 0.707 },
  { 16, 128, 16, 4, 4, speed = 0.611 },
  { 64, 16, 32, 4, 4, speed = 0.595 },
  { 16, 64, 32, 4, 4, speed = 0.575 },
  { 32, 16, 32, 2, 4, speed = 0.501 },
  { 16, 16, 16, 2, 2, speed = 0.384 },
}
local FILLS = { 0, 1, 2, 3, 4, 6, 12 }

local function tile_parameters(tile, fill)
  local p = { kernel = "tiled", fill = fill }
  for position, key in ipairs(tiled.keys) do
    p[key] = tile[position]
  end
  return p
end

--- An H100's costs in cycles, and its speeds in bytes a cycle, by a fit to timings.
local COSTS =
  { load = 254, transpose = 0.055, store = 1.38, launch = 4790, call = 7500, merge = 5260, two_launches = 12600 }
local MEMORY_SPEED <const>, MERGE_SPEED <const> = 2450, 1176
local REGISTERS <const> = 65536 -- in a compute unit

--- In cycles. The busiest scheduler or the memory sets the time, and a second launch has its price. Groups run in waves
--- of as many as the registers hold. Those with large tiles keep in step, so a last wave is nearly a full one.
local function estimate(p, slices, speed, sizes, element_size)
  local threads, words = count_threads(p), p.thread_rows * p.thread_columns * element_size // 4
  local tiles = sizes.count * divide_up(sizes.m, p.rows) * divide_up(sizes.n, p.columns)
  local groups = divide_up(tiles * slices, sizes.info.compute_units)
  local resident = max(REGISTERS // (threads * min(40 + 2 * words, 255)), 1)
  local waves = divide_up(groups, resident)
  if waves > 1 and words >= 64 then groups = (groups + 3 * waves * resident) / 4 end
  local warps = groups * threads / (WARP * SCHEDULERS)
  local work = (waves > 1 and warps or math.ceil(warps)) * words
  local turned = (sizes.a_along == "depth" and p.rows or 0) + (sizes.b_along == "depth" and p.columns or 0)
  local step = work * sizes.parts / speed ^ (1 / sizes.parts) + COSTS.load * waves / p.depth
  step = step + COSTS.transpose * groups * turned * element_size / 4
  local computing = divide_up(divide_up(sizes.k, slices), p.depth) * p.depth * step + COSTS.store * work
  local bytes, sums = 1.0 * sizes.count * element_size, sizes.m * sizes.n * slices
  local moving = bytes * ((sizes.m + sizes.n) * sizes.k + sums) / MEMORY_SPEED
  local cycles = (computing ^ 3 + moving ^ 3) ^ (1 / 3) + COSTS.launch
  return slices == 1 and cycles or max(cycles + COSTS.merge + bytes * sums / MERGE_SPEED, COSTS.two_launches)
end

local MOST_SUM_BYTES <const> = 512 -- in a thread's registers
local LONGEST_LOOP <const> = 1024 -- multiply-adds: more overflow the instruction cache

function family.default(sizes)
  local element_size = element.of(sizes.lane).size * sizes.parts
  local best, best_fill, least = nil, nil, math.huge
  for _, tile in ipairs(sizes.m > THIN and sizes.m * sizes.n > 64 and TILES or {}) do
    local p, last = tile_parameters(tile, 0), nil
    p.depth = min(p.depth, LONGEST_LOOP // (p.thread_rows * p.thread_columns * sizes.parts * sizes.parts))
    local fits = p.thread_rows * p.thread_columns * element_size <= MOST_SUM_BYTES and tiled.fits(p, sizes)
    for _, fill in ipairs(fits and FILLS or {}) do
      p.fill = fill
      local slices = family.count_slices(p, sizes)
      local cycles = slices ~= last and estimate(p, slices, tile.speed, sizes, element_size) or math.huge
      if cycles < max(least, COSTS.call) then -- small products all share the last tile, and so one kernel
        best, best_fill, least = p, fill, cycles
      end
      last = slices
    end
  end
  if best then best.fill = best_fill end
  return best or direct_default(sizes, sizes.b_along == "depth" and "depth" or "columns")
end

local MORE_TILES = { { 64, 64, 16, 8, 8 }, { 32, 32, 32, 4, 2 }, { 64, 8, 32, 2, 4 } }

function family.candidates()
  local candidates = {}
  for _, tiles in ipairs { TILES, MORE_TILES } do
    for _, tile in ipairs(tiles) do
      for _, fill in ipairs(FILLS) do
        candidates[#candidates + 1] = tile_parameters(tile, fill)
      end
    end
  end
  for _, team in ipairs { 1, 8, 32, 256 } do
    for _, across in ipairs { "depth", "columns" } do
      for _, fill in ipairs { 0, 16 } do
        candidates[#candidates + 1] =
          { kernel = "direct", team = team, teams = 256 // team, across = across, fill = fill }
      end
    end
  end
  return candidates
end

function family.suits(p, sizes)
  if p.kernel == "direct" then return sizes.m <= 16 end
  local sum_bytes = p.thread_rows * p.thread_columns * element.of(sizes.lane).size * sizes.parts
  return sum_bytes <= MOST_SUM_BYTES and p.rows < 2 * max(sizes.m, 16) and p.columns < 2 * max(sizes.n, 16)
end

return family
