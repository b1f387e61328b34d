"""One batch of minimisations from start to verdict."""

from typing import NamedTuple

import numpy as np

from jaxrs._optimize.coordinates import Coordinates
from jaxrs._optimize.descent import Optimiser, descend
from jaxrs._optimize.iterates import FARTHEST, Iterates, Problem
from jaxrs._optimize.newton import finish
from jaxrs._optimize.obstacles import slide
from jaxrs._problem.status import Status

_STEEP = 1e-5  # A slope that is this share of the objective at `FARTHEST` leads to no limit.
_CONTINUOUS = 1e-6  # The value on a bound is its limit if they differ by less than this share.


class Outcome(NamedTuple):
    """What became of each row. Histories have the steps along their second axis."""

    status: np.ndarray
    params: dict[str, np.ndarray]
    value: np.ndarray
    state_status: np.ndarray
    outputs: np.ndarray
    past_values: np.ndarray
    past_params: dict[str, np.ndarray]


@np.errstate(all="ignore")  # Failed points are NaN, and are masked.
def minimise(
    problem: Problem, coordinates: Coordinates, starts: np.ndarray, optimiser: Optimiser
) -> Outcome:
    """Descend, finish, and put what lies on a bound exactly there."""
    iterates = Iterates(problem.at(np.arange(len(starts)), starts))
    best, started = iterates.best, iterates.best.usable
    status = np.where(best.status == Status.OK, Status.NOT_FINITE, best.status)
    rows = np.flatnonzero(started)
    unfinished = descend(problem, iterates, optimiser)[rows]
    status[rows], stopped = finish(problem, iterates, rows, ~iterates.held[rows], unfinished)
    if len(blocked := rows[stopped]):
        status[blocked] = slide(problem, iterates, blocked, status[blocked])

    found = started & (status != Status.NOT_CONVERGED)
    limits = coordinates.limits(best.position, iterates.limit * found[:, None])
    status = _with_held_coordinates(status, iterates, limits.is_infinite)
    falling = -iterates.limit * best.gradient > _STEEP * iterates.size[:, None]
    bottomless = (falling & (np.abs(best.position) >= FARTHEST)).any(axis=1)
    _move_onto_bounds(problem, iterates, limits.positions)

    def given(values: np.ndarray) -> np.ndarray:
        return np.where(found, values.T, np.nan).T

    return Outcome(
        status,
        {name: given(values) for name, values in limits.params.items()},
        given(np.where(bottomless, -np.inf, best.value)),
        np.where(found, Status.OK, status),
        given(best.outputs),
        *_history(iterates, coordinates),
    )


def _with_held_coordinates(
    status: np.ndarray, iterates: Iterates, is_infinite: np.ndarray
) -> np.ndarray:
    """The status of each row, which is that of its most extreme coordinate."""
    smooth = (status == Status.OK) | (status == Status.NOT_UNIQUE)
    causes = {
        Status.AT_INFINITY: is_infinite & (smooth | (status == Status.AT_BOUND)),
        Status.AT_BOUND: smooth & iterates.limit.any(axis=1),
        Status.NOT_UNIQUE: smooth & iterates.held.any(axis=1),
    }
    return np.select(list(causes.values()), list(causes), status)


def _move_onto_bounds(problem: Problem, iterates: Iterates, positions: np.ndarray) -> None:
    """Take the state exactly on a bound. If it is undefined or not its limit, the limit stands."""
    if len(rows := np.flatnonzero((positions != iterates.best.position).any(axis=1))):
        there = problem.sample(rows, positions[rows])
        same = np.abs(there.value - iterates.best.value[rows]) <= _CONTINUOUS * iterates.scale(rows)
        iterates.best.put(rows[same], there.take(same))


def _history(
    iterates: Iterates, coordinates: Coordinates
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The values and the parameters at each row's steps, padded with NaN."""
    rows, positions, values = (np.concatenate(x) for x in zip(*iterates.history, strict=True))
    counts, order = np.bincount(rows), np.argsort(rows, kind="stable")
    steps = np.empty_like(rows)
    steps[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)

    def table(entries: np.ndarray) -> np.ndarray:
        filled = np.full((len(counts), counts.max(), *entries.shape[1:]), np.nan)
        filled[rows, steps] = entries
        return filled

    return table(values), {k: table(v) for k, v in coordinates.table(positions).items()}
