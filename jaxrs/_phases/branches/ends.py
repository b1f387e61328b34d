"""The critical points at which a stable stretch ends, each with the equations that define it.

If another stable stretch goes on from the same state, the transition is continuous. Otherwise it is
a capacity if the state has left its domain, and a spinodal if it has not.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics.curves import Sample, null_vector
from jaxrs._phases.branches.arcs import Cause, Ending
from jaxrs._phases.branches.comparison import are_the_same
from jaxrs._phases.branches.critical import CAPACITY, CONTINUOUS, SPINODAL, ZERO_ENTROPY, Critical
from jaxrs._phases.branches.stretches import Stretch
from jaxrs._phases.equations import conditions, walls
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.system import Conditions, DefiningSystem, state_of
from jaxrs._phases.tolerances import DEPTH_ROUNDING, ROUGH_NODE, SAME_NODE, SAME_PLACE
from jaxrs._solve.chart import Chart

_NO_ENTROPY = 1e-7
_SOFTENED = 0.01  # A curvature has vanished if it has fallen to this share of its usual value.
_SLOWEST_RATIO = 0.95  # A sequence that converges more slowly than this is not extrapolated.
_GROWTH = 0.01  # An output that still grows by this much in a step diverges.


class _End(NamedTuple):
    """One end of a stretch."""

    stretch: Stretch
    inwards: list[Sample]  # All its samples, from this end.
    ending: Ending

    @property
    def sample(self) -> Sample:
        return self.inwards[0]

    @property
    def state(self) -> Evaluation:
        return state_of(self.inwards[0])


def at_ends(stretches: Sequence[Stretch]) -> Iterator[Critical]:
    """Where stable states end, or go over into one another."""
    stable = [stretch for stretch in stretches if stretch.stable]
    lower = [_End(x, x.samples, x.endings[0]) for x in stable]
    upper = [_End(x, x.samples[::-1], x.endings[1]) for x in stable]
    for ends, opposite in ((lower, upper), (upper, lower)):
        for end in ends:
            if end.ending.cause in (Cause.CUT, Cause.LOST, Cause.COLLAPSING):
                continue
            partners = [other for other in opposite if _meet(end, other)]
            if end.ending.cause is Cause.DOMAIN and any(map(_leaves_its_bound, partners)):
                continue  # Rounding has hidden the junction from this side, and the other has it.
            for kind in _kinds(end, goes_on=bool(partners)):
                yield _defined(kind, end)


def _meet(a: _End, b: _End) -> bool:
    """Whether two stretches end at the same state."""
    within = ROUGH_NODE if _leaves_its_bound(a) or _leaves_its_bound(b) else SAME_NODE
    return (
        a.stretch is not b.stretch
        and abs(a.sample.z[-1] - b.sample.z[-1]) < within
        and are_the_same(a.stretch.system.frame, a.state, b.state)
    )


def _kinds(end: _End, goes_on: bool) -> list[str]:
    """What an end is. A junction may be nothing at all, or a freezing and a spinodal at once."""
    state, frame, (cause, k, _) = end.state, end.stretch.system.frame, end.ending
    if cause is Cause.JUNCTION and state.pinnable[k] and state.regular[k]:  # An included bound.
        has_entropy = "entropy" in frame.landscape.outputs.shapes
        if has_entropy and abs(frame.output(state, "entropy")) < _NO_ENTROPY:
            return [ZERO_ENTROPY] if goes_on else [ZERO_ENTROPY, SPINODAL]
    elif cause is Cause.JUNCTION and not (state.root_on_bound[k] or _leaves_its_bound(end)):
        return []  # The root only passes the wall, on its way towards the bound or away from it.
    if goes_on or cause is Cause.BREAKING:
        return [CONTINUOUS]
    return [CAPACITY if cause is Cause.DOMAIN else SPINODAL]


def _leaves_its_bound(end: _End) -> bool:
    """Whether a state lies on a bound, as q = 0 does, and its curvature vanishes at this end.

    At the end itself the residual is all rounding, so the rest of the stretch must tell.
    """
    stretch, k = end.stretch, end.ending.unknown
    inner = [state_of(sample) for sample in stretch.samples[1:-1]]
    if end.ending.cause is not Cause.JUNCTION or not stretch.system.active.held[k] or not inner:
        return False
    on_it = sum(
        x.regular[k] and not x.pinnable[k] and abs(x.depth[k] - 1) < DEPTH_ROUNDING for x in inner
    )
    middle = inner[np.abs(stretch.places[1:-1] - (stretch.low + stretch.high) / 2).argmin()]
    softened = abs(end.state.jacobian[k, k]) < _SOFTENED * abs(middle.jacobian[k, k])
    return bool(2 * on_it > len(inner) and softened)


def _defined(kind: str, end: _End) -> Critical:
    """The critical point with its defining system, for its derivatives and for its line."""
    branch, sample, (cause, k, _) = end.stretch.system, end.sample, end.ending
    active, frame = branch.active, branch.frame
    if active.boundary is not None:
        return _point(kind, end, active)
    if cause is Cause.BREAKING:
        if replicon := _replicon(frame.chart, k):
            return _point(kind, end, active, conditions.Zero(replicon))
        return _point(kind, end, active.leaving(k))
    if cause is Cause.JUNCTION or (k >= 0 and active.held[k]):
        return _at_a_wall(kind, end)
    if cause is Cause.DOMAIN and k >= 0:
        return _at_infinity(kind, end)
    if cause is Cause.CROSSING:
        left = np.linalg.svd(branch.linearise(sample.z, sample.level).jacobian)[0][:, -1]
        replaced = active._replace(equations=np.zeros_like(active.free))
        crossing = conditions.Crossing(frame.axes[0].name)
        return _point(kind, end, replaced, crossing, np.append(left, 0))
    if cause is Cause.FOLD:
        return _point(kind, end, active, conditions.Fold(), sample.tangent[:-1])
    if cause is Cause.STABILITY and active.free.any():
        null = null_vector(conditions.free_block(active, end.state))
        return _point(kind, end, active, conditions.Fold(), null)
    return _point(kind, end, active)


def _point(
    kind: str,
    end: _End,
    active: ActiveSet,
    further: Conditions | None = None,
    auxiliary: Sequence[float] | np.ndarray = (),
) -> Critical:
    branch, sample = end.stretch.system, end.sample
    system = DefiningSystem(branch.frame, (active,), further)
    z = np.concatenate([branch.active.position(sample.z)[active.free], auxiliary, sample.z[-1:]])
    return Critical(kind, float(z[-1]), (end.state,), system, z, sample.level, end.ending)


def _replicon(chart: Chart, unknown: int) -> str | None:
    """The output that vanishes where this overlap leaves the one below, if it is computed."""
    names = (step.replicon for step in chart.steps if chart.marks(step.overlap)[unknown])
    return next((name for name in names if name in chart.landscape.outputs.shapes), None)


def _at_a_wall(kind: str, end: _End) -> Critical:
    """The unknown is held at its wall, and its equation holds too. The place is the bound's."""
    branch, sample, (cause, k, _) = end.stretch.system, end.sample, end.ending
    held = branch.active.holding(branch.active.position(sample.z), k, end.state.side[k])
    point = _point(kind, end, held.leaving(k))
    if cause is not Cause.JUNCTION:
        return point._replace(place=walls.on_the_bound(branch, sample, k))
    if kind == CONTINUOUS and not end.state.pinnable[k]:
        return point._replace(place=walls.on_the_bound(branch, sample, k, within=ROUGH_NODE))
    return point


def _at_infinity(kind: str, end: _End) -> Critical:
    """A capacity is the limit of the last samples. Its equations are those with the unknown stopped
    at the earliest sample that is at the same place, where they still have their digits."""
    place, limit = _limit(*end.inwards[:2])
    arrived = [*itertools.takewhile(lambda x: abs(x.z[-1] - place) < SAME_PLACE, end.inwards)]
    short = end._replace(inwards=arrived[-1:] or end.inwards)
    active = end.stretch.system.active
    stopped = active.stopping(active.position(short.sample.z), end.ending.unknown)
    return _point(kind, short, stopped)._replace(place=place, states=(limit,))


def _limit(last: Sample, before: Sample) -> tuple[float, Evaluation]:
    """The limits of the place and of the outputs, which converge geometrically in the arclength.

    This is Aitken's extrapolation, with the ratio taken from the tangents. An output that shrinks
    faster than the ratio's square root goes to 0, and one that still grows goes to infinity.
    """
    ratio = last.tangent[-1] / before.tangent[-1] if before.tangent[-1] else 0
    if not 0 < ratio < _SLOWEST_RATIO:
        return float(last.z[-1]), state_of(last)
    rest, now, then = ratio / (1 - ratio), state_of(last).outputs, state_of(before).outputs
    with np.errstate(invalid="ignore"):
        limits = np.where(np.abs(now) < np.abs(then) * ratio**0.5, 0, now + rest * (now - then))
        diverges = np.isinf(now) | (np.abs(now) > np.abs(then) + _GROWTH)
    limits = np.where(diverges, np.copysign(np.inf, now), limits)
    place = float(last.z[-1] + rest * (last.z[-1] - before.z[-1]))
    return place, state_of(last)._replace(outputs=limits)
