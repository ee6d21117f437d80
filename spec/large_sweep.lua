-- Arrays past 2^31 and 2^32 elements, which need 4.3 GB on each device: `make test SPECS=spec/large_sweep.lua`.
local mk = require "moonkern"
local support = require "spec.support"

local ROW <const> = 1 << 16

local stamp = mk.kernel(function(x, marks)
  local i = mk.global_id()
  x[marks[i]] = x[marks[i]] + i
end)
local increment = mk.kernel(function(x)
  local i = mk.global_id()
  x[i] = x[i] + 1
end)

support.each_device(function(device)
  for _, power in ipairs { 31, 32 } do
    it(("works past 2^%d elements"):format(power), function()
      local edge, count = 1 << power, (1 << power) + ROW
      if count > device:info().largest_allocation then return pending("the device cannot hold such an array") end
      local x <close> = mk.zeros(count, "uint8")
      x[edge + 1], x[count] = 9, 5
      assert.same({ 0, 9, 0 }, x[{ { edge, edge + 2 } }]:totable())
      assert.same({ 0, 9 }, x[{ { 1, -1, edge } }]:totable())
      assert.same({ 0, count }, { x[1], #x })
      assert.is_nil(x[count + 1])

      stamp:launch(2, x, mk.array { edge, edge + 2 })
      increment:launch(count, x)
      x:assign(x * 2 + 1)
      assert.same({ 3, 5, 21, 7, 3 }, x[{ { edge - 1, edge + 3 } }]:totable())
      assert.equal(3 * count + 2 * (9 + 5 + 1 + 2), x:sum())
      assert.same({ edge + 1, 3, 4 }, { x:argmax(), x:min(), x:gt(3):sum() })
      assert.equal(ROW, x[{ { -1, 1, -1 } }]:argmax())
      assert.same({ 21, 13 }, x:gather({ edge + 1, count }):totable())

      local matrix, rows = x:reshape { count // ROW, ROW }, count // ROW
      assert.same({ 21, 21 }, { matrix[rows][1], matrix:transpose()[1][rows] })
      assert.same({ { 3 * ROW + 2 }, { 3 * ROW + 32 } }, matrix:sum(2)[{ { -2, -1 } }]:totable())
      assert.same({ 21, 7, 3 }, matrix:max(1)[{ 1, { 1, 3 } }]:totable())

      stamp:launch(1, x, mk.array { count + 1 })
      support.raises(("index %d"):format(count + 1), mk.wait)
    end)
    after_each(collectgarbage)
  end
end)
