"""The likelihood of a label under any activation, from the fields that could have given it."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.optimize import brentq

from jaxrs._numerics.kinks import NOWHERE
from jaxrs._numerics.scalar import Function, derivative, rising_root
from jaxrs._numerics.special import log_H
from jaxrs._numerics.staging import constant
from jaxrs.parts._closed_forms import LOG_2PI
from jaxrs.parts._potential import Potential

_REACH = 200.0
_FIELDS = np.sinh(np.linspace(-1, 1, 4001) * np.arcsinh(15) + 1e-4)
_MOST_PIECES = 12
_NEVER = -1e30  # The logarithm of 0.


class Likelihood:
    """An activation g, cut into pieces on which it is flat, rising or falling.

    Attributes:
        turns: The fields at which the set of those with the same label changes its form.
        invertible: No two fields have the same label.
    """

    def __init__(self, g: Function, kinks: np.ndarray) -> None:
        self._g, slope = g, jax.jit(jax.vmap(derivative(g)))
        cuts = np.sort(np.concatenate([kinks[kinks < NOWHERE], _extrema(slope, kinks)]))
        if len(cuts) >= _MOST_PIECES:
            raise ValueError(
                f"Bayes-optimal inference is supported for an activation of at most {_MOST_PIECES} "
                "flat or monotonic pieces"
            )
        ends = np.array([*itertools.pairwise([-_REACH, *cuts, _REACH])])
        self._ends = inner = ends + np.array([1, -1]) * 1e-13 * (1 + np.abs(ends))
        self._labels = np.asarray(jax.vmap(jax.vmap(g))(jnp.asarray(inner)))
        flat = self._labels[:, 0] == self._labels[:, 1]
        self._flat, self._sloped = np.flatnonzero(flat), np.flatnonzero(~flat)
        lows, highs = np.sort(self._labels[np.argsort(self._labels.min(axis=1))], axis=1).T
        self.invertible = not flat.any() and bool((lows[1:] >= highs[:-1] - 1e-9).all())
        levels = jnp.asarray(self._labels.ravel()[1:-1])
        found, exists = jax.vmap(self._inverses)(levels)
        turns = np.append(cuts, np.asarray(found)[np.asarray(exists)])
        self.turns = np.sort(turns[np.abs(turns) < _REACH / 2])
        self.turns = self.turns[np.diff(self.turns, prepend=-np.inf) > 1e-5]

    def surprisal(self, field: Array, spread: Array, flip: Array | float) -> Potential:
        """−ln P(g(field) | ω) for fields N(ω, spread²). A density is taken along the field."""
        piece = (field > self._ends[:-1, 1]).sum()
        field = jnp.clip(field, *jnp.asarray(self._ends)[piece])
        label, on_flat = self._g(field), (piece == self._flat).any()
        inverses, exists = self._inverses(label)
        steep = jnp.log(
            jnp.abs(jax.vmap(derivative(self._g))(jnp.append(inverses, field))) + 1e-300
        )
        # The field itself is known better than its inverse.
        own = piece == self._sloped
        others = jnp.where(exists & ~own, steep[-1] - steep[:-1], _NEVER)
        levels = self._labels[self._flat, 0]
        chances = jnp.where(levels == label, 1 - flip, jnp.where(levels == -label, flip, 0))

        def value(center: Array) -> Array:
            logs = []
            if len(self._sloped):
                distances = (jnp.append(inverses, field) - center) / spread
                density = jnp.append(others, 0) - (distances**2 + LOG_2PI) / 2 - jnp.log(spread)
                logs.append(jnp.where(on_flat, _NEVER, density))
            if len(self._flat):
                mass = _log_mass(*((self._ends[self._flat].T - center) / spread))
                shares = jnp.log(chances + 1e-300) + mass
                logs.append(jnp.where(on_flat & (chances > 0), shares, _NEVER))
            return -jax.nn.logsumexp(jnp.concatenate(logs))

        return Potential(value, jnp.asarray(self.turns), jax.lax.stop_gradient(spread))

    def _inverses(self, label: Array) -> tuple[Array, Array]:
        """The field with this label on each sloping piece, and whether there is one."""

        def inverse(ends: Any, labels: Any) -> tuple[Array, Array]:
            exists, sign = (labels - label).prod() <= 0, jnp.sign(labels[1] - labels[0])
            margin = jnp.minimum(jnp.ptp(ends) / 3, 0.5)
            start = jnp.clip(0.0, ends[0] + margin, ends[1] - margin)
            target = jnp.where(exists, label, constant(lambda: self._g(start)))
            field = rising_root(lambda x: sign * (self._g(x) - target), ends[0], ends[1], start)
            return jnp.where(jnp.isnan(field), start, field), exists & ~jnp.isnan(field)

        return jax.vmap(inverse)(self._ends[self._sloped], self._labels[self._sloped])


def _extrema(slope: Function, kinks: np.ndarray) -> np.ndarray:
    """Where the slope changes sign smoothly."""
    slopes = np.asarray(slope(jnp.asarray(_FIELDS)))
    smooth = np.diff(np.searchsorted(np.sort(kinks), _FIELDS)) == 0
    cells = np.flatnonzero((slopes[:-1] * slopes[1:] < 0) & smooth)[:_MOST_PIECES]

    def at(field: float) -> float:
        return float(slope(jnp.full(1, field))[0])

    return np.array([brentq(at, _FIELDS[k], _FIELDS[k + 1], xtol=1e-16) for k in cells])


def _log_mass(low: Array, high: Array) -> Array:
    """ln ∫Du from low to high, taken in the nearer tail."""
    mirrored = low + high < 0
    near, far = log_H(jnp.where(mirrored, -high, low)), log_H(jnp.where(mirrored, -low, high))
    return near + jnp.log(-jnp.expm1(far - near))
