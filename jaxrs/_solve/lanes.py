"""Candidates as the rows of a table, which the host leads through a machine's kernels."""

from typing import Any

import numpy as np

from jaxrs._numerics import rules
from jaxrs._solve import starts, verify
from jaxrs._solve.candidate import LASTING, PENDING, REPEATED, Candidate
from jaxrs._solve.machine import Machine
from jaxrs._solve.tasks import Task, span


class Lanes:
    """Some candidates, each at one of the `points`.

    One more row follows theirs, which is never tried. It fills the gaps in a table of them.
    """

    def __init__(self, machine: Machine, points: np.ndarray) -> None:
        self._machine, self.points, self.columns = machine, points, machine.tasks.columns
        self.rows = np.empty((len(points) + 1, len(machine.tasks.blank)))
        self.rows[-1] = machine.tasks.blank
        self.rows[-1, self.columns.status] = REPEATED

    @classmethod
    def from_guesses(
        cls, machine: Machine, points: np.ndarray, positions: np.ndarray, levels: np.ndarray
    ) -> "Lanes":
        """Lanes that count as located."""
        lanes = cls(machine, points)
        lanes.begin(slice(-1), positions, levels, guessed=True)
        return lanes

    def begin(self, chosen: Any, starts: np.ndarray, levels: Any, guessed: bool = False) -> None:
        """Put some lanes at their starts."""
        blank, columns = self._machine.tasks.blank.copy(), self.columns
        blank[[columns.guessed, columns.rounds]] = guessed
        self.rows[chosen] = blank
        self.rows[chosen, columns.rule] = levels
        for field in (columns.start, columns.walk.origin, columns.position):
            self.rows[chosen, span(field)] = starts

    def begin_again(self, chosen: np.ndarray, starts: np.ndarray, levels: Any) -> None:
        """The same, for lanes that keep what lasts of a candidate."""
        lasting = np.hstack([getattr(self.columns, name) for name in LASTING])
        kept = self.rows[chosen[:, None], lasting]
        self.begin(chosen, starts, levels)
        self.rows[chosen[:, None], lasting] = kept

    def add(self, points: np.ndarray) -> np.ndarray:
        """Make room for more lanes at these points, and return their numbers."""
        before = len(self.points)
        self.points = np.append(self.points, points)
        self.rows = np.vstack([self.rows, np.tile(self.rows[-1], (len(points), 1))])
        return np.arange(before, len(self.points))

    def __getitem__(self, chosen: Any) -> Candidate:
        """Some candidates, with the axes of their indices.

        The first axis is contiguous in memory, since NumPy is slow along the short ones.
        """
        return self._machine.tasks.unpacked(np.asfortranarray(self.rows[chosen]))

    def field(self, columns: Any) -> np.ndarray:
        """A view of one field of every row, as floats."""
        return self.rows[:, span(columns)]

    def positions(self, chosen: Any) -> np.ndarray:
        """Where some lanes are, in a form that varies smoothly from one point to the next."""
        own, shift = self.field(self.columns.position), self.field(self.columns.root.to_wall)
        return own[chosen] + shift[chosen]

    def walk(self, chosen: np.ndarray) -> None:
        """Take Newton steps until each of the chosen has ended its walk."""
        while len(chosen := chosen[self.rows[chosen, self.columns.walk.going] != 0]):
            self.run(chosen, Task.STEP)

    def finish(self, chosen: np.ndarray) -> None:
        """Take guessed lanes through all their rounds, to a verdict."""
        machine, columns = self._machine, self.columns
        if not (machine.walks or machine.chart.landscape.depth):
            # Good guesses may then need only one round, so they get batches of their own.
            start, end = (self.field(x)[chosen] for x in (columns.start, columns.position))
            self.run(chosen[verify.has_stayed(machine.ladder, start, end)], Task.CONCLUDE)
        while len(chosen := chosen[self.rows[chosen, self.columns.status] == PENDING]):
            self.end_round(chosen, Task.CONFIRM)

    def end_round(self, chosen: np.ndarray, task: Task) -> None:
        """Walk, and then conclude or confirm."""
        if not self._machine.walks:
            self.walk(chosen)
        self.run(chosen, task)

    def run(self, chosen: np.ndarray, task: Task) -> None:
        """Do one task."""
        self._machine.run(self.rows, self.points, chosen, task)

    def table(self, points: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The chosen lanes at each of some sorted points, as a row that is filled up with −1."""
        chosen = chosen[np.argsort(self.points[chosen], kind="stable")]
        first, last = (np.searchsorted(self.points[chosen], points, x) for x in ("left", "right"))
        places = first[:, None] + np.arange(max((last - first).max(initial=0), 1))
        return np.append(chosen, -1)[np.where(places < last[:, None], places, -1)]

    @property
    def levels(self) -> np.ndarray:
        """Of each lane's rule."""
        return self.field(self.columns.rule).astype(np.int8) % rules.TWIN


def own_starts(machine: Machine, points: np.ndarray) -> np.ndarray:
    """The values of the model's own starts, as [point, start, value]."""
    rows, chart = machine.apply(machine.tasks.own_starts, points), machine.chart
    return rows.reshape(len(points), len(chart.landscape.model.starts), chart.points.size)


def placed(
    machine: Machine,
    points: np.ndarray,
    values: np.ndarray,
    defaults: np.ndarray,
    complete: bool = False,
    guessed: bool = False,
) -> np.ndarray:
    """A position at each point for each row of default coordinates. The first few have `values`."""
    count, size = defaults.shape[-2:]
    both = starts.filled(values, count), np.broadcast_to(defaults, (len(points), count, size))
    rows = np.concatenate(both, axis=-1).reshape(len(points) * count, -1)
    return machine.place(points.repeat(count), rows, complete, guessed).reshape(
        len(points), count, -1
    )
