"""Pseudo-arclength continuation (Keller 1977): following a curve until something ends it.

Each step predicts a point along the curve and corrects it in the plane across the tangent. Its
length is set by how far the tangent turned in the last one. Two curves cross where the determinant
of the bordered Jacobian changes sign.
"""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import ROUNDING, Failure, Sample, System, Vector

_TURN = 0.15  # Radians that the tangent should turn in a step. Thrice as many are refused.
_CHANGE = 0.5, 2.5  # The least and the most by which one step's length is multiplied for the next.
_SHORTEST = 1e-9
_CROSSING = 1e-5  # Curves that come this near are taken to cross.
_BESIDE_A_CROSSING = 5e-4  # Samples this near one served only to find it, and are dropped.
_OVERSHOOT = 1.3  # Of a step towards a zero, so that the zero is passed and not crept up to.
_COARSER_EVERY = 8  # Steps, after which a coarser quadrature rule is tried again.
_MOST_INACCURATE = 4  # Such a failure has tried every rule, so it is too slow to repeat often.
_MOST_STEPS = 3000


class End(enum.Enum):
    """Why a path ends."""

    WINDOW = enum.auto()  # It has reached the edge of the window.
    TEST = enum.auto()  # A test function has fallen to zero.
    CROSSING = enum.auto()
    LOOP = enum.auto()  # It is back at its start.
    ESCAPE = enum.auto()
    LOST = enum.auto()


class Course(NamedTuple):
    """Where a path may go.

    Attributes:
        lower: The window's lowest corner, in the last coordinates of z.
        upper: Its highest corner.
        longest_steps: The most that each coordinate may change in a step from a sample.
        tests: Test functions. The path ends where one of them falls through zero.
        escaped: Whether the path is on its way to infinity, and need not be followed further.
        matters: Whether a crossing here is worth locating. Elsewhere it just ends the path.
        looks_ahead: Whether to keep steps so short that none passes two crossings or zeros.
    """

    lower: Vector
    upper: Vector
    longest_steps: Callable[[Sample], Vector]
    tests: Callable[[Sample], Vector]
    escaped: Callable[[Sample], bool] = lambda sample: False
    matters: Callable[[Sample], bool] = lambda sample: True
    looks_ahead: bool = False


class Path(NamedTuple):
    """Samples in order, and how they end: at which test's zero, or lost for which reason."""

    samples: list[Sample]
    end: End
    test: int = -1
    reason: str = ""


def follow(system: System, start: Sample, course: Course, step: float) -> Path:
    """Follow the curve along the tangent of `start`. What was found is kept if it is lost."""
    samples = [start]
    try:
        return _walk(system, samples, course, step)
    except Failure as failure:
        return Path(samples, End.LOST, reason=str(failure))


def both_ways(
    system: System, start: Sample, course: Course, step: float
) -> tuple[list[Sample], tuple[Path, Path]]:
    """The whole curve through a sample, and the two paths from it, each heading outwards."""
    ahead = follow(system, start, course, step)
    looped = ahead.end is End.LOOP
    behind = Path([start], End.LOOP) if looped else follow(system, start.reversed(), course, step)
    return [sample.reversed() for sample in behind.samples[:0:-1]] + ahead.samples, (behind, ahead)


def _walk(system: System, samples: list[Sample], course: Course, step: float) -> Path:
    tests, inaccurate = course.tests(samples[0]), 0
    to_the_flip = np.inf  # The orientation is known to flip within this distance.
    for _ in range(_MOST_STEPS):
        here = samples[-1]
        if (room := _to_the_edge(here, course)[0]) < ROUNDING:
            return Path(samples, End.WINDOW)
        step = min(step, 1 / (np.abs(here.tangent) / course.longest_steps(here)).max())
        try:
            new, step, turn = _advance(system, samples, step, course)
        except Failure as failure:
            inaccurate += str(failure) == curves.INACCURATE
            step = min(step, room) / 2
            if step < _SHORTEST or inaccurate > _MOST_INACCURATE:
                raise
            continue
        if new.orientation * here.orientation < 0:
            if not (course.matters(here) or course.matters(new)):
                return Path(samples, End.WINDOW)
            if step <= _CROSSING:
                return _to_the_crossing(system, samples, new)
            # It may be a jump to a curve nearby, which shorter steps do not make.
            to_the_flip, step = step, step / 2
            continue
        reached = course.tests(new)
        if (fallen := np.flatnonzero((tests > 0) & (reached <= 0))).size:
            return _to_the_first_zero(system, samples, new, course, fallen)
        if len(samples) > 3 and passes([here, new], samples[0].z, samples[0].tangent):
            return Path([*samples, samples[0]], End.LOOP)
        samples.append(new)
        if course.escaped(new):
            return Path(samples, End.ESCAPE)
        to_a_zero = _to_the_next_zero(here, new, tests, reached) if course.looks_ahead else np.inf
        to_the_flip = to_the_flip - step if to_the_flip > 1.01 * step else np.inf
        tests = reached
        step = min(
            step * np.clip(_TURN / (turn + _SHORTEST), *_CHANGE),
            max(to_the_flip / 2, 0.9 * _CROSSING),
            max(_OVERSHOOT * to_a_zero, 2 * _CROSSING),
        )
    raise Failure(f"it had not ended after {_MOST_STEPS} steps")


def _advance(
    system: System, samples: Sequence[Sample], step: float, course: Course
) -> tuple[Sample, float, float]:
    """The next sample, the step that reached it, and the angle turned on the way.

    The prediction extends the cubic through the last two samples, unless they are too close for
    that. A step that would end at or near the window's edge lands exactly on it.
    """
    here = samples[-1]
    room, index, edge = _to_the_edge(here, course)
    landing = room < 1.05 * step
    step = room if landing else step
    guess, normal = here.z + step * here.tangent, here.tangent
    if len(samples) > 1 and (behind := curves.distance(samples[-2], here)) > step / 3:
        guess = curves.interpolate(samples[-2], here, 1 + step / behind)
    if landing:
        guess[index], normal = edge, np.sign(normal[index]) * curves.unit(len(guess), index)
    level = max(here.level - (len(samples) % _COARSER_EVERY == 0), 1)
    new = curves.correct(system, guess, normal, level, reach=0.3 * step + 1e-6)
    if landing:
        new.z[index] = edge
    turn, place = float(np.linalg.norm(new.tangent - here.tangent)), new.z[-len(course.lower) :]
    outside = (place < course.lower - ROUNDING) | (place > course.upper + ROUNDING)
    if turn > 3 * _TURN or outside.any():
        raise Failure("it has a corner there")
    return new, step, turn


def _to_the_edge(sample: Sample, course: Course) -> tuple[float, int, float]:
    """How far the tangent runs inside the window, and the coordinate and value that end it."""
    count = len(course.lower)
    place, heading = sample.z[-count:], sample.tangent[-count:]
    edge = np.where(heading > 0, course.upper, course.lower)
    moving = np.abs(heading) > ROUNDING
    room = np.where(moving, (edge - place) / np.where(moving, heading, 1), np.inf)
    first = int(np.argmin(room))
    return float(room[first]), first - count, float(edge[first])


def _to_the_next_zero(last: Sample, new: Sample, before: Vector, now: Vector) -> float:
    """How far ahead the determinant or a test would vanish, if it went on falling as it has.

    A step that goes little farther cannot pass two zeros, since the secant of a dip falls short of
    its first. Where the parameter stands still, they fall only as a logarithm runs to its bound.
    """
    if abs(new.tangent[-1]) < 0.1:
        return np.inf
    with np.errstate(all="ignore"):
        of_determinant = np.exp(last.log_determinant - new.log_determinant)
        ratios = np.append(np.where(now > 0, before / now, 0), of_determinant)
        return curves.distance(last, new) / np.fmax.reduce(ratios - 1, initial=0.0)


def _to_the_crossing(system: System, samples: list[Sample], beyond: Sample) -> Path:
    """The path up to where the orientation flips. Several curves may cross at once, which makes a
    zero of higher order, so that is found by bisection."""
    a, b = samples[-1], beyond
    low, high, level = 0.0, 1.0, max(a.level, b.level)
    for _ in range(16):
        middle = (low + high) / 2
        jacobian = system.linearise(curves.interpolate(a, b, middle), level).jacobian
        same = np.linalg.slogdet(np.vstack([jacobian, a.tangent]))[0] == a.orientation
        low, high = (middle, high) if same else (low, middle)
    node = curves.between(system, a, b, share := (low + high) / 2)
    # The chord of an arc lies midway between its tangents. If this one does not, rounding has
    # spoilt the tangents, and the chord is the better curve.
    misfit = (a.tangent + b.tangent) / 2 - (b.z - a.z) / curves.distance(a, b)
    if not np.linalg.norm(misfit) < 0.2 * np.linalg.norm(a.tangent - b.tangent):
        node = node._replace(z=a.z + share * (b.z - a.z))
    while len(samples) > 1 and curves.distance(samples[-1], node) < _BESIDE_A_CROSSING:
        samples.pop()
    return Path([*samples, node], End.CROSSING)


def _to_the_first_zero(
    system: System, samples: list[Sample], beyond: Sample, course: Course, fallen: Vector
) -> Path:
    """The path up to the nearest zero of the tests that have `fallen`. One may be infinite."""

    def zero(k: int) -> Sample:
        return curves.locate(
            system, samples[-1], beyond, lambda s: np.clip(course.tests(s)[k], -10, 10), 1e-10
        )

    ends = {int(k): zero(k) for k in fallen}
    first = min(ends, key=lambda k: curves.distance(samples[-1], ends[k]))
    return Path([*samples, ends[first]], End.TEST, first)


def passes(samples: Sequence[Sample], z: Vector, tangent: Vector | None = None) -> bool:
    """Whether the curve through the samples passes a point, along the tangent if one is given.

    The point may miss the interpolating cubic by the cubic's error, which grows with the chord.
    """
    places = np.array([sample.z for sample in samples])
    chords, offsets = np.diff(places, axis=0), z - places[:-1]
    squares = (chords**2).sum(axis=1) + np.finfo(float).tiny
    fractions = (offsets * chords).sum(axis=1) / squares
    beside = (fractions >= 0) & (fractions <= 1) & ((offsets**2).sum(axis=1) < 1.5 * squares)
    for k in np.flatnonzero(beside).tolist():
        a, b, fraction = samples[k], samples[k + 1], fractions[k]
        heading = (1 - fraction) * a.tangent + fraction * b.tangent
        miss = z - curves.interpolate(a, b, fraction)
        miss -= heading * (miss @ heading) / (heading @ heading)
        aligned = tangent is None or abs(tangent @ heading) > 0.96
        if aligned and np.abs(miss).max() < _CROSSING + 3e-3 * np.sqrt(squares[k]):
            return True
    return False
