"""Where a function of one number changes from one formula to another, at any parameter values.

Every comparison, `abs`, `sign`, `maximum` and `minimum` in its traced program is a switch, thrown
where some quantity changes sign. Between switches the function is smooth.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Literal

from jaxrs._numerics.scalar import Function, derivative
from jaxrs._numerics.staging import apply, called, constant

NOWHERE = 1e6
"""Kinks are sought within this distance of 0. One that does not exist is put here."""

_BETWEEN = ("lt", "le", "gt", "ge", "max", "min")
_AT_ZERO = ("abs", "sign")
_GRID = 0.05 * np.sinh(np.linspace(-1, 1, 128) * np.arcsinh(NOWHERE / 0.05) + 0.01)
_MOST = 16


def kinks(f: Function, count: int) -> Array:
    """The first `count` kinks from the left. They move with whatever f closes over."""
    if not count:
        return jnp.zeros(0)
    switches = _switches(f)

    def bracket() -> tuple[Array, Array]:
        def signs(x: Array) -> Array:
            # Both walls of a narrow valley may lie in one cell, but then so does its floor.
            return jnp.append(switches(x), derivative(switches)(x)) > 0

        return _changes(signs, len(jax.eval_shape(switches, np.float64(0))), count)

    def sharpen(left: Array, right: Array) -> Array:
        thrown = jnp.argmax((switches(left) > 0) != (switches(right) > 0))
        x = left
        for _ in range(2):  # Exact for a linear switch; otherwise through the third derivative.
            value, slope = jax.jvp(lambda x: switches(x)[thrown], (x,), (jnp.ones(()),))
            sound = jnp.abs(value) < 1e-9 * (1 + jnp.abs(x)) * jnp.abs(slope)
            x -= jnp.where(sound, value / jnp.where(sound, slope, 1), 0)
        return x

    return jax.vmap(sharpen)(*constant(bracket))


def kink_count(f: Function) -> int:
    """How many kinks a function has that closes over plain numbers, up to a limit."""
    if not len(jax.eval_shape(_switches(f), np.float64(0))):
        return 0
    return int((np.asarray(jax.jit(lambda: kinks(f, _MOST))()) < NOWHERE).sum())


def _changes(signs: Callable[[Array], Array], real: int, count: int) -> tuple[Array, Array]:
    """Narrow brackets of the places where one of the first `real` signs changes."""
    table = jax.vmap(signs)(jnp.asarray(_GRID))

    def advance(carry: Any) -> Any:
        start, found, brackets, steps = carry
        own = signs(start)
        differs = (table != own).any(axis=1) & (start < _GRID)
        cell = jnp.argmax(differs)

        def halve(_: int, ends: Array) -> Array:
            middle = ends.mean()
            return ends.at[(signs(middle) != own).any().astype(int)].set(middle)

        grid = jnp.asarray(_GRID)
        ends = jnp.stack([jnp.maximum(grid[cell - 1], start), grid[cell]])
        left, right = lax.fori_loop(0, 40, halve, ends)
        right += 1e-12 * (1 + jnp.abs(right))  # Past any other switch at the same place.
        kink = differs.any() & (signs(right) != own)[:real].any()
        brackets = jnp.where(kink, brackets.at[found].set(jnp.stack([left, right])), brackets)
        return right, found + kink, brackets, jnp.where(differs.any(), steps + 1, 4 * _MOST)

    first = (jnp.asarray(_GRID[0]), jnp.asarray(0), jnp.full((count, 2), NOWHERE), jnp.asarray(0))
    brackets = lax.while_loop(lambda c: (c[1] < count) & (c[3] < 4 * _MOST), advance, first)[2]
    return brackets[:, 0], brackets[:, 1]


def _switches(f: Function) -> Function:
    """The quantities whose signs choose f's formula, as a function of its argument."""
    traced = jax.make_jaxpr(f)(np.float64(0))

    def evaluate(x: Array) -> Array:
        found: list[Array] = []
        _run(traced, [x], found)
        return jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, found)])

    return evaluate


def _run(program: ClosedJaxpr, arguments: Sequence[Any], found: list[Array]) -> list[Any]:
    jaxpr = program.jaxpr
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*program.consts, *arguments], strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [v.val if isinstance(v, Literal) else known[v] for v in variables]

    for equation in jaxpr.eqns:
        inputs, primitive = read(equation.invars), equation.primitive
        inner = called(equation)
        results = apply(equation, inputs) if inner is None else _run(inner, inputs, found)
        if inputs and jnp.issubdtype(jnp.result_type(inputs[0]), jnp.floating):
            if primitive.name in _BETWEEN:
                found.append(jnp.subtract(*inputs))
            elif primitive.name in _AT_ZERO:
                found.append(inputs[0])
        known |= zip(equation.outvars, results, strict=True)
    return read(jaxpr.outvars)
