"""What a sweep knows of each point: its answer, and all the stable states that it has."""

import threading
from typing import Any, NamedTuple

import numpy as np

from jaxrs._problem.status import Status
from jaxrs._solve.tolerances import ACCURACY, SCORE_ROUNDING

MOST_STATES = 16
"""A point with more is too crowded to match its states with a neighbour's, and is `hard`."""


class Guesses(NamedTuple):
    """Positions from which to track a state, each at one of the `points`, with a level for it.

    A state that is known to go on smoothly must be found within its `radius` of the guess. One that
    is only offered has an infinite radius, and may lead anywhere.
    """

    points: np.ndarray
    positions: np.ndarray
    levels: np.ndarray
    radii: np.ndarray

    def only(self, chosen: np.ndarray) -> "Guesses":
        """Some of them."""
        return Guesses(*(field[chosen] for field in self))

    @staticmethod
    def joined(parts: "list[Guesses]") -> "Guesses":
        """Those of several."""
        return Guesses(*map(np.concatenate, zip(*parts, strict=True)))


class Findings:
    """Arrays over the flat indices of a grid's points. Threads write to different points.

    Attributes:
        counts: How many states are known.
        positions: Of each, as [state][unknown, point]. NaN if there are fewer.
        levels: Of the rule that each needs, as [state][point].
        searched: Whether the point has had a full search.
        hard: Whether that found what tracking cannot follow: a failure or a flat direction.
        rivals: The best score of a start that failed, which any answer must beat.
        sizes: Of the terms of the scores that a search found, to which a tie is relative.
    """

    def __init__(
        self, count: int, unknowns: int, outputs: int, agreement: float = ACCURACY
    ) -> None:
        self._agreement = max(agreement, ACCURACY)
        self.values = np.empty((outputs, count))
        self.status = np.full(count, Status.NOT_COMPUTED, np.int8)
        self.scores, self.rivals = np.full(count, np.nan), np.full(count, np.inf)
        self.sizes = np.ones(count)
        self.searched, self.hard, self.unique = np.zeros((3, count), bool)
        self.counts = np.zeros(count, np.int8)
        self.positions: list[np.ndarray] = []
        self.levels: list[np.ndarray] = []
        self._unknowns, self._growing = unknowns, threading.Lock()
        self._make_room(1)

    def answer(self, points: np.ndarray, values: np.ndarray, status: Any, scores: Any) -> None:
        """Set the outputs of some points, which are the rows of `values`."""
        self.values[:, points], self.status[points], self.scores[points] = values.T, status, scores

    def margin(self, share: float, points: Any) -> np.ndarray:
        """A difference of scores that is this share of their terms, or else is all rounding."""
        scores = np.nan_to_num(self.scores[points], posinf=0, neginf=0)
        return share * self.sizes[points] + SCORE_ROUNDING * np.abs(scores)

    def differ(self, points: Any, old: np.ndarray) -> np.ndarray:
        """Whether the points had other answers when their scores were these. A flag has NaN."""
        margin = self.margin(2 * self._agreement, points)
        return ~np.isclose(old, self.scores[points], rtol=0, atol=margin, equal_nan=True)

    def forget(self, points: np.ndarray) -> None:
        """Drop the states of some points."""
        for positions in self.positions[: self.counts[points].max(initial=0)]:
            positions[:, points] = np.nan
        self.counts[points] = 0

    def add(self, points: np.ndarray, positions: np.ndarray, levels: np.ndarray) -> None:
        """One more state at each of some different points."""
        slots = self.counts[points]
        self.hard[points[slots == MOST_STATES]] = True
        for slot in np.flatnonzero(np.bincount(slots)[:MOST_STATES]).tolist():
            self._make_room(slot + 1)
            own = slots == slot
            self.positions[slot][:, points[own]] = positions[own].T
            self.levels[slot][points[own]] = levels[own]
            self.counts[points[own]] += 1

    def states(self, sources: np.ndarray, targets: np.ndarray | None = None) -> Guesses:
        """Those of some points, as offers to the same points or to as many others."""
        slots = range(max(self.counts[sources].max(initial=0), 1))
        return Guesses.joined([self.offered(k, sources, targets) for k in slots])

    def offered(self, slot: int, sources: np.ndarray, targets: np.ndarray | None) -> Guesses:
        """The same, for one state of each point."""
        own = self.counts[sources] > slot
        sources, targets = sources[own], (sources if targets is None else targets)[own]
        positions, levels = self.positions[slot][:, sources].T, self.levels[slot][sources]
        return Guesses(targets, positions, levels, np.full(len(targets), np.inf))

    def nearest(self, points: np.ndarray, to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state of each point that is nearest to a position, as [unknown, point], and its slot.

        It is NaN where there is none.
        """
        best, slots = self.positions[0].take(points, axis=1), np.zeros(len(points), np.int8)
        counts = self.counts[points]
        for slot in range(1, counts.max(initial=0)):
            own = np.flatnonzero(counts > slot)
            other, aim = self.positions[slot].take(points[own], axis=1), to.take(own, axis=1)
            nearer = distance(other, aim) < distance(best.take(own, axis=1), aim)
            best[:, own[nearer]], slots[own[nearer]] = other[:, nearer], slot
        return best, slots

    def level(self, points: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """That of one state at each point."""
        levels = self.levels[0][points]
        for slot in range(1, slots.max(initial=0) + 1):
            levels[slots == slot] = self.levels[slot][points[slots == slot]]
        return levels

    def _make_room(self, states: int) -> None:
        with self._growing:
            while len(self.positions) < states:
                self.levels.append(np.zeros(len(self.counts), np.int8))
                self.positions.append(np.full((self._unknowns, len(self.counts)), np.nan))


def distance(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Between positions whose first axis runs over the unknowns."""
    return np.abs(left - right).sum(axis=0)
