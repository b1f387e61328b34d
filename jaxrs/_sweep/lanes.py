"""Gathering lanes into batches. Those that are unfinished after a step are gathered anew, so that
no lane waits for a slower one."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrs._numerics import compiler, rules
from jaxrs._solve.candidate import PENDING, REPEATED, Candidate
from jaxrs._solve.solver import Solver
from jaxrs._sweep.batches import stop_if_halted
from jaxrs._sweep.grid import Grid, batch_axes
from jaxrs._sweep.kernels import Kernels, Survey, Task, kernels_for


class Machine:
    """The kernels of a solver, run at the points of a grid on each local device in turn.

    Attributes:
        batch: The lanes that are computed together.
        call: Those that are handed over together.
    """

    def __init__(self, solver: Solver, grid: Grid, batch: int, batches: int) -> None:
        axes = batch_axes(grid.fields), batch_axes(grid.inits) if grid.inits else None
        self.kernels: Kernels = kernels_for(solver, *axes)
        self.grid, self.batch, self.call = grid, batch, batch * batches
        self._devices = itertools.cycle(jax.local_devices())

    def compile(self) -> int:
        """Compile every kernel before the threads begin, and return the number of starts."""
        first = np.zeros(1, int)
        self.survey(first)
        self.run(self.kernels.blank[None].copy(), first, first, Task.SCORE)
        count = int(self.starts(first).shape[1])
        compiler.release_memory()
        return count

    def survey(self, points: np.ndarray) -> Survey:
        """What the parameters of some points say."""
        return self._at(self.kernels.survey, points, self.call)  # type: ignore[no-any-return]

    def starts(self, points: np.ndarray) -> np.ndarray:
        """The positions at which the search of each point begins."""
        return self._at(self.kernels.starts, points, self.batch)  # type: ignore[no-any-return]

    def run(self, rows: np.ndarray, points: np.ndarray, chosen: np.ndarray, task: Task) -> None:
        """Do a task on the chosen rows, in place. `points` says where each row belongs."""
        if not len(chosen):
            return
        used = rows[chosen, self.kernels.columns.rule].astype(np.int8)
        groups = {rule: chosen[used == rule] for rule in np.flatnonzero(np.bincount(used))}
        # A batch that is not full repeats its last lane.
        filled = [np.append(x, x[-1:].repeat(-len(x) % self.batch)) for x in groups.values()]
        rule_of_batch = np.repeat([*groups], [len(x) // self.batch for x in filled])
        order = np.concatenate(filled)
        params = self.grid.batches(self.grid.fields, points[_padded(order, self.call)], self.call)
        for first, own in zip(range(0, len(order), self.call), params, strict=True):
            lanes = order[first : first + self.call]
            count = len(lanes) // self.batch
            plan = np.full((self.call // self.batch, 2), int(task))
            plan[:count, 0] = rule_of_batch[first // self.batch :][:count]
            given = np.empty((self.call, rows.shape[1]))
            rows.take(lanes, axis=0, out=given[: len(lanes)], mode="clip")
            done = self._called(self.kernels.work, given, own, plan, np.asarray(count))
            rows[lanes] = np.asarray(done)[: len(lanes)]

    def _at(self, kernel: Callable[..., Any], points: np.ndarray, size: int) -> Any:
        grid, padded = self.grid, _padded(points, size)
        inits = grid.batches(grid.inits, padded, size) if grid.inits else itertools.repeat(None)
        given = zip(grid.batches(grid.fields, padded, size), inits, strict=False)
        parts = [self._called(kernel, np.empty((size, 0)), *arguments) for arguments in given]
        return jax.tree.map(lambda *x: np.concatenate(x)[: len(points)], *parts)

    def _called(self, kernel: Callable[..., Any], *arguments: Any) -> Any:
        stop_if_halted()
        if jax.local_device_count() > 1:
            arguments = jax.device_put(arguments, next(self._devices))
        return kernel(*arguments)


class Lanes:
    """Some candidates, each at one of the `points`.

    One more row follows theirs, which is never tried. It fills the gaps in a table of them.
    """

    def __init__(self, machine: Machine, points: np.ndarray) -> None:
        self._machine, self.points, self.columns = machine, points, machine.kernels.columns
        self.rows = np.empty((len(points) + 1, len(machine.kernels.blank)))
        self.rows[-1] = machine.kernels.blank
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
        blank, columns = self._machine.kernels.blank.copy(), self.columns
        blank[[columns.guessed, columns.rounds]] = guessed
        self.rows[chosen] = blank
        self.rows[chosen, columns.rule] = levels
        for field in (columns.start, columns.walk.origin, columns.position):
            self.rows[chosen, field[0] : field[-1] + 1] = starts

    def __getitem__(self, chosen: Any) -> Candidate:
        """Some candidates, with the axes of their indices.

        The first axis is contiguous in memory, since NumPy is slow along the short ones.
        """
        return self._machine.kernels.unpacked(np.asfortranarray(self.rows[chosen]))

    def field(self, columns: Any) -> np.ndarray:
        """A view of one field of every row, as floats."""
        return self.rows[:, slice(columns[0], columns[-1] + 1) if columns.ndim else int(columns)]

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
            self.walk(chosen)
            self.run(chosen, Task.CONFIRM)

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


def _padded(indices: np.ndarray, size: int) -> np.ndarray:
    return np.append(indices, indices[-1:].repeat(-len(indices) % size))
