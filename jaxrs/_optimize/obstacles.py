"""An optimum at a jump, a kink or the edge of the solvable region, in several coordinates.

Where the descent first meets such a surface is not yet the best point on it. So one coordinate,
the pivot, is kept pressed against the surface, and the others are minimised along it.
"""

import numpy as np

from jaxrs._optimize.iterates import Iterates, Problem, Sample
from jaxrs._optimize.line_search import UNSTOPPED, search_line
from jaxrs._optimize.newton import finish
from jaxrs._problem.status import Status

_ACROSS = 1e-7  # A move that must cross the surface, if its coordinate can be the pivot.
_WINDOW = 0.1  # How far to either side the surface is sought.
_INCREMENT = 1e-3  # Of the finite differences that give the gradient along the surface.
_CLEARANCE = 1e-8  # From a jump, so that solving again cannot land on its other side.


def slide(problem: Problem, iterates: Iterates, rows: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Move rows that an obstacle has stopped to the best point along it. Returns their status."""
    status, free = status.copy(), ~iterates.held[rows]
    normals = np.zeros_like(iterates.best.position)
    normals[rows] = _into_the_obstacle(problem, rows, iterates.best.take(rows), free)
    several, has_pivot = free.sum(axis=1) > 1, normals[rows].any(axis=1)
    status[several & ~has_pivot & (status != Status.BLOCKED)] = Status.NOT_CONVERGED

    if len(sliding := rows[several & has_pivot]):
        along = _minimised_along(_on_the_surface(problem, normals), iterates, sliding, normals)
        # What the pivot alone now runs into says what kind of obstacle this is.
        iterates.best.put(sliding, problem.at(sliding, iterates.best.position[sliding]))
        across, _ = finish(problem, iterates, sliding, normals[sliding] != 0)
        failed = (along == Status.NOT_CONVERGED) & (across != Status.BLOCKED)
        status[several & has_pivot] = np.where(failed | (across == Status.OK), along, across)

    if len(jumps := rows[status == Status.AT_JUMP]):
        clear = problem.at(jumps, iterates.best.position[jumps] - _CLEARANCE * normals[jumps])
        iterates.best.put(jumps[clear.usable], clear.take(clear.usable))
    return status


def _into_the_obstacle(
    problem: Problem, rows: np.ndarray, here: Sample, free: np.ndarray
) -> np.ndarray:
    """For each row, a unit step downhill in its pivot: the steepest coordinate that is stopped."""
    row, axis = np.nonzero(free)
    old = here.take(row)
    steps = -np.sign(old.gradient) * (axis[:, None] == np.arange(free.shape[1]))
    trial = problem.at(rows[row], old.position + _ACROSS * steps)
    stopped = ~trial.is_no_worse(old) | (trial.slope(steps) > 0)
    steepness = np.zeros(free.shape)
    steepness[row, axis] = stopped * np.abs(here.gradient[row, axis])
    chosen = steepness.argmax(axis=1)[:, None] == np.arange(free.shape[1])
    return -np.sign(here.gradient) * (chosen & (steepness > 0))


def _minimised_along(
    surface: Problem, iterates: Iterates, rows: np.ndarray, normals: np.ndarray
) -> np.ndarray:
    """Minimise over all coordinates but the pivot, and return the status.

    A second obstacle makes a corner. In two coordinates that is a point, and so the optimum. In
    more it is an edge, along which the objective may still fall.
    """
    start = surface.at(rows, iterates.best.position[rows])
    status, on = np.full(len(rows), Status.NOT_CONVERGED), rows[start.usable]
    iterates.best.put(on, start.take(start.usable))
    found, stopped = finish(surface, iterates, on, normals[on] == 0)
    on_an_edge = stopped & ((~iterates.held[on]).sum(axis=1) > 2)
    status[start.usable] = np.where(on_an_edge, Status.NOT_CONVERGED, found)
    return status


def _on_the_surface(problem: Problem, normals: np.ndarray) -> Problem:
    """The objective at its lowest over the pivot. Its gradient is a coarse difference."""

    def pressed(rows: np.ndarray, positions: np.ndarray) -> Sample:
        push = _WINDOW * normals[rows]
        start = problem.at(rows, positions - push)
        found, obstacle = search_line(problem, rows, start, 2 * push, np.ones(len(rows), bool))
        advanced = ((found.position - start.position) * push).sum(axis=1) > 0
        sound = start.usable & advanced & (obstacle != UNSTOPPED)
        return found._replace(status=np.where(sound, found.status, Status.NOT_CONVERGED))

    def sample(rows: np.ndarray, positions: np.ndarray) -> Sample:
        centre = pressed(rows, positions)
        gradient = centre.gradient * (normals[rows] == 0)
        row, axis = np.nonzero((normals[rows] == 0) & centre.usable[:, None])
        if len(row):
            shifts = _INCREMENT * (axis[:, None] == np.arange(positions.shape[1]))
            sides = [pressed(rows[row], centre.position[row] + x) for x in (shifts, -shifts)]
            up, down = (np.where(side.usable, side.value, np.nan) for side in sides)
            gradient[row, axis] = (up - down) / (2 * _INCREMENT)
        return centre._replace(gradient=gradient)

    return Problem(sample, noise=1e-9, increment=1e-2, tolerance=1e-5)
