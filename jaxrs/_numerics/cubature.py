"""The ladder of rules for three to six standard normal variables.

Each is a product of one-dimensional rules, with fewer nodes on an axis the more axes there are. It
is turned to a direction of its own, and moved slightly off the centre. Its nodes then fall densely
along any one direction. So a function of a few fields is integrated far better than by an aligned
product, and two rules do not agree by their symmetry, or by both missing a narrow ridge.

The first rule only locates a root. It is aligned and centred, which keeps a symmetric start so.
"""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics import rules
from jaxrs._numerics.rules import Rule

_SIDES = {
    3: (16, 25, 36, 49, 68, 96, 144),
    4: (8, 13, 18, 25, 32, 41, 54),
    5: (6, 9, 12, 15, 18, 22, 27),
    6: (4, 6, 8, 10, 12, 14, 16),
}
"""The nodes on each axis, by the dimension and the level. Each further level adds one."""

MOST_DIMENSIONS = max(_SIDES)
LAST_LEVEL = len(_SIDES[3]) - 1

_BLOCK = 128
_MOST_HERMITE = 31  # With more nodes the trapezoidal rule is better, as in one dimension.
_OFF_CENTRE = 0.05


def rule(level: Array, dimension: int) -> Rule:
    """That of a level. Its weights include the Gaussian."""
    tables = (jnp.asarray(table).at[level].get(mode="clip") for table in _tables(dimension))
    side, nodes, weights, rotation, shift = tables
    count = side**dimension

    def block(index: Array) -> tuple[Array, Array]:
        numbers = index * _BLOCK + jnp.arange(_BLOCK)
        digits = numbers[:, None] // side ** np.arange(dimension) % side
        z = nodes[digits] @ rotation + shift
        # The Gaussian about 0, over the one about the shift for which the rule was made.
        ratio = jnp.exp(shift @ shift / 2 - z @ shift)
        return z, jnp.where(numbers < count, weights[digits].prod(axis=1) * ratio, 0)

    return Rule(jnp.where(level == rules.IDLE, 0, -(-count // _BLOCK)), block)


@functools.cache
def _tables(dimension: int) -> tuple[np.ndarray, ...]:
    """For each level and then for its twin, which has one more node on each axis: that number, the
    nodes and their weights padded with zeros, the rotation and the shift."""
    listed = _SIDES[dimension]
    sides = np.append(listed, listed[-1] + np.arange(1, rules.TWIN - len(listed) + 1))
    sides = np.append(sides, sides + 1)
    lines = [np.pad(_line(side), [(0, 0), (0, sides.max() - side)]) for side in sides]
    # Any numbers with no pattern will do, if they are the same on every machine.
    scattered = np.sin(np.arange(1.0, len(sides) * dimension**2 + 1) ** 2)
    rotations = np.linalg.qr(scattered.reshape(-1, dimension, dimension))[0]
    shifts = _OFF_CENTRE * rotations[::-1, 0]
    rotations[0], shifts[0] = np.eye(dimension), 0
    return sides, *np.swapaxes(lines, 0, 1), rotations, shifts


def _line(side: int) -> np.ndarray:
    """The nodes and the weights on one axis. The trapezoidal rule reaches as far as balances the
    tail that it cuts off against the error of its spacing."""
    if side <= _MOST_HERMITE:
        nodes, weights = np.polynomial.hermite_e.hermegauss(side)
    else:
        nodes = min(np.sqrt(1.5 * side), 6.7 + side / 48) * np.linspace(-1, 1, side)
        weights = np.exp(-(nodes**2) / 2)
    return np.array([nodes, weights / weights.sum()])
