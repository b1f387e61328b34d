"""The ladder of quadrature rules for a standard normal variable.

A rule is named by its level, which may be a traced integer, and is read one block of nodes at a
time. So a single compiled loop serves every level, and memory does not grow with the rule.

The first two levels are Gauss–Hermite. Finer ones are trapezoidal, which needs far fewer nodes
once the integrand has a pole near the real axis. A rule that is told of a feature is trapezoidal
in s at every level, with z = center + width · sinh s.
"""

import bisect
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.special import density

BLOCK = 32
"""Nodes evaluated together."""

SIZES = (32, 64, 96, 160, *(2**k for k in range(8, 21)))
"""Nodes of each level."""

IDLE = -1
"""The level of a rule with no nodes, for the points of a batch that have no work to do."""

_REACH = np.interp(range(len(SIZES)), [0, 1, 2, 3, 10], [8.0, 9.0, 9.5, 10.0, 24.0])
"""Standard deviations that each level covers. Integrands that grow, such as e^(10 z), need many."""

_OFFSET = np.array([0.5, 0.5, *(0.25 + 0.5 * (k * 0.618034 % 1) for k in range(2, len(SIZES)))])
"""Where a node sits in its cell. Symmetric rules would all agree on a step just off the centre."""

_HERMITE = [np.polynomial.hermite_e.hermegauss(size) for size in SIZES[:2]]
_HERMITE_NODES = np.concatenate([nodes for nodes, _ in _HERMITE]).reshape(-1, BLOCK)
_HERMITE_WEIGHTS = np.concatenate([w / w.sum() for _, w in _HERMITE]).reshape(-1, BLOCK)


class Span(NamedTuple):
    """The interval start < s < start + length of a rule with a feature."""

    width: Array
    start: Array
    length: Array


def level_with(nodes: int) -> int:
    """The first level with at least this many nodes."""
    return bisect.bisect_left(SIZES, nodes)


def block_count(level: Array) -> Array:
    """How many blocks the rule of this level has."""
    return jnp.where(level == IDLE, 0, _lookup(SIZES, level) // BLOCK)


def plain_block(level: Array, block: Array) -> tuple[Array, Array]:
    """Nodes and weights, the Gaussian included, of one block of a rule with no feature."""
    reach = _lookup(_REACH, level)
    fraction, share = _cells(level, block)
    nodes = reach * (2 * fraction - 1)
    row = jnp.minimum(level + block, len(_HERMITE_NODES) - 1)
    hermite = level < len(_HERMITE)
    return (
        jnp.where(hermite, _lookup(_HERMITE_NODES, row), nodes),
        jnp.where(hermite, _lookup(_HERMITE_WEIGHTS, row), 2 * reach * share * density(nodes)),
    )


def span(level: Array, center: Array, width: Array) -> Span:
    """The interval in s that covers the bulk of the Gaussian and the feature."""
    reach = _lookup(_REACH, level)
    width = jnp.clip(width, 1e-100, 2 * reach)
    start = -jnp.arcsinh((reach + jnp.maximum(center, 0)) / width)
    stop = jnp.arcsinh((reach + jnp.maximum(-center, 0)) / width)
    return Span(width, start, stop - start)


def feature_block(level: Array, block: Array, interval: Span) -> tuple[Array, Array]:
    """Distances from the feature, and weights without the Gaussian, of one block."""
    fraction, share = _cells(level, block)
    grow = jnp.exp(interval.start + interval.length * fraction)
    shrink = 1 / grow
    half = interval.width / 2
    return half * (grow - shrink), half * interval.length * share * (grow + shrink)


def _cells(level: Array, block: Array) -> tuple[Array, Array]:
    """A block of equally spaced points of (0, 1), and their spacing."""
    share = _lookup(1 / np.array(SIZES), level)
    first = (block * BLOCK).astype(float) + _lookup(_OFFSET, level)
    return (first + jnp.arange(BLOCK, dtype=float)) * share, share


def _lookup(table: object, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)
