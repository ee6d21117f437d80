-- Loops of other kinds than PolyBench's, in the form of polybench.lua.
local abs, exp, max, min, sqrt = math.abs, math.exp, math.max, math.min, math.sqrt

local nests, define = require("spec.parallel_support").collection()

define(
  "flat-product",
  { 700, 800, 900 },
  function(m, n, k) return { m * k }, { k * n }, { m * n } end,
  function(m, n, depth, a, b, c)
    for i = 1, m do
      for j = 1, n do
        local sum = 0
        for k = 1, depth do
          sum = sum + a[(i - 1) * depth + k] * b[(k - 1) * n + j]
        end
        c[(i - 1) * n + j] = sum
      end
    end
  end
)

define(
  "batched-product",
  { 64, 128 },
  function(count, n) return { count, n, n }, { count, n, n }, { count, n, n } end,
  function(count, n, a, b, c)
    for s = 1, count do
      for i = 1, n do
        local row = c[s][i]
        for k = 1, n do
          local factor = a[s][i][k]
          for j = 1, n do
            row[j] = row[j] + factor * b[s][k][j]
          end
        end
      end
    end
  end,
  "float32"
)

define(
  "distances",
  { 1500, 1400, 64 },
  function(n, m, d) return { n, d }, { m, d }, { n, m } end,
  function(n, m, d, x, y, out)
    for i = 1, n do
      for j = 1, m do
        local sum = 0
        for k = 1, d do
          sum = sum + (x[i][k] - y[j][k]) ^ 2
        end
        out[i][j] = sqrt(sum)
      end
    end
  end
)

define("min-plus", { 700 }, function(n) return { n, n }, { n, n }, { n, n } end, function(n, a, b, c)
  for i = 1, n do
    for j = 1, n do
      for k = 1, n do
        if a[i][k] + b[k][j] < c[i][j] then c[i][j] = a[i][k] + b[k][j] end
      end
    end
  end
end, "float32")

define(
  "blur",
  { 2000, 2100 },
  function(h, w) return { h + 4, w + 4 }, { 5, 5 }, { h, w } end,
  function(h, w, image, weights, out)
    for i = 1, h do
      for j = 1, w do
        local sum = 0
        for u = 1, #weights do
          for v = 1, #weights[1] do
            sum = sum + image[i + u - 1][j + v - 1] * weights[u][v]
          end
        end
        out[i][j] = sum
      end
    end
  end,
  "float32"
)

define(
  "convolution",
  { 32, 48, 100 },
  function(c, f, n) return { c, n + 2, n + 2 }, { f, c, 3, 3 }, { f, n, n } end,
  function(channels, filters, n, image, weights, out)
    for f = 1, filters do
      for i = 1, n do
        for j = 1, n do
          local sum = 0
          for c = 1, channels do
            for u = 1, 3 do
              for v = 1, 3 do
                sum = sum + image[c][i + u - 1][j + v - 1] * weights[f][c][u][v]
              end
            end
          end
          out[f][i][j] = max(sum, 0.0)
        end
      end
    end
  end,
  "float32"
)

define("polynomials", { 20000, 15000 }, function(n, m) return { n }, { m }, { n + m } end, function(n, m, a, b, c)
  for i = 1, n do
    for j = 1, m do
      c[i + j - 1] = c[i + j - 1] + a[i] * b[j]
    end
  end
end)

define("transpose", { 3000, 3100 }, function(n, m) return { n, m }, { m, n } end, function(n, m, a, b)
  for i = 1, n do
    for j = 1, m do
      b[j][i] = a[i][j]
    end
  end
end)

define("softmax", { 2000, 2100 }, function(n, m) return { n, m }, { n, m } end, function(n, m, x, y)
  for i = 1, n do
    local highest, sum = -math.huge, 0
    for j = 1, m do
      if x[i][j] > highest then highest = x[i][j] end
    end
    for j = 1, m do
      y[i][j] = exp(x[i][j] - highest)
      sum = sum + y[i][j]
    end
    for j = 1, m do
      y[i][j] = y[i][j] / sum
    end
  end
end, "float32")

define("moments", { 10000000 }, function(n) return { n } end, function(_, x)
  local sum, squares, product, least, above, has_small = 0, 0, 1, math.huge, 0, false
  for _, value in ipairs(x) do
    sum, squares = sum + value, squares + value * value
    product = product * (1 + value / #x)
    least = min(least, value)
    if value > 0.5 then above = above + 1 end
    if value < 0.05 then has_small = true end
  end
  return sum, squares, product, least, above, has_small
end)

define("bodies", { 6000 }, function(n) return { n, 3 }, { n }, { n, 3 } end, function(n, position, mass, force)
  for i = 1, n do
    local fx, fy, fz = 0, 0, 0
    for j = 1, n do
      local dx, dy, dz =
        position[j][1] - position[i][1], position[j][2] - position[i][2], position[j][3] - position[i][3]
      local inverse = 1 / sqrt(dx * dx + dy * dy + dz * dz + 0.01)
      local scale = mass[j] * inverse * inverse * inverse
      fx, fy, fz = fx + scale * dx, fy + scale * dy, fz + scale * dz
    end
    force[i][1], force[i][2], force[i][3] = fx, fy, fz
  end
end)

define(
  "nearest",
  { 100000, 32, 16 },
  function(n, c, d) return { n, d }, { c, d }, { n, dtype = "int32" } end,
  function(n, count, d, points, centres, nearest)
    local total = 0
    for i = 1, n do
      local best, choice = math.huge, 0
      for c = 1, count do
        local distance = 0
        for k = 1, d do
          distance = distance + (points[i][k] - centres[c][k]) ^ 2
        end
        if distance < best then
          best, choice = distance, c
        end
      end
      nearest[i] = choice
      if choice > 0 then total = total + best end
    end
    return total
  end
)

define("histogram", { 20000000 }, function(n) return { n }, { 97 } end, function(n, x, counts)
  for i = 1, n do
    counts[x[i]] = counts[x[i]] + 1
  end
end, "int32")

define(
  "sparse-rows",
  { 300000 },
  function(n) return { n, dtype = "int32" }, { 30 * n + 30, dtype = "int32" }, { 30 * n + 30 }, { 97 }, { n } end,
  function(n, lengths, columns, values, x, y)
    for i = 1, n do
      local sum = 0
      for at = 30 * i, 30 * i + lengths[i] % 30 do
        sum = sum + values[at] * x[columns[at]]
      end
      y[i] = sum
    end
  end
)

define("escape", { 1000, 1100 }, function(h, w) return { h, w } end, function(h, w, out)
  for i = 1, h do
    for j = 1, w do
      local x, y, steps = 0.0, 0.0, 0
      while steps < 40 and x * x + y * y < 4.1 do
        x, y = x * x - y * y + j / w * 3 - 2, 2 * x * y + i / h * 2 - 1
        steps = steps + 1
      end
      out[i][j] = steps
    end
  end
end, "int32")

define(
  "life",
  { 50, 1500 },
  function(_, n) return { n, n, kind = "bases" }, { n, n } end,
  function(steps, n, cells, next)
    for _ = 1, steps do
      for i = 1, n do
        for j = 1, n do
          local up, down, left, right = (i - 2) % n + 1, i % n + 1, (j - 2) % n + 1, j % n + 1
          local around = cells[up][j] + cells[down][j] + cells[i][left] + cells[i][right]
          next[i][j] = (around == 3 or (around == 2 and cells[i][j] == 1)) and 1 or 0
        end
      end
      for i = 1, n do
        for j = 1, n do
          cells[i][j] = next[i][j]
        end
      end
    end
  end,
  "int32"
)

define("red-black", { 100, 1500 }, function(_, n) return { n, n } end, function(steps, n, a)
  for _ = 1, steps do
    for colour = 0, 1 do
      for i = 2, n - 1 do
        for j = 2 + (i + colour) % 2, n - 1, 2 do
          a[i][j] = 0.25 * (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
        end
      end
    end
  end
end)

define("convergence", { 1200 }, function(n) return { n, n }, { n, n } end, function(n, a, b)
  local rounds, change = 0, 1.0
  while change > 0.01 do
    change = 0.0
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        b[i][j] = 0.2 * (a[i][j] + a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
        change = max(change, abs(b[i][j] - a[i][j]))
      end
    end
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        a[i][j] = b[i][j]
      end
    end
    rounds = rounds + 1
  end
  return rounds
end)

define("pivoting", { 1200 }, function(n) return { n, n } end, function(n, a)
  for k = 1, n do
    local pivot = k
    for i = k + 1, n do
      if abs(a[i][k]) > abs(a[pivot][k]) then pivot = i end
    end
    if a[pivot][k] == 0 then return k end
    if pivot ~= k then
      for j = 1, n do
        a[k][j], a[pivot][j] = a[pivot][j], a[k][j]
      end
    end
    for i = k + 1, n do
      local factor = a[i][k] / a[k][k]
      for j = k + 1, n do
        a[i][j] = a[i][j] - factor * a[k][j]
      end
      a[i][k] = factor
    end
  end
end)

define(
  "edit-distance",
  { 6000, 6100 },
  function(n, m) return { n, kind = "bases" }, { m, kind = "bases" }, { n + 1, m + 1 } end,
  function(n, m, s, t, d)
    for i = 0, n do
      d[i + 1][1] = i
    end
    for j = 0, m do
      d[1][j + 1] = j
    end
    for i = 1, n do
      for j = 1, m do
        d[i + 1][j + 1] = min(d[i][j + 1] + 1, d[i + 1][j] + 1, d[i][j] + (s[i] == t[j] and 0 or 1))
      end
    end
    return d[n + 1][m + 1]
  end,
  "int32"
)

define(
  "knapsack",
  { 500, 200000 },
  function(n, room) return { n }, { n }, { n + 1, room + 1, kind = "zeros" } end,
  function(n, room, weight, worth, best)
    for i = 1, n do
      for w = 0, room do
        best[i + 1][w + 1] = best[i][w + 1]
        if weight[i] % 8 <= w then
          best[i + 1][w + 1] = max(best[i][w + 1], best[i][w + 1 - weight[i] % 8] + worth[i])
        end
      end
    end
  end,
  "int32"
)

define("summed-area", { 3000, 3100 }, function(n, m) return { n, m } end, function(n, m, a)
  for i = 2, n do
    for j = 2, m do
      a[i][j] = a[i][j] + a[i - 1][j] + a[i][j - 1] - a[i - 1][j - 1]
    end
  end
end, "int64")

define("recurrence", { 10000000 }, function(n) return { n } end, function(n, x)
  for i = 2, n do
    x[i] = 0.5 * x[i - 1] + x[i]
  end
end)

define("shift", { 10000000 }, function(n) return { n } end, function(n, x)
  for i = 1, n - 1 do
    x[i] = x[i] + x[i + 1]
  end
end)

define("search", { 3000, 3100 }, function(n, m) return { n, m } end, function(n, m, a)
  for i = 1, n do
    for j = 1, m do
      if a[i][j] * n * m < 2 then return i, j end
    end
  end
end)

define("sieve", { 5000000 }, function(n) return { n, kind = "zeros" } end, function(n, is_composite)
  local primes = 0
  for i = 2, n do
    if is_composite[i] == 0 then
      primes = primes + 1
      for j = i * i, n, i do
        is_composite[j] = 1
      end
    end
  end
  return primes
end, "int8")

define("thin-steps", { 2000000, 3 }, function(_, n) return { n }, { n } end, function(steps, n, x, v)
  for _ = 1, steps do
    for i = 1, n do
      v[i] = v[i] - 0.01 * x[n + 1 - i]
    end
    for i = 1, n do
      x[i] = x[i] + 0.01 * v[n + 1 - i]
    end
  end
end)

for _, name in ipairs({ "moments", "pivoting", "search" }) do
  nests[name].has_other_results = true -- than one number
end

-- Large enough for several tiles, blocks and lanes.
for name, sizes in pairs({
  ["flat-product"] = { 131, 259, 135 },
  distances = { 197, 131, 70 },
  ["min-plus"] = { 133 },
  polynomials = { 1500, 700 },
  softmax = { 70, 1100 },
  moments = { 200003 },
  histogram = { 100003 },
  ["red-black"] = { 21, 301 },
  pivoting = { 75 },
  ["edit-distance"] = { 1201, 1100 },
  ["summed-area"] = { 1201, 1100 },
  ["thin-steps"] = { 30000, 3 },
}) do
  nests[name].checked_at = sizes
end

return nests
