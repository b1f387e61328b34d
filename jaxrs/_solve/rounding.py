"""How far the rounding errors of the equations can move their root."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._problem.landscape import Values
from jaxrs._solve import sizes
from jaxrs._solve.chart import Chart
from jaxrs._solve.direction import NewtonSystem, descend
from jaxrs._solve.system import Linearisation, SaddleSystem
from jaxrs._solve.tolerances import ACCURACY, CANCELLED, RESIDUAL_ROUNDING, USUAL_ROUNDING

_LINEAR = 0.1  # A linearisation can be trusted over a step of this length.


class Rounding(NamedTuple):
    """The rounding errors of a root, for each unknown."""

    coordinate: Array  # At the worst. No step within it counts as a step.
    value: Array  # As it usually is, over the unknown's scale. It must be within the accuracy.
    unresolved: Array  # It is too large for the unknown to have a value. Empty with no breaking.


def of_residuals(chart: Chart, size: Array) -> Array:
    """That of each equation, whose terms have this size. A paired conjugate's is a logarithm."""
    return RESIDUAL_ROUNDING * jnp.where(chart.paired, 1, size)


def of_root(
    chart: Chart, local: Linearisation, pivots: Array, flat: Array, size: Array
) -> Rounding:
    """An equation's error over its pivot, plus the spacing of floating-point numbers."""
    noise, geometry = of_residuals(chart, size), local.geometry
    solved = jnp.where(flat, 0, noise / jnp.maximum(jnp.abs(pivots), noise))
    value = solved * geometry.slope
    if not chart.paired.all():
        # `size` counts terms that cancel in full, so only the usual share of them is feared.
        value *= jnp.clip((1 + jnp.abs(local.free_energy)) / size, USUAL_ROUNDING, 1)
    return Rounding(solved + geometry.resolution, value, jnp.zeros(0, bool))


def with_that_of_m(
    system: SaddleSystem,
    local: Linearisation,
    newton: NewtonSystem,
    params: Values,
    others: Rounding,
    *,
    flat: Array,
    pinned: Array,
) -> Rounding:
    """The same for a model with broken replica symmetry.

    Near a continuous breaking the error of m's equation outweighs all others, so the shift of the
    root that it causes is solved for. q₁ is then still certain where m and q₀ are not. If the shift
    is large, or the gap q₁ − q₀ seems flat, that gap is not known at all. This excuses no step,
    since the gap may be closing.
    """
    chart, geometry = system.chart, local.geometry
    # This exceeds the noise, so that it moves even an m that counts as flat.
    error = 1.01 * newton.noise + RESIDUAL_ROUNDING * sizes.of_slopes_in_m(chart, local, params)
    shift = descend(system, newton._replace(residual=-error * chart.block_sizes * ~pinned)).step
    moved = jnp.abs(linear.product(chart.part(chart.unknowns, local.tangent), shift))
    moved /= geometry.scale
    unresolved = ~chart.collapsible & ~chart.paired & (USUAL_ROUNDING * moved > ACCURACY)
    is_linear = jnp.abs(shift).max() < _LINEAR
    unknown_gap = (flat | ~is_linear) & chart.collapsible
    own = jnp.where(unknown_gap, 1, others.coordinate - geometry.resolution) * geometry.slope
    return Rounding(
        jnp.maximum(others.coordinate, jnp.where(is_linear, jnp.abs(shift), 0)),
        jnp.where(unresolved, 0, USUAL_ROUNDING * jnp.maximum(own, moved)),
        unresolved,
    )


def is_swamped(chart: Chart, local: Linearisation, excused: Array, uncertainty: Array) -> Array:
    """Terms that grow without limit and cancel, as ln(1 − q)/m does at m → 0, leave only rounding.
    An equation that seems flat there, or a root that seems uncertain, is then no root at all."""
    if chart.paired.all():
        return jnp.asarray(False)
    cancelled = local.terms.size > CANCELLED * (1 + jnp.abs(local.free_energy))
    return cancelled & ((excused & ~chart.paired).any() | (uncertainty > ACCURACY))
