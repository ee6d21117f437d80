-- concat, stack, tile and diag, against their definitions in plain Lua.
local grid = require "spec.grid"
local mk = require "moonkern"
local support = require "spec.support"

local random = support.random(1)
local function numbers(shape)
  return grid.new(shape, function() return random(99) end)
end

support.each_device(function(device)
  describe("concat and stack", function()
    it("join along any dimension", function()
      local a, b = mk.array({ { 1, 2 }, { 3, 4 } }, "int32"), mk.array({ { 5, 7 }, { 6, 8 } }, "int32"):transpose()
      assert.same({ { 1, 2 }, { 3, 4 }, { 5, 6 }, { 7, 8 } }, mk.concat({ a, b }):totable())
      assert.same({ { 1, 2, 6 }, { 3, 4, 8 } }, mk.concat(a[{ {}, { 1, 0 } }], a, b[{ {}, { 2, 2 } }], 2):totable())
      assert.same({ { { 1, 2 }, { 3, 4 } }, { { 5, 6 }, { 7, 8 } } }, mk.stack(a, b):totable())
      assert.same({ { { 1, 2 }, { 5, 6 } }, { { 3, 4 }, { 7, 8 } } }, mk.stack({ a, b }, 2):totable())
      assert.same({ { 1, 3 }, { 2, 4 } }, mk.stack({ a[1], a[2] }, 2):totable())
      assert.same({ 0, 2 }, mk.stack({ mk.zeros(0), mk.zeros(0) }, 2):shape())
    end)

    it("interleave long parts in one launch, and keep no view of the result", function()
      local x, y = mk.range(5001):eval(), mk.range(-5001, -1, "int16"):eval()
      local before = mk.stats()
      local stacked = mk.stack({ x, y, x }, 2)
      assert.equal(before.launches + 1, mk.stats().launches)
      assert.same(support.list(5001, function(k) return { k, k - 5002, k } end), stacked:totable())
      local joined <close> = mk.concat(stacked, x:reshape { 5001, 1 }, 2)
      assert.same({ 5000, -2, 5000, 5000 }, joined[5000]:totable())
      local held = mk.stats().bytes
      mk.stack({ x, y, x }, 2):close()
      assert.is_true(mk.stats().bytes <= held)
    end)

    it("give a new array, on the first part's device", function()
      local x = mk.array { 1, 2 }
      mk.concat(x)[1] = 9
      local joined = mk.concat(x, x:to(support.devices()[1]))
      assert.same({ device, { 1, 2, 1, 2 } }, { joined:device(), joined:totable() })
    end)

    it("promote types, and take expressions", function()
      local x = mk.array({ 1, 2 }, "int32")
      local joined = mk.concat(x * 2, mk.array({ 0.5 }, "float32"))
      assert.same({ "float64", { 2, 4, 0.5 } }, { joined:dtype(), joined:totable() })
      for expected, types in pairs {
        int16 = { "int8", "bool", "uint8" },
        float16 = { "int8", "uint8", "float16" },
        float64 = { "uint64", "int8" },
        complex128 = { "complex64", "float64" },
      } do
        assert.equal(expected, mk.stack(support.list(#types, function(k) return mk.zeros(0, types[k]) end)):dtype())
      end
    end)
  end)

  describe("tile", function()
    local function check(shape, repeats, tiled, make)
      local x = numbers(shape)
      local expected = grid.new(tiled, function(at)
        for d, size in ipairs(shape) do
          at[d + #at - #shape] = (at[d + #at - #shape] - 1) % size + 1
        end
        return grid.get(x, at)
      end)
      assert.same(expected, grid.of((make or grid.array)(x, "int32"):tile(repeats)))
    end

    it("repeats as NumPy does", function()
      check({ 3 }, 4, { 12 })
      check({ 2, 3 }, 2, { 2, 6 })
      check({ 3 }, { 2, 1, 1 }, { 2, 1, 3 })
      check({ 1 }, {}, { 1 })
      check({ 2, 3 }, { 0, 2 }, { 0, 6 })
      check({ 2, 3 }, { 3, 2 }, { 6, 6 }, grid.strided)
      check({ 2, 2, 2, 2, 2 }, { 1, 2, 3, 2, 2 }, { 2, 4, 6, 4, 4 })
    end)

    it("takes one launch, however many the repeats", function()
      local x = mk.array({ 1, 2, 3 }, "int32")
      local before = mk.stats().launches
      assert.equal(3, x:tile(10000)[30000])
      assert.equal(before + 1, mk.stats().launches)
    end)
  end)

  describe("diag", function()
    it("puts a vector on any diagonal", function()
      local x = mk.array({ 1, 2 }, "int32")
      assert.same({ { 1, 0 }, { 0, 2 } }, x:diag():totable())
      assert.same({ { 0, 1, 0 }, { 0, 0, 2 }, { 0, 0, 0 } }, mk.diag(x, 1):totable())
      assert.same({ { 0, 0, 0 }, { 1, 0, 0 }, { 0, 2, 0 } }, mk.diag(x, -1):totable())
      assert.same({ { 0 } }, mk.zeros(0):diag(1):totable())
    end)

    it("takes any diagonal of any matrix", function()
      for _, shape in ipairs { { 3, 5 }, { 4, 2 }, { 0, 3 } } do
        local x = numbers(shape)
        local array = grid.strided(x, "int32")
        for offset = -5, 6 do
          local expected = {}
          for i = math.max(1, 1 - offset), math.min(shape[1], shape[2] - offset) do
            expected[#expected + 1] = grid.get(x, { i, i + offset })
          end
          assert.same(expected, array:diag(offset):totable())
        end
      end
    end)
  end)

  it("assembles structs, and keeps no temporary", function()
    local record = mk.struct { { "id", "uint8" }, { "z", "complex64" } }
    local a, b, zero = { id = 1, z = { 2, 3 } }, { id = 4, z = { 5, 6 } }, { id = 0, z = { 0, 0 } }
    local x = mk.array({ a, b }, record)
    collectgarbage()
    local before = mk.stats().bytes
    do
      local joined <close> = mk.concat(x, x)
      local tiled <close> = x:tile(2)
      local matrix <close> = x:diag()
      local diagonal <close> = matrix:diag()
      assert.same({ { a, b, a, b }, { a, b, a, b } }, { joined:totable(), tiled:totable() })
      assert.same({ { { a, zero }, { zero, b } }, { a, b } }, { matrix:totable(), diagonal:totable() })
    end
    assert.equal(before, mk.stats().bytes)
  end)
end)

it("refuses to assemble bad arguments, at the caller's line", function()
  local x, row, deep = mk.zeros { 2, 3 }, mk.zeros(3), mk.zeros { 1, 1, 1, 1, 1, 1, 1, 1 }
  for message, call in pairs {
    ["concat needs at least one array"] = { mk.concat, {} },
    ["concat: part 1 must be an array, got nil"] = { mk.concat },
    ["stack: part 2 must be an array, got 5"] = { mk.stack, { x, 5 } },
    ["takes a list and a dimension, got 3 arguments"] = { mk.concat, { x }, 1, 2 },
    ["the dimension 3 is outside 1..2"] = { mk.concat, x, x, 3 },
    ["the dimension 4 is outside 1..3"] = { mk.stack, { x }, 4 },
    ["part 2 is 3x2 and part 1 is 2x3, and only dimension 1 may differ"] = { mk.concat, x, x:transpose() },
    ["part 2 is 3 and part 1 is 2x3, and they must be the same"] = { mk.stack, x, row },
    ["part 2 holds float64x3, but part 1 holds float64"] = { mk.concat, row, mk.zeros(1, "float64x3") },
    ["1 to 8 dimensions, not 9"] = { mk.stack, deep },
    ["repeats must be an integer, got nil"] = { mk.tile, x },
    ["repeats cannot be negative, got %-1"] = { mk.tile, x, { 1, -1 } },
    ["repeats of 3 elements are too many"] = { mk.tile, x, 1 << 62 },
    ["diag takes a vector or a matrix"] = { mk.diag, deep },
    ["an offset must be an integer, got 0.5"] = { mk.diag, x, 0.5 },
    ["makes too large a matrix"] = { mk.diag, row, math.mininteger },
  } do
    support.raises("^spec/assemble_spec.lua:%d+: .*" .. message, function() call[1](table.unpack(call, 2)) end)
  end
end)
