"""Finding the scale of a variable whose bounds do not tell it.

Such a variable is first taken to be of order 1. If it is not, the rounding of its equation is
misjudged, so a root seems flat or uncertain, or is never reached. The scale is then measured, and
the candidate goes on in that unit.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._problem.landscape import Values, shift
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import EDGE

_FAILURES = Status.DEGENERATE, Status.NOT_CONVERGED, Status.NO_SOLUTION
_DISTANCES = 10.0 ** np.arange(-40, 41)
_MISJUDGED = 1e3  # A scale within this factor of the assumed one does no harm.
_TOO_NEAR = EDGE / 30  # A bound, for the true scale. The stability of a root there is rounding.
_CLEARANCE = 1e-3  # Of a bound, in the new unit, for the place from which a candidate goes on.


def are_in_doubt(chart: Chart, candidates: Candidate) -> Any:
    """Which candidates have ended as one with a misjudged scale does."""
    xp, status, root = candidates.status.__array_namespace__(), candidates.status, candidates.root
    troubled = (status[..., None] == np.array(_FAILURES)).any(axis=-1)
    # How near a bound the equations keep their digits depends on the scale too.
    unsure = root.flat | ((root.held != 0) & ~root.pinned)
    troubled |= (status >= 0) & (unsure & chart.unscaled).any(axis=-1)
    return troubled & xp.isfinite(root.residual) & (candidates.units == 0).all(axis=-1)


def are_raised(candidates: Candidate) -> Any:
    """Which states were found in a unit above 1. It was measured where the other unknowns may have
    been far from their places, and a root is extrapolated to a bound over a gap in that unit."""
    return (candidates.status == Status.OK) & (candidates.units > 1).any(axis=-1)


def are_too_large(units: Any, scales: Any) -> Any:
    """Whether the scales at such a state refute its units."""
    return ((units > 1) & (units > _MISJUDGED * scales)).any(axis=-1)


def measured(chart: Chart, position: Array, point: Array, params: Values) -> tuple[Array, ...]:
    """The scale of each unknown; the same where it was misjudged, else 0; a position to go on from.

    A scale is the shortest distance, away from the nearest bound, over which the terms of the free
    energy double or halve. Unlike the curvature, that stays finite at a critical point.
    """
    unknowns, geometry = chart.unfold(position, params)
    values = chart.points.unpack(point) | unknowns  # The root ahead may lie beyond a bound.
    here = chart.landscape.terms(values, params).size

    def scale_along(axis: Array) -> Array:
        def differs(distance: Array) -> Array:
            moved = shift(values, chart.unknowns.unpack(-geometry.side * axis * distance))
            there = chart.landscape.terms(moved, params).size
            return ~((there <= 2 * here) & (2 * there >= here))

        return jnp.where(jax.vmap(differs)(jnp.asarray(_DISTANCES)), _DISTANCES, jnp.inf).min()

    gaps = geometry.gap * geometry.scale
    # (x − c)² vanishes at its root, and doubles over any distance. So no scale is below |x| itself.
    least = jnp.minimum(gaps, jnp.abs(chart.unknowns.pack(unknowns)))
    scales = jnp.maximum(lax.map(scale_along, jnp.eye(len(position))), least)
    misjudged = jnp.abs(jnp.log(scales / geometry.scale)) > np.log(_MISJUDGED)
    misjudged |= gaps < _TOO_NEAR * scales
    units = jnp.where(chart.unscaled & misjudged & jnp.isfinite(scales), scales, 0)
    inward = jnp.log(jnp.maximum(_CLEARANCE * units / gaps, 1))
    return scales, units, position - geometry.side * inward
