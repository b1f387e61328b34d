"""Comparing two states: by their scores, and by their order parameters."""

import numpy as np

from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.frame import Frame
from jaxrs._solve.tolerances import AHEAD, SCORE_ROUNDING

_MEETING = 5e-4
"""Branches that meet at a node may differ there by this share of an order parameter's unit, since
near a pitchfork it grows as the square root of the error in the place."""


def margin(share: float, *states: Evaluation) -> float:
    """A difference of scores that is this share of their terms, or else is all rounding."""
    scores = np.nan_to_num([state.score for state in states], posinf=0, neginf=0)
    return share * max(state.size for state in states) + SCORE_ROUNDING * np.abs(scores).max()


def are_the_same(frame: Frame, a: Evaluation, b: Evaluation, within: float = _MEETING) -> bool:
    """Whether two states have the same order parameters, the conjugates aside."""
    for name in frame.chart.direct.shapes:
        x, y = frame.output(a, name), frame.output(b, name)
        if (np.abs(x - y) > within * (frame.unit(name) + np.abs(x))).any():
            return False
    return True


def are_mirror_images(frame: Frame, a: Evaluation, b: Evaluation) -> bool:
    """Whether their order parameters differ only in signs and in order."""

    def sizes(state: Evaluation) -> np.ndarray:
        each = (np.ravel(frame.output(state, x)) / frame.unit(x) for x in frame.chart.direct.shapes)
        return np.sort(np.abs(np.hstack([*each])))

    return bool(np.allclose(sizes(a), sizes(b), rtol=1e-6, atol=1e-9))


def are_copies(frame: Frame, a: Evaluation, b: Evaluation) -> bool:
    """Whether two states at one place are related by a symmetry that the model declares."""
    tie = margin(AHEAD * frame.looseness, a, b)
    return frame.landscape.has_copies and bool(
        frame.landscape.are_copies(a.outputs, b.outputs, tie)
    )
