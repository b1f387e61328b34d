"""Functions of a symmetric matrix, with derivatives that hold where its eigenvalues coincide.

Derivatives through an eigendecomposition divide by the differences of the eigenvalues. So they fail
at any symmetric state, where most eigenvalues are equal. None is taken that way here.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.scalar import at_least
from jaxrs._numerics.staging import once

_EPSILON = 2.0**-52
_NEGATIVE = -1e-12  # An eigenvalue below this share of the largest is not just rounding.
_LARGEST_UNROLLED = 6
_LARGEST_ROOT = 40  # Its derivative holds the fourth power of this many numbers.


def logdet(matrix: ArrayLike) -> Array:
    """ln det of a symmetric positive definite matrix, and NaN for any other.

    `jnp.linalg.slogdet` is finite beyond that domain too, where a free energy has false states.
    """
    matrix = _symmetric("logdet", matrix)
    if len(matrix) > _LARGEST_UNROLLED:
        return 2 * jnp.log(jnp.diag(jnp.linalg.cholesky(matrix))).sum()
    total = jnp.zeros(())
    while len(matrix):
        total, matrix = total + jnp.log(matrix[0, 0]), schur_complement(matrix)
    return total


def schur_complement(matrix: Array) -> Array:
    """What is left of a covariance once its first variable is known."""
    pivot, column = matrix[0, 0], matrix[1:, 0]
    rest = matrix[1:, 1:] - jnp.outer(column, column / jnp.where(pivot > 0, pivot, jnp.inf))
    return once(rest)


def sqrtm(matrix: ArrayLike) -> Array:
    """The symmetric square root of a positive semidefinite matrix, and NaN for any other.

    Its derivatives, of any order, are right at repeated eigenvalues. An eigenvalue of 0 counts as
    2e-16 of the largest, which is its rounding. The derivatives of a mean of f(√q z) in q then stay
    finite, and are right to about 1e-8. A matrix may have 40 rows at most.
    """
    matrix = _symmetric("sqrtm", matrix)
    if len(matrix) > _LARGEST_ROOT:
        raise ValueError(f"sqrtm takes at most {_LARGEST_ROOT} rows, not {len(matrix)}")
    if len(matrix) != 2:
        return _root(matrix)
    # By the theorem of Cayley and Hamilton, √A = (A + √det)/tr √A, and (tr √A)² = tr A + 2√det.
    trace, determinant = jnp.trace(matrix), matrix[0, 0] * matrix[1, 1] - matrix[0, 1] ** 2
    product = jnp.sqrt(at_least(determinant, _EPSILON * trace**2))
    total = jnp.sqrt(trace + 2 * product)
    sound = jnp.where((determinant >= _NEGATIVE * trace**2) & (trace >= 0), 1, jnp.nan)
    return sound * (matrix + product * jnp.eye(2)) / jnp.where(trace == 0, 1, total)


def _symmetric(who: str, given: ArrayLike) -> Array:
    require_float64()
    matrix = jnp.asarray(given, float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{who} takes one square matrix, not shape {matrix.shape}")
    return (matrix + matrix.T) / 2


def _spectrum(matrix: Array) -> tuple[Array, Array]:
    """The square roots of the eigenvalues, and the eigenvectors."""
    values, vectors = jnp.linalg.eigh(matrix)
    roots = jnp.sqrt(jnp.maximum(values, _EPSILON * values[-1]))
    return jnp.where(values[0] >= _NEGATIVE * values[-1], roots, jnp.nan), vectors


@jax.custom_jvp
def _root(matrix: Array) -> Array:
    roots, vectors = _spectrum(matrix)
    return (vectors * roots) @ vectors.T


@jax.custom_jvp
def _slopes(matrix: Array) -> Array:
    """dX/dA for X = √A, with four indices. It inverts Sylvester's equation X dX + dX X = dA."""
    roots, u = _spectrum(matrix)
    return jnp.einsum("ia,jb,ab,ka,lb->ijkl", u, u, 1 / (roots[:, None] + roots), u, u)


@_root.defjvp
def _root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return _root(*primals), jnp.tensordot(_slopes(*primals), tangents[0])


@_slopes.defjvp
def _slopes_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The derivative of an inverse M⁻¹ is −M⁻¹ dM M⁻¹, and here dM maps Y to dX Y + Y dX."""
    slopes = _slopes(*primals)
    change = jnp.tensordot(slopes, tangents[0])
    left, right = "ia,ajkl->ijkl", "aj,iakl->ijkl"
    moved = jnp.einsum(left, change, slopes) + jnp.einsum(right, change, slopes)
    return slopes, -jnp.tensordot(slopes, moved)
