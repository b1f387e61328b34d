"""The direction of a step: Newton's near a stable state, and towards one elsewhere.

Newton's step solves J · step = −r. It leads to the nearest root, whether that is stable or not. So
the system is solved by Gaussian elimination with every pivot made positive, which changes nothing
at a stable state and makes an unstable one repel. The other functions here mend that step in the
cases that their docstrings name.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics import linear
from jaxrs._numerics.newton import LONGEST_STEP
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import EDGE

_ZERO_PIVOT = 1e-6  # A pivot this small beside its row counts as zero.
_WELL_DETERMINED = 1e-6  # A matrix is regular if rounding moves its solution by less than this.
_LARGEST_RELAXED = 6  # The most unknowns for which a characteristic polynomial is cheap.
_LEAST_RAISED, _MOST_RAISED = 2.0**-8, 2.0**12  # Shifts of a diagonal, relative to itself.
_NEAR = 0.01  # Within this step of a saddle, Newton's method may as well find it.
_UNSETTLED = 0.03  # The step of the inner unknowns at which that of the outer ones is halved.


class NewtonSystem(NamedTuple):
    """The linear equations jacobian · step = −residual, and the rounding error of each."""

    jacobian: Array
    residual: Array
    noise: Array

    def holding(self, held: Array) -> "NewtonSystem":
        """The same, with the equation of each `held` unknown replaced by step = 0."""
        jacobian = jnp.where(held[:, None], jnp.eye(len(held)), self.jacobian)
        return NewtonSystem(jacobian, jnp.where(held, 0, self.residual), self.noise)


def descend(
    system: SaddleSystem, newton: NewtonSystem, longest: ArrayLike = LONGEST_STEP
) -> linear.Descent:
    """The step with every pivot made positive, and no unknown sent farther than `longest`.

    A Lagrange multiplier has no pivot of its own, so the free conjugates are eliminated first, as
    a block. The others are then solved for in its Schur complement.
    """
    chart, free = system.chart, system.chart.free
    matrix, right, noise = newton.jacobian, -newton.residual, newton.noise
    if free:
        coupling = jnp.column_stack([matrix[:free, free:], right[:free]])
        follow = linear.solve(system.conjugate_block(matrix), coupling)
        schur = jnp.column_stack([matrix[free:, free:], right[free:]])
        schur -= linear.product(matrix[free:, :free], follow)
        matrix, right = schur[:, :-1], schur[:, -1]
    longest = jnp.broadcast_to(longest, (2, len(noise)))
    calm = len(right) > 1 and not (chart.paired.all() or chart.steps)
    step, pivots, flat = linear.descend(matrix, right, noise[free:], longest[:, free:], calm)
    if chart.pairing.total and 2 < len(right) <= _LARGEST_RELAXED and not chart.collapsible.any():
        step = _relaxed(linear.Descent(step, pivots, flat), matrix, right)
    if free:
        step = jnp.concatenate([follow[:, -1] - linear.product(follow[:, :-1], step), step])
        pivots = jnp.concatenate([jnp.abs(newton.jacobian[:free]).sum(axis=1), pivots])
        flat = jnp.concatenate([jnp.zeros(free, bool), flat])
    return linear.Descent(step, pivots, flat)


def _relaxed(descent: linear.Descent, matrix: Array, right: Array) -> Array:
    """R̂ and Q̂ act through their ratio, so a negative pivot of either alone says nothing. The
    whole matrix is shifted instead, until no eigenvalue is negative."""
    step, pivots, flat = descent
    return jnp.where((pivots < 0).any() & ~flat.any(), linear.relax(matrix, right), step)


def levenberg(
    chart: Chart, step: Array, pivots: Array, newton: NewtonSystem, length: Array
) -> Array:
    """The step of Levenberg and Marquardt, far from a minimum where the Hessian is not positive.

    Making each pivot positive by itself leaves a matrix that is nearly singular once there are
    several unknowns. The diagonal is raised instead, until all pivots are positive, and then
    doubled once more.
    """
    if not chart.downhill or len(step) < 3:
        return step
    jacobian, residual, noise = newton
    diagonal = jnp.diag(jnp.abs(jnp.diag(jacobian)) + jnp.abs(residual) / length + noise)

    def raised(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        shift, _, left = carry
        matrix = jacobian + shift * diagonal
        step, pivots, _ = linear.descend(matrix, -residual, noise, LONGEST_STEP)
        return 2 * shift, step, left - ((pivots > 0).all() | (shift > _MOST_RAISED))

    far = (pivots < -noise).any() & (jnp.abs(step) > _NEAR * length).any()
    start = jnp.asarray(_LEAST_RAISED), step, 2 * far
    return lax.while_loop(lambda carry: carry[2] > 0, raised, start)[1]


def past_a_zero_pivot(
    system: SaddleSystem, descent: linear.Descent, newton: NewtonSystem, stable: Array
) -> linear.Descent:
    """Mend an elimination that met a zero pivot in a regular matrix, by solving with row exchanges.

    That happens where the free energy is linear in a "max" variable, as e − T s(e) is in T. Such a
    variable is not flat. Its pivot becomes the one that gives its true rounding error.
    """
    chart, (jacobian, residual, noise) = system.chart, newton
    maximised = chart.unknowns.each(lambda name: chart.roles[name] == "max")
    if not maximised[:-1].any():
        return descent
    inverse = linear.solve(jacobian, jnp.eye(len(residual)))
    exact, rounding = -linear.product(inverse, residual), linear.product(jnp.abs(inverse), noise)
    vanishing = jnp.abs(descent.pivots) < _ZERO_PIVOT * jnp.abs(jacobian).sum(axis=1)
    mended = (maximised & vanishing).any() & (rounding < _WELL_DETERMINED).all()
    return linear.Descent(
        jnp.where(mended & stable & (jnp.abs(exact) < 1).all(), exact, descent.step),
        jnp.where(mended, noise / rounding, descent.pivots),
        descent.flat & ~mended,
    )


def maxima_first(system: SaddleSystem, step: Array, newton: NewtonSystem, slope: Array) -> Array:
    """Hold the "min" unknowns back while the "max" ones are far from their places.

    The residuals of the former mislead until then, and near a cusp they would carry the search over
    a shallow state. The result blends the whole step with that of the "max" unknowns alone.
    """
    chart, (jacobian, residual, noise) = system.chart, newton
    inner = chart.maximised
    if chart.free or chart.paired[:inner].all() or inner == len(step):
        return step
    block = jacobian[:inner, :inner]
    own, pivots, _ = linear.descend(block, -residual[:inner], noise[:inner], LONGEST_STEP)
    left = (jnp.abs(own) * jnp.where(chart.paired, 1, jnp.minimum(slope, 1))[:inner]).max()
    # Where the free energy is linear in them, they have no place of their own to wait for.
    left *= (jnp.abs(pivots) >= _ZERO_PIVOT * jnp.abs(jacobian[:inner]).sum(axis=1)).all()
    alone = jnp.pad(own, (0, len(step) - inner))
    return alone + (step - alone) / (1 + (left / _UNSETTLED) ** 2)


def breaking_last(
    system: SaddleSystem, step: Array, newton: NewtonSystem, geometry: Geometry, held: Array
) -> Array:
    """Hold m back until the other unknowns have settled at its value, and keep a q₁ that is at q₀
    there until they have settled in the symmetric state.

    The equation of m is of high order in q₁ − q₀, and any error of the others swamps it. The result
    is the step of the others alone, plus a share of the rest that grows as they settle.
    """
    chart = system.chart
    collapsed = chart.collapsible & (geometry.side < 0) & (geometry.gap < 100 * EDGE)
    outer = collapsed | (chart.fixable & ~chart.idle(geometry.on_lower))
    alone = descend(system, newton.holding(outer)).step
    left = jnp.abs(jnp.where(held, 0, alone)).max()
    rest = step - alone
    closing = collapsed & (rest < 0)  # A gap that closes need not wait, and may take any step.
    rest /= jnp.maximum(jnp.abs(jnp.where(closing, 0, rest)).max(), 1)
    step = alone + jnp.where(closing, 1, 1 / (1 + (left / _UNSETTLED) ** 2)) * rest
    # Far within the edge the equation of the gap is all rounding, so the gap is opened again.
    too_near = collapsed & (geometry.gap < EDGE / 10)
    return jnp.where(too_near, jnp.log(EDGE / 2 / geometry.gap), jnp.where(held, 0, step))
