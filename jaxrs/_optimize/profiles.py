"""The objective along one coordinate, far out on both sides, with its rounding errors measured.

Arrays have a row for each coordinate that is scanned, and a column for each of the `OFFSETS`.
"""

from typing import NamedTuple

import numpy as np

from jaxrs._optimize.iterates import Problem, Sample
from jaxrs._problem.status import Status

OFFSETS = np.array([0, *np.outer([1.0, 2, 4, 8, 16, 32, 64, 96], [1, -1]).ravel()])
"""From the present position: 0, then +1, −1, +2, −2 and so on."""

SIDES = (OFFSETS < 0, OFFSETS > 0)

CLEARLY = 10
"""A number stands clear of a rounding error if it is this many times larger."""

_HERE, _NEIGHBOURS, _ENDS = slice(1), slice(1, 3), slice(-2, None)  # Among the offsets.
_JITTER = 1e-6  # Across this distance, a slope changes by its rounding alone.
_FINER = 1e-8  # How far below the usual noise a slope counts, if its tail keeps its digits.
_STEADY = 0.05, 0.85  # A tail's slope falls by a factor between these in each unit: 1/e is usual.
_NEARBY = 8  # A failure within this offset bars the way, and is not just the end of the digits.
_OUT_OF_DIGITS = (Status.DEGENERATE, Status.INACCURATE, Status.NOT_CONVERGED)


class Profile(NamedTuple):
    """The objective at each offset."""

    values: np.ndarray  # Infinite where the model fails, or where rounding swamps it.
    rounding: (
        np.ndarray
    )  # Of the values, generously: it includes that of the slope over a unit step.
    slopes: np.ndarray
    signs: np.ndarray  # Of the slopes, and 0 for one that rounding could explain.
    barred: np.ndarray  # The model fails there, too near for that to be the end of a tail.


def profile(problem: Problem, rows: np.ndarray, here: Sample, axis: np.ndarray) -> Profile:
    """Scan each row along its axis."""
    along = axis[:, None] == np.arange(here.position.shape[1])

    def at(offset: float) -> tuple[np.ndarray, ...]:
        probe = problem.at(rows, here.position + offset * along) if offset else here
        value = np.where(probe.usable, probe.value, np.inf)
        return value, np.where(probe.usable, probe.gradient[along], 0), probe.status

    values, slopes, status = np.transpose([at(offset) for offset in OFFSETS], (1, 2, 0))
    floor = problem.noise * np.abs(values)
    jitter = _jitter(slopes, np.transpose([at(offset + _JITTER)[1] for offset in OFFSETS]))
    swamped = _swamped(slopes, jitter, floor)
    clear = ~swamped & (np.abs(slopes) > _least_slope(values, slopes, jitter, floor))
    return Profile(
        values=np.where(swamped, np.inf, values),
        rounding=CLEARLY * (floor + jitter),
        slopes=slopes,
        signs=np.sign(slopes) * clear,
        barred=np.isinf(values)
        & (np.abs(OFFSETS) <= _NEARBY)
        & ~_runs_out_of_digits(slopes, status),
    )


def _jitter(slopes: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The rounding of each slope, from its change over a tiny distance.

    A hundredfold of the change that a tail's own decay would make is not counted. At the present
    position the change may be true curvature, so it is capped by what the neighbours show.
    """
    jitter = np.maximum(np.abs(beside - slopes) - 100 * _JITTER * np.abs(slopes), 0)
    nearby = jitter[:, _NEIGHBOURS].max(axis=1, keepdims=True)
    jitter[:, _HERE] = np.minimum(jitter[:, _HERE], CLEARLY * nearby)
    return jitter


def _swamped(slopes: np.ndarray, jitter: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """On each side, all that lies at or past the first place where rounding has grown well beyond
    what it is here, and hides the slope."""
    usual = CLEARLY * (floor + 3 * jitter[:, _HERE])
    swamped = CLEARLY * jitter > np.maximum(np.abs(slopes), usual)
    for side in SIDES:
        swamped[:, side] = np.logical_or.accumulate(swamped[:, side], axis=1)
    swamped[:, _HERE] = False
    return swamped


def _least_slope(
    values: np.ndarray, slopes: np.ndarray, jitter: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    """The smallest slope that has a sign."""
    # The far end of this same plateau shows how small a slope the formula can compute. If that is
    # far below the usual floor and yet not 0, no terms cancel in it, and the floor can be lowered.
    drop = np.abs(values[:, _ENDS] - values[:, _HERE])
    far = np.abs(slopes[:, _ENDS]) * (drop == drop.min(axis=1, keepdims=True))
    tiny = (far > 0) & (far < 1e-3 * _FINER * floor[:, _ENDS])
    keeps_digits = tiny.any(axis=1, keepdims=True)
    # Two roundings can agree by chance, so all the probes on this plateau pool theirs.
    level = np.abs(values - values[:, _HERE]) < 100 * floor[:, _HERE]
    pooled = np.maximum(jitter, np.where(level, jitter, 0).max(axis=1, keepdims=True))
    return CLEARLY * pooled + np.where(keeps_digits, _FINER, 1) * floor


def _runs_out_of_digits(slopes: np.ndarray, status: np.ndarray) -> np.ndarray:
    """Which failures only end a tail that decays steadily, as the solver's digits run out."""
    above, below = slopes[:, _NEIGHBOURS].T
    decay = slopes[:, 0] / np.where(slopes[:, 0] > 0, above, below)
    return ((_STEADY[0] < decay) & (decay < _STEADY[1]))[:, None] & np.isin(status, _OUT_OF_DIGITS)
