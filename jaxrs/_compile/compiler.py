"""The settings of XLA's CPU compiler, and what the process needs around a compilation.

The settings apply only to an outermost `jit`, and change nothing but rounding.
"""

import contextlib
import ctypes
import functools
import gc
import sys
from collections.abc import Iterator
from typing import Any

import jax

SETTINGS: dict[str, dict[str, Any]] = {
    # One point runs in well under a millisecond, so the compiler's own time is what counts.
    "point": {
        "xla_cpu_use_fusion_emitters": False,
        "xla_backend_optimization_level": 1,
        "xla_cpu_parallel_codegen_split_count": 4,  # Each part has a fixed cost, and XLA makes 32.
        # These two passes over the loops take a quarter of that time, and save none at a point.
        "xla_disable_hlo_passes": "while-loop-invariant-code-motion,simplify-while-loops",
    },
    # Wide vectors, and each integrand fused into one loop in place of library calls.
    "batch": {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""},
}


@functools.cache
def settings(job: str, platform: str) -> dict[str, Any]:
    """Those for a "point" or a "batch" that this version of XLA knows."""
    accepted = {}
    if platform == "cpu":
        for name, value in SETTINGS[job].items():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.jit(lambda: 0).lower().compile({name: value})  # Even under a trace.
                accepted[name] = value
    return accepted


@functools.cache
def bind_lapack(device: Any) -> None:
    """JAX looks up LAPACK's routines when it first lowers a call of one. Code from the disk was
    lowered by another process, and would call a null pointer. `eig` uses LAPACK even on a GPU."""
    there = jax.sharding.SingleDeviceSharding(device)
    jax.jit(jax.lax.linalg.eig, in_shardings=there).lower(jax.ShapeDtypeStruct((2, 2), float))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Tracing makes so many objects that Python would keep searching its whole heap for cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def release_memory() -> None:
    """Give back what the compiler has freed. GNU's allocator would keep some 500 MB of it, in the
    pools of the compiler's threads, where nothing else can use it."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)
