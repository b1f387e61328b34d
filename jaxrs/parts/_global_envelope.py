"""Moreau's envelope of a smooth loss that is not convex.

The least of U(h) + (h − x)²/(2χ) lies where G′(h) = x, with G = h²/2 + χU. Where G is concave there
are several such h, and the best one jumps as x passes the slope of a line that touches G on both
sides. That is Maxwell's construction. The envelope has a kink at each jump.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.scalar import Function, derivative, rising_root
from jaxrs._numerics.staging import constant
from jaxrs.parts._potential import Potential

UNBOUNDED = 1e200
"""Stands for the mean square of a curvature that holds a delta function. Unlike ∞ it can be
multiplied by a node's weight of 0."""

_MOST_DIPS = 3  # A squared error of a sigmoid has two, and so have the robust losses.
_OFFSETS = 0.05 * np.sinh(np.linspace(-13, 13, 201))  # Of the fields at which U is surveyed.
_CHORDS, _NEWTON_STEPS = 8, 4


class _Jump(NamedTuple):
    """Of the best h, from `left` to `right`, at the field x. If G is convex, the two are one."""

    x: Array
    left: Array
    right: Array


def global_envelope(loss: Potential, response: Array, curvature: bool) -> Potential:
    """x ↦ the least of U(h) + (h − x)²/(2 response), or the square of its `curvature`."""
    slope = derivative(loss.value)

    def tilted(h: Array) -> Array:
        return h * h / 2 + response * loss.value(h)

    jumps, floor, are_all = constant(lambda: _jumps(loss.value, tilted))
    is_jump = jumps.right > jumps.left

    def best(x: Array) -> Array:
        # Going further from x costs more than all that U can gain. Between two jumps G′ rises.
        reach = constant(lambda: 1 + 2 * jnp.sqrt(response * jnp.abs(loss.value(x) - floor)))
        low = jnp.where(is_jump & (x > jumps.x), jumps.right, x - reach).max()
        high = jnp.where(is_jump & (x <= jumps.x), jumps.left, x + reach).min()
        # A node beside a jump may follow it a little way, so the bracket is a little wider.
        room = 1e-3 * jnp.where(is_jump, jumps.right - jumps.left, 1).min()
        low, high = low - room, high + room
        h = rising_root(lambda h: h - x + response * slope(h), low, high, jnp.clip(x, low, high))
        is_least = constant(lambda: 1 + response * derivative(slope)(h) > 0)
        return h * jnp.where(is_least & are_all, 1, jnp.nan)

    def value(x: Array) -> Array:
        h = best(x)
        if curvature:
            own = derivative(slope)(h)
            return jnp.where(is_jump.any(), UNBOUNDED, (own / (1 + response * own)) ** 2)
        return loss.value(h) + response * slope(h) ** 2 / 2

    # The chord between fixed ends has the first derivatives of the tangent, which move the kink.
    rise = jax.vmap(tilted)(jumps.right) - jax.vmap(tilted)(jumps.left)
    chords = rise / jnp.where(is_jump, jumps.right - jumps.left, 1)
    return Potential(value, jumps.x + jnp.where(is_jump, chords - lax.stop_gradient(chords), 0))


def _jumps(loss: Function, tilted: Function) -> tuple[_Jump, Array, Array]:
    """One for each of the deepest dips of G″, the least U, and whether G has no more dips."""
    coarse = jnp.asarray(_OFFSETS)
    lowest = coarse[jnp.nanargmin(jax.vmap(loss)(coarse))]
    fields = jnp.sort(jnp.append(_OFFSETS, lowest + 0.7 * _OFFSETS[::2][_OFFSETS[::2] != 0]))
    slope, bend = derivative(tilted), derivative(derivative(tilted))
    values, bends = jax.vmap(tilted)(fields), jax.vmap(bend)(fields)
    is_dip = (bends[1:-1] <= bends[:-2]) & (bends[1:-1] < bends[2:])
    depths, places = lax.top_k(jnp.where(is_dip, -bends[1:-1], -jnp.inf), _MOST_DIPS + 1)

    def least(x: Array, allowed: Array) -> Array:
        """The h at which G − xh is least, among the allowed fields and between them."""
        k = jnp.argmin(jnp.where(allowed, values - x * fields, jnp.inf))
        low, high = (fields[jnp.clip(k + side, 0, len(fields) - 1)] for side in (-1, 1))

        def step(_: int, h: Array) -> Array:
            return jnp.clip(h - (slope(h) - x) / jnp.maximum(bend(h), 1e-12), low, high)

        return lax.fori_loop(0, _NEWTON_STEPS, step, fields[k])

    def across(dip: Array, depth: Array) -> _Jump:
        def chord(_: int, old: _Jump) -> _Jump:
            left, right = jax.vmap(least, (None, 0))(old.x, jnp.stack([fields < dip, fields > dip]))
            return _Jump((tilted(right) - tilted(left)) / (right - left), left, right)

        none = _Jump(slope(dip), dip, dip)
        found = lax.fori_loop(0, _CHORDS, chord, none)
        is_found = (depth > 0) & (found.right > found.left)
        return jax.tree.map(lambda a, b: jnp.where(is_found, a, b), found, none)

    dips = jnp.where(depths > -jnp.inf, fields[places + 1], lowest)
    return jax.vmap(across)(dips[:-1], depths[:-1]), loss(lowest), depths[-1] <= 0
