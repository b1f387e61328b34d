"""Integrals over a line that is cut into pieces, on each of which the integrand is smooth."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.special import density, sigmoids

FARTHEST = 37.0
"""In standard deviations. The Gaussian underflows soon after."""

# The line is folded onto (0, 1) by p = σ(x/_FOLD), and a piece is unfolded by p = a + (b − a) σ(s).
_FOLD = 1.5
_STRETCH = 3.6  # s = _STRETCH z

CORE = 0.7
"""The width for a rule over an `unfolded` integrand."""


def unfolded(f: Callable[[Array], Any], cuts: Array) -> Callable[[Array], Any]:
    """A smooth function whose Gaussian mean is ∫dx f(x).

    f lives on the scale 1 and may break, or turn sharply, at the cuts. The nodes crowd towards
    each cut and move with it, so the derivatives of a step are right.
    """
    cuts = jnp.sort(jnp.clip(cuts, -FARTHEST, FARTHEST))

    def at(z: Array) -> Any:
        rising, falling = sigmoids(cuts / _FOLD)
        below, above = jnp.pad(rising, 1, constant_values=(0, 1)), jnp.pad(falling, 1)
        above = above.at[0].set(1)
        late, early = sigmoids(_STRETCH * z)
        p, rest = early * below[:-1] + late * below[1:], early * above[:-1] + late * above[1:]
        length = below[1:] * above[:-1] - below[:-1] * above[1:]
        weights = (_FOLD * _STRETCH) * length / (p * rest) * (late * early / density(z))
        values = jax.vmap(f)(jnp.clip(_FOLD * jnp.log(p / rest), -FARTHEST - 1, FARTHEST + 1))
        return jax.tree.map(lambda value: (weights * value.T).sum(axis=-1).T, values)

    return at


def with_origin(cuts: Array) -> Array:
    """One more cut, at 0. It gives way to a cut that is there already and may move: the nodes
    between the two would fall on either side of it by rounding."""
    return jnp.append(cuts, jnp.where((jnp.abs(cuts) < 1e-9).any(), 0.3183, 0))


def standardised(places: Array, mean: Array, spread: Array) -> Array:
    """(places − mean)/spread, with no slope for those that are out of a Gaussian's reach."""
    distances = places - mean
    far = jnp.abs(distances) >= FARTHEST * jnp.abs(spread)
    beyond = jnp.where((distances < 0) == (spread < 0), FARTHEST, -FARTHEST)
    return jnp.where(far, beyond, distances / jnp.where(far, 1, spread))
