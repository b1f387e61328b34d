"""Critical points along one axis: their kinds, and those that lie inside stable stretches.

`ends.py` finds those at which a stable stretch ends.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Sample
from jaxrs._phases.branches.arcs import Cause, Ending
from jaxrs._phases.branches.equilibrium import Phase, jumps
from jaxrs._phases.branches.stretches import Stretch
from jaxrs._phases.equations.conditions import Coexistence, Zero
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.tolerances import ROUGH_NODE, SAME_PLACE, UNRESOLVED_GAP

SPINODAL, FIRST_ORDER, CONTINUOUS = "spinodal", "first_order", "continuous"
CAPACITY, ZERO_ENTROPY = "capacity", "zero_entropy"
STRUCTURAL = (SPINODAL, FIRST_ORDER, CONTINUOUS, CAPACITY)
"""The kinds that need no particular output."""

_NO_SIGN = 1e-9  # An output has no sign below this share of its largest value, or of 1 if less.
_LEAST_SIGNED, _OF_THE_FREE_ENERGY = 1e-14, 1e-13  # Nor below this, or this share of f.
_VANISHED = 1e-6  # At a zero, unlike a pole or a step, it is this share of its neighbours at most.
_SAME_FOLD = 1e-9  # Folds are located so well that two beside a cusp can be this close.


class Critical(NamedTuple):
    """A critical point: its place on the axis, its states, and its root z of a defining system."""

    kind: str
    place: float
    states: tuple[Evaluation, ...]
    system: DefiningSystem
    z: np.ndarray
    level: int
    ending: Ending = Ending(Cause.CUT)


def first_order(phases: Sequence[Phase]) -> Iterator[Critical]:
    """Where the equilibrium jumps between states of equal score."""
    for (below, a), (above, b) in jumps(phases):
        active_sets = below.system.active, above.system.active
        system = DefiningSystem(below.system.frame, active_sets, Coexistence())
        z, states = np.concatenate([a.z[:-1], b.z[:-1], a.z[-1:]]), a.data + b.data
        yield Critical(FIRST_ORDER, float(z[-1]), states, system, z, max(a.level, b.level))


def zeros(
    stretches: Sequence[Stretch], output: str, kind: str, low: float, high: float
) -> Iterator[Critical]:
    """Where an output of a stable state changes sign, between two places or next to them."""
    stable = [stretch for stretch in stretches if stretch.stable]

    def value(sample: Sample) -> float:
        return float(stable[0].system.frame.output(state_of(sample), output))

    sizes = np.abs([value(sample) for stretch in stable for sample in stretch.samples])
    floor = np.clip(_NO_SIGN * sizes[np.isfinite(sizes)].max(initial=0), _LEAST_SIGNED, _NO_SIGN)
    for stretch in stable:
        branch = stretch.system
        system = DefiningSystem(branch.frame, branch.active_sets, Zero(output))
        samples = curves.resolve_dips(branch, _resolved(stretch), value, floor)
        values = [value(sample) for sample in samples]
        energies = np.abs([branch.frame.potential(state_of(sample)) for sample in samples])
        for k in curves.sign_changes(values, np.maximum(floor, _OF_THE_FREE_ENERGY * energies)):
            if samples[k + 1].z[-1] < low - SAME_PLACE or samples[k].z[-1] > high + SAME_PLACE:
                continue
            zero = curves.locate(branch, samples[k], samples[k + 1], value)
            if abs(value(zero)) <= _VANISHED * max(abs(values[k]), abs(values[k + 1])):
                yield Critical(kind, float(zero.z[-1]), zero.data, system, zero.z, zero.level)


def _resolved(stretch: Stretch) -> list[Sample]:
    """Its samples, but for those at which q₁ is so near q₀ that the outputs are uncertain."""
    closing = [end.unknown for end in stretch.endings if end.cause is Cause.COLLAPSING]
    return [x for x in stretch.samples if (state_of(x).gap[closing] > UNRESOLVED_GAP).all()]


def distinct(points: Sequence[Critical]) -> list[Critical]:
    """In order, with one of each that several stretches share or that a symmetry repeats."""
    groups: list[list[Critical]] = []
    for point in sorted(points, key=lambda point: point.place):
        if groups and _coincide(groups[-1][-1], point):
            groups[-1].append(point)
        else:
            groups.append([point])
    return [max(group, key=_preference) for group in groups]


def _coincide(first: Critical, second: Critical) -> bool:
    if Cause.BREAKING in (first.ending.cause, second.ending.cause):
        within = 3 * ROUGH_NODE  # A replicon that only touches 0 is all rounding so near its zero.
    elif second.kind == SPINODAL and second.ending.cause is Cause.FOLD:
        within = _SAME_FOLD
    else:
        within = SAME_PLACE
    return second.place - first.place < within


def _preference(point: Critical) -> tuple[bool, int, bool, list[float]]:
    """Of points that coincide, the one is kept whose line can be followed farthest.

    A continuous transition is defined best by its node. A junction's line goes on where only one of
    the states that meet there stays stable. The larger order parameters break a tie, as in `solve`.
    """
    cause = point.ending.cause
    return (
        cause in (Cause.JUNCTION, Cause.CROSSING) or point.kind != CONTINUOUS,
        int(np.count_nonzero(point.system.active.held)),
        cause is Cause.JUNCTION,
        np.round(point.states[0].outputs, 6).tolist(),
    )
