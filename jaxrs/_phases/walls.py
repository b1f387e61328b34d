"""Seeing past the rounding that grows as an unknown nears its wall."""

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.locus import Locus, reading_of

NEAR = 2e-7
"""Places on an axis this close are one. A wall moves a node by less."""

ROUGH = 1e-4
"""How far rounding may move a junction, in a formula that loses digits near its bound."""

_CLEAR_OF_THE_WALL = 6.5  # In the coordinate. It balances rounding against extrapolation.


def walled(locus: Locus, sample: Sample) -> bool:
    """Whether a free unknown is so near its wall that rounding hides where the axes are heading."""
    return bool((reading_of(sample).room[locus.faces[0].free] < 7).any())


def clear_of_the_wall(branch: Locus, junction: Sample, unknown: int) -> tuple[Sample, float]:
    """The interior branch a little way from a junction, and d place / d coordinate inwards."""
    position, side = branch.position(junction.z), reading_of(junction).side[unknown]
    face = branch.faces[0].holding(position, unknown, 0)
    inward = -side * np.append(np.arange(len(position))[face.free] == unknown, 0)
    guess = np.append(position[face.free], junction.z[-1]) + _CLEAR_OF_THE_WALL * inward
    clear = curves.correct(Locus(branch.frame, (face,)), guess, inward, junction.level, 0.1)
    return clear, float(clear.tangent[-1] / (clear.tangent @ inward))


def on_the_bound(branch: Locus, junction: Sample, unknown: int, reach: float = 5 * NEAR) -> float:
    """The place at which the interior branch meets the bound itself. It is linear in the gap."""
    try:
        clear, slope = clear_of_the_wall(branch, junction, unknown)
    except Failure:
        return float(junction.z[-1])
    place = clear.z[-1] - slope
    return float(place if abs(place - junction.z[-1]) < reach else junction.z[-1])
