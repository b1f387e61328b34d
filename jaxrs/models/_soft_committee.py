"""The soft committee machine at high temperature, after Biehl, Schlösser and Ahr (1998).

Its K units have normalised weights, and its output is Σ g(wₖ·x)/√K. The teacher is the same network
with orthonormal weights. With the overlaps R of student and teacher, and Q of the student's units,

    βf = load · K · ε − ½ ln det(Q − R Rᵀ),    ε = [Σ c(Qᵢⱼ) − 2 Σ c(Rᵢⱼ) + Σ c(δᵢⱼ)]/(2K),

where c(ρ) = ⟨g(x) g(y)⟩ for standard normal x and y with the correlation ρ. The form for ReLU is
that of Oostwal, Straat and Biehl (2021).
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs import Model, Order, Parameter
from jaxrs.models._counts import counted
from jaxrs.models._finite import committees
from jaxrs.parts import Family, choose, logdet

_MOST_UNITS = 8

_KERNELS = {
    "erf": lambda rho: 2 / np.pi * jnp.arcsin(rho / 2),
    "relu": lambda rho: rho / 4 + (jnp.sqrt(1 - rho**2) + rho * jnp.arcsin(rho)) / (2 * np.pi),
}


def _build(units: int, activation: str) -> Model:
    c, one = choose("activation", activation, _KERNELS), np.eye(units)

    def gen_error(R: Array, Q: Array) -> Array:
        # The diagonals of Q and δ are both 1, where the formula for ReLU has no derivative.
        own = c(Q[np.tril_indices(units, -1)]).sum() + units * (units - 1) / 2 * c(0.0)
        return (own + units * c(1.0) - c(R).sum()) / units

    def beta_f(R: Array, Q: Array, load: Array) -> Array:
        return load * units * gen_error(R, Q) - logdet(Q - R @ R.T) / 2

    # Each unit sees all teachers alike, or follows one of them, or avoids one.
    shared = np.full((units, units), 1 / units)
    starts = [
        0.8 * shared + own * (one - shared) for own in (0.0, 0.9, -0.9)[: 1 + 2 * (units > 1)]
    ]
    return Model(
        beta_f,
        {
            "R": Order(-1, 1, "min", shape=(units, units)),
            "Q": Order(
                lambda R: R @ R.T,
                None,
                "min",
                shape=(units, units),
                structure="semidefinite",
                diagonal=1,
            ),
        },
        parameters={"load": Parameter(0)},
        observables={
            "gen_error": gen_error,
            "specialisation": lambda R: (R.max(axis=1) - R.min(axis=1)).mean(),
        },
        starts=[{"R": R} for R in starts],
        symmetry={"R": "permutation", "Q": "permutation"},
        sampler=committees.soft(units, activation),
        labels={"gen_error": r"$\varepsilon_g$"},
    )


class SoftCommittee(Family):
    """A network with K hidden units that learns from one like itself, at high temperature.

    The parameter is the `load`, β · examples/(KN). `R` and `Q` are full K × K matrices, and the K!
    copies of a state count as one. `specialisation` is how far a unit's overlaps with the teacher's
    units lie apart, and `gen_error` is half the squared error.

    Args:
        units: K, at most 8.
        activation: "erf", for g(x) = erf(x/√2), or "relu".
    """

    def __init__(self, units: Any = 2, activation: str = "erf") -> None:
        units = counted("units", units, 1, _MOST_UNITS, "the unknowns grow as their square")
        name = type(self).__name__ + "({units}, activation={activation})"
        super().__init__(_build, {"units": units, "activation": activation}, name=name)
