--- Forward substitution on one diagonal block of a lower triangle: `b = alpha * inverse(a) * b` for the rows from
--- `first` on. Positions past the block's edges read its last ones again, and are never stored.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"
local precision = require "moonkern.blas.precision"
local reals = require "moonkern.blas.reals"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let
local accumulate, assign, list, times = reals.accumulate, reals.assign, reals.list, reals.times

local CPU_ROWS <const> = 64
local CPU_VECTORS <const> = 8 -- of 32 bytes, which is enough to hide the latency of a multiply-add
local TEAM <const> = 8 -- threads that share a column on a GPU
local GPU_COLUMNS <const> = 32
local PANELS_A_TEST <const> = 4 -- skipped together once they are past the block's end

--- The parameters, and functions that build the accesses. Rows count from the block's first.
local function open_block(type, conjugates)
  local lane, parts = precision.arithmetic(type)
  local wide = parts == 2 and type or lane
  local format = "alpha: %s, a: const %s[][], b: %s[][], first: int64, count: int64, unit: bool"
  local given = draft.parameters(format, wide, type, type)
  local block = { lane = lane, parts = parts, parameters = given, count = given.count, width = A.extent(given.b, 1) }
  local function split(body, value) return reals.split(let(body, "value", value)) end
  local function widened(entry) return conjugates and A.conj(A.cast(entry, wide)) or A.cast(entry, wide) end
  local function inside(row) return given.first + A.min(row, given.count - 1) end

  function block.entry(row, column) return given.a[inside(row)][inside(column)] end
  function block.negative(body, entry) return split(body, -widened(entry)) end
  --- Of an entry on the diagonal, with its scale.
  function block.reciprocal(body, entry)
    local divisor = let(body, "divisor", A.select(given.unit, A.constant(1, wide), widened(entry)))
    local reciprocal, scale = reals.reciprocal(body, divisor)
    return reals.split(reciprocal), scale
  end
  function block.load(body, row, column)
    return split(body, A.cast(given.b[given.first + row][column], wide) * given.alpha)
  end
  function block.store(row, column, value)
    return A.assign(given.b[given.first + row][column], A.cast(reals.joined(value), type))
  end
  return block
end

local function let_value(body, name, value)
  return list(#value, function(part) return let(body, name, value[part + 1]) end)
end

local function strip_width(type)
  local lane, parts = precision.arithmetic(type)
  return CPU_VECTORS * 32 // (element.of(lane).size * parts)
end

--- A work-item copies a strip of columns, and solves it a row of vectors at a time.
local for_cpu = draft.cached(function(type, conjugates, is_by_rows)
  local block, body, width = open_block(type, conjugates), {}, strip_width(type)
  local parts, vectors = block.parts, CPU_VECTORS // block.parts
  local strip = draft.declare(body, "strip", "local %sx%d[%d]", block.lane, width // vectors, CPU_ROWS * CPU_VECTORS)
  local scalars = let(body, "reals", A.cast(A.address(strip[0]), ("local %s*"):format(block.lane)))
  local left = let(body, "left", A.get_global_id(0) * width)
  local wide = let(body, "wide", A.min(block.width - left, width))
  local function each_element(first, limit, visit)
    local bounds = { { 0, block.count }, { first, limit } }
    add_loop(body, "outer", "int64", bounds[is_by_rows and 1 or 2], function(outer, outer_body)
      add_loop(outer_body, "inner", "int64", bounds[is_by_rows and 2 or 1], function(inner, inner_body)
        local row, column = is_by_rows and outer or inner, is_by_rows and inner or outer
        local places = list(parts, function(part) return scalars[(row * parts + part) * width + column] end)
        visit(inner_body, row, left + column, places)
      end)
    end)
  end
  local function vector(row, v)
    return list(parts, function(part) return strip[(row * parts + part) * vectors + v] end)
  end

  each_element(0, wide, function(inner, row, column, places) assign(inner, places, block.load(inner, row, column)) end)
  each_element(wide, width, function(inner, _, _, places) assign(inner, places, { 0, 0 }) end)
  add_loop(body, "row", "int64", { 0, block.count }, function(row, row_body)
    local sums = list(vectors, function(v) return let_value(row_body, "sum", vector(row, v)) end)
    add_loop(row_body, "earlier", "int64", { 0, row }, function(earlier, step)
      local factor = block.negative(step, block.entry(row, earlier))
      for v, sum in ipairs(sums) do
        accumulate(step, sum, factor, vector(earlier, v - 1))
      end
    end)
    local inverse, scale = block.reciprocal(row_body, block.entry(row, row))
    for v, sum in ipairs(sums) do
      assign(row_body, vector(row, v - 1), times(inverse, times({ scale }, sum)))
    end
  end)
  each_element(0, wide, function(inner, row, column, places) add(inner, block.store(row, column, places)) end)
  return draft.kernel("trsm_strips", block.parameters, body)
end)

local function gpu_rows(type) return element.of(type).size <= 4 and 256 or 64 end

--- A team holds a column in registers, each member every eighth row. For each panel of eight columns of the triangle,
--- all members solve its top for themselves, and then bring their later rows up to date and move them up.
local for_gpu = draft.cached(function(type, conjugates)
  local block, body, rows = open_block(type, conjugates), {}, gpu_rows(type)
  local lane, parts, panels, threads = block.lane, block.parts, rows // TEAM, TEAM * GPU_COLUMNS
  local panel = draft.declare(body, "panel", "local %sx%d[2][%d][%d]", lane, TEAM, parts, rows)
  local tops = draft.declare(body, "tops", "local %s[2][%d][%d][%d]", lane, parts, TEAM, GPU_COLUMNS)
  local scales = draft.declare(body, "scales", "local %sx%d[2]", lane, TEAM)
  local scalars = let(body, "reals", A.cast(A.address(panel[0][0][0]), ("local %s*"):format(lane)))
  local thread = let(body, "thread", A.get_local_id(0))
  local member, seat = let(body, "member", A.quot(thread, GPU_COLUMNS)), let(body, "seat", A.rem(thread, GPU_COLUMNS))
  local column = let(body, "column", A.get_group_id(0) * GPU_COLUMNS + seat)
  local own = list(panels, function(at)
    local row = A.min(member + at * TEAM, block.count - 1)
    return let_value(body, "own", block.load(body, row, A.min(column, block.width - 1)))
  end)
  local piece_row, piece_column = A.quot(thread, TEAM), A.rem(thread, TEAM)
  local function piece(start, at) return block.entry(start + (piece_row + at * GPU_COLUMNS), start + piece_column) end
  local pieces = list(rows // GPU_COLUMNS, function(at) return let(body, "piece", piece(0, at)) end)

  add_loop(body, "start", "int64", { 0, block.count, TEAM }, function(start, step)
    local buffer = let(step, "buffer", A.quot(start, TEAM) & 1)
    local function top(row)
      return list(parts, function(part) return tops[buffer][part][row][seat] end)
    end
    local function factors(into, row)
      local lines = list(parts, function(part) return let(into, "line", panel[buffer][part][row]) end)
      return list(TEAM, function(depth)
        return list(parts, function(part) return lines[part + 1][depth] end)
      end)
    end
    for at, entry in ipairs(pieces) do
      local own_place = (at - 1) * threads + thread
      local function place(part) return scalars[(buffer * parts + part) * (rows * TEAM) + own_place] end
      local moves = {}
      assign(moves, list(parts, place), block.negative(moves, entry))
      if at == 1 then
        local diagonal = {}
        local reciprocal, scale = block.reciprocal(diagonal, entry)
        assign(diagonal, list(parts, place), reciprocal)
        add(diagonal, A.assign(A.cast(A.address(scales[buffer]), ("local %s*"):format(lane))[piece_row], scale))
        add(moves, A.when(A.eq(piece_row, piece_column), diagonal))
      end
      add(moves, A.assign(entry, piece(start + TEAM, at - 1)))
      add(step, at == 1 and moves or A.when(A.lt(start + (at - 1) * GPU_COLUMNS, block.count), moves))
    end
    assign(step, top(member), own[1])
    add(step, A.barrier())

    local solved, own_scales = {}, let(step, "own_scales", scales[buffer])
    for row = 0, TEAM - 1 do
      local sum, line, keep = let_value(step, "sum", top(row)), factors(step, row), {}
      for earlier, value in ipairs(solved) do
        accumulate(step, sum, line[earlier], value)
      end
      solved[row + 1] = let_value(step, "solved", times(line[row + 1], times({ own_scales[row] }, sum)))
      assign(keep, own[1], solved[row + 1])
      add(step, A.when(A.eq(member, row), keep))
    end
    local is_inside = A.land(A.lt(start + member, block.count), A.lt(column, block.width))
    add(step, A.when(is_inside, block.store(start + member, column, own[1])))
    for first = 1, panels - 1, PANELS_A_TEST do
      local updates = {}
      for later = first, math.min(first + PANELS_A_TEST, panels) - 1 do
        assign(updates, own[later], own[later + 1])
        for depth, factor in ipairs(factors(updates, member + later * TEAM)) do
          accumulate(updates, own[later], factor, solved[depth])
        end
      end
      add(step, A.when(A.lt(start + first * TEAM, block.count), updates))
    end
  end)
  return draft.kernel("trsm_teams", block.parameters, body)
end)

--- The kernel for blocks of `b`, its space, and the most rows in a block. It takes `alpha, a, b, first, count, unit`.
---@param b moonkern.array
---@param conjugates boolean
---@param is_cpu boolean
---@param is_by_rows boolean a row of `b` has the shorter stride
---@return moonkern.ast_kernel
---@return table
---@return integer
return function(b, conjugates, is_cpu, is_by_rows)
  local type, columns = b:dtype(), b:size(2)
  if is_cpu then
    return for_cpu(type, conjugates, is_by_rows), axis.groups(axis.divide_up(columns, strip_width(type)), 1), CPU_ROWS
  end
  local space = axis.groups(axis.divide_up(columns, GPU_COLUMNS), TEAM * GPU_COLUMNS)
  return for_gpu(type, conjugates), space, gpu_rows(type)
end
