"""Branch switching: the ways out of a node, which is a crossing or a junction."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import ROUNDING, Failure, Sample, null_vector
from jaxrs._phases.branches import symmetry
from jaxrs._phases.branches.arcs import Cause, Ending
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.equations.walls import is_held_rightly
from jaxrs._solve.tolerances import FADED

# The lengths of the first step, in the order in which they are tried. The shorter ones are for a
# branch that soon turns back or ends.
_OFF_A_CROSSING = 1e-3, 1e-4, 1e-5
_ALONG_A_WALL = 1e-5, 1e-7, 1e-9, 1e-11
_OFF_A_WALL = 0.2, 0.01

_REACH = 0.5  # How far the first step may be corrected.
_STRAIGHT = 0.98  # The cosine between a chord and the tangent at its end, on a straight branch.


class Departure(NamedTuple):
    """A way out of a node: the branch, and the node and the first sample as points of it."""

    branch: DefiningSystem
    node: Sample
    first: Sample


def departures(branch: DefiningSystem, node: Sample, ending: Ending) -> Iterator[Departure]:
    """Every way out of the end of an arc, the way back included."""
    if ending.cause is Cause.CROSSING:
        yield from _from_a_crossing(branch, node)
    elif ending.cause is Cause.JUNCTION:
        yield from _from_a_junction(branch, node, ending.unknown)


def _from_a_crossing(branch: DefiningSystem, node: Sample) -> Iterator[Departure]:
    """The Jacobian has a second null vector there, across the tangent, which leads to the other
    branch. If it has still more, the shorter steps would be lost in rounding."""
    local = branch.linearise(node.z, node.level)
    across = null_vector(np.vstack([local.jacobian, node.tangent]))
    singular_values = np.linalg.svd(local.jacobian / local.noise[:, None], compute_uv=False)
    lengths = _OFF_A_CROSSING if (singular_values < FADED).sum() < 2 else _OFF_A_CROSSING[:1]
    for direction in (node.tangent, -node.tangent, across, -across):
        steps = [*_first_steps(branch, node.z, direction, node.level, lengths)]
        if departure := _off_a_crossing(branch, node, steps):
            yield departure


def _off_a_crossing(branch: DefiningSystem, node: Sample, steps: list[Sample]) -> Departure | None:
    """The departure by the longest step that leaves nothing out: its branch is still straight, and
    the next shorter step is on the same side of any further crossing."""
    for first, nearer in itertools.zip_longest(steps, steps[1:]):
        if released := _released(branch, node.z, first):
            return released
        straight = (first.z - node.z) @ first.tangent > _STRAIGHT * curves.distance(node, first)
        if nearer is None or (straight and first.orientation == nearer.orientation):
            exists = is_held_rightly(branch.active, state_of(first))
            if exists and symmetry.suits(branch.frame.chart, branch.active, state_of(steps[0])):
                return _departure(branch, node.z, first, node.level)
            break
    return None


def _released(branch: DefiningSystem, node: np.ndarray, first: Sample) -> Departure | None:
    """The departure from a crossing that lifts a held unknown off its wall at once, as a
    magnetisation m does with q ∝ m². That unknown is set free at its extrapolated root."""
    active, state = branch.active, state_of(first)
    lifted = (active.held != 0) & state.regular & ~state.root_on_bound & (state.depth < 0)
    if not lifted.any():
        return None
    free = active.free | lifted
    other = DefiningSystem(
        branch.frame, (ActiveSet(active.base, active.held * ~lifted, free, free),)
    )
    position = active.position(first.z) - active.held * np.log1p(-np.where(lifted, state.depth, 0))
    heading = np.zeros(len(free))
    heading[active.free] = first.tangent[:-1]
    guess, normal = np.append(position[free], first.z[-1]), np.append(heading[free], 0)
    try:
        first = curves.correct(other, guess, normal, first.level, _REACH)
    except Failure:
        return None
    start = np.append(active.position(node)[free], node[-1])
    chord = (first.z - start) / np.linalg.norm(first.z - start)
    states = branch.linearise(node, first.level).data
    return Departure(other, Sample(start, chord, first.level, states), first)


def _from_a_junction(branch: DefiningSystem, node: Sample, unknown: int) -> Iterator[Departure]:
    """Both ways along the wall with the unknown held, and then inwards with it free."""
    position, side = branch.active.position(node.z), state_of(node).side[unknown]
    for hold in (side, 0):
        active = branch.active.holding(position, unknown, hold)
        other = DefiningSystem(branch.frame, (active,))
        z = np.append(position[active.free], node.z[-1])
        ways: list[tuple[np.ndarray, Sequence[float]]]
        if hold:
            along = null_vector(other.linearise(z, node.level).jacobian)
            ways = [(along, _ALONG_A_WALL), (-along, _ALONG_A_WALL)]
        else:
            ways = [(-side * active.along(unknown), _OFF_A_WALL)]
        for direction, lengths in ways:
            steps = _first_steps(other, z, direction, node.level, lengths)
            if first := next((x for x in steps if is_held_rightly(active, state_of(x))), None):
                yield _departure(other, z, first, node.level)


def _first_steps(
    branch: DefiningSystem,
    z: np.ndarray,
    direction: np.ndarray,
    level: int,
    lengths: Sequence[float],
) -> Iterator[Sample]:
    """The samples that steps of these lengths lead to, within the parameter's domain."""
    lowest, highest = branch.frame.axes[0].edges
    for length in lengths:
        with contextlib.suppress(Failure):
            first = curves.correct(branch, z + length * direction, direction, level, _REACH)
            if lowest - ROUNDING <= first.z[-1] <= highest + ROUNDING:
                yield first


def _departure(branch: DefiningSystem, node: np.ndarray, first: Sample, level: int) -> Departure:
    """A node has no tangent of its own. On a short arc, it is the first sample's mirrored in the
    chord. Where the branch has turned too far for that, it is the first sample's as it is."""
    chord = (first.z - node) / np.linalg.norm(first.z - node)
    cosine = chord @ first.tangent
    tangent = 2 * cosine * chord - first.tangent if cosine > 0.99 else first.tangent
    states = branch.linearise(node, level).data
    return Departure(branch, Sample(node, tangent, level, states), first)
