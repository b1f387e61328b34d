"""Which stable stretch is the equilibrium where, and the first-order transitions between them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from jaxrs._numerics.curves import Sample
from jaxrs._phases.branches import Cause
from jaxrs._phases.locus import Locus, reading_of
from jaxrs._phases.probe import Reading
from jaxrs._phases.stretches import Stretch
from jaxrs._phases.walls import NEAR
from jaxrs._solve.tolerances import SCORE_ROUNDING

EQUILIBRIUM, METASTABLE, UNSTABLE = "equilibrium", "metastable", "unstable"

_NO_JUMP = 1e-6  # States are not known well enough to call a smaller difference a jump.


class Reign(NamedTuple):
    """An interval with its equilibrium: several stretches, if a symmetry makes them equal."""

    low: float
    high: float
    leaders: tuple[Stretch, ...]


def score(sample: Sample) -> float:
    """The value of the model's rule for the equilibrium."""
    return float(reading_of(sample).outputs[-1])


def margin(share: float, *readings: Reading) -> float:
    """A difference of scores that is this share of their terms, or else is all rounding."""
    scores = np.nan_to_num([reading.outputs[-1] for reading in readings], posinf=0, neginf=0)
    return share * max(x.size for x in readings) + SCORE_ROUNDING * np.abs(scores).max()


def _sharp_score(stretch: Stretch, sample: Sample, place: float, level: int) -> float:
    """The score at exactly this place and by this rule, so that rivals can be compared closely.

    The free energy is stationary, so a small error of the state does not matter.
    """
    z = np.append(sample.z[:-1], place)
    value = float(stretch.locus.looker(z, level, {})(0).outputs[-1])
    return np.inf if np.isnan(value) else value


def _mirrored(a: Stretch, b: Stretch, x: Sample, y: Sample) -> bool:
    """Whether a symmetry may relate two states: it keeps their extent, or their sizes."""
    frame = a.locus.frame
    sizes = [
        np.sort(
            np.abs(
                np.hstack(
                    [
                        np.ravel(frame.output(s.data[0], k)) / frame.unit(k)
                        for k in frame.probe.chart.direct.shapes
                    ]
                )
            ),
            None,
        )
        for s in (x, y)
    ]
    same_extent = max(abs(a.low - b.low), abs(a.high - b.high)) < 5 * NEAR
    return same_extent or bool(np.allclose(sizes[0], sizes[1], rtol=1e-6, atol=1e-9))


def same_state(locus: Locus, a: Sample, b: Sample, within: float = 5e-4) -> bool:
    """Whether two samples have the same order parameters, the conjugates aside."""
    for name in locus.frame.probe.chart.direct.shapes:
        x, y = (locus.frame.output(reading_of(sample), name) for sample in (a, b))
        if (np.abs(x - y) > within * (locus.frame.unit(name) + np.abs(x))).any():
            return False
    return True


def reigns(stretches: Sequence[Stretch]) -> list[Reign]:
    """The equilibrium wherever a state is stable, in order."""
    stable = [stretch for stretch in stretches if stretch.stable]
    tips = np.sort([end for stretch in stable for end in (stretch.low, stretch.high)])
    edges = tips[np.diff(tips, prepend=-np.inf) > NEAR].tolist()
    found: list[Reign] = []
    for low, high in itertools.pairwise(edges):
        middle = (low + high) / 2
        for reign in _contest([x for x in stable if x.low < middle < x.high], low, high):
            if found and found[-1].leaders == reign.leaders:
                reign = reign._replace(low=found.pop().low)
            found.append(reign)
    return found


def _contest(rivals: list[Stretch], low: float, high: float) -> Iterator[Reign]:
    """The reigns over an interval in which no stable stretch begins or ends."""
    if len(rivals) < 2:
        yield from [Reign(low, high, tuple(rivals))] if rivals else []
        return

    @functools.cache
    def state(rival: Stretch, place: float) -> Sample:
        return rival.at(place, NEAR if place in (low, high) else 0)

    @functools.cache
    def value(rival: Stretch, place: float) -> float:
        level = max(state(other, place).level for other in rivals) + 1
        return _sharp_score(rival, state(rival, place), place, level)

    def leaders(place: float) -> list[Stretch]:
        best = min(rivals, key=lambda rival: value(rival, place))
        least, tied = value(best, place), []
        for x in rivals:
            # A quadrature rule is not symmetric, and nor is the last step of Newton's method.
            loose = _mirrored(x, best, state(x, place), state(best, place))
            slack = (1e-9 if x.locus.frame.probe.landscape.depth else 1e-12) if loose else 1e-14
            slack = margin(slack, *state(x, place).data, *state(best, place).data)
            tied += [x] if x is best or value(x, place) <= least + slack else []
        return tied

    def settle(start: float, stop: float, depth: int) -> Iterator[Reign]:
        before, after = leaders(start), leaders(stop)
        if (both := [x for x in before if x in after]) or depth > len(rivals):
            yield Reign(start, stop, tuple(both or leaders((start + stop) / 2)))
            return
        crossing = brentq(
            lambda place: value(before[0], place) - value(after[0], place), start, stop, xtol=1e-13
        )
        # The two are equal there by construction. A third may be lower than both.
        pair = [value(x[0], crossing) for x in (before, after)]
        slack = margin(1e-9, *state(before[0], crossing).data, *state(after[0], crossing).data)
        if min(value(x, crossing) for x in rivals) >= min(pair) - slack:
            yield from (Reign(start, crossing, tuple(before)), Reign(crossing, stop, tuple(after)))
            return
        yield from settle(start, crossing, depth + 1)
        yield from settle(crossing, stop, depth + 1)

    inner = _interludes(rivals, low, high)
    if len(inner) <= 2 and len(leaders(low)) == len(leaders(high)) == 1:
        inner = [] if len(inner) < 2 or leaders(low) != leaders(high) else inner
    for start, stop in itertools.pairwise([low, *inner, high]):
        yield from settle(start, stop, 0)


def _interludes(rivals: list[Stretch], low: float, high: float) -> list[float]:
    """Places at which, to judge by the samples, a stretch leads only for a while."""
    places = np.unique(np.concatenate([rival.places for rival in rivals]))
    places = places[(places > low + NEAR) & (places < high - NEAR)]
    if not places.size:
        return []
    scores = np.array([np.interp(places, x.places, list(map(score, x.samples))) for x in rivals])
    lead = np.diff(np.sort(scores, axis=0)[:2], axis=0)[0]
    runs = np.split(np.arange(len(places)), np.flatnonzero(np.diff(scores.argmin(axis=0))) + 1)
    best = sorted((run[lead[run].argmax()] for run in runs), key=lambda k: -lead[k])
    return sorted(places[best[:6]].tolist())


def jumps(found: Sequence[Reign]) -> Iterator[tuple[tuple[Stretch, Sample], ...]]:
    """The states below and above each change of the equilibrium at equal score."""
    for before, after in itertools.pairwise(found):
        if after.low - before.high > NEAR or set(before.leaders) & set(after.leaders):
            continue
        below, above = (
            [(x, x.at(after.low)) for x in _by_size(reign.leaders)] for reign in (before, after)
        )
        goes_on = any(
            same_state(x.locus, a, b, _NO_JUMP)
            or (max(x.high - after.low, after.low - y.low) < 5 * NEAR and same_state(x.locus, a, b))
            for (x, a), (y, b) in itertools.product(below, above)
        )
        level = max(below[0][1].level, above[0][1].level) + 1
        first, second = (_sharp_score(*side[0], after.low, level) for side in (below, above))
        if not goes_on and abs(first - second) <= margin(
            1e-8, *below[0][1].data, *above[0][1].data
        ):
            yield below[0], above[0]


def _by_size(tied: Sequence[Stretch]) -> list[Stretch]:
    """The largest order parameters first, as `solve` breaks a tie."""

    def order(stretch: Stretch) -> list[float]:
        outputs = reading_of(stretch.samples[len(stretch.samples) // 2]).outputs
        return outputs[: stretch.locus.frame.probe.chart.variables.size].tolist()

    return sorted(tied, key=order, reverse=True)


def _parts(stretch: Stretch, found: Sequence[Reign]) -> Iterator[tuple[Stretch, str]]:
    """A stretch in parts, each `EQUILIBRIUM`, `METASTABLE` or `UNSTABLE`."""
    if not stretch.stable:
        yield stretch, UNSTABLE
        return
    own = [x for x in found if x.high > stretch.low + NEAR and x.low < stretch.high - NEAR]
    if not own:  # It is too short to have had a contest.
        own = [x for x in found if x.low - NEAR <= stretch.low <= x.high + NEAR]
        rivals = [score(x.leaders[0].at(stretch.low)) for x in own]
        mine = score(stretch.samples[0])
        yield (
            stretch,
            METASTABLE
            if min(rivals, default=mine) < mine - margin(1e-6, *stretch.samples[0].data)
            else EQUILIBRIUM,
        )
        return
    for leads, group in itertools.groupby(own, lambda reign: stretch in reign.leaders):
        span = list(group)
        yield stretch.part(span[0].low, span[-1].high), EQUILIBRIUM if leads else METASTABLE


def marked(
    stretches: Sequence[Stretch], found: Sequence[Reign], breaks: Sequence[float]
) -> list[tuple[list[Stretch], str]]:
    """Chains of stretches, each of one kind. They run on through a wall, unless at a break."""
    chains: list[tuple[list[Stretch], str]] = []
    parts = [part for stretch in stretches for part in _parts(stretch, found)]
    for part, kind in sorted(parts, key=lambda part: (part[0].low, part[0].high)):
        inert = part.tips[0].cause is Cause.JUNCTION
        inert &= all(abs(place - part.low) > 5 * NEAR for place in breaks)
        for chain, own in chains if inert else []:
            last = chain[-1]
            meets = abs(last.high - part.low) < 5 * NEAR and last.tips[1].cause is Cause.JUNCTION
            if own == kind and meets and same_state(part.locus, last.samples[-1], part.samples[0]):
                chain.append(part)
                break
        else:
            chains.append(([part], kind))
    return chains
