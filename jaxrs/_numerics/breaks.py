"""Gaussian means of a function whose steps and kinks nobody has pointed out."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.gaussian import gaussian_mean

_REACH, _CELLS = 50.0, 256
_MOST_BREAKS = 8
_NARROW = 1e-4  # A cell this narrow that no polynomial fits holds a break.
_SAMPLES = np.linspace(-1.25, 1.25, 9)  # Neighbouring cells overlap, so no break lies between.
_EIGHTH_DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 256


def breakpoints(function: Callable[[Array], Array]) -> np.ndarray:
    """Where a function of one number is not smooth, by halving the cells that look rough.

    At most 8 are given, those nearest to 0. A smooth function gives none.
    """
    evaluate = jax.jit(jax.vmap(jax.vmap(function)))
    half = _REACH / _CELLS
    centres = half * (2 * np.arange(_CELLS) - _CELLS + 0.618034)
    found: list[float] = []  # The later, the more precise.
    while len(centres) and half > 1e-15:
        points = np.resize(centres, _CELLS)[:, None] + half * _SAMPLES
        values = np.asarray(evaluate(points))[: len(centres)]
        size = np.abs(values).max(axis=1) + np.ptp(values, axis=1) / half * (1 + np.abs(centres))
        with np.errstate(invalid="ignore"):
            rough = centres[np.abs(values @ _EIGHTH_DIFFERENCE) > 1e-15 * size + 1e-14]
        rough = rough[np.argsort(np.abs(rough))][: _CELLS // 2]
        found += list(rough) if half < _NARROW else []
        half /= 2
        centres = np.concatenate([rough - half, rough + half])
    breaks: list[float] = []
    for place in reversed(found):
        if all(abs(place - other) > 10 * _NARROW for other in breaks):
            breaks.append(place)
    return np.array(sorted(breaks, key=abs)[:_MOST_BREAKS])


def piecewise_mean(f: Callable[[Array], Any], breaks: np.ndarray, spread: Array) -> Any:
    """∫Dz f(z), for an f that varies on the scale 1/spread and breaks where spread · z does.

    Each break has a rule of its own, and a share of f that vanishes smoothly at the others.
    """
    if not len(breaks):
        return gaussian_mean(f, width=1 / spread)

    def around(place: Array) -> Any:
        def share(z: Array) -> Any:
            squares = (spread * z - breaks) ** 2 + 1e-30
            weight = 1 / jnp.sum((((spread * z - place) ** 2 + 1e-30) / squares) ** 4)
            return jax.tree.map(lambda value: weight * value, f(z))

        return gaussian_mean(share, center=place / spread, width=1e-11 / jnp.maximum(spread, 1))

    return jax.tree.map(jnp.sum, jax.vmap(around)(jnp.asarray(breaks)))
