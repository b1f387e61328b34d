"""The examples' term for a sign teacher and an energy that counts the errors.

Throughout, V(x) = ln[e^−β + (1 − e^−β) H(x)], a = R_e/√(q_e − R_e²) and b = √(q_e/(1 − q_e)).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.special import H, log_floored_H
from jaxrs.parts._overlap import Overlap

_COLDEST = 1e-100  # Stands for T = 0: no double can tell the two apart in V.


def generalisation_error(R_e: Overlap) -> Array:
    """ε_g = arccos(R_e)/π"""
    return R_e.angle() / jnp.pi


def gain(temperature: Array) -> Array:
    """2 tanh(β/2): what takes the place of β in the high-temperature theory, while q is small."""
    return 2 * jnp.tanh(inverse(temperature) / 2)


def replica_symmetric(R_e: Overlap, q_e: Overlap, temperature: Array, flip: Array | None) -> Array:
    """G_r/α = −2 ∫Du H(a u) V(b u)"""
    return -_example_mean(log_floored_H, R_e, q_e, temperature, flip)


def fluctuation(R_e: Overlap, q_e: Overlap, temperature: Array, hot: Array) -> Array:
    """G_r/α − βε_g = −2 ∫Du H(a u) [V(b u) + β H(−b u)] where `hot`, and G_r/α elsewhere.

    The bracket is of order β² and vanishes away from u = 0, so it keeps its digits as q → 1.
    """

    def integrand(x: Array, beta: Array) -> Array:
        sign, tilt = jnp.where(x < 0, -1.0, 1.0), jnp.where(hot, beta, 0)
        tail, excess = H(sign * x), jnp.where(x < 0, jnp.expm1(-tilt), jnp.expm1(tilt))
        bracket = jnp.log1p(excess * tail) - sign * tilt * tail
        return jnp.where(hot, bracket, log_floored_H(x, beta))

    return -_example_mean(integrand, R_e, q_e, temperature)


def moments(
    R_e: Overlap, q_e: Overlap, temperature: Array, flip: Array | None
) -> tuple[Array, Array]:
    """ε_t = ∂(G_r/α)/∂β, and the replicon's Γ = 2 ∫Du H(a u) V″(b u)² / (1 − q_e)²."""

    def integrands(x: Array, beta: Array) -> tuple[Array, Array]:
        slopes = jax.grad(log_floored_H, argnums=(0, 1))
        (_, in_beta), (curvature, _) = jax.jvp(lambda x: slopes(x, beta), (x,), (jnp.ones(()),))
        return -in_beta, curvature**2

    error, curvature = _example_mean(integrands, R_e, q_e, temperature, flip)
    return error, curvature / q_e.complement**2


def _example_mean(
    f: Callable[[Array, Array], Any],
    R_e: Overlap,
    q_e: Overlap,
    temperature: Array,
    flip: Array | None = None,
) -> Any:
    """2 ∫Du H(a u) f(b u, β). Flipped labels put flip + (1 − 2 flip) H in the place of H."""
    a, b = R_e.value / jnp.sqrt(q_e.beyond(R_e)), jnp.sqrt(q_e.value / q_e.complement)
    beta = inverse(temperature)
    center, width = _feature(*lax.stop_gradient((a, b, beta)))

    def weighted(u: Array) -> Any:
        weight = 2 * (H(a * u) if flip is None else flip + (1 - 2 * flip) * H(a * u))
        return jax.tree.map(lambda value: weight * value, f(b * u, beta))

    return gaussian_mean(weighted, center=center, width=width)


def _feature(a: Array, b: Array, beta: Array) -> tuple[Array, Array]:
    """Both factors turn at u = 0, but in the cold V has a sharper knee, where H(b u) = e^−β.

    The nodes crowd towards the knee as far as it has weight. The constants only set how many
    nodes are needed.
    """
    knee = jnp.sqrt(jnp.maximum(2 * beta - jnp.log1p(4 * jnp.pi * beta), 0))
    at = knee / (b + 1e-50)
    weight = jnp.exp(-(1 + a**2) * at**2 / 80)
    return weight * at, 1.7 / jnp.sqrt(1 + a**2 + b**2 * (1 + weight * knee**2 / 15))


def inverse(temperature: Array) -> Array:
    """β"""
    return 1 / jnp.where(temperature > _COLDEST, temperature, _COLDEST)
