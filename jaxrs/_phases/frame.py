"""The space in which curves are followed: some parameters as axes, and the others fixed."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from jaxrs._phases.probe import FLAT, Probe, Reading
from jaxrs._problem.declarations import Parameter, bounds, in_domain
from jaxrs._problem.formulas import evaluate

DRAWN = 40
"""Steps across a range that make a smooth drawing."""

_NUDGE = 1e-7


class Axis(NamedTuple):
    """A parameter's range. Its coordinate, arcsinh(value/scale), measures relative changes."""

    name: str
    low: float
    high: float
    scale: float
    domain: Parameter
    steps: int = DRAWN  # Across the range, at least.

    @classmethod
    def over(cls, name: str, low: float, high: float, domain: Parameter) -> "Axis":
        """An axis with the scale that suits its range."""
        scale = min(abs(low), abs(high)) if low * high > 0 else min(high - low, 1)
        return cls(name, low, high, scale, domain)

    def coordinate(self, value: float) -> float:
        return math.asinh(value / self.scale)

    def value(self, coordinate: float) -> float:
        """The inverse of `coordinate`, exact at the ends and never outside the domain."""
        value = self.scale * math.sinh(min(max(coordinate, -700), 700))
        for end in (self.low, self.high):
            if abs(value - end) <= 1e-15 * abs(end):
                return end
        return min(max(value, self.domain.lower), self.domain.upper)

    def slope(self, coordinate: float) -> float:
        """d value / d coordinate"""
        return math.hypot(self.scale, self.value(coordinate))

    @property
    def ends(self) -> tuple[float, float]:
        """The coordinates of the range."""
        return self.coordinate(self.low), self.coordinate(self.high)

    def window(self, margin: float) -> tuple[float, float]:
        """The ends with a margin, which stops halfway to the domain's edge. At 0 it is a hair."""
        edges = self.coordinate(self.domain.lower), self.coordinate(self.domain.upper)
        low, high = self.ends
        return (
            low - min(margin, (low - edges[0]) / 2, margin if low else 1e-6),
            high + min(margin, (edges[1] - high) / 2, margin if high else 1e-6),
        )

    def stride(self, coordinate: float) -> float:
        """The longest step. It grows outside the range."""
        low, high = self.ends
        fine = min(high - low, (self.high - self.low) / self.slope(coordinate)) / self.steps
        return min(fine, 0.25) + max(low - coordinate, coordinate - high, 0)

    def whole(self) -> "Axis":
        """The same coordinate over the parameter's whole domain, as far as numbers are sane."""
        edges = np.clip([self.domain.lower, self.domain.upper], -1e12, 1e12)
        inward = np.where(in_domain(self.domain, edges), 0, 1e-9 * self.scale) * [1, -1]
        low, high = (edges + inward).tolist()
        return self._replace(low=low, high=high)


class Face(NamedTuple):
    """Which unknowns of a state move, and which of their equations hold."""

    base: np.ndarray  # A position, for the coordinates that do not move.
    held: np.ndarray  # −1 or +1 at the lower or the upper wall.
    free: np.ndarray
    equations: np.ndarray
    boundary: int | None = None  # Or else, a boundary state.

    @classmethod
    def of_boundary(cls, index: int) -> "Face":
        none = np.zeros(0, bool)
        return cls(np.zeros(0), np.zeros(0), none, none, index)

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for faces whose curves can coincide."""
        return self.boundary, tuple(self.held), tuple(self.free)

    @property
    def flat(self) -> np.ndarray:
        """The unknowns that the free energy does not depend on."""
        return (self.held == 0) & ~self.free & ~self.equations

    @property
    def receding(self) -> np.ndarray:
        """The unknowns that are stopped on their way to infinity, as on a line of capacities."""
        return (self.held == 0) & ~self.free & self.equations

    def position(self, coordinates: np.ndarray) -> np.ndarray:
        """All coordinates, given a vector that begins with the free ones."""
        position = self.base.copy()
        position[self.free] = coordinates[: self.free.sum()]
        return position

    def holding(self, position: np.ndarray, unknown: int, side: float) -> "Face":
        """This face with an unknown held at a wall or, for side 0, set free."""
        held, free = self.held.copy(), self.free.copy()
        held[unknown], free[unknown] = side, side == 0
        return Face(position, held, free, free)


@dataclasses.dataclass(frozen=True)
class Frame:
    """A probe, the axes, and the values of all other parameters."""

    probe: Probe
    params: dict[str, Any]
    axes: tuple[Axis, ...]

    def values(self, place: np.ndarray) -> dict[str, Any]:
        """Every parameter, at these coordinates of the axes."""
        return self.params | {x.name: x.value(u) for x, u in zip(self.axes, place, strict=True)}

    def describe(self, place: np.ndarray) -> str:
        """A place, for messages."""
        values = self.values(place)
        return ", ".join(f"{axis.name} = {values[axis.name]:.8g}" for axis in self.axes)

    def shares(self, place: np.ndarray) -> np.ndarray:
        """Coordinates as fractions of the ranges."""
        low, high = np.transpose([axis.ends for axis in self.axes])
        return (place - low) / (high - low)

    def along(self, axis: Axis, place: np.ndarray) -> "Frame":
        """The slice through a place."""
        return Frame(self.probe, self.values(place), (axis,))

    def read(self, face: Face, position: np.ndarray, place: np.ndarray, level: int) -> Reading:
        if face.boundary is not None:
            return self.probe.boundary(face.boundary, self.values(place))
        return self.probe.read(position, face.held + FLAT * face.flat, self.values(place), level)

    def slopes(
        self, face: Face, position: np.ndarray, place: np.ndarray, level: int, reading: Reading
    ) -> np.ndarray:
        """The forces' derivatives in the axes' coordinates; differences for one not compiled."""
        columns = []
        for k, axis in enumerate(self.axes):
            if axis.name in self.probe.names:
                column = reading.jacobian[:, len(position) + self.probe.names.index(axis.name)]
                columns.append(column * axis.slope(place[k]))
            else:
                nudge = self.nudges(place)[k]
                moved = self.read(face, position, place + nudge * np.eye(len(place))[k], level)
                columns.append((moved.force - reading.force) / nudge)
        return np.array(columns).T

    def nudges(self, place: np.ndarray) -> np.ndarray:
        """Steps for differences: away from the nearer edge of each domain, and short beside it."""
        edges = [[x.coordinate(x.domain.lower), x.coordinate(x.domain.upper)] for x in self.axes]
        below, above = np.abs(np.transpose(edges) - place)
        left = np.minimum(below, above)
        size = np.where(left > 1e-12, np.clip(1e-3 * left, 1e-11, _NUDGE), _NUDGE)
        return np.where(below <= above, size, -size)

    def output(self, reading: Reading, name: str) -> Any:
        """One output of a reading."""
        return reading.outputs[self.probe.columns[name]]

    def unit(self, name: str) -> float:
        """The scale of an order parameter: the width of its interval, or else its unit."""
        landscape = self.probe.landscape
        lower, upper = bounds(landscape.model.order[name])
        if lower is None or upper is None or landscape.bounded_by(name):
            return landscape.model.units.get(name, 1.0)
        return float(np.max(evaluate(upper, self.params) - evaluate(lower, self.params)))

    def potential(self, reading: Reading) -> float:
        """The free energy that is extremised."""
        return float(self.output(reading, self.probe.landscape.model.potential))
