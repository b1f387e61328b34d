"""A name for a traced program that is the same in every process, and changes with what it computes.

The program holds every number that its formulas read, from wherever they came. What it does not
hold is Python that JAX runs later: a callback, or the rule of a user's own derivative or primitive.
A program with any of those has no digest.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Primitive

import jaxrs

_JAX = os.path.join(os.path.dirname(jax.__file__), "_src", "")
# The rules written here depend on nothing but the version of their package and the primal program.
_FIXED_RULES = (
    os.path.join(os.path.dirname(jaxrs.__file__), ""),
    *(_JAX + part for part in ("numpy", "nn", "scipy", os.path.join("lax", "other.py"))),
)


_HIDDEN = "something that the program does not show"


def digest(program: ClosedJaxpr, *facts: object, whole: bool = True) -> str | None:
    """That of a program and of some plain data. Unless `whole`, what is hidden is left out."""
    known = {
        id(value)
        for name, module in list(sys.modules.items())
        if name.startswith(("jax._src.", "jaxrs."))
        for value in list(vars(module).values())
        if issubclass(type(value), Primitive)
    }
    words = [*_words(program, known, {}), repr(facts)]
    if whole and _HIDDEN in words:
        return None
    return hashlib.sha256("\n".join(words).encode()).hexdigest()


def _words(value: Any, known: set[int], seen: dict[Any, list[str]]) -> Iterator[str]:
    """A program that is called from many places is read once, and then stands as its hash."""
    if isinstance(value, Jaxpr | ClosedJaxpr):
        if (jaxpr := getattr(value, "jaxpr", value)) not in seen:
            words = [*_program(jaxpr, known, seen)]
            seen[jaxpr] = [hashlib.sha256("\n".join(words).encode()).hexdigest()]
            seen[jaxpr] += [_HIDDEN] * (_HIDDEN in words)
        yield from seen[jaxpr]
        yield from map(_numbers, getattr(value, "consts", ()))
    elif isinstance(value, tuple | list):
        yield f"{type(value).__name__} of {len(value)}"
        for item in value:
            yield from _words(item, known, seen)
    elif isinstance(value, np.ndarray | jax.Array):
        yield _numbers(value)
    else:
        yield _HIDDEN if " at 0x" in (text := repr(value)) else text


def _program(jaxpr: Any, known: set[int], seen: dict[Any, list[str]]) -> Iterator[str]:
    numbers: dict[Any, int] = {}

    def named(atoms: Any) -> str:
        return " ".join(
            f"{x.aval}={_numbers(x.val)}"
            if isinstance(x, Literal)
            else str(numbers.setdefault(x, len(numbers)))
            for x in atoms
        )

    inputs = [*jaxpr.constvars, *jaxpr.invars]
    yield f"{[x.aval for x in inputs]} {named(inputs)}"
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, dict(equation.params)
        if equation.effects or "callback" in name or id(equation.primitive) not in known:
            yield _HIDDEN
        if name == "custom_jvp_call":
            rule = getattr(params.pop("jvp_jaxpr_fun", None), "debug_info", None)
            if not str(getattr(rule, "func_filename", None)).startswith(_FIXED_RULES):
                yield _HIDDEN
        yield f"{name} {named(equation.invars)} -> {named(equation.outvars)}"
        for key in sorted(params):
            yield key
            yield from _words(params[key], known, seen)
    yield f"return {named(jaxpr.outvars)}"


def _numbers(value: Any) -> str:
    if isinstance(value, jax.core.Tracer):
        return _HIDDEN
    if isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key):
        return f"{value.dtype} {_numbers(jax.random.key_data(value))}"
    array = np.asarray(value)
    return f"{array.dtype}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"
