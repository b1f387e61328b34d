"""The examples' term of the free energy, for a teacher, a loss and an architecture."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs.parts._architectures import PERCEPTRON, FieldMap
from jaxrs.parts._global_envelope import global_envelope
from jaxrs.parts._losses import Cost
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._parisi.recursion import with_steps
from jaxrs.parts._potential import Potential
from jaxrs.parts._protocols import Known, Part
from jaxrs.parts._replicas import error_count
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._teachers import Fields, Larger, Sign, Teacher


class Geometry(NamedTuple):
    """How the weights lie. The overlaps are cosines."""

    teacher: Overlap
    replicas: Overlap  # Of two students of the same innermost cluster.
    size: Array  # Q
    power: Array  # ρ
    clusters: tuple[tuple[Overlap, Array], ...] = ()  # Of each step: that between clusters, and m.
    response: Array | None = None  # At a minimum, where the replicas coincide.


class Examples(Part):
    """Means over one example, for a network whose loss sees one Gaussian field.

    Attributes:
        rises: Whether the examples are sure to pull the student towards the teacher.
    """

    def __init__(self, architecture: FieldMap, teacher: Teacher, loss: Cost, error: Cost) -> None:
        self.architecture, self.teacher, self.loss, self._error = architecture, teacher, loss, error
        self.is_perceptron, self.rises = architecture is PERCEPTRON, teacher.rising
        self.parameters = {**loss.parameters, **teacher.parameters}
        self.defaults = {**loss.defaults, **teacher.defaults}

    def fields(self, known: Known, at: Geometry) -> Fields:
        """The output unit's fields. Hidden units are signs, and so forget the weights' sizes."""
        net, larger = self.architecture, isinstance(self.teacher, Larger)
        teacher = net.teacher(at.teacher, **{x: known[x] if larger else 1.0 for x in net.noise})
        replicas = net.replicas(at.clusters[0][0] if at.clusters else at.replicas)
        if net is PERCEPTRON:
            return Fields(teacher, replicas, at.size, at.power)
        return Fields(teacher, replicas, jnp.ones(()), known.get("gain", 1.0) ** 2)

    def least_size(self, known: Known) -> Array | float:
        """A Q below which the loss cannot tell the difference. With a sign teacher, the slope in Q
        would be the small rest of terms in 1/Q."""
        if self.loss.jumps or not isinstance(self.teacher, Sign):
            return 1e-60
        loss, slope = jax.jvp(self.loss.potential(known, 1.0).value, (0.0,), (1.0,))
        return 1e-60 + 4e-8 * jnp.minimum(loss**2 / (slope**2 + 1e-300), 1)

    def term(self, known: Known, at: Geometry) -> Array:
        """G_r/α"""
        return self._mean(known, at, self._strength(known, at), curvature=False)

    def moments(self, known: Known, at: Geometry) -> tuple[Array, Array]:
        """The mean loss in training, and the examples' factor of the replicon."""
        strength = self._strength(known, at)
        _, loss = jax.jvp(lambda x: self._mean(known, at, x, False), (strength,), (jnp.ones(()),))
        return loss, self._mean(known, at, strength, curvature=True)

    def annealed(self, known: Known, at: Geometry, beta: Array) -> Array:
        """−ln of the mean of e^(−β loss), over the example and the student's field together."""
        fields = self.fields(known, at)
        c, loss = self.teacher.correlation(known, fields), self.loss
        variance = fields.size * c.sine_squared()

        def weight(label: Array, x: Array) -> Array:
            center = jnp.sqrt(fields.size) * c.value * x * (label if loss.of_margin else 1)
            return jnp.exp(-loss.potential(known, label).smoothed(variance, beta).value(center))

        return -jnp.log(self.teacher.over_labels(known, fields, weight))

    def test_loss(self, known: Known, at: Geometry, loss: Cost | None = None) -> Array:
        """The mean loss of one student on a new example."""
        fields = self.fields(known, at)._replace(replicas=Overlap(jnp.ones(()), jnp.zeros(())))
        return self.teacher.mean(known, fields, loss or self.loss, lambda potential: potential)

    def test_error(self, known: Known, at: Geometry) -> Array:
        """The rate of mistakes in classification; otherwise half the squared error."""
        if self.teacher.binary and not self.loss.squared:
            return self.teacher.mistakes(known, self.fields(known, at))
        return self.test_loss(known, at, self._error)

    def _strength(self, known: Known, at: Geometry) -> Array:
        """What multiplies the loss."""
        return inverse(known["temperature"]) if at.response is None else jnp.ones(())

    def _mean(self, known: Known, at: Geometry, strength: Array, curvature: bool) -> Array:
        """The mean of an example's free energy, or of its squared `curvature` in the field."""
        fields = self.fields(known, at)
        if at.response is not None:
            response = strength * at.response

            def least(loss: Potential) -> Potential:
                if not self.loss.convex:
                    return global_envelope(loss, response, curvature)
                site = loss.envelope(response)
                return site.squared_curvature() if curvature else site

            return strength * self.teacher.mean(known, fields, self.loss, least)
        cosines = [*(q for q, _ in at.clusters), at.replicas]
        apart = [self.architecture.replicas(q).complement for q in cosines]
        steps = [
            (fields.size * jnp.maximum(outer - inner, 1e-100), m)
            for (outer, inner), (_, m) in zip(itertools.pairwise(apart), at.clusters, strict=True)
        ]

        def free(loss: Potential) -> Potential:
            site = loss.smoothed(fields.size * apart[-1], strength)
            return with_steps(site, steps, site.squared_curvature() if curvature else None)

        return self.teacher.mean(known, fields, self.loss, free)


class Mistakes(Examples):
    """The error count of a sign teacher: the same means as in `Examples`, by a cheaper rule."""

    def term(self, known: Known, at: Geometry) -> Array:
        if at.clusters:
            return super().term(known, at)
        return error_count.replica_symmetric(*self._arguments(known, at))

    def moments(self, known: Known, at: Geometry) -> tuple[Array, Array]:
        if at.clusters:
            return super().moments(known, at)
        error, factor = error_count.moments(*self._arguments(known, at))
        return error, factor / self.fields(known, at).size ** 2

    def annealed(self, known: Known, at: Geometry, beta: Array) -> Array:
        return -jnp.log1p(jnp.expm1(-beta) * self.test_error(known, at))

    def test_loss(self, known: Known, at: Geometry, loss: Cost | None = None) -> Array:
        return self.test_error(known, at)

    def _arguments(
        self, known: Known, at: Geometry
    ) -> tuple[Overlap, Overlap, Array, Array | None]:
        fields = self.fields(known, at)
        R_e = self.teacher.correlation(known, fields)
        return R_e, fields.replicas, known["temperature"], known.get("flip")
