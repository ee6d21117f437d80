--- The expressions that expressions.lua times. peers/expressions.py has each under the same name.
local mk = require "moonkern"

---@class bench.formula
---@field name string
---@field operations integer
---@field views integer? slices and transposes, which count as operations in the limit on overhead
---@field type string? of the inputs; float32 by default
---@field shapes fun(n: integer): integer[][] of the inputs, for a nominal size of n by n
---@field run fun(...: moonkern.array): any evaluates it, and returns the results
---@field outputs integer? how many more arrays like the first input it takes, to write to
---@field share_read number? of the inputs' bytes, if it leaves whole rows alone
---@field is_arithmetic boolean? a CPU is limited by that, and not by its memory
---@field tolerance number? for comparing with the peers
---@field counts_from_1 boolean? the result is positions, which the peers count from 0

local function one(n) return { { n, n } } end
local function two(n) return { { n, n }, { n, n } } end
local function tall(n) return { { n * n // 4, 4 } } end

local function polynomial(x, y) return (2 * x + 3 * y * x):eval() end

local function softmax(x)
  local e = mk.exp(x - x:max(2))
  return (e / e:sum(2)):eval()
end

local function huber(p, q)
  local gap = math.abs(p - q)
  if gap < 1 then return 0.5 * gap * gap end
  return gap - 0.5
end

---@type bench.formula[]
return {
  { name = "polynomial", operations = 4, shapes = two, run = polynomial },
  {
    name = "gelu",
    operations = 9,
    is_arithmetic = true,
    shapes = one,
    run = function(x) return (0.5 * x * (1 + mk.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))):eval() end,
  },
  {
    name = "distance",
    operations = 4,
    shapes = two,
    run = function(x, y) return ((x - y) * (x - y)):sum({ 1, 2 }):eval() end,
  },
  { name = "columns", operations = 1, shapes = one, run = function(x) return x:sum(1):eval() end },
  { name = "softmax", operations = 5, is_arithmetic = true, shapes = one, run = softmax },
  {
    name = "stencil",
    operations = 4,
    views = 4,
    shapes = one,
    run = function(x)
      local above, below = x[{ { 1, -3 }, { 2, -2 } }], x[{ { 3, -1 }, { 2, -2 } }]
      local left, right = x[{ { 2, -2 }, { 1, -3 } }], x[{ { 2, -2 }, { 3, -1 } }]
      return (0.25 * (above + below + left + right)):eval()
    end,
  },
  {
    name = "transposed",
    operations = 1,
    views = 1,
    shapes = two,
    run = function(x, y) return (x + y:transpose()):eval() end,
  },
  { name = "number", operations = 4, shapes = two, run = function(x, y) return ((x - y) * (x - y)):sum() end },
  {
    name = "odd",
    operations = 4,
    shapes = function(n) return { { n - 1, n + 1 }, { n - 1, n + 1 } } end,
    run = polynomial,
  },
  {
    name = "odd_softmax",
    operations = 5,
    is_arithmetic = true,
    shapes = function(n) return { { n + 1, n - 1 } } end,
    run = softmax,
  },
  {
    name = "even_rows",
    operations = 2,
    views = 2,
    share_read = 0.5,
    shapes = two,
    run = function(x, y) return (x[{ { 2, -1, 2 } }] * y[{ { 2, -1, 2 } }] + 1):eval() end,
  },
  {
    name = "pairs",
    operations = 2,
    views = 2,
    shapes = one,
    run = function(x) return (0.5 * (x[{ {}, { 1, -1, 2 } }] + x[{ {}, { 2, -1, 2 } }])):eval() end,
  },
  {
    name = "float16",
    type = "float16",
    operations = 4,
    is_arithmetic = true,
    tolerance = 4e-3,
    shapes = two,
    run = polynomial,
  },
  { name = "float64", type = "float64", operations = 4, shapes = two, run = polynomial },
  {
    name = "int32",
    type = "int32",
    operations = 4,
    shapes = two,
    run = function(x, y) return ((x * y + 7) ~ (x >> 3)):eval() end,
  },
  {
    name = "uint8",
    type = "uint8",
    operations = 4,
    shapes = two,
    run = function(x, y) return mk.where(x:gt(y), x - y, y - x):eval() end,
  },
  {
    name = "complex64",
    type = "complex64",
    operations = 2,
    shapes = two,
    run = function(x, y) return (x * y + x):eval() end,
  },
  {
    name = "broadcast",
    operations = 2,
    shapes = function(n) return { { n, n }, { n }, { n, 1 } } end,
    run = function(x, row, column) return (x * row + column):eval() end,
  },
  {
    name = "layer_norm",
    operations = 9,
    shapes = function(n) return { { n, n }, { n }, { n } } end,
    run = function(x, gain, bias)
      local centred = x - x:mean(2)
      return (centred / mk.sqrt((centred * centred):mean(2) + 1e-5) * gain + bias):eval()
    end,
  },
  {
    name = "argmax",
    operations = 1,
    counts_from_1 = true,
    shapes = one,
    run = function(x) return x:argmax(2):eval() end,
  },
  -- NumPy adds the rows one by one in float32, and drifts.
  {
    name = "tall_columns",
    operations = 1,
    tolerance = 0.05,
    shapes = tall,
    run = function(x) return x:sum(1):eval() end,
  },
  { name = "tall_rows", operations = 2, shapes = tall, run = function(x) return (x * x):sum(2):eval() end },
  {
    name = "wide_rows",
    operations = 2,
    shapes = function(n) return { { 4, n * n // 4 } } end,
    run = function(x) return (x * x):sum(2):eval() end,
  },
  { name = "map", operations = 7, shapes = two, run = function(x, y) return mk.map(huber, x, y):eval() end },
  {
    name = "fuse",
    operations = 4,
    outputs = 2,
    shapes = two,
    run = function(x, y, mean, gap)
      mk.fuse({ mean, 0.5 * (x + y) }, { gap, 0.5 * (x - y) })
      return mean, gap
    end,
  },
}
