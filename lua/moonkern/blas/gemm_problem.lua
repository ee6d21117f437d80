--- A product as the generators see it: functions that build the loads of A and B and the stores of C. Both factors are
--- read at (outer, depth), where `outer` is C's row for A and C's column for B. Positions count from 0. Sizes and
--- strides are parameters, so no kernel depends on them.
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"
local patches = require "moonkern.blas.patches"
local precision = require "moonkern.blas.precision"
local reals = require "moonkern.blas.reals"

local A, add, let, list = mk.ast, draft.add, draft.let, reals.list

--- All that a factor's loads depend on.
---@class moonkern.gemm_factor_form
---@field rank integer
---@field along "outer"|"depth" the direction with the shorter stride
---@field is_dense boolean that stride is 1
---@field run integer how many elements along it one aligned load takes
---@field conjugate? boolean
---@field structure? "symmetric"|"hermitian"|"triangular"|"patches"
---@field holds_later? boolean the stored triangle is where depth >= outer
---@field unit? boolean

---@class moonkern.gemm_result_form
---@field rank integer
---@field is_dense boolean
---@field run integer
---@field structure? "symmetric"|"hermitian" only one triangle is written
---@field holds_later? boolean that is where column >= row

--- All that a kernel depends on, but for its generator's parameters.
---@class moonkern.gemm_form
---@field type string
---@field batch_rank integer
---@field a moonkern.gemm_factor_form
---@field b moonkern.gemm_factor_form
---@field c moonkern.gemm_result_form

--- `load` gives `run` values that are neighbours along `along`. `start` is added to the depth but kept apart, so that
--- the rest of an address need not be worked out again in a loop.
---@class moonkern.gemm_source
---@field along "outer"|"depth"
---@field run integer
---@field load fun(body: table, outer: moonkern.node, depth: any, run: integer, start?: any): moonkern.gemm_value[]
---@field address? fun(outer: moonkern.node, depth: moonkern.node): moonkern.node if its lines are contiguous
---@field scalars? fun(body: table, outer: any, depth: any): moonkern.node the `address`, as a pointer to plain floats
---@field is_conjugated? boolean which `scalars` leaves to its user

--- Neighbours in a row of C: one, or as many as the problem's `store_run`.
---@class moonkern.gemm_run
---@field row moonkern.node
---@field column moonkern.node
---@field left? moonkern.node with `lane`, the two terms of `column`
---@field lane? moonkern.node the counter of a loop that is to become vector code
---@field values moonkern.gemm_value[]
---@field guard? moonkern.node

--- One of the problem's products. `depths` and `is_idle` take a block of C: its first row and column, and its sizes.
---@class moonkern.gemm_product
---@field a moonkern.gemm_source
---@field b moonkern.gemm_source
---@field store fun(body: table, runs: moonkern.gemm_run[])
---@field depths fun(top: any, left: any, rows: any, columns: any): moonkern.node, moonkern.node first and limit
---@field is_idle? fun(top: any, left: any, rows: any, columns: any): moonkern.node

---@class moonkern.gemm_problem
---@field lane string the real type that sums are kept in
---@field parts integer
---@field store_run integer
---@field epilogue? moonkern.gemm_epilogue what is done with the sums, in place of scaling them into C
---@field deepens? boolean later blocks of C have more depths
---@field parameters moonkern.node[] each is given the argument of its name
---@field parameter fun(name: string, type?: string): moonkern.node an int64 by default
---@field open fun(body: table, index: moonkern.node): moonkern.gemm_product

local problems = {}

---@param type string
---@return moonkern.gemm_problem
local function new_problem(type)
  local lane, parts = precision.arithmetic(type)
  local parameters, named = {}, {}
  local function parameter(name, parameter_type)
    if not named[name] then
      named[name] = A.symbol(name, parameter_type or "int64")
      parameters[#parameters + 1] = named[name]
    end
    return named[name]
  end
  return { lane = lane, parts = parts, store_run = 1, parameters = parameters, parameter = parameter }
end

---@param problem moonkern.gemm_problem
---@param scalar string how each part is stored
---@return moonkern.gemm_value[]
local function unpack_run(problem, scalar, vector, run)
  local lanes = reals.lanes_of(vector, run * problem.parts)
  return list(run, function(position)
    return list(problem.parts, function(part)
      local stored = lanes[position * problem.parts + part + 1]
      return scalar == problem.lane and stored or A.cast(stored, problem.lane)
    end)
  end)
end

--- The address of an array parameter's first element.
---@param problem moonkern.gemm_problem
---@param name string
---@param type string of an element, with its qualifiers
---@param rank integer
---@return moonkern.node
function problems.start_of(problem, name, type, rank)
  local first = problem.parameter(name, type .. ("[]"):rep(rank))
  for _ = 1, rank do
    first = first[0]
  end
  return A.address(first)
end

--- An array parameter's product number `index`, as a function from an offset and a run's length to the run's place.
---@return fun(offset: moonkern.node, run: integer, shift?: moonkern.node): moonkern.node
---@return string scalar
local function open_array(problem, form, body, name, batch)
  local qualifiers, scalar = name == "c" and "" or "const", problem.parts == 2 and problem.lane or form.type
  local start = problems.start_of(problem, name, qualifiers .. " " .. form.type, form[name].rank)
  for level, index in ipairs(batch) do
    start = start + index * problem.parameter(name .. "_step" .. level)
  end
  start = let(body, name .. "_start", start)
  local function place(offset, run, shift)
    local origin = shift and start + shift or start
    if run * problem.parts == 1 then return origin[offset] end
    return reals.vector_at(origin + offset, qualifiers, scalar, run * problem.parts)
  end
  return place, scalar
end

--- Some dimensions of a shape, each as a `size` and a stride for each member. Neighbours that step evenly become one.
---@param shape integer[]
---@param first integer
---@param last integer
---@param members table[]
---@param stride_of fun(member: table, dimension: integer): integer
---@return table[]
function problems.levels(shape, first, last, members, stride_of)
  local levels = {}
  for d = first, last do
    local level, outer = { size = shape[d] }, levels[#levels]
    local merges = outer ~= nil
    for _, member in ipairs(members) do
      level[member] = stride_of(member, d)
      merges = merges and outer[member] == level[member] * level.size
    end
    if level.size > 1 and merges then
      level.size, levels[#levels] = level.size * outer.size, level
    elseif level.size > 1 then
      levels[#levels + 1] = level
    end
  end
  return levels
end

--- The coordinates of a number that counts through some levels, whose sizes are the parameters `name .. level`.
---@param problem moonkern.gemm_problem
---@param body table
---@param name string
---@param levels integer
---@param number moonkern.node
---@return moonkern.node[]
function problems.split(problem, body, name, levels, number)
  local coordinates = {}
  for level = levels, 2, -1 do
    local size = problem.parameter(name .. level)
    coordinates[level], number = let(body, name, A.rem(number, size)), A.quot(number, size)
  end
  coordinates[1] = let(body, name, number)
  return coordinates
end

local function split_index(problem, form, body, index)
  return problems.split(problem, body, "batch", form.batch_rank, index)
end

--- Where element (outer, depth) of the matrix of an image's patches lies in the image, and whether it is not padding.
local function patch_position(problem, body, name, outer, depth)
  local number, offset, inside = problem.parameter, nil, {}
  for _, side in ipairs { "x", "y" } do
    local taps, stops = number("kernel_" .. side), number("places_" .. side)
    local stride, dilation, padding = number("stride_" .. side), number("dilation_" .. side), number("padding_" .. side)
    local at = let(body, "at", patches.pixel(A.rem(outer, stops), A.rem(depth, taps), stride, dilation, padding))
    outer, depth = A.quot(outer, stops), A.quot(depth, taps)
    inside[#inside + 1] = A.land(A.ge(at, 0), A.lt(at, number("image_" .. side)))
    local step = at * number(name .. "_" .. side)
    offset = offset and offset + step or step
  end
  return offset + depth * number(name .. "_channel"), let(body, "inside", A.land(inside[1], inside[2]))
end

---@return moonkern.gemm_source
local function open_factor(problem, form, outer_body, name, batch)
  local factor = form[name] ---@type moonkern.gemm_factor_form
  local place, scalar = open_array(problem, form, outer_body, name, batch)
  local zero, structure = A.constant(0, problem.lane), factor.structure

  local function scaled(position, direction)
    if factor.is_dense and factor.along == direction then return position end
    return position * problem.parameter(name .. "_" .. direction)
  end
  local function read(body, outer, depth, run, start)
    local loaded = place(scaled(outer, "outer") + scaled(depth, "depth"), run, start and scaled(start, "depth"))
    return unpack_run(problem, scalar, let(body, name, loaded), run)
  end
  local function read_patches(body, outer, depth)
    local offset, inside = patch_position(problem, body, name, outer, depth)
    local loaded = draft.declare(body, name, A.type(place(offset, 1)) --[[@as string]])
    add(body, A.when(inside, A.assign(loaded, place(offset, 1))))
    return unpack_run(problem, scalar, loaded, 1)[1]
  end
  local function read_triangular(body, outer, depth)
    local value = read(body, outer, depth, 1)[1]
    local is_stored = (factor.holds_later and A.ge or A.le)(depth, outer)
    for part = 1, #value do
      if factor.unit then value[part] = A.select(A.eq(depth, outer), part == 1 and 1 or 0, value[part]) end
      value[part] = A.select(is_stored, value[part], zero)
    end
    return value
  end
  local function read_mirrored(body, outer, depth)
    local is_stored = let(body, "is_stored", (factor.holds_later and A.ge or A.le)(depth, outer))
    local value = read(body, A.select(is_stored, outer, depth), A.select(is_stored, depth, outer), 1)[1]
    if structure == "hermitian" and value[2] then
      value[2] = A.select(A.eq(depth, outer), zero, A.select(is_stored, value[2], -value[2]))
    end
    return value
  end

  local read_one = structure == "patches" and read_patches
    or structure == "triangular" and read_triangular
    or read_mirrored
  local function load(body, outer, depth, run, start)
    local values = structure and { read_one(body, outer, start and let(body, "depth", start + depth) or depth) }
      or read(body, outer, depth, run, start)
    for _, value in ipairs(values) do
      if factor.conjugate and value[2] then value[2] = -value[2] end
    end
    return values
  end
  local source = { along = factor.along, run = factor.run, load = load, is_conjugated = factor.conjugate }
  if factor.is_dense and (structure == nil or structure == "triangular") then
    function source.address(outer, depth)
      local offset = scaled(outer, "outer") + scaled(depth, "depth")
      return A.address(place(offset, 1))
    end
  end
  if factor.is_dense and not structure and scalar:find("^float") then
    function source.scalars(body, outer, depth)
      return let(body, "reals", A.cast(source.address(outer, depth), ("const %s*"):format(scalar)))
    end
  end
  return source
end

--- Stores `alpha * sum + beta * c`. All reads come first, so that none waits for the store before it.
---@return fun(body: table, runs: moonkern.gemm_run[])
local function open_result(problem, form, outer_body, batch, index)
  if problem.epilogue then return problem.epilogue.open(problem, outer_body, index) end
  local result, lane = form.c, problem.lane
  local place, scalar = open_array(problem, form, outer_body, "c", batch)
  local function factor(name) return reals.split(problem.parameter(name, problem.parts == 2 and form.type or lane)) end
  local alpha, beta = factor("alpha"), factor("beta")
  local reads = let(outer_body, "reads", beta[2] and A.lor(A.ne(beta[1], 0), A.ne(beta[2], 0)) or A.ne(beta[1], 0))

  local function finished(run, olds)
    local lanes = {}
    for position, sum in ipairs(run.values) do
      local old = olds[position]
      local is_real = old[2] and result.structure == "hermitian" and A.eq(run.row, run.column)
      if is_real then old[2] = A.select(is_real, 0, old[2]) end
      local fresh, kept = reals.scaled(alpha, sum), reals.scaled(beta, old)
      for part = 1, #sum do
        local value = fresh[part] + kept[part]
        if is_real and part == 2 then value = A.select(is_real, 0, value) end
        lanes[#lanes + 1] = scalar == lane and value or A.cast(value, scalar)
      end
    end
    return reals.vector_of(scalar, lanes)
  end

  return function(body, runs)
    local stores = {}
    for position, run in ipairs(runs) do
      local across = result.is_dense and run.column or run.column * problem.parameter("c_column")
      local target, guard = place(run.row * problem.parameter("c_row") + across, #run.values), run.guard
      if result.structure then
        local is_stored = (result.holds_later and A.ge or A.le)(run.column, run.row)
        guard = guard and A.land(guard, is_stored) or is_stored
      end
      local old = draft.declare(body, "old", A.type(target) --[[@as string]])
      add(body, A.when(guard and A.land(reads, guard) or reads, A.assign(old, target)))
      local store = A.assign(target, finished(run, unpack_run(problem, scalar, old, #run.values)))
      stores[position] = guard and A.when(guard, store) or store
    end
    add(body, stores)
  end
end

--- Skips the depths at which a triangular factor is zero.
local function narrow_depths(factor, start, size, first, limit)
  if factor.structure ~= "triangular" then return first, limit end
  if factor.holds_later then return start, limit end
  return first, A.min(limit, start + size)
end

---@param result moonkern.gemm_result_form
local function idle_test(result)
  if not result.structure then return nil end
  return function(top, left, rows, columns)
    return result.holds_later and A.le(left + columns, top) or A.le(top + rows, left)
  end
end

--- `c = alpha * a * b + beta * c`, for each product of a batch.
---@param form moonkern.gemm_form
---@return moonkern.gemm_problem
function problems.whole(form)
  local problem = new_problem(form.type)
  problem.store_run = form.c.run
  problem.deepens = form.a.structure == "triangular" and not form.a.holds_later
  function problem.open(body, index)
    local batch = split_index(problem, form, body, index)
    return {
      a = open_factor(problem, form, body, "a", batch),
      b = open_factor(problem, form, body, "b", batch),
      store = open_result(problem, form, body, batch, index),
      is_idle = idle_test(form.c),
      depths = function(top, left, rows, columns)
        local first, limit = narrow_depths(form.a, top, rows, A.constant(0, "int64"), problem.parameter("k"))
        return narrow_depths(form.b, left, columns, first, limit)
      end,
    }
  end
  return problem
end

--- Each product cut into `slices` of `span` depths, whose sums go to `partials[batch][slice][row][column]`.
---@param form moonkern.gemm_form
---@return moonkern.gemm_problem
function problems.sliced(form)
  local problem = new_problem(form.type)
  local number, lane, parts = problem.parameter, problem.lane, problem.parts
  problem.store_run = math.min(form.c.run, 16 // (element.of(lane).size * parts))
  function problem.open(body, index)
    local batch = split_index(problem, form, body, A.quot(index, number("slices")))
    local first = let(body, "first", A.rem(index, number("slices")) * number("span"))
    local sums = let(body, "sums", number("partials", lane .. "*") + index * number("m") * number("n") * parts)
    local function store(inner_body, runs)
      for _, run in ipairs(runs) do
        local lanes = list(#run.values * parts, function(at) return run.values[at // parts + 1][at % parts + 1] end)
        local target = reals.vector_at(sums + (run.row * number("n") + run.column) * parts, "", lane, #lanes)
        local assignment = A.assign(target, reals.vector_of(lane, lanes))
        add(inner_body, run.guard and A.when(run.guard, assignment) or assignment)
      end
    end
    return {
      a = open_factor(problem, form, body, "a", batch),
      b = open_factor(problem, form, body, "b", batch),
      store = store,
      depths = function() return first, A.min(first + number("span"), number("k")) end,
    }
  end
  return problem
end

--- Adds the slices in a fixed order, as the product of a row of ones and the partial sums. C has `width` columns.
---@param form moonkern.gemm_form
---@return moonkern.gemm_problem
function problems.merged(form)
  local problem = new_problem(form.type)
  local number, lane, parts = problem.parameter, problem.lane, problem.parts
  function problem.open(body, index)
    local store = open_result(problem, form, body, split_index(problem, form, body, index), index)
    local partials = number("partials", "const " .. lane .. "*")
    local sums = let(body, "sums", partials + index * number("k") * number("n") * parts)
    local function load(inner_body, outer, depth, _, start)
      depth = start and start + depth or depth
      local place = reals.vector_at(sums + (depth * number("n") + outer) * parts, "const", lane, parts)
      return unpack_run(problem, lane, let(inner_body, "partial", place), 1)
    end
    return {
      a = { along = "depth", run = 1, load = function() return { { A.constant(1, lane) } } end },
      b = { along = "outer", run = 1, load = load },
      store = function(inner_body, runs)
        for _, run in ipairs(runs) do
          run.row, run.lane = let(inner_body, "row", A.quot(run.column, number("width"))), nil
          run.column = let(inner_body, "column", A.rem(run.column, number("width")))
        end
        store(inner_body, runs)
      end,
      depths = function() return A.constant(0, "int64"), number("k") end,
    }
  end
  return problem
end

return problems
