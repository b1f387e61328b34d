"""One safeguarded Newton step, and what its linearisation says of the root nearby.

`direction` solves the linear system, `active_set` deals with bounds, `stability` and `rounding`
judge the root, and `step_length` adjusts the step. `propose` puts them in order. It measures the
error as the step beyond its rounding, before any steering, and says when a walk has escaped.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._numerics.newton import Proposal
from jaxrs._numerics.staging import once
from jaxrs._problem.landscape import Values
from jaxrs._solve import active_set, direction, rounding, sizes, stability, step_length
from jaxrs._solve.active_set import NO_ROOM, Held
from jaxrs._solve.chart import Chart
from jaxrs._solve.direction import NewtonSystem
from jaxrs._solve.root import Root
from jaxrs._solve.system import Linearisation, SaddleSystem
from jaxrs._solve.tolerances import (
    ACCURACY,
    DERIVATIVE_GAP,
    EDGE,
    FADED,
    NEAR_A_BOUND,
    OUTPUT_ROUNDING,
    RESIDUAL_ROUNDING,
)

_FAR = 15.0  # A coordinate at which a variable with no bound is some millions of its unit.


class _Solved(NamedTuple):
    """Newton's equations at a position, with their solution and all that it shows."""

    newton: NewtonSystem
    step: Array
    pivots: Array
    flat: Array  # The free energy does not depend on the unknown.
    stable: Array
    regular: Array
    pinned: Array
    held: Held
    errors: rounding.Rounding


def propose(
    system: SaddleSystem,
    position: Array,
    params: Values,
    level: Array,
    units: Array,
    wait: Array | bool = True,
) -> Proposal:
    """The next step from a position. `wait` asks for `direction.maxima_first`, where that
    applies."""
    chart = system.chart
    local = system.linearise(position, params, level, units=units)
    geometry, size = local.geometry, sizes.of_slopes(chart, local)
    solved = _solve(system, local, params, size)
    root = _root_ahead(chart, local, solved, size)

    step = jnp.where(solved.held.all, 0, solved.step)
    error = (jnp.maximum(jnp.abs(step) - solved.errors.coordinate, 0) / root.length).sum()
    step = _steered(system, local, solved, step, root.length, wait)
    stuck = ((step < 0) & (geometry.fall < NO_ROOM)) | ((step > 0) & (geometry.rise < NO_ROOM))
    escaped = stuck & (error > ACCURACY)
    escaped |= _on_a_far_plateau(position, geometry.gap, solved.flat, solved.errors.coordinate)

    step = step_length.hurried(chart, local, step, geometry.side * solved.step)
    step = step_length.towards_a_multiple_root(chart, position, step, root.length)
    step = step_length.leaving_linearly(chart, geometry.side, step)
    step = step_length.stopping_at_the_edge(geometry, step)
    step = jnp.clip(step, -geometry.fall, geometry.rise)

    finite = jnp.isfinite(local.free_energy + local.residual.sum() + local.jacobian.sum())
    error_of_f = OUTPUT_ROUNDING * size + RESIDUAL_ROUNDING * jnp.abs(local.free_energy)
    height = (chart.downhill * local.free_energy, error_of_f) if chart.downhill else None
    return Proposal(step, jnp.where(finite, error, jnp.nan), escaped.any(), height, root)


def _solve(system: SaddleSystem, local: Linearisation, params: Values, size: Array) -> _Solved:
    chart, geometry = system.chart, local.geometry
    noise = rounding.of_residuals(chart, size)
    regular = active_set.regular_unknowns(chart, local)
    pinned = active_set.pinned_unknowns(chart, local, regular, size)
    newton = once(active_set.with_pins(chart, local, noise, pinned, regular))

    descent = direction.descend(system, newton, active_set.reach(chart, geometry, pinned))
    stable = stability.is_stable(system, local, pinned, newton.jacobian, descent.pivots, size)
    step, pivots, flat = direction.past_a_zero_pivot(system, descent, newton, stable)
    if (chart.unscaled & chart.unbounded).any():
        # A variable far below its unit hardly moves with its coordinate. That does not make f flat.
        curved = jnp.abs(pivots) > FADED * noise * geometry.slope
        flat &= ~(chart.unbounded & (geometry.slope < NEAR_A_BOUND) & curved)

    errors = rounding.of_root(chart, local, pivots, flat, size)
    if chart.steps:
        errors = rounding.with_that_of_m(
            system, local, newton, params, errors, flat=flat, pinned=pinned
        )
    held = active_set.held_unknowns(
        chart, geometry, step, errors.coordinate, flat=flat, regular=regular, pinned=pinned
    )
    return _Solved(newton, step, pivots, flat, stable, regular, pinned, held, errors)


def _root_ahead(chart: Chart, local: Linearisation, solved: _Solved, size: Array) -> Root:
    """The root to which the step leads if it is extrapolated linearly, even onto a bound."""
    geometry = local.geometry
    side, gap, scale, slope = geometry.side, geometry.gap, geometry.scale, geometry.slope
    held, pinned, regular = solved.held.all, solved.pinned, solved.regular
    of_f = sizes.of_free_energy(chart, local)
    length = sizes.lengths(chart, local, of_f)
    tangent = chart.part(chart.variables, local.tangent)

    # Derivatives in the parameters are taken `inward` of a bound, counted in gaps. The error of
    # that grows as the curvature falls, so a softer unknown stays nearer.
    curvature = jnp.abs(solved.pivots) / jnp.where(chart.paired, 1, slope * jnp.minimum(size, 1))
    inward = (EDGE / 10 + DERIVATIVE_GAP * jnp.minimum(curvature, 1)) / gap
    # The shift of the coordinate that leaves a gap of half of `EDGE`.
    to_wall = jnp.minimum(jnp.where(regular, jnp.log(2 * gap / EDGE), jnp.inf), geometry.room)
    hessian = local.jacobian / scale[:, None] / (slope * scale) / of_f
    uncertainty = jnp.where(solved.held.touching, 0, solved.errors.value).max()
    swamped = rounding.is_swamped(chart, local, solved.flat | held, uncertainty)
    jammed = active_set.are_jammed(chart, local, held, size)
    return Root(
        point=local.point + linear.product(local.tangent, solved.step),
        scale=jnp.abs(tangent).sum(axis=1),
        inward=linear.product(tangent, jnp.where(held & ~pinned, -side * inward, 0)),
        held=jnp.where(held, side, 0),
        to_wall=jnp.where(held, side * to_wall, 0),
        touching=solved.held.touching,
        pinned=pinned,
        flat=solved.flat | solved.held.critical | chart.idle(local.geometry.on_lower),
        rounding=jnp.where(held, 0, solved.errors.coordinate),
        unresolved=solved.errors.unresolved,
        stable=solved.stable,
        blocked=((pinned & regular & ~chart.closed(side)) | jammed).any() | swamped,
        uncertainty=uncertainty,
        residual=jnp.where(held, 0, jnp.abs(local.residual)).max(),
        distance=jnp.where(held, 0, jnp.abs(solved.step) / length).max(),
        size=of_f,
        length=length,
        hessian=hessian[: chart.metric, : chart.metric].ravel(),
    )


def _steered(
    system: SaddleSystem,
    local: Linearisation,
    solved: _Solved,
    step: Array,
    length: Array,
    wait: Array | bool,
) -> Array:
    """The step to take where Newton's own would mislead, far from the root."""
    chart, newton, held = system.chart, solved.newton, solved.held.all
    step = jnp.where(held, 0, direction.levenberg(chart, step, solved.pivots, newton, length))
    if chart.fixable.any() or chart.collapsible.any():
        return direction.breaking_last(system, step, newton, local.geometry, held)
    ordered = direction.maxima_first(system, step, newton, local.geometry.slope * ~held)
    return jnp.where(held, 0, jnp.where(wait, ordered, step))


def _on_a_far_plateau(position: Array, gap: Array, flat: Array, error: Array) -> Array:
    """Whether an unknown has gone so far towards infinity that its equation is all rounding."""
    has_no_bound_near = gap > 0.99  # Then the gap is the value itself, or is infinite.
    return has_no_bound_near & (jnp.abs(position) > _FAR) & (flat | (error > 0.01))
