--- The operations that wide.lua times: a type, a shape, the Lua expression, and NumPy's, which serves CuPy too.
---
--- Both see the inputs `x`, `y` and `z` of that type and shape, the vectors `row` and `column` that fit its last and
--- first dimension, the `mask` of about half of `x`, and `picks`, as many scattered indices as `x` has rows. `out` is
--- like `x`, and `n` is its number of elements. A fifth item may say that the result `differs`, that it `reads` so many
--- bytes, or that it `is_slow`, which leaves out the largest size.
local function case(type, shape, lua, numpy, more)
  return { type = type, shape = shape, lua = lua, numpy = numpy or nil, more = more or {} }
end

local cases = {
  case("float64", "matrix", "mk.zeros(x:shape())", "xp.full(x.shape, 0.0)"),
  case("int16", "line", "mk.full(n, 7, 'int16')", "xp.full(n, 7, 'int16')"),
  case("complex128", "line", "mk.full(n, { 1, 2 }, 'complex128')", "xp.full(n, 1 + 2j)"),
  case("int64", "line", "mk.range(n)", "xp.arange(1, n + 1)"),
  case("float64", "line", "mk.linspace(0, 1, n)", "xp.linspace(0, 1, n)"),
  case("float64", "square", "mk.eye(#x)", "xp.eye(len(x))"),
  case("float32", "line", "mk.rand(n, 'float32')", "rng.random(n, dtype='float32')", { differs = true }),
  case("float64", "line", "mk.randn(n)", "rng.standard_normal(n)", { differs = true }),
  case("float64", "matrix", "mk.outer(column, row)", "xp.outer(column, row)"),

  case("float64", "matrix", "x:copy()", "x.copy()"),
  case("float64", "matrix", "x:transpose():copy()", "x.T.copy()"),
  case("uint8", "matrix", "x:transpose():copy()", "x.T.copy()"),
  case("complex64", "matrix", "x:transpose():copy()", "x.T.copy()"),
  case("float32", "volume", "x:transpose(2, 3, 1):copy()", "x.transpose(1, 2, 0).copy()"),
  case("uint8", "image", "x:transpose(3, 1, 2):copy()", "x.transpose(2, 0, 1).copy()"),
  case("float32", "tall", "x:transpose():copy()", "x.T.copy()"),
  case("int32", "line", "x[{ { -1, 1, -1 } }]:copy()", "x[::-1].copy()"),
  case("float32", "tall", "x[{ {}, 2 }]:copy()", "x[:, 1].copy()"),
  case("float32", "matrix", "out[{ {}, { 2, -2 } }]:assign(3)", "fill(out[:, 1:-1], 3)"),
  case("float32", "matrix", "out:assign(row)", "fill(out, row)"),
  case("float32", "line", "x:astype('float16')", "x.astype('float16')"),
  case("float64", "line", "(100 * x):astype('int32')", "(100 * x).astype('int32')"),
  case("uint8", "image", "x:astype('float32') / 255", "x.astype('float32') / 255"),
  case("float32", "line", "#x:tobytes()", "len(x.tobytes())"),
  case("float64", "tall", "#x:totable()", "len(x.tolist())", { is_slow = true }),
  case("float64", "matrix", "x[2][2]", "float(x[1, 1])", { reads = 0 }),

  case("float64", "line", "x + y", "x + y"),
  case("int8", "line", "x + y", "x + y"),
  case("float16", "matrix", "x * y + z", "x * y + z"),
  case("float64", "matrix", "x / (y + 3)", "x / (y + 3)"),
  case("int32", "line", "x // (y + 1)", "x // (y + 1)"),
  case("int64", "line", "x % 7", "x % 7"),
  case("int32", "line", "x // 3", "x // 3"),
  case("float32", "line", "x % 0.3", "x % 0.3", { differs = true }),
  case("float64", "line", "(x + 2) ^ y", "(x + 2) ** y"),
  case("float32", "line", "x ^ 2", "x ** 2"),
  case("complex128", "line", "x / (y + 3)", "x / (y + 3)"),
  case("complex64", "line", "mk.abs(x)", "abs(x)"),
  case("complex64", "line", "mk.exp(x)", "xp.exp(x)"),
  case("float32", "line", "x:lt(y)", "x < y"),
  case("float64", "line", "mk.where(mask, x, y)", "xp.where(mask, x, y)"),
  case("float32", "line", "mk.clamp(x, -0.5, 0.5)", "xp.clip(x, -0.5, 0.5)"),
  case("float32", "line", "mk.maximum(x, y)", "xp.maximum(x, y)"),
  case("float32", "tall", "x * row", "x * row"),
  case("uint8", "image", "x + row", "x + row"),
  case("float32", "tall", "x - x:mean(2)", "x - x.mean(1, keepdims=True)"),
  case("float64", "volume", "x - x:max(2)", "x - x.max(1, keepdims=True)"),
  case("uint32", "line", "mk.popcount(x) + (x << 3)", "xp.bitwise_count(x) + (x << 3)"),
  case("float32", "line", "mk.isnan(x)", "xp.isnan(x)"),
}

for name, theirs in
  ("sqrt exp log sin tan tanh asin:arcsin atan:arctan sinh log1p expm1 cbrt floor rint"):gmatch("(%w+):?(%w*)")
do
  for _, type in ipairs { "float32", "float64" } do
    local form = (name == "sqrt" or name == "log") and "%s.%s(x + 2)" or name == "asin" and "%s.%s(x / 2)" or "%s.%s(x)"
    form = name == "log1p" and "%s.%s(x / 2)" or form
    cases[#cases + 1] = case(type, "line", form:format("mk", name), form:format("xp", theirs ~= "" and theirs or name))
  end
end

for _, more in ipairs {
  case("float32", "line", "mk.atan2(x, y)", "xp.arctan2(x, y)"),
  case("float64", "line", "mk.hypot(x, y)", "xp.hypot(x, y)"),

  case("float64", "line", "x:sum()", "float(x.sum())"),
  case("uint8", "line", "x:sum()", "int(x.sum())"),
  case("float16", "line", "x:max()", "float(x.max())"),
  case("int16", "line", "x:min()", "int(x.min())"),
  case("float32", "line", "x:max()", "float(x.max())"),
  case("float64", "line", "x:argmin()", "int(x.argmin()) + 1"),
  case("uint8", "line", "x:argmax()", "int(x.argmax()) + 1"),
  case("float32", "line", "x:gt(5):any()", "bool((x > 5).any())"),
  case("float32", "line", "mask:sum()", "int(xp.count_nonzero(mask))"),
  case("float64", "matrix", "x:norm()", "float(xp.linalg.norm(x))"),
  case("complex64", "matrix", "x:mean(2)", "x.mean(1)"),
  case("float64", "matrix", "x:sum(1)", "x.sum(0)"),
  case("float32", "matrix", "x:argmax(1)", "x.argmax(0) + 1"),
  case("int32", "matrix", "x:max(2)", "x.max(1)"),
  case("float32", "tall", "x:sum(1)", "x.sum(0)"),
  case("float32", "tall", "x:argmin(2)", "x.argmin(1) + 1"),
  case("float32", "volume", "x:sum(2)", "x.sum(1)"),
  case("float32", "volume", "x:sum { 1, 3 }", "x.sum((0, 2))"),
  case("uint8", "image", "x:mean(3)", "x.mean(2)"),
  case("uint8", "image", "x:max { 1, 2 }", "x.max((0, 1))"),
  case("float32", "matrix", "x:transpose():sum(2)", "x.T.sum(1)"),

  case("float64", "matrix", "x:cumsum(1)", "x.cumsum(0)"),
  case("int16", "tall", "x:cumsum(2)", "x.cumsum(1)"),
  case("float32", "tall", "x:cumsum(1)", "x.cumsum(0, 'float64')"),
  case("float32", "line", "mk.scan(math.max, -9, x)", "xp.maximum.accumulate(x)"),
  case("float32", "line", "x:sort()", "xp.sort(x)"),
  case("float64", "line", "x:sort()", "xp.sort(x)"),
  case("int16", "line", "x:sort()", "xp.sort(x)"),
  case("float32", "matrix", "x:sort()", "xp.sort(x)"),
  case("float32", "matrix", "x:sort(1)", "xp.sort(x, 0)"),
  case("float32", "tall", "x:sort()", "xp.sort(x)"),
  case("float64", "line", "x:argsort()", "xp.argsort(x) + 1", { differs = true }),

  case("float32", "line", "x[mask]", "x[mask]"),
  case("float32", "line", "mask:nonzero()", "xp.flatnonzero(mask) + 1"),
  case("float32", "line", "out:put(mask, 1)", "put(out, mask, 1)"),
  case("float64", "line", "x:gather(picks)", "x.take(picks, 0)"),
  case("float32", "matrix", "x:gather(picks)", "x.take(picks, 0)"),
  case("float32", "tall", "x:gather(picks)", "x.take(picks, 0)"),
  case("float32", "square", "x:gather(picks, 2)", "x.take(picks, 1)"),
  case("float32", "line", "out:scatter(picks, x)", "put(out, picks, x)", { differs = true }),
  case("int32", "line", "out:scatter(picks, x, 1, { add = true })", "add_at(out, picks, x)", { differs = true }),
  case("float32", "line", "out:scatter(picks, x, 1, { add = true })", "add_at(out, picks, x)", { differs = true }),
  case(
    "float32",
    "line",
    "out:scatter(picks, x, { add = true, reorder = true })",
    "add_at(out, picks, x)",
    { differs = true }
  ),
  case("float32", "matrix", "mk.concat({ x, y }, 2)", "xp.concatenate((x, y), 1)"),
  case("float64", "line", "mk.concat { x, y, z }", "xp.concatenate((x, y, z))"),
  case("float32", "line", "mk.stack({ x, y, z }, 2)", "xp.stack((x, y, z), 1)"),
  case("float32", "tall", "x:tile { 1, 2 }", "xp.tile(x, (1, 2))"),
  case("float64", "square", "row:diag()", "xp.diag(row)"),

  case("float64", "matrix", "x:matmul(row)", "x @ row"),
  case("float32", "matrix", "column:matmul(x)", "column @ x"),
  case("float32", "tall", "x:matmul(row)", "x @ row"),
  case("float32", "tall", "x:transpose():matmul(y)", "x.T @ y"),
  case("float64", "blocks", "x:matmul(y)", "x @ y"),
  case("float32", "square", "x:matmul(y)", "x @ y", { is_slow = true }),
  case("complex64", "square", "x:matmul(y:transpose())", "x @ y.T", { is_slow = true }),
  case("float64", "line", "mk.blas.dot(x, y)", "float(x @ y)"),
  case("float32", "tall", "mk.blas.dot(x[{ {}, 1 }], y[{ {}, 2 }])", "float(x[:, 0] @ y[:, 1])"),
  case("float32", "line", "mk.blas.asum(x)", "float(abs(x).sum())"),
  case(
    "float64",
    "matrix",
    "mk.blas.ger(0.5, column, row, out)",
    "add(out, 0.5 * xp.outer(column, row))",
    { differs = true }
  ),
} do
  cases[#cases + 1] = more
end

return cases
