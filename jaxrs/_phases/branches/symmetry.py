"""Continuous symmetries. Their states form a continuum, of which one branch stands for all.

The Jacobian is singular along such a continuum. So one unknown is held for each flat direction,
which fixes the gauge.
"""

import numpy as np
from scipy.linalg import qr

from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.evaluator import Evaluator, Found
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import NEAR_A_BOUND

_ZERO = 1e5  # A singular value within this many times the rounding of the residuals is zero.


def flat_unknowns(chart: Chart, state: Evaluation) -> np.ndarray:
    """For each direction along which the equations do not change, the unknown that moves most.

    The directions are the Jacobian's null vectors, and QR with column pivoting picks the unknowns.
    """
    flat = np.zeros(chart.unknowns.size, bool)
    inner = np.flatnonzero((state.gap > NEAR_A_BOUND) & ~chart.fixable)
    block = state.jacobian[np.ix_(inner, inner)] / state.noise[inner, None]
    if block.size and np.isfinite(block).all():
        _, values, directions = np.linalg.svd(block)
        if count := (values < _ZERO).sum():
            flat[inner[qr(directions[-count:], pivoting=True)[2][:count]]] = True
    return flat


def suits(chart: Chart, active: ActiveSet, state: Evaluation) -> bool:
    """Whether a state beside a crossing belongs with this active set.

    The symmetric branch is followed with all unknowns free, and a continuum with its flat ones
    held. Beside the crossing one more direction may seem flat, which is that of the branch itself.
    """
    held, flat = (active.flat & ~chart.fixable).sum(), flat_unknowns(chart, state).sum()
    return bool(chart.steps) or held <= flat <= held + 1


def in_one_gauge(
    evaluator: Evaluator, ends: list[Found], params: Values, level: int
) -> list[Found]:
    """The same states, with those of a continuum moved along it to where the flat unknowns are 0.

    Under a rotation that plane meets every orbit, down to the symmetric state. If no state can be
    moved there, they stay where they are.
    """
    chart = evaluator.chart
    if chart.unknowns.size < 2 or chart.steps:
        return ends

    def with_flat_unknowns(root: Found) -> Found:
        flat = flat_unknowns(chart, evaluator.at_position(root.position, root.held, params, level))
        return root._replace(flat=flat) if flat.any() else root

    def is_on_a_continuum(root: Found) -> bool:
        return bool((root.flat & (root.held == 0) & ~chart.fixable).any())

    roots = [with_flat_unknowns(end) for end in ends if end.converged]
    if not (continuum := [*filter(is_on_a_continuum, roots)]):
        return roots
    starts = np.array([np.where(x.flat & (x.held == 0), 0, x.position) for x in continuum])
    again = (with_flat_unknowns(x) for x in evaluator.search(starts, params, level) if x.converged)
    moved = [*filter(is_on_a_continuum, again)]
    return [root for root in roots if not is_on_a_continuum(root)] + (moved or continuum)
