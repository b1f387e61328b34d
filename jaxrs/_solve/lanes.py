"""Candidates as the rows of a table, which the host leads through a machine's kernels."""

from typing import Any

import numpy as np

from jaxrs._numerics import rules
from jaxrs._solve import locate, starts
from jaxrs._solve.candidate import DUPLICATE, PENDING, REPEATED, Candidate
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
    return rows.reshape(len(points), len(chart.landscape.model._starts), chart.points.size)


def placed(
    machine: Machine, points: np.ndarray, values: np.ndarray, defaults: np.ndarray, complete: bool
) -> np.ndarray:
    """A position at each point for each row of default coordinates. The first few have `values`."""
    values = starts.filled(values, len(defaults)).reshape(len(points) * len(defaults), -1)
    rows = np.hstack([values, np.tile(defaults, (len(points), 1))])
    positions = machine.place(points.repeat(len(defaults)), rows, complete)
    return positions.reshape(len(points), len(defaults), -1)


def search(
    machine: Machine, points: np.ndarray, positions: np.ndarray, admission: np.ndarray
) -> tuple[Lanes, np.ndarray]:
    """Follow every start to a verdict, in the waves of `locate`.

    Returns the lanes, and a table with a row of them for each point.
    """
    lanes = Lanes(machine, points.repeat(positions.shape[1]))
    table, columns = np.arange(len(lanes.points)).reshape(positions.shape[:2]), lanes.columns
    lanes.begin(slice(-1), positions.reshape(table.size, -1), machine.ladder.first)
    status, steps = lanes.field(columns.status), lanes.field(columns.steps)
    status[table] = locate.first_status(positions, admission)
    while len(open_ := table[(status[table] == PENDING).any(axis=1)]):
        wave, level = locate.next_wave(status[open_], lanes.levels[open_])
        # A candidate that is alone can meet no other, and need not stop after each round.
        if machine.walks and (status[open_] >= 0).sum() == len(open_):
            lanes.run(open_[wave], Task.FINISH)
            break
        lanes.end_round(open_[wave], Task.CONCLUDE)
        met, restart = locate.merge(machine.chart, machine.ladder, lanes[open_], wave, level)
        status[open_[met]] = DUPLICATE
        if len(again := open_[restart]):
            taken, levels = steps[again], level[restart.nonzero()[0]] + 1
            lanes.begin(again, lanes.field(columns.start)[again], levels)
            steps[again] = taken
    return lanes, table
