"""Weights on the sphere W·W = N, so that q₀ is the variance ρ of an input.

With R and the conjugates integrated out, X = β(ρ − q₁) and u = X/(1 + X),

    f = (1 − u)/2 [α a²e − (1 − αu)(ρ − αa²u)/u] + T/2 [α ln(1 + X) − αu + 1 − ln(TX/ρ)]

The state is its maximum over αu² < 1. At T = 0 and small α the student fits every example. Then X
is infinite, and the same formula holds for βf as a function of TX.
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from jaxrs import Order, Parameter
from jaxrs.models._linear.settings import Known, Setting
from jaxrs.models._linear.task import Fit, Task
from jaxrs.models._linear.teachers import Teacher
from jaxrs.parts import smooth_unless

_LEAST = 1e-50  # Stands for a vanishing TX or α, where the limit is wanted.


class SphericalPrior:
    """The student at one point. Its unknown is ℓ = ln X or, in an exact fit, ln TX."""

    order: ClassVar = Order(None, None, "max")
    parameters: ClassVar[dict[str, Parameter]] = {}
    defaults: ClassVar[dict[str, None]] = {}

    def __init__(self, setting: Setting, teacher: Teacher, known: Known) -> None:
        self._task = task = Task(setting, teacher, known)
        self._alpha, self._temperature = alpha, temperature = known["alpha"], known["temperature"]
        self._variance, self._signal = setting.seen, task.norm(setting.space.one)  # ρ, a²
        # ρ − q₁ if the examples are fitted exactly.
        unfitted = alpha * task.residual / jnp.where(alpha < 1, 1 - alpha, _LEAST)
        self._spare = self._variance - alpha * self._signal - unfitted
        self._may_fit = (alpha <= 1) & (self._spare >= 0)
        self._fits = fits = self._may_fit & (temperature == 0)
        self._marginal = fits & ((alpha == 1) | (self._spare < 1e-15))
        self._edge = jnp.sqrt(jnp.where(alpha > 1, alpha, 1)) - 1  # 1/X at αu² = 1.
        # X = x/unit and T = unit · warmth.
        self._unit, self._warmth = jnp.where(fits, temperature, 1), jnp.where(fits, 1, temperature)

    def potential(self, log_response: Array) -> Array:
        """f/unit, less what does not depend on X."""
        alpha, unit, x = self._alpha, self._unit, jnp.exp(log_response)
        u, slack = x / (unit + x), unit / (unit + x)
        bracket = alpha * self._task.residual - (slack + (1 - alpha) * u) / u * (
            self._variance * slack + (self._variance - alpha * self._signal) * u
        )
        volume = jnp.log1p(unit / x) + (alpha - 1) * jnp.log(unit + x) + alpha * slack
        general = (bracket / (unit + x) + self._warmth * volume) / 2
        # Past αu² = 1 the formula has a false minimum, and then rises. This wall keeps it falling.
        beyond = jnp.maximum(log_response + jnp.log(jnp.maximum(self._edge, _LEAST)), 0)
        general -= self._edge * (self._variance + alpha * self._signal) * beyond**3
        # Where the fit is about to be lost, TX is too small for that to find it.
        marginal = -jnp.log(x) - jnp.maximum(self._spare, _LEAST) / x
        return jnp.where(self._marginal, marginal, general)

    def start(self) -> Array:
        """A first guess, from the limits of an exact fit, of much heat and of many examples."""
        alpha, temperature, spare = self._alpha, self._temperature, self._spare
        pull = jnp.sqrt(alpha * (self._task.residual + alpha * self._signal) / self._variance)
        inverse = temperature / self._variance + self._edge + jnp.where(self._may_fit, 0, pull / 2)
        return jnp.where(self._fits, jnp.log(spare + _LEAST), -jnp.log(inverse))

    def diverges(self) -> Array:
        """Never: the weights are bounded."""
        return jnp.asarray(False)

    def outputs(self, log_response: Array) -> dict[str, Array]:
        """Those of the state with this ℓ."""
        task, alpha, temperature, rho = self._task, self._alpha, self._temperature, self._variance
        x = jnp.exp(log_response)
        u, slack = x / (self._unit + x), self._unit / (self._unit + x)
        learned, unlearned, thermal = alpha * u, slack + (1 - alpha) * u, self._warmth * x
        floor, aligned = task.residual + task.norm(unlearned), task.norm(learned)

        # E has two forms. The first loses its digits as αu² → 1, and the second as q₁ → r².
        room, scatter = slack + unlearned * u, rho - thermal - aligned
        roomy = self._fits | (scatter < room * rho)
        error = jnp.where(roomy, floor / jnp.where(roomy & (room > 0), room, 1), floor + scatter)
        scatter = error * learned * u

        overlap = (aligned + scatter) / rho
        small = overlap < 0.5
        shrinkage = jnp.where(
            small,
            jnp.log1p(-jnp.where(small, overlap, 0)),
            jnp.log(jnp.where(thermal > 0, thermal / rho, 1)),
        )
        energy = (alpha * error * slack - scatter * self._unit / x) / 2
        response = x / jnp.where(self._fits, 1, self._unit)
        volume = (alpha * jnp.log1p(response) - shrinkage) / 2
        cold = (temperature == 0) & (alpha > 0)
        fit = Fit(
            learned,
            unlearned,
            u,
            slack,
            thermal,
            response=jnp.where(self._fits, jnp.inf, response),
            error=error,
            cost=(error * slack**2 + temperature * u) / 2,
            f=energy + smooth_unless(cold, temperature) * volume,
            beta_f=jnp.where(
                cold, jnp.inf, energy / jnp.where(temperature > 0, temperature, 1) + volume
            ),
            stiffness=1 / (self._unit + x),
            warmth=self._warmth,
        )
        return task.outputs(fit, alpha, temperature)
