local mk = require "moonkern"
local support = require "spec.support"
local counting, raises = support.counting, support.raises

local particle = mk.struct({ { "tag", "int8" }, { "alive", "bool" }, { "at", "float32x3" }, { "z", "complex64" } })

describe("an array", function()
  support.each_device(function(device)
    it("infers a type that loses nothing", function()
      for _, case in ipairs({
        { "int64", { 1, math.maxinteger } },
        { "float64", { { 1, 2 }, { 3, 4.5 } } },
        { "float64", { 1, 2.0, 1 << 60 } },
        { "bool", { true, false } },
        { "float64", {} },
      }) do
        local x = mk.array(case[2])
        assert.equal(case[1], x:dtype())
        assert.same(case[2], x:totable())
      end
      raises("at %[1%].*9007199254740993.*give a type", mk.array, { (1 << 53) + 1, 0.5 })
      raises("at %[2%].*expected int64, got true", mk.array, { 1, true })
      raises("struct needs its type", mk.array, { { tag = 1 } })
    end)

    it("holds the extremes of every integer type, and nothing beyond them", function()
      for bits, code in pairs({ [8] = "1", [16] = "2", [32] = "4" }) do
        for name, range in pairs({ int = { -(1 << bits - 1), (1 << bits - 1) - 1 }, uint = { 0, (1 << bits) - 1 } }) do
          local x, format = mk.array(range, name .. bits), (name == "int" and "i" or "I") .. code
          assert.same(range, x:totable())
          assert.equal(string.pack(format:rep(2), range[1], range[2]), x:tobytes())
          raises("out of range", mk.array, { range[1] - 1 }, name .. bits)
          raises("out of range", mk.array, { range[2] + 1.0 }, name .. bits)
        end
      end
      local huge = mk.array({ -1, 2 ^ 63, 3.0 }, "uint64")
      assert.equal(string.pack("JJJ", -1, 1 << 63, 3), mk.array(huge:totable(), "uint64"):tobytes())
      for _, bad in ipairs({ 2.5, 2 ^ 64, -1.0, math.huge, 0 / 0, "1", true }) do
        raises("expected uint64", mk.array, { bad }, "uint64")
      end
      raises("out of range", mk.array, { 2 ^ 63 }, "int64")
    end)

    it("rounds floats once", function()
      assert.same({ 0x1.998p-4, math.huge, 2 ^ -24 }, mk.array({ 0.1, 65520, 2 ^ -24 }, "float16"):totable())
      local just_above_a_tie = (1 << 60) + (1 << 36) + 1
      assert.same({ 0x1.99999ap-4, 2 ^ 60 + 2 ^ 37 }, mk.array({ 0.1, just_above_a_tie }, "float32"):totable())
      raises('got the string "1"', mk.array, { "1" }, "float32")
    end)

    it("holds vectors, complex numbers and structs", function()
      assert.same({ 2 }, mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "int16x3"):shape())
      assert.equal(string.pack("i2i2i2i2", 1, 2, 3, 0), mk.array({ { 1, 2, 3 } }, "int16x3"):tobytes())
      local complex = mk.array({ 1, { 2, 3 }, { re = 4, im = 5 } }, "complex128")
      assert.same({ { 1, 0 }, { 2, 3 }, { 4, 5 } }, complex:totable())
      local one = { tag = -1, alive = true, at = { 1, 2, 3 }, z = { 4, 5 } }
      local all = mk.array({ { one, { -1, true, { 1, 2, 3 }, { 4, 5 } } } }, particle)
      assert.same({ { one, one } }, all:totable())
      assert.equal(particle, all:dtype())
      assert.equal(string.pack("bBc14fffxxxxffc8", -1, 1, "", 1, 2, 3, 4, 5, ""):rep(2), all:tobytes())
      raises("field 'alive' is missing", mk.array, { { tag = 1 } }, particle)
      raises("no field 'tog'", mk.array, { { tog = 1 } }, particle)
      raises("field 'at': value 2 of float32x3", mk.full, 1, { 1, true, { 1, "x", 3 }, 0 }, particle)
      raises("list of 2 values instead of 3", mk.array, { { 1, 2 } }, "int16x3")
    end)

    it("refuses a ragged or endless table, naming the place", function()
      raises("at %[2%] .*length 2, got one of length 1", mk.array, { { 1, 2 }, { 3 } })
      raises("at %[2%]%[1%] .*length 1, got 5", mk.array, { { { 1 } }, { 5 } })
      raises("at %[1%]%[2%] .*got a table", mk.array, { { 1, {} } })
      local endless = {}
      endless[1] = endless
      raises("8 dimensions at most", mk.array, endless)
    end)

    it("is filled up to both ends of a long view that starts anywhere", function()
      for first = 2, 10, 4 do
        local x = mk.zeros(100011, "int16")
        x[{ { first, -3 } }]:assign(258)
        assert.is_true(x:tobytes() == ("\0\0"):rep(first - 1) .. ("\2\1"):rep(100010 - first) .. ("\0\0"):rep(2))
      end
    end)

    it("is filled with any element, without compiling", function()
      local compiles = mk.stats().compiles
      assert.same({ { 0, 0 }, { 0, 0 } }, mk.zeros({ 2, 2 }, "int8"):totable())
      assert.same({ { 1, 0 } }, mk.ones(1, "complex64"):totable())
      assert.same({ { true, true } }, mk.ones(1, "boolx2"):totable())
      assert.equal("float64", mk.full(1, 7):dtype())
      local odd = mk.struct({ { "a", "uint8[3]" } })
      for type, value in pairs({ int16 = 258, float32 = 1.5, float64 = 0.1, [odd] = { { 1, 2, 3 } } }) do
        local one = mk.array({ value }, type):tobytes()
        local x = mk.full(20001, value, type)
        assert.is_true(one:rep(20001) == x:tobytes())
        assert.is_true(one:rep(20000) == x[{ { 2, -1 } }]:copy():tobytes())
      end
      assert.equal(compiles, mk.stats().compiles)
    end)

    it("moves to and from strings", function()
      assert.same({ { 97, 98, 99 }, { 100, 101, 102 } }, mk.frombytes("abcdef", { 2, 3 }, "uint8"):totable())
      assert.same({ 0.5 }, mk.frombytes(string.pack("d", 0.5)):totable())
      local long = ("0123456789"):rep(100001)
      assert.is_true(long == mk.frombytes(long, nil, "int16"):tobytes())
      raises("2x2 elements of uint8 take 4 bytes, but the string has 3", mk.frombytes, "abc", { 2, 2 }, "uint8")
      raises("element 2 has a bool", mk.frombytes, "\1\2", 2, "bool")
    end)

    it("describes itself", function()
      local x = mk.zeros({ 2, 3 }, "float32")
      assert.same({ 2, 3, 6, { 2, 3 } }, { #x, x:size(2), x:size(), x:shape() })
      assert.equal(device, x:device())
      assert.equal("2x3 array of float32 on " .. device:selector(), tostring(x):match("[^\n]*"))
      raises("dimension 3 is outside 1..2", x.size, x, 3)
      raises("called with a colon", x.shape)
    end)

    it("reads and writes elements as a table does", function()
      local x = mk.array({ { 1, 2 }, { 3, 4 } }, "int32")
      x[2][1.0] = 7
      assert.same({ 7, 4, 4 }, { x[2][1], x[2][2], x[{ -1, -1 }] })
      for _, outside in ipairs({ 0, 3, -1, 1.5, math.mininteger }) do
        assert.is_nil(x[outside])
        raises("is outside 1..2", function() x[1][outside] = 0 end)
      end
      raises("^spec/array_spec.lua:%d+: expected int32, got 0.5", function() x[1][1] = 0.5 end)
      raises("indexed by a number, a list", function() x.name = 1 end)
      assert.same({ { 1, 2 }, { 7, 4 } }, x:totable())
    end)

    it("keeps element access in order with every other command", function()
      local random, count = support.random(1), 30000
      local triple = mk.struct({ { "a", "int32" }, { "b", "int32" }, { "c", "int32" } }) -- lies across pages
      local x, expected = mk.zeros(count, triple), {}
      for step = 1, 3000 do
        local first, action = random(count - 8), random(10)
        for i = first, first + random(8) do
          if action <= 4 then
            x[i], expected[i] = { step, 0, -step }, step
          elseif action == 5 then
            x[{ { i, i } }], expected[i] = { step, 0, -step }, step
          else
            local found = action == 6 and x[{ { i, i } }]:copy()[1] or x[i]
            assert(found.a == (expected[i] or 0) and found.c == -found.a, "stale element")
          end
        end
      end
      for i, found in ipairs(x:totable()) do
        assert(found.a == (expected[i] or 0) and found.c == -found.a, "lost element")
      end
    end)

    it("may be empty", function()
      local x = mk.zeros({ 2, 0, 3 }, "int32")
      x:assign(1)
      assert.same({ { {}, {} }, "", 0 }, { x:copy():totable(), x:tobytes(), x:size() })
      assert.same({ 3, 0, 2 }, x:transpose():shape())
      assert.same({ 0 }, x:reshape(0):shape())
      assert.same({ 2, 0 }, mk.array({ {}, {} }):shape())
    end)

    it("refuses what cannot fit, and the device still works", function()
      raises("too large for any array", mk.zeros, { 1 << 32, 1 << 32 })
      raises("too large for any array", mk.zeros, { 0, 1 << 40, 1 << 40 })
      raises("cannot allocate %d+ bytes on " .. device:selector(), mk.zeros, 1 << 50)
      raises("cannot be negative", mk.zeros, -1)
      raises("must be an integer, got 1.5", mk.zeros, { 1.5 })
      raises("1 to 8 dimensions, not 9", mk.zeros, counting(9))
      raises("cannot hold", mk.zeros, 1, "float32*")
      assert.equal(1, mk.ones(1)[1])
    end)

    it("keeps its memory until its last view is closed", function()
      collectgarbage()
      local before, x = mk.stats().bytes, mk.array(counting(100), "int32")
      local view = x[{ { 99, 100 } }]
      x:close()
      x:close()
      raises("the array is closed", function() return x[1] end)
      raises("the array is closed", view.assign, view, x)
      assert.same({ "closed array", { 99, 100 }, 400 }, { tostring(x), view:totable(), mk.stats().bytes - before })
      do
        local _ <close> = view
      end
      assert.equal(before, mk.stats().bytes)
    end)

    it("survives a finaliser that closes it while it is being read", function()
      local x = mk.ones({ 20000, 2 })
      collectgarbage()
      setmetatable({}, { __gc = function() x:close() end })
      local ok, result = pcall(x.totable, x)
      assert.same(ok and { 1, 1 } or "closed", ok and result[20000] or result:match("closed"))
    end)

    for _, mode in ipairs({ "incremental", "generational" }) do
      it("needs no manual collection in " .. mode .. " mode", function()
        local output = support.run_lua(
          ([[
          collectgarbage("%s")
          local most, kept = 0, {}
          local size = mk.device():info().is_cpu and 4 << 20 or 48 << 20 -- more garbage may gather on a GPU
          for i = 1, 150 do
            kept[i %% 4] = mk.zeros(size, "uint8")
            for _ = 1, 3 do collectgarbage("step") end -- lets the kept ones grow old
            most = math.max(most, mk.stats().bytes)
          end
          collectgarbage() collectgarbage("stop")
          for _ = 1, 20 do mk.zeros(size, "uint8") end
          print(most < 25 * size, mk.stats().bytes >= 20 * size)
        ]]):format(mode),
          { MOONKERN_DEVICE = device:selector() }
        )
        assert.equal("true\ttrue\n", output)
      end)

      it("leaves the collector alone in a loop that closes its arrays, in " .. mode .. " mode", function()
        local output = support.run_lua(
          ([[
          collectgarbage("%s")
          local size, cycles, watcher = mk.device():info().is_cpu and 40 << 20 or 400 << 20, 0, {}
          function watcher.__gc() cycles = cycles + 1 setmetatable({}, watcher) end
          collectgarbage()
          setmetatable({}, watcher)
          for _ = 1, 30 do
            local _ <close> = mk.empty(size, "uint8")
            local _ <close> = mk.empty(1)
          end
          print(cycles <= 4)
        ]]):format(mode),
          { MOONKERN_DEVICE = device:selector() }
        )
        assert.equal("true\n", output)
      end)
    end
  end)
end)
