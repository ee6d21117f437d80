-- mk.parallel against the same functions as plain Lua. Broad comparisons run on `c`, which compiles fastest;
-- parallel_sweep.lua has them all, on every device.
local everyday = require "spec.everyday_nests"
local export_cases = require "spec.export_cases"
local exporting = require "spec.export_support"
local loop_nests = require "spec.loop_nests"
local mk = require "moonkern"
local parallel_support = require "spec.parallel_support"
local polybench = require "spec.polybench"
local support = require "spec.support"

local A, array, compare, raises = mk.ast, parallel_support.array, parallel_support.compare, support.raises

local function matrix(rows, columns, seed) return array({ rows, columns }, "float64", seed or 1) end
local function vector(length, seed) return array({ length }, "float64", seed or 2) end
local function agrees(fn, ...) compare(fn, mk.parallel(fn), { ... }) end

local function check(kernel, parallel, ...)
  for _, sizes in ipairs({ ... }) do
    parallel_support.check(kernel, parallel, sizes)
  end
end

local function launches_of(fn, ...)
  local before = mk.stats().launches
  fn(...)
  return mk.stats().launches - before
end

local function scale(n, factor, x)
  for i = 1, n do
    x[i] = x[i] * factor
  end
end

describe("mk.parallel", function()
  local previous
  setup(function() previous = mk.use(assert(mk.device("c"))) end)
  teardown(function() mk.use(previous or support.devices()[1]) end)

  local others = {}
  for name in ("polynomials nearest convergence pivoting search knapsack red-black shift"):gmatch("%S+") do
    others[#others + 1] = loop_nests[name]
  end
  for _, list in ipairs({ polybench, others }) do
    for _, kernel in ipairs(list) do
      it(
        "gives plain Lua's result for " .. kernel.name,
        function() check(kernel, mk.parallel(kernel.run), { 7, 9, 5 }, { 0 }, { 1 }, { 2, 3 }, { 23, 13, 17 }) end
      )
    end
  end

  for _, kernel in ipairs({ polybench.trisolv, polybench["seidel-2d"], loop_nests.moments }) do
    it("shares out a larger " .. kernel.name, function()
      local parallel = mk.parallel(kernel.run)
      check(kernel, parallel, kernel.checked_at)
    end)
  end

  for _, kernel in ipairs({ polybench.symm, polybench.lu, loop_nests.histogram }) do
    it(
      "gives it for a GPU's plan of " .. kernel.name,
      function() check(kernel, parallel_support.as_on_gpu(kernel.run), { 19, 21 }, { 1 }) end
    )
  end

  for name, said in pairs({
    ["clamped-blur"] = "for v: unrolled",
    dilate = "for j: parallel; in vectors",
    centroids = "pieces that each have their own c",
    ["last-min"] = "for i: parallel, in pieces",
    ["rotate-3"] = "takes 3 steps at a time",
    ["swap-until"] = "as it swaps arrays; in order, because it is not a counted loop",
  }) do
    it(("says '%s' of %s, and gives plain Lua's result"):format(said, name), function()
      local kernel = everyday[name]
      local parallel = mk.parallel(kernel.run)
      check(kernel, parallel, { 7, 9, 2 }, { 0 }, { 1 }, { 2, 3 }, kernel.checked_at)
      assert.matches(
        said,
        parallel:explain(
          table.unpack(parallel_support.arguments(kernel, support.list(#kernel.sizes, function() return 1 end)))
        ),
        1,
        true
      )
    end)
  end

  it("names the array's own bin when a piece of a histogram is out of range", function()
    local x = mk.ones(100000, "int32"):copy()
    x[99000] = 2000000000
    raises("index 2000000000 is out of range for 'counts' %(extent 97", function()
      mk.parallel(loop_nests.histogram.run)(#x, x, mk.zeros(97, "int32"))
      mk.wait()
    end)
  end)

  it("finds the serial loop's winner among ties and NaNs", function()
    local function last_largest(x)
      local best, at = x[1], 1
      for i = 2, #x do
        if x[i] >= best then
          best, at = x[i], i
        end
      end
      return at
    end
    local parallel, x = mk.parallel(last_largest), vector(100001)
    x[7], x[50001], x[99000], x[100001] = 2, 0 / 0, 2, 0 / 0
    assert.equal(99000, parallel(x))
    x[1] = 0 / 0
    assert.equal(1, parallel(x))
  end)

  it("checks a shifted subscript at both ends of a vector loop", function()
    local function shifted(by, x, y)
      for i = 1, #y do
        if y[i] > 0.5 then y[i] = x[i + by[1]] end
      end
    end
    local parallel = mk.parallel(shifted)
    compare(shifted, parallel, { mk.array({ 3 }), vector(103), vector(100, 1) })
    for _, by in ipairs({ -1, 4, 1 << 32, math.maxinteger }) do
      raises("out of range for 'x'", function()
        parallel(mk.array({ by }), vector(103), mk.ones(100))
        mk.wait()
      end)
    end
  end)

  it("gives it for random nests", function()
    for seed = 11, 15 do
      parallel_support.check_nest(seed, mk.parallel)
    end
  end)

  it("keeps every rounding with reorder = false", function()
    local function sum(x, y)
      local total = 0
      for i = 1, #x do
        total = total + x[i] * y[i]
      end
      return total
    end
    local exact, x, y = mk.parallel(sum, { reorder = false }), vector(5001, 1), vector(5001, 2)
    compare(sum, exact, { x, y }, 0)
    assert.matches("serial, because", exact:explain(x, y))
    assert.matches("parallel, as a reduction into total", mk.parallel(sum):explain(x, y))
  end)

  it("treats NaNs and wrapping integers in reductions as Lua does", function()
    local x = vector(300)
    x[7], x[300] = 0 / 0, 0 / 0
    agrees(function(values)
      local skips, keeps, hash = 0, 0, 1
      for i = 1, #values do
        skips, keeps = math.max(skips, values[i]), math.max(values[i], keeps)
        hash = hash * (6364136223846793005 * i | 1)
      end
      return skips, keeps, hash
    end, x)
  end)

  it("follows the fields of structs apart", function()
    local body = mk.struct({ { "at", "float64" }, { "pull", "float64" } })
    local bodies = mk.array(support.list(40, function(i) return { at = i * i, pull = 0 } end), body)
    local function attract(all)
      for i = 1, #all do
        for j = 1, #all do
          all[i].pull = all[i].pull + all[j].at - all[i].at
        end
      end
    end
    agrees(attract, bodies)
    assert.matches("for i: parallel", mk.parallel(attract):explain(bodies))
  end)

  it("reads captured numbers, tables and arrays at each call", function()
    local weights, offset, x = { 1, 2 }, 0.5, vector(9)
    local function filter(y)
      for i = 1, #y do
        for k = 1, #weights do
          y[i] = y[i] + weights[k] * x[i + k - 1] + offset
        end
      end
    end
    local parallel = mk.parallel(filter)
    compare(filter, parallel, { vector(7) })
    weights, offset = { 3, 4, 5 }, 1.5
    compare(filter, parallel, { vector(7) })
  end)

  it("gives the serial result for arguments that overlap", function()
    local function shift(n, from, to)
      for i = 2, n do
        local before = from[i - 1]
        to[i] = before + 1
      end
    end
    local parallel, x = mk.parallel(shift), vector(50)
    compare(shift, parallel, { 50, x, x })
    local all = mk.zeros(51)
    local early, late = all[{ { 1, 50 } }], all[{ { 2, 51 } }]
    parallel(50, early, late)
    assert.same(support.list(51, function(i) return (i - 1) // 2 + 0.0 end), all:totable())
    assert.matches("arrays overlap", parallel:explain(50, early, late))
    assert.matches("for i: parallel", parallel:explain(50, x, x:copy()))
  end)

  it("takes strided views, and leaves the gaps alone", function()
    local all = matrix(9, 12)
    local expected = all:copy()
    expected[{ {}, 3 }] = expected[{ {}, 3 }] * 2
    mk.parallel(scale)(9, 2, all[{ { 9, 1, -1 }, 3 }])
    assert.same(expected:totable(), all:totable())
  end)

  it("raises at the line of a subscript that is out of range, having done what comes before", function()
    local all = mk.ones(12)
    local line = debug.getinfo(scale, "S").linedefined + 2
    raises(
      "parallel_spec.lua:" .. line .. ":.*index 9 is out of range for 'x'",
      mk.parallel(scale),
      10,
      2,
      all[{ { 1, 8 } }]
    )
    assert.same(support.list(12, function(i) return i <= 8 and 2 or 1 end), all:totable())
  end)

  it("checks the subscripts that the data decides, and only where they are used", function()
    local gather = mk.parallel(function(places, x, y)
      for i = 1, #y + 1 do
        if places[i] > 0 then y[i] = x[places[i]] end
      end
    end)
    local y = mk.zeros(2)
    gather(mk.array({ 2, 1, 0 }), mk.array({ 5.0, 6.0 }), y)
    assert.same({ 6, 5 }, y:totable())
    raises("index 3 is out of range for 'x'", function()
      gather(mk.array({ 3, 1, 0 }), mk.array({ 5.0, 6.0 }), y)
      mk.wait()
    end)
  end)

  it("takes bounds that divide, or lie near the ends of the integers", function()
    local function count(first, last, by)
      local sum = 0
      for i = first, last // by do
        sum = sum + i
      end
      return sum
    end
    local parallel = mk.parallel(count)
    compare(count, parallel, { -5, 100, 7 })
    compare(count, parallel, { math.maxinteger - 3, math.maxinteger, 1 })
    raises("division by zero", parallel, 1, 1, 0)
  end)

  it("says what it did with each loop, and what kept one in order", function()
    local line = debug.getinfo(1, "l").currentline
    local parallel = mk.parallel(function(a)
      for i = 1, #a do
        for j = 2, #a[1] do
          a[i][j] = a[i][j] * a[i][j - 1]
        end
      end
    end)
    local said = parallel:explain(matrix(2, 2))
    assert.matches(("parallel_spec.lua:%d: for i: parallel"):format(line + 2), said, 1, true)
    local cause = "the write of a[i][j] on line %d must come before the read of a[i][j - 1] on line %d"
    assert.matches(cause:format(line + 4, line + 4), said:match("for j: [^\n]*"), 1, true)
  end)

  it("calls a loop by its counter, even one that nothing reads", function()
    local parallel = mk.parallel(assert(load("local x = ... for round = 1, #x do x[1] = x[1] ^ 2 end", "=rounds")))
    assert.matches("rounds:1: for round: ", parallel:explain(vector(3)), 1, true)
  end)

  it("compiles nothing for a new size", function()
    local kernel = polybench.gesummv
    local parallel = mk.parallel(kernel.run)
    check(kernel, parallel, { 3 })
    local before = mk.stats().compiles
    check(kernel, parallel, { 301 }, { 1 }, { 64 })
    assert.equal(before, mk.stats().compiles)
  end)

  it("does not schedule again in a second process", function()
    local folder <close> = support.folder()
    local script = "print(mk.parallel(function(x) for i = 1, #x do x[i] = i end end):explain(mk.zeros(1)))"
    local env = { MOONKERN_CACHE = folder.path, MOONKERN_LOG = "1", MOONKERN_DEVICE = "c" }
    assert.matches("scheduled.*for i: parallel", (support.run_lua(script, env)))
    assert.matches("loaded the plan.*for i: parallel", (support.run_lua(script, env)))
  end)

  it("gives large matrix products to gemm unless told not to", function()
    local kernel = polybench.gemm
    local arguments = parallel_support.arguments(kernel, { 2, 2, 2 })
    assert.matches("gemm", mk.parallel(kernel.run):explain(table.unpack(arguments)))
    assert.not_matches("gemm", mk.parallel(kernel.run, { gemm = false }):explain(table.unpack(arguments)))
    check(kernel, mk.parallel(kernel.run), kernel.checked_at)
  end)

  it("runs many small steps in one launch", function()
    local kernel = loop_nests["thin-steps"]
    assert.equal(1, launches_of(mk.parallel(kernel.run), 100000, 3, vector(3), vector(3)))
  end)

  for _, kernel in ipairs({ everyday.alarms, everyday.events }) do
    it("leaves the rounds of " .. kernel.name .. " to one work-item, as few have any work", function()
      local launches = launches_of(check, kernel, parallel_support.as_exported(kernel.run, "c"), kernel.checked_at)
      assert.is_true(launches > 50 and launches < 2000, launches)
    end)
  end

  it("launches little for steps that seldom sweep an array, or whose few searches may end at once", function()
    local function snapshots(steps, x)
      local level = 0
      for t = 1, steps do
        level = level * 0.5 + x[1]
        if t % 10000 == 0 or t == steps then
          for i = 1, #x do
            x[i] = x[i] * 0.5 + level
          end
        end
      end
    end
    local function searches(steps, x)
      for _ = 1, steps do
        for i = 1, 4 do
          for j = 5, #x do
            x[i] = (x[i] + x[j]) / 2
            if x[j] > 0.1 then break end
          end
        end
        x[1] = x[4]
      end
    end
    for _, fn in ipairs({ snapshots, searches }) do
      assert.is_true(launches_of(compare, fn, parallel_support.as_exported(fn, "c"), { 25000, vector(100000) }) < 10)
    end
  end)

  it("keeps the rounds that do have work, after some that have none", function()
    local levels, x = mk.ones(700):copy(), mk.zeros(100000):copy()
    levels[{ { 301, 700 } }] = 0
    assert.is_true(launches_of(parallel_support.as_exported(everyday.alarms.run, "c"), 700, #x, levels, x) > 400)
  end)

  it("takes two passes for a running total on many cores", function()
    local kernel = everyday.exclusive
    local parallel = parallel_support.as_exported(kernel.run, "c")
    check(kernel, parallel, { 0 }, { 1 }, { 1000003 })
    assert.is_true(launches_of(parallel, 1000000, mk.zeros(1000000, "int32")) >= 4)
  end)

  it("takes a tree, with C's loops and a result", function()
    local x, n = A.symbol("x", "float64*"), A.symbol("n", "int32")
    local i, sum = A.symbol("i", "int32"), A.symbol("sum", "float64")
    local parallel = mk.parallel(A.func("double_all", { n, x }, "float64", {
      A.declare(sum),
      A.for_loop(
        A.declare(i, 0),
        A.lt(i, n),
        A.update(i, "+", 1),
        { A.update(sum, "+", x[i]), A.assign(x[i], 2 * x[i]) }
      ),
      A.ret(sum),
    }))
    local values = mk.array({ 1.0, 2.0, 3.0 })
    assert.equal(6, parallel(3, values))
    assert.same({ 2, 4, 6 }, values:totable())
    assert.matches("for i: parallel", parallel:explain())
    raises("takes 2 arguments, got 1", parallel, 3)
  end)

  exporting.each_target(function(dialect, number)
    it(
      ("is exported with plain Lua's result, on %s %d"):format(dialect, number),
      function() exporting.check(dialect, number, { export_cases.parallel_sum() }) end
    )
  end, function() pending("runs the exported CUDA form: skipped, since there is no CUDA device") end)

  it("has source in each dialect, with one result at most", function()
    assert.matches("__global__", mk.parallel(scale):source("cuda", 1, 2, vector(1)))
    raises("can return one number", mk.parallel(scale).source, mk.parallel(function() return 1, 2 end), "c")
  end)

  it("finds its tiles with the tuner", function()
    local kernel = loop_nests.transpose
    local parallel = mk.parallel(kernel.run)
    local _, report = parallel:tune(table.unpack(parallel_support.arguments(kernel, { 70, 50 })))
    assert.equal(3, #report.results)
    check(kernel, parallel, { 33, 71 })
  end)

  it("refuses what is not serial code", function()
    raises("takes a function written in Lua", mk.parallel, print)
    raises("unknown key 'order'", mk.parallel, scale, { order = false })
    raises("the tile must be", mk.parallel, scale, { tile = 3 })
    raises("must be serial code", mk.parallel(function(x) x[mk.global_id()] = 1 end), vector(1))
    raises("result 1 is", mk.parallel(function(x) return x end), vector(1))
    local parallel = mk.parallel(scale)
    parallel:close()
    raises("closed", parallel, 1, 2, vector(1))
  end)
end)

support.each_device(function(device)
  -- `c` runs the plans of a GPU too.
  local make = not device:info().is_cpu and mk.parallel or device:backend() == "c" and parallel_support.as_on_gpu
  for name in (make and "last-min prefix-inplace max-prefix compact swap-until" or ""):gmatch("%S+") do
    it("gives plain Lua's result for a GPU's plan of " .. name, function()
      local kernel = everyday[name]
      check(kernel, make(kernel.run), { 0 }, { 7 }, kernel.checked_at or { 53 })
    end)
  end

  it("gives plain Lua's result for a sample", function()
    for _, kernel in ipairs({ polybench.ludcmp, polybench.syrk }) do
      check(kernel, mk.parallel(kernel.run), { 100 }, { 0 })
    end
  end)

  it("works inside a recording, with numbers that change", function()
    local factor, x = mk.scalar(2.0), mk.ones(5)
    local recording <close> = mk.record(function() mk.parallel(scale)(5, factor, x) end)
    recording:replay(2)
    factor:set(10.0)
    recording:replay(1)
    assert.same({ 40, 40, 40, 40, 40 }, x:totable())
  end)

  it("repeats a call of many launches, and lets go of its arrays", function()
    local kernel = polybench["jacobi-1d"]
    collectgarbage()
    local parallel, before = mk.parallel(kernel.run), mk.stats().bytes
    local a, b = vector(90, 1), vector(90, 2)
    for _ = 1, 3 do
      compare(kernel.run, parallel, { 20, 90, a, b })
    end
    parallel:close()
    a:close()
    b:close()
    collectgarbage()
    assert.equal(before, mk.stats().bytes)
  end)
end)
