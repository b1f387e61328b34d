"""A direction too flat for the Hessian to resolve, as when several parameters vanish together.

The floor of such a valley is followed in strides, by the sign of its slope alone. A stride is
halved when the slope turns, which finds a minimum on the floor by bisection.
"""

import numpy as np

from jaxrs._optimize.iterates import Iterates, Problem
from jaxrs._optimize.line_search import UNSTOPPED
from jaxrs._problem.status import Status

_STRIDE = 2.0
_INVOLVED = 0.3  # A coordinate with this share of a stride is one of those that go to a limit.
_STEEPEST = 1e6  # Walls this much more curved than the objective is large hide the floor's slope.


class Valleys:
    """The direction of each row's last stride, and the length of its next."""

    def __init__(self, problem: Problem, iterates: Iterates) -> None:
        self._problem, self._iterates = problem, iterates
        self._heading = np.zeros_like(iterates.best.position)
        self._stride = np.full(len(iterates.rows), _STRIDE)

    def follow(self, rows: np.ndarray, downhill: np.ndarray, walls: np.ndarray) -> np.ndarray:
        """Take a stride in rows that are on a floor, between `walls` of a given curvature.

        Returns:
            `UNSTOPPED` for a row that took one. `OK` if the slope has died away without ever
            turning, so that the valley leads to a limit. `NOT_UNIQUE` if the floor is level, and
            `NOT_CONVERGED` if that cannot be told.
        """
        problem, iterates, heading = self._problem, self._iterates, self._heading[rows]
        here = iterates.best.take(rows)
        level = ~(-here.slope(downhill) > 100 * problem.noise * (np.abs(here.value) + walls))
        to_a_limit = level & heading.any(axis=1) & (self._stride[rows] == _STRIDE)
        iterates.limit[rows] += np.sign(heading) * (abs(heading) > _INVOLVED) * to_a_limit[:, None]

        self._stride[rows] /= np.where((heading * downhill).sum(axis=1) < 0, 2, 1)
        going = ~level & (self._stride[rows] > problem.tolerance)
        if len(moving := rows[going]):
            step = self._stride[moving, None] * downhill[going]
            trial = problem.at(moving, here.position[going] + step)
            taken = trial.is_no_worse(here.take(going))
            iterates.move(moving[taken], trial.take(taken))
            self._heading[moving] = downhill[going]
            self._stride[moving[~taken]] /= 2
        undecided = ~level | (walls > _STEEPEST * iterates.scale(rows))
        verdicts = [UNSTOPPED, Status.OK, Status.NOT_CONVERGED]
        return np.select([going, to_a_limit, undecided], verdicts, Status.NOT_UNIQUE)
