"""Where Newton's step in the chart is known to be too short or too long, and by how much.

Near a bound a coordinate is the logarithm of the gap. Equations that are simple in the gap are then
far from linear in the coordinate, and so is a polynomial far from its wells.
"""

import jax.numpy as jnp
from jax import Array

from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.system import Linearisation
from jaxrs._solve.tolerances import EDGE

_LOGARITHMIC = 0.02  # Within this gap a coordinate is as good as the gap's logarithm.
_MISFIT = 0.03  # A step this near to 1/k shows a root of order k.


def hurried(chart: Chart, local: Linearisation, step: Array, outward: Array) -> Array:
    """Lengthen a step towards a root on a bound to three units of the logarithm.

    If the residual is gapᵏ, every Newton step in ln gap is 1/k, however far it has to go. The way
    out of a simple root that is unstable is as slow, with steps of 1.
    """
    if chart.paired.all():
        return step
    alone = local.push / jnp.diag(local.jacobian)  # Its outward step, if no other unknown moved.
    order = jnp.clip(jnp.round(1 / alone), 2, 4)
    is_simple = jnp.abs(jnp.abs(outward) - 1) < _MISFIT
    order = jnp.where(jnp.abs(order * alone - 1) < _MISFIT, order, is_simple)
    creeping = ~chart.paired & (local.geometry.gap < _LOGARITHMIC) & (order > 0)
    return jnp.where(creeping, 3 * order * step, step)


def towards_a_multiple_root(chart: Chart, position: Array, step: Array, length: Array) -> Array:
    """From far away, the wells of a polynomial look like one k-fold root at 0, to which Newton's
    method goes only 1/k of the way. This goes as far as that likeness holds."""
    if chart.paired.all():
        return step
    k = jnp.round(-position / step)
    misfit = jnp.abs(k * step / position + 1)
    left = jnp.maximum(2 * misfit**0.25, 0.01)  # A lower power may show at this share of the way.
    multiple = ~chart.paired & (length < 1) & (k >= 2) & (k <= 9) & (left < 1 - 1 / k)
    return jnp.where(multiple, (left - 1) * position, step)


def leaving_linearly(chart: Chart, side: Array, step: Array) -> Array:
    """At an included bound the equations are linear in the gap, and not in its logarithm. So a step
    s away from it multiplies the gap by 1 + s, where e^s would overshoot."""
    if not chart.has_closed:
        return step
    leaving = chart.closed(side) & (side * step < 0)
    return jnp.where(leaving, -side * jnp.log1p(jnp.abs(step)), step)


def stopping_at_the_edge(geometry: Geometry, step: Array) -> Array:
    """A step towards a bound ends just within `EDGE`, where the root is extrapolated from."""
    to_edge = jnp.where(geometry.gap > EDGE, jnp.log(2 * geometry.gap / EDGE), jnp.inf)
    return step / jnp.maximum((geometry.side * step / to_edge).max(), 1)
