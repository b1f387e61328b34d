"""The regression problem that a teacher and the noises set, and the outputs of a fit to it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs.models._linear.settings import Known, Setting
from jaxrs.models._linear.teachers import Teacher
from jaxrs.parts import smooth_unless


class Fit(NamedTuple):
    """What a prior makes of a task. With S the covariance of the inputs, G = (L + cS)⁻¹."""

    learned: Array  # U = c G S, which takes the best linear rule to the student's mean.
    unlearned: Array  # N = 1 − U
    uptake: Array  # U/α
    slack: Array  # c/α = 1/(1 + X)
    thermal: Array  # T G S
    response: Array  # X
    error: Array  # E, the mean squared error of the student's mean on noisy examples.
    cost: Array
    f: Array
    beta_f: Array


class Task:
    """Labels are κ (ΣW₀)·s plus noise of variance `residual`, for the inputs s that are seen.

    Noise Γ on the student's inputs shrinks the teacher by Σ = S⁻¹(S − Γ), and the rest of the
    teacher joins the noise. Noise on the teacher's inputs joins that on its field.
    """

    def __init__(self, setting: Setting, teacher: Teacher, known: Known) -> None:
        self.space = space = setting.space
        self.seen, self._clean = setting.seen, setting.covariance
        self._shrink, self._leak = space.one, 0 * space.one
        if setting.data_input_noise is not None:
            absent = space.kernel(self.seen, space.one)
            self._clean = space.singular(absent, self._clean)
            self._shrink = space.solve(self.seen + absent, self._clean)
            self._leak = space.solve(self.seen + absent, setting.data_input_noise)

        self._gain = gain = known["gain"]
        self._spread = gain * jnp.sqrt(space.power(self._clean))  # Ω
        field_noise = known["noise"] * self._spread**2
        if setting.teacher_input_noise is not None:
            field_noise += gain**2 * space.power(setting.teacher_input_noise)
        slope, nonlinear = teacher.line(jnp.sqrt(self._spread**2 + field_noise))
        clean_slope, self._clean_nonlinear = teacher.line(self._spread)
        self._slope, self._clean_slope = gain * slope, gain * clean_slope
        self.residual = nonlinear + slope**2 * field_noise + self.overlap(self._leak, shrunk=False)

    def overlap(self, operator: Array, shrunk: bool = True) -> Array:
        """The covariance of the labels with the output of weights κ A Σ W₀."""
        last = [self._shrink] if shrunk else []
        return self._slope**2 * self.space.power(self._clean, operator, *last)

    def norm(self, operator: Array) -> Array:
        """The mean square of that output."""
        weights = self.space.times(operator, self._shrink)
        return self._slope**2 * self.space.power(weights.T, self.seen, weights)

    def outputs(self, fit: Fit, temperature: Array) -> dict[str, Array]:
        """Every output. Each error is a sum of squares, so that a small one keeps its digits."""
        space, clean = self.space, self._clean
        thermal = space.trace(fit.thermal)  # Q = q₀ − q₁
        q1 = self.norm(fit.learned) + fit.error * space.trace(fit.learned, fit.uptake)
        signal = self.norm(space.one)

        mean = self._slope * space.times(fit.learned, self._shrink)
        lacking = fit.unlearned + space.times(fit.learned, self._leak)
        bias = (self._clean_slope - self._slope) * space.one + self._slope * lacking
        scatter = fit.error * space.times(fit.learned, fit.uptake) + fit.thermal
        variance = space.trace(scatter, self._shrink)
        overlap = self._gain * space.power(clean, mean)
        length = space.power(mean.T, clean, mean) + variance
        still = length == 0  # With no examples, the cosine is its limit of 0.
        return {
            "gen_error": (space.power(bias.T, clean, bias) + self._clean_nonlinear + variance) / 2,
            "gen_error_noisy": (fit.error + thermal) / 2,
            "bruce_saad_error": fit.error,
            "train_error": (fit.error * fit.slack**2 + temperature * space.trace(fit.uptake)) / 2,
            "cost": fit.cost,
            "R": overlap,
            "q0": q1 + thermal,
            "q1": q1,
            "cosine": smooth_unless(still, overlap) / self._spread / jnp.sqrt(length + still),
            "response": fit.response,
            "effective_gain": jnp.sign(self._slope) * jnp.sqrt(signal),
            "effective_noise": quotient(self.residual, signal),
            "f": fit.f,
            "beta_f": fit.beta_f,
        }


def quotient(top: Array, bottom: Array) -> Array:
    """top/bottom for top ≥ 0, with 0/0 = 0, and with no infinite slope to spoil the others."""
    vanishes = bottom == 0
    ratio = smooth_unless(vanishes, top) / jnp.where(vanishes, 1, bottom)
    return jnp.where(vanishes & (top > 0), jnp.inf, ratio)
