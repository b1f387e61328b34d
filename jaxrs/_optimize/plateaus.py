"""Coordinates that the objective hardly feels: at a bound, at infinity, or of no consequence.

Near a bound every gradient vanishes, and so says nothing by itself. A scan along the coordinate
tells a limit from a faint minimum, and from a plateau with lower ground beyond it.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxrs._optimize.walk import FARTHEST, Sample, Terrain, Walk
from jaxrs._problem.status import Status

_OFFSETS = np.array(
    [0, *np.outer([1.0, 2, 4, 8, 16, 32, 64, 96], [1, -1]).ravel()]
)  # The nearest first.
_SIDES = (_OFFSETS < 0, _OFFSETS > 0)
_OUT_OF_DIGITS = (Status.DEGENERATE, Status.INACCURATE, Status.NOT_CONVERGED)
_JITTER = 1e-6  # Across this, a slope changes by its rounding alone.
_FINER = 1e-8  # How far below the usual noise a slope counts, if its tail keeps its digits.


class Holds(NamedTuple):
    """Which coordinates Newton's method leaves alone."""

    held: np.ndarray
    side: np.ndarray  # −1 or +1 for one whose optimum is its limit on that side.

    @property
    def flat(self) -> np.ndarray:
        return self.held & (self.side == 0)


class _Profile(NamedTuple):
    """The objective at each offset along a coordinate. It is infinite where it is not trusted."""

    values: np.ndarray
    rounding: np.ndarray  # Of the values.
    slopes: np.ndarray
    signs: np.ndarray  # 0 for a slope that rounding could explain.
    barred: np.ndarray  # The model fails too near for this to be the end of a tail.


def scan(terrain: Terrain, walk: Walk, rows: np.ndarray, faint: np.ndarray, holds: Holds) -> None:
    """Judge the `faint` coordinates of some rows, and move them to any lower ground."""
    owner, axis = np.nonzero(faint)
    if not len(owner):
        return
    here, index = walk.now.take(rows[owner]), (rows[owner], axis)
    profile = _profile(terrain, rows[owner], here, axis)
    side, enclosed = _limit(profile, holds.side[index], walk.now.position[index])

    values, signs = profile.values, profile.signs
    as_low = values <= (values + profile.rounding).min(axis=1, keepdims=True)
    # Level values may hide a minimum. Go back over them if a slope there leads away from the limit,
    # or if none has yet been seen to lead to it.
    unseen = (signs[:, :1] == 0) & (holds.side[index][:, None] == 0)
    leads = as_low & (unseen | (signs * side[:, None] > 0)) & (_OFFSETS * side[:, None] < 0)
    lured = leads.any(axis=1)
    holds.side[index] = side = side * ~lured
    holds.held[index] = (side != 0) | ((signs[:, 0] == 0) & ~enclosed & ~lured)

    best = np.argmax(np.where(lured[:, None], leads * np.abs(_OFFSETS), as_low), axis=1)
    shifts, gains = np.zeros((2, *faint.shape))
    shifts[owner, axis] = _OFFSETS[best]
    gains[owner, axis] = here.value - values[np.arange(len(owner)), best]
    # All of a row's coordinates move at once or, if they get in each other's way, the best alone.
    for chosen in (shifts, shifts * (gains == gains.max(axis=1, keepdims=True))):
        if len(left := np.flatnonzero(shifts.any(axis=1) & chosen.any(axis=1))):
            old = walk.now.take(rows[left])
            trial = terrain.at(rows[left], old.position + chosen[left])
            lower = trial.usable & (trial.value <= old.value + 10 * terrain.noise * abs(old.value))
            walk.move(rows[left[lower]], trial.take(lower))
            shifts[left[lower]] = 0


def _limit(profile: _Profile, former: np.ndarray, position: np.ndarray) -> tuple[Any, Any]:
    """The side on which the objective falls to a limit, or 0; and whether it rises on both."""
    values, rounding, slopes, signs, barred = profile
    ahead = np.where(signs[:, 0] != 0, -signs[:, 0], former)
    higher = np.isfinite(values) & (values - values[:, :1] > 10 * (rounding + rounding[:, :1]))
    # Once a tail has died away, a higher value with no slope leading up to it is a breakdown.
    onward = (ahead[:, None] * _OFFSETS >= 0) & (ahead[:, None] != 0)
    dead = np.logical_or.accumulate(onward & (np.abs(slopes) < 10 * rounding), axis=1)
    higher &= ~(onward & np.pad(dead[:, :-1], ((0, 0), (1, 0))))
    rising = higher | (signs * _OFFSETS > 0) | (barred & (former[:, None] * _OFFSETS <= 0))
    below, above = ((rising & side).any(axis=1) for side in _SIDES)

    # Deep in a tail the slopes are lost in rounding, but on a true plateau they are exactly zero.
    open_side = 1.0 * below - above
    tail = ((slopes != 0) & (open_side[:, None] * _OFFSETS >= 0)).any(axis=1)
    side = np.where((ahead == 0) & tail, open_side, ahead)
    return side * ((side * position >= FARTHEST) | ~np.where(side < 0, below, above)), below & above


def _profile(terrain: Terrain, rows: np.ndarray, here: Sample, axis: np.ndarray) -> _Profile:
    pair = np.arange(len(rows))

    def along(offset: float) -> tuple[np.ndarray, ...]:
        positions = here.position.copy()
        positions[pair, axis] += offset
        probe = terrain.at(rows, positions) if offset else here
        usable = probe.usable
        slope = np.where(usable, probe.gradient[pair, axis], 0)
        return np.where(usable, probe.value, np.inf), slope, probe.status

    values, slopes, status = np.transpose([along(offset) for offset in _OFFSETS], (1, 2, 0))
    floor = terrain.noise * np.abs(values)
    jitter = np.abs(np.transpose([along(offset + _JITTER)[1] for offset in _OFFSETS]) - slopes)
    jitter = np.maximum(jitter - 100 * _JITTER * np.abs(slopes), 0)
    jitter[:, 0] = np.minimum(jitter[:, 0], 10 * jitter[:, 1:3].max(axis=1))  # It may be curvature.
    rounding = 10 * (floor + jitter)

    # Past the first place where rounding swamps the slope, nothing is believed.
    swamped = 10 * jitter > np.maximum(np.abs(slopes), 10 * floor + 30 * jitter[:, :1])
    for side in _SIDES:
        swamped[:, side] = np.logical_or.accumulate(swamped[:, side], axis=1)
    swamped[:, 0] = False
    # The far end of this same plateau shows how small a slope can be computed.
    drop = np.abs(values[:, -2:] - values[:, :1])
    ends = np.abs(slopes[:, -2:]) * (drop == drop.min(axis=1, keepdims=True))
    keeps_digits = ((ends > 0) & (ends < 1e-3 * _FINER * floor[:, -2:])).any(axis=1, keepdims=True)
    # Two roundings can agree by chance, so all the probes on this plateau pool theirs.
    level = np.abs(values - values[:, :1]) < 100 * floor[:, :1]
    jitter = np.maximum(jitter, np.where(level, jitter, 0).max(axis=1, keepdims=True))
    clear = ~swamped & (np.abs(slopes) > 10 * jitter + np.where(keeps_digits, _FINER, 1) * floor)
    # A tail that decays steadily may end where the solver runs out of digits.
    inward = np.where(slopes[:, 0] > 0, slopes[:, 1], slopes[:, 2])
    steady = np.abs(slopes[:, 0] / inward - 0.45) < 0.4
    excused = steady[:, None] & np.isin(status, _OUT_OF_DIGITS)
    barred = np.isinf(values) & (np.abs(_OFFSETS) <= 8) & ~excused
    signs = np.sign(slopes) * clear
    return _Profile(np.where(swamped, np.inf, values), rounding, slopes, signs, barred)
