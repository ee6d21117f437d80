-- Recording and replay, against the same calls made directly.
local mk = require "moonkern"
local support = require "spec.support"

local A, raises = mk.ast, support.raises

local add = mk.kernel(function(x, amount)
  local i = mk.global_id()
  x[i] = x[i] + amount
end)

support.each_device(function(device)
  describe("a recording", function()
    it("runs nothing until it is replayed, and then all of its work each time", function()
      local function step(x, y, m)
        add:launch(#x, x, 1)
        y:assign(y + 2 * x)
        x[{ { 2, -1 } }] = x[{ { 1, -2 } }] -- overlaps
        local squares <close> = (y * y):eval()
        m[1] = squares
        m[2] = 7
        m[2][3] = 9
        m[{ {}, 1 }] = { 4, 5 }
        mk.blas.axpy(0.5, mk.array { 2.0, 4.0, 6.0, 8.0 }, x)
      end
      local recorded, direct = {}, {}
      for _, arrays in ipairs { recorded, direct } do
        arrays[1], arrays[2], arrays[3] = mk.range(1.0, 4):eval(), mk.zeros(4), mk.zeros { 2, 4 }
      end
      local launches = mk.stats().launches
      local recording <close> = mk.record(step, table.unpack(recorded))
      assert.equal(launches, mk.stats().launches)
      assert.same({ 1, 2, 3, 4 }, recorded[1]:totable())
      for _, times in ipairs { 1, 0, 3, 700 } do
        recording:replay(times)
        for _ = 1, times do
          step(table.unpack(direct))
        end
        for i = 1, 3 do
          assert.same(direct[i]:totable(), recorded[i]:totable())
        end
      end
      launches = mk.stats().launches
      recording:replay(2)
      assert.is_true(mk.stats().launches >= launches + 8)
    end)

    it("repeats a short one any number of times", function()
      local x, amount = mk.zeros(3), mk.scalar(1)
      local recording <close> = mk.record(add.launch, add, 3, x, amount)
      recording:replay(1003)
      amount:set(2)
      recording:replay(1003)
      assert.same({ 3009, 3009, 3009 }, x:totable())
    end)

    it("keeps laziness from showing", function()
      local x, y = mk.ones(4), mk.zeros(4)
      local before, unused = x * 10, x * 100
      local recording <close>, inside = mk.record(function()
        x:assign(x + 1)
        y:assign(y + before)
        return x * 2
      end)
      assert.equal(10, before[1])
      local between = x * 3
      x[2] = 5
      assert.equal(1, x[1])
      recording:replay(2)
      assert.same({ 3, 7, 3, 3 }, x:totable())
      assert.same({ 20, 100, 3, 6 }, { y[1], unused[1], between[2], inside[1] })
      x:assign(x * 0)
      recording:replay()
      assert.same({ 1, 2 }, { x[1], inside[1] })
    end)

    it("carries only writes in place from one replay to the next", function()
      local x = mk.ones(2)
      local recording <close> = mk.record(function() x = x + 1 end)
      recording:replay(3)
      assert.same({ 2, 2 }, x:totable())
    end)

    it("reads captured numbers, tables and scalars again, but not bare numbers or arrays", function()
      local x, other = mk.zeros(2), mk.zeros(2)
      local target, captured, bare, options, cell = x, 1, 10, { amounts = { 100, 200 } }, mk.scalar(1000)
      local kernel = mk.kernel(function(plain, given, scalar)
        local i = mk.global_id()
        target[i] = captured + plain + given.amounts[i] + scalar
      end)
      local recording <close> = mk.record(function() kernel:launch(2, bare, options, cell) end)
      kernel:launch(2, bare, options, cell)
      assert.same({ 1111, 1211 }, x:totable())
      captured, bare, target, options.amounts[2] = 2, 20, other, 300
      cell:set(2000)
      recording:replay()
      assert.same({ 2112, 2312 }, x:totable())
      captured = 2.5 -- another specialisation
      kernel:close()
      recording:replay()
      assert.same({ 2112.5, 2312.5 }, x:totable())
      assert.same({ 0, 0 }, other:totable())
    end)

    it("takes scalars in trees, expressions, maps, assignments and BLAS", function()
      local a, pair, p = A.symbol("a", "float64"), A.symbol("pair", "float64x2"), A.symbol("p", "float64*")
      local tree = A.kernel("store", { a, pair, p }, A.assign(p[0], a + pair.y))
      local s, n, shift, lanes, weights = mk.scalar(2.0), mk.scalar(2), 1.0, { 0, 10 }, { 1.0, 2.0 }
      local out, three = mk.zeros { 7, 2 }, mk.full(2, 3.0)
      local function work()
        tree:launch(1, s, lanes, out[1])
        out[2] = -s / 2 * three + s
        out[3] = three ^ n
        out[4] = mk.map(function(v, k) return v * k + shift + weights[math.floor(n) - 1] end, three, s)
        out[5]:assign(s)
        out[6][2] = n
        mk.blas.gemv(s, three:reshape { 2, 1 }, three[{ { 1, 1 } }], n - 2, out[7])
      end
      local recording <close> = mk.record(work)
      recording:replay()
      assert.same({ { 12, 0 }, { -1, -1 }, { 9, 9 }, { 8, 8 }, { 2, 2 }, { 0, 2 }, { 18, 18 } }, out:totable())
      s:set(4.0)
      n:set(3)
      shift, lanes[2], weights[2] = 5.0, 20, 7.0
      recording:replay()
      local expected = { { 24, 0 }, { -2, -2 }, { 27, 27 }, { 24, 24 }, { 4, 4 }, { 0, 3 }, { 54, 54 } }
      assert.same(expected, out:totable())
      out[7] = 18
      work()
      assert.same(expected, out:totable())
    end)

    it("reads the numbers of a folding function again", function()
      local least, others, s = 1.0, { 0.0, 2.0 }, mk.scalar(0.0)
      local function larger(a, b) return math.max(a, b, least, others[a > b and 1 or 2], s) end
      local m, out = mk.array { { 3.0, 1.0 }, { 0.0, 0.0 } }, mk.zeros(2)
      local recording <close> = mk.record(function() out:assign(mk.reduce(larger, 0, m, 2, { keep = false })) end)
      local function replayed()
        recording:replay()
        return out:totable()
      end
      assert.same({ 3, 2 }, replayed())
      least = 2.5
      assert.same({ 3, 2.5 }, replayed())
      others[2] = 4.0
      assert.same({ 4, 4 }, replayed())
      s:set(5.0)
      assert.same({ 5, 5 }, replayed())
    end)

    it("checks again when a scalar undoes a proof", function()
      local x, last = mk.zeros(4), mk.scalar(3)
      local poke = mk.kernel(function(y, k) y[k + mk.global_id()] = 1 end)
      local recording <close> = mk.record(function()
        poke:launch(1, x, last)
        add:launch(4, x, 1)
      end)
      recording:replay()
      mk.wait()
      last:set(4)
      for _ = 1, 2 do
        recording:replay()
        raises("record_spec.lua:%d+: kernel .*index 5 is out of range", mk.wait)
      end
      assert.same({ 3, 3, 3, 4 }, x:totable())
    end)

    it("draws afresh at each replay, unless given a seed", function()
      local sums, same = mk.zeros(64), mk.zeros(64)
      local recording <close>, last = mk.record(function()
        local drawn = mk.rand(64):eval()
        sums:assign(sums + drawn)
        same:assign(mk.rand(64, 7))
        return drawn
      end)
      recording:replay(2)
      assert.is_true(mk.abs(sums - 2 * last):min() > 0)
      assert.same(mk.rand(64, 7):totable(), same:totable())
    end)

    it("keeps its arrays alive until it is closed, and reuses its temporaries", function()
      collectgarbage()
      local bytes, out = mk.stats().bytes, mk.zeros(1000)
      local ones = mk.ones(1000)
      local recording = mk.record(function()
        for _ = 1, 50 do
          local doubled <close> = (ones * 2):eval()
          out:assign(out + doubled)
        end
      end)
      ones:close()
      mk.full(1000, 9):close()
      recording:replay()
      assert.equal(100, out[1000])
      assert.equal(3 * 8000, mk.stats().bytes - bytes)
      recording:close()
      assert.equal(8000, mk.stats().bytes - bytes)
      raises("the recording is closed", recording.replay, recording)
    end)

    it("holds other recordings, and copies between devices", function()
      local x, amount, far = mk.zeros(4), mk.scalar(1), mk.zeros({ 4, 2 }, "float64", "c")
      local inner <close> = mk.record(add.launch, add, 4, x, amount)
      local outer <close> = mk.record(function()
        inner:replay(2)
        far[{ {}, 2 }] = x
        x:assign(far[{ {}, 2 }]:to(device) * 2)
      end)
      outer:replay()
      amount:set(3)
      outer:replay()
      assert.same({ 20, { 0, 10 } }, { x[4], far[4]:totable() })
    end)

    it("refuses reads and waits, and loses nothing by it", function()
      local x = mk.ones(4)
      for _, deed in ipairs { x.totable, x.sum, tostring, mk.wait, function() return x[1] end, mk.event } do
        raises("while recording", mk.record, function()
          x:assign(x + 1)
          deed(deed ~= mk.event and x or nil)
        end)
      end
      raises("cannot read this scalar again", mk.record, mk.full, 2, mk.scalar(1))
      raises("mk.record takes a function", mk.record, x)
      raises("cannot be negative", mk.record(function() end).replay, mk.record(function() end), -1)
      assert.equal(4, x:sum())
    end)
  end)
end)

describe("a step", function()
  it("refuses an array that a finaliser closes while it is being kept", function()
    local output = support.run_lua(
      [[
      local add = mk.kernel(function(x, by) x[1] = x[1] + by end)
      for turn = 1, 20 do
        local x, by, count = mk.zeros(1), mk.scalar(1), 0
        local class = { __gc = function() count = count + 1 if count == 10 * turn + 1 then x:close() end end }
        local ok, message = pcall(mk.record, function()
          collectgarbage()
          collectgarbage("stop")
          for _ = 1, 10 * turn + 20 do setmetatable({}, class) end
          collectgarbage("incremental", 200, 100, 1) -- ten finalisers to each allocation
          repeat collectgarbage("step") until count > 0
          collectgarbage("restart")
          add:launch(1, x, by)
        end)
        io.write(ok and "." or message:match("closed") or message)
      end]],
      { MOONKERN_DEVICE = "c" }
    )
    assert.matches("^[closed]+%.+$", output)
  end)
end)

describe("a scalar", function()
  it("holds a number, and formulas follow it", function()
    local s = mk.scalar(2)
    local formula = -(s + 1) * s / 4
    s:set(3)
    assert.same({ 3, -3, "scalar(3)" }, { s:get(), formula:get(), tostring(s) })
    raises("a scalar holds a number", s.set, s, "3")
    raises("computed from others", formula.set, formula, 1)
    raises("200 parts at most", function()
      for _ = 1, 1000 do
        s = s + 1
      end
    end)
  end)
end)
