--- Kernels that race their hand-written forms in handwritten/, each with its data. Sizes suit the kind of device.
local histogram = require "examples.histogram"
local life = require "examples.life"
local matmul = require "examples.matmul"
local mk = require "moonkern"
local nbody = require "examples.nbody"
local raytracer = require "examples.raytracer"
local saxpy = require "bench.saxpy"

---@class bench.problem
---@field size string
---@field space any
---@field arguments any[]
---@field raw_space table for the hand-written kernel, whose first dimension varies fastest
---@field raw_arguments any[]? if they differ
---@field results moonkern.array[] what is compared
---@field scratch moonkern.array? cleared with the results before that

---@class bench.workload
---@field name string also the hand-written kernel's
---@field lua function
---@field ast moonkern.compiled_kernel? takes the hand-written kernel's arguments
---@field raw_types string[] of the hand-written kernel's parameters
---@field is_affine boolean? so there is a target with checks on
---@field is_naive boolean? the hand-written kernel is scalar code for a CPU, and the target is to beat it
---@field stray_share number? of the values, that may differ by more than rounding
---@field prepare fun(is_cpu: boolean): bench.problem

local fill = mk.kernel(function(x, low, high)
  local i = mk.global_id()
  x[i] = low + (high - low) * mk.random.uniform32(mk.cast(high, "int64"), i)
end)

---@param shape integer[]
---@param low number
---@param high number also the seed
---@return moonkern.array
local function uniform(shape, low, high)
  local x = mk.zeros(shape[1] * (shape[2] or 1), "float32")
  fill:launch(#x, x, low * 1.0, high * 1.0)
  return x:reshape(shape)
end

---@param global_size integer|integer[]
---@param local_size integer|integer[]
---@return table
local function groups(global_size, local_size)
  return { global_size = global_size, local_size = local_size, round = true }
end

--- For a square grid that is streamed through: a CPU wants long rows.
---@param n integer
---@param is_cpu boolean
---@return table
local function grid_groups(n, is_cpu) return groups({ n, n }, is_cpu and { 256, 1 } or { 64, 4 }) end

--- The cumulative normal distribution, by formula 26.2.17 of Abramowitz and Stegun.
---@param d number
---@return number
local function normal_cdf(d)
  local k = 1 / (1 + 0.2316419 * math.abs(d))
  local series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
  local tail = 0.3989422804 * math.exp(-0.5 * d * d) * series
  return d > 0 and 1 - tail or tail
end

---@type bench.workload[]
local workloads = {
  {
    name = "saxpy",
    lua = saxpy.in_lua,
    ast = saxpy.from_ast(),
    raw_types = { "int32", "float32", "const float32*", "float32*" },
    is_affine = true,
    prepare = function(is_cpu)
      local n = is_cpu and 1 << 23 or 1 << 26
      local y = mk.zeros(n, "float32")
      local arguments = { n, 0.5, uniform({ n }, -1, 1), y }
      return { size = tostring(n), space = n, arguments = arguments, raw_space = groups(n, 256), results = { y } }
    end,
  },
  {
    name = "stencil",
    lua = function(from, to)
      local y, x = mk.global_id()
      local above, row, below = from[y], from[y + 1], from[y + 2]
      to[y][x] = 0.5 * row[x + 1] + 0.125 * (above[x + 1] + below[x + 1] + row[x] + row[x + 2])
    end,
    raw_types = { "int32", "int32", "const float32*", "float32*" },
    is_affine = true,
    prepare = function(is_cpu)
      local n = is_cpu and 2048 or 8192
      local from, to = uniform({ n + 2, n + 2 }, 0, 1), mk.zeros({ n, n }, "float32")
      return {
        size = n .. "x" .. n,
        space = { n, n },
        arguments = { from, to },
        raw_space = grid_groups(n, is_cpu),
        raw_arguments = { n, n, from, to },
        results = { to },
      }
    end,
  },
  {
    name = "black_scholes",
    lua = function(price, strike, years, rate, volatility, call, put)
      local i = mk.global_id()
      local s, k, t = price[i], strike[i], years[i]
      local spread = volatility * math.sqrt(t)
      local d1 = (math.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
      local discounted = k * math.exp(-rate * t)
      local value = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
      call[i], put[i] = value, value - s + discounted
    end,
    raw_types = {
      "int32",
      "const float32*",
      "const float32*",
      "const float32*",
      "float32",
      "float32",
      "float32*",
      "float32*",
    },
    is_affine = true,
    prepare = function(is_cpu)
      local n = is_cpu and 1 << 20 or 1 << 25
      local call, put = mk.zeros(n, "float32"), mk.zeros(n, "float32")
      local arguments =
        { uniform({ n }, 5, 30), uniform({ n }, 1, 100), uniform({ n }, 0.25, 10), 0.02, 0.3, call, put }
      return {
        size = tostring(n),
        space = n,
        arguments = arguments,
        raw_space = groups(n, 256),
        raw_arguments = { n, table.unpack(arguments) },
        results = { call, put },
      }
    end,
  },
  {
    name = "nbody",
    lua = nbody.advance,
    raw_types = { "int32", "const float32x4*", "float32x3*", "float32x4*", "float32" },
    is_affine = true,
    prepare = function(is_cpu)
      local n = is_cpu and 2048 or 65536
      local velocities, moved = mk.zeros(n, "float32x3"), mk.zeros(n, "float32x4")
      local arguments = { mk.array(nbody.disc(n), "float32x4"), velocities, moved, 0.5 }
      return {
        size = tostring(n),
        space = n,
        arguments = arguments,
        raw_space = groups(n, 128),
        raw_arguments = { n, table.unpack(arguments) },
        results = { moved },
        scratch = velocities,
      }
    end,
  },
  {
    name = "life",
    lua = life.step,
    raw_types = { "int32", "int32", "const uint8*", "uint8*" },
    prepare = function(is_cpu)
      local n = is_cpu and 2048 or 8192
      local board, next_board = mk.zeros({ n, n }, "uint8"), mk.zeros({ n, n }, "uint8")
      mk.kernel(life.scatter):launch({ n, n }, board, 1)
      return {
        size = n .. "x" .. n,
        space = { n, n },
        arguments = { board, next_board },
        raw_space = grid_groups(n, is_cpu),
        raw_arguments = { n, n, board, next_board },
        results = { next_board },
      }
    end,
  },
  {
    name = "histogram",
    lua = histogram.count,
    raw_types = { "int32", "const uint8*", "uint32*" },
    prepare = function(is_cpu)
      local n = is_cpu and 1 << 21 or 1 << 27
      local samples, counts = mk.zeros(n, "uint8"), mk.zeros(256, "uint32")
      local space = groups(256 * (is_cpu and 512 or 2048), 256)
      mk.kernel(histogram.sample):launch(n, samples, 1)
      return {
        size = tostring(n),
        space = space,
        arguments = { samples, counts },
        raw_space = space,
        raw_arguments = { n, samples, counts },
        results = { counts },
      }
    end,
  },
  {
    name = "matmul",
    lua = matmul.multiply,
    raw_types = { "int32", "int32", "int32", "const float32*", "const float32*", "float32*" },
    is_affine = true,
    prepare = function(is_cpu)
      local n = is_cpu and 320 or 2048
      local a, b, c = uniform({ n, n }, 0, 1), uniform({ n, n }, 0, 2), mk.zeros({ n, n }, "float32")
      return {
        size = n .. "x" .. n,
        space = matmul.space_for(c),
        arguments = { a, b, c },
        raw_space = matmul.space_for(c),
        raw_arguments = { n, n, n, a, b, c },
        results = { c },
      }
    end,
  },
  {
    name = "raytracer",
    lua = raytracer.render,
    raw_types = { "int32", "int32", "uint8*", "int32", "const " .. raytracer.sphere .. "*" },
    stray_share = 0.02, -- rounding sends a few rays to the other side of an edge
    prepare = function(is_cpu)
      local height, width = is_cpu and 144 or 1080, is_cpu and 256 or 1920
      local pixels, spheres = mk.zeros({ height, width, 3 }, "uint8"), mk.array(raytracer.scene, raytracer.sphere)
      return {
        size = width .. "x" .. height,
        space = { height, width },
        arguments = { pixels, spheres },
        raw_space = groups({ width, height }, { 16, 8 }),
        raw_arguments = { height, width, pixels, #spheres, spheres },
        results = { pixels },
      }
    end,
  },
}

for _, name in ipairs { "tanh", "exp", "sin" } do
  local apply = mk[name]
  workloads[#workloads + 1] = {
    name = "map_" .. name,
    lua = function(x, y) y[mk.global_id(1)] = apply(x[mk.global_id(1)]) end,
    raw_types = { "const float32*", "float32*" },
    is_naive = true,
    prepare = function()
      local n = 1 << 21
      local y = mk.zeros(n, "float32")
      return {
        size = tostring(n),
        space = n,
        arguments = { uniform({ n }, -4, 4), y },
        raw_space = groups(n, 256),
        results = { y },
      }
    end,
  }
end

return workloads
