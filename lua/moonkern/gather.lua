--- gather and scatter. This file checks the arguments, and brings them to x's rank and device for the kernels.
local arguments = require "moonkern.arguments"
local host = require "moonkern.core.host"
local kernels = require "moonkern.gather_kernels"
local mk = require "moonkern.core"

local fail, spell, splice, widen = arguments.fail, arguments.spell, arguments.splice, arguments.widen

local OPTIONS = { gather = { along = true }, scatter = { along = true, add = true } }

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

--- The indices as an array on x's device, and their shape as given. Those from Lua are checked at once.
---@return moonkern.array, integer[]
local function read_indices(form, x, indices, hold)
  if type(indices) == "number" or type(indices) == "table" then
    local list = type(indices) == "table" and indices or { arguments.integer(indices, "an index") }
    local array = hold(mk.array(list, "int64", x:device()))
    check_listed(list, #array:shape(), form.dimension, x:size(form.dimension))
    return array, list == indices and array:shape() or {}
  end
  if not mk.is_array(indices) then fail("indices must be an array or a list, got %s", host.describe(indices)) end
  form.index_type = tostring(indices:dtype())
  if not form.index_type:find("^u?int%d+$") then
    local hint = form.index_type == "bool" and "; for a mask, use select or where" or ""
    fail("indices must be integers, got an array of %s%s", form.index_type, hint)
  end
  return indices:device() == x:device() and indices or hold(indices:to(x:device())), indices:shape()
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

local function line_up(form, indices, hold)
  if form.along or (form.rank == 1 and #indices:shape() == 1) then return indices end
  local shape = widen({}, form.rank)
  shape[form.dimension] = indices:size()
  return reshaped(indices, shape, hold)
end

--- The values as an array of x's type, on its device, that shares no memory with it.
local function read_values(form, x, values, hold)
  if type(values) ~= "table" and not mk.is_array(values) then return hold(mk.full(1, values, form.type, x:device())) end
  if type(values) == "table" then
    -- A compound element is a table too. One more level of list makes an array of it, and does no harm to a list.
    local is_scalar = host.type_layout(form.type).length == 0
    return hold(mk.array(is_scalar and values or { values }, form.type, x:device()))
  end
  if values:dtype() == form.type and values:device() == x:device() and not host.may_overlap(values, x) then
    return values
  end
  return hold(mk.empty(values:shape(), form.type, x:device())):assign(values)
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
local function line_up_values(form, values, shape, index_shape, hold)
  if form.along then return reshaped(values, shape, hold) end
  local first, last, count, wanted = form.dimension, form.dimension + #index_shape - 1, 1, 1
  for d = first, last do
    count, wanted = count * shape[d], wanted * index_shape[d - first + 1]
  end
  if count ~= 1 and count ~= wanted then
    local full = hold(mk.empty(splice(shape, first, last, index_shape), form.type, values:device()))
    values, count = full:assign(hold(values:reshape(shape))), wanted
  end
  return reshaped(values, splice(shape, first, last, { count }), hold)
end

local function gather(x, indices, dimension, options)
  local form = read_form("gather", x, dimension, options)
  local hold <close> = arguments.temporaries()
  local shape, array, index_shape = x:shape(), read_indices(form, x, indices, hold)
  local chosen = chosen_shape(form, shape, index_shape, true)
  local out = mk.empty(#chosen > 0 and chosen or 1, form.type, x:device())
  if out:size() == 0 then return out end
  local target = out
  if not form.along and #index_shape ~= 1 then
    shape[form.dimension] = array:size()
    target = hold(out:reshape(shape))
  end
  kernels.gather(form, x, line_up(form, array, hold), target)
  return out
end

local function scatter(x, indices, values, dimension, options)
  local form = read_form("scatter", x, dimension, options)
  if form.adds and type(form.type) ~= "string" then fail("scatter cannot add elements of %s", form.type) end
  local hold <close> = arguments.temporaries()
  local array, index_shape = read_indices(form, x, indices, hold)
  local target = chosen_shape(form, x:shape(), index_shape, false)
  local source = read_values(form, x, values, hold)
  local shape = broadcast_shape(source:shape(), target)
  for d, size in ipairs(target) do
    if size == 0 then return x end
    form.broadcasts = form.broadcasts or shape[d] ~= size
  end
  if host.may_overlap(array, x) then array = hold(array:copy()) end
  kernels.scatter(form, x, line_up(form, array, hold), line_up_values(form, source, shape, index_shape, hold))
  return x
end

return { gather = gather, scatter = scatter }
