"""Coordinates that the objective hardly feels: at a bound, at infinity, or of no consequence.

Near a bound every gradient vanishes, and so says nothing by itself. A scan along the coordinate
tells a limit from a faint minimum, and from a plateau with lower ground beyond it.
"""

from typing import NamedTuple

import numpy as np

from jaxrs._optimize.walk import FARTHEST, Terrain, Walk

_OFFSETS = np.array([0, *np.outer(2.0 ** np.arange(7), [1, -1]).ravel()])  # The nearest first.


class Holds(NamedTuple):
    """Which coordinates Newton's method leaves alone."""

    held: np.ndarray
    side: np.ndarray  # −1 or +1 for one whose optimum is its limit on that side.

    @property
    def flat(self) -> np.ndarray:
        return self.held & (self.side == 0)


def scan(
    terrain: Terrain, walk: Walk, rows: np.ndarray, faint: np.ndarray, holds: Holds
) -> np.ndarray:
    """Judge the `faint` coordinates of some rows, and return which rows found lower ground."""
    owner, axis = np.nonzero(faint)
    moved = np.zeros(len(rows), bool)
    if not len(owner):
        return moved
    here, pair = walk.now.take(rows[owner]), np.arange(len(owner))
    values, slopes = np.empty((2, len(owner), len(_OFFSETS)))
    for k, offset in enumerate(_OFFSETS):
        positions = here.position.copy()
        positions[pair, axis] += offset
        probe = terrain.at(rows[owner], positions) if offset else here
        values[:, k] = np.where(probe.usable, probe.value, np.inf)
        slopes[:, k] = np.where(probe.usable, probe.gradient[pair, axis], 0)

    signs = np.sign(slopes) * (np.abs(slopes) > terrain.noise * np.abs(values))
    rounding = 10 * terrain.noise * np.abs(here.value)
    higher = np.isfinite(values) & (values > (here.value + 1e4 * rounding)[:, None])
    rising = higher | (signs == np.sign(_OFFSETS))
    walled = [(rising & (side * _OFFSETS > 0)).any(axis=1) for side in (-1, 1)]
    index = rows[owner], axis
    side = np.where(signs[:, 0] != 0, -signs[:, 0], holds.side[index])
    far = side * here.position[pair, axis] >= FARTHEST
    side *= far | ~np.where(side < 0, *walled)
    holds.side[index] = side
    holds.held[index] = (side != 0) | ((signs[:, 0] == 0) & ~(walled[0] & walled[1]))

    lowest = np.argmax(values <= (values.min(axis=1) + rounding)[:, None], axis=1)
    gain = here.value - values[pair, lowest]
    best = np.zeros(len(rows))
    np.maximum.at(best, owner, gain)
    # All of a row's coordinates move at once or, if they get in each other's way, the best alone.
    for chosen in (gain > 0, gain == best[owner]):
        shifts = np.zeros_like(faint, float)
        shifts[owner[chosen], axis[chosen]] = _OFFSETS[lowest[chosen]]
        if len(left := np.flatnonzero((best > 0) & ~moved)):
            old = walk.now.take(rows[left])
            trial = terrain.at(rows[left], old.position + shifts[left])
            moved[left] = lower = trial.usable & (trial.value < old.value)
            walk.move(rows[left[lower]], trial.take(lower))
    return moved
