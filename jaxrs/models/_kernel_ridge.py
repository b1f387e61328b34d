"""Kernel ridge regression, after Canatar, Bordelon and Pehlevan (2021).

With n examples, the ridge λ, the kernel's eigenvalues η and the target's power t in each mode,

    κ = λ + Σ κη/(κ + nη),    g = Σ nη²/(κ + nη)²,    mse = [Σ tκ²/(κ + nη)² + noise · g]/(1 − g).

The overlaps of the replica calculation all follow from κ. Its equation is the minimum, in ln κ, of
the convex function ln κ + λ/κ + Σ ln(1 + nη/κ)/n, whose terms are of order 1 however small κ is.
"""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs import BoundaryState, Model, Order, Parameter
from jaxrs.models import _resampled_kernel
from jaxrs.models._finite import estimators
from jaxrs.parts import Family

_FEWEST = 1e-100  # It stands for no examples, where the formula is a limit.
_PRECISION = 1e-5  # A kernel may have been computed in single precision, or saved with few digits.


def _potential(log_kappa: Array, examples: Array, ridge: Array, eigenvalues: Array) -> Array:
    n, inverse = examples + _FEWEST, jnp.exp(-log_kappa)
    return log_kappa + ridge * inverse + jnp.log1p(n * eigenvalues * inverse).sum() / n


def _unlearned(kappa: Array, examples: Array, eigenvalues: Array) -> Array:
    """The share κ/(κ + nη) of each mode that the mean estimate misses."""
    return 1 / (1 + examples * eigenvalues / kappa)


def _mse(
    kappa: Array, examples: Array, ridge: Array, eigenvalues: Array, power: Array, noise: Array
) -> Array:
    """By the equation of κ, 1 − g is a sum of positive terms too. So nothing cancels."""
    squares = _unlearned(kappa, examples, eigenvalues) ** 2
    g = examples * ((eigenvalues / kappa) ** 2 * squares).sum()
    rest = (ridge + (eigenvalues * squares).sum()) / kappa
    return ((power * squares).sum() + noise * g) / rest


def _cost(
    kappa: Array, examples: Array, ridge: Array, eigenvalues: Array, power: Array, noise: Array
) -> Array:
    """The least of half the summed squared error plus half the ridge times the squared norm."""
    missed = (power * _unlearned(kappa, examples, eigenvalues)).sum()
    return examples * ridge * (missed + noise) / (2 * kappa)


def _least_squares() -> BoundaryState:
    """With no ridge and more examples than modes, κ = 0: this is ordinary least squares."""

    def unfitted(eigenvalues: Array, power: Array) -> Array:
        return jnp.where(eigenvalues > 0, 0, power).sum()

    def mse(examples: Array, eigenvalues: Array, power: Array, noise: Array) -> Array:
        modes, rest = (eigenvalues > 0).sum(), unfitted(eigenvalues, power)
        return rest + (rest + noise) * modes / (examples - modes)

    def cost(examples: Array, eigenvalues: Array, power: Array, noise: Array) -> Array:
        return (examples - (eigenvalues > 0).sum()) * (unfitted(eigenvalues, power) + noise) / 2

    return BoundaryState(
        -np.inf,
        {"log_kappa": -np.inf, "mse": mse, "f": cost},
        exists=lambda examples, ridge, eigenvalues: (
            (ridge == 0) & (examples > (eigenvalues > 0).sum())
        ),
    )


def _build() -> Model:
    return Model(
        _potential,
        {"log_kappa": Order(None, None, "min")},
        parameters={
            **dict.fromkeys(["examples", "ridge"], Parameter(0)),
            **dict.fromkeys(["eigenvalues", "power"], Parameter(0, rank=1)),
            "noise": Parameter(0),
        },
        requires={
            "eigenvalues and power must have the same length": (
                lambda eigenvalues, power: eigenvalues.shape == power.shape
            ),
            "some eigenvalue must be positive": lambda eigenvalues: eigenvalues.max() > 0,
        },
        diverges=lambda examples, ridge, eigenvalues: (
            (ridge == 0) & (examples == (eigenvalues > 0).sum())
        ),
        ground_state=True,
        observables={"kappa": lambda log_kappa: jnp.exp(log_kappa), "mse": _mse, "f": _cost},
        boundary_states=[_least_squares()],
        starts=[{"log_kappa": lambda ridge, eigenvalues: jnp.log(ridge + eigenvalues.sum())}],
        unique=True,
        sampler=estimators.kernel_ridge,
        labels={"examples": "$n$", "ridge": r"$\lambda$", "kappa": r"$\kappa$"},
    )


class KernelRidge(Family):
    """Kernel ridge regression, from the spectrum of the kernel and of the target.

    The parameters are the number of `examples`, the `ridge` that is added to the kernel matrix, the
    kernel's `eigenvalues`, the target's `power` in each mode, and the variance `noise` of the
    labels. `mse` is the mean squared error against the clean target.
    """

    def __init__(self) -> None:
        super().__init__(_build, {}, name=type(self).__name__ + "()", defaults={"noise": 0.0})

    @classmethod
    def from_data(cls, kernel: Any, labels: Any) -> Self:
        """The model whose examples are drawn, with replacement, from the rows of a data set.

        Its `eigenvalues` and `power` have defaults, and `mse` is the error over all the rows. The
        theory allows for rows that are drawn more than once, and `simulate` draws from the data.

        Args:
            kernel: The kernel between each two rows.
            labels: One for each row, or a row of several, whose errors are added.
        """
        matrix = _kernel_matrix(kernel)
        targets = _numbers("labels", labels)
        if targets.ndim not in (1, 2) or len(targets) != len(matrix):
            raise ValueError(
                f"the kernel has {len(matrix)} rows, but the labels have shape {targets.shape}"
            )
        values, vectors = np.linalg.eigh(matrix / len(matrix))
        if not values[0] >= -_PRECISION * np.abs(values).max() or not values[-1] > 0:
            raise ValueError(
                "a kernel matrix must be positive semi-definite and not 0, but its eigenvalues run "
                f"from {values[0] * len(matrix):.3g} to {values[-1] * len(matrix):.3g}: is it a "
                "matrix of distances?"
            )
        power = ((vectors.T @ targets.reshape(len(matrix), -1)) ** 2).sum(axis=1) / len(matrix)
        # What lies within the rounding of the negative ones, or of the largest, is 0.
        values[values <= max(-2 * values[0], 10 * np.finfo(float).eps * values[-1])] = 0
        defaults = {"eigenvalues": values[::-1].copy(), "power": power[::-1].copy(), "noise": 0.0}
        model, data = cls.__new__(cls), {"data": estimators.Resampling(matrix, targets)}
        name = cls.__name__ + ".from_data()"
        Family.__init__(model, _resampled_kernel.build, data, name=name, defaults=defaults)
        return model


def _kernel_matrix(given: Any) -> np.ndarray:
    matrix = _numbers("kernel", given)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(f"a kernel matrix must be square, but has shape {matrix.shape}")
    if np.abs(matrix - matrix.T).max() > _PRECISION * np.abs(matrix).max():
        raise ValueError("a kernel matrix must be symmetric")
    return (matrix + matrix.T) / 2


def _numbers(name: str, given: Any) -> np.ndarray:
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"the {name} must be real numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        raise ValueError(f"the {name} must be finite, and have no missing values")
    return array.astype(float)
