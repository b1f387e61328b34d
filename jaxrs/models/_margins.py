"""Convex losses for the labels y = ±1, as functions of the margin y·h."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs import H, log2cosh
from jaxrs.parts import Potential, choose

Loss = Callable[[Array, Array], Array]
"""A function of the label and the student's field."""


class _Square(Potential):
    """(1 − x)²/(2 (1 + softening)). The envelope of a parabola is a flatter one."""

    def __init__(self, softening: Array | float = 0.0) -> None:
        super().__init__(lambda x: (1 - x) ** 2 / (2 * (1 + softening)), (), 1e3)
        self._softening = softening

    def envelope(self, response: Array) -> Potential:
        return _Square(self._softening + response)

    def mean(self, center: Any, spread: Any, weight: Any = None) -> Array:
        if weight:
            return super().mean(center, spread, weight)
        return self.value(center) + spread**2 / (2 * (1 + self._softening))


class _Hinge(Potential):
    """max(0, 1 − x)"""

    def __init__(self) -> None:
        super().__init__(lambda x: jnp.maximum(1 - x, 0), 1.0)

    def envelope(self, response: Array) -> Potential:
        def value(x: Array) -> Array:
            pull = jnp.clip((1 - x) / response, 0, 1)
            return pull * (1 - x - response * pull / 2)

        return Potential(value, jnp.stack([1 - response, jnp.ones(())]))


def _logistic() -> Potential:
    return Potential(lambda x: log2cosh(x / 2) - x / 2, 0.0, 2.0)


_NAMED: dict[str, Callable[[], Potential]] = {
    "square": _Square,
    "hinge": _Hinge,
    "logistic": _logistic,
}


def mean_envelope(
    loss: str | Loss, response: Array, label: float, center: Any, spread: Array, slope: Any = None
) -> Array:
    """The mean of Moreau's envelope at the margin center + spread · z, for examples of one label.

    With a `slope`, each z is weighted by the chance H(−slope · z) of that label.
    """
    if callable(loss):
        potential = Potential(lambda x: loss(jnp.asarray(label), label * x))
    else:
        potential = _NAMED[loss]()
    weight = None if slope is None else (lambda z: H(-slope * z), jax.lax.stop_gradient(slope))
    return potential.envelope(response).mean(center, spread, weight)


def checked(loss: Any) -> Any:
    """The loss, if it is a known word or a function of (y, h) that gives a number."""
    if not callable(loss):
        choose("loss", loss, _NAMED, ", or a convex function of (y, h)")
    elif shape := jax.eval_shape(loss, 1.0, 1.0).shape:
        raise ValueError(f"a loss must map y and h to one number, and not to shape {shape}")
    return loss
