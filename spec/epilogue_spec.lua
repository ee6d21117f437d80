-- Element-wise work that follows mk.matmul. spec/expression_sweep.lua goes further, with negative seeds.
local mk = require "moonkern"
local support = require "spec.support"

local axis = require "moonkern.axis"

local seed = 0

local function draw(shape)
  seed = seed + 1
  return mk.randn(shape, seed, "float32"):eval()
end

local function counted(name, action)
  local before = mk.stats()[name]
  action()
  return mk.stats()[name] - before
end

-- `formula(p)` must take the launches of the product alone, and give the bits that it gives for a computed product.
local function assert_fuses(a, b, formula, target)
  local product, actual = a:matmul(b), nil
  local launches = counted("launches", function() product:eval() end)
  local expected = formula(product):eval()
  assert.equal(
    launches,
    counted(
      "launches",
      function() actual = target and target:assign(formula(a:matmul(b))) or formula(a:matmul(b)):eval() end
    )
  )
  assert.same({ expected:dtype(), expected:shape() }, { actual:dtype(), actual:shape() })
  assert.is_true(expected:tobytes() == actual:tobytes())
  return launches
end

support.each_device(function(device)
  local info = axis.info(device)

  describe("work after matmul", function()
    local a, b, bias, mode
    setup(function()
      a, b, bias, mode = draw { 36, 20 }, draw { 20, 44 }, draw(44), mk.use_cublas("off")
    end)
    teardown(function() mk.use_cublas(mode) end)

    it("runs in the product's launch", function()
      assert.equal(1, assert_fuses(a, b, function(p) return mk.tanh(p * 0.3 + bias) end))
    end)
    if info.is_cpu and info.backend ~= "c" then return end

    it("compiles nothing for a new number or size", function()
      local function layer(x, gain) return mk.tanh(x:matmul(b) * gain + bias):eval() end
      layer(a, 0.5)
      assert.equal(0, counted("compiles", function() layer(a[{ { 1, 33 } }], 7) end))
    end)

    it("may read its target", function()
      local c = draw { 36, 44 }
      local expected, bytes = (2 * a:matmul(b):eval() + c):tobytes(), mk.stats().bytes
      assert.equal(1, counted("launches", function() c:assign(2 * a:matmul(b) + c) end))
      assert.is_true(expected == c:tobytes() and mk.stats().bytes <= bytes)
    end)

    it("follows batches, other types and a strided target", function()
      local limits, target = draw { 3, 1, 1 }, mk.zeros({ 3, 44, 12 }, "int16"):transpose(1, 3, 2)
      local function formula(p) return (p:gt(limits) * mk.range(44)):astype("int16") end
      assert_fuses(a:reshape { 3, 12, 20 }, b, formula, target)
    end)

    it("follows a vector, and slices of the depth", function()
      local shift = draw(36)
      assert_fuses(a, draw(20), function(p) return mk.maximum(p + shift, 0) end)
      assert.equal(2, assert_fuses(draw { 3, 40000 }, draw { 40000, 3 }, function(p) return p * 0.1 + 1 end))
    end)

    it("computes a product once", function()
      local p, y, expected = a:matmul(b), mk.empty({ 36, 44 }, "float32"), a:matmul(b):tobytes()
      assert.equal(1, counted("launches", function() y:assign(-p) end))
      assert.equal(0, counted("launches", function() assert.is_true(p:tobytes() == expected) end))
    end)

    it("comes second under a reduction, or beside another product", function()
      local p = a:matmul(b):eval()
      assert.equal(p:max(), a:matmul(b):max())
      assert.equal(
        "kernel 1: over 36x44, computes matmul, reads 2 arrays and 0 numbers, writes 36x44 float32\n"
          .. "kernel 2: over 36x44, computes matmul +, reads 3 arrays and 0 numbers, writes 36x44 float32",
        (a:matmul(b) + a:matmul(b)):explain()
      )
      assert.matches("gemm_%a+_whole", (a:matmul(b) + 1):source("cuda"))
    end)
  end)
  if info.is_cpu and info.backend ~= "c" then return end

  describe("a pending product", function()
    it("does not see a later write to a factor", function()
      local whole, b = draw { 9000, 20 }, draw { 20, 44 }
      local a = whole[{ { 2, 37 } }]
      local expected, pending = a:matmul(b):tobytes(), a:matmul(b)
      whole[2][1] = 9
      b:assign(0)
      assert.is_true(expected == pending:tobytes())
    end)

    it("may be assigned to its own factor", function()
      for _, rows in ipairs { 20, 200 } do
        local a, b = draw({ rows, 20 })[{ { 1, 20 } }], draw { 20, 20 }
        local expected = a:matmul(b):tobytes()
        assert.is_true(expected == a:assign(a:matmul(b)):tobytes())
      end
    end)

    it("is computed before cuBLAS's mode changes", function()
      local pending, mode = draw({ 20, 20 }):matmul(draw { 20, 20 }), mk.use_cublas("off")
      mk.use_cublas("tf32")
      mk.use_cublas(mode)
      assert.equal("nothing to compute", pending:explain())
    end)

    it("is recorded and replayed", function()
      local x, w = mk.ones({ 36, 20 }, "float32"), mk.eye(20, 20, "float32"):eval()
      assert.matches("matmul", (x:matmul(w) + 1):explain())
      local recording <close> = mk.record(function() x:assign(2 * x:matmul(w) + x) end)
      recording:replay(3)
      assert.equal(27, x[36][20])
    end)

    it("lets go of large factors once it has waited long", function()
      local history, v = {}, draw(20)
      collectgarbage()
      local before = mk.stats().bytes
      for step = 1, 40 do
        local a <close> = draw { 1000, 20 }
        history[step] = a:matmul(v)
      end
      assert.is_true(mk.stats().bytes - before < 15 * 80000)
      mk.fuse(table.unpack(history))
    end)
  end)

  if info.backend ~= "c" then return end
  it("has an epilogue in a GPU's kernels too", function()
    local store = require "moonkern.tune.store"
    local function plan_as(is_cpu)
      info.is_cpu, store.revision = is_cpu, store.revision + 1
    end
    plan_as(false)
    finally(function() plan_as(true) end)
    local bias = draw(12)
    assert_fuses(draw { 12, 8 }, draw { 8, 12 }, function(p) return mk.maximum(p + bias, 0) end)
  end)
end)
