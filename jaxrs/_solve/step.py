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
from jax.typing import ArrayLike

from jaxrs._numerics import linear
from jaxrs._numerics.newton import LONGEST_STEP, Proposal
from jaxrs._problem.landscape import Values
from jaxrs._solve import sizes
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.elimination import breaking_last, descend, levenberg, maxima_first, unhinged
from jaxrs._solve.root import Root
from jaxrs._solve.stability import has_its_curvatures, is_stable, upright_variables
from jaxrs._solve.system import Linearisation, SaddleSystem
from jaxrs._solve.tolerances import (
    ACCURACY,
    CANCELLED,
    DERIVATIVE_GAP,
    EDGE,
    FADED,
    MAGNIFIED,
    NEAR_A_BOUND,
    ON_A_BOUND,
    OUTPUT_ROUNDING,
    REGULAR,
    RESIDUAL_ROUNDING,
    USUAL_ROUNDING,
)


def propose(
    system: SaddleSystem,
    position: Array,
    params: Values,
    level: Array,
    units: Array,
    wait: Array | bool = True,
) -> Proposal:
    """The next step from a position. With `wait`, the "max" unknowns settle first."""
    chart = system.chart
    local = system.linearise(position, params, level, units=units)
    side, gap, scale, slope, resolution, fall, rise = local.geometry
    size, room = sizes.of_slopes(chart, local), jnp.where(side < 0, fall, rise)
    of_f = sizes.of_free_energy(chart, local)
    length = sizes.lengths(chart, local, of_f)
    noise = RESIDUAL_ROUNDING * jnp.where(chart.paired, 1, size)
    regular = _regular(system, local, params)
    pinned = _pinned(system, local, regular, size)

    identity = jnp.eye(len(position))
    stiffness = jnp.where(pinned[:, None], identity, local.stiffness)
    stiffness = _untied(chart, stiffness, pinned, regular & (gap < NEAR_A_BOUND), side, noise)
    force = jnp.where(pinned, side, local.force)
    upright = upright_variables(system, local, pinned, RESIDUAL_ROUNDING * size)
    curved = has_its_curvatures(system, upright, stiffness)
    descent = descend(system, stiffness, force, noise, _reach(chart, local.geometry, pinned))
    stable = is_stable(system, local, upright, curved, descent.pivots)
    step, pivots, flat = unhinged(system, descent, stiffness, force, noise, stable)
    if (chart.unscaled & chart.unbounded).any():
        # Far below its unit a variable moves little with its coordinate, which does not make f
        # flat.
        flat &= ~(
            chart.unbounded & (slope < NEAR_A_BOUND) & (jnp.abs(pivots) > FADED * noise * slope)
        )

    blur = jnp.where(flat, 0, noise / jnp.maximum(jnp.abs(pivots), noise)) + resolution
    doubt, unresolved = (blur - resolution) * slope, jnp.zeros(0, bool)
    if not chart.paired.all():
        # Terms that cancel are counted in full in `size`, so only the usual share of them is
        # feared.
        doubt *= jnp.clip((1 + jnp.abs(local.free_energy)) / size, USUAL_ROUNDING, 1)
    if chart.steps:
        # This exceeds the noise, so that it moves even an m that counts as flat.
        of_m = 1.01 * noise + RESIDUAL_ROUNDING * sizes.of_slopes_in_m(chart, local, params)
        sway = descend(system, stiffness, of_m * chart.parting * ~pinned, noise).step
        blur, doubt, unresolved = _swayed_by_m(chart, local, sway, blur, flat)
    outward = side * step
    # A critical point on the bound.
    lost = regular & (gap < 100 * EDGE) & (flat | (blur > 0.25)) & (jnp.abs(step) < 2)
    held = pinned | lost | (regular & (gap < EDGE) & (outward > 0))
    # The blur allows for the worst rounding. A root is put on its bound only within the usual one.
    touching = pinned | lost | (held & (gap * (1 - outward - blur / 4) < ON_A_BOUND))
    if chart.merging.any():  # So small a q₁ − q₀ is rounding, which its square root magnifies.
        merged = held & chart.merging & (side < 0)
        touching |= merged | (merged.any() & held & (1 - outward < MAGNIFIED * blur))
    curvature = jnp.abs(pivots) / jnp.where(chart.paired, 1, slope * jnp.minimum(size, 1))
    stiff = jnp.minimum(curvature, 1)
    offset = jnp.where(held & ~pinned, -side * (EDGE / 10 + DERIVATIVE_GAP * stiff) / gap, 0)
    tangent = chart.part(chart.variables, local.tangent)
    wall = jnp.minimum(jnp.where(regular, jnp.log(2 * gap / EDGE), jnp.inf), room)
    hessian = local.stiffness / scale[:, None] / (slope * scale) / of_f
    uncertainty = jnp.where(touching, 0, doubt).max()
    swamped = _is_swamped(chart, local, flat | held, uncertainty)
    root = Root(
        point=local.point + linear.product(local.tangent, step),
        scale=jnp.abs(tangent).sum(axis=1),
        inward=linear.product(tangent, offset),
        held=jnp.where(held, side, 0),
        to_wall=jnp.where(held, side * wall, 0),
        touching=touching,
        pinned=pinned,
        flat=flat | (lost & ~pinned) | chart.idle(local.geometry.on_lower),
        blur=jnp.where(held, 0, blur),
        unresolved=unresolved,
        stable=stable,
        blocked=(pinned & regular & ~chart.closed(side)).any() | swamped,
        uncertainty=uncertainty,
        residual=jnp.where(held, 0, jnp.abs(local.force)).max(),
        distance=jnp.where(held, 0, jnp.abs(step) / length).max(),
        size=of_f,
        length=length,
        hessian=hessian[: chart.metric, : chart.metric].ravel(),
    )

    step = jnp.where(held, 0, step)
    error = (jnp.maximum(jnp.abs(step) - blur, 0) / length).sum()
    step = jnp.where(held, 0, levenberg(chart, step, pivots, stiffness, force, noise, length))
    if chart.sizes.any() or chart.merging.any():
        step = breaking_last(system, step, stiffness, force, noise, local.geometry, held)
    else:
        ordered = maxima_first(system, step, stiffness, force, noise, slope * ~held)
        step = jnp.where(held, 0, jnp.where(wait, ordered, step))
    escaped = (((step < 0) & (fall < 0.01)) | ((step > 0) & (rise < 0.01))) & (error > ACCURACY)
    escaped |= _on_a_far_plateau(position, gap, flat, blur)
    step = _hurried(chart, local, step, outward)
    step = _towards_a_multiple_root(chart, position, step, length)
    step = _leaving_linearly(chart, side, step)
    step = jnp.clip(_stopping_at_the_edge(local.geometry, step), -fall, rise)
    finite = jnp.isfinite(local.free_energy + local.force.sum() + local.stiffness.sum())
    rounding = OUTPUT_ROUNDING * size + RESIDUAL_ROUNDING * jnp.abs(local.free_energy)
    height = (local.free_energy, rounding) if chart.is_minimised else None
    return Proposal(step, jnp.where(finite, error, jnp.nan), escaped.any(), height, root)


def _swayed_by_m(
    chart: Chart, local: Linearisation, sway: Array, blur: Array, flat: Array
) -> tuple[Array, Array, Array]:
    """The blur, the uncertainty of each value over its scale, and which unknowns have no value.

    Near a continuous breaking the rounding of m's equation outweighs all others, and moves the root
    by `sway`. q₁ is still certain where m and q₀ are not. If the sway is large, or the
    gap seems flat, the gap is not known at all. That excuses no step, since it may be closing.
    """
    scale, slope, resolution = local.geometry[2:5]
    moved = jnp.abs(linear.product(chart.part(chart.unknowns, local.tangent), sway)) / scale
    unresolved = ~chart.merging & ~chart.paired & (USUAL_ROUNDING * moved > ACCURACY)
    linearly = jnp.abs(sway).max() < 0.1
    own = jnp.where((flat | ~linearly) & chart.merging, 1, blur - resolution) * slope
    doubt = jnp.where(unresolved, 0, USUAL_ROUNDING * jnp.maximum(own, moved))
    return jnp.maximum(blur, jnp.where(linearly, jnp.abs(sway), 0)), doubt, unresolved


def _is_swamped(chart: Chart, local: Linearisation, excused: Array, uncertainty: Array) -> Array:
    """Terms that grow without limit and cancel, as ln(1 − q)/m does at m → 0, leave only rounding.
    An equation that seems flat there, or a root that seems uncertain, is then no root at all."""
    if chart.paired.all():
        return jnp.asarray(False)
    cancelled = local.terms.size > CANCELLED * (1 + jnp.abs(local.free_energy))
    return cancelled & ((excused & ~chart.paired).any() | (uncertainty > ACCURACY))


def _on_a_far_plateau(position: Array, gap: Array, flat: Array, blur: Array) -> Array:
    """Whether an unknown has gone so far towards infinity that its equation is all rounding."""
    return (gap > 0.99) & (jnp.abs(position) > 15) & (flat | (blur > 0.01))


def _hurried(chart: Chart, local: Linearisation, step: Array, outward: Array) -> Array:
    """A k-fold root on a bound makes every step in the logarithm 1/k, however far it has to go.
    So it is for the way out of a simple root that is unstable."""
    if chart.paired.all():
        return step
    alone = local.geometry.side * local.force / jnp.diag(local.stiffness)
    k = jnp.clip(jnp.round(1 / alone), 2, 4)
    k = jnp.where(jnp.abs(k * alone - 1) < 0.03, k, jnp.abs(jnp.abs(outward) - 1) < 0.03)
    return jnp.where(~chart.paired & (local.geometry.gap < 0.02) & (k > 0), 3 * k * step, step)


def _towards_a_multiple_root(chart: Chart, position: Array, step: Array, length: Array) -> Array:
    """From far away, the wells of a polynomial look like one k-fold root at 0, to which Newton's
    method goes only 1/k of the way. This goes as far as that likeness holds."""
    if chart.paired.all():
        return step
    k = jnp.round(-position / step)
    misfit = jnp.abs(k * step / position + 1)
    left = jnp.maximum(2 * misfit**0.25, 0.01)  # A lower power may show at this share of the way.
    multiple = ~chart.paired & (length < 1) & (k >= 2) & (k <= 9) & (left < 1 - 1 / k)
    return jnp.where(multiple, (left - 1) * position, step)


def _reach(chart: Chart, geometry: Geometry, pinned: Array) -> ArrayLike:
    """How far each unknown's own force may lower it and raise it.

    Beside an included bound a step counts multiples of the gap. Towards the bound it stops at two
    gaps, which is the push that pins it. Away from the bound it must be free to go many, or the
    other unknowns would move as if it were still held.
    """
    if not chart.has_closed:
        return LONGEST_STEP
    towards = geometry.side == jnp.array([[-1], [1]])
    in_gaps = jnp.where(towards, 2, jnp.maximum(LONGEST_STEP, 1 / geometry.gap))
    return jnp.where(chart.closed(geometry.side) & ~pinned, in_gaps, LONGEST_STEP)


def _leaving_linearly(chart: Chart, side: Array, step: Array) -> Array:
    """At an included bound the equations are linear in the gap, and not in its logarithm. So a step
    s away from it multiplies the gap by 1 + s, where e^s would overshoot."""
    if not chart.has_closed:
        return step
    leaving = chart.closed(side) & (side * step < 0)
    return jnp.where(leaving, -side * jnp.log1p(jnp.abs(step)), step)


def _stopping_at_the_edge(geometry: Geometry, step: Array) -> Array:
    """A step towards a bound ends just within `EDGE`, where the root is extrapolated from."""
    to_edge = jnp.where(geometry.gap > EDGE, jnp.log(2 * geometry.gap / EDGE), jnp.inf)
    return step / jnp.maximum((geometry.side * step / to_edge).max(), 1)


class Footing(NamedTuple):
    """What `propose` would make of a root, for a caller that holds its own unknowns at bounds."""

    noise: Array  # The rounding of each force.
    regular: Array  # The equations stay linear up to the bound.
    spent: Array  # What is left of the gap could not change the free energy.
    sharpness: Array  # The curvature in each coordinate, beside the free energy's size.
    stable: Array  # With the held unknowns fixed.


def footing(system: SaddleSystem, local: Linearisation, held: Array, params: Values) -> Footing:
    """Judge a root at which the `held` unknowns do not move."""
    chart = system.chart
    size = sizes.of_slopes(chart, local)
    noise = RESIDUAL_ROUNDING * jnp.where(chart.paired, 1, size)
    upright = upright_variables(system, local, held, RESIDUAL_ROUNDING * size)
    stiffness = jnp.where(held[:, None], jnp.eye(len(held)), local.stiffness)
    curved = has_its_curvatures(system, upright, stiffness)
    descent = descend(system, stiffness, jnp.zeros(len(held)), noise)
    return Footing(
        # A paired conjugate's force is a ratio, which loses digits as it goes to its bound.
        noise / jnp.where(chart.paired, jnp.minimum(local.geometry.gap, 1), 1),
        _regular(system, local, params),
        ~chart.paired & (jnp.abs(local.force) * local.geometry.gap < 1e-9 * size),
        ~chart.paired * jnp.abs(jnp.diag(local.stiffness)) * local.geometry.slope / size,
        is_stable(system, local, upright, curved, descent.pivots),
    )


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


def _regular(system: SaddleSystem, local: Linearisation, params: Values) -> Array:
    """Which unknowns could go to their bound with the equations staying linear."""
    chart = system.chart
    size = local.terms.size + (not local.terms.has_unit)
    slopes_stay = jnp.abs(jnp.diag(local.stiffness)) < REGULAR * size
    slopes_stay |= chart.closed(local.geometry.side)
    if not chart.pairing.found:
        return slopes_stay
    values, moves = (chart.part(chart.pairing.overlaps, x) for x in (local.point, local.tangent))
    scale = jnp.maximum(jnp.abs(values), 1)
    overlaps_stay = (jnp.abs(moves) < REGULAR * scale[:, None]).all(axis=0)
    return jnp.where(chart.paired, overlaps_stay, slopes_stay)


def _pinned(system: SaddleSystem, local: Linearisation, regular: Array, size: Array) -> Array:
    """Which unknowns are as near a bound as they can go, and are pushed through it."""
    chart, (side, gap, *_, fall, rise) = system.chart, local.geometry
    allowed = chart.unknowns.each(
        lambda name: chart.roles[name] != "conjugate" and not chart.landscape.bounded_by(name)
    )
    push = side * local.force - RESIDUAL_ROUNDING * size
    overshoots = (gap < EDGE) & (push > 2 * jnp.abs(jnp.diag(local.stiffness)))
    out_of_room = jnp.where(side < 0, fall, rise) < 0.01
    nothing_to_gain = (push > 0) & (push * gap < 1e-12 * size)
    return allowed & jnp.where(regular, overshoots, out_of_room & nothing_to_gain)
