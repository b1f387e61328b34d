"""The grid of fields on which Parisi's equation is solved, and its ladder of finer grids.

The range of the field's variance v is a row of intervals, each with its own time τ in [0, 1]. The
nodes lie at h = c + σ sinh s, for equally spaced s, where c and σ are the centre and the width of
the turn of the site's term φ. That is where φ″ is concentrated, such as |h| < 1.5 for ln cosh.
So the grid follows the turn as it moves and broadens, and the work grows only as the logarithm of
the ratio of the widths.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jaxrs._numerics import internals, rules
from jaxrs._numerics.gaussian import level_for
from jaxrs._numerics.scalar import Function
from jaxrs.parts._parisi import nodes

SIZES = np.array([(56, 40), (80, 272), (112, 768), (184, 2304)])
"""The nodes of each grid, and the steps that its intervals share. Each is compiled by itself."""

_LEVELS = np.array([(0, 1), (1, 1.15), (1, 1), (2, 1.15), (2, 1), (3, 1.25), (3, 1)])
"""For each level of quadrature: its grid, and by how much it coarsens the spacing of that."""

NESTING = 2
"""The ladder of levels is as long as that of integrals which nest this deep."""

FINE, FINEST = 4, len(_LEVELS) - 1
"""The level that serves outside a search, where no other is given, and the last."""

# With wider spacings than these, Newton's method fails on the first two grids, and takes the next.
# The limit is lower for the second because it serves colder points, where errors count for more.
_WIDEST = np.array([0.38, 0.21])
# A sweep checks a rule by its twin. Here that is a coarser grid, with some three times the error.
_TWIN_COARSENING = 1.08
MOST_NODES = int(SIZES[-1, 0])
ARM = 12  # A difference takes this many nodes on each side, so it is of order 24.
WINDOW = 8  # A mean is interpolated in τ through this many steps. Each interval has as many.
_STABLE = 1.35  # The steps are stable if the spacing in s is this many times √(Δv/σ²).
_BLUR = 3.0  # The width, in cells, of the Gaussian that cuts off the interpolating sinc.


# Under `vmap`, a choice that differs between lanes would run every grid for all of them. So all
# lanes take the finest that any needs.
_largest_in_a_batch = Primitive("largest_in_a_batch")
_largest_in_a_batch.def_impl(lambda x: x)
_largest_in_a_batch.def_abstract_eval(lambda x: x)
mlir.register_lowering(_largest_in_a_batch, lambda _, x: [x])
internals.define_batching(
    _largest_in_a_batch, lambda x, _: (_largest_in_a_batch.bind(x[0].max()), None)
)


class Fineness(NamedTuple):
    """The level of the quadrature, and whether a rough grid will do, as it does for a Jacobian."""

    level: Array
    rough: bool = False


class Turn(NamedTuple):
    """Where a site's term turns, how widely, and which share of a variance broadens the turn.

    The centre and that share may vary along the intervals. The width is that at the last variance.
    """

    center: Any
    width: Any
    broadening: Any = 1.0


class Grid(NamedTuple):
    """Where the nodes lie. No derivative moves them, since the solution does not depend on them."""

    which: Array  # Among `SIZES`.
    steps: Array  # Of each interval.
    crowding: Array  # The steps of each lie evenly in `nodes.crowded` of this.
    spacing: Array
    center: Array  # c, for each interval and each of its nodes.
    log_scale: Array  # ln σ, likewise.

    def tabulated(self, site: Function) -> Array:
        """A function of the field, on the nodes at the last variance."""
        fields = self.center[-1, -1] + jnp.exp(self.log_scale[-1, -1]) * jnp.sinh(self._places())
        return jax.vmap(site)(fields)

    def first_weights(self, field: Array) -> Array:
        """The weights of the nodes in the value at a field, at the first variance."""
        return self._weights(field - self.center[0, 0], self.log_scale[0, 0])

    def last_density(self, weights: Array, field: Array) -> Array:
        """The density at a field of the distribution that has these weights, at the last one."""
        distance, log_scale = field - self.center[-1, -1], self.log_scale[-1, -1]
        stretch = self.spacing * jnp.hypot(jnp.exp(log_scale), distance)
        return self._weights(distance, log_scale) @ weights / stretch

    def _places(self) -> Array:
        """s at each node. Those that a small grid lacks repeat its ends."""
        last = (jnp.asarray(SIZES[:, 0])[self.which] - 1) / 2
        return self.spacing * jnp.clip(cells(MOST_NODES), -last, last)

    def _weights(self, distance: Array, log_scale: Array) -> Array:
        place = jnp.arcsinh(distance * jnp.exp(-log_scale)) / self.spacing
        distances = place - cells(MOST_NODES)
        return jnp.sinc(distances) * jnp.exp(-((distances / _BLUR) ** 2) / 2)


def in_force() -> Fineness:
    """That of the model which is being evaluated."""
    level = level_for(NESTING)
    return Fineness(jnp.asarray(FINE) if level is None else level)


def laid_out(fineness: Fineness, rate: Array, turn: Turn, mean: Any, variance: Any) -> Grid:
    """The grid of a level.

    Args:
        fineness: Which grid.
        rate: dv/dτ, for each interval and each of its nodes.
        turn: That of the site's term.
        mean: About where the field lies at the first variance.
        variance: About how far it is spread there.
    """
    rate, (center, width, broadening), mean, variance = lax.stop_gradient(
        (rate, turn, mean, variance)
    )
    # Beyond the last level the last two take turns, so that no grid is ever compared with itself.
    rung = fineness.level % rules.TWIN
    rung = jnp.minimum(rung, FINEST - (rung - FINEST) % 2)

    # The grid must resolve the distribution of the field too, if that is narrow or far away.
    spread = jnp.sqrt(variance + jnp.abs(nodes.total(rate)).sum() + 1e-6 * width**2)
    reach = (7 + rung) * spread  # It grows with the level, so that two levels check it too.
    center = jnp.clip(jnp.broadcast_to(center, rate.shape), mean - reach, mean + reach)
    squares = jnp.minimum(width, 2 * spread) ** 2 + jnp.maximum(nodes.to_last(broadening * rate), 0)
    span = jnp.arcsinh(((jnp.abs(mean - center) + reach) / jnp.sqrt(squares)).max())

    # The steps must be shortest where dv/σ² is largest. They crowd to make up most of that change
    # along each interval, and are shared out in proportion to what is left.
    along = jnp.abs(rate) / squares + 1e-100
    crowding = jnp.clip(0.8 * jnp.log(along[:, 0] / along[:, -1]), 1e-3, 3)
    stiffness = (along / nodes.crowded(crowding)[1]).max(axis=1)
    counts, steps = SIZES.T
    stable = _STABLE * jnp.sqrt(stiffness.sum() / steps)
    spacings = jnp.maximum(2 * span / (counts - 2 * ARM), stable)

    which, coarsening = jnp.asarray(_LEVELS)[rung]
    coarsening *= jnp.where(fineness.level >= rules.TWIN, _TWIN_COARSENING, 1)
    least = jnp.cumprod(spacings[:2] > _WIDEST).sum()  # The first grid that is not too wide.
    if fineness.rough:  # The first grid serves a Jacobian, but the finest needs the second's.
        which, coarsening = jnp.where(which == len(SIZES) - 1, 1, 0), jnp.ones(())
    which = _largest_in_a_batch.bind(jnp.maximum(which, least).astype(int))
    shared = jnp.asarray(steps)[which] / coarsening**2
    each = WINDOW + jnp.floor(shared * stiffness / stiffness.sum()).astype(int)
    return Grid(which, each, crowding, coarsening * spacings[which], center, jnp.log(squares) / 2)


def shares(gap: Array, after: Array) -> Array:
    """dv/dτ over the gap, for a jump of v in which ln σ falls evenly to ½ ln `after`."""
    ratio = lax.stop_gradient(1 + jnp.maximum(gap, 0) / after)
    falling = ratio[..., None] ** -nodes.NODES
    return falling / nodes.total(falling)[..., None]


def cells(count: int) -> np.ndarray:
    """The place of each node, in cells from the centre."""
    return np.arange(count) - (count - 1) / 2
