-- The generated products and mk.matmul, against plain Lua. Nearly every case compiles a kernel, and PoCL is slow to,
-- so it and Oclgrind get only the cases that are marked `always`. spec/gemm_sweep.lua goes further.
local matrices = require "spec.gemm_support"
local mk = require "moonkern"
local support = require "spec.support"

local gemm = require "moonkern.blas.gemm"

local function tiled(rows, columns, depth, thread_rows, thread_columns, slices)
  local p = { kernel = "tiled", rows = rows, columns = columns, depth = depth, slices = slices }
  p.thread_rows, p.thread_columns = thread_rows, thread_columns
  return { parameters = p }
end

local SMALL_BLOCKS =
  { kernel = "packed", rows = 3, vectors = 2, lanes = 4, depth = 8, panel = 2, block = 2, unroll = 1 }

local CASES = {
  cpu = {
    { "float32", 55, 37, 270, always = true },
    { "float32", 7, 300, 3 },
    { "float32", 130, 70, 61, layouts = { "columns", "columns" }, options = { parameters = SMALL_BLOCKS } },
    { "float64", 19, 23, 17, layouts = { "scattered", "scattered", "scattered" } },
    { "complex64", 13, 21, 260, layouts = { "padded", "columns", "columns" }, options = { conjugate_a = true } },
    { "complex128", 9, 11, 7, layouts = { "columns" }, options = { conjugate_b = true } },
    { "float16", 17, 18, 19 },
    { "float32", 3, 75, 9, always = true },
    { "complex64", 45, 1, 21 },
    { "complex64", 2, 1100, 11, options = { conjugate_b = true } },
    { "float64", 3, 3, 20001 },
    { "float32", 1, 9000, 11 },
    { "complex64", 7, 5, 2101, layouts = { "columns" }, options = { conjugate_b = true } },
    { "float64", 5, 7, 1030, layouts = { "rows", "columns" } },
  },
  gpu = {
    { "float32", 36, 68, 28, options = tiled(32, 64, 8, 8, 8), always = true },
    { "float32", 37, 19, 100, layouts = { "columns", "columns" }, options = tiled(32, 16, 16, 4, 2, 3), always = true },
    { "float64", 20, 34, 6, layouts = { "columns", "columns", "columns" } },
    { "complex64", 18, 20, 22, options = { conjugate_b = true } },
    { "complex128", 19, 9, 17, layouts = { "scattered", "padded", "scattered" }, options = { conjugate_a = true } },
    { "float16", 16, 12, 20 },
    { "float32", 9, 1, 70, always = true },
    { "complex64", 2, 3, 2100 },
  },
}

local function flat(x) return x:copy():reshape(x:size()):totable() end

-- Element by element, from flat lists.
local function multiply_batches(a, b, shape)
  local function at(x, index)
    local own, position = x:shape(), 0
    for d, size in ipairs(own) do
      position = position * size + (size > 1 and index[d - #own + #index] or 0)
    end
    return position + 1
  end
  local left, right, rank, count = flat(a), flat(b), #shape, 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  return support.list(count, function(position)
    local index, rest, sum = {}, position - 1, 0
    for d = rank, 1, -1 do
      index[d], rest = rest % shape[d], rest // shape[d]
    end
    local row, column = index[rank - 1], index[rank]
    for l = 0, a:size(#a:shape()) - 1 do
      index[rank - 1], index[rank] = row, l
      local factor = left[at(a, index)]
      index[rank - 1], index[rank] = l, column
      sum = sum + factor * right[at(b, index)]
    end
    return sum
  end)
end

local function draw(random, shape, type)
  local x = mk.empty(shape, type)
  x:reshape(x:size()):assign(support.list(x:size(), function() return random(-3, 3) end))
  return x
end

support.each_device(function(device)
  local info = device:info()
  local is_thorough = info.backend == "c" or not info.is_cpu and not info.name:find("Oclgrind")

  for family, cases in pairs(CASES) do
    describe(("gemm's kernels for a %s"):format(family:upper()), function()
      for position, case in ipairs(cases) do
        local is_native = (family == "cpu") == info.is_cpu
        if (is_native or info.backend == "c") and (is_thorough or case.always) then
          it(("multiply %s, %dx%dx%d"):format(table.unpack(case)), function()
            case.options = case.options or {}
            case.options.family = family
            matrices.check_gemm(support.random(position), case)
          end)
        end
      end
    end)
  end
  if not is_thorough then return end

  describe("gemm", function()
    it("compiles nothing for a new size", function()
      local function multiply(m, n, k)
        return mk.matmul(mk.frombytes(("\0"):rep(4 * m * k), { m, k }, "float32"), mk.zeros({ k, n }, "float32")):eval()
      end
      multiply(33, 31, 29)
      local before = mk.stats().compiles
      for _, sizes in ipairs { { 35, 29, 31 }, { 31, 33, 17 }, { 47, 45, 43 } } do
        multiply(table.unpack(sizes))
      end
      assert.equal(before, mk.stats().compiles)
    end)

    it("only scales when alpha or the depth is 0", function()
      local c, unknown = mk.array({ { 1, 2 }, { 3, 4 } }, "float32"), mk.full({ 2, 2 }, 0 / 0, "float32")
      assert.same({ { 2, 4 }, { 6, 8 } }, gemm(0, unknown, unknown, 2, c):totable())
      local a, b = mk.zeros({ 2, 0 }, "float32"), mk.zeros({ 0, 2 }, "float32")
      assert.same({ { -2, -4 }, { -6, -8 } }, gemm(math.huge, a, b, -1, c):totable())
    end)

    it("scales each part of C by a real beta, so that one part's infinity or NaN leaves the other alone", function()
      local olds = { { 1, math.huge }, { -math.huge, 3 }, { 0 / 0, 5 } }
      for _, sizes in ipairs { { 13, 21, 260 }, { 2, 3, 2100 } } do
        local m, n, k = table.unpack(sizes)
        for _, options in ipairs { {}, { family = "gpu" } } do
          local c = mk.array(matrices.build(m, n, function(_, j) return olds[(j - 1) % 3 + 1] end), "complex64")
          gemm(1, mk.ones({ m, k }, "complex64"), mk.full({ k, n }, { 1, 2 }, "complex64"), 2, c, options)
          local row = c[m]:totable()
          assert.same({ { k + 2, math.huge }, { -math.huge, 2 * k + 6 }, 2 * k + 10 }, { row[1], row[2], row[3][2] })
          assert.is_true(row[3][1] ~= row[3][1])
        end
      end
    end)

    it("writes nothing outside its view", function()
      local whole = mk.zeros({ 12, 23 }, "float32")
      gemm(1, mk.ones({ 10, 5 }, "float32"), mk.ones({ 5, 21 }, "float32"), 0, whole[{ { 2, -2 }, { 2, -2 } }])
      local function expected(i, j) return (i == 1 or i == 12 or j == 1 or j == 23) and 0 or 5 end
      assert.same(matrices.build(12, 23, expected), whole:totable())
    end)

    it("leaves an earlier expression its value", function()
      local c = mk.ones({ 8, 8 }, "float32")
      local twice = c * 2
      gemm(1, mk.ones({ 8, 8 }, "float32"), mk.ones({ 8, 8 }, "float32"), 0, c)
      assert.same({ 2, 8 }, { twice[1][1], c[1][1] })
    end)
  end)

  describe("matmul", function()
    it("takes vectors", function()
      local m, v = mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32"), mk.array({ 1, 0, -1 }, "float32")
      assert.same({ -2, -2 }, mk.matmul(m, v):totable())
      assert.same({ -2, -2 }, v:matmul(m:transpose()):totable())
      assert.equal(2, mk.matmul(v, v))
      assert.same({ { -2 }, { -2 } }, mk.matmul(m:reshape { 2, 1, 3 }, v):totable())
    end)

    it("broadcasts over batches", function()
      local random = support.random(5)
      for _, shapes in ipairs {
        { { 3, 7, 5 }, { 3, 5, 9 }, { 3, 7, 9 } },
        { { 2, 3, 7, 5 }, { 5, 9 }, { 2, 3, 7, 9 } },
        { { 2, 1, 2, 7, 5 }, { 3, 2, 5, 9 }, { 2, 3, 2, 7, 9 } },
      } do
        local a, b = draw(random, shapes[1], "float32"), draw(random, shapes[2], "float32")
        local c = mk.matmul(a, b)
        assert.same(shapes[3], c:shape())
        assert.same(multiply_batches(a, b, shapes[3]), flat(c))
      end
    end)

    it("promotes types, wraps integers and sums float16 in float32", function()
      local bytes = mk.full({ 9, 9 }, 100, "int8")
      local wrapped, promoted = mk.matmul(bytes, bytes), mk.matmul(bytes, mk.ones({ 9, 9 }, "float32"))
      assert.same(
        { "int8", -112, "float32", 900 },
        { wrapped:dtype(), wrapped[9][9], promoted:dtype(), promoted[1][1] }
      )
      assert.equal((1 << 62) + 3, mk.matmul(mk.array { 1 << 31, -1 }, mk.array { 1 << 31, -3 }))
      local links = mk.array { { true, false }, { false, false } }
      assert.same({ { true, false }, { false, false } }, mk.matmul(links, links):totable())
      assert.equal(4096, mk.matmul(mk.ones({ 17, 4096 }, "float16"), mk.ones({ 4096, 18 }, "float16"))[17][18])
    end)

    it("takes expressions and empty arrays, and keeps no memory", function()
      local x = mk.ones({ 8, 8 }, "float32")
      assert.equal(16, mk.matmul(x * 2, x)[8][8])
      assert.same({ 0, 3, 2 }, mk.matmul(mk.zeros { 0, 3, 4 }, mk.zeros { 4, 2 }):shape())
      assert.same({ { 0, 0 } }, mk.matmul(mk.zeros({ 1, 0 }, "float32"), mk.zeros({ 0, 2 }, "float32")):totable())
      collectgarbage()
      local before = mk.stats().bytes
      mk.matmul(x, x):eval():close()
      assert.equal(before, mk.stats().bytes)
    end)

    it("is tuned, and then runs the winner without compiling", function()
      local folder <close> = support.folder()
      local script = [[
        local a, c = mk.full({ 40, 36 }, 2, "float32"), mk.zeros({ 40, 40 }, "float32")
        mk.matmul(a, a:transpose()):eval()
        local best, report = mk.tune_matmul(a, a:transpose(), { trials = 3, progress = false })
        local problem = require("moonkern.blas.gemm_choice").tuning_problem(a, a:transpose(), c)
        local chosen = require("moonkern.tune.choice")("gemm", a:device(), problem.shape, problem)
        local before = mk.stats().compiles
        print(#report.results, #report.failures, chosen.rows == best.rows, mk.matmul(a, a:transpose())[40][40])
        print(mk.stats().compiles - before)
      ]]
      local said = support.run_lua(script, { MOONKERN_TUNING = folder.path, MOONKERN_DEVICE = device:selector() })
      assert.equal("3\t0\ttrue\t144.0\n0\n", said)
      support.raises("tune_matmul has no option 'run'", mk.tune_matmul, mk.ones(2), mk.ones(2), { run = print })
    end)

    it("names what does not fit, at the caller's line", function()
      local x = mk.zeros { 2, 3 }
      support.raises(
        "gemm_spec.lua:%d+: matmul: cannot multiply 2x3 by 2x3, since 3 is not 2",
        function() mk.matmul(x, x) end
      )
      support.raises(
        "batches of 2x1x1 and 3x1x1 do not broadcast",
        mk.matmul,
        mk.zeros { 2, 1, 1 },
        mk.zeros { 3, 1, 1 }
      )
      support.raises("second argument must be an array", mk.matmul, x, 2)
      support.raises("expected numbers, got an array of float32x2", mk.matmul, mk.zeros(2, "float32x2"), x)
    end)
  end)
end)

describe("gemm's kernels for a GPU, under Oclgrind", function()
  it("have no race, divergence or bad access", function()
    if not select(2, support.shell("oclgrind --version")) then return pending("Oclgrind is not installed") end
    local command = "MOONKERN_DEVICE=opencl oclgrind --data-races --build-options -cl-opt-disable lua5.4 spec/run.lua "
    local said, succeeded =
      support.shell(command .. "--filter='for a GPU' --filter-out=Oclgrind spec/gemm_spec.lua spec/level3_spec.lua")
    assert(succeeded and said:find("4 successes") and not said:find("Kernel: "), said)
  end)
end)
