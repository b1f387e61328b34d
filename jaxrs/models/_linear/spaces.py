"""The algebra of covariances and penalties, whether they are diagonal or dense.

Every formula of the student is a trace of products of such operators. Dense ones are never
diagonalised under differentiation, so degenerate eigenvalues do no harm.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrs.parts import smooth_unless

_SERIES_BELOW, _SERIES_TERMS = 1e-3, 6


class Diagonal(NamedTuple):
    """Operators that are a number on each block of weights.

    Attributes:
        fractions: The share of the weights that each block has.
        teacher: The part of the teacher's squared length in each block.
    """

    fractions: Array
    teacher: Array

    @property
    def one(self) -> Array:
        return jnp.ones_like(self.fractions)

    def times(self, *factors: Array) -> Array:
        return math.prod(factors[1:], start=factors[0])

    def solve(self, matrix: Array, right: Array) -> Array:
        return right / matrix

    def trace(self, *factors: Array) -> Array:
        """Trace/N of a product."""
        return jnp.sum(self.fractions * self.times(*factors))

    def power(self, *factors: Array) -> Array:
        """W₀ᵀ A W₀/N for a product A."""
        return jnp.sum(self.teacher * self.times(*factors))

    def share(self, whole: Array, part: Array, rest: Array) -> Array:
        """whole⁻¹ part, where whole = part + rest. Its slope keeps its digits as it nears 1."""
        return jnp.where(part > rest, 1 - rest / whole, part / whole)

    def log_det(self, matrix: Array) -> Array:
        """tr ln A"""
        return self.trace(jnp.log(matrix))

    def growth(self, x: Array, matrix: Array) -> Array:
        """tr ln(1 + xA)/x, with its limit and its derivatives at x = 0."""
        small = x * matrix < _SERIES_BELOW
        near, far = jnp.where(small, x * matrix, 0), jnp.where(small, 1, x * matrix)
        return self.trace(matrix, jnp.where(small, _series(self, near), jnp.log1p(far) / far))

    def kernel(self, matrix: Array, within: Array) -> Array:
        """The projector onto what a matrix annihilates within the range of another projector."""
        return within * (matrix == 0)

    def singular(self, projector: Array, matrix: Array) -> Array:
        """The matrix, with no derivative in the range of the projector."""
        return smooth_unless(projector > 0, matrix * self.one)


class Dense(NamedTuple):
    """Operators that repeat one n × n matrix along the diagonal. The methods are as `Diagonal`'s.

    Attributes:
        teacher: The teacher's covariance.
    """

    teacher: Array

    @property
    def one(self) -> Array:
        return jnp.eye(len(self.teacher))

    def times(self, *factors: Array) -> Array:
        return functools.reduce(jnp.matmul, factors)

    def solve(self, matrix: Array, right: Array) -> Array:
        scale = lax.stop_gradient(jnp.abs(matrix).sum(axis=1, keepdims=True))
        return jnp.linalg.solve(matrix / scale, right / scale)

    def trace(self, *factors: Array) -> Array:
        rest = self.times(*factors[1:]) if factors[1:] else self.one
        return jnp.sum(factors[0].T * rest) / len(self.teacher)

    def power(self, *factors: Array) -> Array:
        return self.trace(self.teacher, *factors)

    def share(self, whole: Array, part: Array, rest: Array) -> Array:
        return self.solve(whole, part)

    def log_det(self, matrix: Array) -> Array:
        return jnp.linalg.slogdet(matrix)[1] / len(matrix)

    def growth(self, x: Array, matrix: Array) -> Array:
        small = x * jnp.trace(matrix) < _SERIES_BELOW  # The eigenvalues are not negative.
        near, far = jnp.where(small, x, 0), jnp.where(small, 1, x)
        series = self.trace(matrix, _series(self, near * matrix))
        return jnp.where(small, series, self.log_det(self.one + far * matrix) / far)

    def kernel(self, matrix: Array, within: Array) -> Array:
        """`within` must be diagonal."""
        matrix, mask = lax.stop_gradient(matrix), jnp.outer(jnp.diag(within), jnp.diag(within))
        values, vectors = spectrum(mask * matrix + jnp.abs(matrix).max() * (self.one - within))
        return mask * ((vectors * (values == 0)) @ vectors.T)

    def singular(self, projector: Array, matrix: Array) -> Array:
        return smooth_unless(jnp.trace(projector) > 0.5, matrix)


Space = Diagonal | Dense


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors, as constants. What rounding cannot tell from zero is zero."""
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(matrix))
    mixed = jnp.count_nonzero(matrix) > jnp.count_nonzero(jnp.diag(matrix))
    rounding = (2e-15 + 2e-17 * len(values)) * values[-1] * mixed
    return jnp.where(values > rounding, values, 0), vectors


def _series(space: Space, small: Array) -> Array:
    """ln(1 + A)/A"""
    times: Callable[..., Array] = space.times
    total = space.one / _SERIES_TERMS
    for k in range(_SERIES_TERMS - 1, 0, -1):
        total = space.one / k - times(small, total)
    return total
