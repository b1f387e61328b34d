"""Calling a user's functions, whose arguments are matched by name."""

import difflib
import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from jaxrs._problem.declarations import Formula

COMPLEMENT = "one_minus_"
"""An argument named so, before an order parameter x, receives 1 − x at full precision."""


def arguments(formula: object) -> dict[str, inspect.Parameter]:
    """The arguments that the library fills in; none if `formula` is a plain value.

    One whose default is neither a number nor None, or that `functools.partial` has fixed, is left
    alone.
    """
    if not callable(formula):
        return {}
    fixed = formula.keywords if isinstance(formula, functools.partial) else {}
    found = {}
    for name, argument in inspect.signature(formula).parameters.items():
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            raise TypeError(f"name each argument of {title(formula)}: '{argument}' hides them")
        default = argument.default
        if name not in fixed and (
            default is argument.empty or default is None or _numeric(default)
        ):
            found[name] = argument
    return found


def required(formula: object) -> list[str]:
    """The arguments that have no default."""
    return [name for name, arg in arguments(formula).items() if arg.default is arg.empty]


def evaluate(formula: Formula | Any, known: Mapping[str, Any]) -> Any:
    """Call the formula with the values that it names. A plain value stands for itself."""
    if not callable(formula):
        return formula
    wanted = {name: arg for name, arg in arguments(formula).items() if name in known}
    positional = [known[name] for name, arg in wanted.items() if arg.kind is arg.POSITIONAL_ONLY]
    named = {name: known[name] for name, arg in wanted.items() if arg.kind != arg.POSITIONAL_ONLY}
    return formula(*positional, **named)


def formula_of(
    names: Iterable[str],
    function: Callable[[dict[str, Any]], Any],
    defaults: Mapping[str, Any] | None = None,
) -> Formula:
    """A formula for a `Model`, whose arguments are not known until the model is built.

    Args:
        names: The order parameters, parameters and outputs that it takes.
        function: Receives their values as one dict. One whose value is None is not in it.
        defaults: Those of some of the names.
    """

    def formula(**given: Any) -> Any:
        return function(given)

    kind, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    keywords = [
        inspect.Parameter(name, kind, default=(defaults or {}).get(name, empty))
        for name in dict.fromkeys(names)
    ]
    formula.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    formula.calls = function  # type: ignore[attr-defined]
    return formula


def title(formula: object) -> str:
    """The name of a function, for messages."""
    inner = formula.func if isinstance(formula, functools.partial) else formula
    return str(getattr(inner, "__name__", type(inner).__name__))


def suggest(name: object, allowed: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(str(name), allowed, n=1)
    guess = f"did you mean {close[0]!r}? Choose" if close else "choose"
    return f"{guess} from {', '.join(allowed)}" if allowed else "there are none"


def choose(role: str, given: Any, named: Mapping[str, Any], others: str = "") -> Any:
    """The entry of a table that a word stands for, or an error that suggests the nearest.

    Args:
        role: What the word names, such as "ansatz".
        given: The word.
        named: The table.
        others: The end of the error's message, if more than the table's words are allowed.
    """
    if not isinstance(given, str):
        raise TypeError(f"{role} must be one of {', '.join(named)}{others}, not {given!r}")
    if given not in named:
        raise ValueError(f"unknown {role} {given!r}: {suggest(given, named)}{others}")
    return named[given]


def _numeric(value: object) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and all(map(_numeric, value))
    is_array = isinstance(value, int | float) or hasattr(value, "__array__")
    return is_array and np.asarray(value).dtype.kind in "iuf"
