--- Products on CPUs. There is one work-item for each core, and each takes its share of C's tiles in turn.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local mk = require "moonkern"
local reals = require "moonkern.blas.reals"

local cpu_classes = require("moonkern.core.tune").cpu_classes
local prefetch = host.prefetch

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let
local accumulate, divide_up, list = reals.accumulate, axis.divide_up, reals.list
local max, min = math.max, math.min

local WORK_PER_CORE <const> = 1 << 18 -- multiply-adds that repay waking a thread
local PACKING_COST <const> = 12 -- of an element, in multiply-adds
local DIRECT_COST <const> = 4 -- of a multiply-add whose factors are not packed
local DEPTHS_AHEAD <const> = 8 -- to prefetch, since the hardware does not follow strides of a page or more
local LINE <const> = 16 -- elements that keep rows of scratch memory on different cache lines and sets

---@param sizes moonkern.gemm_sizes
---@param cost integer of one multiply-add
---@return integer
local function count_cores(sizes, cost)
  local work = sizes.count * sizes.m * sizes.n * (sizes.k + 8.0) * cost * sizes.parts ^ 2
  return math.floor(max(1, min(sizes.info.compute_units, work / WORK_PER_CORE)))
end

--- Variables for `count` positions from `first`. Those past the edge repeat the last, and their sums are never stored.
local function positions(body, name, first, count, limit)
  return list(count, function(at) return let(body, name, A.min(first + at, limit - 1)) end)
end

--- Copies `size` outer positions from `origin` and `deep` depths from `start`, in strips of `width`. The last strip is
--- filled up with repeats, whose sums are never stored.
---@param source moonkern.gemm_source
---@param place fun(strip: moonkern.node, position: any, depth: moonkern.node, part: integer): moonkern.node
---@param abreast integer how many positions are copied together where the source does not lie along them
local function pack(body, source, place, width, abreast, origin, size, start, deep)
  --- All loads come first, so that compilers may join the stores.
  local function copy(inner, strip, first, outers, depth)
    local values = list(#outers, function(at) return source.load(inner, outers[at + 1], start + depth, 1)[1] end)
    for part = 1, #values[1] do
      for at, value in ipairs(values) do
        add(inner, A.assign(place(strip, first + (at - 1), depth, part - 1), value[part]))
      end
    end
  end
  local whole = let(body, "whole", source.along == "outer" and A.quot(size, width) or A.constant(0, "int64"))
  if source.along == "outer" then
    local together = width < LINE and width or 1 -- a longer loop becomes vector code by itself
    add_loop(body, "depth", "int64", { 0, deep }, function(depth, across)
      add_loop(across, "strip", "int64", { 0, whole }, function(strip, inner)
        for position = 0, source.address and width - 1 or -1, LINE do
          add(inner, prefetch(source.address(origin + strip * width + position, start + depth + DEPTHS_AHEAD)))
        end
        add_loop(inner, "position", "int64", { 0, width, together }, function(position, innermost)
          local outers = list(together, function(at) return origin + strip * width + position + at end)
          copy(innermost, strip, position, outers, depth)
        end)
      end)
    end)
    abreast = 1
  end
  add_loop(body, "strip", "int64", { whole, A.quot(size + (width - 1), width) }, function(strip, across)
    add_loop(across, "position", "int64", { 0, width, abreast }, function(position, inner)
      local outers = positions(inner, "outer", origin + strip * width + position, abreast, origin + size)
      add_loop(
        inner,
        "depth",
        "int64",
        { 0, deep },
        function(depth, innermost) copy(innermost, strip, position, outers, depth) end
      )
    end)
  end)
end

--- Stores a row's columns from `left` on, in a loop that becomes vector code.
---@param product moonkern.gemm_product
---@param sum_at fun(column: moonkern.node): moonkern.gemm_value
local function store_row(body, product, row, left, count, sum_at)
  local column, each = A.symbol("column", "int32"), {}
  row, count = let(body, "c_row", row), let(body, "count", A.cast(count, "int32"))
  local sum = sum_at(column)
  product.store(each, { { row = row, column = left + column, left = left, lane = column, values = { sum } } })
  add(body, host.independent_loop(column, count, each))
end

--- Scratch memory, in reals: a panel of B, a block of A, and then rows of sums. Padding spreads them over cache sets.
local function lay_out(p, parts)
  local panel = (p.depth + 1) * p.panel * p.vectors * p.lanes * parts
  local block = divide_up((p.depth + LINE) * p.block * p.rows * parts, LINE) * LINE
  return panel, block, divide_up(p.panel * p.vectors * p.lanes, LINE) * LINE + LINE
end

--- A tile of `rows` by `vectors` vectors of `lanes` sums stays in registers. It sweeps a packed panel of B, `depth`
--- deep and `panel` such tiles wide, for each of the `block` strips in a packed block of A.
---@type moonkern.gemm_generator
local packed = { keys = { "rows", "vectors", "lanes", "depth", "panel", "block", "unroll" } }

function packed.build(problem, p)
  local number, lane, parts, body = problem.parameter, problem.lane, problem.parts, {}
  local width, block_rows, vector = p.vectors * p.lanes, p.block * p.rows, lane .. "x" .. p.lanes
  local panel_size, block_size, pitch = lay_out(p, parts)
  local worker, workers = let(body, "worker", A.get_global_id(0)), A.get_global_size(0)
  local panel = let(body, "panel", number("scratch", lane .. "*") + worker * number("share"))
  local block, sums = let(body, "block", panel + panel_size), let(body, "sums", panel + (panel_size + block_size))
  local function vector_at(pointer) return reals.vector_at(pointer, "", lane, p.lanes) end

  local function b_offset(position, depth, part) return depth * (parts * width) + part * width + position end
  local function b_strip(strip) return panel + strip * ((p.depth + 1) * parts * width) end
  local function a_strip(strip) return block + strip * ((p.depth + LINE) * parts * p.rows) end
  local function a_offset(along, position, depth, part)
    if along == "depth" then return (position * parts + part) * (p.depth + LINE) + depth end
    return depth * (parts * p.rows) + part * p.rows + position
  end

  local function multiply(inner, along, a, b, target, first, limit, is_fresh)
    local tile = list(p.rows * p.vectors, function() return reals.variable(inner, "sum", vector, parts) end)
    local sweep = draft.loop("depth", "int64", { first, limit }, function(depth, step)
      local columns = list(p.vectors, function(v)
        return list(parts, function(part) return let(step, "b", vector_at(b + b_offset(v * p.lanes, depth, part))) end)
      end)
      for row = 0, p.rows - 1 do
        local factor = list(parts, function(part) return let(step, "a", a[a_offset(along, row, depth, part)]) end)
        for v, column in ipairs(columns) do
          accumulate(step, tile[row * p.vectors + v], factor, column)
        end
      end
    end)
    local loads, stores = {}, {}
    for at, sum in ipairs(tile) do
      for part, variable in ipairs(sum) do
        local place =
          vector_at(target + (((at - 1) // p.vectors * parts + part - 1) * pitch + (at - 1) % p.vectors * p.lanes))
        add(loads, A.assign(variable, place))
        add(stores, A.assign(place, variable))
      end
    end
    add(inner, A.when(A.lnot(is_fresh), loads), A.unroll(sweep, p.unroll), stores)
  end

  local function run_block(inner, product, top, left, tall, wide, start, deep, own_sums)
    local first, limit = product.depths(top, left, tall, wide)
    first, limit = let(inner, "first", first - start), let(inner, "limit", limit - start)
    local skips = A.lor(A.ge(first, deep), A.le(limit, 0))
    add(
      inner,
      A.when(product.is_idle and A.lor(skips, product.is_idle(top, left, tall, wide)) or skips, A.continue_loop())
    )
    local along = product.a.along
    local function place(strip, position, depth, part) return a_strip(strip)[a_offset(along, position, depth, part)] end
    pack(inner, product.a, place, p.rows, 1, top, tall, start, deep)
    add_loop(inner, "down", "int64", { 0, A.quot(tall + (p.rows - 1), p.rows) }, function(down, strip_body)
      local strip_sums = let(strip_body, "strip_sums", own_sums + down * (p.rows * parts * pitch))
      add_loop(strip_body, "across", "int64", { 0, A.quot(wide + (width - 1), width) }, function(across, tile_body)
        if product.is_idle then
          add(
            tile_body,
            A.when(product.is_idle(top + down * p.rows, left + across * width, p.rows, width), A.continue_loop())
          )
        end
        local a, b = let(tile_body, "a_strip", a_strip(down)), let(tile_body, "b_strip", b_strip(across))
        local target = let(tile_body, "target", strip_sums + across * width)
        multiply(tile_body, along, a, b, target, A.max(first, 0), A.min(limit, deep), A.ge(first, 0))
      end)
      local rows = draft.loop("row", "int64", { 0, A.min(tall - down * p.rows, p.rows) }, function(row, row_body)
        local function sum_at(column)
          return list(parts, function(part) return strip_sums[(row * parts + part) * pitch + column] end)
        end
        store_row(row_body, product, top + down * p.rows + row, left, wide, sum_at)
      end)
      return A.when(A.le(limit, deep), rows)
    end)
  end

  add_loop(body, "round", "int64", { 0, number("rounds") }, function(round, task_body)
    add(task_body, A.when(A.ge(round * workers + worker, number("tasks")), A.break_loop()))
    -- Every other round counts from the end. Under a triangle, any two such opposite tiles have the same work together.
    local turn = A.quot(round, 2) * workers + worker
    local task = let(task_body, "task", A.select(round & 1, number("tasks") - 1 - turn, turn))
    local line = let(task_body, "line", A.quot(task, number("column_tiles")))
    local top = let(task_body, "top", A.rem(line, number("row_tiles")) * number("tile_rows"))
    local left = let(task_body, "left", A.rem(task, number("column_tiles")) * number("tile_columns"))
    local tall = let(task_body, "tall", A.min(number("m") - top, number("tile_rows")))
    local wide = let(task_body, "wide", A.min(number("n") - left, number("tile_columns")))
    local product = problem.open(task_body, let(task_body, "index", A.quot(line, number("row_tiles"))))
    if product.is_idle then add(task_body, A.when(product.is_idle(top, left, tall, wide), A.continue_loop())) end
    local first, limit = product.depths(top, left, tall, wide)
    add_loop(task_body, "start", "int64", { first, limit, p.depth }, function(start, panel_body)
      local deep = let(panel_body, "deep", A.min(limit - start, p.depth))
      local function place(strip, position, depth, part) return b_strip(strip)[b_offset(position, depth, part)] end
      pack(panel_body, product.b, place, width, min(p.lanes, 4), left, wide, start, deep)
      add_loop(panel_body, "skipped", "int64", { 0, tall, block_rows }, function(skipped, block_body)
        local own_sums = let(block_body, "block_sums", sums + skipped * number("kept_pitch"))
        local block_top, rows =
          let(block_body, "top", top + skipped), let(block_body, "rows", A.min(tall - skipped, block_rows))
        run_block(block_body, product, block_top, left, rows, wide, start, deep, own_sums)
      end)
    end)
  end)
  return body
end

local TALLEST_TILE <const> = 512 -- strips, which bounds the memory for sums

--- Cuts C into the tiles that the slowest core is soonest done with.
function packed.arrange(p, sizes)
  local cores, width = count_cores(sizes, 1), p.vectors * p.lanes
  local strips, slivers = divide_up(sizes.m, p.rows), divide_up(sizes.n, width)
  local fewest_down, fewest_across = divide_up(strips, TALLEST_TILE), divide_up(slivers, p.panel)
  local together = sizes.is_uneven and cores > 1 and 2 or 1 -- tiles that make an even share
  local best, least
  for down = fewest_down, min(strips, fewest_down + cores - 1) do
    for across = fewest_across, min(slivers, fewest_across + cores - 1) do
      local rows, columns = divide_up(strips, down) * p.rows, divide_up(slivers, across) * width
      local row_tiles, column_tiles = divide_up(sizes.m, rows), divide_up(sizes.n, columns)
      local tasks = sizes.count * row_tiles * column_tiles
      local cost = divide_up(tasks, cores * together) * (rows * columns + PACKING_COST * (rows + columns))
      if not least or cost < least then
        least = cost
        best = {
          tile_rows = rows,
          tile_columns = columns,
          row_tiles = row_tiles,
          column_tiles = column_tiles,
          tasks = tasks,
        }
      end
    end
  end
  local panel_size, block_size, pitch = lay_out(p, sizes.parts)
  local workers, keeps_sums = min(cores, best.tasks), sizes.k > p.depth
  best.rounds, best.kept_pitch = divide_up(best.tasks, workers), keeps_sums and pitch * sizes.parts or 0
  best.share = panel_size + block_size + (keeps_sums and best.tile_rows or p.block * p.rows) * pitch * sizes.parts
  return axis.groups(workers, 1), best, workers * best.share
end

--- A work-item takes a run of tiles, down C and then across. `fill` adds what it does with each.
---@param fill fun(body: table, product: moonkern.gemm_product, top: moonkern.node, left: moonkern.node)
local function each_tile(problem, rows, columns, fill)
  local number, body = problem.parameter, {}
  local own = let(body, "own", A.get_global_id(0) * number("share"))
  add_loop(body, "task", "int64", { own, A.min(own + number("share"), number("tasks")) }, function(task, inner)
    local line = let(inner, "line", A.quot(task, number("row_tiles")))
    local top = let(inner, "top", A.rem(task, number("row_tiles")) * rows)
    local left = let(inner, "left", A.rem(line, number("column_tiles")) * columns)
    fill(inner, problem.open(inner, let(inner, "index", A.quot(line, number("column_tiles")))), top, left)
  end)
  return body
end

local function share_tiles(sizes, rows, columns)
  local row_tiles, column_tiles = divide_up(sizes.m, rows), divide_up(sizes.n, columns)
  local tasks = sizes.count * row_tiles * column_tiles
  local share = divide_up(tasks, count_cores(sizes, DIRECT_COST))
  local numbers = { row_tiles = row_tiles, column_tiles = column_tiles, tasks = tasks, share = share, wide = columns }
  return axis.groups(divide_up(tasks, share), 1), numbers
end

---@param sum_at fun(row: moonkern.node, column: moonkern.node): moonkern.gemm_value
local function store_tile(body, problem, product, sum_at, top, left, rows, wide)
  add_loop(body, "row", "int64", { 0, A.min(problem.parameter("m") - top, rows) }, function(row, row_body)
    store_row(row_body, product, top + row, left, wide, function(column) return sum_at(row, column) end)
  end)
end

--- For thin products, where packing would cost as much as multiplying. A tile of `rows` by `vectors` sums reads its
--- factors where they lie, `lanes` reals at a time.
---@type moonkern.gemm_generator
local direct = { keys = { "rows", "vectors", "lanes" } }

function direct.build(problem, p)
  local number, lane, parts = problem.parameter, problem.lane, problem.parts
  local together = p.lanes // parts -- depths in a vector

  local function gather(body, source, outer, depth)
    if not (source.scalars and source.along == "depth") then
      local values = list(together, function(at) return source.load(body, outer, depth + at, 1)[1] end)
      local lanes = list(p.lanes, function(at) return values[at // parts + 1][at % parts + 1] end)
      return let(body, "factor", reals.vector_of(lane, lanes))
    end
    local from = source.scalars(body, outer, depth)
    local stored = reals.vector_of(tostring(A.type(from[0])), list(p.lanes, function(at) return from[at] end))
    local vector = A.cast(stored, lane .. "x" .. p.lanes)
    if parts == 2 and source.is_conjugated then
      vector = vector * reals.vector_of(lane, list(p.lanes, function(at) return 1 - at % 2 * 2 end))
    end
    return let(body, "factor", vector)
  end

  --- Complex numbers stay interleaved. The first part sums plain products, and the second those with A's parts swapped.
  local function with_swapped(body, source, outer, depth)
    local vector = gather(body, source, outer, depth)
    if parts == 1 then return { vector } end
    local swapped = list(p.lanes, function(at) return vector[at ~ 1] end)
    return { vector, let(body, "swapped", reals.vector_of(lane, swapped)) }
  end

  local function add_lanes(body, sum)
    local totals = list(parts, function(part)
      local total = sum[part + 1]
      for _ = 1, math.log(together, 2) do
        total = let(body, "half", total.lo + total.hi)
      end
      return total
    end)
    return parts == 1 and totals or { totals[1][0] - totals[1][1], totals[2][0] + totals[2][1] }
  end

  return each_tile(problem, p.rows, p.vectors, function(body, product, top, left)
    local rows = positions(body, "row", top, p.rows, number("m"))
    local columns = positions(body, "column", left, p.vectors, number("n"))
    local function sweep(into, tile, bounds, is_wide)
      add_loop(into, "depth", "int64", bounds, function(depth, step)
        local a = list(p.rows, function(row)
          if is_wide then return with_swapped(step, product.a, rows[row + 1], depth) end
          return product.a.load(step, rows[row + 1], depth, 1)[1]
        end)
        for v, column in ipairs(columns) do
          local b = is_wide and { gather(step, product.b, column, depth) } or product.b.load(step, column, depth, 1)[1]
          for row, factor in ipairs(a) do
            accumulate(step, tile[(row - 1) * p.vectors + v], factor, b)
          end
        end
      end)
    end
    local function new_tile(into, type)
      return list(p.rows * p.vectors, function() return reals.variable(into, "sum", type, parts) end)
    end

    local first, limit = product.depths(top, left, p.rows, p.vectors)
    local tile, rest = new_tile(body, lane), first
    if together > 1 then
      local long = {}
      local vectors = new_tile(long, lane .. "x" .. p.lanes)
      rest = let(body, "rest", limit - A.rem(limit - first, together))
      sweep(long, vectors, { first, rest, together }, true)
      for at, sum in ipairs(vectors) do
        reals.assign(long, tile[at], add_lanes(long, sum))
      end
      add(body, A.when(A.lt(first, rest), long))
    end
    sweep(body, tile, { rest, limit })

    local results = draft.declare(body, "results", "%s[%d]", lane, #tile * parts)
    for at, sum in ipairs(tile) do
      for part, total in ipairs(sum) do
        add(body, A.assign(results[(part - 1) * #tile + at - 1], total))
      end
    end
    local function sum_at(row, column)
      return list(parts, function(part) return results[(part * p.rows + row) * p.vectors + column] end)
    end
    store_tile(body, problem, product, sum_at, top, left, p.rows, A.min(number("n") - left, p.vectors))
  end)
end

function direct.arrange(p, sizes) return share_tiles(sizes, p.rows, p.vectors) end

--- For thin products whose B lies row by row, or is shallow. It reads `depths` of those rows side by side, in long
--- runs, and adds them to `rows` rows of sums that stay in the nearest cache. A complex B without gaps is taken as a
--- real one of twice the width, so that its parts need not be shuffled apart.
---@type moonkern.gemm_generator
local streamed = { keys = { "rows", "depths" } }

local STREAMED_BYTES <const> = 1 << 14 -- of sums, and twice that for complex ones

local function streamed_width(p, lane, parts) return STREAMED_BYTES // (p.rows * parts * element.of(lane).size) end

function streamed.build(problem, p)
  local number, lane, parts = problem.parameter, problem.lane, problem.parts
  local pitch = streamed_width(p, lane, parts) * parts + LINE
  local function across(body, wide, fill)
    local column, each = A.symbol("column", "int32"), {}
    fill(column, each)
    add(body, host.independent_loop(column, wide, each))
  end

  local outer_body = {}
  local sums = let(outer_body, "sums", number("scratch", lane .. "*") + A.get_global_id(0) * (p.rows * parts * pitch))
  local function sum_at(row, column)
    return list(parts, function(part) return sums[(part * p.rows + row) * pitch + column] end)
  end
  local tiles = each_tile(problem, p.rows, number("wide"), function(body, product, top, left)
    local rows = positions(body, "row", top, p.rows, number("m"))
    local wide = let(body, "wide", A.cast(A.min(number("n") - left, number("wide")), "int32"))
    local is_flat = parts == 2 and product.b.along == "outer" and product.b.scalars ~= nil
    local length = is_flat and let(body, "length", 2 * wide) or wide
    across(body, length, function(column, each)
      for row = 0, p.rows - 1 do
        reals.assign(each, sum_at(row, column), { 0, 0 })
      end
    end)
    local function sweep(first, limit, count)
      add_loop(body, "depth", "int64", { first, limit, count }, function(depth, step)
        local a = list(
          count * p.rows,
          function(at) return product.a.load(step, rows[at % p.rows + 1], depth + at // p.rows, 1)[1] end
        )
        local lines = is_flat and list(count, function(at) return product.b.scalars(step, left, depth + at) end)
        across(step, length, function(column, each)
          local b = list(count, function(at)
            if lines then return { let(each, "b", lines[at + 1][column]) } end
            return product.b.load(each, left + column, depth + at, 1)[1]
          end)
          for row = 0, p.rows - 1 do
            local sum = reals.variable(each, "sum", lane, parts)
            reals.assign(each, sum, sum_at(row, column))
            for at, value in ipairs(b) do
              accumulate(each, sum, a[(at - 1) * p.rows + row + 1], value)
            end
            reals.assign(each, sum_at(row, column), sum)
          end
        end)
      end)
    end
    local first, limit = product.depths(top, left, p.rows, number("wide"))
    local rest = let(body, "rest", limit - A.rem(limit - first, p.depths))
    sweep(first, rest, p.depths)
    sweep(rest, limit, 1)
    local function joined_at(row, column)
      local by_re, by_im = sum_at(row, 2 * column), sum_at(row, 2 * column + 1)
      if product.b.is_conjugated then return { by_re[1] + by_im[2], by_re[2] - by_im[1] } end
      return { by_re[1] - by_im[2], by_re[2] + by_im[1] }
    end
    store_tile(body, problem, product, is_flat and joined_at or sum_at, top, left, p.rows, wide)
  end)
  return { outer_body, tiles }
end

--- Tiles are narrower where that gives each core one.
function streamed.arrange(p, sizes)
  local widest = streamed_width(p, sizes.lane, sizes.parts)
  local wanted = divide_up(count_cores(sizes, DIRECT_COST), sizes.count * divide_up(sizes.m, p.rows))
  local across = divide_up(divide_up(sizes.n, widest), wanted) * wanted
  local space, numbers = share_tiles(sizes, p.rows, divide_up(sizes.n, across * LINE) * LINE)
  return space, numbers, space.global_size * p.rows * sizes.parts * (widest * sizes.parts + LINE)
end

function packed.fits(_, sizes) return sizes.k > 0 end
function direct.fits() return true end
function streamed.fits() return true end

local THIN <const> = 4 -- rows
local SHALLOW <const> = 12 -- reals of depth, which do not repay the start of a direct tile

---@type moonkern.gemm_family
local family = { generators = { packed = packed, direct = direct, streamed = streamed }, thin = THIN }

function family.merger() return { kernel = "direct", rows = 1, vectors = 1, lanes = 2 } end

--- With `fill`, each core gets a slice.
function family.count_slices(p, sizes)
  if p.fill ~= 1 then return 1 end
  return count_cores(sizes, p.kernel == "packed" and 1 or DIRECT_COST)
end

--- The bytes in a vector, and the number of such registers.
local function find_registers()
  if cpu_classes() == "avx512" then return 64, 32 end
  return 32, 16
end

local function packed_parameters(rows, vectors, lanes, depth, panel)
  local p = { kernel = "packed", rows = rows, vectors = vectors, lanes = lanes, depth = depth, panel = panel }
  p.block, p.unroll = 4, 2
  return p
end

--- Whether there is much work on matrices that would leave most of a packed tile empty.
local function is_slight(sizes)
  local is_small = sizes.m <= 12 and sizes.n <= (sizes.b_along == "outer" and LINE or 8)
  return is_small and sizes.count * sizes.k >= 1024
end

--- Sums take three quarters of the registers, and a panel 512 KB.
function family.default(sizes)
  local size, parts, bytes, registers = element.of(sizes.lane).size, sizes.parts, find_registers()
  local p = packed_parameters(registers * 3 // 8, 2 // parts, bytes // size, 256, 1024 // bytes)
  if sizes.a_along == "outer" then p.block = 16 end -- for longer runs of neighbours
  if sizes.m > THIN and sizes.b_along == "outer" and is_slight(sizes) then
    p = { kernel = "streamed", rows = 4, depths = 2 }
  elseif sizes.m <= THIN or sizes.k == 0 or is_slight(sizes) then
    local rows = sizes.m == 1 and 1 or 2
    p = { kernel = "direct", rows = rows, vectors = rows * parts > 2 and 2 or 4, lanes = 32 // size }
    if sizes.b_along == "outer" and sizes.n >= LINE then
      p = { kernel = "streamed", rows = rows, depths = 8 // rows }
    elseif sizes.k <= SHALLOW // parts and sizes.n >= 4 * LINE then
      p = { kernel = "streamed", rows = rows, depths = 4 }
    end
  end
  -- With few rows and columns to share out, each core would read the whole of a factor.
  p.fill = sizes.count == 1 and sizes.m * sizes.n <= 1 << 14 and sizes.k >= 2048 and 1 or 0
  if p.kernel == "direct" and sizes.n >= 16 * sizes.info.compute_units then p.fill = 0 end
  return p
end

function family.candidates()
  local candidates = {}
  for _, tile in ipairs { { 6, 1 }, { 6, 2 }, { 4, 3 }, { 12, 1 }, { 12, 2 }, { 8, 3 }, { 6, 4 } } do
    for _, lanes in ipairs { 4, 8, 16 } do
      for _, panel in ipairs { { 128, 64 }, { 256, 32 }, { 256, 64 }, { 512, 32 } } do
        for fill = 0, 1 do
          local p = packed_parameters(tile[1], tile[2], lanes, panel[1], panel[2] // tile[2])
          candidates[#candidates + 1], p.fill = p, fill
        end
      end
    end
  end
  return candidates
end

function family.suits(p, sizes)
  local bytes, registers = find_registers()
  local sums = p.rows * p.vectors * sizes.parts
  return p.lanes * element.of(sizes.lane).size == bytes
    and sums >= 12
    and sums <= registers * 3 // 4
    and (p.fill == 0 or sizes.k >= max(sizes.m, sizes.n) * 4)
end

return family
