"""One batch of minimisations from start to verdict."""

from typing import Any, NamedTuple

import numpy as np

from jaxrs._optimize.coordinates import Coordinates
from jaxrs._optimize.descent import Rule, descend
from jaxrs._optimize.finish import finish
from jaxrs._optimize.obstacles import slide
from jaxrs._optimize.plateaus import Holds
from jaxrs._optimize.walk import FARTHEST, Terrain, Walk
from jaxrs._problem.status import Status

_LIMIT = 800.0  # A coordinate at which its exponential is exactly 0.
_FURTHER = 40.0
_STEEP = 1e-5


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
    terrain: Terrain,
    coordinates: Coordinates,
    starts: np.ndarray,
    rule: Rule,
    own: bool,
    limit: int,
) -> Outcome:
    """Descend, finish, and put what lies on a bound exactly there."""
    every = np.arange(len(starts))
    walk = Walk(terrain.at(every, starts))
    status = np.where(walk.now.status == Status.OK, Status.NOT_FINITE, walk.now.status)
    rows = np.flatnonzero(walk.now.usable)
    unfinished = descend(terrain, walk, rule, own, limit)[rows]
    holds = Holds(np.zeros(starts.shape, bool), np.zeros(starts.shape))
    status[rows], stopped = finish(terrain, walk, rows, holds, ~holds.held[rows], unfinished)
    if len(blocked := rows[stopped.any(axis=1)]):
        status[blocked] = slide(terrain, walk, blocked, holds, status[blocked])

    found = np.isin(every, rows) & (status != Status.NOT_CONVERGED)
    params, infinite, exact = _limits(coordinates, walk.now.position, holds.side * found[:, None])
    plain = (status == Status.OK) | (status == Status.NOT_UNIQUE)
    status[plain & holds.flat.any(axis=1)] = Status.NOT_UNIQUE
    status[plain & holds.side.any(axis=1)] = Status.AT_BOUND
    status[infinite & (plain | (status == Status.AT_BOUND))] = Status.AT_INFINITY
    # What still falls steeply at the farthest position has no limit.
    falling = -holds.side * walk.now.gradient > _STEEP * walk.size[:, None]
    endless = (falling & (np.abs(walk.now.position) >= FARTHEST)).any(axis=1)
    if len(ends := np.flatnonzero((exact != walk.now.position).any(axis=1))):
        # The state on a bound may be undefined, or other than its limit. Then the limit stands.
        there, near = terrain.sample(ends, exact[ends]), walk.now.take(ends)
        same = np.abs(there.value - near.value) <= 1e-6 * np.maximum(
            walk.size[ends], abs(near.value)
        )
        walk.now.put(ends[same], there.take(same))

    def given(values: np.ndarray) -> np.ndarray:
        return np.where(found, values.T, np.nan).T

    return Outcome(
        status,
        {name: given(values) for name, values in params.items()},
        given(np.where(endless, -np.inf, walk.now.value)),
        np.where(found, Status.OK, status),
        given(walk.now.outputs),
        *_history(walk, coordinates),
    )


def _limits(
    coordinates: Coordinates, positions: np.ndarray, sides: np.ndarray
) -> tuple[dict[str, np.ndarray], Any, np.ndarray]:
    """The parameters with each pinned coordinate at its limit, which rows have an infinite one, and
    the positions with only the finite limits taken."""

    def grown(shifted: np.ndarray, base: np.ndarray) -> dict[str, np.ndarray]:
        near, far = (coordinates.table(x) for x in (base, shifted))
        return {name: np.abs(far[name]) > 1e6 * np.maximum(np.abs(near[name]), 1) for name in near}

    def anywhere(flags: dict[str, np.ndarray], count: int) -> Any:
        return np.any([flag.reshape(count, -1).any(axis=1) for flag in flags.values()], axis=0)

    unbounded = np.zeros(sides.shape, bool)
    if len((pairs := np.nonzero(sides))[0]):
        alone = np.zeros((len(pairs[0]), sides.shape[1]))
        alone[np.arange(len(alone)), pairs[1]] = sides[pairs]
        base = positions[pairs[0]] * (alone == 0)
        unbounded[pairs] = anywhere(grown(base + _FURTHER * alone, base), len(alone))
    exact = np.where((sides != 0) & ~unbounded, _LIMIT * sides, positions)
    params = coordinates.table(exact)
    further = exact + _FURTHER * sides * unbounded
    for name, flags in grown(further, exact).items():
        params[name] = np.where(flags, np.copysign(np.inf, params[name]), params[name])
    return params, unbounded.any(axis=1), exact


def _history(walk: Walk, coordinates: Coordinates) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    rows, positions, values = (np.concatenate(column) for column in zip(*walk.trail, strict=True))
    counts, order = np.bincount(rows), np.argsort(rows, kind="stable")
    steps = np.empty_like(rows)
    steps[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)

    def table(entries: np.ndarray) -> np.ndarray:
        filled = np.full((len(counts), counts.max(), *entries.shape[1:]), np.nan)
        filled[rows, steps] = entries
        return filled

    return table(values), {k: table(v) for k, v in coordinates.table(positions).items()}
