-- Short programs that cover the features, as text. Each returns a string that is the same on every run.
-- They see `mk`, and `path`, a file name without its ending.
return {
  open = [[
    for name in pairs(package.loaded) do
      if name:find("^moonkern") then package.loaded[name] = nil end
    end
    return require("moonkern").version]],
  arrays = [[
    local x = mk.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "float32")
    x[2][3] = 7
    local y = mk.frombytes(x:transpose():tobytes(), { 3, 2 }, "float32"):to("c"):copy()
    local s = mk.zeros(2, mk.struct { { "a", "int8" }, { "b", "float32x2" } })
    s[1] = { a = 1, b = { 2, 3 } }
    x[{ {}, { 1, 2 } }] = 9
    return tostring(x) .. tostring(y) .. s:totable()[1].b[2] .. mk.ones(5, "int16")[5] ]],
  expressions = [[
    local x, y = mk.range(6):astype("float32"):reshape { 2, 3 }, mk.ones({ 2, 3 }, "float32")
    local before = y * 3
    y:assign(2 * x + mk.tanh(y) - x:max(2))
    return tostring(y) .. before:sum() .. x:argmax() .. #(x + y):explain()]],
  functions = [[
    local x = mk.array({ 1, 2, 3 }, "float32")
    local y = mk.map(function(v) return v > 1 and v * v or -v end, x)
    return tostring(mk.reduce(function(a, b) return a + b end, 0, y))]],
  trees = [[
    local A = mk.ast
    local n, i, x = A.symbol("n", "int32"), A.symbol("i", "int32"), A.symbol("x", "int32*")
    local list = A.table("t", "int32", { 4, 5 })
    local twice = A.func("twice", { n }, "int32", { A.ret(n * 2) })
    local kernel = A.kernel("k", { n, x }, {
      A.for_range(i, 0, n, { A.when(A.lt(i % 2, 1), { A.assign(x[i], twice(i) // 3 + list[1]) }) }),
    })
    local out = mk.zeros(4, "int32")
    kernel:launch(1, 4, out)
    local other = A.simplify(A.substitute(n + i * 1, { [i] = n }))
    return tostring(out) .. kernel:source("cuda") .. A.graphviz(other) .. #A.nodes(kernel)]],
  kernels = [[
    local weights, options = { 1, 2, 3 }, { scale = 2 }
    local kernel = mk.kernel(function(x, total)
      local i, tile, sum = mk.global_id(), mk.shared("float32", 4), 0
      tile[mk.local_id()] = x[i]
      mk.barrier()
      for k, weight in ipairs(weights) do
        if k == 3 and i > 2 then break end
        sum = sum + tile[k] * weight * options.scale
      end
      mk.atomic_add(total, 1, math.floor(sum))
    end)
    local x, total = mk.ones(8, "float32"), mk.zeros(1, "int32")
    kernel:launch({ global_size = 8, local_size = 4 }, x, total)
    return total[1] .. kernel:source("cuda", x, total)]],
  arithmetic = [[
    local function clip(v, low) if v < low then return low, 1 end return v, 0 end
    local kernel = mk.kernel(function(m, z, v, n)
      local i, j = mk.global_id()
      local k, own, pair = m[i][j] // n + (i * j) % 3 + (n << j >> 1 ~ i) // 4, mk.private("int16", 2), { a = 1, 2.5 }
      own[1], own[2] = clip(k, math.min(-n, j % n))
      while k > 0 do
        k = k - math.max(n, 1)
        if k % 2 == 0 or not (i < j) then goto again end
        repeat k = k - 1 until k < 3
        ::again::
      end
      for f = 0.5, n, 2 do k = k + math.floor(f ^ 2 % 3 + pair[1]) end
      assert(k < 1000, "too large")
      m[i][j] = k + own[1] * math.abs(own[2] - pair.a)
      if j == 1 then z[i], v[i] = z[i] * z[i] / 2 + mk.sqrt(z[i]), v[i] // n + v[i].x end
    end)
    local m, z, v = mk.ones({ 2, 9 }, "int32"), mk.ones(2, "complex64"), mk.ones(2, "int32x4")
    kernel:launch({ 2, 9 }, m, z, v, 2)
    return tostring(m) .. tostring(z) .. kernel:source("cuda", m, z, v, 2) .. kernel:source("opencl", m, z, v, 2)]],
  vectors = [[
    local kernel = mk.kernel(function(x, h, n)
      local i, sum = mk.global_id(), 0
      for k = 1, n do sum = sum + (x[i] > k and math.exp(x[i]) or i // k) end
      h[i] = sum
    end)
    local lanes = mk.kernel(function(x) x[mk.global_id()] = mk.sub_group_reduce_add(x[mk.global_id()]) * 0 end)
    local x, h = mk.ones(64, "float32"), mk.ones(64, "float16")
    kernel:launch(64, x, h, 3)
    lanes:launch(64, x)
    assert((h * 2):sum(1):source("cuda")) -- with no memory for a variable's name, it gets another
    return h[64] .. lanes:source("cuda", x) .. lanes:source("opencl", x)]],
  interpreter = [[
    local x = mk.ones(2, "float32")
    mk.kernel(function(y) y[mk.global_id()] = y[mk.global_id()] / 4 end):interpret(2, x)
    return tostring(x)]],
  mistakes = [[
    local x = mk.zeros(3, "int32")
    local function refusal(pattern, ...)
      local _, message = pcall(...)
      return tostring(message):match(pattern) or error(message or "no error", 0)
    end
    local stray = mk.kernel(function(y) y[mk.global_id() * 2] = 1 end)
    return refusal("index 4", function() stray:launch(2, x) mk.wait() end) .. refusal("int33", mk.zeros, 1, "int33")
      .. refusal("string", function() mk.kernel(function(y) y[1] = "a" end):launch(1, x) end)]],
  raw = [[
    if mk.device():backend() ~= "opencl" then return "" end
    local x = mk.zeros(4, "int32")
    local program = mk.program("kernel void k(global int *x, int n) { x[get_global_id(0)] = n; }")
    program:kernel("k"):launch(2, x[{ { 2, 3 } }], 7)
    return tostring(x)]],
  ordering = [[
    local x = mk.array({ 3, 1, 2, 5 }, "int32")
    return tostring(mk.concat { x:sort(), x:select(x:gt(2)), x:gather { 2, 1 } }) .. tostring(x:cumsum())]],
  products = [[
    local a = mk.array({ { 1, 2 }, { 3, 4 } }, "float32")
    return tostring(mk.matmul(a, a) + 1) .. mk.blas.dot(a[1], a[2])]],
  parallel = [[
    local x, y = mk.ones({ 3, 3 }, "float32"), mk.zeros(3, "float32")
    local total = mk.parallel(function(n, a, b)
      local sum = 0
      for i = 1, n do
        for j = 1, n do b[i] = b[i] + a[i][j] end
        sum = sum + b[i]
      end
      return sum
    end)(3, x, y)
    return tostring(y) .. total]],
  planning = [[
    local x, y = mk.ones(3, "int32"), mk.zeros(3, "int32")
    return mk.parallel(function(n, a, b)
      local best, at = 0, 0
      for i = 1, n do
        if a[i] > best then best, at = a[i], i end
      end
      for i = 1, n do b[a[i] ] = b[a[i] ] + 1 end
      for _ = 1, at do
        for i = 1, n do
          for u = -1, 1 do b[i] = b[i] + a[math.max(i + u, 1)] end
        end
        a, b = b, a
        if a[1] > 9 then break end
      end
    end):explain(3, x, y)]],
  tasks = [[
    local add = mk.kernel(function(x, y) x[mk.global_id()] = x[mk.global_id()] + y[1] end)
    local x, y, seen = mk.zeros(4, "int32"), mk.ones(4, "int32"), nil
    mk.task(add, 2, x[{ { 1, 2 } }], y)
    mk.task(add, { global_size = 4, device = "c" }, y, x)
    mk.task(function() seen = y[4] end, { ["in"] = y }, y)
    mk.task(add, 4, x, y):wait()
    mk.wait()
    return tostring(x + y) .. seen]],
  replay = [[
    local x, step = mk.ones(4, "float32"), mk.scalar(1)
    local add = mk.kernel(function(y, by) y[mk.global_id()] = y[mk.global_id()] + by end)
    local recording <close> = mk.record(function() add:launch(4, x, step) x:assign(x * step - x:mean(1)) end)
    step:set(3)
    recording:replay(2)
    return tostring(x)]],
  timing = [[
    local start = mk.event()
    local profile = mk.profile(function() mk.ones(3, "int8"):totable() end, { print = false })
    return tostring(mk.event():since(start) >= 0 and #profile.rows > 0)]],
  files = [[
    local pair = mk.struct { { "a", "int8" }, { "b", "int32" } }
    mk.save(path .. ".npy", mk.full({ 2, 3 }, { a = 1, b = 2 }, pair):transpose())
    return tostring(mk.load(path .. ".npy"))]],
  export = [[
    local options = { name = "made", dialect = "opencl", directory = path:match("(.*)/") }
    local _, source = mk.export(mk.kernel(function(x) x[mk.global_id()] = 1 end), options, mk.zeros(1, "int32"))
    local file <close> = assert(io.open(source))
    return file:read("a")]],
}
