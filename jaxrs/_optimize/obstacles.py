"""An optimum at a jump, a kink or the edge of the solvable region, in several coordinates.

Where the descent first meets such a surface is not yet the best point on it. So one coordinate,
the pivot, is kept pressed against the surface, and the others are minimised along it.
"""

import numpy as np

from jaxrs._optimize.finish import finish
from jaxrs._optimize.plateaus import Holds
from jaxrs._optimize.walk import Sample, Terrain, Walk, no_worse, search_line
from jaxrs._problem.status import Status

_NUDGE = 1e-7  # A move that must cross the surface, if the coordinate can be the pivot.
_WINDOW = 0.1  # How far to either side the surface is sought.
_DIFFERENCE = 1e-3
_CLEARANCE = 1e-8  # From a jump, so that solving again cannot land on its other side.


def slide(
    terrain: Terrain, walk: Walk, rows: np.ndarray, holds: Holds, status: np.ndarray
) -> np.ndarray:
    """Move rows that an obstacle has stopped to the best point along it. Returns their status."""
    status, free = status.copy(), ~holds.held[rows]
    pushes = np.zeros_like(walk.now.position)
    pushes[rows] = _pushes(terrain, walk.now.take(rows), rows, free)
    pivot = pushes[rows] != 0
    lost = ~pivot.any(axis=1) & (free.sum(axis=1) > 1)
    status[lost & (status != Status.BLOCKED)] = Status.NOT_CONVERGED

    if len(k := np.flatnonzero(pivot.any(axis=1) & (free.sum(axis=1) > 1))):
        surface = _surface(terrain, pushes)
        start = surface.at(rows[k], walk.now.position[rows[k]])
        outer = np.full(len(k), Status.NOT_CONVERGED)
        on = start.usable
        walk.now.put(rows[k[on]], start.take(on))
        outer[on], stopped = finish(surface, walk, rows[k[on]], holds, ~pivot[k[on]])
        cornered = stopped.any(axis=1) & ((~holds.held[rows[k[on]]]).sum(axis=1) > 2)
        outer[np.flatnonzero(on)[cornered]] = Status.NOT_CONVERGED

        walk.now.put(rows[k], terrain.at(rows[k], walk.now.position[rows[k]]))
        inner, _ = finish(terrain, walk, rows[k], holds, pivot[k])
        failed = (outer == Status.NOT_CONVERGED) & (inner != Status.BLOCKED)
        status[k] = np.where(failed | (inner == Status.OK), outer, inner)

    if len(jumps := rows[status == Status.AT_JUMP]):
        clear = terrain.at(jumps, walk.now.position[jumps] - _CLEARANCE * pushes[jumps])
        walk.now.put(jumps[clear.usable], clear.take(clear.usable))
    return status


def _pushes(terrain: Terrain, here: Sample, rows: np.ndarray, free: np.ndarray) -> np.ndarray:
    """For each row, a unit step downhill in the steepest coordinate that runs into the obstacle."""
    owner, axis = np.nonzero(free)
    old = here.take(owner)
    steps = -np.sign(old.gradient) * (axis[:, None] == np.arange(free.shape[1]))
    trial = terrain.at(rows[owner], old.position + _NUDGE * steps)
    stopped = ~no_worse(trial, old) | ((trial.gradient * steps).sum(axis=1) > 0)
    steepness = np.zeros(free.shape)
    steepness[owner, axis] = stopped * np.abs(here.gradient[owner, axis])
    chosen = steepness.argmax(axis=1)[:, None] == np.arange(free.shape[1])
    return -np.sign(here.gradient) * (chosen & (steepness > 0))


def _surface(terrain: Terrain, pushes: np.ndarray) -> Terrain:
    """The objective at its lowest over the pivot. The gradient is by differences."""

    def pressed(rows: np.ndarray, positions: np.ndarray) -> Sample:
        push = _WINDOW * pushes[rows]
        start = terrain.at(rows, positions - push)
        found, obstacle = search_line(terrain, rows, start, 2 * push, np.ones(len(rows), bool))
        sound = start.usable & (obstacle != Status.NOT_COMPUTED)
        sound &= ((found.position - start.position) * push).sum(axis=1) > 0
        return found._replace(status=np.where(sound, found.status, Status.NOT_CONVERGED))

    def sample(rows: np.ndarray, positions: np.ndarray) -> Sample:
        centre = pressed(rows, positions)
        gradient = centre.gradient * (pushes[rows] == 0)
        owner, axis = np.nonzero((pushes[rows] == 0) & centre.usable[:, None])
        if len(owner):
            shifts = _DIFFERENCE * (axis[:, None] == np.arange(positions.shape[1]))
            sides = [pressed(rows[owner], centre.position[owner] + x) for x in (shifts, -shifts)]
            up, down = (np.where(side.usable, side.value, np.nan) for side in sides)
            gradient[owner, axis] = (up - down) / (2 * _DIFFERENCE)
        return centre._replace(gradient=gradient)

    return Terrain(sample, noise=1e-9, difference=1e-2, tolerance=1e-5)
