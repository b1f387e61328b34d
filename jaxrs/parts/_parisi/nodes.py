"""Smooth functions of τ in [0, 1], each held by its values at the nodes of Lobatto's rule.

The last axis of an array runs over those nodes. The first node is 0 and the last is 1.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import legendre

COUNT = 33

_ROOTS = np.concatenate([[-1], legendre.Legendre.basis(COUNT - 1).deriv().roots().real, [1]])
_LAST = legendre.Legendre.basis(COUNT - 1)(_ROOTS)
_COEFFICIENTS = np.linalg.inv(legendre.legvander(_ROOTS, COUNT - 1))

NODES = (1 + _ROOTS) / 2
WEIGHTS = 1 / (COUNT * (COUNT - 1) * _LAST**2)

_INTEGRAL = legendre.legval(_ROOTS, legendre.legint(_COEFFICIENTS, lbnd=-1)) / 2
_INTEGRAL[:, 0] = 0  # Exactly, since the sign of what follows a zero decides where a level may go.
_SLOPE = 2 * legendre.legval(_ROOTS, legendre.legder(_COEFFICIENTS))


def total(values: Array) -> Array:
    """∫₀¹ f dτ"""
    return values @ WEIGHTS


def from_start(values: Array) -> Array:
    """∫₀^τ f dτ"""
    return values @ _INTEGRAL


def to_end(values: Array) -> Array:
    """∫_τ¹ f dτ"""
    return values @ _INTEGRAL[::-1, ::-1]


def to_last(values: Array) -> Array:
    """The same for intervals that follow each other along the first axis, up to the last's end."""
    totals = total(values)
    later = np.triu(np.ones((len(totals),) * 2), 1) @ totals
    return to_end(values) + later[:, None]


def slope(values: Array) -> Array:
    """df/dτ"""
    return values @ _SLOPE


def basis(places: Array) -> Array:
    """The weights of the nodes in the value of f at some places, along a new last axis."""
    distances = places[..., None] - NODES
    shares = 1 / (_LAST * jnp.where(distances == 0, 1e-100, distances))
    return shares / shares.sum(axis=-1, keepdims=True)


def crowded(k: Array) -> tuple[Array, Array]:
    """u = (1 − e^(−kτ))/(1 − e^(−k)) and du/dτ at the nodes, along a new last axis."""
    k = k[..., None]
    return jnp.expm1(-k * NODES) / jnp.expm1(-k), -k * jnp.exp(-k * NODES) / jnp.expm1(-k)


def uncrowded(k: Array, u: Array) -> tuple[Array, Array]:
    """Its inverse τ(u), and dτ/du."""
    fallen = u * jnp.expm1(-k)
    return -jnp.log1p(fallen) / k, -jnp.expm1(-k) / (k * (1 + fallen))


def lowest_modes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first Legendre polynomials as columns, and the rows that give their coefficients."""
    return legendre.legvander(_ROOTS, count - 1), _COEFFICIENTS[:count]


def tail(values: Array) -> Array:
    """The size of the last two Legendre coefficients, which estimates the error between nodes."""
    return jnp.abs(values @ _COEFFICIENTS[-2:].T).max(axis=-1)
