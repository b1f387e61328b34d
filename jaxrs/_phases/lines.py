"""One critical point continued in a second parameter, for as long as it keeps its kind."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import Course, End, Path, follow
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases import critical
from jaxrs._phases import locus as loci
from jaxrs._phases.branches import Cause, Tip, leads, strides
from jaxrs._phases.critical import Critical
from jaxrs._phases.frame import Face, Frame
from jaxrs._phases.locus import Locus, reading_of
from jaxrs._phases.probe import Reading
from jaxrs._phases.walls import clear_of_the_wall, walled

MERGED = 0
"""The limit at which the two states of a first-order line have become one, or a fold meets a
crossing."""

CHANGES_KIND = "it changes its kind there"

_PAD = 1e-6  # Lines overshoot the ranges by this, so as to pass a cusp on their edge.
_APART = 0.02
_LEAST_DRIVE = 3e-3
_STILL = 1e-5  # A line that moves more slowly in the plane has no direction there.


class Line(NamedTuple):
    """Samples of a locus, and the paths that end it, each heading outwards.

    The samples of a capacity stop just short of it. `divergent` is then ±∞ for each output that
    grows without bound on the rest of the way, and 0 for the others.
    """

    kind: str
    locus: Locus
    samples: list[Sample]
    ends: tuple[Path, Path]
    divergent: np.ndarray | float = 0.0


def both_ways(kind: str, locus: Locus, seed: Sample, course: Course) -> Line:
    """The whole curve through a sample."""
    ahead = follow(locus, seed, course)
    looped = ahead.end is End.LOOP
    behind = Path([seed], End.LOOP) if looped else follow(locus, seed.reversed(), course)
    samples = [sample.reversed() for sample in behind.samples[:0:-1]] + ahead.samples
    return Line(kind, locus, samples, (behind, ahead))


def continued(point: Critical, frame: Frame, place: np.ndarray, fixed: int) -> Line:
    """The line through a point at a place, found on a slice with the axis `fixed` held constant."""
    locus = Locus(frame, point.locus.faces, point.locus.conditions)
    z = np.concatenate([point.z[:-1], place])
    if len(locus.linearise(z, point.level).residual) != len(z) - 1:
        raise Failure("no equation defines it")
    seed = curves.correct(locus, z, curves.unit(len(z), fixed - 2), point.level, 0.1)
    two = locus.conditions is loci.coexistence
    least_drive = _LEAST_DRIVE * min(_drive(locus, seed), 1)

    def stride(sample: Sample) -> np.ndarray:
        each = strides(locus, sample)
        if two:
            each[:-2] = np.minimum(each[:-2], max(_separation(locus, sample) / 3, _APART / 3))
        return each

    def limits(sample: Sample) -> np.ndarray:
        apart = _separation(locus, sample) - _APART if two else _drive(locus, sample) - least_drive
        keeps = 1 if _keeps_its_kind(point, locus, sample) else -1
        return np.concatenate([[apart, keeps], *map(on_face, locus.faces, sample.data)])

    if limits(seed)[1] < 0:
        raise Failure(CHANGES_KIND)
    lower, upper = np.transpose([axis.window(_PAD) for axis in frame.axes])

    def escaped(sample: Sample) -> bool:
        left = np.abs(sample.z[-2:] - np.array([lower, upper])).min()
        return bool(np.abs(sample.tangent[-2:]).max() < _STILL and left < _STILL)

    line = both_ways(point.kind, locus, seed, Course(lower, upper, stride, limits, escaped))
    if point.kind != critical.CAPACITY:
        return line
    limit = point.states[0].outputs
    return line._replace(divergent=np.where(np.isinf(limit), limit, 0))


def trimmed(locus: Locus, samples: list[Sample]) -> list[Sample]:
    """The samples of a line, with an end that overshoots a range brought back to its edge."""
    samples = list(samples)
    for end, before in [(0, 1), (-1, -2)] if len(samples) > 1 else []:
        for index, axis in enumerate(locus.frame.axes, start=-2):
            low, high = axis.ends
            edge = float(np.clip(samples[end].z[index], low, high))
            if edge != samples[end].z[index] and low < samples[before].z[index] < high:
                a, b = samples[-2:] if end else samples[:2]
                with contextlib.suppress(Failure):  # An edge is often a singular limit.
                    samples[end] = curves.cut(locus, a, b, index, edge)
    return samples


def on_face(face: Face, reading: Reading) -> np.ndarray:
    """Numbers that are positive while a state belongs on its face."""
    behind = np.where(reading.rooted, 1, np.minimum(reading.depth, 1.001 - reading.depth))
    held = np.where(reading.pinnable, face.held * reading.force + 1e-9, behind)
    margins = np.where(face.free, reading.room, np.where(face.held * ~face.equations, held, 1))
    return np.append(margins, 1 if reading.inside else -1)


def _drive(locus: Locus, sample: Sample) -> float:
    """How hard the parameters push a fold's soft direction.

    That vanishes where the fold runs into a crossing, whose line solves the same equations.
    """
    if locus.conditions is not loci.fold:
        return 1.0
    face, reading = locus.faces[0], reading_of(sample)
    left = np.linalg.svd(loci.free_block(face, reading))[0][:, -1]
    return float(np.abs(left @ reading.jacobian[face.free, len(face.free) :]).max())


def _separation(locus: Locus, sample: Sample) -> float:
    """How far apart two states are: in their coordinates, if they have the same ones."""
    first, second = locus.faces
    if first.boundary is not None or second.boundary is not None:
        return np.inf
    if first.key == second.key:
        return float(np.abs(sample.z[locus.parts[0]] - sample.z[locus.parts[1]]).max())
    changes = [
        np.abs(np.subtract(*(locus.frame.output(reading, name) for reading in sample.data))).max()
        for name in locus.frame.probe.chart.direct.shapes
    ]
    return 20 * float(max(changes))


def _keeps_its_kind(point: Critical, locus: Locus, sample: Sample) -> bool:
    cause = point.tip.cause
    if locus.conditions is loci.fold:
        look, null = locus.looker(sample.z, sample.level, {}), sample.z[locus.auxiliary]
        return any(look(0, step * null).stable for step in (1e-3, -1e-3))
    if cause not in (Cause.JUNCTION, Cause.CROSSING):
        return all(reading.stable for reading in sample.data)
    if point.kind not in (critical.CONTINUOUS, critical.SPINODAL):
        return bool(reading_of(sample).upright or _stable_sides(locus, sample, point.tip))
    return _stable_sides(locus, sample, point.tip) == (
        2 if point.kind == critical.CONTINUOUS else 1
    )


def _stable_sides(locus: Locus, sample: Sample, tip: Tip) -> int:
    """On how many sides of a line of nodes there is a stable state."""
    across = int(np.abs(sample.tangent[-2:]).argmin())
    (face,), place = locus.faces, sample.z[-2:]
    frame = locus.frame.along(locus.frame.axes[across], place)
    branch = Locus(frame, (face._replace(equations=face.free),))
    z = np.append(sample.z[locus.parts[0]], place[across])
    node = sample._replace(z=z)
    if tip.cause is Cause.JUNCTION:
        try:
            interior, _ = clear_of_the_wall(branch, node, tip.unknown)
        except Failure:
            return 0
        return int(reading_of(sample).upright) + int(reading_of(interior).stable)
    null = np.append(loci.null_vector(loci.free_block(face, reading_of(sample))), 0)
    through = loci.null_vector(np.vstack([branch.linearise(z, node.level).jacobian, null]))
    ways = leads(branch, node._replace(tangent=through), tip)
    return len({way.first.z[-1] > z[-1] for way in ways if reading_of(way.first).stable})


def cusps(line: Line) -> Iterator[tuple[int, Sample]]:
    """Where a line of folds stops and turns back, each with the index of the sample before it."""
    if line.locus.conditions is not loci.fold:
        return
    samples = line.samples
    moving = [
        k
        for k, sample in enumerate(samples)
        if np.abs(sample.tangent[-2:]).max() > _STILL and not walled(line.locus, sample)
    ]
    for start, stop in itertools.pairwise(moving):
        heading = samples[start].tangent[-2:]

        def advance(sample: Sample, heading: np.ndarray = heading) -> float:
            return float(sample.tangent[-2:] @ heading)

        if advance(samples[stop]) < 0:
            k = next(k for k in range(start, stop) if advance(samples[k + 1]) < 0)
            found = curves.locate(line.locus, samples[k], samples[k + 1], advance, 1e-7)
            # The tangent comes from differences, so the places themselves must turn back too.
            near = (samples[max(start - 1, 0)], samples[min(stop + 1, len(samples) - 1)])
            turns = all((found.z - sample.z)[-2:] @ heading > 0 for sample in near)
            if turns and np.abs(found.tangent[-2:]).max() < 10 * _STILL:
                yield k, found
