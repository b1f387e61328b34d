"""The proximal point and Moreau's envelope of a smooth convex function of a vector.

Both come from the minimum over p of f(p) + (p − x)ᵀ V⁻¹ (p − x)/2, where V is the response.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics import linear
from jaxrs._numerics.staging import Opened, opened

_MOST_STEPS = 200
_LAST_STEP = 1e-9  # Relative to the point. The error that it leaves is its square.
_ROUNDING = 1e-14  # A value that rises by only this share of itself has not risen.
_SUFFICIENT = 0.1  # Armijo's condition: a step must gain this share of what its slope promises.


def moreau(f: Callable[[Array], Array], x: Array, response: Array) -> tuple[Array, Array]:
    """The proximal point and the envelope. They are NaN if Newton's method does not converge."""
    if x.ndim != 1 or response.shape not in ((), (len(x), len(x))):
        raise ValueError(
            "with vector=True, x is one vector and the response is a number or a square matrix, "
            f"but their shapes are {x.shape} and {response.shape}"
        )
    if shape := jax.eval_shape(f, x).shape:
        raise ValueError(f"with vector=True, f must map a vector to a number, not to shape {shape}")
    identity = jnp.eye(len(x))
    precision = linear.solve(response, identity) if response.ndim else identity / response
    definite = jnp.where((linear.pivots(precision, jnp.zeros(())) > 0).all(), 1, jnp.nan)

    def total(p: Array) -> Array:
        return f(p) + ((p - x) * linear.product(precision, p - x)).sum() / 2

    function, operands = opened(total, np.zeros(x.shape))
    start = lax.stop_gradient(x * definite)
    return _minimiser(function, operands, start), _minimum(function, operands, start)


def _newton(f: Opened, operands: list[Array], p: Array) -> tuple[Array, Array, Array]:
    """The value, the gradient and the Hessian."""

    def gradient(p: Array) -> Any:
        value, slopes = jax.value_and_grad(f.__call__)(p, operands)
        return slopes, (value, slopes)

    hessian, (value, slopes) = jax.jacfwd(gradient, has_aux=True)(p)
    return value, slopes, hessian


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimiser(f: Opened, operands: list[Array], start: Array) -> Array:
    """Newton's method, in which a step that does not gain enough is halved and tried again."""

    def iterate(carry: Any) -> Any:
        p, height, step, slope, _, count = carry
        value, slopes, hessian = _newton(f, operands, p + step)
        gained = value <= height + _SUFFICIENT * slope + _ROUNDING * jnp.abs(value)
        onward = -linear.solve(hessian, slopes[:, None])[:, 0]
        convex = (linear.pivots(hessian, jnp.zeros(())) > 0).all()
        found = gained & convex & (jnp.abs(onward).max() <= _LAST_STEP * (1 + jnp.abs(p).max()))
        taken = p + step, value, onward, (slopes * onward).sum()
        halved = p, height, step / 2, slope / 2
        state = (jnp.where(gained, a, b) for a, b in zip(taken, halved, strict=True))
        return *state, found, jnp.where(found | jnp.isnan(step).any(), _MOST_STEPS, count + 1)

    first = start, jnp.asarray(np.inf), 0 * start, jnp.zeros(()), jnp.asarray(False), 0
    p, _, step, _, found, _ = lax.while_loop(lambda carry: carry[-1] < _MOST_STEPS, iterate, first)
    return jnp.where(found, p + step, jnp.nan)


@_minimiser.defjvp
def _minimiser_jvp(f: Opened, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The gradient stays 0, so the point moves by minus the inverse Hessian times its change."""
    p, operands = _minimiser(f, *primals), primals[0]
    _, change = jax.jvp(lambda moved: jax.grad(f.__call__)(p, moved), (operands,), (tangents[0],))
    inverse = linear.solve(_newton(f, operands, p)[2], jnp.eye(len(p)))
    return p, -linear.product(inverse, change)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _minimum(f: Opened, operands: list[Array], start: Array) -> Array:
    return f(_minimiser(f, operands, start), operands)


@_minimum.defjvp
def _minimum_jvp(f: Opened, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """By the envelope theorem, the motion of the point itself does not count."""
    p = _minimiser(f, *primals)
    return jax.jvp(lambda moved: f(p, moved), (primals[0],), (tangents[0],))
