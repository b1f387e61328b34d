"""A student that knows how the data were made, and averages over the posterior."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import entr

from jaxrs._numerics.scalar import derivative
from jaxrs._problem.declarations import BoundaryState, Formula, Order, Parameter
from jaxrs._problem.formulas import evaluate, formula_of
from jaxrs._problem.model import Model
from jaxrs.parts._architectures import PERCEPTRON
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._penalties import Gaussian, Written
from jaxrs.parts._priors import Finite, UserPrior
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Terms
from jaxrs.parts._replicas.examples import Geometry
from jaxrs.parts._replicas.outputs import slopes
from jaxrs.parts._replicas.weights import over_inputs
from jaxrs.parts._teachers import Activation, Fields, Larger, Random, Sign, unexplained

_POOR, _SURE = 0.99, 1e-12  # V/ρ at the first start and at the last.
_LEAST_VARIANCE = 1e-60


class Inference:
    """βf = α H(y | ω) + I(q̂) − V q̂/2, the entropy of the labels: a minimum in V.

    V = ρ − q is the variance that is left of the teacher's field, and ω the part that is known.
    I is the mutual information of a weight w and √q̂ w + z.
    """

    def __init__(self, terms: Terms) -> None:
        weights, examples, domains = terms
        self._weights, self._examples, self._prior = weights, examples, weights.teacher
        self._teacher = teacher = examples.teacher
        unused = ["teacher_density", "gain", self._prior.strength]
        parameters = {"alpha": Parameter(0), **weights.parameters, **teacher.parameters}
        self._defaults = {**weights.defaults, **teacher.defaults}
        if isinstance(teacher, Activation):  # Exact real labels would have an entropy of −∞.
            parameters["noise"] = Parameter(0, exclude="lower")
            del self._defaults["noise"]
        self._parameters = {k: v for k, v in parameters.items() if k not in unused} | {**domains}

    def model(self) -> Model:
        """The model, with its outputs, its starts and its perfect state."""
        clean: dict[str, float] = {x: 0.0 for x in ("noise", "flip") if x in self._parameters}
        observables = {
            "q": lambda known: self._weights.power(known) - known["variance"],
            "mse": self._mse,
            "gen_error": lambda known: self._error({**known, **clean}),
            **({"gen_error_noisy": self._error} if clean else {}),
            "replicon": self._replicon,
        }
        if not isinstance(self._teacher, Sign) and not self._has_real_labels:
            # The best prediction would then have kinks at places that are not known.
            observables = {k: f for k, f in observables.items() if "gen_error" not in k}
        names = ["variance", "q_hat", *self._parameters]
        perfect = self._perfect_states(clean, observables)
        guarded = isinstance(self._teacher, Sign)
        return Model(
            formula_of(names, self._beta_f, self._defaults),
            {"variance": Order(0, None, "min"), "q_hat": Order(0, None, "conjugate")},
            parameters=self._parameters,
            observables={k: formula_of(names, f, self._defaults) for k, f in observables.items()},
            boundary_states=perfect,
            starts=[{"variance": self._start(x, perfect)} for x in self._unknown_shares()],
            valid=formula_of(names, self._is_uncertain, self._defaults) if guarded else None,
        )

    @property
    def _has_real_labels(self) -> bool:
        return isinstance(self._teacher, Activation) and not self._teacher.binary

    def _is_uncertain(self, known: Known) -> Array:
        """A search could approach V = 0 for ever. The state there is declared, if it exists."""
        share = self._share(known)
        power, explained = self._fields(known, share).power, self._known_share(known, share)
        return unexplained(known, power, explained) >= _LEAST_VARIANCE * power * explained.value

    def _unknown_shares(self) -> list[float]:
        """V/ρ at the starts. Each further value of a weight may bring a further state."""
        prior, teacher = self._prior, self._teacher
        invertible = isinstance(teacher, Activation) and teacher.likelihood.invertible
        folded = not (invertible or isinstance(teacher, Sign))  # Distant fields may share a label.
        if isinstance(prior, Gaussian) and not folded:
            return [0.7]
        several = isinstance(prior, Written | UserPrior)
        several |= prior.values is not None and len(prior.values) > 2
        return [_POOR, *([0.05, 1e-3] if several or folded else []), _SURE]

    def _start(self, share: float, perfect: list[BoundaryState]) -> Formula:
        def variance(known: Known) -> Array:
            needless = share == _SURE and bool(perfect) and evaluate(perfect[0].exists, known)
            return jnp.where(needless, _POOR, share) * self._weights.power(known)

        return self._of(variance)

    def _of(self, function: Any) -> Any:
        return formula_of(self._parameters, function, self._defaults)

    def _beta_f(self, known: Known) -> Array:
        signal = known["q_hat"]
        learnt = over_inputs(known, lambda scale: self._prior.information(known, scale * signal))
        surprisal = self._surprisal(known, self._share(known))
        return known["alpha"] * surprisal + learnt - known["variance"] * signal / 2

    def _share(self, known: Known) -> Overlap:
        """q/ρ"""
        unsure = known["variance"] / self._weights.power(known)
        return Overlap(jnp.maximum(1 - unsure, 1e-100), unsure)

    def _fields(self, known: Known, share: Overlap) -> Fields:
        """A second sample of the posterior stands to the teacher as the teacher does to it."""
        power = self._weights.power(known)
        return self._examples.fields(known, Geometry(share, share, power, power))

    def _known_share(self, known: Known, share: Overlap) -> Overlap:
        """The share of the variance of the teacher's field that the posterior mean explains."""
        if isinstance(self._teacher, Random):
            return Overlap(jnp.full((), 1e-100), jnp.ones(()))
        net, larger = self._examples.architecture, isinstance(self._teacher, Larger)
        return net.teacher(share, **{x: known[x] ** 2 if larger else 1.0 for x in net.noise})

    def _surprisal(self, known: Known, share: Overlap, curvature: bool = False) -> Array:
        power = self._fields(known, share).power
        return self._teacher.surprisal(known, power, self._known_share(known, share), curvature)

    def _error(self, known: Known, share: Overlap | None = None) -> Array:
        """Of the best prediction."""
        share = share or self._share(known)
        explained, fields = self._known_share(known, share), self._fields(known, share)
        if isinstance(self._teacher, Activation):
            return self._teacher.best_error(known, fields.power, explained)
        root = jnp.sqrt(explained.value)
        cosine = Overlap(root, explained.complement / (1 + root))
        return self._teacher.mistakes(known, fields._replace(teacher=cosine))

    def _mse(self, known: Known) -> Array:
        if "input_variance" not in known:
            return known["variance"]
        error = derivative(lambda signal: 2 * self._prior.information(known, signal))
        return over_inputs(known, lambda scale: error(scale * known["q_hat"]))

    def _replicon(self, known: Known) -> Array:
        share, signal, prior = self._share(known), known["q_hat"], self._prior
        power = self._weights.power(known)

        def block(scale: Array) -> Array:
            squared = prior.posterior(known, scale * signal).squared_curvature()
            return scale**2 * prior.observed(known, scale * signal, squared)

        examples = known["alpha"] * self._surprisal(known, share, curvature=True)
        first, second = slopes(lambda q: self._known_share(known, q), share, power)
        scale = self._fields(known, share).power
        of_map = signal * second / jnp.where(first == 0, 1, first)
        return 1 - ((scale * first) ** 2 * examples + of_map) * over_inputs(known, block)

    def _perfect_states(
        self, clean: Mapping[str, float], observables: Mapping[str, Any]
    ) -> list[BoundaryState]:
        """Discrete weights are known for certain, once sharp labels have told all their entropy."""
        prior, teacher, net = self._prior, self._teacher, self._examples.architecture
        sharp = net is not PERCEPTRON or isinstance(teacher, Sign)
        if not isinstance(prior, Finite) or isinstance(teacher, Random) or not sharp:
            return []
        shares = prior.measure / prior.measure.sum()
        same = Overlap(jnp.ones(()), jnp.full((), 1e-200))

        def exact(value: Array) -> Array:
            return jnp.where(jnp.abs(value) < 1e-40, 0, value)

        def beta_f(known: Known) -> Array:
            flip = known.get("flip", 0.0)
            surprisal = entr(flip) + entr(1 - flip)
            if net is not PERCEPTRON:  # Its output unit may be noisy, and the cusp remains.
                noisy = (known.get("noise", 0) > 0) | (known.get("gamma", 1) < 1)
                agreement = Overlap(jnp.where(noisy, 1.0, 0.5), jnp.where(noisy, 1e-200, 0.5))
                surprisal = jnp.where(noisy, self._surprisal(known, agreement), surprisal)
            return known["alpha"] * surprisal - shares @ np.log(shares)

        def exists(known: Known) -> Array:
            if isinstance(teacher, Larger):
                return (known[net.perfect_if] == 1) & (known["gamma"] > 0)
            informative = known.get("flip", 0) < 0.5
            return ((known["noise"] == 0) | (net is not PERCEPTRON)) & informative

        values = {"variance": 0, "mse": 0, "q_hat": jnp.inf, "replicon": jnp.nan}
        values["gen_error"] = self._of(lambda known: exact(self._error({**known, **clean}, same)))
        values["gen_error_noisy"] = self._of(lambda known: exact(self._error(known, same)))
        values = {k: v for k, v in values.items() if k in ("variance", "q_hat", *observables)}
        return [BoundaryState(self._of(beta_f), values, exists=self._of(exists))]
