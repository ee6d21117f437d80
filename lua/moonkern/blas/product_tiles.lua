--- The first step of a product with a stored matrix: each tile's sums along its rows, down its columns, or both in one
--- reading. A block of `1 << height_bits` rows is cut into tiles from its first column on. Row i's sum in a block's
--- tile t is `row_sums[t * (bottom - top) + i - top]`. Column j's in block b is `column_sums[b * span + j - first]`.
local draft = require "moonkern.draft"
local lanes = require "moonkern.blas.lanes"
local mk = require "moonkern"
local stored = require "moonkern.blas.stored"

local A, add, add_loop, add_unrolled = mk.ast, draft.add, draft.add_loop, draft.add_unrolled
local declare, let = draft.declare, draft.let

local WARP <const> = 32
local WARPS <const> = 8

local tiles = { GPU_GROUP = WARP * WARPS }

local function parameters(precision)
  local form =
    "x: const W*, row_sign: R, column_sign: R, height_bits: int32, span: int64, row_sums: W*, column_sums: W*"
  return stored.parameters("const " .. precision.type, (form:gsub("[WR]", { W = precision.wide, R = precision.real })))
end

--- The columns that some rows all have, as vectors.
local function add_common_part(body, precision, mode, p, i, first, limit, sums)
  local rows, steps, results, multipliers = {}, {}, {}, {}
  for k = 1, p.at_once do
    rows[k] = let(body, "row", stored.row(p, i + (k - 1)))
    if mode.rows then
      steps[k], results[k] = lanes.dot(body, precision, p.row_sign)
    end
    if mode.columns then multipliers[k] = lanes.multiplier(body, precision, p.x[i + (k - 1)], p.column_sign) end
  end
  add_loop(body, "j", "int64", { first, limit, lanes.count(precision) }, function(j, each)
    local x, values = mode.rows and lanes.load(each, precision, "xs", p.x + j), {}
    for k, row in ipairs(rows) do
      values[k] = lanes.load(each, precision, "values", row + j)
      if x then add(each, steps[k](values[k], x)) end
    end
    if not mode.columns then return end
    lanes.accumulate(each, precision, sums + j, function(total)
      for k, multiply_add in ipairs(multipliers) do
        total = multiply_add(total, values[k])
      end
      return total
    end)
  end)
  for k, result in ipairs(results) do
    add(body, A.assign(p.row_sums[i + (k - 1) - p.top], result))
  end
end

--- What a row has before the common part and after it.
local function add_ends(body, precision, mode, p, i, first, limit, sums)
  local row, own_limit = let(body, "row", stored.row(p, i)), let(body, "own_limit", stored.limit(p, i))
  local own_first, sum = let(body, "own_first", stored.first(p, i)), declare(body, "sum", precision.wide)
  local before = p.at_once > 1 and { own_first, A.min(first, own_limit) } or nil
  for _, bounds in ipairs { { A.max(limit, own_first), own_limit }, before } do
    add_loop(body, "j", "int64", bounds, function(j, each)
      if mode.rows then add(each, A.update(sum, "+", stored.value(precision, row[j], p.row_sign) * p.x[j])) end
      if mode.columns then
        add(each, A.update(sums[j], "+", stored.value(precision, row[j], p.column_sign) * p.x[i]))
      end
    end)
  end
  if not mode.rows then return end
  add(body, A.when(A.lt(first, limit), A.update(sum, "+", p.row_sums[i - p.top])), A.assign(p.row_sums[i - p.top], sum))
end

local function add_block(body, precision, mode, p, block)
  local top = let(body, "block_top", p.top + (block << p.height_bits))
  local bottom = let(body, "block_bottom", A.min(top + (A.constant(1, "int64") << p.height_bits), p.bottom))
  local sums = let(body, "block_sums", p.column_sums + (block * p.span - stored.first(p, top)))
  if mode.columns then
    local columns = { stored.first(p, top), stored.limit(p, bottom - 1) }
    add_loop(body, "j", "int64", columns, function(j) return A.assign(sums[j], 0) end)
  end
  add_loop(body, "i", "int64", { top, bottom, p.at_once }, function(i, each)
    local first, common = let(each, "first", stored.first(p, i + (p.at_once - 1))), {}
    local limit = lanes.whole(each, precision, first, A.select(A.le(i + p.at_once, bottom), stored.limit(p, i), 0))
    add_common_part(common, precision, mode, p, i, first, limit, sums)
    add(each, A.when(A.lt(first, limit), common))
    add_loop(
      each,
      "own",
      "int64",
      { i, A.min(i + p.at_once, bottom) },
      function(own, ends) add_ends(ends, precision, mode, p, own, first, limit, sums) end
    )
  end)
end

--- A tile is a whole block. A work-item takes one from each end, so that all have as much of a triangle. It sums
--- `at_once` rows together, which share the loads of x and of the column sums.
---@type fun(precision: moonkern.precision, mode: moonkern.product_mode, at_once: integer): moonkern.ast_kernel
tiles.for_cpu = draft.cached(function(precision, mode, at_once)
  local p, body = parameters(precision), {}
  p.at_once = at_once
  local near = let(body, "near", A.get_global_id(0))
  local far = let(body, "far", (p.bottom - p.top - 1 >> p.height_bits) - near)
  add_loop(
    body,
    "side",
    "int32",
    { 0, A.select(A.eq(near, far), 1, 2) },
    function(side, each) add_block(each, precision, mode, p, let(each, "block", A.select(A.eq(side, 0), near, far))) end
  )
  return draft.kernel("blas_sum_" .. mode.name, p, body)
end)

--- The powers of two that give a tile's size on a GPU.
---@param precision moonkern.precision
---@return integer height_bits
---@return integer width_bits
function tiles.gpu_size(precision) return precision.size == 16 and 5 or 7, precision.size == 4 and 8 or 7 end

--- A warp's next rows: all their loads come first, to be in flight together.
local function add_gpu_rows(body, precision, mode, p, t, round, count)
  local rows = {}
  for r = 1, count do
    local own = let(body, "own", (round + (r - 1)) * WARPS + t.warp)
    local i = let(body, "i", A.min(t.top + own, p.bottom - 1))
    local function in_tile(column) return A.cast(A.clamp(column - t.left, 0, t.width), "int32") - t.lane end
    local first = let(body, "first", in_tile(stored.first(p, i)))
    local limit = let(body, "limit", A.select(A.lt(t.top + own, p.bottom), in_tile(stored.limit(p, i)), 0))
    local row = let(body, "row", stored.row(p, i) + (t.left + t.lane))
    local values = declare(body, "values", "%s[%d]", precision.type, t.each)
    local function is_stored(k) return A.land(A.ge(k * WARP, first), A.lt(k * WARP, limit)) end
    add_unrolled(body, t.each, function(k) return A.when(is_stored(k), A.assign(values[k], row[k * WARP])) end)
    rows[r] = { own = own, values = values, is_stored = is_stored, x = mode.columns and let(body, "factor", p.x[i]) }
  end
  for _, row in ipairs(rows) do
    local sum = declare(body, "sum", precision.wide)
    add_unrolled(body, t.each, function(k)
      local function value(sign) return stored.value(precision, row.values[k], sign) end
      local terms = {}
      if mode.rows then add(terms, A.update(sum, "+", value(p.row_sign) * t.xs[k])) end
      if mode.columns then add(terms, A.update(t.down[k], "+", value(p.column_sign) * row.x)) end
      return A.when(row.is_stored(k), terms)
    end)
    if mode.rows then add(body, A.assign(t.shared[row.own * (WARP + 1) + t.lane], sum)) end
  end
end

--- Adds a loop for the sum of `count` elements of local memory.
local function shared_sum(body, precision, t, first, step, count)
  local total = declare(body, "total", precision.wide)
  add_unrolled(body, count, function(k) return A.update(total, "+", t.shared[first + k * step]) end)
  return total
end

--- A group takes a tile, and each of its warps every eighth row.
---@type fun(precision: moonkern.precision, mode: moonkern.product_mode): moonkern.ast_kernel
tiles.for_gpu = draft.cached(function(precision, mode)
  local p, body, height_bits, width_bits = parameters(precision), {}, tiles.gpu_size(precision)
  local height, t = 1 << height_bits, { width = 1 << width_bits, each = (1 << width_bits) // WARP }
  t.shared = declare(body, "exchange", "local %s[%d]", precision.wide, math.max(height * (WARP + 1), WARPS * t.width))
  local item, tile, block = let(body, "item", A.get_local_id(0)), A.get_group_id(0), A.get_group_id(1)
  t.lane, t.warp = let(body, "lane", item & WARP - 1), let(body, "warp", item >> 5)
  t.top = let(body, "tile_top", p.top + block * height)
  t.left = let(body, "tile_left", stored.first(p, t.top) + tile * t.width)
  local columns = let(body, "columns", stored.limit(p, A.min(t.top + height, p.bottom) - 1) - t.left)
  add(body, A.when(A.le(columns, 0), A.ret()))
  if mode.rows then
    t.xs = declare(body, "xs", "%s[%d]", precision.wide, t.each)
    add_unrolled(body, t.each, function(k)
      local column = k * WARP + t.lane
      return A.when(A.lt(column, columns), A.assign(t.xs[k], p.x[t.left + column]))
    end)
  end
  if mode.columns then t.down = declare(body, "down", "%s[%d]", precision.wide, t.each) end
  local at_once = precision.size == 16 and 1 or precision.type == "float16" and 4 or 2
  add_loop(
    body,
    "round",
    "int32",
    { 0, height // WARPS, at_once },
    function(round, each) add_gpu_rows(each, precision, mode, p, t, round, at_once) end
  )
  if mode.rows then
    local sums = {}
    local total = shared_sum(sums, precision, t, item * (WARP + 1), 1, WARP)
    add(sums, A.assign(p.row_sums[tile * (p.bottom - p.top) + (t.top - p.top) + item], total))
    add(body, A.barrier(), A.when(A.lt(item, A.min(p.bottom - t.top, height)), sums))
  end
  if mode.columns then
    local sums = {}
    if mode.rows then add(body, A.barrier()) end
    add_unrolled(
      body,
      t.each,
      function(k) return A.assign(t.shared[t.warp * t.width + k * WARP + t.lane], t.down[k]) end
    )
    local total = shared_sum(sums, precision, t, item, t.width, WARPS)
    add(sums, A.assign(p.column_sums[block * p.span + tile * t.width + item], total))
    add(body, A.barrier(), A.when(A.lt(item, A.min(columns, t.width)), sums))
  end
  return draft.kernel("blas_sum_" .. mode.name, p, body)
end)

return tiles
