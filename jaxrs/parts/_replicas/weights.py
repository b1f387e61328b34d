"""The weights' term of the free energy, for a student's prior and a teacher's."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.scalar import derivative, rising_root
from jaxrs._problem.declarations import Parameter
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._parisi.recursion import with_steps
from jaxrs.parts._penalties import Penalty
from jaxrs.parts._potential import Gap, Potential
from jaxrs.parts._priors import Finite, GaussBernoulli, Measure, Spherical
from jaxrs.parts._protocols import Known, Part
from jaxrs.parts._replicas import binary_prior

_Transform = Callable[[Potential, Any], Potential]

_FROZEN = 200
"""With a gap of this over (m Δw)², a weight in a cluster changes with a chance of about 1e-12."""

SPECTRUM = {
    "input_variance": Parameter(0, exclude="lower", rank=1),
    "fractions": Parameter(structure="simplex"),
}


class Overlaps(NamedTuple):
    """The weights' order parameters. V is Q less the innermost overlap or, at a minimum, the
    response. `outer` has the other overlaps, the smallest first."""

    R: Overlap
    Q: Array
    V: Array
    outer: tuple[Overlap, ...] = ()


class Conjugates(NamedTuple):
    """A weight w feels the energy Q w²/2 − (R w* + √q t + Σ √gap y) w.

    w* is the teacher's weight. t is Gaussian, and so is the y of each step of breaking.
    """

    R: Array
    Q: Array
    q: Any  # None in the annealed average.
    steps: tuple[Gap, ...] = ()

    def scaled_steps(self, variance: Array) -> list[Gap]:
        """The steps for weights whose inputs have this variance."""
        return [(variance * gap, m) for gap, m in self.steps]


class Weights(Part):
    """Means over the weights of the teacher, the inputs' spectrum and the shared noise.

    With `ground`, each weight takes its least energy in place of its free energy.
    """

    def __init__(self, student: Measure, teacher: Measure, ground: bool) -> None:
        self.student, self.teacher, self.ground = student, teacher, ground
        self.parameters, self.defaults = dict(student.parameters), dict(student.defaults)
        if teacher.strength is None:  # A teacher drawn from a named penalty has variance 1.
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
        return known.get("gain", 1.0) ** 2 * self.teacher.power(for_teacher(known))

    def mean(self, known: Known, hats: Conjugates, transform: _Transform, order: int = 0) -> Array:
        """The mean of transform(site), with each block weighted by its variance to this order."""
        student, drive = self.student, hats.R * known.get("gain", 1.0)

        def block(variance: Array | float) -> Array:
            site = student.ground if self.ground and isinstance(student, Penalty) else student.site
            result = transform(site(known, variance * hats.Q), variance)

            def given(mean: Array, spread: Array) -> Array:
                if hats.q is None:
                    return result.mean(variance * drive * mean, variance * drive * spread)
                noise = variance * hats.q + (variance * drive * spread) ** 2
                return result.mean(variance * drive * mean, jnp.sqrt(noise))

            return variance**order * self.teacher.mean(for_teacher(known), given, student.even)

        return over_inputs(known, block)

    def sites(self, known: Known, hats: Conjugates, order: int = 0) -> Array:
        """The mean free energy of one weight."""
        return self.mean(known, hats, lambda site, s: with_steps(site, hats.scaled_steps(s)), order)

    def term(self, known: Known, at: Overlaps, hats: Conjugates) -> Array:
        """G_s = R R̂ − Q Q̂/2 + V q̂ₖ/2 + Σ mᵢ (qᵢ q̂ᵢ − qᵢ₋₁ q̂ᵢ₋₁)/2 + `sites`, for k steps."""
        hats = self._normalised(known, hats)
        coupling = 2 * at.R.value * hats.R - at.Q * hats.Q
        if hats.q is not None:
            coupling += at.V * hats.q
        overlaps, conjugate = [*(q.value for q in at.outer), at.Q - at.V], hats.q
        for (gap, m), (outer, inner) in zip(hats.steps, itertools.pairwise(overlaps), strict=True):
            coupling += at.V * gap + m * (inner * (conjugate + gap) - outer * conjugate)
            conjugate += gap
        return coupling / 2 + self.sites(known, hats)

    def replicon_factor(self, known: Known, hats: Conjugates) -> Array:
        """The mean square of a weight's susceptibility, within the innermost cluster."""
        hats = self._normalised(known, hats)

        def squared(site: Potential, variance: Array) -> Potential:
            return with_steps(site, hats.scaled_steps(variance), site.squared_curvature())

        return self.mean(known, hats, squared, order=2)

    def is_unfrozen(self, known: Known, hats: Conjugates) -> Array:
        """Whether the innermost overlap of discrete weights differs from Q by more than rounding.

        A search could approach the frozen limit for ever, and that is a different ansatz.
        """
        assert isinstance(self.student, Finite)
        (gap, m), variance = hats.steps[-1], jnp.max(known.get("input_variance", 1.0))
        return variance * gap * (m * self.student.step) ** 2 <= _FROZEN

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
        if not hats.steps:
            return hats._replace(Q=(1 + jnp.sqrt(1 + 4 * signal)) / 2)
        least = sum(m * gap for gap, m in hats.steps)  # With less, a cluster's weight diverges.
        slope = derivative(lambda more: self.sites(known, hats._replace(Q=least + more)))
        most = (1 + jnp.sqrt(1 + 4 * (signal + sum(gap for gap, _ in hats.steps)))) / 2
        more = rising_root(lambda more: 1 - (2 * slope(more)), jnp.zeros(()), 1.001 * most, most)
        return hats._replace(Q=least + more)


class Spins(Weights):
    """Weights ±1 in both networks, in forms that keep the digits of 1 − R and 1 − q."""

    def term(self, known: Known, at: Overlaps, hats: Conjugates) -> Array:
        if hats.q is None:
            return binary_prior.annealed(at.R, hats.R)
        if not hats.steps:
            return binary_prior.replica_symmetric(at.R, at.V, hats.R, hats.q)
        if len(hats.steps) > 1:
            return super().term(known, at, hats)
        (q0,), (step,) = at.outer, hats.steps
        return binary_prior.one_step(at.R, q0.complement, at.V, hats.R, hats.q, *step)

    def replicon_factor(self, known: Known, hats: Conjugates) -> Array:
        if hats.steps:
            return super().replicon_factor(known, hats)
        return binary_prior.replicon_factor(hats.R, hats.q)


def over_inputs(known: Known, f: Callable[[Any], Any]) -> Any:
    """The mean of f over the variances of the inputs. It may give a tree of arrays."""
    if "input_variance" not in known:
        if "fractions" in known:
            raise ValueError("fractions are those of the blocks of input_variance: give both")
        return jax.tree.map(jnp.asarray, f(1.0))
    variances = known["input_variance"]
    fractions = known.get("fractions", jnp.full(len(variances), 1 / len(variances)))
    if len(fractions) != len(variances):
        raise ValueError(
            f"fractions has {len(fractions)} elements and input_variance has {len(variances)}: "
            "each block needs one of each"
        )
    each = jax.vmap(f, out_axes=-1)(variances)
    return jax.tree.map(lambda values: (fractions * values).sum(axis=-1), each)


def for_teacher(known: Known) -> Known:
    """The parameters as the teacher's prior reads them."""
    if "teacher_density" in known:
        return {**known, "density": known["teacher_density"]}
    return known
