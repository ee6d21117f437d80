-- select and nonzero, against plain Lua.
local mk = require "moonkern"
local ordering = require "spec.ordering_support"
local support = require "spec.support"

local array, assert_holds, refuses = ordering.array, ordering.assert_holds, ordering.refuses

ordering.each_shape(function(setting)
  it("keeps the elements and positions where a mask is true", function()
    local random = support.random(1)
    for _, case in ipairs { { 1, 1 }, { 33, 0 }, { 4096, 1 }, { 4097, 0.5 }, { 20000, 0.001 }, { 140001, 0.7 } } do
      local positions, values = {}, {}
      local mask = array({ case[1] }, "bool", function(k)
        local is_kept = random() < case[2]
        if is_kept then
          positions[#positions + 1], values[#values + 1] = k, -k
        end
        return is_kept
      end)
      local x = array({ case[1] }, "float32", function(k) return -k end)
      assert_holds(values, x:select(mask))
      assert_holds(positions, mk.nonzero(mask))
      ordering.assert_tidy(function() return x:select(mask) end)
    end
  end)

  it("counts row by row in any view", function()
    local x = mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32")
    local mask = mk.array { { false, true, true }, { true, false, true } }
    assert.same({ 2, 3, 4, 6 }, x:select(mask):totable())
    assert.same({ 4, 2, 3, 6 }, x:transpose():select(mask:transpose()):totable())
    assert.same({ "int64", { 2, 3, 4, 6 } }, { mask:nonzero():dtype(), mask:nonzero():totable() })
  end)

  it("selects rows with a mask over the leading dimensions", function()
    local x = array({ 2, 2, 3 }, "float32", function(k) return k end)
    assert.same({ { { 7, 8, 9 }, { 10, 11, 12 } } }, x:select(mk.array { false, true }):totable())
    assert.same({ { 1, 2, 3 }, { 10, 11, 12 } }, x:select(mk.array { { true, false }, { false, true } }):totable())
    assert.same({ 0, 2, 3 }, x:select(mk.zeros(2, "bool")):shape())
  end)

  it("takes empty arrays", function()
    assert.same({ 0 }, mk.nonzero(mk.zeros({ 3, 0 }, "bool")):shape())
    assert.same({ 0, 4 }, mk.zeros({ 0, 4 }):select(mk.zeros(0, "bool")):shape())
    assert.same({ 2, 0 }, mk.zeros({ 2, 0 }):select(mk.ones(2, "bool")):shape())
  end)

  if not setting.is_thorough then return end

  it("takes any element type", function()
    for type, values in pairs {
      bool = { false, false, true },
      float16 = { -0.0, 1, 0 / 0 },
      uint64 = { -1, 2, 3 },
      complex128 = { { 1, 2 }, { 3, 4 }, { 5, 6 } },
      int8x3 = { { 1, 2, 3 }, { 4, 5, 6 }, { 7, 8, 9 } },
      [mk.struct { { "id", "int16" } }] = { { id = 1 }, { id = 2 }, { id = 3 } },
    } do
      assert_holds({ values[1], values[3] }, mk.array(values, type):select(mk.array { true, false, true }))
    end
  end)
end)

describe("a selection", function()
  it("refuses bad arguments at the caller's line", function()
    local x = mk.zeros({ 2, 3 })
    refuses("a mask must be an array, got true", function() x:select(true) end)
    refuses("nonzero: a mask is an array of bool, got one of float64", function() mk.nonzero(x) end)
    refuses("shape 3 does not match the leading dimensions of 2x3", function() x:select(mk.ones(3, "bool")) end)
    refuses("shape 2x3x1 does not match", function() x:select(mk.ones({ 2, 3, 1 }, "bool")) end)
    local other = mk.device(x:device():backend() == "c" and "opencl" or "c")
    if other then refuses("but the mask is on", function() x:select(mk.ones(2, "bool", other)) end) end
  end)
end)
