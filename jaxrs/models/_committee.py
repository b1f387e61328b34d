"""The committee machine y = sign(Σ sign zₖ), learnt as well as it can be (Aubin et al. 2018).

With the K × K overlap q, the known part ω ~ N(0, q) of the teacher's fields, and z ~ N(ω, 1 − q),

    βf = ½ tr(q q̂) − ψ(q̂) − α ⟨Σ_y P(y | ω) ln P(y | ω)⟩,
    ψ = ⟨ln Σ_w P(w) exp(−½ wᵀ q̂ w + wᵀ(q̂ w* + √q̂ t))⟩.

The units are alike, so q has two eigenvalues: one for the mean of the units, and one for the K − 1
differences between them. The units have specialised where the second is not 0.
"""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import helmert

from jaxrs import BoundaryState, H, Model, Order, Parameter, gaussian_mean, log_H
from jaxrs.models._counts import counted
from jaxrs.models._finite import committees
from jaxrs.parts import Family, bivariate_H, choose, formula_of, root

_MOST_UNITS = 2
_IMPOSSIBLE = 1e-15  # A probability below this is rounding, and adds nothing to an entropy.

# A turn has this width in a field. The nodes crowd about it only if the field's spread is more than
# mild, and if it lies within the bulk of the Gaussian.
_WIDTH, _MILD, _BULK = 2.0, 0.5, 7.0

Known = Mapping[str, Array]


class _OneUnit:
    """The label of a perceptron, given the known part of its field."""

    def __init__(self, known: Array, unknown: Array) -> None:
        self._slope = jnp.sqrt(known[0] / unknown[0])

    def entropy(self) -> Array:
        return -2 * gaussian_mean(lambda u: H(self._slope * u) * log_H(self._slope * u))

    def error(self) -> Array:
        return jnp.arctan2(1, self._slope) / np.pi


class _TwoUnits:
    """The label of two units. Along (1, 1) and (1, −1), ω has the standard components u and v.

    What is unknown of the two fields has the same variance in each. It is correlated, because their
    sum is known better than their difference.
    """

    def __init__(self, known: Array, unknown: Array) -> None:
        self._of_u, self._of_v = jnp.sqrt(known / unknown.sum())
        self._correlation = (unknown[0] - unknown[1]) / unknown.sum()

    def chances(self, u: Array, v: Array) -> tuple[Array, Array]:
        """That both fields are positive, so that y = 1, and that they differ, so that y = 0."""
        first, second = self._of_u * u + self._of_v * v, self._of_u * u - self._of_v * v
        plus = bivariate_H(-first, -second, self._correlation)
        return plus, H(-first) + H(-second) - 2 * plus

    def entropy(self) -> Array:
        """The label −1 adds as much as +1 does. The integrand turns where either field is 0.

        While v matters little, the outer variable is u. The rules then keep the symmetry between
        the units, which holds the unspecialised state on its bound. Later the turns are
        sharp, so the axes are rotated until the outer variable is the first field, and the inner
        one meets only the turn of the second.
        """
        of_u, of_v = jax.lax.stop_gradient((self._of_u, self._of_v))
        sharp = of_v > _MILD
        angle = jnp.where(sharp, jnp.arctan2(of_v, of_u), 0)
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        of_x, of_y = of_u * cos - of_v * sin, of_u * sin + of_v * cos  # In the second field.

        def given(x: Array) -> Array:
            def surprise(y: Array) -> Array:
                plus, tie = self.chances(cos * x + sin * y, sin * x - cos * y)
                return 2 * _surprise(plus) + _surprise(tie)

            matters = sharp & (jnp.abs(of_x * x) < _BULK * of_y)
            turn = jax.lax.stop_gradient(jnp.where(matters, -of_x * x / of_y, 0))
            return gaussian_mean(
                surprise, center=turn, width=jnp.where(matters, _WIDTH / of_y, np.inf)
            )

        return gaussian_mean(given, width=_WIDTH / jnp.hypot(of_u, of_v))

    def error(self) -> Array:
        """The chance that the likeliest label is wrong.

        To answer 0 is wrong half of the time. To answer ±1 gains on that once ±u passes an edge.
        """

        def gain(u: Array, v: Array) -> Array:
            return jnp.subtract(*self.chances(u, v))

        def given(v: Array) -> Array:
            edge = root(lambda u: gain(u, v), 0, np.inf, abs(v) + 1)
            return gaussian_mean(lambda u: (u > edge) * gain(u, v), center=[edge], width=0)

        return 1 / 2 - 2 * gaussian_mean(given, width=1 / (self._of_v + _IMPOSSIBLE))


def _surprise(chance: Array) -> Array:
    return -chance * jnp.log(jnp.abs(chance) + _IMPOSSIBLE)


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

    def fields(known: Known) -> _OneUnit | _TwoUnits:
        return (_OneUnit if units == 1 else _TwoUnits)(
            stacked(known, overlaps), stacked(known, rests)
        )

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
