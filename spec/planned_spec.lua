-- The plans that library functions keep for each kind of call.
local mk = require "moonkern"

local host = require "moonkern.core.host"

--- Gives a function that tells which plan served a call, counted in the order of their making.
local function numbering(data, is_by_line)
  local count = 0
  return host.planned(function()
    count = count + 1
    local own = count
    return function() return own end
  end, data, is_by_line)
end

describe("a planned function", function()
  it("shares a plan between arrays of one device, type and shape, and no others", function()
    local plan_of, x = numbering(), mk.ones({ 2, 3 }, "float32")
    assert.same({ 1, 1, 1 }, { plan_of(x), plan_of(x + x), plan_of(mk.ones({ 3, 2 }, "float32"):transpose()) })
    assert.same({ 2, 3, 4 }, { plan_of(x:transpose()), plan_of(x:reshape(6)), plan_of(x:astype("int32")) })
  end)

  it("goes by what a table holds at each call", function()
    local plan_of, options = numbering(), { size = { 1, 2 }, name = "a" }
    assert.same({ 1, 1 }, { plan_of(options), plan_of(options) })
    options.size[2] = 3
    assert.equal(2, plan_of(options))
    options.name = "b"
    assert.equal(3, plan_of(options))
    assert.same({ 4, 5, 6, 7 }, { plan_of({ 1 }, 2), plan_of { 1, 2 }, plan_of(true), plan_of(false) })
  end)

  it("plans afresh for what it cannot compare", function()
    local closed = mk.ones(1)
    closed:close()
    for _, value in ipairs { 0.5, print, setmetatable({}, {}), { { {} } }, ("x"):rep(5000), closed } do
      local plan_of = numbering()
      assert.same({ 1, 2 }, { plan_of(value), plan_of(value) })
    end
  end)

  it("tells data apart only by its Lua type, and calling lines only if asked", function()
    local plan_of, by_line = numbering { 2 }, numbering(nil, true)
    assert.same({ 1, 1, 2, 3 }, { plan_of(1, 0.5), plan_of(1, 7), plan_of(1, {}), plan_of(2, 7) })
    assert.same({ 1, 1 }, { by_line(), by_line() })
    assert.same({ 1, 2 }, { plan_of(1, 0), by_line() })
  end)

  it("keeps a bounded number of plans", function()
    local plan_of = numbering()
    for size = 1, 2000 do
      plan_of(size)
    end
    assert.same({ 2000, 2001 }, { plan_of(2000), plan_of(1) })
  end)
end)
