"""Potentials for which an inner integral or a minimum is known."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.special import H, density, log2cosh, log_floored_H, log_H, softplus
from jaxrs.parts._potential import USUAL_WIDTH, Potential, Weight

Number = Array | float


class Quadratic(Potential):
    """floor + curvature · (x − center)²/2"""

    def __init__(self, curvature: Number, center: Number = 0.0, floor: Number = 0.0) -> None:
        super().__init__(lambda x: floor + curvature * (x - center) ** 2 / 2, None, jnp.inf)
        self.coefficients = curvature, center, floor

    def mean(self, center: Array, spread: Array, weight: Weight | None = None) -> Array:
        if weight:
            return super().mean(center, spread, weight)
        return self.value(center) + self.coefficients[0] * spread**2 / 2

    def smoothed(self, variance: Array, beta: Array) -> Potential:
        curvature, center, floor = self.coefficients
        stiffening = beta * curvature * variance
        floor = beta * floor + jnp.log1p(stiffening) / 2
        return Quadratic(beta * curvature / (1 + stiffening), center, floor)

    def clustered(self, gap: Array, m: Array, read: Potential | None = None) -> Potential:
        curvature, center, floor = self.coefficients
        stiffening = m * curvature * gap
        floor += jnp.log1p(stiffening) / (2 * m)
        return read or Quadratic(curvature / (1 + stiffening), center, floor)  # `read` is constant.

    def envelope(self, response: Array) -> Potential:
        curvature, center, floor = self.coefficients
        return Quadratic(curvature / (1 + response * curvature), center, floor)

    def squared_curvature(self) -> Potential:
        return Quadratic(0.0, floor=self.coefficients[0] ** 2)


class Wedge(Potential):
    """Two lines that meet at (corner, 0), with the slopes −falling and rising."""

    def __init__(self, corner: float, falling: Number, rising: Number) -> None:
        def value(x: Array) -> Array:
            return jnp.where(x < corner, -falling, rising) * (x - corner)

        super().__init__(value, jnp.full(1, corner), None)
        self.coefficients = corner, falling, rising

    def smoothed(self, variance: Array, beta: Array) -> Potential:
        corner, falling, rising = self.coefficients

        def side(distance: Array, slope: Number) -> Array:
            pull = beta * slope * jnp.sqrt(variance)
            return pull * (pull / 2 - distance) + log_H(pull - distance)

        def value(x: Array) -> Array:
            distance = (x - corner) / jnp.sqrt(variance)
            return -log_sum(side(distance, rising), side(-distance, falling))

        return self._shifted(value, beta * variance, variance)

    def envelope(self, response: Array) -> Potential:
        corner, falling, rising = self.coefficients

        def value(x: Array) -> Array:
            slope = jnp.clip((x - corner) / response, -falling, rising)
            return slope * (x - corner - response * slope / 2)

        return Potential(value, corner + response * jnp.array([-falling, rising]), None)


class Threshold(Potential):
    """height · (|x| − threshold)^power beyond the threshold, and 0 within. The power is 2 or 0."""

    def __init__(self, threshold: Array, height: Array, power: int = 2) -> None:
        def value(x: Array) -> Array:
            return jnp.where(abs(x) > threshold, height * (abs(x) - threshold) ** power, 0)

        super().__init__(value, jnp.stack([-threshold, threshold]), None)
        self.coefficients = threshold, height, power

    def mean(self, center: Array, spread: Array, weight: Weight | None = None) -> Array:
        threshold, height, power = self.coefficients
        excess = jnp.stack([center, -center]) - threshold
        beyond = H(-excess / spread)
        if power:
            beyond = (excess**2 + spread**2) * beyond + excess * spread * density(excess / spread)
        return height * beyond.sum()

    def squared_curvature(self) -> Potential:
        threshold, height, _ = self.coefficients
        return Threshold(threshold, 4 * height**2, power=0)


class Step(Potential):
    """1 below the margin and 0 above it. A margin of None is 0, and allows a cheaper rule."""

    def __init__(self, margin: Array | None) -> None:
        self.margin, edge = margin, 0.0 if margin is None else margin
        super().__init__(lambda x: jnp.where(x < edge, 1.0, 0.0), jnp.full(1, edge), None)

    def smoothed(self, variance: Array, beta: Array) -> Potential:
        edge = 0.0 if self.margin is None else self.margin

        def value(x: Array) -> Array:
            return -log_floored_H((edge - x) / jnp.sqrt(variance), beta)

        if self.margin is None:
            return Potential(value, None, self._widened(variance))
        # In the cold a second turn lies where the tail H sinks below the floor e^−β.
        knee = edge - jnp.sqrt(2 * beta * variance)
        return Potential(value, lax.stop_gradient(jnp.stack([knee, edge])), self._widened(variance))


class Mixture(Potential):
    """−ln Σ e^(−Uₖ), with Uₖ = floorₖ − slopeₖ x − curvatureₖ x²/2: a prior in a field x."""

    def __init__(self, floor: Array, slope: Array, curvature: Array, turns: Array | None) -> None:
        self.coefficients = floor, slope, curvature
        turns = None if turns is None else lax.stop_gradient(turns)
        super().__init__(lambda x: -functools.reduce(log_sum, self._logs(x)), turns, USUAL_WIDTH)

    def _logs(self, x: Array) -> Array:
        floor, slope, curvature = self.coefficients
        return x * (slope + curvature * x / 2) - floor

    def _tilted(
        self, x: Array, variance: Array, beta: Array, read: Potential | None
    ) -> tuple[Array, Array]:
        """With Z = Σ Zₖ, Zᵐ = Σ Zₖᵐ (Zₖ/Z)^(1−m). Each Zₖᵐ tilts the Gaussian into another, which
        leaves a bounded integrand however far apart their peaks are."""
        _, slope, curvature = self.coefficients
        pull, narrowing = beta * (slope + curvature * x), 1 - beta * curvature * variance
        spreads = jnp.sqrt(variance / narrowing)
        logs = beta * self._logs(x) + (pull * spreads) ** 2 / 2 - jnp.log(narrowing) / 2

        def part(own: Array, center: Array, spread: Array) -> Array:
            def terms(x: Array) -> Array:
                share = jnp.exp((1 - beta) * (own @ self._logs(x) + self.value(x)))
                return jnp.stack([share, share * read.value(x)]) if read else share[None]

            return Potential(terms, self.turns, self.width).mean(center, spread)

        parts = jax.vmap(part)(jnp.eye(len(logs)), x + pull * spreads**2, spreads)
        top = lax.stop_gradient(logs.max())
        totals = (jnp.exp(logs - top)[:, None] * parts).sum(axis=0)
        return -top - jnp.log(totals[0]), totals[-1] / totals[0]


class Spin(Mixture):
    """−ln 2cosh x"""

    def __init__(self) -> None:
        self.coefficients = jnp.zeros(2), jnp.array([-1.0, 1.0]), jnp.zeros(2)
        Potential.__init__(self, lambda x: -log2cosh(x), width=USUAL_WIDTH)


LOG_2PI = math.log(2 * math.pi)


def log_sum(first: Array, second: Array) -> Array:
    """ln(e^first + e^second), with derivatives that keep their digits."""
    ahead = first > second
    gap = jnp.where(ahead, second - first, first - second)
    return jnp.where(ahead, first, second) + softplus(gap)
