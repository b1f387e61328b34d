"""The two terms of a network side by side, and the order parameters that join them."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.scalar import at_least
from jaxrs._problem.declarations import Formula, Order, Parameter
from jaxrs._problem.formulas import COMPLEMENT, taking
from jaxrs.models._network.architectures import PERCEPTRON
from jaxrs.models._network.examples import Examples, Geometry
from jaxrs.models._network.overlap import Overlap
from jaxrs.models._network.parts import Known
from jaxrs.models._network.priors import Gaussian, Penalty
from jaxrs.models._network.weights import Conjugates, Overlaps, Spins, Weights

_GAP = 1e-12
"""Added to the distances of discrete weights from their teacher and each other, when the energy has
no cusp there. They may underflow, and the slopes in them would cancel long before."""


class Assembly:
    """A network under an ansatz: "rs", "frozen", "1rsb" or "annealed", or else "minimum".

    Attributes:
        order: R, and those of Q, q₀, q or its complement, and m that the ansatz and the prior leave
            free; then their conjugates.
    """

    def __init__(
        self, weights: Weights, examples: Examples, ansatz: str, domains: Mapping[str, Parameter]
    ) -> None:
        self.weights, self.examples, self.ansatz = weights, examples, ansatz
        student, self.is_perceptron = weights.student, examples.architecture is PERCEPTRON
        self.parameters = {"alpha": Parameter(0)}
        if ansatz != "minimum":
            cold = examples.loss.gibbs_at_zero and not isinstance(student, Penalty)
            self.parameters["temperature"] = Parameter(0, exclude=None if cold else "lower")
        self.parameters |= {**weights.parameters, **examples.parameters, **domains}
        self.defaults = {**weights.defaults, **examples.defaults}
        self._spread = {"minimum": "response", "annealed": None}.get(
            ansatz, "variance" if student.norm != 1 else "q1" if ansatz == "1rsb" else "q"
        )
        self.order = self._overlaps() | self._conjugates()
        exact = ("R", "q", "q0", "q1") if isinstance(weights, Spins) else ("q", "q1")
        carried = [name for name in exact if name in self.order]
        self._unknowns = [*self.order, *(COMPLEMENT + name for name in carried)]

    def formula(self, function: Callable[[Known], Any], *outputs: str) -> Formula:
        """The function, given the parameters, the order parameters and these outputs."""
        return taking([*self._unknowns, *self.parameters, *outputs], function, self.defaults)

    def of_parameters(self, function: Callable[[Known], Any]) -> Formula:
        """The function, given the parameters alone."""
        return taking(self.parameters, function, self.defaults)

    def size(self, known: Known) -> Array:
        """Q"""
        return jnp.asarray(known["Q"] if "Q" in self.order else self.weights.student.norm)

    def spread(self, known: Known) -> Array:
        """The variance of a weight within a cluster or, at a minimum, its response."""
        if self._spread in ("q", "q1"):
            return known[COMPLEMENT + self._spread]
        return known[self._spread] if self._spread else jnp.zeros(())

    def overlaps(self, known: Known) -> Overlaps:
        """The order parameters, as the weights' term takes them."""
        q0 = _overlap(known, "q0") if self.ansatz == "1rsb" else None
        return Overlaps(_overlap(known, "R"), self.size(known), self.spread(known), q0)

    def geometry(self, known: Known, guarded: bool = True) -> Geometry:
        """The cosines. Unless they are for an output, discrete weights are kept a little apart."""
        size, power = self.size(known), self.weights.power(known)
        if "Q" in self.order:  # A strong penalty may leave the student with nothing.
            size = at_least(size, self.examples.least_size(known) if guarded else 1e-290)
        teacher, _, spread, clusters = self.overlaps(known)
        if not isinstance(self.weights, Spins):
            cosine = teacher.value / jnp.sqrt(size * power)
            if not guarded:  # With no examples, R and Q are both what rounding has left of 0.
                cosine = jnp.where(jnp.abs(cosine) > 2, 0, cosine.clip(-1, 1))
            teacher = _cosine(cosine)
            clusters = clusters and _cosine(clusters.value / size)
        if self.ansatz == "minimum":
            same = Overlap(jnp.ones(()), jnp.zeros(()))
            return Geometry(teacher, same, size, power, response=at_least(known["response"], 1e-30))
        apart = spread / size
        replicas = Overlap(known[self._spread] if self._spread in ("q", "q1") else 1 - apart, apart)
        smooth = self.is_perceptron and not self.examples.loss.jumps
        if guarded and smooth and self.weights.student.values is not None:
            teacher, replicas = (x.scaled(1 - _GAP) for x in (teacher, replicas))
            clusters = clusters and clusters.scaled(1 - _GAP)
        return Geometry(teacher, replicas, size, power, clusters)

    def conjugates(self, known: Known) -> Conjugates:
        """The fields on a weight."""
        R_hat, Q_hat = known["R_hat"], known.get("Q_hat", jnp.zeros(()))
        if self.ansatz != "1rsb":
            return Conjugates(R_hat, Q_hat, known.get("q_hat"))
        gap = known["q1_hat"] - known["q0_hat"]
        return Conjugates(R_hat, Q_hat, known["q0_hat"], gap, known["m"])

    def _overlaps(self) -> dict[str, Order]:
        norm = self.weights.student.norm
        order = {"R": Order(-1, 1, "min") if isinstance(self.weights, Spins) else _free("min")}
        if norm is None:
            order["Q"] = Order(0, None, "min")
        if self.ansatz == "1rsb":
            order["q0"] = Order(0, norm, "max")
        if self._spread:
            order[self._spread] = Order(0, norm, "max")
        if self.ansatz == "1rsb":
            order["m"] = Order(0, 1, "max", fixable=True)
        return order

    def _conjugates(self) -> dict[str, Order]:
        """Those known to be positive get a bound, and so a logarithmic coordinate."""
        student, loss = self.weights.student, self.examples.loss
        positive = Order(0, None, "conjugate")
        learns = (
            self.examples.teacher.rising and loss.even and student.norm is None and student.even
        )
        order = {"R_hat": positive if learns else _free("conjugate")}
        if student.norm is None:
            needed = isinstance(student, Penalty) and not isinstance(student, Gaussian)
            stiff = needed or self.ansatz == "minimum"
            stiff |= loss.always_convex and self.ansatz != "annealed" and self.is_perceptron
            order["Q_hat"] = positive if stiff else _free("conjugate")
        if self.ansatz == "1rsb":
            order["q0_hat"] = positive
            order["q1_hat"] = Order(lambda q0_hat: q0_hat, None, "conjugate")
        elif self.ansatz != "annealed":
            order["q_hat"] = positive
        return order


def _free(role: Any) -> Order:
    return Order(None, None, role)


def _overlap(known: Known, name: str) -> Overlap:
    return Overlap(known[name], known.get(COMPLEMENT + name, 1 - known[name]))


def _cosine(value: Array) -> Overlap:
    return Overlap(value, 1 - value)
