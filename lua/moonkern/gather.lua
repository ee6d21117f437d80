--- gather and scatter. This file checks the arguments, and brings them to x's rank and device for the kernels.
local arguments = require "moonkern.arguments"
local host = require "moonkern.core.host"
local kernels = require "moonkern.gather_kernels"
local mk = require "moonkern.core"

local fail, spell, splice, widen = arguments.fail, arguments.spell, arguments.splice, arguments.widen
local empty, is_array, may_overlap = mk.empty, mk.is_array, host.may_overlap

local OPTIONS = { gather = { along = true }, scatter = { along = true, add = true, reorder = true } }

--- Either of the last two arguments may be left out.
---@return moonkern.gather_form
local function read_form(name, x, dimension, options)
  local rank = #arguments.array(x, name .. "'s first argument")
  if type(dimension) == "table" and options == nil and dimension[1] == nil then
    dimension, options = nil, dimension
  end
  if options == nil then options = {} end
  if type(options) ~= "table" then fail("%s's options must be a table, got %s", name, host.describe(options)) end
  for key, value in pairs(options) do
    if not OPTIONS[name][key] then fail("%s has no option '%s'", name, key) end
    if type(value) ~= "boolean" then
      fail("the option '%s' must be true or false, got %s", key, host.describe(value))
    end
  end
  return {
    type = x:dtype(),
    index_type = "int64",
    rank = rank,
    dimension = arguments.dimension(dimension, rank),
    along = options.along == true,
    adds = options.add == true,
    reorders = options.reorder == true,
  }
end

local function check_listed(list, depth, dimension, size)
  for i = 1, rawlen(list) do
    local index = rawget(list, i)
    if depth > 1 then
      check_listed(index, depth - 1, dimension, size)
    elseif index < 1 or index > size then
      fail("dimension %d: the index %d is outside 1..%d", dimension, index, size)
    end
  end
end

--- Indices from Lua, which are checked at once.
---@return moonkern.array
local function read_listed(name, x, indices, dimension, options)
  dimension = read_form(name, x, dimension, options).dimension
  if type(indices) ~= "number" and type(indices) ~= "table" then
    fail("indices must be an array or a list, got %s", host.describe(indices))
  end
  local list = type(indices) == "table" and indices or { arguments.integer(indices, "an index") }
  local array = mk.array(list, "int64", x:device())
  check_listed(list, #array:shape(), dimension, x:size(dimension))
  return array
end

--- Completes a form, and gives the shape of the indices as they were given.
---@return integer[]
local function read_indices(form, indices, is_single)
  form.index_type = tostring(indices:dtype())
  if not form.index_type:find("^u?int%d+$") then
    local hint = form.index_type == "bool" and "; for a mask, use select or where" or ""
    fail("indices must be integers, got an array of %s%s", form.index_type, hint)
  end
  return is_single and {} or indices:shape()
end

--- The shape of the elements that the indices choose. With `along`, a gather broadcasts x too.
local function chosen_shape(form, shape, index_shape, broadcasts_x)
  if not form.along then
    local chosen = splice(shape, form.dimension, form.dimension, index_shape)
    if #chosen > arguments.MAX_RANK then
      fail(
        "%s indices into %s elements give %d dimensions, more than an array has",
        spell(index_shape),
        spell(shape),
        #chosen
      )
    end
    return chosen
  end
  if #index_shape ~= #shape then
    fail("with along, the indices need %d dimensions, as the array has, not %d", #shape, #index_shape)
  end
  local chosen = {}
  for d, size in ipairs(index_shape) do
    chosen[d] = (d == form.dimension or size ~= 1) and size or shape[d]
    if d ~= form.dimension and chosen[d] ~= shape[d] and not (broadcasts_x and shape[d] == 1) then
      fail("%s indices do not fit %s elements in dimension %d", spell(index_shape), spell(shape), d)
    end
  end
  return chosen
end

--- A view where the strides allow one.
local function reshaped(array, shape, hold)
  local ok, result = pcall(array.reshape, array, shape)
  return hold(ok and result or hold(array:copy()):reshape(shape))
end

--- The shape of the indices as the kernels take them, and a function that makes them so, unless they are.
---@return integer[]
---@return (fun(indices: moonkern.array, hold: moonkern.temporaries): moonkern.array)?
local function line_up(form, model, device)
  local shape, is_here = form.along and model:shape() or { model:size() }, model:device() == device
  if is_here and #model:shape() == #shape then return shape end
  return shape,
    function(indices, hold) return reshaped(is_here and indices or hold(indices:to(device)), shape, hold) end
end

--- Values from Lua.
---@return moonkern.array
local function read_values(x, values)
  local element = x:dtype()
  if type(values) ~= "table" then return mk.full(1, values, element, x:device()) end
  -- A compound element is a table too. One more level of list makes an array of it, and does no harm to a list.
  return mk.array(host.type_layout(element).length == 0 and values or { values }, element, x:device())
end

--- The values' shape with one size for each of the target's, once it is known to broadcast to that.
local function broadcast_shape(shape, target)
  for d, size in ipairs(shape) do
    if size ~= 1 and size ~= target[d - #shape + #target] then
      fail("cannot scatter %s values to %s elements", spell(shape), #target > 0 and spell(target) or 1)
    end
  end
  return widen(shape, #target)
end

--- The indices' dimensions become one. Values that repeat along only some of them must be written out first.
---@return integer[] lined
---@return integer[]? full
local function line_up_values(form, shape, index_shape)
  if form.along then return shape end
  local first, last, count, wanted = form.dimension, form.dimension + #index_shape - 1, 1, 1
  for d = first, last do
    count, wanted = count * shape[d], wanted * index_shape[d - first + 1]
  end
  if count == 1 or count == wanted then return splice(shape, first, last, { count }) end
  return splice(shape, first, last, { wanted }), splice(shape, first, last, index_shape)
end

local function plan_gather(model, model_indices, dimension, options, is_single)
  local form, shape, device = read_form("gather", model, dimension, options), model:shape(), model:device()
  local chosen = chosen_shape(form, shape, read_indices(form, model_indices, is_single), true)
  local lines, prepare = line_up(form, model_indices, device)
  local lined, type = form.along and chosen or splice(shape, form.dimension, form.dimension, lines), form.type
  local launch = kernels.gather(form, lined, device)
  if not (prepare or is_single) then
    return function(x, indices)
      local out = empty(chosen, type, device)
      launch(x, indices, out)
      return out
    end
  end
  return function(x, indices)
    local out, hold <close> = empty(chosen[1] and chosen or 1, type, device), arguments.temporaries()
    launch(x, prepare and prepare(indices, hold) or indices, hold(out:reshape(lined)))
    return out
  end
end

local function plan_scatter(model, model_indices, model_values, dimension, options, is_single)
  local form, device = read_form("scatter", model, dimension, options), model:device()
  if form.adds and type(form.type) ~= "string" then fail("scatter cannot add elements of %s", form.type) end
  local index_shape = read_indices(form, model_indices, is_single)
  local target, given = chosen_shape(form, model:shape(), index_shape, false), model_values:shape()
  local shape = broadcast_shape(given, target)
  for d, size in ipairs(target) do
    if size == 0 then
      return function() end
    end
    form.broadcasts = form.broadcasts or shape[d] ~= size
  end
  local lines, prepare = line_up(form, model_indices, device)
  local lined, full = line_up_values(form, shape, index_shape)
  local converts = model_values:dtype() ~= form.type or model_values:device() ~= device
  local launch = kernels.scatter(form, model:shape(), lines, device)
  local is_ready = not (prepare or converts or full) and spell(given) == spell(lined)
  return function(x, indices, values)
    if is_ready and not (may_overlap(indices, x) or may_overlap(values, x)) then return launch(x, indices, values) end
    local hold <close> = arguments.temporaries()
    if may_overlap(indices, x) then indices = hold(indices:copy()) end
    if converts or may_overlap(values, x) then values = hold(empty(given, form.type, device)):assign(values) end
    if full then values = hold(empty(full, form.type, device)):assign(hold(values:reshape(shape))) end
    launch(x, prepare and prepare(indices, hold) or indices, reshaped(values, lined, hold))
  end
end

-- A fault names the calling line, which is therefore part of a plan.
local gather_array, scatter_array = host.planned(plan_gather, nil, true), host.planned(plan_scatter, nil, true)

local function gather(x, indices, dimension, options)
  if is_array(indices) then return gather_array(x, indices, dimension, options) end
  local array <close> = read_listed("gather", x, indices, dimension, options)
  return gather_array(x, array, dimension, options, type(indices) == "number")
end

local function scatter(x, indices, values, dimension, options)
  local listed <close> = not is_array(indices) and read_listed("scatter", x, indices, dimension, options)
  if not is_array(x) then arguments.array(x, "scatter's first argument") end
  local source <close> = not is_array(values) and read_values(x, values)
  scatter_array(x, listed or indices, source or values, dimension, options, type(indices) == "number")
  return x
end

return { gather = gather, scatter = scatter }
