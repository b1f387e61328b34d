"""Quadrature rules fitted to the features of an integrand.

Smooth features that lie together share one map z = center + width · sinh s, and the rule is
trapezoidal in s. If there is a kink, or sharp features lie apart, the line is cut at each of them
and midway between them. Each half piece then has a sinh map of its own, with Gauss–Legendre panels.

The nodes move with the kinks under differentiation, as a rubber band would that is pinned to each.
No kink then ever crosses a node, so the derivative of the sum is that of the integral.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics import rules
from jaxrs._numerics.exponential import exp
from jaxrs._numerics.features import Features
from jaxrs._numerics.rules import BLOCK, Rule
from jaxrs._numerics.special import density

MOST_CUTS = 12
"""An integrand with more features, as one that sums over a long vector has, gets a single map."""

_OPENING = 1.3  # The width of a map over its distance from the nearest singularity.
# One map needs about 3.5 nodes for each time that the least Im s of a singularity fits into its
# range. Cuts cost less beyond this many, unless all features lie on its centre, at this Im s.
_MOST_FITS, _ON_THE_CENTRE = 60, 0.4
_MILD = 1.5  # Panels resolve a feature this wide with no cut of its own.
_COINCIDENT = 1e-13
_SPAN = 6.0  # A half piece gets the level's number of panels for each such length in s.

_PANEL = np.polynomial.legendre.leggauss(BLOCK // 2)
_PANEL_NODES, _PANEL_WEIGHTS = np.tile((1 + _PANEL[0]) / 2, 2), np.tile(_PANEL[1] / 2, 2)
_IS_RIGHT = np.arange(BLOCK) >= BLOCK // 2  # A block holds one panel on each side of a cut.


class Node(NamedTuple):
    """Where a node is, and how it and its weight respond to a shift of each kink."""

    z: Array
    pull: Any = ()
    stretch: Any = ()


def movable(found: Features) -> int:
    """How many of the first features the nodes move with."""
    return found.kinks if len(found.centers) <= MOST_CUTS else 0


def rule(level: Array, centers: Array, widths: Array, kinks: int) -> Rule:
    """The rule of a level. Its weights include the Gaussian, unless there are kinks to follow."""
    rung = rules.rung(level)
    # A feature fades as it leaves the Gaussian. The rule must not jump as the features move.
    faded = widths + jnp.minimum(jnp.abs(centers) / (rung.reach - 1), 4) ** 40
    center, width, angle = _shared_map(centers, faded)
    first, last = (_arcsinh((end - center) / width) for end in (-rung.reach, rung.reach))
    spacing = (last - first) / rung.size

    def shared(index: Array) -> tuple[Array, Array]:
        s = first + spacing * (rung.offset + rules.cells(index))
        return s, jnp.broadcast_to(spacing, s.shape)

    def whole_block(index: Array) -> tuple[Node, Array]:
        distance, weight = _mapped(width, *shared(index))
        return Node(center + distance), weight * density(center + distance)

    if not kinks and not 1 < len(centers) <= MOST_CUTS:
        return Rule(rung.blocks, whole_block)

    cuts = _cuts(centers, faded, kinks, rung)
    apart = angle < jnp.minimum((last - first) / _MOST_FITS, _ON_THE_CENTRE)
    is_cut = cuts.chosen[:kinks].any() | (apart & cuts.chosen.any())
    order = jnp.cumsum(cuts.chosen) - 1
    panels = rung.panels * (1 + jnp.floor(jnp.where(cuts.chosen, cuts.spans, 0).max() / _SPAN))

    def block(index: Array) -> tuple[Node, Array]:
        number = jnp.floor((index + 0.5) / panels)
        own = cuts.chosen & (order == number)

        def sided(values: Array) -> Array:
            left, right = jnp.where(own, values, 0).sum(axis=-1)
            return jnp.where(_IS_RIGHT, right, left)

        anchor, scale = (jnp.where(own, x, 0).sum() for x in (centers, cuts.widths))
        step = sided(cuts.spans) / panels
        panel = step * (index - number * panels + _PANEL_NODES), step * _PANEL_WEIGHTS
        s, ds = (jnp.where(is_cut, a, b) for a, b in zip(panel, shared(index), strict=True))
        distance, weight = _mapped(jnp.where(is_cut, scale, width), s, ds)
        side = jnp.where(is_cut & ~_IS_RIGHT, -1, 1)
        z = jnp.where(is_cut, anchor, center) + side * distance
        if not kinks:
            return Node(z), weight * density(z)
        # A shift of a kink dies away linearly towards the next cut.
        slope = jnp.where(is_cut, sided(1 / cuts.gaps), 0)
        pinned = [is_cut & own[k] for k in range(kinks)]
        handover = [(sided(cuts.next[..., k]) - pinned[k]) * slope for k in range(kinks)]
        pull = [at_cut + change * distance for at_cut, change in zip(pinned, handover, strict=True)]
        return Node(z, pull, [side * change for change in handover]), weight

    blocks = jnp.where(is_cut, cuts.chosen.sum() * panels.astype(int), rung.blocks)
    return Rule(jnp.where(level == rules.IDLE, 0, blocks), block)


def _shared_map(centers: Array, widths: Array) -> tuple[Array, Array, Array]:
    """The centre and the width of one map for all features, and the least Im s of any of them."""
    sharpness = 1 / widths**2
    center = (sharpness * centers).sum() / (sharpness.sum() + 1e-6)
    squares = (centers - center) ** 2 + widths**2
    width = _OPENING * lax.rsqrt((1 / squares).sum() + 1e-3)
    return center, width, (widths * lax.rsqrt(squares + width**2)).min()


class _Cuts(NamedTuple):
    """Something of each feature. A first axis of length 2 is its left and its right side."""

    chosen: Array  # Whether the line is cut there.
    widths: Array  # Of its sinh map.
    spans: Array  # Of its half pieces, in s.
    gaps: Array  # To the next cut, or to the end of the rule.
    next: Array  # Which feature that cut is at, marked along a last axis.


def _cuts(centers: Array, widths: Array, kinks: int, rung: rules.Rung) -> _Cuts:
    index = np.arange(len(centers))
    is_kink, earlier = index < kinks, index < index[:, None]
    offsets = centers - centers[:, None]  # From the feature of the row to that of the column.
    wanted = (jnp.abs(centers) < rung.cut_reach) & (is_kink | (widths < _MILD))
    # A cut serves for every milder feature whose width covers it.
    sharper = (widths < widths[:, None]) | ((widths == widths[:, None]) & earlier)
    serves = jnp.where(
        is_kink[:, None],
        earlier & (jnp.abs(offsets) <= _COINCIDENT),
        (is_kink | sharper) & (jnp.abs(offsets) <= widths[:, None]),
    )
    chosen = wanted & ~(wanted & serves).any(axis=1)

    sides = np.array([-1.0, 1.0])[:, None]
    ahead = sides[..., None] * offsets
    ahead = jnp.where(chosen & (ahead > 0), ahead, jnp.inf)
    nearest = ahead.min(axis=-1)
    outermost = jnp.isinf(nearest)
    gaps = jnp.where(outermost, jnp.maximum(rung.cut_reach - sides * centers, _COINCIDENT), nearest)
    # Finer rules crowd ever more towards a cut, in case the integrand goes as a power there.
    scales = jnp.minimum(jnp.sqrt((offsets**2 + widths**2).min(axis=1)), rung.grading)
    spans = _arcsinh(jnp.where(outermost, gaps, gaps / 2) / scales)
    return _Cuts(chosen, scales, spans, gaps, (ahead == nearest[..., None]) & ~outermost[..., None])


def _mapped(width: Array, s: Array, ds: Array) -> tuple[Array, Array]:
    """width · sinh s, and the length that ds stands for."""
    grow = exp(s)
    shrink = 1 / grow
    return width / 2 * (grow - shrink), width / 2 * (grow + shrink) * ds


def _arcsinh(x: Array) -> Array:
    """Smaller to compile than JAX's own."""
    size = jnp.abs(x)
    return jnp.sign(x) * jnp.log(size + jnp.sqrt(size * size + 1))
