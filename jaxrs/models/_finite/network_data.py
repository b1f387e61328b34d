"""A finite network's teacher and examples, and what is measured on a student."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs.models._finite.langevin import on_sphere
from jaxrs.models._finite.parts import ACTIVATIONS, SIGNS, Parts, mixture

sign = ACTIVATIONS["sign"]
_MOST_UNSEEN = 15
"""Inputs that the teacher alone has are drawn one by one up to this multiple of the student's. The
sum of any more is drawn as the one Gaussian that it is."""


class Lesson:
    """A teacher and its examples. A perceptron counts as a tree of one unit that has no sign.

    Attributes:
        inputs: Of the shape (units, rows, inputs of a unit), scaled so that a field is of order 1.
        present: Which rows are examples. The inputs of the others are 0.
        teacher: The weights on those inputs, of the shape (units, inputs of a unit).
        scales: The standard deviation of each input of a unit.
        fields: z + η
        share: The part of a teacher unit's inputs that the student has.
    """

    def __init__(
        self, parts: Parts, key: Array, values: Mapping[str, Any], shape: tuple[int, int, int]
    ) -> None:
        self.parts, self.known, (units, rows, width) = parts, values["known"], shape
        self.count, self.share, self._spare = values["examples"], values["share"], values["spare"]
        known, keys = self.known, jax.random.split(key, 5)
        variances = known.get("input_variance", jnp.ones(1))
        self.scales = jnp.repeat(variances, values["counts"], total_repeat_length=width) ** 0.5
        density = known.get("teacher_density", known.get("density"))
        self.distribution = mixture(parts.teacher_prior, known, density)
        weights = self.distribution.draw(keys[0], (units, width))
        self._gain = known.get("gain", 1.0)
        spherical = parts.teacher_prior == "spherical"
        self.teacher = self._gain * (on_sphere(weights) if spherical else weights)
        self._power = jnp.mean((self.scales * self.teacher) ** 2, axis=1, keepdims=True)

        self.present = jnp.arange(rows) < self.count
        inputs = jax.random.normal(keys[1], shape) * self.scales / width**0.5
        self.inputs = self.present[:, None] * inputs
        seen = jnp.einsum("kpi,ki->kp", inputs, self.teacher)
        clean = self._teacher_field(seen, self._unseen(keys[2], shape), keys[3])
        self.fields, self.labels = self._noisy(clean, keys[4])

    def output_field(self, fields: Array) -> Array:
        """The student's h, from its units' fields along the first axis."""
        return self.parts.combined(sign(fields)) if self.parts.tree else fields[0]

    def loss(self, weights: Array) -> Array:
        """Summed over the examples."""
        field = self.output_field(jnp.einsum("kpi,ki->kp", self.inputs, weights))
        return jnp.where(self.present, self.parts.cost(self.known)(self.labels, field), 0).sum()

    def overlaps(self, weights: Array) -> dict[str, Array]:
        """Those of one student."""
        R = jnp.mean(self.scales**2 * weights * self.teacher)
        Q = jnp.mean((self.scales * weights) ** 2)
        cosine = R / jnp.sqrt(Q * self._power.mean() + 1e-300)
        return {"R": R, "Q": Q, "cosine": cosine, "mse": jnp.mean((weights - self.teacher) ** 2)}

    def errors(
        self, weights: Array, key: Array, tests: int, predict: Any = None
    ) -> dict[str, Array]:
        """On new examples. Their fields are jointly Gaussian, so those are drawn in their place.

        `predict(h, noisy)` is the student's output, if that is not its activation.
        """
        parts, student, teacher = self.parts, self.scales * weights, self.scales * self.teacher
        slope = jnp.mean(student * teacher, axis=1, keepdims=True) / (self._power + 1e-300)
        rest = jnp.mean((student - slope * teacher) ** 2, axis=1, keepdims=True)
        if parts.classifies and parts.teacher in SIGNS and not parts.tree:
            return self._angles(slope[0, 0], rest[0, 0])
        drawing, voting, blurring = jax.random.split(key, 3)
        own, other, unseen = jax.random.normal(drawing, (3, len(weights), tests))
        seen = jnp.sqrt(self._power) * own
        field = self.output_field(slope * seen + jnp.sqrt(rest) * other)
        clean = self._teacher_field(seen, jnp.sqrt(1 - self.share) * unseen, voting)

        def error(labels: Array, noisy: bool) -> Array:
            if parts.classifies:
                return jnp.mean(labels != sign(field), dtype=float)
            output = predict(field, noisy) if predict else parts.output(self.known)(field)
            return jnp.mean((labels - output) ** 2) / 2

        return {
            "gen_error": error(parts.drawn_labels(self.known, clean, blurring), False),
            "gen_error_noisy": error(self._noisy(clean, blurring)[1], True),
        }

    def _angles(self, slope: Array, rest: Array) -> dict[str, Array]:
        """Two signs differ as often as the angle between their weights, over π."""
        power = self._power[0, 0]

        def angle(noise: Array | float) -> Array:
            hidden = (1 - self.share) * power + noise
            across = jnp.sqrt(slope**2 * power * hidden + rest * (power + noise))
            along = slope * power * jnp.sqrt(self.share)
            return jnp.where(across + jnp.abs(along) > 0, jnp.arctan2(across, along) / jnp.pi, 0.5)

        noisy, flip = angle(self.known.get("noise", 0.0)), self.known.get("flip", 0.0)
        return {"gen_error": angle(0.0), "gen_error_noisy": noisy + flip * (1 - 2 * noisy)}

    def _unseen(self, key: Array, shape: tuple[int, int, int]) -> Array | float:
        """The field of each unit's further inputs, whose weights are ±1."""
        if self.parts.teacher not in ("larger", "random"):
            return 0.0
        width, each = shape[2], self.share / shape[2]
        count = jnp.where(
            each > 0, jnp.minimum(jnp.round(1 / each) - width, _MOST_UNSEEN * width), 0
        )

        def add(k: Array, total: Array) -> Array:
            drawing, signing = jax.random.split(jax.random.fold_in(key, k + 1))
            weights = jax.random.rademacher(signing, shape[::2], float)
            weights *= k * width + jnp.arange(width) < count
            return total + jnp.einsum("kpi,ki->kp", jax.random.normal(drawing, shape), weights)

        total = lax.fori_loop(0, jnp.ceil(count / width).astype(int), add, jnp.zeros(shape[:2]))
        left = 1 - self.share - count * each
        rest = jax.random.normal(jax.random.fold_in(key, 0), shape[:2])
        return jnp.sqrt(each) * total + jnp.sqrt(jnp.where(left > 1e-12, left, 0)) * rest

    def _teacher_field(self, seen: Array, unseen: Array | float, key: Array) -> Array:
        """z. A unit that the student lacks has inputs of its own, so its sign is a fair coin."""
        fields = jnp.sqrt(self.share) * seen + jnp.sqrt(self._power) * unseen
        if not self.parts.tree or (self.parts.machine and self.parts.teacher == "random"):
            return fields[0]
        if self.parts.teacher != "larger":
            return self._gain * self.parts.combined(sign(fields))
        votes = sign(fields).sum(axis=0)
        votes += 2 * jax.random.binomial(key, self._spare, 0.5, votes.shape) - self._spare
        return votes / jnp.sqrt(len(fields) + self._spare)

    def _noisy(self, clean: Array, key: Array) -> tuple[Array, Array]:
        """z + η, and the label."""
        blurring, flipping = jax.random.split(key)
        spread = self._gain * jnp.sqrt(self.known.get("noise", 0.0))
        fields = clean + spread * jax.random.normal(blurring, clean.shape)
        flipped = jax.random.uniform(flipping, clean.shape) < self.known.get("flip", 0.0)
        labels = self.parts.drawn_labels(self.known, fields, jax.random.fold_in(key, 2))
        return fields, jnp.where(flipped, -1, 1) * labels
