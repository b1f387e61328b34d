"""Hopfield's associative memory, after Amit, Gutfreund and Sompolinsky (1985).

With m the overlap with one pattern, αr the variance of the others' crosstalk, and D = 1 − β(1 − q),

    βf = βm²/2 + (α/2) [β + ln D − βq/D + β² r (1 − q)] − ∫Dz ln 2cosh β(m + √(αr) z).
"""

import jax.numpy as jnp
from jax import Array

from jaxrs import Model, Order, Parameter, log2cosh
from jaxrs.models._spins import LABELS, WARM, mean_size, sech4, spin_mean
from jaxrs.parts import Family, choose


def _beta_f(overlap: Array, q: Array, r: Array, alpha: Array, temperature: Array) -> Array:
    beta = 1 / temperature
    soft = 1 - beta * (1 - q)
    crosstalk = beta + jnp.log(soft) - beta * q / soft + beta**2 * r * (1 - q)
    site = spin_mean(log2cosh, beta * overlap, beta**2 * alpha * r)
    return beta * overlap**2 / 2 + alpha * crosstalk / 2 - site


def _replicon(overlap: Array, q: Array, r: Array, alpha: Array, temperature: Array) -> Array:
    squares = spin_mean(sech4, overlap / temperature, alpha * r / temperature**2)
    return 1 - alpha * squares / (temperature - (1 - q)) ** 2


def _ground(overlap: Array, response: Array, r: Array, alpha: Array) -> Array:
    """f as T → 0, with the response β(1 − q)."""
    crosstalk = r * response - response / (1 - response)
    return overlap**2 / 2 + alpha * crosstalk / 2 - mean_size(overlap, alpha * r)


_OVERLAP, _NOISE = Order(-1, 1, "min"), Order(0, None, "conjugate")
_LOAD = {"alpha": Parameter(0, exclude="lower")}


def _gibbs_model() -> Model:
    order = {"overlap": _OVERLAP, "q": Order(0, 1, "max"), "r": _NOISE}
    observables = {"replicon": _replicon}
    return Model(_beta_f, order, parameters=_LOAD, requires=WARM, observables=observables)


def _ground_model() -> Model:
    order = {"overlap": _OVERLAP, "response": Order(0, 1, "max"), "r": _NOISE}
    return Model(_ground, order, parameters=_LOAD, ground_state=True)


def _build(setting: str) -> Model:
    model = choose("setting", setting, {"gibbs": _gibbs_model, "minimum": _ground_model})()
    return model.replace(labels=LABELS)


class Hopfield(Family):
    """The associative memory of Hopfield, after Amit, Gutfreund and Sompolinsky (1985).

    It stores αN patterns. The parameters are `alpha` and `temperature`. The theory is replica
    symmetric, and `overlap` is that with one pattern: retrieval is often a metastable state.

    Args:
        setting: "gibbs", or "minimum" for T = 0.
    """

    def __init__(self, *, setting: str = "gibbs") -> None:
        name = type(self).__name__ + "(setting={setting})"
        super().__init__(_build, {"setting": setting}, name=name)
