-- Products through cuBLAS. Without it, a column-major gemm in plain Lua checks what it would be asked.
local matrices = require "spec.gemm_support"
local mk = require "moonkern"
local support = require "spec.support"

local axis = require "moonkern.axis"
local core = require "moonkern.core.cublas"
local cublas = require "moonkern.blas.cublas"
local gemm = require "moonkern.blas.gemm"
local host = require "moonkern.core.host"
local whole = require("moonkern.core.tune").whole

local LAYOUTS = { "rows", "columns", "padded" }

-- Calls `body`, and gives the number of products that went to `multiply`.
local function count_calls(multiply, body)
  local original, count = core.gemm, 0
  function core.gemm(...)
    count = count + 1
    return multiply(...)
  end
  local ok, message = pcall(body)
  core.gemm = original
  assert(ok, message)
  return count
end

local function plain_gemm(alpha, a, b, beta, c, _, m, n, k, count, ...)
  local numbers = { ... }
  local function pair(value) return type(value) == "table" and value or { value, 0 } end
  local function open(array, position, rows, columns)
    local operation, leading, step = table.unpack(numbers, position, position + 2)
    assert(leading >= (operation == 0 and rows or columns))
    local flat, offset = whole(array), select(2, host.strides(array))
    return function(item, i, j, new)
      local at = offset + item * step + (operation == 0 and i + j * leading or j + i * leading) + 1
      flat[at] = new and matrices.value(new, array:dtype()) or flat[at]
      return operation == 2 and matrices.conjugate(flat[at]) or pair(flat[at])
    end
  end
  local left, right, result = open(a, 1, m, k), open(b, 4, k, n), open(c, 7, m, n)
  for item = 0, count - 1 do
    local function read(matrix, rows, columns)
      return matrices.build(
        rows,
        columns,
        function(i, j) return beta == 0 and matrix == result and { 0, 0 } or matrix(item, i - 1, j - 1) end
      )
    end
    local values = matrices.product(pair(alpha), read(left, m, k), read(right, k, n), pair(beta), read(result, m, n))
    matrices.map(values, function(value, i, j) return result(item, i - 1, j - 1, value) end)
  end
end

local function check_views(types, multiply, has_kernels)
  it("takes every dense layout, conjugated where it is transposed", function()
    local random, products = support.random(1), 0
    local calls = count_calls(multiply, function()
      for _, type in ipairs(types) do
        for code = 0, 26 do
          local layouts = { LAYOUTS[code % 3 + 1], LAYOUTS[code // 3 % 3 + 1], LAYOUTS[code // 9 + 1] }
          local sizes = ({ { 5, 7, 3 }, { 1, 6, 4 }, { 6, 1, 4 }, { 4, 5, 1 } })[code % 4 + 1]
          local options = { parameters = cublas.CANDIDATE }
          for position, name in ipairs { "conjugate_a", "conjugate_b" } do
            options[name] = (layouts[position] == "columns") ~= (layouts[3] == "columns") and code % 4 == 0
          end
          matrices.check_gemm(random, { type, sizes[1], sizes[2], sizes[3], layouts = layouts, options = options })
          products = products + 2
        end
      end
    end)
    assert.equal(products, calls)
  end)

  it("takes a batch, with a factor that all share", function()
    local a, b = mk.range(1, 24):astype("float64"):reshape { 4, 2, 3 }, mk.array({ { 1, 0 }, { 0, 2 } }, "float64")
    local c, options = mk.full({ 4, 2, 3 }, 0 / 0, "float64"), { parameters = cublas.CANDIDATE }
    assert.equal(1, count_calls(multiply, function() gemm(1, b, a, 0, c, options) end))
    assert.same(
      { { { 1, 2, 3 }, { 8, 10, 12 } }, { { 19, 20, 21 }, { 44, 46, 48 } } },
      { c[1]:totable(), c[4]:totable() }
    )
  end)

  it("leaves other views to the generated kernels", function()
    local calls = count_calls(multiply, function()
      for position = 1, has_kernels and 3 or 1 do
        local case = { types[1], 5, 7, 3, layouts = { [position] = "scattered" } }
        case.options = { parameters = cublas.CANDIDATE }
        matrices.check_gemm(support.random(position), case)
      end
    end)
    assert.equal(0, calls)
  end)
end

describe("mk.use_cublas", function()
  it("gives the previous mode, and refuses an unknown one", function()
    local first = mk.use_cublas("off")
    support.raises(
      'cublas_spec.lua:%d+: .* must be "on", "off" or "tf32", got true',
      function() mk.use_cublas(true) end
    )
    assert.equal("off", mk.use_cublas(first))
    local said = support.shell(support.lua_command("mk.matmul(mk.ones(1), mk.ones(1))", { MOONKERN_CUBLAS = "no" }))
    assert.matches("MOONKERN_CUBLAS must be", said)
  end)
end)

support.each_device(function(device)
  local info = axis.info(device)
  if info.backend == "c" then
    describe("a stand-in for cuBLAS", function()
      lazy_setup(function() info.backend = "cuda" end)
      lazy_teardown(function() info.backend = "c" end)
      check_views({ "complex128" }, plain_gemm)
    end)
  end
  if device:backend() ~= "cuda" then return end
  local has_started, reason = core.start(device)
  if not has_started then return pending(reason) end

  describe("cuBLAS", function()
    check_views({ "float32", "float16", "float64", "complex64", "complex128" }, core.gemm, true)

    it("gets large products in float16 and float64, unless it is turned off", function()
      for _, type in ipairs { "float16", "float64" } do
        local a = mk.ones({ 1500, 1500 }, type)
        local function square() assert.equal(1500, mk.matmul(a, a)[1500][1500]) end
        assert.equal(1, count_calls(core.gemm, square))
        local previous = mk.use_cublas("off")
        local calls = count_calls(core.gemm, square)
        mk.use_cublas(previous)
        assert.equal(0, calls)
      end
    end)

    it("sums float16 in float32, across slices too", function()
      local a, b = mk.full({ 16, 1 << 18 }, 64, "float16"), mk.ones({ 1 << 18, 16 }, "float16")
      b[{ { (1 << 17) + 2, -1 } }] = -1
      assert.equal(128, gemm(1, a, b, 0, mk.empty({ 16, 16 }, "float16"), { parameters = cublas.CANDIDATE })[16][16])
    end)

    it("uses TF32 only when it is asked to, whatever NVIDIA's variables say", function()
      local script = [[
        local gemm, c = require "moonkern.blas.gemm", mk.empty({ 2048, 2048 }, "float32")
        local a, b = mk.full({ 2048, 2048 }, 1 + 2 ^ -12, "float32"), mk.ones({ 2048, 2048 }, "float32")
        print(gemm(1, a, b, 0, c, { parameters = { kernel = "cublas" } })[9][9], mk.matmul(a, b)[9][9])
        mk.use_cublas("tf32")
        print(mk.matmul(a, b)[9][9])
      ]]
      local said = support.run_lua(script, { MOONKERN_DEVICE = device:selector(), NVIDIA_TF32_OVERRIDE = "1" })
      assert.equal("2048.5\t2048.5\n2048.0\n", said)
    end)

    it("serves a product within an expression, whose target may be a factor", function()
      local y = mk.ones({ 600, 600 }, "float64")
      local calls = count_calls(core.gemm, function()
        y:assign(mk.matmul(y, y) / 300 + y)
        y:assign(mk.matmul(y, y))
      end)
      assert.same({ 2, 5400, 5400 }, { calls, y:min(), y:max() })
    end)

    it("is recorded and replayed", function()
      local a, c = mk.ones({ 600, 600 }, "float64"), mk.zeros({ 600, 600 }, "float64")
      local function step() mk.blas.gemm(1, a, a, 1, c) end
      assert.equal(1, count_calls(core.gemm, function() mk.record(step):replay(5) end))
      assert.same({ 3000, 3000 }, { c:min(), c:max() })
    end)

    it("leaves an earlier expression its value, sees earlier writes, and keeps no memory", function()
      local a, c = mk.ones({ 600, 600 }, "float64"), mk.ones({ 600, 600 }, "float64")
      local twice = c * 2
      a[1][1] = 5
      assert.equal(1, count_calls(core.gemm, function() mk.blas.gemm(1, a, a, 0, c) end))
      assert.same({ 2, 624, 600 }, { twice[1][1], c[1][1], c[2][2] })
      collectgarbage()
      local before = mk.stats().bytes
      mk.blas.gemm(1, a, a, 1, c)
      assert.same({ before, 1200 }, { mk.stats().bytes, c[2][2] })
    end)
  end)
end)
