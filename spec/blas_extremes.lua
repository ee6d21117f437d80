-- Infinities, NaNs and extreme diagonals, for blas_spec.lua and level3_spec.lua, whose kernels these checks share.
local assert = require "luassert"
local matrices = require "spec.gemm_support"
local mk = require "moonkern"
local support = require "spec.support"

local level3 = require "moonkern.blas.level3"

local NAN = 0 / 0

local extremes = {}

local function flat(x) return x:copy():reshape(x:size()):totable() end

local function real_part(value) return type(value) == "table" and value[1] or value end

-- `run(value)` puts the value in an operand. A NaN must reach the results that it has a term in, and change no other.
local function check_reach(label, run, is_reached)
  local clean, spoilt = flat(run(1)), flat(run(NAN))
  for at, value in ipairs(spoilt) do
    local got, wanted = real_part(value), is_reached(at) and NAN or real_part(clean[at])
    assert(got == wanted or got ~= got and wanted ~= wanted, ("%s: %d is %s, not %s"):format(label, at, got, wanted))
  end
end

local function ones_but(shape, type, place, value)
  local x = mk.ones(shape, type)
  x[place] = value
  return x
end

-- Level 2, by the routine's name. The bands have three diagonals beside the main one on each side that is stored.
function extremes.level2(name, type, n, options)
  local spoilt, is_upper = n - 7, not options.upper ~= not options.transpose
  local is_band, is_solve, is_triangle = name:find("^.b"), name:find("sv$"), name:find("^t")
  local shape = is_band and { n, name == "gbmv" and 7 or 4 } or name:find("^.p") and n * (n + 1) // 2 or { n, n }
  check_reach(name, function(value)
    local a, x = mk.ones(shape, type), ones_but(n, type, spoilt, value)
    if is_triangle then return mk.blas[name](a, x, options) end
    return mk.blas[name](1, a, x, 0, mk.empty(n, type), options)
  end, function(i)
    local is_near = not is_band or is_solve or math.abs(i - spoilt) <= 3
    return is_near and (not is_triangle or i == spoilt or (i < spoilt) == is_upper)
  end)
end

-- The extreme normal and subnormal powers of two of a type.
local function limits(type)
  if type == "float64" or type == "complex128" then return 2 ^ -1070, 2 ^ 1020 end
  return 2 ^ -145, 2 ^ 124
end

-- A diagonal matrix whose reciprocals overflow or underflow, and the right-hand side whose solution is all threes.
local function extreme_system(type, n)
  local tiny, huge = limits(type)
  local diagonal = support.list(n, function(i) return i % 3 == 0 and 1 or 5 * (i % 3 == 1 and tiny or huge) end)
  local a = mk.zeros({ n, n }, type)
  a:reshape(n * n)[{ { 1, -1, n + 1 } }] = mk.array(diagonal, type)
  return a, support.list(n, function(i) return 3 * diagonal[i] end)
end

local function assert_threes(x)
  for _, value in ipairs(flat(x)) do
    assert.near(3, real_part(value), 1e-6)
  end
end

function extremes.trsv(type, n)
  local a, right = extreme_system(type, n)
  assert_threes(mk.blas.trsv(a, mk.array(right, type)))
end

function extremes.trsm(type, n, family)
  local a, right = extreme_system(type, n)
  local b = matrices.upload(matrices.build(n, 5, function(i) return { right[i], 0 } end), type)
  assert_threes(level3.trsm(1, a, b, { family = family }))
end

-- trmm or trsm, with `b` of m by n.
function extremes.triangle(name, type, m, n, options, layout)
  local row, column = m // 2 + 1, n // 2 + 1
  local is_forward = (not options.upper ~= not options.transpose) == (options.right == true)
  local size = options.right and n or m
  check_reach(name, function(value)
    local b = matrices.build(m, n, function(i, j) return { i == row and j == column and value or j % 3, 0 } end)
    return level3[name](2, mk.ones({ size, size }, type), matrices.upload(b, type, layout), options)
  end, function(at)
    local along, across = (at - 1) // n + 1 - row, (at - 1) % n + 1 - column
    if options.right then
      along, across = across, along
    end
    return across == 0 and (along == 0 or (along > 0) == is_forward)
  end)
end

-- Results between an infinity and a later one of the other sign are infinite, and not NaN.
function extremes.trmm(type, n, family)
  local b = mk.ones({ n, 9 }, type)
  b[3], b[6], b[n] = math.huge, -math.huge, NAN
  local product = level3.trmm(-2, mk.ones({ n, n }, type), b, { family = family }):totable()
  for i, row in ipairs(product) do
    assert(i >= 6 and row[9] ~= row[9] or row[9] == (i < 3 and -2 * i or i < 6 and -math.huge), i)
  end
end

function extremes.syrk(type, n, family)
  check_reach(
    "syrk",
    function(value)
      return level3.syrk(1, ones_but({ n, 9 }, type, { 5, 2 }, value), 0, mk.zeros({ n, n }, type), { family = family })
    end,
    function(at)
      local i, j = (at - 1) // n + 1, (at - 1) % n + 1
      return j <= i and (i == 5 or j == 5)
    end
  )
end

function extremes.convgemm(type, family)
  check_reach("convgemm", function(value)
    local images, result = ones_but({ 1, 1, 6, 6 }, type, { 1, 1, 1, 1 }, value), mk.empty({ 1, 5, 6, 6 }, type)
    return level3.convgemm(images, mk.ones({ 5, 1, 3, 3 }, type), result, { padding = 1, family = family })
  end, function(at) return (at - 1) % 36 < 12 and (at - 1) % 6 < 2 end)
end

return extremes
