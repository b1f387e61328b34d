"""Unbounded coordinates for the tuned parameters, so that no step can leave a domain.

Each bound of a domain is the limit of one coordinate going to ±∞.
"""

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logit

from jaxrs._compile.kernel import Kernel
from jaxrs._numerics.layout import Layout
from jaxrs._numerics.special import sigmoids
from jaxrs._problem.declarations import Parameter, in_domain

_INSIDE = 0.01  # How far a start that lies on a bound is moved off it.
_VALUES_AT_ONCE = 256
_LIMIT = 800.0  # A coordinate at which its exponential is exactly 0.
_FURTHER, _GROWN = 40.0, 1e6  # A parameter is infinite if it grows so much over such a distance.


class Limits(NamedTuple):
    """Some positions, with coordinates sent to ±∞."""

    params: dict[str, np.ndarray]  # Each is exactly on its bound, or is infinite.
    is_infinite: Any  # For each row, whether any is.
    positions: np.ndarray  # With only those limits taken at which every parameter is finite.


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """Logs, logits or arcsinh for numbers; a broken stick for fractions; LDLᵀ for matrices."""

    domains: tuple[tuple[str, Parameter, tuple[int, ...]], ...]  # Name, domain and shape.
    fences: tuple[tuple[str, Parameter], ...]  # Bounds that are too far off to measure from.

    @property
    def layout(self) -> Layout:
        shapes = {name: _coordinate_shape(domain, shape) for name, domain, shape in self.domains}
        return Layout(shapes, shapes)

    def values(self, position: Array) -> dict[str, Array]:
        """The parameters at one position."""
        parts = self.layout.unpack(position)
        return {name: _value(domain, shape, parts[name]) for name, domain, shape in self.domains}

    def table(self, positions: np.ndarray) -> dict[str, np.ndarray]:
        """The parameters at each of some positions."""
        size = 1 if len(positions) == 1 else _VALUES_AT_ONCE
        blocks = np.resize(positions, (-(-len(positions) // size), size, positions.shape[1]))
        parts = [_kernel(self)(block) for block in blocks]
        return {x: np.concatenate([part[x] for part in parts])[: len(positions)] for x in parts[0]}

    def allows(self, position: Array) -> Array:
        """Whether a position is within the fences."""
        values = self.values(position)
        return jnp.array([in_domain(x, values[name]).all() for name, x in self.fences], bool).all()

    def positions(self, values: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        """A row for each of `count` points. A value may hold for all of them."""
        rows = [
            _position(domain, np.broadcast_to(values[name], (count, *shape))).reshape(count, -1)
            for name, domain, shape in self.domains
        ]
        return np.hstack(rows)

    def limits(self, positions: np.ndarray, sides: np.ndarray) -> Limits:
        """Send each coordinate to its limit on the side −1 or +1, and leave those with side 0.

        Whether that is a bound or infinity depends on the structure, so each is simply tried.
        """
        unbounded, (row, axis) = np.zeros(sides.shape, bool), np.nonzero(sides)
        if len(row):
            alone = sides[row] * (axis[:, None] == np.arange(sides.shape[1]))
            for grows in self._grow(positions[row] * (alone == 0), alone).values():
                unbounded[row, axis] |= grows.reshape(len(row), -1).any(axis=1)
        exact = np.where((sides != 0) & ~unbounded, _LIMIT * sides, positions)
        params = self.table(exact)
        for name, grows in self._grow(exact, sides * unbounded).items():
            params[name] = np.where(grows, np.copysign(np.inf, params[name]), params[name])
        return Limits(params, unbounded.any(axis=1), exact)

    def _grow(self, positions: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
        """Which elements of the parameters grow without limit along these directions."""
        near, far = self.table(positions), self.table(positions + _FURTHER * directions)
        return {x: np.abs(far[x]) > _GROWN * np.maximum(np.abs(near[x]), 1) for x in near}


@functools.lru_cache(maxsize=64)
def _kernel(coordinates: Coordinates) -> Kernel:
    return Kernel(jax.vmap(coordinates.values))


def _coordinate_shape(domain: Parameter, shape: tuple[int, ...]) -> tuple[int, ...]:
    if domain.structure == "simplex":
        return (shape[0] - 1,)
    return (shape[0] * (shape[0] + 1) // 2,) if domain.structure else shape


def _value(domain: Parameter, shape: tuple[int, ...], position: Array) -> Array:
    """One parameter. Each fraction takes a share of what the earlier ones left. A matrix is LDLᵀ,
    with ln D first and then the arcsinh of what lies below the unit diagonal of L."""
    if domain.structure == "simplex":
        taken, left = sigmoids(position)
        return jnp.append(taken, 1) * jnp.append(1, jnp.cumprod(left))
    if domain.structure == "semidefinite":
        size = shape[0]
        factor = jnp.eye(size).at[np.tril_indices(size, -1)].set(jnp.sinh(position[size:]))
        matrix = (factor * jnp.exp(position[:size])) @ factor.T
        return (matrix + matrix.T) / 2
    lower, upper = domain.lower, domain.upper
    if math.isfinite(lower) and math.isfinite(upper):
        above, below = ((upper - lower) * share for share in sigmoids(position))
        return jnp.where(position < 0, lower + above, upper - below)
    if math.isfinite(lower):
        return lower + jnp.exp(position)
    return upper - jnp.exp(-position) if math.isfinite(upper) else jnp.sinh(position)


def _position(domain: Parameter, values: np.ndarray) -> Any:
    """The inverse of `_value`, for a row of values. One on a bound is moved just inside."""
    if domain.structure == "simplex":
        shares = np.where(values > 0, values, _INSIDE)
        later = np.cumsum(shares[:, :0:-1], axis=1)[:, ::-1]
        return np.log(shares[:, :-1] / later)
    if domain.structure == "semidefinite":
        size, spectra = values.shape[-1], np.linalg.eigvalsh(values)
        least, most = spectra[:, 0], np.where(spectra[:, -1] > 0, spectra[:, -1], 1)
        lift = np.where(least > 1e-14 * most, 0, _INSIDE * most)
        factor = np.linalg.cholesky(values + lift[:, None, None] * np.eye(size))
        pivots = np.diagonal(factor, axis1=1, axis2=2)
        rows, columns = np.tril_indices(size, -1)
        below = (factor / pivots[:, None, :])[:, rows, columns]
        return np.hstack([2 * np.log(pivots), np.arcsinh(below)])
    lower, upper = domain.lower, domain.upper
    if math.isfinite(lower) and math.isfinite(upper):
        share = (values - lower) / (upper - lower)
        return logit(np.select([share <= 0, share >= 1], [_INSIDE, 1 - _INSIDE], share))
    if math.isfinite(lower):
        return np.log(np.where(values > lower, values - lower, _INSIDE))
    if math.isfinite(upper):
        return -np.log(np.where(values < upper, upper - values, _INSIDE))
    return np.arcsinh(values)
