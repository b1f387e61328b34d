"""A user's `Channel`, as the teacher of a replica calculation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.scalar import derivative
from jaxrs.parts._functions import Shape, trial_values
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._potential import Potential
from jaxrs.parts._protocols import Channel, Known
from jaxrs.parts._teachers import Fields, Teacher

_RAREST = 1e-100
"""Added to the probability of a label, so that one which never occurs has a finite logarithm."""


class UserChannel(Teacher):
    """The label is drawn with the probability P(y | z), so a mean over labels is a short sum.

    Attributes:
        jumps: Whether a probability has a step in z.
    """

    rising = False

    def __init__(self, channel: Channel) -> None:
        self._channel, self._labels = channel, np.asarray(channel.labels, float)
        self.parameters, self.defaults = channel.parameters, channel.defaults
        who, trial = type(channel).__name__, trial_values(channel)
        if self._labels.ndim != 1 or len({*self._labels}) < max(len(self._labels), 2):
            raise ValueError(f"{who} needs two or more different labels, not {channel.labels!r}")
        self.binary = {*self._labels} == {-1, 1}
        with jax.ensure_compile_time_eval():
            fields = jnp.linspace(-6, 6.1, 200)
            tried = np.asarray(jax.vmap(lambda z: self.chances(trial, z)[1])(fields))
        if not ((tried > -1e-14).all() and np.allclose(tried.sum(axis=1), 1, rtol=1e-10)):
            raise ValueError(f"the probabilities of {who} must not be negative, and must sum to 1")
        self._trial = Shape([lambda z: self._blend(trial, z)])
        self.jumps = self._trial.jumps

    def chances(self, known: Known, field: Array) -> tuple[Array, Array]:
        labels = jnp.asarray(self._labels)
        return labels, jax.vmap(lambda y: 1.0 * self._channel.probability(known, y, field))(labels)

    def over_labels(self, known: Known, fields: Fields, f: Callable[[Array, Array], Any]) -> Any:
        spread = jnp.sqrt(fields.power)

        def at(field: Array) -> Array:
            labels, chances = self.chances(known, field)
            return chances @ jax.vmap(f, (0, None))(labels, field / spread)

        return self._like_chances(known, at).mean(0.0, spread)

    def surprisal(self, known: Known, power: Array, explained: Overlap, curvature: bool) -> Array:
        """With P(y | ω) = ∫Du P(y | ω + √V u), it is the mean over ω of −Σ P ln P."""
        spread = jnp.sqrt(power * explained.complement)
        channel = self._like_chances(known, lambda field: self.chances(known, field)[1])

        def logs(center: Array) -> Array:
            return jnp.log(channel.mean(center, spread) + _RAREST)

        def at(center: Array) -> Array:
            terms = derivative(derivative(logs))(center) ** 2 if curvature else -logs(center)
            return jnp.exp(logs(center)) @ terms

        width = jnp.hypot(jax.lax.stop_gradient(spread), channel.width or 0.0)
        return Potential(at, channel.turns, width).mean(0.0, jnp.sqrt(power * explained.value))

    def _blend(self, known: Known, field: Array) -> Array:
        """One function that has the kinks and steps of every label's probability."""
        return jnp.sqrt(jnp.arange(len(self._labels))) @ self.chances(known, field)[1]

    def _like_chances(self, known: Known, value: Callable[[Array], Any]) -> Potential:
        """A function of z that turns where the probabilities do."""
        shape = self._trial.potential(lambda field: self._blend(known, field))
        return Potential(value, shape.turns, shape.width)
