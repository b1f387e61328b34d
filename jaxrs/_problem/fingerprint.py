"""Noticing that a global which a formula reads has changed since it was compiled.

Numbers, arrays, plain containers and functions are compared, which takes microseconds. Anything
else may change in ways that cannot be seen from outside, so a formula that reaches it is traced
again.
"""

import dis
import functools
import sys
import types
from collections.abc import Hashable, Iterable, Iterator

import jax
import numpy as np

from jaxrs._numerics.staging import is_traced

_LIBRARIES = (
    *("jaxrs", "jax", "jaxlib", "numpy", "scipy"),
    *("builtins", "math", "cmath", "functools", "itertools", "operator", "_operator"),
)
"""Their modules, classes and functions are taken never to change."""

_VALUES = (int, float, complex, bool, str, bytes, range, slice, type(None), type(...))
_REFLECTIVE = {"globals", "eval", "exec", "open", "__import__"}  # These reach what no name shows.


class _Incomparable(Exception):
    """A value may have changed with no sign of it."""


def fingerprint(formulas: Iterable[object]) -> Hashable | None:
    """A key that changes with all that some formulas can reach, or None if there can be no such
    key.

    The library's own formulas read nothing of the user's but what a model lists as its `_origins`.
    """

    def is_own(formula: object) -> bool:
        inner = formula.func if isinstance(formula, functools.partial) else formula
        return _home(inner).startswith("jaxrs.")

    try:
        return "key", *(_key(x, frozenset()) for x in formulas if not is_own(x))
    except _Incomparable:
        return None


def _key(value: object, seen: frozenset[int]) -> Hashable:
    if type(value) in _VALUES or isinstance(value, np.generic | np.dtype):
        return repr(value)
    if id(value) in seen:
        return "itself"
    inner = functools.partial(_key, seen=seen | {id(value)})
    if type(value) is np.ndarray or isinstance(value, jax.Array):
        if (numbers := as_numbers(value)) is None or numbers.dtype.hasobject:
            raise _Incomparable
        return numbers.shape, numbers.dtype, hash(numbers.tobytes())
    if type(value) in (list, tuple, dict):
        return tuple(map(inner, value.items() if isinstance(value, dict) else value))  # type: ignore[call-overload]
    if isinstance(value, functools.partial):
        return inner((value.func, value.args, value.keywords))
    if _is_published(value):
        return value
    if isinstance(value, jax.custom_jvp | jax.custom_vjp):
        return inner([getattr(value, rule, None) for rule in ("fun", "jvp", "fwd", "bwd")])
    is_function = isinstance(value, types.FunctionType)
    maker = (
        getattr(value, "__globals__", {}).get("__name__") if is_function else type(value).__module__
    )
    if _is_library(str(maker)) and hasattr(
        value, "__wrapped__"
    ):  # As `jax.jit` and `jax.grad` give.
        return value, inner(value.__wrapped__)
    if isinstance(value, types.FunctionType) and not _is_library(str(maker)):
        imported = _names(value.__code__, "IMPORT_NAME")
        if all(map(_is_library, imported)) and not _REFLECTIVE & {*_names(value.__code__)}:
            return value.__code__, inner([*reachable(value), vars(value)])
    raise _Incomparable


def _home(value: object) -> str:
    """The name of a module, or of that which defines a value."""
    if isinstance(value, types.ModuleType):
        return value.__name__
    return str(getattr(value, "__module__", None) or type(value).__module__)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_published(value: object) -> bool:
    """Whether it is a library's module, or what such a module offers under its own name.

    A spline that a library has made for the user is not, and nor is a method of the user's list.
    """
    if not _is_library(_home(value)):
        return False
    if isinstance(value, types.ModuleType | np.ufunc | jax.numpy.ufunc):
        return True
    name = getattr(value, "__name__", "")
    return getattr(sys.modules.get(_home(value)), name, None) is value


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
def _names(code: types.CodeType, operation: str = "LOAD_GLOBAL") -> tuple[str, ...]:
    loads = (i.argval for i in dis.get_instructions(code) if i.opname == operation)
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return (*loads, *(name for nested in inner for name in _names(nested, operation)))
