"""All states along one axis, with their critical points."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases import critical, equilibrium
from jaxrs._phases.branches import Arc, Cause, explore
from jaxrs._phases.critical import CAPACITY, Critical
from jaxrs._phases.frame import Frame
from jaxrs._phases.locus import reading_of
from jaxrs._phases.seeds import Seeder
from jaxrs._phases.stretches import Stretch, for_drawing, stretches
from jaxrs._phases.walls import NEAR

UNSTABLE_BRANCH = "an unstable branch"

_SHARPEST = 400
_AT_THE_END = 1e-9  # A critical point this near the range is in it.


class Section:
    """The branches over a frame's only axis.

    They are followed over a margin too, which joins those that fold outside the range.

    Attributes:
        lost: What could not be followed, where and why.
        lost_at: The place on the axis, for those of the messages that have one.
    """

    def __init__(self, frame: Frame, seeder: Seeder, seeds: int, steps: int, margin: float) -> None:
        axis = frame.axes[0]._replace(steps=steps)
        self.frame = frame = dataclasses.replace(frame, axes=(axis,))
        self._low, self._high = frame.axes[0].ends
        arcs, self.lost = explore(frame, seeder, seeds, margin)
        self.lost_at: dict[str, float] = {}
        self._whole: list[Stretch] = []
        for arc in arcs:
            with self._noting("a branch was lost", arc.samples):
                self._whole.extend(x for x in stretches(arc) if not x.is_sliver)
            for sample, tip in zip((arc.samples[0], arc.samples[-1]), arc.tips, strict=True):
                if tip.cause is Cause.LOST and self._covers(sample.z[-1]):
                    where = frame.describe(sample.z[-1:])
                    stable = any(
                        reading_of(sample).stable for sample in arc.samples[1:-1] or [sample]
                    )
                    which = "a branch" if stable else UNSTABLE_BRANCH
                    self.lost.append(f"{which} was lost at {where}: {tip.reason}")
                    self.lost_at[self.lost[-1]] = float(sample.z[-1])
        self.lost += _too_fine(frame, arcs)
        self._found = list(critical.at_tips(self._whole))
        self._inside: list[Stretch] = []
        pad = 1e-4 * (self._high - self._low)  # So that a jump on the range's end has two sides.
        for stretch in self._whole:
            with self._noting("a branch was lost", stretch.samples):
                wide = self._low - pad, self._high + pad
                self._inside += _within([stretch], *wide) if stretch.stable else [stretch]
        self._reigns: list[equilibrium.Reign] | None = None
        with self._noting("the equilibrium is unknown", []):
            reigns = equilibrium.reigns(self._inside)
            self._found += critical.first_order(reigns)
            self._reigns = reigns
        if 0 in (self._low, self._high):  # Where α = 0, say, it is the domain that ends.
            self._found = [x for x in self._found if x.kind != CAPACITY or abs(x.place) > NEAR]
        self._critical: dict[str, list[Critical]] = {}

    @property
    def is_empty(self) -> bool:
        """Whether no state lies in the range."""
        return not any(x.high > self._low and x.low < self._high for x in self._inside)

    def marked(self) -> list[tuple[list[Stretch], str]]:
        """The stretches in the range, in order, each equilibrium, metastable or unstable."""
        chains = [([x], "stable" if x.stable else equilibrium.UNSTABLE) for x in self._inside]
        with self._noting("the equilibrium is unknown", []):
            if self._reigns is not None:
                chains = equilibrium.marked(
                    self._inside, self._reigns, [x.place for x in self._found]
                )
            chains = [(_within(chain, self._low, self._high), kind) for chain, kind in chains]
        return [(chain, kind) for chain, kind in chains if chain]

    def critical(self, kind: str) -> list[Critical]:
        """The points of a kind, or the zeros of the output with that name."""
        if kind not in self._critical:
            output = "entropy" if kind == critical.ZERO_ENTROPY else kind
            same = critical.ZERO_ENTROPY if output == "entropy" else kind
            points = [point for point in self._found if point.kind == same]
            if kind not in critical.STRUCTURAL:
                near = [x for x in self._whole if x.high >= self._low and x.low <= self._high]
                near = near if output in ("entropy", "replicon") else list(map(for_drawing, near))
                with self._noting(f"a zero of {output} was lost", []):
                    points.extend(critical.zeros(near, output, same, self._low, self._high))
            self._critical[kind] = critical.distinct([x for x in points if self._covers(x.place)])
        return self._critical[kind]

    def _covers(self, place: float) -> bool:
        return self._low - _AT_THE_END <= place <= self._high + _AT_THE_END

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
    overlapping = (x for x in parts if x.high > low + 1e-13 and x.low < high - 1e-13)
    return [stretch.part(low, high, 1e-13) for stretch in overlapping]


def _too_fine(frame: Frame, arcs: Sequence[Arc]) -> list[str]:
    """Steps suit an order parameter whose features are as wide as its interval, or about 1."""
    readings = [reading_of(sample) for arc in arcs for sample in arc.samples]
    sharpness = [reading.sharpness for reading in readings if reading.sharpness.size]
    typical = frame.probe.chart.unknowns.unpack(np.median(sharpness, axis=0)) if sharpness else {}
    return [
        f"{name} varies on so fine a scale that critical points may be missed: rescale it, or give "
        "it bounds that it nearly fills"
        for name, own in typical.items()
        if own.max() > _SHARPEST
    ]
