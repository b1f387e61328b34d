"""The two terms of a network under an ansatz, and the order parameters that join them."""

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.scalar import at_least
from jaxrs._problem.declarations import Formula, Order, Parameter
from jaxrs._problem.formulas import COMPLEMENT, formula_of
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._penalties import Gaussian, Penalty
from jaxrs.parts._protocols import Ansatz, Known, Level
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._replicas.examples import Examples, Geometry
from jaxrs.parts._replicas.weights import Conjugates, Overlaps, Spins, Weights

_GAP = 1e-12
"""Added to the distances of discrete weights from their teacher and each other, when the energy has
no cusp there. They may underflow, and the slopes in them would cancel long before."""


class Terms(NamedTuple):
    """A network before an ansatz is chosen. `domains` are those that the user gave parameters."""

    weights: Weights
    examples: Examples
    domains: Mapping[str, Parameter]

    @property
    def only_freezes(self) -> bool:
        """Whether a tight cluster shrinks to a point, as it does where one discrete weight can flip
        a step of the energy. That is the ansatz "frozen", and a negative entropy shows its need."""
        has_steps = self.examples.loss.jumps or not self.examples.is_perceptron
        return self.weights.student.is_discrete and has_steps


class Assembly:
    """A network under an ansatz. Its free energy is α G_r + G_s.

    Attributes:
        order: R, Q if the prior leaves it free, and the ansatz's overlaps; then their conjugates.
        depth: The number of levels: 0 if annealed, 1 if symmetric, and more with breaking.
    """

    def __init__(self, terms: Terms, ansatz: Ansatz) -> None:
        self.terms = self.weights, self.examples, domains = terms
        weights, examples, student = self.weights, self.examples, self.weights.student
        self.ansatz, self.is_perceptron = ansatz, examples.is_perceptron
        self.parameters = {"alpha": Parameter(0)}
        if not weights.ground:
            cold = examples.loss.gibbs_at_zero and not isinstance(student, Penalty)
            self.parameters["temperature"] = Parameter(0, exclude=None if cold else "lower")
        self.parameters |= {**weights.parameters, **examples.parameters, **ansatz.parameters}
        self.parameters |= domains
        self.defaults = {**weights.defaults, **examples.defaults, **ansatz.defaults}

        own = ansatz.order(student.norm)
        for name in own.keys() & {"R", "Q", "R_hat", "Q_hat"}:
            raise ValueError(f"the network declares {name} itself: leave it out of the ansatz")
        levels = ansatz.levels(collections.defaultdict(lambda: 0.5))
        if not all(isinstance(x, Level) for x in levels) or any(x.m is None for x in levels[1:]):
            raise TypeError("levels must give a list of Level, with an m in each but the first")
        self.depth = len(levels)
        overlaps = {name: order for name, order in own.items() if order.role != "conjugate"}
        self.order = {**self._overlaps(), **overlaps, **self._conjugates(), **own}
        exact = (*ansatz.complements, *["R"] * isinstance(weights, Spins))
        self._unknowns = [*self.order, *(COMPLEMENT + x for x in self.order if x in exact)]

    def formula(self, function: Callable[[Known], Any], *outputs: str) -> Formula:
        """The function, given the parameters, the order parameters and these outputs."""
        return formula_of([*self._unknowns, *self.parameters, *outputs], function, self.defaults)

    def of_parameters(self, function: Callable[[Known], Any]) -> Formula:
        """The function, given the parameters alone."""
        return formula_of(self.parameters, function, self.defaults)

    def free_energy(self, known: Known) -> Array:
        """α G_r + G_s, which is βf at a temperature and f at a minimum."""
        at = self.geometry(known)
        if self.depth:
            examples = self.examples.term(known, at)
        else:
            examples = self.examples.annealed(known, at, inverse(known["temperature"]))
        weights = self.weights.term(known, self.overlaps(known), self.conjugates(known))
        return known["alpha"] * examples + weights

    def size(self, known: Known) -> Array:
        """Q, the mean square of a student's weight."""
        return jnp.asarray(known["Q"] if "Q" in self.order else self.weights.student.norm)

    def levels(self, known: Known) -> Sequence[Level]:
        """Those of the ansatz, which may read Q even where the prior fixes it."""
        return self.ansatz.levels({**known, "Q": self.size(known)})

    def variance(self, known: Known, level: int = -1) -> Array:
        """Q less the overlap of a level or, at a minimum, the response."""
        if not self.depth:
            return jnp.zeros(())
        overlap, _, _, variance = self.levels(known)[level]
        return self.size(known) - jnp.asarray(overlap) if variance is None else variance

    def overlaps(self, known: Known) -> Overlaps:
        """The order parameters, as the weights' term takes them."""
        R = Overlap(known["R"], known.get(COMPLEMENT + "R", 1 - known["R"]))
        outer = tuple(
            Overlap(jnp.asarray(level.overlap), self.variance(known, k))
            for k, level in enumerate(self.levels(known)[:-1])
        )
        return Overlaps(R, self.size(known), self.variance(known), outer)

    def conjugates(self, known: Known) -> Conjugates:
        """The fields on a weight."""
        levels = self.levels(known)
        steps = tuple(
            (inner.conjugate - outer.conjugate, jnp.asarray(inner.m))
            for outer, inner in itertools.pairwise(levels)
        )
        first = levels[0].conjugate if levels else None
        return Conjugates(known["R_hat"], known.get("Q_hat", jnp.zeros(())), first, steps)

    def geometry(self, known: Known, guarded: bool = True) -> Geometry:
        """The cosines. Unless they are for an output, discrete weights are kept a little apart."""
        size, power = self.size(known), self.weights.power(known)
        if "Q" in self.order:  # A strong penalty may leave the student with nothing.
            size = at_least(size, self.examples.least_size(known) if guarded else 1e-290)
        (teacher, _, variance, outer), levels = self.overlaps(known), self.levels(known)
        if not isinstance(self.weights, Spins):
            cosine = teacher.value / jnp.sqrt(size * power)
            if not guarded:  # With no examples, R and Q are both what rounding has left of 0.
                cosine = jnp.where(jnp.abs(cosine) > 2, 0, cosine.clip(-1, 1))
            teacher, outer = _cosine(cosine), tuple(_cosine(q.value / size) for q in outer)
        if self.weights.ground:
            same = Overlap(jnp.ones(()), jnp.zeros(()))
            return Geometry(teacher, same, size, power, response=at_least(variance, 1e-30))
        apart, overlap = variance / size, levels[-1].overlap if levels else None
        replicas = Overlap(1 - apart if overlap is None else overlap / size, apart)
        smooth = self.is_perceptron and not self.examples.loss.jumps
        if guarded and smooth and self.weights.student.is_discrete:
            teacher, replicas = (x.scaled(1 - _GAP) for x in (teacher, replicas))
            outer = tuple(q.scaled(1 - _GAP) for q in outer)
        clusters = tuple((q, jnp.asarray(x.m)) for q, x in zip(outer, levels[1:], strict=True))
        return Geometry(teacher, replicas, size, power, clusters)

    def _overlaps(self) -> dict[str, Order]:
        bounded = isinstance(self.weights, Spins)
        order = {"R": Order(-1, 1, "min") if bounded else Order(None, None, "min")}
        return order | ({"Q": Order(0, None, "min")} if self.weights.student.norm is None else {})

    def _conjugates(self) -> dict[str, Order]:
        """Those known to be positive get a bound, and so a logarithmic coordinate."""
        student, loss = self.weights.student, self.examples.loss
        positive, free = Order(0, None, "conjugate"), Order(None, None, "conjugate")
        learns = self.examples.rises and loss.even and student.norm is None and student.even
        order = {"R_hat": positive if learns else free}
        if student.norm is None:
            # Only a Gaussian penalty can hold the weights against a negative Q̂.
            needed = isinstance(student, Penalty) and not isinstance(student, Gaussian)
            convex = loss.always_convex and self.depth > 0 and self.is_perceptron
            convex = loss.convex if self.weights.ground else convex
            order["Q_hat"] = positive if needed or convex else free
        return order


def _cosine(value: Array) -> Overlap:
    return Overlap(value, 1 - value)
