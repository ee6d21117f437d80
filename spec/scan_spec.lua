-- cumsum, cumprod and scan, against plain Lua.
local mk = require "moonkern"
local ordering = require "spec.ordering_support"
local support = require "spec.support"

local along, array, assert_holds, refuses = ordering.along, ordering.array, ordering.assert_holds, ordering.refuses

local function folding(combine, initial, is_exclusive)
  return function(line)
    local total, results = initial, {}
    for k, value in ipairs(line) do
      local after = combine(total, value)
      results[k], total = after, after
    end
    if is_exclusive then table.insert(results, 1, initial) end
    return results
  end
end

local function add(a, b) return a + b end

-- The maps v -> scale * v + offset, packed in an integer: associative, and far from commutative.
local function then_apply(f, g)
  local scale = g >> 16
  return (f >> 16) * scale % 32749 << 16 | ((f & 0xffff) * scale + (g & 0xffff)) % 32749
end

-- Rows within a run, a tile and a span, and across them; then columns, wide and narrow.
local SHAPES = {
  { { 1 }, 1 },
  { { 700, 7 }, 2 },
  { { 5, 1900 }, 2 },
  { { 2, 3841 }, 2 },
  { { 140001 }, 1 },
  { { 3, 14000 }, 2 },
  { { 3, 40, 5 }, 2 },
  { { 2, 9000, 3 }, 2 },
  { { 2, 300, 40 }, 2 },
  { { 20, 2100 }, 1 },
  { { 70001, 2 }, 1 },
}

ordering.each_shape(function(setting)
  it("sums rows and columns of any length", function()
    local random = support.random(1)
    for _, case in ipairs(SHAPES) do
      local x = array(case[1], "float32", function() return random(-9, 9) end)
      local sums = x:cumsum(case[2])
      assert.same(case[1], sums:shape())
      assert_holds(along(x, case[2], folding(add, 0)), sums)
    end
  end)

  it("keeps the order of a function's operands, and uses the initial value once", function()
    local random, initial = support.random(2), 3 << 16 | 5
    for k, case in ipairs(setting.is_thorough and SHAPES or { SHAPES[2], SHAPES[5], SHAPES[7] }) do
      local x = array(case[1], "int32", function() return random(32748) << 16 | random(32748) end)
      local is_exclusive = k % 2 == 0
      local results = mk.scan(then_apply, initial, x, case[2], { exclusive = is_exclusive })
      assert_holds(along(x, case[2], folding(then_apply, initial, is_exclusive)), results)
    end
  end)

  it("runs over all elements of any view, row by row", function()
    local x = mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32")
    assert.same({ 1, 3, 6, 10, 15, 21 }, x:cumsum():totable())
    assert.same({ 1, 5, 7, 12, 15, 21 }, x:transpose():cumsum():totable())
    assert.same({ 1, 2, 6, 24, 120, 720 }, mk.cumprod(x):totable())
    assert.same({ { 3, 4 }, { 6, 10 } }, x[{ {}, { -1, 1, -2 } }]:cumsum(2):totable())
    assert.same({ { 0 }, { 3, 0 } }, { mk.zeros({ 3, 0 }):cumsum():shape(), mk.zeros({ 3, 0 }):cumsum(1):shape() })
  end)

  it("sums floats to a few units in the last place, the same each time", function()
    for _, shape in ipairs { { 1 << 20 }, { 1 << 18, 2 } } do
      local x = mk.full(shape, 0.1, "float32")
      local sums, tenth = x:cumsum(1), mk.cast(0.1, "float32")
      local values = sums:reshape(x:size())
      for k = #x, 1, -9973 do
        assert.near(k * tenth, values[k * #shape], k * tenth * 2 ^ -21)
      end
      assert(sums:tobytes() == x:cumsum(1):tobytes())
    end
    local x = mk.ones(1000, "float32")
    x[1] = 2 ^ 24
    assert.near(2 ^ 24 + 999, x:cumsum()[1000], 16)
  end)

  it("passes on infinity, NaN and the sign of zero", function()
    local x = mk.ones(20000, "float32")
    x[1], x[3], x[19999] = -0.0, math.huge, -math.huge
    local sums = x:cumsum()
    assert_holds({ -0.0, 1, math.huge }, sums[{ { 1, 3 } }])
    assert_holds({ math.huge, 0 / 0, 0 / 0 }, sums[{ { -3, -1 } }])
  end)

  it("scans structs, as in a segmented sum", function()
    local marked, random = mk.struct { { "starts", "bool" }, { "sum", "float64" } }, support.random(3)
    local function join(a, b)
      if b.starts then return b end
      return { starts = a.starts, sum = a.sum + b.sum }
    end
    local x = array({ 9000 }, marked, function() return { starts = random(300) == 1, sum = random(9) } end)
    local initial = { starts = false, sum = 100 }
    assert_holds(along(x, 1, folding(join, initial)), mk.scan(join, initial, x))
  end)

  it("compiles nothing for a new size, and closes its temporaries", function()
    mk.ones(300000, "float32"):cumsum()
    local compiles = mk.stats().compiles
    for _, size in ipairs { 2, 77, 5000, 400001 } do
      local x = mk.ones(size, "float32")
      ordering.assert_tidy(function() return x:cumsum() end)
    end
    assert.equal(compiles, mk.stats().compiles)
  end)

  if not setting.is_cpu then
    it("sums thousands of tiles", function()
      local sums = mk.ones({ 2, 20000000 }, "float32"):cumsum(2)
      for k = 20000000, 1, -999983 do
        assert.near(k, sums[2][k], k > 1 << 24 and 4 or 0)
      end
    end)
  end

  if not setting.is_thorough then return end

  it("widens types as NumPy does", function()
    for _, case in ipairs {
      { "bool", { true, false, true }, "int64", { 1, 1, 2 } },
      { "int8", { -128, -128 }, "int64", { -128, -256 } },
      { "uint32", { 0xffffffff, 1 }, "uint64", { 0xffffffff, 1 << 32 } },
      { "int64", { math.maxinteger, 1 }, "int64", { math.maxinteger, math.mininteger } },
      { "float16", { 2048, 1, 1 }, "float16", { 2048, 2048, 2050 } },
      { "complex64", { { 1, 2 }, { 3, -1 } }, "complex64", { { 1, 2 }, { 4, 1 } } },
      { "uint8x2", { { 255, 1 }, { 1, 2 } }, "uint64x2", { { 255, 1 }, { 256, 3 } } },
      { "float16x3", { { 1, 2, 3 }, { 4, 5, 6 } }, "float16x3", { { 1, 2, 3 }, { 5, 7, 9 } } },
    } do
      local sums = mk.array(case[2], case[1]):cumsum()
      assert.same({ case[3], case[4] }, { sums:dtype(), sums:totable() })
    end
    assert.same({ { 1, 2 }, { 5, 5 } }, mk.array({ { 1, 2 }, { 3, -1 } }, "complex128"):cumprod():totable())
    assert.same({ { 100, -2 }, { 10000, -6 } }, mk.array({ { 100, -2 }, { 100, 3 } }, "int8"):cumprod(1):totable())
  end)

  it("takes functions of booleans and vectors, and values from outside", function()
    local flags = mk.array { false, true, false, true }
    assert.same(
      { true, true, false, false },
      mk.scan(function(a, b) return a ~= b end, true, flags, { exclusive = true }):totable()
    )
    local pairs = mk.array({ { 1, 2 }, { 3, 4 } }, "int32x2")
    assert.same({ { 11, 22 }, { 14, 26 } }, mk.scan(add, { 10, 20 }, pairs):totable())
    local x = mk.array({ 100, 100, 100 }, "uint8")
    for _, cap in ipairs { 150, 250 } do
      local capped = mk.scan(function(a, b) return math.min(a + b, cap) end, 0, x)
      assert.same({ 100, math.min(200, cap), cap }, capped:totable())
    end
  end)

  it("scans elements too large for a tile", function()
    local large = mk.struct { { "count", "int32" }, { "rest", "float64[200]" } }
    local function element(k)
      return { count = k, rest = support.list(200, function() return k end) }
    end
    local function join(a, b) return { count = a.count + b.count, rest = b.rest } end
    local results = mk.scan(join, element(0), array({ 50 }, large, element))
    assert.same({ 1275, 50 }, { results[50].count, results[50].rest[200] })
  end)

  it("raises a fault in the function, and calls it on nothing but the data", function()
    local function add_positive(a, b)
      assert(a > 0 and b > 0, "not positive")
      return a + b
    end
    local x = mk.ones(4000, "int32")
    assert.equal(4001, mk.scan(add_positive, 1, x)[4000])
    x[3999] = -5000
    support.raises("scan_spec.lua:%d+: .*not positive", function() return mk.scan(add_positive, 1, x)[1] end)
  end)
end)

describe("a scan", function()
  it("refuses bad arguments at the caller's line", function()
    local x, structs = mk.zeros({ 2, 3 }, "int32"), mk.zeros(2, mk.struct { { "mass", "float32" } })
    refuses("cumsum's first argument must be an array, got a table", function() mk.cumsum { 1, 2 } end)
    refuses("the dimension 3 is outside 1..2", function() x:cumprod(3) end)
    refuses("a dimension must be an integer, got 1.5", function() x:cumsum(1.5) end)
    refuses("expected numbers, got an array of structs", function() structs:cumsum() end)
    refuses("scan: expected a function", function() mk.scan(x, 0, add) end)
    refuses("scan's third argument must be an array", function() mk.scan(add, x) end)
    refuses("0.5", function() mk.scan(add, 0.5, x) end)
    refuses("unknown key 'inclusive'", function() mk.scan(add, 0, x, { inclusive = true }) end)
    refuses("'exclusive' must be true or false", function() mk.scan(add, 0, x, 1, { exclusive = 1 }) end)
    local function divide(a, b) return a / b end
    local function forget() end
    refuses("cannot store a float as int32", function() mk.scan(divide, 1, x) end)
    refuses("cannot store a nil value", function() mk.scan(forget, 1, x) end)
    refuses("got nil", function() mk.scan(add, nil, x) end)
    x:close()
    refuses("closed", function() x:cumsum() end)
  end)
end)
