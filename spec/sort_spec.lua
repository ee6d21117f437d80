-- sort and argsort, against plain Lua.
local mk = require "moonkern"
local ordering = require "spec.ordering_support"
local radix = require "moonkern.sort_radix"
local support = require "spec.support"

local along, array, assert_holds, refuses = ordering.along, ordering.array, ordering.assert_holds, ordering.refuses

local NAN = 0 / 0
local SPECIAL = { NAN, -NAN, 0.0, -0.0, math.huge, -math.huge, 1, -1 }

-- How NumPy compares an element: by a class that tells where it has NaN, and then by up to two numbers.
local function rank(value, type)
  if type == "bool" then return 0, value and 1 or 0, 0 end
  if type == "uint64" then return 0, value ~ math.mininteger, 0 end
  local re, im = value, 0
  if type:find("complex") then
    re, im = value[1], value[2]
  end
  return (re ~= re and 2 or 0) + (im ~= im and 1 or 0), re == re and re or 0, im == im and im or 0
end

local function stable_order(line, type, is_descending)
  local order, classes, majors, minors = support.counting(#line), {}, {}, {}
  for k, value in ipairs(line) do
    classes[k], majors[k], minors[k] = rank(value, type)
  end
  table.sort(order, function(a, b)
    if classes[a] ~= classes[b] then return classes[a] < classes[b] end
    if majors[a] ~= majors[b] then return majors[a] < majors[b] ~= is_descending end
    if minors[a] ~= minors[b] then return minors[a] < minors[b] ~= is_descending end
    return a < b
  end)
  return order
end

-- `only` is "sort" or "argsort" where compiling both is not worth its time.
local function check(x, dimension, is_descending, only)
  local options, orders = { descending = is_descending }, {}
  local values = along(x, dimension, function(line)
    local order = stable_order(line, x:dtype(), is_descending)
    orders[#orders + 1] = order
    return support.list(#line, function(k) return line[order[k]] end)
  end)
  if only ~= "argsort" then assert_holds(values, x:sort(dimension, options)) end
  if only == "sort" then return end
  local taken = 0
  local function next_order()
    taken = taken + 1
    return orders[taken]
  end
  assert_holds(along(x, dimension, next_order), x:argsort(dimension, options))
end

-- Draws elements from all over a type's range, with many ties.
local function drawing(type, random)
  local function real()
    if random(3) == 1 then return SPECIAL[random(#SPECIAL)] end
    return (random() - 0.5) * 2.0 ^ random(-14, 14)
  end
  if type == "bool" then
    return function() return random(2) == 1 end
  end
  if type:find("complex") then
    return function() return { real(), real() } end
  end
  if type:find("float") then return real end
  local bits = tonumber(type:match("%d+"))
  local lowest = type:find("^u") and 0 or -1 << bits - 1
  return function() return lowest + ((random(3) == 1 and random(-2, 1) or random(0)) >> 64 - bits) end
end

ordering.each_shape(function(setting)
  it("sorts rows of any length, stably, with NaN last", function()
    local draw = drawing("float32", support.random(1))
    local shapes = {
      { 1 },
      { 700, 3 },
      { 9, 8 },
      { 31, 32 },
      { 40, 33 },
      { 3, 81 },
      { 3, 1024 },
      { 2, 2049 },
      { 4096 },
      { 2, 9000 },
    }
    shapes[#shapes + 1] = { setting.is_emulated and 16000 or 70001 }
    for k, shape in ipairs(shapes) do
      check(array(shape, "float32", draw), #shape, k % 2 == 0)
    end
  end)

  it("skips bytes that are the same in every key", function()
    local random = support.random(2)
    for _, bits in ipairs { 0, 0x100, 0x10001, 0x3010100 } do
      local x = array(
        { 8200 },
        "float32",
        function() return (("f"):unpack(("I4"):pack(1 << 30 | random(0) & bits))) end
      )
      check(x, 1, false)
    end
  end)

  it(
    "orders short rows by keys of two words",
    function() check(array({ 11, 19 }, "complex128", drawing("complex128", support.random(8))), 2, true, "argsort") end
  )

  it("sorts long rows of narrow integers", function()
    local long = setting.is_emulated and 5000 or 270001
    for k, case in ipairs { { "bool", 2, 1100 }, { "int8", 3, 1024 }, { "int16", 1, long } } do
      local x = array({ case[2], case[3] }, case[1], drawing(case[1], support.random(k)))
      check(x, 2, k ~= 2, "sort")
    end
  end)

  it("orders keys that differ only far below their range", function()
    local random = support.random(7)
    local function draw()
      local bits = random(50) == 1 and random(0x7f7fffff) or 1 << 30 | random(0, 3) << 12 | random(0, 200)
      return (("f"):unpack(("I4"):pack(bits)))
    end
    for _, length in ipairs { 60, 2000, setting.is_emulated and 5000 or 66000 } do
      check(array({ length }, "float32", draw), 1, length == 60)
    end
  end)

  it("sorts along any dimension of any view, into a new array", function()
    local x = array({ 4, 5, 6 }, "float32", drawing("float32", support.random(3)))
    local before = x:tobytes()
    for dimension = 1, 3 do
      check(x[{ { -1, 1, -1 }, { 2, 5 } }]:transpose(2, 3, 1), dimension, false)
    end
    assert.same({ { 4, 5, 6 }, "int64" }, { x:sort(1):shape(), x:argsort():dtype() })
    assert(x:sort():tobytes() == x:sort(3):tobytes() and x:tobytes() == before)
    assert.same({ 3, 2, 1 }, mk.sort(mk.array({ 1, 3, 2 }, "float32"), { descending = true }):totable())
    assert.same({ { 0, 3 }, { 3, 0 } }, { mk.zeros({ 0, 3 }):sort():shape(), mk.zeros({ 3, 0 }):argsort(1):shape() })
  end)

  it("compiles nothing for a new size, and closes its temporaries", function()
    for _, size in ipairs { 40, 9000 } do
      mk.ones(size, "float32"):argsort()
      local compiles, x = mk.stats().compiles, mk.ones(size + 77, "float32")
      ordering.assert_tidy(function() return x:argsort() end)
      assert.equal(compiles, mk.stats().compiles)
    end
  end)

  local types = setting.is_emulated and "int32" or "int64 complex128"
  if setting.is_thorough then
    types = types .. " bool int8 uint8 int16 uint16 int32 uint32 uint64 float16 float64 complex64"
  end
  local turn = 0
  for type in types:gmatch("%S+") do
    turn = turn + 1
    local only = setting.is_cpu and (turn % 2 == 1 and "sort" or "argsort") or nil
    it("orders " .. type, function()
      local draw = drawing(type, support.random(4))
      for _, shape in ipairs(setting.is_cpu and { { 1, 8300 } } or { { 20, 50 }, { 2, 2000 }, { 2, 20000 } }) do
        local x = array(shape, type, draw)
        check(x, 2, false, only)
        check(x, 2, true, only)
      end
    end)
  end

  if setting.is_emulated then
    it("merges runs where there are no warps", function()
      require("moonkern.axis").info(mk.device()).has_warps = false
      check(array({ 2, 9000 }, "float32", drawing("float32", support.random(6))), 2, true)
    end)
  end

  if not setting.is_cpu then
    it("counts in 64 bits where rows are very long", function()
      local longest = radix.LONGEST_NARROW_ROW
      finally(function() radix.LONGEST_NARROW_ROW = longest end)
      radix.LONGEST_NARROW_ROW = 0
      check(array({ 2, 20000 }, "float64", drawing("float64", support.random(5))), 2, false)
    end)
  end
end)

describe("a sort", function()
  it("refuses bad arguments at the caller's line", function()
    local x = mk.zeros({ 2, 3 })
    refuses("sort's first argument must be an array, got a table", function() mk.sort { 2, 1 } end)
    refuses("the dimension 0 is outside 1..2", function() x:argsort(0) end)
    refuses("a dimension must be an integer, got a function", function() x:sort(print) end)
    refuses("the options must be a table, got true", function() x:sort(1, true) end)
    refuses("unknown key 'reverse'", function() x:sort { reverse = true } end)
    refuses("elements of type float32x2 have no order", function() mk.zeros(2, "float32x2"):sort() end)
  end)
end)
