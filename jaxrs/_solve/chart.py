"""The unknowns of Newton's method, as unbounded coordinates."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.layout import Layout
from jaxrs._problem.declarations import includes
from jaxrs._problem.formulas import COMPLEMENT
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._solve.breaking import steps_of
from jaxrs._solve.pairing import Pairing
from jaxrs._solve.tolerances import EDGE


class Geometry(NamedTuple):
    """Where each unknown stands in its interval."""

    side: Array  # −1 if the nearest bound is the lower, +1 if the upper.
    gap: Array  # From that bound, over `scale`. Infinite with no bounds.
    scale: Array
    slope: Array  # d value / d coordinate, over `scale`.
    resolution: Array  # Of floating point, in the coordinate.
    fall: Array  # How far the coordinate can go.
    rise: Array

    @property
    def on_lower(self) -> Array:
        """Which unknowns are within the edge of their lower bounds."""
        return (self.side < 0) & (self.gap < EDGE)


class Chart:
    """The unknowns in the order of their elimination: free conjugates, then "max", then "min".

    A conjugate that determines an overlap takes its place and its role.

    Attributes:
        variables: The layout of all order parameters.
        direct: Those that are not conjugates, "max" first.
        unknowns: Those that Newton's method moves.
        free: How many unknowns are conjugates that determine no overlap.
        maximised: How many follow them that are, or determine, "max" variables.
        paired: Which unknowns are conjugates that determine an overlap.
        variances: Which of those have only a lower bound, and a "max" overlap.
        steps: Of symmetry breaking.
        merging: The unknowns whose lower bound is the collapse of a step, as q₀ is for q₁.
        sizes: The m of each step, and any other unknown that could be given any value.
        has_closed: Whether any unknown may rest on a bound.
    """

    def __init__(self, landscape: Landscape) -> None:
        self.landscape = landscape
        self.pairing = pairing = Pairing(landscape)
        order = landscape.model.order
        self.roles = {name: order[name].role for name in order}
        self.variables = landscape.layout(order)
        self.points = landscape.layout(landscape.model._unknowns)
        by_role = {r: [x for x in order if order[x].role == r] for r in ("conjugate", "max", "min")}
        self.direct = landscape.layout(by_role["max"] + by_role["min"])
        groups: dict[str, list[str]] = {"conjugate": [], "max": [], "min": []}
        for name in by_role["conjugate"]:
            partners = [self.roles[x] for x in pairing.partners(name)] if pairing.found else []
            groups[min(partners, default="conjugate")].append(name)
        for role in ("max", "min"):
            groups[role] += [x for x in by_role[role] if x not in pairing.overlaps.shapes]
        self.unknowns = landscape.layout(name for group in groups.values() for name in group)
        self.free = landscape.layout(groups["conjugate"]).size
        self.maximised = landscape.layout(groups["max"]).size
        self.paired = self.unknowns.each(lambda x: pairing.found and x in by_role["conjugate"])
        self.variances = self.paired & self.unknowns.each(
            lambda x: x in groups["max"] and order[x].lower is not None and order[x].upper is None
        )
        self.has_closed = any(order[name].include for name in self.unknowns.shapes)
        self.steps = steps_of(self)
        self.merging = self.marks(*(step.overlap for step in self.steps))
        self.sizes = self.marks(*(step.size for step in self.steps))
        self.sizes |= self.unknowns.each(lambda x: order[x].fixable)

    def marks(self, *names: str) -> np.ndarray:
        """Which unknowns are elements of these order parameters."""
        return self.unknowns.each(lambda name: name in names)

    def idle(self, collapsed: Array) -> Array:
        """The sizes that have no effect, given the unknowns that are on their lower bounds."""
        idle = jnp.zeros(self.unknowns.size, bool)
        for step in self.steps:
            idle |= self.marks(step.size) & (self.marks(step.overlap) & collapsed).any()
        return idle

    def unfold(self, position: Array, params: Values) -> tuple[Values, Geometry]:
        """The values of the unknowns at a position."""
        point: Values = {}
        parts = {}
        coordinates = self.unknowns.unpack(position)
        for name in self.variables.shapes:
            if name in coordinates:
                interval = self.landscape.interval(name, point, params)
                place = interval.place(coordinates[name])
                point |= self.landscape.entries(name, interval, place)
                parts[name] = _geometry(interval, place, coordinates[name])
        fields = (
            self.unknowns.pack({name: part[k] for name, part in parts.items()})
            for k in range(len(Geometry._fields))
        )
        return point, Geometry(*fields)

    def closed(self, side: Any) -> Any:
        """Which unknowns may rest on the bound at their `side`, which is −1 or +1."""
        order = self.landscape.model.order
        lower = self.unknowns.each(lambda name: includes(order[name], "lower"))
        upper = self.unknowns.each(lambda name: includes(order[name], "upper"))
        return (lower & (side < 0)) | (upper & (side > 0))

    def measure(self, name: str, point: Values, params: Values) -> tuple[Interval, Place]:
        """The interval of an order parameter at a point, and its place there."""
        interval = self.landscape.interval(name, point, params)
        return interval, interval.measure(point[name], point.get(COMPLEMENT + name))

    def part(self, layout: Layout, points: Array) -> Array:
        """The rows of some order parameters, from an array with rows laid out as `points`."""
        values = self.points.unpack(points.T)
        lead = points.T.shape[:-1]
        return jnp.concatenate([values[x].reshape(*lead, -1) for x in layout.shapes], axis=-1).T

    def columns(self, layout: Layout) -> np.ndarray:
        """Where the elements of some order parameters lie in a point, and so in the outputs."""
        places = self.points.unpack(np.arange(self.points.size))
        return np.concatenate([places[name].ravel() for name in layout.shapes])

    def spread(self, values: Array) -> Values:
        """Something known of each unknown, by name, with zeros for the eliminated overlaps."""
        zeros = {x: jnp.zeros(shape, values.dtype) for x, shape in self.variables.shapes.items()}
        return zeros | self.unknowns.unpack(values)


def _geometry(interval: Interval, place: Place, coordinate: Array) -> Geometry:
    scale, slope = interval.scale(place.value), interval.slope(place)
    return Geometry(
        jnp.where(place.above <= place.below, -1.0, 1.0),
        jnp.minimum(place.above, place.below) / scale,
        scale,
        slope / scale,
        interval.resolution(place) / slope,
        *interval.room(coordinate, place),
    )
