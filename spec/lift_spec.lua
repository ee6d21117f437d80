-- Lua kernels: launching, arrays, and the values that they read from outside.
local lifting = require "spec.lift_support"
local mk = require "moonkern"
local support = require "spec.support"

local compile, compiles, raises = lifting.compile, lifting.compiles, support.raises

local function counting(count, type_name) return mk.array(support.counting(count), type_name or "int64") end

local function blur(src, dst)
  local i, j = mk.global_id()
  local left, right = math.max(j - 1, 1), math.min(j + 1, #src[1])
  dst[i][j] = (src[i][left] + src[i][j] + src[i][right]) / 3
end

describe("mk.kernel", function()
  support.each_device(function()
    it("runs on any size and layout, with the last dimension fastest", function()
      local kernel <close> = mk.kernel(blur)
      local rows = { { 3, 6, 9, 0 }, { 0, 3, 0, 30 } }
      local src, dst = mk.array(rows, "float32"), mk.zeros({ 2, 4 }, "float32")
      kernel:launch(dst:shape(), src, dst)
      assert.same({ { 4, 6, 5, 3 }, { 1, 1, 11, 20 } }, dst:totable())
      kernel:launch({ 4, 2 }, src:transpose(), dst:transpose())
      assert.same({ { 2, 5, 6, 10 }, { 1, 4, 3, 20 } }, dst:totable())
    end)

    it("counts every kind of id from 1", function()
      local function weigh(a, b, c) return a * 100 + b * 10 + c end
      local kernel = mk.kernel(function(out)
        local i, j, k = mk.global_id()
        local row = out[i][j][k]
        row[1], row[2], row[3] = weigh(mk.local_id()), weigh(mk.group_id()), weigh(mk.num_groups())
        row[4], row[5] = weigh(mk.global_size()), mk.local_size(3) * 10 + mk.global_id(2)
      end)
      local out = mk.zeros({ 2, 3, 4, 5 }, "int32")
      kernel:launch({ global_size = { 2, 3, 4 }, local_size = { 1, 3, 2 } }, out)
      assert.same({ 131, 212, 212, 234, 23 }, out[2][3][3]:totable())
      assert.same({ 112, 111, 212, 234, 21 }, out[1][1][2]:totable())
      raises("3 dimensions.* 2", kernel.launch, kernel, { 2, 3 }, out)
    end)

    it("holds rows and whole arrays in variables", function()
      local grid, spare = mk.array({ { 1, 2, 3 }, { 9, 1, 1 }, { 4, 5, 6 } }, "int32"), mk.zeros({ 3, 3 }, "int32")
      local out = mk.zeros(3, "int64")
      mk.kernel(function()
        local best
        for _, row in ipairs(grid) do
          if not best or row[1] > best[1] then best = row end
        end
        for k, item in ipairs(best) do
          out[1] = out[1] + k * item
        end
        local from, to = grid, spare
        for _ = 1, grid[1][3] do
          to[1][1] = from[1][1] * 2
          from, to = to, from
        end
        out[2], out[3] = from[1][1], grid:size(2) * 10 + #grid:shape() + #best * 100
      end):launch(1)
      assert.same({ 14, 8, 332 }, out:totable())
    end)

    it("shares memory, and has atomics and sub-groups", function()
      local size = 8
      local kernel = mk.kernel(function(x, sums, counts, lanes)
        local i, here = mk.global_id(), mk.local_id()
        local tile, own = mk.shared(x:dtype(), size), mk.private("int32", 2, 3)
        tile[here], own[2][i % 3 + 1] = x[i], i
        local gap = size // 2
        while gap > 0 do
          mk.barrier()
          if here <= gap then tile[here] = tile[here] + tile[here + gap] end
          gap = gap // 2
        end
        if here == 1 then sums[mk.group_id()] = tile[1] end
        mk.atomic_add(counts, 1, own[2][1] + own[1][2])
        mk.atomic_max(counts, 2, mk.atomic_sub(counts, 3, 1) * 0 + i)
        lanes[i] = mk.sub_group_shuffle(i, 2) + mk.sub_group_reduce_add(1) * 100 - mk.sub_group_local_id() + here
      end)
      for _, each in ipairs { 8, 4 } do
        size = each
        local sums, counts, lanes = mk.zeros(16 // size, "float32"), mk.zeros(3, "int32"), mk.zeros(16, "int32")
        kernel:launch({ global_size = 16, local_size = size }, counting(16, "float32"), sums, counts, lanes)
        assert.same(size == 8 and { 36, 100 } or { 10, 26, 42, 58 }, sums:totable())
        assert.same({ 45, 16, -16 }, counts:totable())
        assert.equal(size * 100 + 16 - size + 2, lanes[16])
      end
    end)

    it("reads and writes struct elements", function()
      local inner = mk.struct { { "count", "int16" }, { "at", "float32x2" } }
      local body = mk.struct { { "mass", "float64" }, { "inner", inner }, { "marks", "int8[2]" } }
      local function new(k) return { mass = k, inner = { count = k, at = { k, -k } }, marks = { k, 0 } } end
      local moved, swapped = mk.array({ new(1), new(2) }, body), mk.array({ new(3), new(4), new(5) }, body)
      mk.kernel(function()
        local heaviest = moved[1]
        for _, b in ipairs(moved) do
          b.inner.at, b.marks[2] = b.inner.at * b.mass, b.marks[1] + #b.marks
          if b.mass > heaviest.mass then heaviest = b end
        end
        heaviest.inner.count = 70
        local third = swapped[3]
        third.mass = 0.5
        swapped[1], swapped[2] = swapped[2], swapped[1]
        swapped[#swapped].mass = third.mass + swapped[3].mass
        swapped[#swapped] = new(moved[2].marks[2] + 2)
        third.marks[1] = 99
        moved[1].mass = third.mass
      end):launch(1)
      assert.same({ mass = 2, inner = { count = 70, at = { 4, -4 } }, marks = { 2, 4 } }, moved[2])
      assert.equal(1, moved[1].mass)
      assert.same({ new(4), new(3), new(6) }, swapped:totable())
    end)

    it("copies structs from tables, and through private memory", function()
      local pair = mk.struct { { "weight", "float32" }, { "count", "int8" } }
      local out = mk.zeros(2, pair)
      mk.kernel(function(given)
        local own = mk.private(pair, 2)
        own[1] = given
        own[2] = own[1]
        own[2].count = own[2].count + 1
        out[1] = own[2]
        mk.atomic_add(out[2], "weight", own[1].count)
      end):launch(1, { weight = 1.5, count = 3 })
      assert.same({ { weight = 1.5, count = 4 }, { weight = 3, count = 0 } }, out:totable())
    end)

    it("stores what may be a struct or a table, and copies a struct by a cast", function()
      local pair = mk.struct { { "weight", "float32" }, { "count", "int8" } }
      local given, out = mk.array({ { 1, 2 }, { 3, 4 } }, pair), mk.zeros(2, pair)
      mk.kernel(function()
        local i = mk.global_id()
        local copy = mk.cast(given[i], pair)
        given[i].count = 0
        out[i] = i == 1 and copy or { weight = -copy.weight, count = copy.count }
      end):launch(2)
      assert.same({ { weight = 1, count = 2 }, { weight = -3, count = 4 } }, out:totable())
    end)

    it("reads numbers from outside at each launch, and compiles once", function()
      local globals, out = { offset = 0 }, mk.zeros(2, "float64")
      local make = compile(
        [[return function(scale)
            return function(out, options) out[mk.global_id()] = scale * options.inner[2] + offset + #options.inner end
          end]],
        globals
      )
      mk.kernel(make(0.5)):launch(2, out, { inner = { 0, 1 } })
      local function launch_again()
        for k = 1, 20 do
          globals.offset = k
          mk.kernel(make(k + 0.5)):launch(2, out, { inner = { 0, k, k } })
          assert.equal((k + 0.5) * k + k + 3, out[2])
          collectgarbage()
        end
      end
      assert.equal(0, compiles(launch_again))
    end)

    it("specialises on functions, strings, booleans and the kind of a number", function()
      local out, options = mk.zeros(1, "float64"), { apply = math.abs, type = "int8", halves = false }
      local kernel = mk.kernel(function(x, extra)
        local y = mk.cast(options.apply(x), options.type)
        out[1] = (options.halves and y // 2 or y) + (extra or 0)
      end)
      local function run(...)
        kernel:launch(1, ...)
        return out[1]
      end
      assert.equal(-56, run(-200))
      assert.equal(127, run(-200.0))
      options.apply = function(x) return x * 3 end
      assert.equal(30.5, run(10, 0.5))
      options.type, options.halves = "int32", true
      assert.equal(150, run(100))
      options = { apply = math.abs, type = "int8" }
      assert.equal(-56, run(-200))
    end)

    it("indexes tables from outside at run time", function()
      local ramp, filter = {}, { [-1] = { 1, 2 }, [0] = { 3, 4.5 }, { 5, 6 } }
      for k = 1, 1024 do
        ramp[k] = k * k
      end
      local balls = { { size = 2, at = { 1, 2 }, lit = true }, { size = 3, at = { 4, 8 }, lit = false } }
      local steps, out = { math.abs, function(x) return x * x end }, mk.zeros({ 3, 4 }, "float64")
      local kernel = mk.kernel(function()
        local i = mk.global_id()
        local row, chosen, x = out[i], nil, -i
        row[1], row[2] = ramp[#ramp + 1 - i], filter[i - 2][i % 2 + 1]
        for _, ball in ipairs(balls) do
          if ball.lit or ball.size == i then chosen = ball end
        end
        for k = 1, #steps do
          x = steps[k](x) + 1
        end
        row[3], row[4] = chosen and chosen.at[2] or -1, x
      end)
      kernel:launch(3)
      assert.same({ { 1024 ^ 2, 2, 2, 5 }, { 1023 ^ 2, 3, 2, 10 }, { 1022 ^ 2, 6, 8, 17 } }, out:totable())
      ramp[1024], filter[0][1], balls[1], balls[3] = nil, 7, balls[2], { size = 1, at = { 0, 9 }, lit = false }
      kernel:launch(3)
      assert.same({ { 1023 ^ 2, 2, 9, 5 }, { 1022 ^ 2, 7, -1, 10 }, { 1021 ^ 2, 6, 8, 17 } }, out:totable())
      balls = {}
      kernel:launch(3)
      assert.equal(-1, out[1][3])
      ramp[1024], ramp[1025] = 1, 1
      raises("'ramp%[%]' is indexed at run time, so it may hold 1024 numbers at most", kernel.launch, kernel, 3)
    end)

    it("picks functions, arrays and irregular rows from tables at run time", function()
      local shapes = {
        { kind = "square", area = function(self, k) return k * #self.kind_of end, kind_of = { 1, 2 } },
        { kind = "line", area = function() return 0 end },
      }
      local neighbours = { [0] = { 5 }, { 1, 2, 3 }, {} }
      local kernel = mk.kernel(function(state)
        local i = mk.global_id()
        local shape, sum, scratch = shapes[i % 2 + 1], 0
        for _, other in ipairs(neighbours[i - 1]) do
          sum = sum + other
        end
        if shape.kind == "line" then
          scratch = mk.private("int32", 2)
        else
          scratch = mk.private("int32", 3)
        end
        scratch[1] = shape:area(i) * 100 + sum * 10 + #scratch
        state.outputs[i > 1 and 2 or 1][i] = scratch[1]
      end)
      local first, rest = mk.zeros(4, "int32"), mk.zeros(4, "int64")
      kernel:launch(3, { outputs = { first, rest } })
      assert.same({ { 52, 0, 0, 0 }, { 0, 463, 2, 0 } }, { first:totable(), rest:totable() })
      kernel:launch(4, { outputs = { first, rest } })
      raises("index 3 is out of range for 'neighbours", mk.wait)
    end)

    it("takes more numbers than a device has parameters", function()
      local weights, out = {}, mk.zeros(3, "float64")
      for k = 1, 300 do
        weights[k] = k % 2 == 0 and k or k / 4
      end
      local function total(x)
        local inputs, sum = { x, x + 1, x + 2 }, 0
        for k, input in ipairs(inputs) do
          sum = sum + input * math.max(table.unpack(weights, k * 100 - 99, k * 100))
        end
        return sum
      end
      for _, type_name in ipairs { "float32", "float64" } do
        local kernel = mk.kernel(function(x) out[1] = total(x[1]) end)
        for _, largest in ipairs { 1000.5, 2000.25 } do
          weights[299] = largest
          kernel:launch(1, mk.ones(1, type_name))
          assert.equal(total(1), out[1])
        end
      end
    end)

    it("reports a fault with its file and line", function()
      local kernel = mk.kernel(compile [[
        local squares, rows = { 1, 4, 9 }, { {}, {} }
        local function need(condition) if not condition then error("need more", 2) end end
        return function(x, which, n)
          local t, found = { n, n }, n < 3 and n or nil
          if which == 1 then x[1][n] = 1 end
          if which == 2 then local _ = x[n] end
          if which == 3 then x[1][1] = squares[n] end
          if which == 4 then t[n] = t[1] end
          if which == 5 then x[1][1] = 1 // (n - 4) end
          if which == 6 then x[1][n / 8] = 1 end
          if which == 7 then x[1][1] = found + 1 end
          assert(which ~= 8, "100% unlucky")
          need(which ~= 9)
          if which == 10 and x[1][n] then x[1][1] = 1 end
          if which == 11 then local _ = rows[n] end
          local _ = which == 12 and x[n] or x[1]
          if which == 13 then x[1][1] = mk.vector("int32x2", 1)[x[1][1] + n] end
          assert(which ~= 14, n > 3 and 'large' or 'small')
          if which == 15 then error({ code = n }) end
          if which == 16 then x[1][1] = ({ [-2] = 5, [-1] = 6, [0] = 7 })[n - 7] end
          x[2][2] = t[2]
        end]])
      local x = mk.zeros({ 2, 2 }, "int32")
      for which, pattern in ipairs {
        "test:5:.*index 4.*2",
        "test:6:.*index 4.*2",
        "test:7:.*index 4.*3",
        "test:8:.*index 4.*2",
        "test:9:.*zero",
        "test:10:.*no integer representation",
        "test:11:.*arithmetic on a nil value",
        "test:12:.*100%% unlucky",
        "test:13:.*need more",
        "test:14:.*index 4.*2",
        "test:15:.*outside the table 'rows'",
        "test:16:.*index 4.*2",
        "test:17:.*outside 1..2",
        "test:18:.*large",
        "test:19:.*error %(with a table%)",
        "test:20:.*index %-3.*extent 3, counted from %-2",
      } do
        kernel:launch(1, x, which, 4)
        raises(pattern, mk.wait)
      end
      assert.same({ { 0, 0 }, { 0, 0 } }, x:totable())
      kernel:launch(1, x, 0, 4)
      assert.equal(4, x[2][2])
    end)

    it("takes a spec's own assert and error for Lua's", function()
      local kernel = mk.kernel(function(x, n)
        x[1] = assert(n ~= 0 and n, "no count")
        if n < 0 then error("negative count") end
      end)
      local x = mk.zeros(1, "int32")
      for _, run in ipairs { kernel.launch, kernel.interpret } do
        local function attempt(n)
          run(kernel, 1, x, n)
          return x[1]
        end
        assert.equal(3, attempt(3))
        raises("lift_spec.lua:%d+: .*no count", attempt, 0)
        raises("lift_spec.lua:%d+: .*negative count", attempt, -1)
      end
    end)

    it("tells tables and functions from outside apart, at each launch", function()
      local out, round, square = mk.zeros(1, "int32"), {}, {}
      local function same(x) return x end
      local kernel = mk.kernel(function(shape, f) out[1] = (shape == round and 10 or 0) + (f == same and 1 or 0) end)
      local cases = { { 0, square, compile }, { 10, round, compile }, { 1, square, same }, { 0, {}, compile } }
      for _, case in ipairs(cases) do
        kernel:launch(1, case[2], case[3])
        assert.equal(case[1], out[1])
      end
    end)

    it("follows a table with gaps as its keys change", function()
      local out, primes = mk.zeros(6, "int32"), { [2] = 1, [3] = 2 }
      local kernel = mk.kernel(function() out[mk.global_id()] = primes[mk.global_id()] or 0 end)
      kernel:launch(6)
      assert.same({ 0, 1, 2, 0, 0, 0 }, out:totable())
      primes[5] = 3
      kernel:launch(6)
      assert.same({ 0, 1, 2, 0, 3, 0 }, out:totable())
      primes = { 7, 8 }
      kernel:launch(6)
      assert.same({ 7, 8, 0, 0, 0, 0 }, out:totable())
    end)

    it("compiles once for a changing number that picks from a table", function()
      local buffers, vowels = { mk.zeros(2, "int32"), mk.ones(2, "int32") }, { [65] = true, [69] = true, [117] = true }
      local kernel = mk.kernel(function(step)
        buffers[step % 2 + 1][1] = buffers[(step + 1) % 2 + 1][1] + (vowels[step] and 100 or 1)
        for k = 1, step do
          buffers[k % 2 + 1][2] = k
        end
      end)
      kernel:launch(1, 0)
      local function run()
        for step = 1, 121 do
          kernel:launch(1, step)
        end
      end
      assert.equal(0, compiles(run))
      assert.same({ 1 + 119 + 300, 121 }, buffers[2]:totable())
    end)

    it("indexes long tables of complex numbers, vectors and records with optional fields", function()
      local entries, out = {}, mk.zeros(100, "complex64")
      for k = 1, 100 do
        entries[k] = { turn = mk.complex(k, 0.5), pair = mk.vector("float32x2", 1, k), bonus = k % 2 == 0 and k or nil }
      end
      local kernel = mk.kernel(function()
        local entry = entries[mk.global_id()]
        out[mk.global_id()] = entry.turn * entry.pair.y + (entry.bonus or 0)
      end)
      kernel:launch(100)
      assert.same({ { 99 * 99, 49.5 }, { 10100, 50 } }, { table.unpack(out:totable(), 99, 100) })
      assert.is_nil(kernel:source("opencl"):find("double"))
    end)

    it("indexes lists of different lengths, as they change", function()
      local neighbours, out = {}, mk.zeros(100, "int32")
      local function total(i)
        local sum = #neighbours[i] * 1000 + (neighbours[i][i % 7] or 0)
        for _, other in ipairs(neighbours[i]) do
          sum = sum + other
        end
        return sum
      end
      local kernel = mk.kernel(function() out[mk.global_id()] = total(mk.global_id()) end)
      for _, longest in ipairs { 3, 9, 1, 4 } do
        local expected = {}
        for i = 1, #out do
          neighbours[i] = { table.unpack({ i, 2, 3, 5, 7, 11, 13, 17, 19 }, 1, i % (longest + 1)) }
          expected[i] = total(i)
        end
        kernel:launch(#out)
        assert.same(expected, out:totable())
      end
    end)

    it("reads tables at any position that they have, and gives nil where that is tested", function()
      local costs, set, rows = { 10, 20, 30 }, { [-2] = true, [5] = true }, { { 1, 2 }, { 3, 4 } }
      local sparse, irregular = { { [-1] = 1, [3] = 2 }, { [-1] = 3, 4, [3] = 5 } }, { [2] = { 6 }, [5] = { 7, 8 } }
      local gapped, empty, long = { 1, 2, nil, 4 }, {}, counting(70, "int32"):totable()
      local defaults = { __index = { size = 9 } }
      lifting.compare({
        function(a, b) return costs[a] or costs[b] or 0 end,
        function(a, b) return set[a] and not set[b] end,
        function(a) return costs[a] == nil end,
        function(a, b) return irregular[a] and irregular[a][b] or empty[a] and empty[a].size or -1 end,
        function(a, b) return set[a] == true or costs[a] == 10 * b end,
        function(a) return type(costs[a]) == "number" end,
        function(a, b) return rows[a] and rows[a][b] end,
        function(a, b)
          local cost = costs[a]
          if cost then return cost + b end
        end,
        function(a, b) return ({ [0] = 5, 6, 7 })[a % 3] + ({ [-1] = a, [0] = b })[b % 2 - 1] end,
        function(a, b)
          local cost
          if b > 0 then cost = costs[a] end
          return cost or 0
        end,
        function(a, b) return ({ [2] = b, [5] = 1 })[a] or -1 end,
        function(a, b)
          local lists = { { 1 }, { 2 } }
          local list = lists[a]
          if list then list[1] = b end
          return lists[1][1] + lists[2][1]
        end,
        function(a, b)
          local box = setmetatable({}, defaults)
          if a > 0 then box.size = b end
          return box.size
        end,
        function(a, b) return sparse[a % 2 + 1][b] or (irregular[a] and irregular[a][1]) end,
        function(a)
          for _, item in ipairs(gapped) do
            a = a + item
          end
          return a
        end,
        function(a)
          for _, item in ipairs { table.unpack(long, 1, 70) } do
            a = a + item
          end
          return a
        end,
        function(a, b) return mk.vector("int32x4", a, b, 3, 4)[a % 4 + 1.0] end,
        function(a, b)
          for k, lane in ipairs(mk.vector("int32x3", a, b, 3)) do
            a = a + k * lane
          end
          return a
        end,
        function(a, b)
          local packed = table.pack(a, nil, b)
          return packed.n + packed[3]
        end,
      })
    end)

    it("leaves the checks out when told to", function()
      local out = mk.zeros(1, "int32")
      local fn = compile "return function(out, n) out[1] = assert(n > 0) and n end"
      mk.kernel(fn, { checked = false }):launch(1, out, -5)
      assert.equal(-5, out[1])
    end)

    it("prints as Lua does", function()
      local script = [[
        local function show(n, x)
          print("n%d", n, x, x * 2, n > 2, nil, n > 5 and n, 2 ^ 70 * x, -1 / (x - x))
          print()
          print(mk.complex(x, 2), mk.vector("int32x2", n, 7))
        end
        show(3, 1.5) io.flush()
        mk.kernel(show):launch(1, 3, 1.5) mk.wait()]]
      local output = support.run_lua(script, { MOONKERN_DEVICE = mk.device():selector() })
      local expected = "n%d\t3\t1.5\t3.0\ttrue\tnil\tfalse\t1.7708874310761e+21\t-inf\n\n(1.5, 2.0)\tint32x2(3, 7)\n"
      assert.equal(expected:rep(2), output)
    end)

    it("frees its tables when closed, and then refuses to run", function()
      local out, items = mk.zeros(2, "int64"), { 5, 6 }
      collectgarbage()
      collectgarbage()
      local before = mk.stats().bytes
      local kernel = mk.kernel(function() out[mk.global_id()] = items[mk.global_id()] end, { name = "copy_items" })
      kernel:launch(2)
      kernel:close()
      kernel:close()
      assert.same(items, out:totable())
      assert.equal(before, mk.stats().bytes)
      assert.equal("Lua kernel 'copy_items' (closed)", tostring(kernel))
      raises("kernel 'copy_items' is closed", kernel.launch, kernel, 2)
    end)

    it("launches again without allocating", function()
      local x, taps = counting(4, "float32"), { 0.5, 0.25, 1, 2 }
      local kernel = mk.kernel(function(y, a) y[mk.global_id()] = math.sqrt(y[mk.global_id()]) * (a / 2) * taps[2] end)
      kernel:launch(4, x, 1.5)
      collectgarbage("stop")
      local before = collectgarbage("count")
      for _ = 1, 50 do
        kernel:launch(4, x, 1.5)
      end
      local after = collectgarbage("count")
      collectgarbage("restart")
      assert.equal(before, after)
    end)

    it("gives a tree that can be launched by itself", function()
      local x = counting(3, "float32")
      local kernel = mk.kernel(function(a, y) y[mk.global_id()] = a * y[mk.global_id()] end)
      kernel:ast(0.5, x):launch(3, 0.5, x)
      assert.same({ 0.5, 1, 1.5 }, x:totable())
    end)
  end)

  it("prints source with the user's names and structure", function()
    local x = mk.zeros({ 2, 2 }, "float32")
    local kernel = mk.kernel(function(grid, limit)
      local i, total = mk.global_id(), 0
      for column = 1, grid:size(2) do
        if grid[i][column] < 0 then goto continue end
        total = total + (column > 1 and grid[i][column] or 0.5)
        ::continue::
      end
      while total > limit and i > 1 do
        total = total / 2
      end
      grid[i][1] = total
    end, { name = "shrink" })
    for _, dialect in ipairs { "opencl", "cuda", "c" } do
      local text = kernel:source(dialect, x, 1.5)
      for _, part in ipairs { "shrink", "float limit", "float total", "column", "while %(limit < total && i > 1%)" } do
        assert.matches(part, text)
      end
      assert.is_nil(text:find("goto"))
    end
  end)

  it("prints a kernel that passes on every id, with no space to count them", function()
    local function clear(x, i, j) x[i][j] = 0 end
    local kernel = mk.kernel(function(x) clear(x, mk.global_id()) end)
    assert.matches("get_global_id%(1%)", kernel:source("opencl", mk.zeros({ 2, 2 })))
  end)

  it("checks for nil only where it may be there", function()
    local function checks(body)
      local text = "return function(x) local best; for _, v in ipairs(x) do %s end end"
      local tree = mk.kernel(compile(text:format(body))):ast(mk.zeros(1))
      return tostring(tree):find("assert%(") ~= nil
    end
    assert.is_false(checks "if not best or v > best then best = v end")
    assert.is_false(checks "if best and v > 0 then x[1] = best + 1 end best = v")
    assert.is_true(checks "if best then best = v > 0 and v or nil; x[1] = best end best = best or v")
    assert.is_true(checks "if best then for k = 1, 2 do x[k] = best; best = nil end end best = best or v")
  end)

  it("interprets the same function in Lua", function()
    local src = mk.array({ { 3, 6, 9, 0 }, { 0, 3, 0, 30 } }, "float32")
    local dst = mk.zeros({ 2, 4 }, "float32")
    mk.kernel(blur):interpret(dst:shape(), src, dst)
    assert.same({ { 4, 6, 5, 3 }, { 1, 1, 11, 20 } }, dst:totable())
  end)

  it("survives a metamethod that fails, or closes what is in use", function()
    local out, closes = mk.zeros(1, "int64"), false
    local kernel
    local settings = setmetatable({}, {
      __index = function(_, key)
        if key == "missing" then error("no such setting") end
        if closes then
          kernel:close()
          out:close()
          collectgarbage()
        end
        return 3
      end,
    })
    raises("reading 'settings.missing' failed: .*no such setting", function()
      mk.kernel(function(y) y[1] = settings.missing end):launch(1, out)
    end)
    kernel = mk.kernel(function(y) y[1] = settings.size end)
    kernel:launch(1, out)
    assert.equal(3, out[1])
    closes = true
    raises("closed", kernel.launch, kernel, 1, out)
  end)
end)
