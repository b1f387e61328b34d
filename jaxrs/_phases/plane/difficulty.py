"""Whether inference is easy, hard or impossible, as in Lesieur, Krzakala and Zdeborová (2017).

The equilibrium is the best that any algorithm can do. Message passing goes down the free energy
from an uninformed start, and stops at the first stable state that it meets.
"""

from collections.abc import Sequence

import numpy as np

from jaxrs._numerics import rules
from jaxrs._phases.branches.comparison import margin
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.frame import Frame
from jaxrs._problem.formulas import evaluate
from jaxrs._solve import starts

EASY, HARD, IMPOSSIBLE, UNKNOWN = NAMES = "easy", "hard", "impossible", "unknown"

_UNINFORMED = 1e-4  # A state this near the start, for each variable's scale, knows no more.
_SAME_SCORE = 1e-7  # A share of the score's terms.


def difficulty(frame: Frame, place: np.ndarray, states: Sequence[Evaluation]) -> str:
    """That at a place, given its stable states with the equilibrium first."""
    if not states:
        return UNKNOWN
    evaluator, params, best = frame.evaluator, frame.values(place), states[0]
    start = {k: evaluate(x, params) for k, x in frame.landscape.model.uninformed.items()}
    here = frame.along(frame.axes[0], place)
    if all(
        np.all(abs(frame.output(best, name) - value) <= _UNINFORMED * here.unit(name))
        for name, value in start.items()
    ):
        return IMPOSSIBLE
    level = rules.level_with(256 if frame.landscape.depth < 2 else 96)
    end, escaped = evaluator.flow(starts.packed(frame.chart, start), params, level)
    if end.converged:
        reached = evaluator.at_position(end.position, end.held, params, level)
    elif escaped and (declared := [state for state in states if state.is_boundary]):
        reached = declared[0]
    else:
        return UNKNOWN
    return HARD if reached.score > best.score + margin(_SAME_SCORE, reached, best) else EASY
