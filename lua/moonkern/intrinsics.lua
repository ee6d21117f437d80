--- The functions that kernels call, by name. The lifter recognises each by identity and never looks inside. These
--- bodies run on the host: the math anywhere, and the work-item functions under `kernel:interpret`.
--- Their signatures are declared in meta/intrinsics.lua.
local aggregate = require "moonkern.aggregate"
local complex = require "moonkern.complex"
local element = require "moonkern.element"
local host = require "moonkern.core.host"
local libm = require "moonkern.core.math"
local running = require "moonkern.running"
local vector = require "moonkern.vector"

local fail, is_array, math_type = element.fail, require("moonkern.core").is_array, math.type

---@type table<string, function>
local intrinsics = {}

local work_item_functions = [[
  global_id local_id group_id global_size local_size num_groups barrier shared private
  atomic_add atomic_sub atomic_min atomic_max atomic_and atomic_or atomic_xor atomic_exchange atomic_compare_exchange
  sub_group_local_id sub_group_size sub_group_id num_sub_groups
  sub_group_shuffle sub_group_shuffle_xor sub_group_shuffle_up sub_group_shuffle_down
  sub_group_reduce_add sub_group_reduce_min sub_group_reduce_max sub_group_match]]

for name in work_item_functions:gmatch("%S+") do
  intrinsics[name] = function(...)
    local scheduler = running.scheduler
    if scheduler then return scheduler.built_ins[name](scheduler, ...) end
    fail("mk.%s works only inside a kernel: run the function with mk.kernel(fn):launch or :interpret", name)
  end
end

--- Defines a function of numbers that also takes vectors, lane by lane.
---@param name string
---@param arity integer
---@param domain "float"|"integer"|"any" what it computes in
---@param on_lane fun(lane: moonkern.element, ...: number): any
---@param on_complex? fun(re: number, im: number): any
local function define(name, arity, domain, on_lane, on_complex)
  intrinsics[name] = function(...)
    if select("#", ...) ~= arity then
      fail("mk.%s takes %d argument%s, got %d", name, arity, arity > 1 and "s" or "", select("#", ...))
    end
    local has_vector = false
    for i = 1, arity do
      local operand = select(i, ...)
      local kind = math_type(operand) ---@type string?
      if not kind then
        if on_complex and complex.is(operand) then return on_complex(operand[1], operand[2]) end
        local layout = vector.type_of(operand)
        has_vector, kind = true, layout and layout.element.kind
      end
      if kind ~= "integer" and (kind ~= "float" or domain == "integer") then
        fail("mk.%s takes %s, got %s", name, domain == "integer" and "integers" or "numbers", host.describe(operand))
      end
    end
    if has_vector then return vector.map(on_lane, domain == "float", ...) end
    return on_lane(element.of("int64"), ...)
  end
end

---@param name string
---@param arity integer
---@param on_floats? function by default, the function of that name in the C library or in `math`
local function define_float(name, arity, on_floats)
  local real, analytic = on_floats or libm[name] or math[name], libm["c" .. name]
  local on_complex = analytic and function(re, im) return complex.new(analytic(re, im)) end
  define(name, arity, "float", function(_, ...) return real(...) end, on_complex)
end

local unary_functions = [[
  exp log sqrt sin cos tan sinh cosh tanh asinh acosh atanh erf erfc exp2 expm1 log2 log10 log1p cbrt
  trunc round rint tgamma lgamma]]

for name in unary_functions:gmatch("%S+") do
  define_float(name, 1)
end
define_float("hypot", 2)
define_float("copysign", 2)
define_float("fma", 3)
define_float("rsqrt", 1, function(x) return 1 / math.sqrt(x) end)
define_float("isnan", 1, function(x) return x ~= x end)
define_float("isinf", 1, function(x) return math.abs(x) == math.huge end)
define_float("isfinite", 1, function(x) return math.abs(x) < math.huge end)

define("abs", 1, "any", function(lane, x) return lane.name == "uint64" and x or math.abs(x) end, libm.hypot)
define("conj", 1, "any", function(_, x) return x end, function(re, im) return complex.new(re, -im) end)

define("clamp", 3, "any", function(lane, x, low, high)
  if element.less(lane, x, low) then x = low end
  return element.less(lane, high, x) and high or x
end)

for name, choose in pairs { minimum = math.min, maximum = math.max } do
  intrinsics[name] = function(a, b)
    if not (math_type(a) and math_type(b)) then
      fail("mk.%s takes numbers, got %s and %s", name, host.describe(a), host.describe(b))
    end
    return b ~= b and b or choose(a, b)
  end
end

define("popcount", 1, "integer", function(lane, x)
  local bits, count = vector.bits(lane, x), 0
  while bits ~= 0 do
    bits, count = bits & bits - 1, count + 1
  end
  return count
end)

define("clz", 1, "integer", function(lane, x)
  local bits, count = vector.bits(lane, x), lane.size * 8
  while bits ~= 0 do
    bits, count = bits >> 1, count - 1
  end
  return count
end)

define("mul_hi", 2, "integer", function(lane, a, b)
  if lane.size < 8 then return a * b >> lane.size * 8 end
  return libm.mul_hi(a, b) + (lane.signed and 0 or (a < 0 and b or 0) + (b < 0 and a or 0))
end)

function intrinsics.cast(value, type_name)
  if is_array(value) then return value:astype(type_name) end
  local layout = element.of(type_name)
  if type(value) == "table" and layout.length > 0 and not (vector.type_of(value) or complex.is(value)) then
    return aggregate.convert(layout, value)
  end
  if layout.kind == "struct" then fail("cannot cast %s to a struct", host.describe(value)) end
  if layout.kind == "vector" then return vector.new(layout, element.cast, value) end
  if layout.kind ~= "complex" then return element.cast(layout, value) end
  local re, im = complex.split(value)
  return complex.new(element.cast(layout.element, re), element.cast(layout.element, im))
end

function intrinsics.vector(type_name, ...)
  local layout = element.of(type_name)
  if layout.kind ~= "vector" then fail("mk.vector takes a vector type such as float32x4, got %s", layout.name) end
  return vector.new(layout, element.convert, ...)
end

function intrinsics.dot(a, b)
  if is_array(a) and is_array(b) then
    local left, right = table.concat(a:shape(), "x"), table.concat(b:shape(), "x")
    if left ~= right or #a:shape() > 1 then
      fail("mk.dot takes arrays of one dimension and one length, got %s and %s", left, right)
    end
    return (a * b):sum()
  end
  if not (vector.type_of(a) and vector.type_of(b)) then
    fail("mk.dot takes two vectors, got %s and %s", host.describe(a), host.describe(b))
  end
  local products = a * b
  local lane, sum = getmetatable(products).layout.element, products[1]
  for k = 2, #products do
    sum = element.convert(lane, sum + products[k])
  end
  return sum
end

function intrinsics.complex(re, im)
  if not (math_type(re) and math_type(im or 0)) then
    fail("mk.complex takes two numbers, got %s and %s", host.describe(re), host.describe(im))
  end
  return complex.new(re, im or 0)
end

return intrinsics
