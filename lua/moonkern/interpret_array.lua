--- Arrays, rows and structs as an interpreted kernel holds them. Each is a proxy for a place in a memory, so every
--- subscript is checked and every access is recorded.
local Memory = require "moonkern.interpret_memory"
local Scheduler = require "moonkern.interpret_group"
local aggregate = require "moonkern.aggregate"
local complex = require "moonkern.complex"
local core = require "moonkern.core.interpret"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local running = require "moonkern.running"
local vector = require "moonkern.vector"

local fail, math_type, part_of = element.fail, math.type, aggregate.part

--- What the places in one storage, or in one struct, have in common. When a struct is assigned whole, its owner gets a
--- copy of the old one as a memory of its own, because variables that hold it must not see the change.
---@class moonkern.owner
---@field memory moonkern.memory? else its parent's
---@field parent moonkern.owner?
---@field structs table<integer, moonkern.owner> those directly inside that something may still hold, by address

---@class moonkern.place
---@field owner moonkern.owner
---@field address integer
---@field type moonkern.element of the elements, or of the struct
---@field shape integer[]? nil for a struct
---@field strides integer[] in bytes
---@field dimension integer the one that the next subscript runs along
---@field parent moonkern.place?
---@field key any its subscript or field in the parent, or else the array's name
---@field phase integer? when the struct that it lies in was taken from its array

local arrays = {}

local PLACE = {}
local WEAK_VALUES = { __mode = "v" }
local array_meta, struct_meta = { __name = "kernel array" }, { __name = "kernel struct" }

---@param memory moonkern.memory?
---@param parent moonkern.owner?
---@return moonkern.owner
local function new_owner(memory, parent)
  return { memory = memory, parent = parent, structs = setmetatable({}, WEAK_VALUES) }
end

---@param owner moonkern.owner
---@return moonkern.memory
local function memory_of(owner)
  while not owner.memory do
    owner = owner.parent --[[@as moonkern.owner]]
  end
  return owner.memory
end

--- As the kernel would write it: "grid[2][3].mass".
---@param place moonkern.place
---@param key? any
---@return string
local function spell(place, key)
  local whole = place.parent and spell(place.parent, place.key) or place.key
  return key == nil and whole or (type(key) == "string" and "%s.%s" or "%s[%s]"):format(whole, key)
end

local VERBS = { read = "reads", reread = "reads", write = "writes", replace = "writes", atomic = "atomically updates" }

---@param memory moonkern.memory
---@param address integer
---@param kind moonkern.access_kind
---@param place moonkern.place with `key`, what the kernel named
---@param key any
local function touch(memory, address, kind, place, key)
  local item = running.scheduler.item
  local rival = memory:touch(address, item, kind)
  if not rival then return end
  local cause = rival.item.group == item.group and "with no barrier between" or "from another group"
  local form = "data race on %s: %s %s it at %s, and %s %s it here, %s"
  fail(
    form,
    spell(place, key),
    Scheduler.describe(rival.item),
    VERBS[rival.kind],
    rival.site,
    Scheduler.describe(item),
    VERBS[kind],
    cause
  )
end

--- Taking a struct and assigning it whole race with each other, and with nothing else: they meet at an address that
--- no scalar has.
---@param address integer
---@param struct moonkern.element
---@return integer
local function whole_address(address, struct) return address + (struct.size << 40) end

--- Finds an element, a row or a field.
---@param place moonkern.place
---@param key any
---@return integer address
---@return moonkern.element? type nil for a row
local function locate(place, key)
  if not running.scheduler then fail("%s was kept from an interpreted kernel, and works only there", spell(place)) end
  local shape = place.shape
  if not shape then
    for _, field in ipairs(place.type.fields) do
      if field.name == key then return place.address + field.offset, field.type end
    end
    return 0, fail("%s has no field '%s'", spell(place), tostring(key))
  end
  local index, dimension = math_type(key) and math.tointeger(key), place.dimension
  if not index then fail("a subscript of %s must be an integer, got %s", spell(place), host.describe(key)) end
  if index < 1 or index > shape[dimension] then
    fail("index %d is outside 1..%d of %s", index, shape[dimension], spell(place))
  end
  return place.address + (index - 1) * place.strides[dimension], dimension == #shape and place.type or nil
end

---@param place moonkern.place
---@param key any
---@param address integer
---@param scalar moonkern.element
---@param kind moonkern.access_kind
---@return any
local function load(place, key, address, scalar, kind)
  local memory = memory_of(place.owner)
  touch(memory, address, kind, place, key)
  local value = memory:load(address, scalar)
  if value == nil then fail("%s is read before it is written: shared memory starts undefined", spell(place, key)) end
  return value
end

---@param place moonkern.place
---@param key any
---@return any
local function read(place, key)
  local address, layout = locate(place, key)
  local phase = running.scheduler.item.group.phase
  local kind = place.phase and place.phase ~= phase and "reread" or "read"
  if layout and layout.length == 0 then return load(place, key, address, layout, kind) end
  if layout and (layout.kind == "vector" or layout.kind == "complex") then
    local lane, parts = layout.element, {}
    for k = 1, layout.length do
      parts[k] = load(place, key, address + (k - 1) * lane.size, lane, kind)
    end
    return layout.kind == "vector" and vector.seal(lane, parts) or complex.new(parts[1], parts[2])
  end
  local part = { owner = place.owner, address = address, parent = place, key = key, phase = place.phase }
  if not layout then
    part.type, part.shape, part.strides, part.dimension = place.type, place.shape, place.strides, place.dimension + 1
  elseif layout.kind == "array" then
    part.type, part.shape, part.strides, part.dimension = layout.element, { layout.length }, { layout.element.size }, 1
  else
    if kind == "read" then touch(memory_of(place.owner), whole_address(address, layout), "read", place, key) end
    part.type, part.phase = layout, place.phase or phase
    part.owner = place.owner.structs[address] or new_owner(nil, place.owner)
    place.owner.structs[address] = part.owner
  end
  return setmetatable({ [PLACE] = part }, part.shape and array_meta or struct_meta)
end

--- Calls `visit(address, scalar, part)` for each scalar in a type, with the matching part of `value` if there is one.
---@param layout moonkern.element
---@param address integer
---@param value any
---@param visit fun(address: integer, scalar: moonkern.element, part: any)
local function each_scalar(layout, address, value, visit)
  if layout.length == 0 then return visit(address, layout, value) end
  for k = 1, layout.length do
    local part_type, offset, key = part_of(layout, k)
    each_scalar(part_type, address + offset, value and value[key], visit)
  end
end

--- Leaves a struct's present values to the variables that hold it.
---@param owner moonkern.owner
---@param address integer
---@param struct moonkern.element
local function detach(owner, address, struct)
  local holder, memory = owner.structs[address], memory_of(owner)
  if not holder then return end
  local copy = Memory.private(false)
  each_scalar(struct, address, nil, function(at, scalar) copy:store(at, scalar, memory:load(at, scalar)) end)
  holder.memory, owner.structs[address] = copy, nil
end

---@param place moonkern.place
---@param key any
---@param value any
local function write(place, key, value)
  local address, layout = locate(place, key)
  if not layout or layout.kind == "array" then
    return fail("%s is a whole row and cannot be assigned: copy its elements in a loop", spell(place, key))
  end
  local memory, kind = memory_of(place.owner), "write"
  value = aggregate.convert(layout, value)
  if layout.kind == "struct" then
    kind = "replace"
    touch(memory, whole_address(address, layout), "write", place, key)
    detach(place.owner, address, layout)
  end
  each_scalar(layout, address, value, function(at, scalar, part)
    touch(memory, at, kind, place, key)
    memory:store(at, scalar, part)
  end)
end

--- The place of a real array or of a proxy; nil for any other value.
---@param value any
---@return moonkern.place?
local function place_of(value)
  if type(value) == "table" then return rawget(value, PLACE) end
  local known = running.scheduler.arrays
  local place = known.places[value]
  if place then return place end
  local storage, type_name, address, shape, strides = core.array_layout(value)
  if not storage then return nil end
  known.owners[storage] = known.owners[storage] or new_owner(Memory.of_array(value))
  place = {
    owner = known.owners[storage],
    address = address,
    type = element.of(type_name),
    shape = shape,
    strides = strides,
    dimension = 1,
    key = known.name(value),
  }
  known.places[value] = place
  return place
end

---@type table<string, fun(shape: integer[], layout: moonkern.element, argument: any): any>
local methods = {
  shape = function(shape) return shape end,
  dtype = function(_, layout) return layout.handle end,
  size = function(shape, _, dimension)
    if dimension ~= nil then
      return shape[dimension] or fail("an array of rank %d has no dimension %s", #shape, tostring(dimension))
    end
    local count = 1
    for _, extent in ipairs(shape) do
      count = count * extent
    end
    return count
  end,
}
for name, method in pairs(methods) do
  methods[name] = function(array, argument)
    local place = place_of(array)
    if not (place and place.shape) then return fail("'%s' is a method of arrays: call it with a colon", name) end
    return method({ table.unpack(place.shape, place.dimension) }, place.type, argument)
  end
end

function array_meta.__index(array, key)
  local place = place_of(array) --[[@as moonkern.place]]
  if type(key) == "string" then
    return methods[key] or fail("an array in a kernel has the methods size, shape and dtype, and no '%s'", key)
  end
  if element.ends_ipairs(key, place.shape[place.dimension]) then return nil end
  return read(place, key)
end

function array_meta.__newindex(array, key, value)
  write(place_of(array) --[[@as moonkern.place]], key, value)
end

function array_meta.__len(array)
  local place = place_of(array) --[[@as moonkern.place]]
  return place.shape[place.dimension]
end

function struct_meta.__index(struct, key) return read(rawget(struct, PLACE), key) end
function struct_meta.__newindex(struct, key, value) write(rawget(struct, PLACE), key, value) end
function array_meta.__tostring(proxy) return spell(rawget(proxy, PLACE)) end
struct_meta.__tostring = array_meta.__tostring

--- What real arrays do while a kernel is interpreted. Giving them these reaches every one, wherever it is kept.
---@return table
function arrays.metamethods()
  return { __index = array_meta.__index, __newindex = array_meta.__newindex, __len = array_meta.__len }
end

--- What one run knows of the real arrays that it has met.
---@class moonkern.known_arrays
---@field name fun(array: moonkern.array): string
---@field places table<moonkern.array, moonkern.place>
---@field owners table<lightuserdata, moonkern.owner> by storage

--- A shared or private array.
---@param name string
---@param memory moonkern.memory
---@param layout moonkern.element
---@param shape integer[]
---@return any
function arrays.new(name, memory, layout, shape)
  local strides, stride = {}, layout.size
  for dimension = #shape, 1, -1 do
    strides[dimension], stride = stride, stride * shape[dimension]
  end
  local place = {
    owner = new_owner(memory),
    address = 0,
    type = layout,
    shape = shape,
    strides = strides,
    dimension = 1,
    key = name,
  }
  return setmetatable({ [PLACE] = place }, array_meta)
end

--- Replaces an element or field by `update(type, old)` as one atomic access, and returns the old value.
---@param name string the intrinsic's
---@param row any
---@param key any
---@param takes_floats boolean
---@param update fun(scalar: moonkern.element, old: number): number
---@return number?
function arrays.update(name, row, key, takes_floats, update)
  local place = place_of(row)
  if not place then return fail("mk.%s takes an array or a row of one, got %s", name, host.describe(row)) end
  local memory, address, scalar = memory_of(place.owner), locate(place, key)
  if not (scalar and scalar.size >= 4 and (scalar.kind == "integer" or takes_floats and scalar.kind == "float")) then
    local wanted, given = takes_floats and "integer or float" or "integer", scalar and scalar.name or "a row"
    return fail("mk.%s takes a 32-bit or 64-bit %s, but %s is %s", name, wanted, spell(place, key), given)
  end
  if not memory.history then fail("mk.%s works on global or shared memory, and %s is private", name, spell(place)) end
  local old = load(place, key, address, scalar, "atomic")
  memory:store(address, scalar, element.convert(scalar, update(scalar, old)))
  return old
end

return arrays
