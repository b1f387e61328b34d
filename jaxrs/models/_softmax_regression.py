"""Softmax regression with K classes, on the labels of a teacher with K Gaussian weight vectors.

Adding one vector to every class changes nothing, so the fields have K − 1 dimensions. The problem
is convex and treats the classes alike, so there the matrices R, Q and χ are multiples of the
identity. With M Moreau's envelope of the cross-entropy in those dimensions, the least energy over N
is

    f = αK ⟨P(first class | h) M(h; χ)⟩ + (K − 1) [R R̂ + (χ Q̂ − Q χ̂)/2 − (R̂² + Q̂)/(2 (λ +
    χ̂))].
"""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.linalg import helmert

from jaxrs import H, Model, Order, Parameter, gaussian_mean
from jaxrs.models._counts import counted
from jaxrs.models._finite import estimators
from jaxrs.parts import Family, bivariate_H, envelope

_MOST_CLASSES = 5
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(48)


def _chance_of_winning(leads: Array) -> Array:
    """That the first field is the largest, if it leads by so much before each gets a unit noise."""
    if len(leads) == 1:
        return H(-leads[0] / 2**0.5)
    if len(leads) == 2:
        return bivariate_H(-leads[0] / 2**0.5, -leads[1] / 2**0.5, 0.5)
    # The factors have the slope 1 at every point of the model, so one fixed rule is always exact.
    return H(-leads - _NODES[:, None]).prod(axis=1) @ (_WEIGHTS / _WEIGHTS.sum())


def _build(classes: int) -> Model:
    basis = helmert(classes).T  # Orthonormal columns, each of which sums to 0.
    leads = basis[0] - basis[1:]

    def cross_entropy(h: Array) -> Array:
        return functools.reduce(jnp.logaddexp, -(leads * h).sum(axis=1), jnp.zeros(()))

    def f(
        R: Array,
        Q: Array,
        response: Array,
        R_hat: Array,
        Q_hat: Array,
        response_hat: Array,
        alpha: Array,
        weight_decay: Array,
    ) -> Array:
        slope, spread = R / jnp.sqrt(Q - R**2), jnp.sqrt(Q)

        def loss(z: Array) -> Array:
            least = envelope(cross_entropy, spread * z, response, vector=True)
            return _chance_of_winning(slope * (leads * z).sum(axis=1)) * least

        pairs = R * R_hat + (response * Q_hat - Q * response_hat) / 2
        weights = (R_hat**2 + Q_hat) / (2 * (weight_decay + response_hat))
        examples = classes * gaussian_mean(loss, shape=(classes - 1,))
        return alpha * examples + (classes - 1) * (pairs - weights)

    def gen_error(R: Array, Q: Array) -> Array:
        """The first class has the teacher's field x and the student's y. Each other class is below
        it for the teacher with one chance, and for both with a smaller one."""
        cosine, sine = R / jnp.sqrt(Q), jnp.sqrt((Q - R**2) / Q)

        def missed(z: Array) -> Array:
            x, y = z[0], cosine * z[0] + sine * z[1]
            return H(-x) ** (classes - 1) - bivariate_H(-x, -y, cosine) ** (classes - 1)

        return classes * gaussian_mean(missed, shape=(2,))

    return Model(
        f,
        {
            "R": Order(None, None, "min"),
            "Q": Order(0, None, "min"),
            "response": Order(0, None, "max"),
            "R_hat": Order(0, None, "conjugate"),
            "Q_hat": Order(0, None, "conjugate"),
            "response_hat": Order(0, None, "conjugate"),
        },
        parameters={
            "alpha": Parameter(0, exclude="lower"),
            "weight_decay": Parameter(0, exclude="lower"),
        },
        ground_state=True,
        observables={"gen_error": gen_error},
        starts=[{"R": 0.5, "Q": 1.0, "response": 1.0}],
        unique=True,
        sampler=estimators.softmax(classes),
        labels={
            "alpha": r"$\alpha$",
            "weight_decay": r"$\lambda$",
            "gen_error": r"$\varepsilon_g$",
        },
    )


class SoftmaxRegression(Family):
    """The least cross-entropy plus λ|W|²/2, where the label is the largest of a teacher's fields.

    The parameters are `alpha` and `weight_decay` (λ). `gen_error` is the rate of errors. `R`, `Q`
    and `response` are those of any one difference between classes, normalised to a unit vector.

    Args:
        classes: From 2 to 5. With 4 or 5, a small penalty may need `Options(tolerance=...)`.
    """

    def __init__(self, classes: Any = 3) -> None:
        classes = counted(
            "classes", classes, 2, _MOST_CLASSES, "each adds a dimension to an integral"
        )
        super().__init__(_build, {"classes": classes}, name=type(self).__name__ + "({classes})")
