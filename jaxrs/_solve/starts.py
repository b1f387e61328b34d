"""Where the search begins."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logit

from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.rules import IDLE
from jaxrs._numerics.staging import is_traced
from jaxrs._problem.declarations import bounds, is_centred, is_wide
from jaxrs._problem.expansion import split
from jaxrs._problem.formulas import COMPLEMENT, evaluate
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import EDGE

_PARTED = 0.01


def usual_count(chart: Chart) -> int:
    """How many scattered starts a model with none of its own is given at first.

    Fewer will do where the conjugates determine every overlap, since Newton's method then converges
    from far away. A wide bound has two readings, and each gets its starts.
    """
    count = min(3 + 6 * chart.direct.size, 21 if chart.pairing.total else 39)
    return count * (1 + bool(chart.wide_variables.any()))


def own_values(chart: Chart, params: Values) -> Array:
    """A row for each of the model's own starts, as `packed` gives it."""
    given = chart.landscape.model.starts
    rows = [packed(chart, {k: evaluate(x, params) for k, x in start.items()}) for start in given]
    return jnp.array(rows, float).reshape(len(rows), chart.points.size)


def packed(chart: Chart, values: Mapping[str, Any], lead: tuple[int, ...] = ()) -> Any:
    """Starting values laid out as a point, with NaN for those that are left out."""
    values = split(chart.landscape.model.structures, values)
    xp = jnp if any(map(is_traced, jax.tree.leaves(values))) else np
    parts = [
        xp.broadcast_to(xp.asarray(values.get(name, np.nan), float), lead + shape)
        for name, shape in chart.points.shapes.items()
    ]
    return xp.concatenate([part.reshape(*lead, -1) for part in parts], axis=-1)


def filled(values: Any, count: int) -> Any:
    """The rows of some starts, and then rows that give no value, up to a count."""
    xp, (*lead, given, size) = values.__array_namespace__(), values.shape
    return xp.concatenate([values, xp.full((*lead, count - given, size), np.nan)], axis=-2)


def default_coordinates(chart: Chart, scattered: int) -> np.ndarray:
    """Where an order parameter with no value begins: mid-interval in each of the model's own
    starts, and then at some places scattered over the domain."""
    own = np.zeros((len(chart.landscape.model.starts), chart.variables.size))
    return np.vstack([own, _scatter(chart, scattered)])


def are_complete(chart: Chart) -> bool:
    """Whether each of the model's own starts gives all the conjugates that determine overlaps."""
    conjugates = chart.pairing.conjugates.shapes.keys()
    return all(conjugates <= start.keys() for start in chart.landscape.model.starts)


def position(
    system: SaddleSystem,
    values: Array,
    default: Array,
    params: Values,
    level: Array,
    complete: bool,
    guessed: Array | bool = False,
) -> Array:
    """That of one start. A conjugate that determines an overlap, and that has no value, begins at
    the one which the overlaps imply. A `complete` start is spared that computation.

    A value beyond a bound is moved onto it or, if it was only `guessed`, gives way to the default.
    """
    chart = system.chart
    wanted = chart.points.unpack(values)
    coordinates, point = _locate(system, wanted, chart.variables.unpack(default), params, guessed)
    if chart.pairing.found and not complete:
        for name, implied in system.implied(point, params, level)[0].items():
            implied = jnp.where(level == IDLE, jnp.nan, implied)
            wanted[name] = jnp.where(jnp.isfinite(wanted[name]), wanted[name], implied)
        coordinates, _ = _locate(system, wanted, coordinates, params, False)
    return chart.unknowns.pack(coordinates)


def parted(chart: Chart, position: Any) -> Any:
    """A start with q₁ = q₀ is given a small gap. It closes again if the collapsed state is stable,
    whereas with no gap the equation of m is all rounding, and would lead m astray."""
    collapsed = chart.collapsible & (position < np.log(EDGE))
    return position.__array_namespace__().where(collapsed, np.log(_PARTED), position)


def with_detours(chart: Chart, position: Array, home: Array) -> Array:
    """A position, then those to try if the free energy is not finite there.

    They lie nearer the middle of each interval, and alternately at larger variances, since an
    overlap that is too small is the usual cause. A leap falls back towards its `home` instead.
    """
    if chart.landscape.model.inner:  # Its own search has tried all that it knows, at some cost.
        return position[None]
    shrinking, raising = np.array([[1, 0.6, 0.8, 0.3, 0.15], [0, 0, 2, 0, 4]])[:, :, None]
    if chart.metric:
        falling_back = np.array([1, 0.5, 0.2, 0.05, 0.01])[:, None]
        return home + jnp.where(home.any(), falling_back, shrinking) * (position - home)
    return shrinking * position + raising * chart.variances


def _locate(
    system: SaddleSystem, wanted: Values, defaults: Values, params: Values, guessed: Array | bool
) -> tuple[Values, Values]:
    """The coordinates of all order parameters, nearest to the wanted values, and their point."""
    landscape = system.chart.landscape
    coordinates: Values = {}
    point: Values = {}
    for name, default in defaults.items():
        interval = landscape.interval(name, point, params)
        value, complement = wanted[name], wanted.get(COMPLEMENT + name)
        if complement is not None:
            value = jnp.where(jnp.isnan(value), 1 - complement, value)
            complement = jnp.where(jnp.isnan(complement), 1 - value, complement)
        unit = jnp.ones(()) if is_wide(landscape.model.order[name]) else None
        place = interval.measure(value, complement)
        usable = jnp.isfinite(value) & ~(guessed & ((place.above <= 0) | (place.below <= 0)))
        coordinate = interval.coordinate(_inside(interval, place, unit))
        coordinates[name] = jnp.where(usable, coordinate, default)
        point |= landscape.entries(name, interval, interval.place(coordinates[name]))
    return coordinates, point


def _inside(interval: Interval, place: Place, unit: Array | None) -> Place:
    least = EDGE / 2 * interval.scale(place.value, unit)
    keep = interval.exact_upper & (place.below > interval.margins()[1])
    below = jnp.where(keep, place.below, jnp.maximum(place.below, least))
    return Place(place.value, jnp.maximum(place.above, least), below)


def even_fractions(size: int, count: int, offset: float = 0.5) -> np.ndarray:
    """Rows of numbers in (0, 1), any run of which is spread evenly over the cube."""
    ratio = 2.0
    for _ in range(60):  # The root of x^(size+1) = x + 1 gives an additive sequence that is even.
        ratio = (1 + ratio) ** (1 / (size + 1))
    return (offset + np.arange(1, count + 1)[:, None] / ratio ** np.arange(1, size + 1)) % 1


def _scatter(chart: Chart, count: int) -> np.ndarray:
    """Coordinates: the centre, then pairs of opposites, on the diagonal and then quasi-random."""
    size = chart.variables.size
    fractions = even_fractions(size, count)
    halves = np.vstack([np.outer([5.0, 1.5], np.ones(size)), 2 * logit(fractions)])
    pairs = np.stack([halves, -halves], axis=1).reshape(-1, size)
    spread = np.vstack([np.zeros(size), pairs])[:count]
    filling = spread * np.where(chart.bounded, 1, 0.6)
    if not chart.wide_variables.any():
        return filling
    # A wide bound may stand for "no bound", or be the variable's true scale. Both are tried.
    modest = np.where(chart.wide_variables, _of_order_one(chart, 0.6 * spread), filling)
    return np.stack([modest, filling], axis=1).reshape(-1, size)[:count]


def _of_order_one(chart: Chart, coordinates: np.ndarray) -> np.ndarray:
    """Those of the values which these coordinates would have if the wide bounds were absent."""
    parts = []
    for name, own in chart.variables.unpack(coordinates).items():
        order = chart.landscape.model.order[name]
        lower, upper = (0 if callable(x) else x for x in bounds(order))
        if is_centred(order):
            slope = sum(1 / np.abs(x) for x in (lower, upper) if x is not None)
            own = np.sinh(own) * slope
        elif lower is not None and upper is not None:
            inward = np.where(np.abs(lower) <= np.abs(upper), 1, -1)
            own = own - inward * np.log(np.abs(np.subtract(upper, lower)) + 1)
        parts.append(own.reshape(len(coordinates), -1))
    return np.hstack(parts)
