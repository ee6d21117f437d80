-- The 30 kernels of PolyBench, from their mathematical definitions. Each has `sizes` (the LARGE ones), `arrays`, a
-- function from those to each array's shape and kind, and `run`, which takes the sizes and then the arrays.
-- The kinds of array are in parallel_support.lua.
local sqrt, exp, max, min = math.sqrt, math.exp, math.max, math.min
local ALPHA <const>, BETA <const> = 1.5, 1.2

local kernels, define = require("spec.parallel_support").collection()

define(
  "correlation",
  { 1200, 1400 },
  function(m, n) return { n, m }, { m, m }, { m }, { m } end,
  function(m, n, data, corr, mean, deviation)
    for j = 1, m do
      mean[j] = 0.0
      for i = 1, n do
        mean[j] = mean[j] + data[i][j]
      end
      mean[j] = mean[j] / n
    end
    for j = 1, m do
      deviation[j] = 0.0
      for i = 1, n do
        deviation[j] = deviation[j] + (data[i][j] - mean[j]) * (data[i][j] - mean[j])
      end
      deviation[j] = sqrt(deviation[j] / n)
      deviation[j] = deviation[j] <= 0.1 and 1.0 or deviation[j]
    end
    for i = 1, n do
      for j = 1, m do
        data[i][j] = (data[i][j] - mean[j]) / (sqrt(n) * deviation[j])
      end
    end
    for i = 1, m do
      corr[i][i] = 1.0
      for j = i + 1, m do
        corr[i][j] = 0.0
        for k = 1, n do
          corr[i][j] = corr[i][j] + data[k][i] * data[k][j]
        end
        corr[j][i] = corr[i][j]
      end
    end
  end
)

define(
  "covariance",
  { 1200, 1400 },
  function(m, n) return { n, m }, { m, m }, { m } end,
  function(m, n, data, cov, mean)
    for j = 1, m do
      mean[j] = 0.0
      for i = 1, n do
        mean[j] = mean[j] + data[i][j]
      end
      mean[j] = mean[j] / n
    end
    for i = 1, n do
      for j = 1, m do
        data[i][j] = data[i][j] - mean[j]
      end
    end
    for i = 1, m do
      for j = i, m do
        cov[i][j] = 0.0
        for k = 1, n do
          cov[i][j] = cov[i][j] + data[k][i] * data[k][j]
        end
        cov[i][j] = cov[i][j] / (n - 1)
        cov[j][i] = cov[i][j]
      end
    end
  end
)

define(
  "2mm",
  { 800, 900, 1100, 1200 },
  function(ni, nj, nk, nl) return { ni, nj }, { ni, nk }, { nk, nj }, { nj, nl }, { ni, nl } end,
  function(ni, nj, nk, nl, t, a, b, c, d)
    for i = 1, ni do
      for j = 1, nj do
        t[i][j] = 0.0
        for k = 1, nk do
          t[i][j] = t[i][j] + ALPHA * a[i][k] * b[k][j]
        end
      end
    end
    for i = 1, ni do
      for j = 1, nl do
        d[i][j] = d[i][j] * BETA
        for k = 1, nj do
          d[i][j] = d[i][j] + t[i][k] * c[k][j]
        end
      end
    end
  end
)

define("3mm", { 800, 900, 1000, 1100, 1200 }, function(ni, nj, nk, nl, nm)
  local first = { ni, nj }
  return first, { ni, nk }, { nk, nj }, { nj, nl }, { nj, nm }, { nm, nl }, { ni, nl }
end, function(ni, nj, nk, nl, nm, e, a, b, f, c, d, g)
  local function multiply(rows, columns, depth, out, left, right)
    for i = 1, rows do
      for j = 1, columns do
        out[i][j] = 0.0
        for k = 1, depth do
          out[i][j] = out[i][j] + left[i][k] * right[k][j]
        end
      end
    end
  end
  multiply(ni, nj, nk, e, a, b)
  multiply(nj, nl, nm, f, c, d)
  multiply(ni, nl, nj, g, e, f)
end)

define("atax", { 1900, 2100 }, function(m, n) return { m, n }, { n }, { n }, { m } end, function(m, n, a, x, y, t)
  for j = 1, n do
    y[j] = 0.0
  end
  for i = 1, m do
    t[i] = 0.0
    for j = 1, n do
      t[i] = t[i] + a[i][j] * x[j]
    end
    for j = 1, n do
      y[j] = y[j] + a[i][j] * t[i]
    end
  end
end)

define(
  "bicg",
  { 1900, 2100 },
  function(m, n) return { n, m }, { m }, { n }, { m }, { n } end,
  function(m, n, a, s, q, p, r)
    for j = 1, m do
      s[j] = 0.0
    end
    for i = 1, n do
      q[i] = 0.0
      for j = 1, m do
        s[j] = s[j] + r[i] * a[i][j]
        q[i] = q[i] + a[i][j] * p[j]
      end
    end
  end
)

define(
  "doitgen",
  { 140, 150, 160 },
  function(nq, nr, np) return { nr, nq, np }, { np, np, kind = "small" }, { np } end,
  function(nq, nr, np, a, c4, sum)
    for r = 1, nr do
      for q = 1, nq do
        for p = 1, np do
          sum[p] = 0.0
          for s = 1, np do
            sum[p] = sum[p] + a[r][q][s] * c4[s][p]
          end
        end
        for p = 1, np do
          a[r][q][p] = sum[p]
        end
      end
    end
  end
)

define("mvt", { 2000 }, function(n) return { n }, { n }, { n }, { n }, { n, n } end, function(n, x1, x2, y1, y2, a)
  for i = 1, n do
    for j = 1, n do
      x1[i] = x1[i] + a[i][j] * y1[j]
    end
  end
  for i = 1, n do
    for j = 1, n do
      x2[i] = x2[i] + a[j][i] * y2[j]
    end
  end
end)

define(
  "gemm",
  { 1000, 1100, 1200 },
  function(ni, nj, nk) return { ni, nj }, { ni, nk }, { nk, nj } end,
  function(ni, nj, nk, c, a, b)
    for i = 1, ni do
      for j = 1, nj do
        c[i][j] = c[i][j] * BETA
      end
      for k = 1, nk do
        for j = 1, nj do
          c[i][j] = c[i][j] + ALPHA * a[i][k] * b[k][j]
        end
      end
    end
  end
)

define(
  "gemver",
  { 2000 },
  function(n) return { n, n }, { n }, { n }, { n }, { n }, { n }, { n }, { n }, { n } end,
  function(n, a, u1, v1, u2, v2, w, x, y, z)
    for i = 1, n do
      for j = 1, n do
        a[i][j] = a[i][j] + u1[i] * v1[j] + u2[i] * v2[j]
      end
    end
    for i = 1, n do
      for j = 1, n do
        x[i] = x[i] + BETA * a[j][i] * y[j]
      end
    end
    for i = 1, n do
      x[i] = x[i] + z[i]
    end
    for i = 1, n do
      for j = 1, n do
        w[i] = w[i] + ALPHA * a[i][j] * x[j]
      end
    end
  end
)

define("gesummv", { 1300 }, function(n) return { n, n }, { n, n }, { n }, { n }, { n } end, function(n, a, b, t, x, y)
  for i = 1, n do
    t[i] = 0.0
    y[i] = 0.0
    for j = 1, n do
      t[i] = a[i][j] * x[j] + t[i]
      y[i] = b[i][j] * x[j] + y[i]
    end
    y[i] = ALPHA * t[i] + BETA * y[i]
  end
end)

define("symm", { 1000, 1200 }, function(m, n) return { m, n }, { m, m }, { m, n } end, function(m, n, c, a, b)
  for i = 1, m do
    for j = 1, n do
      local sum = 0.0
      for k = 1, i - 1 do
        c[k][j] = c[k][j] + ALPHA * b[i][j] * a[i][k]
        sum = sum + b[k][j] * a[i][k]
      end
      c[i][j] = BETA * c[i][j] + ALPHA * b[i][j] * a[i][i] + ALPHA * sum
    end
  end
end)

define("syr2k", { 1000, 1200 }, function(m, n) return { n, n }, { n, m }, { n, m } end, function(m, n, c, a, b)
  for i = 1, n do
    for j = 1, i do
      c[i][j] = c[i][j] * BETA
    end
    for k = 1, m do
      for j = 1, i do
        c[i][j] = c[i][j] + a[j][k] * ALPHA * b[i][k] + b[j][k] * ALPHA * a[i][k]
      end
    end
  end
end)

define("syrk", { 1000, 1200 }, function(m, n) return { n, n }, { n, m } end, function(m, n, c, a)
  for i = 1, n do
    for j = 1, i do
      c[i][j] = c[i][j] * BETA
    end
    for k = 1, m do
      for j = 1, i do
        c[i][j] = c[i][j] + ALPHA * a[i][k] * a[j][k]
      end
    end
  end
end)

define("trmm", { 1000, 1200 }, function(m, n) return { m, m }, { m, n } end, function(m, n, a, b)
  for i = 1, m do
    for j = 1, n do
      for k = i + 1, m do
        b[i][j] = b[i][j] + a[k][i] * b[k][j]
      end
      b[i][j] = ALPHA * b[i][j]
    end
  end
end)

define("cholesky", { 2000 }, function(n) return { n, n, kind = "dominant" } end, function(n, a)
  for i = 1, n do
    for j = 1, i - 1 do
      for k = 1, j - 1 do
        a[i][j] = a[i][j] - a[i][k] * a[j][k]
      end
      a[i][j] = a[i][j] / a[j][j]
    end
    for k = 1, i - 1 do
      a[i][i] = a[i][i] - a[i][k] * a[i][k]
    end
    a[i][i] = sqrt(a[i][i])
  end
end)

define("durbin", { 2000 }, function(n) return { n, kind = "small" }, { n }, { n } end, function(n, r, y, z)
  if n == 0 then return end
  y[1] = -r[1]
  local alpha, beta = -r[1], 1.0
  for k = 2, n do
    beta = (1 - alpha * alpha) * beta
    local sum = 0.0
    for i = 1, k - 1 do
      sum = sum + r[k - i] * y[i]
    end
    alpha = -(r[k] + sum) / beta
    for i = 1, k - 1 do
      z[i] = y[i] + alpha * y[k - i]
    end
    for i = 1, k - 1 do
      y[i] = z[i]
    end
    y[k] = alpha
  end
end)

define(
  "gramschmidt",
  { 1000, 1200 },
  function(m, n) return { m, n, kind = "dominant" }, { n, n }, { m, n } end,
  function(m, n, a, r, q)
    for k = 1, n do
      local norm = 0.0
      for i = 1, m do
        norm = norm + a[i][k] * a[i][k]
      end
      r[k][k] = sqrt(norm)
      for i = 1, m do
        q[i][k] = a[i][k] / r[k][k]
      end
      for j = k + 1, n do
        r[k][j] = 0.0
        for i = 1, m do
          r[k][j] = r[k][j] + q[i][k] * a[i][j]
        end
        for i = 1, m do
          a[i][j] = a[i][j] - q[i][k] * r[k][j]
        end
      end
    end
  end
)

define("lu", { 2000 }, function(n) return { n, n, kind = "dominant" } end, function(n, a)
  for i = 1, n do
    for j = 1, i - 1 do
      for k = 1, j - 1 do
        a[i][j] = a[i][j] - a[i][k] * a[k][j]
      end
      a[i][j] = a[i][j] / a[j][j]
    end
    for j = i, n do
      for k = 1, i - 1 do
        a[i][j] = a[i][j] - a[i][k] * a[k][j]
      end
    end
  end
end)

define(
  "ludcmp",
  { 2000 },
  function(n) return { n, n, kind = "dominant" }, { n }, { n }, { n } end,
  function(n, a, b, x, y)
    local w
    for i = 1, n do
      for j = 1, i - 1 do
        w = a[i][j]
        for k = 1, j - 1 do
          w = w - a[i][k] * a[k][j]
        end
        a[i][j] = w / a[j][j]
      end
      for j = i, n do
        w = a[i][j]
        for k = 1, i - 1 do
          w = w - a[i][k] * a[k][j]
        end
        a[i][j] = w
      end
    end
    for i = 1, n do
      w = b[i]
      for j = 1, i - 1 do
        w = w - a[i][j] * y[j]
      end
      y[i] = w
    end
    for i = n, 1, -1 do
      w = y[i]
      for j = i + 1, n do
        w = w - a[i][j] * x[j]
      end
      x[i] = w / a[i][i]
    end
  end
)

define("trisolv", { 2000 }, function(n) return { n, n, kind = "dominant" }, { n }, { n } end, function(n, l, x, b)
  for i = 1, n do
    x[i] = b[i]
    for j = 1, i - 1 do
      x[i] = x[i] - l[i][j] * x[j]
    end
    x[i] = x[i] / l[i][i]
  end
end)

define(
  "deriche",
  { 4096, 2160 },
  function(w, h) return { w, h }, { w, h }, { w, h }, { w, h } end,
  function(w, h, image, out, forward, backward)
    local alpha = 0.25
    local k = (1 - exp(-alpha)) ^ 2 / (1 + 2 * alpha * exp(-alpha) - exp(2 * alpha))
    local a1, a2, a3, a4 = k, k * exp(-alpha) * (alpha - 1), k * exp(-alpha) * (alpha + 1), -k * exp(-2 * alpha)
    local b1, b2 = 2 ^ -alpha, -exp(-2 * alpha)
    for i = 1, w do
      local x1, y1, y2 = 0.0, 0.0, 0.0
      for j = 1, h do
        forward[i][j] = a1 * image[i][j] + a2 * x1 + b1 * y1 + b2 * y2
        x1 = image[i][j]
        y2 = y1
        y1 = forward[i][j]
      end
    end
    for i = 1, w do
      local x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
      for j = h, 1, -1 do
        backward[i][j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2
        x2 = x1
        x1 = image[i][j]
        y2 = y1
        y1 = backward[i][j]
      end
    end
    for i = 1, w do
      for j = 1, h do
        out[i][j] = forward[i][j] + backward[i][j]
      end
    end
    for j = 1, h do
      local x1, y1, y2 = 0.0, 0.0, 0.0
      for i = 1, w do
        forward[i][j] = a1 * out[i][j] + a2 * x1 + b1 * y1 + b2 * y2
        x1 = out[i][j]
        y2 = y1
        y1 = forward[i][j]
      end
    end
    for j = 1, h do
      local x1, x2, y1, y2 = 0.0, 0.0, 0.0, 0.0
      for i = w, 1, -1 do
        backward[i][j] = a3 * x1 + a4 * x2 + b1 * y1 + b2 * y2
        x2 = x1
        x1 = out[i][j]
        y2 = y1
        y1 = backward[i][j]
      end
    end
    for i = 1, w do
      for j = 1, h do
        out[i][j] = forward[i][j] + backward[i][j]
      end
    end
  end,
  "float32"
)

define("floyd-warshall", { 2800 }, function(n) return { n, n } end, function(n, path)
  for k = 1, n do
    for i = 1, n do
      for j = 1, n do
        path[i][j] = min(path[i][j], path[i][k] + path[k][j])
      end
    end
  end
end, "int32")

define(
  "nussinov",
  { 2500 },
  function(n) return { n, kind = "bases" }, { n, n, kind = "zeros" } end,
  function(n, bases, score)
    for i = n, 1, -1 do
      for j = i + 1, n do
        score[i][j] = max(score[i][j], score[i][j - 1])
        score[i][j] = max(score[i][j], score[i + 1][j])
        if i < j - 1 then
          score[i][j] = max(score[i][j], score[i + 1][j - 1] + (bases[i] + bases[j] == 3 and 1 or 0))
        else
          score[i][j] = max(score[i][j], score[i + 1][j - 1])
        end
        for k = i + 1, j - 1 do
          score[i][j] = max(score[i][j], score[i][k] + score[k + 1][j])
        end
      end
    end
  end,
  "int32"
)

define(
  "adi",
  { 500, 1000 },
  function(_, n) return { n, n }, { n, n }, { n, n }, { n, n } end,
  function(steps, n, u, v, p, q)
    local dx, dt = 1.0 / n, 1.0 / steps
    local across, along = 2.0 * dt / (dx * dx), dt / (dx * dx)
    local a, b, d, e = -across / 2, 1 + across, -along / 2, 1 + along
    for _ = 1, steps do
      for i = 2, n - 1 do
        v[1][i] = 1.0
        p[i][1] = 0.0
        q[i][1] = v[1][i]
        for j = 2, n - 1 do
          p[i][j] = -a / (a * p[i][j - 1] + b)
          q[i][j] = (-d * u[j][i - 1] + (1 + 2 * d) * u[j][i] - d * u[j][i + 1] - a * q[i][j - 1])
            / (a * p[i][j - 1] + b)
        end
        v[n][i] = 1.0
        for j = n - 1, 2, -1 do
          v[j][i] = p[i][j] * v[j + 1][i] + q[i][j]
        end
      end
      for i = 2, n - 1 do
        u[i][1] = 1.0
        p[i][1] = 0.0
        q[i][1] = u[i][1]
        for j = 2, n - 1 do
          p[i][j] = -d / (d * p[i][j - 1] + e)
          q[i][j] = (-a * v[i - 1][j] + (1 + 2 * a) * v[i][j] - a * v[i + 1][j] - d * q[i][j - 1])
            / (d * p[i][j - 1] + e)
        end
        u[i][n] = 1.0
        for j = n - 1, 2, -1 do
          u[i][j] = p[i][j] * u[i][j + 1] + q[i][j]
        end
      end
    end
  end
)

define(
  "fdtd-2d",
  { 500, 1000, 1200 },
  function(steps, nx, ny) return { max(nx, 1), ny }, { max(nx, 1), ny }, { max(nx, 1), ny }, { steps } end,
  function(steps, nx, ny, ex, ey, hz, source)
    for t = 1, steps do
      for j = 1, ny do
        ey[1][j] = source[t]
      end
      for i = 2, nx do
        for j = 1, ny do
          ey[i][j] = ey[i][j] - 0.5 * (hz[i][j] - hz[i - 1][j])
        end
      end
      for i = 1, nx do
        for j = 2, ny do
          ex[i][j] = ex[i][j] - 0.5 * (hz[i][j] - hz[i][j - 1])
        end
      end
      for i = 1, nx - 1 do
        for j = 1, ny - 1 do
          hz[i][j] = hz[i][j] - 0.7 * (ex[i][j + 1] - ex[i][j] + ey[i + 1][j] - ey[i][j])
        end
      end
    end
  end
)

define("heat-3d", { 500, 120 }, function(_, n) return { n, n, n }, { n, n, n } end, function(steps, n, a, b)
  local function diffuse(from, to)
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        for k = 2, n - 1 do
          to[i][j][k] = 0.125 * (from[i + 1][j][k] - 2 * from[i][j][k] + from[i - 1][j][k])
            + 0.125 * (from[i][j + 1][k] - 2 * from[i][j][k] + from[i][j - 1][k])
            + 0.125 * (from[i][j][k + 1] - 2 * from[i][j][k] + from[i][j][k - 1])
            + from[i][j][k]
        end
      end
    end
  end
  for _ = 1, steps do
    diffuse(a, b)
    diffuse(b, a)
  end
end)

define("jacobi-1d", { 500, 2000 }, function(_, n) return { n }, { n } end, function(steps, n, a, b)
  for _ = 1, steps do
    for i = 2, n - 1 do
      b[i] = 0.33333 * (a[i - 1] + a[i] + a[i + 1])
    end
    for i = 2, n - 1 do
      a[i] = 0.33333 * (b[i - 1] + b[i] + b[i + 1])
    end
  end
end)

define("jacobi-2d", { 500, 1300 }, function(_, n) return { n, n }, { n, n } end, function(steps, n, a, b)
  for _ = 1, steps do
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        b[i][j] = 0.2 * (a[i][j] + a[i][j - 1] + a[i][j + 1] + a[i + 1][j] + a[i - 1][j])
      end
    end
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        a[i][j] = 0.2 * (b[i][j] + b[i][j - 1] + b[i][j + 1] + b[i + 1][j] + b[i - 1][j])
      end
    end
  end
end)

define("seidel-2d", { 500, 2000 }, function(_, n) return { n, n } end, function(steps, n, a)
  for _ = 1, steps do
    for i = 2, n - 1 do
      for j = 2, n - 1 do
        a[i][j] = (
          a[i - 1][j - 1]
          + a[i - 1][j]
          + a[i - 1][j + 1]
          + a[i][j - 1]
          + a[i][j]
          + a[i][j + 1]
          + a[i + 1][j - 1]
          + a[i + 1][j]
          + a[i + 1][j + 1]
        ) / 9.0
      end
    end
  end
end)

-- Large enough for several tiles, blocks and lanes.
for name, sizes in pairs({
  correlation = { 133, 150 },
  atax = { 1100, 300 },
  doitgen = { 70, 3, 67 },
  gemm = { 170, 163, 165 },
  symm = { 141, 135 },
  syr2k = { 131, 140 },
  trmm = { 141, 135 },
  cholesky = { 290 },
  ludcmp = { 270 },
  trisolv = { 1201 },
  nussinov = { 270 },
  ["fdtd-2d"] = { 19, 170, 300 },
  ["heat-3d"] = { 11, 41 },
  ["jacobi-1d"] = { 150, 9001 },
  ["jacobi-2d"] = { 1, 1201 },
  ["seidel-2d"] = { 19, 211 },
}) do
  kernels[name].checked_at = sizes
end

return kernels
