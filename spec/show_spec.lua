local mk = require "moonkern"
local support = require "spec.support"

local function shown(x, options) return support.printed(mk.show, x, options) end

-- The tests' own output may be a terminal, where a plot has other characters.
local function plotted(array, options) return (support.run_lua(("mk.show(%s, %s)"):format(array, options))) end

support.each_device(function()
  it("draws the mean of each block, from the least element to the greatest", function()
    local rows = support.list(200, function(i)
      return support.list(
        400,
        function(j) return i > 100 and 9 or (j - 1) // 100 * 3 + (j % 2 - 0.5) * (j > 100 and j <= 300 and 2 or 0) end
      )
    end)
    assert.equal(
      "  --**@@\n@@@@@@@@\n200x400 float64, from 0 to 9",
      shown(mk.array(rows), { width = 8, color = false })
    )
  end)

  it("marks what is not finite, and scales by the rest", function()
    local x = mk.array { { -1e308, 0 / 0, 1e308, -math.huge }, { -1e308, 0 / 0, 1e308, math.huge } }
    assert.equal(
      " ?@?\n2x4 float64, from -1e+308 to 1e+308, but for NaN or infinities",
      shown(x, { width = 4, color = false })
    )
    assert.matches("^%?%?.*nothing finite$", shown(mk.full({ 2, 2 }, 0 / 0), { color = false }))
  end)
end)

describe("mk.show", function()
  it("copes with constants, near-constants and empty arrays", function()
    assert.equal("++\n2x2 float64, all 3", shown(mk.full({ 2, 2 }, 3), { width = 2, color = false }))
    assert.matches("from 1 to 1.0000001$", shown(mk.array { { 1, 1.0000001 } }))
    assert.equal("0x3 int32, empty", shown(mk.zeros({ 0, 3 }, "int32")))
  end)

  it(
    "takes a range",
    function()
      assert.matches("^ %+@\n", shown(mk.array { { -5.0, 1, 5 } }, { width = 3, range = { 0, 2 }, color = false }))
    end
  )

  it("paints two pixels to a character, in as many colours as the terminal has", function()
    local script =
      "mk.show(mk.array({ { { 255, 0, 0, 255 } }, { { 0, 0, 200, 51 } } }, 'uint8', 'c'), { color = true, width = 1 })"
    assert.matches(
      "\27[38;2;255;0;0m\27[48;2;0;0;40m▀\27[0m\n",
      support.run_lua(script, { COLORTERM = "truecolor" }),
      1,
      true
    )
    assert.matches("\27[38;5;196m\27[48;5;16m▀", support.run_lua(script, { COLORTERM = "" }), 1, true)
  end)

  it("plots in plain text outside a terminal, and loses no spike", function()
    local expected = "1 |  *\n  |  *\n0 |*****\n   1 100000\n100000 float64, from 0 to 1\n"
    local spike = "mk.zeros(100000, nil, 'c'):scatter(50000, 1)"
    assert.equal(expected, plotted(spike, "{ width = 18, height = 3 }"))
  end)

  it("refuses what it cannot draw", function()
    support.raises("must be an array, got a table", mk.show, { 1, 2 })
    support.raises("got 2x2x5: take a view", mk.show, mk.zeros { 2, 2, 5 })
    support.raises("real numbers or booleans, got complex64", mk.show, mk.zeros(2, "complex64"))
    support.raises("'range' must be two finite numbers", mk.show, mk.zeros(2), { range = { 1, 1 } })
    support.raises("'width' must be from 1 to 4096", mk.show, mk.zeros(2), { width = 0 })
  end)
end)
