"""Pseudo-arclength continuation: following a curve from one sample until something ends it."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample, System, Vector

_TURN = 0.15  # Radians that the tangent should turn in a step. Thrice as many are refused.
_SHORTEST = 1e-9
_CROSSING = 1e-5  # Curves that come this near are taken to cross.
_MARGINAL = 5e-4  # Samples this near a crossing served only to find it.
_OVERSHOOT = 1.3  # Of a step towards a zero, so that it is passed and not crept up to.
_MOST_STEPS = 3000


class End(enum.Enum):
    """Why a path ends."""

    WINDOW = enum.auto()
    LIMIT = enum.auto()
    CROSSING = enum.auto()
    LOOP = enum.auto()
    ESCAPE = enum.auto()
    LOST = enum.auto()


class Course(NamedTuple):
    """Where a path may go. The window bounds the last coordinates of z."""

    lower: Vector
    upper: Vector
    stride: Callable[[Sample], Vector]  # The most that each coordinate may change in a step.
    limits: Callable[[Sample], Vector]  # The path ends where one of them falls through zero.
    escaped: Callable[[Sample], bool]
    matters: Callable[[Sample], bool] = lambda sample: True  # Elsewhere a crossing just ends it.
    wary: bool = False  # Whether to look for two crossings or limits that lie within one step.


class Path(NamedTuple):
    """Samples in order, and how they end: at which limit, or lost for which reason."""

    samples: list[Sample]
    end: End
    limit: int = -1
    reason: str = ""


def follow(system: System, start: Sample, course: Course, step: float = 0.05) -> Path:
    """Follow the curve along the tangent of `start`. What was found is kept if it is lost."""
    samples = [start]
    try:
        return _walk(system, samples, course, step)
    except Failure as failure:
        return Path(samples, End.LOST, reason=str(failure))


def _walk(system: System, samples: list[Sample], course: Course, step: float) -> Path:
    limits = course.limits(samples[0])
    suspect, hard = np.inf, 0
    for _ in range(_MOST_STEPS):
        here = samples[-1]
        if _room(here, course)[0] < 1e-13:
            return Path(samples, End.WINDOW)
        step = min(step, 1 / (np.abs(here.tangent) / course.stride(here)).max())
        try:
            new, step, turn = _advance(system, samples, step, course)
        except Failure as failure:
            hard += str(failure) == curves.INACCURATE  # Each of these has tried every rule.
            step = min(step, _room(here, course)[0]) / 2
            if step < _SHORTEST or hard > 4:
                raise
            continue
        # A flip is a crossing, or else a jump to a curve nearby, which shorter steps do not make.
        crossed = new.orientation * here.orientation < 0
        if crossed and not (course.matters(here) or course.matters(new)):
            return Path(samples, End.WINDOW)
        if crossed and step > _CROSSING:
            suspect, step = step, step / 2
            continue
        if crossed:
            node = _crossing(system, here, new)
            while len(samples) > 1 and curves.distance(samples[-1], node) < _MARGINAL:
                samples.pop()
            return Path([*samples, node], End.CROSSING)
        reached = course.limits(new)
        if (fallen := np.flatnonzero((limits > 0) & (reached <= 0))).size:
            return _to_limit(system, samples, new, course, fallen)
        if len(samples) > 3 and passes([here, new], samples[0].z, samples[0].tangent):
            return Path([*samples, samples[0]], End.LOOP)
        samples.append(new)
        if course.escaped(new):
            return Path(samples, End.ESCAPE)
        ahead = _to_the_next_zero(here, new, limits, reached) if course.wary else np.inf
        limits, suspect = reached, suspect - step if suspect > 1.01 * step else np.inf
        step *= np.clip(_TURN / (turn + 1e-9), 0.5, 2.5)
        step = min(step, max(suspect / 2, 0.9 * _CROSSING), max(_OVERSHOOT * ahead, 2 * _CROSSING))
    raise Failure(f"it had not ended after {_MOST_STEPS} steps")


def _to_the_next_zero(last: Sample, new: Sample, before: Vector, now: Vector) -> float:
    """How far ahead the determinant or a limit would vanish, if it went on falling as it has.

    A step that goes little farther cannot pass two zeros, since the secant of a dip falls short of
    its first. Where the parameter stands still, they fall only as a logarithm runs to its bound.
    """
    if abs(new.tangent[-1]) < 0.1:
        return np.inf
    with np.errstate(all="ignore"):
        ratios = np.append(np.where(now > 0, before / now, 0), np.exp(last.volume - new.volume))
        return curves.distance(last, new) / np.fmax.reduce(ratios - 1, initial=1e-300)


def _crossing(system: System, a: Sample, b: Sample) -> Sample:
    """Where the orientation flips. Several curves may cross at once, so it is found by halving."""
    low, high, level = 0.0, 1.0, max(a.level, b.level)
    for _ in range(16):
        middle = (low + high) / 2
        jacobian = system.linearise(curves.interpolate(a, b, middle), level).jacobian
        same = np.linalg.slogdet(np.vstack([jacobian, a.tangent]))[0] == a.orientation
        low, high = (middle, high) if same else (low, middle)
    node = curves.between(system, a, b, share := (low + high) / 2)
    # An arc's chord lies midway between its tangents. If these do not, the chord is the better
    # curve.
    misfit = (a.tangent + b.tangent) / 2 - (b.z - a.z) / curves.distance(a, b)
    is_arc = np.linalg.norm(misfit) < 0.2 * np.linalg.norm(a.tangent - b.tangent)
    return node if is_arc else node._replace(z=a.z + share * (b.z - a.z))


def _room(sample: Sample, course: Course) -> tuple[float, int, float]:
    """How far the tangent runs inside the window, and the coordinate and value that end it."""
    count = len(course.lower)
    place, heading = sample.z[-count:], sample.tangent[-count:]
    wall = np.where(heading > 0, course.upper, course.lower)
    moving = np.abs(heading) > 1e-13
    room = np.where(moving, (wall - place) / np.where(moving, heading, 1), np.inf)
    first = int(np.argmin(room))
    return float(room[first]), first - count, float(wall[first])


def _advance(
    system: System, samples: Sequence[Sample], step: float, course: Course
) -> tuple[Sample, float, float]:
    """The next sample, the step that reached it, and the angle turned on the way."""
    here, count = samples[-1], len(course.lower)
    room, index, wall = _room(here, course)
    landing = room < 1.05 * step
    step = room if landing else step
    guess, normal = here.z + step * here.tangent, here.tangent
    if len(samples) > 1 and (behind := curves.distance(samples[-2], here)) > step / 3:
        guess = curves.interpolate(samples[-2], here, 1 + step / behind)
    if landing:
        guess[index], normal = wall, np.sign(normal[index]) * curves.unit(len(guess), index)
    level = max(here.level - (len(samples) % 8 == 0), 1)
    new = curves.correct(system, guess, normal, level, 0.3 * step + 1e-6)
    if landing:
        new.z[index] = wall
    turn = float(np.linalg.norm(new.tangent - here.tangent))
    outside = (new.z[-count:] < course.lower - 1e-13) | (new.z[-count:] > course.upper + 1e-13)
    if turn > 3 * _TURN or outside.any():
        raise Failure("it has a corner there")
    return new, step, turn


def _to_limit(
    system: System, samples: list[Sample], beyond: Sample, course: Course, fallen: Vector
) -> Path:
    def zero(k: int) -> Sample:
        return curves.locate(
            system, samples[-1], beyond, lambda s: np.clip(course.limits(s)[k], -10, 10), 1e-10
        )

    ends = {int(k): zero(k) for k in fallen}
    first = min(ends, key=lambda k: curves.distance(samples[-1], ends[k]))
    return Path([*samples, ends[first]], End.LIMIT, first)


def passes(samples: Sequence[Sample], z: Vector, tangent: Vector | None = None) -> bool:
    """Whether the curve through the samples passes a point, along the tangent if one is given."""
    places = np.array([sample.z for sample in samples])
    chords, offsets = np.diff(places, axis=0), z - places[:-1]
    squares = (chords**2).sum(axis=1) + 1e-300
    fractions = (offsets * chords).sum(axis=1) / squares
    beside = (fractions >= 0) & (fractions <= 1) & ((offsets**2).sum(axis=1) < 1.5 * squares)
    for k in np.flatnonzero(beside).tolist():
        a, b, fraction = samples[k], samples[k + 1], fractions[k]
        heading = (1 - fraction) * a.tangent + fraction * b.tangent
        miss = z - curves.interpolate(a, b, fraction)
        miss -= heading * (miss @ heading) / (heading @ heading)
        aligned = tangent is None or abs(tangent @ heading) > 0.96
        if aligned and np.abs(miss).max() < 1e-5 + 3e-3 * np.sqrt(squares[k]):
            return True
    return False
