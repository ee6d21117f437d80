"""The peers' matrix products, on the same data as bench/gemm.lua."""

import numpy

LETTERS = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}


def draw(dtype, count, rows, columns, is_transposed):
    """The stored array, of which the matrices are the last two dimensions or their transposes."""
    shape = (count, columns, rows) if is_transposed else (count, rows, columns)
    period = ((numpy.arange(1, 1010) ** 2 % 1009) / 504.5 - 1).astype(dtype)
    return numpy.resize(period, shape)


def with_cublas(peer, a, b, c, turns, m, n, k):
    """CuPy's own matmul takes longer to call than small products take. cuBLAS counts by columns, so it gets b first."""
    cublas, handle = peer.library.cuda.cublas, peer.library.cuda.device.get_cublas_handle()
    scalars, name = numpy.array([1, 0], c.dtype), LETTERS[c.dtype.name] + "gemm"

    def matrix(x):
        return [x.data.ptr, x.shape[2]] + [x[0].size] * (len(c) > 1)

    one, zero = scalars.ctypes.data, scalars[1:].ctypes.data
    arguments = [handle, turns[1], turns[0], n, m, k, one, *matrix(b), *matrix(a), zero, *matrix(c)]
    arguments += [len(c)] * (len(c) > 1)
    call = getattr(cublas, name + "StridedBatched" if len(c) > 1 else name)

    def work(kept=(a, b, scalars)):
        call(*arguments)
        return c

    return work


def prepare(peer, case, dtype, layout, m, n, k, count):
    turns = [int(letter == "t") for letter in layout]
    a, b = peer.upload(draw(dtype, count, m, k, turns[0])), peer.upload(draw(dtype, count, k, n, turns[1]))
    c = peer.library.empty((count, m, n), dtype)
    if peer.name == "cupy":
        return with_cublas(peer, a, b, c, turns, m, n, k)
    a, b = (x.swapaxes(1, 2) if turn else x for x, turn in zip((a, b), turns))
    return lambda: numpy.matmul(a, b, out=c)
