"""Points on a curve G(z) = 0, where z has one element more than G: finding and locating them.

This runs in NumPy, around compiled evaluations of G. The work is sequential and full of decisions,
and each step costs far less than compiling it would.
"""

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

_TOLERANCE = 1e-9
_MOST_BLUR = 1e-3
_SLACK = 300  # By how much a formula may magnify the rounding that a system expects.
_STRAIGHT = 2e-5  # Interpolation over a chord this short is exact.


class Failure(Exception):
    """No point of the curve was found. The argument says why."""


class Local(NamedTuple):
    """G at a point, its Jacobian, the rounding of G, and whatever else the system found."""

    residual: Vector
    jacobian: Vector
    noise: Vector
    data: Any
    finite: bool = True  # So is whatever else it needs of the point.


class System(Protocol):
    """Equations that are evaluated with a quadrature rule, named by its level."""

    finest: int

    def linearise(self, z: Vector, level: int) -> Local: ...

    def finer(self, z: Vector, level: int, local: Local) -> tuple[Vector, bool]:
        """G by the next rule, and whether that rule agrees on everything else."""


class Sample(NamedTuple):
    """A point of the curve, confirmed by a finer rule."""

    z: Vector
    tangent: Vector
    level: int
    data: Any
    orientation: float = 0.0  # The sign of det [G′; tangent], which flips where curves cross.
    volume: float = np.nan  # The logarithm of its size.

    def reversed(self) -> "Sample":
        """The same point, heading the other way."""
        return self._replace(tangent=-self.tangent, orientation=-self.orientation)


def unit(size: int, index: int) -> Vector:
    """A coordinate's direction."""
    return np.eye(size)[index]


def correct(system: System, guess: Vector, normal: Vector, level: int, reach: float) -> Sample:
    """Where the curve meets the plane through `guess`, within `reach`, heading along `normal`.

    Raises:
        Failure: There is no such point.
    """
    z, last = guess, np.inf
    # Steps are short near a crossing, and there the Jacobian changes within their square.
    tolerance = min(_TOLERANCE, 0.01 * reach**2)
    for _ in range(40):
        local = system.linearise(z, level)
        rows = np.abs(local.jacobian).sum(axis=1)
        if not (local.finite and np.isfinite(rows.sum() + local.residual.sum())):
            raise Failure(NOT_FINITE)
        bordered = np.vstack([local.jacobian / (rows[:, None] + 1e-300), normal])
        try:
            inverse = np.linalg.inv(bordered)
        except np.linalg.LinAlgError:
            raise Failure(SINGULAR) from None
        response = inverse[:, :-1] / rows
        step, blur = -response @ local.residual, np.abs(response) @ local.noise
        error = (np.abs(step) - blur).max()
        stalled = not error < 0.7 * last
        # A sample keeps what was found before its last step, so a lucky guess needs all its digits.
        rough = z is guess and (np.abs(step) - blur > tolerance * np.maximum(abs(z), 0.01)).any()
        if rough or not (error <= tolerance or (stalled and (np.abs(step) <= _SLACK * blur).all())):
            z = z + step
            if stalled or np.abs(z - guess).max() > reach:
                raise Failure(NOT_CONVERGED)
            last = error
            continue
        if blur.max() > _MOST_BLUR:
            raise Failure(SINGULAR)
        residual, agreed = system.finer(z, level, local)
        moved = np.abs(response @ (residual - local.residual)) - _SLACK * blur
        if agreed and (moved <= _TOLERANCE).all():
            tangent = inverse[:, -1] / np.linalg.norm(inverse[:, -1])
            sign, volume = np.linalg.slogdet(bordered)
            volume += np.log(rows).sum() + np.log(np.linalg.norm(inverse[:, -1]))
            return Sample(z + step, tangent, level, local.data, sign, volume)
        if level + 1 >= system.finest:
            raise Failure(INACCURATE)
        level, last = level + 1, np.inf
    raise Failure(NOT_CONVERGED)


def distance(a: Sample, b: Sample) -> float:
    """The length of the chord."""
    return math.dist(a.z, b.z)


def interpolate(a: Sample, b: Sample, fraction: Any) -> Vector:
    """The cubic through two samples with their tangents."""
    s, chord, length = fraction, b.z - a.z, distance(a, b)
    bend = (1 - s) * (length * a.tangent - chord) - s * (length * b.tangent - chord)
    return a.z + s * chord + s * (1 - s) * bend


def between(system: System, a: Sample, b: Sample, fraction: float) -> Sample:
    """The point of the curve at this fraction of the way between two samples."""
    guess, length, level = interpolate(a, b, fraction), distance(a, b), max(a.level, b.level)
    if length > _STRAIGHT:
        try:
            return correct(system, guess, (b.z - a.z) / length, level, length)
        except Failure:
            if length > 100 * _STRAIGHT:
                raise
    tangent = (1 - fraction) * a.tangent + fraction * b.tangent
    data = system.linearise(guess, level).data
    return a._replace(z=guess, tangent=tangent / np.linalg.norm(tangent), level=level, data=data)


def locate(
    system: System, a: Sample, b: Sample, test: Callable[[Sample], float], within: float = 1e-12
) -> Sample:
    """The zero of a test that has opposite signs at two samples. It may be a step."""
    at_a, at_b = test(a), test(b)
    weight_a = weight_b = 1.0
    for _ in range(80):
        if at_a == at_b or distance(a, b) * min(abs(at_a), abs(at_b)) <= within * abs(at_a - at_b):
            break
        fraction = weight_a * at_a / (weight_a * at_a - weight_b * at_b)
        middle = between(system, a, b, 0.5 if at_a == -at_b else fraction)
        value = test(middle)
        # The Illinois rule: an end that is kept again counts for half as much.
        if (value > 0) == (at_a > 0):
            weight_b *= 0.5 if abs(value) > 0.1 * abs(at_a) else 1
            a, at_a, weight_a = middle, value, 1.0
        else:
            weight_a *= 0.5 if abs(value) > 0.1 * abs(at_b) else 1
            b, at_b, weight_b = middle, value, 1.0
    return a if abs(at_a) <= abs(at_b) else b


def cut(system: System, a: Sample, b: Sample, index: int, value: float) -> Sample:
    """The point between two samples at which a coordinate has this value."""
    for end in (a, b):
        if end.z[index] == value:
            return end
    length, rise = distance(a, b), b.z[index] - a.z[index]
    slopes = np.array([a.tangent[index], b.tangent[index]]) * length / rise
    if length > 100 * _STRAIGHT and slopes.min() > 0.5 and abs(rise) > 1e-3 * length:
        fraction = (value - a.z[index]) / rise
        for _ in range(3):
            fraction += (value - interpolate(a, b, fraction)[index]) / rise
        guess, normal = interpolate(a, b, fraction), np.sign(rise) * unit(len(a.z), index)
        guess[index] = value
        try:
            return correct(system, guess, normal, max(a.level, b.level), length)
        except Failure:
            pass
    return locate(system, a, b, lambda sample: sample.z[index] - value)


def resolve_dips(
    system: System, samples: Sequence[Sample], test: Callable[[Sample], float], floor: float
) -> list[Sample]:
    """Add samples wherever a test dips towards zero, so that two close zeros are both seen."""
    samples, values = list(samples), [test(sample) for sample in samples]
    k, added = 1, 0
    while k < len(samples) - 1 and added < 60:
        left, centre, right = np.sign(values[k]) * np.array(values[k - 1 : k + 2])
        before, after = distance(*samples[k - 1 : k + 1]), distance(*samples[k : k + 2])
        if floor < centre < min(left, right) < np.inf and min(before, after) > 1e-7:
            fall, rise = (centre - left) / before, (right - centre) / after
            bend = (rise - fall) / (before + after)
            offset = -(fall + bend * before) / (2 * bend)
            # The parabola is trusted only once its depth is small beside what is left.
            if bend * max(before, after) ** 2 > 2 * (centre - bend * offset**2):
                span = after if offset > 0 else before
                if abs(offset) < 0.1 * span or span < 0.2 * max(before, after):
                    offset, span = (
                        (0.3 * after, after) if after > before else (-0.3 * before, before)
                    )
                first = k if offset > 0 else k - 1
                new = between(system, samples[first], samples[first + 1], (offset / span) % 1)
                samples.insert(first + 1, new)
                values.insert(first + 1, test(new))
                added += 1
                continue
        k += 1
    return samples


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
