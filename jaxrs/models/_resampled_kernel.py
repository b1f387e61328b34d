"""Kernel ridge regression on examples that are drawn, with replacement, from P rows of data.

A row that is drawn twice teaches little the second time, and one that was drawn is nearly exact
when it is tested. The theory for endless data misses both, by a fifth at n = P/4. Here each row is
drawn a Poisson number of times with the mean n/P, as in the bootstrap of Malzahn and Opper (2003).

With u = κ/(κ + nη) for each mode, G = Σ ηu and x = Σ (1 − u)/P, the equation of κ becomes

    1/κ = ⟨1/(λ(1 − x) + sG)⟩,

where s is how often the row of a given example was drawn. As P → ∞, s = 1 and κ = λ + G.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from jaxrs import Model, Order, Parameter
from jaxrs.parts import Sampler

_TERMS = 128  # Of a Poisson mean. They reach ten standard deviations to each side.


class _Draws(NamedTuple):
    """The values of s, their chances, and λ(1 − x) + sG at each."""

    counts: Array
    chances: Array
    divisors: Array


def _draws(kappa: Array, examples: Array, ridge: Array, eigenvalues: Array) -> tuple[Array, _Draws]:
    """The share u of each mode that is missed, and the distribution of s.

    A wide Poisson distribution is so smooth that every few of its terms give the same mean.
    """
    rate, missed = examples / len(eigenvalues), kappa / (kappa + examples * eigenvalues)
    stride = jnp.maximum(jnp.floor(jnp.sqrt(rate) / 3), 1)
    others = jnp.maximum(jnp.floor(rate) - stride * _TERMS / 2, 0) + stride * np.arange(_TERMS)
    chances = jax.nn.softmax(others * jnp.log(rate) - gammaln(others + 1))
    divisors = ridge * missed.mean() + (1 + others) * (eigenvalues @ missed)
    return missed, _Draws(1 + others, chances, divisors)


def _mismatch(log_kappa: Array, examples: Array, ridge: Array, eigenvalues: Array) -> Array:
    """The square of the logarithm of the ratio of the two sides, which rises with κ."""
    _, draws = _draws(jnp.exp(log_kappa), examples, ridge, eigenvalues)
    return (log_kappa + jnp.log(draws.chances @ (1 / draws.divisors))) ** 2


def _mse(
    kappa: Array, examples: Array, ridge: Array, eigenvalues: Array, power: Array, noise: Array
) -> Array:
    """The bias Σ t u² and the noise are magnified by the variance, over the rows, of the weight
    1/(1 − x + sG/λ) that a row's label leaves to the other rows."""
    u, (s, chances, divisors) = _draws(kappa, examples, ridge, eigenvalues)
    G, rate = eigenvalues @ u, examples / len(u)
    x = rate * G / kappa
    of_unseen = jnp.exp(-rate) * (x / u.mean()) ** 2
    variance = of_unseen + rate * chances @ (((s * G - ridge * x) / divisors) ** 2 / s)
    spread = jnp.sum((eigenvalues * u) ** 2) / (1 + variance)
    of_noise = examples * spread * chances @ divisors**-2
    return (power @ u**2 + noise * of_noise) / (1 - len(u) * spread * variance / G**2)


def _cost(
    kappa: Array, examples: Array, ridge: Array, eigenvalues: Array, power: Array, noise: Array
) -> Array:
    u, (s, chances, divisors) = _draws(kappa, examples, ridge, eigenvalues)
    unfitted = chances @ ((ridge * u.mean() + (s - 1) * (eigenvalues @ u)) / divisors)
    return examples * (ridge * power @ u / kappa + noise * unfitted) / 2


def build(data: Sampler) -> Model:
    """The model whose P eigenvalues, zeros included, are those of the kernel matrix over P."""
    return Model(
        _mismatch,
        {"log_kappa": Order(None, None, "min")},
        parameters={
            "examples": Parameter(0, exclude="lower"),
            "ridge": Parameter(0),
            **dict.fromkeys(["eigenvalues", "power"], Parameter(0, rank=1)),
            "noise": Parameter(0),
        },
        ground_state=True,
        observables={"kappa": lambda log_kappa: jnp.exp(log_kappa), "mse": _mse, "f": _cost},
        starts=[{"log_kappa": lambda ridge, eigenvalues: jnp.log(ridge + eigenvalues.sum())}],
        unique=True,
        sampler=data,
        labels={"examples": "$n$", "ridge": r"$\lambda$", "kappa": r"$\kappa$"},
    )
