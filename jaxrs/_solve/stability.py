"""Whether a stationary point has the curvatures that its variables' roles ask for."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics import linear
from jaxrs._solve.system import Linearisation, SaddleSystem


def upright_variables(
    system: SaddleSystem, local: Linearisation, pinned: Array, noise: Array
) -> Array:
    """Which direct variables have the curvature that their roles ask for, or none."""
    chart = system.chart
    fixed = chart.direct.pack(chart.spread(pinned))
    identity = jnp.eye(chart.direct.size)
    curvature = jnp.where(fixed[:, None] | fixed, identity, local.curvature)
    return linear.pivots(curvature, noise) >= -2 * noise


def has_its_curvatures(system: SaddleSystem, upright: Array, stiffness: Array) -> Array:
    """Whether the curvatures are right, allowing for a pole of the reduced Hessian.

    In a strong field an overlap q falls as the variance q̂ grows. Where dq/dq̂ changes sign, the
    reduced Hessian does too, but through infinity: no eigenvalue of the full Hessian crosses zero,
    and the state stays as stable or as unstable as it was. The full determinant has no such pole,
    and tells the two cases apart if there is one "max" variable.
    """
    chart = system.chart
    if not chart.variances.any():
        return upright.all()
    volume = jnp.linalg.det(stiffness / (jnp.abs(stiffness).sum(axis=1, keepdims=True) + 1e-6))
    if chart.free:
        volume *= jnp.sign(jnp.linalg.det(system.conjugate_block(stiffness)))
    maximised = _maximised(system)
    past_a_pole = (upright | maximised).all() & (volume > 0) & (maximised.sum() == 1)
    return (upright.all() & (volume > -1e-8)) | past_a_pole


def is_stable(
    system: SaddleSystem, local: Linearisation, upright: Array, curved: Array, pivots: Array
) -> Array:
    """Whether it is `curved` rightly or, where that cannot tell, the map q̂ → q → q̂ is stable."""
    chart = system.chart
    if not chart.pairing.found:
        return curved
    # An overlap that has underflowed onto its bound leaves only the map to judge by.
    undecided = ~jnp.isfinite(local.curvature).all()
    if chart.variances.any():
        undecided |= (upright | _maximised(system)).all()
    return curved | (undecided & (pivots > 0).all())


def _maximised(system: SaddleSystem) -> np.ndarray:
    chart = system.chart
    return chart.direct.each(lambda name: chart.roles[name] == "max")
