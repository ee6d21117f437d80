--- The work-item intrinsics, as they act on the work-item that the scheduler is running.
local Memory = require "moonkern.interpret_memory"
local Scheduler = require "moonkern.interpret_group"
local arrays = require "moonkern.interpret_array"
local element = require "moonkern.element"
local host = require "moonkern.core.host"

local convert, fail, less = element.convert, element.fail, element.less

local MOST_DIMENSIONS <const> = 8 -- of an array

---@type table<string, fun(scheduler: moonkern.scheduler, ...: any): ...>
local built_ins = {}

---@param name string the intrinsic's
---@param what string
---@param value any
---@return integer
local function check_integer(name, what, value)
  return math.type(value) and math.tointeger(value)
    or fail("mk.%s: %s must be an integer, got %s", name, what, host.describe(value)) --[[@as integer]]
end

---@type table<string, fun(item: moonkern.work_item, space: moonkern.resolved_space): integer[]>
local positions = {
  global_id = function(item) return item.id end,
  local_id = function(item) return item.local_id end,
  group_id = function(item) return item.group.id end,
  global_size = function(_, space) return space.global_size end,
  local_size = function(_, space) return space.local_size end,
  num_groups = function(_, space) return space.num_groups end,
}
for name, position in pairs(positions) do
  built_ins[name] = function(scheduler, dimension)
    local all = position(scheduler.item, scheduler.space)
    if dimension == nil then return table.unpack(all) end
    return all[check_integer(name, "a dimension", dimension)]
      or fail("mk.%s asks about dimension %d, but the space has rank %d", name, dimension, #all)
  end
end

function built_ins.barrier(scheduler) scheduler:wait({ name = "barrier" }) end

---@param name string
---@param ... any
---@return integer[]
local function check_shape(name, ...)
  local shape, rank = { ... }, select("#", ...)
  if rank < 1 or rank > MOST_DIMENSIONS then fail("mk.%s takes a type and 1 to %d sizes", name, MOST_DIMENSIONS) end
  for dimension = 1, rank do
    shape[dimension] = check_integer(name, "a size", shape[dimension])
    if shape[dimension] < 1 then fail("mk.%s: a size must be 1 or more, got %d", name, shape[dimension]) end
  end
  return shape
end

function built_ins.private(_, type_name, ...)
  local name = ("<private array from %s>"):format(host.caller())
  return arrays.new(name, Memory.private(true), element.of(type_name), check_shape("private", ...))
end

--- The work-items of a group get the same array from their nth calls at one place.
function built_ins.shared(scheduler, type_name, ...)
  scheduler:require_whole_groups()
  local layout, shape = element.of(type_name), check_shape("shared", ...)
  local item, path = scheduler.item, Scheduler.call_path()
  item.shared_made = item.shared_made or {}
  item.shared_made[path] = (item.shared_made[path] or 0) + 1
  local key, form = path .. " #" .. item.shared_made[path], layout.name .. " " .. table.concat(shape, "x")
  local shared = item.group.shared[key]
  if not shared then
    local name = ("<shared array from %s>"):format(host.caller())
    shared = { form = form, array = arrays.new(name, Memory.shared(), layout, shape) }
    item.group.shared[key] = shared
  end
  if shared.form ~= form then fail("mk.shared must be the same for a whole group, got %s and %s", shared.form, form) end
  return shared.array
end

---@type table<string, fun(scalar: moonkern.element, a: number, b: number): number>
local combiners = {
  add = function(_, a, b) return a + b end,
  sub = function(_, a, b) return a - b end,
  min = function(scalar, a, b) return less(scalar, b, a) and b or a end,
  max = function(scalar, a, b) return less(scalar, a, b) and b or a end,
  exchange = function(_, _, b) return b end,
}
local bit_combiners = {
  ["and"] = function(_, a, b) return a & b end,
  ["or"] = function(_, a, b) return a | b end,
  xor = function(_, a, b) return a ~ b end,
}
for _, family in ipairs { combiners, bit_combiners } do
  for operation, combine in pairs(family) do
    local name = "atomic_" .. operation
    built_ins[name] = function(_, row, index, value)
      local function update(scalar, old) return combine(scalar, old, convert(scalar, value)) end
      return arrays.update(name, row, index, family == combiners, update)
    end
  end
end

function built_ins.atomic_compare_exchange(_, row, index, expected, desired)
  return arrays.update("atomic_compare_exchange", row, index, true, function(scalar, old)
    expected, desired = convert(scalar, expected), convert(scalar, desired)
    -- Devices compare bits, which tells 0.0 from -0.0 and finds a NaN.
    local form = scalar.kind == "float" and "n" or "j"
    return form:pack(old) == form:pack(expected) and desired or old
  end)
end

---@type table<string, fun(before: integer, lanes: integer, items: integer): integer>
local sub_group_positions = {
  sub_group_local_id = function(before, lanes) return before % lanes + 1 end,
  sub_group_id = function(before, lanes) return before // lanes + 1 end,
  sub_group_size = function(before, lanes, items) return math.min(lanes, items - before // lanes * lanes) end,
  num_sub_groups = function(_, lanes, items) return (items + lanes - 1) // lanes end,
}
for name, position in pairs(sub_group_positions) do
  built_ins[name] = function(scheduler)
    scheduler:require_whole_groups()
    return position(scheduler.item.index - 1, scheduler.space.lanes, scheduler.space.group_size)
  end
end

---@type table<string, fun(lane: integer, operand: integer): integer>
local sources = {
  sub_group_shuffle = function(_, lane) return lane end,
  sub_group_shuffle_xor = function(lane, mask) return (lane - 1 ~ mask) + 1 end,
  sub_group_shuffle_up = function(lane, distance) return lane - distance end,
  sub_group_shuffle_down = function(lane, distance) return lane + distance end,
}
for name, source in pairs(sources) do
  local function shuffle(stops)
    local results = {}
    for lane, stop in ipairs(stops) do
      results[lane] = (stops[source(lane, stop.operand)] or stop).value
    end
    return results
  end
  built_ins[name] = function(scheduler, value, operand)
    if not math.type(value) and type(value) ~= "boolean" then
      fail("mk.%s takes a number or a boolean, got %s", name, host.describe(value))
    end
    operand = check_integer(name, "the second argument", operand)
    return scheduler:wait({ name = name, combine = shuffle, value = value, operand = operand })
  end
end

for _, operation in ipairs { "add", "min", "max" } do
  local name, combine = "sub_group_reduce_" .. operation, combiners[operation]
  local function reduce(stops)
    local results, total = {}, stops[1].value
    for lane = 2, #stops do
      total = combine(element.of("int64"), total, stops[lane].value)
    end
    for lane = 1, #stops do
      results[lane] = total
    end
    return results
  end
  built_ins[name] = function(scheduler, value)
    if not math.type(value) then fail("mk.%s takes a number, got %s", name, host.describe(value)) end
    return scheduler:wait({ name = name, combine = reduce, value = value })
  end
end

local function match(stops)
  local results = {}
  for lane, stop in ipairs(stops) do
    local before, peers = lane - 1 & -32, 0
    for other = before + 1, math.min(before + 32, #stops) do
      if stops[other].value == stop.value then peers = peers | 1 << other - before - 1 end
    end
    results[lane] = peers
  end
  return results
end

function built_ins.sub_group_match(scheduler, value, bits)
  local name = "sub_group_match"
  value, bits = check_integer(name, "the value", value), check_integer(name, "the number of bits", bits)
  if bits < 1 or bits > 32 then fail("mk.%s: expected a number of bits from 1 to 32, got %d", name, bits) end
  return scheduler:wait({ name = name, combine = match, value = value & (1 << bits) - 1 })
end

return built_ins
