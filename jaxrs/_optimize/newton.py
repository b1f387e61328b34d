"""Newton's method on the objective, which sharpens an optimum and says what kind it is."""

import numpy as np

from jaxrs._optimize import hessian, tails
from jaxrs._optimize.iterates import FARTHEST, Iterates, Problem
from jaxrs._optimize.line_search import UNSTOPPED, search_line
from jaxrs._optimize.valleys import Valleys
from jaxrs._problem.status import Status

_MOST_STEPS = 150
_MOST_IDLE_STEPS = 30  # In a row, with no slope that could lower the objective beyond its rounding.
_FAINT = 1e-5  # A slope this small, as a share of the objective, may be a tail or mere rounding.
_IN_A_BOWL = 0.1  # Unless its coordinate's own Newton step is shorter than this. In a tail it is 1.
_NEAR = 0.05  # A descent that ran out of steps is finished only if Newton's steps are this short.


def finish(
    problem: Problem,
    iterates: Iterates,
    rows: np.ndarray,
    free: np.ndarray,
    unfinished: np.ndarray | bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise some rows over their `free` coordinates.

    An `unfinished` row has used up the steps that its caller allowed, so it is given up unless it
    is near its optimum already.

    Returns:
        The status of each row, which leaves its held coordinates out of account, and whether an
        obstacle stopped it.
    """
    newton = _Newton(problem, iterates)
    newton.free[rows], newton.longest[rows] = free, np.where(unfinished, _NEAR, np.inf)
    for _ in range(_MOST_STEPS):
        if len(going := rows[newton.status[rows] == UNSTOPPED]):
            newton.step(going)
    status = newton.status[rows]
    return np.where(status == UNSTOPPED, Status.NOT_CONVERGED, status), newton.stopped[rows]


class _Newton:
    """The state of the iteration. Its arrays run over all the rows of the batch."""

    def __init__(self, problem: Problem, iterates: Iterates) -> None:
        self._problem, self._iterates, count = problem, iterates, len(iterates.rows)
        self._valleys, self._idle_steps = Valleys(problem, iterates), np.zeros(count)
        self.free, self.longest = np.zeros_like(iterates.held), np.zeros(count)
        self.status, self.stopped = np.full(count, UNSTOPPED), np.zeros(count, bool)

    def step(self, rows: np.ndarray) -> None:
        """Take one step in each of some rows, and give a status to those that end."""
        problem, iterates, free = self._problem, self._iterates, self.free[rows]
        before, was_held = iterates.best.take(rows), iterates.held[rows]
        matrix, rough = hessian.differenced(problem, rows, before, free & ~was_held)
        curvature, scale = np.abs(np.diagonal(matrix, 0, 1, 2)), iterates.scale(rows)[:, None]
        slope = np.abs(before.gradient) / scale
        in_a_bowl = ~rough & (np.abs(before.gradient) < _IN_A_BOWL * curvature)
        in_a_bowl &= curvature > problem.noise * scale
        faint = ~((slope > _FAINT) | in_a_bowl) | was_held | (np.abs(before.position) >= FARTHEST)
        tails.scan(problem, iterates, rows, faint & free)

        # The Hessian says nothing of what the scan has moved or released, so that waits for a step.
        here, held = iterates.best.take(rows), iterates.held[rows]
        changed = (here.position != before.position) | (was_held & ~held)
        moving = free & ~held & ~changed
        step = hessian.newton_step(matrix, here.gradient, moving, problem.tolerance)
        length = np.abs(step.change).max(axis=1)
        short = ~changed.any(axis=1) & (length <= problem.tolerance)
        too_far = length > self.longest[rows]
        self.status[rows[too_far]] = Status.NOT_CONVERGED

        at_an_edge = self._take_last_step(rows, step.change, short & (length > 0))
        arrived = short & ~at_an_edge
        self.status[rows[arrived]] = Status.OK
        if (k := arrived & step.is_flat).any():
            steepest_wall = (curvature * moving).max(axis=1)
            self.status[rows[k]] = self._valleys.follow(rows[k], step.downhill[k], steepest_wall[k])
        if (k := at_an_edge | ((length > problem.tolerance) & ~too_far)).any():
            self._search(rows[k], step.change[k], exact=short[k])

        idle = (slope * moving < 100 * problem.noise).all(axis=1)
        self._idle_steps[rows] = (self._idle_steps[rows] + 1) * idle
        adrift = (self.status[rows] == UNSTOPPED) & (self._idle_steps[rows] >= _MOST_IDLE_STEPS)
        self.status[rows[adrift]] = Status.NOT_UNIQUE

    def _take_last_step(self, rows: np.ndarray, step: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Take the steps that are within the tolerance. Returns which of them leave the domain."""
        left = np.zeros(len(rows), bool)
        if len(rows := rows[which]):
            last = self._problem.at(rows, self._iterates.best.position[rows] + step[which])
            self._iterates.move(rows[last.usable], last.take(last.usable))
            left[which] = last.status == Status.OUT_OF_DOMAIN
        return left

    def _search(self, rows: np.ndarray, step: np.ndarray, exact: np.ndarray) -> None:
        """Search along each step, and end the rows that meet an obstacle."""
        new, obstacle = search_line(
            self._problem, rows, self._iterates.best.take(rows), step, exact
        )
        self._iterates.move(rows, new)
        # A kink with hardly any slope beside it is only rounding.
        steep = np.abs(new.slope(step)) > _FAINT * np.abs(step).max(axis=1) * np.abs(new.value)
        hit = (obstacle != UNSTOPPED) & (steep | (obstacle != Status.OK))
        self.status[rows[hit]], self.stopped[rows[hit]] = obstacle[hit], True
