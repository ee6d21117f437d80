local mk = require "moonkern"
local support = require "spec.support"

local list = support.list

support.each_device(function()
  describe("a pending expression", function()
    it("keeps its operand's values through every kind of write", function()
      local clear = mk.kernel(function(x) x[mk.global_id()] = 0 end)
      for name, write in pairs {
        element = function(x) x[2] = 0 end,
        fill = function(x) x:assign(0) end,
        table = function(x) x[{ { 1, 2 } }] = { 0, 0 } end,
        copy = function(x) x:assign(mk.zeros(4, "int64")) end,
        elsewhere = function(x) x:assign(mk.zeros(4, "int64", "c")) end,
        expression = function(x) x:assign(x + -2) end,
        launch = function(x) clear:launch(4, x) end,
        close = function(x) x:close() end,
      } do
        local x = mk.array { 1, 2, 3, 0 }
        x[4] = 4 -- still on the host
        local whole, part = x + 1, x[{ { 2, 2 } }] + 1
        write(x)
        assert.same({ { 2, 3, 4, 5 }, { 3 } }, { whole:totable(), part:totable() }, name)
        if name ~= "close" then assert.equal(0, x[2], name) end
      end
    end)

    it("leaves the border of a large array whose interior is assigned from itself", function()
      local n = 600
      local rows = list(n, function(i)
        return list(n, function(j) return (i * j) % 7 end)
      end)
      local u, inside = mk.array(rows, "int32"), { 2, -2 }
      local row = u[n]
      u[{ inside, inside }] = u[{ { 1, -3 }, inside }] + u[{ inside, { 3, -1 } }]
      assert.same(
        list(n, function(i)
          return list(n, function(j)
            if i == 1 or j == 1 or i == n or j == n then return rows[i][j] end
            return rows[i - 1][j] + rows[i][j + 1]
          end)
        end),
        u:totable()
      )
      row[1] = 9
      assert.equal(9, u[n][1])
    end)

    it("is seen by a kernel's repeated launch after its array changes buffers", function()
      local x, y = mk.ones(4, "int64"), mk.zeros(4, "int64")
      local copy = mk.kernel(function(from, to) to[mk.global_id()] = from[mk.global_id()] end)
      local old = x + 0
      copy:launch(4, x, y)
      x:assign(5)
      copy:launch(4, x, y)
      assert.same({ 5, 1 }, { y[4], old[4] })
    end)
  end)
end)

describe("temporaries", function()
  local previous
  setup(function() previous = mk.use("c") end)
  teardown(function() mk.use(previous or mk.device()) end)

  local function without_collector(action)
    collectgarbage()
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local before = mk.stats()
    action()
    return mk.stats().bytes - before.bytes, mk.stats().launches - before.launches
  end

  it("hold no memory and cost no pass once a time step has used them", function()
    local u, v, inside = mk.ones { 40, 40 }, mk.ones { 40, 40 }, { 2, -2 }
    local function f(w) return -mk.tanh(w) / (1 + w * w) * (2.5 - w * w) end
    assert.same({ 0, 20 }, {
      without_collector(function()
        for _ = 1, 10 do
          u:assign(u + 0.1 * f(u))
          v[{ inside, inside }] = 0.5 * (u[{ { 1, -3 }, inside }] + u[{ inside, { 3, -1 } }])
          u, v = v, u
        end
      end),
    })
  end)

  it("hold no memory once a loop's body has used them from its variables", function()
    local u, v, inside, dt = mk.ones { 40, 40 }, mk.ones { 40, 40 }, { { 2, -2 }, { 2, -2 } }, 0.1
    local function f(w)
      local square = w * w
      return 1 - square
    end
    assert.same({ 0, 20 }, {
      without_collector(function()
        for step = 1, 10 do
          local rate = f(u)
          local square = rate * rate
          u:assign(u + dt * rate / (1 + square))
          local sum = u[{ { 1, -3 }, { 2, -2 } }] + u[{ { 2, -2 }, { 3, -1 } }]
          v[inside]:assign(u[{ { 2, -2 }, { 2, -2 } }] + sum)
          u, v = v, u
          if step == 0 then break end
        end
      end),
    })
  end)

  it("run in place in the pairs of mk.fuse", function()
    local u, v = mk.ones(100), mk.zeros(100)
    assert.same({ 0, 3 }, {
      without_collector(function()
        for _ = 1, 3 do
          mk.fuse({ u, u + v }, { v, v - mk.abs(u) })
        end
      end),
    })
    assert.same({ -2, -2 }, { u[1], v[1] })
  end)

  it("let a history of small results go of the arrays that they came from", function()
    local w, rows, sums = mk.ones { 300, 300 }, {}, {}
    collectgarbage()
    local before = mk.stats().bytes
    for step = 1, 60 do
      rows[step], sums[step] = w[1] + w[2], (2 * w):sum(1)
      w:assign(w + 1)
    end
    collectgarbage()
    assert.is_true(mk.stats().bytes - before < 12 * 8 * w:size())
    for step = 1, 60 do
      assert.same({ 2 * step, 600 * step }, { rows[step][300], sums[step][1][300] })
    end
  end)

  it("compile a few kernels for a loop that rebinds through reductions", function()
    local u, compiles = mk.rand({ 3, 4 }, 1):eval(), mk.stats().compiles
    for _ = 1, 100 do
      u = u / u:sum(1)
      u = u / u:sum(2)
    end
    assert.near(3, u:sum(), 1e-12)
    assert.is_true(mk.stats().compiles - compiles <= 8)
  end)

  it("stay bounded in a loop that rebinds its state", function()
    local u, expected, peak, compiles = mk.ones(1000), 1, 0, nil
    for step = 1, 3000 do
      u, expected = u + 0.001 * (u * (2 - u)), expected + 0.001 * (expected * (2 - expected))
      if step == 100 then compiles = mk.stats().compiles end
      if step % 500 == 0 then
        collectgarbage()
        peak = math.max(peak, mk.stats().bytes)
      end
    end
    assert.equal(compiles, mk.stats().compiles)
    assert.is_true(peak - mk.stats().bytes <= 8000)
    assert.equal(expected, u[1000])
  end)

  it("are collected without help when they are large", function()
    local x, peak = mk.zeros(1 << 20), 0
    for _ = 1, 100 do
      (x + 1):eval()
      peak = math.max(peak, mk.stats().bytes)
    end
    assert.is_true(peak - mk.stats().bytes < 100 << 20)
  end)

  -- Each gives a list of things that must all still hold x + 1, whatever its bytecode looks like.
  local escapes = {
    "local a = x + 1; local b = a + 1; return { a }",
    "local a = x + 1; local b = x + 1; a = a + b; return { b }",
    "local b = x + 1; x:assign(b); return { b }",
    "local b = x + 1; x[{ {} }] = b; return { b }",
    "local b = x + 1; local _ = b[1], b:sum(); return { b }",
    "local b = x + 1; local _ = b * b; return { b }",
    "local b = x + 1; local _ = -b; return { b }",
    "local b = x + 1; local _ = 1 - b; return { b }",
    "local b = x + 1; local two = 2; local _ = two / b; return { b }",
    "local b = x + 1; for _ = 1, 2 do x = b * 2 end return { b }",
    "local b, n = x + 1, 0; repeat x = b * 2; n = n + 1 until n == 2; return { b }",
    "local p, kept; local function keep() kept = p; return 1 end; p = x + 1; p = p + keep(); return { kept }",
    "local p; local function f() p = x + 1; return p end; local _ = f() * 2; return { p }",
    "local get; local function f() local p = x + 1; get = function() return p end; return p end;"
      .. "local _ = f() * 2; return { get() }",
    "local kept = {}; local function keep(v) kept[1] = v; return v end; local _ = keep(x + 1) * 2; return kept",
    "local kept = {}; local t = setmetatable({}, { __add = function(_, v) kept[1] = v; return v end });"
      .. "local _ = (t + (x + 1)) * 2; return kept",
    "local pair = { x:copy(), x + 1 }; mk.fuse(pair); return pair",
    "local b = x + 1; mk.fuse({ x:copy(), b }); return { b }",
    "local kept; local function keep(t) kept = t; return t end; mk.fuse(keep { x:copy(), x + 1 }); return kept",
    "local t = {}; for i = 1, 2 do local b = x + 1; local _ = b * 2; t[i] = b end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; t[i] = b; local _ = b * 2 end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; table.insert(t, b); local _ = b * 2 end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; local _ = b * 2; if i > 0 then t[i] = b end end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; t[i] = b:eval(); local _ = b * 2 end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; local c = b; local _ = mk.abs(b); t[i] = c end return t",
    "local t = {}; for i = 1, 2 do local b = x + 1; local _ = -b; for j = 1, 2 do t[j] = b end end return t",
    "local f; for _ = 1, 2 do local b; f = function() return b end; b = x + 1; local _ = b * 2 end return { f() }",
    "local b; for _ = 1, 2 do b = x + 1; local _ = b * 2 end return { b }",
    "local c; for _ = 1, 2 do local b = x + 1; c = b; local _ = b * 2 end return { c }",
    "local c; for _ = 1, 2 do local b = x + 1; b = b * 2; local _ = -b; c = b / 2 end return { c }",
    "local function f() local b = x + 1; local _ = b * 2; return nil, b end return { (select(2, f())) }",
    "local t = {}; local function f(n) local b = x + 1; local _ = -b; if n then return end t[1] = b end f() return t",
    "local kept; for _, f in ipairs { function(b) kept = b end, mk.abs } do local b = kept or x + 1; f(b) end "
      .. "return { kept }",
    "local kept; for _, s in ipairs { { f = function(b) kept = b end }, { f = mk.abs } } do "
      .. "local b = kept or x + 1; s.f(b) end return { kept }",
    "local kept; local function scale(w, b) b = b or x + 1; local _ = w * b end;"
      .. "scale(setmetatable({}, { __mul = function(_, b) kept = b end })); scale(2, kept); return { kept }",
    "local t = {}; t[1] = x + 1; local _ = t[1] * 2; return t",
    "local t = { x + 1, x + 1 }; local _ = t[1] * t[2]; return t",
    "local kept; local function apply(f, g) return f(g(x, 1)) end;"
      .. "apply(function(v) kept = v end, function(a, b) return a + b end); apply(mk.exp, function() return kept end);"
      .. "return { kept }",
    "local e = (x + 1):eval(); local _ = e * 2; return { e }",
    "local function both() return x + 1, x + 1 end; local a, b = both(); local _ = a * b; return { a, b }",
    "local f = coroutine.wrap(function() return (x + 1) + coroutine.yield(x + 1) end) return { (f()), f(0) }",
    "local a = x:gt(0) and x + 1 or x; local _ = a * 2; return { a }",
  }

  it("are never mistaken for values that the script still holds", function()
    for _, text in ipairs(escapes) do
      local chunk = assert(load("local mk, x = ... " .. text))
      for _, stripped in ipairs { false, true } do
        for _, kept in ipairs(load(string.dump(chunk, stripped))(mk, mk.array { 1, 2 })) do
          assert.same({ 2, 3 }, kept:totable(), text)
        end
      end
    end
  end)
end)
