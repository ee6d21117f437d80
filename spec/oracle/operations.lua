-- The oracle's element-wise operations. Each takes its operands' descriptions, and gives the type to which they are
-- converted, the result's type, and a rule for slack.apply.
local libm = require "spec.oracle.libm"
local slack = require "spec.oracle.slack"
local types = require "spec.oracle.types"

local UNKNOWN, SIGN = slack.UNKNOWN, slack.SIGN
local LIBM_ULPS = 16 -- OpenCL's widest allowance, which it gives to pow, erf and tgamma

local operations = {}

local function sign(x) return x > 0 and 1 or x < 0 and -1 or 0 end
local function rounded_down(x) return x // 1.0 end
local function either_zero(x) return x, x == 0 and SIGN or 0 end

local function less(t, a, b)
  if t.name == "uint64" then return math.ult(a, b) end
  if t.kind == "bool" then return b and not a end
  return a < b
end

-- `kinds` has a rule, a bare function or "open" for each kind that is not refused. Functions take the type last.
-- With `least`, lower kinds are promoted to that one. `result` maps the operands' type to the result's.
local function define(name, arity, kinds)
  local function prepare(operands)
    local t = kinds.promote and kinds.promote(operands) or types.promote(operands, kinds.least)
    local entry = kinds[t.kind] or types.refuse(name .. " of " .. t.name)
    if entry == "open" then types.leave_open(name .. " of " .. t.name) end
    if type(entry) == "function" then entry = { entry } end
    local compute, rule = entry[1], { branch = entry.branch, has_poles = entry.has_poles }
    rule.ulps = entry.ulps and t.name == "float16" and 1 or entry.ulps
    rule.compute = ({
      function(a) return compute(a, t) end,
      function(a, b) return compute(a, b, t) end,
      function(a, b, c) return compute(a, b, c, t) end,
    })[arity]
    return t, kinds.result and kinds.result(t) or t, rule
  end
  operations[name] = { arity = arity, prepare = prepare }
end

local function identity(x) return x end
local function real_type(t) return t.part or t end
local function bool_type() return types.bool end

-- The manual promises nothing of complex products and functions where their textbook formulas overflow.
local function is_moderate(t, z)
  local size, limit = slack.size(z), t.part.largest ^ 0.45
  return size == 0 or size < limit and size > 1 / limit
end

-- `amplify` gives a slack in units of epsilon.
local function complex_rule(compute, amplify)
  local function rule(a, b, t)
    if not t then
      t, b = b, { 1.0, 0.0 }
    end
    local result = { compute(a[1], a[2], b[1], b[2]) }
    if not (is_moderate(t, a) and is_moderate(t, b) and is_moderate(t, result)) then return result, UNKNOWN end
    return result, amplify and amplify(a, b, slack.size(result)) * t.part.epsilon
  end
  return { rule, ulps = LIBM_ULPS, has_poles = true }
end

local function add(a, b) return a + b end
local function subtract(a, b) return a - b end
local function multiply(a, b) return a * b end
local function negate(a) return -a end
local function both(a, b) return a and b end
local function either(a, b) return a or b end
local function divisor_sign(_, b) return sign(b) end

define("add", 2, {
  bool = either,
  integer = add,
  float = add,
  complex = function(a, b) return { a[1] + b[1], a[2] + b[2] } end,
})
define("sub", 2, {
  integer = subtract,
  float = subtract,
  complex = function(a, b) return { a[1] - b[1], a[2] - b[2] } end,
})
define("mul", 2, {
  bool = both,
  integer = multiply,
  float = multiply,
  complex = complex_rule(function(a, b, c, d) return a * c - b * d, a * d + b * c end),
})
define("div", 2, {
  promote = function(operands)
    local t = types.promote(operands)
    return (t.kind == "bool" or t.kind == "integer") and types.float64 or t
  end,
  float = { function(a, b) return a / b end, branch = divisor_sign },
  complex = complex_rule(libm.cdiv),
})
define("unm", 1, { integer = negate, float = negate, complex = function(z) return { -z[1], -z[2] } end })

local function floor_divide(a, b, t)
  if b == 0 then return 0 end
  if t.name ~= "uint64" then return a // b end
  if b < 0 then return math.ult(a, b) and 0 or 1 end
  local quotient = (a >> 1) // b << 1
  return math.ult(a - quotient * b, b) and quotient or quotient + 1
end

-- Lua floors the rounded quotient and NumPy the true one, so 1 // 0.1 may be 10 or 9.
local function floor_divide_floats(a, b, t)
  local quotient = types.round(t, a / b)
  if math.abs(a) == math.huge or math.abs(b) == math.huge then return quotient, UNKNOWN end
  if not slack.is_finite(quotient) or a == 0 then return quotient end
  local is_large = math.abs(quotient) * t.epsilon > 0.125
  local is_in_doubt = is_large or quotient % 1 == 0 and math.fmod(a, b) ~= 0
  return rounded_down(quotient), is_in_doubt and 1 + 2 * t.epsilon * math.abs(quotient) or 0
end

local function period(a, b) return rounded_down(a / b) end

define("idiv", 2, { least = "integer", integer = floor_divide, float = { floor_divide_floats, branch = divisor_sign } })
define("mod", 2, {
  least = "integer",
  integer = function(a, b, t) return b == 0 and 0 or a - floor_divide(a, b, t) * b end,
  float = {
    function(a, b)
      local rest = math.fmod(a, b)
      return either_zero(rest ~= 0 and (rest < 0) ~= (b < 0) and rest + b or rest)
    end,
    branch = period,
  },
})

local function integer_power(base, exponent, t)
  if t.is_signed and exponent < 0 and base ~= 1 and base ~= -1 then return 0 end
  local result = 1
  while exponent ~= 0 do
    result, base, exponent = exponent & 1 == 1 and result * base or result, base * base, exponent >> 1
  end
  return result
end

define("pow", 2, {
  least = "integer",
  integer = integer_power,
  float = {
    function(a, b) return a ^ b, a == -math.huge and b == 0.5 and UNKNOWN or 0 end, -- NumPy takes a square root
    ulps = LIBM_ULPS,
    branch = function(a, b) return a < 0 and rounded_down(b) + 0.5 or sign(a) end,
  },
  complex = complex_rule(libm.cpow, function(a, b, size)
    if size == 0 or slack.size(a) == 0 then return UNKNOWN end
    return LIBM_ULPS * size * slack.size(b) * (math.abs(math.log(slack.size(a))) + math.pi)
  end),
})

define("abs", 1, {
  result = real_type,
  bool = identity,
  integer = function(a, t) return t.is_signed and math.abs(a) or a end,
  float = math.abs,
  complex = { function(z) return slack.size(z), z[1] + z[2] ~= z[1] + z[2] and UNKNOWN or 0 end, ulps = 4 },
})
define("sign", 1, {
  bool = "open",
  integer = function(a, t) return t.is_signed and sign(a) or a ~= 0 and 1 or 0 end,
  float = function(a) return either_zero(a ~= a and a or sign(a) * 1.0) end,
  complex = "open",
})

local function extreme(a, b, t, is_first)
  if a ~= a or b ~= b then return a + b end
  if t.kind == "float" and a == 0 and b == 0 then return a, slack.distance(a, b) end
  if is_first then return a end
  return b
end

local function minimum(a, b, t) return extreme(a, b, t, less(t, a, b)) end
local function maximum(a, b, t) return extreme(a, b, t, less(t, b, a)) end

local function clamp(x, low, high, t)
  local raised, room = maximum(x, low, t)
  local result, more = minimum(raised, high, t)
  return result, (room or 0) + (more or 0)
end

define("minimum", 2, { bool = minimum, integer = minimum, float = minimum, complex = "open" })
define("maximum", 2, { bool = maximum, integer = maximum, float = maximum, complex = "open" })
define("clamp", 3, { bool = clamp, integer = clamp, float = clamp, complex = "open" })

local function unsigned(t, a) return a & (1 << t.bits) - 1 end

local function shift(t, a, count, direction)
  if count < 0 and not t.is_signed or count >= t.bits or count <= -t.bits then return 0 end
  return unsigned(t, a) << count * direction
end

local function count_bits(a, t, counts)
  local count = 0
  for bit = 0, t.bits - 1 do
    if counts(unsigned(t, a) >> bit) then count = count + 1 end
  end
  return count
end

define("band", 2, { bool = both, integer = function(a, b) return a & b end })
define("bor", 2, { bool = either, integer = function(a, b) return a | b end })
define("bxor", 2, { bool = function(a, b) return a ~= b end, integer = function(a, b) return a ~ b end })
define("bnot", 1, { bool = function(a) return not a end, integer = function(a) return ~a end })
define("shl", 2, { least = "integer", integer = function(a, b, t) return shift(t, a, b, 1) end })
define("shr", 2, { least = "integer", integer = function(a, b, t) return shift(t, a, b, -1) end })
for name, counts in pairs { popcount = function(x) return x & 1 == 1 end, clz = function(x) return x == 0 end } do
  define(name, 1, { bool = "open", integer = function(a, t) return count_bits(a, t, counts) end })
end

-- Each holds for these signs of a - b. "none" is for NaN.
for name, signs in pairs {
  lt = { [-1] = true },
  le = { [-1] = true, [0] = true },
  gt = { [1] = true },
  ge = { [1] = true, [0] = true },
  eq = { [0] = true },
  ne = { [-1] = true, [1] = true, none = true },
} do
  local function order(a, b) return a < b and -1 or a > b and 1 or a == b and 0 or "none" end
  local function compare_complex(a, b) return (a[1] == b[1] and a[2] == b[2]) == (name == "eq") end
  define(name, 2, {
    result = bool_type,
    float = { function(a, b) return signs[order(a, b)] or false end, branch = order },
    complex = (name == "eq" or name == "ne")
        and { compare_complex, branch = function(a, b) return order(a[1], b[1]) end }
      or "open",
  })
  -- Integers compare by their true values, whatever their types.
  operations[name].compare_integers = function(type_a, type_b)
    local function compute(a, b)
      a, b = types.cast(type_a, types.int64, a), types.cast(type_b, types.int64, b)
      local a_is_huge, b_is_huge = type_a.name == "uint64" and a < 0, type_b.name == "uint64" and b < 0
      return signs[a_is_huge == b_is_huge and order(a, b) or a_is_huge and 1 or -1] or false
    end
    return { compute = compute }
  end
end

for name, test in pairs {
  isnan = function(x) return x ~= x end,
  isinf = function(x) return math.abs(x) == math.huge end,
  isfinite = slack.is_finite,
} do
  local function of_parts(z) return (name == "isfinite" and both or either)(test(z[1]), test(z[2])) end
  define(name, 1, { result = bool_type, least = "integer", integer = test, float = test, complex = of_parts })
end

define("floor", 1, { bool = identity, integer = identity, float = rounded_down })
define("ceil", 1, { bool = identity, integer = identity, float = function(x) return -rounded_down(-x) end })
define("trunc", 1, { bool = identity, integer = identity, float = libm.trunc })
define("round", 1, { bool = "open", integer = identity, float = libm.round, complex = "open" })
define("rint", 1, { least = "float", float = libm.rint, complex = "open" })

local function quadrant(x) return rounded_down(x * 2 / math.pi) end
local function between_poles(x) return x > 0 and 1 or rounded_down(x) end
local BRANCHES = { sin = quadrant, cos = quadrant, tan = quadrant, tgamma = between_poles, lgamma = between_poles }

local REAL = { rsqrt = function(x) return 1 / math.sqrt(x) end }

-- No standard bounds its error near its zeros.
function REAL.lgamma(x, t) return libm.lgamma(x), LIBM_ULPS * t.epsilon * (x < 0 and 8 or 1) end

local NAMES = "sqrt exp log sin cos tan sinh cosh tanh rsqrt cbrt exp2 expm1 log2 log10 log1p asin acos atan asinh "
  .. "acosh atanh erf erfc tgamma lgamma"
for name in NAMES:gmatch("%S+") do
  local real, complex = libm[name] or math[name], libm["c" .. name]
  define(name, 1, {
    least = "float",
    float = { REAL[name] or function(x) return real(x) end, ulps = LIBM_ULPS, branch = BRANCHES[name] },
    complex = complex and complex_rule(complex, name == "log" and function() return 4 end or nil),
  })
end

local function copysign(a, b) return libm.copysign(a, b), b ~= b and UNKNOWN or 0 end

define("atan2", 2, { least = "float", float = { function(y, x) return math.atan(y, x) end, ulps = LIBM_ULPS } })
define("hypot", 2, { least = "float", float = { libm.hypot, ulps = 4 } })
define("fmod", 2, {
  least = "integer",
  integer = function(a, b, t)
    if b == 0 then return 0 end
    return t.is_signed and math.fmod(a, b) or a - floor_divide(a, b, t) * b
  end,
  float = { math.fmod, branch = period },
})
define("copysign", 2, { least = "float", float = copysign })
define("fma", 3, { least = "float", float = { libm.fma, ulps = 1 } }) -- the oracle rounds twice

local function part(k, of_real)
  local function of_complex(z) return z[k] end
  return { result = real_type, bool = "open", integer = of_real, float = of_real, complex = of_complex }
end

define("real", 1, part(1, identity))
define("imag", 1, part(2, function(_, t) return t.kind == "float" and 0.0 or 0 end))
define("conj", 1, {
  bool = "open",
  integer = identity,
  float = identity,
  complex = function(z) return { z[1], -z[2] } end,
})
define("arg", 1, {
  result = real_type,
  least = "float",
  float = { function(x) return math.atan(0.0, x) end, ulps = LIBM_ULPS },
  complex = { function(z) return math.atan(z[2], z[1]) end, ulps = LIBM_ULPS },
})
define("complex", 2, {
  result = function(t) return t.bits == 64 and types.complex128 or types.complex64 end,
  bool = "open",
  integer = "open",
  float = function(re, im) return { re, im } end,
})

return operations
