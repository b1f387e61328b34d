"""Which unknowns stay at a bound during a step.

The chart puts each bound at an infinite coordinate, so no step reaches one. Three things can happen
near it instead.

- A root within `EDGE` of a bound, as q = 0 in a paramagnet, is reached by extrapolation. Its
  unknown is *held* where it is. That needs equations which are *regular*: linear up to the bound.
- An unknown that is still pushed outwards there is *pinned*. That is a state only if its `Order`
  includes the bound, or if the slope is singular, so that a root lies nearer to the bound than
  floating point can tell.
- Anything else that runs out of room has escaped.

A pinned unknown is held too. A bound that its `Order` includes is called closed, and counts as
regular.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrs._numerics.newton import LONGEST_STEP
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.direction import NewtonSystem
from jaxrs._solve.system import Linearisation
from jaxrs._solve.tolerances import (
    EDGE,
    FADED,
    MAGNIFIED,
    NEAR_A_BOUND,
    ON_A_BOUND,
    OUTPUT_ROUNDING,
    REGULAR,
    RESIDUAL_ROUNDING,
)

NO_ROOM = 0.01
"""A coordinate that floating point lets go no farther than this is at its end."""


class Held(NamedTuple):
    """The unknowns that take no step, and two kinds of them."""

    all: Array
    touching: Array  # Its root is put exactly on the bound.
    critical: Array  # Its equation has lost its slope there too, as at a transition.


def regular_unknowns(chart: Chart, local: Linearisation) -> Array:
    """Which unknowns could go to their bound with the equations staying linear.

    A step of 1 in the coordinate changes the gap by its own size. So the Jacobian tells how much an
    equation, or the overlap that a conjugate determines, changes across the whole gap.
    """
    # A polynomial's terms vanish with its variables, so it has no size of its own and is given 1.
    size = local.terms.size + (not local.terms.has_unit)
    slopes_stay = jnp.abs(jnp.diag(local.jacobian)) < REGULAR * size
    slopes_stay |= chart.closed(local.geometry.side)
    if not chart.pairing.found:
        return slopes_stay
    values, moves = (chart.part(chart.pairing.overlaps, x) for x in (local.point, local.tangent))
    scale = jnp.maximum(jnp.abs(values), 1)
    overlaps_stay = (jnp.abs(moves) < REGULAR * scale[:, None]).all(axis=0)
    return jnp.where(chart.paired, overlaps_stay, slopes_stay)


def pinned_unknowns(chart: Chart, local: Linearisation, regular: Array, size: Array) -> Array:
    """Which unknowns are as near a bound as they can go, and are pushed through it.

    A conjugate is only ever stationary. A bound that depends on other order parameters would have
    to pass the push on to them, so no unknown is pinned to such a bound.
    """
    gap = local.geometry.gap
    allowed = chart.unknowns.each(
        lambda name: chart.roles[name] != "conjugate" and not chart.landscape.bounded_by(name)
    )
    push = local.push - RESIDUAL_ROUNDING * size
    # Newton's step would then go two gaps or more, and so end well beyond the bound.
    overshoots = (gap < EDGE) & (push > 2 * jnp.abs(jnp.diag(local.jacobian)))
    nothing_to_gain = (push > 0) & (push * gap < OUTPUT_ROUNDING * size)
    at_the_end = (local.geometry.room < NO_ROOM) & nothing_to_gain
    return allowed & jnp.where(regular, overshoots, at_the_end)


def are_jammed(chart: Chart, local: Linearisation, held: Array, size: Array) -> Array:
    """Which unknowns are pushed through a bound that moves with other order parameters.

    They are held there but cannot be pinned, so there is no root. A collapsed q₁ is not among them.
    """
    moving = chart.unknowns.each(
        lambda name: chart.roles[name] != "conjugate" and bool(chart.landscape.bounded_by(name))
    )
    push = local.push - MAGNIFIED * RESIDUAL_ROUNDING * size
    return moving & ~chart.collapsible & held & (push > 2 * jnp.abs(jnp.diag(local.jacobian)))


def with_pins(
    chart: Chart, local: Linearisation, noise: Array, pinned: Array, regular: Array
) -> NewtonSystem:
    """Newton's equations, in which each pinned unknown goes one gap outwards: onto its bound."""
    side, gap = local.geometry.side, local.geometry.gap
    jacobian = jnp.where(pinned[:, None], jnp.eye(len(pinned)), local.jacobian)
    jacobian = _untied(chart, jacobian, pinned, regular & (gap < NEAR_A_BOUND), side, noise)
    return NewtonSystem(jacobian, jnp.where(pinned, -side, local.residual), noise)


def _untied(
    chart: Chart, jacobian: Array, pinned: Array, at_a_bound: Array, side: Array, noise: Array
) -> Array:
    """Keep an equation as it is just off an included bound, if it vanishes on that bound.

    That of q does at m = 1. Extrapolated there, it would hold at any q. So its dependence on the
    pinned unknown is dropped.
    """
    if not chart.has_closed or (~chart.paired).sum() < 2:
        return jacobian
    resting = pinned & chart.closed(side)
    # An equation that is proportional to the pinned gap has a slope in that gap's coordinate which
    # is comparable to all its others, or else has no slope above rounding.
    in_pinned, in_others = (
        jnp.abs(jacobian * columns).sum(axis=1) for columns in (resting, ~pinned)
    )
    vanishes = (in_pinned > 0.01 * in_others) | (in_others < FADED * noise)
    faded = ~chart.paired & ~pinned & ~at_a_bound & vanishes
    return jnp.where(faded[:, None] & resting, 0, jacobian)


def reach(chart: Chart, geometry: Geometry, pinned: Array) -> ArrayLike:
    """How far each unknown's own residual may lower it and raise it: one number, or those two rows.

    Beside an included bound a step counts multiples of the gap. Towards the bound it stops at two
    gaps, which is the push that pins it. Away from the bound it must be free to go many, or the
    other unknowns would move as if it were still held.
    """
    if not chart.has_closed:
        return LONGEST_STEP
    towards = geometry.side == jnp.array([[-1], [1]])
    in_gaps = jnp.where(towards, 2, jnp.maximum(LONGEST_STEP, 1 / geometry.gap))
    return jnp.where(chart.closed(geometry.side) & ~pinned, in_gaps, LONGEST_STEP)


def held_unknowns(
    chart: Chart,
    geometry: Geometry,
    step: Array,
    rounding: Array,
    *,
    flat: Array,
    regular: Array,
    pinned: Array,
) -> Held:
    """Which unknowns are held, given Newton's step and its rounding error.

    Near a bound an outward step s leaves the gap · (1 − s), so s = 1 means a root on the bound.
    """
    gap, outward = geometry.gap, geometry.side * step
    # Near the edge, a step that is flat or mostly rounding cannot tell its root from the bound.
    critical = regular & (gap < 100 * EDGE) & (flat | (rounding > 0.25)) & (jnp.abs(step) < 2)
    held = pinned | critical | (regular & (gap < EDGE) & (outward > 0))
    # `rounding` allows for the worst. A root is put on its bound only within a quarter of that.
    touching = pinned | critical | (held & (gap * (1 - outward - rounding / 4) < ON_A_BOUND))
    if chart.collapsible.any():
        # So small a q₁ − q₀ is rounding. Its square root magnifies that of every other equation
        # too.
        collapsed = held & chart.collapsible & (geometry.side < 0)
        touching |= collapsed | (collapsed.any() & held & (1 - outward < MAGNIFIED * rounding))
    return Held(held, touching, critical & ~pinned)
