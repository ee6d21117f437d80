local mk = require "moonkern"
local support = require "spec.support"
local trees = require "spec.trees"

local A, raises, symbols = mk.ast, support.raises, trees.symbols

local i, j, n = symbols("int32", "i", "j", "n")
local a, b = symbols("float32", "a", "b")
local x, y = A.symbol("x", "const float32*"), A.symbol("y", "float32*")
local function of(type) return A.symbol("v", type) end

describe("typing", function()
  it("promotes as C does, with Lua's operators and weak numbers", function()
    local cases = {
      { a * 0.1, "float32" },
      { i * 0.5, "float64" },
      { a * i, "float32" },
      { a + of "float64", "float64" },
      { i / j, "float64" },
      { i ^ 2, "float64" },
      { i // j, "int32" },
      { a // 2, "float32" },
      { i + (1 << 40), "int64" },
      { of "uint8" + of "uint8", "int32" },
      { of "uint32" + i, "uint32" },
      { of "uint32" // i, "int64" },
      { of "uint64" * 0x9e3779b97f4a7c15, "uint64" },
      { A.lt(of "uint64", A.constant(-1, "uint64")), "bool" },
      { of "float16" * 2, "float16" },
      { of "float16" * a, "float32" },
      { of "complex64" * 2.5, "complex64" },
      { of "complex64" + of "float64", "complex128" },
      { A.abs(of "complex64"), "float32" },
      { of "float32x4" * 2, "float32x4" },
      { of("float32x4").zy, "float32x2" },
      { A.lt(of "int8x4", 3), "boolx4" },
      { a * A.select(A.lt(i, 0), 0.5, 2), "float32" },
      { a * A.sqrt(2), "float32" },
      { 1 << i, "int64" },
      { y + 1, "float32*" },
      { A.address(x[i]), "const float32*" },
      { of("int8[2][3]")[0], "int8[3]" },
      { of("const float64[][]")[i], "const float64[]" },
      { A.get_global_id(0), "int64" },
    }
    for _, case in ipairs(cases) do
      assert.equal(case[2], case[1]:type(), tostring(case[1]))
    end
  end)

  it("refuses an ill-typed tree where it is written", function()
    local cases = {
      ["band: expected integers, got a float32 and a int32"] = function() return (a & i) end,
      ["'x' is const"] = function() A.assign(x[0], 1) end,
      ["expected a int32, got a float32: it needs a cast"] = function() A.declare(i, a) end,
      ["2.5 is not a value of type int32"] = function() A.assign(i, 2.5) end,
      ["300 is not a value of type uint8"] = function() A.constant(300, "uint8") end,
      ["a subscript must be an integer"] = function() return x[a] end,
      ["cannot be subscripted"] = function() return a[0] end,
      ["expected a variable, an element or a field"] = function() A.assign(a + b, 1) end,
      ["no field 'mass'"] = function() return a.mass end,
      ["no lane 3"] = function() return of("float32x3").w end,
      ["names a lane twice"] = function() A.assign(of("float32x4").xx, 1) end,
      ["vectors of one type"] = function() return (of "float32x4" + of "float32x2") end,
      ["a condition must be a bool"] = function() A.when(a, {}) end,
      ["write A.eq or A.ne"] = function() A.when(i == 0, {}) end,
      ["write A.lt"] = function() return (i < j) end,
      ["write A.assign"] = function() y[0] = 1 end,
      ["no built%-in function 'sqroot'"] = function() A.call("sqroot", a) end,
      ["sqrt: expected 1 operand, got 2"] = function() A.sqrt(a, b) end,
      ["has no value"] = function() return (a + A.barrier()) end,
      ["expected a node or a number, got the string"] = function() return (a + "1") end,
      ["unknown type 'float'"] = function() A.symbol("v", "float") end,
      ["the dimension must be 0, 1 or 2"] = function() A.get_global_id(3) end,
      ["global or local memory"] = function() A.atomic_add(i, 1) end,
      ["keeps its address space and its const"] = function() A.cast(x, "float32*") end,
      ["%%d cannot print value 1"] = function() A.printf("%d", a) end,
      ["the format takes 2 values, got 1"] = function() A.printf("%d %d", i) end,
      ["conversion 1 is not one of"] = function() A.printf("%n", i) end,
      ["statement 2 of the list is nil"] = function() A.block { A.barrier(), nil, A.barrier() } end,
      ["'i' is not a parameter of 'k'"] = function() A.kernel("k", { y }, { A.assign(y[i], 0) }) end,
      ["'j' is not a parameter"] = function() A.kernel("k", { i }, { A.when(i, A.declare(j)), A.assign(i, j) }) end,
      ["'i' is declared twice"] = function() A.kernel("k", { i }, { A.declare(i) }) end,
      ["no loop here that a break"] = function() A.kernel("k", {}, { A.break_loop() }) end,
      ["counts a for_range loop"] = function() A.kernel("k", {}, A.for_range(i, 0, 3, A.assign(i, 1))) end,
      ["'k' returns nothing"] = function() A.kernel("k", {}, { A.ret(1) }) end,
      ["without returning a int32"] = function() A.func("f", { i }, "int32", A.when(i, A.ret(1))) end,
      ["parameter 'i' of 'f'"] = function() A.func("f", { i }, "int32", A.ret(i))(a) end,
      ["expected a bool, got a func"] = function() A.when(A.func("f", {}, "bool", A.ret(true)), {}) end,
      ["value 1 is a func"] = function() A.printf("%d", A.func("f", {}, "int32", A.ret(1))) end,
      ["operand 1 has no value"] = function() A.omp("parallel if($1)", {}, A.verbatim("f()")) end,
      ["cannot count down"] = function() A.for_range(of "uint64", 3, 0, -1, {}) end,
      ["walk takes a function, got nil"] = function() A.walk(a) end,
      ["find takes a kind or a function"] = function() A.find(a) end,
      ["rewrite takes a function, got table"] = function() A.rewrite(a, {}) end,
      ["unknown key 'check'"] = function() A.kernel("k", {}, {}, { check = false }) end,
    }
    for pattern, build in pairs(cases) do
      local line = debug.getinfo(build).linedefined
      local message, where = raises(pattern, build), "spec/ast_spec.lua:" .. line .. ": "
      assert.matches("^" .. where, message)
      assert.is_nil(message:find(where, 2, true))
    end
  end)

  it("does not let a shared expression outlive the scope of its symbols", function()
    local long = j * 3 + j * 5 + j * 7 + j * 9
    local body = { A.block { A.declare(j), A.assign(y[long], 0) }, A.assign(y[long], 1) }
    raises("'j' is not a parameter", A.kernel, "k", { y }, body)
  end)

  it("refuses a barrier that only some work-items reach", function()
    local id = A.get_local_id(0)
    local bodies = {
      A.when(A.lt(id, 4), A.barrier()),
      { A.when(A.ge(A.get_global_id(0), n), A.ret()), A.barrier() },
      A.for_range(i, id, n, A.barrier()),
      A.for_range(i, 0, n, { A.barrier(), A.when(A.eq(i, id), A.break_loop()) }),
      { A.declare(j), A.when(A.eq(id, 0), A.assign(j, 1)), A.when(j, A.barrier()) },
      A.when(A.gt(y[id], 0), A.func("wait", {}, "void", A.barrier())()),
    }
    for _, body in ipairs(bodies) do
      raises("only some work%-items of a group may reach this barrier", A.kernel, "k", { n, y }, body)
    end
    assert(A.kernel("k", { n, y }, A.when(A.land(A.gt(y[0], 0), A.lt(A.get_group_id(0), n)), A.barrier())))
  end)
end)

describe("a tree", function()
  local sum = a * x[i] + y[i]

  it("knows its parts and its line", function()
    local line, file = (a + b):line()
    assert.same({ debug.getinfo(1).currentline - 1, "spec/ast_spec.lua" }, { line, file })
    assert.same({ "add", "mul", "a" }, { sum:kind(), sum:children()[1]:kind(), a:name() })
    assert.equal(a, sum:children()[1]:children()[1])
    assert.equal(0.25, (a * 0.25):children()[2]:value())
    assert.equal("a * x[i] + y[i]", tostring(sum))
    assert.equal("(a + b) * -(a - b)", tostring((a + b) * -(a - b)))
  end)

  it("is walked parents first, once for each distinct node", function()
    local kinds = {}
    sum:walk(function(node)
      kinds[#kinds + 1] = node:name() or node:kind()
      return node:kind() ~= "mul"
    end)
    assert.same({ "add", "mul", "index", "y", "i" }, kinds)
    assert.same({ a, x, i, y }, sum:find("symbol"))
    assert.equal(2, #sum:find(function(node) return node:kind() == "index" end))
  end)

  it("is rewritten and substituted without being changed", function()
    local fused = sum:rewrite(function(node)
      local parts = node:children()
      if node:kind() ~= "add" or parts[1]:kind() ~= "mul" then return end
      return A.fma(parts[1]:children()[1], parts[1]:children()[2], parts[2])
    end)
    assert.equal("fma(a, x[i], y[i])", tostring(fused))
    assert.equal("2.0f * x[j + 1] + y[j + 1]", tostring(sum:substitute { [a] = 2, [i] = j + 1 }))
    assert.equal("a * x[i] + y[i]", tostring(sum))
    raises("a subscript must be an integer", A.substitute, sum, { [i] = b })
    raises("my own", A.rewrite, sum, function() error("my own") end)
  end)

  it("gives a kernel again when a kernel is rewritten", function()
    local kernel = A.kernel("k", { a, i, x, y }, A.assign(y[i], sum))
    assert.matches("void k%(int i, .*y%[i%] = 3.0f %* x", kernel:substitute({ [a] = 3 }):source("opencl"))
    assert.equal(kernel, kernel:rewrite(function() end))
    assert.matches("^kernel void k%(float32 a", tostring(kernel))
  end)

  it("keeps a helper's symbols when its caller's become values", function()
    local twice = A.func("twice", { i }, "int32", { A.declare(j, i * 2), A.ret(j) })
    local kernel = A.kernel("k", { i, j, y }, A.assign(y[j], twice(i))):substitute { [i] = 3, [j] = 0 }
    assert.matches("y[0] = float32(twice(3));", tostring(kernel), 1, true)
    assert.same({ twice }, kernel:find("func"))
  end)

  it("is simplified without a change of meaning", function()
    local cases = {
      { (i + 0) * 1 + 2 + 3 - 1, "i + 4" },
      { (i * 2) * 4 - (j - j), "i * 8" },
      { A.constant(-7, "int32") // 2 + A.constant(-7, "int32") % 2, "-3" },
      { A.constant(0x7fffffff, "int32") + 1, "-2147483648" },
      { A.select(A.lt(A.constant(1, "int32"), 2), a * 1, b), "a" },
      { a + 0, "a + 0.0f" },
      { a * 0, "a * 0.0f" },
      { A.cast(x[i], "int32") * 0, "int32(x[i]) * 0" },
      { A.constant(1, "int32") // 0, "idiv(1, 0)" },
      { A.block { A.when(A.land(A.constant(false), i), A.barrier()), A.fence() }, "{\n    fence();\n}" },
    }
    for _, case in ipairs(cases) do
      assert.equal(case[2], tostring(case[1]:simplify()))
    end
  end)

  it("is compared by structure", function()
    assert.same({ true, false, false }, { A.constant(2, "int32"):equal(2), i:equal(2.5), x:equal(0) })
    local function build(factor)
      local p, q = symbols("float32", "p", "q")
      return p * factor + q * p
    end
    assert.is_true(build(2):equal(build(2)))
    assert.is_false(build(2):equal(build(3)))
    assert.is_false((a * 0.0):equal(a * -0.0))
    assert.is_false((a + a):equal(a + A.symbol("a", "float32")))
  end)

  it("is drawn by Graphviz, with its sharing", function()
    local graph = (A.symbol('a "b" \\', "float32") * sum * sum):graphviz()
    assert.equal(1, select(2, graph:gsub('label = "add', "")))
    if not select(2, support.shell("dot -V")) then return pending("Graphviz is not installed") end
    local said, succeeded = support.shell(("printf %%s %s | dot -Tplain"):format(support.quote(graph)))
    assert(succeeded, said)
    assert.equal(11, select(2, said:gsub("\nnode ", "")))
  end)
end)

describe("a large tree", function()
  it("that shares its parts stays small in every operation", function()
    local function tower()
      local value = x[0]
      for _ = 1, 300 do
        value = A.select(A.gt(value, 1), value * value, value + 1)
      end
      return A.kernel("tower", { x, y }, A.assign(y[0], value))
    end
    local kernel = tower()
    assert.is_true(kernel:equal(tower()))
    assert.is_true(#kernel:simplify():substitute({ [x] = A.symbol("z", "const float32*") }):source("cuda") < 40000)
    assert.is_true(#kernel:nodes() < 2000 and #kernel:graphviz() < 200000 and #tostring(kernel) < 100000)
  end)

  it("of choices that share a load prints in linear size", function()
    local tower = x[0]
    for k = 1, 2000 do
      tower = A.select(A.lt(i, k), tower + 1, tower * 2)
    end
    assert.is_true(#A.kernel("k", { i, x, y }, A.assign(y[0], tower)):source("cuda") < 2000 * 120)
  end)

  it("is refused past the limits", function()
    local value = a
    raises("10000 nodes deep at most", function()
      for _ = 1, 20000 do
        value = value + b
      end
    end)
    trees.kernel("deepest", { a, b, y }, A.assign(y[0], value:children()[1]:children()[1]:children()[1]))
    local statement = A.fence()
    for _ = 1, 60 do
      statement = A.block { statement, statement }
    end
    raises("4194304 nodes at most", A.kernel, "doubled", {}, statement)
    for _ = 1, 101 do
      statement = A.when(i, statement)
    end
    raises("nest 100 deep at most", A.kernel, "nested", { i }, statement)
    local cycle = {}
    cycle[1] = cycle
    raises("nest 100 deep at most", A.block, cycle)
  end)
end)
