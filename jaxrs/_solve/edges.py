"""Putting a root exactly on its bounds, and taking its outputs there."""

import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.rules import IDLE
from jaxrs._problem.declarations import includes, is_wide
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import EDGE_ROUNDING, ON_A_BOUND


def settle(chart: Chart, root: Array, touching: Array, params: Values) -> tuple[Values, Array]:
    """A root, put on the bounds that `touching` marks with ±1, and whether it lies within all."""
    point = chart.points.unpack(root)
    sides = chart.spread(touching)
    rounding = jnp.where(touching.any(), EDGE_ROUNDING, ON_A_BOUND)
    inside = jnp.asarray(True)
    for name in chart.variables.shapes:
        interval, place = chart.measure(name, point, params)
        wide = is_wide(chart.landscape.model.order[name])
        slack = EDGE_ROUNDING * interval.scale(place.value, jnp.ones(()) if wide else None)
        side = jnp.where(place.above < 0, -1, jnp.where(place.below < 0, 1, sides[name]))
        if name in chart.pairing.overlaps.shapes:
            inside &= ((place.above >= -slack) & (place.below >= -slack)).all()
            if name in chart.landscape.model.complements:  # It was found as 1 − complement.
                vanishes = jnp.abs(place.value) < rounding
                place = _where(vanishes, interval.measure(jnp.zeros_like(place.value)), place)
            else:
                side = jnp.where(touching.any() & (place.above < slack), -1, side)
        point |= chart.landscape.entries(name, interval, _moved(interval, place, side, (0.0, 0.0)))
    return point, inside


def nudge(chart: Chart, point: Values, params: Values) -> Values:
    """The point moved off the bounds that it may not rest on, by the least that is possible."""
    point = dict(point)
    for name in chart.variables.shapes:
        interval, place = chart.measure(name, point, params)
        low, high = interval.margins()
        order = chart.landscape.model.order[name]
        side = jnp.where((place.above < low) & (not includes(order, "lower")), -1, 0)
        side = jnp.where((place.below < high) & (not includes(order, "upper")), 1, side)
        point |= chart.landscape.entries(name, interval, _moved(interval, place, side, (low, high)))
    return point


def observe(chart: Chart, point: Values, on_edge: Array, params: Values, level: Array) -> Array:
    """The outputs at a point. One that is NaN on a bound, as 0 ln 0 is, takes its limit."""
    exact, nudged = chart.points.pack(point), chart.points.pack(nudge(chart, point, params))

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        first, outputs, _ = carry
        where = chart.points.unpack(jnp.where(first, exact, nudged))
        found = chart.landscape.measure(where, params, level)
        outputs = jnp.where(jnp.isnan(outputs), found, outputs)
        return jnp.asarray(False), outputs, first & on_edge & jnp.isnan(outputs).any()

    unknown = jnp.full(chart.landscape.outputs.size, jnp.nan)
    return lax.while_loop(lambda c: c[2], attempt, (jnp.asarray(True), unknown, level != IDLE))[1]


def _moved(
    interval: Interval, place: Place, side: Array, gaps: tuple[Array | float, Array | float]
) -> Place:
    """The place with the elements that `side` marks put at a distance from that bound."""
    zeros = jnp.zeros_like(place.value)
    if interval.lower is not None:
        place = _where(side < 0, interval.measure(zeros + interval.lower + gaps[0]), place)
    if interval.upper is not None:
        moved = interval.measure(zeros + interval.upper - gaps[1])._replace(below=zeros + gaps[1])
        place = _where(side > 0, moved, place)
    return place


def _where(condition: Array, yes: Place, no: Place) -> Place:
    return Place(*(jnp.where(condition, a, b) for a, b in zip(yes, no, strict=True)))
