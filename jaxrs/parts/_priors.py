"""Priors that are a measure on one weight, of the student or of the teacher."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.scalar import derivative
from jaxrs._numerics.special import softplus
from jaxrs._problem.declarations import Parameter
from jaxrs.parts._closed_forms import Mixture, Quadratic, Spin
from jaxrs.parts._functions import trial_values
from jaxrs.parts._potential import Potential
from jaxrs.parts._protocols import Known, Part, Prior
from jaxrs.parts._replicas import binary_prior

Component = Callable[[Any, Any], Array]
"""A function of the mean and the standard deviation of a Gaussian."""


_DENSITY = {"density": Parameter(0, 1, exclude="lower")}


class Measure(Part):
    """A prior as the replica calculation uses it: for a student through `site`, and for a teacher
    through `mean`, as a mixture of Gaussians.

    Attributes:
        norm: The square of a weight, on average, if the prior fixes it.
        even: Whether w and −w are alike.
        smooth: Whether its penalty, if it has one, is free of kinks.
        is_discrete: Whether the values that a weight can take are isolated.
        values: Those values, if they are known.
        strength: The parameter that multiplies its penalty, if it has one.
    """

    norm: float | None = None
    even = smooth = True
    is_discrete = False
    values: np.ndarray | None = None
    strength: str | None = None

    def site(self, known: Known, precision: Array) -> Potential:
        """−ln ∫dP(w) e^(B w − precision · w²/2), as a function of the field B."""
        raise NotImplementedError

    def posterior(self, known: Known, precision: Array) -> Potential:
        """The same but for a constant, with the distribution that `mean` has."""
        return self.site(known, precision)

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        """The mean of f over the components. If `folded`, f does not mind their signs."""
        raise NotImplementedError

    def power(self, known: Known) -> Array:
        """The mean square of a drawn weight."""
        return self.mean(known, lambda mean, spread: mean**2 + spread**2)

    def observed(self, known: Known, signal: Array, site: Potential) -> Array:
        """The mean of a function of B = signal · w + √signal · z, for a standard normal z."""

        def given(mean: Array, spread: Array) -> Array:
            return site.mean(signal * mean, jnp.sqrt(signal + (signal * spread) ** 2))

        return self.mean(known, given, self.even)

    def information(self, known: Known, signal: Array) -> Array:
        """The mutual information of w and that B."""
        site = self.posterior(known, signal)
        return self.observed(known, signal, site) + signal * self.power(known) / 2


class Finite(Measure):
    """Some values, each with its share of the measure."""

    values: np.ndarray
    is_discrete = True

    def __init__(self, values: np.ndarray, measure: np.ndarray) -> None:
        self.values, self.measure = np.sort(values), measure[np.argsort(values)]
        self.even = (self.values == -self.values[::-1]).all() and (
            self.measure == self.measure[::-1]
        ).all()
        self.norm = float(values[0] ** 2) if np.ptp(values**2) == 0 else None
        self.step = float(np.diff(self.values).min())
        self.binary = self.norm == 1 and (self.measure == 1).all()

    def site(self, known: Known, precision: Array) -> Potential:
        if self.binary:
            return Spin()
        floor = precision * self.values**2 / 2 - np.log(self.measure)
        turns = jnp.diff(floor) / np.diff(self.values)
        return Mixture(floor, jnp.asarray(self.values), jnp.zeros(len(floor)), turns)

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        values, shares = self.values, self.measure / self.measure.sum()
        if folded and self.even:
            values, shares = values[values >= 0], (shares * (1 + (values > 0)))[values >= 0]
        if len(values) == 1:
            return f(float(values[0]), 0.0)
        return shares @ jax.vmap(lambda value: f(value, 0.0))(jnp.asarray(values))

    def power(self, known: Known) -> Array:
        return jnp.asarray(np.average(self.values**2, weights=self.measure))

    def information(self, known: Known, signal: Array) -> Array:
        """Measured from the true value, so that nothing cancels when the signal is strong."""
        if self.binary:
            return math.log(2) - binary_prior.excess(signal, signal)
        shares = np.log(self.measure / self.measure.sum())

        def given(true: Array, _: float) -> Array:
            errors = self.values - true
            floor = signal * errors**2 / 2 - shares
            site = Mixture(floor, errors, 0 * errors, jnp.diff(floor) / np.diff(self.values))
            return site.mean(0.0, jnp.sqrt(signal))

        return self.mean(known, given, folded=True)


class GaussBernoulli(Measure):
    """A standard normal with probability `density`, and otherwise 0."""

    parameters = _DENSITY

    def site(self, known: Known, precision: Array) -> Potential:
        slab, spike = self._logs(known)
        floor = jnp.stack([-spike, jnp.log1p(precision) / 2 - slab])
        turn = jnp.sqrt(2 * (1 + precision) * jnp.maximum(floor[1] - floor[0], 0.5))
        curvature = jnp.stack([0, 1 / (1 + precision)])
        return Mixture(floor, jnp.zeros(2), curvature, jnp.stack([-turn, turn]))

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        spike, slab = jax.vmap(lambda spread: f(0.0, spread))(jnp.array([0.0, 1.0]))
        return (1 - known["density"]) * spike + known["density"] * slab

    def information(self, known: Known, signal: Array) -> Array:
        """What is learnt of the sizes and of the support. The doubt that remains of the latter is
        one smooth mean over the observations of a zero weight, in the log odds L of the slab."""
        density, (slab, spike) = known["density"], self._logs(known)
        base, rise = slab - spike - jnp.log1p(signal) / 2, signal / (2 + 2 * signal)

        def doubt(z: Array) -> Array:
            odds = base + rise * z * z
            capped = jnp.minimum(odds, 36)  # Beyond this, e^L ln(1 + e^−L) is 1.
            return softplus(odds) + jnp.exp(capped) * softplus(-capped)

        support = -density * slab - jnp.exp(spike) * (spike + gaussian_mean(doubt, width=8.0))
        return density * jnp.log1p(signal) / 2 + support

    def _logs(self, known: Known) -> tuple[Array, Array]:
        density = known["density"]
        return jnp.log(density), jnp.log(1 - density + lax.stop_gradient(1e-30 * (density == 1)))


class UserPrior(Measure):
    """A user's `Prior`, once its two methods have been found to describe one distribution."""

    even = False

    def __init__(self, prior: Prior) -> None:
        self._prior, self.parameters, self.defaults = prior, prior.parameters, prior.defaults
        trial, fields = trial_values(prior), jnp.array([-0.7, 0.0, 1.3])

        def examined() -> tuple[Array, Array, Array]:
            def integral(field: Array) -> Array:
                return -jnp.log(prior.mean(trial, lambda w: jnp.exp(field * w - w * w / 2)))

            sharp = 1e6 / self.power(trial)
            seen = jnp.sqrt(self.power(trial)) * np.linspace(-3, 3.1, 200)
            variance = derivative(derivative(lambda field: -prior.site(trial, field, sharp)))
            sites = jax.vmap(self.site(trial, jnp.ones(())).value)(fields)
            return sites, jax.vmap(integral)(fields), jax.vmap(variance)(sharp * seen) * sharp

        with jax.ensure_compile_time_eval():
            sites, integrals, variances = map(np.asarray, jax.jit(examined)())
        if not np.allclose(sites, integrals, rtol=1e-6, atol=1e-6):
            raise ValueError(
                f"the methods of {type(prior).__name__} disagree. At a precision of 1 and the "
                f"fields {fields}, site gives {sites}, but −ln of the mean of "
                f"exp(field·w − precision·w²/2) is {integrals}: check its sign and its constant"
            )
        # A precise observation leaves the variance 1/precision, unless the values are isolated.
        self.is_discrete = bool((variances > 0.1).sum() < 3)

    def site(self, known: Known, precision: Array) -> Potential:
        return Potential(lambda field: self._prior.site(known, field, precision), turns=())

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        return jnp.asarray(self._prior.mean(known, lambda w: f(w, 0.0)))


class Spherical(Measure):
    """Σ w² = N, with a measure of mass 1. The precision is the multiplier that enforces it."""

    norm = 1.0

    def site(self, known: Known, precision: Array) -> Potential:
        return gaussian_site(precision, 0.5)


def gaussian_site(precision: Array, floor: float) -> Potential:
    """The site of a Gaussian weight whose whole precision is given."""
    return Quadratic(-1 / precision, floor=floor + jnp.log(precision) / 2)
