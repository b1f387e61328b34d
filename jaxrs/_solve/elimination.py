"""The direction of a step: Newton's near a stable state, and towards one elsewhere."""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics import linear
from jaxrs._numerics.newton import LONGEST_STEP
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import EDGE

_HINGE = 1e-6  # A pivot this small beside its row counts as zero.
_LARGEST_RELAXED = 6
_LEAST_RAISED, _MOST_RAISED = 2.0**-8, 2.0**12  # Shifts of a diagonal, relative to itself.
_NEAR = 0.01  # Within this step of a saddle, Newton's method may as well find it.
_UNREST = 0.03  # The step of the "max" unknowns at which that of the "min" ones is halved.


def descend(
    system: SaddleSystem,
    stiffness: Array,
    force: Array,
    noise: Array,
    longest: ArrayLike = LONGEST_STEP,
) -> linear.Descent:
    """Newton's step near a stable state; elsewhere, one that leads to a stable state."""
    chart, free = system.chart, system.chart.free
    own = jnp.abs(stiffness[:free]).sum(axis=1)  # A Lagrange multiplier has no pivot of its own.
    if free:
        right = jnp.column_stack([stiffness[:free, free:], force[:free]])
        follow = linear.solve(system.conjugate_block(stiffness), right)
        rest = jnp.column_stack([stiffness[free:, free:], force[free:]])
        rest -= linear.product(stiffness[free:, :free], follow)
        stiffness, force = rest[:, :-1], rest[:, -1]
    longest = jnp.broadcast_to(longest, (2, len(noise)))
    calm = len(force) > 1 and not (chart.paired.all() or chart.steps)
    step, pivots, flat = linear.descend(stiffness, force, noise[free:], longest[:, free:], calm)
    if chart.pairing.total and 2 < len(force) <= _LARGEST_RELAXED and not chart.merging.any():
        step = _relaxed(linear.Descent(step, pivots, flat), stiffness, force)
    if free:
        step = jnp.concatenate([follow[:, -1] - linear.product(follow[:, :-1], step), step])
        pivots = jnp.concatenate([own, pivots])
        flat = jnp.concatenate([jnp.zeros(free, bool), flat])
    return linear.Descent(step, pivots, flat)


def _relaxed(descent: linear.Descent, stiffness: Array, force: Array) -> Array:
    """R̂ and Q̂ act through their ratio, so a negative pivot of either alone says nothing. The whole
    matrix is shifted instead, until no eigenvalue is negative."""
    step, pivots, flat = descent
    return jnp.where((pivots < 0).any() & ~flat.any(), linear.relax(stiffness, force), step)


def levenberg(
    chart: Chart,
    step: Array,
    pivots: Array,
    stiffness: Array,
    force: Array,
    noise: Array,
    length: Array,
) -> Array:
    """The step of Levenberg and Marquardt, far from a minimum where the Hessian is not positive.

    Making each pivot positive by itself leaves a matrix that is nearly singular once there are
    several unknowns. The diagonal is raised instead, until all pivots are positive, and as much
    again.
    """
    if not chart.is_minimised or len(step) < 3:
        return step
    diagonal = jnp.diag(jnp.abs(jnp.diag(stiffness)) + jnp.abs(force) / length + noise)

    def raised(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        shift, _, left = carry
        step, pivots, _ = linear.descend(stiffness + shift * diagonal, force, noise, LONGEST_STEP)
        return 2 * shift, step, left - ((pivots > 0).all() | (shift > _MOST_RAISED))

    far = (pivots < -noise).any() & (jnp.abs(step) > _NEAR * length).any()
    start = jnp.asarray(_LEAST_RAISED), step, 2 * far
    return lax.while_loop(lambda carry: carry[2] > 0, raised, start)[1]


def unhinged(
    system: SaddleSystem,
    descent: linear.Descent,
    stiffness: Array,
    force: Array,
    noise: Array,
    stable: Array,
) -> linear.Descent:
    """Mend an elimination that met a zero pivot in a regular matrix.

    The free energy may be linear in a "max" variable, as e − T s(e) is in T.
    """
    chart = system.chart
    maximised = chart.unknowns.each(lambda name: chart.roles[name] == "max")
    if not maximised[:-1].any():
        return descent
    inverse = linear.solve(stiffness, jnp.eye(len(force)))
    newton, spread = linear.product(inverse, force), linear.product(jnp.abs(inverse), noise)
    vanishing = jnp.abs(descent.pivots) < _HINGE * jnp.abs(stiffness).sum(axis=1)
    hinged = (maximised & vanishing).any() & (spread < 1e-6).all()
    return linear.Descent(
        jnp.where(hinged & stable & (jnp.abs(newton) < 1).all(), newton, descent.step),
        jnp.where(hinged, noise / spread, descent.pivots),
        descent.flat & ~hinged,
    )


def maxima_first(
    system: SaddleSystem, step: Array, stiffness: Array, force: Array, noise: Array, slope: Array
) -> Array:
    """Hold the "min" unknowns back while the "max" ones are far from their places.

    Their force is wrong until then, and near a cusp it would carry them over a shallow state.
    """
    chart = system.chart
    inner = chart.maximised
    if chart.free or chart.paired[:inner].all() or inner == len(step):
        return step
    block = stiffness[:inner, :inner]
    own, pivots, _ = linear.descend(block, force[:inner], noise[:inner], LONGEST_STEP)
    unrest = (jnp.abs(own) * jnp.where(chart.paired, 1, jnp.minimum(slope, 1))[:inner]).max()
    # Where the free energy is linear in them, they have no place of their own.
    unrest *= (jnp.abs(pivots) >= _HINGE * jnp.abs(stiffness[:inner]).sum(axis=1)).all()
    alone = jnp.pad(own, (0, len(step) - inner))
    return alone + (step - alone) / (1 + (unrest / _UNREST) ** 2)


def breaking_last(
    system: SaddleSystem,
    step: Array,
    stiffness: Array,
    force: Array,
    noise: Array,
    geometry: Geometry,
    held: Array,
) -> Array:
    """Hold m back until the other unknowns have settled at its value, and keep a q₁ that is at q₀
    there until they have settled in the symmetric state.

    The force on m is of high order in q₁ − q₀, and any error of the others swamps it.
    """
    chart = system.chart
    merged = chart.merging & (geometry.side < 0) & (geometry.gap < 100 * EDGE)
    outer = merged | (chart.sizes & ~chart.idle(geometry.on_lower))
    inner = jnp.where(outer[:, None], jnp.eye(len(step)), stiffness)
    alone = descend(system, inner, jnp.where(outer, 0, force), noise).step
    unrest = jnp.abs(jnp.where(held, 0, alone)).max()
    rest = step - alone
    rest /= jnp.maximum(jnp.abs(jnp.where(merged & (rest < 0), 0, rest)).max(), 1)
    share = 1 / (1 + (unrest / _UNREST) ** 2)
    # Nearer than the edge, the force on the gap is lost in rounding.
    back = jnp.where(merged & (geometry.gap < EDGE / 10), jnp.log(EDGE / 2 / geometry.gap), jnp.nan)
    step = alone + jnp.where(merged & (rest < 0), 1, share) * rest
    return jnp.where(jnp.isnan(back), jnp.where(held, 0, step), back)
