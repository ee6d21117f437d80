-- MOONKERN_RANDOM_SEED and MOONKERN_RANDOM_COUNT choose the functions, and MOONKERN_RANDOM_SHRINK=1 cuts a failing one
-- down to the lines that matter.
local generator = require "spec.random_kernels"
local oracle = require "spec.random_oracle"
local support = require "spec.support"

local function setting(name, default)
  local text = os.getenv("MOONKERN_RANDOM_" .. name)
  return text and assert(math.tointeger(tonumber(text)), name .. " must be an integer") or default
end

local first = setting("SEED", oracle.BATCH // 2) -- so that even one batch's worth is of both kinds
local GROUP = 2 * oracle.BATCH -- affine functions, and ones that may fault

describe("random kernels", function()
  it("depend on their seed alone", function()
    assert.equal(generator.generate(7, false), generator.generate(7, false))
    assert.are_not.equal(generator.generate(7, false), generator.generate(8, false))
  end)

  support.each_device(function(device)
    local count = setting("COUNT", device:backend() == "c" and 200 or 20) -- the others compile several times slower
    for start = first, first + count - 1, GROUP do
      local size = math.min(GROUP, first + count - start)
      it(("agree with plain Lua for seeds %d to %d"):format(start, start + size - 1), function()
        local report, totals = oracle.check(start, size, setting("SHRINK", 0) ~= 0)
        if report then error(report, 0) end
        assert.is_true(totals.launches >= size)
        if size == GROUP then assert.is_true(totals.faults > 0 and totals.faults < totals.launches / 2) end
      end)
    end
  end)
end)
