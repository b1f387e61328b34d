"""The spin glass of Sherrington and Kirkpatrick (1975), in a field h. Under replica symmetry

    βf = −β²(1 − q)²/4 − ∫Dz ln 2cosh β(h + √q z),

and with one step of breaking (Parisi, 1979)

    βf = −β²[(1 − q₁)² − m (q₁² − q₀²)]/4 − (1/m) ∫Dz ln ∫Dy [2cosh β(h + √q₀ z + √(q₁ − q₀) y)]ᵐ.

More steps, and Parisi's full solution, are those of `parts.spin_glass`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs import Breaking, Model, Order, log2cosh, log_H
from jaxrs.models._finite.glasses import GlassSampler
from jaxrs.models._spins import LABELS, WARM, mean_size, sech4, spin_mean
from jaxrs.parts import Family, choose, spin_glass


def _symmetric(q: Array, one_minus_q: Array, temperature: Array, field: Any = 0.0) -> Array:
    beta = 1 / temperature
    return -((beta * one_minus_q) ** 2) / 4 - spin_mean(log2cosh, beta * field, beta**2 * q)


def _replicon(q: Array, temperature: Array, field: Array) -> Array:
    return 1 - spin_mean(sech4, field / temperature, q / temperature**2) / temperature**2


def _tilted(f: Any, field: Array, m: Array, gap: Array) -> tuple[Array, Array]:
    """(1/m) ln ∫Dy (2cosh h)ᵐ at h = field + √gap y, and the mean of f(h) under that weight.

    The plain form is `Potential(-log2cosh).clustered(gap, m)`, and a test holds the two together.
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
    weights = jax.vmap(lambda side: spin_mean(excess, side + ~weak * m * gap, gap))(sides)
    total, moment = (jax.nn.softmax(~weak * m * sides)[:, None] * weights).sum(axis=0)
    strong = m * gap / 2 + (log2cosh(m * field) + jnp.log(jnp.where(weak, 1, total))) / m
    return jnp.where(weak, centre + jnp.log1p(total) / m, strong), moment / (total + weak)


def _broken(q0: Array, q1: Array, m: Array, temperature: Array, field: Any = 0.0) -> Array:
    beta, couplings = 1 / temperature, (1 - q1) ** 2 - m * (q1**2 - q0**2)

    def cluster(h: Array) -> Array:
        return _tilted(jnp.zeros_like, h, m, beta**2 * (q1 - q0))[0]

    return -(beta**2) / 4 * couplings - spin_mean(cluster, beta * field, beta**2 * q0)


def _broken_replicon(q0: Array, q1: Array, m: Array, temperature: Array, field: Array) -> Array:
    """Within a cluster."""
    gap = (q1 - q0) / temperature**2

    def cluster(h: Array) -> Array:
        return _tilted(sech4, h, m, gap)[1]

    return 1 - spin_mean(cluster, field / temperature, q0 / temperature**2) / temperature**2


def _is_hidden(q0: Array, q1: Array) -> Array:
    """Whether the step is so small that rounding may have taken digits from m and q₀."""
    return (q1 > q0) & (q1 - q0 < 0.02)


def _distance(temperature: Array, field: Array) -> Array:
    """From the critical point, near which q₀, q₁ and m are all about that small."""
    return jnp.clip(jnp.abs(1 - temperature) + jnp.abs(field), 1e-3, 0.7)


def _ground(response: Array, q_hat: Array, field: Any = 0.0) -> Array:
    """f as T → 0, with the response β(1 − q). Its conjugate q̂ is the variance of the field."""
    return response * (q_hat - 1) / 2 - mean_size(field, q_hat)


def _broken_ground(q0: Array, beta_m: Array, field: Any = 0.0) -> Array:
    """f as T → 0 with one step. Then q₁ = 1, and the inner integral is a sum of two tails."""
    spread = jnp.sqrt(1 - q0)

    def cluster(x: Array) -> Array:
        sides = jnp.stack([x, -x])
        return jax.nn.logsumexp(beta_m * spread * sides + log_H(-sides - beta_m * spread)) / beta_m

    site = spin_mean(cluster, field / spread, q0 / (1 - q0))
    return beta_m * (1 - q0**2) / 4 - beta_m * (1 - q0) / 2 - site


def _complexity(q0: Array, q1: Array, m: Array, temperature: Array, field: Array) -> Array:
    return m**2 * jax.jacfwd(_broken, 2)(q0, q1, m, temperature, field)


def _symmetric_model() -> Model:
    order = {"q": Order(0, 1, "max")}
    return Model(_symmetric, order, requires=WARM, observables={"replicon": _replicon}, unique=True)


def _broken_model() -> Model:
    return Model(
        _broken,
        {
            "q0": Order(0, 1, "max"),
            "q1": Order(lambda q0: q0, 1, "max"),
            "m": Order(0, 1, "max", fixable=True),
        },
        requires=WARM,
        observables={
            "replicon": _broken_replicon,
            "collapsed": lambda q0, q1: q1 <= q0,
            "complexity": _complexity,
            "q_min": lambda q0, q1: jnp.where(_is_hidden(q0, q1), jnp.nan, q0),
            "q_max": lambda q1: q1,
            "mean_q": lambda q0, q1, m: jnp.where(_is_hidden(q0, q1), jnp.nan, q1 - m * (q1 - q0)),
        },
        equilibrium=lambda beta_f: -beta_f,
        starts=[
            {
                "q0": lambda temperature, field: 0.43 * _distance(temperature, field),
                "q1": _distance,
                "m": lambda temperature, field: jnp.minimum(_distance(temperature, field), 0.3),
            }
        ],
        breaking=[Breaking("q1", "m", replicon="replicon")],
    )


def _ground_model() -> Model:
    order = {"response": Order(0, None, "max"), "q_hat": Order(0, None, "conjugate")}
    return Model(_ground, order, ground_state=True)


def _broken_ground_model() -> Model:
    def complexity(q0: Array, beta_m: Array, field: Array) -> Array:
        return beta_m**2 * jax.jacfwd(_broken_ground, 1)(q0, beta_m, field)

    return Model(
        _broken_ground,
        {"q0": Order(0, 1, "max"), "beta_m": Order(0, None, "max", fixable=True)},
        ground_state=True,
        observables={
            "complexity": complexity,
            "q_min": lambda q0: q0,
            **dict.fromkeys(["q_max", "mean_q"], lambda: 1.0),
        },
        equilibrium=lambda f: -f,
        starts=[{"q0": 0.5, "beta_m": 1.3}],
    )


_MODELS = {
    "gibbs": {"rs": _symmetric_model, "1rsb": _broken_model},
    "minimum": {"rs": _ground_model, "1rsb": _broken_ground_model},
}


def _build(ansatz: str, setting: str) -> Model:
    typed = choose("setting", setting, _MODELS)
    is_typed = isinstance(ansatz, str) and ansatz in typed
    model = typed[ansatz]() if is_typed else spin_glass({2: 1}, ansatz, setting=setting)
    sampler = GlassSampler({2: 1}) if setting == "gibbs" else None
    return model.replace(labels=LABELS, sampler=sampler)


class SK(Family):
    """The spin glass of Sherrington and Kirkpatrick (1975), with couplings of variance 1/N.

    The parameters are `temperature` and `field`.

    Args:
        ansatz: "rs"; "1rsb" for one step of symmetry breaking, where giving `m` fixes it; "2rsb"
            and so on up to "16rsb"; or "full". Those give `q_min`, `q_max`, `mean_q`, the `steps`
            that are needed, the levels `q` with their `weight`, and the curves of q(x), of P(q) and
            of the local fields.
        setting: "gibbs", or "minimum" for T = 0. There `f` is the energy of the ground state, and
            `beta_m` takes the place of `m`.
    """

    def __init__(self, ansatz: str = "rs", *, setting: str = "gibbs") -> None:
        name = type(self).__name__ + "(ansatz={ansatz}, setting={setting})"
        super().__init__(_build, {"ansatz": ansatz, "setting": setting}, name=name)
