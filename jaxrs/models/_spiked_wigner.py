"""The spiked Wigner matrix Y = x xᵀ/√N + √Δ Z, after Lesieur, Krzakala and Zdeborová (2017).

With m the overlap of the posterior mean with the signal, and A = m/Δ,

    βf = m²/(4Δ) − ⟨ln ∫dP(x) exp(−A x²/2 + (A x* + √A z) x)⟩.

Each prior here is a mixture of Gaussians, some of no width, so the inner integral is a closed form.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs import Model, Order, Parameter, gaussian_mean
from jaxrs.models._finite import spikes
from jaxrs.parts import Family, choose, formula_of


class _Component(NamedTuple):
    weight: Any
    mean: float
    variance: float


_PRIORS: dict[str, Callable[[Any], list[tuple[Any, float, float]]]] = {
    "gaussian": lambda _: [(1.0, 0, 1)],
    "binary": lambda _: [(0.5, 1, 0), (0.5, -1, 0)],
    "gauss_bernoulli": lambda rho: [(1 - rho, 0, 0), (rho, 0, 1)],
    "sparse_binary": lambda rho: [(1 - rho, 0, 0), (rho / 2, 1, 0), (rho / 2, -1, 0)],
}
"""The weight, mean and variance of each component, given the density. That is ⟨x²⟩ for all."""

_DENSE = ("gaussian", "binary")


def _beta_f(components: list[_Component], overlap: Array, noise: Array) -> Array:
    A = overlap / noise

    def log_z(B: Array) -> Array:
        logs = (
            jnp.log(weight)
            - jnp.log1p(A * variance) / 2
            + (B**2 * variance + 2 * B * mean - A * mean**2) / (2 * (1 + A * variance))
            for weight, mean, variance in components
        )
        return functools.reduce(jnp.logaddexp, logs)

    def given(true: _Component) -> Array:
        center, spread = A * true.mean, jnp.sqrt(A + A**2 * true.variance)
        return true.weight * gaussian_mean(lambda z: log_z(center + spread * z))

    # The component with the mean −1 mirrors that with +1.
    sites = sum(given(x) * (2 if x.mean else 1) for x in components if x.mean >= 0)
    return overlap**2 / (4 * noise) - sites


def _build(prior: str) -> Model:
    mixture, own = choose("prior", prior, _PRIORS), [] if prior in _DENSE else ["density"]

    def beta_f(known: Mapping[str, Array]) -> Array:
        components = [_Component(*x) for x in mixture(known.get("density"))]
        return _beta_f(components, known["overlap"], known["noise"])

    power = formula_of(own, lambda known: known.get("density", 1.0))
    mse = formula_of([*own, "overlap"], lambda known: known.get("density", 1) - known["overlap"])
    return Model(
        formula_of(["overlap", *own, "noise"], beta_f),
        {"overlap": Order(0, power, "min")},
        parameters={
            **dict.fromkeys(own, Parameter(0, 1, exclude="lower")),
            "noise": Parameter(0, exclude="lower"),
        },
        observables={"mse": mse},
        uninformed={"overlap": 0},
        sampler=formula_of(
            ["key", "size", *own, "noise"], functools.partial(spikes.sample, mixture)
        ),
        labels={"density": r"$\rho$", "noise": r"$\Delta$", "overlap": "$m$"},
    )


class SpikedWigner(Family):
    """The Bayes-optimal estimate of a vector x from the matrix x xᵀ/√N with Gaussian noise added.

    The parameters are the variance `noise` and, for a sparse prior, the share `density` of elements
    that are not 0. `mse` is for one element, and is ⟨x²⟩ − `overlap`. A phase diagram is shaded as
    easy, hard and impossible.

    Args:
        prior: "gaussian" or "binary", or their sparse forms "gauss_bernoulli" and "sparse_binary".
    """

    def __init__(self, prior: str = "gauss_bernoulli") -> None:
        super().__init__(_build, {"prior": prior}, name=type(self).__name__ + "({prior})")
