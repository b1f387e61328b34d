"""Changes of sign that leave a student's energy as it is.

A parity machine is the same with two of its units negated, and so is a perceptron with an even
activation. The theory describes one of the mirror images, while a finite system visits them all,
and would have R = q = 0. So each student is replaced by its image that is nearest to the teacher.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import Values
from jaxrs.parts import Prior

_TRIALS = np.array([0.13, -0.58, 1.07, -1.9, 3.1])


def are_possible(lesson: Lesson) -> bool:
    """The built-in losses and activations have no such symmetry."""
    parts = lesson.parts
    own = not (isinstance(parts.loss, str) and isinstance(parts.activation, str))
    return parts.machine is not None or (own and not parts.tree)


def aligned(lesson: Lesson, students: Array) -> Array:
    """The nearest image of each student. The last two axes are the units and their weights."""
    if not are_possible(lesson):
        return students
    flips = jnp.array([*itertools.product([1.0, -1.0], repeat=len(lesson.teacher))])
    allowed = jax.vmap(lambda flip: _keeps_the_loss(lesson, flip))(flips) & _is_even(lesson)
    overlaps = (lesson.scales**2 * students * lesson.teacher).sum(axis=-1) @ flips.T
    nearest = jnp.where(allowed.at[0].set(True), overlaps, -jnp.inf).argmax(axis=-1)
    return flips[nearest][..., None] * students


def _keeps_the_loss(lesson: Lesson, flip: Array) -> Array:
    fields = jnp.array([*itertools.product(_TRIALS, repeat=len(flip))]).T
    cost = lesson.parts.cost(lesson.known)
    before, after = (
        cost(lesson.labels[:, None], lesson.output_field(x))
        for x in (fields, flip[:, None] * fields)
    )
    return jnp.allclose(before, after, rtol=1e-12, atol=0)


def _is_even(lesson: Lesson) -> Array | bool:
    """Whether the student's prior treats w and −w alike."""
    prior, trials = lesson.parts.prior, jnp.asarray(_TRIALS)
    if isinstance(prior, Values):
        return {*zip(*prior, strict=True)} == {(-w, p) for w, p in zip(*prior, strict=True)}
    energy = lesson.parts.penalty(lesson.known)
    if isinstance(prior, Prior):
        energy = jax.vmap(lambda field: prior.site(lesson.known, field, jnp.ones(())))
    return jnp.allclose(energy(trials), energy(-trials), rtol=1e-12)
