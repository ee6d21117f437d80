-- The oracle's element types: promotion, rounding and conversion. An integer is a Lua integer (a uint64 keeps its
-- bits), a float is a Lua float rounded to its type, and a complex number or a vector is a list.
local types = {}

-- The manual says that this raises.
function types.refuse(reason) error({ is_refusal = true, reason = reason }) end

-- The manual does not say what this does.
function types.leave_open(reason) error({ reason = reason }) end

types.SCALARS = {} -- in the order in which promotion tries them

local function define(name, kind, bits, fields)
  local t = fields or {}
  t.name, t.kind, t.bits = name, kind, bits
  types[name] = t
  if kind ~= "vector" then table.insert(types.SCALARS, t) end
end

define("bool", "bool", 1)
for _, bits in ipairs { 8, 16, 32, 64 } do
  define("int" .. bits, "integer", bits, { is_signed = true })
  define("uint" .. bits, "integer", bits)
end
define("float16", "float", 16, { epsilon = 0x1p-10, tiny = 0x1p-24, largest = 65504.0 })
define("float32", "float", 32, { epsilon = 0x1p-23, tiny = 0x1p-149, largest = 0x1.fffffep127 })
define("float64", "float", 64, { epsilon = 0x1p-52, tiny = 0x1p-1074, largest = 0x1.fffffffffffffp1023 })
define("complex64", "complex", 64, { part = types.float32 })
define("complex128", "complex", 128, { part = types.float64 })
define("float32x3", "vector", 128, { part = types.float32, lanes = 3 })
define("float32x4", "vector", 128, { part = types.float32, lanes = 4 })
define("int32x2", "vector", 64, { part = types.int32, lanes = 2 })

-- NumPy's safe casts, which let float64 stand for every integer.
local function holds(wide, narrow)
  if narrow.kind == "bool" then return true end
  if wide.kind == "complex" then return holds(wide.part, narrow.part or narrow) end
  if wide.kind == "float" and narrow.kind == "integer" then return wide.bits > narrow.bits or wide.bits == 64 end
  if wide.kind ~= narrow.kind then return false end
  if wide.is_signed == narrow.is_signed then return wide.bits >= narrow.bits end
  return wide.is_signed and wide.bits > narrow.bits
end

local LEVELS = { bool = 1, integer = 2, float = 3, complex = 4 }

-- The first type of at least the given kind that holds all operands. A weak one counts only for its kind, unless that
-- is above all the others'.
function types.promote(operands, least_kind)
  local level, strong_level, needs = LEVELS[least_kind or "bool"], 0, {}
  for _, operand in ipairs(operands) do
    if not operand.is_weak then
      needs[#needs + 1], strong_level = operand.type, math.max(strong_level, LEVELS[operand.type.kind])
    end
  end
  for _, operand in ipairs(operands) do
    local its_level = LEVELS[operand.type.kind]
    if its_level > strong_level and strong_level < LEVELS.float then needs[#needs + 1] = operand.type end
    level = math.max(level, its_level)
  end
  for _, candidate in ipairs(types.SCALARS) do
    local fits = LEVELS[candidate.kind] >= level
    for _, need in ipairs(needs) do
      fits = fits and holds(candidate, need)
    end
    if fits then return candidate end
  end
end

function types.wrap(t, value)
  local low, sign = value & (1 << t.bits) - 1, 1 << t.bits - 1
  return t.is_signed and (low ~ sign) - sign or low
end

function types.fits(t, value) return types.wrap(t, value) == value and (t.is_signed or value >= 0) end

local function round_to_half(value)
  local size = math.abs(value)
  if value ~= value or size == 0 then return value end
  if size >= 65520 then return value * math.huge end
  local shifter = 2.0 ^ (52 + math.max(math.floor(math.log(size, 2)) - 10, -24)) -- its last place is the result's
  return (size + shifter - shifter) * (value < 0 and -1.0 or 1.0)
end

-- The nearest value of a type, from one of the same kind.
function types.round(t, value)
  if t.kind == "integer" then return types.wrap(t, value) end
  if t.kind == "complex" then return { types.round(t.part, value[1]), types.round(t.part, value[2]) } end
  if t.kind == "bool" or t.bits == 64 then return value end
  return t.bits == 16 and round_to_half(value) or (string.unpack("f", string.pack("f", value)))
end

-- A float64 that rounds to `to` as the integer itself would: bits that it cannot keep leave a mark in its last one.
local function integer_as_float(from, to, value)
  local sign = from.is_signed and value < 0 and -1 or 1
  local size = value * sign
  if size >> 53 == 0 then return value * 1.0 end
  local dropped = to.bits < 64 and 11 or size < 0 and 1 or 0
  return (size >> dropped | (size & (1 << dropped) - 1 ~= 0 and 1 or 0)) * 2.0 ^ dropped * sign
end

local function saturate(t, value)
  local bits = t.is_signed and t.bits - 1 or t.bits
  if value ~= value or value < 0 and not t.is_signed then return 0 end
  if value >= 2.0 ^ bits then return (1 << bits) - 1 end
  if value <= -2.0 ^ bits then return -1 << bits end
  if value >= 0x1p63 then return math.tointeger(value - 0x1p64) end
  return value < 0 and math.ceil(value) or math.floor(value)
end

-- What `astype` gives, before `round`.
function types.cast(from, to, value)
  if from.kind == "complex" then
    if to.kind == "bool" then return value[1] ~= 0 or value[2] ~= 0 end
    return value
  end
  if from.kind == "bool" then value = value and 1 or 0 end
  if to.kind == "bool" then return value ~= 0 end
  if to.kind == "complex" then
    return { types.cast(from.kind == "bool" and types.int8 or from, to.part, value), 0.0 }
  end
  if to.kind == "integer" then return from.kind == "float" and saturate(to, value) or value end
  return from.kind == "float" and value or integer_as_float(from, to, value)
end

return types
