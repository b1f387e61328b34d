"""The examples' term for a machine with K hidden sign units, each on inputs of its own.

Given the part tₖ of unit k's field that all students share, the teacher's unit τₖ and a student's
unit σₖ are independent coins:

    P(τ | t) = H(−τ t R/√(q − R²)),    P(σ | t) = H(−σ t √(q/(1 − q))),

where R and q are cosines. With o the output, an example's free energy is

    φ(y, t) = −ln Σ_σ Πₖ P(σₖ | tₖ) e^(−β loss(y, o(σ))),

and G_r/α is its mean over t, τ and y (Hansel, Mato and Meunier, 1992).
"""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.special import H, log_H
from jaxrs.parts._architectures import PERCEPTRON
from jaxrs.parts._losses import Cost, ErrorCount
from jaxrs.parts._protocols import Architecture, Known
from jaxrs.parts._replicas.examples import Examples, Geometry
from jaxrs.parts._teachers import Teacher

_MOST_UNITS = 3  # Each is one nested integral.


class HiddenUnits(Examples):
    """Each unit is a perceptron, so its overlaps are those of the weights."""

    def __init__(self, machine: Architecture, teacher: Teacher, loss: Cost, error: Cost) -> None:
        super().__init__(PERCEPTRON, teacher, loss, error)
        self.is_perceptron = self.rises = False
        who, units = type(machine).__name__, machine.units
        if not isinstance(units, int) or not 1 <= units <= _MOST_UNITS:
            raise ValueError(
                f"{who} has units = {units!r}, and the limit is {_MOST_UNITS}, since each adds a "
                "nested integral. For a committee of many, use architecture='tree'"
            )
        if machine.parameters:
            raise ValueError(f"an architecture has no parameters: make those of {who} attributes")
        self._signs = np.array([*itertools.product([-1.0, 1.0], repeat=units)])
        with jax.ensure_compile_time_eval():
            self._outputs = np.array([machine.output(jnp.asarray(x)) for x in self._signs], float)
        if self._outputs.ndim != 1 or not (np.isfinite(self._outputs) & (self._outputs != 0)).all():
            raise ValueError(f"the output of {who} must be one finite number, and never 0 (a tie)")
        votes = self._signs.sum(axis=1)
        if not np.allclose(self._outputs, self._outputs[np.argmax(votes == votes[:, None], 1)]):
            raise ValueError(
                f"the output of {who} depends on the order of its units, so they would need "
                "overlaps of their own"
            )

    def annealed(self, known: Known, at: Geometry, beta: Array) -> Array:
        """1 − e^(−β loss) is averaged, so that a student with few errors keeps their digits."""
        losses = self._losses(known, self.loss)
        return -jnp.log1p((self._joint(known, at) * jnp.expm1(-beta * losses)).sum())

    def test_loss(self, known: Known, at: Geometry, loss: Cost | None = None) -> Array:
        return (self._joint(known, at) * self._losses(known, loss or self.loss)).sum()

    def test_error(self, known: Known, at: Geometry) -> Array:
        counted = self.teacher.binary and not self.loss.squared
        return self.test_loss(known, at, ErrorCount() if counted else self._error)

    def least_size(self, known: Known) -> float:
        return 1e-60

    def _mean(self, known: Known, at: Geometry, strength: Array, curvature: bool) -> Array:
        """The replicon's factor is Σₖₗ (∂ₖ∂ₗφ)², in the fields √(Qq) tₖ."""
        R, q = self.teacher.correlation({}, self.fields(known, at)), at.replicas
        teacher_slope, student_slope = R.value / jnp.sqrt(q.beyond(R)), jnp.sqrt(q.value)
        student_slope /= jnp.sqrt(q.complement)
        chances, energies = self._chances(known), strength * self._losses(known, self.loss)

        def free(x: Array) -> Array:
            """φ for each label, as a function of the xₖ = tₖ √(q/(1 − q))."""
            logs = log_H(-self._signs * x).sum(axis=1)
            return -jax.nn.logsumexp(logs - energies, axis=1)

        def integrand(t: Array) -> Array:
            labels, x = (
                chances @ H(-self._signs * teacher_slope * t).prod(axis=1),
                student_slope * t,
            )
            if not curvature:
                return labels @ free(x)
            squares = (jax.jacfwd(jax.jacfwd(free))(x) ** 2).sum(axis=(1, 2))
            return labels @ squares / (at.size * q.complement) ** 2

        steepness = jnp.sqrt(1 + teacher_slope**2 + student_slope**2)
        return _over_units(integrand, self._signs.shape[1], lax.stop_gradient(1.7 / steepness))

    def _chances(self, known: Known) -> Array:
        """P(y | τ), with a row for each label."""
        return jax.vmap(lambda z: self.teacher.chances(known, z)[1], out_axes=1)(self._outputs)

    def _losses(self, known: Known, loss: Cost) -> Array:
        """The loss of each σ, with a row for each label."""

        def row(label: Array) -> Array:
            fields = self._outputs * (label if loss.of_margin else 1)
            return jax.vmap(loss.potential(known, label).value)(fields)

        return jax.vmap(row)(self.teacher.chances(known, jnp.ones(()))[0])

    def _joint(self, known: Known, at: Geometry) -> Array:
        """P(y, σ) on a new example. Each unit differs from the teacher's with the chance θ/π."""
        wrong = at.teacher.angle() / jnp.pi
        agree = self._signs[:, None] == self._signs
        return self._chances(known) @ (jnp.where(agree, 1 - wrong, wrong) / 2).prod(axis=2)


def _over_units(f: Callable[[Array], Array], units: int, width: Array, *outer: Array) -> Array:
    """The mean of f over a vector of standard normal variables, each of which turns at 0."""
    if len(outer) == units:
        return f(jnp.stack(outer))
    return gaussian_mean(lambda t: _over_units(f, units, width, *outer, t), width=width)
