"""The examples' term for a sign teacher and an energy that counts the errors.

Throughout, V(x) = ln[e^−β + (1 − e^−β) H(x)], a = R_e/√(q_e − R_e²) and b = √(q_e/(1 − q_e)).
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.special import H, log_floored_H
from jaxrs.models._overlap import Overlap

_COLDEST = 1e-100  # Stands for T = 0: no double can tell the two apart in V.


def generalisation_error(R_e: Overlap) -> Array:
    """ε_g = arccos(R_e)/π"""
    return R_e.angle() / jnp.pi


def replica_symmetric(R_e: Overlap, q_e: Overlap, temperature: Array) -> Array:
    """G_r/α = −2 ∫Du H(a u) V(b u)"""
    return -_example_mean(log_floored_H, R_e, q_e, temperature)


def training_error(R_e: Overlap, q_e: Overlap, temperature: Array) -> Array:
    """ε_t = ∂(G_r/α)/∂β"""
    return 0 - _example_mean(jax.grad(log_floored_H, argnums=1), R_e, q_e, temperature)


def replicon_factor(R_e: Overlap, q_e: Overlap, temperature: Array) -> Array:
    """Γ = 2 ∫Du H(a u) V″(b u)² / (1 − q_e)²"""
    bend = jax.grad(jax.grad(log_floored_H))
    mean = _example_mean(lambda x, beta: bend(x, beta) ** 2, R_e, q_e, temperature)
    return mean / q_e.complement**2


def _example_mean(
    f: Callable[[Array, Array], Array], R_e: Overlap, q_e: Overlap, temperature: Array
) -> Array:
    """2 ∫Du H(a u) f(b u, β)"""
    spread = jnp.where(
        q_e.value < 0.5, q_e.value - R_e.value**2, R_e.sine_squared() - q_e.complement
    )
    a, b = R_e.value / jnp.sqrt(spread), jnp.sqrt(q_e.value / q_e.complement)
    beta = 1 / jnp.where(temperature > _COLDEST, temperature, _COLDEST)
    width = 2 / jnp.sqrt(1 + a**2 + b**2)
    mean: Array = gaussian_mean(lambda u: H(a * u) * f(b * u, beta), width=width)
    return 2 * mean
