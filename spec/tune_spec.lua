-- mk.tune and mk.tuned: checks, the user's data, and the search.
local choice = require "moonkern.tune.choice"
local mk = require "moonkern"
local store = require "moonkern.tune.store"
local support = require "spec.support"
local tune_support = require "spec.tune_support"

local raises = support.raises

local function with(base, changes)
  local copy = {}
  for _, fields in ipairs { base, changes } do
    for key, value in pairs(fields) do
      copy[key] = value
    end
  end
  return copy
end

local function outcomes(report, key)
  local by_value = {}
  for _, list in ipairs { report.results, report.failures } do
    for _, record in ipairs(list) do
      by_value[record.parameters[key]] = record.failure or "ok"
    end
  end
  return by_value
end

local add = mk.kernel(function(x, y, amount)
  local i = mk.global_id()
  y[i] = y[i] + amount * x[i]
end)

support.each_device(function(device)
  tune_support.fresh_folders()

  local in_place = {
    name = "add",
    space = { kind = { "slow", "good", "short", "beyond", "unbuildable", "raising", "idle" } },
    run = function(p, x, y)
      if p.kind == "unbuildable" then mk.kernel(function(z) z[1] = #tostring(z) end):launch(1, y) end
      if p.kind == "raising" then error("no such variant") end
      for _ = 1, p.kind == "slow" and 40 or 0 do
        add:launch(#y, x, y, 0)
      end
      add:launch(({ short = #y - 1, beyond = #y + 1, idle = 0 })[p.kind] or #y, x, y, 1)
    end,
    reference = function(x, y)
      for i, value in ipairs(x:totable()) do
        y[i] = y[i] + value
      end
    end,
  }

  it("reports and drops broken candidates, and leaves the arguments as they were", function()
    local x, y = mk.array(support.counting(100), "float32"), mk.ones(100, "float32")
    local best, report = mk.tune(in_place, x, y)
    assert.same({
      slow = "ok",
      good = "ok",
      short = "wrong",
      beyond = "fault",
      unbuildable = "error",
      raising = "error",
      idle = "wrong",
    }, outcomes(report, "kind"))
    assert.same(report.results[1].parameters, best)
    assert.is_true(report.is_complete)
    assert.matches("argument 2 has 1.0 at [100] instead of 101.0", tostring(report), 1, true)
    assert.matches("no such variant", tostring(report))
    assert.same(support.counting(100), x:totable())
    assert.same(mk.ones(100):totable(), y:totable())

    mk.tuned(in_place)(x, y)
    assert.equal(101, y[100])
    assert.same(best, choice("add", device, report.shape))
  end)

  it("keeps the overlap and the strides of arguments, in tables too", function()
    local all = mk.array(support.counting(12), "float32")
    local first, second = all[{ { 1, 6 } }], all[{ { 11, 1, -2 } }]
    local _, report = mk.tune({
      name = "overlap",
      space = { writes = { "first", "second" } },
      run = function(p, a, more)
        more.calls = more.calls + 1
        assert(more.calls == 1)
        if p.writes == "first" then a[3] = 0 end
        if p.writes == "second" then more.views[1][5] = 0 end
      end,
      expected = { { 1, 2, 0, 4, 5, 6 } },
    }, first, setmetatable({ views = { second }, calls = 0 }, { __newindex = error }))
    assert.same({ first = "ok", second = "ok" }, outcomes(report, "writes"))
    assert.same(support.counting(12), all:totable())
  end)

  it("is not fooled by a right result left in reused memory, or by a candidate that is right once", function()
    local calls = 0
    local _, report = mk.tune({
      name = "leftover",
      space = { kind = { "once", "whole", "partial" } },
      strategy = "exhaustive",
      run = function(p, x)
        local y = mk.empty(#x, "float32")
        y[{ { p.kind == "partial" and 2 or 1, -1 } }] = 1
        calls = calls + 1
        if p.kind == "once" and calls > 1 then y[1] = 2 end
        return y
      end,
      reference = function(x) return x:copy() end,
      progress = function() collectgarbage() end,
    }, mk.ones(100, "float32"))
    assert.same({ once = "wrong", whole = "ok", partial = "wrong" }, outcomes(report, "kind"))
  end)

  it("tunes raw programs through 'build'", function()
    if device:backend() == "c" then return pending("the c device takes no raw source") end
    local builds = 0
    local text = device:backend() == "cuda" and "__global__ void put(int *x) { x[0] = VALUE; }"
      or "kernel void put(global int *x) { x[0] = VALUE; }"
    local best, report = mk.tune({
      name = "raw",
      space = { value = { "7", "8", "undeclared" } },
      build = function(p, on)
        builds = builds + 1
        local kernel = mk.program(text, { options = "-DVALUE=" .. p.value, device = on }):kernel("put", { "int32*" })
        return function(x) kernel:launch(1, x) end
      end,
      expected = { { 7 } },
    }, mk.zeros(1, "int32"))
    assert.same({ value = "7" }, best)
    assert.same({ ["7"] = "ok", ["8"] = "wrong", undeclared = "error" }, outcomes(report, "value"))
    assert.equal(3, builds)
  end)

  it("runs examples/tuning", function()
    local script = "arg = { '70', '3' } dofile 'examples/tuning.lua'"
    local output, succeeded = support.run_lua(script, { MOONKERN_DEVICE = device:selector(), MOONKERN_TUNING = "off" })
    assert(succeeded, output)
    assert.matches("agrees with plain Lua", output)
  end)
end)

describe("the tuner", function()
  local device = support.devices()[#support.devices()]
  local previous
  setup(function() previous = mk.use(device) end)
  teardown(function() mk.use(previous or device) end)
  tune_support.fresh_folders()

  -- Sets an element from the host, so that nothing is compiled.
  local setter = {
    name = "set",
    space = { a = { 1, 2, 3 }, b = { 1, 2, 3 } },
    run = function(_, x) x[1] = 1 end,
    expected = { { 1 } },
  }

  describe("compares", function()
    local function passes(type, expected, got, tolerance)
      local ok, message = pcall(mk.tune, {
        name = "compare",
        space = { {} },
        fresh = true,
        run = function() return mk.array(got, type) end,
        reference = function() return mk.array(expected, type) end,
        tolerance = tolerance,
      })
      assert(ok or message:find("wrong"), message)
      return ok
    end

    it("floats by their type's precision", function()
      for type, error in pairs { float16 = 2e-3, float32 = 2e-5, float64 = 1e-12 } do
        for _, scale in ipairs { 1, 1e-3, 1e3 } do
          assert.is_true(passes(type, { scale, 0 }, { scale * (1 + error), scale * error }))
          assert.is_false(passes(type, { scale, 0 }, { scale * (1 + 1000 * error), 0 }))
          assert.is_false(passes(type, { scale, 0 }, { scale, scale * 1000 * error }))
        end
      end
    end)

    it("small values beside a huge one", function()
      local expected = support.list(100, function(k) return k == 1 and 1e30 or 1 end)
      assert.is_false(passes("float32", expected, with(expected, { [50] = 1.01 })))
    end)

    it("NaN and the infinities only with themselves", function()
      local odd = { 0 / 0, math.huge, -math.huge, 1 }
      assert.is_true(passes("float32", odd, with(odd, { [4] = 1.000001 })))
      for k = 1, 4 do
        for other = 1, 4 do
          assert.equal(k == other, passes("float32", odd, with(odd, { [k] = odd[other] })))
        end
      end
    end)

    it("integers exactly, and complex numbers, vectors and structs by their parts", function()
      assert.is_false(passes("int64", { 1 << 60 }, { (1 << 60) + 1 }, 0.1))
      assert.is_false(passes("bool", { true }, { false }))
      assert.is_true(passes("complex64", { { 1, 0 } }, { { 1, 1e-6 } }))
      assert.is_false(passes("complex64", { { 1, 0 } }, { { 1, 1e-2 } }))
      assert.is_false(passes("float32x3", { { 1, 2, 3 } }, { { 1, 2, 3.1 } }))
      local body = mk.struct { { "id", "int8" }, { "mass", "float64" } }
      assert.is_true(passes(body, { { id = 1, mass = 1 } }, { { id = 1, mass = 1 + 1e-13 } }))
      assert.is_false(passes(body, { { id = 1, mass = 1 } }, { { id = 2, mass = 1 } }))
    end)

    it("within a given tolerance", function()
      assert.is_true(passes("float64", { 100 }, { 101 }, 0.02))
      assert.is_false(passes("float64", { 1 }, { 1 + 1e-15 }, 0))
      assert.is_true(passes("float64", { 0 }, { 0.4 }, { absolute = 0.5 }))
      assert.is_false(passes("float64", { 1, 0 }, { 1, 1e-3 }, { relative = 0.1, absolute = 0 }))
    end)

    it("returned numbers, and results of another shape or none", function()
      local results = { near = 3.00001, far = 3.1, array = mk.ones(1) }
      local _, report = mk.tune({
        name = "sum",
        space = { kind = { "near", "far", "array", "none" } },
        run = function(p)
          if p.kind ~= "none" then return results[p.kind] end
        end,
        reference = function() return 3 end,
      }, mk.ones(3, "float32"))
      assert.same({ near = "ok", far = "wrong", array = "wrong", none = "wrong" }, outcomes(report, "kind"))
      assert.is_false(passes("float32", { 1, 1 }, { 1 }))
    end)

    it("with an answer of higher precision", function()
      local _, report = mk.tune(with(setter, { expected = { mk.array { 1 + 1e-9 } } }), mk.zeros(1, "float32"))
      assert.equal(9, #report.results)
    end)

    it("inputs and the memory around a view too, unless 'outputs' is given", function()
      local problem = {
        name = "stray",
        space = { also = { "nothing", "input", "around" } },
        run = function(p, x, y)
          y[1] = x[1]
          if p.also == "input" then x[1] = 9 end
          if p.also == "around" then require("moonkern.core.tune").whole(y)[2] = 9 end
        end,
        reference = function(x, y) y[1] = x[1] end,
      }
      local x, y = mk.ones(1), mk.zeros(2)[{ { 1, 1 } }]
      local _, report = mk.tune(problem, x, y)
      assert.same({ nothing = "ok", input = "wrong", around = "wrong" }, outcomes(report, "also"))
      _, report = mk.tune(with(problem, { outputs = { 2 } }), x, y)
      assert.equal(3, #report.results)
    end)

    it("outputs with what a reference returns", function()
      local problem = {
        name = "pure",
        space = { add = { 1, 2 } },
        run = function(p, x, y) y[1] = x[1] + p.add end,
        reference = function(x) return { x[1] + 2 } end,
      }
      raises("name it in 'outputs'", mk.tune, problem, mk.ones(1), mk.zeros(1))
      for _, first in ipairs { 0, 3 } do
        local _, report = mk.tune(with(problem, { outputs = { 2 }, fresh = true }), mk.ones(1), mk.full(1, first))
        assert.same({ "wrong", "ok" }, outcomes(report, "add"))
      end
    end)

    it("with the default, given nothing else", function()
      local _, report = mk.tune({
        name = "default",
        space = { { value = 1 }, { value = 2 }, { value = 2, extra = true } },
        default = { value = 2 },
        run = function(p, x) x[1] = p.value end,
      }, mk.zeros(1))
      assert.same({ "wrong", "ok" }, outcomes(report, "value"))
      assert.equal(2, #report.results)
    end)

    it("even when the output holds the answer already", function()
      local problem = {
        name = "done",
        space = { count = { 0, 1, 2 } },
        run = function(p, x, y)
          for i = 1, p.count do
            y[i] = x[i]
          end
        end,
        reference = function(x, y) return y:assign(x) end,
      }
      for _, type in ipairs { "float32", "int32" } do
        local x, y = mk.ones(2, type), mk.ones(2, type)
        assert.same({ [0] = "wrong", "wrong", "ok" }, outcomes(select(2, mk.tune(problem, x, y)), "count"))
        assert.same({ 1, 1 }, y:totable())
      end
      raises("does nothing would pass", mk.tune, setter, mk.ones(1))
    end)
  end)

  describe("leaves behind", function()
    it("no change and no memory when an error interrupts", function()
      local x, total = mk.zeros(1), mk.zeros(1)
      collectgarbage()
      local bytes, calls = mk.stats().bytes, 0
      local problem = with(setter, {
        run = function(_, own)
          own[1], total[1], calls = 1, total[1] + 1, calls + 1
        end,
        progress = function(report) assert(report.tried < 2, "enough") end,
      })
      raises("enough", mk.tune, problem, x)
      assert.is_true(calls > 2)
      assert.same({ 0, 0, bytes }, { x[1], total[1], mk.stats().bytes })
    end)

    it("no change to an array that a function among the arguments captures", function()
      local total = mk.zeros(1)
      local problem = with(setter, {
        run = function(_, own, count)
          own[1] = 1
          count()
        end,
      })
      mk.tune(problem, mk.zeros(1), function() total[1] = total[1] + 1 end)
      assert.equal(0, total[1])
    end)

    it("the default device and the random generator as they were", function()
      local other = support.devices()[1]
      math.randomseed(5)
      local draw = math.random(0)
      math.randomseed(5)
      assert.equal(other, select(2, mk.tune(setter, mk.zeros(1, "float32", other))).device)
      assert.same({ device:selector(), draw }, { mk.device():selector(), math.random(0) })
      local script = [[before = mk.device()
        mk.tune({ name = "n", space = { {} }, expected = { { 1 } }, run = function(_, x) x[1] = 1 end },
          mk.zeros(1, "int8", "c"))
        print(before == mk.device())]]
      assert.equal("true\n", (support.run_lua(script, { MOONKERN_TUNING = "off" })))
    end)
  end)

  describe("searches", function()
    local SIZES = { 1, 2, 4, 8, 16, 32, 64, 128 }
    local function bowl(p)
      local function off(value, best) return math.abs(math.log(value / best, 2)) end
      return 1e-3 * (1 + off(p.a * p.b, 64) + off(p.a, 4) / 2 + off(p.c, 32) / 3 + off(p.d, 2) / 4) * (p.e and 1 or 1.5)
    end
    local function tune_bowl(changes)
      return tune_support.with_costs(bowl, function(announce)
        local problem = {
          name = "bowl",
          space = { a = SIZES, b = SIZES, c = SIZES, d = SIZES, e = { false, true } },
          constraint = function(p) return p.a * p.b <= 256 end,
          run = function(p, x)
            assert(p.a * p.b <= 256)
            announce(p)
            x[1] = 1
          end,
        }
        return mk.tune(with(with(setter, problem), changes), mk.zeros(1))
      end)
    end

    it("with guidance, finding the best of 5504 candidates in 100 trials", function()
      store.use(nil)
      local best, report = tune_bowl { trials = 100 }
      assert.same({ a = 4, b = 16, c = 32, d = 2, e = true }, best)
      assert.same({ 100, 0, false }, { report.tried, #report.failures, report.is_complete })
    end)

    it("every candidate that meets the constraint once, with either strategy", function()
      for _, strategy in ipairs { "guided", "exhaustive" } do
        local space = { a = SIZES, b = SIZES, c = { 32 }, d = { 2, 2 }, e = { true } }
        local best, report = tune_bowl { name = strategy, strategy = strategy, space = space }
        assert.same({ 4, 16, 43, 43, true }, { best.a, best.b, report.tried, #report.results, report.is_complete })
      end
    end)

    it("a vast space without listing it, and at least one candidate on no budget", function()
      local space = {}
      for k = 1, 15 do
        space["p" .. k] = SIZES
      end
      assert.equal(12, select(2, mk.tune(with(setter, { space = space, trials = 12 }), mk.zeros(1))).tried)
      local _, report = mk.tune(with(setter, { budget = 0 }), mk.zeros(1))
      assert.same({ 1, false }, { report.tried, report.is_complete })
    end)

    it("from the default, whatever other shapes suggest", function()
      local problem = with(setter, { name = "default first", space = { k = { 1, 2 } }, trials = 1 })
      mk.tune(problem, mk.zeros(1))
      problem =
        with(problem, { shape = function(x) return { type1 = x:dtype(), size1_1 = 2 } end, default = { k = 2 } })
      assert.same({ k = 2 }, (mk.tune(problem, mk.zeros(1))))
    end)

    it("on from where Ctrl-C stopped it, which no candidate is blamed for", function()
      local stop_at = 3
      local problem = with(setter, {
        strategy = "exhaustive",
        run = function(p, x)
          if p.a == stop_at then error("interrupted!") end
          x[1] = 1
        end,
      })
      raises("interrupted!", mk.tune, problem, mk.zeros(1))
      stop_at = nil
      local _, report = mk.tune(problem, mk.zeros(1))
      assert.same({ 6, 3, 0 }, { report.reused, report.tried, #report.failures })
      assert.equal(0, select(2, mk.tune(problem, mk.zeros(1))).tried)
      assert.equal(9, select(2, mk.tune(with(problem, { fresh = true }), mk.zeros(1))).tried)
    end)

    it("but checks a stored winner against today's reference, and retries stored failures", function()
      mk.tune(setter, mk.zeros(1))
      raises("no candidate passed.*instead of 2", mk.tune, with(setter, { expected = { { 2 } } }), mk.zeros(1))
      assert.equal(9, #select(2, mk.tune(setter, mk.zeros(1))).results)
    end)

    it("and gives up on a slow candidate after few runs", function()
      local timing, runs = require "moonkern.tune.timing", 0
      local sandbox <close> = require "moonkern.tune.sandbox"()
      sandbox:copy_arguments(mk.ones(1000), mk.ones(1000))
      timing.measure(function(x, y)
        runs = runs + 1
        add:launch(#y, x, y, 1)
      end, sandbox, device, 1e-12)
      assert(runs == 1 or runs == 3, runs)
    end)
  end)

  it("shows progress on a terminal only", function()
    local script = [[mk.tune({ name = "shown", space = { a = { 1, 2 } }, expected = { { 1 } }, progress = PROGRESS,
      run = function(_, x) x[1] = 1 end }, mk.zeros(1))]]
    local env = { MOONKERN_DEVICE = device:selector(), MOONKERN_TUNING = "off" }
    assert.same({ "", true }, { support.run_lua(script, env) })
    if not select(2, support.shell("script --version")) then return pending("script is not installed") end
    local function on_terminal(text)
      return (
        support.shell(("script -qec %s /dev/null </dev/null"):format(support.quote(support.lua_command(text, env))))
      )
    end
    assert.matches("^\rtuning shown: 1 tried.*\rtuning shown: 2 tried, 0 dropped.*best.*\n$", on_terminal(script))
    assert.equal("", on_terminal("PROGRESS = false " .. script))
  end)

  describe("makes a function that", function()
    it("never tunes, and starts from the default or the first candidate allowed", function()
      local calls = {}
      local problem = with(setter, {
        shape = function(n) return { n = n } end,
        constraint = function(p, shape) return p.a >= shape.n end,
        default = { a = 2, b = 3 },
        run = function(p, n)
          calls[#calls + 1] = p.a .. p.b
          return n, "more"
        end,
      })
      local tuned = mk.tuned(problem)
      assert.same({ 1, "more" }, { tuned(1) })
      tuned(3)
      assert.same({ "23", "31" }, calls)
      raises("no candidate of 'set' was found to meet the constraint at {n=4}", tuned, 4)
    end)

    it("follows later tuning, and builds each candidate once", function()
      tune_support.with_costs(function(p) return 1 / (p.a + p.b) end, function(announce)
        local builds, used = 0, nil
        local problem = { name = "built", space = setter.space, expected = setter.expected }
        function problem.build(p)
          builds = builds + 1
          return function(x)
            announce(p)
            x[1], used = 1, p.a .. p.b
          end
        end
        local tuned = mk.tuned(problem)
        tuned(mk.zeros(1))
        assert.equal("11", used)
        mk.tune(problem, mk.zeros(1))
        builds = 0
        for size = 1, 3 do
          tuned(mk.zeros(size))
          assert.equal("33", used)
        end
        assert.equal(1, builds)
      end)
    end)
  end)

  it("refuses bad problems at the caller's line", function()
    local vast = {}
    for k = 1, 54 do
      vast["p" .. k] = { 1, 2 }
    end
    for pattern, changes in pairs {
      ["unknown key 'budgt'"] = { budgt = 1 },
      ["'budget' in the tuning problem must be a number"] = { budget = "1" },
      ["seconds from 0 up"] = { budget = -1 },
      ["1 to 80 bytes"] = { name = "" },
      ["the space is empty"] = { space = {} },
      ["'a' in the space must be a list"] = { space = { a = 1 } },
      ["must be identifiers"] = { space = { ["a b"] = { 1 } } },
      ["finite number"] = { space = { a = { 0 / 0 } } },
      ["list of tables"] = { space = { 1, 2 } },
      ["more than 2^53"] = { space = vast },
      ["is not in the space"] = { default = { a = 1 } },
      ["either 'run' or 'build'"] = { build = print },
      ["not both"] = { reference = print },
      ['"guided" or "exhaustive"'] = { strategy = "best" },
      ["'n' in the shape"] = { shape = { n = {} } },
      ["not the position of an array"] = { expected = { [2] = { 1 } } },
      ["has the shape 1, but 2 is expected"] = { expected = { { 1, 2 } } },
      ["unknown key 'atol'"] = { tolerance = { atol = 1 } },
      ["was found to meet the constraint"] = { constraint = function() end },
    } do
      local message = raises("^spec/tune_spec.lua:%d+: ", function() mk.tune(with(setter, changes), mk.zeros(1)) end)
      assert.matches(pattern, message, 1, true)
    end
    raises("needs 'reference', 'expected' or a 'default'", mk.tune, { name = "n", space = { {} }, run = print })
    raises("must be a table, got nil", mk.tune)
  end)
end)
