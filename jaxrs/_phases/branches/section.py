"""All states along one axis, with their critical points: a curve, or one slice of a diagram."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxrs._numerics.curves import ROUNDING, Failure, Sample
from jaxrs._phases.branches import critical, equilibrium, labels
from jaxrs._phases.branches.arcs import Arc, Cause
from jaxrs._phases.branches.critical import CAPACITY, Critical
from jaxrs._phases.branches.ends import at_ends
from jaxrs._phases.branches.explore import explore
from jaxrs._phases.branches.seeds import Seeder
from jaxrs._phases.branches.stretches import Stretch, stretches
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.tolerances import SAME_PLACE

UNSTABLE_BRANCH = "an unstable branch"

_SHARPEST = 400  # The usual `Evaluation.sharpness` above which steps may pass over features.
_AT_THE_END = 1e-9  # A critical point this near the range is in it.
_PAD = 1e-4  # The range is widened by this share, so that a jump on its end has two sides.


class Section:
    """The branches over a frame's only axis.

    Args:
        frame: The model, and its axis.
        seeder: It finds the states from which branches are followed.
        seeds: At how many places it searches.
        steps: The least number of steps across the range.
        margin: How far beyond the range branches are followed, to join those that fold there.

    Attributes:
        lost: What could not be followed, where and why.
        lost_at: The place on the axis, for those of the messages that have one.
    """

    def __init__(self, frame: Frame, seeder: Seeder, seeds: int, steps: int, margin: float) -> None:
        axis = frame.axes[0]._replace(steps=steps)
        self.frame = frame = dataclasses.replace(frame, axes=(axis,))
        self._low, self._high = axis.ends
        arcs, self.lost = explore(frame, seeder, seeds, margin)
        self.lost_at: dict[str, float] = {}

        self._whole: list[Stretch] = []
        for arc in arcs:
            with self._noting("a branch was lost", arc.samples):
                self._whole.extend(x for x in stretches(arc) if not x.is_sliver)
            self._note_lost_ends(arc)
        self.lost += _too_fine(frame, arcs)

        self._inside: list[Stretch] = []
        pad = _PAD * (self._high - self._low)
        for stretch in self._whole:
            with self._noting("a branch was lost", stretch.samples):
                wide = self._low - pad, self._high + pad
                self._inside += _within([stretch], *wide) if stretch.stable else [stretch]

        self._found = list(at_ends(self._whole))
        self._phases: list[equilibrium.Phase] | None = None
        with self._noting("the equilibrium is unknown", []):
            phases = equilibrium.phases(self._inside)
            self._found += critical.first_order(phases)
            self._phases = phases
        if 0 in axis.ends:  # Where α = 0, say, it is the parameter's domain that ends.
            self._found = [
                x for x in self._found if x.kind != CAPACITY or abs(x.place) > SAME_PLACE
            ]
        self._critical: dict[str, list[Critical]] = {}

    @property
    def is_empty(self) -> bool:
        """Whether no state lies in the range."""
        return not any(x.high > self._low and x.low < self._high for x in self._inside)

    def chains(self) -> list[labels.Chain]:
        """The stretches in the range, in order, with their labels."""
        chains = [([x], labels.STABLE if x.stable else labels.UNSTABLE) for x in self._inside]
        with self._noting("the equilibrium is unknown", []):
            if self._phases is not None:
                chains = labels.chains(self._inside, self._phases, [x.place for x in self._found])
            chains = [(_within(chain, self._low, self._high), label) for chain, label in chains]
        return [(chain, label) for chain, label in chains if chain]

    def critical(self, kind: str) -> list[Critical]:
        """The points of a kind, or the zeros of the output with that name."""
        kind = critical.ZERO_ENTROPY if kind == "entropy" else kind
        if kind not in self._critical:
            points = [point for point in self._found if point.kind == kind]
            if kind not in critical.STRUCTURAL:
                points += self._zeros(kind, "entropy" if kind == critical.ZERO_ENTROPY else kind)
            elif kind == critical.CONTINUOUS and (inner := self.frame.landscape.model.inner):
                points += [x for output in inner.transitions for x in self._zeros(kind, output)]
            self._critical[kind] = critical.distinct([x for x in points if self._covers(x.place)])
        return self._critical[kind]

    def _zeros(self, kind: str, output: str) -> list[Critical]:
        """The entropy and the replicon vary as the state does, so its samples resolve them. Any
        other output may vary faster, and is sampled as densely as for a drawing."""
        found, usual = list[Critical](), ("entropy", "replicon", critical.CONTINUOUS)
        near = [x for x in self._whole if x.high >= self._low and x.low <= self._high]
        near = near if {kind, output} & {*usual} else [x.for_drawing() for x in near]
        with self._noting(f"a zero of {output} was lost", []):
            found.extend(critical.zeros(near, output, kind, self._low, self._high))
        return found

    def _covers(self, place: float) -> bool:
        return self._low - _AT_THE_END <= place <= self._high + _AT_THE_END

    def _note_lost_ends(self, arc: Arc) -> None:
        for end, ending in zip((arc.samples[0], arc.samples[-1]), arc.endings, strict=True):
            if ending.cause is Cause.LOST and self._covers(end.z[-1]):
                stable = any(state_of(sample).stable for sample in arc.samples[1:-1] or [end])
                which, where = (
                    "a branch" if stable else UNSTABLE_BRANCH,
                    self.frame.describe(end.z[-1:]),
                )
                self.lost.append(f"{which} was lost at {where}: {ending.reason}")
                self.lost_at[self.lost[-1]] = float(end.z[-1])

    @contextlib.contextmanager
    def _noting(self, what: str, samples: Sequence[Sample]) -> Iterator[None]:
        """Note a failure between samples that had been found, and go on."""
        try:
            yield
        except Failure as failure:
            places = [sample.z[-1] for sample in samples] or [self._low, self._high]
            low, high = (self.frame.describe(np.array([f(places)])) for f in (min, max))
            self.lost.append(f"{what} between {low} and {high}: {failure}")


def _within(parts: Sequence[Stretch], low: float, high: float) -> list[Stretch]:
    overlapping = (x for x in parts if x.high > low + ROUNDING and x.low < high - ROUNDING)
    return [stretch.part(low, high, ROUNDING) for stretch in overlapping]


def _too_fine(frame: Frame, arcs: Sequence[Arc]) -> list[str]:
    """Steps suit an order parameter whose features are as wide as its interval, or about 1."""
    states = [state_of(sample) for arc in arcs for sample in arc.samples]
    sharpness = [state.sharpness for state in states if not state.is_boundary]
    typical = frame.chart.unknowns.unpack(np.median(sharpness, axis=0)) if sharpness else {}
    inner = frame.landscape.model.inner
    return [
        f"{name} varies on so fine a scale that critical points may be missed: rescale it, or give "
        "it bounds that it nearly fills"
        for name, own in typical.items()
        if own.max() > _SHARPEST and not (inner and name == inner.name)
    ]
