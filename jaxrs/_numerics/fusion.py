"""Running a program's quadratures in one loop, so that they share their special functions.

The outputs of a state are integrals of much the same things at the same nodes. The compiler finds
what two expressions have in common, but not across two loops. So loops that count through the same
blocks, and do not wait for one another, are made one.
"""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from jaxrs._numerics import internals
from jaxrs._numerics.staging import apply, called, is_traced

_LARGEST_COMPARED = 256  # Larger constants are told apart by their identity.


class _Step(NamedTuple):
    """An equation. Values are numbered, and equal ones have the same number."""

    equation: Any
    inputs: tuple[int, ...]
    outputs: range


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, for its values alone: any rules for its derivatives are lost."""

    def run(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
        if traced.effects:
            return function(*arguments)
        program = _Program()
        results = program.read(traced, [*map(program.given, jax.tree.leaves(arguments))])
        program.run()
        return jax.tree.unflatten(jax.tree.structure(shapes), [program.values[k] for k in results])

    return run


class _Program:
    """A jaxpr with its calls inlined and its repeated equations dropped."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._waits: list[int] = []  # For how many loops in a row.
        self._steps: dict[int, list[_Step]] = collections.defaultdict(list)
        self._seen: dict[Hashable, range] = {}

    def given(self, value: Any) -> int:
        """The number of a value that is known already."""
        key: Hashable = id(value)
        kind = jax.typeof(value)
        plain = not is_traced(value) and not jax.numpy.issubdtype(kind.dtype, jax.dtypes.extended)
        if plain and kind.size <= _LARGEST_COMPARED:
            key = kind, np.asarray(value).tobytes()
        if key not in self._seen:
            self._seen[key] = self._new([value], 0)
        return self._seen[key][0]

    def read(self, program: ClosedJaxpr, inputs: Sequence[int]) -> list[int]:
        """Take in a program, and return the numbers of its results."""
        jaxpr, constants = internals.unclosed(program), map(self.given, program.consts)
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

        def numbers(variables: Sequence[Any]) -> list[int]:
            return [self.given(v.val) if isinstance(v, Literal) else known[v] for v in variables]

        for equation in jaxpr.eqns:
            results: Sequence[int]
            if (inner := called(equation)) is not None:
                results = self.read(inner, numbers(equation.invars))
            else:
                results = self._add(equation, tuple(numbers(equation.invars)))
            known |= zip(equation.outvars, results, strict=True)
        return numbers(jaxpr.outvars)

    def run(self) -> None:
        """Fill in the values: all that can be done before any loop, then those loops, and so on."""
        for wait in sorted(self._steps):
            loops = collections.defaultdict(list)
            for step in self._steps[wait]:
                if _counts(step.equation):
                    first = 1 + step.equation.params["body_nconsts"]
                    loops[step.inputs[first], step.inputs[0]].append(step)
                else:
                    self._keep(step, apply(step.equation, [self.values[k] for k in step.inputs]))
            for (start, stop), steps in loops.items():
                self._run_together(steps, self.values[start], self.values[stop])

    def _add(self, equation: Any, inputs: tuple[int, ...]) -> range:
        key: Hashable = equation.primitive, tuple(equation.params.items()), inputs
        try:
            hash(key)
        except TypeError:  # As for `lax.custom_root` in jax 0.11.
            key = object()
        if key not in self._seen:
            wait = max((self._waits[k] for k in inputs), default=0)
            self._seen[key] = self._new([None] * len(equation.outvars), wait + _counts(equation))
            self._steps[wait].append(_Step(equation, inputs, self._seen[key]))
        return self._seen[key]

    def _new(self, values: list[Any], wait: int) -> range:
        self.values += values
        self._waits += [wait] * len(values)
        return range(len(self.values) - len(values), len(self.values))

    def _keep(self, step: _Step, results: Sequence[Any]) -> None:
        for number, result in zip(step.outputs, results, strict=True):
            self.values[number] = result

    def _run_together(self, steps: list[_Step], start: Any, stop: Any) -> None:
        bodies, constants, totals = [], [], []
        for equation, inputs, _ in steps:
            values, count = [self.values[k] for k in inputs[1:]], equation.params["body_nconsts"]
            bodies.append(jaxpr_as_fun(equation.params["body_jaxpr"]))
            constants.append(values[:count])
            totals.append(values[count + 1 :])

        def advance(carry: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            index, totals = carry
            parts = zip(bodies, constants, totals, strict=True)
            return index + 1, [body(*own, index, *total)[1:] for body, own, total in parts]

        end, totals = lax.while_loop(lambda carry: carry[0] < stop, advance, (start, totals))
        for step, total in zip(steps, totals, strict=True):
            self._keep(step, [end, *total])


def _counts(equation: Any) -> bool:
    """Whether it is a loop whose first variable rises by 1 while it is less than a constant."""
    if equation.primitive.name != "while" or equation.params["cond_nconsts"] != 1:
        return False
    test, body = (
        internals.unclosed(equation.params[name]) for name in ("cond_jaxpr", "body_jaxpr")
    )
    verdict: Any = test.outvars[0].aval
    if [x.primitive.name for x in test.eqns] != ["lt"] or verdict.shape:
        return False
    index = body.invars[equation.params["body_nconsts"]]
    return list(test.eqns[0].invars) == [test.invars[1], test.invars[0]] and any(
        x.primitive.name == "add"
        and x.outvars[0] is body.outvars[0]
        and x.invars[0] is index
        and getattr(x.invars[1], "val", None) == 1
        for x in body.eqns
    )
