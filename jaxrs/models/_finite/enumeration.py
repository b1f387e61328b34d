"""The Gibbs measure of discrete weights, summed over every student.

A student is a head and a tail. Its fields are the sum of theirs, so each example costs it one
addition. For each head the tails are summed at once.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs.models._finite import mirrors
from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import COUNTS, Values

MOST_STUDENTS = 2**30
DRAWS = 256
_MOST_TAILS = 2**11


class Sums(NamedTuple):
    """Exact averages, and `DRAWS` students drawn from the measure."""

    energy: Array
    entropy: Array
    mean: Array
    square: Array
    drawn: Array


def largest_size(prior: Values, students: int = MOST_STUDENTS) -> int:
    """The largest N with no more than so many students."""
    return int(np.log(students + 0.5) / np.log(len(prior.values)))


def sums(lesson: Lesson, prior: Values, beta: Array, key: Array) -> Sums:
    """At T = 0 the measure is the prior's, on the students with the least energy."""
    units, _, width = lesson.inputs.shape
    size = units * width
    cut = size - min(size, max(largest_size(prior, _MOST_TAILS), 1))
    kind = jnp.float32 if lesson.parts.loss in COUNTS else jnp.float64
    inputs, cost = lesson.inputs.astype(kind), lesson.parts.cost(lesson.known)
    labels, present = lesson.labels.astype(kind)[:, None], lesson.present[:, None]

    def part(index: Array, first: int, last: int) -> tuple[Array, Array]:
        """The weights from `first` to `last` that an index stands for, and their log measure."""
        digits = index // len(prior.values) ** np.arange(last - first) % len(prior.values)
        weights = jnp.pad(jnp.array(prior.values)[digits], (first, size - last))
        return weights.reshape(units, width), jnp.log(jnp.array(prior.measure))[digits].sum()

    tails, measures = jax.vmap(lambda k: part(k, cut, size))(
        jnp.arange(len(prior.values) ** (size - cut))
    )
    tail_fields = jnp.einsum("kpi,tki->kpt", inputs, tails.astype(kind))
    moments = jnp.concatenate([tails, tails**2], axis=1).reshape(len(tails), -1)

    def row(index: Array) -> tuple[Array, Array, Array, Array]:
        """A head; its least energy; and for each tail the excess over that, and the weight."""
        head, measure = part(index, 0, cut)
        fields = tail_fields + (inputs * head.astype(kind)[:, None]).sum(axis=2, keepdims=True)
        losses = jnp.where(present, cost(labels, lesson.output_field(fields)), 0)
        energies = losses.sum(axis=0).astype(float)
        excess = energies - energies.min()
        return head, energies.min(), excess, jnp.exp(measure + measures - beta * excess)

    def totals(index: Array) -> tuple[Array, Array, Array, Array]:
        head, least, excess, weights = row(index)
        if mirrors.are_possible(lesson):  # The nearest image depends on both head and tail.
            students = mirrors.aligned(lesson, head + tails)
            both = jnp.concatenate([students, students**2], axis=1).reshape(len(tails), -1)
            return least, weights.sum(), weights @ excess, weights @ both
        own = jnp.concatenate([head, head**2]).ravel()
        return least, weights.sum(), weights @ excess, weights @ moments + weights.sum() * own

    least, mass, excess, moment = lax.map(totals, jnp.arange(len(prior.values) ** cut))
    above = least - least.min()
    factor = jnp.exp(-beta * above)
    total = factor @ mass
    heat = factor @ (excess + above * mass) / total
    mean, square = jnp.split((factor @ moment / total).reshape(2 * units, width), 2)

    def student(index: Array, chance: Array) -> Array:
        head, _, _, weights = row(index)
        return head + tails[_pick(weights, chance)]

    chances = jax.random.uniform(key, (2, DRAWS))
    heads = _pick(factor * mass, (jnp.arange(DRAWS) + chances[0]) / DRAWS)
    drawn = lax.map(lambda both: student(*both), (heads, chances[1]))
    return Sums(least.min() + heat, jnp.log(total) + beta * heat, mean, square, drawn)


def _pick(weights: Array, chance: Array) -> Array:
    running = jnp.cumsum(weights)
    return jnp.searchsorted(running, (1 - chance) * running[-1])
