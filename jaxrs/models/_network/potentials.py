"""The energy of one weight or one example, as a function of its field.

Every replica calculation does the same few things to such a function. `Potential` does them by
quadrature, and its subclasses by closed forms.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.gaussian import gaussian_mean, line_integral
from jaxrs._numerics.kinks import NOWHERE
from jaxrs._numerics.pieces import standardised, with_origin
from jaxrs._numerics.scalar import Function, derivative, root, valley
from jaxrs._numerics.special import H, density
from jaxrs._numerics.staging import constant

Weight = tuple[Function, Array]
"""A factor in a mean, as a function of the standard variable, and its steepness at 0."""


class Potential:
    """A function U of one number, with what a quadrature needs to know of it.

    Attributes:
        value: U.
        turns: Where it changes character. None stands for 0, and allows a cheaper rule.
        width: How wide a turn is. None if the turns are true kinks or steps.
    """

    def __init__(
        self, value: Function, turns: Array | None = None, width: Array | float | None = 1.5
    ) -> None:
        self.value, self.turns, self.width = value, turns, width

    def mean(self, center: Any, spread: Any, weight: Weight | None = None) -> Array:
        """∫Du weight(u) U(center + spread · u)"""

        def integrand(u: Array) -> Array:
            return (weight[0](u) if weight else 1) * self.value(center + spread * u)

        if self.turns is not None:
            cuts = self._cuts(center, spread)
            return gaussian_mean(integrand, center=with_origin(cuts) if weight else cuts, width=0)
        steepness = jnp.sqrt(self._rate(spread) ** 2 + ((weight[1] if weight else 0) / 1.7) ** 2)
        turn = 0.0 if weight else self._cuts(center, spread)[0]
        near = jnp.abs(turn) < 8  # Otherwise the bulk of the Gaussian is what matters.
        width = 1 / (jnp.where(near, steepness, 0) + 0.3)
        return gaussian_mean(integrand, center=jnp.where(near, turn, 0), width=width)

    def smoothed(self, variance: Array, beta: Array) -> "Potential":
        """−ln ∫Dz e^(−βU(x + √variance · z))"""
        return self._dragged(
            lambda x: self._tilt(x, variance, beta, None)[0], beta * variance, variance
        )

    def clustered(self, gap: Array, m: Array, read: "Potential | None" = None) -> "Potential":
        """−(1/m) ln ∫Dz e^(−mU(x + √gap · z)), or the mean of `read` under that weight."""

        def value(x: Array) -> Array:
            free, mean = self._tilt(x, gap, m, read)
            return mean if read else free / m

        return Potential(value, self.turns, self._widened(gap))

    def envelope(self, response: Array) -> "Potential":
        """The least of U(h) + (h − x)²/(2 response) over h. NaN where U is not convex."""
        slope = derivative(self.value)
        kinked = self.turns is not None and self.width is None
        edges = self._shadows(response) if kinked else None

        def value(x: Array) -> Array:
            far = jnp.clip(x - response * slope(x), -1e150, 1e150)
            low, high, flat = jnp.minimum(x, far), jnp.maximum(x, far), False
            if edges is not None:
                (left, right), (before, after) = self._sides(), edges
                low = jnp.maximum(low, jnp.where(x > after, right, -jnp.inf).max())
                high = jnp.minimum(high, jnp.where(x < before, left, jnp.inf).min())
                on_kink = (before <= x) & (x <= after)
                flat, kink = on_kink.any(), jnp.asarray(self.turns)[jnp.argmax(on_kink)]
                high = jnp.where(flat, low, high)
            h = root(lambda h: h - x + response * slope(h), low, high, jnp.clip(x, low, high))
            concave = constant(lambda: response * derivative(slope)(h) < -1e-9)
            h *= jnp.where(concave, jnp.nan, 1)
            pull = slope(h)  # Which is (x − h)/response, and keeps its digits as that vanishes.
            if edges is not None:
                h, pull = jnp.where(flat, kink, h), jnp.where(flat, (x - kink) / response, pull)
            return self.value(h) + response * pull**2 / 2

        if edges is not None:
            return Potential(value, edges.ravel(), None)
        return self._dragged(value, response, jnp.zeros(()))

    def bend(self) -> "Potential":
        """U″², which the replicon averages."""
        curvature = derivative(derivative(self.value))
        return Potential(lambda x: curvature(x) ** 2, self.turns, self.width)

    def _rate(self, spread: Any) -> Array:
        """How fast a smooth U turns, in standard units."""
        return spread / jnp.asarray(self.width)

    def _cuts(self, center: Any, spread: Any) -> Array:
        """The turns in standard units. A kink takes the nodes along when it moves."""
        turns = jnp.zeros(1) if self.turns is None else self.turns
        places = turns, center, spread
        return standardised(*(places if self.width is None else lax.stop_gradient(places)))

    def _tilt(
        self, x: Array, variance: Array, beta: Array, read: "Potential | None"
    ) -> tuple[Array, Array]:
        """−ln ∫Dz e^(−βU), and the mean of `read`. The nodes are laid about the peak."""
        spread = jnp.sqrt(variance)

        def energy(z: Array) -> Array:
            return beta * self.value(x + spread * z) + z * z / 2

        def peak() -> tuple[Array, Array, Array]:
            return valley(energy, jnp.sqrt(16 + 2.2 * jnp.maximum(energy(jnp.zeros(())), 0)))

        top, least, breadth = constant(peak)
        cuts = self._cuts(x + spread * top, spread)

        def terms(z: Array, exponent: Array | float = 0) -> tuple[Array, Array]:
            weight = jnp.exp(least - energy(top + z) + exponent)
            return weight, weight * (read.value(x + spread * (top + z)) if read else 0)

        if self.turns is not None:
            total, moment = line_integral(terms, with_origin(cuts))
            total, moment = total * density(jnp.zeros(())), moment * density(jnp.zeros(()))
        else:
            near = jnp.abs(cuts[0]) < jnp.minimum(30 * breadth, 9)
            width = jnp.minimum(3 * breadth, jnp.where(near, 1 / (self._rate(spread) + 0.3), 3))
            total, moment = gaussian_mean(
                lambda z: terms(z, z * z / 2), center=jnp.where(near, cuts[0], 0), width=width
            )
        return least - jnp.log(total), moment / total

    def _sides(self) -> Array:
        """Points to the left and to the right of each turn, beyond its width."""
        turns = jnp.asarray(self.turns)
        step = 1e-12 * (1 + jnp.abs(turns)) if self.width is None else 20 * self.width
        return jnp.stack([turns - step, turns + step])

    def _shadows(self, response: Array) -> Array:
        """The fields x from which a pull of this strength ends on either side of each turn."""
        slopes = jnp.vectorize(derivative(self.value))(self._sides())
        turns = jnp.asarray(self.turns)
        return turns + response * jnp.where(turns < NOWHERE, slopes, 0)

    def _dragged(self, value: Function, response: Array, variance: Array) -> "Potential":
        turns = None if self.turns is None else constant(lambda: self._shadows(response).ravel())
        return Potential(value, turns, self._widened(variance))

    def _widened(self, variance: Array) -> Array:
        own = 0.0 if self.width is None else self.width
        return jnp.sqrt(lax.stop_gradient(own**2 + 3 * variance))


def tail_weight(slope: Array, flip: Array | float) -> Weight:
    """The chance of the label +1 at the standard field u, flip + (1 − 2 flip) H(−slope · u)."""
    return lambda u: flip + (1 - 2 * flip) * H(-slope * u), lax.stop_gradient(slope)
