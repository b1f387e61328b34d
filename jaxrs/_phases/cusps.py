"""A cusp continued in a third parameter."""

import dataclasses

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import Course, End
from jaxrs._numerics.curves import Sample
from jaxrs._phases import locus as loci
from jaxrs._phases.branches import strides
from jaxrs._phases.lines import both_ways, on_face
from jaxrs._phases.locus import Locus
from jaxrs._phases.request import axis_over


def continued(
    folds: Locus, cusp: Sample, name: str, values: np.ndarray
) -> tuple[Locus, list[tuple[float, Sample]], list[str]]:
    """The line over the values' range, with a sample at each, and why it stops short if it does.

    The other two parameters may leave the ranges of their diagram.
    """
    plane, start = folds.frame, float(folds.frame.params[name])
    third = axis_over(plane.probe.landscape.model, name, np.append(values, start))
    frame = dataclasses.replace(plane, axes=(*(axis.whole() for axis in plane.axes), third))
    locus, null = Locus(frame, folds.faces, loci.cusp), cusp.z[folds.auxiliary]
    z = np.concatenate([cusp.z[:-2], 0 * null, cusp.z[-2:], [third.coordinate(start)]])
    seed = curves.correct(locus, z, curves.unit(len(z), -1), cusp.level, np.inf)
    seed.z[-1] = z[-1]
    lower, upper = np.transpose([axis.ends for axis in frame.axes])
    course = Course(
        lower,
        upper,
        stride=lambda sample: strides(locus, sample),
        limits=lambda sample: on_face(locus.faces[0], sample.data[0]),
        escaped=lambda sample: False,
    )
    line = both_ways("cusp", locus, seed, course)

    marks = {third.coordinate(value): value for value in values.tolist()}
    found = [(third.value(line.samples[0].z[-1]), line.samples[0])]
    for a, b in zip(line.samples, line.samples[1:], strict=False):
        low, high = sorted((a.z[-1], b.z[-1]))
        passed = sorted((u for u in marks if low < u < high), reverse=bool(a.z[-1] > b.z[-1]))
        found += [(marks[u], curves.cut(locus, a, b, -1, u)) for u in passed]
        found.append((marks.get(b.z[-1], third.value(b.z[-1])), b))
    reasons = {End.WINDOW: "a parameter leaves its domain", End.LIMIT: "its state meets a bound"}
    stops = [
        f"the cusp ends at {frame.describe(end.samples[-1].z[-3:])}: "
        + (end.reason or reasons.get(end.end, "it meets another"))
        for end in line.ends
        if end.end is not End.LOOP and np.abs(end.samples[-1].z[-1] - third.ends).min() > 1e-9
    ]
    return locus, [x for x in found if values.min() <= x[0] <= values.max()], stops
