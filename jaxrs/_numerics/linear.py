"""Elimination for the small systems that Newton's method meets, cheap under `vmap`."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

_LARGEST_UNROLLED = 6
_VISIBLE = 1e-6
_NEGLIGIBLE = 1e-4


def solve(matrix: Array, right: Array) -> Array:
    """matrix⁻¹ right, for a matrix of right-hand sides. Rows may differ widely in scale."""
    size = len(matrix)
    scale = lax.stop_gradient(jnp.abs(matrix).sum(axis=1, keepdims=True))
    if size > _LARGEST_UNROLLED:
        return jnp.linalg.solve(matrix / scale, right / scale)
    if size == 2:  # Cramer's rule is stable at this size, and takes half the work.
        (a, b), (c, d) = matrix / scale
        top, bottom = right / scale
        return jnp.stack([d * top - b * bottom, a * bottom - c * top]) / (a * d - b * c)
    return _gauss_jordan(jnp.concatenate([matrix, right], axis=1) / scale)[0]


def determinant(matrix: Array) -> Array:
    """JAX's own calls LAPACK beyond three rows, which holds a batch to fewer cores."""
    if not 3 < len(matrix) <= _LARGEST_UNROLLED:
        return jnp.linalg.det(matrix)  # type: ignore[no-any-return]
    return _gauss_jordan(matrix)[1]


def _gauss_jordan(rows: Array) -> tuple[Array, Array]:
    """From the rows of [A | B] to A⁻¹B and det A, with partial pivoting.

    Each column of A is dropped once it has been cleared.
    """
    index, volume = np.arange(len(rows))[:, None], jnp.ones(())
    for k in range(len(rows)):
        chosen = k + jnp.argmax(jnp.abs(rows[k:, 0])) if k < len(rows) - 1 else k
        lead, rows = rows[chosen], jnp.where(index == chosen, rows[k], rows)
        volume = jnp.where(volume == 0, 0, volume * jnp.where(chosen == k, lead[0], -lead[0]))
        lead = lead[1:] / lead[0]
        rows = jnp.where(index == k, lead, rows[:, 1:] - rows[:, :1] * lead)
    return rows, volume


def product(left: Array, right: Array) -> Array:
    """left @ right, as arithmetic that XLA can fuse with its neighbours."""
    if len(right) > _LARGEST_UNROLLED:
        return left @ right
    terms = [jnp.tensordot(left[..., k], right[k], 0) for k in range(len(right))]
    return sum(terms[1:], terms[0])


def relax(matrix: Array, right: Array) -> Array:
    """Solve (matrix + μ) step = right, with a μ that leaves no eigenvalue negative: 0 if it can.

    Unlike `descend`, this does not depend on the order or the mixing of the variables.
    """
    size, shifts = len(matrix), np.append(0, 2.0 ** np.arange(-6, 12))
    # The coefficients of det(matrix + x), by the recursion of Faddeev and LeVerrier.
    power, coefficients = jnp.eye(size), [jnp.ones(())]
    for k in range(1, size + 1):
        power = product(matrix, power)
        coefficients.append(jnp.trace(power) / k)
        power = coefficients[-1] * jnp.eye(size) - power
    # If all of them are positive about x = μ, there is no root beyond it.
    degrees = range(size, -1, -1)
    taylor = [[math.comb(d, j) * shifts ** max(d - j, 0) for d in degrees] for j in range(size)]
    clear = ((np.array(taylor) * jnp.stack(coefficients)[:, None]).sum(axis=1) > 0).all(axis=0)
    shift = 1.5 * jnp.where(clear, shifts, shifts[-1]).min()
    return solve(matrix + shift * jnp.eye(size), right[:, None])[:, 0]


def pivots(matrix: Array, noise: Array) -> Array:
    """Those of an elimination in the given order.

    A pivot that is negligible beside its row, as a Lagrange multiplier's is, has no sign of its
    own. The later ones are found as if it were positive.
    """
    index = jnp.arange(len(matrix))

    def eliminate(k: int, rows: Array) -> Array:
        pivot = rows[k, k]
        negative = pivot < -jnp.maximum(noise, _NEGLIGIBLE * jnp.abs(rows[k]).sum())
        used = jnp.where(negative, pivot, jnp.maximum(jnp.abs(pivot), noise))
        lead = jnp.where((jnp.abs(pivot) <= noise) & (jnp.abs(rows[k]) <= noise), 0, rows[k] / used)
        return jnp.where(index[:, None] <= k, rows, rows - rows[:, k, None] * lead)

    if len(matrix) > _LARGEST_UNROLLED:
        return jnp.diag(lax.fori_loop(0, len(matrix) - 1, eliminate, matrix))
    for k in range(len(matrix) - 1):
        matrix = eliminate(k, matrix)
    return jnp.diag(matrix)


class Descent(NamedTuple):
    """A step, the pivots met on the way to it, and which of them were flat."""

    step: Array
    pivots: Array
    flat: Array


def descend(
    matrix: Array, right: Array, noise: ArrayLike, longest: ArrayLike, calm: bool = False
) -> Descent:
    """Solve matrix · step = right in the given order, with every pivot made positive.

    Where the pivots are positive already, this is Newton's step. Elsewhere each variable, with the
    earlier ones following it, moves with the sign of its right-hand side. No variable is sent
    farther than `longest` by its own equation, and one whose pivot and right-hand side are both
    within `noise` of zero stays put. `longest` is one number, or two rows: how far each variable
    may fall, and how far it may rise.

    With `calm`, a right-hand side within `noise` is ignored where the pivot is so small that it
    would cause a visible step. Along a curved valley of equal states, that step would lead out of
    the valley.
    """
    size = len(matrix)
    noise = jnp.broadcast_to(noise, size)
    fall, rise = jnp.broadcast_to(longest, (2, size))
    index = jnp.arange(size)

    def eliminate(k: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rows, pivots, flats = carry
        pivot, push = rows[k, k], rows[k, size]
        flat = (jnp.abs(pivot) <= noise[k]) & (jnp.abs(push) <= noise[k])
        limit = jnp.where(push < 0, fall[k], rise[k])
        used = jnp.maximum(jnp.maximum(jnp.abs(pivot), noise[k]), jnp.abs(push) / limit)
        if calm:
            idle = (jnp.abs(push) <= noise[k]) & (jnp.abs(pivot) * _VISIBLE <= noise[k])
            rows = jnp.where(idle & (index[:, None] == k) & (jnp.arange(size + 1) == size), 0, rows)
        lead = jnp.where(flat & (jnp.abs(rows[k]) <= noise[k]), 0, rows[k] / used)
        rows = jnp.where(index[:, None] == k, lead, rows - rows[:, k, None] * lead)
        return rows, jnp.where(index == k, pivot, pivots), jnp.where(index == k, flat, flats)

    carry = (jnp.column_stack([matrix, right]), jnp.zeros(size), jnp.zeros(size, bool))
    if size > _LARGEST_UNROLLED:
        carry = lax.fori_loop(0, size, eliminate, carry)
    else:
        for k in range(size):
            carry = eliminate(k, carry)
    return Descent(carry[0][:, size], *carry[1:])
