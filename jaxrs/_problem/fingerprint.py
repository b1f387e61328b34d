"""Noticing that a global which a formula reads has changed since it was compiled.

Numbers, arrays, plain containers, functions and parts are compared, which takes microseconds.
Anything else may change in ways that cannot be seen from outside, so a formula that reaches it is
traced again.
"""

import dis
import functools
import sys
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping

import jax
import numpy as np

from jaxrs._numerics.staging import is_traced
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.kept import Kept

_LIBRARIES = (
    *("jaxrs", "jax", "jaxlib", "numpy", "scipy"),
    *("builtins", "math", "cmath", "functools", "itertools", "operator", "_operator"),
)
"""Their modules, classes and functions are taken never to change."""

_PARTS = ("jaxrs.parts.", "jaxrs._problem.sampling")
_VALUES = (int, float, complex, bool, str, bytes, range, slice, type(None), type(...))
_REFLECTIVE = {"globals", "eval", "exec", "open", "__import__"}  # These reach what no name shows.


class _Incomparable(Exception):
    """A value may have changed with no sign of it."""


def fingerprint(values: Iterable[object]) -> Hashable | None:
    """A key that changes with all that some values can reach. None if there can be no such key."""
    try:
        return "key", *(_key(x, frozenset()) for x in values)
    except _Incomparable:
        return None


def sources(formulas: Iterable[object]) -> list[object]:
    """The formulas, with each of the library's own replaced by what it holds of the user's.

    The library's closures and objects never change, but they may call a user's function or part.
    """
    formulas = list(formulas)
    found = [x for x in formulas if not _is_own(x)]
    waiting, seen = [x for x in formulas if _is_own(x)], {}
    while waiting:
        if id(value := waiting.pop()) in seen or isinstance(value, Kept):
            continue
        seen[id(value)] = value  # Kept alive, so that no other value takes its id.
        if isinstance(value, list | tuple | Mapping):
            waiting += value.values() if isinstance(value, Mapping) else value
        elif isinstance(value, types.MethodType):
            waiting += [value.__func__, value.__self__]
        elif not _is_own(value):
            found += [value] if callable(value) or is_part(value) else []
        elif isinstance(value, types.FunctionType):
            waiting += _enclosed(value)
        elif not isinstance(value, type):
            waiting += getattr(value, "__dict__", {}).values()
    return found


def is_part(value: object) -> bool:
    """Whether it is a prior, a potential, a sampler or the like, or the class of one."""
    kind = value if isinstance(value, type) else type(value)
    return any(base.__module__.startswith(_PARTS) for base in kind.__mro__)


def members(part: object) -> list[object]:
    """What a part does depends on its attributes, and on what the user's classes define."""
    if not isinstance(part, type):
        return [type(part), getattr(part, "__dict__", {})]
    own = (vars(base) for base in part.__mro__ if not _is_library(base.__module__))
    return [
        (name, getattr(member, "fget", getattr(member, "__func__", member)))
        for names in own
        for name, member in names.items()
        if not name.startswith("__") or isinstance(member, types.FunctionType)
    ]


def _is_own(value: object) -> bool:
    """A wrapper such as `jax.jit` takes the module of the function that it wraps."""
    return _home(value).startswith("jaxrs.")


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
    if _is_published(value) or isinstance(value, Parameter):
        return value
    if isinstance(value, types.MethodType) and is_part(value.__self__):
        return inner((value.__func__, value.__self__))
    if is_part(value):
        return id(type(value)), inner(members(value))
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
    yield from _enclosed(function)
    for name in _names(function.__code__):
        yield function.__globals__.get(name)


def _enclosed(function: types.FunctionType) -> Iterator[object]:
    yield function.__defaults__, function.__kwdefaults__
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The enclosing function has not assigned it yet.
            yield None


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType, operation: str = "LOAD_GLOBAL") -> tuple[str, ...]:
    loads = (i.argval for i in dis.get_instructions(code) if i.opname == operation)
    inner = (c for c in code.co_consts if isinstance(c, types.CodeType))
    return (*loads, *(name for nested in inner for name in _names(nested, operation)))
