--- Arrays put together from others, by assigning to views of the result.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local host = require "moonkern.core.host"
local mk = require "moonkern.core"

local fail, spell, splice, widen = arguments.fail, arguments.spell, arguments.splice, arguments.widen

local SECTOR_BYTES <const> = 32 -- the least that memory writes
local LEAST_INTERLEAVED <const> = 1 << 12 -- elements, on a CPU
local MOST_INTERLEAVED <const> = 16 -- parts

--- Takes `({ a, b }, dimension)` or `(a, b, dimension)`.
---@return moonkern.array[] parts, any dimension
local function read_parts(name, first, ...)
  local parts, count, dimension = { first, ... }, select("#", ...) + 1, nil
  if type(first) == "table" then
    if count > 2 then fail("%s takes a list and a dimension, got %d arguments", name, count) end
    parts, count, dimension = first, #first, ...
  elseif count > 1 and (parts[count] == nil or type(parts[count]) == "number") then
    dimension, parts[count], count = parts[count], nil, count - 1
  end
  if count == 0 then fail("%s needs at least one array", name) end
  for k = 1, count do
    if not mk.is_array(parts[k]) then fail("%s: part %d must be an array, got %s", name, k, host.describe(parts[k])) end
  end
  return parts, dimension
end

local function promotes(dtype)
  local kind = host.type_layout(dtype).kind
  return kind ~= "struct" and kind ~= "vector"
end

--- A float goes first, as in NumPy: int8 and uint8 each fit float16, although together they make an int16.
local function common_type(name, parts)
  local common = parts[1]:dtype()
  for k, part in ipairs(parts) do
    local own = part:dtype()
    if own ~= common and not (promotes(own) and promotes(common)) then
      fail("%s: part %d holds %s, but part 1 holds %s", name, k, own, parts[1]:dtype())
    end
    if own ~= common and (own:find("^float") or own:find("^complex")) then common = own end
  end
  for _, part in ipairs(parts) do
    if part:dtype() ~= common then
      local hold <close> = arguments.temporaries()
      common = hold(hold(mk.empty(0, common, part:device())) + hold(mk.empty(0, part:dtype(), part:device()))):dtype()
    end
  end
  return common
end

--- Every part must have the first one's shape, but for the size of the dimension `free`.
local function check_shapes(name, parts, free)
  local first = parts[1]:shape()
  for k, part in ipairs(parts) do
    local shape = part:shape()
    local fits = #shape == #first
    for d, size in ipairs(first) do
      fits = fits and (d == free or shape[d] == size)
    end
    if not fits then
      local rule = free and ("only dimension %d may differ"):format(free) or "they must be the same"
      fail("%s: part %d is %s and part 1 is %s, and %s", name, k, spell(shape), spell(first), rule)
    end
  end
end

--- Whether the parts alternate so closely that each would write to every sector of the result.
local function interleaves(models, shape, dimension, element)
  local device, outer, inner = models[1]:device(), axis.around(shape, dimension)
  local run = inner * shape[dimension] // #models
  local is_worthwhile = outer > 1 and run * mk.sizeof(element) < SECTOR_BYTES and #models <= MOST_INTERLEAVED
  for _, model in ipairs(models) do
    is_worthwhile = is_worthwhile and model:device() == device
  end
  return is_worthwhile and (outer * run >= LEAST_INTERLEAVED or not axis.info(device).is_cpu)
end

local function assign_in_turn(out, keys, parts)
  for k = 1, #keys do
    out[keys[k]] = parts[k]
  end
end

local function assign_together(out, keys, parts)
  local assignments, hold <close> = {}, arguments.temporaries()
  for k = 1, #keys do
    assignments[k] = { hold(out[keys[k]]), parts[k] }
  end
  mk.fuse(assignments)
end

--- Gives the function that makes an array, and assigns part `k` to its `slice_of(k)` along a dimension.
local function joining(name, models, shape, dimension, slice_of)
  local element, device, keys = common_type(name, models), models[1]:device(), {}
  for k = 1, #models do
    keys[k] = arguments.key_along(dimension, slice_of(k))
  end
  local assign = interleaves(models, shape, dimension, element) and assign_together or assign_in_turn
  return function(first, ...)
    local out = mk.empty(shape, element, device)
    assign(out, keys, type(first) == "table" and first or { first, ... })
    return out
  end
end

local function plan_concat(...)
  local parts, dimension = read_parts("concat", ...)
  local shape, slices = parts[1]:shape(), {}
  dimension = arguments.dimension(dimension, #shape)
  check_shapes("concat", parts, dimension)
  shape[dimension] = 0
  for k, part in ipairs(parts) do
    slices[k] = { shape[dimension] + 1, shape[dimension] + part:size(dimension) }
    shape[dimension] = slices[k][2]
  end
  return joining("concat", parts, shape, dimension, function(k) return slices[k] end)
end

local function plan_stack(...)
  local parts, dimension = read_parts("stack", ...)
  local shape = parts[1]:shape()
  dimension = arguments.dimension(dimension, #shape + 1)
  check_shapes("stack", parts)
  return joining(
    "stack",
    parts,
    splice(shape, dimension, dimension - 1, { #parts }),
    dimension,
    function(k) return k end
  )
end

local function read_repeats(repeats)
  if type(repeats) ~= "table" then repeats = { arguments.integer(repeats, "a number of repeats") } end
  local counts = {}
  for d = 1, #repeats do
    counts[d] = arguments.integer(repeats[d], "a number of repeats")
    if counts[d] < 0 then fail("a number of repeats cannot be negative, got %d", counts[d]) end
  end
  return counts
end

--- The result's shape with each dimension split into its repeats and x's size, and the shape of x that broadcasts to
--- that. Sizes of 1 are left out, to stay within an array's rank.
local function split_by_repeats(shape, repeats)
  local split, source = {}, {}
  for d, size in ipairs(shape) do
    if repeats[d] > 1 then
      split[#split + 1], source[#source + 1] = repeats[d], 1
    end
    if size > 1 or (d == #shape and #split == 0) then
      split[#split + 1], source[#source + 1] = size, size
    end
  end
  return split, source
end

--- For when that split has too many dimensions: repeats the last dimension, then the one before, and so on.
local function tile_in_steps(out, x, shape, repeats)
  local hold <close> = arguments.temporaries()
  local tiled, outer, inner = hold(x:copy()), x:size(), 1
  for d = #shape, 1, -1 do
    outer, inner = outer // shape[d], inner * shape[d]
    if repeats[d] > 1 then
      local split = { outer, repeats[d], inner }
      local is_last = outer * repeats[d] * inner == out:size()
      local wider = hold(is_last and out:reshape(split) or mk.empty(split, x:dtype(), x:device()))
      tiled, inner = wider:assign(hold(tiled:reshape { outer, 1, inner })), inner * repeats[d]
    end
  end
end

local function plan_tile(model, repeats)
  local shape, counts = arguments.array(model, "tile's first argument"), read_repeats(repeats)
  local rank, tiled = math.max(#shape, #counts), {}
  shape, counts = widen(shape, rank), widen(counts, rank)
  for d, size in ipairs(shape) do
    if size > 0 and counts[d] > math.maxinteger // size then
      fail("%d repeats of %d elements are too many", counts[d], size)
    end
    tiled[d] = size * counts[d]
  end
  local type, device, split, source = model:dtype(), model:device(), split_by_repeats(shape, counts)
  return function(x)
    local out = mk.empty(tiled, type, device)
    if out:size() == 0 then return out end
    if #split > arguments.MAX_RANK then
      tile_in_steps(out, x, shape, counts)
    else
      local copies <close> = out:reshape(split)
      local one <close> = x:reshape(source)
      copies:assign(one)
    end
    return out
  end
end

local function plan_matrix_with_diagonal(model, offset)
  if offset > 1 << 31 or offset < -(1 << 31) then fail("diag: the offset %d makes too large a matrix", offset) end
  local type, device, side = model:dtype(), model:device(), #model + math.abs(offset)
  local shape, first = { side, side }, offset >= 0 and offset + 1 or -offset * side + 1
  local diagonal = #model > 0 and { { first, first + (#model - 1) * (side + 1), side + 1 } }
  return function(x)
    local out = mk.zeros(shape, type, device)
    if not diagonal then return out end
    local flat <close> = out:reshape(side * side)
    flat[diagonal] = x
    return out
  end
end

local function diagonal_of(x, offset)
  local rows, columns = x:size(1), x:size(2)
  if offset >= columns or offset <= -rows or x:size() == 0 then return mk.empty(0, x:dtype(), x:device()) end
  local above, before = math.max(-offset, 0), math.max(offset, 0)
  local count, hold <close> = math.min(rows - above, columns - before), arguments.temporaries()
  local indices = hold(hold(mk.range(before + 1, before + count, 1, "int64", x:device())):reshape { count, 1 })
  return hold(hold(x[{ { above + 1, above + count } }]):gather(indices, 2, { along = true })):reshape(count)
end

local function plan_diag(model, offset)
  local shape = arguments.array(model, "diag's first argument")
  offset = offset == nil and 0 or arguments.integer(offset, "an offset")
  if #shape > 2 then fail("diag takes a vector or a matrix, got %s elements", spell(shape)) end
  if #shape == 1 then return plan_matrix_with_diagonal(model, offset) end
  return function(x) return diagonal_of(x, offset) end
end

local planned = host.planned

return {
  concat = planned(plan_concat),
  stack = planned(plan_stack),
  tile = planned(plan_tile),
  diag = planned(plan_diag),
}
