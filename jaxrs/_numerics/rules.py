"""The ladder of quadrature rules for a standard normal variable.

A rule is named by its level, which may be a traced integer, and is read one block of nodes at a
time. So a single compiled loop serves every level, and memory does not grow with the rule.

The first two levels are Gauss–Hermite. Finer ones are trapezoidal, which needs far fewer nodes
once the integrand has a pole near the real axis. A rule that is told of a feature is trapezoidal
in s at every level, with z = center + width · sinh s.
"""

import bisect
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.exponential import exp
from jaxrs._numerics.special import density

BLOCK = 32
"""Nodes evaluated together."""

SIZES = (32, 64, 96, 160, *(2**k for k in range(8, 21)))
"""Nodes of each level."""

IDLE = -1
"""The level of a rule with no nodes, for the points of a batch that have no work to do."""

TWIN = len(SIZES)
"""The level of a rule like that of level 1, with its nodes moved by half a cell. The leading errors
of the two are opposite, so it checks that rule as a finer one would, but is no better itself."""

_REACH = np.interp(range(len(SIZES)), [0, 1, 2, 3, 10], [8.0, 9.0, 9.5, 10.0, 24.0])
"""Standard deviations that each level covers. Integrands that grow, such as e^(10 z), need many."""

_OFFSET = [0.5, 0.5, *(0.25 + 0.5 * (k * 0.618034 % 1) for k in range(2, len(SIZES)))]
"""Where a node sits in its cell. Symmetric rules would all agree on a step just off the centre."""

_LEVELS = np.column_stack([SIZES, 1 / np.array(SIZES), _REACH, _OFFSET])
# No node may fall on a feature's very centre, where rounding would decide which side it is on.
_LEVELS = np.vstack([_LEVELS, _LEVELS[1] + [0, 0, 0, 0.4999]])
_HERMITE = [np.polynomial.hermite_e.hermegauss(size) for size in SIZES[:2]]
_HERMITE_NODES = np.concatenate([nodes for nodes, _ in _HERMITE]).reshape(-1, BLOCK)
_HERMITE_WEIGHTS = np.concatenate([w / w.sum() for _, w in _HERMITE]).reshape(-1, BLOCK)


class Rule(NamedTuple):
    """How many blocks a rule has, and the nodes and weights of each."""

    blocks: Array
    block: Callable[[Array], tuple[Array, Array]]


def level_with(nodes: int) -> int:
    """The first level with at least this many nodes."""
    return bisect.bisect_left(SIZES, nodes)


def plain(level: Array) -> Rule:
    """The rule for no feature. Its weights include the Gaussian."""
    size, share, reach, offset = _lookup(_LEVELS, level)
    spacing = 2 * reach * share

    def block(index: Array) -> tuple[Array, Array]:
        nodes = spacing * (offset + _cells(index)) - reach
        hermite = level < len(_HERMITE)
        return (
            jnp.where(hermite, _lookup(_HERMITE_NODES, level + index), nodes),
            jnp.where(hermite, _lookup(_HERMITE_WEIGHTS, level + index), spacing * density(nodes)),
        )

    return Rule(_blocks(level, size), block)


def around(level: Array, center: Array, width: Array) -> Rule:
    """The rule for a feature. Its nodes are distances from it; its weights lack the Gaussian.

    It covers both the bulk of the Gaussian and as much around the feature.
    """
    size, share, reach, offset = _lookup(_LEVELS, level)
    half = jnp.clip(width, 1e-100, 2 * reach) / 2
    # e^s at the two ends. The arcsinh of x is a little below ln(2x + 1/(2x + 1/2)).
    ends = (reach + jnp.maximum(jnp.stack([center, -center]), 0)) / half
    below, above = jnp.log(ends + 1 / (ends + 0.5))
    spacing = (below + above) * share

    rising = exp(spacing * (offset + _cells(jnp.zeros(())) - BLOCK / 2))
    falling = 1 / rising

    def block(index: Array) -> tuple[Array, Array]:
        middle = jnp.exp(spacing * BLOCK * (index + 0.5) - below)
        grow, shrink = rising * middle, falling * (1 / (middle + 1e-300))
        return half * (grow - shrink), half * spacing * (grow + shrink)

    return Rule(_blocks(level, size), block)


def _blocks(level: Array, size: Array) -> Array:
    return jnp.where(level == IDLE, 0, size / BLOCK).astype(int)


def _cells(index: Array) -> Array:
    return index.astype(float) * BLOCK + jnp.arange(BLOCK, dtype=float)


def _lookup(table: np.ndarray, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)
