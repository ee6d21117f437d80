-- The level 3 routines against plain Lua. A triangle that must not be read holds NaN. MOONKERN_LEVEL3=all runs every
-- combination of options and types, on the device's own family of kernels.
local extremes = require "spec.blas_extremes"
local matrices = require "spec.gemm_support"
local mk = require "moonkern"
local support = require "spec.support"

local level3 = require "moonkern.blas.level3"
local spell = require("moonkern.blas.gemm_plan").spell

local ZERO, ONE, NAN = { 0, 0 }, { 1, 0 }, { 0 / 0, 0 / 0 }
local map, product, transpose = matrices.map, matrices.product, matrices.transpose

local function is_stored(options, i, j) return i == j or (j > i) == (options.upper == true) end

local function applied(rows, options)
  rows = options.transpose and transpose(rows) or rows
  return options.conjugate and map(rows, matrices.conjugate) or rows
end

local function sided(options, a, b)
  if options.right then return b, a end
  return a, b
end

local checks = {}

function checks.symm(t, options, is_hermitian)
  local size = options.right and t.n or t.m
  local a, b, c = t.random(size, size), t.random(t.m, t.n), t.random(t.m, t.n)
  local full = map(a, function(value, i, j)
    if is_hermitian and i == j then return { value[1], 0 } end
    return is_stored(options, i, j) and value or is_hermitian and matrices.conjugate(a[j][i]) or a[j][i]
  end)
  local stored = map(a, function(value, i, j) return is_stored(options, i, j) and value or NAN end)
  local left, right = sided(options, full, b)
  local got = t.run(t.value(t.alpha), t.upload(stored), t.upload(b), t.value(t.beta), t.upload(c), options)
  return product(t.alpha, left, right, t.beta, c), got
end

function checks.syrk(t, options, is_hermitian, has_two)
  local function factor() return options.transpose and t.random(t.n, t.m) or t.random(t.m, t.n) end
  local function adjoint(x) return applied(applied(x, options), { transpose = true, conjugate = is_hermitian }) end
  local a, c = factor(), t.random(t.m, t.m)
  local b, beta = has_two and factor() or a, is_hermitian and { t.beta[1], 0 } or t.beta
  local alpha = is_hermitian and not has_two and { t.alpha[1], 0 } or t.alpha
  local full = product(alpha, applied(a, options), adjoint(b), beta, c)
  local arguments = { t.value(alpha), t.upload(a), t.value(beta), t.upload(c), options }
  if has_two then
    full = product(is_hermitian and matrices.conjugate(alpha) or alpha, applied(b, options), adjoint(a), ONE, full)
    table.insert(arguments, 3, t.upload(b))
  end
  local expected = map(
    full,
    function(value, i, j)
      return is_hermitian and i == j and { value[1], 0 } or is_stored(options, i, j) and value or c[i][j]
    end
  )
  return expected, t.run(table.unpack(arguments))
end

-- Its diagonal holds powers of two, so that solving is exact too.
local function triangle(t, options)
  local size = options.right and t.n or t.m
  local stored = map(t.random(size, size), function(value, i, j)
    if i == j then
      return options.unit and NAN or matrices.is_complex(t.type) and i % 2 == 0 and { 0, 2 } or { -2, 0 }
    end
    return is_stored(options, i, j) and value or NAN
  end)
  local full = map(stored, function(value, i, j) return value ~= NAN and value or i == j and ONE or ZERO end)
  return t.upload(stored), applied(full, options)
end

function checks.trmm(t, options)
  local b, a, full = t.random(t.m, t.n), triangle(t, options)
  local left, right = sided(options, full, b)
  return product(t.alpha, left, right, ZERO, b), t.run(t.value(t.alpha), a, t.upload(b), options)
end

function checks.trsm(t, options)
  local x, a, full = t.random(t.m, t.n), triangle(t, options)
  local left, right = sided(options, full, x)
  local b = t.upload(product(ONE, left, right, ZERO, x))
  return map(x, function(value) return matrices.times(t.alpha, value) end), t.run(t.value(t.alpha), a, b, options)
end

function checks.hemm(t, options) return checks.symm(t, options, true) end
function checks.herk(t, options) return checks.syrk(t, options, true) end
function checks.syr2k(t, options) return checks.syrk(t, options, false, true) end
function checks.her2k(t, options) return checks.syrk(t, options, true, true) end

function checks.convgemm(t, options)
  local images, filters, channels, height, width, tall, wide = 2, t.m, 3, 9, t.n, 3, 2
  local pixels, weights = t.random(images * channels * height, width), t.random(filters, channels * tall * wide)
  local down, across = (height + 2 * 1 - tall) // 2 + 1, width + 2 * 2 - (wide - 1) * 3
  local expected = matrices.build(images * filters, down * across, function(row, place)
    local image, filter, sum = (row - 1) // filters, (row - 1) % filters + 1, ZERO
    for tap = 0, channels * tall * wide - 1 do
      local channel, i, j = tap // (tall * wide), tap // wide % tall, tap % wide
      if options.flip then
        i, j = tall - 1 - i, wide - 1 - j
      end
      local y, x = (place - 1) // across * 2 + i - 1, (place - 1) % across + j * 3 - 2
      local pixel = y >= 0 and y < height and pixels[(image * channels + channel) * height + y + 1][x + 1] or ZERO
      local term = matrices.times(pixel, weights[filter][tap + 1])
      sum = { sum[1] + term[1], sum[2] + term[2] }
    end
    return sum
  end)
  local result = mk.full({ images, filters, down, across + (options.flip and 1 or 0) }, 0 / 0, t.type)
  result = t.run(
    t.upload(pixels):reshape { images, channels, height, width },
    t.upload(weights):reshape { filters, channels, tall, wide },
    result[{ {}, {}, {}, { 1, across } }],
    { padding = { 1, 2 }, stride = { 2, 1 }, dilation = { 1, 3 }, flip = options.flip, family = options.family }
  )
  return expected, result:copy():reshape { images * filters, down * across }
end

-- A case is a routine, a type, two sizes, the options that are true, and perhaps a layout.
local function check(case, family)
  local name, type, m, n, words, layout = table.unpack(case)
  local random, imaginary, options = support.random(m * n), matrices.is_complex(type) and 1 or 0, { family = family }
  for word in words:gmatch("%S+") do
    options[word] = true
  end
  local t = { type = type, m = m, n = n, alpha = { 2, imaginary }, beta = { -1, imaginary }, run = level3[name] }
  function t.random(rows, columns) return matrices.random(random, type, rows, columns) end
  function t.upload(rows) return matrices.upload(rows, type, layout) end
  function t.value(pair) return matrices.value(pair, type) end
  local expected, got = checks[name](t, options)
  matrices.assert_equal(expected, got, spell(case))
  if name:find("^tr") then extremes.triangle(name, type, m, n, options, layout) end
end

local CASES = {
  { "symm", "float32", 21, 18, "upper" },
  { "hemm", "complex64", 19, 13, "right", "columns" },
  { "syrk", "float32", 67, 9, "" },
  { "her2k", "complex64", 22, 7, "upper transpose conjugate", "columns" },
  { "trmm", "float32", 270, 9, "upper" },
  { "trmm", "complex64", 11, 21, "right transpose conjugate unit" },
  { "trsm", "float32", 140, 35, "upper", always = true },
  { "trsm", "complex64", 9, 23, "right conjugate unit" },
  { "convgemm", "float32", 5, 8, "flip" },
}

local function all_cases()
  local sides, ranks = { "upper", "right" }, { "upper", "transpose", "conjugate" }
  local triangles = { "upper", "right", "transpose", "conjugate", "unit" }
  local flags = { symm = sides, hemm = sides, trmm = triangles, trsm = triangles, convgemm = { "flip" } }
  local cases, random = {}, support.random(1)
  local function pick(list) return list[random(#list)] end
  for name in ("symm hemm syrk herk syr2k her2k trmm trsm convgemm"):gmatch("%S+") do
    local own = flags[name] or ranks
    for bits = 0, math.max(1 << #own, 8) - 1 do
      local words = support.list(#own, function(at) return bits >> at - 1 & 1 == 1 and own[at] or "" end)
      local type = pick { "float32", "float64", "complex64", "complex128" }
      local m, n = pick { 1, 3, 20, 64, 131, 268 }, pick { 2, 7, 32, 73, 140 }
      local layout = name ~= "convgemm" and pick { "rows", "columns", "padded", "scattered" } or "rows"
      cases[#cases + 1] = { name, type, m, n, (table.concat(words, " "):gsub(" +", " ")), layout, always = true }
    end
  end
  return cases
end

local is_sweep = os.getenv("MOONKERN_LEVEL3") == "all"

support.each_device(function(device)
  local info = device:info()
  local is_thorough = info.backend == "c" or not info.is_cpu and not info.name:find("Oclgrind")
  local emulates = info.backend == "c" and not is_sweep
  for _, family in ipairs { info.is_cpu and "cpu" or "gpu", emulates and "gpu" or nil } do
    describe(("level 3 for a %s"):format(family:upper()), function()
      for _, case in ipairs(is_sweep and all_cases() or CASES) do
        local is_wanted = case.always or is_thorough and (family == "cpu" or not info.is_cpu or case[2] == "float32")
        if is_wanted then it(("%s %s %dx%d %s"):format(table.unpack(case)), function() check(case, family) end) end
      end
      if not is_thorough then return end

      it("keeps infinities and NaNs to the results that they are terms of", function()
        extremes.trmm("float32", 40, family)
        extremes.syrk("float32", 67, family)
        extremes.convgemm("float32", family)
      end)

      it("solves with a diagonal whose reciprocals are out of range", function()
        for _, type in ipairs { "float32", is_sweep and "float64" or nil, is_sweep and "complex64" or nil } do
          extremes.trsm(type, 20, family)
        end
      end)
    end)
  end
  if not is_thorough then return end

  it("leaves a Hermitian result alone when nothing is added to it", function()
    local c = mk.full({ 1, 1 }, { 1, 5 }, "complex64")
    assert.same({ { { 1, 5 } } }, level3.herk(0, mk.ones({ 1, 2 }, "complex64"), 1, c):totable())
  end)

  it("reads no triangle when alpha is 0", function()
    for _, name in ipairs { "trmm", "trsm" } do
      local a, b = mk.full({ 2, 2 }, 0 / 0, "float32"), mk.full({ 2, 2 }, 0 / 0, "float32")
      assert.same({ { 0, 0 }, { 0, 0 } }, level3[name](0, a, b):totable())
    end
  end)
end)
