"""Two small departures from the plain linear teacher under weight decay (Dunmur 1994, ch. 5 to 7).

Both are for isotropic inputs. There each output is linear in X = ⟨1/(μ + λ)⟩ and in its slope X′ in
λ, where μ is an eigenvalue of the inputs' Gram matrix over N.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs.models._linear.settings import Known
from jaxrs.models._linear.task import quotient
from jaxrs.parts import smooth_unless

Outputs = dict[str, Array]

_LARGEST_CORRECTION = 0.1  # A share. The next order is then about a hundredth.


def at_a_finite_size(outputs: Outputs, known: Known) -> Outputs:
    """To first order in 1/N, where N is `weights`."""
    alpha, decay, temperature = known["alpha"], known["weight_decay"], known["temperature"]
    power, noise = known["gain"] ** 2, known["gain"] ** 2 * known["noise"]
    volume, response, unlearned2, scatter = _changes(known)
    thermal, learned = temperature * response, -decay * response
    error = power * unlearned2 + noise * scatter
    q1 = error + 2 * power * learned
    cost = (decay * (power * learned + noise * response) / 2) / jnp.where(alpha > 0, alpha, 1)
    changes = {
        "gen_error": (error + thermal) / 2,
        "gen_error_noisy": (error + thermal) / 2,
        "bruce_saad_error": error,
        "train_error": cost - decay * (q1 + thermal) / 2 / jnp.where(alpha > 0, alpha, 1),
        "cost": cost,
        "R": power * learned,
        "q0": q1 + thermal,
        "q1": q1,
        "response": response,
        "f": alpha * cost + temperature * volume,
        "beta_f": alpha * cost / jnp.where(temperature > 0, temperature, jnp.inf) + volume,
    }
    found = {name: outputs[name] + change for name, change in changes.items()}
    return found | {name: outputs[name] for name in ("effective_gain", "effective_noise")}


def is_small(outputs: Outputs, known: Known) -> Array:
    """Whether the terms in 1/N of X and of the error are, even where they happen to cancel."""
    _, response, unlearned2, scatter = map(jnp.abs, _changes(known))
    change = known["gain"] ** 2 * (unlearned2 + known["noise"] * scatter)
    change = (change + known["temperature"] * response) / 2
    of_the_error = change <= _LARGEST_CORRECTION * outputs["gen_error"]
    return of_the_error & (response <= _LARGEST_CORRECTION * outputs["response"])


def _changes(known: Known) -> tuple[Array, Array, Array, Array]:
    """Those of ⟨ln(μ + λ)⟩/2, X, ⟨λ²/(μ + λ)²⟩ and ⟨μ/(μ + λ)²⟩.

    With ψ = (1 + α + λ)² − 4α, that of X is [(1 + α + λ)/ψ − 1/√ψ]/(2N), which is written here with
    no difference.
    """
    alpha, decay = known["alpha"], known["weight_decay"]

    def root(decay: Array) -> Array:
        return jnp.sqrt((1 - alpha) ** 2 + decay * (2 + 2 * alpha + decay))

    def response(decay: Array) -> Array:
        return 2 * alpha / (root(decay) ** 2 * (1 + alpha + decay + root(decay)))

    value, slope = jax.jvp(response, (decay,), (jnp.ones(()),))
    volume = -jnp.log1p(value * root(decay)) / 4
    changes = volume, value, -(decay**2) * slope, value + decay * slope
    return tuple(change / known["weights"] for change in changes)  # type: ignore[return-value]


def with_the_noisy_teacher(known: Known) -> dict[str, Array]:
    """The parameters of the plain task that has W₀ + ω for its teacher."""
    power = known["gain"] ** 2 + known["teacher_weight_noise"]
    return {**known, "gain": jnp.sqrt(power), "noise": known["noise"] * known["gain"] ** 2 / power}


def against_the_clean_teacher(outputs: Outputs, known: Known) -> Outputs:
    """The student has learnt the same share of ω as of W₀, and that counts against it."""
    gain, spoilt = known["gain"], known["teacher_weight_noise"]
    learned = quotient(outputs["R"], gain**2 + spoilt)
    still = outputs["q0"] == 0
    return outputs | {
        "gen_error": outputs["gen_error"] + spoilt * (learned - 1 / 2),
        "R": gain**2 * learned,
        "cosine": smooth_unless(still, gain * learned) / jnp.sqrt(outputs["q0"] + still),
    }
