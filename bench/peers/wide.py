"""Evaluates the NumPy expressions of bench/wide_cases.lua, on the same inputs as bench/wide.lua."""

import functools
import math
import re

PERIOD = 100003


def mixed(xp, count, seed):
    k = (xp.arange(count) + seed * 1009) % PERIOD
    return k * k % PERIOD * k % PERIOD


@functools.lru_cache(maxsize=8)
def flat_values(xp, count, dtype, seed):
    numbers = mixed(xp, count, seed)
    numbers = numbers % 113 if "int" in dtype else numbers / 50002 - 1
    return (numbers + 1j * (numbers * numbers) if "complex" in dtype else numbers).astype(dtype)


def inputs(xp, shape, dtype):
    def values(own, seed):
        return flat_values(xp, math.prod(own), dtype, seed).reshape(own)

    return {
        "x": lambda: values(shape, 1),
        "y": lambda: values(shape, 2),
        "z": lambda: values(shape, 3),
        "out": lambda: values(shape, 4).copy(),
        "row": lambda: values(shape[-1:], 5),
        "column": lambda: values(shape[:1], 6),
        "mask": lambda: (mixed(xp, math.prod(shape), 7) % 2 == 0).reshape(shape),
        "picks": lambda: (mixed(xp, shape[0], 8) * 7919 + xp.arange(shape[0])) % shape[0],
        "rng": lambda: xp.random.default_rng(1),
    }


def fill(target, value):
    target[...] = value
    return target


def put(target, where, value):
    target[where] = value
    return target


def add(target, value):
    target += value
    return target


def prepare(peer, expression, dtype, size):
    xp, shape = peer.library, tuple(map(int, str(size).split("x")))

    def add_at(target, where, value):
        xp.add.at(target, where, value)
        return target

    names = {"xp": xp, "n": math.prod(shape), "fill": fill, "put": put, "add": add, "add_at": add_at}
    words = re.findall(r"\w+", expression)
    names.update({name: make() for name, make in inputs(xp, shape, dtype).items() if name in words})
    return eval(f"lambda: {expression}", names)
