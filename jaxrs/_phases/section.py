"""All states along one axis, with their critical points."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases import critical, equilibrium
from jaxrs._phases.branches import Cause, explore
from jaxrs._phases.critical import CAPACITY, Critical
from jaxrs._phases.frame import Frame
from jaxrs._phases.locus import reading_of
from jaxrs._phases.seeds import Seeder
from jaxrs._phases.stretches import Stretch, for_drawing, stretches
from jaxrs._phases.walls import NEAR

UNSTABLE_BRANCH = "an unstable branch"

_AT_THE_END = 1e-9  # A critical point this near the range is in it.


class Section:
    """The branches over a frame's only axis.

    They are followed over a margin too, which joins those that fold outside the range.

    Attributes:
        lost: What could not be followed, where and why.
    """

    def __init__(self, frame: Frame, seeder: Seeder, seeds: int, steps: int, margin: float) -> None:
        axis = frame.axes[0]._replace(steps=steps)
        self.frame = frame = dataclasses.replace(frame, axes=(axis,))
        self._low, self._high = frame.axes[0].ends
        arcs, self.lost = explore(frame, seeder, seeds, margin)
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
        self._found = list(critical.at_tips(self._whole))
        self._inside: list[Stretch] = []
        for stretch in self._whole:
            if stretch.high > self._low + 1e-13 and stretch.low < self._high - 1e-13:
                with self._noting("a branch was lost", stretch.samples):
                    self._inside.append(stretch.part(self._low, self._high, 1e-13))
        self._reigns: list[equilibrium.Reign] | None = None
        with self._noting("the equilibrium is unknown", []):
            reigns = equilibrium.reigns(self._inside)
            self._found += critical.first_order(reigns)
            self._reigns = reigns
        if 0 in (self._low, self._high):  # Where α = 0, say, it is the domain that ends.
            self._found = [x for x in self._found if x.kind != CAPACITY or abs(x.place) > NEAR]
        self._critical: dict[str, list[Critical]] = {}

    def marked(self) -> list[tuple[list[Stretch], str]]:
        """The stretches in the range, in order, each equilibrium, metastable or unstable."""
        if self._reigns is not None:
            with self._noting("the equilibrium is unknown", []):
                return equilibrium.marked(
                    self._inside, self._reigns, [x.place for x in self._found]
                )
        return [([x], "stable" if x.stable else equilibrium.UNSTABLE) for x in self._inside]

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
                    points.extend(critical.zeros(near, output, same))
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
