-- A short sweep. expression_sweep.lua runs long ones.
local generator = require "spec.random_expressions"
local mk = require "moonkern"
local support = require "spec.support"
local sweep = require "spec.expression_sweep"

describe("random expressions", function()
  it("depend on their seed alone", function()
    assert.equal(generator.generate(7), generator.generate(7))
    assert.are_not.equal(generator.generate(7), generator.generate(8))
  end)

  describe("catch", function()
    local function run_with(changes, text)
      return sweep.run(text, sweep.new_totals(), setmetatable(changes, { __index = mk }))
    end
    local ROOT = 'check(mk.sqrt(data({ 4 }, "float32", "unit", 1)))'

    it("a wrong value", function()
      assert.is_nil(run_with({}, ROOT))
      assert.matches("element 1 is", run_with({ sqrt = function(x) return mk.sqrt(x) * 1.00001 end }, ROOT))
    end)

    it("a wrong type", function()
      local function widened(x) return x:astype("float64") end
      assert.matches("expected 4 float32, got 4 float64", run_with({ sqrt = widened }, ROOT))
    end)

    it("a later write that shows", function()
      local text = 'local a = data({ 4 }, "uint8", "unit", 1) local e = mk.abs(a) a[2] = 9 check(e)'
      assert.matches("element 2 is 9", run_with({ abs = function(x) return x end }, text))
    end)

    it("a missing error", function()
      local text = 'refused(function() return mk.minimum(data({ 4 }, "uint8", "unit", 1), 256) end)'
      assert.matches("expected an error", run_with({ minimum = function() end }, text))
    end)
  end)

  support.each_device(function(device)
    local count = device:backend() == "c" and 50 or 8 -- the others compile several times slower
    local first = device:backend() == "c" and 1 or 51
    it(("agree with plain Lua for seeds %d to %d"):format(first, first + count - 1), function()
      local totals, reports = sweep.new_totals(), {}
      for seed = first, first + count - 1 do
        reports[#reports + 1] = sweep.check(seed, totals, #reports == 0 and 10 or 0)
      end
      if #reports > 0 then error(table.concat(reports, "\n\n"), 0) end
      assert.equal(count, totals.programs)
      assert.is_true(totals.unknown < (totals.close + totals.exact) / 10)
    end)
  end)
end)
