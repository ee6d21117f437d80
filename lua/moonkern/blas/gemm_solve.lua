--- Forward substitution on one diagonal block of a lower triangle: `b = alpha * inverse(a) * b` for the rows from
--- `first` on. Positions past the block's edges read its last ones again, and are never stored.
local axis = require "moonkern.axis"
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"
local problems = require "moonkern.blas.gemm_problem"

local A, add, add_loop, let = mk.ast, draft.add, draft.add_loop, draft.let
local accumulate, list, times = problems.accumulate, problems.list, problems.times

local CPU_ROWS <const> = 64
local CPU_VECTORS <const> = 8 -- of 32 bytes, which is enough to hide the latency of a multiply-add
local TEAM <const> = 8 -- threads that share a column on a GPU
local GPU_COLUMNS <const> = 32

--- The parameters, and functions that build the accesses. Rows count from the block's first.
local function open_block(type, conjugates)
  local lane, parts = problems.arithmetic(type)
  local wide = parts == 2 and type or lane
  local format = "alpha: %s, a: const %s[][], b: %s[][], first: int64, count: int64, unit: bool"
  local given = draft.parameters(format, wide, type, type)
  local block = { lane = lane, parts = parts, parameters = given, count = given.count, width = A.extent(given.b, 1) }
  local function split(body, value)
    value = let(body, "value", value)
    return parts == 2 and { value.re, value.im } or { value }
  end
  local function inside(row) return given.first + A.min(row, given.count - 1) end

  --- The inverse of an element on the diagonal, and the negative of any other.
  function block.factor(body, row, column, is_diagonal)
    local value = A.cast(given.a[inside(row)][inside(column)], wide)
    value = let(body, "entry", conjugates and A.conj(value) or value)
    local inverse = A.select(given.unit, A.constant(1, wide), 1 / value)
    if is_diagonal == true then return split(body, inverse) end
    return split(body, is_diagonal and A.select(is_diagonal, inverse, -value) or -value)
  end
  function block.load(body, row, column)
    return split(body, A.cast(given.b[given.first + row][column], wide) * given.alpha)
  end
  function block.store(row, column, value)
    return A.assign(
      given.b[given.first + row][column],
      A.cast(value[2] and A.complex(value[1], value[2]) or value[1], type)
    )
  end
  return block
end

local function assign(body, places, value)
  for part, place in ipairs(places) do
    add(body, A.assign(place, value[part]))
  end
end

local function let_value(body, name, value)
  return list(#value, function(part) return let(body, name, value[part + 1]) end)
end

local function strip_width(type)
  local lane, parts = problems.arithmetic(type)
  return CPU_VECTORS * 32 // (element.of(lane).size * parts)
end

--- A work-item copies a strip of columns, and solves it a row of vectors at a time.
local for_cpu = draft.cached(function(type, conjugates, is_by_rows)
  local block, body, width = open_block(type, conjugates), {}, strip_width(type)
  local parts, vectors = block.parts, CPU_VECTORS // block.parts
  local strip = draft.declare(body, "strip", "local %sx%d[%d]", block.lane, width // vectors, CPU_ROWS * CPU_VECTORS)
  local reals = let(body, "reals", A.cast(A.address(strip[0]), ("local %s*"):format(block.lane)))
  local left = let(body, "left", A.get_global_id(0) * width)
  local wide = let(body, "wide", A.min(block.width - left, width))
  local function each_element(first, limit, visit)
    local bounds = { { 0, block.count }, { first, limit } }
    add_loop(body, "outer", "int64", bounds[is_by_rows and 1 or 2], function(outer, outer_body)
      add_loop(outer_body, "inner", "int64", bounds[is_by_rows and 2 or 1], function(inner, inner_body)
        local row, column = is_by_rows and outer or inner, is_by_rows and inner or outer
        local places = list(parts, function(part) return reals[(row * parts + part) * width + column] end)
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
      local factor = block.factor(step, row, earlier)
      for v, sum in ipairs(sums) do
        accumulate(step, sum, factor, vector(earlier, v - 1))
      end
    end)
    local inverse = block.factor(row_body, row, row, true)
    for v, sum in ipairs(sums) do
      assign(row_body, vector(row, v - 1), times(inverse, sum))
    end
  end)
  each_element(0, wide, function(inner, row, column, places) add(inner, block.store(row, column, places)) end)
  return draft.kernel("trsm_strips", block.parameters, body)
end)

local function gpu_rows(type) return element.of(type).size <= 4 and 128 or 64 end

--- A team holds a column in registers, each member every eighth row. For each panel of eight columns of the triangle,
--- all members solve its top for themselves, and then bring their later rows up to date.
local for_gpu = draft.cached(function(type, conjugates)
  local block, body, rows = open_block(type, conjugates), {}, gpu_rows(type)
  local lane, parts, panels, threads = block.lane, block.parts, rows // TEAM, TEAM * GPU_COLUMNS
  local panel = draft.declare(body, "panel", "local %sx%d[2][%d][%d]", lane, TEAM, parts, rows)
  local tops = draft.declare(body, "tops", "local %s[2][%d][%d][%d]", lane, parts, TEAM, GPU_COLUMNS)
  local reals = let(body, "reals", A.cast(A.address(panel[0][0][0]), ("local %s*"):format(lane)))
  local thread = let(body, "thread", A.get_local_id(0))
  local member, seat = let(body, "member", A.quot(thread, GPU_COLUMNS)), let(body, "seat", A.rem(thread, GPU_COLUMNS))
  local column = let(body, "column", A.get_group_id(0) * GPU_COLUMNS + seat)
  local own = list(panels, function(at)
    local row = A.min(member + at * TEAM, block.count - 1)
    return let_value(body, "own", block.load(body, row, A.min(column, block.width - 1)))
  end)
  local function fetch(number)
    local pieces = {}
    for start = number * TEAM * TEAM // threads * threads, rows * TEAM - 1, threads do
      local row, depth = A.quot(thread, TEAM) + start // TEAM, A.rem(thread, TEAM) + number * TEAM
      pieces[#pieces + 1] = { start = start, value = block.factor(body, row, depth, A.eq(row, depth)) }
    end
    return pieces
  end

  local pieces = fetch(0)
  for number = 0, panels - 1 do
    local buffer = number % 2
    local function top(row)
      return list(parts, function(part) return tops[buffer][part][row][seat] end)
    end
    local function factors(row)
      local lines = list(parts, function(part) return let(body, "line", panel[buffer][part][row]) end)
      return list(TEAM, function(depth)
        return list(parts, function(part) return lines[part + 1][depth] end)
      end)
    end
    for _, piece in ipairs(pieces) do
      local function place(part) return reals[thread + ((buffer * parts + part) * rows * TEAM + piece.start)] end
      assign(body, list(parts, place), piece.value)
    end
    assign(body, top(member), own[number + 1])
    add(body, A.barrier())
    pieces = number + 1 < panels and fetch(number + 1) or {}
    local solved = {}
    for row = 0, TEAM - 1 do
      local sum, line, keep = let_value(body, "sum", top(row)), factors(number * TEAM + row), {}
      for earlier, value in ipairs(solved) do
        accumulate(body, sum, line[earlier], value)
      end
      solved[row + 1] = let_value(body, "solved", times(line[row + 1], sum))
      assign(keep, own[number + 1], solved[row + 1])
      add(body, A.when(A.eq(member, row), keep))
    end
    for later = number + 1, panels - 1 do
      for depth, factor in ipairs(factors(member + later * TEAM)) do
        accumulate(body, own[later + 1], factor, solved[depth])
      end
    end
  end
  for at, value in ipairs(own) do
    local row = member + (at - 1) * TEAM
    add(body, A.when(A.land(A.lt(row, block.count), A.lt(column, block.width)), block.store(row, column, value)))
  end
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
