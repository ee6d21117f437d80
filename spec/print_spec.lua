-- What tostring shows of an array.
local mk = require "moonkern"
local support = require "spec.support"

local function shows(x, ...) assert.equal(table.concat({ ... }, "\n"), tostring(x):match("\n(.*)")) end

describe("a printed array", function()
  support.each_device(function(device)
    it("has its description, then its values in columns", function()
      local x = mk.array({ { 1, -20, 3 }, { 400, 5, 6 } }, "int16")
      assert.equal("2x3 array of int16 on " .. device:selector() .. "\n[[  1 -20   3]\n [400   5   6]]", tostring(x))
      shows(x:transpose()[{ { -1, 2, -1 } }], "[[  3   6]", " [-20   5]]")
      shows(mk.array(support.counting(8)):reshape { 2, 2, 2 }, "[[[1 2]", "  [3 4]]", "", " [[5 6]", "  [7 8]]]")
      shows(mk.zeros { 2, 0 }, "[]")
    end)

    it("leaves out the middle of more than 1000 elements, and runs no kernel", function()
      local x, before = mk.array(support.counting(1001), "int32"), mk.stats().launches
      shows(x, "[   1    2    3 ...  999 1000 1001]")
      shows(
        x:reshape { 143, 7 }:transpose(),
        "[[   1    8   15 ...  981  988  995]",
        " [   2    9   16 ...  982  989  996]",
        " [   3   10   17 ...  983  990  997]",
        " ...",
        " [   5   12   19 ...  985  992  999]",
        " [   6   13   20 ...  986  993 1000]",
        " [   7   14   21 ...  987  994 1001]]"
      )
      assert.equal(1000, select(2, tostring(x[{ { 1, 1000 } }]):match("\n.*"):gsub("%d+", "")))
      assert.equal(256, select(2, tostring(mk.ones({ 5, 5, 5, 5, 5, 5, 5, 5 }, "bool")):gsub("true", "")))
      assert.equal(before, mk.stats().launches)
    end)

    it("may be an expression", function() shows(mk.array { 1, 2 } * 2, "[2 4]") end)

    it("raises a kernel's fault, as any read does", function()
      local x = mk.zeros(2, "int32")
      mk.kernel(function(y) y[mk.global_id()] = 1 end):launch(3, x)
      support.raises("index 3 is out of range", tostring, x)
      shows(x, "[1 1]")
    end)
  end)

  it("wraps long rows within 80 columns", function()
    local full = (" 1000000.5"):rep(7):sub(2)
    shows(mk.full({ 1, 15 }, 1000000.5), "[[" .. full, "  " .. full, "  1000000.5]]")
  end)

  it("has integers in full, and booleans", function()
    shows(mk.array({ -1, 3 }, "uint64"), "[18446744073709551615                    3]")
    shows(mk.array { math.mininteger }, "[-9223372036854775808]")
    shows(mk.array({ -128, 127 }, "int8"), "[-128  127]")
    shows(mk.array { true, false }, "[ true false]")
  end)

  it("has the decimals that a float's type needs, up to 8", function()
    for _, name in ipairs { "float16", "float32", "float64" } do
      shows(mk.array({ { 0.1, -2 }, { 30.25, -0.0 } }, name), "[[ 0.1  -2.0 ]", " [30.25 -0.0 ]]")
    end
    shows(mk.array { 1 / 3, 0.1 + 0.2 }, "[0.33333333 0.3       ]")
    shows(mk.array { 0 / 0, -(0 / 0), math.huge, -math.huge, 1 }, "[ nan  nan  inf -inf  1.0]")
    shows(mk.array({ 1.25e-7, -3, 0 }, "float32"), "[ 1.25e-07 -3.00e+00  0.00e+00]")
    shows(mk.array { -1.7976931348623157e308, 5e-324 }, "[-1.79769313e+308  4.90000000e-324]")
  end)

  it("has points in any locale", function()
    local script = "local ok = os.setlocale('de_DE.UTF-8') print(ok and mk.array({ 1.5, 0.1 }, nil, 'c'))"
    local said = support.run_lua(script)
    if said == "nil\n" then return pending("no German locale") end
    assert.matches("[1.5 0.1]", said, 1, true)
  end)

  it("aligns each part of a compound element", function()
    shows(mk.array({ { { 1, 2 } }, { { -3.5, -4.25 } } }, "complex64"), "[[ 1.0+2.0i ]", " [-3.5-4.25i]]")
    shows(mk.array({ { 1, 20, 3 }, { 40, 5, 6 } }, "uint8x3"), "[{ 1, 20, 3} {40,  5, 6}]")
    local record = mk.struct { { "mass", "float32" }, { "history", "int32[20]" } }
    shows(
      mk.array({ { 1.5, support.counting(20) }, { 20, support.counting(20) } }, record),
      "[{mass =  1.5, history = {1, 2, 3, ..., 18, 19, 20}}",
      " {mass = 20.0, history = {1, 2, 3, ..., 18, 19, 20}}]"
    )
    assert(#tostring(mk.zeros(1, mk.struct { { "cube", "complex64[16][16][16][16]" } })) < 2000)
  end)
end)
