"""Where a function of one number changes from one formula to another.

Every comparison, `abs`, `sign`, `maximum` and `minimum` in its traced program is a switch, thrown
where some quantity changes sign. Between switches the function is smooth. A kink is therefore found
by bisection on the signs of those quantities: in a traced loop if it moves with parameters, and on
the host, over a much finer grid, if the function is fixed.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr

from jaxrs._numerics import internals
from jaxrs._numerics.features import SMOOTH
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.scalar import Function, derivative
from jaxrs._numerics.staging import apply, called, constant, interpreted, name_of

NOWHERE = 1e6
"""Moving kinks are sought within this distance of 0. One that does not exist is put here."""

_BETWEEN = ("lt", "le", "gt", "ge", "max", "min")
_AT_ZERO = ("abs", "sign")
_ROUNDING = ("floor", "ceil", "round")
_WITH_BRANCH_POINTS = ("sqrt", "cbrt", "pow", "asin", "acos")
_GRID = 0.05 * np.sinh(np.linspace(-1, 1, 128) * np.arcsinh(NOWHERE / 0.05) + 0.01)
_MOST = 16

_FINE_GRID = 0.03 * np.sinh(np.linspace(-1, 1, 2**15) * np.arcsinh(1e3 / 0.03) + 1e-4)
_BATCH = 2**11
_EIGHTH_DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 256


def kinks(f: Function, /) -> np.ndarray:
    """Where a fixed function of one number has a kink or a step, the nearest to 0 first.

    They are read from its formula: its comparisons, `abs`, `maximum`, `floor` and the like. The
    search covers ±1,000, and keeps the 500 or so that are nearest to 0. For kinks that move with a
    parameter, use a `Potential`.
    """
    require_float64()

    def formula_in_use(x: Array) -> Array:
        found, slopes = jax.jvp(lambda x: _read(f, x).arrays(), (x,), (jnp.ones(()),))
        signs = jnp.concatenate([found[0], found[1], slopes[0], slopes[1]]) > 0
        return jnp.concatenate([signs, jnp.nan_to_num(found[2])])

    with jax.ensure_compile_time_eval():
        in_use, values = _in_batches(formula_in_use), _in_batches(f)
        left, right = _FINE_GRID[:-1], _FINE_GRID[1:]
        for _ in range(50):  # Halve each cell whose ends differ in their formula.
            differ = np.flatnonzero((in_use(left) != in_use(right)).any(axis=1))
            kept = differ[np.argsort(np.abs(left[differ]))][: _BATCH // 2]
            middles = (left[kept] + right[kept]) / 2
            left, right = np.append(left[kept], middles), np.append(middles, right[kept])
        middles = np.sort(middles)
        places = middles[np.diff(middles, prepend=-np.inf) > 1e-11 * (1 + np.abs(middles))]
        # Some formulas join smoothly, as the two branches of a softplus do.
        steps = 1e-4 * (0.03 + np.abs(places))
        near = values((places[:, None] + steps[:, None] * np.arange(-3.7, 5)).ravel())
    near = near.reshape(len(places), len(_EIGHTH_DIFFERENCE)).astype(float)
    rounding = 1e-15 * (np.abs(near).max(axis=1) + np.ptp(near, axis=1) * np.abs(places) / steps)
    places = places[np.abs(near @ _EIGHTH_DIFFERENCE) > rounding + 1e-14]
    return places[np.argsort(np.abs(places))]


def moving_kinks(f: Function, count: int | None = None) -> Array:
    """The first `count` kinks from the left. They move with whatever f closes over.

    With no count, each switch is allowed two, and those inside functions that are known to be
    smooth are passed over.
    """

    def switches(x: Array, every: bool = count is not None) -> Array:
        return _read(f, x, into_smooth=every).arrays()[0]

    (real,) = jax.eval_shape(switches, np.float64(0)).shape
    count = min(2 * real, _MOST) if count is None else count
    if not count or not real:
        return jnp.zeros(0)

    def bracket() -> tuple[Array, Array]:
        def signs(x: Array) -> Array:
            # Both walls of a narrow valley may lie in one cell, but then so does its floor.
            return jnp.append(switches(x), derivative(switches)(x)) > 0

        return _changes(signs, real, count)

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
    """How many `moving_kinks` a function has that closes over plain numbers, up to a limit."""
    if not jax.eval_shape(lambda x: _read(f, x).switches, np.float64(0)):
        return 0
    return int((np.asarray(jax.jit(lambda: moving_kinks(f, _MOST))()) < NOWHERE).sum())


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


def _in_batches(f: Function) -> Callable[[np.ndarray], np.ndarray]:
    """f on any number of places, compiled once."""
    compiled = jax.jit(jax.vmap(f))

    def mapped(places: np.ndarray) -> np.ndarray:
        rows = np.resize(places, (max(-(-len(places) // _BATCH), 1), _BATCH))
        return np.concatenate([np.asarray(compiled(row)) for row in rows])[: len(places)]

    return mapped


@dataclasses.dataclass
class _Reading:
    """What decides a function's formula at one place.

    Attributes:
        switches: The quantities whose signs choose between formulas.
        radicands: Those that may touch a branch point, as x² does under a square root.
        integers: The whole numbers that it computes, by rounding or as an index.
    """

    into_smooth: bool
    switches: list[Array] = dataclasses.field(default_factory=list)
    radicands: list[Array] = dataclasses.field(default_factory=list)
    integers: list[Array] = dataclasses.field(default_factory=list)

    def arrays(self) -> list[Array]:
        kinds = self.switches, self.radicands, self.integers
        return [jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, kind)]) for kind in kinds]

    def run(self, program: ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
        def results(equation: Any, inputs: list[Any]) -> Sequence[Any]:
            if inner := called(equation):
                heeded = self.into_smooth or name_of(equation) not in SMOOTH
                return (self if heeded else _Reading(True)).run(inner, inputs)
            found = apply(equation, inputs)
            self._note(equation.primitive.name, inputs, found)
            return found

        jaxpr = internals.unclosed(program)
        return interpreted(jaxpr, [*program.consts, *arguments], results)(jaxpr.outvars)

    def _note(self, name: str, inputs: Sequence[Any], results: Sequence[Any]) -> None:
        if not any(jnp.issubdtype(jnp.result_type(x), jnp.floating) for x in inputs):
            return
        if name in _BETWEEN:
            self.switches.append(jnp.subtract(*inputs))
        elif name in _AT_ZERO:
            self.switches.append(inputs[0])
        elif name in _WITH_BRANCH_POINTS:
            self.radicands.append(inputs[0])
        elif name == "rem":
            self.integers.append(jnp.trunc(jnp.divide(*inputs)))
        else:
            whole = (x for x in results if jnp.issubdtype(jnp.result_type(x), jnp.integer))
            self.integers += results if name in _ROUNDING else whole


def _read(f: Function, x: Array, into_smooth: bool = True) -> _Reading:
    reading = _Reading(into_smooth)
    reading.run(jax.make_jaxpr(f)(np.float64(0)), [x])
    return reading
