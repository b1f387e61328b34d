"""The minimum of a convex loss and penalty, kinks included.

This is the method of multipliers, with Newton's method inside. A function that may have kinks is
replaced by its Moreau envelope, shifted by a multiplier for each of its arguments. When the
multipliers have settled, the minimum is that of the function itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from jaxrs import Status

STEPS = 300
_TOLERANCE = 1e-9
_NARROWEST = 1e-4

Elementwise = Callable[[Array], Array]


class _Search(NamedTuple):
    weights: Array
    multipliers: Array
    width: Array
    steps: Array
    status: Array


def minimise(
    inputs: Array, terms: Elementwise, smooth: bool, steps: Array | int
) -> tuple[Array, Array]:
    """The weights that minimise Σ terms([inputs @ w, w]), and a status."""
    rows, size = inputs.shape

    def spread(weights: Array) -> Array:
        return jnp.concatenate([inputs @ weights, weights])

    def iterate(now: _Search) -> _Search:
        def local(places: Array) -> tuple[Array, Array, Array]:
            if smooth:
                return terms(places), _slope(terms)(places), _slope(_slope(terms))(places)
            return _envelope(terms, places + now.width * now.multipliers, now.width)

        places = spread(now.weights)
        _, slopes, curvatures = local(places)
        gradient = slopes[:rows] @ inputs + slopes[rows:]
        damping = 1e-2 * jnp.minimum(_rms(gradient), 1) + 1e-13
        hessian = (inputs.T * curvatures[:rows]) @ inputs + jnp.diag(curvatures[rows:] + damping)
        factor = jnp.linalg.cholesky(hessian)
        step = -cho_solve((factor, True), gradient)
        along = spread(step)
        length = _line_search(lambda t: local(places + t * along)[1] @ along, gradient @ step)

        gap = 0 if smooth else now.width * _rms(slopes - now.multipliers)
        small = _TOLERANCE * (_rms(now.weights) + 1e-3)
        settled = _rms(step) < jnp.maximum(0.1 * gap, small)
        verdicts = {
            Status.NOT_FINITE: ~jnp.isfinite(step).all() | (curvatures < -1e-6).any(),
            Status.NOT_CONVERGED: ~settled | (gap > small),
            Status.NOT_UNIQUE: jnp.diag(factor).min() ** 2 < 100 * damping,
        }
        return _Search(
            now.weights + length * step,
            jnp.where(settled, slopes, now.multipliers),
            jnp.where(settled, jnp.maximum(now.width / 4, _NARROWEST), now.width),
            now.steps + 1,
            jnp.select(list(verdicts.values()), list(map(int, verdicts))),
        )

    going = jnp.asarray(int(Status.NOT_CONVERGED))
    start = _Search(jnp.zeros(size), jnp.zeros(rows + size), jnp.ones(()), 0 * going, going)
    end = lax.while_loop(lambda now: (now.status == going) & (now.steps < steps), iterate, start)
    return end.weights, end.status


def _rms(vector: Array) -> Array:
    return jnp.sqrt(jnp.mean(vector**2))


def _slope(f: Elementwise) -> Elementwise:
    return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


def _envelope(f: Elementwise, x: Array, width: Array) -> tuple[Array, Array, Array]:
    """The least of f(p) + (p − x)²/(2 width) over p, by bisection, with its two derivatives."""
    slope = _slope(f)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        above = middle - x + width * slope(middle) > 0
        return jnp.where(above, ends[0], middle), jnp.where(above, middle, ends[1])

    far = x - width * slope(x)
    p = lax.fori_loop(0, 52, halve, (jnp.minimum(x, far), jnp.maximum(x, far)))[0]
    near = 1e-9 * (1 + jnp.abs(p))  # The secant is steep across a kink.
    curvature = (slope(p + near) - slope(p - near)) / (2 * near)
    return f(p) + (p - x) ** 2 / (2 * width), (x - p) / width, curvature / (1 + width * curvature)


def _line_search(slope: Elementwise, initial: Array) -> Array:
    """A length of at most 1 at which the slope has all but vanished, or else is still negative."""

    def halve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        low, high, length, _ = state
        found = slope(length)
        low, high = jnp.where(found > 0, low, length), jnp.where(found > 0, length, high)
        done = (jnp.abs(found) < -0.1 * initial) | (high - low < 1e-9) | jnp.isnan(found)
        return low, high, jnp.where(done, length, (low + high) / 2), done

    start = jnp.zeros(()), jnp.ones(()), jnp.ones(()), jnp.asarray(False)
    return lax.while_loop(lambda state: ~state[3], halve, start)[2]
