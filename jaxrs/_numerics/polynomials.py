"""Polynomials of degree 2 or less whose coefficients are arrays, and their roots."""

import dataclasses
import itertools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

NOWHERE = 1e6
"""Where a root that does not exist is put. No Gaussian reaches it."""

_NARROWEST = 1e-100


@dataclasses.dataclass(frozen=True, eq=False)
class Polynomial:
    """c₀ + c₁ z + c₂ z², elementwise. None stands for a coefficient that is always 0."""

    coefficients: tuple[Array | None, ...]

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    @property
    def shape(self) -> tuple[int, ...]:
        return jnp.broadcast_shapes(*(c.shape for c in self.coefficients if c is not None))

    def __getitem__(self, power: int) -> Array:
        coefficient = self.coefficients[power] if power <= self.degree else None
        return jnp.zeros(()) if coefficient is None else coefficient

    def mapped(self, function: Callable[[Array], Array]) -> "Polynomial":
        """Its image under a linear function."""
        return Polynomial(tuple(c if c is None else function(c) for c in self.coefficients))

    def plus(self, other: "Polynomial") -> "Polynomial":
        pairs = itertools.zip_longest(self.coefficients, other.coefficients)
        return Polynomial(tuple(b if a is None else a if b is None else a + b for a, b in pairs))

    def minus(self, other: "Polynomial") -> "Polynomial":
        return self.plus(other.mapped(jnp.negative))

    def times(self, other: "Polynomial") -> "Polynomial | None":
        """The product, or None if its degree is too high."""
        if self.degree + other.degree > 2:
            return None
        total = Polynomial((None,))
        for power, coefficient in enumerate(self.coefficients):
            if coefficient is not None:
                scaled = other.mapped(coefficient.__mul__).coefficients
                total = total.plus(Polynomial((None,) * power + scaled))
        return total

    def real_roots(self) -> list[tuple[Array, Array]]:
        """Each root, which can be differentiated, and the slope there."""
        c, b, a = self[0], self[1], self[2]
        if self.degree < 2:
            return [self._spread(_ratio(-c, b), lax.stop_gradient(b))] if self.degree else []
        discriminant = b * b - 4 * a * c
        real = discriminant > 0
        slope = jnp.sqrt(jnp.where(real, discriminant, 1))
        half = -(b + jnp.where(b < 0, -slope, slope)) / 2  # In this form neither root cancels.
        return [
            self._spread(jnp.where(real, root, NOWHERE), lax.stop_gradient(slope))
            for root in (_ratio(half, a), _ratio(c, half))
        ]

    def complex_roots(self, height: float) -> list[tuple[Array, Array]]:
        """The real part of each z at which it equals i · height, and the size of the imaginary."""
        c, b, a = lax.stop_gradient((self[0], self[1], self[2]))
        if self.degree < 2:
            return [self._feature(-c / b, height / jnp.abs(b))] if self.degree else []
        # The roots are vertex ± √(x + iy), whose larger part is found first.
        vertex = -b / (2 * a)
        x, y = vertex**2 - c / a, jnp.abs(height / a)
        larger = jnp.sqrt((jnp.sqrt(x * x + y * y) + jnp.abs(x)) / 2)
        smaller = y / (2 * larger)
        offset, width = jnp.where(x > 0, larger, smaller), jnp.where(x > 0, smaller, larger)
        return [self._feature(vertex + sign * offset, width) for sign in (-1, 1)]

    def peak(self, height: float) -> tuple[Array, Array]:
        """The vertex of a parabola, and the distance at which it has changed by height²/2."""
        b, a = lax.stop_gradient((self[1], self[2]))
        return self._feature(-b / (2 * a), height * lax.rsqrt(2 * jnp.abs(a)))

    def _feature(self, center: Array, width: Array) -> tuple[Array, Array]:
        exists = (jnp.abs(center) < NOWHERE) & (width < NOWHERE)
        width = jnp.maximum(width, _NARROWEST)
        return self._spread(jnp.where(exists, center, NOWHERE), jnp.where(exists, width, NOWHERE))

    def _spread(self, first: Array, second: Array) -> tuple[Array, Array]:
        return jnp.broadcast_to(first, self.shape), jnp.broadcast_to(second, self.shape)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """A quotient that is `NOWHERE`, and has no slope, if it would be farther away."""
    near = jnp.abs(numerator) < NOWHERE * jnp.abs(denominator)
    return jnp.where(near, numerator / jnp.where(near, denominator, 1), NOWHERE)
