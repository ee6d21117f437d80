local mk = require "moonkern"
local support = require "spec.support"
local raises = support.raises

local function counting(shape, type)
  local list, count = {}, 1
  for _, size in ipairs(shape) do
    count = count * size
  end
  for i = 1, count do
    list[i] = i
  end
  return mk.array(list, type or "int32"):reshape(shape), list
end

-- The reference: a view is its shape, and a function from subscripts to a position in the flat list.
local function positions(model, subscripts, found)
  if #subscripts == #model.shape then
    found[#found + 1] = model.at(subscripts)
    return found
  end
  for i = 1, model.shape[#subscripts + 1] do
    subscripts[#subscripts + 1] = i
    positions(model, subscripts, found)
    subscripts[#subscripts] = nil
  end
  return found
end

local function packed(shape, list)
  local function at(subscripts)
    local position = 0
    for d, size in ipairs(shape) do
      position = position * size + subscripts[d] - 1
    end
    return list[position + 1]
  end
  return { shape = shape, at = at }
end

local function random_slice(random, view, model)
  local key, shape, firsts, steps = {}, {}, {}, {}
  for d, size in ipairs(model.shape) do
    local first, last = random(size), random(size)
    steps[d], firsts[d] = random(3) * (first <= last and 1 or -1), first
    if d > 1 and random(4) == 1 then
      key[d], steps[d] = first, nil
    else
      key[d] = { first, random(2) == 1 and last or last - size - 1, steps[d] }
      shape[#shape + 1] = (last - first) // steps[d] + 1
    end
  end
  local function at(subscripts)
    local outer, used = {}, 0
    for d, first in ipairs(firsts) do
      used = used + (steps[d] and 1 or 0)
      outer[d] = first + (subscripts[used] - 1) * (steps[d] or 0)
    end
    return model.at(outer)
  end
  return view[key], { shape = shape, at = at }
end

local function random_transpose(random, view, model)
  local order, shape = {}, {}
  for d = 1, #model.shape do
    table.insert(order, random(d), d)
  end
  for d, from in ipairs(order) do
    shape[d] = model.shape[from]
  end
  local function at(subscripts)
    local outer = {}
    for d, from in ipairs(order) do
      outer[from] = subscripts[d]
    end
    return model.at(outer)
  end
  return view:transpose(table.unpack(order)), { shape = shape, at = at }
end

local function random_reshape(random, view, model)
  local count = view:size()
  local rows = random(count)
  while count % rows ~= 0 do
    rows = rows - 1
  end
  local ok, reshaped = pcall(view.reshape, view, { rows, count // rows })
  if not ok then return view, model end
  return reshaped, packed({ rows, count // rows }, positions(model, {}, {}))
end

local function random_view(random)
  local shape = { random(4), random(5), random(2) == 1 and random(6) or 150 }
  local base, list = counting(shape)
  local view, model = base, packed(shape, list)
  for _ = 1, random(3) do
    view, model = ({ random_slice, random_transpose, random_reshape })[random(3)](random, view, model)
  end
  return view, positions(model, {}, {}), base, table.move(list, 1, #list, 1, {})
end

local function flat(nested, list)
  list = list or {}
  for _, item in ipairs(nested) do
    if type(item) == "table" then
      flat(item, list)
    else
      list[#list + 1] = item
    end
  end
  return list
end

local function negated(nested)
  local result = {}
  for i, item in ipairs(nested) do
    result[i] = type(item) == "table" and negated(item) or -item
  end
  return result
end

local function assert_list(list, nested) assert.equal(table.concat(list, " "), table.concat(flat(nested), " ")) end

describe("a view", function()
  support.each_device(function(device)
    it("of any layout goes to and from the host without compiling", function()
      local random, compiles = support.random(2), mk.stats().compiles
      for _ = 1, 200 do
        local view, expected, base, whole = random_view(random)
        assert_list(expected, view:totable())
        assert_list(expected, mk.frombytes(view:tobytes(), nil, "int32"):totable())
        view:assign(negated(view:totable()))
        for _, position in ipairs(expected) do
          whole[position] = -position
        end
        assert_list(whole, base:totable())
      end
      assert.equal(compiles, mk.stats().compiles)
    end)

    it("of any layout is copied and filled on the device", function()
      local random = support.random(3)
      for _ = 1, 12 do
        local view, expected, base, whole = random_view(random)
        assert_list(expected, view:copy():totable())
        view:assign(0)
        for _, position in ipairs(expected) do
          whole[position] = 0
        end
        assert_list(whole, base:totable())
      end
      local deep = counting({ 2, 3, 2, 3, 2 }):transpose()
      assert.same(deep:totable(), deep:copy():totable())
    end)

    it("follows the rules for slices", function()
      local x = counting({ 4 })
      assert.same({ 2, 3, 4 }, x[{ { 2 } }]:totable())
      assert.same({ 4, 3, 2, 1 }, x[{ { nil, nil, -1 } }]:totable())
      assert.same({ 2 }, x[{ { 2, 4, math.maxinteger } }]:totable())
      assert.same({ 4 }, x[{ { 4, 1, math.mininteger } }]:totable())
      for _, empty in ipairs({ { 1, 0 }, { 5, 4 }, { 3, 2 }, { 2, 3, -1 } }) do
        assert.same({}, x[{ empty }]:totable())
      end
      raises("{0, 2} is outside 1..4", function() return x[{ { 0, 2 } }] end)
      raises("{1, 5} is outside 1..4", function() return x[{ { 1, 5 } }] end)
      raises("{%-5, 4} is outside", function() return x[{ { -5 } }] end)
      raises("runs against its step", function() return x[{ { 4, 1 } }] end)
      raises("step cannot be 0", function() return x[{ { 1, 2, 0 } }] end)
      raises("a slice is {first, last, step}", function() return x[{ { step = 2 } }] end)
      raises("at most 1 slices", function() return x[{ 1, 2 }] end)
      raises("index 5 is outside", function() return x[{ 5 }] end)
    end)

    it("is reshaped, squeezed and transposed without a copy", function()
      local x = counting({ 2, 1, 4 })
      x[{ {}, {}, { 1, 4, 2 } }]:reshape(4)[4] = 0
      assert.same({ { 1, 2, 3, 4 }, { 5, 6, 0, 8 } }, x:squeeze():totable())
      assert.same({ { 2, 4 }, { 1 } }, { x:squeeze(2):shape(), mk.ones({ 1, 1 }):squeeze():shape() })
      raises("cannot reshape 4x1x2 to 8.*:copy%(%)", x.reshape, x:transpose(), 8)
      raises("numbers of elements differ", x.reshape, x, 7)
      raises("dimension 1 twice", x.transpose, x, 1, 1, 2)
      raises("all 3 dimensions", x.transpose, x, 2, 1)
      raises("of size 2", x.squeeze, x, 1)
    end)

    it("is assigned as if the right side were read first", function()
      local x, square = counting({ 5 }), counting({ 2, 2 })
      x[{ { 2, 5 } }] = x[{ { 1, 4 } }]
      assert.same({ 1, 1, 2, 3, 4 }, x:totable())
      assert.same({ 4, 3, 2, 1, 1 }, x:assign(x[{ { -1, 1, -1 } }]):totable())
      assert.same({ { 1, 3 }, { 2, 4 } }, square:assign(square:transpose()):totable())
    end)

    it("refuses a row of its own array, since a swap would duplicate it", function()
      local m = counting({ 2, 2 })
      raises(":copy%(%)", function()
        m[1], m[2] = m[2], m[1]
      end)
      m[1], m[2] = m[2]:copy(), m[1]:copy()
      assert.same({ { 3, 4 }, { 1, 2 } }, m:totable())
    end)

    it("is left as it was by a bad assignment", function()
      local x = counting({ 3 })
      raises("at %[3%].*got 0.5", x.assign, x, { 7, 8, 0.5 })
      raises("length 3, got one of length 2", x.assign, x, { 7, 8 })
      raises("cannot assign 2 elements to a view of 3", x.assign, x, mk.zeros(2, "int32"))
      raises("cannot assign an array of float64 to one of int32", x.assign, x, mk.zeros(3))
      assert.same({ 1, 2, 3 }, x:totable())
    end)

    it(
      "converts an array of another type",
      function() assert.same({ 1.0, 2.0, 3.0 }, mk.zeros(3, "float32"):assign(counting({ 3 })):totable()) end
    )

    it("copies structs whole", function()
      local record = mk.struct({ { "a", "int8" }, { "b", "int16[2]" } })
      local x = mk.array({ { 1, { 2, 3 } }, { 4, { 5, 6 } } }, record)
      assert.same({ { a = 4, b = { 5, 6 } }, { a = 1, b = { 2, 3 } } }, x[{ { 2, 1, -1 } }]:copy():totable())
    end)

    it("moves between devices", function()
      local x = counting({ 2, 3 })
      for _, other in ipairs(support.devices()) do
        local moved = x:transpose():to(other)
        assert.equal(other, moved:device())
        assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, moved:totable())
        local back = mk.zeros({ 2, 3 }, "int32", device)
        back:transpose():assign(moved)
        assert.same(x:totable(), back:totable())
      end
    end)
  end)
end)
