"""Finite committee machines: Langevin dynamics for soft units, and message passing for signs."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax, random
from scipy.integrate import quad
from scipy.special import erf, eval_hermitenorm, factorial
from scipy.stats import norm

from jaxrs import log_H
from jaxrs.models._finite import langevin
from jaxrs.parts import log_bivariate_H

Outputs = dict[str, Any]

_ACTIVATIONS: dict[str, Callable[[float], Any]] = {
    "erf": lambda x: erf(x / 2**0.5),
    "relu": lambda x: max(x, 0),
}
_TERMS = 60  # Of a Hermite series.
_DURATION = 60.0  # Of a run, in the time in which a free weight forgets its value.
_PASSES, _DAMPING = 120, 0.5
_TESTS = 4000


def _hermite_power(activation: str) -> np.ndarray:
    """The share of ⟨g²⟩ in each Hermite polynomial. The last takes all that is left."""
    g = _ACTIVATIONS[activation]

    def mean(f: Callable[[float], float]) -> float:
        return sum(quad(lambda x: f(x) * norm.pdf(x), *ends)[0] for ends in ((-12, 0), (0, 12)))

    def coefficient(n: int) -> float:
        return mean(lambda x: g(x) * eval_hermitenorm(n, x) / factorial(n) ** 0.5)

    power = np.array([coefficient(n) ** 2 for n in range(_TERMS)])
    return np.append(power, max(mean(lambda x: g(x) ** 2) - power.sum(), 0))


def soft(units: int, activation: str) -> Callable[..., Outputs]:
    """At high temperature the energy is N · load · K times the error over all inputs.

    That error comes from Mehler's series in the overlaps, and not from the theory's closed form.
    One student begins at the teacher and one at random, and they must agree.
    """

    def langevin_dynamics(key: Array, size: int, load: Array) -> Outputs:
        if size < 2 * units:
            raise ValueError(
                f"{units} units and their teacher's need a size of {2 * units} or more"
            )
        series, (first, moving) = _hermite_power(activation)[::-1], random.split(key)
        teacher = np.eye(units, size) * size**0.5

        def overlaps(weights: Array) -> tuple[Array, Array]:
            return weights @ teacher.T / size, weights @ weights.mT / size

        def error(weights: Array) -> Array:
            R, Q = overlaps(weights)
            Q = jnp.where(np.eye(units), 1, Q)
            own, shared, true = (jnp.polyval(series, x).sum() for x in (Q, R, np.eye(units)))
            return (own - 2 * shared + true) / (2 * units)

        gradient = jax.vmap(jax.grad(lambda weights: size * load * units * error(weights)))
        dynamics = langevin.Dynamics(gradient, 2 * load, jnp.ones(()), spherical=True)
        starts = jnp.stack([teacher, langevin.on_sphere(random.normal(first, teacher.shape))])
        steps = jnp.asarray(_DURATION * (8 + 3 * load), int)
        records = langevin.equilibrium(dynamics, starts, moving, steps)
        errors = jax.vmap(jax.vmap(error))(records).mean(axis=0)
        R, Q = (x[:, 0].mean(axis=0) for x in overlaps(records))
        return {
            "R": R,
            "Q": Q,
            "gen_error": errors.mean(),
            "specialisation": (R.max(axis=1) - R.min(axis=1)).mean(),
            "disagreement": (errors[0] - errors[1]) / errors.sum(),
        }

    return langevin_dynamics


def _log_chances(fields: Array, covariance: Array) -> Array:
    """ln P(y | fields) for y = +1, −1 and, with two units, 0."""
    spreads = jnp.sqrt(jnp.diag(covariance))
    x = fields / spreads
    if len(x) == 1:
        return log_H(jnp.array([-1, 1]) * x[0])
    first, second = np.array([[1.0, -1, 1, -1], [1, -1, -1, 1]])  # The signs in each quadrant.
    rho = covariance[0, 1] / spreads.prod()
    logs = log_bivariate_H(-first * x[0], -second * x[1], first * second * rho)
    return jnp.append(logs[:2], jnp.logaddexp(logs[2], logs[3]))


def hard(units: int, prior: str) -> Callable[..., Outputs]:
    """Approximate message passing (Aubin et al. 2018). It begins with no knowledge of the teacher,
    and so finds the metastable state where a better one lies behind a barrier."""
    corners, one = np.array([*itertools.product([1.0, -1.0], repeat=units)]), np.eye(units)

    def label(fields: Array) -> Array:
        """Its index among the chances."""
        vote = jnp.sign(fields).sum(axis=-1)
        return jnp.where(vote > 0, 0, jnp.where(vote < 0, 1, 2))

    def posterior(field: Array, precision: Array) -> tuple[Array, Array]:
        """The mean and the covariance of the weights of one input."""
        if prior == "gaussian":
            covariance = jnp.linalg.inv(one + precision)
            return covariance @ field, covariance
        shares = jax.nn.softmax(corners @ field - (corners @ precision * corners).sum(axis=1) / 2)
        mean = shares @ corners
        return mean, corners.T * shares @ corners - jnp.outer(mean, mean)

    def amp(key: Array, size: int, alpha: float) -> Outputs:
        rows, keys = max(round(alpha * size), 1), random.split(key, 4)
        teacher = random.normal(keys[0], (size, units))
        teacher = jnp.sign(teacher) if prior == "binary" else jnp.linalg.qr(teacher)[0] * size**0.5
        inputs, tests = (
            random.normal(k, (n, size)) / size**0.5 for k, n in ((keys[1], rows), (keys[2], _TESTS))
        )
        labels = label(inputs @ teacher)

        def pull_of(cavity: Array, own: Array, covariance: Array) -> Array:
            return jax.jacfwd(lambda fields: _log_chances(fields, covariance)[own])(cavity)

        def iterate(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
            mean, covariance, old_pull, old_precision, center = state
            cavity = inputs @ mean - old_pull @ covariance
            pull = jax.vmap(pull_of, (0, 0, None))(cavity, labels, covariance)
            # For a student that knows the rule, the curvature has the mean of the squared pull.
            precision = _DAMPING * old_precision + (1 - _DAMPING) * pull.T @ pull / size
            pull = _DAMPING * old_pull + (1 - _DAMPING) * pull
            center = _DAMPING * center + (1 - _DAMPING) * mean
            mean, each = jax.vmap(posterior, (0, None))(
                inputs.T @ pull + center @ precision, precision
            )
            return mean, each.mean(axis=0) + 1e-6 * one, pull, precision, center

        guess = 0.1 * random.normal(keys[3], (size, units))  # It lets the units differ.
        start = guess, jnp.asarray(one), jnp.zeros((rows, units)), jnp.asarray(0 * one), guess
        mean, covariance, *_ = lax.fori_loop(0, _PASSES, iterate, start)
        likeliest = jax.vmap(_log_chances, (0, None))(tests @ mean, covariance).argmax(axis=1)
        q = mean.T @ teacher / size
        return {
            # Which of its units has followed which of the teacher's is a matter of chance.
            "q": jnp.where(jnp.trace(q) >= jnp.trace(q[::-1]), q, q[::-1]),
            "gen_error": jnp.mean(likeliest != label(tests @ teacher), dtype=float),
            "alpha_used": rows / size,
        }

    return amp
