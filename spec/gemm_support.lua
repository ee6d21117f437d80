-- Matrices of small whole numbers, whose products are exact in every type, and a product in plain Lua.
local assert = require "luassert"
local mk = require "moonkern"
local support = require "spec.support"

local matrices = {}

function matrices.is_complex(type) return type:find("^complex") ~= nil end

-- Rows of elements `make(i, j)`.
function matrices.build(rows, columns, make)
  return support.list(rows, function(i)
    return support.list(columns, function(j) return make(i, j) end)
  end)
end

-- Every element is a pair, whatever the type.
function matrices.random(random, type, rows, columns)
  local is_complex = matrices.is_complex(type)
  return matrices.build(rows, columns, function() return { random(-2, 2), is_complex and random(-2, 2) or 0 } end)
end

function matrices.times(a, b) return { a[1] * b[1] - a[2] * b[2], a[1] * b[2] + a[2] * b[1] } end

function matrices.conjugate(a) return { a[1], -a[2] } end

function matrices.map(rows, change)
  return matrices.build(#rows, rows[1] and #rows[1] or 0, function(i, j) return change(rows[i][j], i, j) end)
end

function matrices.transpose(rows)
  return matrices.build(#rows[1], #rows, function(i, j) return rows[j][i] end)
end

-- alpha * a * b + beta * c
function matrices.product(alpha, a, b, beta, c)
  return matrices.map(c, function(old, i, j)
    local re, im, row = 0, 0, a[i]
    for l = 1, #b do
      local x, y = row[l], b[l][j]
      re, im = re + x[1] * y[1] - x[2] * y[2], im + x[1] * y[2] + x[2] * y[1]
    end
    local fresh, kept = matrices.times(alpha, { re, im }), matrices.times(beta, old)
    return { fresh[1] + kept[1], fresh[2] + kept[2] }
  end)
end

-- A pair as an element or a factor of that type.
function matrices.value(pair, type) return matrices.is_complex(type) and pair or pair[1] end

-- A view that holds the rows, in a storage whose other elements are NaN. The layout is "rows", "columns", "padded"
-- (rows that start at odd places) or "scattered" (no stride is 1, and one is negative).
function matrices.upload(rows, type, layout)
  local m, n = #rows, #rows[1]
  local function junk(shape) return mk.full(shape, 0 / 0, type) end
  local view = layout == "columns" and junk({ n, m }):transpose()
    or layout == "padded" and junk({ m + 1, n + 3 })[{ { 2, -1 }, { 3, -2 } }]
    or layout == "scattered" and junk({ 2 * m, 3 * n })[{ { -1, 1, -2 }, { 1, -1, 3 } }]
    or junk({ m, n })
  return view:assign(matrices.map(rows, function(pair) return matrices.value(pair, type) end))
end

function matrices.assert_equal(expected, array, label, tolerance)
  local actual = array:totable()
  assert.same({ #expected, #expected[1] }, array:shape())
  for i, row in ipairs(expected) do
    for j, pair in ipairs(row) do
      local got = type(actual[i][j]) == "table" and actual[i][j] or { actual[i][j], 0 }
      local is_close = math.abs(got[1] - pair[1]) + math.abs(got[2] - pair[2]) <= (tolerance or 0)
      if not is_close then
        error(("%s: [%d][%d] is (%s, %s), not (%s, %s)"):format(label, i, j, got[1], got[2], pair[1], pair[2]), 2)
      end
    end
  end
end

-- Runs one product against plain Lua. `case` has the type, the sizes, three layouts and gemm's options.
function matrices.check_gemm(random, case)
  local type, m, n, k = table.unpack(case)
  local options, layouts = case.options or {}, case.layouts or {}
  local a, b = matrices.random(random, type, m, k), matrices.random(random, type, k, n)
  local c, imaginary = matrices.random(random, type, m, n), matrices.is_complex(type) and 1 or 0
  local x, y = matrices.upload(a, type, layouts[1]), matrices.upload(b, type, layouts[2])
  a = options.conjugate_a and matrices.map(a, matrices.conjugate) or a
  b = options.conjugate_b and matrices.map(b, matrices.conjugate) or b
  local gemm, label = require "moonkern.blas.gemm", require("moonkern.blas.gemm_plan").spell(case)
  local alpha, beta, z = { 2, -imaginary }, { -1, 2 * imaginary }, matrices.upload(c, type, layouts[3])
  gemm(matrices.value(alpha, type), x, y, matrices.value(beta, type), z, options)
  matrices.assert_equal(matrices.product(alpha, a, b, beta, c), z, label)
  z:assign(matrices.map(c, function() return 0 / 0 end))
  gemm(1, x, y, 0, z, options)
  matrices.assert_equal(matrices.product({ 1, 0 }, a, b, { 0, 0 }, c), z, label .. " with beta = 0")
end

return matrices
