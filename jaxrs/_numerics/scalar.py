"""Slopes, roots and minima of functions of one number, for use inside an integrand."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.staging import Opened, constant, opened

Function = Callable[[Array], Array]

FARTHEST = 1e150
"""Stands for an infinite end of a bracket. Its square is still finite."""

_MOST_STEPS = 120
_GRID = np.linspace(-1, 1, 9)


def derivative(f: Function) -> Function:
    """f′, in forward mode: a NaN in a branch that `where` discards does no harm."""
    return lambda x: jax.jvp(f, (x,), (jnp.ones_like(x),))[1]


def at_least(value: Array, floor: Array | float) -> Array:
    """The larger of the two, with the slopes of the value even where it is the smaller."""
    return jnp.where(
        value < floor, value - lax.stop_gradient(value) + lax.stop_gradient(floor), value
    )


def root(f: Function, low: ArrayLike, high: ArrayLike, start: ArrayLike | None = None) -> Array:
    """The x between `low` and `high` at which f(x) = 0, or NaN if there is none.

    It can be used inside a free energy or an integrand. Derivatives in all that f closes over
    follow from the implicit function theorem, to any order. The method is Newton's, kept in a
    bracket by bisection. A root is right to rounding, or to 1e-16 if it is smaller than that.

    Args:
        f: A continuous function of one number, which changes sign once in the interval.
        low: The lower end, which may be −inf.
        high: The upper end, which may be inf.
        start: A first guess. The default is the middle.
    """
    require_float64()
    low, high = (jnp.asarray(x, float).clip(-FARTHEST, FARTHEST) for x in (low, high))
    start = _middle(low, high) if start is None else jnp.clip(start, low, high)
    shapes = [x.shape for x in (start, *jax.tree.leaves(jax.eval_shape(f, np.float64(0))))]
    if any(shapes):
        raise ValueError(f"root is for scalars, not shape {max(shapes)}: map it with jax.vmap")
    sign = constant(lambda: jnp.where((f(low) > 0) | (f(high) < 0), -1.0, 1.0))
    x = rising_root(lambda x: sign * f(x), low, high, start, scale=1e-6)

    def is_a_pole() -> Array:
        """Newton's steps are as short beside a pole as beside a root, but |f| peaks there."""
        beside = x + 1e-7 * (1e-6 + jnp.abs(x)) * jnp.array([-1, 1])
        return jnp.abs(f(x)) > 10 * jnp.abs(jax.vmap(f)(beside)).max()

    return x * jnp.where(constant(is_a_pole), jnp.nan, 1)


def rising_root(f: Function, low: Array, high: Array, start: Array, scale: float = 1.0) -> Array:
    """The same for an f that rises. The last step is no longer than 1e-10 (scale + |x|).

    `lax.custom_root` would do, but in jax 0.11 its shapes go wrong under nested `vmap`.
    """
    function, operands = opened(f)
    found = _bracketed_newton(function, scale, *lax.stop_gradient((operands, low, high, start)))
    return _implicit(function, operands, found)


def known_root(f: Function, x: Array) -> Array:
    """x itself, which must be a root of f, with the derivatives that keep it one."""
    return _implicit(*opened(f), lax.stop_gradient(x))


def _bracketed_newton(
    f: Opened, scale: float, operands: list[Array], low: Array, high: Array, start: Array
) -> Array:
    def step(carry: Any) -> Any:
        x, low, high, last, _, count = carry
        value, slope = jax.jvp(lambda x: f(x, operands), (x,), (jnp.ones_like(x),))
        low, high = jnp.where(value < 0, x, low), jnp.where(value > 0, x, high)
        newton = x - value / slope
        length = jnp.abs(newton - x)
        found = length <= 1e-10 * (scale + jnp.abs(x))
        trusted = found | ((newton >= low) & (newton <= high) & (length < 0.7 * last))
        new = jnp.where(trusted, newton, _middle(low, high))
        stuck = ~(high - low > 1e-15 * jnp.abs(x))
        count = jnp.where(found | stuck, _MOST_STEPS, count + 1)
        return new, low, high, jnp.where(trusted, length, jnp.inf), found, count

    first = (start, low, high, jnp.full_like(start, jnp.inf), jnp.asarray(False), 0)
    x, *_, found, _ = lax.while_loop(lambda carry: carry[-1] < _MOST_STEPS, step, first)
    return jnp.where(found, x, jnp.nan)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit(f: Opened, operands: list[Array], x: Array) -> Array:
    return x


@_implicit.defjvp
def _implicit_jvp(f: Opened, primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, operands = _implicit(f, *primals), primals[0]
    _, drive = jax.jvp(lambda operands: f(x, operands), (operands,), (tangents[0],))
    return x, -drive / derivative(lambda x: f(x, operands))(x)


def _middle(low: Array, high: Array) -> Array:
    """The arithmetic mean of near numbers, and about the geometric mean of far ones."""
    left, right = jnp.sqrt(1 + jnp.abs(low)), jnp.sqrt(1 + jnp.abs(high))
    return low + (high - low) * (left / (left + right))


def valley(f: Function, reach: Array) -> tuple[Array, Array, Array]:
    """A point at which f is within about 1 of its least, f there, and the scale of the valley.

    A grid over ±reach moves downhill and shrinks. It takes no derivative, so f may have steps.
    """

    def zoom(carry: Any) -> Any:
        center, half, _, count = carry
        places = center + half * _GRID
        values = jax.vmap(f)(places)
        best = jnp.argmin(jnp.where(jnp.isnan(values), jnp.inf, values))
        outermost = (best == 0) | (best == len(_GRID) - 1)
        rise = jnp.where(jnp.abs(jnp.arange(len(_GRID)) - best) == 1, values - values[best], 0)
        done = ~outermost & ~(rise.max() > 2)
        half = jnp.where(outermost, 4 * half, half / 4)
        return places[best], half, values[best], jnp.where(done, 20, count + 1)

    first = (jnp.zeros_like(reach), reach, jnp.zeros_like(reach), 0)
    center, half, least, _ = lax.while_loop(lambda carry: carry[-1] < 20, zoom, first)
    return center, least, half
