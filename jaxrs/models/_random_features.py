"""Learning with random features, after Gerace, Loureiro, Krzakala, Mézard and Zdeborová (2020).

The p features σ(F x/√d) act like Gaussian ones with the covariance κ₁² F Fᵀ/d + κ★², where
κ₁ = ⟨zσ⟩ and κ★² = ⟨σ²⟩ − ⟨σ⟩² − κ₁². With M Moreau's envelope of the loss, the least energy of one
weight is

    f = α ⟨M(y, h; χ)⟩ + R R̂ + (χ Q̂ − Q χ̂)/2 − ½ ⟨(R̂² κ₁² x/ratio + Q̂ ω)/(λ + χ̂ ω)⟩.

The student's field h has the variance Q, and the covariance R with the teacher's. The last mean is
over the eigenvalues x of F Fᵀ/d, which follow Marchenko and Pastur's law, with ω = κ₁² x + κ★².
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erf

from jaxrs import Model, Order, Parameter, gaussian_mean
from jaxrs.models import _margins
from jaxrs.models._finite import estimators
from jaxrs.parts import Family, Spectrum, choose

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sign": jnp.sign,
    "relu": lambda z: jnp.maximum(z, 0),
    "erf": lambda z: erf(z / 2**0.5),
    "tanh": jnp.tanh,
    "linear": lambda z: z,
}


def _moments(activation: Callable[[Array], Array]) -> tuple[float, float, float]:
    """⟨σ⟩, κ₁² and κ★²."""
    with jax.ensure_compile_time_eval():
        if shape := jax.eval_shape(activation, 1.0).shape:
            raise ValueError(f"an activation must give one number, and not shape {shape}")
        moments = jax.jit(
            lambda: gaussian_mean(lambda z: activation(z) * jnp.stack([1, z, activation(z)]))
        )()
        mean, slope, square = map(float, moments)
    if not square - mean**2 > 1e-12 * square:
        raise ValueError("an activation must vary, and must have a finite variance")
    # An even activation has κ₁ = 0, and the formula takes that as a limit.
    return mean, max(slope**2, 1e-30 * square), max(square - mean**2 - slope**2, 0)


def _build(activation: Any, loss: Any) -> Model:
    if not callable(activation):
        activation = choose("activation", activation, _ACTIVATIONS, ", or a function of z")
    offset, linear, nonlinear = _moments(activation)
    regression = _margins.checked(loss) == "square"

    def examples(R: Array, Q: Array, response: Array, noise: Array) -> Array:
        if regression:
            return (1 + noise + Q - 2 * R) / (2 * (1 + response))
        slope = R / jnp.sqrt(Q * (1 + noise) - R**2)
        labels = (1.0, -1.0) if callable(loss) else (1.0,)  # A named loss treats both alike.
        means = [_margins.mean_envelope(loss, response, y, 0.0, jnp.sqrt(Q), slope) for y in labels]
        return 2 * jnp.mean(jnp.stack(means))

    def f(
        R: Array,
        Q: Array,
        response: Array,
        R_hat: Array,
        Q_hat: Array,
        response_hat: Array,
        alpha: Array,
        ratio: Array,
        weight_decay: Array,
        noise: Any = 0.0,
    ) -> Array:
        # λ + χ̂ ω = χ̂ κ₁² (x − z). Under this law, ⟨x/(x − z)⟩ = g/(1 + g/ratio) with g = ⟨1/(x −
        # z)⟩.
        z = -(weight_decay + response_hat * nonlinear) / (response_hat * linear)
        g = Spectrum.marchenko_pastur(1 / ratio).stieltjes(z)
        seen = (R_hat**2 / ratio + Q_hat) * g / (1 + g / ratio)
        weights = (seen + Q_hat * nonlinear * g / linear) / response_hat
        pairs = R * R_hat + (response * Q_hat - Q * response_hat) / 2
        return alpha * examples(R, Q, response, noise) + pairs - weights / 2

    def gen_error(R: Array, Q: Array) -> Array:
        if regression:
            return (1 + Q - 2 * R) / 2
        return jnp.arctan2(jnp.sqrt(Q - R**2), R) / jnp.pi

    positive = Parameter(0, exclude="lower")
    return Model(
        f,
        {
            "R": Order(None, None, "min"),
            "Q": Order(0, None, "min"),
            "response": Order(0, None, "max"),
            "R_hat": Order(None, None, "conjugate"),
            "Q_hat": Order(0, None, "conjugate"),
            "response_hat": Order(0, None, "conjugate"),
        },
        parameters={
            "alpha": positive,
            "ratio": positive,
            "weight_decay": Parameter(0),
            "noise": Parameter(0),
        },
        ground_state=True,
        observables={"gen_error": gen_error},
        unique=True,
        sampler=estimators.random_features(lambda z: activation(z) - offset, loss),
        labels={
            "alpha": r"$\alpha$",
            "ratio": "$d/p$",
            "weight_decay": r"$\lambda$",
            "gen_error": r"$\varepsilon_g$",
        },
    )


class RandomFeatures(Family):
    """A linear student on p fixed random features of d inputs, with a teacher linear in the inputs.

    The parameters are `alpha` (examples/p), `ratio` (d/p), `weight_decay`, and the variance `noise`
    that is added to the teacher's field. The features are centred. `gen_error` is against the clean
    teacher: half the squared error under the square loss, and otherwise the rate of errors.

    Args:
        activation: "sign", "relu", "erf", "tanh", "linear", or a function of one number.
        loss: "square", for the teacher's field itself. For its sign, "logistic", "hinge", or a
            convex function of the label y and the field h.
    """

    def __init__(self, activation: Any = "sign", loss: Any = "square") -> None:
        name = type(self).__name__ + "({activation}, {loss})"
        super().__init__(_build, {"activation": activation, "loss": loss}, name=name)
