"""The Gaussian mean of Moreau's envelope of a smooth function U, taken over the proximal point h.

The field x = h + response · U′(h) is explicit in h, so no node needs a root to be found. In h the
integrand also has just the one turn of U, where in x it has two that may lie far apart.

The nodes are only laid out in h. Under differentiation each keeps its standard variable z, and its
h follows by the implicit function theorem.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.exponential import exp
from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.scalar import Function, derivative, known_root
from jaxrs._numerics.staging import constant

_REACH = 8.5  # The map is fitted to so many standard deviations. Finer rules go on beyond them.
_NARROWEST = 1e-3  # Below this spread, for a width of 1 or more, z drowns in the rounding of x.


class Smooth(NamedTuple):
    """A convex U, where and how widely it turns, and its proximal point at this response."""

    value: Function
    turn: Any
    width: Any
    response: Array
    prox: Function


def mean_envelope(
    of: Smooth, center: Any, spread: Any, weight: tuple[Function, Any] | None
) -> Array:
    """∫Dz weight(z) · envelope(center + spread · z). A weight comes with its steepness at 0."""
    slope = derivative(of.value)

    def field(h: Array) -> Array:
        return h + of.response * slope(h)

    def layout() -> tuple[Array, ...]:
        """The nodes lie at h = focus + width · sinh s, for evenly spaced s between two ends.

        The focus is U's turn, or the nearest place to it at which the integrand still counts.
        """
        size = jnp.maximum(jnp.abs(spread), _NARROWEST * jnp.minimum(of.width, 1))
        steepness = jnp.hypot(1, weight[1]) if weight else 1.0
        window = 2 / steepness if weight else _REACH
        fields = center + size * jnp.array([0, -window, window, -_REACH, _REACH])
        middle, low, high, *ends = jax.vmap(of.prox)(fields)
        focus = jnp.clip(of.turn, low, high)
        of_the_gaussian = 3 * size / (steepness * derivative(field)(focus))
        width = 1 / (1 / of_the_gaussian + 1 / (of.width + jnp.abs(focus - of.turn)))
        return size, middle, focus, width, jnp.arcsinh((jnp.stack(ends) - focus) / width)

    size, middle, focus, width, ends = constant(layout)

    def node(t: Array) -> tuple[Array, Array, Array]:
        """h, z, and the factor that turns a mean over a standard normal t into one over z."""
        pace = (ends[1] - ends[0]) / (2 * _REACH)
        grow = exp(ends.mean() + pace * jnp.clip(t, -1.5 * _REACH, 1.5 * _REACH))
        h = focus + width * (grow - 1 / grow) / 2
        x, stretch = jax.jvp(field, (h,), (jnp.ones(()),))
        z = (x - center) / size
        share = stretch * width * pace * (grow + 1 / grow) / (2 * size) * exp((t - z) * (t + z) / 2)
        share = jnp.where(stretch < 1 - 1e-9, np.nan, share)  # There U is not convex.
        # A narrower spread borrows these z. Its h lie so near the middle that one step of Newton's
        # method finds them. For any other spread these lines change nothing.
        h -= (1 - jnp.abs(spread) / size) * (h - middle)
        x, stretch = jax.jvp(field, (h,), (jnp.ones(()),))
        miss = x - center - jnp.abs(spread) * z
        # One step is too few if U turns far more sharply than its width says. No rule would notice.
        share = jnp.where(jnp.abs(miss) > _NARROWEST * size * (1 + z * z), np.nan, share)
        return h - miss / stretch, jnp.where(spread < 0, -z, z), share

    def integrand(t: Array) -> Array:
        h, z, share = constant(lambda: node(t))
        h = known_root(lambda h: field(h) - (center + spread * z), h)
        envelope = of.value(h) + of.response * slope(h) ** 2 / 2
        return share * (weight[0](z) if weight else 1) * envelope

    return gaussian_mean(integrand, width=np.inf)
