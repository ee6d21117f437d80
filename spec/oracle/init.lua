-- docs/expressions.md in plain Lua: a stand-in for `mk` that computes everything at once, so a program that runs on
-- both shows any laziness as a difference. An array here is a list of places in a storage. A number that a reduction or
-- a read returns is a weak array of rank 0, which lets it keep its slack.
local operations = require "spec.oracle.operations"
local random = require("moonkern").random
local reductions = require "spec.oracle.reductions"
local slack = require "spec.oracle.slack"
local types = require "spec.oracle.types"

local UNKNOWN = slack.UNKNOWN
local refuse, leave_open = types.refuse, types.leave_open

local oracle, methods, meta = {}, {}, {}

local function count_of(sizes)
  local count = 1
  for _, size in ipairs(sizes) do
    count = count * size
  end
  return count
end

-- `element(k)` gives the kth value, row by row, and its slack.
local function new(t, sizes, element)
  local values, slacks, places = {}, {}, {}
  for k = 1, count_of(sizes) do
    local value, room = element(k)
    values[k], slacks[k], places[k] = value, room or 0, k
  end
  local x = { type = t, sizes = sizes, values = values, slacks = slacks, places = places }
  x.is_weak, x.is_literal, x.is_plain = #sizes == 0, false, true
  return setmetatable(x, meta)
end

local function get(x, k)
  local place = x.places[k]
  return x.values[place], x.slacks[place]
end

oracle.get = get

local function strides_of(sizes)
  local strides, stride = {}, 1
  for d = #sizes, 1, -1 do
    strides[d], stride = stride, stride * sizes[d]
  end
  return strides
end

-- The positions that a strided walk visits, row by row.
local function walk(first, sizes, strides)
  local positions = { first }
  for d, size in ipairs(sizes) do
    local longer = {}
    for _, position in ipairs(positions) do
      for i = 0, size - 1 do
        longer[#longer + 1] = position + i * strides[d]
      end
    end
    positions = longer
  end
  return positions
end

local function view(x, first, sizes, strides)
  local places = walk(first, sizes, strides)
  for k, position in ipairs(places) do
    places[k] = x.places[position]
  end
  local result = { type = x.type, sizes = sizes, values = x.values, slacks = x.slacks, places = places }
  result.is_weak, result.is_literal, result.is_plain = false, false, false
  return setmetatable(result, meta)
end

local function operand(value)
  if getmetatable(value) == meta then return value end
  local names = { boolean = "bool", table = "complex128", integer = "int64", float = "float64" }
  local t = types[names[math.type(value) or type(value)]] or error("not an operand: " .. tostring(value))
  local x = new(t, {}, function() return type(value) == "table" and { value[1] * 1.0, value[2] * 1.0 } or value end)
  x.is_literal = true
  return x
end

-- What it holds now, whatever is written later.
function oracle.snapshot(value)
  local x = operand(value)
  return new(x.type, x.sizes, function(k) return get(x, k) end)
end

local function array_only(x) return operand(x).is_weak and leave_open("a method of a number") or x end

local function broadcast_sizes(operands)
  local rank, sizes = 0, {}
  for _, x in ipairs(operands) do
    rank = math.max(rank, #x.sizes)
  end
  for d = 1, rank do
    sizes[d] = 1
    for _, x in ipairs(operands) do
      local size = x.sizes[d - rank + #x.sizes] or 1
      if size ~= 1 and sizes[d] ~= 1 and size ~= sizes[d] then refuse("shapes that do not broadcast") end
      if size ~= 1 then sizes[d] = size end
    end
  end
  return rank > 0 and sizes or leave_open("an operation on numbers alone")
end

local function broadcast(x, sizes)
  local own, strides = strides_of(x.sizes), {}
  for d = 1, #sizes do
    local its = d - #sizes + #x.sizes
    strides[d] = (x.sizes[its] or 1) ~= 1 and own[its] or 0
  end
  return view(x, 1, sizes, strides)
end

local function elementwise(rule, t, sizes, operands)
  local a, b, c = broadcast(operands[1], sizes), operands[2], operands[3]
  b, c = b and broadcast(b, sizes), c and broadcast(c, sizes)
  return new(t, sizes, function(k)
    local x, x_room = get(a, k)
    local y, y_room = get(b or a, k)
    local z, z_room = get(c or a, k)
    return slack.apply(rule, t, x, x_room, y, b and y_room or 0, z, c and z_room or 0)
  end)
end

local function side_of_zero(value) return (type(value) == "table" and value[1] or value) > 0 end

-- Always a copy.
local function convert(x, t)
  if x.type == t then
    return new(t, x.sizes, function(k) return get(x, k) end)
  end
  if x.type.lanes or t.lanes then leave_open("converting vectors") end
  if x.type.kind == "complex" and t.kind == "bool" then leave_open("the truth of a complex number") end
  if x.type.kind == "complex" and t.kind ~= "complex" then refuse("dropping an imaginary part") end
  if x.is_weak and x.type.kind == "integer" and t.kind == "integer" and t.name ~= "int64" then
    if not x.is_literal then leave_open("whether a computed number fits") end
    local value = get(x, 1)
    if not types.fits(t, value) and t.name ~= "uint64" then refuse("an integer that does not fit") end
  end
  local rule = { compute = function(value) return types.cast(x.type, t, value) end }
  rule.branch = t.kind == "bool" and side_of_zero or nil
  return elementwise(rule, t, x.sizes, { x })
end

local apply

local WHOLE = { bool = true, integer = true }
local LANE_BY_LANE = { add = true, sub = true, mul = true, unm = true, abs = true, minimum = true, maximum = true }

local function apply_to_lanes(name, t, operands)
  if not (LANE_BY_LANE[name] or name == "div" and t.part.kind == "float") then leave_open(name .. " of vectors") end
  local lanes = {}
  for lane = 1, t.lanes do
    local parts = {}
    for k, x in ipairs(operands) do
      if x.type ~= t and x.type ~= t.part and not x.is_weak then leave_open("vectors beside another type") end
      parts[k] = x.type ~= t and x or new(t.part, x.sizes, function(i) return get(x, i)[lane], select(2, get(x, i)) end)
    end
    lanes[lane] = apply(name, table.unpack(parts))
    if lanes[lane].type ~= t.part then leave_open("promoting vectors") end
  end
  return new(t, lanes[1].sizes, function(k)
    local value, room = {}, 0
    for lane, x in ipairs(lanes) do
      value[lane], room = x.values[k], math.max(room, x.slacks[k])
    end
    return value, room
  end)
end

function apply(name, ...)
  local operation, operands = operations[name], {}
  for k = 1, operation.arity do
    operands[k] = operand((select(k, ...)))
  end
  local sizes, a, b = broadcast_sizes(operands), operands[1], operands[2]
  for _, x in ipairs(operands) do
    if x.type.lanes then return apply_to_lanes(name, x.type, operands) end
  end
  if operation.compare_integers and WHOLE[a.type.kind] and WHOLE[b.type.kind] then
    return elementwise(operation.compare_integers(a.type, b.type), types.bool, sizes, operands)
  end
  local t, result, rule = operation.prepare(operands)
  if name == "pow" and t.kind == "integer" and b.is_weak and b.type.kind == "integer" then
    if not b.is_literal then leave_open("whether a computed exponent is negative") end
    if get(b, 1) < 0 then refuse("a negative exponent") end
  end
  local reads_bits = name == "div" and (a.type == types.uint64 or b.type == types.uint64)
  for k, x in ipairs(operands) do
    if reads_bits and x.is_literal and x.type.kind == "integer" then x = convert(x, types.uint64) end
    operands[k] = convert(x, t)
  end
  return elementwise(rule, result, sizes, operands)
end

local OPERATORS = " add sub mul div idiv mod pow unm band bor bxor bnot shl shr "
for name in pairs(operations) do
  local function call(...) return apply(name, ...) end
  if OPERATORS:find(" " .. name .. " ") then
    meta["__" .. name] = call
  else
    oracle[name], methods[name] = call, function(x, ...) return apply(name, array_only(x), ...) end
  end
end

function oracle.complex(re, im)
  if math.type(re) and math.type(im) then return operand { re, im } end
  return apply("complex", re, im)
end

function oracle.where(mask, a, b)
  mask, a, b = operand(mask), operand(a), operand(b)
  if mask.is_weak and mask.type.kind == "bool" then refuse("a Lua boolean as a mask") end
  if mask.type.kind ~= "bool" or a.type.lanes or b.type.lanes then leave_open("where with these types") end
  local sizes, t = broadcast_sizes { mask, a, b }, types.promote { a, b }
  mask, a, b = broadcast(mask, sizes), broadcast(convert(a, t), sizes), broadcast(convert(b, t), sizes)
  return new(t, sizes, function(k)
    local is_set, doubt = get(mask, k)
    local value, room = get(is_set and a or b, k)
    return value, room + doubt
  end)
end

function methods.astype(x, name) return convert(array_only(x), types[name]) end
function methods.copy(x) return convert(array_only(x), x.type) end
function methods.eval(x) return array_only(x) end
function meta.__close() end

-- Views

local function slice(x, slices)
  if #slices > #x.sizes then leave_open("too many slices") end
  local own, first, sizes, strides = strides_of(x.sizes), 1, {}, {}
  for d, size in ipairs(x.sizes) do
    local part = slices[d] or {}
    local function resolve(index) return index < 0 and size + 1 + index or index end
    local is_index = math.type(part)
    local from, to, step = resolve(is_index and part or part[1] or 1), size, 1
    if not is_index then
      to, step = resolve(part[2] or size), part[3] or 1
    end
    local length = is_index and 1 or math.max((to - from) // step + 1, 0)
    if length > 0 and (math.min(from, to) < 1 or math.max(from, to) > size) then leave_open("a slice outside") end
    first = first + (from - 1) * own[d]
    if not is_index then
      sizes[#sizes + 1], strides[#strides + 1] = length, step * own[d]
    end
  end
  return view(x, first, sizes, strides)
end

local function as_lua_value(x)
  if x.type.lanes then leave_open("a vector as a Lua value") end
  local wide = { bool = "bool", integer = "int64", float = "float64", complex = "complex128" }
  return new(types[wide[x.type.kind]], {}, function() return get(x, 1) end)
end

function meta.__index(x, key)
  if type(key) == "string" then return methods[key] end
  local result = slice(array_only(x), math.type(key) and { key } or key)
  return #result.sizes == 0 and as_lua_value(result) or result
end

function methods.transpose(x, ...)
  local order, own, sizes, strides = { ... }, strides_of(array_only(x).sizes), {}, {}
  if #order > 0 and #order ~= #own then leave_open("an order of another rank") end
  for d = 1, #own do
    local from = order[d] or #own + 1 - d
    sizes[d], strides[d] = x.sizes[from], own[from]
  end
  return view(x, 1, sizes, strides)
end

function methods.reshape(x, sizes)
  if not x.is_plain or count_of(sizes) ~= #array_only(x).places then leave_open("reshaping a view") end
  return view(x, 1, sizes, strides_of(sizes))
end

-- Writes

-- The values that `target:assign(source)` stores.
local function stored(target, source)
  source = operand(source)
  local from, to = source.type.kind, target.type.kind
  if from == "float" and to == "integer" and not source.is_weak then refuse("floats into an integer array") end
  local is_widening = from == "bool" and not source.is_weak or from ~= "bool" and to ~= "bool" and to ~= "integer"
  if from ~= to and not is_widening then leave_open("this conversion") end
  if #source.sizes > #target.sizes then leave_open("a source of a higher rank") end
  for d, size in ipairs(source.sizes) do
    if size ~= 1 and size ~= target.sizes[d + #target.sizes - #source.sizes] then
      refuse("a source of another shape")
    end
  end
  return broadcast(convert(source, target.type), target.sizes)
end

local function store(target, source)
  for k, place in ipairs(target.places) do
    target.values[place], target.slacks[place] = get(source, k)
  end
  return target
end

function methods.assign(target, source) return store(array_only(target), stored(target, source)) end

function meta.__newindex(x, key, source)
  local target = slice(array_only(x), math.type(key) and { key } or key)
  if math.type(key) and operand(source).values == x.values then leave_open("a row from the same array") end
  store(target, stored(target, source))
end

function oracle.fuse(...)
  local sources, written = {}, {}
  for k, item in ipairs { ... } do
    if getmetatable(item) == meta then
      array_only(item)
    else
      if written[array_only(item[1]).values] then leave_open("two writes to one array") end
      sources[k], written[item[1].values] = stored(item[1], item[2]), true
    end
  end
  for k, source in pairs(sources) do
    store(select(k, ...)[1], source)
  end
end

-- For kernels of one work-item.
function oracle.kernel(fn)
  return { launch = function(_, _, ...) fn(...) end }
end

-- Reductions

local function reduce(x, reduction, dimensions, options)
  if array_only(x).type.lanes then leave_open("reducing vectors") end
  local t, is_reduced = reduction.result(x.type), {}
  for _, d in ipairs(math.type(dimensions) and { dimensions } or dimensions or {}) do
    if not x.sizes[d] then refuse("a dimension that is not there") end
    is_reduced[d] = true
  end
  local own, sizes, outer, inner = strides_of(x.sizes), {}, {}, {}
  for d, size in ipairs(x.sizes) do
    local goes = is_reduced[d] or not dimensions
    outer[d], inner[d] = goes and 1 or size, goes and size or 1
    if not goes or dimensions and not (options and options.keep == false) then sizes[#sizes + 1] = outer[d] end
  end
  if dimensions and #sizes == 0 then leave_open("dropping every dimension") end
  if reduction.needs_elements and count_of(inner) == 0 then
    (count_of(outer) > 0 and refuse or leave_open)("the extreme of nothing")
  end
  if reduction.converts then x = convert(x, reduction.converts(x.type)) end
  local starts, offsets = walk(1, outer, own), walk(0, inner, own)
  local result = new(t, sizes, function(k)
    local values, slacks = {}, {}
    for i, offset in ipairs(offsets) do
      values[i], slacks[i] = get(x, starts[k] + offset)
    end
    return reduction.fold(values, slacks, x.type, t)
  end)
  return dimensions and result or as_lua_value(result)
end

for name, reduction in pairs(reductions) do
  methods[name] = function(x, ...) return reduce(x, reduction, ...) end
  oracle[name] = methods[name]
end

-- Matrix products

-- The terms are added in any order, and each step may round.
local function sum_of_products(t, depth, pair)
  local re, im, size, room = 0, 0, 0, 0
  for l = 1, depth do
    local x, x_room, y, y_room = pair(l)
    if t.kind == "bool" then
      re = re | (x and y and 1 or 0)
    elseif t.kind == "complex" then
      re, im = re + x[1] * y[1] - x[2] * y[2], im + x[1] * y[2] + x[2] * y[1]
    else
      re = re + x * y
    end
    if WHOLE[t.kind] then
      room = math.max(room, x_room, y_room)
    else
      size = size + slack.size(x) * slack.size(y)
      room = room + 2 * (x_room * slack.size(y) + y_room * slack.size(x) + x_room * y_room)
    end
  end
  if WHOLE[t.kind] then return types.round(t, types.cast(types.int64, t, re)), room end
  local wide = t == types.float16 and types.float32 or t.part or t
  local value, is_known = t.part and { re * 1.0, im * 1.0 } or re * 1.0, size < wide.largest / 4 and room < UNKNOWN
  if not is_known then return types.round(t, value), UNKNOWN end
  return slack.settle(t, value, room + 2 * depth * (wide.epsilon * size + wide.tiny), 1)
end

function oracle.matmul(a, b)
  if array_only(a).type.lanes or array_only(b).type.lanes then refuse("a product of vectors' lanes") end
  local t, has_rows, has_columns = types.promote { a, b }, #a.sizes > 1, #b.sizes > 1
  local function with_one(x, place)
    local sizes = { table.unpack(x.sizes) }
    table.insert(sizes, #sizes + place, 1)
    return view(x, 1, sizes, strides_of(sizes))
  end
  a, b = convert(has_rows and a or with_one(a, 0), t), convert(has_columns and b or with_one(b, 1), t)
  local depth = a.sizes[#a.sizes]
  if depth ~= b.sizes[#b.sizes - 1] then refuse("factors of different depths") end
  a, b = with_one(a, 1), with_one(b, -1)
  local sizes = broadcast_sizes { a, b }
  local columns = sizes[#sizes]
  a, b = broadcast(a, sizes), broadcast(b, sizes)
  sizes = { table.unpack(sizes, 1, #sizes - 2) }
  if not has_rows then table.remove(sizes) end
  if has_columns then table.insert(sizes, columns) end
  if #sizes == 0 then leave_open("a product of two vectors") end
  return new(t, sizes, function(k)
    return sum_of_products(t, depth, function(l)
      local at = ((k - 1) // columns * depth + l - 1) * columns + (k - 1) % columns + 1
      local x, x_room = get(a, at)
      return x, x_room, get(b, at)
    end)
  end)
end

methods.matmul = oracle.matmul

-- Lua functions. Each path through one may round only once, and the operands are all integers or all of one float type.

local function kernel_type(operands)
  local t
  for _, x in ipairs(operands) do
    local its = array_only(x).type.kind == "integer" and types.int64 or x.type
    if t and t ~= its or its.kind ~= "float" and its.kind ~= "integer" then leave_open("a function of these types") end
    t = its
  end
  return t
end

function oracle.map(fn, ...)
  local operands = { ... }
  local t, sizes = kernel_type(operands), broadcast_sizes(operands)
  local one = types.cast(types.int8, t, 1)
  local result = type(fn(one, one, one)) == "boolean" and types.bool or t
  local function anywhere() return {} end -- the function may jump at any point
  return elementwise({ compute = fn, branch = anywhere }, result, sizes, operands)
end

function oracle.reduce(fn, initial, x, ...)
  local t = kernel_type { x }
  local function fold(values, slacks)
    local result, is_known = types.cast(types.int64, t, initial), true
    for k, value in ipairs(values) do
      result, is_known = fn(result, value), is_known and slacks[k] == 0
    end
    return result, is_known and 0 or UNKNOWN
  end
  return reduce(x, { result = function() return t end, fold = fold }, ...)
end

-- Constructors and generators

-- From a flat list.
function oracle.from_list(list, sizes, name)
  return new(types[name], sizes, function(k) return list[k] end)
end

function oracle.range(...)
  local bounds, name = { ... }, nil
  if type(bounds[#bounds]) == "string" then name = table.remove(bounds) end
  if #bounds == 1 then table.insert(bounds, 1, 1) end
  local list, t = {}, math.type(bounds[1] + bounds[2] + (bounds[3] or 1)) == "float" and types.float64 or types.int64
  for value = bounds[1], bounds[2], bounds[3] or 1 do
    list[#list + 1] = t.kind == "float" and value * 1.0 or value
    if name and types[name].kind == "integer" and not (t.kind == "integer" and types.fits(types[name], value)) then
      leave_open("a range that its type cannot hold")
    end
  end
  return convert(oracle.from_list(list, { #list }, t.name), name and types[name] or t)
end

function oracle.linspace(first, last, count, name)
  local t = types[name or "float64"]
  if t.kind ~= "float" then leave_open("linspace of " .. t.name) end
  return new(t, { count }, function(k)
    if k == 1 or k == count then return types.round(t, (k == 1 and first or last) * 1.0) end
    local room = 2 * t.epsilon * (math.abs(first) + math.abs(last))
    return slack.settle(t, first + (last - first) * (k - 1) / (count - 1), room, 1)
  end)
end

function oracle.eye(rows, columns, name)
  local function element(k) return (k - 1) // columns == (k - 1) % columns end
  return convert(new(types.bool, { rows, columns }, element), types[name or "float64"])
end

function oracle.rand(sizes, seed, name)
  local draw = name == "float32" and random.uniform32 or random.uniform
  return new(types[name], sizes, function(k) return draw(seed, k) end)
end

function oracle.outer(a, b)
  if #array_only(a).sizes ~= 1 or #array_only(b).sizes ~= 1 then leave_open("outer of other ranks") end
  return view(a, 1, { a.sizes[1], 1 }, { 1, 0 }) * b
end

return oracle
