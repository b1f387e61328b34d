"""What the spin glasses share: means over the Gaussian field on one spin."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs import H, log2cosh
from jaxrs.parts import Potential

LABELS = {"alpha": r"$\alpha$", "field": "$h$", "complexity": r"$\Sigma$"}
WARM = {
    "temperature must be positive, and setting='minimum' is the limit": lambda temperature: (
        temperature > 0
    )
}


def spin_mean(f: Callable[[Array], Any], field: Array, variance: Array) -> Any:
    """∫Dz f(field + √variance z), for an f that turns at 0 as tanh does."""
    return Potential(f, width=1.5).mean(field, jnp.sqrt(variance))


def mean_size(field: Array, variance: Array) -> Array:
    """∫Dz |field + √variance z|, which is the limit of T ln 2cosh(h/T) as T → 0."""
    x = field / jnp.sqrt(variance)
    return field * (1 - 2 * H(x)) + jnp.sqrt(2 * variance / jnp.pi) * jnp.exp(-x * x / 2)


def sech4(x: Array) -> Array:
    """The square of a spin's susceptibility, which the replicon averages."""
    return jax.grad(jax.grad(log2cosh))(x) ** 2
