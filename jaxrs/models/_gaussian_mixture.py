"""Telling two Gaussian clusters apart, after Mignacco, Krzakala, Lu, Urbani and Zdeborová (2020).

An input is x = y v/√N + √Δ z, and the student's field is w·x/√N + b. With R = w·v/N, Q = w·w/N and
M Moreau's envelope of the loss, the least energy of one weight is

    f = α ⟨M(y, yR + b + √(ΔQ) z; Δχ)⟩ + R R̂ + (χ Q̂ − Q χ̂)/2 − (R̂² + Q̂)/(2 (λ + χ̂)).
"""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrs import H, Model, Order, Parameter
from jaxrs.models import _margins
from jaxrs.models._finite import estimators
from jaxrs.parts import Family


def _gen_error(R: Array, Q: Array, bias: Array, balance: Array, noise: Array) -> Array:
    spread = jnp.sqrt(noise * Q)
    return balance * H((R + bias) / spread) + (1 - balance) * H((R - bias) / spread)


def _build(loss: Any) -> Model:
    _margins.checked(loss)

    def f(
        R: Array,
        Q: Array,
        bias: Array,
        response: Array,
        R_hat: Array,
        Q_hat: Array,
        response_hat: Array,
        alpha: Array,
        balance: Array,
        noise: Array,
        weight_decay: Array,
    ) -> Array:
        plus, minus = (
            _margins.mean_envelope(loss, noise * response, y, R + y * bias, jnp.sqrt(noise * Q))
            for y in (1.0, -1.0)
        )
        pairs = R * R_hat + (response * Q_hat - Q * response_hat) / 2
        weights = (R_hat**2 + Q_hat) / (2 * (weight_decay + response_hat))
        return alpha * (balance * plus + (1 - balance) * minus) + pairs - weights

    positive = Parameter(0, exclude="lower")
    return Model(
        f,
        {
            "R": Order(None, None, "min"),
            "Q": Order(0, None, "min"),
            "bias": Order(None, None, "min"),
            "response": Order(0, None, "max"),
            "R_hat": Order(None, None, "conjugate"),
            "Q_hat": Order(0, None, "conjugate"),
            "response_hat": Order(0, None, "conjugate"),
        },
        parameters={
            "alpha": positive,
            "balance": Parameter(0, 1, exclude="both"),
            "noise": positive,
            "weight_decay": Parameter(0),
        },
        ground_state=True,
        observables={"gen_error": _gen_error},
        unique=True,
        sampler=estimators.gaussian_mixture(loss),
        labels={
            "alpha": r"$\alpha$",
            "balance": r"$\rho$",
            "noise": r"$\Delta$",
            "weight_decay": r"$\lambda$",
            "gen_error": r"$\varepsilon_g$",
        },
    )


class GaussianMixture(Family):
    """A linear classifier of two Gaussian clusters, with a `bias` that is not penalised.

    The parameters are `alpha`, the chance `balance` of the label +1, the variance `noise` of a
    cluster, and `weight_decay`. `gen_error` is the rate of errors.

    Args:
        loss: "square", "hinge", "logistic", or a convex function of the label y and the field h.
    """

    def __init__(self, loss: Any = "hinge") -> None:
        super().__init__(_build, {"loss": loss}, name=type(self).__name__ + "({loss})")
