"""Priors: the measure or the penalty on one weight, of the student or of the teacher."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean, line_integral
from jaxrs._numerics.pieces import with_origin
from jaxrs._numerics.special import softplus
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import chosen
from jaxrs.models._network.closed_forms import LOG_2PI, Mixture, Quadratic, Spin, Threshold, Wedge
from jaxrs.models._network.parts import Known, Part, Shape, UserFunction
from jaxrs.models._network.potentials import Potential
from jaxrs.models._sporre import binary_prior

Component = Callable[[Any, Any], Array]
"""A function of the mean and the standard deviation of a Gaussian."""


_DENSITY = {"density": Parameter(0, 1, exclude="lower")}


class Prior(Part):
    """A prior. As a student's it is a `site`; as a teacher's, a mixture of Gaussians to `draw`.

    Attributes:
        norm: The square of a weight, on average, if the prior fixes it.
        even: Whether w and −w are alike.
        smooth: Whether its penalty, if it has one, is free of kinks.
        values: Those that a weight can take, if they are finitely many.
    """

    norm: float | None = None
    even = smooth = True
    values: np.ndarray | None = None

    def site(self, known: Known, stiffness: Array) -> Potential:
        """−ln ∫dP(w) e^(B w − stiffness · w²/2), as a function of the field B."""
        raise NotImplementedError

    def posterior(self, known: Known, stiffness: Array) -> Potential:
        """The same but for a constant, with the distribution that `draw` has."""
        return self.site(known, stiffness)

    def draw(self, known: Known, f: Component, folded: bool = False) -> Array:
        """The mean of f over the components. If `folded`, f does not mind their signs."""
        raise NotImplementedError

    def power(self, known: Known) -> Array:
        """The mean square of a drawn weight."""
        return self.draw(known, lambda mean, spread: mean**2 + spread**2)

    def observed(self, known: Known, signal: Array, site: Potential) -> Array:
        """The mean of a function of B = signal · w + √signal · z, for a standard normal z."""

        def given(mean: Array, spread: Array) -> Array:
            return site.mean(signal * mean, jnp.sqrt(signal + (signal * spread) ** 2))

        return self.draw(known, given, self.even)

    def information(self, known: Known, signal: Array) -> Array:
        """The mutual information of w and that B."""
        site = self.posterior(known, signal)
        return self.observed(known, signal, site) + signal * self.power(known) / 2


class Finite(Prior):
    """Some values, each with its share of the measure."""

    values: np.ndarray

    def __init__(self, values: np.ndarray, measure: np.ndarray) -> None:
        self.values, self.measure = np.sort(values), measure[np.argsort(values)]
        self.even = (self.values == -self.values[::-1]).all() and (
            self.measure == self.measure[::-1]
        ).all()
        self.norm = float(values[0] ** 2) if np.ptp(values**2) == 0 else None
        self.step = float(np.diff(self.values).min())
        self.binary = self.norm == 1 and (self.measure == 1).all()

    def site(self, known: Known, stiffness: Array) -> Potential:
        if self.binary:
            return Spin()
        floor = stiffness * self.values**2 / 2 - np.log(self.measure)
        turns = jnp.diff(floor) / np.diff(self.values)
        return Mixture(floor, jnp.asarray(self.values), jnp.zeros(len(floor)), turns)

    def draw(self, known: Known, f: Component, folded: bool = False) -> Array:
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
            return math.log(2) - binary_prior.doubt(signal, signal)
        shares = np.log(self.measure / self.measure.sum())

        def given(true: Array, _: float) -> Array:
            errors = self.values - true
            floor = signal * errors**2 / 2 - shares
            site = Mixture(floor, errors, 0 * errors, jnp.diff(floor) / np.diff(self.values))
            return site.mean(0.0, jnp.sqrt(signal))

        return self.draw(known, given, folded=True)


class GaussBernoulli(Prior):
    """A standard normal with probability `density`, and otherwise 0."""

    parameters = _DENSITY

    def site(self, known: Known, stiffness: Array) -> Potential:
        slab, spike = self._logs(known)
        floor = jnp.stack([-spike, jnp.log1p(stiffness) / 2 - slab])
        turn = jnp.sqrt(2 * (1 + stiffness) * jnp.maximum(floor[1] - floor[0], 0.5))
        curvature = jnp.stack([0, 1 / (1 + stiffness)])
        return Mixture(floor, jnp.zeros(2), curvature, jnp.stack([-turn, turn]))

    def draw(self, known: Known, f: Component, folded: bool = False) -> Array:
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


class Penalty(Prior):
    """A term r(w) of the energy. A teacher's weights have the density e^(−r), normalised.

    Attributes:
        strength: The parameter that multiplies it, if it has one.
    """

    strength: str | None = None
    convex = True

    def energy(self, known: Known) -> Potential:
        """r"""
        raise NotImplementedError

    def log_mass(self, known: Known, beta: Array) -> Array:
        """ln ∫dw e^(−βr), where that is known and so can be divided out."""
        return jnp.zeros(())

    def site(self, known: Known, stiffness: Array) -> Potential:
        return _in_a_field(self.energy(known), stiffness, 1 / known["temperature"])

    def ground(self, known: Known, stiffness: Array) -> Potential:
        """The least of r(w) − B w + stiffness · w²/2."""
        return _completed(self.energy(known).envelope(1 / stiffness), stiffness, 0.0)

    def posterior(self, known: Known, stiffness: Array) -> Potential:
        energy = self._drawn(known)
        mass = _weighted(energy, lambda w: 1.0)
        return _in_a_field(energy, stiffness, jnp.ones(()), jnp.log(mass))

    def draw(self, known: Known, f: Component, folded: bool = False) -> Array:
        mass, total = _weighted(self._drawn(known), lambda w: jnp.stack([1, f(w, 0.0)]))
        return total / mass

    def _drawn(self, known: Known) -> Potential:
        return self.energy(known)


class Gaussian(Penalty):
    """r = weight_decay · w²/2. A teacher's weights are standard normal."""

    strength, parameters = "weight_decay", {"weight_decay": Parameter(0)}

    def log_mass(self, known: Known, beta: Array) -> Array:
        return (LOG_2PI - jnp.log(beta * known["weight_decay"])) / 2

    def site(self, known: Known, stiffness: Array) -> Potential:
        return gaussian_site(stiffness + known["weight_decay"] / known["temperature"], -LOG_2PI / 2)

    def ground(self, known: Known, stiffness: Array) -> Potential:
        return Quadratic(-1 / (stiffness + known["weight_decay"]))

    def posterior(self, known: Known, stiffness: Array) -> Potential:
        return gaussian_site(stiffness + 1, 0.0)

    def draw(self, known: Known, f: Component, folded: bool = False) -> Array:
        return jnp.asarray(f(0.0, 1.0))

    def information(self, known: Known, signal: Array) -> Array:
        return jnp.log1p(signal) / 2


class Spherical(Prior):
    """Σ w² = N, with a measure of mass 1. The stiffness is the multiplier that enforces it."""

    norm = 1.0

    def site(self, known: Known, stiffness: Array) -> Potential:
        return gaussian_site(stiffness, 0.5)


class L1(Penalty):
    """r = l1_penalty · |w|. A teacher's weights have Laplace's distribution, with variance 1."""

    strength, parameters = "l1_penalty", {"l1_penalty": Parameter(0)}
    smooth = False

    def energy(self, known: Known) -> Potential:
        return Wedge(0.0, known["l1_penalty"], known["l1_penalty"])

    def log_mass(self, known: Known, beta: Array) -> Array:
        return jnp.log(2 / (beta * known["l1_penalty"]))

    def ground(self, known: Known, stiffness: Array) -> Potential:
        return Threshold(known["l1_penalty"], -0.5 / stiffness)

    def power(self, known: Known) -> Array:
        return jnp.ones(())

    def _drawn(self, known: Known) -> Potential:
        return Wedge(0.0, math.sqrt(2), math.sqrt(2))


class Written(Penalty):
    """A user's r."""

    even = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = r = UserFunction(function, "prior", "w")
        self.parameters, self.defaults = r.parameters, r.defaults
        self._shape = Shape([lambda w: r(r.trial, w)])
        self.convex, self.smooth = self._shape.convex, not self._shape.kinks

    def energy(self, known: Known) -> Potential:
        return self._shape.potential(lambda w: self._function(known, w))


def gaussian_site(precision: Array, floor: float) -> Potential:
    """The site of a Gaussian weight whose whole precision is given."""
    return Quadratic(-1 / precision, floor=floor + jnp.log(precision) / 2)


def _in_a_field(energy: Potential, stiffness: Array, beta: Array, floor: Any = 0.0) -> Potential:
    floor += (jnp.log(stiffness) - LOG_2PI) / 2
    return _completed(energy.smoothed(1 / stiffness, beta), stiffness, floor)


def _completed(about: Potential, stiffness: Array, floor: Array | float) -> Potential:
    """A function of the field B, from one of B/stiffness: the square is completed."""
    return Potential(
        lambda field: floor + about.value(field / stiffness) - field**2 / (2 * stiffness),
        None if about.turns is None else about.turns * stiffness,
        None if about.width is None else about.width * lax.stop_gradient(stiffness),
    )


def _weighted(energy: Potential, f: Callable[[Array], Any]) -> Array:
    """∫dw e^(−r) f(w). The rules disagree unless the tails have died out by |w| = 100."""
    unit = 3.0
    cuts = jnp.zeros(1) if energy.turns is None else with_origin(energy.turns / unit)
    return unit * line_integral(lambda x: jnp.exp(-energy.value(unit * x)) * f(unit * x), cuts)


_NAMED = {
    "binary": lambda: Finite(np.array([-1.0, 1.0]), np.ones(2)),
    "spherical": Spherical,
    "gaussian": Gaussian,
    "gauss_bernoulli": GaussBernoulli,
    "l1": L1,
}


def prior_of(given: Any, role: str) -> Prior:
    """The prior that a name, some values, their probabilities or a penalty stands for."""
    if callable(given):
        return Written(given)
    if not isinstance(given, Mapping | list | tuple | set | frozenset | np.ndarray | jax.Array):
        return chosen(role, given, _NAMED, ", some values, or a function of w")()
    try:
        values = np.array(list(given), float)
        measure = np.array(
            [*given.values()] if isinstance(given, Mapping) else values * 0 + 1, float
        )
    except (TypeError, ValueError):
        raise TypeError(f"the values of the {role} must be numbers, not {given!r}") from None
    if values.ndim != 1 or not np.isfinite(values).all() or len(set(values)) < max(len(values), 2):
        raise ValueError(f"the {role} needs two or more different finite values, not {given!r}")
    if isinstance(given, Mapping) and not ((measure > 0).all() and abs(measure.sum() - 1) < 1e-10):
        raise ValueError(
            f"the probabilities of the {role} must be positive and sum to 1: {given!r}"
        )
    return Finite(values, measure)
