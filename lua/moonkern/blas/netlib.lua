--- Netlib's CBLAS interface in terms of `mk.blas`: its parameters, its checks, and what layouts and flags do to views.
local arguments = require "moonkern.arguments"
local blas = require "moonkern.blas"
local signature = require "moonkern.blas.signature"

local max = math.max

local netlib = {
  ROW_MAJOR = 101,
  COLUMN_MAJOR = 102,
  NO_TRANSPOSE = 111,
  TRANSPOSE = 112,
  CONJUGATE_TRANSPOSE = 113,
  UPPER = 121,
  LOWER = 122,
  NON_UNIT = 131,
  UNIT = 132,
  LEFT = 141,
  RIGHT = 142,
}

local TRANSPOSES = { netlib.NO_TRANSPOSE, netlib.TRANSPOSE, netlib.CONJUGATE_TRANSPOSE }
local FLAGS = {
  layout = { netlib.ROW_MAJOR, netlib.COLUMN_MAJOR },
  trans = TRANSPOSES,
  transa = TRANSPOSES,
  transb = TRANSPOSES,
  side = { netlib.LEFT, netlib.RIGHT },
  uplo = { netlib.UPPER, netlib.LOWER },
  diag = { netlib.NON_UNIT, netlib.UNIT },
}

---@class moonkern.netlib_parameter
---@field name string
---@field kind "flag"|"size"|"scalar"|"real"|"array"|"step"|"cell"|"rotation" the last two are pointers to scalars
---@field values? integer[] that a flag may have
---@field argument? moonkern.routine_argument of an array, a step or a cell
---@field is_written? boolean

---@param list moonkern.routine_argument[]
---@param name string
---@return moonkern.routine_argument?
local function find(list, name)
  for _, argument in ipairs(list) do
    if argument.name == name then return argument end
  end
end

local known = {} ---@type table<moonkern.routine, moonkern.netlib_parameter[]>

--- In order, so that a position is the number that `cblas_xerbla` gets.
---@param routine moonkern.routine
---@return moonkern.netlib_parameter[]
function netlib.parameters(routine)
  if known[routine] then return known[routine] end
  local list = {}
  for _, name in ipairs(routine.netlib) do
    local argument, result = find(routine.arguments, name), find(routine.returns, name)
    local parameter = { name = name, argument = argument or result, values = FLAGS[name] }
    if result or routine.name == "rotg" then
      parameter.kind, parameter.is_written = parameter.argument.kind == "rotation" and "rotation" or "cell", true
    else
      parameter.kind = argument and argument.kind or FLAGS[name] and "flag" or "size"
      parameter.is_written = argument and argument.is_written
    end
    list[#list + 1] = parameter
    if argument and parameter.kind == "array" and argument.sizes[1] ~= "triangle" then
      list[#list + 1] = { name = (argument.sizes[2] and "ld" or "inc") .. name, kind = "step", argument = argument }
    end
  end
  known[routine] = list
  return list
end

local function transposes(flag) return flag ~= nil and flag ~= netlib.NO_TRANSPOSE end

--- Whether memory holds the transpose of the matrix that `mk.blas` takes, row by row.
local function is_turned(argument, given)
  return (given.layout == netlib.COLUMN_MAJOR) ~= transposes(given["trans" .. argument.name])
end

--- How an array lies in memory: `count` runs of `length` elements, which start `step` apart.
---@param routine moonkern.routine
---@param argument moonkern.routine_argument
---@param given table<string, any> the parameters by name
---@return integer count
---@return integer length
---@return integer step
function netlib.extent(routine, argument, given)
  local is_switched = given.side == netlib.RIGHT or not given.side and transposes(given.trans)
  local sizes, by_columns = argument[is_switched and "switched" or "sizes"], is_turned(argument, given)
  if sizes[1] == "triangle" then return 1, given.n * (given.n + 1) // 2, 0 end
  if not sizes[2] then return max(given[sizes[1]], 0), 1, given["inc" .. argument.name] end
  local step = given["ld" .. argument.name]
  if routine.storage == "band" then
    return by_columns and given.n or given[sizes[1]], (given.k or given.kl + given.ku) + 1, step
  end
  return given[sizes[by_columns and 2 or 1]], given[sizes[by_columns and 1 or 2]], step
end

--- The position of the first parameter that is wrong. Level 1 refuses nothing.
---@param routine moonkern.routine
---@param letter string the precision
---@param given table<string, any>
---@return integer?
function netlib.refuse(routine, letter, given)
  local other_kind = routine.structure == "hermitian" and netlib.TRANSPOSE or netlib.CONJUGATE_TRANSPOSE
  local is_mixed = routine.matrix == "c" and letter:find("[cz]") and given.trans == other_kind
  for position, parameter in ipairs(given.layout and netlib.parameters(routine) or {}) do
    local value, values, argument = given[parameter.name], parameter.values, parameter.argument
    if values and (value < values[1] or value > values[#values]) then return position end
    if parameter.kind == "size" and value < 0 or parameter.name == "trans" and is_mixed then return position end
    if parameter.kind == "step" and argument then
      local _, length = netlib.extent(routine, argument, given)
      if value == 0 or argument.sizes[2] and value < max(length, 1) then return position end
    end
  end
end

--- A band or a packed triangle that is stored by columns is the transposed matrix's, stored by rows.
local function read_options(routine, given)
  local flips = given.layout == netlib.COLUMN_MAJOR and (routine.storage or "full") ~= "full"
  local all = {
    transpose = transposes(given.trans) ~= flips,
    conjugate_a = given.transa == netlib.CONJUGATE_TRANSPOSE,
    conjugate_b = given.transb == netlib.CONJUGATE_TRANSPOSE,
    right = given.side == netlib.RIGHT,
    conjugate = given.trans == netlib.CONJUGATE_TRANSPOSE,
    upper = (given.uplo == netlib.UPPER) ~= flips,
    unit = given.diag == netlib.UNIT,
    below = flips and given.ku or given.kl,
  }
  local options = {}
  for _, name in ipairs(routine.options) do
    options[name] = all[name]
  end
  return next(options) and options or nil
end

--- Where Netlib returns at once because of sizes or steps, and `mk.blas` would do something.
local function is_idle(routine, given)
  if routine.switch == "transpose" and given.trans and given.m then return given.m == 0 or given.n == 0 end
  local is_alone = not given.layout and not given.incy and routine.name ~= "nrm2"
  return is_alone and given.incx <= 0
end

--- Netlib touches no array if it would only add zeros, so they may be missing.
local function does_nothing(routine, given)
  local only_adds = given.beta == 1 or routine.name == "axpy" or given.x and given.a and not given.beta
  if only_adds and (given.alpha == 0 or routine.matrix == "c" and given.k == 0) then return true end
  return is_idle(routine, given)
end

--- Whether a scalar of 0 means that an array's values are not used.
local function is_unread(argument, given)
  if not given.layout then return false end
  if argument.is_written then return given.beta == 0 end
  return given.alpha == 0
end

--- Which part of each run is a result: 1 from the diagonal on, -1 up to it, or 0 for all.
local function written_part(routine, argument, given)
  if argument.name ~= routine.matrix or not given.uplo or routine.storage == "packed" then return 0 end
  return (given.uplo == netlib.UPPER) == (given.layout == netlib.ROW_MAJOR) and 1 or -1
end

--- `count` runs of `length` elements, which start `step` apart. With a negative step, the first run lies last.
---@class moonkern.netlib_operand
---@field position integer among the routine's arguments
---@field argument moonkern.routine_argument
---@field type string
---@field count integer
---@field length integer
---@field step integer
---@field part integer as `written_part` gives it
---@field is_turned boolean

--- `fetch` gives the matrix of an operand's runs, and whether it is a copy. `give_back` comes once no view is left.
---@class moonkern.netlib_memory
---@field fetch fun(at: any, operand: moonkern.netlib_operand, is_unread: boolean): moonkern.array, boolean?
---@field store fun(at: any, operand: moonkern.netlib_operand, copy: moonkern.array)
---@field give_back fun(...: moonkern.array) those that are no copies

--- With an increment of 0 a vector is one element, and if that is written, each step sees what the last one left.
local function run_in_steps(routine, given, values, hold)
  for i = 1, given.n do
    local own = table.move(values, 1, #values, 1, {})
    for k, argument in ipairs(routine.arguments) do
      local at = given["inc" .. argument.name] == 0 and 1 or i
      if argument.kind == "array" then own[k] = hold(values[k][{ { at, at } }]) end
    end
    blas[routine.name](table.unpack(own))
  end
end

---@return moonkern.netlib_operand[]
---@return boolean is_serial
local function list_operands(routine, letter, given)
  local operands, is_serial = {}, false
  for position, argument in ipairs(routine.arguments) do
    if argument.kind == "array" then
      local count, length, step = netlib.extent(routine, argument, given)
      if argument.is_written and given["inc" .. argument.name] == 0 and count > 1 then
        count, is_serial = 1, true
      end
      operands[#operands + 1] = {
        position = position,
        argument = argument,
        type = signature.TYPES[letter],
        count = count,
        length = length,
        step = step,
        part = written_part(routine, argument, given),
        is_turned = argument.sizes[2] and is_turned(argument, given) and routine.storage ~= "band",
      }
    end
  end
  return operands, is_serial
end

--- The view of an operand's runs that `mk.blas` takes.
local function as_argument(operand, runs, hold)
  if not operand.argument.sizes[2] then return hold(runs:reshape(operand.count * operand.length)) end
  return operand.is_turned and hold(runs:transpose()) or runs
end

--- A position counts from 0.
local function as_result(routine, result)
  if routine.returns[1] then return routine.returns[1].kind == "position" and max(result - 1, 0) or result end
end

--- For calls with these flags, sizes and steps, in which `refuse` has found nothing.
---@param routine moonkern.routine
---@param letter string the precision
---@param model table<string, any>
---@return fun(given: table<string, any>, memory: moonkern.netlib_memory): any
---@return moonkern.netlib_operand[]
---@return boolean is_plain whether every call with an alpha that is not 0 is one of `mk.blas`, on arrays and numbers
function netlib.plan(routine, letter, model)
  local operands, is_serial = list_operands(routine, letter, model)
  local call, options, count = blas[routine.name], read_options(routine, model), #routine.arguments
  local is_plain = not (is_serial or model.h or is_idle(routine, model))
  for _, operand in ipairs(operands) do
    is_plain = is_plain and operand.count * operand.length > 0
  end

  local function run(given, memory, borrowed)
    local values, copies, hold <close> = {}, {}, arguments.temporaries()
    for k = 1, count do
      values[k] = given[routine.arguments[k].name]
    end
    for k, operand in ipairs(operands) do
      local argument, position = operand.argument, operand.position
      local array, is_copy = memory.fetch(values[position], operand, is_unread(argument, given))
      borrowed[#borrowed + 1] = not is_copy and array or nil
      copies[k] = is_copy and hold(array)
      values[position] = as_argument(operand, array, hold)
    end
    values[count + 1] = options
    local result = not is_serial and call(table.unpack(values))
    if is_serial then run_in_steps(routine, given, values, hold) end
    for k, operand in ipairs(operands) do
      if copies[k] and operand.argument.is_written then
        memory.store(given[operand.argument.name], operand, copies[k])
      end
    end
    return result
  end

  return function(given, memory)
    if does_nothing(routine, given) then return 0 end
    local borrowed = {}
    local result = run(given, memory, borrowed)
    memory.give_back(table.unpack(borrowed))
    return as_result(routine, result)
  end,
    operands,
    is_plain
end

--- For such calls on arrays that stay, with an alpha that is not 0. Gives a function of the scalars, in their order.
---@param routine moonkern.routine
---@param model table<string, any>
---@param operands moonkern.netlib_operand[]
---@param runs moonkern.array[] the matrix of each operand's runs
---@return fun(first: any, second: any): any
function netlib.bind(routine, model, operands, runs)
  local call, count, values, scalars = blas[routine.name], #routine.arguments + 1, {}, {}
  for k, operand in ipairs(operands) do
    values[operand.position] = as_argument(operand, runs[k], function(view) return view end)
  end
  for k = 1, count - 1 do
    scalars[#scalars + 1] = not values[k] and k or nil
  end
  values[count] = read_options(routine, model)
  local first, second = scalars[1] or count + 1, scalars[2] or count + 2
  return function(...)
    values[first], values[second] = ...
    return as_result(routine, call(table.unpack(values, 1, count)))
  end
end

return netlib
