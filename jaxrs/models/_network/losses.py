"""Losses: the energy of one example, as a function of its label y and the student's field h."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.special import softplus
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import chosen
from jaxrs.models._network.closed_forms import Quadratic, Step, Wedge
from jaxrs.models._network.parts import Known, Part, Shape, UserFunction
from jaxrs.models._network.potentials import Potential


class Loss(Part):
    """A loss.

    Attributes:
        of_margin: It needs y = ±1, and its `potential` is a function of y·h.
        even: It is unchanged when y and h both change sign.
        convex: In h, at its parameters' defaults.
        always_convex: At any values of them too.
        jumps: It has a step in h.
        smooth: It has neither a step nor a kink.
        squared: It is half a squared error.
        gibbs_at_zero: The Gibbs measure has closed forms that hold at T = 0.
    """

    of_margin = even = convex = smooth = True
    jumps = squared = gibbs_at_zero = False

    @property
    def always_convex(self) -> bool:
        return self.convex and not self.parameters

    def potential(self, known: Known, label: Array | float) -> Potential:
        raise NotImplementedError


class ErrorCount(Loss):
    """1 if y·h < 0"""

    convex, smooth, jumps, gibbs_at_zero = False, False, True, True

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Step(None)


class Margin(ErrorCount):
    """1 if y·h < margin"""

    parameters, defaults = {"margin": Parameter()}, {"margin": 0.0}

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Step(known["margin"])


class Logistic(Loss):
    """ln(1 + e^(−y·h))"""

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Potential(lambda x: softplus(-x), jnp.zeros(1), 2.0)


class Hinge(Loss):
    """max(0, 1 − y·h)"""

    smooth = False

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Wedge(1.0, 1.0, 0.0)


class Square(Loss):
    """(y − h)²/2"""

    of_margin, squared = False, True

    def potential(self, known: Known, label: Array | float) -> Potential:
        return Quadratic(1.0, label)


class Written(Loss):
    """A loss of the student's output g(h), where the loss or g is a user's function."""

    of_margin = even = False

    def __init__(
        self, loss: UserFunction | None, output: UserFunction | None, labels: Sequence[float]
    ) -> None:
        self._loss, self._output, self.squared = loss, output, loss is None
        functions = [function for function in (loss, output) if function]
        self.parameters = {k: v for f in functions for k, v in f.parameters.items()}
        self.defaults = {k: v for f in functions for k, v in f.defaults.items()}
        trial = {k: v for f in functions for k, v in f.trial.items()}
        self._shape = Shape([self._function(trial, jnp.float64(y)) for y in labels])
        self.convex, self.jumps = self._shape.convex, self._shape.jumps
        self.smooth = not self._shape.kinks

    def potential(self, known: Known, label: Array | float) -> Potential:
        return self._shape.potential(self._function(known, jnp.asarray(label, float)))

    def _function(self, known: Known, label: Array) -> Callable[[Array], Array]:
        def value(field: Array) -> Array:
            output = self._output(known, field) if self._output else field
            return self._loss(known, label, output) if self._loss else (label - output) ** 2 / 2

        return value


_NAMED = {
    "error_count": ErrorCount,
    "margin": Margin,
    "square": Square,
    "logistic": Logistic,
    "hinge": Hinge,
}
_ACTIVATIONS = {"linear": None, "tanh": jnp.tanh}


def loss_of(loss: Any, activation: Any, binary: bool) -> tuple[Loss, Loss]:
    """The loss that these arguments of a network name, and the squared error of its output."""
    if not callable(activation):
        activation = chosen("activation", activation, _ACTIVATIONS, ", or a function of h")
    output = activation and UserFunction(activation, "activation", "h")
    labels = (-1.0, 1.0) if binary else (-1.7, 0.1, 0.9)
    error = Written(None, output, labels) if output else Square()
    if callable(loss):
        return Written(UserFunction(loss, "loss", "y, h"), output, labels), error
    named: Loss = chosen("loss", loss, _NAMED, ", or a function of (y, h)")()
    if output and not named.squared:
        raise ValueError(
            f"the loss {loss!r} acts on the student's field, so an activation has no meaning "
            "for it: use loss='square' or a function"
        )
    return error if named.squared else named, error
