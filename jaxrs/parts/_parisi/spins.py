"""Spins whose energy has the covariance N ξ(q), in a field h.

With v = β²ξ′(q) and θ = qξ′ − ξ, Parisi (1980) has for Ising spins

    −βf = ⟨φ(βh)⟩ − (β²/2) ∫x dθ,      where φ = ln 2cosh at q = 1.

Crisanti and Sommers (1992) have for spins on a sphere, with χ(q) = ∫_q¹ x dq,

    −2βf = β² ∫x dξ + β²h² χ(0) + ∫₀^q dq/χ + ln(1 − q),      for any q above the last level.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.scalar import rising_root
from jaxrs._numerics.special import log2cosh, log_H
from jaxrs.parts._closed_forms import log_sum
from jaxrs.parts._parisi import flow, grid, nodes
from jaxrs.parts._parisi.glass import Glass, Path, Profile, Scale
from jaxrs.parts._parisi.grid import Fineness
from jaxrs.parts._potential import USUAL_WIDTH
from jaxrs.parts._protocols import Known

_DEEPEST = 60.0
_DRAWN_AT = np.linspace(-4, 4, 81)  # In standard deviations of the field.


class Spins(Glass):
    """`mixture` has the weight c of each order p in ξ(q) = Σ c qᵖ/2.

    Each order can have a glassy state of its own, so only a mixture changes from one to another.
    """

    def __init__(self, mixture: Mapping[int, float]) -> None:
        self._mixture, self.one_branch = mixture, len(mixture) == 1
        self.continuous = isinstance(self, Ising) and [*mixture] == [2]
        self.rivals = not self.continuous

    def _beta(self, known: Known) -> Any:
        return 1 / known["temperature"]

    def _slope(self, known: Known, order: int, q: Any) -> Array:
        """A derivative of β²ξ."""
        q = jnp.asarray(q, float)
        terms = (c * math.perm(p, order) * q ** max(p - order, 0) for p, c in self._mixture.items())
        return self._beta(known) ** 2 * sum(terms) / 2  # type: ignore[no-any-return]


class Ising(Spins):
    """Spins ±1 at a temperature."""

    curves: tuple[str, ...] = ("local_field", "local_field_density")

    @property
    def crowding(self) -> float:  # type: ignore[override]
        """In the SK model the poles of ln cosh make the last stretch of an interval the roughest.
        The wide step of a higher order is roughest in its middle, where the field's law splits."""
        return 1.4 if self.continuous else 0.2

    def scale(self, known: Known) -> Scale:
        offset = jnp.minimum(USUAL_WIDTH**2 / self._slope(known, 2, 1), 1)
        ceiling = jnp.log1p(1 / offset)
        return Scale(0.0, 1.0, offset, jnp.maximum(ceiling - 0.5, 0.8 * ceiling), ceiling)

    def beyond(self, known: Known, depth: Array) -> Array:
        return self.scale(known).ceiling - depth  # type: ignore[no-any-return]

    def least_of_a_ramp(self, known: Known) -> Any:
        return jnp.where(known["field"] == 0, 0, np.nan)

    def expected(self, known: Known, steps: float) -> tuple[Any, Any]:
        """Curves through the limits of the SK model. In the cold, replica symmetry is too far off
        to begin from, and its turn too sharp for the grid."""
        if not (self.continuous and steps):
            return super().expected(known, steps)
        scale, coupling = self.scale(known), jnp.sqrt(self._slope(known, 2, 1))
        field = jnp.abs(self._beta(known) * known["field"]) / coupling
        least = jnp.exp(-1.15 * field ** (2 / 3) - 0.7 * field**2)
        distances = (
            least,
            jnp.maximum(self._least_distance(coupling), 0.5 * least / (steps + 1) ** 2),
        )
        first, last = (jnp.log((1 + scale.offset) / (scale.offset + x)) for x in distances)
        return first + (last - first) / (2 * steps + 2), last

    def _least_distance(self, coupling: Array) -> Any:
        """About 1 − q_max in the full solution."""
        temperature = jnp.minimum(1 / coupling, 1)
        return temperature**2 * (1.6 - 0.6 * temperature**2)

    def profile(self, known: Known, path: Path, own: Array, fineness: Fineness) -> Profile:
        given = self._problem(known, path, fineness)
        found = flow.solved(*given, rough=fineness.rough)
        second, third = (self._slope(known, order, path.q) for order in (2, 3))
        _, slope2, curvature2, curvature2_slope, curvature3 = found.means
        return Profile(
            potential=self._couplings(known, path) - flow.term_of(found, *given[1:]),
            origin=(given[2] @ found.first_slope) ** 2,
            last=slope2[-1, 0] - path.q[-1, 0],
            replicon=1 - second * curvature2,
            bend=-(second**2 * curvature2_slope + third * curvature2),
            bend_per_x=2 * second**2 * curvature3,
            measure=second,
            unit=jnp.ones_like(second),
            own_residuals=self._own_residuals(known, path, given[0], found),
            density=functools.partial(given[0].last_density, found.last_weights),
        )

    def densities(self, known: Known, path: Path, profile: Profile) -> Mapping[str, Array]:
        """Of h + Σ J s. A spin's own reaction shifts it outwards, by about ∫x dv over β."""
        assert profile.density
        beta = self._beta(known)
        spread = jnp.sqrt(self._slope(known, 1, 1)) / beta
        fields = known["field"] + _DRAWN_AT * (spread + jnp.minimum(beta * spread**2, spread) / 4)
        density = beta * jax.vmap(profile.density)(beta * fields)
        return {"local_field": fields, "local_field_density": density}

    def _site(self, path: Path) -> tuple[Callable[[Array], Array], Any]:
        """The term at the end of the path, and the width of its turn."""
        return log2cosh, USUAL_WIDTH

    def _own_residuals(
        self, known: Known, path: Path, laid: grid.Grid, found: flow.Solution
    ) -> Array:
        return jnp.zeros(0)

    def _couplings(self, known: Known, path: Path) -> Array:
        return nodes.total(path.x * path.q * self._slope(known, 2, path.q) * path.rate).sum() / 2

    def _problem(self, known: Known, path: Path, fineness: Fineness) -> tuple[Any, ...]:
        """The arguments of `flow.solved`."""
        rate, field = self._slope(known, 2, path.q) * path.rate, self._beta(known) * known["field"]
        site, width = self._site(path)
        # The weight e^(xφ) sharpens the turn of φ as fast as the variance broadens it, at the last
        # x.
        turn = grid.Turn(0.0, width, jnp.clip(1 - path.x / path.x[-1, 0], 0, 1))
        laid = grid.laid_out(fineness, rate, turn, field, 0.0)
        return laid, laid.tabulated(site), laid.first_weights(field), rate, path.x


class ColdIsing(Ising):
    """The SK model as T → 0. There βx takes the place of x, and the last step reaches q = 1.

    That step, with y = βm, has the closed form (1/y) ln ∫Dz exp y|h + √Δv z|. With k steps y is an
    unknown. In the full solution βx has no bound, and y is fixed where the rest no longer matters:
    the energy's error falls as 1/y³, to below 1e-9.
    """

    curves, is_ground_state, crowding = (), True, 0.0
    _FULL_Y = 160.0

    def __init__(self, coupling: float, is_full: bool) -> None:
        super().__init__({2: coupling**2})
        self._coupling, self.own_count = coupling, int(not is_full)

    def scale(self, known: Known) -> Scale:
        frozen = 1 + (known["field"] / self._coupling) ** 2  # A field leaves few spins undecided.
        if self.own_count:
            return Scale(0.0, 1.0, 0.0, frozen, _DEEPEST)
        deep = 2 * np.log(self._FULL_Y)
        return Scale(0.0, 1.0, 0.0, deep, deep + frozen)

    def beyond(self, known: Known, depth: Array) -> Array:
        return jnp.zeros(())

    def last_x(self, known: Known, distance: Array, own: Array) -> Array:
        if not self.own_count:
            return jnp.asarray(self._FULL_Y / self._coupling)
        return jnp.exp(own[0]) / (self._coupling * jnp.sqrt(distance))

    def densities(self, known: Known, path: Path, profile: Profile) -> Mapping[str, Array]:
        return {}

    def finished(self, outputs: dict[str, Array], path: Path) -> dict[str, Array]:
        """The last step is added, and all the weight lies on its level."""
        one, y = jnp.ones(()), path.x[-1, 0]
        outputs = outputs | {"q_max": one, "mean_q": one, "steps": outputs["steps"] + 1}
        more: dict[str, Any] = {"q": 1, "m": y, "x": y, "q_of_x": 1, "p_of_q": 0}
        outputs |= {name: jnp.append(outputs[name], value) for name, value in more.items()}
        del outputs["dynamic_margin"]
        return outputs | {"weight": jnp.append(0 * outputs["weight"], 1)}

    def _beta(self, known: Known) -> Any:
        return 1.0

    def _least_distance(self, coupling: Array) -> Any:
        return 0.0 if self.own_count else self._FULL_Y**-2

    def _site(self, path: Path, y: Any = None) -> tuple[Callable[[Array], Array], Any]:
        """Less y Δv/2, which is all that is left of it far from 0, and joins the couplings."""
        y = path.x[-1, 0] if y is None else y
        spread = self._coupling * jnp.sqrt(path.distance[-1, 0])

        def site(h: Array) -> Array:
            return log_sum(*(y * x + log_H(-x / spread - y * spread) for x in (h, -h))) / y

        return site, 1 / jnp.hypot(0.5 / spread, y / USUAL_WIDTH)

    def _last_couplings(self, path: Path) -> Array:
        """∫(1 − q) ξ″ dq/2 over the last step."""
        return (self._coupling * path.distance[-1, 0]) ** 2 / 4

    def _couplings(self, known: Known, path: Path) -> Array:
        return super()._couplings(known, path) - path.x[-1, 0] * self._last_couplings(path)

    def _own_residuals(
        self, known: Known, path: Path, laid: grid.Grid, found: flow.Solution
    ) -> Array:
        if not self.own_count:
            return jnp.zeros(0)
        slope = jax.jacfwd(lambda y: laid.tabulated(self._site(path, y)[0]))(path.x[-1, 0])
        return 1 + (found.last_weights @ slope)[None] / self._last_couplings(path)


class Sphere(Spins):
    """Spins with Σ s² = N at a temperature. They need no grid."""

    def scale(self, known: Known) -> Scale:
        return Scale(0.0, 1.0, 0.0, jnp.log1p(jnp.sqrt(self._slope(known, 2, 1))), _DEEPEST)

    def beyond(self, known: Known, depth: Array) -> Array:
        """Γ is negative wherever 1/(1 − q) is well above the greatest conjugate."""
        return jnp.log(4 + 2 * jnp.exp(-depth) * self._slope(known, 1, 1))

    def expected(self, known: Known, steps: float) -> tuple[Any, Any]:
        """A single ramp ends where β²ξ″(1 − q)² = 1. In the cold, which is where replica symmetry
        is too far off to begin from, a few iterations from q = 1 solve that."""
        if not (math.isinf(steps) and 2 in self._mixture):
            return super().expected(known, steps)
        last = jnp.ones(())
        for _ in range(3):
            last = jnp.maximum(1 - self._slope(known, 2, last) ** -0.5, 0)
        return -jnp.log1p(-self.least_of_a_ramp(known)), -jnp.log1p(-last)

    def least_of_a_ramp(self, known: Known) -> Any:
        """Γ and the replicon both vanish there, so h² = qξ″ − ξ′. With a high order that is so flat
        in q that it is solved for ln q."""
        terms = [(p - 1, c * p * (p - 2) / 2) for p, c in self._mixture.items() if p > 2]
        if not terms:
            return np.nan
        (powers, weights), is_zero = np.array(terms, float).T, known["field"] == 0
        wanted = 2 * jnp.log(jnp.abs(jnp.where(is_zero, 1, known["field"])))

        def excess(log_q: Array) -> Array:
            return jax.nn.logsumexp(powers * log_q, b=weights) - wanted

        # The slope is at least 2, which brackets the root.
        reach = jnp.abs(excess(jnp.zeros(()))) + 1
        return jnp.where(is_zero, 0, jnp.exp(rising_root(excess, -reach, reach, jnp.zeros(()))))

    def profile(self, known: Known, path: Path, own: Array, fineness: Fineness) -> Profile:
        first, second, third = (self._slope(known, order, path.q) for order in (1, 2, 3))
        drive = (self._beta(known) * known["field"]) ** 2
        sphere = on_a_sphere(path, drive, second, third)
        end, distance = path.q[-1, -1], path.distance[-1, -1]
        rest = distance * nodes.total(self._slope(known, 1, end + distance * nodes.NODES))
        energy = nodes.total(path.x * first * path.rate).sum() + rest
        return sphere._replace(
            potential=sphere.potential - (energy + drive * response(path)[0, 0]) / 2
        )


def response(path: Path) -> Array:
    """χ(q) = ∫x dq, from q to the size."""
    return path.distance[-1, -1] + nodes.to_last(path.x * path.rate)


def on_a_sphere(path: Path, first: Array, second: Array, third: Array, floor: Any = 0.0) -> Profile:
    """The profile of a vector on the unit sphere, with its entropy for the potential.

    The field on it has the variance `first` at the start of the path, and then the slopes `second`
    and `third` in q. The sphere itself asks for the variance ∫dq/χ², from the floor.
    """
    chi, below = response(path), path.q[0, 0] - floor
    entropy = below / chi[0, 0] + nodes.total(path.rate / chi).sum() + jnp.log(chi[-1, -1])
    return Profile(
        potential=-entropy / 2,
        origin=first - below / chi[0, 0] ** 2,
        last=jnp.zeros(()),
        replicon=1 / chi**2 - second,
        bend=2 * path.x / chi**3 - third,
        bend_per_x=2 / chi**3,
        measure=jnp.ones_like(chi),
        unit=chi**2,
        own_residuals=jnp.zeros(0),
    )
