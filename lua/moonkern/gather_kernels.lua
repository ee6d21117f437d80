--- The kernels behind gather and scatter. The indices are a vector, for one dimension of x. With `along` they have x's
--- rank, and in the other dimensions either its size or 1. Values and results have x's rank.
local arguments = require "moonkern.arguments"
local axis = require "moonkern.axis"
local host = require "moonkern.core.host"
local mk = require "moonkern.core"
local A = require "moonkern.ast"

--- All that a tree depends on.
---@class moonkern.gather_form
---@field type moonkern.type
---@field index_type string
---@field rank integer
---@field dimension integer
---@field along boolean
---@field adds? boolean
---@field reorders? boolean
---@field broadcasts? boolean the values have a size of 1 where they should have more
---@field owner_type? string

---@alias moonkern.gather_builder fun(form: moonkern.gather_form): moonkern.ast_kernel

local KEPT_KERNELS = 256
local GOLDEN_RATIO = 0x9e3779b97f4a7c15
local ROW_PART = 1 << 14 -- elements, so that cores can share a long row
local SMALLEST_PART = 64 -- elements of a row, so that cores do not share cache lines

local function view(form, name, type, is_written)
  return A.symbol(name, (is_written and "" or "const ") .. type .. ("[]"):rep(form.rank))
end

--- The form of the indices alone.
local function lines_of(form)
  return form.along and form or setmetatable({ rank = 1, dimension = 1 }, { __index = form })
end

local function extent(array, dimension) return A.extent(array, dimension - 1) end

--- A copy of a list, with one item changed.
local function with(list, position, item)
  local copy = table.move(list, 1, #list, 1, {})
  copy[position] = item
  return copy
end

--- The launch for a shape. Ids 0 and 1 take its last two dimensions, and id 2 counts through the rest.
local function space(shape)
  local sizes = {}
  for d = #shape, 1, -1 do
    local id = math.min(#shape - d + 1, 3)
    sizes[id] = (sizes[id] or 1) * shape[d]
  end
  return sizes
end

--- A work-item's position in such a launch, from 0, given each dimension's size.
local function position(rank, size_of)
  local at, rest = {}, A.get_global_id(2)
  for d = rank, 1, -1 do
    if d > rank - 2 then
      at[d] = A.get_global_id(rank - d)
    elseif d > 1 then
      at[d], rest = A.rem(rest, size_of(d)), A.quot(rest, size_of(d))
    else
      at[d] = rest
    end
  end
  return at
end

local function position_in(form, array)
  return position(form.rank, function(d) return extent(array, d) end)
end

local function element(array, at, broadcasts)
  local place = array
  for d, subscript in ipairs(at) do
    place = place[broadcasts and A.min(subscript, extent(array, d) - 1) or subscript]
  end
  return place
end

--- The element of x that an index names. The subscript counts from 1, so that a fault quotes the user's own index.
local function chosen(form, x, at, index, broadcasts)
  local place = x
  for d, subscript in ipairs(at) do
    if d == form.dimension then
      place = host.index_from_one(place, index)
    else
      place = place[broadcasts and A.min(subscript, extent(x, d) - 1) or subscript]
    end
  end
  return place
end

--- Item `item` of the line through `at`, in an array shaped like the indices.
local function in_line(form, array, at, item)
  if not form.along then return array[item] end
  local place = array
  for d, subscript in ipairs(at) do
    place = place[d == form.dimension and item or A.min(subscript, extent(array, d) - 1)]
  end
  return place
end

local function line_length(form, array) return extent(array, lines_of(form).dimension) end

local function read_index(form, indices, at, item) return A.cast(in_line(form, indices, at, item), "int64") end

local function add_to(form, place, value) return A.update(place, form.type:find("^bool") and "|" or "+", value) end

---@type moonkern.gather_builder
local function gather(form)
  local x, indices = view(form, "x", form.type), view(lines_of(form), "indices", form.index_type)
  local out = view(form, "out", form.type, true)
  local at = position_in(form, out)
  local index = read_index(form, indices, at, at[form.dimension])
  return A.kernel("gather", { x, indices, out }, A.assign(element(out, at), chosen(form, x, at, index, form.along)))
end

--- For CPUs, where an index chooses whole rows. Id 0 counts runs of `share` rows, and id 1 the parts of a row. Only the
--- first element's subscript needs a check, which leaves the rest to vector code.
---@type moonkern.gather_builder
local function gather_rows(form)
  local x, indices = view(form, "x", form.type), view(lines_of(form), "indices", form.index_type)
  local out, share, rows = view(form, "out", form.type, true), A.symbol("share", "int64"), A.symbol("rows", "int64")
  local row, index, column = A.symbol("row", "int64"), A.symbol("index", "int64"), A.symbol("column", "int64")
  local at, rest, first = {}, row, A.get_global_id(1) * ROW_PART
  for d = form.rank - 1, 1, -1 do
    at[d], rest = d > 1 and A.rem(rest, extent(out, d)) or rest, A.quot(rest, extent(out, d))
  end
  local function copy(place, chosen_index)
    at[form.rank] = place
    return A.assign(element(out, at), chosen(form, x, at, chosen_index))
  end
  local own, limit = A.get_global_id(0) * share, A.min(first + ROW_PART, extent(out, form.rank))
  local each_row = A.for_range(row, own, A.min(own + share, rows), {
    A.declare(index, read_index(form, indices, at, at[form.dimension])),
    copy(first, index),
    A.for_range(column, first, limit, copy(column, A.clamp(index, 1, extent(x, form.dimension)))),
  })
  return A.kernel("gather", { x, indices, out, rows, share }, each_row)
end

--- The parameters that every scatter starts with, and a work-item's position among the values.
local function scatter_parts(form)
  local x, indices = view(form, "x", form.type, true), view(lines_of(form), "indices", form.index_type)
  local at = position(
    form.rank,
    function(d) return d == form.dimension and line_length(form, indices) or extent(x, d) end
  )
  return x, indices, view(form, "values", form.type), at
end

--- For CPUs. A work-item goes through all the indices in turn, for its own part of the dimension that follows theirs.
---@type moonkern.gather_builder
local function scatter_in_order(form)
  local x, indices, values = scatter_parts(form)
  local part_size, part = A.symbol("part_size", "int64"), A.get_global_id(0)
  local dimension, at, rest = form.dimension, {}, A.get_global_id(1)
  for d = form.rank, 1, -1 do
    if d >= dimension then
      at[d] = A.symbol("i" .. d, "int64")
    elseif d > 1 then
      at[d], rest = A.rem(rest, extent(x, d)), A.quot(rest, extent(x, d))
    else
      at[d] = rest
    end
  end
  local index = A.symbol("index", "int64")
  local place, value = chosen(form, x, at, index), element(values, at, form.broadcasts)
  local read = A.declare(index, read_index(form, indices, at, at[dimension]))
  local body = { form.along and read or {}, form.adds and add_to(form, place, value) or A.assign(place, value) }
  for d = form.rank, dimension + 2, -1 do
    body = { A.for_range(at[d], 0, extent(x, d), body) }
  end
  if dimension < form.rank then
    local limit = A.min((part + 1) * part_size, extent(x, dimension + 1))
    body = { A.for_range(at[dimension + 1], part * part_size, limit, body) }
  end
  local loop = A.for_range(at[dimension], 0, line_length(form, indices), { form.along and {} or read, body })
  return A.kernel("scatter", { x, indices, values, part_size }, loop)
end

---@type moonkern.gather_builder
local function scatter_atomically(form)
  local x, indices, values, at = scatter_parts(form)
  local place = chosen(form, x, at, read_index(form, indices, at, at[form.dimension]))
  return A.kernel("scatter", { x, indices, values }, A.atomic_add(place, element(values, at, true)))
end

--- The owners are a hash table for each line, of the last position, from 1, where each index occurs. This searches it
--- until `owner` is 0 or a position of `index`. Where every index in 1..`size` has its own slot, none is hashed.
---@param read fun(slot: moonkern.node): moonkern.node
---@return moonkern.node[] statements, moonkern.node owner, moonkern.node slot
local function find_owner(form, indices, owners, at, index, size, read)
  local slots, last = line_length(form, owners), line_length(form, indices) - 1
  local number, owner = A.symbol("slot", "int64"), A.symbol("owner", form.owner_type)
  local slot = in_line(form, owners, at, A.clamp(number, 0, slots - 1))
  local hash = A.mul_hi(A.cast(index * GOLDEN_RATIO, "uint64"), A.cast(slots, "uint64"))
  local owned = read_index(form, indices, at, A.clamp(A.cast(owner, "int64") - 1, 0, last))
  local statements = {
    A.declare(number, A.select(A.eq(slots, size), index - 1, A.cast(hash, "int64"))),
    A.declare(owner, read(slot)),
    A.while_loop(A.land(A.lt(slots, size), A.ne(owner, 0), A.ne(owned, index)), {
      A.assign(number, A.select(A.lt(number + 1, slots), number + 1, 0)),
      A.assign(owner, read(slot)),
    }),
  }
  return statements, owner, slot
end

---@type moonkern.gather_builder
local function claim(form)
  form = lines_of(form)
  local indices, owners = view(form, "indices", form.index_type), view(form, "owners", form.owner_type, true)
  local size, index, at = A.symbol("size", "int64"), A.symbol("index", "int64"), position_in(form, indices)
  local own = A.cast(at[form.dimension] + 1, form.owner_type)
  local function take_if_free(slot) return A.atomic_compare_exchange(slot, 0, own) end
  local search, owner, slot = find_owner(form, indices, owners, at, index, size, take_if_free)
  return A.kernel("claim", { indices, owners, size }, {
    A.declare(index, A.cast(element(indices, at), "int64")),
    A.when(A.land(A.ge(index, 1), A.le(index, size)), {
      search,
      A.when(A.land(A.ne(owner, 0), A.lt(owner, own)), A.atomic_max(slot, own)),
    }),
  })
end

--- A bad index has no owner, and goes on to the store so that it is reported.
---@type moonkern.gather_builder
local function scatter_by_owners(form)
  local x, indices, values, at = scatter_parts(form)
  local owners, index = view(lines_of(form), "owners", form.owner_type), A.symbol("index", "int64")
  local size = extent(x, form.dimension)
  local search, owner = find_owner(form, indices, owners, at, index, size, function(slot) return slot end)
  return A.kernel("scatter", { x, indices, values, owners }, {
    A.declare(index, read_index(form, indices, at, at[form.dimension])),
    A.when(A.land(A.ge(index, 1), A.le(index, size)), { search, A.when(A.ne(owner, at[form.dimension] + 1), A.ret()) }),
    A.assign(chosen(form, x, at, index), element(values, at, true)),
  })
end

--- For owners that have a slot for every index. A bad index goes to a store, which reports it instead.
---@type moonkern.gather_builder
local function claim_directly(form)
  local x, indices, values = scatter_parts(form)
  local lines, index = lines_of(form), A.symbol("index", "int64")
  local owners, at, corner = view(lines, "owners", form.owner_type, true), position_in(lines, indices), {}
  for d = 1, form.rank do
    corner[d] = A.constant(0, "int64")
  end
  local own = A.cast(at[lines.dimension] + 1, form.owner_type)
  return A.kernel("scatter", { x, indices, values, owners }, {
    A.declare(index, A.cast(element(indices, at), "int64")),
    A.when(
      A.land(A.ge(index, 1), A.le(index, line_length(form, owners))),
      A.atomic_max(element(owners, with(at, lines.dimension, index - 1)), own),
      A.assign(chosen(form, x, corner, index), element(values, corner))
    ),
  })
end

--- Each element of x fetches its owner's value, so only one access is out of order, and that is a read.
---@type moonkern.gather_builder
local function fetch_by_owners(form)
  local x, indices, values = scatter_parts(form)
  local owners, owner = view(lines_of(form), "owners", form.owner_type), A.symbol("owner", "int64")
  local at = position_in(form, x)
  return A.kernel("scatter_fetch", { x, indices, values, owners }, {
    A.declare(owner, read_index(form, owners, at, at[form.dimension])),
    A.when(A.gt(owner, 0), A.assign(element(x, at), element(values, with(at, form.dimension, owner - 1), true))),
  })
end

--- A tag is an index above its position, which has `shift` bits. All bad indices become 0.
---@type moonkern.gather_builder
local function tag(form)
  form = lines_of(form)
  local indices, tags = view(form, "indices", form.index_type), view(form, "tags", "uint64", true)
  local size, shift, index = A.symbol("size", "int64"), A.symbol("shift", "int32"), A.symbol("index", "int64")
  local at = position_in(form, indices)
  local high = A.select(A.land(A.ge(index, 1), A.le(index, size)), index, 0) << (shift & 63)
  return A.kernel("scatter_tag", { indices, tags, size, shift }, {
    A.declare(index, A.cast(element(indices, at), "int64")),
    A.assign(element(tags, at), A.cast(high | at[form.dimension], "uint64")),
  })
end

--- The first work-item of each run of sorted tags with one index adds the whole run. It finds the run's end
--- beforehand, by doubling and halving a step, so that the loads of its loop do not wait for each other.
---@type moonkern.gather_builder
local function add_by_runs(form)
  local x, indices, values, at = scatter_parts(form)
  local tags, count, first = view(lines_of(form), "tags", "uint64"), line_length(form, indices), at[form.dimension]
  local shift, index, last = A.symbol("shift", "int32"), A.symbol("index", "int64"), A.symbol("last", "int64")
  local step, k, sum = A.symbol("step", "int64"), A.symbol("k", "int64"), A.symbol("sum", form.type)
  local function tag_at(sorted) return A.cast(in_line(form, tags, at, A.clamp(sorted, 0, count - 1)), "int64") end
  local function origin(sorted) return A.clamp(tag_at(sorted) & ~(-1 << (shift & 63)), 0, count - 1) end
  local function index_at(sorted) return tag_at(sorted) >> (shift & 63) end
  local reaches = A.land(A.lt(last + step, count), A.eq(index_at(last + step), index))
  local place, value = chosen(form, x, at, index), element(values, with(at, form.dimension, origin(k)), true)
  return A.kernel("scatter", { x, indices, values, tags, shift }, {
    A.declare(index, index_at(first)),
    A.when(A.land(A.gt(first, 0), A.eq(index_at(first - 1), index)), A.ret()),
    A.declare(last, first),
    A.declare(step, 1),
    A.while_loop(reaches, { A.update(last, "+", step), A.update(step, "*", 2) }),
    A.while_loop(A.gt(step, 1), { A.update(step, ">>", 1), A.when(reaches, A.update(last, "+", step)) }),
    A.when(A.eq(index, 0), A.assign(index, read_index(form, indices, at, origin(first)))), -- for the fault to quote
    A.declare(sum, place),
    A.unroll(A.for_range(k, first, last + 1, add_to(form, sum, value)), 8),
    A.assign(place, sum),
  })
end

local kept = require "moonkern.recent"(KEPT_KERNELS)

--- A node keeps the user's line that built it, and a fault names that line. So each calling line gets its own tree,
--- although trees of one form print the same source and compile once.
---@param build moonkern.gather_builder
---@param form moonkern.gather_form
---@return moonkern.ast_kernel
local function kernel_for(build, form)
  local key = ("%p %s %s %d %d %s %s %s %s %s"):format(
    build,
    form.type,
    form.index_type,
    form.rank,
    form.dimension,
    form.along,
    form.adds,
    form.broadcasts,
    form.owner_type,
    host.caller()
  )
  return kept(key, build, form)
end

--- More indices of a sum are taken in halves, which bounds the memory of their tags.
local kernels = { MOST_TAGS = 1 << 28 }

---@param form moonkern.gather_form
---@param shape integer[] of the result
---@param device moonkern.device
---@return fun(x: moonkern.array, indices: moonkern.array, out: moonkern.array)
function kernels.gather(form, shape, device)
  if form.along or form.dimension == form.rank or not axis.info(device).is_cpu then
    local kernel, sizes = kernel_for(gather, form), space(shape)
    return function(x, indices, out) kernel:launch(sizes, x, indices, out) end
  end
  local width, rows = shape[#shape], axis.around(shape, #shape)
  local share, kernel = math.max(ROW_PART // math.max(width, 1), 1), kernel_for(gather_rows, form)
  local sizes =
    { global_size = { axis.divide_up(rows, share), axis.divide_up(width, ROW_PART) }, local_size = { 1, 1 } }
  return function(x, indices, out) kernel:launch(sizes, x, indices, out, rows, share) end
end

local function scatter_on_cpu(form, shape, cores)
  local next_size, before, after = shape[form.dimension + 1] or 1, axis.around(shape, form.dimension)
  local parts = math.max(1, math.min(cores // before, after // SMALLEST_PART, next_size))
  local sizes =
    { global_size = { parts, before }, local_size = { 1, math.max(1, math.min(before // (8 * cores), 256)) } }
  local kernel, part_size = kernel_for(scatter_in_order, form), axis.divide_up(next_size, parts)
  return function(x, indices, values) kernel:launch(sizes, x, indices, values, part_size) end
end

--- The last position of each index becomes its owner, and only the owners' values are stored.
local function scatter_last(form, shape, lines, device)
  local along = lines_of(form).dimension
  local size, count, claims = shape[form.dimension], lines[along], space(lines)
  local slots = with(lines, along, math.min(size, 4 * count))
  form.owner_type = count < 1 << 31 and "int32" or "int64"
  if size <= 2 * count then
    local claiming, fetching, sizes = kernel_for(claim_directly, form), kernel_for(fetch_by_owners, form), space(shape)
    return function(x, indices, values)
      local owners <close> = mk.zeros(slots, form.owner_type, device)
      claiming:launch(claims, x, indices, values, owners)
      fetching:launch(sizes, x, indices, values, owners)
    end
  end
  local claiming, storing = kernel_for(claim, form), kernel_for(scatter_by_owners, form)
  local sizes = space(with(shape, form.dimension, count))
  return function(x, indices, values)
    local owners <close> = mk.zeros(slots, form.owner_type, device)
    claiming:launch(claims, indices, owners, size)
    storing:launch(sizes, x, indices, values, owners)
  end
end

local high_key = require("moonkern.draft").cached(require("moonkern.sort_parts").high_key)

--- Adds in the indices' order. A sort takes a launch for each byte of its keys, so it gets only those that x needs.
local function add_in_order(form, shape, lines, device)
  local along, size = lines_of(form).dimension, shape[form.dimension]
  local bytes, count = (71 - mk.clz(size | 1)) // 8, lines[along]
  local shift = 64 - 8 * bytes
  local most = math.min(1 << shift, kernels.MOST_TAGS)
  if count > most then
    local halves = {}
    for k, range in ipairs { { 1, count // 2 }, { count // 2 + 1, count } } do
      halves[k] = {
        indices = arguments.key_along(along, range),
        values = arguments.key_along(form.dimension, range),
        add = add_in_order(form, shape, with(lines, along, range[2] - range[1] + 1), device),
      }
    end
    return function(x, indices, values)
      for _, half in ipairs(halves) do
        local some <close> = indices[half.indices]
        local theirs <close> = values:size(form.dimension) > 1 and values[half.values] or nil
        half.add(x, some, theirs or values)
      end
    end
  end
  local request = { key = high_key(bytes), device = device, gives_indices = false, is_descending = false }
  local sort = require("moonkern.sort").plan(request, lines, along)
  local tagging, adding = kernel_for(tag, form), kernel_for(add_by_runs, form)
  local each_index, each_value = space(lines), space(with(shape, form.dimension, count))
  return function(x, indices, values)
    local tags <close> = mk.empty(lines, "uint64", device)
    tagging:launch(each_index, indices, tags, size, shift)
    local sorted <close> = sort(tags)
    adding:launch(each_value, x, indices, values, sorted, shift)
  end
end

--- Unless the form allows any order, the result is that of going through the indices in turn. Only x may be empty,
--- along the dimension.
---@param form moonkern.gather_form
---@param shape integer[] of x
---@param lines integer[] of the indices
---@param device moonkern.device
---@return fun(x: moonkern.array, indices: moonkern.array, values: moonkern.array)
function kernels.scatter(form, shape, lines, device)
  local info, along = axis.info(device), lines_of(form).dimension
  if info.is_cpu then return scatter_on_cpu(form, shape, info.compute_units) end
  form.broadcasts = nil
  if not form.adds then return scatter_last(form, shape, lines, device) end
  local kind, bits = tostring(form.type):match("^u?(%a+)(%d+)$")
  local is_atomic = (kind == "int" or kind == "float" and form.reorders)
    and (bits == "32" or bits == "64" and info.has_int64_atomics)
  if not is_atomic then return add_in_order(form, shape, lines, device) end
  local kernel, sizes = kernel_for(scatter_atomically, form), space(with(shape, form.dimension, lines[along]))
  return function(x, indices, values) kernel:launch(sizes, x, indices, values) end
end

return kernels
