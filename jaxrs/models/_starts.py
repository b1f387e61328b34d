"""Where the search for a network's states begins. Only its speed and its reach depend on this."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs.models import _error_count as channel
from jaxrs.models._architectures import Architecture
from jaxrs.models._overlap import Overlap


def descent(net: Architecture, distance: Array, noise: dict[str, Array]) -> Array:
    """−dε_g/dR at R = 1 − distance."""

    def error(distance: Array) -> Array:
        return channel.generalisation_error(net.teacher(Overlap(1 - distance, distance), **noise))

    return jax.grad(error)(distance)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def rs_starts(
    net: Architecture, alpha: Array, temperature: Array, noise: dict[str, Array]
) -> tuple[Array, Array]:
    """R̂ and q̂ of three starts: what the high-temperature theory gives at three values of 1 − R.

    With much noise there is one state, and the three are the same. With little there may be a poor
    state; a good one, within the width over which the noise rounds off the cusp of ε_g; and, in the
    cold, one between them with q > R.
    """
    gain, quality = channel.gain(temperature), noise[net.perfect_if]

    def field(distance: Array) -> Array:
        return alpha * gain * descent(net, distance, noise)

    only = jnp.maximum((1 + field(jnp.ones(()))) ** -2, 0.02)
    poor, between, good = 0.7, 0.03, (1 - quality) / 2 + (1 - noise["gamma"]) ** 2 / 100
    several = jnp.array([poor, jnp.where(good > 0, good, poor), between])
    distances = jnp.where(quality < net.smooth_below, only, several)
    R_hat = jax.vmap(field)(distances)
    # With a smaller q̂, more weights would be right than the distance allows.
    return R_hat, alpha * gain**2 / (2 * jnp.pi) + R_hat**2 / (6 - 2 * jnp.log(distances))
