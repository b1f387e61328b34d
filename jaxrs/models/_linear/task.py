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
    stiffness: Array  # Over `warmth` it is βc/α, which stays finite in an exact fit.
    warmth: Array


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
        self.spread = gain * jnp.sqrt(space.power(self._clean))  # Ω
        blur: Array | float = 0.0  # The variance that noise on the teacher's inputs adds.
        if setting.teacher_input_noise is not None:
            blur = gain**2 * space.power(setting.teacher_input_noise)
        slope, rest = teacher.line(jnp.sqrt(self.spread**2 + blur), known["noise"] * self.spread**2)
        clean_slope, self._clean_nonlinear = teacher.line(self.spread)
        self._slope, self._clean_slope = gain * slope, gain * clean_slope
        self.residual = rest + slope**2 * blur + self.overlap(self._leak, shrunk=False)

    def overlap(self, operator: Array, shrunk: bool = True) -> Array:
        """The covariance of the labels with the output of weights κ A Σ W₀."""
        last = [self._shrink] if shrunk else []
        return self._slope**2 * self.space.power(self._clean, operator, *last)

    def norm(self, operator: Array) -> Array:
        """The mean square of that output."""
        weights = self.space.times(operator, self._shrink)
        return self._slope**2 * self.space.power(weights.T, self.seen, weights)

    def outputs(self, fit: Fit, alpha: Array, temperature: Array) -> dict[str, Array]:
        """Every output. Each error is a sum of squares, so that a small one keeps its digits."""
        space, clean = self.space, self._clean
        thermal = space.trace(fit.thermal)  # Q = q₀ − q₁
        q1 = self.norm(fit.learned) + fit.error * space.trace(fit.learned, fit.uptake)

        mean = self._slope * space.times(fit.learned, self._shrink)
        lacking = fit.unlearned + space.times(fit.learned, self._leak)
        bias = (self._clean_slope - self._slope) * space.one + self._slope * lacking
        scatter = fit.error * space.times(fit.learned, fit.uptake) + fit.thermal
        variance = space.trace(scatter, self._shrink)
        overlap = self._gain * space.power(clean, mean)
        length = space.power(mean.T, clean, mean) + variance
        still = length == 0  # With no examples, the cosine is its limit of 0.
        train_error = (fit.error * fit.slack**2 + temperature * space.trace(fit.uptake)) / 2
        return {
            "gen_error": (space.power(bias.T, clean, bias) + self._clean_nonlinear + variance) / 2,
            "gen_error_noisy": (fit.error + thermal) / 2,
            "bruce_saad_error": fit.error,
            "train_error": train_error,
            "cost": fit.cost,
            "R": overlap,
            "q0": q1 + thermal,
            "q1": q1,
            "cosine": smooth_unless(still, overlap) / self.spread / jnp.sqrt(length + still),
            "response": fit.response,
            **self.effective(),
            "f": fit.f,
            "beta_f": fit.beta_f,
            **self._thermodynamics(fit, alpha, temperature, train_error),
        }

    def effective(self) -> dict[str, Array]:
        """a and e: the gain and the noise of the linear teacher that sets the same task."""
        signal = self.norm(self.space.one)
        gain = jnp.sign(self._slope) * jnp.sqrt(signal)
        return {"effective_gain": gain, "effective_noise": quotient(self.residual, signal)}

    def against_the_teacher(
        self, learned: Array, missed: Array, variance: Array
    ) -> tuple[Array, Array]:
        """`gen_error` and R for isotropic inputs, from the means of U and of (1 − U)²."""
        gap = self._clean_slope - self._slope
        bias = gap**2 + 2 * gap * self._slope * (1 - learned) + self._slope**2 * missed
        return (bias + self._clean_nonlinear + variance) / 2, self._gain * self._slope * learned

    def _thermodynamics(
        self, fit: Fit, alpha: Array, temperature: Array, train_error: Array
    ) -> dict[str, Array]:
        """The conjugates (3.21) to (3.23), and the entropy. In the cold each is infinite."""
        is_cold = (fit.warmth == 0) & (alpha > 0)
        stiffness = fit.stiffness / jnp.where(fit.warmth == 0, 1, fit.warmth)  # βc/α
        drive, noise = (
            alpha * stiffness * self._slope / self._gain,
            alpha * stiffness**2 * fit.error,
        )
        hats = {"R_hat": drive, "q0_hat": (noise - alpha * stiffness) / 2, "q1_hat": noise}
        # At T = 0, q̂₀ has the sign of E, unless that is 0.
        limits = {"R_hat": drive, "q0_hat": jnp.where(noise > 0, 1, -1), "q1_hat": noise}
        for name, limit in limits.items():
            hats[name] = jnp.where(
                is_cold, jnp.where(limit == 0, 0, jnp.copysign(jnp.inf, limit)), hats[name]
            )
        heat = alpha * train_error / jnp.where(temperature > 0, temperature, 1)
        is_bound = jnp.isinf(fit.beta_f) | ((temperature == 0) & (alpha > 0))
        return hats | {"entropy": jnp.where(is_bound, -jnp.inf, heat - fit.beta_f)}


def quotient(top: Array, bottom: Array) -> Array:
    """top/bottom for top ≥ 0, with 0/0 = 0, and with no infinite slope to spoil the others."""
    vanishes = bottom == 0
    ratio = smooth_unless(vanishes, top) / jnp.where(vanishes, 1, bottom)
    return jnp.where(vanishes & (top > 0), jnp.inf, ratio)
