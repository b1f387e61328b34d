"""The energy of one weight or one example, as a function of its field.

Every replica calculation does the same few things to such a function. `Potential` does them by
quadrature, and its subclasses by closed forms.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics import proximal, substitution
from jaxrs._numerics.features import unread
from jaxrs._numerics.gaussian import gaussian_mean, line_integral
from jaxrs._numerics.kinks import NOWHERE, moving_kinks
from jaxrs._numerics.pieces import standardised, with_origin
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.scalar import FARTHEST, Function, derivative, rising_root, valley
from jaxrs._numerics.special import H, density
from jaxrs._numerics.staging import constant

Weight = tuple[Function, Array]
"""A factor in a mean, as a function of the standard variable, and its steepness at 0."""

Gap = tuple[Array, Array]
"""A step of symmetry breaking: the variance that it adds to a field, and the size m."""

USUAL_WIDTH = 1.5
"""That of the turn of tanh, whose poles lie at ±iπ/2."""

_BULK = 0.3
"""The least steepness that a rule is laid out for: that of the Gaussian itself."""


class Potential:
    """A function U of one number, and the things that a replica calculation does to it.

    Each method but `mean` gives a new potential, so they can be chained. They work by quadrature or
    by Newton's method. A subclass may override any of them with a closed form.

    Args:
        value: U, in `jax.numpy`. It may close over parameters.
        turns: Where U has its kinks and steps or, with a `width`, where it turns smoothly. By
            default the kinks are read from its formula, and `()` says that there are none.
        width: How wide a smooth turn is. Alone, it puts one turn at 0, which is the cheapest case.

    Attributes:
        value: As given.
        turns: As given or as found, in an array. None if there are none.
        width: As given.
    """

    _is_an_integral = False  # Whether each of its values takes a quadrature.

    def __init__(
        self,
        value: Function,
        turns: ArrayLike | Sequence[ArrayLike] | None = None,
        width: ArrayLike | None = None,
    ) -> None:
        require_float64()
        if not callable(value):
            raise TypeError(f"a potential is a function of one number, not {value!r}")
        if turns is None and width is None:
            turns = moving_kinks(value)
        places = None if turns is None else jnp.atleast_1d(jnp.asarray(turns, float))
        self.value = value
        self.turns = None if places is None or not places.size else places
        self.width: Any = width

    def mean(self, center: Any, spread: Any, weight: Weight | None = None) -> Array:
        """∫Dz U(center + spread · z).

        `weight` is a further factor of the integrand: a function of z that turns at 0, and its
        steepness there.
        """

        def integrand(z: Array) -> Array:
            return (weight[0](z) if weight else 1) * self.value(center + spread * z)

        if self.turns is not None:
            cuts = self._cuts(center, spread)
            return gaussian_mean(integrand, center=with_origin(cuts) if weight else cuts, width=0)
        if self.width is None:
            return gaussian_mean(integrand)
        steepness = jnp.sqrt(self._rate(spread) ** 2 + ((weight[1] if weight else 0) / 1.7) ** 2)
        turn = 0.0 if weight else self._cuts(center, spread)[0]
        near = jnp.abs(turn) < 8  # Otherwise the bulk of the Gaussian is what matters.
        width = 1 / (jnp.where(near, steepness, 0) + _BULK)
        return gaussian_mean(integrand, center=jnp.where(near, turn, 0), width=width)

    def smoothed(self, variance: Array, beta: Array) -> "Potential":
        """x ↦ −ln ∫Dz e^(−βU(x + √variance · z)): the free energy of a field that fluctuates."""
        smooth = self._shifted(
            lambda x: self._tilted(x, variance, beta, None)[0], beta * variance, variance
        )
        smooth._is_an_integral = True
        return smooth

    def clustered(self, gap: Array, m: Array, read: "Potential | None" = None) -> "Potential":
        """x ↦ −(1/m) ln ∫Dz e^(−mU(x + √gap · z)): one step of symmetry breaking.

        With `read`, it is the mean of that potential under the same weight e^(−mU).
        """

        def value(x: Array) -> Array:
            free, mean = self._tilted(x, gap, m, read)
            return mean if read else free / m

        return _placed(value, self.turns, self._widened(gap))

    def envelope(self, response: Array) -> "Potential":
        """x ↦ the least of U(h) + (h − x)²/(2 response) over h. NaN where U is not convex.

        This is Moreau's envelope, and the limit of `smoothed`/β as β → ∞ with response = βV.
        """
        sources = self._sources(response) if self._is_kinked else None

        def value(x: Array) -> Array:
            h, slope = self._proximal(x, response, sources)
            return self.value(h) + response * slope**2 / 2

        if sources is not None:
            return Potential(value, sources.ravel())
        shifted = self._shifted(value, response, jnp.zeros(()))
        turns = jnp.zeros(1) if self.turns is None else self.turns
        if self.width is None or len(turns) > 1:
            return shifted

        def prox(x: Array) -> Array:
            return self._proximal(x, response, None)[0]

        of = substitution.Smooth(self.value, turns[0], self.width, response, prox)
        return _SmoothEnvelope(shifted, of)

    def squared_curvature(self) -> "Potential":
        """x ↦ U″(x)², which the replicon averages."""
        curvature = derivative(derivative(self.value))
        return _placed(lambda x: curvature(x) ** 2, self.turns, self.width)

    @property
    def _is_kinked(self) -> bool:
        return self.turns is not None and self.width is None

    def _proximal(self, x: Array, response: Array, sources: Array | None) -> tuple[Array, Array]:
        """The h at which the envelope's minimum lies, and the envelope's slope (x − h)/response.

        h solves h + response · U′(h) = x, unless x lies between the two `sources` of a kink: then h
        rests on that kink.
        """
        slope = derivative(self.value)
        if sources is not None:
            # An integral must see each kink of the envelope once, and none of the kinks of U.
            is_after_first, is_after_last, x = x >= sources[0], x > sources[1], unread(x)
        far = jnp.clip(x - response * slope(x), -FARTHEST, FARTHEST)
        low, high = jnp.minimum(x, far), jnp.maximum(x, far)
        if sources is not None:
            left, right = self._sides()
            low = jnp.maximum(low, jnp.where(is_after_last, right, -jnp.inf).max())
            high = jnp.minimum(high, jnp.where(is_after_first, jnp.inf, left).min())
            on_kink = is_after_first & ~is_after_last
            rests, kink = on_kink.any(), jnp.asarray(self.turns)[jnp.argmax(on_kink)]
            high = jnp.where(rests, low, high)
        h = rising_root(lambda h: h - x + response * slope(h), low, high, jnp.clip(x, low, high))
        concave = constant(lambda: response * derivative(slope)(h) < -1e-9)
        h *= jnp.where(concave, jnp.nan, 1)
        pull = slope(h)  # Unlike (x − h)/response, this keeps its digits as the response vanishes.
        if sources is None:
            return h, pull
        return jnp.where(rests, kink, h), jnp.where(rests, (x - kink) / response, pull)

    def _rate(self, spread: Any) -> Array:
        """How fast a smooth U turns, in standard units."""
        return spread / jnp.asarray(USUAL_WIDTH if self.width is None else self.width)

    def _cuts(self, center: Any, spread: Any) -> Array:
        """The turns in standard units. A kink takes the nodes along when it moves."""
        places = jnp.zeros(1) if self.turns is None else self.turns, center, spread
        return standardised(*(places if self._is_kinked else lax.stop_gradient(places)))

    def _tilted(
        self, x: Array, variance: Array, beta: Array, read: "Potential | None"
    ) -> tuple[Array, Array]:
        """−ln ∫Dz e^(−βU), and the mean of `read` under that weight.

        In the cold the weight peaks far from z = 0, so the nodes are laid about its peak.
        """
        spread = jnp.sqrt(variance)

        def energy(z: Array) -> Array:
            return beta * self.value(x + spread * z) + z * z / 2

        def peak() -> tuple[Array, Array, Array]:
            # If U ≥ 0, the peak lies where z²/2 is below the energy at 0.
            return valley(energy, jnp.sqrt(16 + 2.2 * jnp.maximum(energy(jnp.zeros(())), 0)))

        top, least, breadth = constant(peak)
        cuts = self._cuts(x + spread * top, spread)

        def terms(z: Array, exponent: Array | float = 0) -> tuple[Array, Array]:
            weight = jnp.exp(least - energy(top + z) + exponent)
            return weight, weight * (read.value(x + spread * (top + z)) if read else 0)

        if self.turns is not None:
            total, moment = line_integral(terms, with_origin(cuts))
            total, moment = total * density(jnp.zeros(())), moment * density(jnp.zeros(()))
        else:
            near = jnp.abs(cuts[0]) < jnp.minimum(30 * breadth, 9)
            width = jnp.minimum(3 * breadth, jnp.where(near, 1 / (self._rate(spread) + _BULK), 3))
            total, moment = gaussian_mean(
                lambda z: terms(z, z * z / 2), center=jnp.where(near, cuts[0], 0), width=width
            )
        return least - jnp.log(total), moment / total

    def _sides(self) -> Array:
        """Points to the left and to the right of each turn, beyond its width."""
        turns = jnp.asarray(self.turns)
        step = 1e-12 * (1 + jnp.abs(turns)) if self.width is None else 20 * self.width
        return jnp.stack([turns - step, turns + step])

    def _sources(self, response: Array) -> Array:
        """The fields x whose proximal points lie just left and just right of each turn."""
        slopes = jnp.vectorize(derivative(self.value))(self._sides())
        turns = jnp.asarray(self.turns)
        return turns + response * jnp.where(turns < NOWHERE, slopes, 0)

    def _shifted(self, value: Function, response: Array, variance: Array) -> "Potential":
        """A smoothed form of U. It turns at the sources of U's turns."""
        turns = None if self.turns is None else constant(lambda: self._sources(response).ravel())
        return _placed(value, turns, self._widened(variance))

    def _widened(self, variance: Array) -> Array | None:
        """The width of the turns, once the field has fluctuated by this much."""
        if self.turns is None and self.width is None:
            return None
        own = 0.0 if self.width is None else self.width
        return jnp.sqrt(lax.stop_gradient(own**2 + 3 * variance))


class _SmoothEnvelope(Potential):
    """The envelope of a U that has one smooth turn, with a quicker way to its mean."""

    def __init__(self, envelope: Potential, of: substitution.Smooth) -> None:
        super().__init__(envelope.value, (), envelope.width)
        self.turns, self._of = envelope.turns, of

    def mean(self, center: Any, spread: Any, weight: Weight | None = None) -> Array:
        return substitution.mean_envelope(self._of, center, spread, weight)


def _placed(value: Function, turns: Array | None, width: Any) -> Potential:
    """A potential whose kinks need not be sought, since all is known of them."""
    return Potential(value, () if turns is None else turns, width)


def prox(f: Function, x: ArrayLike, response: ArrayLike, *, vector: bool = False) -> Array:
    """The proximal point: the h at which f(h) + (h − x)²/(2 response) is least.

    It has derivatives in x, in the response and in all that f closes over.

    Args:
        f: A finite convex function of one number, in `jax.numpy`. Its kinks are found. The result
            is NaN if it has a step, or is not convex at h.
        x: A number, or an array for the result at each element.
        response: A positive number, or such an array.
        vector: f is a smooth convex function of the whole vector x. The response V may then be a
            positive definite matrix, for the term (h − x)ᵀ V⁻¹ (h − x)/2.
    """
    return _moreau(f, x, response, vector)[0]


def envelope(f: Function, x: ArrayLike, response: ArrayLike, *, vector: bool = False) -> Array:
    """Moreau's envelope: the least of f(h) + (h − x)²/(2 response) over h.

    At T = 0 it takes the place of an example's or a weight's free energy. The arguments are as for
    `prox`.
    """
    return _moreau(f, x, response, vector)[1]


def _moreau(f: Function, x: ArrayLike, response: ArrayLike, vector: bool) -> tuple[Array, Array]:
    if vector:
        require_float64()
        return proximal.moreau(f, jnp.asarray(x, float), jnp.asarray(response, float))
    potential = Potential(f)
    if shape := jax.eval_shape(f, np.float64(0)).shape:
        raise ValueError(f"f must map one number to one number, and not to shape {shape}")

    def is_continuous() -> Array:
        if potential.turns is None:
            return jnp.asarray(True)
        left, right = jnp.vectorize(f)(potential._sides())
        joined = jnp.abs(right - left) <= 1e-6 * (1 + jnp.abs(left))
        return (joined | (potential.turns >= NOWHERE)).all()

    def at(x: Array, response: Array) -> tuple[Array, Array]:
        sources = None if potential.turns is None else potential._sources(response)
        h, slope = potential._proximal(x, response, sources)
        sound = jnp.where(constant(is_continuous) & (response > 0), 1, jnp.nan)
        return sound * h, sound * (f(h) + response * slope**2 / 2)

    return jnp.vectorize(at)(jnp.asarray(x, float), jnp.asarray(response, float))


def tail_weight(slope: Array, flip: Array | float) -> Weight:
    """The chance of the label +1 at the standard field u, flip + (1 − 2 flip) H(−slope · u)."""
    return lambda u: flip + (1 - 2 * flip) * H(-slope * u), lax.stop_gradient(slope)
