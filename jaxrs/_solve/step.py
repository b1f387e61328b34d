"""One safeguarded Newton step, and what its linearisation says of the root nearby.

Three things can happen at a bound. A root within `EDGE` of it, as q = 0 in a paramagnet, is
reached by extrapolation from a held position. A variable that is still pushed outwards there is
pinned. That is a state only if its `Order` includes the bound, or if the slope is singular, so that
a root lies nearer to the bound than floating point can tell. Anything else that runs out of room
has escaped.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._numerics.newton import Proposal
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import EDGE, Chart
from jaxrs._solve.elimination import breaking_last, descend, maxima_first, unhinged
from jaxrs._solve.equations import Equations, Linearisation
from jaxrs._solve.stability import has_its_curvatures, is_stable, upright_variables

ACCURACY = 1e-8

FADED = 1e8
"""An equation whose slopes are below this many times its rounding vanishes with a bound's gap."""

MAGNIFIED = EDGE**-0.5 / 40
"""How much the square root of a collapsed q₁ − q₀ magnifies the rounding of every equation."""

_ROUNDING = 4e-15
_GLIDE = 16.0  # The step that friction allows along a direction with no stiffness.
_REGULAR = 1e-6  # The most that a slope may change across the gap, for it to count as linear.
_DERIVATIVE_GAP = 1e-5  # Balances extrapolation against rounding in second derivatives.


class Root(NamedTuple):
    """The root that a linearisation predicts. Vectors run over the unknowns, unless noted."""

    point: Array  # Over `Chart.points`.
    scale: Array  # Over `Chart.variables`: the change of each in a step of length 1.
    inward: Array  # Over `Chart.variables`: a shift off the bounds to where derivatives are sound.
    held: Array  # −1 or +1 for an unknown that is held near its lower or upper bound, else 0.
    touching: Array  # It lies on that bound.
    pinned: Array  # It would cross it.
    flat: Array
    blur: Array  # The uncertainty of the coordinate from rounding.
    softness: Array  # The smallest curvature, or 1 if that is smaller.
    stable: Array
    blocked: Array  # A bound stops it short of any stationary point.
    uncertainty: Array  # The largest blur of a value, over its scale.


def propose(
    equations: Equations, position: Array, params: Values, level: Array, wait: Array | bool = True
) -> Proposal:
    """The next step from a position. With `wait`, the "max" unknowns settle first."""
    chart = equations.chart
    local = equations.linearise(position, params, level)
    side, gap, _, slope, resolution, fall, rise = local.geometry
    size = _size(local, chart.paired)
    noise = _ROUNDING * jnp.where(chart.paired, 1, size)
    regular = _regular(equations, local, params)
    pinned = _pinned(equations, local, regular, size)

    identity = jnp.eye(len(position))
    # Far from a root, friction makes paired conjugates follow the flow of fixed-point iteration.
    flowing = chart.paired & (gap > EDGE)
    friction = jnp.where(flowing, jnp.abs(local.force), 0).max() / _GLIDE * flowing
    stiffness = jnp.where(pinned[:, None], identity, local.stiffness + jnp.diag(friction))
    stiffness = _untied(chart, stiffness, pinned, regular & (gap < 1e-4), side, noise)
    force = jnp.where(pinned, side, local.force)
    upright = upright_variables(equations, local, pinned, _ROUNDING * size)
    curved = has_its_curvatures(equations, upright, stiffness)
    descent = descend(equations, stiffness, force, noise, upright.all() | curved)
    stable = is_stable(equations, local, upright, curved, descent.pivots)
    step, pivots, flat = unhinged(equations, descent, stiffness, force, noise, stable)

    blur = jnp.where(flat, 0, noise / jnp.maximum(jnp.abs(pivots), noise)) + resolution
    blur += _indifference(equations, local)
    outward = side * step
    # A critical point on the bound.
    lost = regular & (gap < 100 * EDGE) & (flat | (blur > 0.25)) & (jnp.abs(step) < 2)
    held = pinned | lost | (regular & (gap < EDGE) & (outward > 0))
    touching = pinned | lost | (held & (gap * (1 - outward - blur / 20) < 1e-14))
    if chart.merging.any():  # So small a q₁ − q₀ is rounding, which its square root magnifies.
        merged = held & chart.merging & (side < 0)
        touching |= merged | (merged.any() & held & (1 - outward < MAGNIFIED * blur))
    curvature = jnp.abs(pivots) / jnp.where(chart.paired, 1, slope)
    stiff = jnp.minimum(curvature, 1)
    offset = jnp.where(held & ~pinned, -side * (EDGE / 10 + _DERIVATIVE_GAP * stiff) / gap, 0)
    tangent = chart.part(chart.variables, local.tangent)
    root = Root(
        point=local.point + linear.product(local.tangent, step),
        scale=jnp.abs(tangent).sum(axis=1),
        inward=linear.product(tangent, offset),
        held=jnp.where(held, side, 0),
        touching=touching,
        pinned=pinned,
        flat=flat | (lost & ~pinned) | chart.idle(local.geometry),
        blur=jnp.where(held, 0, blur),
        softness=stiff.min(),
        stable=stable,
        blocked=(pinned & regular & ~chart.closed(side)).any(),
        uncertainty=jnp.where(touching, 0, (blur - resolution) * slope).max(),
    )

    step = jnp.where(held, 0, step)
    error = jnp.maximum(jnp.abs(step) - blur, 0).sum()
    if chart.fixable.any() or chart.merging.any():
        step = breaking_last(equations, step, stiffness, force, noise, local.geometry, held, stable)
    else:
        ordered = maxima_first(equations, step, stiffness, force, noise, slope * ~held)
        step = jnp.where(held, 0, jnp.where(wait, ordered, step))
    escaped = (((step < 0) & (fall < 0.01)) | ((step > 0) & (rise < 0.01))) & (error > ACCURACY)
    escaped |= (gap > 0.99) & (jnp.abs(position) > 15) & (flat | (blur > 0.01))  # A far plateau.
    # A k-fold root on the bound makes every step 1/k. Hurry there, but stop at the edge to look.
    if not chart.paired.all():
        alone = side * local.force / jnp.diag(local.stiffness)
        k = jnp.clip(jnp.round(1 / alone), 2, 4)
        k = jnp.where(jnp.abs(k * alone - 1) < 0.03, k, jnp.abs(outward - 1) < 0.03)
        step = jnp.where(~chart.paired & (gap < 0.02) & (k > 0), 3 * k * step, step)
    if chart.has_closed:  # There the equations are linear in the value, and not in its logarithm.
        leaving = chart.closed(side) & (side * step < 0)
        step = jnp.where(leaving, -side * jnp.log1p(jnp.abs(step)), step)
    to_edge = jnp.where(gap > EDGE, jnp.log(2 * gap / EDGE), jnp.inf)
    step = jnp.clip(step / jnp.maximum((side * step / to_edge).max(), 1), -fall, rise)
    finite = jnp.isfinite(local.free_energy + local.force.sum() + local.stiffness.sum())
    return Proposal(step, jnp.where(finite, error, jnp.nan), escaped.any(), root)


class Footing(NamedTuple):
    """What `propose` would make of a root, for a caller that holds its own unknowns at bounds."""

    noise: Array  # The rounding of each force.
    regular: Array  # The equations stay linear up to the bound.
    spent: Array  # What is left of the gap could not change the free energy.
    sharpness: Array  # The curvature in each coordinate, beside the free energy's size.
    stable: Array  # With the held unknowns fixed.


def footing(equations: Equations, local: Linearisation, held: Array, params: Values) -> Footing:
    """Judge a root at which the `held` unknowns do not move."""
    chart = equations.chart
    size = _size(local, chart.paired)
    noise = _ROUNDING * jnp.where(chart.paired, 1, size)
    upright = upright_variables(equations, local, held, _ROUNDING * size)
    stiffness = jnp.where(held[:, None], jnp.eye(len(held)), local.stiffness)
    curved = has_its_curvatures(equations, upright, stiffness)
    descent = descend(equations, stiffness, jnp.zeros(len(held)), noise, upright.all())
    return Footing(
        # A paired conjugate's force is a ratio, which loses digits as it goes to its bound.
        noise / jnp.where(chart.paired, jnp.minimum(local.geometry.gap, 1), 1),
        _regular(equations, local, params),
        ~chart.paired & (jnp.abs(local.force) * local.geometry.gap < 1e-9 * size),
        ~chart.paired * jnp.abs(jnp.diag(local.stiffness)) * local.geometry.slope / size,
        is_stable(equations, local, upright, curved, descent.pivots),
    )


def _size(local: Linearisation, paired: Array) -> Array:
    """The size of the free energy's terms: 1 + |f|, unless everything in sight is far smaller."""
    f = jnp.abs(local.free_energy)
    slopes = jnp.abs(local.force) + jnp.abs(local.stiffness).sum(axis=1)
    seen = f + jnp.where(paired, 0, slopes).sum()
    return jnp.minimum(1 + f, 1e4 * seen + 1e-200)


def _untied(
    chart: Chart, stiffness: Array, pinned: Array, walled: Array, side: Array, noise: Array
) -> Array:
    """Keep an equation as it is just off an included bound, if it vanishes on that bound.

    That of q does at m = 1. Extrapolated there, it would hold at any q.
    """
    if not chart.has_closed or (~chart.paired).sum() < 2:
        return stiffness
    resting = pinned & chart.closed(side)
    tie, own = (jnp.abs(stiffness * columns).sum(axis=1) for columns in (resting, ~pinned))
    faded = ~chart.paired & ~pinned & ~walled & ((tie > 0.01 * own) | (own < FADED * noise))
    return jnp.where(faded[:, None] & resting, 0, stiffness)


def _indifference(equations: Equations, local: Linearisation) -> Array | float:
    """How far a positive conjugate can move unnoticed. Near 0 it may be a difference of far larger
    terms, and have few digits."""
    chart, order = equations.chart, equations.chart.landscape.model.order
    positive = chart.paired & chart.unknowns.each(lambda name: order[name].lower is not None)
    if not positive.any():
        return 0.0
    shares = jnp.abs(local.tangent) / (jnp.abs(local.point)[:, None] + 1e-300)
    others = chart.points.each(lambda name: name not in chart.pairing.conjugates.shapes)
    largest = jnp.minimum(1 + (~others * jnp.abs(local.point)).sum(), 40)
    own = local.geometry.slope * local.geometry.scale / largest
    effect = (others[:, None] * shares).sum(axis=0) + own
    return positive * jnp.minimum(1e-10 / effect, 0.01)


def _regular(equations: Equations, local: Linearisation, params: Values) -> Array:
    """Which unknowns could go to their bound with the equations staying linear."""
    chart = equations.chart
    slopes_stay = jnp.abs(jnp.diag(local.stiffness)) < _REGULAR * (1 + jnp.abs(local.free_energy))
    slopes_stay |= chart.closed(local.geometry.side)
    if not chart.pairing.found:
        return slopes_stay
    values, moves = (chart.part(chart.pairing.overlaps, x) for x in (local.point, local.tangent))
    scale = jnp.maximum(jnp.abs(values), 1)
    overlaps_stay = (jnp.abs(moves) < _REGULAR * scale[:, None]).all(axis=0)
    return jnp.where(chart.paired, overlaps_stay, slopes_stay)


def _pinned(equations: Equations, local: Linearisation, regular: Array, size: Array) -> Array:
    """Which unknowns are as near a bound as they can go, and are pushed through it."""
    chart, (side, gap, *_, fall, rise) = equations.chart, local.geometry
    allowed = chart.unknowns.each(
        lambda name: chart.roles[name] != "conjugate" and not chart.landscape.bounded_by(name)
    )
    push = side * local.force - _ROUNDING * size
    overshoots = (gap < EDGE) & (push > 2 * jnp.abs(jnp.diag(local.stiffness)))
    out_of_room = jnp.where(side < 0, fall, rise) < 0.01
    nothing_to_gain = (push > 0) & (push * gap < 1e-12 * size)
    return allowed & jnp.where(regular, overshoots, out_of_room & nothing_to_gain)
