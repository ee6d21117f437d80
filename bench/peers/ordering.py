"""The peers' scans, sorts and selections, on the same data as bench/ordering.lua."""

import functools

import numpy


@functools.cache
def draw_bits(count):
    bits = numpy.arange(1, count + 1, dtype=numpy.uint64) * numpy.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> numpy.uint64(32)) * numpy.uint64(0xBF58476D1CE4E5B9)
    return (bits ^ bits >> numpy.uint64(32)).view(numpy.int64)


@functools.lru_cache(maxsize=1)
def draw(kind, dtype, count):
    bits = draw_bits(count)
    if kind == "small":
        return (bits & 0xFF).astype(dtype)
    return (bits * 2.0**-63 if dtype.startswith("float") else bits).astype(dtype)


def with_pyopencl(peer, case, x):
    """Its radix sort orders unsigned integers, so it is given a key that puts negative numbers first."""
    import pyopencl.algorithm
    import pyopencl.array
    import pyopencl.scan
    from pyopencl.tools import dtype_to_ctype

    context = peer.queue.context
    if x.ndim > 1:
        return None
    if case == "cumsum":
        data, wide = peer.upload(x), numpy.cumsum(x[:1]).dtype
        scan = pyopencl.scan.GenericScanKernel(
            context,
            wide,
            arguments=f"__global {dtype_to_ctype(x.dtype)} *x, __global {dtype_to_ctype(wide)} *out",
            input_expr="x[i]",
            scan_expr="a + b",
            neutral="0",
            output_statement="out[i] = item;",
        )

        def cumsum():
            out = pyopencl.array.empty(peer.queue, x.shape, wide, allocator=data.allocator)
            scan(data, out, queue=peer.queue, allocator=data.allocator)
            return out

        return cumsum
    if case == "select":
        data, mask = peer.upload(x), peer.upload((x > 0).view(numpy.int8))

        def select():
            out, count, _ = pyopencl.algorithm.copy_if(data, "mask[i]", [("mask", mask)], queue=peer.queue)
            return out[: int(count.get())]

        return select
    data, bits = peer.upload(x), 8 * x.itemsize
    word = "uint" if bits == 32 else "ulong"
    raw, sign = f"as_{word}(x[i])", f"(({word})1 << {bits - 1})"
    key = f"({raw} & {sign} ? ~{raw} : {raw} | {sign})" if x.dtype.kind == "f" else f"({raw} ^ {sign})"
    arrays = [data] if case == "sort" else [data, peer.upload(numpy.arange(len(x)))]
    names = ["x", "order"][: len(arrays)]
    arguments = ", ".join(f"{dtype_to_ctype(array.dtype)} *{name}" for array, name in zip(arrays, names))
    sort = pyopencl.algorithm.RadixSort(context, arguments, key, names, key_dtype=numpy.dtype(f"uint{bits}"))
    return lambda: sort(*arrays, key_bits=bits, queue=peer.queue, allocator=data.allocator)[0][-1]


def prepare(peer, case, dtype, kind, dimension, *shape):
    x = draw(kind, dtype, int(numpy.prod(shape))).reshape(shape)
    if peer.name == "pyopencl":
        return with_pyopencl(peer, case, x)
    library, data, axis = peer.library, peer.upload(x), dimension - 1
    if case == "select":
        mask = data > 0
        return lambda: data[mask]
    if peer.name == "torch":
        if case == "cumsum":
            return lambda: data.cumsum(axis)
        return lambda: data.sort(dim=axis, stable=True)[case == "argsort"]
    if case == "cumsum":
        return lambda: library.cumsum(data, axis if len(shape) > 1 else None)  # CuPy takes CUB's scan only for None
    if case == "argsort" and peer.name == "numpy":
        return lambda: numpy.argsort(data, axis, kind="stable")
    return lambda: getattr(library, case)(data, axis)
