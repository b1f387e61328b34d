"""Where each of many minimisations stands, and the line search that moves them.

From here on all is NumPy. A row is one minimisation, and each function takes the rows to work on.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxrs._problem.status import Status

FARTHEST = 100.0
"""A coordinate is at infinity here."""

LONGEST_STEP = 3.0

_RIPPLE = 1e-9  # What a change of quadrature rule may add to a value, relatively.
_NARROWEST = 1e-13
_JUMP = 1e-4  # A change of an order parameter across that width.


class Sample(NamedTuple):
    """The objective at some positions."""

    position: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    status: np.ndarray
    order: np.ndarray  # The order parameters that tell states apart.
    outputs: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        finite = np.isfinite(self.value) & np.isfinite(self.gradient).all(axis=1)
        return (self.status == Status.OK) & finite

    def take(self, which: np.ndarray) -> "Sample":
        return Sample(*(field[which] for field in self))

    def put(self, which: np.ndarray, new: "Sample") -> None:
        for field, values in zip(self, new, strict=True):
            field[which] = values


class Terrain(NamedTuple):
    """A function of rows and positions, and how finely it can be probed."""

    sample: Callable[[np.ndarray, np.ndarray], Sample]
    noise: float = 1e-14  # Of a gradient, relative to the value.
    difference: float = 1e-4  # The step of finite differences.
    tolerance: float = 1e-7  # The length of the last Newton step.

    def at(self, rows: np.ndarray, positions: np.ndarray) -> Sample:
        return self.sample(rows, np.clip(positions, -FARTHEST, FARTHEST))


class Walk:
    """The best point of each row, and every step that it has taken.

    Attributes:
        size: The magnitude of the objective where each began.
        trail: The rows, positions and values of each move.
    """

    def __init__(self, start: Sample) -> None:
        self.now = start.take(np.arange(len(start.value)))
        self.size = np.abs(start.value)
        self.trail = [(np.arange(len(start.value)), start.position, start.value)]

    def note(self, rows: np.ndarray, sample: Sample) -> None:
        self.trail.append((rows, sample.position, sample.value))

    def move(self, rows: np.ndarray, sample: Sample) -> None:
        self.now.put(rows, sample)
        self.note(rows, sample)


def no_worse(new: Sample, old: Sample) -> np.ndarray:
    """Which new points are usable, and no higher than the old but for ripples."""
    return new.usable & (new.value <= old.value + _RIPPLE * np.abs(old.value))


def search_line(
    terrain: Terrain, rows: np.ndarray, start: Sample, step: np.ndarray, exact: np.ndarray
) -> tuple[Sample, np.ndarray]:
    """Take a step downhill, or by bisection as much of it as halves the slope.

    Rows that are `exact` go on to the lowest point. Returns where each row ended, and what stopped
    it dead: `AT_JUMP`, `AT_BOUND`, `BLOCKED`, `OK` for a kink or an exact minimum, or else
    `NOT_COMPUTED`.
    """
    now, going = start.take(np.arange(len(rows))), np.arange(len(rows))
    enough = np.abs((start.gradient * step).sum(axis=1)) * np.where(exact, 0, 0.5)
    ahead, share = step.copy(), 1.0  # `ahead` leads to the nearest point known to be too far.
    verdict = np.full(len(rows), Status.NOT_COMPUTED)
    while len(going):
        here = now.take(going)
        last = (np.abs(ahead[going]).max(axis=1) < _NARROWEST) & (share < 1)
        tried = ahead[going] * np.where(last, 1, share)[:, None]
        trial = terrain.at(rows[going], here.position + tried)
        slope = (trial.gradient * step[going]).sum(axis=1)
        taken = no_worse(trial, here) & (slope <= enough[going])
        now.put(going[taken], trial.take(taken))
        verdict[going[last]] = _obstacle(here, trial, taken & ~exact[going])[last]
        ahead[going] = tried
        done = taken & ((share == 1) | (slope > -enough[going]))
        going, share = going[~(done | last)], 0.5
    return now, verdict


def _obstacle(here: Sample, beyond: Sample, passed: np.ndarray) -> np.ndarray:
    same = np.isclose(here.order, beyond.order, _JUMP, _JUMP, equal_nan=True).all(axis=1)
    same &= np.isclose(here.value, beyond.value, _JUMP, _RIPPLE)
    causes = {
        Status.NOT_COMPUTED: passed,
        Status.AT_BOUND: beyond.status == Status.OUT_OF_DOMAIN,
        Status.BLOCKED: ~beyond.usable,
        Status.AT_JUMP: ~same,
    }
    return np.select(list(causes.values()), list(causes), Status.OK)
