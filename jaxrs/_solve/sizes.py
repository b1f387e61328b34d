"""What counts as large at a position: in the free energy, in its slopes and in each unknown.

Every tolerance of a step is relative to one of these, and each changes with the units as the thing
that it measures does.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._problem.landscape import Values, shift
from jaxrs._solve.chart import Chart
from jaxrs._solve.system import Linearisation

_EPSILON = 2.0**-51  # The resolution of a value over its size, as `Interval` takes it.
_LENIENCY = 10.0  # A scale this much smaller than its chart's needs no length of its own.
_SHORTEST = 1e-40  # x⁴ has no scale at all, so its root would be followed for ever.


def of_free_energy(chart: Chart, local: Linearisation) -> Array:
    """The size of its terms. (x − c)² is one term, which vanishes, so x² f″ counts too."""
    if chart.paired.all() or local.terms.has_unit:
        return local.terms.size + 1e-300
    reach = jnp.minimum(local.geometry.resolution / _EPSILON, 1)
    return local.terms.size + (_curvatures(chart, local) * reach**2).sum() + 1e-300


def of_score(chart: Chart, size: Any, outputs: Any) -> Any:
    """That of the terms of a score, given that of the free energy's. It takes NumPy arrays too."""
    model, xp = chart.landscape.model, outputs.__array_namespace__()
    if model.equilibrium is None:
        return size
    score = abs(xp.where(xp.isfinite(outputs[..., -1]), outputs[..., -1], 0))
    if not model.ranks_by_free_energy:
        return xp.minimum(size, 1) + score
    f = abs(chart.landscape.outputs.unpack(outputs)[model.potential])
    return size * xp.where(
        f > 0, xp.clip(score / xp.where(f > 0, f, 1), 1, 1e6), 1
    )  # A multiple of f.


def of_slopes(chart: Chart, local: Linearisation) -> Array:
    """That of the terms of a residual.

    Those of a polynomial all vanish at 0, where its slopes need not. Its unit is then taken for 1,
    unless everything in sight is far smaller.
    """
    size = local.terms.size
    if local.terms.has_unit:
        return size + 1e-200
    slopes = jnp.abs(local.residual) + jnp.abs(local.jacobian).sum(axis=1)
    seen = size + jnp.where(chart.paired, 0, slopes).sum()
    return jnp.minimum(1 + size, 1e4 * seen + 1e-200)


def of_slopes_in_m(chart: Chart, local: Linearisation, params: Values) -> Array:
    """How fast the terms grow with the m of each step. The slope of ln(…)/m has those of 1/m²."""
    point = chart.points.unpack(local.point)

    def size(amounts: Array) -> Array:
        return chart.landscape.terms(shift(point, chart.unknowns.unpack(amounts)), params).size

    along = chart.block_sizes * local.geometry.scale
    return jnp.nan_to_num(jnp.abs(jax.jvp(size, (jnp.zeros_like(along),), (along,))[1]), posinf=0)


def lengths(chart: Chart, local: Linearisation, size: Array) -> Array:
    """The change of each coordinate that counts as large.

    That is 1 unless a variable lives on a scale far below that of its chart, as one of size 1e-9
    with no bounds does. Its scale is then its own size, or the distance over which f changes by
    `size`.
    """
    geometry, lengths = local.geometry, jnp.ones(len(local.residual))
    if not chart.paired.all():
        own = jnp.maximum(
            geometry.resolution / _EPSILON, jnp.sqrt(size / _curvatures(chart, local))
        )
        least = _SHORTEST / (geometry.slope * geometry.scale)
        lengths = jnp.fmin(jnp.maximum(_LENIENCY * own, least), 1)
    if (chart.paired & chart.unbounded).any():  # A small conjugate has a large overlap.
        values, moves = (
            chart.part(chart.pairing.overlaps, x) for x in (local.point, local.tangent)
        )
        effect = (jnp.abs(moves) / jnp.maximum(jnp.abs(values), 1)[:, None]).max(axis=0)
        lengths = jnp.where(
            chart.paired & chart.unbounded, jnp.fmin(_LENIENCY / effect, 1), lengths
        )
    return lengths


def _curvatures(chart: Chart, local: Linearisation) -> Array:
    """|f″| in the coordinate of each unknown that is no paired conjugate."""
    return jnp.where(chart.paired, 0, jnp.abs(jnp.diag(local.jacobian)) * local.geometry.slope)
