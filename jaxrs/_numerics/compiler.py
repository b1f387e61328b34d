"""Settings of XLA's CPU compiler. They apply only to an outermost `jit`, and change no result."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any

import jax

from jaxrs._numerics.staging import is_traced

_SETTINGS: dict[str, dict[str, Any]] = {
    # One point runs in well under a millisecond, so the compiler's own time is what counts.
    "point": {"xla_cpu_use_fusion_emitters": False, "xla_backend_optimization_level": 1},
    # Wide vectors, and each integrand fused into one loop in place of library calls.
    "batch": {"xla_cpu_prefer_vector_width": 512, "xla_cpu_experimental_ynn_fusion_type": ""},
}

_nothing = jax.jit(lambda: 0)


@functools.cache
def settings(job: str) -> dict[str, Any]:
    """Those for a "point" or a "batch" that this version of XLA knows."""
    accepted = {}
    if jax.default_backend() == "cpu":
        for name, value in _SETTINGS[job].items():
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.jit(lambda: 0).lower().compile({name: value})  # Even under a trace.
                accepted[name] = value
    return accepted


def release_memory() -> None:
    """Give back what the compiler has freed. GNU's allocator would keep some 500 MB of it, in the
    pools of the compiler's threads, where nothing else can use it."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # Other C libraries have no such call.
            ctypes.CDLL(None).malloc_trim(0)


def once(values: Any, finite: jax.Array) -> Any:
    """The values, computed once. XLA copies cheap arithmetic into every kernel that uses it,
    however long the chain, but never copies a division. `finite` is any number that it cannot know.
    """
    return jax.tree.map(lambda value: value / (1 + 0 * finite), values)


def for_one_point(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit`, with the settings for a point whenever it is called under no transformation."""
    inner = jax.jit(function, **options)
    outermost = jax.jit(function, **options, compiler_options=settings("point"))

    def call(*arguments: Any) -> Any:
        nested = any(map(is_traced, [_nothing(), *jax.tree.leaves(arguments)]))
        return (inner if nested else outermost)(*arguments)

    return call
