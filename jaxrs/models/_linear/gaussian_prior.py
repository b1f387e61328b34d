"""A quadratic penalty WᵀLW/2, which is a Gaussian prior.

The replica free energy is linear or quadratic in q₁, R and their conjugates. With those integrated
out, and with c = α/(1 + X) for the conjugate of the response X = β(q₀ − q₁),

    βf = β F₀ + ½ [tr ln(1 + c L⁻¹S) + α ln(1 + X) − cX]

The bracket holds no temperature, and c is its minimum at every T, zero included.

A zero penalty stands for a common λ → 0. Let k be the fraction of such weights. They take up k of
the load, and only α − k is left for the others. Where α < k they fit every example: c vanishes
with λ, and c/λ takes its place.
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array, lax

from jaxrs import Order, Parameter
from jaxrs.models._linear.settings import Known, Setting
from jaxrs.models._linear.task import Fit, Task, quotient
from jaxrs.models._linear.teachers import LINEAR, Teacher
from jaxrs.parts import smooth_unless

_ROUNDING = 1e-14  # Of a load. Within this of k, it is k.
_LEAST = 1e-50  # Stands for a load of zero where the limit is wanted.


class GaussianPrior:
    """The student at one point of parameter space. Its unknown is ℓ = ln(load/c)."""

    order: ClassVar = Order(None, None, "min")
    parameters: ClassVar = {
        "weight_decay": Parameter(0),
        "scaled_decay": Parameter(0, exclude="lower", finite=False),
    }
    defaults: ClassVar = {"scaled_decay": None}

    def __init__(self, setting: Setting, teacher: Teacher, known: Known) -> None:
        self._setting, self._teacher, self._known = setting, teacher, known
        self._space = space = setting.space
        self._alpha = alpha = known["alpha"]
        idle = space.kernel(setting.seen, setting.unpenalised)  # Neither inputs nor a penalty.
        free = setting.unpenalised - idle
        k = space.trace(free)
        self._ridgeless = k > _ROUNDING
        self._k = k = k - lax.stop_gradient(jnp.where(self._ridgeless, 0, k))
        self._fits = fits = alpha < k - _ROUNDING
        self._at_pole = self._ridgeless & (jnp.abs(alpha - k) <= _ROUNDING)
        excess = alpha - k + lax.stop_gradient(jnp.where(self._at_pole, k - alpha + _LEAST, 0))
        self._load = jnp.where(fits, alpha, excess)

        # The parts of L + cS, with each row of a free weight divided by c, or in a fit by λ.
        # There x stands for c/λ, and otherwise for c.
        decay, seen = known["weight_decay"], space.singular(idle, setting.seen)
        if "scaled_decay" in known:
            decay = smooth_unless(fits & jnp.isfinite(known["scaled_decay"]), decay)
        self._unit = jnp.where(fits, decay, 1)  # c/x
        held = space.one - setting.unpenalised
        penalty = decay * space.one + space.singular(fits * free, setting.penalty)
        vanishing = free + space.times(free, penalty - decay * space.one)
        self._fixed = space.times(held, penalty) + idle + fits * vanishing
        self._saturated = ~fits * space.times(free, seen)
        self._lapsing = ~fits * space.times(free, penalty)  # Zero, but for its derivative.
        self._gain = space.times(self._unit * (space.one - free) + fits * free, seen)

    def plain_potential(self, log_response: Array) -> Array:
        """The bracket above over α, as a paper has it. It needs a penalty on every weight."""
        space, setting, alpha = self._space, self._setting, self._alpha
        c, X = alpha * jnp.exp(-log_response), jnp.expm1(log_response)
        L = self._known["weight_decay"] * space.one + setting.penalty
        trace_log = space.log_det(L + c * setting.seen) - space.log_det(L)
        return (trace_log + alpha * jnp.log1p(X) - c * X) / alpha

    def potential(self, log_response: Array) -> Array:
        """`plain_potential` but for a constant, in a form that also holds with no penalty.

        With x for c, tr ln(1 + c L⁻¹S) is x · `growth`, which keeps its digits as x → 0, and
        −cX/α is e^−ℓ − 1. The last term is 0, but gives the slope in a penalty that is zero.
        """
        space, slack = self._space, jnp.exp(-log_response)
        x = self._load * slack
        base = space.log_det(self._base(x) + self._saturated)
        return (
            space.growth(x, self._compliance(x)) * slack
            + log_response
            + self._unit * slack
            + (base - lax.stop_gradient(base)) / (self._load + _LEAST)
        )

    def start(self) -> Array:
        """A first guess: the minimum if the spectrum of L⁻¹S were flat."""
        space, unit = self._space, self._unit
        mean, k = space.trace(self._compliance(self._load)), self._k
        pull = mean * self._load / jnp.maximum(jnp.where(self._fits, k, 1 - k), _ROUNDING)
        b = unit + mean - pull
        root = jnp.sqrt(b**2 + 4 * unit * pull)
        return jnp.log(jnp.where(b > 0, (b + root) / 2, 2 * unit * pull / (root - b)))

    def diverges(self) -> Array:
        """The free weights run away if nothing holds them, or if they must fit noise exactly."""
        task = Task(self._setting, LINEAR, self._known)
        noisy = task.residual + task.norm(self._unlearned(self._load)) != 0
        warm = (self._fits | self._at_pole) & (self._known["temperature"] > 0)
        return warm | (self._at_pole & (noisy | (not self._teacher.straight)))

    def task(self) -> Task:
        """The one that its teacher sets."""
        return Task(self._setting, self._teacher, self._known)

    def outputs(self, log_response: Array) -> dict[str, Array]:
        """Those of the state with this ℓ."""
        space, alpha, known = self._space, self._alpha, self._known
        task = self.task()
        infinite = self._fits | self._at_pole  # X
        temperature = smooth_unless(infinite, known["temperature"])

        scaled = jnp.exp(-log_response)
        x, loaded = self._load * scaled, alpha + _LEAST
        left = jnp.where(self._ridgeless, self._load / loaded, 1 - self._k / loaded)
        scaled *= jnp.where(self._fits, 1, left)  # x/α
        slack = self._unit * scaled
        uptake = space.solve(self._whole(x), scaled * self._gain + self._saturated / loaded)
        learned = space.solve(self._whole(x), x * self._gain + self._saturated)
        unlearned = self._unlearned(x)
        room = slack + space.trace(unlearned, uptake)  # 1 − tr U²/α
        warmth = temperature + self._fits / known.get("scaled_decay", jnp.inf)  # T/unit
        response = space.trace(uptake) / scaled

        ground = slack * (task.residual + task.overlap(unlearned)) / 2  # F₀/α
        volume = x * space.growth(x, self._compliance(x)) - space.trace(learned)
        volume = (volume + alpha * jnp.log1p(response)) / 2
        unbounded = self._ridgeless & (alpha > 0)  # The prior has no normalisation.
        volume += 0 * smooth_unless(temperature > 0, self._k)  # Nor has it with the least k.
        f = alpha * ground + smooth_unless(unbounded, temperature) * volume
        fit = Fit(
            learned,
            unlearned,
            uptake,
            slack,
            thermal=warmth * uptake / scaled,
            response=jnp.where(infinite, jnp.inf, response),
            error=(task.residual + task.norm(unlearned)) / room,
            cost=ground + quotient(temperature / 2, alpha),
            f=jnp.where(unbounded & (temperature > 0), jnp.inf, f),
            beta_f=jnp.where(unbounded, jnp.inf, quotient(alpha * ground, temperature) + volume),
            stiffness=scaled,
            warmth=warmth,
        )
        return task.outputs(fit, alpha, temperature)

    def _base(self, x: Array) -> Array:
        return self._fixed + self._lapsing / (x + _LEAST)

    def _whole(self, x: Array) -> Array:
        return self._base(x) + self._saturated + x * self._gain

    def _compliance(self, x: Array) -> Array:
        """L⁻¹S, for the weights that the load acts on."""
        return self._space.solve(self._base(x) + self._saturated, self._gain)

    def _unlearned(self, x: Array) -> Array:
        return self._space.share(self._whole(x), self._base(x), self._saturated + x * self._gain)
