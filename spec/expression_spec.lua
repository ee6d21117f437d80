local mk = require "moonkern"
local support = require "spec.support"

local raises, list = support.raises, support.list

local function counted(key, action)
  local before = mk.stats()[key]
  action()
  return mk.stats()[key] - before
end

local function wave(rows, columns, type)
  return mk.array(
    list(rows, function(i)
      return list(columns, function(j) return (i * 7 + j * 13) % 11 - 5 end)
    end),
    type or "float32"
  )
end

support.each_device(function()
  describe("an expression", function()
    it("is one kernel, which new sizes and values do not compile again", function()
      local function step(n, a)
        local x, y = mk.full(n, 3, "float32"), mk.full(n, 1, "float32")
        assert.equal(1, counted("launches", function() y:assign(a * x + 3 * y * x) end))
        assert.same({ 3 * a + 9, 3 * a + 9 }, { y[1], y[n] })
      end
      step(10, 2)
      assert.equal(
        0,
        counted("compiles", function()
          for _, n in ipairs { 1, 2, 7, 1000, 4099, 300001 } do
            step(n, n / 2)
          end
        end)
      )
    end)

    it("rounds each operation, so fusing changes no value", function()
      local x = mk.full(9, 1 + 2 ^ -12, "float32")
      assert.equal(2 ^ -11, (x * x - 1)[9])
    end)

    it("reads transposed, reversed and offset views, and writes to one", function()
      for _, n in ipairs { 5, 300 } do
        local x, y, out = wave(n, n + 3), wave(n + 3, n), mk.zeros({ n + 2, n + 5 }, "float32")
        out[{ { 2, -2 }, { 2, -2 } }] = x[{ {}, { -1, 1, -1 } }] - 2 * y:transpose()
        local xs, ys = x:totable(), y:totable()
        assert.same(
          list(n + 2, function(i)
            return list(n + 5, function(j)
              local is_inside = i > 1 and i < n + 2 and j > 1 and j < n + 5
              return is_inside and xs[i - 1][n + 5 - j] - 2 * ys[j - 1][i - 1] or 0
            end)
          end),
          out:totable()
        )
      end
    end)

    it("writes long rows that start inside a sector", function()
      local x, out = wave(3, 4101), mk.zeros({ 3, 4103 }, "float32")
      out[{ {}, { 2, -2 } }] = x + 10
      local xs = x:totable()
      assert.same(
        list(3, function(i)
          return list(4103, function(j) return xs[i][j - 1] and xs[i][j - 1] + 10 or 0 end)
        end),
        out:totable()
      )
    end)

    it("splits a tree that reads more arrays than the parameters hold", function()
      local names, arrays = {}, {}
      for k = 1, 150 do
        names[k], arrays[k] = ("a[%d]"):format(k), mk.full(3, k, "int32")
      end
      local sum = load("local a = ... return " .. table.concat(names, " + "))(arrays)
      assert.matches("kernel 2", sum:explain())
      assert.same({ 11325, 11325, 11325 }, sum:totable())
    end)

    it("has one value wherever it is computed", function()
      local e = mk.exp(mk.rand({ 100, 13 }, 1, "float32"):eval())
      assert.equal(100, e:eq(e:max(2)):any(2):sum())
    end)

    it("reduces along and across many short rows", function()
      local x = (mk.range(0, 3 * 70001 - 1) % 7):astype("float16"):eval():reshape { 70001, 3 }
      local columns, rows = { 0, 0, 0 }, x:sum(2):totable()
      for k = 0, 3 * 70001 - 1 do
        columns[k % 3 + 1], rows[k // 3 + 1][1] = columns[k % 3 + 1] + k % 7, rows[k // 3 + 1][1] - k % 7
      end
      assert.same({ columns }, x:astype("float32"):sum(1):totable())
      assert.is_false(mk.array(rows):any())
    end)

    it("runs along the long dimension of many short rows, and of their transpose", function()
      local rows, weights = 23003, { 2, -3, 5 }
      local x = (mk.range(0, 3 * rows - 1) % 101):astype("int32"):eval():reshape { rows, 3 }
      local expected = list(3 * rows, function(k) return (k - 1) % 101 * weights[(k - 1) % 3 + 1] end)
      local scaled = (x * mk.array(weights, "int32")):eval()
      assert.same(expected, scaled:reshape(3 * rows):totable())
      local planes = scaled:transpose():copy():reshape(3 * rows):totable()
      assert.same(list(3 * rows, function(k) return expected[(k - 1) % rows * 3 + (k - 1) // rows + 1] end), planes)
    end)

    it("reads a long array backwards and by twos, up to its ends", function()
      local n = 66001
      local x = mk.range(2 * n - 1):astype("int32"):eval()
      local sums = x[{ { 1, -1, 2 } }] + 3 * x[{ { n, 1, -1 } }]
      assert.same(list(n, function(k) return 2 * k - 1 + 3 * (n + 1 - k) end), sums:totable())
    end)

    it("divides int64 and uint32 exactly, however many bits they have", function()
      local values = { 0, 1, -1, 7, -7, (1 << 32) - 1, (1 << 52) - 1, -(1 << 52), (1 << 53) + 1, math.mininteger, 3 }
      for type, mask in pairs { int64 = -1, uint32 = 0xffffffff } do
        local a = list(#values * #values * 8, function(k) return values[(k - 1) // 8 % #values + 1] & mask end)
        local b = list(#a, function(k) return values[(k - 1) // 8 // #values + 1] & mask end)
        local x, y, quotients, rests = mk.array(a, type), mk.array(b, type), mk.empty(#a, type), mk.empty(#a, type)
        mk.fuse({ quotients, x // y }, { rests, x % y })
        assert.same(list(#a, function(k) return b[k] == 0 and 0 or a[k] // b[k] end), quotients:totable())
        assert.same(list(#a, function(k) return b[k] == 0 and 0 or a[k] % b[k] end), rests:totable())
      end
    end)

    it("raises to 0.5, -1 and 2.0 as Lua does, with the kernel of any other exponent", function()
      local values = { 0.0, -0.0, 4, -4, 0.25, math.huge, -math.huge, 0 / 0, 16 }
      local x = mk.array(values)
      local function text(number) return number ~= number and "nan" or ("%.13g"):format(number) end
      local function check(exponent)
        for k, got in ipairs((x ^ exponent):totable()) do
          assert.equal(text(values[k] ^ exponent), text(got))
        end
      end
      check(1.5)
      assert.equal(
        0,
        counted("compiles", function()
          check(0.5)
          check(-1)
          check(2.0)
        end)
      )
    end)

    it("fills a long array with an element of sixteen bytes", function()
      local x = mk.full(100003, { 1, 2 }, "complex128")
      assert.is_true(x:tobytes() == ("dd"):pack(1, 2):rep(#x))
    end)

    it("shares one pass between assignments given together", function()
      local a, b, sums = wave(4, 6), mk.ones({ 4, 6 }, "float32"), mk.zeros({ 4, 1 }, "float32")
      local old = a:totable()
      assert.equal(1, counted("launches", function() mk.fuse({ a, b }, { b, a + b }, { sums, a:sum(2) }) end))
      assert.same(
        { 1, old[2][3] + 1, old[4][1] + old[4][2] + old[4][3] + old[4][4] + old[4][5] + old[4][6] },
        { a[2][3], b[2][3], sums[4][1] }
      )
    end)

    it("maps a function with what it reads from outside as it was then", function()
      local weights, table_of, gain = mk.array { 10, 20, 30 }, { 1, 2, 3 }, 2
      local e = mk.map(function(k, extra) return weights[k] * gain + table_of[k] + extra end, mk.array { 3, 1, 2 }, 100)
      weights:assign(0)
      table_of[1], gain = 0, 0
      assert.same({ 163, 121, 142 }, e:totable())
      raises("index 4 is out of range", function()
        return mk.map(function(k) return weights[k] end, mk.array { 4 })[1]
      end)
    end)

    it("draws the host's random numbers", function()
      assert.same(list(5, function(i) return mk.random.uniform(7, i) end), mk.rand(5, 7):totable())
      assert.same(list(50, function(i) return mk.random.normal(7, i) end), mk.randn(50, 7):totable())
      assert.equal(mk.randn(999, 7, "float32", "c"):tobytes(), mk.randn(999, 7, "float32"):tobytes())
    end)
  end)

  describe("a reduction", function()
    it("sums float32 to a few ulp along any dimension, the same each time", function()
      local tenth = string.unpack("f", ("f"):pack(0.1))
      local x = mk.full({ 6000001, 3 }, 0.1, "float32")
      local total = x:sum()
      assert.near(x:size() * tenth, total, x:size() * tenth * 4e-7)
      assert.equal(total, x:sum())
      for _, sum in ipairs(x:sum(1):totable()[1]) do
        assert.near(#x * tenth, sum, #x * tenth * 4e-7)
      end
      assert.same({ math.huge, 0 }, { mk.array({ 1, math.huge, 1 }, "float32"):sum(), mk.zeros(0, "float32"):sum() })
    end)

    it("runs softmax as one kernel, on short rows and long ones", function()
      local function check(rows, columns)
        local x = wave(rows, columns)
        local e = mk.exp(x - x:max(2))
        local launches = counted("launches", function() x:assign(e / e:sum(2)) end)
        local row, total = wave(rows, columns):totable()[rows], 0
        for _, value in ipairs(row) do
          total = total + math.exp(value)
        end
        assert.near(1, x[rows][columns] * total / math.exp(row[columns]), 2e-6)
        return launches
      end
      assert.equal(1, check(3, 5))
      assert.equal(
        0,
        counted("compiles", function()
          assert.equal(1, check(70, 1031))
          assert.equal(1, check(2, 4096))
        end)
      )
      check(1, 200003)
    end)

    it("lets NaN win, and then the first", function()
      local x = mk.full(300000, 1, "float32")
      x[200001], x[250000] = 2, 2
      assert.same({ 200001, 2 }, { x:argmax(), x:max() })
      x[299999], x[300000] = 0 / 0, 0 / 0
      assert.equal(299999, x:argmax())
      assert.is_true(mk.isnan(x:max()))
    end)

    it("takes a norm without overflow or underflow", function()
      for _, scale in ipairs { 1, 1e300, 1e-300 } do
        assert.near(1, mk.array({ 3 * scale, 4 * scale }):norm() / (5 * scale), 1e-15)
      end
    end)

    it("finds the first extreme of a long line, wherever it lies and whichever way the line runs", function()
      local random, length = support.random(3), 5 * 1024 + 77
      local function first_of_highest(items)
        local best = 1
        for i, item in ipairs(items) do
          if item ~= item then return i end
          if item > items[best] then best = i end
        end
        return best
      end
      for _, type in ipairs { "uint8", "float64" } do
        for round = 1, 12 do
          local items = list(length, function() return random(100) end)
          for _ = 1, round % 4 do
            local place = round > 8 and 1024 * random(5) + random(2) - 1 or random(length)
            items[place] = type == "float64" and round % 3 == 0 and 0 / 0 or 101
          end
          local x = mk.array(items, type)
          assert.equal(first_of_highest(items), x:argmax())
          assert.equal(first_of_highest(items), (200 - x):argmin())
          local highest = items[first_of_highest(items)]
          assert.is_true(x:max() == highest or mk.isnan(highest) and mk.isnan(x:max()))
          local backwards = x[{ { -1, 1, -1 } }]
          assert.equal(first_of_highest(backwards:totable()), backwards:argmax())
        end
      end
    end)

    it("sums long lines of short integers at the ends of their range", function()
      local ends = { int8 = { -128, 127 }, uint8 = { 0, 255 }, int16 = { -32768, 32767 }, uint16 = { 0, 65535 } }
      for _, n in ipairs { 1023, 1024, 5000, 300001 } do
        for type, values in pairs(ends) do
          for _, value in ipairs(values) do
            local x = mk.full({ 2, n }, value, type)
            x[2][n // 2] = 5
            assert.same({ { value * n }, { value * (n - 1) + 5 } }, x:sum(2):totable())
            assert.equal(2 * n - 1, x:ne(5):sum())
          end
        end
      end
    end)

    it("takes the norm of a long line whose scale changes along it", function()
      local halves = { { 1, 1 }, { 1, 1e300 }, { 1e-300, 1e-300 }, { 1e-170, 1e-140 }, { 0, 3 }, { 1e144, 1 } }
      for _, scales in ipairs(halves) do
        local x, largest = mk.full(5000, scales[1]), math.max(scales[1], scales[2])
        x[{ { 2501, 5000 } }]:assign(scales[2])
        local expected = 50 * largest * math.sqrt((scales[1] / largest) ^ 2 + (scales[2] / largest) ^ 2)
        assert.near(1, x:norm() / expected, 1e-15)
        assert.near(1, mk.complex(x, x):norm() / expected / math.sqrt(2), 1e-15)
      end
    end)

    it("computes a function of each element whatever its neighbours are", function()
      local random, odd = support.random(5), { 0, 1, -1, 2, -3, 4, 171, 0.5, 1e-3, 2 ^ 23, 1e9, -1e30, 1 / 0, 0 / 0 }
      local function draw() return random(2) == 1 and odd[random(#odd)] or (random(2001) - 1001) * 10.0 ^ -random(9) end
      local functions = { sin = math.sin, cos = math.cos, tan = math.tan, exp = math.exp, fmod = math.fmod }
      function functions.pow(x, y) return x ^ y end
      for type, tolerance in pairs { float32 = 1e-5, float64 = 1e-13 } do
        local x, y = mk.array(list(2000, draw), type), mk.array(list(2000, draw), type)
        local xs, ys = x:totable(), y:totable()
        for name, reference in pairs(functions) do
          local result = name == "pow" and x ^ y or name == "fmod" and mk.fmod(x, y) or mk[name](x)
          local expected = mk.array(list(#xs, function(i) return reference(xs[i], ys[i]) end), type):totable()
          for i, got in ipairs(result:totable()) do
            local is_close = math.abs(got - expected[i]) <= tolerance * math.abs(expected[i]) + 1e-37
            local agrees = is_close or got == expected[i] or got ~= got and expected[i] ~= expected[i]
            assert(agrees, ("%s(%s, %s) in %s is %s"):format(name, xs[i], ys[i], type, got))
          end
        end
      end
    end)

    it("folds in order, and uses the initial value once", function()
      local function compose(f, g) return mk.vector("int64x2", f.x * g.x, f.y * g.x + g.y) end
      local maps, expected = list(70001, function(k) return { 2 * k + 1, k } end), mk.vector("int64x2", 3, 4)
      for _, map in ipairs(maps) do
        expected = compose(expected, mk.vector("int64x2", table.unpack(map)))
      end
      assert.same({ expected.x, expected.y }, mk.reduce(compose, { 3, 4 }, mk.array(maps, "int64x2")))
    end)
  end)
end)

describe("expressions", function()
  local previous
  setup(function() previous = mk.use("c") end)
  teardown(function() mk.use(previous or mk.device()) end)

  it("raise where they are written, naming both shapes", function()
    local x, y = mk.zeros { 2, 3 }, mk.zeros { 4, 3 }
    local line = debug.getinfo(1, "l").currentline + 1
    raises(":" .. line .. ": %+: the shapes 2x3 and 4x3 do not broadcast", function() return x + y end)
    raises("cannot assign 4x3 elements to a view of 2x3", x.assign, x, y * 2)
  end)

  it("refuse what would lose a value or mislead", function()
    local bytes = mk.zeros(2, "int8")
    raises("300 is not a value of the array's type, int8", function() return bytes + 300 end)
    raises("float64 to one of int8: convert it with astype", bytes.assign, bytes, bytes / 2)
    raises("negative exponent", function() return bytes ^ -1 end)
    raises("write x:lt%(y%)", function() return bytes < 1 end)
    raises("the mask must be an array", mk.where, bytes == 0, bytes, 1)
    raises("mk.array makes an array of a list", function() return bytes + { 1, 2 } end)
    raises("expected integers or bools, got float64", function() return ~mk.zeros(1) end)
    raises("mask must be an array of bools, such as x:lt%(y%), got float64", mk.where, mk.zeros(2), 1, 0)
    raises("pass expressions one by one", mk.fuse, { bytes + 1, bytes * 2 })
    raises("260 is not a value of uint8", mk.range, 250, 260, "uint8")
    raises("in one list", bytes.reshape, bytes, 2, 1)
    raises("mk.maximum take two arrays", mk.max, bytes, bytes)
    raises("real, imag or abs", mk.zeros(1, "complex64").astype, mk.zeros(1, "complex64"), "float32")
    raises("max of no elements", mk.max, mk.zeros { 2, 0 }, 2)
    raises("the dimension 2 is outside 1..1", bytes.sum, bytes, 2)
    raises("cannot store to 'bytes'", mk.map, function(v)
      bytes[1] = v
      return v
    end, bytes)
    raises("sees only its elements", mk.map, function(v) return v + mk.global_id(1) end, bytes)
    raises("it returns a nil value", mk.map, function(_) end, bytes)
    bytes:close()
    raises("closed", function() return bytes + 1 end)
  end)

  it("keep a reduction's name from hiding a function that OpenCL code calls", function()
    local x, y = mk.full(16, 4.0), mk.zeros({ 16, 3 }, "uint64")
    y[{ {}, 2 }]:assign(mk.sqrt(x / x:any(1)):astype "uint64")
    assert.equal(32, y:sum())
  end)

  it("divide by a uint64 of 2^63 or more", function()
    local u = mk.array({ -1, 1 << 62 }, "uint64")
    assert.same({ 1, 0.25 }, (u / u:max()):totable())
  end)

  it("wrap the negative of the least int16", function()
    local x, y = mk.array({ -32768, 5 }, "int16"), mk.array({ -32768, -5 }, "int16")
    assert.is_true((-x):eq(y):all())
    assert.is_true(x:abs():le(5):all())
    assert.is_true(mk.map(function(a, b) return mk.cast(-a, "int16") == b end, x, y):all())
  end)

  it("take a complex number or a vector on either side", function()
    assert.same({ { -2, 4 } }, (mk.complex(0, 2) * mk.array({ { 2, 1 } }, "complex64")):totable())
    assert.same({ { 0, 1 } }, (mk.vector("int32x2", 1, 2) - mk.ones(1, "int32x2")):totable())
  end)

  it(
    "shift by a uint64 count of 2^63 or more to 0",
    function() assert.same({ 0 }, (mk.array({ 1 }, "uint64") >> mk.array({ -1 }, "uint64")):totable()) end
  )

  it("serve wherever an array does, and become one when written", function()
    local x = mk.array { 1, 2, 3 }
    local e = x * 2
    local later = e + 1
    e[2] = 0
    assert.same({ { 2, 0, 6 }, { 3, 5, 7 }, { 1, 2, 3 } }, { e:totable(), later:totable(), x:totable() })
    mk.kernel(function(from, to) to[mk.global_id()] = from[mk.global_id()] end):launch(3, x + 1, x)
    assert.same({ 2, 3, 4 }, x:totable())
  end)

  it("list and print their kernels without running any", function()
    local x = mk.ones({ 4, 6 }, "float32")
    local e = (x * x + x):sum(1) / x:sum(2):max(1)
    assert.equal(
      0,
      counted("launches", function()
        assert.matches(
          "kernel 1: over 4x6, computes sum, reads 1 array.*kernel 3: over 4x6, computes %* %+ sum /",
          e:explain()
        )
        assert.matches("%(const float %*x1, float %*out1, geometry g%)", (x * x + x):source("cuda"))
        assert.matches("__kernel void fused_sum", e:source("opencl"))
      end)
    )
    assert.near(4 / 3, e[1][6], 1e-6)
  end)

  it("generate ranges, grids, identities and outer products", function()
    assert.same(
      { { 1, 2, 3 }, { 5, 3, 1 }, {} },
      { mk.range(3):totable(), mk.range(5, 0, -2):totable(), mk.range(0):totable() }
    )
    assert.equal(4, #mk.range(0, 0.3, 0.1))
    assert.equal("float32", mk.range(2, 4, "float32"):dtype())
    assert.same(
      { { 0.1, 0.7 }, { 2 } },
      { mk.linspace(0.1, 0.7, 7)[{ { 1, 7, 6 } }]:totable(), mk.linspace(2, 3, 1):totable() }
    )
    assert.same({ { 1, 0, 0 }, { 0, 1, 0 } }, mk.eye(2, 3):totable())
    assert.same({ { 1, 2, 3 }, { 2, 4, 6 } }, mk.outer(mk.range(2), mk.range(3)):totable())
    assert.equal(14, mk.dot(mk.range(3), mk.range(3)))
    raises("too many elements", mk.range, math.mininteger, math.maxinteger)
    raises("step cannot be 0", mk.range, 1, 2, 0)
    assert.is_not.same(mk.rand(2):totable(), mk.rand(2):totable())
  end)

  it("count positions past 2^31", function() assert.equal((1 << 31) + 5, mk.range((1 << 31) + 5):max()) end)

  it("store through a mask", function()
    local x = mk.array { { 1, -2 }, { -3, 4 } }
    x[x:lt(0)] = 0
    assert.same({ { 1, 0 }, { 0, 4 } }, x:totable())
    x[x:gt(0)] = mk.array { 7, 8 }
    x[mk.array { false, true }] = 5
    assert.same({ { 7, 0 }, { 5, 5 } }, x:totable())
  end)

  it("share minimum and maximum with kernels and with numbers", function()
    local function relu(v) return mk.maximum(0, v) end
    local x = mk.array { -1, 2, 0 / 0 }
    for _, result in ipairs { relu(x):totable(), mk.map(relu, x):totable(), { relu(-1), relu(2), relu(0 / 0) } } do
      assert.same({ 0, 2, true }, { result[1], result[2], mk.isnan(result[3]) })
    end
  end)
end)
