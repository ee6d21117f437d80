-- Loops as users write them: filters, tables of dynamic programming, histograms, running totals, searches for a best
-- element, and time steps that swap their arrays. They have the form of polybench.lua's, and leave results in arrays.
local abs, floor, max, min, sqrt = math.abs, math.floor, math.max, math.min, math.sqrt

local nests, define = require("spec.parallel_support").collection()

define("sobel", { 2000, 2100 }, function(h, w) return { h, w }, { h, w } end, function(h, w, a, out)
  for i = 2, h - 1 do
    for j = 2, w - 1 do
      local gx = a[i - 1][j + 1]
        + 2 * a[i][j + 1]
        + a[i + 1][j + 1]
        - a[i - 1][j - 1]
        - 2 * a[i][j - 1]
        - a[i + 1][j - 1]
      local gy = a[i + 1][j - 1]
        + 2 * a[i + 1][j]
        + a[i + 1][j + 1]
        - a[i - 1][j - 1]
        - 2 * a[i - 1][j]
        - a[i - 1][j + 1]
      out[i][j] = min(sqrt(gx * gx + gy * gy), 1.0)
    end
  end
end, "float32")

define("clamped-blur", { 1500, 1600 }, function(h, w) return { h, w }, { h, w } end, function(h, w, a, out)
  for i = 1, h do
    for j = 1, w do
      local s = 0
      for u = -2, 2 do
        for v = -2, 2 do
          s = s + a[min(max(i + u, 1), h)][min(max(j + v, 1), w)]
        end
      end
      out[i][j] = s // 25
    end
  end
end, "uint8")

define("guarded-blur", { 1500, 1600 }, function(h, w) return { h, w }, { h, w } end, function(h, w, a, out)
  for i = 1, h do
    for j = 1, w do
      local s, c = 0.0, 0
      for u = -1, 1 do
        for v = -1, 1 do
          local y, x = i + u, j + v
          if y >= 1 and y <= h and x >= 1 and x <= w then
            s = s + a[y][x]
            c = c + 1
          end
        end
      end
      out[i][j] = s / c
    end
  end
end)

define("rgb-grey", { 2000, 2100 }, function(h, w) return { h, w, 3 }, { h, w } end, function(h, w, a, out)
  for i = 1, h do
    for j = 1, w do
      out[i][j] = (77 * a[i][j][1] + 150 * a[i][j][2] + 29 * a[i][j][3]) >> 8
    end
  end
end, "uint8")

define("dilate", { 1500, 1600, 3 }, function(h, w) return { h, w }, { h, w } end, function(h, w, r, a, out)
  for i = 1, h do
    for j = 1, w do
      local m = 0
      for y = max(1, i - r), min(h, i + r) do
        for x = max(1, j - r), min(w, j + r) do
          if a[y][x] > m then m = a[y][x] end
        end
      end
      out[i][j] = m
    end
  end
end, "int32")

define("maxpool", { 16, 500 }, function(c, n) return { c, 2 * n, 2 * n }, { c, n, n } end, function(ch, n, a, out)
  for c = 1, ch do
    for i = 1, n do
      for j = 1, n do
        out[c][i][j] =
          max(a[c][2 * i - 1][2 * j - 1], a[c][2 * i - 1][2 * j], a[c][2 * i][2 * j - 1], a[c][2 * i][2 * j])
      end
    end
  end
end, "float32")

define("bilinear", { 1500, 700 }, function(n, m) return { m + 1, m + 1 }, { n, n } end, function(n, m, a, out)
  if m < 1 then return end
  for i = 1, n do
    for j = 1, n do
      local y, x = (i - 1) * m / n, (j - 1) * m / n
      local y0, x0 = floor(y), floor(x)
      local fy, fx = y - y0, x - x0
      out[i][j] = (1 - fy) * ((1 - fx) * a[y0 + 1][x0 + 1] + fx * a[y0 + 1][x0 + 2])
        + fy * ((1 - fx) * a[y0 + 2][x0 + 1] + fx * a[y0 + 2][x0 + 2])
    end
  end
end)

define("dither", { 1500, 1600 }, function(h, w) return { h, w } end, function(h, w, a)
  for i = 1, h - 1 do
    for j = 2, w - 1 do
      local old = a[i][j]
      local new = old > 0.5 and 1.0 or 0.0
      local e = old - new
      a[i][j] = new
      a[i][j + 1] = a[i][j + 1] + e * 7 / 16
      a[i + 1][j - 1] = a[i + 1][j - 1] + e * 3 / 16
      a[i + 1][j] = a[i + 1][j] + e * 5 / 16
      a[i + 1][j + 1] = a[i + 1][j + 1] + e / 16
    end
  end
end)

define("seam", { 2000, 3000 }, function(h, w) return { h, w }, { h, w } end, function(h, w, e, m)
  for i = 2, h do
    for j = 1, w do
      m[i][j] = e[i][j] + min(m[i - 1][max(j - 1, 1)], m[i - 1][j], m[i - 1][min(j + 1, w)])
    end
  end
end, "int32")

define(
  "lcs",
  { 4000, 4100 },
  function(n, m) return { n, kind = "bases" }, { m, kind = "bases" }, { n + 1, m + 1, kind = "zeros" } end,
  function(n, m, s, t, d)
    for i = 1, n do
      for j = 1, m do
        if s[i] == t[j] then
          d[i + 1][j + 1] = d[i][j] + 1
        else
          d[i + 1][j + 1] = max(d[i][j + 1], d[i + 1][j])
        end
      end
    end
  end,
  "int32"
)

define("dtw", { 3000, 3100 }, function(n, m) return { n }, { m }, { n + 1, m + 1 } end, function(n, m, s, t, d)
  for i = 1, n do
    for j = 1, m do
      d[i + 1][j + 1] = abs(s[i] - t[j]) + min(d[i][j], d[i][j + 1], d[i + 1][j])
    end
  end
end)

define(
  "knapsack-1d",
  { 500, 100000 },
  function(n, c) return { n }, { n }, { c + 1, kind = "zeros" } end,
  function(n, c, wt, v, best)
    for i = 1, n do
      for w = c, wt[i], -1 do
        best[w + 1] = max(best[w + 1], best[w + 1 - wt[i]] + v[i])
      end
    end
  end,
  "int32"
)

define("chain", { 600 }, function(n) return { n + 1 }, { n, n, kind = "zeros" } end, function(n, p, m)
  for len = 2, n do
    for i = 1, n - len + 1 do
      local j = i + len - 1
      local best = math.maxinteger
      for k = i, j - 1 do
        local c = m[i][k] + m[k + 1][j] + p[i] * p[k + 1] * p[j + 1]
        if c < best then best = c end
      end
      m[i][j] = best
    end
  end
end, "int64")

define(
  "viterbi",
  { 300, 300 },
  function(t, s) return { s, s }, { t, s }, { t, s }, { t, s, dtype = "int32" } end,
  function(T, S, tr, em, v, back)
    for t = 2, T do
      for s = 1, S do
        local best, arg = -math.huge, 0
        for p = 1, S do
          local c = v[t - 1][p] + tr[p][s]
          if c > best then
            best, arg = c, p
          end
        end
        v[t][s] = best + em[t][s]
        back[t][s] = arg
      end
    end
  end
)

define(
  "two-rows",
  { 4000, 4100 },
  function(n, m)
    return { n, kind = "bases" }, { m, kind = "bases" }, { m + 1, kind = "zeros" }, { m + 1, kind = "zeros" }, { 1 }
  end,
  function(n, m, s, t, prev, cur, r)
    for i = 1, n do
      cur[1] = i
      for j = 1, m do
        cur[j + 1] = min(prev[j + 1] + 1, cur[j] + 1, prev[j] + (s[i] == t[j] and 0 or 1))
      end
      prev, cur = cur, prev
    end
    r[1] = prev[m + 1]
  end,
  "int32"
)

define("pair-forces", { 4000 }, function(n) return { n }, { n }, { n }, { n } end, function(n, x, y, fx, fy)
  for i = 1, n do
    for j = i + 1, n do
      local dx, dy = x[j] - x[i], y[j] - y[i]
      local r = dx * dx + dy * dy + 0.01
      local f = 1 / (r * sqrt(r))
      fx[i] = fx[i] + f * dx
      fy[i] = fy[i] + f * dy
      fx[j] = fx[j] - f * dx
      fy[j] = fy[j] - f * dy
    end
  end
end)

define("energy", { 5000 }, function(n) return { n }, { n }, { 1 } end, function(n, x, y, r)
  local e = 0
  for i = 1, n do
    for j = i + 1, n do
      e = e + 1 / sqrt((x[i] - x[j]) ^ 2 + (y[i] - y[j]) ^ 2 + 0.01)
    end
  end
  r[1] = e
end)

define("bins", { 10000000 }, function(n) return { n }, { 64, dtype = "int64" } end, function(n, x, h)
  for i = 1, n do
    local b = min(floor(x[i] * 64) + 1, 64)
    h[b] = h[b] + 1
  end
end)

define(
  "centroids",
  { 500000, 16 },
  function(n, d) return { n, dtype = "int32" }, { n, d }, { 97, d }, { 97, dtype = "int32" } end,
  function(n, d, l, x, s, c)
    for i = 1, n do
      local k = l[i]
      c[k] = c[k] + 1
      for j = 1, d do
        s[k][j] = s[k][j] + x[i][j]
      end
    end
  end
)

define("group-max", { 10000000 }, function(n) return { n, dtype = "int32" }, { n }, { 97 } end, function(n, g, x, m)
  for i = 1, n do
    if x[i] > m[g[i]] then m[g[i]] = x[i] end
  end
end)

define("prefix", { 10000000 }, function(n) return { n }, { n } end, function(n, x, y)
  local s = 0
  for i = 1, n do
    s = s + x[i]
    y[i] = s
  end
end)

define("prefix-inplace", { 10000000 }, function(n) return { n } end, function(n, x)
  for i = 2, n do
    x[i] = x[i] + x[i - 1]
  end
end, "int64")

define("exclusive", { 10000000 }, function(n) return { n } end, function(n, x)
  local s = 0
  for i = n, 1, -1 do
    local v = x[i]
    x[i] = s
    s = s + v
  end
end, "int32")

define("max-prefix", { 10000000 }, function(n) return { n }, { 3 } end, function(n, x, r)
  local s, best, at = 0.0, -1.0, 0
  for i = 1, n do
    s = s + (x[i] - 0.5)
    if s > best then
      best, at = s, i
    end
  end
  r[1], r[2], r[3] = s, best, at
end)

define("compact", { 10000000 }, function(n) return { n }, { n } end, function(n, x, y)
  local c = 0
  for i = 1, n do
    if x[i] > 0.5 then
      c = c + 1
      y[c] = x[i]
    end
  end
end)

define("running-index", { 3000 }, function(n) return { n, n }, { n * (n + 1) // 2 } end, function(n, a, p)
  local k = 0
  for i = 1, n do
    for j = 1, i do
      k = k + 1
      p[k] = a[i][j]
    end
  end
end)

define("argmax", { 10000000 }, function(n) return { n }, { 2 } end, function(n, x, r)
  local best, at = -math.huge, 0
  for i = 1, n do
    if x[i] > best then
      best, at = x[i], i
    end
  end
  r[1], r[2] = best, at
end)

define("last-min", { 3000, 3100 }, function(n, m) return { n, m }, { 3 } end, function(n, m, a, r)
  if n < 1 or m < 1 then return end
  local bi, bj = 1, 1
  for i = 1, n do
    for j = 1, m do
      if a[i][j] <= a[bi][bj] then
        bi, bj = i, j
      end
    end
  end
  r[1], r[2] = bi, bj
end, "int32")

define("closest-pair", { 5000 }, function(n) return { n }, { n }, { 3 } end, function(n, x, y, r)
  local best, bi, bj = math.huge, 0, 0
  for i = 1, n do
    for j = i + 1, n do
      local d = (x[i] - x[j]) ^ 2 + (y[i] - y[j]) ^ 2
      if d < best then
        best, bi, bj = d, i, j
      end
    end
  end
  r[1], r[2], r[3] = best, bi, bj
end)

define("bellman", { 20, 1000 }, function(_, n) return { n, n }, { n } end, function(k, n, w, d)
  for _ = 1, k do
    for u = 1, n do
      for v = 1, n do
        if d[u] + w[u][v] < d[v] then d[v] = d[u] + w[u][v] end
      end
    end
  end
end)

define(
  "dijkstra",
  { 3000 },
  function(n) return { n, n }, { n }, { n, dtype = "int32", kind = "zeros" } end,
  function(n, w, d, done)
    for _ = 1, n do
      local u, b = 0, math.huge
      for v = 1, n do
        if done[v] == 0 and d[v] < b then
          u, b = v, d[v]
        end
      end
      done[u] = 1
      for v = 1, n do
        if b + w[u][v] < d[v] then d[v] = b + w[u][v] end
      end
    end
  end
)

define("triangles", { 600 }, function(n) return { n, n, kind = "bases" }, { 1, dtype = "int64" } end, function(n, a, r)
  local c = 0
  for i = 1, n do
    for j = i + 1, n do
      if a[i][j] > 0 then
        for k = j + 1, n do
          if a[i][k] > 0 and a[j][k] > 0 then c = c + 1 end
        end
      end
    end
  end
  r[1] = c
end, "int32")

define("trsm", { 700, 710 }, function(n, m) return { n, n, kind = "dominant" }, { n, m } end, function(n, m, l, b)
  for c = 1, m do
    for i = 1, n do
      for k = 1, i - 1 do
        b[i][c] = b[i][c] - l[i][k] * b[k][c]
      end
      b[i][c] = b[i][c] / l[i][i]
    end
  end
end)

define("fir", { 1000000, 64 }, function(n, k) return { n + k }, { k }, { n } end, function(n, k, x, h, y)
  for i = 1, n do
    local s = 0
    for j = 1, k do
      s = s + h[j] * x[i + k - j]
    end
    y[i] = s
  end
end, "float32")

define("layernorm", { 4000, 1024 }, function(n, m) return { n, m }, { m }, { n, m } end, function(n, m, x, g, y)
  for i = 1, n do
    local mu, v = 0, 0
    for j = 1, m do
      mu = mu + x[i][j]
    end
    mu = mu / m
    for j = 1, m do
      v = v + (x[i][j] - mu) ^ 2
    end
    local s = 1 / sqrt(v / m + 1e-5)
    for j = 1, m do
      y[i][j] = (x[i][j] - mu) * s * g[j]
    end
  end
end)

define("rank-sort", { 10000 }, function(n) return { n }, { n } end, function(n, x, y)
  for i = 1, n do
    local r = 1
    for j = 1, n do
      if x[j] < x[i] or (x[j] == x[i] and j < i) then r = r + 1 end
    end
    y[r] = x[i]
  end
end)

define("insertion", { 10000 }, function(n) return { n } end, function(n, x)
  for i = 2, n do
    local v, j = x[i], i - 1
    while j >= 1 and x[j] > v do
      x[j + 1] = x[j]
      j = j - 1
    end
    x[j + 1] = v
  end
end)

define("collatz", { 200000 }, function() return { 1 } end, function(n, r)
  local most = 0
  for i = 1, n do
    local v, s = i, 0
    while v ~= 1 do
      v = v % 2 == 0 and v // 2 or 3 * v + 1
      s = s + 1
    end
    most = max(most, s)
  end
  r[1] = most
end, "int64")

define("swap-buffers", { 100, 700 }, function(_, n) return { n, n }, { n, n } end, function(k, n, a, b)
  for _ = 1, k do
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        b[i][j] = 0.25 * (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
      end
    end
    a, b = b, a
  end
end)

define(
  "rotate-3",
  { 100, 700 },
  function(_, n) return { n, n }, { n, n }, { n, n }, { n } end,
  function(k, n, p, u, q, r)
    for t = 1, k do
      for i = 2, n - 1 do
        for j = 2, n - 1 do
          q[i][j] = 2 * u[i][j]
            - p[i][j]
            + 0.1 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
            + t * 1e-6
        end
      end
      p, u, q = u, q, p
    end
    for i = 1, n do
      r[i] = u[i][i]
    end
  end
)

define("swap-until", { 700 }, function(n) return { n, n }, { n, n }, { 2 } end, function(n, a, b, r)
  local steps = 0
  while true do
    local e = 0.0
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        b[i][j] = 0.2 * (a[i][j] + a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
        e = max(e, abs(b[i][j] - a[i][j]))
      end
    end
    steps = steps + 1
    if steps >= n % 50 then break end
    a, b = b, a
    if e < 1e-3 then break end
  end
  r[1] = steps
  for i = 1, n do
    r[2] = r[2] + a[i][i]
  end
end)

define("swap-repeat", { 5, 100000 }, function(_, n) return { n }, { n } end, function(k, n, a, b)
  local t = 0
  repeat
    for i = 1, n do
      b[i] = a[i % n + 1] + t
    end
    a, b = b, a
    t = t + 1
  until t >= k
  for _ = 1, k do
    for i = 1, n do
      b[i] = a[(i - 2) % n + 1] * 0.5
    end
    a, b = b, a
    if n > 0 and a[1] > 3 then break end
  end
  for i = 1, n do
    a[i] = -a[i]
  end
end)

define("alarms", { 50000, 300000 }, function(k, n) return { k }, { n } end, function(k, n, e, x)
  local level = 0
  for t = k, 1, -1 do
    level = level * 0.5 + e[t]
    if level > 1.87 then
      for i = 1, n do
        x[i] = x[i] * 0.5 + t
      end
    end
  end
end)

define("events", { 50000, 300000 }, function(_, n) return { n }, { 1 } end, function(k, n, x, r)
  local state, t = 1, 0
  while t < k do
    state, t = state * 6364136223846793005 + 1, t + 1
    if state >> 54 == 0 then
      for i = 1, n do
        x[i] = x[i] * 0.5 + t
      end
    end
  end
  r[1] = t
end)

-- Large enough for several pieces, tiles and windows.
for _, nest in ipairs(nests) do
  if #nest.sizes == 1 and nest.sizes[1] >= 1000000 then nest.checked_at = { 100003 } end
end
for name, sizes in pairs({
  ["clamped-blur"] = { 9, 1100 },
  dilate = { 9, 1100, 2 },
  ["pair-forces"] = { 301 },
  centroids = { 70001, 3 },
  ["last-min"] = { 301, 310 },
  ["closest-pair"] = { 301 },
  ["rotate-3"] = { 31, 150 },
  alarms = { 5000, 100000 },
  events = { 5000, 100000 },
}) do
  nests[name].checked_at = sizes
end

return nests
