-- Every operator and built-in, on every device, against plain Lua.
local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, wrap = mk.ast, trees.wrap
local id = A.get_global_id(0)

-- Runs `build(a, b)` of each case over all pairs of the values, in one kernel, and passes each result to `check`.
local function for_all_pairs(type, result_type, values, cases, check)
  local count = #values
  local left = mk.array(support.list(count * count, function(k) return values[(k - 1) // count + 1] end), type)
  local right = mk.array(support.list(count * count, function(k) return values[(k - 1) % count + 1] end), type)
  local x, y = trees.symbols("const " .. type .. "*", "x", "y")
  local a, b = trees.symbols(type, "a", "b")
  local out, body = A.symbol("out", result_type .. "[][]"), { A.declare(a, x[id]), A.declare(b, y[id]) }
  for k, case in ipairs(cases) do
    body[#body + 1] = A.assign(out[k - 1][id], A.cast(case[2](a, b), result_type))
  end
  local results = mk.zeros({ #cases, count * count }, result_type)
  trees.kernel("operations", { x, y, out }, body, { checked = false }):launch(count * count, left, right, results)
  local lefts, rights = left:totable(), right:totable()
  for k, row in ipairs(results:totable()) do
    for at, got in ipairs(row) do
      check(cases[k], lefts[at], rights[at], got)
    end
  end
end

local function number(value) return value == true and 1 or value == false and 0 or value end
local function same(name, operation) return { name, operation, operation } end

local function integer_cases(type)
  local bits = math.max(32, tonumber(type:match("%d+")))
  local signed = type:find("^int") or not type:find("[36][24]")
  local mask, is_huge = bits == 64 and -1 or 0xffffffff, type == "uint64"
  local function less(a, b) return is_huge and math.ult(a, b) or not is_huge and a < b end
  local function divide(a, b)
    if b == 0 then return 0 end
    if not is_huge then return a // b end
    if b < 0 then return math.ult(a, b) and 0 or 1 end
    local quotient = (a >> 1) // b << 1
    return quotient + (math.ult(a - quotient * b, b) and 0 or 1)
  end
  local function truncate(a, b) return signed and b ~= 0 and (a - math.fmod(a, b)) // b or divide(a, b) end
  local function ones(value) return value == 0 and 0 or (value & 1) + ones(value >> 1) end
  local function width(value) return value == 0 and 0 or 1 + width(value >> 1) end
  local function shift(a, b) return (b >= bits or b <= -bits) and 0 or (a & mask) << b end
  return (signed and "int" or "uint") .. bits,
    {
      same("+", function(a, b) return a + b end),
      same("-", function(a, b) return a - b end),
      same("*", function(a, b) return a * b end),
      same("neg", function(a) return -a end),
      same("bits", function(a, b) return a & b ~ (~a | 5) end),
      { "//", A.idiv, divide },
      { "%", A.mod, function(a, b) return b == 0 and 0 or a - divide(a, b) * b end },
      { "// 8", function(a) return a // 8 end, function(a) return divide(a, 8) end },
      { "% 7", function(a) return a % 7 end, function(a) return a - divide(a, 7) * 7 end },
      { "quot", A.quot, truncate },
      { "rem", A.rem, function(a, b) return b == 0 and 0 or a - truncate(a, b) * b end },
      { "<<", A.shl, shift },
      { ">>", A.shr, function(a, b) return b == math.mininteger and 0 or shift(a, -b) end },
      { ">> 3", function(a) return a >> 3 end, function(a) return shift(a, -3) end },
      { "sar", function(a) return A.sar(a, 3) end, function(a) return divide(a, 8) end },
      { "lt", A.lt, less },
      { "ge", A.ge, function(a, b) return not less(a, b) end },
      { "eq", A.eq, function(a, b) return a == b end },
      {
        "overflow",
        function(a) return A.gt(a + 1, a) end,
        function(a) return less(a, wrap(a + 1, (signed and "int" or "uint") .. bits)) end,
      },
      {
        "signs",
        function(a, b) return A.lt(A.cast(b, "int32"), a) end,
        function(a, b) return is_huge and a < 0 or wrap(b, "int32") < a end,
      },
      { "min", A.min, function(a, b) return less(b, a) and b or a end },
      { "abs", function(a) return A.abs(a) end, function(a) return signed and math.abs(a) or a end },
      { "popcount", function(a) return A.popcount(a) end, function(a) return ones(a & mask) end },
      { "clz", function(a) return A.clz(a) end, function(a) return bits - width(a & mask) end },
      { "mul_hi", function(a) return A.mul_hi(a, 4) end, function(a) return divide(a, 1 << bits - 2) end },
    }
end

local function real_cases()
  local function sinh(a) return (math.exp(a) - math.exp(-a)) / 2 end
  local function cosh(a) return (math.exp(a) + math.exp(-a)) / 2 end
  local function unary(name, reference)
    return { name, function(a) return A.call(name, a) end, function(a) return reference(a) end }
  end
  local function floor(a) return a // 1 end
  local function tame(name, reference)
    return {
      name,
      function(a) return A.call(name, A.clamp(a, -4, 4)) end,
      function(a) return reference(math.min(math.max(a, -4), 4)) end,
    }
  end
  return {
    same("+", function(a, b) return a + b end),
    same("*", function(a, b) return a * -b end),
    same("/", function(a, b) return a / b end),
    same("//", function(a, b) return a // b end),
    same("%", function(a, b) return a % b end),
    same("^", function(a, b) return a ^ b end),
    same("^ 3", function(a) return a ^ 3 end),
    { "lt", A.lt, function(a, b) return a < b end },
    { "ne", A.ne, function(a, b) return a ~= b end },
    { "min", A.min, math.min },
    { "max", A.max, math.max },
    { "atan2", A.atan2, math.atan },
    { "fmod", A.fmod, math.fmod },
    { "fma", function(a, b) return A.fma(a, b, 0.25) end, function(a, b) return a * b + 0.25 end },
    unary("abs", math.abs),
    unary("sqrt", math.sqrt),
    unary("rsqrt", function(a) return 1 / math.sqrt(a) end),
    unary("floor", floor),
    unary("ceil", function(a) return -floor(-a) end),
    unary("exp", math.exp),
    unary("log", math.log),
    unary("log2", function(a) return math.log(a, 2) end),
    unary("log10", function(a) return math.log(a, 10) end),
    unary("sin", math.sin),
    unary("cos", math.cos),
    unary("tan", math.tan),
    unary("asin", math.asin),
    unary("acos", math.acos),
    unary("atan", math.atan),
    unary("isnan", function(a) return a ~= a end),
    unary("isinf", function(a) return math.abs(a) == math.huge end),
    unary("isfinite", function(a) return math.abs(a) < math.huge end),
    tame("sinh", sinh),
    tame("cosh", cosh),
    tame("tanh", function(a) return sinh(a) / cosh(a) end),
    tame("exp2", function(a) return 2 ^ a end),
    tame("expm1", function(a) return math.exp(a) - 1 end),
    tame("asinh", function(a) return math.log(a + math.sqrt(a * a + 1)) end),
  }
end

support.each_device(function()
  for _, type in ipairs { "int8", "uint16", "int32", "uint32", "int64", "uint64" } do
    it("computes in " .. type .. " as Lua does", function()
      local values = { 0, 1, -1, 2, -7, 31, 32, -32, 63, 64, 127, -128, 0x7fffffff, -0x80000000, 0x123456789abcdef }
      table.move({ math.maxinteger, math.mininteger }, 1, 2, #values + 1, values)
      local promoted, cases = integer_cases(type)
      values = support.list(#values, function(k) return wrap(values[k], type) end)
      for_all_pairs(
        type,
        "int64",
        values,
        cases,
        function(case, a, b, got)
          assert.equal(wrap(number(case[3](a, b)), promoted), got, ("%s of %d and %d"):format(case[1], a, b))
        end
      )
    end)
  end

  for type, tolerance in pairs { float16 = 2e-3, float32 = 2e-6, float64 = 1e-14 } do
    it("computes in " .. type .. " as Lua does", function()
      local values = { 0.0, 1.0, -1.0, 0.5, -2.75, 3.0, 7.25, math.huge, -math.huge, 0 / 0 }
      for_all_pairs(type, "float64", values, real_cases(), function(case, a, b, got)
        local expected = number(case[3](a, b))
        if type == "float16" and math.abs(expected) > 65520 then expected = expected * math.huge end
        trees.assert_close(expected, got, tolerance, ("%s of %s and %s"):format(case[1], a, b))
      end)
    end)
  end

  it("rounds float16 after each operation, and once from float64", function()
    local cases = {
      { "sum", function(a, b) return A.cast(a, "float16") + A.cast(b, "float16") - A.cast(a, "float16") end },
      { "direct", function(a) return A.cast(a, "float16") end },
    }
    local just_above_a_tie = 2049 + 2 ^ -30
    for_all_pairs("float64", "float64", { just_above_a_tie, 0.75 }, cases, function(case, a, b, got)
      if case[1] == "direct" then assert.equal(a == 0.75 and 0.75 or 2050, got) end
      if case[1] == "sum" and a > b then assert.equal(0, got) end
    end)
  end)

  for _, from in ipairs { "float32", "float64" } do
    it("truncates and saturates " .. from .. " to every integer type", function()
      local cases = {}
      for type in ("int8 uint8 int16 uint16 int32 uint32 int64 uint64"):gmatch("%S+") do
        cases[#cases + 1] = { type, function(a) return A.cast(a, type) end }
      end
      local values =
        { 0 / 0, math.huge, -math.huge, -0.9, 2.9, -2.9, 255.5, 256, -129, 2 ^ 31, -2 ^ 31, 2 ^ 32, 2 ^ 63, 2 ^ 64 }
      for_all_pairs(from, "int64", values, cases, function(case, a, _, got)
        local bits, signed = tonumber(case[1]:match("%d+")), case[1]:find("^int")
        local top = 2.0 ^ (signed and bits - 1 or bits)
        local expected = a ~= a and 0
          or a >= top and (signed and (1 << bits - 1) - 1 or (1 << bits) - 1)
          or a <= (signed and -top or 0) and (signed and -(1 << bits - 1) or 0)
          or a >= 2 ^ 63 and math.tointeger(a - 2 ^ 64)
          or a < 0 and math.ceil(a)
          or math.floor(a)
        assert.equal(expected, got, ("%s as %s"):format(a, case[1]))
        assert.equal(expected, A.cast(a, case[1]):value())
      end)
    end)
  end

  for type, tolerance in pairs { complex64 = 2e-5, complex128 = 1e-13 } do
    it("computes in " .. type, function()
      local function times(a, b) return { a[1] * b[1] - a[2] * b[2], a[1] * b[2] + a[2] * b[1] } end
      local function over(a, b) return times(a, { b[1] / (b[1] ^ 2 + b[2] ^ 2), -b[2] / (b[1] ^ 2 + b[2] ^ 2) }) end
      local function exp(a) return { math.exp(a[1]) * math.cos(a[2]), math.exp(a[1]) * math.sin(a[2]) } end
      local function log(a) return { math.log(a[1] ^ 2 + a[2] ^ 2) / 2, math.atan(a[2], a[1]) } end
      local function plus(a, b, sign) return { a[1] + sign * b[1], a[2] + sign * b[2] } end
      local function hyperbolic(a, sign) return times(plus(exp(a), exp(times(a, { -1, 0 })), sign), { 0.5, 0 }) end
      local function cos(a) return hyperbolic(times(a, { 0, 1 }), 1) end
      local function sin(a) return over(hyperbolic(times(a, { 0, 1 }), -1), { 0, 1 }) end
      local function unary(name, reference)
        return { name, function(a) return A.call(name, a) end, reference }
      end
      local cases = {
        { "-", function(a, b) return 2 * a - b / 4 end, function(a, b) return plus(times(a, { 2, 0 }), b, -0.25) end },
        { "*", A.mul, times },
        { "/", A.div, over },
        { "^", A.pow, function(a, b) return exp(times(b, log(a))) end },
        { "^ 2", function(a) return a ^ 2 + { 0, 1 } end, function(a) return plus(times(a, a), { 0, 1 }, 1) end },
        { "eq", A.eq, function(a, b) return { number(a[1] == b[1] and a[2] == b[2]), 0 } end },
        unary("conj", function(a) return { a[1], -a[2] } end),
        unary("abs", function(a) return { math.exp(log(a)[1]), 0 } end),
        unary("sqrt", function(a) return exp(times(log(a), { 0.5, 0 })) end),
        unary("exp", exp),
        unary("log", log),
        unary("sin", sin),
        unary("cos", cos),
        unary("tan", function(a) return over(sin(a), cos(a)) end),
        unary("tanh", function(a) return over(hyperbolic(a, -1), hyperbolic(a, 1)) end),
      }
      for_all_pairs(
        type,
        "complex128",
        { { 1, 2 }, { -0.5, 0.25 }, { -3, -1 }, { 2, 0 } },
        cases,
        function(case, a, b, got)
          local expected = case[3](a, b)
          local distance = math.abs(expected[1] - got[1]) + math.abs(expected[2] - got[2])
          assert(distance <= tolerance * (1 + math.abs(expected[1]) + math.abs(expected[2])), case[1])
        end
      )
    end)
  end

  for _, type in ipairs { "float32x3", "float64x8", "float16x2", "int8x16", "int32x4", "uint64x2" } do
    it("computes lane by lane in " .. type, function()
      local lane, lanes = type:match("(.*)x(%d+)")
      lanes = tonumber(lanes)
      local is_float = lane:find("float")
      local cases = {
        same("arithmetic", function(a, b) return a * b + 3 - a end),
        same("//", function(a, b) return a // b + a % 5 end),
        { "select", function(a, b) return A.select(A.lt(a, b), a, 9) end, function(a, b) return a < b and a or 9 end },
        { "max", A.max, math.max },
        is_float and { "sqrt", function(a) return A.sqrt(a * a) end, math.abs }
          or same("bits", function(a, b) return a << 2 ~ b end),
      }
      local values = support.list(3, function(k)
        return support.list(lanes, function(at) return (k * 7 + at * 5) % 23 + 1 end)
      end)
      for_all_pairs(type, "float64x" .. lanes, values, cases, function(case, a, b, got)
        for at = 1, lanes do
          local expected = case[3](a[at], b[at])
          assert.equal(is_float and expected or wrap(expected, lane), got[at], case[1])
        end
      end)
    end)
  end

  it("swizzles, composes and reduces vectors", function()
    local v, out, facts = A.symbol("v", "float32x4"), A.symbol("out", "float32x4*"), A.symbol("facts", "int32*")
    local results, truths = mk.zeros(5, "float32x4"), mk.zeros(4, "int32")
    trees
      .kernel("vectors", { v, out, facts }, {
        A.assign(out[0], (v + 1).wzyx),
        A.assign(out[1], A.compose("float32x4", v.hi, 0, A.dot(v, v))),
        A.assign(out[2].zx, v.xy),
        A.assign(out[2].w, v[2]),
        A.assign(out[3], A.compose("float32x4", A.cross(v.xyz, { 0, 0, 1 }), A.length(v.s23))),
        A.assign(v.xy, v.yx),
        A.assign(out[4], v),
        A.assign(facts[0], A.any(A.gt(v, 3))),
        A.assign(facts[1], A.all(A.gt(v, 3))),
        A.assign(facts[2], A.bitcast(v, "int32x4").y),
        A.assign(facts[3], A.sizeof("float32x3")),
      })
      :launch(1, { 1, 2, 3, 4 }, results, truths)
    assert.same({ { 5, 4, 3, 2 }, { 3, 4, 0, 30 }, { 2, 0, 1, 3 }, { 2, -1, 0, 5 }, { 2, 1, 3, 4 } }, results:totable())
    assert.same({ 1, 0, 0x3f800000, 16 }, truths:totable())
  end)

  it("keeps every field of a struct, in arguments and in arrays", function()
    local inner = mk.struct { { "flag", "bool" }, { "z", "complex64" } }
    local body = mk.struct {
      name = "body",
      { "tag", "int8" },
      { "position", "float32x3" },
      { "half", "float16" },
      { "mass", "float64" },
      { "inner", inner },
      { "counts", "uint16[3]" },
    }
    local given, out, copy = A.symbol("given", body), A.symbol("out", body .. "*"), A.symbol("copy", body)
    local value = { tag = -3, position = { 1, 2, 3 }, half = 0.5, mass = 0.1, counts = { 7, 8, 9 } }
    value.inner = { flag = true, z = { 1, -1 } }
    local results = mk.zeros(4, body)
    trees
      .kernel("structs", { given, out }, {
        A.assign(out[0], given),
        A.declare(copy, value),
        A.assign(copy.counts[1], copy.counts[1] + out.counts[0] - 7),
        A.assign(out[1], copy),
        A.assign(out[3], A.table("bodies", body, { value, value })[given.tag + 4]),
        A.assign(out[2], { given.tag, given.position, given.half, given.mass, given.inner, given.counts }),
      })
      :launch(1, value, results)
    assert.same({ value, value, value, value }, results:totable())
  end)
end)
