"""Where the search begins."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.rules import IDLE
from jaxrs._numerics.staging import is_traced
from jaxrs._problem.formulas import COMPLEMENT, evaluate
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import EDGE


def usual_count(chart: Chart) -> int:
    """How many scattered starts a model with none of its own is given."""
    return min(3 + 6 * chart.direct.size, 39)


def own_values(chart: Chart, params: Values) -> Array:
    """A row for each of the model's own starts, as `packed` gives it."""
    given = chart.landscape.model._starts
    rows = [packed(chart, {k: evaluate(x, params) for k, x in start.items()}) for start in given]
    return jnp.array(rows, float).reshape(len(rows), chart.points.size)


def packed(chart: Chart, values: Mapping[str, Any], lead: tuple[int, ...] = ()) -> Any:
    """Starting values laid out as a point, with NaN for those that are left out."""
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
    own = np.zeros((len(chart.landscape.model._starts), chart.variables.size))
    return np.vstack([own, _scatter(chart, scattered)])


def are_complete(chart: Chart) -> bool:
    """Whether each of the model's own starts gives all the conjugates that determine overlaps."""
    conjugates = chart.pairing.conjugates.shapes.keys()
    return all(conjugates <= start.keys() for start in chart.landscape.model._starts)


def position(
    system: SaddleSystem,
    values: Array,
    default: Array,
    params: Values,
    level: Array,
    complete: bool,
) -> Array:
    """That of one start. A conjugate that determines an overlap, and that has no value, begins at
    the one which the overlaps imply. A `complete` start is spared that computation."""
    chart = system.chart
    wanted = chart.points.unpack(values)
    coordinates, point = _locate(system, wanted, chart.variables.unpack(default), params)
    if chart.pairing.found and not complete:
        for name, implied in system.implied(point, params, level)[0].items():
            implied = jnp.where(level == IDLE, jnp.nan, implied)
            wanted[name] = jnp.where(jnp.isfinite(wanted[name]), wanted[name], implied)
        coordinates, _ = _locate(system, wanted, coordinates, params)
    return chart.unknowns.pack(coordinates)


def with_detours(chart: Chart, position: Array) -> Array:
    """A position, then those to try if the free energy is not finite there.

    They lie nearer the middle of each interval, and alternately at larger variances, since an
    overlap that is too small is the usual cause.
    """
    shrinking, raising = np.array([[1, 0.6, 0.8, 0.3, 0.15], [0, 0, 2, 0, 4]])[:, :, None]
    return shrinking * position + raising * chart.variances


def _locate(
    system: SaddleSystem, wanted: Values, defaults: Values, params: Values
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
        coordinate = interval.coordinate(_inside(interval, interval.measure(value, complement)))
        coordinates[name] = jnp.where(jnp.isfinite(value), coordinate, default)
        point |= landscape.entries(name, interval, interval.place(coordinates[name]))
    return coordinates, point


def _inside(interval: Interval, place: Place) -> Place:
    least = EDGE / 2 * interval.scale(place.value)
    keep = interval.exact_upper & (place.below > interval.margins()[1])
    below = jnp.where(keep, place.below, jnp.maximum(place.below, least))
    return Place(place.value, jnp.maximum(place.above, least), below)


def _scatter(chart: Chart, count: int) -> np.ndarray:
    """Coordinates: the centre, then pairs of opposites, on the diagonal and then quasi-random."""
    size = chart.variables.size
    ratio = 2.0
    for _ in range(60):  # The root of x^(size+1) = x + 1 gives an additive sequence that is even.
        ratio = (1 + ratio) ** (1 / (size + 1))
    fractions = (0.5 + np.arange(1, count + 1)[:, None] / ratio ** np.arange(1, size + 1)) % 1
    halves = np.vstack(
        [np.outer([5.0, 1.5], np.ones(size)), 2 * np.log(fractions / (1 - fractions))]
    )
    pairs = np.stack([halves, -halves], axis=1).reshape(-1, size)
    bounded = chart.variables.each(
        lambda name: all(
            getattr(chart.landscape.model.order[name], side) is not None
            for side in ("lower", "upper")
        )
    )
    return np.vstack([np.zeros(size), pairs])[:count] * np.where(bounded, 1, 0.6)
