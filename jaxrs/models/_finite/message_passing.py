"""Generalised approximate message passing, after Rangan (2011), for a student that knows the rule.

It begins with no knowledge of the teacher. So where a better state lies behind a barrier, it finds
the metastable one, as any fast algorithm is believed to.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import log_ndtr

from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import SIGNS, Values

STEPS = 2000
_DAMPING = 0.4
_TOLERANCE = 1e-5


class Beliefs(NamedTuple):
    """The posterior, as far as the messages know it."""

    mean: Array
    variance: Array  # Of the teacher's field on a new example.
    pull: Array  # That of each example.
    precision: Array
    center: Array  # A running mean of the weights, from which the examples pull.
    steps: Array
    settled: Array


def infer(lesson: Lesson, steps: Array) -> Beliefs:
    """Iterate to a fixed point."""
    inputs, prior, scales = lesson.inputs[0], lesson.distribution, lesson.scales**2
    size, (typical, square) = len(scales), prior.moments()
    power = scales.mean() * square

    def iterate(old: Beliefs) -> Beliefs:
        def damped(before: Array, after: Array) -> Array:
            return after + jnp.where(old.steps > 0, _DAMPING, 0) * (before - after)

        cavity = inputs @ old.mean - old.variance * old.pull
        pull, curvature = _channel(lesson, cavity, old.variance, power)
        pull = damped(old.pull, lesson.present * pull)
        precision = damped(old.precision, jnp.sum(lesson.present * curvature) / size)
        center = damped(old.center, old.mean)
        field = pull @ inputs + scales * precision * center
        mean, doubt = prior.posterior(field, scales * precision)
        variance = jnp.mean(scales * doubt)
        settled = jnp.mean(scales * (mean - old.mean) ** 2) <= _TOLERANCE**2 * variance + 1e-28
        settled &= jnp.abs(variance - old.variance) <= _TOLERANCE * variance
        if isinstance(lesson.parts.teacher_prior, Values):
            values = jnp.array(lesson.parts.teacher_prior.values)
            # With no weight left in doubt, too few examples are near the boundary to go on.
            nearest = values[jnp.abs(mean[:, None] - values).argmin(axis=1)]
            sure = size * variance < 0.01 * jnp.diff(jnp.sort(values)).min() ** 2
            mean, variance = jnp.where(sure, nearest, mean), jnp.where(sure, 0, variance)
            settled |= sure
        return Beliefs(mean, variance, pull, precision, center, old.steps + 1, settled)

    mean, zero = jnp.full(size, typical), jnp.zeros(())
    variance = power - scales.mean() * typical**2
    start = Beliefs(mean, variance, jnp.zeros(len(inputs)), zero, mean, zero, jnp.asarray(False))
    return lax.while_loop(lambda now: ~now.settled & (now.steps < steps), iterate, start)


def _channel(lesson: Lesson, cavity: Array, variance: Array, power: Array) -> tuple[Array, Array]:
    """The slope of ln P(y | cavity field), and minus its curvature."""
    share, noise = lesson.share, lesson.known.get("noise", 0.0)
    unseen = share * variance + (1 - share) * power + noise
    if lesson.parts.teacher not in SIGNS:  # A label that can be inverted tells z + η.
        return (lesson.fields - cavity) / unseen, jnp.full_like(cavity, 1 / unseen)
    slope, flip = lesson.labels * jnp.sqrt(share / unseen), lesson.known.get("flip", 0.0)
    x = slope * cavity
    chance = jnp.logaddexp(jnp.log(flip), jnp.log1p(-2 * flip) + log_ndtr(x))
    pull = slope * (1 - 2 * flip) * jnp.exp(-x * x / 2 - chance) / jnp.sqrt(2 * jnp.pi)
    return pull, pull * (pull + slope * x)
