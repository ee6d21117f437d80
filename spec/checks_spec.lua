-- Subscripts, divisions and assertions: what a fault does, and when the checks are proved away.
local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, raises = mk.ast, support.raises
local n, i, j = trees.symbols("int32", "n", "i", "j")
local x, y = A.symbol("x", "const int32*"), A.symbol("y", "int32*")
local id = A.get_global_id(0)

local function ints(values) return mk.array(values, "int32") end

support.each_device(function(device)
  it("names the line, the index and the extent, and touches no other memory", function()
    local shift = trees.kernel("shift", { n, y }, A.assign(y[id + n], 7))
    local line = debug.getinfo(1).currentline - 1
    local whole = mk.zeros(6, "int32")
    for offset, index in pairs { [1] = 4, [-1] = -1 } do
      shift:launch(4, offset, whole[{ { 2, 5 } }])
      local expected = "checks_spec.lua:%d: kernel 'shift': index %d is out of range for 'y' (extent 4, counted from 0)"
      assert.matches(expected:format(line, index), raises("out of range", mk.wait), 1, true)
    end
    assert.same({ 0, 7, 7, 7, 7, 0 }, whole:totable())
  end)

  it("keeps the first fault, raises it once at a read, and outlives the kernel", function()
    local gather = A.kernel("gather", { x, y }, A.assign(y[id], y[x[id]]))
    local results = ints { 5, 6 }
    gather:launch(1, ints { 100 }, results)
    gather:launch(1, ints { -200 }, results)
    gather:close()
    collectgarbage()
    raises("index 100 is out of range for 'y'", results.totable, results)
    assert.same({ 5, 6 }, results:totable())
  end)

  it("checks each dimension, fixed arrays, helpers' subscripts, divisions and assertions", function()
    local grid, own = A.symbol("grid", "int32[][]"), A.symbol("own", "int32[2][3]")
    local peek = A.func("peek", { x, i }, "int32", A.ret(x[i]))
    local kernel = trees.kernel("faults", { n, j, grid, y }, {
      A.declare(own),
      A.when(A.eq(n, 1), A.assign(grid[0][j], 1)),
      A.when(A.eq(n, 2), A.assign(own[1][j], 1)),
      A.when(A.eq(n, 3), A.assign(y[0], peek(y, j))),
      A.when(A.eq(n, 4), A.assign(y[0], 6 // (j - 3))),
      A.when(A.eq(n, 5), A.assign(y[0], (A.compose("int32x2", 6) % A.compose("int32x2", 1, j - 3)).x)),
      A.when(A.eq(n, 6), A.assert(A.ne(j, 3), "j is %s three")),
      A.when(A.eq(n, 7), A.for_range(i, 0, 1, j - 3, {})),
      A.when(A.eq(n, 8), A.atomic_add(y[j], 1)),
      A.when(A.land(A.eq(n, 9), A.lt(j, 3), A.gt(y[j], 0)), A.assign(y[0], own[0][0])),
    })
    local messages = {
      "index 3 is out of range for dimension 2 of 'grid' %(extent 3,",
      "index 3 is out of range for dimension 2 of 'own' %(extent 3,",
      "index 3 is out of range for 'y' %(extent 2,",
      "integer division by zero",
      "integer modulo by zero",
      "kernel 'faults': j is %%s three",
      "'for' step is zero",
      "index 3 is out of range for 'y'",
    }
    local matrix, results = mk.zeros({ 2, 3 }, "int32"), ints { 1, 1 }
    for case = 1, 9 do
      kernel:launch(1, case, 3, matrix, results)
      if messages[case] then raises(messages[case], mk.wait) end
    end
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, matrix:totable())
    assert.same({ 1, 1 }, results:totable())
  end)

  it("reports a bad value before a bad store, as Lua would", function()
    A.kernel("both", { x, y }, A.assign(y[5], x[7])):launch(1, ints { 0 }, ints { 0 })
    raises("index 7 is out of range for 'x'", mk.wait)
  end)

  it("is not fooled by an index that wraps", function()
    local wrapping = trees.kernel("wrapping", { n, y }, A.when(A.lt(n + 2, #y), A.assign(y[n], 1)))
    wrapping:launch(1, 0x7fffffff, ints { 0, 0, 0 })
    raises("index 2147483647 is out of range", mk.wait)
  end)

  it("knows nothing of a verbatim value, and that a clamped shift keeps a bit", function()
    local five = A.verbatim { text = "5", type = "int32" }
    trees.kernel("opaque", { y }, { A.declare(i, 0), A.assign(i, five), A.assign(y[i], 1) }):launch(1, ints { 0 })
    raises("index 5 is out of range", mk.wait)
    trees.kernel("clamped", { n, y }, A.assign(y[n:cast("uint32"):sar(40)], 1)):launch(1, -1, ints { 0 })
    raises("index 1 is out of range", mk.wait)
  end)

  it("ends loops after a fault", function()
    local search = { A.declare(i, 0), A.while_loop(A.ne(y[i], 9), A.update(i, "+", 1)) }
    trees.kernel("search", { y }, search):launch(64, ints { 1, 2, 3 })
    raises("index 3 is out of range", mk.wait)
    local wait = A.when(A.eq(id, 0), A.atomic_exchange(y[n], 1), A.while_loop(A.eq(A.atomic_add(y[0], 0), 0), {}))
    trees.kernel("wait", { n, y }, wait):launch({ global_size = 2, local_size = 1 }, 5, ints { 0 })
    raises("index 5 is out of range", mk.wait)
  end)

  it("skips no barrier, and lets no junk steer one", function()
    local shared, item = A.symbol("shared", "local int32[64]"), A.get_local_id(0)
    for _, value in ipairs { shared[63 - item], A.sub_group_reduce_max(shared[63 - item]) } do
      local kernel = trees.kernel("rounds", { x, y }, {
        A.declare(shared),
        A.declare(j, 0),
        A.while_loop(A.lt(j, 3), {
          A.assign(shared[item], x[id + j]),
          A.barrier(),
          A.update(y[id], "+", value),
          A.update(j, "+", shared[63]),
          A.barrier(),
        }),
      })
      local results = mk.zeros(128, "int32")
      kernel:launch({ global_size = 128, local_size = 64 }, mk.ones(129, "int32"), results)
      raises("index 129 is out of range for 'x'", mk.wait)
      assert.equal(3, results[1])
      kernel:launch({ global_size = 128, local_size = 64 }, mk.ones(130, "int32"), results)
      assert.equal(6, results[64])
    end
  end)

  it("leaves out the checks that a launch proves needless", function()
    local script = [[
      local A = mk.ast
      local id, item = A.get_global_id(0), A.get_local_id(0)
      local n, i, k = A.symbol("n", "int32"), A.symbol("i", "int32"), A.symbol("k", "int32")
      local x, y = A.symbol("x", "const float32*"), A.symbol("y", "float32*")
      local tile = A.symbol("tile", "local float32[64]")
      A.kernel("proved", { n, x, y }, {
        A.declare(tile),
        A.declare(i, id),
        A.assign(tile[item], x[A.clamp(i - 1, 0, n - 1)] + x[(i * 7) % n] + x[A.cast(y[0], "uint8") & 63]),
        A.barrier(),
        A.for_loop(A.declare(k, A.get_local_size(0) // 2), A.gt(k, 0), A.update(k, ">>", 1), {
          A.when(A.lt(item, k), A.update(tile[item], "+", tile[item + k])),
          A.barrier(),
        }),
        A.when(A.lor(A.eq(i, 0), A.ge(i + 1, n)), A.ret()),
        A.for_loop(A.declare(k, i), A.lt(k, n), A.update(k, "+", 1000), A.assign(y[k], x[i - 1] + x[i + 1])),
        A.for_range(k, 0, n, 50, A.assign(y[i], x[k + 49] + tile[0])),
      }):launch({ global_size = 128, local_size = 64 }, 100, mk.ones(100, "float32"), mk.ones(100, "float32"))
      mk.wait()]]
    local folder <close> = support.folder()
    local env = { MOONKERN_LOG = "1", MOONKERN_DEVICE = device:selector(), MOONKERN_CACHE = folder.path }
    local log, succeeded = support.run_lua(script, env)
    assert(succeeded and log:find("mk_proved") and not log:find("fault"), log)
  end)

  it("compiles a bounded number of variants", function()
    local body = {}
    for k = 0, 11 do
      body[#body + 1] = A.when(A.eq(x[0], k), A.assign(y[A.abs(n - 10 * k) - 1], 1))
    end
    local kernel, none, results = A.kernel("variants", { n, x, y }, body), ints { -1 }, mk.zeros(200, "int32")
    local compiles = mk.stats().compiles
    for k = 0, 11 do
      kernel:launch(1, 10 * k, none, results)
    end
    assert.is_true(mk.stats().compiles - compiles <= 8)
    kernel:launch(1, 110, ints { 11 }, results)
    raises("index %-1 is out of range", mk.wait)
  end)

  it("makes no checks when asked not to", function()
    local kernel = A.kernel("trusting", { n, y }, A.assign(y[n], 6 // (n - 2)), { checked = false })
    local whole = ints { 1, 1, 1 }
    kernel:launch(1, 2, whole[{ { 1, 2 } }])
    assert.same({ 1, 1, 0 }, whole:totable())
  end)
end)
