"""Coordinates that the objective hardly feels: at a bound, at infinity, or of no consequence.

Near a bound the slope in a coordinate decays exponentially, in a *tail*. So a small slope says
nothing by itself. A scan along the coordinate tells a limit from a faint minimum, and from a
plateau with lower ground beyond it.
"""

import numpy as np

from jaxrs._optimize.iterates import FARTHEST, Iterates, Problem
from jaxrs._optimize.profiles import CLEARLY, OFFSETS, SIDES, Profile, profile


def scan(problem: Problem, iterates: Iterates, rows: np.ndarray, faint: np.ndarray) -> None:
    """Judge the `faint` coordinates of some rows, and move them to any lower ground.

    One that falls to a limit, or has no effect, is held. Any other is left to Newton's method.
    That scans a held coordinate again at its next step, so a hold on one that has moved is checked.

    `faint` has a line for each of the `rows`. A profile has one for each of its true elements,
    which `row` and `axis` list.
    """
    row, axis = np.nonzero(faint)
    if not len(row):
        return
    here, index = iterates.best.take(rows[row]), (rows[row], axis)
    seen, former = profile(problem, rows[row], here, axis), iterates.limit[index]
    side, enclosed = _limit(seen, former, iterates.best.position[index])

    # Level values may hide a minimum. So go back over them if a slope there leads away from the
    # limit, or if no slope has yet been seen to lead to it.
    lowest = seen.values <= (seen.values + seen.rounding).min(axis=1, keepdims=True)
    no_slope, onwards = seen.signs[:, 0] == 0, side[:, None]
    doubtful = (no_slope & (former == 0))[:, None] | (seen.signs * onwards > 0)
    behind = lowest & doubtful & (OFFSETS * onwards < 0)
    goes_back = behind.any(axis=1)
    iterates.limit[index] = side * ~goes_back
    iterates.held[index] = ~goes_back & ((side != 0) | (no_slope & ~enclosed))

    # It goes to the farthest such place, or else to the first of the lowest, which is the nearest.
    best = np.argmax(np.where(goes_back[:, None], behind * np.abs(OFFSETS), lowest), axis=1)
    shifts, gains = np.zeros((2, *faint.shape))
    shifts[row, axis] = OFFSETS[best]
    gains[row, axis] = here.value - seen.values[np.arange(len(row)), best]
    _move(problem, iterates, rows, shifts, gains)


def _move(
    problem: Problem, iterates: Iterates, rows: np.ndarray, shifts: np.ndarray, gains: np.ndarray
) -> None:
    """Shift all of a row's coordinates at once or, if they get in each other's way, the best."""
    waiting = np.ones(len(rows), bool)
    for step in (shifts, shifts * (gains == gains.max(axis=1, keepdims=True))):
        if len(k := np.flatnonzero(waiting & step.any(axis=1))):
            old = iterates.best.take(rows[k])
            trial = problem.at(rows[k], old.position + step[k])
            rounding = CLEARLY * problem.noise * np.abs(old.value)
            taken = trial.usable & (trial.value <= old.value + rounding)
            iterates.move(rows[k[taken]], trial.take(taken))
            waiting[k[taken]] = False


def _limit(
    seen: Profile, former: np.ndarray, position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The side on which the objective falls to a limit, or 0; and whether it rises on both sides.

    `former` is that side as the last scan found it, which stands once the slope has died away.
    """
    downhill = np.where(seen.signs[:, 0] != 0, -seen.signs[:, 0], former)
    rises = _rises(seen, downhill, former)
    below, above = np.array([rises[:, side].any(axis=1) for side in SIDES])
    # Deep in a tail the slopes are lost in rounding, but on a true plateau they are exactly zero.
    open_side = 1.0 * below - above  # +1 if only the lower side rises, and −1 if only the upper.
    in_a_tail = ((seen.slopes != 0) & (open_side[:, None] * OFFSETS >= 0)).any(axis=1)
    side = np.where((downhill == 0) & in_a_tail, open_side, downhill)
    never_rises = (side * position >= FARTHEST) | ~np.where(side < 0, below, above)
    return side * never_rises, below & above


def _rises(seen: Profile, downhill: np.ndarray, former: np.ndarray) -> np.ndarray:
    """The offsets that show the objective to rise again, by its value, its slope or a failure.

    A failure does not count on the side of a limit that was found before: the tail only ends there.
    """
    values, rounding = seen.values, seen.rounding
    higher = np.isfinite(values) & (values - values[:, :1] > CLEARLY * (rounding + rounding[:, :1]))
    # Once a tail has died away, a higher value with no slope leading up to it is a breakdown.
    ahead = (downhill[:, None] * OFFSETS >= 0) & (downhill[:, None] != 0)
    dead = np.logical_or.accumulate(ahead & (np.abs(seen.slopes) < CLEARLY * rounding), axis=1)
    higher[:, 1:] &= ~(ahead[:, 1:] & dead[:, :-1])
    return higher | (seen.signs * OFFSETS > 0) | (seen.barred & (former[:, None] * OFFSETS <= 0))
