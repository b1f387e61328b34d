"""Where the search begins."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.interval import Interval, Place
from jaxrs._problem.formulas import COMPLEMENT, evaluate
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import EDGE


def usual_count(chart: Chart) -> int:
    """How many scattered starts a model with none of its own is given."""
    return min(3 + 6 * chart.direct.size, 39)


def starting_positions(
    system: SaddleSystem,
    given: Sequence[Mapping[str, Any]],
    scattered: int,
    params: Values,
    level: Array,
    trusted: bool,
) -> Array:
    """One position for each given start, then some scattered over the domain.

    An order parameter that a start leaves out, or gives as NaN, begins mid-interval. A conjugate
    that determines an overlap begins at the value that the overlaps imply. The conjugates of
    `trusted` starts are known to be finite, which spares that computation.
    """
    chart = system.chart
    unset = dict.fromkeys(chart.points.shapes, jnp.nan)
    values = [{name: evaluate(value, params) for name, value in start.items()} for start in given]
    rows = [chart.points.pack(unset | start) for start in values]
    rows += [chart.points.pack(unset)] * scattered
    defaults = np.vstack(
        [np.zeros((len(given), chart.variables.size)), _scatter(system, scattered)]
    )

    conjugates = chart.pairing.conjugates.shapes
    complete = (
        trusted and not scattered and all(conjugates.keys() <= start.keys() for start in given)
    )

    def position(row: Array, default: Array) -> Array:
        wanted = chart.points.unpack(row)
        coordinates, point = _locate(system, wanted, chart.variables.unpack(default), params)
        if chart.pairing.found and not complete:
            for name, implied in system.implied(point, params, level)[0].items():
                wanted[name] = jnp.where(jnp.isfinite(wanted[name]), wanted[name], implied)
            coordinates, _ = _locate(system, wanted, coordinates, params)
        return chart.unknowns.pack(coordinates)

    return jax.vmap(position)(jnp.stack(rows).astype(float), jnp.asarray(defaults))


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


def _scatter(system: SaddleSystem, count: int) -> np.ndarray:
    """Coordinates: the centre, then pairs of opposites, on the diagonal and then quasi-random."""
    chart = system.chart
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
