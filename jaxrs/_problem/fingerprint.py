"""Noticing that a global which a formula reads has changed since it was compiled."""

import dis
import functools
import types
from collections.abc import Hashable, Iterator

import jax
import numpy as np

from jaxrs._numerics.staging import is_traced

_LIBRARIES = ("jaxrs", "jax", "jaxlib", "numpy", "scipy")


def fingerprint(value: object, seen: frozenset[int] = frozenset()) -> Hashable:
    """A key that changes with the numbers, arrays and functions that `value` can reach by name."""
    if isinstance(value, int | float | complex | str | np.number):
        return repr(value)
    if (numbers := as_numbers(value)) is not None:
        return numbers.shape, hash(numbers.tobytes())
    if id(value) in seen:
        return None
    seen |= {id(value)}
    if isinstance(value, dict):
        return fingerprint(list(value.items()), seen)
    if isinstance(value, list | tuple):
        return tuple(fingerprint(item, seen) for item in value)
    if isinstance(value, functools.partial):
        return fingerprint((value.func, value.args, value.keywords), seen)
    if callable(value) and hasattr(value, "__wrapped__"):
        return fingerprint(value.__wrapped__, seen)
    if isinstance(value, types.FunctionType):
        if str(value.__module__).partition(".")[0] in _LIBRARIES:
            return value.__code__
        return value.__code__, fingerprint(list(reachable(value)), seen)
    return type(value).__qualname__


def as_numbers(value: object) -> np.ndarray | None:
    """Those of an array or a random key."""
    if not isinstance(value, np.ndarray | jax.Array) or is_traced(value):
        return None
    is_key = jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)


def reachable(function: types.FunctionType) -> Iterator[object]:
    """A function's defaults, and the values that it closes over or reads as globals."""
    yield function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The enclosing function has not assigned it yet.
            yield None
    for name in _names(function.__code__):
        yield function.__globals__.get(name)


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    loads = (i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return (*loads, *(name for nested in inner for name in _names(nested)))
