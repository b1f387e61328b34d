"""Where the search for a network's states begins. Only its speed and its reach depend on this."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs.parts._architectures import FieldMap
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._replicas import error_count as channel

_POOR, _BETWEEN = 0.7, 0.03


def descent(net: FieldMap, distance: Array, noise: dict[str, Array]) -> Array:
    """−dε_g/dR at R = 1 − distance."""

    def error(distance: Array) -> Array:
        return channel.generalisation_error(net.teacher(Overlap(1 - distance, distance), **noise))

    return jax.grad(error)(distance)


@functools.partial(jax.jit, static_argnums=0, inline=True)
def rs_starts(
    net: FieldMap, alpha: Array, temperature: Array, noise: dict[str, Array]
) -> tuple[Array, Array]:
    """R̂ and q̂ of three starts: what the high-temperature theory gives at three values of 1 − R.

    With much noise there is one state, and the three are the same. With little there may be a poor
    state; a good one, within the width over which the noise rounds off the cusp of ε_g; and, in the
    cold, one between them with q > R.
    """
    gain = channel.gain(temperature)
    only = jnp.maximum((1 + alpha * gain * descent(net, jnp.ones(()), noise)) ** -2, 0.02)
    distances = _distances(net, only, noise)
    R_hat = alpha * gain * jax.vmap(lambda distance: descent(net, distance, noise))(distances)
    # The state between has sharper fields than that theory knows, and must be met from beyond.
    cold = jnp.where(distances == _BETWEEN, (gain / 2) ** 4, 0)
    R_hat *= 1 + 2.5 * cold
    return R_hat, _variance(alpha, gain, R_hat, distances) + cold * R_hat**2 / 8


@functools.partial(jax.jit, static_argnums=0, inline=True)
def frozen_starts(
    net: FieldMap, alpha: Array, temperature: Array, noise: dict[str, Array]
) -> tuple[Array, Array, Array]:
    """R̂, q̂ and a temperature for the same three states, near where they freeze.

    A good state freezes once its field αβ|dε_g/dR| is that of its distance from the teacher; a
    poor one once the examples have used up its entropy, at T ∝ √α. Newton's method must come upon
    the poor state from a weaker field and with little entropy, or near a cusp it steps over it.
    """
    onset = descent(net, jnp.ones(()), noise)
    signal = alpha * onset**2
    distances = _distances(net, jnp.maximum(1 / (1 + 3 * signal), 0.02), noise)
    # The poor state ends before the signal reaches 0.4 and the unfrozen field 1.
    learnt = (signal > 1) & (alpha * channel.gain(temperature) * onset > 3)
    distances = jnp.where(learnt, distances[1], distances)
    drive = alpha * jax.vmap(lambda distance: descent(net, distance, noise))(distances)

    poor, depth = (distances == _POOR) | (distances == _BETWEEN), jnp.log(2 / distances)
    field = jnp.where(poor, depth / 2.2, jnp.maximum(depth, 2 * jnp.log1p(signal)) + 0.5)
    good = jnp.maximum(drive / field, jnp.sqrt(alpha) / 4)
    freezing = jnp.where(poor, jnp.sqrt(alpha) * (0.25 + 0.12 * field), good)
    # Near its freezing line a poor state may exist both frozen and not, so one start is unfrozen.
    lowest = jnp.where(distances == _POOR, 1.001 * temperature, 1.05 * temperature + 0.05)
    effective = jnp.maximum(freezing, lowest)
    gain = channel.gain(effective)
    R_hat = jnp.where(poor, jnp.minimum(gain * drive, field), gain * drive)
    return R_hat, _variance(alpha, gain, R_hat, distances) * jnp.where(poor, 0.7, 1), effective


def _distances(net: FieldMap, only: Array, noise: dict[str, Array]) -> Array:
    """1 − R of the poor state, the good one and the one between, or thrice that of the only one."""
    quality = noise[net.perfect_if]
    poor, between, good = _POOR, _BETWEEN, (1 - quality) / 2 + (1 - noise["gamma"]) ** 2 / 100
    several = jnp.array([poor, jnp.where(good > 0, good, poor), between])
    return jnp.where(quality < net.smooth_below, only, several)


def _variance(alpha: Array, gain: Array, R_hat: Array, distances: Array) -> Array:
    """q̂. With less, more weights would be right than the distance allows."""
    return alpha * gain**2 / (2 * jnp.pi) + R_hat**2 / (6 - 2 * jnp.log(distances))
