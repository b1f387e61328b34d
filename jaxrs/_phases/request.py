"""Reading the arguments of `trace` and `phase_diagram`."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxrs._numerics.staging import is_traced, numbers_of
from jaxrs._phases.branches import critical
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.evaluator import Evaluator
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.memory import Memory
from jaxrs._phases.units import in_its_units
from jaxrs._problem import arguments
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._solve.solver import solver_for
from jaxrs._solve.tolerances import ACCURACY, agreement_for


class Request(NamedTuple):
    """A frame of plain numbers, and those of its parameters that a caller is differentiating."""

    model: Definition
    frame: Frame
    options: Options
    traced: dict[str, Any]

    @property
    def outputs(self) -> Sequence[str]:
        return self.options.outputs or self.model.outputs

    @property
    def kinds(self) -> list[str]:
        """The kinds of critical point that are sought unasked."""
        named = {"entropy": critical.ZERO_ENTROPY, "replicon": "replicon"}
        return [*critical.STRUCTURAL, *(named[x] for x in named if x in self._scalars())]

    def check_kind(self, kind: str) -> None:
        """Raise unless this names a kind of critical point or a scalar output."""
        allowed = list(dict.fromkeys([*self.kinds, *self._scalars()]))
        if kind not in allowed:
            needs = {critical.ZERO_ENTROPY: "entropy", "replicon": "replicon"}.get(kind)
            why = f"it needs the output {needs!r}" if needs else suggest(kind, allowed)
            raise ValueError(f"{self.model.name} has no critical points {kind!r}: {why}")

    def _scalars(self) -> list[str]:
        return [name for name in self.outputs if not self.frame.landscape.shapes[name]]


def read(
    call: str,
    count: int,
    asked: Model,
    params: Mapping[str, Any] | None,
    options: Options | None,
    named: dict[str, Any],
) -> Request:
    """Check a call in which `count` parameters are ranges."""
    model = arguments.posed(asked, params, named)
    given = arguments.gather(model, params, named)
    options = arguments.checked_options(model, options, None)
    if options.state:
        raise ValueError(f"{call} finds every state, so Options(state=...) has no meaning for it")
    values, axes = {}, []
    traced: dict[str, Any] = {}
    for name, value in given.items():
        array = arguments.as_real(name, value)
        values[name] = numbers = _numbers(call, array)
        arguments.check_domain(model, name, numbers)
        if not model.parameters[name].rank and numbers.shape == (2,):
            axes.append(axis_over(model, name, numbers))
            values[name] = np.asarray(axes[-1].low)
            continue
        advice = f"{call} takes a range as (start, stop), and chooses its own steps"
        arguments.check_rank(model, name, numbers.shape, advice)
        traced |= {name: array} if is_traced(array) else {}
    if len(axes) != count:
        found = ", ".join(axis.name for axis in axes) or "none"
        wanted = "one range" if count == 1 else "two ranges"
        other = {1: ": use trace", 2: ": use phase_diagram"}.get(len(axes), "")
        raise ValueError(f"{call} needs {wanted}, as name=(start, stop), and has {found}{other}")
    for corner in itertools.product(*((axis.low, axis.high) for axis in axes)):
        ends = {axis.name: np.asarray(end) for axis, end in zip(axes, corner, strict=True)}
        arguments.check_together(model, values | ends)
    shapes = {name: value.shape for name, value in values.items()}
    solver = solver_for(model, shapes, Options(outputs=options.outputs))
    if (scaled := in_its_units(solver, values, axes)) is not solver.landscape.model:
        solver = solver_for(scaled, shapes, Options(outputs=options.outputs))
    tasks, varied = solver.tasks, tuple(sorted(axis.name for axis in axes))
    evaluator = model.kept.get((Evaluator, tasks, varied), lambda: Evaluator(tasks, varied))
    looseness = max(agreement_for(options.tolerance) / ACCURACY, 1)
    inner = evaluator.landscape.model.inner
    memory = Memory(evaluator, inner.name) if inner else None
    frame = Frame(evaluator, values, tuple(axes), looseness, memory)
    return Request(model, frame, options, traced)


def axis_over(model: Definition, name: str, values: np.ndarray) -> Axis:
    """The axis that covers some values."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-6 * max(abs(low), abs(high)):
        raise ValueError(f"the range of {name} is too narrow: its ends are {low} and {high}")
    return Axis.over(name, low, high, model.parameters[name])


def warn_of(lost: Sequence[str]) -> None:
    """Tell the caller of the function that calls this one."""
    if lost:
        more = f" (and {len(lost) - 1} more, in `.lost`)" if len(lost) > 1 else ""
        warnings.warn(f"{lost[0]}{more}", RuntimeWarning, stacklevel=3)


def _numbers(call: str, array: Any) -> np.ndarray:
    if (plain := numbers_of(array)) is None:
        raise TypeError(f"{call} cannot run under jit or vmap, as what it finds varies in number")
    return plain
