"""Arcs, cut into stretches over which the parameter rises and the stability stays."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches import Arc, Cause, Tip
from jaxrs._phases.frame import DRAWN
from jaxrs._phases.locus import Locus, reading_of
from jaxrs._phases.walls import NEAR, on_the_bound, walled

_UPRIGHT = 1e-6  # A branch steeper than this has no direction that stands clear of rounding.


@dataclasses.dataclass(eq=False)
class Stretch:
    """Samples in rising order of the parameter."""

    locus: Locus
    samples: list[Sample]
    tips: tuple[Tip, Tip]
    stable: bool

    def __post_init__(self) -> None:
        self.places = np.maximum.accumulate([sample.z[-1] for sample in self.samples])
        self.low, self.high = float(self.places[0]), float(self.places[-1])

    @property
    def is_sliver(self) -> bool:
        """Between two nodes this close, a stretch is made by a wall and is no state of its own."""
        ends = {tip.cause for tip in self.tips}
        return self.high - self.low < 2 * NEAR and ends <= {Cause.JUNCTION, Cause.CROSSING}

    def at(self, place: float, near: float = NEAR) -> Sample:
        """The state at a place, or at a tip that is `near` it."""
        if place <= self.low + near or place >= self.high - near:
            return self.samples[0 if place - self.low < self.high - place else -1]
        k = int(np.searchsorted(self.places, place))
        try:
            return curves.cut(self.locus, self.samples[k - 1], self.samples[k], -1, place)
        except Failure:  # As it may right beside a node.
            nearest = min(self.samples, key=lambda sample: abs(sample.z[-1] - place))
            if abs(nearest.z[-1] - place) > 1e-5:
                raise
            return nearest

    def part(self, low: float, high: float, near: float = NEAR) -> "Stretch":
        """What lies between two places."""
        whole = low <= self.low + near, high >= self.high - near
        inner = [
            sample
            for sample, place in zip(self.samples[1:-1], self.places[1:-1], strict=True)
            if (whole[0] or place > low) and (whole[1] or place < high)
        ]
        first = self.samples[0] if whole[0] else self.at(low, 0)
        last = self.samples[-1] if whole[1] else self.at(high, 0)
        start, stop = (
            tip if w else Tip(Cause.CUT) for tip, w in zip(self.tips, whole, strict=True)
        )
        return Stretch(self.locus, [first, *inner, last], (start, stop), self.stable)


def for_drawing(stretch: Stretch) -> Stretch:
    """With further samples so that a polyline looks smooth."""
    axis = stretch.locus.frame.axes[0]._replace(steps=DRAWN)
    low, high = axis.ends
    samples = stretch.samples[:1]
    for a, b in itertools.pairwise(stretch.samples):
        bow = abs(curves.interpolate(a, b, 0.5)[-1] - (a.z[-1] + b.z[-1]) / 2) / (high - low)
        moved = (np.abs(b.z - a.z) / (1 + (a.z / 4) ** 4))[:-1].max(initial=0)
        strides = abs(b.z[-1] - a.z[-1]) / axis.stride(a.z[-1])
        count = min(math.ceil(max(strides, moved / 0.1, math.sqrt(bow / 1e-4))), 8)
        with contextlib.suppress(Failure):
            samples += [curves.between(stretch.locus, a, b, k / count) for k in range(1, count)]
        samples.append(b)
    return dataclasses.replace(stretch, samples=samples)


def stretches(arc: Arc) -> Iterator[Stretch]:
    """Split an arc at its folds, and wherever else its stability changes."""
    if len(arc.samples) < 2:
        return
    locus = arc.locus

    def slope(sample: Sample) -> float:
        rate = float(sample.tangent[-1])
        return 0.0 if abs(rate) < 1e-3 and walled(locus, sample) else rate

    def stability(sample: Sample) -> float:
        return 1.0 if reading_of(sample).stable else -1.0

    samples = curves.resolve_dips(locus, arc.samples, slope, _UPRIGHT)
    for end, tip in zip((0, -1), arc.tips, strict=True):
        samples[end] = _on_its_transition(locus, samples[end], tip)
    slopes = [slope(sample) for sample in samples]
    for end, tip in zip((0, -1), arc.tips, strict=True):
        slopes[end] *= tip.cause is not Cause.CROSSING  # A crossing's tangent is only estimated.
    folds = curves.sign_changes(slopes, _UPRIGHT)
    found = [(k, curves.locate(locus, samples[k], samples[k + 1], slope)) for k in folds]
    for piece, tips in _split(samples, arc.tips, found, Cause.FOLD):
        if len(piece) == 2 and curves.distance(*piece):
            piece.insert(1, curves.between(locus, piece[0], piece[1], 0.5))
        # At its tips, and where it is upright, a branch is too near marginal to judge.
        votes = [0, *(stability(s) * (abs(slope(s)) > _UPRIGHT) for s in piece[1:-1]), 0]
        flips = [
            k
            for k in curves.sign_changes(votes, 0)
            if stability(piece[k]) != stability(piece[k + 1])
        ]
        found = [(k, curves.locate(locus, piece[k], piece[k + 1], stability, 1e-10)) for k in flips]
        stable = next((vote for vote in votes if vote), stability(piece[len(piece) // 2])) > 0
        for part, ends in _split(piece, tips, found, Cause.FLIP):
            if part[0].z[-1] > part[-1].z[-1]:
                part, ends = [sample.reversed() for sample in part[::-1]], (ends[1], ends[0])
            yield Stretch(locus, part, ends, stable)
            stable = not stable


def _on_its_transition(locus: Locus, end: Sample, tip: Tip) -> Sample:
    """A junction that is a transition lies on the bound itself, and not on the wall."""
    reading, k = reading_of(end), tip.unknown
    if (
        tip.cause is Cause.JUNCTION
        and reading.regular[k]
        and (reading.rooted | reading.pinnable)[k]
    ):
        return end._replace(z=np.append(end.z[:-1], on_the_bound(locus, end, k)))
    return end


def _split(
    samples: Sequence[Sample], tips: tuple[Tip, Tip], found: list[tuple[int, Sample]], cause: Cause
) -> Iterator[tuple[list[Sample], tuple[Tip, Tip]]]:
    """The pieces between new samples, each of which follows the sample with the given index."""
    marks = [(0, samples[0], tips[0]), *((k, new, Tip(cause)) for k, new in found)]
    marks.append((len(samples) - 2, samples[-1], tips[1]))
    for (start, first, before), (stop, last, after) in itertools.pairwise(marks):
        inner = [s for s in samples[start + 1 : stop + 1] if s is not first and s is not last]
        yield [first, *inner, last], (before, after)
