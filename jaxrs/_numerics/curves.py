"""Points on a curve G(z) = 0, where z has one element more than G: finding and locating them.

This runs in NumPy, around compiled evaluations of G. The work is sequential and full of decisions,
and each step costs far less than compiling it would.
"""

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

Vector = np.ndarray

NOT_FINITE = "the equations are not finite there"
NOT_CONVERGED = "Newton's method does not converge there"
SINGULAR = "the equations are too near singular there to fix the state"
INACCURATE = "an integral does not converge there: give gaussian_mean its center and width"

ROUNDING = 1e-13
"""Two values of a coordinate that differ by less than this are equal."""

_TINY = 1e-300  # It keeps a divisor from being 0.
_TOLERANCE = 1e-9  # The Newton step at which a point is on the curve.
_MOST_ITERATIONS = 40
_CONTRACTION = 0.7  # Newton's method has stalled if a step is not shorter than the last by this.
_MOST_ROUNDING = 1e-3  # A point that rounding can move farther than this is not determined.
_MAGNIFIED = 300  # By how much a formula may magnify the rounding that its system expects.
_STRAIGHT = 2e-5  # Over a chord this short, interpolation is as good as Newton's method.
_NEARLY_STRAIGHT = 100 * _STRAIGHT  # Over this one, it will do where Newton's method fails.
_MOST_ADDED = 60  # Samples, in the search for dips.
_NARROWEST_DIP = 1e-7


class Failure(Exception):
    """No point of the curve was found. The argument says why."""


class Linearised(NamedTuple):
    """G at a point, its Jacobian, the rounding of G, and whatever else the system found."""

    residual: Vector
    jacobian: Vector
    noise: Vector
    data: Any
    finite: bool = True  # False if anything else that the system needs there has overflowed.


class System(Protocol):
    """Equations that are evaluated with a quadrature rule, named by its level."""

    finest: int
    looseness: float  # The next rule may move a point by this many times the usual tolerance.

    def linearise(self, z: Vector, level: int) -> Linearised: ...

    def finer(self, z: Vector, level: int, local: Linearised) -> tuple[Vector, bool]:
        """G by the next rule, and whether that rule agrees on everything else."""


class Sample(NamedTuple):
    """A point of the curve, confirmed by a finer rule."""

    z: Vector
    tangent: Vector
    level: int
    data: Any
    orientation: float = 0.0  # The sign of det [G′; tangent], which flips where curves cross.
    log_determinant: float = np.nan  # The logarithm of its size.

    def reversed(self) -> "Sample":
        """The same point, heading the other way."""
        return self._replace(tangent=-self.tangent, orientation=-self.orientation)


def unit(size: int, index: int) -> Vector:
    """A coordinate's direction."""
    return np.eye(size)[index]


def null_vector(matrix: Vector) -> Vector:
    """The unit vector that a matrix shrinks most.

    Its rows may differ widely in scale, so they are scaled to 1, but for those that nearly vanish.
    """
    sizes = np.abs(matrix).sum(axis=1, keepdims=True)
    least = 1e-4 * min(sizes.max(initial=0), 1) + _TINY
    return np.linalg.svd(matrix / np.maximum(sizes, least))[2][-1]


def correct(system: System, guess: Vector, normal: Vector, level: int, reach: float) -> Sample:
    """Where the curve meets the plane through `guess` with this `normal`, by Newton's method.

    The bordered matrix [G′; normal] is regular at a fold too. The last column of its inverse is the
    tangent. The level of the rule rises until the next rule would not move the point.

    Raises:
        Failure: There is no such point within `reach` of the guess.
    """
    z, last = guess, np.inf
    # Steps are short near a crossing, and there the Jacobian changes within their square.
    tolerance = min(_TOLERANCE, 0.01 * reach**2)
    for _ in range(_MOST_ITERATIONS):
        local = system.linearise(z, level)
        rows, bordered, inverse = _bordered(local, normal)
        response = inverse[:, :-1] / rows  # d z / d G
        step, rounding = -response @ local.residual, np.abs(response) @ local.noise
        excess = np.abs(step) - rounding
        stalled = not excess.max() < _CONTRACTION * last
        at_rounding = stalled and (np.abs(step) <= _MAGNIFIED * rounding).all()
        # A sample keeps the data from before its last step, so a lucky guess needs all its digits.
        rough_guess = z is guess and (excess > tolerance * np.maximum(abs(z), 0.01)).any()
        if rough_guess or not (excess.max() <= tolerance or at_rounding):
            z, last = z + step, excess.max()
            if stalled or np.abs(z - guess).max() > reach:
                raise Failure(NOT_CONVERGED)
            continue
        if rounding.max() > _MOST_ROUNDING:
            raise Failure(SINGULAR)
        residual, agreed = system.finer(z, level, local)
        moved = np.abs(response @ (residual - local.residual)) - _MAGNIFIED * rounding
        if agreed and (moved <= _TOLERANCE * system.looseness).all():
            length = np.linalg.norm(inverse[:, -1])
            sign, logarithm = np.linalg.slogdet(bordered)
            logarithm += np.log(rows).sum() + np.log(length)
            return Sample(z + step, inverse[:, -1] / length, level, local.data, sign, logarithm)
        if level + 1 >= system.finest:
            raise Failure(INACCURATE)
        level, last = level + 1, np.inf
    raise Failure(NOT_CONVERGED)


def _bordered(local: Linearised, normal: Vector) -> tuple[Vector, Vector, Vector]:
    """The sizes of the rows of G′, then [G′; normal] with those scaled to 1, and its inverse."""
    rows = np.abs(local.jacobian).sum(axis=1)
    if not (local.finite and np.isfinite(rows.sum() + local.residual.sum())):
        raise Failure(NOT_FINITE)
    bordered = np.vstack([local.jacobian / (rows[:, None] + _TINY), normal])
    try:
        return rows, bordered, np.linalg.inv(bordered)
    except np.linalg.LinAlgError:
        raise Failure(SINGULAR) from None


def distance(a: Sample, b: Sample) -> float:
    """The length of the chord."""
    return math.dist(a.z, b.z)


def interpolate(a: Sample, b: Sample, fraction: Any) -> Vector:
    """Hermite's cubic through two samples with their tangents."""
    s, chord, length = fraction, b.z - a.z, distance(a, b)
    deviation = (1 - s) * (length * a.tangent - chord) - s * (length * b.tangent - chord)
    return a.z + s * chord + s * (1 - s) * deviation


def between(system: System, a: Sample, b: Sample, fraction: float) -> Sample:
    """The point of the curve at this fraction of the way between two samples."""
    guess, length, level = interpolate(a, b, fraction), distance(a, b), max(a.level, b.level)
    if length > _STRAIGHT:
        try:
            return correct(system, guess, (b.z - a.z) / length, level, length)
        except Failure:
            if length > _NEARLY_STRAIGHT:
                raise
    tangent = (1 - fraction) * a.tangent + fraction * b.tangent
    data = system.linearise(guess, level).data
    return a._replace(z=guess, tangent=tangent / np.linalg.norm(tangent), level=level, data=data)


def locate(
    system: System, a: Sample, b: Sample, test: Callable[[Sample], float], within: float = 1e-12
) -> Sample:
    """The zero of a test function that has opposite signs at two samples. It may be a step.

    This is false position with the Illinois rule: an end that is kept again counts for half as
    much, unless the other is closing in fast. SciPy's solvers would not do, since each new point
    must be interpolated from the two that bracket it now.
    """
    at_a, at_b = test(a), test(b)
    weight_a = weight_b = 1.0
    for _ in range(2 * _MOST_ITERATIONS):
        if at_a == at_b or distance(a, b) * min(abs(at_a), abs(at_b)) <= within * abs(at_a - at_b):
            break
        fraction = weight_a * at_a / (weight_a * at_a - weight_b * at_b)
        middle = between(system, a, b, 0.5 if at_a == -at_b else fraction)
        value = test(middle)
        if (value > 0) == (at_a > 0):
            weight_b *= 0.5 if abs(value) > 0.1 * abs(at_a) else 1
            a, at_a, weight_a = middle, value, 1.0
        else:
            weight_a *= 0.5 if abs(value) > 0.1 * abs(at_b) else 1
            b, at_b, weight_b = middle, value, 1.0
    return a if abs(at_a) <= abs(at_b) else b


def cut(system: System, a: Sample, b: Sample, index: int, value: float) -> Sample:
    """The point between two samples at which a coordinate has this value.

    If the curve runs steadily in that coordinate, one correction with it fixed finds the point.
    """
    for end in (a, b):
        if end.z[index] == value:
            return end
    length, rise = distance(a, b), b.z[index] - a.z[index]
    slopes = np.array([a.tangent[index], b.tangent[index]]) * length / rise
    if length > _NEARLY_STRAIGHT and slopes.min() > 0.5 and abs(rise) > 1e-3 * length:
        fraction = (value - a.z[index]) / rise
        for _ in range(3):
            fraction += (value - interpolate(a, b, fraction)[index]) / rise
        guess, normal = interpolate(a, b, fraction), np.sign(rise) * unit(len(a.z), index)
        guess[index] = value
        with contextlib.suppress(Failure):
            return correct(system, guess, normal, max(a.level, b.level), length)
    return locate(system, a, b, lambda sample: sample.z[index] - value)


def resolve_dips(
    system: System, samples: Sequence[Sample], test: Callable[[Sample], float], floor: float
) -> list[Sample]:
    """Add samples wherever a test dips towards zero, so that two close zeros are both seen."""
    samples, values = list(samples), [test(sample) for sample in samples]
    k, most = 1, len(samples) + _MOST_ADDED
    while k < len(samples) - 1 and len(samples) < most:
        heights = np.sign(values[k]) * np.array(values[k - 1 : k + 2])
        before, after = distance(*samples[k - 1 : k + 1]), distance(*samples[k : k + 2])
        if not (offset := _into_the_dip(heights, before, after, floor)):
            k += 1
            continue
        first, span = (k, after) if offset > 0 else (k - 1, before)
        new = between(system, samples[first], samples[first + 1], (offset / span) % 1)
        samples.insert(first + 1, new)
        values.insert(first + 1, test(new))
    return samples


def _into_the_dip(heights: Vector, before: float, after: float, floor: float) -> float:
    """Where to sample next, from the middle of three samples, or 0 if no zero can hide there.

    This is the bottom of the parabola through them, as in Brent's search for a minimum. Where that
    would hardly shrink the bracket, it is a point on the longer side instead.
    """
    left, middle, right = heights
    if not (floor < middle < min(left, right) < np.inf and min(before, after) > _NARROWEST_DIP):
        return 0.0
    fall, rise = (middle - left) / before, (right - middle) / after
    curvature = (rise - fall) / (before + after)
    offset = -(fall + curvature * before) / (2 * curvature)
    # The parabola is trusted only once its depth is small beside its lowest value.
    if not curvature * max(before, after) ** 2 > 2 * (middle - curvature * offset**2):
        return 0.0
    span = after if offset > 0 else before
    if abs(offset) < 0.1 * span or span < 0.2 * max(before, after):
        return 0.3 * after if after > before else -0.3 * before
    return float(offset)


def sign_changes(values: Sequence[float], floor: float | Vector) -> list[int]:
    """Each k after which the values change sign, among those that stand clear of `floor`."""
    numbers = np.asarray(values)
    clear = np.flatnonzero(np.abs(numbers) > floor)
    found = []
    for start, stop in itertools.pairwise(clear):
        if (numbers[start] > 0) != (numbers[stop] > 0):
            flips = np.flatnonzero(numbers[start + 1 : stop + 1] * np.sign(numbers[start]) <= 0)
            found.append(int(start + flips[0]))
    return [k for k in found if np.isfinite(numbers[k] + numbers[k + 1])]
