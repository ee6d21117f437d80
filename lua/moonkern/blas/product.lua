--- `y = alpha M x + beta y` for a stored matrix, its transpose, or the symmetric matrix that is made of both. Tiles are
--- summed first, and a second launch gathers their sums. A narrow or small matrix is gathered directly instead.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local mk = require "moonkern"
local of = require("moonkern.blas.precision").of
local stored = require "moonkern.blas.stored"
local tiles = require "moonkern.blas.product_tiles"

local A, add, add_loop, declare, let = mk.ast, draft.add, draft.add_loop, draft.declare, draft.let

local WIDEST_DIRECT <const> = { cpu = 16, gpu = 32 }
local LEAST_CPU_BLOCK <const> = 1 << 15 -- elements, to repay waking a thread
local SHORTEST_INTERLEAVED <const> = 1024 -- reading a narrower band's rows side by side defeats a CPU's prefetcher
local WIDEST_UNROLLED <const> = 7
local LEAST_UNROLLED_ROWS <const> = 1024 -- to repay a kernel for each width
local BAND_RUN <const> = 1 << 14 -- rows
local BLOCKS_PER_CORE <const> = 8
local GPU_OUTPUTS <const> = 32 -- for each group that shares out long lists of sums
local GPU_SHARES <const> = 16
local LEAST_SHARED <const> = 16

---@class moonkern.product_mode
---@field name string
---@field rows? boolean whether `y[i]` takes `M[i][j] x[j]`
---@field columns? boolean whether `y[j]` takes `M[i][j] x[i]`

---@class moonkern.product
---@field mode moonkern.product_mode
---@field row_sign number -1 conjugates the elements that `rows` takes
---@field column_sign number
---@field has_diagonal boolean adds `x[i]`; with both modes, it says that the stored diagonal is real

local product = {
  ROWS = { name = "rows", rows = true },
  COLUMNS = { name = "columns", columns = true },
  BOTH = { name = "both", rows = true, columns = true },
}

--- The rows that reach a column.
local function rows_of(p, j) return A.max(p.top, j - p.above), A.min(p.bottom, j + p.below + 1) end

local function add_elements(body, precision, mode, p, at, sum)
  if mode.rows then
    local row = let(body, "row", stored.row(p, at))
    add_loop(
      body,
      "j",
      "int64",
      { stored.first(p, at), stored.limit(p, at) },
      function(j) return A.update(sum, "+", stored.value(precision, row[j], p.row_sign) * p.x[j]) end
    )
  end
  if not mode.columns then return end
  add_loop(
    body,
    "i",
    "int64",
    { rows_of(p, at) },
    function(i) return A.update(sum, "+", stored.value(precision, stored.row(p, i)[at], p.column_sign) * p.x[i]) end
  )
end

--- The same for a band of a few diagonals, with no loop.
local function add_diagonals(body, precision, mode, p, at, sum, count, is_inside)
  for k = 0, count - 1 do
    local place = let(body, "place", p.offset - p.below + k)
    local function add_term(other, first, limit, i, sign)
      local addition = A.update(sum, "+", stored.value(precision, p.a[i][place], sign) * p.x[other])
      add(body, is_inside and addition or A.when(A.land(A.ge(other, first), A.lt(other, limit)), addition))
    end
    if mode.rows then add_term(at - p.below + k, p.left, p.right, at, p.row_sign) end
    if mode.columns then add_term(at + p.below - k, p.top, p.bottom, at + p.below - k, p.column_sign) end
  end
end

local function add_tile_sums(body, mode, p, at, sum, share, shares)
  local function top_of(block) return p.top + (block << p.height_bits) end
  if mode.rows then
    local block = let(body, "block", at - p.top >> p.height_bits)
    local last_row = A.min(top_of(block + 1), p.bottom) - 1
    local columns = let(body, "columns", stored.limit(p, last_row) - stored.first(p, top_of(block)))
    add_loop(
      body,
      "tile",
      "int64",
      { share, A.sar(columns - 1, p.width_bits) + 1, shares },
      function(tile) return A.update(sum, "+", p.row_sums[tile * (p.bottom - p.top) + (at - p.top)]) end
    )
  end
  if not mode.columns then return end
  local first, limit = rows_of(p, at)
  local blocks = A.select(A.lt(first, limit), (limit - 1 - p.top >> p.height_bits) + 1, 0)
  add_loop(
    body,
    "block",
    "int64",
    { (first - p.top >> p.height_bits) + share, blocks, shares },
    function(block) return A.update(sum, "+", p.column_sums[block * p.span + (at - stored.first(p, top_of(block)))]) end
  )
end

local function add_result(body, precision, mode, p, at, sum, is_band)
  if mode == product.BOTH then
    local diagonal =
      let(body, "diagonal", A.cast(is_band and p.a[at][p.offset] or stored.row(p, at)[at], precision.wide))
    if precision.parts == 2 then add(body, A.when(p.has_diagonal, A.assign(diagonal.im, 0))) end
    add(body, A.update(sum, "+", diagonal * p.x[at]))
  else
    add(body, A.when(p.has_diagonal, A.update(sum, "+", p.x[at])))
  end
  add(body, A.when(A.ne(p.alpha, 1), A.update(sum, "*", p.alpha)))
  add(body, A.when(A.ne(p.beta, 0), A.update(sum, "+", p.beta * A.cast(p.y[at], precision.wide))))
  add(body, A.assign(p.y[at], sum))
end

local function parameters(precision, output_type, more)
  local form = "x: const W*, row_sign: R, column_sign: R, has_diagonal: bool, alpha: W, beta: W, y: %s[]" .. more
  form = form:gsub("[WR]", { W = precision.wide, R = precision.real })
  return stored.parameters("const " .. precision.type, form, output_type)
end

--- A CPU's work-item takes a run of results. Only those at the ends of the band need guards.
local band_kernel = draft.cached(function(precision, mode, output_type, diagonals)
  local p, body = parameters(precision, output_type, ""), {}
  local first = let(body, "first", (mode.rows and p.top or p.left) + A.get_global_id(0) * BAND_RUN)
  local limit = let(body, "limit", A.min(first + BAND_RUN, mode.rows and p.bottom or p.right))
  local function results(is_inside)
    return draft.loop("at", "int64", { first, limit }, function(at, each)
      local sum = declare(each, "sum", precision.wide)
      add_diagonals(each, precision, mode, p, at, sum, diagonals, is_inside)
      add_result(each, precision, mode, p, at, sum, true)
    end)
  end
  local is_inside =
    A.land(A.ge(first - diagonals, A.max(p.top, p.left)), A.le(limit + diagonals, A.min(p.bottom, p.right)))
  add(body, A.when(is_inside, results(true), results(false)))
  return draft.kernel("blas_band", p, body)
end)

--- `shares` work-items gather each result, or it is nil for the direct form, which may know its `diagonals`.
local gather_kernel = draft.cached(function(precision, mode, output_type, shares, diagonals)
  local sums_form = ", height_bits: int32, width_bits: int32, span: int64, row_sums: const W*, column_sums: const W*"
  local p, body = parameters(precision, output_type, shares and sums_form or ""), {}
  local at, sum =
    let(body, "at", (mode.rows and p.top or p.left) + A.get_global_id(0)), declare(body, "sum", precision.wide)
  if diagonals then
    add_diagonals(body, precision, mode, p, at, sum, diagonals)
    add_result(body, precision, mode, p, at, sum, true)
  elseif not shares then
    add_elements(body, precision, mode, p, at, sum)
    add_result(body, precision, mode, p, at, sum)
  elseif shares == 1 then
    add_tile_sums(body, mode, p, at, sum, 0, 1)
    add_result(body, precision, mode, p, at, sum)
  else
    local sums = declare(body, "sums", "local %s[%d][%d]", precision.wide, shares, GPU_OUTPUTS)
    local output, share, own, last = A.get_local_id(0), A.get_local_id(1), {}, {}
    local is_wanted = let(body, "is_wanted", A.lt(at, mode.rows and p.bottom or p.right))
    add_tile_sums(own, mode, p, at, sum, A.cast(share, "int64"), shares)
    add_loop(last, "other", "int32", { 1, shares }, function(other) return A.update(sum, "+", sums[other][output]) end)
    add_result(last, precision, mode, p, at, sum)
    add(body, A.when(is_wanted, own), A.assign(sums[share][output], sum), A.barrier())
    add(body, A.when(A.land(is_wanted, A.eq(share, 0)), last))
  end
  return draft.kernel(shares and "blas_gather_sums" or "blas_gather", p, body)
end)

--- Whether one launch makes the product. It reads all of `x` while it writes `y`, so they cannot be the same elements.
---@param m moonkern.stored_matrix
---@return boolean
function product.is_direct(m)
  local widest = WIDEST_DIRECT[axis.info(m.array:device()).is_cpu and "cpu" or "gpu"]
  return m.below + m.above < widest or math.max(m.bottom - m.top, m.right - m.left) <= widest
end

---@return integer height_bits
---@return integer width_bits
local function cpu_size(m, cores)
  local rows, bits = m.bottom - m.top, 2
  while rows >> bits > BLOCKS_PER_CORE * cores or stored.span(m, 1) << bits < LEAST_CPU_BLOCK do
    bits = bits + 1
  end
  return bits, 62
end

--- Sets the elements of `y` that the window's rows or columns give. Both vectors are indexed as the whole matrix is.
---@param m moonkern.stored_matrix
---@param how moonkern.product
---@param alpha number|number[]
---@param x moonkern.array contiguous, in the type that sums take
---@param beta number|number[]
---@param y moonkern.array
function product.run(m, how, alpha, x, beta, y)
  local precision, device, mode, rows = of(m.array), x:device(), how.mode, m.bottom - m.top
  local diagonals = m.below + m.above + 1
  local is_unrolled = m.shift == -1 and diagonals <= WIDEST_UNROLLED and rows >= LEAST_UNROLLED_ROWS
  local outputs, info = mode.rows and rows or m.right - m.left, axis.info(device)
  local function launch(kernel, space, ...)
    stored.launch(kernel, space, m, x, how.row_sign, how.column_sign, how.has_diagonal, alpha, beta, y, ...)
  end
  local function gather(shares, space, ...)
    launch(gather_kernel(precision, mode, y:dtype(), shares, is_unrolled and diagonals), space, ...)
  end
  --- One group, and so one thread, if the results have few terms in all.
  local function one_each(terms)
    local is_small = info.is_cpu and outputs <= info.largest_group and outputs * terms < LEAST_CPU_BLOCK
    return is_small and axis.groups(1, outputs) or outputs
  end
  if is_unrolled and info.is_cpu then
    return launch(band_kernel(precision, mode, y:dtype(), diagonals), axis.groups(axis.divide_up(outputs, BAND_RUN), 1))
  end
  if product.is_direct(m) then return gather(nil, one_each(diagonals)) end

  local height_bits, width_bits = tiles.gpu_size(precision)
  if info.is_cpu then
    height_bits, width_bits = cpu_size(m, info.compute_units)
  end
  local blocks, span = (rows - 1 >> height_bits) + 1, stored.span(m, 1 << height_bits)
  local across = (span - 1 >> width_bits) + 1
  local row_sums <close> = mk.empty(mode.rows and across * rows or 1, precision.wide, device)
  local column_sums <close> = mk.empty(mode.columns and blocks * span or 1, precision.wide, device)
  local at_once = m.shift == -1 and m.below + m.above < SHORTEST_INTERLEAVED and 1 or 4
  local kernel = info.is_cpu and tiles.for_cpu(precision, mode, at_once) or tiles.for_gpu(precision, mode)
  local space = info.is_cpu and axis.groups((blocks + 1) // 2, 1)
    or { global_size = { across * tiles.GPU_GROUP, blocks }, local_size = { tiles.GPU_GROUP, 1 } }
  stored.launch(kernel, space, m, x, how.row_sign, how.column_sign, height_bits, span, row_sums, column_sums)

  local longest = mode.columns and math.min(blocks, span >> height_bits) or across
  if info.is_cpu or longest < LEAST_SHARED or info.largest_group < GPU_OUTPUTS * GPU_SHARES then
    return gather(1, one_each(longest + 1), height_bits, width_bits, span, row_sums, column_sums)
  end
  space = { global_size = { outputs, GPU_SHARES }, local_size = { GPU_OUTPUTS, GPU_SHARES }, round = true }
  gather(GPU_SHARES, space, height_bits, width_bits, span, row_sums, column_sums)
end

return product
