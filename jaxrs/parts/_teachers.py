"""Teachers: how a label follows from the teacher's field, and means over the examples."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.kinks import moving_kinks
from jaxrs._numerics.scalar import at_least
from jaxrs._numerics.special import H, log_floored_H
from jaxrs._numerics.staging import constant
from jaxrs._problem.declarations import Parameter
from jaxrs.parts._architectures import FieldMap
from jaxrs.parts._closed_forms import LOG_2PI, Step
from jaxrs.parts._functions import Shape, UserFunction
from jaxrs.parts._likelihood import Likelihood
from jaxrs.parts._losses import Cost, ErrorCount
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._potential import USUAL_WIDTH, Potential, tail_weight
from jaxrs.parts._protocols import Known, Part

Transform = Callable[[Potential], Potential]

_NOISE, _FLIP = {"noise": Parameter(0)}, {"flip": Parameter(0, 0.5)}
_GAIN = {"gain": Parameter(0, exclude="lower")}
_DEFAULTS = {"noise": 0.0, "flip": 0.0, "gain": 1.0}


class Fields(NamedTuple):
    """The Gaussian fields at the output unit, for one example."""

    teacher: Overlap  # The correlation of a student's with the teacher's, before any noise.
    replicas: Overlap  # That of two students'.
    size: Array  # The variance of a student's.
    power: Array  # That of the teacher's.


class Teacher(Part):
    """A rule y = g(z + η), where z is the teacher's field and η is Gaussian noise.

    Attributes:
        binary: Whether y = ±1.
        rising: Whether y grows with z.
    """

    binary = rising = True

    def mean(self, known: Known, fields: Fields, loss: Cost, transform: Transform) -> Array:
        """The mean of transform(loss) at the part of the field that all students share.

        It is taken over z + η first, and then over the student's field.
        """
        c, scale = self.correlation(known, fields), jnp.sqrt(fields.size)
        rest = fields.size * fields.replicas.beyond(c, signed=True)
        # The slope in a smaller variance would have no digits.
        pull, spread = scale * c.value, jnp.sqrt(at_least(rest, 1e-14 * fields.power))

        def given(label: Array, x: Array) -> Array:
            center = pull * x * (label if loss.of_margin else 1)
            return transform(loss.potential(known, label)).mean(center, spread)

        return self.over_labels(known, fields, given)

    def label(self, known: Known, field: Array) -> Array:
        """g"""
        return jnp.where(field < 0, -1.0, 1.0)

    def chances(self, known: Known, field: Array) -> tuple[Array, Array]:
        """The labels, and the probability of each at this z, for a teacher that has only a few."""
        raise NotImplementedError

    def mistakes(self, known: Known, fields: Fields) -> Array:
        """How often the sign of the student's field is not the label."""
        whole = fields._replace(replicas=Overlap(jnp.ones(()), jnp.zeros(())))
        return self.mean(known, whole, ErrorCount(), lambda step: step)

    def surprisal(self, known: Known, power: Array, explained: Overlap, curvature: bool) -> Array:
        """The mean of −ln P(y | ω), or of its squared `curvature` in ω.

        ω is the part of the teacher's field that is known, and has the `explained` share of its
        variance.
        """
        raise NotImplementedError

    def correlation(self, known: Known, fields: Fields) -> Overlap:
        """Of the student's field with z + η."""
        if "noise" not in known:
            return fields.teacher
        ratio = noise_variance(known) / fields.power
        root = jnp.sqrt(1 + ratio)
        value, complement = fields.teacher
        return Overlap(value / root, (ratio / (1 + root) + complement) / root)

    def over_labels(self, known: Known, fields: Fields, f: Callable[[Array, Array], Any]) -> Any:
        """The mean of f(y, x), where x is z + η in standard units."""
        spread = jnp.sqrt(fields.power + noise_variance(known))

        def at(x: Array) -> Array:
            label = self.label(known, spread * x)
            if "flip" not in known:
                return f(label, x)
            kept, flipped = jax.vmap(f, (0, None))(jnp.stack([label, -label]), x)
            return kept + known["flip"] * (flipped - kept)

        shape = self._shape(known)
        turns = None if shape.turns is None else shape.turns / spread
        width = None if shape.width is None else shape.width / spread
        return Potential(at, turns, width).mean(0.0, 1.0)

    def _shape(self, known: Known) -> Potential:
        return Step(None)


class Sign(Teacher):
    """y = sign(z + η), flipped with some probability. Here the mean over z is a closed form."""

    parameters, defaults = _NOISE | _FLIP, {"noise": 0.0, "flip": 0.0}

    def mean(self, known: Known, fields: Fields, loss: Cost, transform: Transform) -> Array:
        c, q = self.correlation(known, fields), fields.replicas
        weight = tail_weight(c.value / jnp.sqrt(q.beyond(c)), known.get("flip", 0.0))

        def given(label: Array | float) -> Array:
            spread = label * jnp.sqrt(fields.size * q.value)
            return transform(loss.potential(known, label)).mean(0.0, spread, weight)

        return 2 * given(1.0) if loss.even else jax.vmap(given)(jnp.array([-1.0, 1.0])).sum()

    def chances(self, known: Known, field: Array) -> tuple[Array, Array]:
        labels, flip = jnp.array([-1.0, 1.0]), known["flip"]
        agreement = H(-labels * field / jnp.sqrt(noise_variance(known) + 1e-100))
        return labels, flip + (1 - 2 * flip) * agreement

    def mistakes(self, known: Known, fields: Fields) -> Array:
        error = self.correlation(known, fields).angle() / jnp.pi
        return error + known["flip"] * (1 - 2 * error) if "flip" in known else error

    def surprisal(self, known: Known, power: Array, explained: Overlap, curvature: bool) -> Array:
        spread = jnp.sqrt(unexplained(known, power, explained))
        flip, slope = known.get("flip", 0.0), jnp.sqrt(power * explained.value) / spread
        odds = jnp.log1p((1 - 2 * flip + 1e-100) / (flip + 1e-300))
        surprisal = Potential(lambda x: -log_floored_H(-x, odds), None, 1.7)
        if curvature:
            return (
                2
                * surprisal.squared_curvature().mean(0.0, slope, tail_weight(slope, flip))
                / spread**4
            )
        return 2 * surprisal.mean(0.0, slope, tail_weight(slope, flip)) - jnp.log1p(-flip)


class Larger(Sign):
    """The sign of a network larger than the student, whose further parts act as noise."""

    rising, defaults = False, {}  # Its γ may be 0.

    def __init__(self, architecture: FieldMap) -> None:
        self.parameters = dict.fromkeys(architecture.noise, Parameter(0, 1))


class Random(Sign):
    """y = ±1 at random."""

    parameters, defaults, rising = {}, {}, False

    def correlation(self, known: Known, fields: Fields) -> Overlap:
        return Overlap(jnp.zeros(()), jnp.ones(()))

    def chances(self, known: Known, field: Array) -> tuple[Array, Array]:
        return jnp.array([-1.0, 1.0]), jnp.full(2, 0.5)


class Activation(Teacher):
    """Any g."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = g = UserFunction(function, "teacher", "z")
        self._trial = Shape([lambda z: g(g.trial, z)])
        with jax.ensure_compile_time_eval():
            fields = np.sinh(np.linspace(-4, 4, 800) + 0.001)
            labels = np.asarray(jax.vmap(self._tried)(jnp.asarray(fields)))
        self.binary = bool((np.abs(labels) == 1).all())
        self.is_sign = not g.parameters and self._trial.kinks == 1
        self.is_sign &= bool((labels == np.sign(fields)).all()) and abs(self._first_kink()) < 1e-12
        self.rising = not g.parameters and bool((np.diff(labels) >= 0).all())
        self.fixed = not g.parameters
        self.parameters = {**_NOISE, **_GAIN, **(_FLIP if self.binary else {}), **g.parameters}
        self.defaults = {k: v for k, v in _DEFAULTS.items() if k in self.parameters} | {
            **g.defaults
        }

    def _first_kink(self) -> float:
        with jax.ensure_compile_time_eval():
            return float(jax.jit(lambda: moving_kinks(self._tried, 1))()[0])

    def _tried(self, field: Array) -> Array:
        return self._function(self._function.trial, field)

    def label(self, known: Known, field: Array) -> Array:
        return self._function(known, field)

    def surprisal(self, known: Known, power: Array, explained: Overlap, curvature: bool) -> Array:
        variance = unexplained(known, power, explained)
        if self.likelihood.invertible:  # It hides nothing of z + η.
            return variance**-2 if curvature else (1 + LOG_2PI + jnp.log(variance)) / 2
        total = power + noise_variance(known)
        share = power * explained.value / total

        def given(field: Array, flip: Array | float) -> Array:
            surprisal = self.likelihood.surprisal(field, jnp.sqrt(variance), flip)
            return (surprisal.squared_curvature() if curvature else surprisal).mean(
                share * field, jnp.sqrt(share * variance)
            )

        def either(field: Array) -> Array:
            if "flip" not in known:
                return given(field, 0.0)
            chances = jnp.stack([known["flip"], 1 - known["flip"]])
            return chances[::-1] @ jax.vmap(given, (None, 0))(field, chances)

        return Potential(either, jnp.asarray(self.likelihood.turns), None).mean(
            0.0, jnp.sqrt(total)
        )

    def best_error(self, known: Known, power: Array, explained: Overlap) -> Array:
        """Half the posterior variance of a new label."""
        spread = jnp.sqrt(unexplained(known, power, explained))
        if self._function.function is identity:
            return spread**2 / 2
        g = self._shape(known)

        def error(center: Array) -> Array:
            typical = constant(lambda: g.value(center))
            rest = Potential(lambda z: (g.value(z) - typical) ** jnp.arange(1, 3), g.turns, g.width)
            first, second = rest.mean(center, spread)
            return (second - first**2) / 2

        return Potential(error, g.turns, USUAL_WIDTH).mean(0.0, jnp.sqrt(power * explained.value))

    @functools.cached_property
    def likelihood(self) -> Likelihood:
        """What a Bayes-optimal student needs of g."""
        with jax.ensure_compile_time_eval():
            return Likelihood(self._tried, np.asarray(moving_kinks(self._tried, self._trial.kinks)))

    def _shape(self, known: Known) -> Potential:
        return self._trial.potential(lambda z: self.label(known, z))


def noise_variance(known: Known) -> Array:
    """Of η. `gain` scales the teacher's weights and its noise together."""
    return known.get("noise", 0.0) * known.get("gain", 1.0) ** 2


def unexplained(known: Known, power: Array, explained: Overlap) -> Array:
    """The variance of z + η that is left, once a share of that of z is known."""
    return power * explained.complement + noise_variance(known)


def identity(z: Array) -> Array:
    return z
