"""Training by noisy gradient descent: dw/dt = −∇E + √(2T) ξ.

A step takes the mean of two successive noises, after Leimkuhler and Matthews (2013). For a
quadratic energy its equilibrium is then exact at any stable step, and otherwise of second order.
Weights have the shape (2, N): two students that share their data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

STEPS = 2000
RECORDS = 64
_RESOLUTION = 0.01  # Of the time elapsed, or at first of the fastest relaxation.


class Dynamics(NamedTuple):
    """An energy, at a temperature."""

    gradient: Callable[[Array], Array]
    stiffness: Array  # No less than its largest curvature.
    temperature: Array
    spherical: bool


class _Walker(NamedTuple):
    weights: Array
    noise: Array
    key: Array


def largest_eigenvalue(apply: Callable[[Array], Array], size: int) -> Array:
    """Of a positive matrix, by power iteration, with a margin for what that falls short."""

    def iterate(_: int, vector: Array) -> Array:
        return apply(vector / (jnp.linalg.norm(vector) + 1e-300))

    start = 1 + jnp.cos(jnp.arange(size) ** 2.0)
    return 1.1 * jnp.linalg.norm(lax.fori_loop(0, 30, iterate, start))


def on_sphere(weights: Array) -> Array:
    """Scaled to Σ w² = N."""
    return weights / jnp.sqrt(jnp.mean(weights**2, axis=-1, keepdims=True))


def equilibrium(dynamics: Dynamics, starts: Array, key: Array, steps: Array) -> Array:
    """Records from the second half of a run."""
    length, between = _longest_step(dynamics, starts), -(-steps // (2 * RECORDS))

    def record(walker: _Walker, _: None) -> tuple[_Walker, Array]:
        walker = lax.fori_loop(0, between, lambda _, now: _step(dynamics, now, length), walker)
        return walker, walker.weights

    return lax.scan(record, _begin(starts, key), length=2 * RECORDS)[1][RECORDS:]


def unrelaxed(dynamics: Dynamics, starts: Array, records: Array, steps: Array) -> Array:
    """What is left of the slowest mode when the records begin, if the energy is convex.

    The chains cannot tell: one mode among N hardly shows, however much it would add in the end.
    """
    if dynamics.spherical:
        return jnp.zeros(())
    hessian = jax.jacfwd(lambda w: dynamics.gradient(w[None])[0])(records[-1, 0])
    slowest, length = jnp.linalg.eigvalsh(hessian)[0], _longest_step(dynamics, starts)
    return jnp.where(slowest * length > -1e-9, jnp.exp(-slowest * length * steps / 2), 0)


def training(
    dynamics: Dynamics, starts: Array, key: Array, times: Array, schedule: Any = None
) -> Array:
    """A record at each time. Steps lengthen as the fast modes die out.

    A `schedule` gives the temperature at each time, in place of that of the dynamics.
    """
    longest = _longest_step(dynamics, starts)
    shortest = _RESOLUTION * jnp.minimum(longest, jnp.where(times > 0, times, jnp.inf).min())

    def until(state: tuple[_Walker, Array], end: Array) -> tuple[tuple[_Walker, Array], Array]:
        def advance(state: tuple[_Walker, Array]) -> tuple[_Walker, Array]:
            walker, now = state
            count = jnp.ceil((end - now) / jnp.clip(_RESOLUTION * now, shortest, longest))
            length = (end - now) / count
            heated = (
                dynamics._replace(temperature=schedule(now + length / 2)) if schedule else dynamics
            )
            return _step(heated, walker, length), jnp.where(count > 1, now + length, end)

        state = lax.while_loop(lambda state: state[1] < end, advance, state)
        return state, state[0].weights

    order = jnp.argsort(times)
    records = lax.scan(until, (_begin(starts, key), jnp.zeros(())), times[order])[1]
    return records[jnp.argsort(order)]


def _longest_step(dynamics: Dynamics, starts: Array) -> Array:
    stiffness = dynamics.stiffness + 1e-6
    if dynamics.spherical:  # The constraint's own force bends the path too.
        pull = jnp.sqrt(jnp.mean(dynamics.gradient(starts) ** 2, axis=-1).max())
        stiffness += 8 * dynamics.temperature + 2 * pull
    return 1 / stiffness


def _begin(starts: Array, key: Array) -> _Walker:
    key, first = jax.random.split(key)
    return _Walker(starts, jax.random.normal(first, starts.shape), key)


def _step(dynamics: Dynamics, walker: _Walker, length: Array) -> _Walker:
    key, fresh = jax.random.split(walker.key)
    old, noise = walker.weights, jax.random.normal(fresh, walker.noise.shape)
    kick = jnp.sqrt(length * dynamics.temperature / 2) * (walker.noise + noise)
    new = old - length * dynamics.gradient(old) + kick
    if dynamics.spherical:  # The constraint acts along the old weights, as a weight decay would.
        across = new - old * jnp.mean(new * old, axis=-1, keepdims=True)
        left = 1 - jnp.mean(across**2, axis=-1, keepdims=True)
        new = on_sphere(across + old * jnp.sqrt(jnp.maximum(left, 0)))
    return _Walker(new, noise, key)
