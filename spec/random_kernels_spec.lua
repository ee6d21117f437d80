-- docs/interpreter.md describes the MOONKERN_RANDOM_ variables.
local generator = require "spec.random_kernels"
local oracle = require "spec.random_oracle"
local support = require "spec.support"

local function setting(name, default)
  local text = os.getenv("MOONKERN_RANDOM_" .. name)
  return text and assert(math.tointeger(tonumber(text)), name .. " must be an integer") or default
end

local first = setting("SEED", oracle.BATCH) -- the first batch that may fault
local GROUP = 2 * oracle.BATCH -- affine functions, and ones that may fault

describe("random kernels", function()
  it("depend on their seed alone", function()
    assert.equal(generator.generate(7, false), generator.generate(7, false))
    assert.are_not.equal(generator.generate(7, false), generator.generate(8, false))
  end)

  local function check(start, count, is_alone)
    local title = "agree with plain Lua for seeds %d to %d" .. (is_alone and ", each alone" or "")
    it(title:format(start, start + count - 1), function()
      local report, totals = oracle.check(start, count, { alone = is_alone, shrink = setting("SHRINK", 0) ~= 0 })
      if report then error(report, 0) end
      assert.is_true(totals.launches >= count)
      if count == GROUP then assert.is_true(totals.faults < totals.launches / 2) end
    end)
  end

  support.each_device(function(device)
    local is_quick = device:backend() == "c" -- the others compile several times slower
    local count = setting("COUNT", is_quick and 200 or 20)
    for start = first, first + count - 1, GROUP do
      check(start, math.min(GROUP, first + count - start), setting("ALONE", 0) ~= 0)
    end
    if is_quick and not setting("COUNT") then check(oracle.BATCH * 99 - 3, 6, true) end
    -- ptxas gets this one wrong unless cuts to 32 bits are hidden from NVIDIA's compilers.
    if not setting("COUNT") then check(4000784, 1, true) end
  end)
end)
