-- Statements, helper functions, order of evaluation, and plain C functions.
local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, symbols = mk.ast, trees.symbols
local i, j, n, sum = symbols("int32", "i", "j", "n", "sum")
local out = A.symbol("out", "int32*")

-- Runs one work-item with `n` and an array `out` that starts as `initial`.
local function run(body, argument, initial)
  local results = mk.array(initial, "int32")
  trees.kernel("control", { n, out }, body):launch(1, argument, results)
  return results:totable()
end

support.each_device(function()
  it("runs every kind of loop and exit", function()
    local found = A.label("found")
    local results = run({
      A.declare(sum),
      A.for_loop(A.declare(i, 0), A.lt(i, n), A.update(i, "+", 1), {
        A.when(A.eq(i % 2, 0), A.continue_loop(), A.gt(i, 7), A.break_loop(), A.update(sum, "+", i)),
      }),
      A.assign(out[0], sum),
      A.do_while({ A.update(sum, "//", 2), A.update(out[1], "+", 1) }, A.gt(sum, 100)),
      A.while_loop(A.lt(A.post_increment(sum), 10), A.update(out[2], "+", sum)),
      A.unroll(A.for_range(i, 10, 0, -3, A.update(out[3], "+", i))),
      A.unroll(A.for_range(i, 0, n, A.update(out[4], "+", 1)), 4),
      A.labeled(found, {
        A.for_range(
          i,
          1,
          n,
          A.for_range(j, 1, n, A.when(A.eq(i * j, 35), { A.assign(out[5], i * 100 + j), A.leave(found) }))
        ),
        A.assign(out[5], -1),
      }),
      A.when(A.gt(n, 0), A.ret()),
      A.assign(out[0], -1),
    }, 11, { 0, 0, 0, 0, 0, 0 })
    assert.same({ 16, 1, 19, 22, 11, 507 }, results)
  end)

  it("counts to the ends of the integers without overflow, and reads the limit once", function()
    local results = run({
      A.for_range(i, n - 5, n, 3, A.update(out[0], "+", 1)),
      A.for_range(i, -n + 4, -n - 1, out[3], A.update(out[1], "+", 1)),
      A.for_range(i, 0, out[2], A.update(out[2], "+", 1)),
    }, 0x7fffffff, { 0, 0, 3, -4 })
    assert.same({ 2, 2, 6, -4 }, results)
  end)

  it("evaluates left to right, and a shared node at each use", function()
    local bump = A.func("bump", { out }, "int32", { A.update(out[0], "+", 1), A.ret(out[0]) })
    local call, long = bump(out), out[0] * 2 + out[0] * 3 + out[0] * 5 + out[0] * 90
    local results = run({
      A.assign(out[1], out[0] * 1000 + call * 100 + call * 10 + out[0]),
      A.assign(out[2], long + long),
      A.assign(out[0], 4),
      A.assign(out[3], long + A.select(A.gt(n, 0), 0, call) + long),
      A.update(out[call], "+", 7),
      A.assign(out[4], A.comma(A.assign(n, 3), n) + A.land(A.eq(n, 0), A.gt(call, 0))),
    }, 1, { 1, 0, 0, 0, 0, 10, 0 })
    assert.same({ 5, 1233, 600, 800, 3, 17, 0 }, results)
  end)

  it("evaluates an array's parts in turn, and an updated place once", function()
    local pair = A.symbol("pair", mk.struct { { "list", "int32[2]" }, { "last", "int32" } })
    local results = run({
      A.declare(pair, { { n, n }, A.post_increment(n) }),
      A.assign(out[0], pair.list[1] * 10 + pair.last),
      A.update((out + A.post_increment(n))[0], "+", 5),
      A.assign(out[1], n),
    }, 1, { 0, 0, 1, 0 })
    assert.same({ 11, 3, 6, 0 }, results)
  end)

  it("compares a narrow integer with the ends of its range", function()
    local body, expected = {}, {}
    for _, name in ipairs { "lt", "le", "gt", "ge", "eq", "ne" } do
      for _, limit in ipairs { -1, 0, 255, 256 } do
        body[#body + 1] = A.assign(out[#body], A[name](n:cast("uint8"), limit) * 2 + A[name](limit, n:cast("uint8")))
        expected[#body] = (A[name](255, limit):value() and 2 or 0) + (A[name](limit, 255):value() and 1 or 0)
      end
    end
    assert.same(expected, run(body, 255, support.list(#body, function() return 9 end)))
  end)

  it("tells apart the declarations of one symbol", function()
    local long = i
    for _ = 1, 10 do
      long = long + i
    end
    local function scope(value) return A.when(A.constant(true), { A.declare(i, value), A.assign(out[value], long) }) end
    local shadows = A.func("shadows", { j }, "int32", { A.declare(n, j * 2), A.ret(n + 1) })
    local results = run({ scope(1), scope(2), A.assign(out[0], shadows(5)), A.assign(out[3], n) }, 77, { 0, 0, 0, 0 })
    assert.same({ 11, 11, 22, 77 }, results)
  end)

  it("gives a helper the extent of a kernel's pointer", function()
    local x = A.symbol("x", "const int32*")
    local last = A.func("last", { x }, "int32", A.ret(x[#x - 1]))
    assert.same({ 9, 2, 9 }, run(A.assign(out[0], last(out)), 0, { 1, 2, 9 }))
  end)

  it("counts either way in a parallel loop whose step comes from data", function()
    local loop = A.omp("parallel for", A.for_range(i, 4, n, out[0], A.assign(out[i], i)))
    assert.same({ -2, 0, 2, 0, 4, 0 }, run(loop, 0, { -2, 0, 0, 0, 0, 0 }))
    assert.same({ 1, 0, 0, 0, 4, 5 }, run(loop, 6, { 1, 0, 0, 0, 0, 0 }))
    assert.same({ -1, 0, 0, 0, 0, 0 }, run(loop, 6, { -1, 0, 0, 0, 0, 0 }))
    support.raises("'for' step is zero", run, loop, 6, { 0, 0, 0, 0, 0, 0 })
  end)

  it("computes a tower of shared nodes, without moving a load past its guard", function()
    local value, expected = out[n], 3
    for level = 1, 60 do
      value = A.select(A.lt(n, level), value * 3 + value, value - 1) % 1009
      expected = (1 < level and expected * 4 or expected - 1) % 1009
    end
    local kernel = trees.kernel("tower", { n, out }, A.assign(out[0], A.select(A.lt(n, 2), value, -1)))
    local results = mk.array({ 0, 3 }, "int32")
    kernel:launch(1, 1, results)
    assert.equal(expected, results[1])
    kernel:launch(1, 1 << 30, results)
    assert.equal(-1, results[1])
  end)

  it("takes long chains of choices", function()
    local choice, arms = A.constant(-1, "int32"), {}
    for k = 1, 300 do
      choice = A.select(A.eq(n, k), out[2] * k, choice)
      table.move({ A.eq(n, k), A.assign(out[1], -k) }, 1, 2, #arms + 1, arms)
    end
    assert.same({ 514, -257, 2 }, run({ A.assign(out[0], choice), A.when(table.unpack(arms)) }, 257, { 0, 0, 2 }))
  end)

  it("takes chains that go on through either side", function()
    local choice, all, any = n, A.gt(out[0], 0), A.eq(n, 0)
    for k = 1, 250 do
      choice = A.select(A.ne(n, k), choice, -k)
      all, any = A.land(A.ne(n, k), all), A.lor(A.eq(n, k), any)
    end
    local body = { A.assign(out[1], all), A.assign(out[2], any), A.assign(out[0], choice) }
    assert.same({ -7, 0, 1 }, run(body, 7, { 1, 2, 2 }))
    assert.same({ 300, 1, 0 }, run(body, 300, { 1, 2, 2 }))
  end)

  it("calls helpers with pointers, arrays and early returns", function()
    local list, cell, row = A.symbol("list", "int32[4]"), A.symbol("cell", "private int32*"), A.symbol("row", "int32*")
    local sign = A.func("sign", { i }, "int32", { A.when(A.lt(i, 0), A.ret(-1)), A.assign(i, A.min(i, 1)), A.ret(i) })
    local double = A.func("double", { cell }, "void", A.update(A.deref(cell), "*", 2))
    local primes = A.table("primes", "uint8", { 2, 3, 5, 7 })
    local results = run({
      A.declare(list, { 1, n, 3, 4 }),
      A.declare(j, 21),
      double(list),
      double(A.address(list[1])),
      double(A.address(j)),
      A.declare(row, out + 1),
      A.assign(row[-1], list[0] + list[1] + j),
      A.assign(row[0], sign(-n) * 100 + sign(sign(n)) * 10 + sign(0) + n),
      A.assign(row[1], primes[n % 4] + (row - out) + #list + #out),
    }, 7, { 0, 0, 0 })
    assert.same({ 58, -83, 15 }, results)
  end)

  it("splices nodes into verbatim text", function()
    local lanes =
      A.verbatim({ opencl = "popcount($1)", cuda = "__popc($1)", c = "__builtin_popcount($1)", type = "int32" }, n + 1)
    local results = run(
      { A.declare(i, 5), A.verbatim("$1 *= $2 /* $$ */", i, 2 + n), A.assign(out[0], i + lanes) },
      6,
      { 0 }
    )
    assert.same({ 43 }, results)
    local only_cuda = A.kernel("k", {}, A.verbatim { cuda = "__syncwarp()" })
    support.raises("no text for opencl", A.source, only_cuda, "opencl")
    support.raises("operand's number, and there are 1", A.verbatim, "$2", i)
  end)

  it("runs a plain function on its arrays' device", function()
    local x, total = A.symbol("x", "const float64*"), A.symbol("total", "float64")
    local norm = A.func("norm", { x }, "float64", {
      A.declare(total),
      A.omp("parallel for reduction(+:$1)", A.for_range(i, 0, #x, A.update(total, "+", x[i] * x[i])), total),
      A.ret(A.sqrt(total)),
    })
    assert.equal(200, norm:run(mk.full(10000, 2)))
  end)
end)

describe("a plain C function", function()
  it("returns a value and prints by itself", function()
    local gcd = A.func("gcd", { i, j }, "int32", {
      A.while_loop(j, { A.declare(n, i % j), A.assign(i, j), A.assign(j, n) }),
      A.ret(i),
    })
    assert.equal(21, trees.assert_compiles(gcd):run(1071, 462))
    assert.matches("\nint32_t gcd%(int32_t i, int32_t j%) {", gcd:source("c"))
    support.raises("'same' returns a pointer", A.run, A.func("same", { out }, "int32*", A.ret(out)), mk.zeros(1))
    support.raises("'gcd' takes 2 arguments, got 1", A.run, gcd, 1)
    support.raises("parameter 'j': expected int32, got 2.5", A.run, gcd, 1, 2.5)
  end)

  it("takes OpenMP directives, clauses and calls", function()
    local team = A.func("team", { n, out }, "int32", {
      A.declare(sum),
      A.omp("parallel num_threads($1)", {
        A.assign(out[A.omp_get_thread_num()], A.omp_get_num_threads()),
        A.omp("barrier"),
        A.omp(
          "for collapse(2) schedule(dynamic)",
          A.for_range(i, 0, 10, A.for_range(j, 0, n, A.omp("atomic", A.update(sum, "+", out[j]))))
        ),
      }, n),
      A.ret(sum),
    })
    local seen = mk.zeros(3, "int32"):to("c")
    assert.equal(90, trees.assert_compiles(team):run(3, seen))
    assert.same({ 3, 3, 3 }, seen:totable())
    assert.equal(1, A.func("after", {}, "int32", { A.declare(i), A.omp("barrier", A.assign(i, 1)), A.ret(i) }):run())
    support.raises("one line", A.omp, "parallel\n#error", {})
    support.raises(
      "no loop here that a break",
      A.func,
      "f",
      {},
      "void",
      A.omp("for", A.for_range(i, 0, 3, A.break_loop()))
    )
  end)

  it("keeps the forms that OpenMP needs, whatever checks and calls they hold", function()
    local x = A.symbol("x", "const int32*")
    local function result(body)
      local results = mk.zeros(4, "int32", "c")
      trees
        .assert_compiles(A.func("f", { n, x, out }, "void", body))
        :run(3, mk.array({ 3, 1, 1 }, "int32", "c"), results)
      return results:totable()
    end
    local function each(body, directive) return A.omp(directive or "parallel for", A.for_range(i, 0, n, body)) end
    local function add(place, value) return A.omp("atomic", A.update(place, "+", value)) end
    assert.same({ 0, 6, 0, 3 }, result(each(add(out[x[i]], #x))))
    assert.same({ 3, 0, 0, 3 }, result(each(A.for_range(j, 0, 4, n, add(out[j], 1)), "parallel for collapse(2)")))
    local grows = A.when(A.lt(out[i], 9), A.update(out[i], "+", 1))
    assert.same({ 2, 2, 2, 0 }, result(each(A.for_range(j, 0, out[i] + 2, grows))))
    local loop = A.for_loop(A.declare(i, 0), A.lt(i, n // x[x[1]]), A.post_increment(i), A.assign(out[i], 1))
    assert.same({ 1, 1, 1, 0 }, result(A.omp("parallel for", loop)))
    local u = A.symbol("u", "uint32")
    assert.same({ 0, 0, 0, 0 }, result(A.omp("parallel for", A.for_range(u, 0, 0, A.assign(out[u], 1)))))
    local checked_limit = A.for_range(j, 0, x[x[1]] + 1, add(out[j], 1))
    assert.same({ 3, 3, 0, 0 }, result(each(checked_limit, "parallel for collapse(2)")))
    support.raises("out of range for 'x'", result, each(A.for_range(j, 0, x[x[0]], {}), "parallel for collapse(2)"))
  end)

  it("checks subscripts inside a parallel loop", function()
    local fill = A.func("fill", { n, out }, "void", A.omp("parallel for", A.for_range(i, 0, n, A.assign(out[i], 1))))
    local whole = mk.zeros(5, "int32"):to("c")
    support.raises("index 4 is out of range for 'out'", A.run, fill, 5, whole[{ { 1, 4 } }])
    assert.same({ 1, 1, 1, 1, 0 }, whole:totable())
  end)
end)
