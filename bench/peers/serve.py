"""Times Python libraries for bench/peer.lua.

A request is a line of tab-separated words: a suite, a peer, a case and the case's arguments. The suite is a module in
this folder whose `prepare(peer, case, *arguments)` returns a function that does the work once and returns its result, or
None if the peer has no such case. The reply is `timed BEST MEDIAN SAMPLE...`, `absent` or `skipped REASON`.
"""

import functools
import importlib
import os
import sys
import time
from dataclasses import dataclass
from typing import Any, Callable

ROUNDS = 5
ROUND_SECONDS = 0.01
NAP_SECONDS, MOST_NAPS = 0.02, 20
SPARE_SECONDS = 0.3  # for the rounds after the first, so slow work gets fewer
SAMPLES = 101


@dataclass
class Peer:
    name: str
    library: Any
    upload: Callable  # from a NumPy array
    pick: Callable  # (array, positions counted row by row) to a NumPy array
    wait: Callable = lambda: None
    queue: Any = None  # PyOpenCL's


def open_on_host(name):
    return Peer(name, importlib.import_module(name), lambda x: x, lambda x, at: x.flat[at])


def open_pyopencl(name):
    import pyopencl as cl
    import pyopencl.array

    devices = [d for platform in cl.get_platforms() for d in platform.get_devices() if d.type & cl.device_type.CPU]
    queue = cl.CommandQueue(cl.Context(devices[:1]))
    pool = importlib.import_module("pyopencl.tools")
    allocator = pool.MemoryPool(pool.ImmediateAllocator(queue))  # else each temporary pays for fresh pages

    def upload(x):
        return cl.array.to_device(queue, x, allocator=allocator)

    return Peer(name, cl, upload, lambda x, at: x.get().flat[at], queue.finish, queue)


def open_cupy(name):
    import cupy

    def pick(x, at):
        return x.ravel()[cupy.asarray(at)].get()

    return Peer(name, cupy, cupy.asarray, pick, cupy.cuda.runtime.deviceSynchronize)


def open_torch(name):
    import torch

    torch.set_grad_enabled(False)
    torch.cuda.init()

    def pick(x, at):
        return x.reshape(-1)[torch.as_tensor(at, device=x.device)].cpu().numpy()

    return Peer(name, torch, lambda x: torch.from_numpy(x).cuda(), pick, torch.cuda.synchronize)


OPENERS = {
    "numpy": open_on_host,
    "numexpr": open_on_host,
    "pyopencl": open_pyopencl,
    "cupy": open_cupy,
    "torch": open_torch,
    "torch.compile": open_torch,
}


@functools.cache
def open_peer(name):
    return OPENERS[name](name)


def samples(peer, result):
    """The numbers that `peer.samples` takes in Lua."""
    import numpy

    if getattr(result, "shape", ()) == ():
        result = result.get() if hasattr(result, "get") else result
        values = [result.item() if hasattr(result, "item") else result]
    else:
        last = int(numpy.prod(tuple(result.shape))) - 1
        gaps = min(last, SAMPLES - 1)
        values = peer.pick(result, numpy.array([last * k // max(gaps, 1) for k in range(gaps + 1)])).tolist()
    return [part + 0 for value in values for part in ((value.real, value.imag) if type(value) is complex else (value,))]


def measure(peer, work):
    """The best and the median seconds for one call, back to back."""

    def seconds(count):
        start = time.perf_counter()
        for _ in range(count):
            work()
        peer.wait()
        return time.perf_counter() - start

    count = 1
    while (first := seconds(count)) < ROUND_SECONDS:
        count *= 2
    rest = [seconds(count) for _ in range(min(ROUNDS - 1, int(SPARE_SECONDS / first)))]
    times = sorted(total / count for total in [first, *rest])
    return times[0], times[(len(times) - 1) // 2]


def let_threads_sleep():
    """OpenBLAS's threads spin for a while after their work, and would take the cores from what is timed next."""
    for _ in range(MOST_NAPS):
        start = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - start < NAP_SECONDS / 2:
            return


def answer(suite, name, case, *words):
    peer = open_peer(name)
    arguments = [int(word) if word.lstrip("-").isdigit() else word for word in words]
    work = importlib.import_module(suite).prepare(peer, case, *arguments)
    if work is None:
        return "absent"
    taken = samples(peer, work())
    peer.wait()
    times = measure(peer, work)
    let_threads_sleep()
    return " ".join(["timed", *map(repr, [*times, *taken])])


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints is not a reply
    for line in sys.stdin:
        try:
            reply = answer(*line.rstrip("\n").split("\t"))
        except ModuleNotFoundError as error:
            reply = f"skipped {error.name} is not installed"
        except Exception as error:
            reply = f"skipped {type(error).__name__}: " + " ".join(str(error).split())[:300]
        print(reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
