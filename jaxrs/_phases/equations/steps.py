"""How far one step of continuation may go."""

import numpy as np

from jaxrs._numerics.curves import Sample
from jaxrs._phases.equations.system import DefiningSystem

_USUAL = 0.3  # In a coordinate near 0. Farther out, a step may be this share of the coordinate.
_LONGEST = 20.0
_LONGEST_WHEN_STILL = 3.0  # A branch that stands still in its place may fold at any step.
_STILL = 1e-4


def longest_steps(system: DefiningSystem, sample: Sample) -> np.ndarray:
    """For each element of z. They are longer in the tails of the chart, where the equations are
    nearly linear in the coordinates, but none goes far past a wall."""
    each = np.clip(_USUAL * (np.abs(sample.z) - 1), _USUAL, _LONGEST)
    for active, part, state in zip(system.active_sets, system.parts, sample.data, strict=True):
        outwards = sample.tangent[part] * state.side[active.free] > 0
        past_the_wall = np.maximum(state.room[active.free], 0) + _USUAL
        each[part] = np.where(outwards, np.minimum(each[part], past_the_wall), each[part])
    if np.abs(sample.tangent[system.axes]).max() < _STILL:
        each = np.minimum(each, _LONGEST_WHEN_STILL)
    places = zip(system.frame.axes, sample.z[system.axes], strict=True)
    each[system.axes] = [axis.longest_step(place) for axis, place in places]
    return each
