"""Cusps: finding them on a line of folds, and continuing one in a third parameter."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import Course, End, both_ways
from jaxrs._numerics.curves import Sample
from jaxrs._phases.equations import walls
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.conditions import Cusp, Fold
from jaxrs._phases.equations.steps import longest_steps
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.plane.lines import FIRST_STEP, STILL, Line

_REASONS = {End.WINDOW: "a parameter leaves its domain", End.TEST: "its state meets a bound"}


def on(line: Line) -> Iterator[tuple[int, Sample]]:
    """The cusps of a line of folds, each with the index of the sample before it.

    The line is smooth in z there, but its shadow in the plane stops and turns back.
    """
    if not isinstance(line.system.conditions, Fold):
        return
    samples = line.samples
    moving = [
        k
        for k, x in enumerate(samples)
        if np.abs(x.tangent[-2:]).max() > STILL and not walls.is_near_a_wall(line.system, x)
    ]
    for start, stop in itertools.pairwise(moving):
        heading = samples[start].tangent[-2:]

        def advance(sample: Sample, heading: np.ndarray = heading) -> float:
            return float(sample.tangent[-2:] @ heading)

        if advance(samples[stop]) < 0:
            k = next(k for k in range(start, stop) if advance(samples[k + 1]) < 0)
            found = curves.locate(line.system, samples[k], samples[k + 1], advance, within=1e-7)
            # The tangent comes from differences, so the places themselves must turn back too.
            around = samples[max(start - 1, 0)], samples[min(stop + 1, len(samples) - 1)]
            turns = all((found.z - sample.z)[-2:] @ heading > 0 for sample in around)
            if turns and np.abs(found.tangent[-2:]).max() < 10 * STILL:
                yield k, found


def continued(
    folds: DefiningSystem, cusp: Sample, third: Axis, values: np.ndarray
) -> tuple[DefiningSystem, list[tuple[float, Sample]], list[str]]:
    """A cusp's line over the range of some values of a third parameter, with a sample at each.

    The other two parameters may leave the ranges of their diagram.

    Returns:
        The line's system, its samples with their values, and why it stops short if it does.
    """
    plane = folds.frame
    frame = dataclasses.replace(plane, axes=(*(axis.whole() for axis in plane.axes), third))
    system = DefiningSystem(frame, folds.active_sets, Cusp())
    start = third.coordinate(float(plane.params[third.name]))
    z = np.concatenate([cusp.z[:-2], 0 * cusp.z[folds.auxiliary], cusp.z[-2:], [start]])
    seed = curves.correct(system, z, curves.unit(len(z), -1), cusp.level, reach=np.inf)
    seed.z[-1] = start
    lower, upper = frame.corners
    course = Course(
        lower,
        upper,
        longest_steps=lambda sample: longest_steps(system, sample),
        tests=lambda sample: walls.margins(system.active, state_of(sample)),
    )
    samples, ends = both_ways(system, seed, course, FIRST_STEP)

    asked = {third.coordinate(value): value for value in values.tolist()}
    found = [(third.value(samples[0].z[-1]), samples[0])]
    for a, b in itertools.pairwise(samples):
        low, high = sorted((a.z[-1], b.z[-1]))
        passed = sorted((u for u in asked if low < u < high), reverse=bool(a.z[-1] > b.z[-1]))
        found += [(asked[u], curves.cut(system, a, b, -1, u)) for u in passed]
        found.append((asked.get(b.z[-1], third.value(b.z[-1])), b))
    stops = [
        f"the cusp ends at {frame.describe(path.samples[-1].z[-3:])}: "
        + (path.reason or _REASONS.get(path.end, "it meets another"))
        for path in ends
        if path.end is not End.LOOP and np.abs(path.samples[-1].z[-1] - third.ends).min() > 1e-9
    ]
    return system, [x for x in found if values.min() <= x[0] <= values.max()], stops
