"""Losses: the energy of one example, as a function of its label y and the student's field h."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.special import softplus
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import choose
from jaxrs.parts._closed_forms import Quadratic, Step, Wedge
from jaxrs.parts._functions import Shape, UserFunction, is_of_residual, trial_values
from jaxrs.parts._potential import Potential
from jaxrs.parts._protocols import Known, Loss


class Cost(Loss):
    """A loss, with what the replica calculation must know of its shape.

    Attributes:
        of_margin: It needs y = ±1, and its `potential` is a function of y·h.
        of_residual: It depends on y − h alone.
        even: It is unchanged when y and h both change sign.
        convex: In h, at its parameters' defaults.
        always_convex: At any values of them too.
        jumps: It has a step in h.
        smooth: It has neither a step nor a kink.
        squared: It is half a squared error.
        gibbs_at_zero: The Gibbs measure has closed forms that hold at T = 0.
    """

    of_margin = even = convex = smooth = True
    of_residual = jumps = squared = gibbs_at_zero = False

    @property
    def always_convex(self) -> bool:
        return self.convex and not self.parameters


class ErrorCount(Cost):
    """1 if y·h < 0"""

    convex, smooth, jumps, gibbs_at_zero = False, False, True, True

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Step(None)


class Margin(ErrorCount):
    """1 if y·h < margin"""

    parameters, defaults = {"margin": Parameter()}, {"margin": 0.0}

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Step(known["margin"])


class Logistic(Cost):
    """ln(1 + e^(−y·h))"""

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Potential(lambda x: softplus(-x), jnp.zeros(1), 2.0)


class Hinge(Cost):
    """max(0, 1 − y·h)"""

    smooth = False

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Wedge(1.0, 1.0, 0.0)


class Square(Cost):
    """(y − h)²/2"""

    of_margin, of_residual, squared = False, True, True

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Quadratic(1.0, label)


class Written(Cost):
    """A loss of the student's output g(h), where the loss or g is a user's function."""

    of_margin = even = False

    def __init__(
        self, loss: UserFunction | None, output: UserFunction | None, labels: Sequence[float]
    ) -> None:
        self._loss, self._output, self.squared = loss, output, loss is None
        functions = [function for function in (loss, output) if function]
        self.parameters = {k: v for f in functions for k, v in f.parameters.items()}
        self.defaults = {k: v for f in functions for k, v in f.defaults.items()}
        self._trial = trial = {k: v for f in functions for k, v in f.trial.items()}
        self._shape = Shape([self._function(trial, jnp.float64(y)) for y in labels])
        self.convex, self.jumps = self._shape.convex, self._shape.jumps
        self.smooth = not self._shape.kinks

    @functools.cached_property
    def of_residual(self) -> bool:  # type: ignore[override]
        return is_of_residual(self._function, self._trial)

    def potential(self, known: Known, label: Array | float) -> Potential:
        return self._shape.potential(self._function(known, jnp.asarray(label, float)))

    def _function(self, known: Known, label: Array) -> Callable[[Array], Array]:
        def value(field: Array) -> Array:
            output = self._output(known, field) if self._output else field
            return self._loss(known, label, output) if self._loss else (label - output) ** 2 / 2

        return value


class UserLoss(Cost):
    """A user's `Loss`."""

    of_margin = even = False

    def __init__(self, loss: Loss, labels: Sequence[float]) -> None:
        self._loss, self.parameters, self.defaults = loss, loss.parameters, loss.defaults
        self._trial = trial = trial_values(loss)
        shape = Shape([lambda h, y=y: loss.potential(trial, y).value(h) for y in labels])  # type: ignore[misc]
        self.convex, self.jumps, self.smooth = shape.convex, shape.jumps, not shape.kinks

    @functools.cached_property
    def of_residual(self) -> bool:  # type: ignore[override]
        return is_of_residual(lambda known, y: self.potential(known, y).value, self._trial)

    def potential(self, known: Known, label: Array | float) -> Potential:
        return self._loss.potential(known, label)


_NAMED = {
    "error_count": ErrorCount,
    "margin": Margin,
    "square": Square,
    "logistic": Logistic,
    "hinge": Hinge,
}
_ACTIVATIONS = {"linear": None, "tanh": jnp.tanh}


def loss_of(loss: Any, activation: Any, binary: bool) -> tuple[Cost, Cost]:
    """The loss that these arguments of a network name, and the squared error of its output."""
    if not callable(activation):
        activation = choose("activation", activation, _ACTIVATIONS, ", or a function of h")
    output = activation and UserFunction(activation, "activation", "h")
    labels = (-1.0, 1.0) if binary else (-1.7, 0.1, 0.9)
    error = Written(None, output, labels) if output else Square()
    if callable(loss):
        return Written(UserFunction(loss, "loss", "y, h"), output, labels), error
    if isinstance(loss, Loss):
        named: Cost = UserLoss(loss, labels)
    else:
        named = choose("loss", loss, _NAMED, ", a function of (y, h), or a Loss")()
    if output and not named.squared:
        raise ValueError(
            f"the loss {loss!r} acts on the student's field, so an activation has no meaning "
            "for it: use loss='square' or a function"
        )
    return error if named.squared else named, error
