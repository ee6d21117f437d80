local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, raises, list = mk.ast, support.raises, support.list
local n, i = trees.symbols("int32", "n", "i")
local a, x, y = A.symbol("a", "float32"), A.symbol("x", "const float32*"), A.symbol("y", "float32*")
local out = A.symbol("out", "int64*")
local id = A.get_global_id(0)

local saxpy = A.kernel("saxpy", { n, a, x, y }, {
  A.declare(i, id),
  A.when(A.lt(i, n), { A.assign(y[i], a * x[i] + y[i]) }),
})

local function counting(count) return mk.array(support.counting(count), "float32") end

-- Each work-item writes what it sees of each dimension to its own row, and counts itself.
local function observer(cooperates)
  local seen, origin = A.symbol("seen", "int64[][][]"), A.symbol("origin", "int64x3")
  local row, body = 0, { cooperates and A.barrier() or {}, A.atomic_add(out[0], 1) }
  for d = 2, 0, -1 do
    row = row * A.get_global_size(d) + A.get_global_id(d) - origin[d]
  end
  for d = 0, 2 do
    for k, name in ipairs { "global_id", "global_size", "local_id", "local_size", "group_id", "num_groups" } do
      body[#body + 1] = A.assign(seen[row][d][k - 1], A["get_" .. name](d))
    end
  end
  return trees.kernel("observe", { seen, origin, out }, body)
end

local function assert_runs_exactly(kernel, space, sizes)
  local offset, count = space.offset or {}, 1
  for _, size in ipairs(sizes) do
    count = count * size
  end
  local seen, total = mk.zeros({ count, 3, 6 }, "int64"), mk.zeros(1, "int64")
  kernel:launch(space, seen, { offset[1] or 0, offset[2] or 0, offset[3] or 0 }, total)
  assert.equal(count, total[1])
  for row, dimensions in ipairs(seen:totable()) do
    local rest = row - 1
    for d, got in ipairs(dimensions) do
      local size, given = sizes[d] or 1, space.local_size and space.local_size[d] or 0
      local group, position = given > 0 and given or got[4], rest % size
      local expected =
        { position + (offset[d] or 0), size, position % group, group, position // group, (size + group - 1) // group }
      if table.concat(expected, " ") ~= table.concat(got, " ") then assert.same(expected, got) end
      rest = rest // size
    end
  end
end

support.each_device(function(device)
  local masked, whole = observer(false), observer(true)

  it("runs saxpy at any size with one compile", function()
    local compiles
    for _, count in ipairs { 1, 7, 256, 1000, 70001 } do
      local xs, ys = counting(count), mk.ones(count, "float32")
      saxpy:launch(count, count, 2, xs, ys)
      assert.same(list(count, function(k) return 2.0 * k + 1 end), ys:totable())
      compiles = compiles or mk.stats().compiles
    end
    assert.equal(compiles, mk.stats().compiles)
  end)

  it("runs exactly the global size, whatever the group", function()
    assert_runs_exactly(masked, { 1009 }, { 1009 })
    assert_runs_exactly(masked, { global_size = { 100 }, local_size = { 64 } }, { 100 })
    assert_runs_exactly(masked, { 5, 3, 7 }, { 5, 3, 7 })
    assert_runs_exactly(masked, { global_size = { 33, 5, 2 }, local_size = { 0, 4, 0 } }, { 33, 5, 2 })
    assert_runs_exactly(masked, { global_size = { 9, 5 }, local_size = { 4, 2 }, offset = { 1 << 33, 7 } }, { 9, 5 })
  end)

  it("runs each work-item of a large, light kernel once", function()
    local counts = A.symbol("counts", "uint8[][]")
    local row = A.get_global_id(1)
    local visit = trees.kernel("visit", { counts }, { A.when(A.eq(id, 5), A.ret()), A.update(counts[row][id], "+", 1) })
    for _, size in ipairs { { 2500003 }, { 1501, 1999 } } do
      local width, height = size[1], size[2] or 1
      local seen = mk.zeros({ height + 1, width }, "uint8")
      visit:launch(size, seen)
      assert.is_true(seen:tobytes() == ("\1\1\1\1\1\0" .. ("\1"):rep(width - 6)):rep(height) .. ("\0"):rep(width))
    end
  end)

  it(
    "shows no limit on the grid",
    function()
      assert_runs_exactly(
        masked,
        { global_size = { 1, 70000 }, local_size = { 1, 1 }, offset = { 0, 1 } },
        { 1, 70000 }
      )
    end
  )

  it("never masks a kernel with barriers", function()
    assert_runs_exactly(whole, { 1009 }, { 1009 })
    assert_runs_exactly(whole, { global_size = { 100 }, local_size = { 64 }, round = true }, { 128 })
    assert_runs_exactly(whole, { global_size = { 6, 4 }, local_size = { 3, 2 }, offset = { 5, 0 } }, { 6, 4 })
    local pattern = "kernel 'observe': the local size 64 does not divide the global size 100.*round = true"
    raises(pattern, assert_runs_exactly, whole, { global_size = { 100 }, local_size = { 64 } }, { 100 })
  end)

  it("does nothing for an empty space", function()
    local launches, empty = mk.stats().launches, mk.zeros(0, "float32")
    saxpy:launch(0, 0, 2, empty, empty)
    saxpy:launch({ 4, 0 }, 0, 2, empty, empty)
    assert.equal(launches, mk.stats().launches)
    saxpy:launch(4, 0, 2, empty, empty)
    mk.wait()
  end)

  it("takes contiguous views, and one array twice", function()
    local values = counting(8)
    saxpy:launch(3, 3, 10, values[{ { 2, 4 } }], values[{ { 6, 8 } }])
    assert.same({ 1, 2, 3, 4, 5, 26, 37, 48 }, values:totable())
    saxpy:launch(8, 2, 1, values, values)
    assert.same({ 2, 4, 3, 4, 5, 26, 37, 48 }, values:totable())
    local chain = trees.kernel("chain", { x, y }, A.for_range(i, 0, #y, A.assign(y[i], x[i] + 1)))
    chain:launch(1, values[{ { 1, 7 } }], values[{ { 2, 8 } }])
    assert.same({ 2, 3, 4, 5, 6, 7, 8, 9 }, values:totable())
  end)

  it("takes any view for an array reference", function()
    local from, to = A.symbol("from", "const float32[][]"), A.symbol("to", "float32[][]")
    local row = A.symbol("row", "const float32[]")
    local last = A.func("last", { row }, "float32", A.ret(row[#row - 1]))
    local column = A.get_global_id(1)
    local kernel =
      trees.kernel("views", { from, to }, A.assign(to[id][column], from[id][column] * 100 + last(from[id])))
    local source, target = counting(12):reshape { 3, 4 }, mk.zeros({ 2, 3 }, "float32")
    kernel:launch({ 3, 2 }, source[{ { 3, 1, -1 }, { 1, 4, 2 } }], target:transpose())
    assert.same({ { 911, 507, 103 }, { 1111, 707, 303 } }, target:totable())
    raises(
      "parameter 'from': expected an array of 2 dimensions, got one of 1",
      kernel.launch,
      kernel,
      1,
      counting(2),
      target
    )
  end)

  it("converts each scalar to its declared type", function()
    local given = { bool = true, int8 = -128, uint8 = 255, int16 = 3.0, uint32 = 0xffffffff, int64 = math.mininteger }
    given.uint64, given.float16, given.float32, given.float64 = -1, 0.5, 7, 2 ^ 60
    local parameters, arguments, body, expected = { out }, { mk.zeros(10, "int64") }, {}, {}
    for type in ("bool int8 float64 uint8 int16 int64 float16 uint32 float32 uint64"):gmatch("%S+") do
      local symbol, scale = A.symbol("value", type), type == "float16" and 4 or 1
      parameters[#parameters + 1], arguments[#arguments + 1] = symbol, given[type]
      body[#body + 1] = A.assign(out[#body], A.cast(symbol * scale, "int64"))
      expected[#body] = given[type] == true and 1 or math.tointeger(given[type] * scale)
    end
    trees.kernel("scalars", parameters, body):launch(1, table.unpack(arguments))
    assert.same(expected, arguments[1]:totable())
  end)

  it("gives each work-item its own copy of a parameter", function()
    local results = mk.zeros(40, "float32")
    trees
      .kernel("own", { n, y }, { A.update(n, "+", id), A.update(y, "+", id), A.assign(y[0], n) })
      :launch(40, 1, results)
    assert.same(counting(40):totable(), results:totable())
  end)

  it("reads constant memory", function()
    local weights = A.symbol("weights", "constant float32*")
    local results = mk.zeros(3, "float32")
    trees
      .kernel("weigh", { weights, y }, A.assign(y[id], weights[2 - id]))
      :launch(3, counting(4)[{ { 2, 4 } }], results)
    assert.same({ 4, 3, 2 }, results:totable())
  end)

  it("refuses bad input at the caller's line, and stays usable", function()
    local xs, closed = counting(4), counting(4)
    closed:close()
    local cases = {
      ["expected 4 arguments after the space %(n, a, x, y%), got 3"] = { 4, 4, 2, xs },
      ["parameter 'n': expected int32, got 2.5"] = { 4, 2.5, 2, xs, xs },
      ["parameter 'n': .*2147483648"] = { 4, 1 << 31, 2, xs, xs },
      ["parameter 'a': expected float32, got the string"] = { 4, 4, "2", xs, xs },
      ["parameter 'x': expected an array of float32, got one of float64"] = { 4, 4, 2, mk.zeros(4), xs },
      ["parameter 'x': expected an array of float32, got a table"] = { 4, 4, 2, { 1, 2 }, xs },
      ["parameter 'y': the array is closed"] = { 4, 4, 2, xs, closed },
      ["parameter 'y': .*strided"] = { 2, 2, 2, xs, xs[{ { 1, 4, 2 } }] },
      ["global size must be a whole number.*got %-1"] = { -1, 4, 2, xs, xs },
      ["global size must be a whole number.*got 1.5"] = { { 1.5 }, 4, 2, xs, xs },
      ["1 to 3 dimensions, got 4"] = { { 1, 1, 1, 1 }, 4, 2, xs, xs },
      ["2^60 work%-items at most"] = { { 1 << 40, 1 << 40 }, 4, 2, xs, xs },
      ["unknown key 'localsize'"] = { { global_size = 4, localsize = 2 }, 4, 2, xs, xs },
      ["unknown key"] = { { 4, local_size = 2 }, 4, 2, xs, xs },
      ["no global_size"] = { { local_size = 2 }, 4, 2, xs, xs },
      ["2 dimensions, but local_size has 1"] = { { global_size = { 4, 4 }, local_size = 2 }, 4, 2, xs, xs },
      ["local size of 1048576 is too large"] = { { global_size = 4, local_size = 1 << 20 }, 4, 2, xs, xs },
      ["group of 65536 work%-items is too large"] = {
        { global_size = { 4, 4 }, local_size = { 256, 256 } },
        4,
        2,
        xs,
        xs,
      },
    }
    for pattern, arguments in pairs(cases) do
      local message = raises(pattern, function() saxpy:launch(table.unpack(arguments)) end)
      assert.matches("^spec/launch_spec.lua:" .. debug.getinfo(1).currentline - 1 .. ": kernel 'saxpy': ", message)
    end
    saxpy:launch(4, 4, 1, xs, xs)
    assert.same({ 2, 4, 6, 8 }, xs:totable())
  end)

  it("refuses what the device has no room for", function()
    local huge = A.symbol("huge", "float32[100000]")
    local greedy = A.kernel("greedy", { y }, { A.declare(huge), A.assign(y[0], huge[id]) })
    raises("400000 bytes of private memory", greedy.launch, greedy, 1, counting(1))
    local record = A.symbol("record", mk.struct { { "values", "float64[5000]" } })
    local wordy = A.kernel("wordy", { record }, {})
    if device:backend() == "c" then return end
    raises("kernel 'wordy'", wordy.launch, wordy, 1, { list(5000, function() return 0 end) })
  end)

  it("refuses arrays on two devices", function()
    local other = device:backend() == "c" and mk.device("opencl") or mk.device("c")
    raises("'x' is on .* but 'y' is on", saxpy.launch, saxpy, 1, 1, 1, counting(1), counting(1):to(other))
  end)

  it("finishes a launch whose kernel and arrays are closed", function()
    local results = counting(1000)
    do
      local kernel <close> = saxpy:substitute { [a] = 2 }
      local ones <close> = mk.ones(1000, "float32")
      kernel:launch(1000, 1000, ones, results)
      kernel:close()
      raises("the kernel is closed", kernel.launch, kernel, 1, 1, ones, results)
      raises("the kernel is closed", A.source, kernel, "c")
    end
    assert.equal(1002, results[1000])
  end)

  it("allocates nothing in Lua on a repeat", function()
    local xs, space = counting(4), { global_size = { 4 }, local_size = { 2 } }
    saxpy:launch(space, 4, 0, xs, xs)
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local before = collectgarbage("count")
    for k = 1, 100 do
      saxpy:launch(space, k % 4, 0, xs, xs)
    end
    local after = collectgarbage("count")
    assert.equal(before, after)
  end)
end)
