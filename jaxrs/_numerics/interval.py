"""Coordinates that map the whole line onto an interval: logit, logarithm or arcsinh."""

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
    that it may be smaller than the spacing of floats there.
    """

    lower: Array | None
    upper: Array | None
    exact_upper: bool = False

    def place(self, coordinate: Array) -> Place:
        """The point with this coordinate."""
        far = jnp.full_like(coordinate, jnp.inf)
        if self.lower is not None and self.upper is not None:
            width = jnp.where(self.upper > self.lower, self.upper - self.lower, jnp.nan)
            above, below = (width * share for share in sigmoids(coordinate))
            value = jnp.where(coordinate < 0, self.lower + above, self.upper - below)
            return Place(value, above, below)
        if self.lower is not None:
            return Place(self.lower + jnp.exp(coordinate), jnp.exp(coordinate), far)
        if self.upper is not None:
            return Place(self.upper - jnp.exp(-coordinate), far, jnp.exp(-coordinate))
        return Place(jnp.sinh(coordinate), far, far)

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
            return jnp.arcsinh(place.value)
        rise = 0.0 if self.lower is None else jnp.log(place.above)
        return jnp.asarray(rise - (0.0 if self.upper is None else jnp.log(place.below)))

    def scale(self, value: Array) -> Array:
        """A change of the value that counts as large."""
        if self.lower is not None and self.upper is not None:
            return jnp.broadcast_to(self.upper - self.lower, value.shape)
        return jnp.maximum(jnp.abs(value), 1)

    def slope(self, place: Place) -> Array:
        """d value / d coordinate."""
        if self.lower is None and self.upper is None:
            return jnp.sqrt(1 + place.value**2)
        return 1 / (1 / place.above + 1 / place.below)

    def resolution(self, place: Place) -> Array:
        """The smallest change of the value that floating point can show."""
        size = jnp.abs(place.value)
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
