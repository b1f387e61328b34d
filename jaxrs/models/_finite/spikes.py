"""Approximate message passing for a spiked Wigner matrix.

It begins with no knowledge of the signal. So where inference is hard it finds the metastable state,
as any fast algorithm is believed to.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array, lax, random

from jaxrs.models._finite.parts import Mixture

_STEPS = 300
_DAMPING = 0.5


def sample(mixture: Callable[[Any], list[Any]], known: Mapping[str, Any]) -> dict[str, Array]:
    """One matrix. `mixture` gives the weight, mean and variance of each component of the prior."""
    size, noise, keys = known["size"], known["noise"], random.split(known["key"], 4)
    weights, means, variances = jnp.array(mixture(known.get("density")), float).T
    # The components are dealt out in their exact shares, which spares a large fluctuation.
    which = jnp.searchsorted(
        jnp.cumsum(weights), (jnp.arange(size) + random.uniform(keys[0])) / size
    )
    signal = means[which] + jnp.sqrt(variances[which]) * random.normal(keys[1], (size,))
    power = weights @ (means**2 + variances)
    signal *= jnp.sqrt(power / jnp.mean(signal**2))
    spoil = random.normal(keys[2], (size, size))
    matrix = jnp.outer(signal, signal) / size**0.5 + jnp.sqrt(noise / 2) * (spoil + spoil.T)

    prior = Mixture(weights, means, jnp.sqrt(variances))

    def iterate(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        estimate, doubt, earlier, field, precision = state
        new = (matrix @ estimate / size**0.5 - doubt * earlier) / noise  # With Onsager's reaction.
        field = _DAMPING * field + (1 - _DAMPING) * new
        precision = _DAMPING * precision + (1 - _DAMPING) * jnp.mean(estimate**2) / noise
        earlier = _DAMPING * earlier + (1 - _DAMPING) * estimate
        estimate, doubts = prior.posterior(field, precision[None])
        return estimate, doubts.mean(), earlier, field, precision

    zeros, guess = jnp.zeros(size), 0.01 * jnp.sqrt(power) * random.normal(keys[3], (size,))
    estimate = lax.fori_loop(0, _STEPS, iterate, (guess, power, zeros, zeros, jnp.zeros(())))[0]
    overlap = jnp.abs(jnp.mean(estimate * signal))  # The sign of the signal cannot be known.
    return {"overlap": overlap, "mse": power - 2 * overlap + jnp.mean(estimate**2)}
