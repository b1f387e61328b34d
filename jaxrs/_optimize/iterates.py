"""The objective as the stages see it, and where each of many minimisations stands."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxrs._problem.status import Status

FARTHEST = 100.0
"""A coordinate is at infinity here."""

LONGEST_STEP = 3.0

RIPPLE = 1e-9
"""What a change of quadrature rule may add to a value, as a share of it."""

TINY = 1e-300
"""It keeps a divisor from being 0."""


class Sample(NamedTuple):
    """The objective at some positions, with one row for each."""

    position: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    status: np.ndarray
    order: np.ndarray  # The order parameters, which tell states apart.
    outputs: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """Where the model was solved, and the value and the gradient are finite."""
        finite = np.isfinite(self.value) & np.isfinite(self.gradient).all(axis=1)
        return (self.status == Status.OK) & finite

    def slope(self, direction: np.ndarray) -> np.ndarray:
        """The derivative along each row's direction."""
        return (self.gradient * direction).sum(axis=1)

    def is_no_worse(self, old: "Sample") -> np.ndarray:
        """Which points are usable, and no higher than the old ones but for ripples."""
        return self.usable & (self.value <= old.value + RIPPLE * np.abs(old.value))

    def take(self, which: np.ndarray) -> "Sample":
        """A copy of some rows."""
        return Sample(*(field[which] for field in self))

    def put(self, which: np.ndarray, new: "Sample") -> None:
        """Overwrite some rows."""
        for field, values in zip(self, new, strict=True):
            field[which] = values


class Problem(NamedTuple):
    """A function of rows and their positions, and how finely it can be probed."""

    sample: Callable[[np.ndarray, np.ndarray], Sample]
    noise: float = 1e-14  # The rounding of a gradient, as a share of the value.
    increment: float = 1e-4  # The step of finite differences.
    tolerance: float = 1e-7  # The length of the last Newton step.

    def at(self, rows: np.ndarray, positions: np.ndarray) -> Sample:
        """The function, with no coordinate beyond `FARTHEST`."""
        return self.sample(rows, np.clip(positions, -FARTHEST, FARTHEST))


class Iterates:
    """Where each row stands, and every step that it has taken.

    Attributes:
        best: The lowest point so far.
        size: The magnitude of the objective where each began.
        held: The coordinates that Newton's method leaves alone.
        limit: −1 or +1 for a coordinate whose optimum is its limit on that side, and otherwise 0.
        history: The rows, positions and values of each step.
    """

    def __init__(self, start: Sample) -> None:
        self.rows = np.arange(len(start.value))
        self.best, self.size = start.take(self.rows), np.abs(start.value)
        self.held, self.limit = np.zeros(start.position.shape, bool), np.zeros(start.position.shape)
        self.history = [(self.rows, start.position, start.value)]

    def record(self, rows: np.ndarray, sample: Sample) -> None:
        """Add a step to the history."""
        self.history.append((rows, sample.position, sample.value))

    def move(self, rows: np.ndarray, sample: Sample) -> None:
        """Take a step."""
        self.best.put(rows, sample)
        self.record(rows, sample)

    def scale(self, rows: np.ndarray) -> np.ndarray:
        """What counts as large in the objective: its value now, or at the start if larger."""
        return np.maximum(np.abs(self.best.value[rows]), self.size[rows])
