"""The committee machine y = sign(Σ sign zₖ), learnt as well as it can be (Aubin et al. 2018).

With the K × K overlap q, the known part ω ~ N(0, q) of the teacher's fields, and z ~ N(ω, 1 − q),

    βf = ½ tr(q q̂) − ψ(q̂) − α ⟨Σ_y P(y | ω) ln P(y | ω)⟩,
    ψ = ⟨ln Σ_w P(w) exp(−½ wᵀ q̂ w + wᵀ(q̂ w* + √q̂ t))⟩.

The units are alike, so q has two eigenvalues: one for the mean of the units, and one for the K − 1
differences between them. The units have specialised where the second is not 0.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import helmert

from jaxrs import BoundaryState, H, Model, Order, Parameter, gaussian_mean
from jaxrs.models._counts import counted
from jaxrs.models._finite import committees
from jaxrs.parts import Family, bivariate_H, choose, formula_of, root

_MOST_UNITS = 2
_IMPOSSIBLE = 1e-15  # A probability below this is rounding, and adds nothing to an entropy.

Known = Mapping[str, Array]


class _Fields(NamedTuple):
    """The variances that are known and unknown of the mean field, and of a difference."""

    known: Array
    unknown: Array

    def chances(self, u: Array, v: Array) -> Array:
        """P(y | ω) for y = +1, −1 and 0, where ω has the standard components u and v.

        The label is +1 if both fields are positive. They have the same variance, and are correlated
        because their sum is known better than their difference.
        """
        if len(self.known) == 1:
            x = u * jnp.sqrt(self.known[0] / self.unknown[0])
            return jnp.stack([H(-x), H(x)])
        mean, difference = jnp.sqrt(self.known / self.unknown.sum())
        first, second = mean * u + difference * v, mean * u - difference * v
        correlation = (self.unknown[0] - self.unknown[1]) / self.unknown.sum()
        plus = bivariate_H(-first, -second, correlation)
        minus = plus + H(first) - H(-second)
        return jnp.stack([plus, minus, 1 - plus - minus])

    def mean(self, given: Callable[[Array], Array]) -> Array:
        """The mean over v of given(v). With one unit there is no difference."""
        if len(self.known) == 1:
            return given(jnp.zeros(()))
        return gaussian_mean(
            given, width=jnp.sqrt(self.unknown.sum() / (self.known[1] + _IMPOSSIBLE))
        )

    def entropy(self) -> Array:
        """That of a label, given ω."""

        def surprise(u: Array, v: Array) -> Array:
            chances = self.chances(u, v)
            return -(chances * jnp.log(jnp.abs(chances) + _IMPOSSIBLE)).sum()

        return self.mean(lambda v: gaussian_mean(lambda u: surprise(u, v)))

    def error(self) -> Array:
        """The chance that the likeliest label is wrong. That is 0 until |u| passes a threshold."""
        if len(self.known) == 1:
            return jnp.arctan2(jnp.sqrt(self.unknown[0]), jnp.sqrt(self.known[0])) / np.pi

        def given(v: Array) -> Array:
            edge = root(
                lambda u: self.chances(u, v) @ np.array([1.0, 0, -1]), 0, np.inf, abs(v) + 1
            )

            def wrong(u: Array) -> Array:
                plus, minus, tie = self.chances(u, v)
                return jnp.where(
                    u > edge, minus + tie, jnp.where(u < -edge, plus + tie, plus + minus)
                )

            return gaussian_mean(wrong, center=jnp.stack([-edge, edge]), width=0)

        return self.mean(given)


def _gaussian(q_hat: Array) -> Array:
    return (q_hat - jnp.log1p(q_hat)).sum() / 2


def _binary(q_hat: Array) -> Array:
    """In the eigenvectors of q̂. A teacher and its negative give the same, so only half are
    taken."""
    units = len(q_hat)
    weights = (
        np.array([*itertools.product([1.0, -1.0], repeat=units)]) @ helmert(units, full=True).T
    )

    def log_z(t: Array, teacher: Array) -> Array:
        exponents = weights @ (q_hat * teacher + jnp.sqrt(q_hat) * t) - weights**2 @ q_hat / 2
        return functools.reduce(jnp.logaddexp, exponents) - units * np.log(2)

    def given(teacher: Array) -> Array:
        return gaussian_mean(lambda t: log_z(t, teacher), shape=(units,))

    return jax.vmap(given)(weights[: len(weights) // 2]).mean()


def _build(units: int, prior: str) -> Model:
    psi = choose("prior", prior, {"gaussian": _gaussian, "binary": _binary})
    overlaps = ["q_mean", "q_difference"][:units]
    rests, hats = ["one_minus_" + x for x in overlaps], [x + "_hat" for x in overlaps]

    def stacked(known: Known, names: list[str]) -> Array:
        return jnp.stack([known[name] for name in names])

    def fields(known: Known) -> _Fields:
        return _Fields(stacked(known, overlaps), stacked(known, rests))

    def beta_f(known: Known) -> Array:
        pairs = sum(known[x] * known[hat] for x, hat in zip(overlaps, hats, strict=True)) / 2
        return pairs - psi(stacked(known, hats)) + known["alpha"] * fields(known).entropy()

    def matrix(known: Known) -> Array:
        shared = np.full((units, units), 1 / units)
        return known[overlaps[0]] * shared + known[overlaps[-1]] * (np.eye(units) - shared)

    perfect = BoundaryState(
        units * np.log(2),
        {**dict.fromkeys(overlaps, 1), **dict.fromkeys(hats, np.inf), "gen_error": 0},
        exists=lambda alpha: alpha > 0,
    )
    return Model(
        formula_of([*overlaps, *rests, *hats, "alpha"], beta_f),
        dict.fromkeys(overlaps, Order(0, 1, "min"))
        | dict.fromkeys(hats, Order(0, None, "conjugate")),
        parameters={"alpha": Parameter(0)},
        observables={
            "q": formula_of(overlaps, matrix),
            "gen_error": formula_of([*overlaps, *rests], lambda known: fields(known).error()),
        },
        boundary_states=[perfect] if prior == "binary" else [],
        starts=[dict(zip(overlaps, start, strict=False)) for start in ((0.3, 0.01), (0.8, 0.6))],
        unique=prior == "gaussian",
        sampler=committees.hard(units, prior),
        labels={"alpha": r"$\alpha$", "gen_error": r"$\varepsilon_g$"},
    )


class Committee(Family):
    """The Bayes-optimal student of a fully connected committee of sign units, where sign(0) = 0.

    The parameter is `alpha`, the examples over the N inputs. The overlap `q` is a K × K matrix,
    with the eigenvalues `q_mean` and `q_difference`. `gen_error` is the chance that the likeliest
    label is wrong.

    Args:
        units: K, which is 1 or 2.
        prior: Of the weights: "gaussian" or "binary".
    """

    def __init__(self, units: Any = 2, prior: str = "gaussian") -> None:
        units = counted("units", units, 1, _MOST_UNITS, "more need integrals that nest four deep")
        name = type(self).__name__ + "({units}, prior={prior})"
        super().__init__(_build, {"units": units, "prior": prior}, name=name)
