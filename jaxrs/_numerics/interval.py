"""Coordinates that map the whole line onto an interval: logit, logarithm or arcsinh."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.special import sigmoids

SMALLEST_GAP = 1e-100
"""How near a bound can be approached, where floating point allows it."""

_EPSILON = 2.0**-52
_FARTHEST = 200.0  # In the coordinate, on a side with no bound.


class Place(NamedTuple):
    """A value with its distances from the bounds, each to full relative precision."""

    value: Array
    above: Array  # value − lower
    below: Array  # upper − value


class Interval(NamedTuple):
    """An open interval. None stands for a side with no bound.

    `exact_upper` says that the distance from the upper bound is carried apart from the value, so
    that it may be smaller than the spacing of floats there. A `centred` interval holds 0, and its
    coordinate is 0 there, so that a value near 0 keeps its digits however far away the bounds are.
    """

    lower: Array | None
    upper: Array | None
    exact_upper: bool = False
    centred: bool = False
    unit: float = 1.0  # Of a value that has no two bounds.

    def place(self, coordinate: Array) -> Place:
        """The point with this coordinate."""
        far = jnp.full_like(coordinate, jnp.inf)
        if self.centred:
            return self._centred_place(coordinate)
        if self.lower is not None and self.upper is not None:
            width = jnp.where(self.upper > self.lower, self.upper - self.lower, jnp.nan)
            above, below = (width * share for share in sigmoids(coordinate))
            value = jnp.where(coordinate < 0, self.lower + above, self.upper - below)
            return Place(value, above, below)
        if self.lower is not None:
            above = self.unit * jnp.exp(coordinate)
            return Place(self.lower + above, above, far)
        if self.upper is not None:
            below = self.unit * jnp.exp(-coordinate)
            return Place(self.upper - below, far, below)
        return Place(self.unit * jnp.sinh(coordinate), far, far)

    def measure(self, value: Array, complement: Array | None = None) -> Place:
        """The distances of a value from the bounds. `complement` is 1 − value, if known better."""
        far = jnp.full_like(value, jnp.inf)
        above = far if self.lower is None else value - self.lower
        if self.upper is None:
            return Place(value, above, far)
        below = self.upper - value if complement is None else (self.upper - 1) + complement
        return Place(value, above, below)

    def coordinate(self, place: Place) -> Array:
        """The inverse of `place`."""
        if self.lower is None and self.upper is None:
            return jnp.arcsinh(place.value / self.unit)
        if self.centred:
            return _log_ratio(place.above, place.value, self.lower) - _log_ratio(
                place.below, place.value, self.upper
            )
        rise = math.log(self.unit) if self.lower is None else jnp.log(place.above)
        fall = math.log(self.unit) if self.upper is None else jnp.log(place.below)
        return jnp.asarray(rise - fall)

    def scale(self, value: Array, unit: Array | None = None) -> Array:
        """A change of the value that counts as large.

        That is the width or, with no width, the interval's unit or the value. A positive `unit`
        replaces both.
        """
        width = None if self.lower is None or self.upper is None else self.upper - self.lower
        usual = (
            jnp.maximum(jnp.abs(value), self.unit)
            if width is None
            else width + jnp.zeros_like(value)
        )
        if unit is None:
            return usual
        own = jnp.maximum(jnp.abs(value), unit)
        return jnp.where(unit > 0, own if width is None else jnp.minimum(own, width), usual)

    def slope(self, place: Place) -> Array:
        """d value / d coordinate."""
        if self.lower is None and self.upper is None:
            return jnp.sqrt(self.unit**2 + place.value**2)
        return 1 / (1 / place.above + 1 / place.below)

    def resolution(self, place: Place) -> Array:
        """The smallest change of the value that floating point can show."""
        size = jnp.abs(place.value)
        if not self.centred and self.lower is not None:  # It is found as a sum.
            size = jnp.maximum(size, jnp.minimum(place.above, place.below))
        elif not self.centred and self.upper is not None:
            size = jnp.maximum(size, place.below)
        return 2 * _EPSILON * (jnp.minimum(size, place.below) if self.exact_upper else size)

    def margins(self) -> tuple[Array, Array]:
        """The smallest distances from the lower and the upper bound that can be represented."""
        lower = 0.0 if self.lower is None else self.lower
        upper = 0.0 if self.upper is None or self.exact_upper else self.upper
        return (
            jnp.maximum(_EPSILON * jnp.abs(lower), SMALLEST_GAP),
            jnp.maximum(_EPSILON * jnp.abs(upper), SMALLEST_GAP),
        )

    def room(self, coordinate: Array, place: Place) -> tuple[Array, Array]:
        """How far the coordinate can fall and rise."""
        low, high = self.margins()
        return (
            _FARTHEST + coordinate if self.lower is None else jnp.log(place.above / low),
            _FARTHEST - coordinate if self.upper is None else jnp.log(place.below / high),
        )

    def _centred_place(self, coordinate: Array) -> Place:
        """The inverse of s = ln(1 − value/lower) − ln(1 − value/upper)."""
        a, b = (0.0 if bound is None else 1 / jnp.abs(bound) for bound in (self.lower, self.upper))
        growth, far = jnp.exp(coordinate), jnp.full_like(coordinate, jnp.inf)
        divisor = a + b * growth
        above = far if self.lower is None else growth / divisor * (1 + b / a)
        below = far if self.upper is None else (1 + a / b) / divisor
        value = jnp.expm1(coordinate) / divisor
        # Near a bound the value is rounded from its gap, so that it cannot fall outside.
        if self.lower is not None:
            value = jnp.where(above * a < 0.5, self.lower + above, value)
        if self.upper is not None:
            value = jnp.where(below * b < 0.5, self.upper - below, value)
        return Place(value, above, below)


def _log_ratio(gap: Array, value: Array, bound: Array | None) -> Array:
    """ln(gap/|bound|), which is ln(1 − value/bound), with all its digits at both ends."""
    if bound is None:
        return jnp.zeros_like(value)
    near = jnp.abs(value) < jnp.abs(bound) / 2
    return jnp.where(
        near, jnp.log1p(-jnp.where(near, value, 0) / bound), jnp.log(gap / jnp.abs(bound))
    )
