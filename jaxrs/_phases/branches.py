"""Finding every branch in one parameter.

A branch is followed in smooth arcs. An arc ends at the edge of the window, or at a node: where
another branch crosses it, or where an unknown reaches or leaves its wall. Each node leads on to
further arcs, and seeds across the range lead to the branches that no node does.
"""

import enum
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import Course, End, Path, follow, passes
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.frame import Axis, Face, Frame
from jaxrs._phases.locus import Locus, null_vector, reading_of
from jaxrs._phases.seeds import Seeder, exists, places
from jaxrs._phases.symmetry import suits
from jaxrs._solve.tolerances import FADED, MAGNIFIED

FAR = 20.0
"""A coordinate beyond this, and beyond every regular wall, is on its way to infinity."""

BLURRED = 0.02
"""Below this gap q₁ − q₀, rounding may leave m undetermined."""

_ARRIVED = 5e-8  # At this speed the rest of the way there is extrapolated, before rounding grows.
_MERGED = 1e-4  # A gap q₁ − q₀ that is followed no further.
_OFF_A_CROSSING = [1e-3, 1e-4, 1e-5]  # The shorter steps are for a branch that soon bends back.
_FIRST_STEP = 0.005
_MOST_ARCS = 200
_MOST_VISITS = 6
_MOST_HOPS = 8
_RESTLESS = "a state keeps leaving and rejoining a bound: rounding may make false critical points"
_SWAMPED = (
    "the free energy has too few digits at a bound, so critical points near there may be false or "
    "missing: write it with jaxrs.log2cosh, and with no constant that cancels"
)


class Cause(enum.Enum):
    """Why a piece of a branch ends."""

    CUT = enum.auto()  # By the range.
    FOLD = enum.auto()
    CROSSING = enum.auto()
    JUNCTION = enum.auto()  # An unknown reaches or leaves its wall.
    FLIP = enum.auto()  # Its stability changes, with neither a fold nor a simple crossing.
    EDGE = enum.auto()  # It leaves the order parameters' domain.
    BREAKING = enum.auto()  # Order parameters that have merged begin to part.
    MERGING = enum.auto()  # They are so nearly one that the rest of the way cannot be resolved.
    LOST = enum.auto()


class Tip(NamedTuple):
    """One end of a piece."""

    cause: Cause
    unknown: int = -1
    reason: str = ""


class Arc(NamedTuple):
    """A smooth piece of a branch."""

    locus: Locus
    samples: list[Sample]
    tips: tuple[Tip, Tip]


class Lead(NamedTuple):
    """A way out of a node: the node and the first sample, both on the face that it leads along."""

    locus: Locus
    node: Sample
    first: Sample


def explore(frame: Frame, seeder: Seeder, seeds: int, margin: float) -> tuple[list[Arc], list[str]]:
    """The arcs over the frame's only axis and a margin around it, and what else went wrong."""
    window = frame.axes[0].window(margin)
    arcs: list[Arc] = []
    visited: list[np.ndarray] = []

    def known(face: Face, z: np.ndarray, tangent: np.ndarray | None = None) -> bool:
        same = (arc for arc in arcs if arc.locus.faces[0].key == face.key)
        return any(passes(arc.samples, z, tangent) for arc in same)

    def run(locus: Locus, start: Sample, step: float = _FIRST_STEP) -> tuple[list[Sample], Tip]:
        path = follow(locus, start, _course(locus, window), step)
        return path.samples, _tip(locus, path, window)

    unconfirmed = len(seeder.failures)
    for place in places(frame, seeds, window):
        for locus, seed in seeder.states(frame, place, known):
            if _is_blurred(locus, seed, arcs):
                continue
            ahead, last = run(locus, seed)
            looped = len(ahead) > 1 and ahead[-1] is seed
            behind, first = ([seed], last) if looped else run(locus, seed.reversed())
            samples = [sample.reversed() for sample in behind[:0:-1]] + ahead
            arcs.append(Arc(locus, samples, (first, last)))
            nodes = [(locus, behind[-1], first), (locus, ahead[-1], last)]
            while nodes and len(arcs) < _MOST_ARCS:
                origin, node, tip = nodes.pop()
                # Where only rounding makes the nodes, they would go on without end.
                visited.append(np.append(origin.position(node.z), node.z[-1]))
                alike = [x for x in visited if len(x) == len(visited[-1])]
                crowded = (np.abs(alike - visited[-1]).max(axis=1) < 1e-4).sum() > _MOST_VISITS
                for lead in [] if crowded else leads(origin, node, tip):
                    inside = window[0] <= lead.first.z[-1] <= window[1]
                    if inside and not known(lead.locus.faces[0], *lead.first[:2]):
                        ahead, last = run(lead.locus, lead.first, _first_step(lead, tip))
                        arcs.append(Arc(lead.locus, [lead.node, *ahead], (tip, last)))
                        nodes.append((lead.locus, ahead[-1], last))
            if len(arcs) >= _MOST_ARCS:
                return arcs, [f"stopped after {_MOST_ARCS} pieces of branches: narrow the range"]
    hops = sum(all(tip.cause is Cause.JUNCTION for tip in arc.tips) for arc in arcs)
    notes = [_RESTLESS] if hops > _MOST_HOPS else []
    return arcs, notes + [
        f"a state at {frame.describe(at)} could not be followed: {reason}"
        for at, reason in seeder.failures[unconfirmed:]
    ]


def _first_step(lead: Lead, tip: Tip) -> float:
    """It has no earlier step to judge by, so it is no longer than that off its crossing."""
    return curves.distance(lead.node, lead.first) if tip.cause is Cause.CROSSING else _FIRST_STEP


def _is_blurred(locus: Locus, seed: Sample, arcs: list[Arc]) -> bool:
    """Whether rounding hides the equation of m, as q₁ nears q₀. The seed's branch would keep a
    false m if that seems flat, or else repeat the one that has been followed up to there."""
    (face,), reading = locus.faces, reading_of(seed)
    if not (face.flat.any() or any(tip.cause is Cause.MERGING for arc in arcs for tip in arc.tips)):
        return False
    parted = locus.frame.probe.chart.collapsible & (face.held == 0) & (reading.side < 0)
    return bool((parted & (reading.gap < BLURRED)).any())


def strides(locus: Locus, sample: Sample) -> np.ndarray:
    """The longest step in each element of z: longer in the tails, but not far past a wall."""
    each = np.clip(0.3 * (np.abs(sample.z) - 1), 0.3, 20)
    for face, part, reading in zip(locus.faces, locus.parts, sample.data, strict=True):
        towards = sample.tangent[part] * reading.side[face.free] > 0
        short = np.minimum(each[part], np.maximum(reading.room[face.free], 0) + 0.3)
        each[part] = np.where(towards, short, each[part])
    if np.abs(sample.tangent[locus.axes]).max() < 1e-4:
        each = np.minimum(each, 3)
    places = zip(locus.frame.axes, sample.z[locus.axes], strict=True)
    each[locus.axes] = [axis.stride(place) for axis, place in places]
    return each


def _course(locus: Locus, window: tuple[float, float]) -> Course:
    (face,), (axis,) = locus.faces, locus.frame.axes
    held, flat, merging = face.held != 0, face.flat, locus.frame.probe.chart.collapsible

    def limits(sample: Sample) -> np.ndarray:
        """For each unknown two ways to a junction and one to a dead end; then that it exists."""
        reading = reading_of(sample)
        force = reading.force
        if len(force) and (merged := merging & held).any():
            # A junction that rounding cannot tell from a breaking is put behind it.
            doubt = MAGNIFIED * reading.noise
            if (np.abs(force) < 2 * doubt)[merged].any():
                force = force + reading.side * doubt * (held & ~flat & reading.regular)
        inside = np.where(held & ~reading.rooted & ~reading.pinnable, 1.001 - reading.depth, 1)
        first = np.where(face.free, reading.room, np.where(held, force, 1))
        second = np.where(held, -force, 1)
        if len(force) and merging.any():
            lower = merging & (reading.side < 0)
            first = np.where(lower, np.where(held, reading.firmness, reading.gap - _MERGED), first)
            second = np.where(lower, 1, second)
        return np.concatenate(
            [
                first,
                second,
                np.where(flat, 1e-9 - np.abs(force), inside),
                [1 if reading.inside else -1],
            ]
        )

    def matters(sample: Sample) -> bool:
        """Whether it is within the range or its outermost seeds."""
        low, high = axis.ends
        return bool(abs(sample.z[-1] - (low + high) / 2) <= 0.501 * (high - low))

    def escaped(sample: Sample) -> bool:
        speed = abs(sample.tangent[-1])
        if not matters(sample):
            return speed < 1e-3 and _runaway(face, sample, FAR / 4) >= 0
        left = _to_border(axis, window, sample)
        converged = speed < min(_ARRIVED, left / 1000) and _runaway(face, sample) >= 0
        return converged or max(speed, left) < 1e-9

    stride = functools.partial(strides, locus)
    return Course(
        np.array(window[:1]), np.array(window[1:]), stride, limits, escaped, matters, wary=True
    )


def _to_border(axis: Axis, window: tuple[float, float], sample: Sample) -> float:
    """A range that ends at 0 usually ends with the domain, whether or not the model says so."""
    borders = [*window, *(end for end in axis.ends if end == 0)]
    return float(min(abs(sample.z[-1] - border) for border in borders))


def _runaway(face: Face, sample: Sample, far: float = FAR) -> int:
    """The unknown that is leaving for infinity fastest, or −1."""
    place, heading = sample.z[:-1], sample.tangent[:-1]
    speed = np.where(np.abs(place) > far, heading * np.sign(place), 0)
    return int(np.flatnonzero(face.free)[speed.argmax()]) if speed.max(initial=0) > 0.1 else -1


def _tip(locus: Locus, path: Path, window: tuple[float, float]) -> Tip:
    (face,), last = locus.faces, path.samples[-1]
    reading, count = reading_of(last), len(face.free)
    left = _to_border(locus.frame.axes[0], window, last)
    at_node = path.end is End.CROSSING or 0 <= path.limit < 2 * count
    if path.end in (End.WINDOW, End.LOOP) or (left < 1e-7 and not at_node):
        return Tip(Cause.CUT)
    if path.end is End.CROSSING:
        return Tip(Cause.CROSSING)
    for unknown in np.flatnonzero(locus.frame.probe.chart.collapsible).tolist() if count else []:
        limited = path.end is End.LIMIT and path.limit == unknown and reading.side[unknown] < 0
        if face.held[unknown] and limited:
            return Tip(Cause.BREAKING, unknown)
        if face.free[unknown] and reading.side[unknown] < 0:
            closing = last.tangent[face.free[:unknown].sum()] < 0
            blurred = path.end is not End.LIMIT and reading.gap[unknown] < BLURRED
            if limited or (closing and blurred):
                return Tip(Cause.MERGING, unknown)
    reason = path.reason
    if path.end is End.LIMIT:
        if path.limit == 3 * count:
            return Tip(Cause.EDGE if count else Cause.FLIP)
        row, unknown = divmod(path.limit, count)
        if row == 2:
            depths = np.array([reading_of(sample).depth[unknown] for sample in path.samples])
            if face.held[unknown] and len(depths) > 3 and np.median(np.abs(depths - 1)) < 1e-3:
                return Tip(Cause.LOST, reason=_SWAMPED)  # It has lain on the bound all along.
            return Tip(Cause.EDGE, unknown) if face.held[unknown] else Tip(Cause.FLIP)
        if face.held[unknown] or reading.regular[unknown] or reading.pinnable[unknown]:
            return Tip(Cause.JUNCTION, unknown)
        reason = "an order parameter is too near its bound for floating point: take one_minus_…"
    runaway = _runaway(face, last, FAR / 2)
    if runaway >= 0 and abs(last.tangent[-1]) < min(1e-5, left / 1000):
        return Tip(Cause.EDGE, runaway)
    return Tip(Cause.LOST, reason=reason)


def leads(locus: Locus, node: Sample, tip: Tip) -> Iterator[Lead]:
    """Every way out of a node, the way back included."""
    (face,), frame = locus.faces, locus.frame
    if tip.cause is Cause.CROSSING:
        local = locus.linearise(node.z, node.level)
        across = null_vector(np.vstack([local.jacobian, node.tangent]))
        singular = np.linalg.svd(local.jacobian / local.noise[:, None], compute_uv=False)
        simple = (singular < FADED).sum() < 2
        for direction in (node.tangent, -node.tangent, across, -across):
            yield from _off_a_crossing(locus, node, direction, simple)
    elif tip.cause is Cause.JUNCTION:
        position, side = locus.position(node.z), reading_of(node).side[tip.unknown]
        for hold in (side, 0):
            new = face.holding(position, tip.unknown, hold)
            other, z = Locus(frame, (new,)), np.append(position[new.free], node.z[-1])
            if hold:
                along = null_vector(other.linearise(z, node.level).jacobian)
                for direction in (along, -along):
                    yield from _lead(other, z, direction, node.level, [1e-5, 1e-7, 1e-9, 1e-11])
            else:
                inward = -side * np.append(np.arange(len(position))[new.free] == tip.unknown, 0)
                yield from _lead(other, z, inward, node.level, [0.2, 0.01])


def _released(locus: Locus, node: np.ndarray, first: Sample) -> Lead | None:
    """The lead from a crossing that lifts an unknown off its wall at once, as m does q ∝ m²."""
    (face,), reading = locus.faces, reading_of(first)
    lifted = (face.held != 0) & reading.regular & ~reading.rooted & (reading.depth < 0)
    if not lifted.any():
        return None
    new = Face(face.base, face.held * ~lifted, face.free | lifted, face.free | lifted)
    position = locus.position(first.z) - face.held * np.log1p(-np.where(lifted, reading.depth, 0))
    other, start = Locus(locus.frame, (new,)), np.append(locus.position(node)[new.free], node[-1])
    normal = np.append(face._replace(base=0 * face.base).position(first.tangent)[new.free], 0)
    try:
        guess = np.append(position[new.free], first.z[-1])
        first = curves.correct(other, guess, normal, first.level, 0.5)
    except Failure:
        return None
    chord = (first.z - start) / np.linalg.norm(first.z - start)
    return Lead(
        other, Sample(start, chord, first.level, locus.linearise(node, first.level).data), first
    )


def _off_a_crossing(
    locus: Locus, node: Sample, direction: np.ndarray, simple: bool
) -> Iterator[Lead]:
    """The lead in about this direction, by the longest step that leaves nothing out: its branch is
    still straight, and a step a tenth as long is on the same side of any further crossing.

    Beside a crossing that is not `simple`, the shorter steps would be lost in rounding.
    """
    (face,), z, chart = locus.faces, node.z, locus.frame.probe.chart
    found = [*_steps(locus, z, direction, node.level, _OFF_A_CROSSING[: None if simple else 1])]
    for first, nearer in itertools.zip_longest(found, found[1:]):
        if released := _released(locus, z, first):
            yield released
            return
        straight = (first.z - z) @ first.tangent > 0.98 * curves.distance(node, first)
        if nearer is None or (straight and first.orientation == nearer.orientation):
            if exists(face, first) and suits(chart, face, reading_of(found[0])):
                yield _led(locus, z, first, node.level)
            return


def _lead(
    locus: Locus, z: np.ndarray, direction: np.ndarray, level: int, steps: list[float]
) -> Iterator[Lead]:
    """The lead in about this direction, by the first of the steps that finds a state."""
    for first in _steps(locus, z, direction, level, steps):
        if exists(locus.faces[0], first):
            yield _led(locus, z, first, level)
            return


def _steps(
    locus: Locus, z: np.ndarray, direction: np.ndarray, level: int, steps: list[float]
) -> Iterator[Sample]:
    """The samples that steps of these lengths lead to, within the parameter's domain."""
    axis = locus.frame.axes[0]
    for step in steps:
        try:
            first = curves.correct(locus, z + step * direction, direction, level, 0.5)
        except Failure:
            continue
        if abs(axis.coordinate(axis.value(first.z[-1])) - first.z[-1]) <= 1e-13:
            yield first


def _led(locus: Locus, z: np.ndarray, first: Sample, level: int) -> Lead:
    chord = (first.z - z) / np.linalg.norm(first.z - z)
    mirrored = 2 * (chord @ first.tangent) * chord - first.tangent
    tangent = mirrored if chord @ first.tangent > 0.99 else first.tangent
    return Lead(locus, Sample(z, tangent, level, locus.linearise(z, level).data), first)
