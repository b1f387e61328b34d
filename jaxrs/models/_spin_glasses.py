"""Two spin glasses, written as any user would write a free energy."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.special import H, log2cosh, log_H
from jaxrs._problem.declarations import Breaking, Order, Parameter
from jaxrs._problem.formulas import chosen
from jaxrs._problem.model import Model

_WARM = {
    "temperature must be positive, and setting='minimum' is the limit": lambda temperature: (
        temperature > 0
    )
}


def _spin_mean(f: Any, field: Array, variance: Array) -> Any:
    """∫Dz f(field + √variance z), for an f that turns at 0."""
    spread = jnp.sqrt(variance)
    turn = jax.lax.stop_gradient(-field / (spread + 1e-100))
    near = jnp.abs(turn) < 8
    width = 1 / (jnp.where(near, spread / 1.5, 0) + 0.3)
    return gaussian_mean(lambda z: f(field + spread * z), center=near * turn, width=width)


def _mean_size(field: Array, variance: Array) -> Array:
    """∫Dz |field + √variance z|"""
    x = field / jnp.sqrt(variance)
    return field * (1 - 2 * H(x)) + jnp.sqrt(2 * variance / jnp.pi) * jnp.exp(-x * x / 2)


def _sech4(x: Array) -> Array:
    return jax.grad(jax.grad(log2cosh))(x) ** 2


def _sk(q: Array, one_minus_q: Array, temperature: Array, field: Any = 0.0) -> Array:
    beta = 1 / temperature
    return -((beta * one_minus_q) ** 2) / 4 - _spin_mean(log2cosh, beta * field, beta**2 * q)


def _sk_replicon(q: Array, temperature: Array, field: Array) -> Array:
    return 1 - _spin_mean(_sech4, field / temperature, q / temperature**2) / temperature**2


def _tilted(f: Any, field: Array, m: Array, gap: Array) -> tuple[Array, Array]:
    """(1/m) ln ∫Dy (2cosh h)ᵐ at h = field + √gap y, and the mean of f(h) under that weight.

    Where the weight is strong, each of the two exponentials in 2cosh h shifts the Gaussian, and
    leaves a bounded factor. Where it is weak, as near the onset of breaking, only its excess over
    its value at y = 0 is integrated, so that the logarithm keeps its digits as m goes to 0.
    """
    weak, centre = m**2 * gap < 0.1, log2cosh(field)

    def excess(h: Array) -> Array:
        exponent = jnp.where(weak, m * (log2cosh(h) - centre), (m - 1) * (log2cosh(h) - h))
        weight = jnp.exp(exponent)
        return jnp.stack([jnp.where(weak, jnp.expm1(exponent), weight), weight * f(h)])

    sides = jnp.stack([field, -field])
    weights = jax.vmap(lambda side: _spin_mean(excess, side + ~weak * m * gap, gap))(sides)
    total, moment = (jax.nn.softmax(~weak * m * sides)[:, None] * weights).sum(axis=0)
    strong = m * gap / 2 + (log2cosh(m * field) + jnp.log(jnp.where(weak, 1, total))) / m
    return jnp.where(weak, centre + jnp.log1p(total) / m, strong), moment / (total + weak)


def _sk_broken(q0: Array, q1: Array, m: Array, temperature: Array, field: Any = 0.0) -> Array:
    beta, couplings = 1 / temperature, (1 - q1) ** 2 - m * (q1**2 - q0**2)

    def cluster(h: Array) -> Array:
        return _tilted(jnp.zeros_like, h, m, beta**2 * (q1 - q0))[0]

    return -(beta**2) / 4 * couplings - _spin_mean(cluster, beta * field, beta**2 * q0)


def _sk_broken_replicon(q0: Array, q1: Array, m: Array, temperature: Array, field: Array) -> Array:
    """Within a cluster."""
    gap = (q1 - q0) / temperature**2

    def cluster(h: Array) -> Array:
        return _tilted(_sech4, h, m, gap)[1]

    return 1 - _spin_mean(cluster, field / temperature, q0 / temperature**2) / temperature**2


def _sk_distance(temperature: Array, field: Array) -> Array:
    """From the critical point, near which q₀, q₁ and m are all about that small."""
    return jnp.clip(jnp.abs(1 - temperature) + jnp.abs(field), 1e-3, 0.7)


def _sk_ground(response: Array, q_hat: Array, field: Any = 0.0) -> Array:
    return response * (q_hat - 1) / 2 - _mean_size(field, q_hat)


def _sk_broken_ground(q0: Array, beta_m: Array, field: Any = 0.0) -> Array:
    spread = jnp.sqrt(1 - q0)

    def cluster(x: Array) -> Array:
        sides = jnp.stack([x, -x])
        return jax.nn.logsumexp(beta_m * spread * sides + log_H(-sides - beta_m * spread)) / beta_m

    site = _spin_mean(cluster, field / spread, q0 / (1 - q0))
    return beta_m * (1 - q0**2) / 4 - beta_m * (1 - q0) / 2 - site


def _sk_complexity(q0: Array, q1: Array, m: Array, temperature: Array, field: Array) -> Array:
    return m**2 * jax.jacfwd(_sk_broken, 2)(q0, q1, m, temperature, field)


_SK_GIBBS = {
    "rs": {
        "free_energy": _sk,
        "order": {"q": Order(0, 1, "max")},
        "requires": _WARM,
        "observables": {"replicon": _sk_replicon},
        "unique": True,
    },
    "1rsb": {
        "free_energy": _sk_broken,
        "order": {
            "q0": Order(0, 1, "max"),
            "q1": Order(lambda q0: q0, 1, "max"),
            "m": Order(0, 1, "max", fixable=True),
        },
        "requires": _WARM,
        "observables": {
            "replicon": _sk_broken_replicon,
            "collapsed": lambda q0, q1: q1 <= q0,
            "complexity": _sk_complexity,
        },
        "equilibrium": lambda beta_f: -beta_f,
        "starts": [
            {
                "q0": lambda temperature, field: 0.43 * _sk_distance(temperature, field),
                "q1": _sk_distance,
                "m": lambda temperature, field: jnp.minimum(_sk_distance(temperature, field), 0.3),
            }
        ],
        "breaking": [Breaking("q1", "m", replicon="replicon")],
    },
}
_SK_MINIMUM = {
    "rs": {
        "free_energy": _sk_ground,
        "order": {"response": Order(0, None, "max"), "q_hat": Order(0, None, "conjugate")},
        "ground_state": True,
    },
    "1rsb": {
        "free_energy": _sk_broken_ground,
        "order": {"q0": Order(0, 1, "max"), "beta_m": Order(0, None, "max", fixable=True)},
        "ground_state": True,
        "observables": {
            "complexity": lambda q0, beta_m, field: (
                beta_m**2 * jax.jacfwd(_sk_broken_ground, 1)(q0, beta_m, field)
            )
        },
        "equilibrium": lambda f: -f,
        "starts": [{"q0": 0.5, "beta_m": 1.3}],
    },
}
_SK = {"gibbs": _SK_GIBBS, "minimum": _SK_MINIMUM}


def _hopfield(overlap: Array, q: Array, r: Array, alpha: Array, temperature: Array) -> Array:
    beta = 1 / temperature
    soft = 1 - beta * (1 - q)
    crosstalk = beta + jnp.log(soft) - beta * q / soft + beta**2 * r * (1 - q)
    site = _spin_mean(log2cosh, beta * overlap, beta**2 * alpha * r)
    return beta * overlap**2 / 2 + alpha * crosstalk / 2 - site


def _hopfield_replicon(
    overlap: Array, q: Array, r: Array, alpha: Array, temperature: Array
) -> Array:
    bend = _spin_mean(_sech4, overlap / temperature, alpha * r / temperature**2)
    return 1 - alpha * bend / (temperature - (1 - q)) ** 2


def _hopfield_ground(overlap: Array, response: Array, r: Array, alpha: Array) -> Array:
    crosstalk = r * response - response / (1 - response)
    return overlap**2 / 2 + alpha * crosstalk / 2 - _mean_size(overlap, alpha * r)


_OVERLAP, _NOISE = Order(-1, 1, "min"), Order(0, None, "conjugate")
_LOAD = {"alpha": Parameter(0, exclude="lower")}
_HOPFIELD = {
    "gibbs": {
        "free_energy": _hopfield,
        "order": {"overlap": _OVERLAP, "q": Order(0, 1, "max"), "r": _NOISE},
        "parameters": _LOAD,
        "requires": _WARM,
        "observables": {"replicon": _hopfield_replicon},
    },
    "minimum": {
        "free_energy": _hopfield_ground,
        "order": {"overlap": _OVERLAP, "response": Order(0, 1, "max"), "r": _NOISE},
        "parameters": _LOAD,
        "ground_state": True,
    },
}


class _Written(Model):
    def __init__(self, parts: dict[str, Any], **structure: str) -> None:
        shown = ", ".join(f"{name}={word!r}" for name, word in structure.items())
        labels = {"alpha": r"$\alpha$", "field": "$h$", "complexity": r"$\Sigma$"}
        super().__init__(**parts, labels=labels, name=f"{type(self).__name__}({shown})")
        self._structure = structure
        self._share(__name__, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        kind: Any = type(self)
        return functools.partial(kind, **self._structure), ()


class SK(_Written):
    """The spin glass of Sherrington and Kirkpatrick (1975), with couplings of variance 1/N.

    The parameters are `temperature` and `field`.

    Args:
        ansatz: "rs", or "1rsb" for one step of symmetry breaking, where giving `m` fixes it.
        setting: "gibbs", or "minimum" for T = 0. There `f` is the energy of the ground state, and
            `beta_m` takes the place of `m`.
    """

    def __init__(self, ansatz: str = "rs", *, setting: str = "gibbs") -> None:
        parts = chosen("ansatz", ansatz, chosen("setting", setting, _SK))
        super().__init__(parts, ansatz=ansatz, setting=setting)


class Hopfield(_Written):
    """The associative memory of Hopfield, after Amit, Gutfreund and Sompolinsky (1985).

    It stores αN patterns. The parameters are `alpha` and `temperature`. The theory is replica
    symmetric, and `overlap` is that with one pattern: retrieval is often a metastable state.

    Args:
        setting: "gibbs", or "minimum" for T = 0.
    """

    def __init__(self, *, setting: str = "gibbs") -> None:
        super().__init__(chosen("setting", setting, _HOPFIELD), setting=setting)
