-- Numbers in Lua kernels: Lua's integers exactly, and floats in their inferred type.
local lifting = require "spec.lift_support"
local mk = require "moonkern"
local support = require "spec.support"

local EDGES = lifting.EDGES
local REALS = { -math.huge, -2.0 ^ 63, -3, -2.5, -0.5, 0, 0.75, 1, 7, 2.0 ^ 24, 2.0 ^ 53, 2.0 ^ 63, math.huge, 0 / 0 }

local function float32(x) return (string.unpack("f", string.pack("f", x))) end

describe("a Lua kernel", function()
  support.each_device(function()
    it("has Lua's integers", function()
      lifting.compare({
        function(a, b) return a + b * 3 - -a end,
        function(a, b) return b ~= 0 and a // b end,
        function(a, b) return b ~= 0 and a % b end,
        function(a, b) return b ~= 0 and math.fmod(a, b) end,
        function(a, b) return a // -3 + b % 8 + a % -5 - 100 // (b | 1) end,
        function(a, b) return a << b end,
        function(a, b) return a >> b end,
        function(a, b) return (1 << b) + (a >> 3) + (a << 60) + (b << -2) + (-1 >> a) end,
        function(a, b) return ~a & b | a ~ 0x55 end,
        function(a, b) return (a % 9 + 0.0) | b ~ 2.0 ^ 4 end,
        function(a, b) return math.abs(a) + math.min(a, b, 5) - math.max(b, -4) end,
        function(a, b) return math.ult(a, b) end,
        function(a, b) return math.floor(a) + math.ceil(b) + math.modf(a) end,
        function(a, b) return a + math.maxinteger > b + math.mininteger end,
        function(a, b) return math.type(a) == "integer" and math.type(b / 1) == "float" and type(a) == "number" end,
        function(a, b) return mk.cast(a, "int8") + mk.cast(b, "uint32") + mk.cast(a > b, "int32") end,
        function(a, b) return mk.popcount(a) + mk.clz(b) * 100 + mk.mul_hi(a, b) + mk.clamp(a, -3, 9) end,
        function(a, b) return mk.random.bits(a, b) ~ mk.random.integer(-5, 99, a, b, 2) end,
      }, { first = EDGES })
    end)

    for _, float_type in ipairs { "float32", "float64" } do
      it("compares integers with " .. float_type .. " by their exact values", function()
        lifting.compare({
          function(n, x) return n < x end,
          function(n, x) return n <= x end,
          function(n, x) return n == x end,
          function(n, x) return x < n end,
          function(n, x) return n >= x end,
          function(n) return n < 2.5 and n ~= -1.0 or n >= 2.0 ^ 63 or n == 7.5 end,
          function(n) return n > -1e300 and (n < 0 / 0) == false and n <= 2.0 ^ 53 end,
          function(_, x) return x < 16777217 and x ~= 7 or x > math.maxinteger end,
          function(_, x) return math.floor(x) == x end,
          function(_, x) return math.tointeger(x) end,
          function(n, x) return math.tointeger(x) or n end,
          function(_, x) return math.abs(x) < 1e18 and math.floor(x) * 3 + math.ceil(x) + math.modf(x) end,
          function(_, x) return mk.cast(x, "int32") + mk.cast(x, "uint8") end,
        }, { first = EDGES, second = REALS, second_type = float_type })
      end)
    end

    it("has Lua's floats and math", function()
      local sqrt = math.sqrt
      local options = { first = { -7.5, -1, -0.25, 0, 0.5, 1, 3, 10.75 }, first_type = "float64" }
      options.result_type, options.tolerance = "float64", 1e-12
      lifting.compare({
        function(x, y) return x / y + 1 / 3 end,
        function(x, y) return x // y end,
        function(x, y) return x % y end,
        function(x, y) return math.fmod(x, y) end,
        function(x, y) return x ^ y + y ^ 2 + 2 ^ -x end,
        function(x, y) return math.min(x, y, 2) - math.max(1, y) * math.abs(x) end,
        function(x, y) return sqrt(x) + math.exp(y) end,
        function(x, y) return math.log(x) + math.log(y, 2) + math.log(x, 10) + math.log(5, y + 1.5) end,
        function(x, y) return math.sin(x) * math.cos(y) + math.tan(x) + math.atan(x, y) + math.atan(y) * math.pi end,
        function(x, y) return math.asin(x) + math.acos(y) + math.deg(x) + math.rad(y) end,
        function(x, y) return select(2, math.modf(x / y)) end,
        function(x, y) return x * 2 ^ 996 - math.floor(x * 2 ^ 996) + 1 / math.ceil(y) end,
        function(x, y) return mk.tanh(x) + mk.sinh(x) + mk.cosh(y) + mk.asinh(x) + mk.erf(x) + mk.erfc(y) end,
        function(x, y) return mk.acosh(x) + mk.atanh(y) end,
        function(x, y) return mk.exp2(x) + mk.expm1(y) + mk.cbrt(x) + mk.hypot(x, y) + mk.fma(x, y, 2) end,
        function(x, y) return mk.log2(x) + mk.log10(y) + mk.log1p(x) + mk.rsqrt(y) + mk.tgamma(x) + mk.lgamma(y) end,
        function(x, y) return mk.trunc(x) + mk.round(y) * 10 + mk.rint(y) * 100 + mk.copysign(1000, x) end,
        function(x, y) return mk.isnan(x / y) and 1 or mk.isinf(x / y) and 2 or mk.isfinite(x) end,
        function(x, y) return mk.random.uniform(math.floor(x), 5) + mk.random.normal(3, math.ceil(y)) end,
      }, options)
    end)

    it("has vectors and complex numbers", function()
      local turn, weights = mk.complex(0.6, 0.8), mk.vector("float64x4", 1, 2, 3, 4)
      lifting.compare({
        function(a, b)
          local v = mk.vector("float64x4", a, b, mk.vector("float64x2", 1.5)) * 2 - weights / 4
          return mk.dot(v.wzyx, mk.sqrt(mk.abs(v))) + v[2] + v.hi.x + #v
        end,
        function(a, b)
          local v, sum = (mk.vector("int8x4", a, b, 100, -3) * 3 + 1) // 2 ~ 5, 0
          for k = 1, #v do
            sum = sum * 7 + v[k]
          end
          return sum + (v / 2).z
        end,
        function(a, b)
          local sum = 0
          for k = 0, a % 4 do
            sum = sum + mk.vector("float64x2", k, b)
          end
          return sum.x * sum.y
        end,
        function(a, b)
          local z, c = mk.complex(0, 0), mk.complex(a / 10, b / 10)
          for _ = 1, 3 do
            z = z * z * turn + c
          end
          return mk.abs(z / (2 + c * { 0, 0.5 })) + mk.conj(z).im + mk.exp(-c).re + (z == c and 1 or 0)
        end,
      }, { result_type = "float64", tolerance = 1e-12 })
    end)

    it("rounds floats to their inferred type", function()
      local x, out = mk.array({ 2 ^ 24, 1, 1, 0.3 }, "float32"), mk.zeros(6, "float64")
      mk.kernel(function(scale)
        local narrow, wide = 0, mk.cast(0, "float64")
        for k = 1, 3 do
          narrow, wide = narrow + x[k], wide + x[k]
        end
        out[1], out[2], out[3], out[4] = narrow, wide, x[4] * 0.1, #x * scale
        out[5] = x[2] * (1 - (1 - scale * 1e-9))
        out[6] = x[4] == 0.3 and 1 or 0
      end):launch(1, 0.1)
      local expected = { 2 ^ 24, 2 ^ 24 + 2, float32(float32(0.3) * float32(0.1)), 4 * 0.1 }
      expected[5], expected[6] = float32(1 - (1 - 0.1 * 1e-9)), 1
      assert.same(expected, out:totable())
    end)

    it("widens what it loads and wraps what it stores", function()
      local bytes, large = mk.array({ 200, 100 }, "uint8"), mk.array({ -1, 0 }, "uint64")
      local out, flags = mk.zeros(3, "int64"), mk.zeros(2, "bool")
      local halves = mk.array({ 1.5, 0 }, "float16")
      mk.kernel(function()
        out[1], out[2], out[3] = bytes[1] * bytes[2] * 1000000, bytes[2] - bytes[1], math.floor(large[1] / 2)
        bytes[1.0], large[2] = bytes[1] + bytes[4 / 2], large[1] // 2
        flags[1], halves[2] = large[1] < 0, halves[1] * 3 + 0.25
        flags[2] = not flags[1]
      end):launch(1)
      assert.same({ 20000000000, -100, -1 }, out:totable())
      assert.same({ 44, -1, 4.75 }, { bytes[1], large[2], halves[2] })
      assert.same({ true, false }, flags:totable())
    end)

    it("takes a complex argument in the type that it meets", function()
      local z = mk.array({ { 1, 2 }, { 3, 4 } }, "complex64")
      local kernel = mk.kernel(function(turn, shift) z[mk.global_id()] = z[mk.global_id()] * turn + shift end)
      assert.is_nil(kernel:source("opencl", mk.complex(0, 1), { 1, 0.5 }):find("double"))
      kernel:launch(2, mk.complex(0, 1), { 1, 0.5 })
      assert.same({ { -1, 1.5 }, { -3, 3.5 } }, z:totable())
    end)

    it("keeps float64 out of a float32 kernel, and still does Lua's arithmetic in it", function()
      local rate, taps = 0.05, { 0.25, 0.5, 0.25 }
      local function step(i, x, dt, n)
        local half, sign, fade = dt / 2, 1.0, { 0.9, 0.7, 0.1 }
        if x[i] < rate then sign = -1.0 end
        local s = 0
        for k = 1, #taps do
          local tap = taps[k]
          s = s + tap * x[k]
        end
        if dt > 0 then s = s * math.sqrt(2 * math.pi) * fade[i] end
        return sign * s * half + x[i] * math.exp(-rate * dt) + x[i] * (1 / n + 1 / #x) + (i > 1 and 0.5 or dt)
      end
      local kernel = mk.kernel(function(x, y, ...) y[mk.global_id()] = step(mk.global_id(1), x, ...) end)
      local values = { 0.01, 2, -3 }
      local x, y = mk.array(values, "float32"), mk.zeros(3, "float32")
      assert.is_nil(kernel:source("opencl", x, y, 0.5, 4):find("double"))
      for _, dt in ipairs { 0.5, -0.125 } do
        kernel:launch(3, x, y, dt, 4)
        for i = 1, 3 do
          assert.near(step(i, values, dt, 4), y[i], 1e-5)
        end
      end
    end)
  end)
end)
