"""Teachers. To a linear student, any teacher is a linear one with extra noise."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.breaks import breakpoints, piecewise_mean
from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.precision import require_float64
from jaxrs._problem.formulas import chosen, title

Activation = Callable[[Array], Any]
Mean = Callable[[Callable[[Array], Any], Array], Any]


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


LINEAR = Teacher(lambda spread: (1.0, 0.0), straight=True)
_NAMED = {
    "linear": LINEAR,
    "tanh": _integrated(jnp.tanh, lambda f, spread: gaussian_mean(f, width=1 / spread)),
    "sign": Teacher(lambda spread: (math.sqrt(2 / math.pi) / spread, 1 - 2 / math.pi)),
}


def teacher_of(given: str | Activation) -> Teacher:
    """The teacher with this name or this activation."""
    if not callable(given):
        return chosen("teacher", given, _NAMED, ", or a function")
    require_float64()

    def activation(field: Array) -> Array:
        return jnp.asarray(given(field), float)

    try:
        shape = jax.eval_shape(activation, np.float64(0)).shape
    except TypeError as error:
        raise TypeError(
            f"the teacher {title(given)} must be a function of one number that JAX can trace: "
            "write it with jax.numpy in place of numpy and math, and jnp.where in place of if"
        ) from error
    if shape:
        raise ValueError(f"the teacher {title(given)} must return a scalar, not shape {shape}")
    with jax.ensure_compile_time_eval():
        breaks = breakpoints(activation)
        fields = np.outer([-1, 1], np.geomspace(1e-3, 1e3, 50)).ravel()
        slopes = np.asarray(jax.vmap(activation)(jnp.asarray(fields))) / fields
    teacher = _integrated(activation, lambda f, spread: piecewise_mean(f, breaks, spread))
    return teacher._replace(straight=bool(np.ptp(slopes) <= 1e-15 * abs(slopes[0])))
