"""Training in time, by Langevin dynamics from W = 0 (Dunmur 1994, §3.10).

Each eigenvector of the inputs' Gram matrix over N relaxes by itself. If its eigenvalue is μ, its
rate is k = μ + λ, and after the time t it has followed its force for h = (1 − e^(−kt))/k. So it has
learnt the share μh of the best linear rule, and the variance μh² of the noise. The heat has added

    2 ∫₀ᵗ T(s) e^(−2k(t − s)) ds,        which is T (1 − e^(−2kt))/k at a constant temperature.

The eigenvalues have the law of Marchenko and Pastur, with an atom 1 − α at 0 if α < 1.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from jaxrs import H, gaussian_mean
from jaxrs.models._linear.settings import Known
from jaxrs.models._linear.task import Task, quotient
from jaxrs.parts import Potential, Spectrum, smooth_unless

Schedule = Callable[[Array], Array]

_SERIES_BELOW = 1e-3
_FEWEST_EXAMPLES = 1e-30  # Stands for α = 0, where the limit is wanted.


def outputs(task: Task, known: Known, schedule: Schedule | None) -> dict[str, Array]:
    """Those at `time` that have a meaning away from equilibrium."""
    alpha, decay, time = known["alpha"] + _FEWEST_EXAMPLES, known["weight_decay"], known["time"]

    def heat(rate: Array) -> Array:
        if schedule is None:
            return known["temperature"] * _followed(rate, 2 * time)
        return _heated(schedule, rate, time)

    # The modes with μ > 0 are those of the smaller of the two Gram matrices.
    many = alpha > 1
    scale, share = jnp.where(many, alpha, 1), jnp.where(many, 1, alpha)

    def of_a_mode(x: Array) -> tuple[Array, ...]:
        mu = scale * x
        h, thermal = _followed(mu + decay, time), heat(mu + decay)
        left = decay * h + jnp.exp(-(mu + decay) * time)  # 1 − μh
        return mu * h, (mu * h) ** 2, left**2, mu * h * h, thermal, mu * left**2, mu * thermal

    means = Spectrum.marchenko_pastur(share / scale).mean(of_a_mode)
    learned, learned2, unlearned2, scatter, thermal, misfit, restless = (share * x for x in means)
    signal, noise = task.norm(task.space.one), task.residual
    missed, thermal = unlearned2 + (1 - share), thermal + (1 - share) * heat(decay)

    variance = noise * scatter + thermal
    q1, error = signal * learned2 + noise * scatter, noise + signal * missed + noise * scatter
    # The part of the noise that no weight can fit is left in full.
    train_error = (signal * misfit + noise * (unlearned2 + alpha - share) + restless) / (2 * alpha)
    gen_error, overlap = task.against_the_teacher(learned, missed, variance)
    length = q1 + thermal
    return {
        "gen_error": gen_error,
        "gen_error_noisy": (error + thermal) / 2,
        "bruce_saad_error": error,
        "train_error": train_error,
        "cost": train_error + quotient(decay * length / 2, known["alpha"]),
        "R": overlap,
        "q0": length,
        "q1": q1,
        "cosine": smooth_unless(length == 0, overlap)
        / task.spread
        / jnp.sqrt(length + (length == 0)),
        **task.effective(),
    }


def _followed(rate: Array, time: Array) -> Array:
    """(1 − e^(−kt))/k, with its limit and its derivatives at k = 0."""
    small = rate * time < _SERIES_BELOW
    x = jnp.where(small, rate * time, 0)
    series = time * (1 - x / 2 * (1 - x / 3 * (1 - x / 4 * (1 - x / 5))))
    return jnp.where(small, series, -jnp.expm1(-rate * time) / jnp.where(small, 1, rate))


def _heated(schedule: Schedule, rate: Array, time: Array) -> Any:
    """With t − s = t H(z), the nodes crowd towards both ends, and the schedule's kinks are cuts."""

    def at(z: Array) -> Array:
        temperature = schedule(time * H(-z))
        return jnp.where(temperature < 0, np.nan, temperature) * jnp.exp(-2 * rate * time * H(z))

    if (kinks := Potential(schedule).turns) is None:
        return 2 * time * gaussian_mean(at, width=np.inf)
    passed = (kinks > 0) & (kinks < time)
    cuts = ndtri(jnp.where(passed, kinks / jnp.where(passed, time, 1), 0.5))
    return 2 * time * Potential(at, cuts).mean(0.0, 1.0)
