"""The expressions of bench/formulas.lua, as users of each peer would write them."""

import functools
import math
import os

import numpy

PERIOD = 10007

# Its pool of compiling processes would start up while other peers are being timed.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")


def pattern(count, dtype, seed):
    """The same numbers as `expressions.pattern` in Lua."""
    k = (numpy.arange(PERIOD) + seed * 1009) % PERIOD
    mixed = k**3 % PERIOD
    values = mixed % 251 if "int" in dtype else mixed / 4096 - 1
    if "complex" in dtype:
        values = values + 1j * (k / 8192)
    return numpy.tile(values.astype(dtype), count // PERIOD + 1)[:count]


uploaded = {}


def flat_input(peer, count, dtype, seed):
    """Most cases share their inputs, so the latest few are kept."""
    key = (peer.library.__name__, count, dtype, seed)
    uploaded[key] = uploaded.pop(key) if key in uploaded else peer.upload(pattern(count, dtype, seed))
    if len(uploaded) > 16:
        del uploaded[next(iter(uploaded))]
    return uploaded[key]


def formulas(xp, total, largest, mean):
    """`xp` has the element-wise functions. The reductions take an axis, and keep it."""

    def polynomial(x, y):
        return 2 * x + 3 * y * x

    def gelu(x):
        return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def softmax(x):
        e = xp.exp(x - largest(x, 1))
        return e / total(e, 1)

    def layer_norm(x, gain, bias):
        centred = x - mean(x, 1)
        return centred / xp.sqrt(mean(centred * centred, 1) + 1e-5) * gain + bias

    def huber(x, y):
        gap = abs(x - y)
        return xp.where(gap < 1, 0.5 * gap * gap, gap - 0.5)

    return {
        "polynomial": polynomial,
        "gelu": gelu,
        "distance": lambda x, y: xp.sum((x - y) * (x - y)),
        "columns": lambda x: total(x, 0),
        "softmax": softmax,
        "stencil": lambda x: 0.25 * (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]),
        "transposed": lambda x, y: x + y.T,
        "even_rows": lambda x, y: x[1::2] * y[1::2] + 1,
        "pairs": lambda x: 0.5 * (x[:, ::2] + x[:, 1::2]),
        "int32": lambda x, y: (x * y + 7) ^ (x >> 3),
        "uint8": lambda x, y: xp.where(x > y, x - y, y - x),
        "complex64": lambda x, y: x * y + x,
        "broadcast": lambda x, row, column: x * row + column,
        "layer_norm": layer_norm,
        "argmax": lambda x: x.argmax(1),
        "row_squares": lambda x: total(x * x, 1),
        "map": huber,
        "fuse": lambda x, y: (0.5 * (x + y), 0.5 * (x - y)),
    }


# Cases that differ from another only in their inputs, or in reading the result back.
SAME_AS = {
    "number": "distance",
    "odd": "polynomial",
    "float16": "polynomial",
    "float64": "polynomial",
    "odd_softmax": "softmax",
    "tall_columns": "columns",
    "tall_rows": "row_squares",
    "wide_rows": "row_squares",
}


def like_numpy(xp):
    return formulas(
        xp,
        lambda x, axis: x.sum(axis=axis, keepdims=True),
        lambda x, axis: x.max(axis=axis, keepdims=True),
        lambda x, axis: x.mean(axis=axis, keepdims=True),
    )


def for_torch(torch):
    return formulas(
        torch,
        lambda x, axis: x.sum(dim=axis, keepdim=True),
        lambda x, axis: x.amax(dim=axis, keepdim=True),
        lambda x, axis: x.mean(dim=axis, keepdim=True),
    )


def for_pyopencl(cl):
    """Its arrays neither broadcast, nor compute on strided views, nor reduce along an axis."""
    import pyopencl.clmath

    class Functions:
        tanh, where, sum = pyopencl.clmath.tanh, cl.array.if_positive, cl.array.sum

    table = formulas(Functions, None, None, None)
    return {name: table[name] for name in "polynomial gelu distance complex64 map fuse".split()}


def for_numexpr(numexpr):
    """Reductions are left to NumPy, whose own are faster. A literal with a point would make everything float64."""
    constants = {"half": 0.5, "quarter": 0.25, "scale": 0.7978845608, "cubic": 0.044715}
    constants = {name: numpy.float32(value) for name, value in constants.items()}

    def evaluate(text, **arrays):
        return numexpr.evaluate(text, local_dict=arrays, global_dict=constants)

    def softmax(x):
        e = evaluate("exp(x - top)", x=x, top=x.max(axis=1, keepdims=True))
        return evaluate("e / total", e=e, total=e.sum(axis=1, keepdims=True))

    def layer_norm(x, gain, bias):
        mean = x.mean(axis=1, keepdims=True)
        spread = numpy.sqrt(evaluate("(x - mean)**2", x=x, mean=mean).mean(axis=1, keepdims=True) + 1e-5)
        return evaluate("(x - mean) / spread * gain + bias", x=x, mean=mean, spread=spread, gain=gain, bias=bias)

    def stencil(x):
        return evaluate("quarter * (a + b + c + d)", a=x[:-2, 1:-1], b=x[2:, 1:-1], c=x[1:-1, :-2], d=x[1:-1, 2:])

    return {
        "polynomial": lambda x, y: evaluate("2 * x + 3 * y * x", x=x, y=y),
        "gelu": lambda x: evaluate("half * x * (1 + tanh(scale * (x + cubic * x * x * x)))", x=x),
        "distance": lambda x, y: evaluate("(x - y) * (x - y)", x=x, y=y).sum(),
        "softmax": softmax,
        "stencil": stencil,
        "transposed": lambda x, y: evaluate("x + y", x=x, y=y.T),
        "even_rows": lambda x, y: evaluate("x * y + 1", x=x[1::2], y=y[1::2]),
        "pairs": lambda x: evaluate("half * (a + b)", a=x[:, ::2], b=x[:, 1::2]),
        "int32": lambda x, y: evaluate("(x * y + 7) ^ (x >> 3)", x=x, y=y),
        "complex64": lambda x, y: evaluate("x * y + x", x=x, y=y),
        "broadcast": lambda x, row, column: evaluate("x * row + column", x=x, row=row, column=column),
        "layer_norm": layer_norm,
        "row_squares": lambda x: evaluate("x * x", x=x).sum(axis=1, keepdims=True),
        "map": lambda x, y: evaluate("where(abs(x - y) < 1, half * (x - y)**2, abs(x - y) - half)", x=x, y=y),
        "fuse": lambda x, y: (evaluate("half * (x + y)", x=x, y=y), evaluate("half * (x - y)", x=x, y=y)),
    }


TABLES = {"numpy": like_numpy, "cupy": like_numpy, "torch": for_torch, "pyopencl": for_pyopencl, "numexpr": for_numexpr}

# A small compiled call costs about the same whatever it computes, and each compile takes a second.
COMPILED_WHEN_SMALL = "polynomial gelu distance columns softmax stencil transposed".split()


def is_absent(peer, case, dtype, count):
    if peer.name == "torch.compile":  # which generates no code for complex numbers
        return dtype == "complex64" or count < 4096 and case not in COMPILED_WHEN_SMALL
    return dtype == "float16" and peer.name in ("numexpr", "pyopencl")


def prepare(peer, case, dtype, *words):
    shapes = [tuple(map(int, str(word).split("x"))) for word in words]
    formula = TABLES[peer.library.__name__](peer.library).get(SAME_AS.get(case, case))
    if formula is None or is_absent(peer, case, dtype, math.prod(shapes[0])):
        return None
    if peer.name == "torch.compile":
        peer.library.compiler.reset()  # else a call first tries the guards of the same formula's other shapes
        formula = peer.library.compile(formula, dynamic=False, fullgraph=True)
    inputs = [flat_input(peer, math.prod(shape), dtype, k + 1).reshape(shape) for k, shape in enumerate(shapes)]
    if case == "number":
        read = (lambda x: x.get()) if peer.name == "pyopencl" else (lambda x: x.item())
        return lambda: read(formula(*inputs))
    if case == "fuse":
        return lambda: formula(*inputs)[-1]
    return functools.partial(formula, *inputs)
