"""All that continuation needs to know of a state, from one linearisation of the saddle equations.

The chart puts each bound at an infinite coordinate, which no branch can reach. So a *wall* stands
just short of each bound. An unknown that comes to its wall is held there while the others go on.
Its true root, between the wall and the bound, is found by extrapolation, as in `solve`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics import linear
from jaxrs._phases.tolerances import WALL
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._solve import active_set, edges, rounding, sizes, stability
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.direction import NewtonSystem, descend
from jaxrs._solve.system import Linearisation, SaddleSystem
from jaxrs._solve.tolerances import FADED, MAGNIFIED, NEAR_A_BOUND

FLAT = 2
"""Marks an unknown that does not move because the free energy does not depend on it."""

_WALL_RESOLUTION = 1e-5  # A singular bound has its wall where floats resolve the coordinate so.
_SPARE_ROOM = 2  # And this far before the end of the coordinate, so that a step may pass the wall.
_NO_GAIN = 1e-9  # The rest of a gap does not matter if it could change f by only this share.
_TOUCHING = 1 - 1e-6  # A root that lies deeper than this is put exactly on its bound.
# A slope in q that is taken through √q z has an error of 1e-16/√q, and a paired conjugate's
# residual is that over its own gap. At the wall this comes to 3e-4.
_PAIRED_ROUNDING = 1e-3
_MARGINAL = -1e-9  # A replicon above this counts as stable.


class Evaluation(NamedTuple):
    """A state. Vectors run over its unknowns, and those of a boundary state are empty."""

    residual: Any  # For a free unknown, it is taken with the held ones moved on to their roots.
    jacobian: Any  # d residual, in the coordinates and then in the varied parameters.
    outputs: Any  # Packed, with the score last.
    noise: Any = np.zeros(0)  # The rounding error of each residual.
    side: Any = np.zeros(0)  # −1 if the nearest bound is the lower, +1 if the upper.
    gap: Any = np.zeros(0)  # From that bound, over the unknown's scale.
    room: Any = np.zeros(0)  # How far the coordinate is from its wall.
    regular: Any = np.zeros(0, bool)  # It is near its bound, with equations that are linear there.
    pinnable: Any = np.zeros(0, bool)  # It may rest on its bound, which is included or singular.
    root_on_bound: Any = np.zeros(0, bool)  # Its equation holds on the bound, as at q = 0.
    depth: Any = np.zeros(0)  # Where a held unknown's root lies: 0 is the wall, 1 the bound.
    sharpness: Any = np.zeros(0)  # The curvature in its coordinate, over the size of f.
    inside: Any = True  # The state exists: no overlap has left its bounds.
    stable_if_held: Any = True  # It is stable in the unknowns that move.
    stable: Any = True  # And no held unknown is drawn off a bound that it may not rest on.
    replicon: Any = 1.0  # The least of the collapsed steps of symmetry breaking, or 1 with none.
    size: Any = 0.0  # Of the terms of the score. A tie is relative to it.

    @property
    def score(self) -> Any:
        """The value of the model's rule for the equilibrium. The least wins."""
        return self.outputs[-1]

    @property
    def push(self) -> Any:
        """The residual, with the sign that is positive if it drives an unknown into its bound."""
        return -self.side * self.residual

    @property
    def is_boundary(self) -> bool:
        """Whether this is a declared boundary state."""
        return not self.residual.size


def of_boundary(landscape: Landscape, index: int, params: Values) -> Evaluation:
    """A declared boundary state."""
    state = landscape.model.boundary_states[index]
    outputs, exists = landscape.boundary(state, params), landscape.exists(state, params)
    size = jnp.fmin(abs(outputs[-1]), 1)
    return Evaluation(jnp.zeros(0), jnp.zeros((0, 0)), outputs, inside=exists, size=size)


def smooth(
    system: SaddleSystem, varied: Sequence[str], position: Array, params: Values, level: Array
) -> tuple[Array, Array, Array]:
    """The residual, Jacobian and outputs, with nothing moved onto a bound, for derivatives."""
    chart, local = system.chart, system.linearise(position, params, level, varied)
    outputs = chart.landscape.observe(chart.points.unpack(local.point), params, level)
    return local.residual, jnp.hstack([local.jacobian, local.parameter_slopes]), outputs


def at_position(
    system: SaddleSystem,
    varied: Sequence[str],
    position: Array,
    marks: Array,
    params: Values,
    level: Array,
) -> Evaluation:
    """The state at a position. `marks` is `ActiveSet.held`, but `FLAT` for a flat unknown."""
    chart, local = system.chart, _linearised(system, varied, position, params, level)
    side, gap, size = local.geometry.side, local.geometry.gap, sizes.of_slopes(chart, local)
    held, near = jnp.abs(marks) == 1, gap < NEAR_A_BOUND
    collapsed = held & chart.collapsible & (side < 0)
    regular, closed = near & active_set.regular_unknowns(chart, local), near & chart.closed(side)
    negligible = near & ~regular & ~chart.paired & (jnp.abs(local.push) * gap < _NO_GAIN * size)
    # A paired conjugate's residual is a ratio, which loses digits as it goes to its bound.
    noise = rounding.of_residuals(chart, size) / jnp.where(chart.paired, jnp.minimum(gap, 1), 1)

    # Newton's step outwards is push / slope, and a step of 1 crosses the whole gap.
    on_bound = collapsed | (regular & ~closed & _vanishes_on_bound(chart, local, noise, collapsed))
    depth = jnp.where(on_bound | closed | ~regular, 1, local.push / jnp.diag(local.jacobian))
    shift = jnp.where(held & regular, side * jnp.clip(jnp.nan_to_num(depth), 0, 1), 0)
    root = local.point + linear.product(local.tangent, shift)
    touching = jnp.where(held & (depth > _TOUCHING), side, 0)
    point, inside = edges.settle(chart, root, touching, params)
    outputs = edges.observe(chart, point, (held & ~closed).any(), params, level)

    # An equation that vanishes with the gap, as that of q does at m = 1, is not extrapolated.
    jacobian = jnp.hstack([local.jacobian, local.parameter_slopes])
    unshifted = held | ((held & closed).any() & (jnp.abs(jacobian).sum(axis=1) < FADED * noise))
    residual = local.residual + jnp.where(unshifted, 0, linear.product(local.jacobian, shift))

    stable_if_held = _is_stable(system, local, marks != 0, size)
    drawn_off = ~(local.push >= -noise * jnp.where(collapsed.any(), MAGNIFIED, 1))
    replicon = _replicon(chart, local, outputs, collapsed)
    stays = ~(held & ~closed & ~collapsed & drawn_off).any() & (replicon > _MARGINAL)
    outputs = _without_idle_block_sizes(chart, outputs, collapsed)
    return Evaluation(
        residual=residual,
        jacobian=jacobian,
        outputs=outputs,
        noise=noise + linear.product(jnp.abs(local.jacobian), local.geometry.resolution),
        side=side,
        gap=gap,
        room=_room(local.geometry, regular),
        regular=regular,
        pinnable=closed | negligible,
        root_on_bound=on_bound,
        depth=depth,
        sharpness=~chart.paired * jnp.abs(jnp.diag(local.jacobian)) * local.geometry.slope / size,
        inside=inside,
        stable_if_held=stable_if_held,
        stable=stable_if_held & stays,
        replicon=replicon,
        size=sizes.of_score(chart, sizes.of_free_energy(chart, local), outputs),
    )


def _linearised(
    system: SaddleSystem, varied: Sequence[str], position: Array, params: Values, level: Array
) -> Linearisation:
    """If an `Inner` method has all the unknowns, their slopes in the parameters are left at 0.

    `Memory` does not need them, and they may be infinite, as that of q₀ ∝ h^(2/3) is in a glass.
    """
    model = system.chart.landscape.model
    if not (model.inner and len(model.order) == 1):
        return system.linearise(position, params, level, varied)
    slopes = jnp.zeros((len(position), len(varied)))
    return system.linearise(position, params, level)._replace(parameter_slopes=slopes)


def _vanishes_on_bound(chart: Chart, local: Linearisation, noise: Array, collapsed: Array) -> Array:
    """Which equations are proportional to their gap, within rounding, and so hold on the bound.

    The coordinate is the logarithm of the gap, so such an equation equals its own slope. For a
    paired conjugate that is pushed inwards, the residual is ln(gap / implied gap) instead. That is
    constant if the two are proportional, so its slope is 0. The allowances are for the term of
    second order in the gap, and for rounding.
    """
    push, slope = local.push, jnp.diag(local.jacobian)
    excess = jnp.where(chart.paired & (push < 0), slope, push - slope)
    # An unknown that is a variance enters an integral through its square root, as a conjugate does.
    noise *= jnp.where(local.geometry.side < 0, MAGNIFIED, 1) if chart.landscape.depth else 1
    allowed = jnp.where(chart.paired, _PAIRED_ROUNDING, 10 * noise) + 1e-6 * jnp.abs(push)
    # The square root of a collapsed q₁ − q₀ magnifies the rounding of every equation.
    allowed *= jnp.where(collapsed.any(), jnp.where(chart.paired, 1, WALL**-0.5), 1)
    return jnp.abs(excess) < allowed


def _room(geometry: Geometry, regular: Array) -> Array:
    """How far each coordinate is from its wall. It is negative behind the wall."""
    resolved = jnp.log(_WALL_RESOLUTION / geometry.resolution)
    room = jnp.minimum(resolved, jnp.minimum(geometry.fall, geometry.rise) - _SPARE_ROOM)
    return jnp.where(regular, jnp.minimum(jnp.log(geometry.gap / WALL), room), room)


def _is_stable(system: SaddleSystem, local: Linearisation, fixed: Array, size: Array) -> Array:
    """Whether the state is stable in the unknowns that are not `fixed`, as `solve` judges it."""
    noise = rounding.of_residuals(system.chart, size)
    newton = NewtonSystem(local.jacobian, jnp.zeros_like(noise), noise).holding(fixed)
    pivots = descend(system, newton).pivots
    return stability.is_stable(system, local, fixed, newton.jacobian, pivots, size)


def _replicon(chart: Chart, local: Linearisation, outputs: Array, collapsed: Array) -> Array:
    """A number that is positive while every collapsed q₁ is drawn back to its q₀.

    The push over the gap says so, but rounding leaves it only four digits. A replicon among the
    model's outputs says the same with all of them.
    """
    if not chart.collapsible.any():
        return jnp.ones(())
    named, each = chart.landscape.outputs.unpack(outputs), local.push / local.geometry.gap
    for step in chart.steps:
        if step.replicon in named:
            each = jnp.where(chart.marks(step.overlap), named[step.replicon], each)
    return jnp.where(collapsed, each, 1).min()


def _without_idle_block_sizes(chart: Chart, outputs: Array, collapsed: Array) -> Array:
    """The m of a collapsed step has no effect, so it has no value."""
    if not chart.collapsible.any():
        return outputs
    idle = chart.variables.pack(chart.spread(chart.idle(collapsed)))
    return jnp.where(jnp.pad(idle, (0, len(outputs) - len(idle))), jnp.nan, outputs)
