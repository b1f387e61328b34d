"""The weights' term of the free energy, for a student's prior and a teacher's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.scalar import derivative, root
from jaxrs._problem.declarations import Parameter
from jaxrs.models._network.overlap import Overlap
from jaxrs.models._network.parts import Known, Part
from jaxrs.models._network.potentials import Potential
from jaxrs.models._network.priors import Finite, GaussBernoulli, Penalty, Prior, Spherical, Written
from jaxrs.models._sporre import binary_prior

_Transform = Callable[[Potential, Any], Potential]

SPECTRUM = {
    "input_variance": Parameter(0, exclude="lower", rank=1),
    "fractions": Parameter(structure="simplex"),
}


class Overlaps(NamedTuple):
    """The weights' order parameters. V is Q − q₁ or, at a minimum, the response."""

    R: Overlap
    Q: Array
    V: Array
    q0: Overlap | None


class Conjugates(NamedTuple):
    """A weight w feels the energy Q w²/2 − (R w* + √q t + √gap y) w, with t and y Gaussian."""

    R: Array
    Q: Array
    q: Any  # None in the annealed average.
    gap: Any = None  # None without symmetry breaking.
    m: Any = None


class Weights(Part):
    """Means over the weights of the teacher, the inputs' spectrum and the shared noise."""

    def __init__(self, student: Prior, teacher: Prior, ground: bool) -> None:
        self.student, self.teacher, self._ground = student, teacher, ground
        self.parameters, self.defaults = dict(student.parameters), dict(student.defaults)
        if isinstance(teacher, GaussBernoulli | Written):
            self.parameters |= teacher.parameters
            self.defaults |= teacher.defaults
        if isinstance(teacher, GaussBernoulli) and isinstance(student, GaussBernoulli):
            self.parameters["teacher_density"] = teacher.parameters["density"]
            self.defaults["teacher_density"] = None
        if student.norm is None:
            self.parameters |= SPECTRUM
            self.defaults |= dict.fromkeys(SPECTRUM)

    def power(self, known: Known) -> Array:
        """ρ, the variance of the teacher's field."""
        return self.teacher_size(known) * over_inputs(known, lambda variance: variance)

    def teacher_size(self, known: Known) -> Array:
        """The mean square of the teacher's weights."""
        return known.get("gain", 1.0) ** 2 * self.teacher.power(_for_teacher(known))

    def mean(self, known: Known, hats: Conjugates, transform: _Transform, order: int = 0) -> Array:
        """The mean of transform(site), with each block weighted by its variance to this order."""
        student, drive = self.student, hats.R * known.get("gain", 1.0)

        def block(variance: Array | float) -> Array:
            site = student.ground if self._ground and isinstance(student, Penalty) else student.site
            result = transform(site(known, variance * hats.Q), variance)

            def given(mean: Array, spread: Array) -> Array:
                if hats.q is None:
                    return result.mean(variance * drive * mean, variance * drive * spread)
                noise = variance * hats.q + (variance * drive * spread) ** 2
                return result.mean(variance * drive * mean, jnp.sqrt(noise))

            return variance**order * self.teacher.draw(_for_teacher(known), given, student.even)

        return over_inputs(known, block)

    def sites(self, known: Known, hats: Conjugates, order: int = 0) -> Array:
        """The mean free energy of one weight."""

        def free(site: Potential, variance: Array) -> Potential:
            if hats.gap is None:
                return site
            gap = variance * hats.gap
            if isinstance(self.student, Finite):
                gap = binary_prior.unfrozen(gap, hats.m, self.student.step)
            return site.clustered(gap, hats.m)

        return self.mean(known, hats, free, order)

    def term(self, known: Known, at: Overlaps, hats: Conjugates) -> Array:
        """G_s = R R̂ − Q Q̂/2 + V q̂₁/2 + m (q₁ q̂₁ − q₀ q̂₀)/2 + the mean free energy of a weight."""
        hats = self._normalised(known, hats)
        coupling = 2 * at.R.value * hats.R - at.Q * hats.Q
        if hats.q is not None:
            coupling += at.V * hats.q
        if at.q0 is not None:
            q1, q1_hat = at.Q - at.V, hats.q + hats.gap
            coupling += at.V * hats.gap + hats.m * (q1 * q1_hat - at.q0.value * hats.q)
        return coupling / 2 + self.sites(known, hats)

    def bend(self, known: Known, hats: Conjugates) -> Array:
        """The weights' factor of the replicon: the mean square of a weight's susceptibility."""
        hats = self._normalised(known, hats)

        def bent(site: Potential, variance: Array) -> Potential:
            if hats.gap is None:
                return site.bend()
            return site.clustered(variance * hats.gap, hats.m, site.bend())

        return self.mean(known, hats, bent, order=2)

    def distance(self, known: Known, R: Array, Q: Array, hats: Conjugates) -> Array:
        """The mean of (w − w*)². With a spectrum, R and Q weigh the blocks, so they are retaken."""
        if "input_variance" in known:

            def sites(both: Array) -> Array:
                return self.sites(known, hats._replace(R=both[0], Q=both[1]), order=-1)

            in_R, in_Q = jax.jacfwd(sites)(jnp.stack([hats.R, hats.Q]))
            R, Q = -in_R, 2 * in_Q
        return jnp.maximum(Q - 2 * R + self.teacher_size(known), 0)

    def _normalised(self, known: Known, hats: Conjugates) -> Conjugates:
        """On the sphere, Q̂ is what makes Q = 1."""
        if not isinstance(self.student, Spherical):
            return hats
        signal = hats.R**2 * self.power(known) + (0 if hats.q is None else hats.q)
        if hats.gap is None:
            return hats._replace(Q=(1 + jnp.sqrt(1 + 4 * signal)) / 2)
        least = hats.m * hats.gap
        slope = derivative(lambda more: self.sites(known, hats._replace(Q=least + more)))
        most = (1 + jnp.sqrt(1 + 4 * (signal + hats.gap))) / 2
        more = root(lambda more: 1 - (2 * slope(more)), jnp.zeros(()), 1.001 * most, most)
        return hats._replace(Q=least + more)


class Spins(Weights):
    """Weights ±1 in both networks, in forms that keep the digits of 1 − R and 1 − q."""

    def term(self, known: Known, at: Overlaps, hats: Conjugates) -> Array:
        if at.q0 is not None:
            return binary_prior.one_step(
                at.R, at.q0.complement, at.V, hats.R, hats.q, hats.gap, hats.m
            )
        if hats.q is None:
            return binary_prior.annealed(at.R, hats.R)
        return binary_prior.replica_symmetric(at.R, at.V, hats.R, hats.q)

    def bend(self, known: Known, hats: Conjugates) -> Array:
        if hats.gap is not None:
            return super().bend(known, hats)
        return binary_prior.replicon_factor(hats.R, hats.q)


def over_inputs(known: Known, f: Callable[[Any], Array]) -> Array:
    """The mean of f over the variances of the inputs."""
    if "input_variance" not in known:
        if "fractions" in known:
            raise ValueError("fractions are those of the blocks of input_variance: give both")
        return jnp.asarray(f(1.0))
    variances = known["input_variance"]
    fractions = known.get("fractions", jnp.full(len(variances), 1 / len(variances)))
    if len(fractions) != len(variances):
        raise ValueError(
            f"fractions has {len(fractions)} elements and input_variance has {len(variances)}: "
            "each block needs one of each"
        )
    return (fractions * jax.vmap(f)(variances)).sum()


def _for_teacher(known: Known) -> Known:
    if "teacher_density" in known:
        return {**known, "density": known["teacher_density"]}
    return known
