"""The space in which curves are followed: some parameters as axes, and the others fixed."""

import dataclasses
import functools
from typing import Any

import numpy as np

from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.evaluation import FLAT, Evaluation
from jaxrs._phases.equations.evaluator import Evaluator
from jaxrs._phases.equations.memory import Memory
from jaxrs._problem.declarations import bounds
from jaxrs._problem.formulas import evaluate
from jaxrs._problem.landscape import Landscape
from jaxrs._solve.chart import Chart

_INCREMENT, _LEAST_INCREMENT = 1e-7, 1e-11  # Of a place, in a finite difference.


@dataclasses.dataclass(frozen=True)
class Frame:
    """A model, its axes, and the values of all its other parameters.

    A `place` has one coordinate for each axis.
    """

    evaluator: Evaluator
    params: dict[str, Any]
    axes: tuple[Axis, ...]
    looseness: float = 1.0  # The tolerance of the integrals, over the default.
    memory: Memory | None = None  # For a model with an `Inner` method. All its slices share it.

    @property
    def chart(self) -> Chart:
        return self.evaluator.chart

    @property
    def landscape(self) -> Landscape:
        return self.evaluator.landscape

    @property
    def corners(self) -> np.ndarray:
        """The lowest place in the ranges, and the highest."""
        return np.transpose([axis.ends for axis in self.axes])

    def values(self, place: np.ndarray) -> dict[str, Any]:
        """Every parameter's value at a place."""
        return self.params | {x.name: x.value(u) for x, u in zip(self.axes, place, strict=True)}

    def describe(self, place: np.ndarray) -> str:
        """A place, for messages."""
        values = self.values(place)
        return ", ".join(f"{axis.name} = {values[axis.name]:.8g}" for axis in self.axes)

    def distance(self, a: np.ndarray, b: np.ndarray) -> float:
        """The most that two places differ, as a share of a range."""
        return float(np.max(np.abs(a - b) / self._spans))

    def clearance(self, place: np.ndarray) -> np.ndarray:
        """How far a place is inside each range, as a share of it."""
        lowest, highest = self.corners
        return np.minimum(place - lowest, highest - place) / self._spans

    @functools.cached_property
    def _spans(self) -> np.ndarray:
        return np.ptp(self.corners, axis=0)

    def along(self, axis: Axis, place: np.ndarray) -> "Frame":
        """The slice through a place."""
        return dataclasses.replace(self, params=self.values(place), axes=(axis,))

    def evaluate(
        self, active: ActiveSet, position: np.ndarray, place: np.ndarray, level: int
    ) -> Evaluation:
        """A state, by the quadrature rule of this level."""
        if active.boundary is not None:
            return self.evaluator.of_boundary(active.boundary, self.values(place))
        return self.at_position(position, active.held + FLAT * active.flat, place, level)

    def at_position(
        self, position: np.ndarray, marks: np.ndarray, place: np.ndarray, level: int
    ) -> Evaluation:
        """See `evaluation.at_position`."""
        evaluate = self.memory.evaluate if self.memory else self.evaluator.at_position
        return evaluate(position, marks, self.values(place), level)

    def slopes(
        self,
        active: ActiveSet,
        position: np.ndarray,
        place: np.ndarray,
        level: int,
        state: Evaluation,
    ) -> np.ndarray:
        """d residual / d place, for a state that has been evaluated there.

        The third axis of a line of cusps is differenced, which saves compiling the model again.
        """
        columns, varied = [], self.evaluator.varied
        for k, axis in enumerate(self.axes):
            if axis.name in varied:
                column = state.jacobian[:, len(position) + varied.index(axis.name)]
                columns.append(column * axis.slope(place[k]))
            else:
                shift = self.increments(place) * (np.arange(len(place)) == k)
                moved = self.evaluate(active, position, place + shift, level)
                columns.append((moved.residual - state.residual) / shift[k])
        return np.array(columns).T

    def increments(self, place: np.ndarray) -> np.ndarray:
        """Steps for finite differences. The edge of a domain is often singular, so each points away
        from the nearer edge, and is a thousandth of the way there at most."""
        below, above = np.abs(np.transpose([axis.edges for axis in self.axes]) - place)
        left = np.minimum(below, above)
        on_the_edge = left <= _LEAST_INCREMENT / 10
        size = np.where(on_the_edge, _INCREMENT, np.clip(left / 1000, _LEAST_INCREMENT, _INCREMENT))
        return np.where(below <= above, size, -size)

    def output(self, state: Evaluation, name: str) -> Any:
        """One output of a state."""
        return state.outputs[self.evaluator.columns[name]]

    def potential(self, state: Evaluation) -> float:
        """The free energy that is extremised."""
        return float(self.output(state, self.landscape.model.potential))

    def unit(self, name: str) -> float:
        """The scale of an order parameter: the width of its interval, or else its unit."""
        if name in self.landscape.model.structures:
            return 1.0
        lower, upper = bounds(self.landscape.model.order[name])
        if lower is None or upper is None or self.landscape.bounded_by(name):
            return self.landscape.model.units.get(name, 1.0)
        return float(np.max(evaluate(upper, self.params) - evaluate(lower, self.params)))
