"""States near a wall: whether they belong there, and where their branch meets the bound itself.

A *junction* is a place at which an unknown reaches or leaves its wall.
"""

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.tolerances import DEPTH_ROUNDING, SAME_NODE

DEEPEST = 1 + DEPTH_ROUNDING
"""A root that lies deeper than this is beyond its bound."""

_CLEAR = 6.5
"""How far from a wall, in the coordinate, a branch is extrapolated from. Nearer there is more
rounding, and farther more curvature."""

_NO_PUSH = 1e-9  # Along a line, an unknown stays pinned until it is drawn inwards by this much.


def is_held_rightly(active: ActiveSet, state: Evaluation) -> bool:
    """Whether a state exists, with every held unknown pinned to its bound or at a root behind its
    wall, and every collapsed step of symmetry breaking stable."""
    behind = state.root_on_bound | (state.regular & (state.depth > 0) & (state.depth < DEEPEST))
    belongs = np.where(state.pinnable, state.push > 0, behind) | (active.held == 0)
    return bool(state.inside and state.replicon > 0 and belongs.all())


def margins(active: ActiveSet, state: Evaluation) -> np.ndarray:
    """Test functions for a line: all are positive while a state keeps its active set."""
    behind = np.where(state.root_on_bound, 1, np.minimum(state.depth, DEEPEST - state.depth))
    held = np.where(state.pinnable, state.push + _NO_PUSH, behind)
    each = np.where(active.free, state.room, np.where(active.held * ~active.equations, held, 1))
    return np.append(each, 1 if state.inside else -1)


def is_near_a_wall(system: DefiningSystem, sample: Sample) -> bool:
    """Whether a free unknown is so near its wall that rounding hides where the place is heading."""
    return bool((state_of(sample).room[system.active.free] < _CLEAR + 0.5).any())


def clear_of_the_wall(
    branch: DefiningSystem, junction: Sample, unknown: int
) -> tuple[Sample, float]:
    """The branch on which the unknown is free, a little way from a junction, and the derivative of
    its place in that unknown's coordinate, taken inwards."""
    position = branch.active.position(junction.z)
    released = branch.active.holding(position, unknown, 0)
    inward = -state_of(junction).side[unknown] * released.along(unknown)
    guess = np.append(position[released.free], junction.z[-1]) + _CLEAR * inward
    interior = DefiningSystem(branch.frame, (released,))
    clear = curves.correct(interior, guess, inward, junction.level, reach=0.1)
    return clear, float(clear.tangent[-1] / (clear.tangent @ inward))


def on_the_bound(
    branch: DefiningSystem, junction: Sample, unknown: int, within: float = SAME_NODE
) -> float:
    """The place at which that branch meets the bound, if this is `within` reach of the junction.

    The place is linear in the gap, and the coordinate is the gap's logarithm. So the derivative in
    the coordinate is all that is left of the way.
    """
    try:
        clear, slope = clear_of_the_wall(branch, junction, unknown)
    except Failure:
        return float(junction.z[-1])
    place = clear.z[-1] - slope
    return float(place if abs(place - junction.z[-1]) < within else junction.z[-1])
