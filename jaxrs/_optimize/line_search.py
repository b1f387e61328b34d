"""A line search that also tells what stopped it."""

import numpy as np

from jaxrs._optimize.iterates import RIPPLE, Problem, Sample
from jaxrs._problem.status import Status

UNSTOPPED = Status.NOT_COMPUTED
"""The verdict on a row that has met no obstacle, and goes on."""

# Wolfe's: a step is long enough once the slope has fallen to this share.
_CURVATURE_CONDITION = 0.5
_NARROWEST = 1e-13  # A bracket this narrow has found an obstacle.
_JUMP = 1e-4  # An order parameter that changes by this much across such a bracket has jumped.


def search_line(
    problem: Problem, rows: np.ndarray, start: Sample, step: np.ndarray, exact: np.ndarray
) -> tuple[Sample, np.ndarray]:
    """Take a step downhill or, by bisection, as much of it as satisfies the curvature condition.

    Rows that are `exact` go on to the lowest point.

    Returns:
        Where each row ended, and what stopped it dead: `AT_JUMP`, `AT_BOUND`, `BLOCKED`, `OK` for a
        kink or an exact minimum, or else `UNSTOPPED`.
    """
    now, going = start.take(np.arange(len(rows))), np.arange(len(rows))
    gentle = np.abs(start.slope(step)) * np.where(exact, 0, _CURVATURE_CONDITION)
    bracket = step.copy()  # It leads from `now` to the nearest point that may be too far.
    verdict, whole = np.full(len(rows), UNSTOPPED), True
    while len(going):
        here = now.take(going)
        closed = (np.abs(bracket[going]).max(axis=1) < _NARROWEST) & (not whole)
        bracket[going] *= np.where(closed | whole, 1, 0.5)[:, None]
        trial = problem.at(rows[going], here.position + bracket[going])
        slope = trial.slope(step[going])
        taken = trial.is_no_worse(here) & (slope <= gentle[going])
        now.put(going[taken], trial.take(taken))
        verdict[going[closed]] = _obstacle(here, trial, taken & ~exact[going])[closed]
        done = taken & (whole | (slope > -gentle[going]))
        going, whole = going[~(done | closed)], False
    return now, verdict


def _obstacle(here: Sample, beyond: Sample, passed: np.ndarray) -> np.ndarray:
    """What lies between the two ends of a closed bracket. The first cause that holds is taken."""
    same = np.isclose(here.order, beyond.order, _JUMP, _JUMP, equal_nan=True).all(axis=1)
    same &= np.isclose(here.value, beyond.value, _JUMP, RIPPLE)
    causes = {
        UNSTOPPED: passed,
        Status.AT_BOUND: beyond.status == Status.OUT_OF_DOMAIN,
        Status.BLOCKED: ~beyond.usable,
        Status.AT_JUMP: ~same,
    }
    return np.select(list(causes.values()), list(causes), Status.OK)
