-- Host functions, run from Lua.
local mk = require "moonkern"
local support = require "spec.support"

local A, raises = mk.ast, support.raises

local n, k, total = A.symbol("n", "int64"), A.symbol("k", "int64"), A.symbol("total", "int64")
local row, grid, spare = A.symbol("row", "int64[]"), A.symbol("grid", "int64[][]"), A.symbol("spare", "int64[]")
local add = A.kernel("add", { row, n }, A.update(row[A.get_global_id(0)], "+", n))

describe("a host function", function()
  support.each_device(function()
    it("launches in loops, on rows and temporaries, in order with its own reads and writes", function()
      local f = A.func("f", { grid, n }, "int64", {
        A.declare(total),
        A.for_range(k, #grid - 1, -1, -1, {
          A.temporary(spare, n),
          A.when(A.eq(k, 1), A.continue_loop()),
          A.assign(spare[0], 100),
          A.launch(add, #spare, spare, k),
          A.launch(add, { global_size = A.extent(grid, 1) }, grid[k], spare[0] + spare[n - 1]),
          A.update(total, "+", grid[k][1]),
        }),
        A.ret(total),
      })
      local x, before = mk.array({ { 1, 2 }, { 3, 4 }, { 5, 6 } }), mk.stats().bytes
      assert.equal(212, f:run(x, 2))
      assert.same({ { 101, 102 }, { 3, 4 }, { 109, 110 } }, x:totable())
      assert.is_true(mk.stats().bytes <= before)
    end)
  end)

  it("computes with scalars as a kernel does", function()
    local random = support.random(6)
    for _, type in ipairs({ "int8", "uint32", "int64", "uint64", "float32", "float64" }) do
      local a, b, out = A.symbol("a", type), A.symbol("b", type), A.symbol("out", "float64[]")
      local values = { a + b, a * b, a // b, a % b, a / b, -a, A.min(a, b), A.lt(a, b), A.cast(a * 1e3, "int16") }
      if type:find("int") then
        table.move({ a << b, a >> 3, A.quot(a, b), A.clz(a), a ~ b }, 1, 5, #values + 1, values)
      end
      local body = support.list(#values, function(i) return A.assign(out[i - 1], values[i]) end)
      local on_device = A.func("plain", { a, b, out }, "void", body)
      local on_host = A.func("host", { a, b, out }, "void", { A.temporary(spare, 0), body })
      local expected, got = mk.zeros(#values, "float64", "c"), mk.zeros(#values, "float64", "c")
      for _ = 1, 30 do
        local x, y = random(type == "uint32" and 0 or -120, 120), random(1, 100)
        on_device:run(x, y, expected)
        on_host:run(x, y, got)
        assert.same(expected:totable(), got:totable())
      end
    end
  end)

  it("checks subscripts, divisions, sizes and assertions, and names the line", function()
    local function run(statement, value)
      A.func("f", { row, n }, "void", { A.temporary(spare, 1), statement }):run(mk.zeros(3, "int64", "c"), value)
    end
    raises("host_spec.lua:%d+: index 3 is out of range for 'row' %(extent 3", run, A.assign(row[n], 1), 3)
    raises("index %-1 is out of range", run, A.while_loop(A.eq(row[n], 0), {}), -1)
    raises("integer division by zero", run, A.assign(row[0], 1 // n), 0)
    raises("'for' step is zero", run, A.for_range(k, 0, 2, n, {}), 0)
    raises("too few", run, A.assert(A.gt(n, 0), "too few"), 0)
    raises("kernel 'add': global_size must be a whole number from 0", run, A.launch(add, n, row, 1), -1)
    raises("'grid' cannot have an extent of %-2", run, A.temporary(grid, 1, n), -2)
    raises("put this 'printf' in a kernel", run, A.printf("%d", n), 0)
  end)

  it("is checked when it is built", function()
    raises("takes 2 arguments after the space, got 1", A.launch, add, 1, row)
    raises("parameter 'row': expected an array or a row that serves as a int64%[%]", A.launch, add, 1, grid, 1)
    raises("the space: .*needs a cast", A.launch, add, n / 2, row, 1)
    raises("but local_size has 2", A.launch, add, { global_size = 1, local_size = { 1, 1 } }, row, 1)
    raises("'grid' takes 2 extents, got 1", A.temporary, grid, 1)
    raises("'row' is not a parameter", A.func, "f", {}, "void", A.launch(add, 1, row, 1))
    raises("holds host code", A.kernel, "f", { row }, A.launch(add, 1, row, 1))
    raises("no work%-items", A.func, "f", { row }, "void", A.launch(add, A.get_global_id(0), row, 1))
    local launch = A.launch(add, { global_size = n, local_size = 8, round = true }, row, 1)
    assert.equal("launch add(row, 1) over {n} in groups of {8} rounded;", tostring(launch))
  end)
end)
