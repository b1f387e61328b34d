"""Critical points, told apart, each with the equations that define it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Sample
from jaxrs._phases import locus as loci
from jaxrs._phases.branches import BLURRED, Cause, Tip
from jaxrs._phases.equilibrium import Reign, jumps, same_state
from jaxrs._phases.locus import Locus, reading_of
from jaxrs._phases.probe import Reading
from jaxrs._phases.stretches import Stretch
from jaxrs._phases.walls import NEAR, ROUGH, on_the_bound
from jaxrs._solve.chart import Chart

SPINODAL, FIRST_ORDER, CONTINUOUS = "spinodal", "first_order", "continuous"
CAPACITY, ZERO_ENTROPY = "capacity", "zero_entropy"
STRUCTURAL = (SPINODAL, FIRST_ORDER, CONTINUOUS, CAPACITY)

_SHORT = 2e-7  # A capacity's equations are taken up to this short of it, where they keep digits.


class Critical(NamedTuple):
    """A critical point: its place on the axis, its states, and its solution z of a locus."""

    kind: str
    place: float
    states: tuple[Reading, ...]
    locus: Locus
    z: np.ndarray
    level: int
    tip: Tip = Tip(Cause.CUT)


def at_tips(stretches: Sequence[Stretch]) -> Iterator[Critical]:
    """Where stable states end, or go over into one another."""
    stable = [stretch for stretch in stretches if stretch.stable]
    ends = [[(x, x.samples[-side], x.tips[side]) for x in stable] for side in (0, 1)]
    for side in (0, 1):
        for stretch, sample, tip in ends[side]:
            if tip.cause in (Cause.CUT, Cause.LOST, Cause.MERGING):
                continue
            rests = _leaves_its_bound(stretch, sample, tip)
            partners = [
                _leaves_its_bound(other, there, end)
                for other, there, end in ends[1 - side]
                if other is not stretch
                and abs(there.z[-1] - sample.z[-1])
                < (ROUGH if rests or _leaves_its_bound(other, there, end) else 5 * NEAR)
                and same_state(stretch.locus, sample, there)
            ]
            if tip.cause is Cause.EDGE and any(partners):
                continue  # Rounding has hidden the junction from this side.
            for kind in _kinds(stretch, sample, tip, bool(partners)):
                yield _at_tip(kind, stretch, sample, tip, side)


def _kinds(stretch: Stretch, sample: Sample, tip: Tip, goes_on: bool) -> Iterator[str]:
    reading, frame = reading_of(sample), stretch.locus.frame
    if tip.cause is Cause.JUNCTION:
        k = tip.unknown
        if reading.pinnable[k] and reading.regular[k]:  # An included bound.
            has_entropy = "entropy" in frame.probe.landscape.outputs.shapes
            if has_entropy and abs(frame.output(reading, "entropy")) < 1e-7:
                yield from [ZERO_ENTROPY] if goes_on else [ZERO_ENTROPY, SPINODAL]
                return
        elif not (reading.rooted[k] or _leaves_its_bound(stretch, sample, tip)):
            # The state goes on; only its wall begins or ends.
            return
    goes_on |= tip.cause is Cause.BREAKING
    yield CONTINUOUS if goes_on else CAPACITY if tip.cause is Cause.EDGE else SPINODAL


def _leaves_its_bound(stretch: Stretch, sample: Sample, tip: Tip) -> bool:
    """Whether a state lies on a bound, and loses its stiffness at this tip.

    At the tip itself the force is all rounding, so the rest of the stretch must tell.
    """
    k, inner = tip.unknown, [reading_of(x) for x in stretch.samples[1:-1]]
    if tip.cause is not Cause.JUNCTION or not stretch.locus.faces[0].held[k] or not inner:
        return False
    resting = [x.regular[k] and not x.pinnable[k] and abs(x.depth[k] - 1) < 1e-3 for x in inner]
    middle = np.abs(stretch.places[1:-1] - (stretch.low + stretch.high) / 2).argmin()
    usual = abs(inner[middle].jacobian[k, k])
    return bool(
        2 * sum(resting) > len(inner) and abs(reading_of(sample).jacobian[k, k]) < usual / 100
    )


def _replicon(chart: Chart, unknown: int) -> str | None:
    """The output that vanishes where this overlap leaves the one below, if it is computed."""
    names = (step.replicon for step in chart.steps if chart.marks(step.overlap)[unknown])
    return next((name for name in names if name in chart.landscape.outputs.shapes), None)


def _at_tip(kind: str, stretch: Stretch, sample: Sample, tip: Tip, side: int) -> Critical:
    branch, reading = stretch.locus, reading_of(sample)
    (face,), frame, place = branch.faces, branch.frame, float(sample.z[-1])
    position, auxiliary = branch.position(sample.z), np.zeros(0)
    conditions: loci.Conditions | None = None
    if face.boundary is not None:
        pass
    elif tip.cause is Cause.BREAKING and (replicon := _replicon(frame.probe.chart, tip.unknown)):
        conditions = loci.zero_of(replicon)
    elif tip.cause is Cause.BREAKING:
        face = face._replace(equations=face.free | (np.arange(len(position)) == tip.unknown))
    elif tip.cause is Cause.JUNCTION or (tip.unknown >= 0 and face.held[tip.unknown]):
        if tip.cause is not Cause.JUNCTION:
            place = on_the_bound(branch, sample, tip.unknown)
        elif kind == CONTINUOUS and not reading.pinnable[tip.unknown]:
            place = on_the_bound(branch, sample, tip.unknown, ROUGH)
        face = face.holding(position, tip.unknown, reading.side[tip.unknown])
        face = face._replace(equations=face.free | (np.arange(len(position)) == tip.unknown))
    elif tip.cause is Cause.EDGE and tip.unknown >= 0:
        inwards = stretch.samples[::-1] if side else stretch.samples
        place, reading = _at_infinity(*inwards[:2])
        *_, sample = sample, *itertools.takewhile(lambda x: abs(x.z[-1] - place) < _SHORT, inwards)
        position = branch.position(sample.z)
        face = face.holding(position, tip.unknown, 1)._replace(held=face.held, equations=face.free)
    elif tip.cause is Cause.CROSSING:
        left = np.linalg.svd(branch.linearise(sample.z, sample.level).jacobian)[0][:, -1]
        conditions, auxiliary = loci.crossing(frame.axes[0].name), np.append(left, 0)
        face = face._replace(equations=np.zeros_like(face.free))
    elif tip.cause is Cause.FOLD:
        conditions, auxiliary = loci.fold, sample.tangent[:-1]
    elif tip.cause is Cause.FLIP and face.free.any():
        conditions, auxiliary = loci.fold, loci.null_vector(loci.free_block(face, reading))
    z = np.concatenate([position[face.free], auxiliary, sample.z[-1:]])
    return Critical(
        kind, place, (reading,), Locus(frame, (face,), conditions), z, sample.level, tip
    )


def _at_infinity(last: Sample, before: Sample) -> tuple[float, Reading]:
    """The limit of a place that converges geometrically in the arclength, and of the outputs."""
    ratio = last.tangent[-1] / before.tangent[-1] if before.tangent[-1] else 0
    rest = ratio / (1 - ratio) if 0 < ratio < 0.95 else 0
    now, then = reading_of(last).outputs, reading_of(before).outputs
    with np.errstate(invalid="ignore"):
        limits = np.where(
            np.abs(now) < np.abs(then) * abs(ratio) ** 0.5, 0, now + rest * (now - then)
        )
        growing = np.abs(now) > np.abs(then) + 0.01
    limits = np.where(growing, np.copysign(np.inf, now), np.where(np.isinf(now), now, limits))
    place = float(last.z[-1] + rest * (last.z[-1] - before.z[-1]))
    return place, reading_of(last)._replace(outputs=limits if rest else now)


def first_order(found: Sequence[Reign]) -> Iterator[Critical]:
    """Where the equilibrium jumps between states of equal free energy."""
    for (below, a), (above, b) in jumps(found):
        locus = Locus(below.locus.frame, below.locus.faces + above.locus.faces, loci.coexistence)
        z, states = np.concatenate([a.z[:-1], b.z[:-1], a.z[-1:]]), a.data + b.data
        yield Critical(FIRST_ORDER, float(z[-1]), states, locus, z, max(a.level, b.level))


def zeros(
    stretches: Sequence[Stretch], output: str, kind: str, low: float, high: float
) -> Iterator[Critical]:
    """Where an output of a stable state changes sign, between two places or next to them."""
    stable = [stretch for stretch in stretches if stretch.stable]

    def value(sample: Sample) -> float:
        return float(stable[0].locus.frame.output(reading_of(sample), output))

    sizes = np.abs([value(sample) for stretch in stable for sample in stretch.samples])
    floor = np.clip(1e-9 * sizes[np.isfinite(sizes)].max(initial=0), 1e-14, 1e-9)
    for stretch in stable:
        branch = stretch.locus
        locus = Locus(branch.frame, branch.faces, loci.zero_of(output))
        samples = stretch.samples
        for tip in (tip for tip in stretch.tips if tip.cause is Cause.MERGING):
            samples = [x for x in samples if reading_of(x).gap[tip.unknown] > BLURRED]
        if len(samples) < 2:
            continue
        samples = curves.resolve_dips(branch, samples, value, floor)
        values = [value(sample) for sample in samples]
        sizes = np.abs([branch.frame.potential(reading_of(sample)) for sample in samples])
        for k in curves.sign_changes(values, np.maximum(floor, 1e-13 * sizes)):
            if samples[k + 1].z[-1] < low - NEAR or samples[k].z[-1] > high + NEAR:
                continue
            zero = curves.locate(branch, samples[k], samples[k + 1], value)
            if abs(value(zero)) <= 1e-6 * max(abs(values[k]), abs(values[k + 1])):  # Not a pole.
                yield Critical(kind, float(zero.z[-1]), zero.data, locus, zero.z, zero.level)


def distinct(points: Sequence[Critical]) -> list[Critical]:
    """In order, with one of each that several stretches share or that a symmetry repeats."""

    def preference(point: Critical) -> tuple[bool, int, bool, list[float]]:
        defined = point.tip.cause in (Cause.JUNCTION, Cause.CROSSING) or point.kind != CONTINUOUS
        held = int(np.count_nonzero(point.locus.faces[0].held))
        # A junction's line goes on where only one of the states that meet there stays stable.
        return (
            defined,
            held,
            point.tip.cause is Cause.JUNCTION,
            np.round(point.states[0].outputs, 6).tolist(),
        )

    groups: list[list[Critical]] = []
    for point in sorted(points, key=lambda point: point.place):
        near = 1e-9 if point.kind == SPINODAL and point.tip.cause is Cause.FOLD else NEAR
        if groups and Cause.BREAKING in (point.tip.cause, groups[-1][-1].tip.cause):
            near = 3 * ROUGH  # A replicon that only touches 0 is all rounding so near its zero.
        if groups and point.place - groups[-1][-1].place < near:
            groups[-1].append(point)
        else:
            groups.append([point])
    return [max(group, key=preference) for group in groups]
