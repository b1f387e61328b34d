"""Continuous symmetries. Their states form a continuum, of which one branch stands for all."""

import numpy as np
from scipy.linalg import qr

from jaxrs._phases.frame import Face
from jaxrs._phases.probe import Descent, Probe, Reading
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import NEAR_A_BOUND

_SOFT = 1e5  # A singular value within this many times the rounding of the forces is zero.


def flat_unknowns(chart: Chart, reading: Reading) -> np.ndarray:
    """For each direction along which the equations do not change, the unknown that moves most."""
    flat, inner = np.zeros(chart.unknowns.size, bool), (reading.gap > NEAR_A_BOUND) & ~chart.fixable
    block = reading.jacobian[np.ix_(inner, np.flatnonzero(inner))] / reading.noise[inner, None]
    if block.size and np.isfinite(block).all():
        _, values, directions = np.linalg.svd(block)
        if count := (values < _SOFT).sum():
            flat[np.flatnonzero(inner)[qr(directions[-count:], pivoting=True)[2][:count]]] = True
    return flat


def suits(chart: Chart, face: Face, reading: Reading) -> bool:
    """Whether a state beside a crossing belongs on this face.

    The symmetric branch is followed with all unknowns free, and a continuum with its flat ones
    held. Beside the crossing one more direction is soft, which is that of the branch itself.
    """
    held, flat = (face.flat & ~chart.fixable).sum(), flat_unknowns(chart, reading).sum()
    return bool(chart.steps) or held <= flat <= held + 1


def in_one_gauge(
    probe: Probe, descents: list[Descent], params: Values, level: int
) -> list[Descent]:
    """The same states, with those of a continuum moved along it to where the flat unknowns are 0.

    Under a rotation that plane meets every orbit, down to the symmetric state. If no state can be
    moved there, they stay where they are.
    """
    chart = probe.chart
    if probe.size < 2 or chart.steps:
        return descents

    def classified(ends: list[Descent]) -> list[Descent]:
        roots = [end for end in ends if end.converged]
        readings = (probe.read(end.position, end.held, params, level) for end in roots)
        flats = (flat_unknowns(chart, reading) for reading in readings)
        return [
            end._replace(flat=x if x.any() else end.flat)
            for end, x in zip(roots, flats, strict=True)
        ]

    def is_vague(end: Descent) -> bool:
        return bool((end.flat & (end.held == 0) & ~chart.fixable).any())

    found = classified(descents)
    if not (vague := [*filter(is_vague, found)]):
        return found
    starts = np.array([np.where(end.flat & (end.held == 0), 0, end.position) for end in vague])
    moved = [*filter(is_vague, classified(probe.descend(starts, params, level)))]
    return [end for end in found if not is_vague(end)] + (moved or vague)
