-- gather and scatter, against loops in plain Lua.
local grid = require "spec.grid"
local axis = require "moonkern.axis"
local mk = require "moonkern"
local support = require "spec.support"
local raises = support.raises

local random = support.random(1)
local function numbers(shape, low, high)
  return grid.new(shape, function() return random(low or -50, high or 50) end)
end

local function joined(list, first, last, middle)
  local result = { table.unpack(list, 1, first - 1) }
  table.move(middle, 1, #middle, #result + 1, result)
  return table.move(list, last + 1, #list, #result + 1, result)
end

-- Calls `visit` with each position among the chosen elements, row by row, and the position in x that it stands for.
local function choose(x, indices, dimension, along, visit)
  local last = along and dimension or dimension + #indices.shape - 1
  local shape = joined(x.shape, dimension, dimension, along and { indices.shape[dimension] } or indices.shape)
  for d = 1, along and #shape or 0 do
    if shape[d] == 1 then shape[d] = indices.shape[d] end
  end
  return grid.new(shape, function(at)
    local index = grid.get(indices, along and at or { table.unpack(at, dimension, last) })
    return visit(at, joined(at, dimension, last, { index }))
  end)
end

-- A case has the shapes of x, the indices and the values, and optionally the rest.
local function check_gather(case)
  local make, dimension = case.make or grid.array, case.dimension or 1
  local x, indices = numbers(case[1]), numbers(case[2], 1, case[1][dimension])
  local expected = choose(x, indices, dimension, case.along, function(_, from) return grid.get(x, from) end)
  local chosen = make(x, "int32"):gather(make(indices, case.index_type or "int64"), dimension, { along = case.along })
  assert.same(expected, grid.of(chosen))
end

local function check_scatter(case)
  local make, dimension, type = case.make or grid.array, case.dimension or 1, case.type or "int32"
  local x, indices, values = numbers(case[1]), numbers(case[2], 1, case[1][dimension]), numbers(case[3])
  local array, options = make(x, type), { along = case.along, add = case.add }
  assert.equal(array, array:scatter(make(indices, "int64"), make(values, type), dimension, options))
  choose(
    x,
    indices,
    dimension,
    case.along,
    function(at, to) x[grid.place(x, to)] = grid.get(values, at) + (case.add and grid.get(x, to) or 0) end
  )
  assert.same(x, grid.of(array))
end

local function this_line() return debug.getinfo(2, "l").currentline end

local function scatters()
  it("keeps the last of repeated indices", function()
    check_scatter { { 20 }, { 3000 }, { 3000 } }
    check_scatter { { 20 }, { 4, 5 }, { 4, 5 } }
    check_scatter { { 5, 300 }, { 9 }, { 9, 300 } }
    check_scatter { { 60 }, { 20 }, { 20 } }
  end)

  it("keeps the last of a few indices into a long array", function()
    local x, expected, pool =
      mk.zeros(5000, "int32"), grid.new({ 5000 }, function() return 0 end), numbers({ 200 }, 1, 5000)
    local indices = support.list(300, function() return pool[random(200)] end)
    for k, index in ipairs(indices) do
      expected[index] = k
    end
    assert.same(expected, grid.of(x:scatter(indices, support.counting(300))))
  end)

  it("broadcasts values into any view", function()
    check_scatter { { 2, 3, 4, 5 }, { 2, 3 }, { 2, 1, 1, 5 }, dimension = 2, make = grid.strided }
    check_scatter { { 2, 3, 4, 5 }, { 6 }, { 4, 1 }, dimension = 2, make = grid.strided }
  end)

  it("takes indices for each line", function()
    check_scatter { { 7, 40 }, { 7, 9 }, { 7, 9 }, dimension = 2, along = true }
    check_scatter { { 7, 4 }, { 1, 9 }, { 7, 9 }, dimension = 2, along = true }
    check_scatter { { 4, 3, 2 }, { 9, 3, 1 }, { 9, 1, 2 }, along = true }
    check_scatter { { 4, 6 }, { 9, 6 }, { 6 }, along = true, add = true }
  end)

  it("adds floats in the order of the indices", function()
    local indices = numbers({ 2000 }, 1, 12)
    local values, expected = support.list(2000, function() return random() ^ 9 end), {}
    for k = 1, 12 do
      expected[k] = 1
    end
    for k, index in ipairs(indices) do
      expected[index] = expected[index] + values[k]
    end
    assert.same(expected, mk.ones(12):scatter(indices, values, { add = true }):totable())
  end)

  it("adds floats in halves when there are very many indices", function()
    local kernels = require "moonkern.gather_kernels"
    local most = kernels.MOST_TAGS
    kernels.MOST_TAGS = 7
    finally(function() kernels.MOST_TAGS = most end)
    check_scatter { { 3, 9 }, { 23 }, { 3, 23 }, dimension = 2, add = true, type = "float64" }
    check_scatter { { 4, 3 }, { 17, 3 }, { 1, 3 }, along = true, add = true, type = "float64" }
  end)

  it("adds many floats, in their order or in any", function()
    for _, size in ipairs { 255, 256, 70000 } do
      local indices, values = mk.range(50000) * 7919 % 40009 % size + 1, mk.range(50000) % 100
      local sums, each = support.list(size, function() return 0 end), values:totable()
      for k, index in ipairs(indices:totable()) do
        sums[index] = sums[index] + each[k]
      end
      for _, reorder in ipairs { false, true } do
        local x = mk.zeros(size):scatter(indices, values, { add = true, reorder = reorder })
        assert.equal(mk.array(sums, "float64"):tobytes(), x:tobytes())
      end
    end
  end)

  it("adds floats at indices that differ only in their high bits", function()
    local x = mk.zeros(70000):scatter({ 65537, 1, 65537, 70000, 1 }, { 1, 2, 4, 8, 16 }, { add = true })
    assert.same({ 18, 5, 8, 31 }, { x[1], x[65537], x[70000], x:sum() })
    mk.zeros(3):scatter(mk.array { 1, 1 << 32 | 1, 1 }, 1, { add = true })
    raises("index 4294967297 is out of range", mk.wait)
  end)

  it("reports a bad index at the caller's line, and writes nothing for it", function()
    local whole = mk.zeros(6, "int32")
    local x = whole[{ { 2, 5 } }]
    for k, index in ipairs { 0, 0, 5, 5, -1, -1, 1 << 32 | 1, 1 << 32 | 1, math.mininteger, math.mininteger } do
      local line = this_line() + 1
      x:scatter(mk.full(k % 2 + 1, index, "int64"), { 7 })
      raises(
        ("gather_spec.lua:%d: .*index %s is out of range .*extent 4"):format(line, index < 0 and "%" .. index or index),
        mk.wait
      )
    end
    assert.same({ 0, 0, 0, 0, 0, 0 }, whole:totable())
    mk.zeros(0, "int32"):scatter(mk.array { 1 }, { 7 })
    raises("index 1 is out of range .*extent 0", mk.wait)
  end)
end

support.each_device(function(device)
  describe("gather", function()
    it("takes elements, rows and any other dimension", function()
      check_gather { { 100 }, { 333 } }
      check_gather { { 100 }, { 3, 1, 4 } }
      check_gather { { 9, 70 }, { 2, 6 }, index_type = "uint8" }
      check_gather { { 2, 3, 4, 2, 3 }, { 2, 3 }, dimension = 3, make = grid.strided }
    end)

    it("takes indices for each line, broadcasting both sides", function()
      check_gather { { 5, 8 }, { 5, 3 }, dimension = 2, along = true }
      check_gather { { 5, 8 }, { 1, 11 }, dimension = 2, along = true }
      check_gather { { 1, 8 }, { 4, 2 }, dimension = 2, along = true }
    end)

    it("takes lists, single indices and nothing", function()
      local x = mk.array({ 10, 20, 30 }, "int32")
      assert.same({ { 30, 10 }, { 20, 20 } }, mk.gather(x, { { 3, 1 }, { 2, 2.0 } }):totable())
      assert.same({ 20 }, x:gather(2):totable())
      assert.same({ 2, 0 }, mk.zeros({ 2, 3 }):gather({}, 2):shape())
      assert.same({ 2, 0 }, mk.zeros({ 3, 0 }):gather({ 1, 3 }):shape())
      assert.same({ 10, 20, 30 }, x:scatter({}, 5):totable())
    end)

    it("reports a bad index at the line of each call", function()
      local x, line = mk.zeros(3, "int32"), this_line()
      x:gather(mk.array { 1, 4 })
      raises(("gather_spec.lua:%d: .*index 4 is out of range .*extent 3, counted from 1"):format(line + 1), mk.wait)
      x:gather(mk.array { 0, 1 })
      raises(("gather_spec.lua:%d: .*index 0 is out of range"):format(line + 3), mk.wait)
    end)
  end)

  describe("scatter", function()
    scatters()

    it("reads its right side first", function()
      local x = mk.array { 3, 4, 2, 1 }
      assert.same({ 1, 2, 3, 4 }, x:scatter(x, x):totable())
    end)

    it("serves for subscripts, with expressions on either side", function()
      local x, indices = mk.array({ 10, 20, 30 }, "int32"), mk.array { 2, 0 }
      local before = x + 0
      x[indices + 1] = x[indices + 1] * 2
      assert.same({ { 20, 20, 60 }, { 30, 10 } }, { x:totable(), before:gather(indices + 1):totable() })
    end)

    it("converts values as assignment does, from any device", function()
      local x, other = mk.zeros(3, "int32"), support.devices()[1]
      x:scatter(mk.array({ 3, 1 }, nil, other), mk.array({ 5, 6 }, "int8", other))
      assert.same({ 6, 0, 5 }, x:totable())
      raises("float64", x.scatter, x, { 1 }, mk.ones(1))
      raises("expected int32, got 2.5", x.scatter, x, { 1 }, 2.5)
    end)
  end)

  describe("gather and scatter", function()
    it("move compound elements", function()
      local record = mk.struct { { "on", "bool" }, { "at", "float16x3" }, { "z", "complex64" } }
      local a, b = { on = true, at = { 1, 2, 3 }, z = { 4, 5 } }, { on = false, at = { 6, 7, 8 }, z = { 9, 0 } }
      local x = mk.full(3, a, record):scatter(2, b)
      assert.same({ b, a, b }, x:gather({ 2, 3, 2 }):totable())
      assert.same({ a, a, b }, x:scatter({ 3, 2 }, { b, a }):totable())
      raises("cannot add elements of struct", x.scatter, x, 1, a, { add = true })
    end)

    it("compile nothing for a new size or a new line, and keep no temporary", function()
      local function run(rows, count)
        local x <close>, list = mk.zeros(rows, "int32"), numbers({ count }, 1, rows)
        x:scatter(list, list)
        x:gather(list):close()
      end
      check_gather { { 9 }, { 5 } }
      check_scatter { { 9 }, { 5 }, { 5 } }
      collectgarbage()
      local before = mk.stats()
      for _, size in ipairs { { 1, 1 }, { 2, 700 }, { 100000, 3 }, { 1025, 70001 } } do
        run(size[1], size[2])
      end
      assert.same({ before.compiles, before.bytes }, { mk.stats().compiles, mk.stats().bytes })
    end)
  end)

  if device:backend() == "c" then
    describe("scatter, as a GPU does it,", function()
      local traits = axis.info(device)
      local function pretend(is_cpu)
        traits.is_cpu = is_cpu
        require("moonkern.core.host").forget_plans()
      end
      setup(function() pretend(false) end)
      teardown(function() pretend(true) end)
      scatters()
    end)
  end
end)

describe("gather and scatter", function()
  it("refuse bad arguments at the caller's line", function()
    local x, closed = mk.zeros { 2, 3 }, mk.zeros(1, "int32")
    closed:close()
    for message, call in pairs {
      ["gather's first argument must be an array, got a table"] = { mk.gather, {}, { 1 } },
      ["the array is closed"] = { mk.gather, x, closed },
      ["indices must be an array or a list, got nil"] = { mk.gather, x },
      ["indices must be integers, got an array of float64"] = { mk.gather, x, x },
      ["for a mask"] = { mk.gather, x, mk.ones(2, "bool") },
      ["expected int64, got 1.5"] = { mk.gather, x, { 1.5 } },
      ["an index must be an integer, got 1.5"] = { mk.gather, x, 1.5 },
      ["dimension 2: the index 4 is outside 1..3"] = { mk.gather, x, { { 1 }, { 4 } }, 2 },
      ["dimension 1: the index 0 is outside 1..2"] = { mk.scatter, x, { 1, 0 }, 5 },
      ["the dimension 3 is outside 1..2"] = { mk.gather, x, { 1 }, 3 },
      ["a dimension must be an integer, got a table"] = { mk.gather, x, { 1 }, { 1, 2 } },
      ["gather has no option 'add'"] = { mk.gather, x, { 1 }, { add = true } },
      ["the option 'add' must be true or false, got 1"] = { mk.scatter, x, { 1 }, 0, 1, { add = 1 } },
      ["the indices need 2 dimensions"] = { mk.gather, x, { 1 }, { along = true } },
      ["1x2 indices do not fit 2x3 elements in dimension 2"] = { mk.gather, x, { { 1, 1 } }, { along = true } },
      ["give 9 dimensions"] = { mk.gather, x, mk.ones({ 1, 1, 1, 1, 1, 1, 1, 1 }, "int8") },
      ["cannot scatter 2 values to 2x3 elements"] = { mk.scatter, x, { 1, 2 }, { 1, 2 } },
      ["expected float64, got nil"] = { mk.scatter, x, { 1 } },
    } do
      raises("^spec/gather_spec.lua:%d+: .*" .. message, function() call[1](table.unpack(call, 2)) end)
    end
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, x:totable())
  end)
end)
