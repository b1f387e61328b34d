"""The ladder of quadrature rules for a standard normal variable.

A rule is named by its level, which may be a traced integer, and is read one block of nodes at a
time. So a single compiled loop serves every level, and memory does not grow with the rule.

The first two levels are Gauss–Hermite. Finer ones are trapezoidal, which needs far fewer nodes
once the integrand has a pole near the real axis. A rule that is told of a feature is trapezoidal
in s at every level, with z = center + width · sinh s. The rules for features that were found in the
integrand's program are in `fitted.py`.
"""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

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
"""Added to a level, this names a rule that is as fine, with its nodes moved by half a cell. The
leading errors of the two are opposite, so each checks the other, and their mean is far better."""

_REACH = np.interp(range(len(SIZES)), [0, 1, 2, 3, 10], [8.0, 9.0, 9.5, 10.0, 24.0])
"""Standard deviations that each level covers. Integrands that grow, such as e^(10 z), need many."""

_OFFSET = [0.5, 0.5, *(0.25 + 0.5 * (k * 0.618034 % 1) for k in range(2, len(SIZES)))]
"""Where a node sits in its cell. Symmetric rules would all agree on a step just off the centre."""

_PANELS = np.array(SIZES) // BLOCK + 1
_GRADING = 4 * 0.1 ** np.clip(np.arange(len(SIZES)) - 2, 0, 9)

_LEVELS = np.column_stack([SIZES, _REACH, _OFFSET, _PANELS, _REACH, _GRADING])
# No node may fall on a feature's very centre, where rounding would decide which side it is on.
# Panels have no cell to be moved by, so their twin has one more of them and reaches farther.
_LEVELS = np.vstack([_LEVELS, _LEVELS + np.array([0, 0, 0.4999, 1, 0.25, 0])])
_LEVELS[TWIN + 2 :, 2] %= 1
_HERMITE = [np.polynomial.hermite_e.hermegauss(size) for size in SIZES[:2]]
_HERMITE_NODES = np.concatenate([nodes for nodes, _ in _HERMITE]).reshape(-1, BLOCK)
_HERMITE_WEIGHTS = np.concatenate([w / w.sum() for _, w in _HERMITE]).reshape(-1, BLOCK)


class Rule(NamedTuple):
    """How many blocks a rule has, and the nodes and weights of each."""

    blocks: Array
    block: Callable[[Array], tuple[Any, Array]]


class Rung(NamedTuple):
    """The settings of one level. The last three are for a line that is cut into pieces."""

    blocks: Array
    size: Array
    reach: Array
    offset: Array
    panels: Array  # On each side of a cut.
    cut_reach: Array
    grading: Array  # The widest sinh map about a cut.


def rung(level: Array) -> Rung:
    """The settings of a level."""
    size, *others = _lookup(_LEVELS, level)
    return Rung(jnp.where(level == IDLE, 0, size / BLOCK).astype(int), size, *others)


def nodes(level: Any) -> Any:
    """The size of a level's rule, for a NumPy or a JAX array."""
    return level.__array_namespace__().asarray(SIZES)[level % TWIN]


def level_with(nodes: int) -> int:
    """The first level with at least this many nodes."""
    return bisect.bisect_left(SIZES, nodes)


def plain(level: Array) -> Rule:
    """The rule for no feature. Its weights include the Gaussian."""
    blocks, size, reach, offset, *_ = rung(level)
    spacing = 2 * reach / size

    def block(index: Array) -> tuple[Array, Array]:
        nodes = spacing * (offset + cells(index)) - reach
        hermite = level < len(_HERMITE)
        return (
            jnp.where(hermite, _lookup(_HERMITE_NODES, level + index), nodes),
            jnp.where(hermite, _lookup(_HERMITE_WEIGHTS, level + index), spacing * density(nodes)),
        )

    return Rule(blocks, block)


def around(level: Array, center: Array, width: Array) -> Rule:
    """The rule for a feature. Its nodes are distances from it; its weights lack the Gaussian.

    It covers both the bulk of the Gaussian and as much around the feature.
    """
    blocks, size, reach, offset, *_ = rung(level)
    half = jnp.clip(width, 1e-100, 2 * reach) / 2
    # e^s at the two ends. The arcsinh of x is a little below ln(2x + 1/(2x + 1/2)).
    ends = (reach + jnp.maximum(jnp.stack([center, -center]), 0)) / half
    below, above = jnp.log(ends + 1 / (ends + 0.5))
    spacing = (below + above) / size

    rising = exp(spacing * (offset + cells(jnp.zeros(())) - BLOCK / 2))
    falling = 1 / rising

    def block(index: Array) -> tuple[Array, Array]:
        middle = jnp.exp(spacing * BLOCK * (index + 0.5) - below)
        grow, shrink = rising * middle, falling * (1 / (middle + 1e-300))
        return half * (grow - shrink), half * spacing * (grow + shrink)

    return Rule(blocks, block)


def cells(index: Array) -> Array:
    """The numbers of the cells in a block."""
    return index.astype(float) * BLOCK + jnp.arange(BLOCK, dtype=float)


def _lookup(table: np.ndarray, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="clip", wrap_negative_indices=False)
