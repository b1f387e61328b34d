"""The chance that two correlated standard normal variables both exceed their thresholds.

Its derivatives are closed forms, so only the value itself needs a quadrature.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxrs._numerics.exponential import exp
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.scalar import derivative
from jaxrs._numerics.special import H, density, log_H
from jaxrs._numerics.staging import once, shared


def _legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and the weights of Gauss and Legendre on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (1 + nodes) / 2, weights / 2


_PANEL, _PANEL_LENGTH = _legendre(10), 0.6  # Such a panel integrates Plackett's formula to 1e-15.
_SIDE = _legendre(28)  # For one side of a peak.
_NEGLIGIBLE = 37.0  # e⁻³⁷ is below the rounding of 1.
_FAR = 1e6  # It stands for an infinite threshold.
_LOG_2PI = math.log(2 * math.pi)


def bivariate_H(h: ArrayLike, k: ArrayLike, correlation: ArrayLike) -> Array:
    """P(x > h and y > k) for standard normal x and y, to within 1e-14.

    For a probability that is smaller than that, or for its logarithm, take `log_bivariate_H`. The
    arguments broadcast, and a correlation outside [−1, 1] gives NaN.
    """
    return _joint(*_arguments(h, k, correlation))


def log_bivariate_H(h: ArrayLike, k: ArrayLike, correlation: ArrayLike) -> Array:
    """The logarithm of `bivariate_H`, with its digits far into the tails. It costs ten times more.

    The correlation must lie strictly between −1 and 1.
    """
    return _log_joint(*_arguments(h, k, correlation))


def _arguments(h: ArrayLike, k: ArrayLike, correlation: ArrayLike) -> tuple[Array, Array, Array]:
    require_float64()
    # `clip` would do, but `gaussian_mean` would take its comparison for a kink.
    h, k = (
        jnp.nan_to_num(jnp.asarray(x, float), nan=jnp.nan, posinf=_FAR, neginf=-_FAR)
        for x in (h, k)
    )
    return h, k, jnp.asarray(correlation, float)


@jax.custom_jvp
@shared
def _joint(h: Array, k: Array, rho: Array) -> Array:
    """The slope of the probability in ρ is the density (Plackett 1954), which is integrated from 0.

    With ρ = tanh s the integrand is smooth however near ρ is to ±1, and only more panels are
    needed.
    """
    end = jnp.clip(jnp.arctanh(rho), -_NEGLIGIBLE, _NEGLIGIBLE)
    panels = jnp.maximum(jnp.ceil(jnp.nan_to_num(jnp.abs(end)).max() / _PANEL_LENGTH), 1)
    together, apart, length = (h + k) ** 2 / 8, (h - k) ** 2 / 8, end / panels

    def add_panel(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        index, total = carry
        grow = jnp.exp(length[..., None] * (index + _PANEL[0]))
        weights = _PANEL[1] * length[..., None] / (math.pi * (grow + 1 / grow))
        weights, of_sum, of_difference = once((weights, 1 + 1 / grow**2, 1 + grow**2))
        for k in range(len(_PANEL[0])):
            exponent = together * of_sum[..., k] + apart * of_difference[..., k]
            total += weights[..., k] * exp(-exponent)
        return index + 1, total

    start = (
        jnp.zeros(()),
        jnp.broadcast_to(H(h) * H(k), jnp.broadcast_shapes(apart.shape, rho.shape)),
    )
    return lax.while_loop(lambda carry: carry[0] < panels, add_panel, start)[1]


def _conditional(h: Array, k: Array, rho: Array) -> Array:
    """The threshold of y in standard units, given x = h."""
    return (k - rho * h) / jnp.sqrt((1 - rho) * (1 + rho))


def _change(tangents: Any, *slopes: Any) -> Array:
    """Σ slope() · tangent, with no slope computed for an argument that does not move."""
    moving = (
        pair for pair in zip(slopes, tangents, strict=True) if not isinstance(pair[1], SymbolicZero)
    )
    return jnp.asarray(sum(slope() * tangent for slope, tangent in moving))


def _joint_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    h, k, rho = primals
    return _joint(h, k, rho), _change(
        tangents,
        lambda: -density(h) * H(_conditional(h, k, rho)),
        lambda: -density(k) * H(_conditional(k, h, rho)),
        lambda: density(h) * density(_conditional(h, k, rho)) / jnp.sqrt((1 - rho) * (1 + rho)),
    )


_joint.defjvp(_joint_jvp, symbolic_zeros=True)


@jax.custom_jvp
def _log_joint(h: Array, k: Array, rho: Array) -> Array:
    """Write x = a u + b v and y = a u − b v, with independent u and v. The event is then a wedge.

    Whichever of u and v has the larger coefficient is integrated in closed form. That leaves two
    integrals of φ · H over a half line, in which the argument of H has a slope of 1 at most.
    """
    h, k, rho = jnp.broadcast_arrays(h, k, rho)
    a, b = jnp.sqrt((1 + rho) / 2), jnp.sqrt((1 - rho) / 2)
    u, v, slope = (h + k) / (2 * a), jnp.abs(h - k) / (2 * b), jnp.minimum(a / b, b / a)
    wide = rho >= 0  # Then the two integrals add, and otherwise the second is subtracted.
    first = _half_line(jnp.where(wide, v, u), jnp.where(wide, u, v), jnp.where(wide, slope, -slope))
    second = _half_line(jnp.where(wide, -v, u), jnp.where(wide, u, v), slope)
    share = jnp.maximum(-jnp.expm1(second - first), 2.0**-52)
    return jnp.where(wide, jnp.logaddexp(first, second), first + jnp.log(share))


def _half_line(start: Array, offset: Array, slope: Array) -> Array:
    """ln ∫ φ(x) H(offset + slope · (x − start)) dx from the start to ∞, for |slope| ≤ 1.

    The logarithm of the integrand has a curvature between −1 and −2. So a few steps of Newton's
    method find its peak, and one rule on each side of that covers all that is not negligible.
    """

    def log_integrand(x: Array) -> Array:
        return -(x**2 + _LOG_2PI) / 2 + log_H(offset + slope * (x - start))

    rise, peak = derivative(log_integrand), jnp.zeros_like(start)
    peak = lax.fori_loop(0, 5, lambda _, x: x - rise(x) / derivative(rise)(x), peak)
    peak = jnp.maximum(peak, start)
    fall, widest = jnp.maximum(-rise(peak), 0), math.sqrt(2 * _NEGLIGIBLE)
    lengths = -jnp.minimum(peak - start, widest), widest**2 / (fall + jnp.hypot(fall, widest))
    nodes, weights = (x.reshape(-1, *(1,) * start.ndim) for x in _SIDE)
    top = log_integrand(peak)
    sides = (jnp.abs(x) * weights * exp(log_integrand(peak + x * nodes) - top) for x in lengths)
    return top + jnp.log(sum(side.sum(axis=0) for side in sides))


def _log_joint_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    h, k, rho = primals
    value = _log_joint(h, k, rho)

    def over_the_probability(x: Array, log_rest: Array) -> Array:
        return jnp.exp(-(x**2 + _LOG_2PI) / 2 + log_rest - value)

    def log_density_of_y() -> Array:
        return -(_conditional(h, k, rho) ** 2 + _LOG_2PI + jnp.log((1 - rho) * (1 + rho))) / 2

    return value, _change(
        tangents,
        lambda: -over_the_probability(h, log_H(_conditional(h, k, rho))),
        lambda: -over_the_probability(k, log_H(_conditional(k, h, rho))),
        lambda: over_the_probability(h, log_density_of_y()),
    )


_log_joint.defjvp(_log_joint_jvp, symbolic_zeros=True)
