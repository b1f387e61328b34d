"""Whether a stationary point has the curvatures that its variables' roles ask for."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics import linear
from jaxrs._solve.equations import Equations, Linearisation


def upright_variables(
    equations: Equations, local: Linearisation, pinned: Array, noise: Array
) -> Array:
    """Which direct variables have the curvature that their roles ask for, or none."""
    chart = equations.chart
    fixed = chart.direct.pack(chart.spread(pinned))
    identity = jnp.eye(chart.direct.size)
    curvature = jnp.where(fixed[:, None] | fixed, identity, local.curvature)
    pivots = linear.descend(curvature, jnp.zeros(len(fixed)), noise, 1.0).pivots
    return pivots >= -2 * noise


def has_its_curvatures(equations: Equations, upright: Array, stiffness: Array) -> Array:
    """Whether the curvatures are right, allowing for a pole of the reduced Hessian.

    In a strong field an overlap q falls as the variance q̂ grows. Where dq/dq̂ changes sign, the
    reduced Hessian does too, but through infinity: no eigenvalue of the full Hessian crosses zero,
    and the state stays as stable or as unstable as it was. The full determinant has no such pole,
    and tells the two cases apart if there is one "max" variable.
    """
    chart = equations.chart
    if not chart.variances.any():
        return upright.all()
    volume = jnp.linalg.det(stiffness / (jnp.abs(stiffness).sum(axis=1, keepdims=True) + 1e-6))
    if chart.free:
        volume *= jnp.sign(jnp.linalg.det(equations.conjugate_block(stiffness)))
    maximised = _maximised(equations)
    past_a_pole = (upright | maximised).all() & (volume > 0) & (maximised.sum() == 1)
    return (upright.all() & (volume > -1e-8)) | past_a_pole


def is_stable(
    equations: Equations, local: Linearisation, upright: Array, curved: Array, pivots: Array
) -> Array:
    """Whether it is `curved` rightly or, where that cannot tell, the map q̂ → q → q̂ is stable."""
    chart = equations.chart
    if not chart.pairing.found:
        return curved
    # An overlap that has underflowed onto its bound leaves only the map to judge by.
    undecided = ~jnp.isfinite(local.curvature).all()
    if chart.variances.any():
        undecided |= (upright | _maximised(equations)).all()
    return curved | (undecided & (pivots > 0).all())


def _maximised(equations: Equations) -> np.ndarray:
    chart = equations.chart
    return chart.direct.each(lambda name: chart.roles[name] == "max")
