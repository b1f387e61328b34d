"""Whether a stationary point has the curvatures that its variables' roles ask for.

With the conjugates eliminated, the Hessian must be negative in the "max" variables, and its Schur
complement positive in the "min" ones. `Linearisation.curvature` has those signs built in, so this
is Sylvester's criterion: every pivot must be positive, or zero within rounding.
"""

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._solve.system import Linearisation, SaddleSystem
from jaxrs._solve.tolerances import RESIDUAL_ROUNDING


def is_stable(
    system: SaddleSystem,
    local: Linearisation,
    held: Array,
    jacobian: Array,
    pivots: Array,
    size: Array,
) -> Array:
    """Whether a root is stable in the unknowns that are not held.

    Args:
        system: The model's equations.
        local: Their linearisation at the root.
        held: The unknowns that a bound holds.
        jacobian: That of the equations, with a row of the identity for each of those.
        pivots: Those of its elimination. They are all positive if the map q̂ → q → q̂ is stable,
            which decides where the Hessian cannot.
        size: That of the terms of the equations.
    """
    chart, noise = system.chart, RESIDUAL_ROUNDING * size
    fixed = chart.direct.pack(chart.spread(held))
    curvature = jnp.where(fixed[:, None] | fixed, jnp.eye(chart.direct.size), local.curvature)
    right = linear.pivots(curvature, noise) >= -2 * noise
    if not chart.pairing.found:
        return right.all()
    stable = right.all()
    undecided = ~jnp.isfinite(local.curvature).all()  # An overlap has underflowed onto its bound.
    if chart.variances.any():
        # In a strong field an overlap q falls as the variance q̂ grows. Where dq/dq̂ changes sign,
        # the reduced Hessian does too, but through infinity: no eigenvalue of the full Hessian
        # crosses zero, and the stability stays. The full determinant has no such pole, and tells
        # the two cases apart if there is one "max" variable.
        maximised = chart.direct.each(lambda name: chart.roles[name] == "max")
        minima_right, determinant = (right | maximised).all(), _determinant(system, jacobian)
        past_a_pole = minima_right & (determinant > 0) & (maximised.sum() == 1)
        stable = (stable & (determinant > -1e-8)) | past_a_pole
        undecided |= minima_right
    return stable | (undecided & (pivots > 0).all())


def _determinant(system: SaddleSystem, jacobian: Array) -> Array:
    """That of the Jacobian with its rows scaled to 1, less the free conjugates' sign."""
    whole = linear.determinant(jacobian / (jnp.abs(jacobian).sum(axis=1, keepdims=True) + 1e-6))
    if system.chart.free:
        whole *= jnp.sign(linear.determinant(system.conjugate_block(jacobian)))
    return whole
