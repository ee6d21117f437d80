local mk = require "moonkern"
local support = require "spec.support"

local random = mk.random

local function moments(draw, count)
  local sum, squares = 0, 0
  for i = 1, count do
    local x = draw(i)
    sum, squares = sum + x, squares + x * x
  end
  return sum / count, squares / count - (sum / count) ^ 2
end

describe("mk.random", function()
  it("gives the known answers published with Random123 for Philox4x32-10", function()
    assert.same({ 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 }, { random.philox(0, 0, 0, 0, 0, 0) })
    assert.same({ 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd }, { random.philox(-1, -1, -1, -1, -1, -1) })
    assert.same(
      { 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1 },
      { random.philox(0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0) }
    )
  end)

  it("uses the seed as the key, and the index and the draw as the counter", function()
    assert.equal(0x94fdccebd16cfe09, random.bits(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e))
    assert.equal(random.bits(7, 9, 0), random.bits(7, 9))
  end)

  for name, expected in pairs {
    uniform = { 1 / 2, 1 / 12 },
    uniform32 = { 1 / 2, 1 / 12 },
    normal = { 0, 1 },
    normal32 = { 0, 1 },
  } do
    it("gives " .. name .. " its mean and variance", function()
      local mean, variance = moments(function(i) return random[name](1, i) end, 10000)
      assert.near(expected[1], mean, 4 * math.sqrt(expected[2] / 10000))
      assert.near(expected[2], variance, 0.06 * expected[2])
    end)
  end

  it("draws each integer of a range equally often", function()
    local counts = {}
    for i = 1, 6000 do
      local face = random.integer(-2, 3, 5, i)
      counts[face] = (counts[face] or 0) + 1
    end
    for face = -2, 3 do
      assert.near(1000, counts[face], 120)
      counts[face] = nil
    end
    assert.same({}, counts)
  end)

  it("draws from ranges wider than 2^63", function()
    for _, first in ipairs { math.mininteger, math.mininteger // 2 } do
      local mean = moments(function(i)
        local x = random.integer(first, math.maxinteger, 5, i)
        assert.is_true(x >= first)
        return (x - first * 1.0) / (2 ^ 63 - first)
      end, 2000)
      assert.near(0.5, mean, 0.03)
    end
    assert.equal(7, random.integer(7, 7, 1, 1))
    support.raises("the range is empty", random.integer, 2, 1, 1, 1)
  end)
end)

support.each_device(function()
  it("mk.random draws what the host draws", function()
    local function draw(integers, floats, seed)
      local i = mk.global_id()
      local index = i * 0x123456789
      integers[i][1], integers[i][2] = random.bits(seed, index), random.integer(-5, i, seed, index, -i)
      integers[i][3] = random.integer(-i << 55, math.maxinteger, seed, index, 1)
      floats[i][1], floats[i][2] = random.uniform(seed, index, 2), random.uniform32(seed, index, 3)
      floats[i][3], floats[i][4] = random.normal(seed, index, 4), random.normal32(seed, index, 5)
    end
    local kernel, integers, floats = mk.kernel(draw), {}, {}
    for _, method in ipairs { "interpret", "launch" } do
      integers[method], floats[method] = mk.zeros({ 100, 3 }, "int64"), mk.zeros({ 100, 4 })
      kernel[method](kernel, 100, integers[method], floats[method], -2024)
    end
    assert.same(integers.interpret:totable(), integers.launch:totable())
    for i, expected in ipairs(floats.interpret:totable()) do
      for k, tolerance in ipairs { 0, 0, 0, 1e-5 } do
        assert.near(expected[k], floats.launch[i][k], tolerance)
      end
    end
  end)

  it("mk.random's float32 draws need no float64", function()
    local kernel = mk.kernel(function(x) x[1] = random.uniform32(1, #x) + random.normal32(2, #x) end)
    assert.not_matches("double", kernel:source("opencl", mk.zeros(1, "float32")))
  end)
end)
