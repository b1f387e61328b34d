"""Gaussian means of a function whose steps and kinks nobody has pointed out."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.gaussian import gaussian_mean

# Cells are even in s, where x = _SCALE sinh s.
_SCALE, _REACH, _CELLS, _CELLS_AT_ONCE = 0.03, 1e3, 2**15, 2**11
_NARROW = 2e-4  # A cell this narrow that no polynomial fits holds a break.
_SAMPLES = np.linspace(-1.25, 1.25, 9)  # Neighbouring cells overlap, so no break lies between.
_EIGHTH_DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 256

_MOST_BREAKS = 32
_SEEN = 8  # Standard deviations, within which a break that has no rule would matter.


def breakpoints(function: Callable[[Array], Array]) -> np.ndarray:
    """Where a function of one number is not smooth, the nearest to 0 first.

    Cells that look rough are halved until they no longer do. A smooth function gives none.
    """
    evaluate = jax.jit(jax.vmap(jax.vmap(function)))

    def rough(centres: np.ndarray, half: float) -> np.ndarray:
        places = np.resize(centres, _CELLS_AT_ONCE)[:, None] + half * _SAMPLES
        values = np.asarray(evaluate(_SCALE * np.sinh(places)))[: len(centres)]
        with np.errstate(all="ignore"):
            size = np.abs(values).max(axis=1) + np.ptp(values, axis=1) / half * (1 + abs(centres))
            return centres[np.abs(values @ _EIGHTH_DIFFERENCE) > 1e-15 * size + 1e-14]

    half = np.arcsinh(_REACH / _SCALE) / _CELLS
    centres = half * (2 * np.arange(_CELLS) - _CELLS + 0.618034)
    levels = []
    while len(centres) and half > 1e-15:
        parts = np.split(centres, range(_CELLS_AT_ONCE, len(centres), _CELLS_AT_ONCE))
        centres = np.concatenate([rough(part, half) for part in parts])
        centres = centres[np.argsort(np.abs(centres))][: _CELLS_AT_ONCE // 2]
        levels += [(half, centres)] if half < _NARROW else []
        half /= 2
        centres = np.concatenate([centres - half, centres + half])
    breaks = np.zeros(0)
    for half, centres in reversed(levels):  # The finest cell that shows a break places it.
        for place in centres:
            if not (np.abs(breaks - place) < 8 * half).any():
                breaks = np.append(breaks, place)
    return _SCALE * np.sinh(breaks[np.argsort(np.abs(breaks))])


def piecewise_mean(f: Callable[[Array], Any], breaks: np.ndarray, spread: Array) -> Any:
    """∫Dz f(z), for an f that varies on the scale 1/spread and breaks where spread · z does.

    Each break has a rule of its own, and a share of f that vanishes smoothly at the others. The
    mean is NaN if too many breaks lie under the Gaussian.
    """
    if not len(breaks):
        return gaussian_mean(f, width=1 / spread)
    breaks, omitted = np.split(breaks, [_MOST_BREAKS])
    sound = jnp.where(_SEEN * spread < np.abs(omitted).min(initial=np.inf), 1, jnp.nan)

    def around(place: Any) -> Any:
        def share(z: Array) -> Any:
            squares = (spread * z - breaks) ** 2 + 1e-30
            weight = 1 / jnp.sum((((spread * z - place) ** 2 + 1e-30) / squares) ** 4)
            return jax.tree.map(lambda value: weight * value, f(z))

        return gaussian_mean(share, center=place / spread, width=1e-11 / jnp.maximum(spread, 1))

    return jax.tree.map(lambda parts: sound * parts.sum(), jax.vmap(around)(breaks))
