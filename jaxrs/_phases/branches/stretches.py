"""Arcs, cut into stretches over which the parameter rises and the stability stays the same."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches.arcs import Arc, Cause, Ending
from jaxrs._phases.equations import walls
from jaxrs._phases.equations.axis import DRAWN_STEPS
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.tolerances import ROUGH_NODE, SAME_NODE, SAME_PLACE

# A branch is vertical if its place moves more slowly than this, since rounding then hides the sign.
_VERTICAL, _VERTICAL_NEAR_A_WALL = 1e-6, 1e-3

# A drawn line may stray from the branch by this share of the range, and a coordinate may change by
# this much between its points, with at most so many points for each step of the continuation.
_SAG, _DRAWN_CHANGE, _MOST_DRAWN = 1e-4, 0.1, 8

Piece = tuple[list[Sample], tuple[Ending, Ending]]


@dataclasses.dataclass(eq=False)
class Stretch:
    """Samples of a branch, in rising order of their places, which run from `low` to `high`."""

    system: DefiningSystem
    samples: list[Sample]
    endings: tuple[Ending, Ending]
    stable: bool

    def __post_init__(self) -> None:
        self.places = np.maximum.accumulate([sample.z[-1] for sample in self.samples])
        self.low, self.high = float(self.places[0]), float(self.places[-1])

    @property
    def is_sliver(self) -> bool:
        """Between two nodes this close, a stretch is made by a wall and is no state of its own.

        A state on a bound may also outlive its transition by as much as rounding moves a junction.
        """
        if self.high - self.low < ROUGH_NODE and any(map(self._lingers, self.endings)):
            return True
        causes = {ending.cause for ending in self.endings}
        return self.high - self.low < 2 * SAME_PLACE and causes <= {Cause.JUNCTION, Cause.CROSSING}

    def _lingers(self, ending: Ending) -> bool:
        middle, k = state_of(self.samples[len(self.samples) // 2]), ending.unknown
        is_cut = any(end.cause is Cause.CUT for end in self.endings)
        is_held = ending.cause is Cause.JUNCTION and self.system.active.held[k]
        return bool(is_held and middle.root_on_bound[k] and not is_cut)

    def at(self, place: float, near: float = SAME_PLACE) -> Sample:
        """The state at a place, or at an end that is `near` it."""
        if place <= self.low + near or place >= self.high - near:
            return self.samples[0 if place - self.low < self.high - place else -1]
        k = int(np.searchsorted(self.places, place))
        try:
            return curves.cut(self.system, self.samples[k - 1], self.samples[k], -1, place)
        except Failure:  # Right beside a node the equations are singular, and a sample must do.
            nearest = min(self.samples, key=lambda sample: abs(sample.z[-1] - place))
            if abs(nearest.z[-1] - place) > 10 * SAME_NODE:
                raise
            return nearest

    def part(self, low: float, high: float, near: float = SAME_PLACE) -> "Stretch":
        """What lies between two places. An end that is `near` one of them is kept."""
        samples, (start, stop) = list(self.samples), self.endings
        inner = np.ones(len(samples), bool)
        if low > self.low + near:
            samples[0], start = self.at(low, 0), Ending(Cause.CUT)
            inner[1:-1] &= self.places[1:-1] > low
        if high < self.high - near:
            samples[-1], stop = self.at(high, 0), Ending(Cause.CUT)
            inner[1:-1] &= self.places[1:-1] < high
        return Stretch(
            self.system, [*itertools.compress(samples, inner)], (start, stop), self.stable
        )

    def for_drawing(self) -> "Stretch":
        """The same with further samples, so that a polyline through them looks smooth."""
        axis = self.system.frame.axes[0]._replace(steps=DRAWN_STEPS)
        low, high = axis.ends
        samples = self.samples[:1]
        for a, b in itertools.pairwise(self.samples):
            sag = abs(curves.interpolate(a, b, 0.5)[-1] - (a.z[-1] + b.z[-1]) / 2) / (high - low)
            # A coordinate far out in the chart hardly changes its variable.
            change = (np.abs(b.z - a.z) / (1 + (a.z / 4) ** 4))[:-1].max(initial=0)
            steps = abs(b.z[-1] - a.z[-1]) / axis.longest_step(a.z[-1])
            wanted = max(steps, change / _DRAWN_CHANGE, math.sqrt(sag / _SAG))
            count = min(math.ceil(wanted), _MOST_DRAWN)
            with contextlib.suppress(Failure):
                samples += [curves.between(self.system, a, b, k / count) for k in range(1, count)]
            samples.append(b)
        return dataclasses.replace(self, samples=samples)


def stretches(arc: Arc) -> Iterator[Stretch]:
    """Split an arc at its folds, and wherever else its stability changes."""
    if len(arc.samples) < 2:
        return
    for piece in _between_folds(arc):
        yield from _by_stability(arc.system, *piece)


def _slope(branch: DefiningSystem, sample: Sample) -> float:
    """d place / d arclength, which changes sign at a fold."""
    slope = float(sample.tangent[-1])
    hidden = abs(slope) < _VERTICAL_NEAR_A_WALL and walls.is_near_a_wall(branch, sample)
    return 0.0 if hidden else slope


def _between_folds(arc: Arc) -> Iterator[Piece]:
    branch, slope = arc.system, functools.partial(_slope, arc.system)
    samples = curves.resolve_dips(branch, arc.samples, slope, _VERTICAL)
    slopes = [slope(sample) for sample in samples]
    for end, ending in zip((0, -1), arc.endings, strict=True):
        samples[end] = _on_its_transition(branch, samples[end], ending)
        slopes[end] *= ending.cause is not Cause.CROSSING  # The tangent is only estimated there.
    folds = curves.sign_changes(slopes, _VERTICAL)
    found = [(k, curves.locate(branch, samples[k], samples[k + 1], slope)) for k in folds]
    return _split(samples, arc.endings, found, Cause.FOLD)


def _by_stability(
    branch: DefiningSystem, samples: list[Sample], endings: tuple[Ending, Ending]
) -> Iterator[Stretch]:
    """The stretches of a piece that has no fold.

    At its ends, and where it is vertical, a branch is too near marginal to be judged. So is a step
    of breaking, where rounding hides the push on a held unknown. Only the other samples vote.
    """

    def stability(sample: Sample) -> float:
        return 1.0 if state_of(sample).stable else -1.0

    def can_vote(sample: Sample) -> bool:
        state, active = state_of(sample), branch.active
        is_broken = not state.is_boundary and (branch.frame.chart.collapsible & active.free).any()
        is_hidden = is_broken and (np.abs(state.push) <= state.noise)[active.held != 0].any()
        return abs(_slope(branch, sample)) > _VERTICAL and not is_hidden

    if len(samples) == 2 and curves.distance(*samples):
        samples.insert(1, curves.between(branch, samples[0], samples[1], 0.5))
    votes = [0, *(stability(x) * can_vote(x) for x in samples[1:-1]), 0]
    found = [
        (k, curves.locate(branch, samples[k], samples[k + 1], stability, within=1e-10))
        for k in curves.sign_changes(votes, 0)
        if stability(samples[k]) != stability(samples[k + 1])
    ]
    stable = next((vote for vote in votes if vote), stability(samples[len(samples) // 2])) > 0
    for part, (start, stop) in _split(samples, endings, found, Cause.STABILITY):
        if part[0].z[-1] > part[-1].z[-1]:
            part, start, stop = [sample.reversed() for sample in part[::-1]], stop, start
        yield Stretch(branch, part, (start, stop), stable)
        stable = not stable


def _on_its_transition(branch: DefiningSystem, end: Sample, ending: Ending) -> Sample:
    """A junction that is a transition takes the place at which the bound itself is met."""
    state, k = state_of(end), ending.unknown
    if ending.cause is not Cause.JUNCTION or not state.regular[k]:
        return end
    if not (state.root_on_bound[k] or state.pinnable[k]):
        return end
    return end._replace(z=np.append(end.z[:-1], walls.on_the_bound(branch, end, k)))


def _split(
    samples: Sequence[Sample],
    endings: tuple[Ending, Ending],
    found: list[tuple[int, Sample]],
    cause: Cause,
) -> Iterator[Piece]:
    """The pieces between new samples, each of which follows the sample with the given index."""
    marks = [(0, samples[0], endings[0]), *((k, new, Ending(cause)) for k, new in found)]
    marks.append((len(samples) - 2, samples[-1], endings[1]))
    for (start, first, before), (stop, last, after) in itertools.pairwise(marks):
        inner = [x for x in samples[start + 1 : stop + 1] if x is not first and x is not last]
        yield [first, *inner, last], (before, after)
