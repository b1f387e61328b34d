"""Stretches as a user sees them: labelled equilibrium, metastable or unstable, and joined."""

import itertools
from collections.abc import Iterator, Sequence

from jaxrs._phases.branches.arcs import Cause
from jaxrs._phases.branches.comparison import are_copies, are_the_same, margin
from jaxrs._phases.branches.equilibrium import Phase, by_size
from jaxrs._phases.branches.stretches import Stretch
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.tolerances import ROUGH_NODE, SAME_NODE, SAME_PLACE

EQUILIBRIUM, METASTABLE, UNSTABLE = "equilibrium", "metastable", "unstable"
STABLE = "stable"
"""The label of a stable stretch if the equilibrium could not be found."""

_CLEARLY_HIGHER = 1e-6  # A share of the score's terms.

Chain = tuple[list[Stretch], str]
"""Stretches that run on into one another, and their label."""


def chains(
    stretches: Sequence[Stretch], phases: Sequence[Phase], transitions: Sequence[float]
) -> list[Chain]:
    """The stretches in parts with one label each, in order.

    A wall belongs to the method and not to the model. So parts are joined across a junction, unless
    one of the `transitions` lies there.
    """
    found: list[Chain] = []
    parts = [part for stretch in _without_copies(stretches) for part in _parts(stretch, phases)]
    for part, label in sorted(parts, key=lambda part: (part[0].low, part[0].high)):
        is_smooth = all(abs(place - part.low) > SAME_NODE for place in transitions)
        before = (x for x, own in found if is_smooth and own == label and _runs_into(x[-1], part))
        if chain := next(before, None):
            chain.append(part)
        else:
            found.append(([part], label))
    return found


def _without_copies(stretches: Sequence[Stretch]) -> list[Stretch]:
    """Of the stretches that a declared symmetry relates, only the one that `solve` would give."""
    if not (stretches and stretches[0].system.frame.landscape.has_copies):
        return list(stretches)

    def repeats(a: Stretch, b: Stretch) -> bool:
        if max(abs(a.low - b.low), abs(a.high - b.high)) > ROUGH_NODE:
            return False
        states = (state_of(x.at((a.low + a.high) / 2)) for x in (a, b))
        return are_copies(a.system.frame, *states)

    kept: list[Stretch] = []
    for stretch in by_size(stretches):
        kept += [] if any(repeats(stretch, other) for other in kept) else [stretch]
    return kept


def _runs_into(first: Stretch, second: Stretch) -> bool:
    return (
        first.endings[1].cause is second.endings[0].cause is Cause.JUNCTION
        and abs(first.high - second.low) < SAME_NODE
        and are_the_same(
            first.system.frame, state_of(first.samples[-1]), state_of(second.samples[0])
        )
    )


def _parts(stretch: Stretch, phases: Sequence[Phase]) -> Iterator[tuple[Stretch, str]]:
    own = [
        x for x in phases if x.high > stretch.low + SAME_PLACE and x.low < stretch.high - SAME_PLACE
    ]
    if not stretch.stable:
        yield stretch, UNSTABLE
    elif not own:
        yield stretch, _of_a_short_stretch(stretch, phases)
    else:
        for leads, group in itertools.groupby(own, lambda phase: stretch in phase.leaders):
            span = list(group)
            yield stretch.part(span[0].low, span[-1].high), EQUILIBRIUM if leads else METASTABLE


def _of_a_short_stretch(stretch: Stretch, phases: Sequence[Phase]) -> str:
    """One that is too short to have a phase of its own is compared with those around it."""
    place, state = stretch.low, state_of(stretch.samples[0])
    around = [x for x in phases if x.low - SAME_PLACE <= place <= x.high + SAME_PLACE]
    best = min((state_of(x.leaders[0].at(place)).score for x in around), default=state.score)
    return METASTABLE if best < state.score - margin(_CLEARLY_HIGHER, state) else EQUILIBRIUM
