--- Makes a routine's function: it checks the arguments, keeps the result apart from them, and calls the kernels.
local arguments = require "moonkern.arguments"
local host = require "moonkern.core.host"
local mk = require "moonkern.core"
local routines = require "moonkern.blas.routines"
local signature = require "moonkern.blas.signature"

local describe, fail, is_array, spell = host.describe, arguments.fail, mk.is_array, arguments.spell
local may_overlap, unpack = host.may_overlap, table.unpack

local NO_OPTIONS = {}
local IS_COMPLEX = { complex64 = true, complex128 = true }
local RANKS = { "a vector", "a matrix", "an array of 3 dimensions", "an array of 4 dimensions" }

---@param value any
---@return boolean
local function is_count(value) return type(value) == "number" and math.tointeger(value) ~= nil and value >= 0 end

local OPTION_KINDS = {
  boolean = { "true or false", function(value) return type(value) == "boolean" end },
  integer = { "an integer from 0 up", is_count },
  pair = {
    "an integer from 0 up, or a list of two",
    function(value)
      return is_count(value) or type(value) == "table" and #value == 2 and is_count(value[1]) and is_count(value[2])
    end,
  },
}

---@param routine moonkern.routine
---@param allowed table<string, boolean>
---@param options any
---@return table copy
local function check_options(routine, allowed, options)
  if options == nil then return NO_OPTIONS end
  local name = routine.name
  if not routine.options[1] then fail("%s takes %d arguments, got more", name, #routine.arguments) end
  if type(options) ~= "table" then fail("%s: the options must be a table, got %s", name, describe(options)) end
  local copy = {}
  for key, value in pairs(options) do
    if not allowed[key] then
      fail("%s has no option '%s' (expected %s)", name, key, table.concat(routine.options, ", "))
    end
    local kind = OPTION_KINDS[routines.OPTIONS[key][1]]
    if not kind[2](value) then fail("%s: the option '%s' must be %s, got %s", name, key, kind[1], describe(value)) end
    copy[key] = type(value) == "table" and { value[1], value[2] } or value
  end
  return copy
end

--- Gives a float, unless there is an imaginary part. So `beta == 0` is a fair test in every precision.
---@return number|number[]?
local function check_scalar(routine, name, value, may_be_complex)
  if type(value) == "number" then return value * 1.0 end
  if type(value) == "table" and may_be_complex then
    local re, im = value[1] or value.re, value[2] or value.im
    if type(re) == "number" and type(im) == "number" and #value <= 2 then
      return im == 0 and re * 1.0 or { re * 1.0, im * 1.0 }
    end
  end
  local expected = may_be_complex and "a number or { re, im }" or "a real number"
  fail("%s: '%s' must be %s, got %s", routine.name, name, expected, describe(value))
end

local function check_rotation(routine, name, value)
  if type(value) ~= "table" then
    fail("%s: '%s' must be a list of five numbers, got %s", routine.name, name, describe(value))
  end
  local list = {}
  for k = 1, 5 do
    list[k] = check_scalar(routine, ("%s[%d]"):format(name, k), value[k], false)
  end
  if list[1] ~= -2 and list[1] ~= -1 and list[1] ~= 0 and list[1] ~= 1 then
    fail("%s: the flag '%s[1]' must be -2, -1, 0 or 1, got %s", routine.name, name, value[1])
  end
  return list
end

--- Lists the shapes that came beside those that were expected.
local function refuse_shapes(routine, values, which)
  local given, expected = {}, {}
  for k, argument in ipairs(routine.arguments) do
    if argument.sizes[1] and is_array(values[k]) then
      given[#given + 1] = ("'%s' is %s"):format(argument.name, spell(values[k]:shape()))
      expected[#expected + 1] = table.concat(argument[which], " by "):gsub("triangle", "n(n+1)/2")
    end
  end
  fail(
    "%s: the sizes do not fit: %s (expected %s)",
    routine.name,
    table.concat(given, ", "),
    table.concat(expected, ", ")
  )
end

--- An array must agree with the first one, and with the sizes that are known so far.
local function check_array(routine, values, k, first, which, sizes)
  local name, argument, value = routine.name, routine.arguments[k], values[k]
  if not is_array(value) then fail("%s: '%s' must be an array, got %s", name, argument.name, describe(value)) end
  local shape, names = value:shape(), argument[which]
  if #shape ~= #names then
    fail("%s: '%s' must be %s, got %s elements", name, argument.name, RANKS[#names], spell(shape))
  end
  for d = routine.is_batched and shape[1] == 1 and not argument.is_written and 2 or 1, #names do
    if (sizes[names[d]] or shape[d]) ~= shape[d] then refuse_shapes(routine, values, which) end
    sizes[names[d]] = shape[d]
  end
  if k == first then return end
  local model, other = values[first], routine.arguments[first].name
  if value:dtype() ~= model:dtype() then
    fail("%s: '%s' holds %s, but '%s' holds %s", name, argument.name, value:dtype(), other, model:dtype())
  end
  if value:device() ~= model:device() then
    local here, there = value:device():selector(), model:device():selector()
    fail("%s: '%s' is on %s, but '%s' is on %s", name, argument.name, here, other, there)
  end
end

--- Runs on copies of the operands that overlap the result, or on a copy of the result if that is less to move.
local function run_apart(run, routine, values, inputs, output)
  local result, shared, size = values[output], nil, 0
  for at = 1, #inputs do
    local k = inputs[at]
    if may_overlap(values[k], result) then
      shared, size = shared or {}, size + values[k]:size()
      shared[#shared + 1] = k
    end
  end
  local count = #routine.arguments + 2
  if not shared then return run(unpack(values, 1, count)) end
  local hold <close> = arguments.temporaries()
  for _, k in ipairs(size > 2 * result:size() and { output } or shared) do
    values[k] = hold(values[k]:copy())
  end
  run(unpack(values, 1, count))
  if not rawequal(values[output], result) then result:assign(values[output]) end
  values[output] = result
end

--- The items may not differ in type, though `stack` would allow it.
---@return moonkern.array
local function stacked(routine, name, list)
  if #list == 0 then fail("%s: the list '%s' is empty", routine.name, name) end
  for i, item in ipairs(list) do
    if not is_array(item) then fail("%s: '%s[%d]' must be an array, got %s", routine.name, name, i, describe(item)) end
    if item:dtype() ~= list[1]:dtype() then
      fail("%s: the list '%s' holds both %s and %s", routine.name, name, list[1]:dtype(), item:dtype())
    end
  end
  return mk.stack(list)
end

--- Lets a batched routine take a list of arrays for an array of them.
---@param routine moonkern.routine
---@param call function
---@return function
local function taking_lists(routine, call)
  return function(...)
    local values, hold <close> = table.pack(...), arguments.temporaries()
    local output ---@type any
    for k, argument in ipairs(routine.arguments) do
      if argument.is_written then output = values[k] end
      if argument.kind == "array" and type(values[k]) == "table" then
        values[k] = hold(stacked(routine, argument.name, values[k]))
      end
    end
    local result = call(unpack(values, 1, values.n))
    for i, item in ipairs(type(output) == "table" and output or {}) do
      item:assign(hold(result[i]))
    end
    return output
  end
end

---@param routine moonkern.routine
---@return function
return function(routine)
  local run, count = require(routine.group.module)[routine.runs], #routine.arguments
  local allowed, types, type_names, arrays, inputs, outputs, others = {}, {}, {}, {}, {}, {}, {}
  for _, option in ipairs(routine.options) do
    allowed[option] = true
  end
  for letter in routine.precisions:gmatch(".") do
    types[signature.TYPES[letter]], type_names[#type_names + 1] = true, signature.TYPES[letter]
  end
  for k, argument in ipairs(routine.arguments) do
    table.insert(argument.kind == "array" and arrays or others, k)
    if argument.kind == "array" then table.insert(argument.is_written and outputs or inputs, k) end
  end
  local first, call = arrays[1], nil

  --- Gives the sizes by name, and the `precision`.
  local function check_arrays(values, which)
    local sizes = {}
    for k = 1, #arrays do
      check_array(routine, values, arrays[k], first, which, sizes)
    end
    sizes.precision = first and values[first]:dtype()
    if first and not types[sizes.precision] then
      fail("%s takes arrays of %s, got %s", routine.name, table.concat(type_names, ", "), sizes.precision)
    end
    if sizes.triangle and sizes.triangle ~= sizes.n * (sizes.n + 1) // 2 then refuse_shapes(routine, values, which) end
    return sizes
  end

  --- Checks and converts what is no array. False if a recording has taken the call, to repeat it at each replay.
  local function read_others(values, which, sizes, ...)
    local precision = sizes.precision
    for at = 1, #others do
      local k = others[at]
      local argument, value = routine.arguments[k], values[k]
      if argument.kind == "rotation" then
        values[k] = check_rotation(routine, argument.name, value)
      elseif argument.kind ~= "factors" then
        local may_be_complex = argument.kind == "scalar" and (not first or IS_COMPLEX[precision])
        if getmetatable(value) == "moonkern.scalar" then
          if outputs[1] and require("moonkern.core.record").call(call, ...) then return false end
          value = value:get()
        end
        values[k] = check_scalar(routine, argument.name, value, may_be_complex)
        -- With no arrays, the scalars say whether the routine is complex.
        if not first and type(value) == "table" and type(values[k]) == "number" then values[k] = { values[k], 0.0 } end
      else
        if type(value) == "table" then values[k] = mk.array(value, precision, values[first]:device()) end
        check_array(routine, values, k, first, which, sizes)
      end
    end
    return true
  end

  call = host.planned(function(...)
    local models = { ... }
    local options = check_options(routine, allowed, models[count + 1])
    local which = options[routine.switch] and "switched" or "sizes"
    local sizes, are_numbers = check_arrays(models, which), true
    for _, k in ipairs(others) do
      local kind = routine.arguments[k].kind
      are_numbers = are_numbers and type(models[k]) == "number" and (kind == "scalar" or kind == "real")
    end
    if not (others[1] or outputs[1]) then return run end
    return function(...)
      local values = { ... }
      for at = 1, are_numbers and #others or 0 do
        values[others[at]] = values[others[at]] * 1.0
      end
      if are_numbers or read_others(values, which, sizes, ...) then
        if not outputs[1] then return run(unpack(values, 1, count)) end
        values[count + 1], values[count + 2] = options, routine
        if routine.separates then
          run_apart(run, routine, values, inputs, outputs[1])
        else
          run(unpack(values, 1, count + 2))
        end
      end
      if outputs[2] then return values[outputs[1]], values[outputs[2]] end
      return values[outputs[1]]
    end
  end, others)
  return routine.is_batched and taking_lists(routine, call) or call
end
