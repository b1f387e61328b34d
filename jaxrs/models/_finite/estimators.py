"""Samplers that draw a training set and minimise a convex cost on it.

They serve random features, Gaussian mixtures, kernel ridge regression and softmax regression.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random

from jaxrs import H, Options, Status
from jaxrs.models._finite import convex, sizes
from jaxrs.models._finite.parts import LOSSES
from jaxrs.parts import Plan, Sampler

Outputs = dict[str, Any]

_TESTS = 4000  # New examples on which an error is measured, where no closed form gives it.
_NEWTON_STEPS = 100
_LENGTHS = 0.5 ** np.arange(20)


def _whole(number: float) -> int:
    return max(round(number), 1)


def _fit(inputs: Array, labels: Array, loss: Any, penalties: Array) -> tuple[Array, Array, Array]:
    """The weights, their cost, and a status."""
    each = jax.vmap(loss if callable(loss) else LOSSES[loss])

    def terms(places: Array) -> Array:
        fields, weights = jnp.split(places, [len(labels)])
        return jnp.concatenate([each(labels, fields), penalties * weights**2 / 2])

    smooth = loss in ("square", "logistic")
    weights, status = convex.minimise(inputs, terms, smooth, convex.STEPS)
    return weights, terms(jnp.concatenate([inputs @ weights, weights])).sum(), status


def random_features(activation: Callable[[Array], Array], loss: Any) -> Callable[..., Outputs]:
    """The size is the number of features. They are the true ones, and not their Gaussian model."""

    def newton(
        key: Array, size: int, alpha: float, ratio: float, weight_decay: float, noise: float
    ) -> Outputs:
        rows, dimension, keys = _whole(alpha * size), _whole(ratio * size), random.split(key, 5)
        projections = random.normal(keys[0], (dimension, size)) / dimension**0.5
        teacher = random.normal(keys[1], (dimension,))

        def draw(key: Array, count: int) -> tuple[Array, Array]:
            inputs = random.normal(key, (count, dimension))
            features = jnp.vectorize(activation)(inputs @ projections) / size**0.5
            return features, inputs @ teacher / jnp.linalg.norm(teacher)

        features, fields = draw(keys[2], rows)
        fields += noise**0.5 * random.normal(keys[3], (rows,))
        labels = fields if loss == "square" else jnp.sign(fields)
        weights, cost, status = _fit(features, labels, loss, jnp.full(size, weight_decay))
        features, fields = draw(keys[4], _TESTS)
        own = features @ weights
        errors = (own - fields) ** 2 / 2 if loss == "square" else own * fields <= 0
        return {
            "R": jnp.mean(own * fields),
            "Q": jnp.mean(own**2),
            "f": cost / size,
            "gen_error": jnp.mean(errors, dtype=float),
            "status": status,
            "alpha_used": rows / size,
            "ratio_used": dimension / size,
        }

    return newton


def gaussian_mixture(loss: Any) -> Callable[..., Outputs]:
    """The bias is one more weight, with no penalty, on an input that is always 1."""

    def newton(
        key: Array, size: int, alpha: float, balance: float, noise: float, weight_decay: float
    ) -> Outputs:
        rows, keys = _whole(alpha * size), random.split(key, 3)
        center = random.normal(keys[0], (size,))
        center /= jnp.linalg.norm(center)
        labels = jnp.where(random.bernoulli(keys[1], balance, (rows,)), 1.0, -1.0)
        inputs = labels[:, None] * center + noise**0.5 * random.normal(keys[2], (rows, size))
        inputs = jnp.column_stack([inputs / size**0.5, jnp.ones(rows)])
        fitted, cost, status = _fit(
            inputs, labels, loss, jnp.append(jnp.full(size, weight_decay), 0)
        )
        R, Q, bias = fitted[:-1] @ center / size**0.5, jnp.mean(fitted[:-1] ** 2), fitted[-1]
        errors = H(jnp.stack([R + bias, R - bias]) / jnp.sqrt(noise * Q))
        return {
            "R": R,
            "Q": Q,
            "bias": bias,
            "f": cost / size,
            "gen_error": balance * errors[0] + (1 - balance) * errors[1],
            "status": status,
            "alpha_used": rows / size,
        }

    return newton


def kernel_ridge(
    key: Array,
    size: int,
    examples: float,
    ridge: float,
    eigenvalues: Array,
    power: Array,
    noise: float,
) -> Outputs:
    """Each mode is a Gaussian feature. The examples and the spectrum leave no size to choose."""
    rows, (drawing, spoiling) = _whole(examples), random.split(key)
    features, target = random.normal(drawing, (rows, len(power))), jnp.sqrt(power)
    labels = features @ target + noise**0.5 * random.normal(spoiling, (rows,))
    # The singular values serve with no ridge too, whether or not the fit is exact.
    left, values, right = jnp.linalg.svd(features * jnp.sqrt(eigenvalues), full_matrices=False)
    gains = jnp.where(values > 1e-14 * values[0], values / (values**2 + ridge), 0)
    weights = right.T @ (gains * (left.T @ labels))
    estimate = jnp.sqrt(eigenvalues) * weights
    cost = (jnp.sum((labels - features @ estimate) ** 2) + ridge * weights @ weights) / 2
    return {"mse": jnp.sum((estimate - target) ** 2), "f": cost, "examples_used": rows}


class Resampling(Sampler):
    """Kernel ridge regression on rows that are drawn from a data set, and scored on all of them."""

    def __init__(self, kernel: np.ndarray, labels: np.ndarray) -> None:
        self._data = kernel, labels.reshape(len(kernel), -1)

    def plan(self, size: int, point: Mapping[str, Any], options: Options, time: Any) -> Plan:
        rows, method = _whole(float(point["examples"])), sizes.method(options, ["exact"], time)
        values, numbers = (
            (*self._data, point["ridge"], point["noise"]),
            4 * (rows + len(self._data[0])) ** 2,
        )
        return Plan(method, _Resampled(rows), values, {"examples": rows}, numbers)


@dataclasses.dataclass(frozen=True)
class _Resampled:
    rows: int

    def __call__(self, key: Array, values: Any) -> Outputs:
        (kernel, labels, ridge, noise), (drawing, spoiling) = values, random.split(key)
        drawn, shape = (
            random.randint(drawing, (self.rows,), 0, len(labels)),
            (self.rows, labels.shape[1]),
        )
        seen = labels[drawn] + jnp.sqrt(noise / shape[1]) * random.normal(spoiling, shape)
        # With no ridge, a row that is drawn twice makes the matrix singular.
        inverse = jnp.linalg.pinv(
            kernel[drawn][:, drawn] + ridge * jnp.eye(self.rows), hermitian=True
        )
        weights = inverse @ seen
        estimate = kernel[:, drawn] @ weights
        return {
            "mse": jnp.sum((estimate - labels) ** 2) / len(labels),
            "f": jnp.sum(seen * (seen - estimate[drawn])) / 2,
        }


def softmax(classes: int) -> Callable[..., Outputs]:
    """All K weight vectors are trained, by Newton's method with the best of a few step lengths."""

    def newton(key: Array, size: int, alpha: float, weight_decay: float) -> Outputs:
        rows, keys = _whole(alpha * size), random.split(key, 3)
        # Orthogonal vectors of the length √N are what Gaussian ones become as N grows.
        teacher = jnp.linalg.qr(random.normal(keys[0], (size, classes)))[0] * size**0.5
        inputs, tests = (
            random.normal(k, (n, size)) / size**0.5 for k, n in ((keys[1], rows), (keys[2], _TESTS))
        )
        labels = jax.nn.one_hot(jnp.argmax(inputs @ teacher, axis=1), classes)

        def cost(weights: Array) -> Array:
            entropy = -jnp.sum(labels * jax.nn.log_softmax(inputs @ weights))
            return entropy + weight_decay * jnp.sum(weights**2) / 2

        def step(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            weights, _, count = carry
            gradient, curvature = jax.linearize(jax.grad(cost), weights)
            change = jax.scipy.sparse.linalg.cg(curvature, -gradient, tol=1e-6)[0]
            costs = jax.vmap(lambda length: cost(weights + length * change))(_LENGTHS)
            settled = -jnp.vdot(gradient, change) < 1e-12 * costs.min()
            return weights + 0.5 ** jnp.argmin(costs) * change, settled, count + 1

        start = jnp.zeros((size, classes)), jnp.asarray(False), jnp.asarray(0)
        weights, settled, _ = lax.while_loop(lambda c: ~c[1] & (c[2] < _NEWTON_STEPS), step, start)
        wrong = jnp.argmax(tests @ weights, axis=1) != jnp.argmax(tests @ teacher, axis=1)
        return {
            "R": jnp.vdot(weights, teacher) / (size * (classes - 1)),
            "Q": jnp.vdot(weights, weights) / (size * (classes - 1)),
            "f": cost(weights) / size,
            "gen_error": jnp.mean(wrong, dtype=float),
            "status": jnp.where(settled, int(Status.OK), int(Status.NOT_CONVERGED)),
            "alpha_used": rows / size,
        }

    return newton
