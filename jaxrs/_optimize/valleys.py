"""A direction too flat for the Hessian to resolve, as when several parameters vanish together.

The floor of such a valley is followed in strides, by the sign of its slope alone.
"""

import numpy as np

from jaxrs._optimize.plateaus import Holds
from jaxrs._optimize.walk import Terrain, Walk, no_worse
from jaxrs._problem.status import Status

_STRIDE = 2.0
_INVOLVED = 0.3  # The part of a stride that shows a coordinate to be on its way to a limit.
_STIFFEST = 1e6  # Walls this steep beside the objective hide the slope of the floor.


class Valleys:
    """The last stride of each row, and the length of its next."""

    def __init__(self, terrain: Terrain, walk: Walk, holds: Holds) -> None:
        self._terrain, self._walk, self._holds = terrain, walk, holds
        self._heading = np.zeros_like(walk.now.position)
        self._stride = np.full(len(walk.size), _STRIDE)

    def follow(self, rows: np.ndarray, downhill: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """Take a stride in rows that are on the floor. The status is `NOT_COMPUTED` if one did.

        A slope that dies away without ever turning leads to a limit, which goes into the holds.
        """
        terrain, walk = self._terrain, self._walk
        here = walk.now.take(rows)
        slope = -(here.gradient * downhill).sum(axis=1)
        level = ~(slope > 100 * terrain.noise * (np.abs(here.value) + stiffness))
        heading = self._heading[rows]
        limit = level & heading.any(axis=1) & (self._stride[rows] == _STRIDE)
        self._holds.side[rows[limit]] += (np.sign(heading) * (abs(heading) > _INVOLVED))[limit]

        self._stride[rows] /= np.where((heading * downhill).sum(axis=1) < 0, 2, 1)
        going = ~level & (self._stride[rows] > terrain.tolerance)
        if len(moving := rows[going]):
            step = self._stride[moving, None] * downhill[going]
            trial = terrain.at(moving, here.position[going] + step)
            taken = no_worse(trial, here.take(going))
            walk.move(moving[taken], trial.take(taken))
            self._heading[moving] = downhill[going]
            self._stride[moving[~taken]] /= 2
        hidden = stiffness > _STIFFEST * np.maximum(np.abs(here.value), walk.size[rows])
        verdicts = [Status.NOT_COMPUTED, Status.OK, Status.NOT_CONVERGED]
        return np.select([going, limit, ~level | hidden], verdicts, Status.NOT_UNIQUE)
