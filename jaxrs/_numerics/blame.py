"""Finding the line of a user's function at which a NaN or an infinity first arises."""

import functools
import linecache
import os
import sysconfig
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal

from jaxrs._numerics import internals
from jaxrs._numerics.staging import called, evaluated, interpreted, name_of

_NOT_THE_USERS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    *(sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib", "platlib")),
)


class Blame(NamedTuple):
    """An operation that made a number which is not finite out of some that are."""

    operation: str
    inputs: tuple[float, ...]
    result: float
    file: str | None = None
    line: int = 0

    def __str__(self) -> str:
        shown = ", ".join(f"{x:.6g}" for x in self.inputs)
        cause = f"{self.operation}({shown}) gives {self.result}"
        if self.file is None:
            return cause
        source = linecache.getline(self.file, self.line).strip()
        return f"{cause}, in {self.file}, line {self.line}" + f":\n    {source}" * bool(source)


def blame(function: Callable[..., Any], *arguments: Any) -> Blame | None:
    """What spoils the results of a function that has no loop, or None if they are finite."""
    program = jax.make_jaxpr(function)(*arguments)
    return _blame(internals.unclosed(program), program.consts, jax.tree.leaves(arguments))


def _blame(jaxpr: Jaxpr, constants: Sequence[Any], arguments: Sequence[Any]) -> Blame | None:
    read = interpreted(jaxpr, [*constants, *arguments], functools.partial(evaluated, jaxpr))
    makers: dict[Any, Any] = {v: equation for equation in jaxpr.eqns for v in equation.outvars}

    def spoilt(variables: Sequence[Any]) -> list[Any]:
        made = [v for v in variables if not isinstance(v, Literal) and v in makers]
        return [v for v in made if not np.isfinite(*read([v])).all()]

    # A NaN that a `where` discards does no harm, so the trail is followed back from the results.
    if not (trail := spoilt(jaxpr.outvars)):
        return None
    while trail:
        variable, equation = trail[0], makers[trail[0]]
        trail = spoilt(equation.invars)
    result, inputs = np.asarray(*read([variable])), read(equation.invars)
    place = np.unravel_index(np.argmin(np.isfinite(result)), result.shape)
    own = [np.asarray(x) for x in inputs if np.shape(x) in ((), result.shape)]
    inner, name = called(equation), name_of(equation)
    numbers = tuple(float(x[place] if x.ndim else x) for x in own)
    found = Blame(name.lstrip("_"), numbers, float(result[place]), *_users_line(equation))
    within = None if inner is None else _blame(internals.unclosed(inner), inner.consts, inputs)
    is_users = inner is not None and not (
        internals.unclosed(inner).debug_info.func_filename or ""
    ).startswith(_NOT_THE_USERS)
    return within if within and is_users else found


def _users_line(equation: Any) -> tuple[Any, ...]:
    traceback = equation.source_info.traceback
    for frame in traceback.frames if traceback else ():
        if frame.function_name == "blame" and frame.file_name == __file__:
            break  # The frames beyond this one are those of whoever asked.
        if not frame.file_name.startswith(_NOT_THE_USERS):
            return frame.file_name, frame.line_num
    return ()
