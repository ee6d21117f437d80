local mk = require "moonkern"
local support = require "spec.support"

local function lanes(vector) return { table.unpack(vector) } end

describe("intrinsics on the host", function()
  it("are distinct functions, all reachable through the module", function()
    local names = {}
    for name in pairs(require "moonkern.intrinsics") do
      assert.is_nil(names[mk[name]], name)
      names[mk[name]] = name
    end
    assert.equal("tanh", names[mk.tanh])
  end)

  it("refuse to be work-items outside a kernel, at the caller's line", function()
    local line = debug.getinfo(1, "l").currentline
    local _, message = pcall(function() mk.global_id() end)
    assert.matches(("intrinsics_spec.lua:%d: mk.global_id works only inside a kernel"):format(line + 1), message)
  end)

  it("compute the functions that math lacks", function()
    local e = math.exp(0.5)
    local cases = {
      { mk.tanh(0.5), (e - 1 / e) / (e + 1 / e) },
      { mk.sinh(0.5) + mk.cosh(0.5), e },
      { mk.asinh(mk.sinh(2)), 2 },
      { mk.acosh(mk.cosh(2)), 2 },
      { mk.atanh(mk.tanh(0.25)), 0.25 },
      { mk.erf(1), 0.8427007929497149 },
      { mk.erfc(1), 1 - 0.8427007929497149 },
      { mk.expm1(1e-20) * 1e20, 1 },
      { mk.log1p(1e-20) * 1e20, 1 },
      { mk.exp2(10) + mk.log2(8) + mk.log10(100) + mk.cbrt(-27), 1026 },
      { mk.rsqrt(4) + mk.hypot(3e200, 4e200) / 1e200, 5.5 },
      { mk.tgamma(6), 120 },
      { mk.lgamma(6), math.log(120) },
    }
    for i, case in ipairs(cases) do
      assert.near(case[2], case[1], 1e-13, i)
    end
    assert.equal(-2 ^ -60, mk.fma(1 + 2 ^ -30, 1 - 2 ^ -30, -1))
    assert.same({ -2.0, -3.0, -2.0, -4.0 }, { mk.trunc(-2.5), mk.round(-2.5), mk.rint(-2.5), mk.copysign(4, -0.0) })
    assert.same({ true, false, true, false }, { mk.isnan(0 / 0), mk.isinf(1), mk.isinf(-1 / 0), mk.isfinite(0 / 0) })
    assert.same({ 2, 5, 3 }, { mk.clamp(1, 2, 5), mk.clamp(9, 2, 5), mk.clamp(3, 2, 5) })
  end)

  it("count bits and multiply in 64 bits", function()
    assert.same({ 64, 0, 3 }, { mk.popcount(-1), mk.popcount(0), mk.popcount(0x10101) })
    assert.same({ 0, 64, 55 }, { mk.clz(-1), mk.clz(0), mk.clz(256) })
    assert.same({ -1, 1 << 62, 4 }, { mk.mul_hi(-1, 1), mk.mul_hi(1 << 63, 1 << 63), mk.mul_hi(1 << 33, 1 << 33) })
  end)

  it("name what was wrong with an argument", function()
    support.raises('mk.tanh takes numbers, got the string "1"', mk.tanh, "1")
    support.raises("mk.popcount takes integers, got 1.5", mk.popcount, 1.5)
    support.raises("mk.fma takes 3 arguments, got 2", mk.fma, 1, 2)
    support.raises("unknown type 'int'", mk.cast, 1, "int")
  end)

  it("cast as a device does", function()
    local cases = {
      { 300, "uint8", 44 },
      { 200, "int8", -56 },
      { -1, "uint32", 0xffffffff },
      { 300.9, "uint8", 255 },
      { -0.9, "int32", 0 },
      { -7.9, "int32", -7 },
      { -5.0, "uint64", 0 },
      { 1e30, "uint64", -1 },
      { 2 ^ 63, "uint64", math.mininteger },
      { 2 ^ 63, "int64", math.maxinteger },
      { -1 / 0, "int16", -32768 },
      { 0 / 0, "int64", 0 },
      { true, "int8", 1 },
      { 0.5, "bool", true },
      { 0, "bool", false },
      { 0.1, "float32", 0x1.99999ap-4 },
      { (1 << 60) + (1 << 36) + 1, "float32", 2 ^ 60 + 2 ^ 37 },
      { 2049, "float16", 2048.0 },
      { 3, "float64", 3.0 },
    }
    for i, case in ipairs(cases) do
      local result = mk.cast(case[1], case[2])
      assert.equal(case[3], result, i)
      assert.equal(math.type(case[3]), math.type(result), i)
    end
  end)

  describe("vectors", function()
    local v = mk.vector("float32x4", 1, 2, 3, 4)

    it("have lanes, swizzles and operators", function()
      assert.same({ 2, 4, 3 }, { v.y, v[4], v.s2 })
      assert.same({ 3, 2, 1, 3, 4, 2, 4 }, { v.zyx.x, v.zyx.y, v.zyx.z, v.hi.x, v.hi.y, v.odd.x, v.odd.y })
      assert.same({ 1.5, 3, 4.5, 6 }, lanes(2 * v + -v / 2))
      assert.same({ 1, 2, 9, 9 }, lanes(mk.vector("float32x4", v.xy, mk.vector("float32x2", 9))))
      assert.same({ 1, 2, 3, 4 }, lanes(mk.sqrt(v * v)))
      assert.equal(30, mk.dot(v, v))
      assert.equal("float32x2(1.0, 2.0)", tostring(v.lo))
    end)

    it("keep the width of their lanes", function()
      local bytes = mk.vector("int8x2", 127, -2)
      assert.same({ -128, -1 }, lanes(bytes + 1))
      assert.same({ 63, 127 }, lanes(bytes >> 1))
      assert.same({ 7, 7 }, lanes(mk.popcount(bytes)))
      assert.same({ 63.5, -1 }, lanes(bytes / 2))
      assert.same({ 1, 2, 3, 4 }, lanes(mk.cast(v + 0.5, "uint8x4")))
      assert.same({ 0x5555555555555555, 2 }, lanes(mk.vector("uint64x2", -1, 7) // 3))
      assert.equal(mk.cast(mk.cast(0.1, "float32") * 3, "float32"), (v * 0.1).z)
    end)

    it("refuse lanes that they lack", function()
      support.raises("index 5 is outside 1..4", function() return v[5] end)
      support.raises("a float32x2 has no lane z", function() return v.xy.z end)
      support.raises("vectors of 4 and 2 lanes cannot meet", function() return v + v.xy end)
      support.raises("a float32x4 takes 4 lanes or one, got 2", mk.vector, "float32x4", 1, 2)
      support.raises("cannot store the float 1.5 as int32", mk.vector, "int32x2", 1.5)
    end)
  end)

  it("do complex arithmetic", function()
    local z, i = mk.complex(3, 4), mk.complex(0, 1)
    assert.same({ -7, 24, 3, -4 }, { (z * z).re, (z * z).im, mk.conj(z).re, mk.conj(z).im })
    assert.equal(5, mk.abs(z))
    assert.equal(mk.complex(2, 1), mk.sqrt(z))
    assert.equal(mk.complex(3, -3), z / i - 1)
    assert.near(0, mk.abs(mk.exp(i * math.pi) + 1), 1e-15)
    assert.near(0, mk.abs(z ^ 2 - z * z), 1e-13)
    assert.equal(mk.cast(0.1, "float32"), mk.cast(0.1, "complex64").re)
  end)
end)
