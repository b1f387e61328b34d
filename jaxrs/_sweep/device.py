"""What suits the machine: the size of a batch, the number of threads, the free memory."""

import contextlib
import os
import pathlib

import jax
import psutil

from jaxrs._numerics.rules import BLOCK
from jaxrs._problem.landscape import Landscape

# A CPU is fastest when a batch's nodes stay in its cache; an accelerator, when it has many.
_NODES_AT_ONCE = {"cpu": 2**13}
_NODES_AT_ONCE_ELSEWHERE = 2**22
_SAMPLED_AT_ONCE = 2**18
_LEAST_WORK = 8  # Of a point with no integrals, in nodes.

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def batch_size(landscape: Landscape) -> int:
    """Points to solve together: fewer if the integrals nest or a parameter is large."""
    largest = max((example.size for example in landscape.examples[1].values()), default=1)
    nodes = _NODES_AT_ONCE.get(jax.default_backend(), _NODES_AT_ONCE_ELSEWHERE)
    return max(nodes // max(BLOCK**landscape.depth, largest, _LEAST_WORK), 1)


def samples_at_once(numbers: int) -> int:
    """Simulations to run together, if each holds so many numbers. One fills a CPU's cache."""
    if jax.default_backend() == "cpu":
        return max(_SAMPLED_AT_ONCE // numbers, 1)
    return max(free_device_memory() // (64 * numbers), 1)


def thread_count() -> int:
    """Batches in flight: one for each core or accelerator, and one that the host is preparing."""
    if jax.default_backend() != "cpu":
        return 2
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0)) + 1
    return (os.cpu_count() or 1) + 1


def free_device_memory() -> int:
    """The bytes that an array may still take where JAX computes."""
    held = jax.local_devices()[0].memory_stats() or {}
    return held["bytes_limit"] - held["bytes_in_use"] if "bytes_limit" in held else free_memory()


def free_memory() -> int:
    """The bytes that this process can still take, within its container's or its job's limit."""
    free = [psutil.virtual_memory().available]
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            free.append(int(pathlib.Path(path).read_text()) - psutil.Process().memory_info().rss)
    return min(free)
