"""Which stable stretch is the equilibrium where, and the first-order transitions between them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from jaxrs._numerics.curves import ROUNDING, Sample
from jaxrs._phases.branches.comparison import are_mirror_images, are_the_same, margin
from jaxrs._phases.branches.stretches import Stretch
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.tolerances import SAME_NODE, SAME_PLACE

# Scores are tied within these shares of their terms. States that a symmetry may relate get more,
# since the last step of Newton's method is not symmetric, and nor is a quadrature rule.
_TIED, _TIED_BY_SYMMETRY, _TIED_BY_QUADRATURE = 1e-14, 1e-12, 1e-9

_EQUAL_AT_A_JUMP = 1e-8  # If scores differ by more, the equilibrium changed because a state ended.
_NO_JUMP = 1e-6  # States are not known well enough to call a smaller difference a jump.
_MOST_INTERLUDES = 6


class Phase(NamedTuple):
    """An interval with its equilibrium: several stretches, if a symmetry makes them equal."""

    low: float
    high: float
    leaders: tuple[Stretch, ...]


def phases(stretches: Sequence[Stretch]) -> list[Phase]:
    """The equilibrium wherever a state is stable, in order."""
    stable = [stretch for stretch in stretches if stretch.stable]
    ends = np.sort([end for stretch in stable for end in (stretch.low, stretch.high)])
    found: list[Phase] = []
    for low, high in itertools.pairwise(ends[np.diff(ends, prepend=-np.inf) > SAME_PLACE].tolist()):
        rivals = [x for x in stable if x.low < (low + high) / 2 < x.high]
        for phase in _Contest(rivals, low, high).phases():
            if found and found[-1].leaders == phase.leaders:
                phase = phase._replace(low=found.pop().low)
            found.append(phase)
    return found


class _Contest:
    """The stable stretches over an interval in which none begins or ends."""

    def __init__(self, rivals: list[Stretch], low: float, high: float) -> None:
        self._rivals, self._low, self._high = rivals, low, high
        self._sample, self._score = functools.cache(self._cut), functools.cache(self._rescored)

    def phases(self) -> Iterator[Phase]:
        """Who leads where. Two rivals may cross twice, so interludes are looked at too."""
        low, high = self._low, self._high
        if len(self._rivals) < 2:
            yield from [Phase(low, high, tuple(self._rivals))] if self._rivals else []
            return
        inner = self._interludes()
        # One leader throughout, or one change of leader, shows at the ends alone.
        if len(inner) <= 2 and len(self._leaders(low)) == len(self._leaders(high)) == 1:
            inner = [] if len(inner) < 2 or self._leaders(low) != self._leaders(high) else inner
        for start, stop in itertools.pairwise([low, *inner, high]):
            yield from self._settle(start, stop, 0)

    def _settle(self, start: float, stop: float, depth: int) -> Iterator[Phase]:
        """Find where the leaders at two places have equal scores. If a third stretch is lower than
        both there, settle each side again."""
        before, after = self._leaders(start), self._leaders(stop)
        if (both := [x for x in before if x in after]) or depth > len(self._rivals):
            yield Phase(start, stop, tuple(both or self._leaders((start + stop) / 2)))
            return
        pair, score = (before[0], after[0]), self._score
        tie = brentq(lambda at: score(pair[0], at) - score(pair[1], at), start, stop, xtol=ROUNDING)
        slack = margin(_TIED_BY_QUADRATURE, *(state_of(self._sample(x, tie)) for x in pair))
        if min(score(x, tie) for x in self._rivals) >= min(score(x, tie) for x in pair) - slack:
            yield from (Phase(start, tie, tuple(before)), Phase(tie, stop, tuple(after)))
        else:
            yield from self._settle(start, tie, depth + 1)
            yield from self._settle(tie, stop, depth + 1)

    def _leaders(self, place: float) -> list[Stretch]:
        """The stretch with the least score at a place, and those that tie with it."""
        best = min(self._rivals, key=lambda rival: self._score(rival, place))
        return [x for x in self._rivals if x is best or self._ties(x, best, place)]

    def _ties(self, rival: Stretch, best: Stretch, place: float) -> bool:
        frame, share = rival.system.frame, _TIED
        states = [state_of(self._sample(x, place)) for x in (rival, best)]
        same_extent = max(abs(rival.low - best.low), abs(rival.high - best.high)) < SAME_NODE
        if same_extent or are_mirror_images(frame, *states):
            share = _TIED_BY_QUADRATURE if frame.landscape.depth else _TIED_BY_SYMMETRY
        return self._score(rival, place) <= self._score(best, place) + margin(share, *states)

    def _interludes(self) -> list[float]:
        """To judge by the samples, the place of the clearest lead in each spell of one leader."""
        places = np.unique(np.concatenate([rival.places for rival in self._rivals]))
        places = places[(places > self._low + SAME_PLACE) & (places < self._high - SAME_PLACE)]
        if not places.size:
            return []
        sampled = [(x.places, [state_of(s).score for s in x.samples]) for x in self._rivals]
        scores = np.array([np.interp(places, *table) for table in sampled])
        lead = np.diff(np.sort(scores, axis=0)[:2], axis=0)[0]
        changes = np.flatnonzero(np.diff(scores.argmin(axis=0))) + 1
        clearest = [run[lead[run].argmax()] for run in np.split(np.arange(len(places)), changes)]
        return sorted(places[sorted(clearest, key=lambda k: -lead[k])[:_MOST_INTERLUDES]].tolist())

    def _cut(self, rival: Stretch, place: float) -> Sample:
        return rival.at(place, SAME_PLACE if place in (self._low, self._high) else 0)

    def _rescored(self, rival: Stretch, place: float) -> float:
        level = max(self._sample(other, place).level for other in self._rivals) + 1
        return _score(rival, self._sample(rival, place), place, level)


def _score(stretch: Stretch, sample: Sample, place: float, level: int) -> float:
    """The score at exactly this place and by this rule, so that rivals can be compared closely.

    The free energy is stationary, so a small error of the state does not matter.
    """
    score = float(stretch.system.states_at(np.append(sample.z[:-1], place), level)(0).score)
    return np.inf if np.isnan(score) else score


def jumps(found: Sequence[Phase]) -> Iterator[tuple[tuple[Stretch, Sample], ...]]:
    """The states below and above each place where the equilibrium jumps at equal score."""
    for before, after in itertools.pairwise(found):
        place = after.low
        if place - before.high > SAME_PLACE or set(before.leaders) & set(after.leaders):
            continue
        below, above = ([(x, x.at(place)) for x in by_size(p.leaders)] for p in (before, after))
        if any(_goes_on(*x, *y, place) for x, y in itertools.product(below, above)):
            continue
        sides = below[0], above[0]
        level = max(sample.level for _, sample in sides) + 1
        first, second = (_score(*side, place, level) for side in sides)
        if abs(first - second) <= margin(_EQUAL_AT_A_JUMP, *(state_of(x) for _, x in sides)):
            yield sides


def _goes_on(below: Stretch, a: Sample, above: Stretch, b: Sample, place: float) -> bool:
    """Whether one state continues the other. Ends that meet at a node may differ by more."""
    states = below.system.frame, state_of(a), state_of(b)
    meet = max(below.high - place, place - above.low) < SAME_NODE
    return are_the_same(*states) if meet else are_the_same(*states, within=_NO_JUMP)


def by_size(tied: Sequence[Stretch]) -> list[Stretch]:
    """The largest order parameters first, as `solve` breaks a tie."""

    def order_parameters(stretch: Stretch) -> list[float]:
        outputs = state_of(stretch.samples[len(stretch.samples) // 2]).outputs
        return outputs[: stretch.system.frame.chart.variables.size].tolist()

    return sorted(tied, key=order_parameters, reverse=True)
