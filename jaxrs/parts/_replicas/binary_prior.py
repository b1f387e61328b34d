"""The weights' term for weights ±1, in forms that keep their digits as the weights freeze.

The plain forms are those of `Weights`, and a test holds the two together.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.exponential import exp
from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.special import sigmoids, softplus
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._potential import USUAL_WIDTH, Potential


def high_temperature(R: Overlap) -> Array:
    """Minus the entropy at overlap R: (1−R)/2 ln((1−R)/2) + (1+R)/2 ln((1+R)/2)."""
    wrong, right = R.complement / 2, (1 + R.value) / 2
    return wrong * jnp.log(wrong) + right * jnp.log(right)


def annealed(R: Overlap, R_hat: Array) -> Array:
    """R R̂ − ln 2cosh R̂"""
    return -R.complement * R_hat - softplus(-2 * R_hat)


def replica_symmetric(R: Overlap, one_minus_q: Array, R_hat: Array, q_hat: Array) -> Array:
    """G_s = (1 − q) q̂/2 + R R̂ − ∫Du ln 2cosh h, with h = R̂ + √q̂ u.

    Writing ln 2cosh h = h + ln(1 + e^(−2h)) takes R̂ out of the integral, and leaves every term
    small when the weights freeze.
    """
    return one_minus_q * q_hat / 2 - R.complement * R_hat - excess(R_hat, q_hat)


def one_step(
    R: Overlap,
    one_minus_q0: Array,
    one_minus_q1: Array,
    R_hat: Array,
    q0_hat: Array,
    gap: Array,
    m: Array,
) -> Array:
    """G_s with one step of breaking, where q̂₁ = q̂₀ + gap, written in the same small terms.

    Each of the two exponentials in 2cosh h shifts the inner Gaussian, and leaves a bounded factor.
    """

    def cluster(h: Array) -> Array:
        def factor(x: Array) -> Array:
            exponent = (m - 1) * softplus(-2 * x)
            return jnp.stack([jnp.expm1(exponent), jnp.exp(exponent)])

        centers, spread = jnp.stack([h, -h]) + m * gap, jnp.sqrt(gap)
        (lack, own), (_, other) = jax.vmap(Potential(factor, width=USUAL_WIDTH).mean, (0, None))(
            centers, spread
        )
        log = jnp.where(own > 0.5, jnp.log1p(jnp.maximum(lack, -0.9)), jnp.log(own + 1e-100))
        return (log + softplus(jnp.log(other + 1e-100) - log - 2 * m * h)) / m

    coupling = (1 - m) * one_minus_q1 * (q0_hat + gap) + m * one_minus_q0 * q0_hat
    return coupling / 2 - R.complement * R_hat - _field_mean(cluster, R_hat, q0_hat)


def excess(R_hat: Array, q_hat: Array) -> Array:
    """∫Du ln(1 + e^(−2h)): what ln 2cosh h exceeds h by, on average."""
    return _field_mean(lambda h: softplus(-2 * h), R_hat, q_hat)


def replicon_factor(R_hat: Array, q_hat: Array) -> Array:
    """∫Du sech⁴ h"""
    return _field_mean(lambda h: (4 * jnp.multiply(*sigmoids(-2 * h))) ** 2, R_hat, q_hat)


def _field_mean(f: Callable[[Array], Array], R_hat: Array, q_hat: Array) -> Array:
    """∫Du f(R̂ + √q̂ u), for an f that turns at 0 and falls as e^(−2h) beyond.

    The integrand peaks where h = 0, unless e^(−2h) tilts the Gaussian by less than that. The peak
    can be narrower than the spacing of floats there, so u is measured from it.
    """
    spread = jnp.sqrt(q_hat)
    peak = lax.stop_gradient(-jnp.minimum(R_hat / (spread + 1e-150), 2 * spread).clip(0))
    field = R_hat + spread * peak
    field -= lax.stop_gradient(jnp.where(jnp.abs(field) < 1e-14 * R_hat, field, 0))  # Rounding.
    return gaussian_mean(
        lambda u: f(field + spread * u) * exp(-peak * (u + peak / 2)), width=1.5 / spread
    )
