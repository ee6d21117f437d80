--- The last step of a product that an array expression goes on from. The core gives a function for each element that
--- is stored. What is here finds the operands' elements from a kernel's product number, row and column.
local draft = require "moonkern.draft"
local element = require "moonkern.element"
local mk = require "moonkern"
local problems = require "moonkern.blas.gemm_problem"
local reals = require "moonkern.blas.reals"

local A, add, let, list = mk.ast, draft.add, draft.let, reals.list

--- A store's `compute` takes the product's element, and then the value of each step that is no store.
---@class moonkern.epilogue_step
---@field number integer its place in the core's plan
---@field kind "array"|"number"|"position"|"store"
---@field type string
---@field rank integer of the array
---@field offset integer
---@field strides? integer[] along each dimension of C; a number has none
---@field compute moonkern.node

---@class moonkern.epilogue_steps
---@field [integer] moonkern.epilogue_step
---@field key string the same for the same functions

---@class moonkern.gemm_epilogue
---@field key string all that the code depends on
---@field open fun(problem: moonkern.gemm_problem, body: table, index: moonkern.node): function a product's `store`

--- A step as its code sees it.
---@class moonkern.epilogue_operand
---@field step moonkern.epilogue_step
---@field name string
---@field across? "same"|"dense"|"strided" along a row of the kernel's
---@field is_aligned? boolean a whole run is one access

local function find_levels(steps, shape, first, last)
  return problems.levels(shape, first, last, steps, function(step, d) return step.strides and step.strides[d] or 0 end)
end

--- A plan may have taken a batch's last dimensions for more rows, and may have transposed the product.
local function find_directions(steps, shape, count, is_swapped)
  local batched = 0
  while count > 1 do
    batched = batched + 1
    count = count // shape[batched]
  end
  local rows, columns = find_levels(steps, shape, batched + 1, #shape - 1), find_levels(steps, shape, #shape, #shape)
  return {
    item = find_levels(steps, shape, 1, batched),
    row = is_swapped and columns or rows,
    column = is_swapped and rows or columns,
  }
end

--- Also sets the values of its parameters.
---@return moonkern.epilogue_operand
local function describe(step, directions, run, given)
  local name = "x" .. step.number
  given[name] = { "step", step.number }
  if not step.strides then return { step = step, name = name } end
  local bits, columns = step.offset, directions.column
  local stride = #columns == 1 and columns[1][step] or #columns == 0 and 0
  for direction, levels in pairs(directions) do
    for position, level in ipairs(levels) do
      given[("%s_%s%d"):format(name, direction, position)], given[direction .. position] = level[step], level.size
      if levels ~= columns then bits = bits | level[step] end
    end
  end
  local layout = element.of(step.type)
  local has_vectors = step.kind ~= "position" and (layout.kind == "float" or layout.kind == "integer")
  return {
    step = step,
    name = name,
    across = stride == 0 and "same" or stride == 1 and "dense" or "strided",
    is_aligned = has_vectors and run > 1 and stride == 1 and bits % run == 0 and run * layout.size <= 16,
  }
end

local function moved(problem, operand, from, direction, coordinates)
  for level, coordinate in ipairs(coordinates) do
    from = from + coordinate * problem.parameter(("%s_%s%d"):format(operand.name, direction, level))
  end
  return from
end

--- A number, a position, or a pointer to an array's first element.
local function first_of(problem, operand)
  local step = operand.step
  if step.kind == "number" or step.kind == "position" then return problem.parameter(operand.name, step.type) end
  return problems.start_of(problem, operand.name, (step.kind == "array" and "const " or "") .. step.type, step.rank)
end

--- The value that the product would have had in memory. Adding 0 is what is left of adding `beta * c`.
local function finished(sum, type)
  if sum[2] then return A.complex(sum[1] + 0, sum[2] + 0) end
  return A.cast(sum[1] + 0, type)
end

---@param operands moonkern.epilogue_operand[]
---@param ranks table<string, integer> the levels of each direction
---@param type string the product's
local function open(operands, ranks, type, problem, outer_body, index)
  local function split(body, direction, number)
    return ranks[direction] > 0 and problems.split(problem, body, direction, ranks[direction], number) or {}
  end
  local item, starts = split(outer_body, "item", index), {}
  for _, operand in ipairs(operands) do
    local first = first_of(problem, operand)
    starts[operand] = operand.across and let(outer_body, operand.name, moved(problem, operand, first, "item", item))
      or first
  end

  --- For each operand, the run's elements: as places, or as values where there is no array.
  local function locate(body, run)
    local row, count, places = split(body, "row", run.row), #run.values, {}
    local columns = list(count, function(at) return split(body, "column", run.column + at) end)
    for _, operand in ipairs(operands) do
      local line = operand.across and moved(problem, operand, starts[operand], "row", row)
      places[operand] = list(count, function(at)
        if not line then return starts[operand] end
        local from, distance = line, 0 ---@type moonkern.node, moonkern.operand
        if operand.across == "strided" then
          distance = moved(problem, operand, 0, "column", columns[at + 1])
        elseif operand.across == "dense" then
          from, distance = line + (run.lane and run.left or run.column), run.lane or at
        end
        return operand.step.kind == "position" and from + distance or from[distance]
      end)
    end
    return places
  end

  local function read(body, loads, operand, places)
    local step, count = operand.step, #places
    if step.kind ~= "array" then return places end
    local function load(place)
      local variable = draft.declare(body, "operand", A.type(place) --[[@as string]])
      add(loads, A.assign(variable, place))
      return variable
    end
    if operand.is_aligned then
      return reals.lanes_of(load(reals.vector_at(A.address(places[1]), "const", step.type, count)), count)
    end
    local common = operand.across == "same" and load(places[1])
    return list(count, function(at) return common or load(places[at + 1]) end)
  end

  local function write(body, operand, places, inputs)
    local step = operand.step
    local values = list(#places, function(at) return let(body, "value", step.compute(table.unpack(inputs[at + 1]))) end)
    if operand.is_aligned then
      places = { reals.vector_at(A.address(places[1]), "", step.type, #places) }
      values = { reals.vector_of(step.type, values) }
    end
    reals.assign(body, places, values)
  end

  -- All reads come first, since a target may be an operand too.
  return function(body, runs)
    local all_stores = {}
    for _, run in ipairs(runs) do
      local places, loads, stores = locate(body, run), {}, {}
      local inputs = list(#run.values, function(at) return { finished(run.values[at + 1], type) } end)
      for _, operand in ipairs(operands) do
        if operand.step.kind == "store" then
          write(stores, operand, places[operand], inputs)
        else
          for at, value in ipairs(read(body, loads, operand, places[operand])) do
            table.insert(inputs[at], value)
          end
        end
      end
      add(body, run.guard and A.when(run.guard, loads) or loads)
      add(all_stores, run.guard and A.when(run.guard, stores) or stores)
    end
    add(body, all_stores)
  end
end

--- Gives the function that a plan calls once it has settled its orientation. That adds the epilogue's arguments.
---@param steps moonkern.epilogue_steps the stores last
---@param shape integer[] of C
---@param type any the name of its type
---@param given table<string, any>
---@return fun(count: integer, is_swapped: boolean, run: integer): moonkern.gemm_epilogue
return function(steps, shape, type, given)
  return function(count, is_swapped, run)
    local directions, operands = find_directions(steps, shape, count, is_swapped), {}
    local ranks = { item = #directions.item, row = #directions.row, column = #directions.column }
    local key = { steps.key, ranks.item, ranks.row, ranks.column }
    for position, step in ipairs(steps) do
      local operand = describe(step, directions, run, given)
      operands[position] = operand
      key[#key + 1] = ("%s %s %s"):format(step.rank, operand.across, operand.is_aligned)
    end
    return { key = table.concat(key, " "), open = function(...) return open(operands, ranks, type, ...) end }
  end
end
