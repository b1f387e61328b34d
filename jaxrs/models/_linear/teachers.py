"""Teachers. To a linear student, any teacher is a linear one with extra noise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs import gaussian_mean
from jaxrs.parts import choose, kinks

Activation = Callable[[Array], Any]
Mean = Callable[[Callable[[Array], Any], Array], Any]

_MOST_BREAKS = 32
_SEEN = 8  # Standard deviations, within which a break that has no rule would matter.


class Teacher(NamedTuple):
    """An activation g.

    Attributes:
        line: For a Gaussian field h of a given spread, the slope κ of the best line through the
            origin, and the mean of (g(h) − κh)².
        straight: Whether g is that line.
    """

    line: Callable[[Array], tuple[Array | float, Array | float]]
    straight: bool = False


def _integrated(activation: Activation, mean: Mean) -> Teacher:
    def line(spread: Array) -> tuple[Array, Array]:
        # Taking a chord off first keeps the digits of a small residual.
        chord = lax.stop_gradient(activation(spread) - activation(-spread)) / 2

        def moments(z: Array) -> tuple[Array, Array]:
            rest = activation(spread * z) - chord * z
            return z * rest, rest**2

        first, second = mean(moments, spread)
        rise, residual = chord + first, second - first**2
        even = rise**2 < 1e-24 * residual  # All that is left of its slope is rounding.
        return (rise - lax.stop_gradient(even * rise)) / spread, residual

    return Teacher(line)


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


LINEAR = Teacher(lambda spread: (1.0, 0.0), straight=True)
_NAMED = {
    "linear": LINEAR,
    "tanh": _integrated(jnp.tanh, lambda f, spread: gaussian_mean(f, width=1 / spread)),
    "sign": Teacher(lambda spread: (math.sqrt(2 / math.pi) / spread, 1 - 2 / math.pi)),
}


def teacher_of(given: str | Activation) -> Teacher:
    """The teacher with this name or this activation."""
    if not callable(given):
        return choose("teacher", given, _NAMED, ", or a function")
    title = getattr(given, "__name__", type(given).__name__)

    def activation(field: Array) -> Array:
        return jnp.asarray(given(field), float)

    try:
        shape = jax.eval_shape(activation, np.float64(0)).shape
    except TypeError as error:
        raise TypeError(
            f"the teacher {title} must be a function of one number that JAX can trace: "
            "write it with jax.numpy in place of numpy and math, and jnp.where in place of if"
        ) from error
    if shape:
        raise ValueError(f"the teacher {title} must return a scalar, not shape {shape}")
    breaks = kinks(activation)
    with jax.ensure_compile_time_eval():
        fields = np.outer([-1, 1], np.geomspace(1e-3, 1e3, 50)).ravel()
        slopes = np.asarray(jax.vmap(activation)(jnp.asarray(fields))) / fields
    teacher = _integrated(activation, lambda f, spread: piecewise_mean(f, breaks, spread))
    return teacher._replace(straight=bool(np.ptp(slopes) <= 1e-15 * abs(slopes[0])))
