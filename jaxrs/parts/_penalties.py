"""Priors that are a term of the energy, such as a weight decay."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.gaussian import line_integral
from jaxrs._numerics.pieces import with_origin
from jaxrs._problem.declarations import Parameter
from jaxrs.parts._closed_forms import LOG_2PI, Quadratic, Threshold, Wedge
from jaxrs.parts._functions import Shape, UserFunction
from jaxrs.parts._potential import Potential
from jaxrs.parts._priors import Component, Measure, gaussian_site
from jaxrs.parts._protocols import Known


class Penalty(Measure):
    """A term r(w) of the energy. A teacher's weights have the density e^(−r), normalised."""

    convex = True

    def energy(self, known: Known) -> Potential:
        """r"""
        raise NotImplementedError

    def log_mass(self, known: Known, beta: Array) -> Array:
        """ln ∫dw e^(−βr), where that is known and so can be divided out."""
        return jnp.zeros(())

    def site(self, known: Known, precision: Array) -> Potential:
        return _in_a_field(self.energy(known), precision, 1 / known["temperature"])

    def ground(self, known: Known, precision: Array) -> Potential:
        """The least of r(w) − B w + precision · w²/2."""
        return _completed(self.energy(known).envelope(1 / precision), precision, 0.0)

    def posterior(self, known: Known, precision: Array) -> Potential:
        energy = self._drawn(known)
        mass = _weighted(energy, lambda w: 1.0)
        return _in_a_field(energy, precision, jnp.ones(()), jnp.log(mass))

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        mass, total = _weighted(self._drawn(known), lambda w: jnp.stack([1, f(w, 0.0)]))
        return total / mass

    def _drawn(self, known: Known) -> Potential:
        return self.energy(known)


class Gaussian(Penalty):
    """r = weight_decay · w²/2. A teacher's weights are standard normal."""

    strength, parameters = "weight_decay", {"weight_decay": Parameter(0)}

    def log_mass(self, known: Known, beta: Array) -> Array:
        return (LOG_2PI - jnp.log(beta * known["weight_decay"])) / 2

    def site(self, known: Known, precision: Array) -> Potential:
        return gaussian_site(precision + known["weight_decay"] / known["temperature"], -LOG_2PI / 2)

    def ground(self, known: Known, precision: Array) -> Potential:
        return Quadratic(-1 / (precision + known["weight_decay"]))

    def posterior(self, known: Known, precision: Array) -> Potential:
        return gaussian_site(precision + 1, 0.0)

    def mean(self, known: Known, f: Component, folded: bool = False) -> Array:
        return jnp.asarray(f(0.0, 1.0))

    def information(self, known: Known, signal: Array) -> Array:
        return jnp.log1p(signal) / 2


class L1(Penalty):
    """r = l1_penalty · |w|. A teacher's weights have Laplace's distribution, with variance 1."""

    strength, parameters = "l1_penalty", {"l1_penalty": Parameter(0)}
    smooth = False

    def energy(self, known: Known) -> Potential:
        return Wedge(0.0, known["l1_penalty"], known["l1_penalty"])

    def log_mass(self, known: Known, beta: Array) -> Array:
        return jnp.log(2 / (beta * known["l1_penalty"]))

    def ground(self, known: Known, precision: Array) -> Potential:
        return Threshold(known["l1_penalty"], -0.5 / precision)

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


def _in_a_field(energy: Potential, precision: Array, beta: Array, floor: Any = 0.0) -> Potential:
    floor += (jnp.log(precision) - LOG_2PI) / 2
    return _completed(energy.smoothed(1 / precision, beta), precision, floor)


def _completed(about: Potential, precision: Array, floor: Array | float) -> Potential:
    """A function of the field B, from one of B/precision: the square is completed."""
    site = Potential(
        lambda field: floor + about.value(field / precision) - field**2 / (2 * precision),
        None if about.turns is None else about.turns * precision,
        None if about.width is None else about.width * lax.stop_gradient(precision),
    )
    site._is_an_integral = about._is_an_integral
    return site


def _weighted(energy: Potential, f: Callable[[Array], Any]) -> Array:
    """∫dw e^(−r) f(w). The rules disagree unless the tails have died out by |w| = 100."""
    unit = 3.0
    cuts = jnp.zeros(1) if energy.turns is None else with_origin(energy.turns / unit)
    return unit * line_integral(lambda x: jnp.exp(-energy.value(unit * x)) * f(unit * x), cuts)
