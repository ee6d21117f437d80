-- Each example checks itself against plain Lua, and fails if they disagree.
local mk = require "moonkern"
local support = require "spec.support"

local function run(device, name, ...)
  local words = { ... }
  for k, word in ipairs(words) do
    words[k] = ("%q"):format(word)
  end
  local script = ("arg = { %s } assert(loadfile('examples/%s.lua'))(table.unpack(arg))"):format(
    table.concat(words, ", "),
    name
  )
  local output, succeeded = support.run_lua(script, { MOONKERN_DEVICE = device:selector() })
  assert(succeeded, output)
  return output
end

support.each_device(function(device)
  it(
    "runs examples/cholesky",
    function() assert.is_true(tonumber(run(device, "cholesky", "48", "16"):match("largest error: (%S+)")) < 1e-12) end
  )

  it(
    "runs examples/split_stencil",
    function() assert.is_true(tonumber(run(device, "split_stencil", "34", "40"):match("one device: (%S+)")) < 1e-4) end
  )

  for _, example in ipairs {
    { "nbody", "300", "5" },
    { "life", "37", "20" },
    { "histogram", "100003" },
    { "matmul", "50", "35", "19" },
    { "conjugate_gradients", "60" },
    { "network", "90", "300" },
  } do
    it(
      "runs examples/" .. example[1],
      function() assert.matches("agrees with plain Lua", run(device, table.unpack(example))) end
    )
  end

  it("runs examples/export", function()
    local folder <close> = support.folder()
    assert.matches("agrees with plain Lua", run(device, "export", folder.path))
  end)

  describe("conjugate gradients", function()
    local example = require "examples.conjugate_gradients"

    it("solve a system of three unknowns in three steps", function()
      local a = mk.array({ { 4, 1, 0 }, { 1, 3, 1 }, { 0, 1, 2 } }, "float64")
      local x, steps = example.solve(a, mk.array({ 6, 10, 8 }, "float64"), 1e-12, 10)
      assert.equal(3, steps)
      for i, expected in ipairs { 1, 2, 3 } do
        assert.near(expected, x[i], 1e-12)
      end
    end)
  end)

  describe("the network", function()
    local example = require "examples.network"

    it("has the gradients that differences of its loss in plain Lua give", function()
      local points, labels = example.spirals(12)
      local net, plain = example.new(5), {}
      local _, gradients = example.gradients(net, mk.array(points), mk.array(labels))
      for name, weights in pairs(net) do
        plain[name] = weights:totable()
      end
      for name, rows in pairs(plain) do
        local got = gradients[name]:totable()
        for i, row in ipairs(rows) do
          for j, weight in ipairs(row) do
            row[j] = weight + 1e-6
            local above = example.loss_in_lua(plain, points, labels)
            row[j] = weight - 1e-6
            local below = example.loss_in_lua(plain, points, labels)
            row[j] = weight
            assert.near((above - below) / 2e-6, got[i][j], 1e-8)
          end
        end
      end
    end)
  end)

  it("runs examples/mandelbrot", function()
    local folder <close> = support.folder()
    assert.matches("area 1%.5", run(device, "mandelbrot", folder.path .. "/set.png"))
    assert.same({ 800, 1200, 3 }, mk.image.load(folder.path .. "/set.png"):shape())
  end)

  it("runs examples/raytracer", function()
    local folder <close> = support.folder()
    assert.matches("agrees with plain Lua", run(device, "raytracer", folder.path .. "/scene.png", "160"))
    assert.same({ 90, 160, 3 }, mk.image.load(folder.path .. "/scene.png"):shape())
  end)
end)

-- In a process of its own, with no cache to hide a compile. What is stored when does not depend on the device.
describe("a long run costs no more compiles, launches a step or memory than a short one:", function()
  local function assert_steady(loop, most_compiles)
    local script = [[
      local peak = 0
      local function watch(step)
        collectgarbage()
        local stats = mk.stats()
        peak = math.max(peak, stats.bytes)
        if step == 40 or step == 200 then print(stats.compiles, stats.launches / step, peak) end
      end
    ]]
    local output, succeeded = support.run_lua(script .. loop, { MOONKERN_DEVICE = "c", MOONKERN_CACHE = "off" })
    assert(succeeded, output)
    local figures = {}
    for word in output:gmatch("%S+") do
      figures[#figures + 1] = tonumber(word)
    end
    local compiles, launches, bytes, later_compiles, later_launches, later_bytes = table.unpack(figures)
    assert.equal(compiles, later_compiles)
    assert(later_launches <= 1.1 * launches and later_bytes <= 1.1 * bytes, output)
    assert(compiles <= most_compiles, compiles .. " kernels were compiled")
  end

  it("conjugate gradients", function()
    local loop = [[
      local example = require "examples.conjugate_gradients"
      local a, b = example.problem(200)
      example.solve(a, b, 0, 200, watch)
    ]]
    assert_steady(loop, 25)
  end)

  it("the network", function()
    local loop = [[
      local example = require "examples.network"
      local net, points, labels = example.new(5), example.spirals(12)
      points, labels = mk.array(points), mk.array(labels)
      for step = 1, 200 do
        example.learn(net, points, labels, 0.5)
        watch(step)
      end
    ]]
    assert_steady(loop, 25)
  end)
end)

describe("the interpreter finds no race in", function()
  it("the tiled product", function()
    local matmul = require "examples.matmul"
    local c = mk.zeros({ 3, 17 }, "float32")
    mk.kernel(matmul.multiply)
      :interpret(matmul.space_for(c), mk.ones({ 3, 18 }, "float32"), mk.ones({ 18, 17 }, "float32"), c)
    assert.same(mk.full({ 3, 17 }, 18, "float32"):totable(), c:totable())
  end)

  it("the histogram", function()
    local counts = mk.zeros(256, "uint32")
    local space = { global_size = 16, local_size = 8 }
    mk.kernel(require("examples.histogram").count):interpret(space, mk.full(100, 7, "uint8"), counts)
    assert.same({ 0, 100, 0 }, counts[{ { 7, 9 } }]:totable())
  end)
end)
