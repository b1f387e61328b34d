"""The unknowns of Newton's method, as unbounded coordinates."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.layout import Layout
from jaxrs._problem.declarations import Order, bounds, includes, is_wide
from jaxrs._problem.formulas import COMPLEMENT
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._solve.breaking import steps_of
from jaxrs._solve.pairing import Pairing
from jaxrs._solve.tolerances import EDGE

_LARGEST_KEPT_HESSIAN = 32  # Every candidate carries its square.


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
    def room(self) -> Array:
        """How far each coordinate can go towards its nearest bound."""
        return jnp.where(self.side < 0, self.fall, self.rise)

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
        collapsible: The unknowns whose lower bound is the collapse of a step, as q₀ is for q₁.
        block_sizes: The m of each step.
        fixable: Those, and any other unknown that a call may fix.
        has_closed: Whether any unknown may rest on a bound.
        bounded: The order parameters with two bounds.
        unbounded: The unknowns with none.
        wide: The unknowns with a bound so far away that it may stand for "no bound".
        wide_variables: The same among all order parameters.
        unscaled: The unknowns that are no conjugates, and whose bounds do not tell their scale.
        box: The lower and the upper bounds of the unknowns, infinite unless they are numbers.
        is_minimised: Whether the free energy is simply minimised in every order parameter.
        downhill: The sign of the multiple of f that every step must lower: 1 if it is minimised,
            −1 if it is simply maximised, and 0 at a saddle. A fixable m is held back while the
            others move, and has an equation of its own on a bound, so it is no simple maximum.
        metric: How many unknowns a root's Hessian is kept for: all or none.
    """

    def __init__(self, landscape: Landscape) -> None:
        self.landscape = landscape
        self.pairing = pairing = Pairing(landscape)
        order = landscape.model.order
        self.roles = {name: order[name].role for name in order}
        self.variables = landscape.layout(order)
        self.points = landscape.layout(landscape.model.unknowns)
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
            lambda x: x in groups["max"] and _sides(order[x]) == (True, False)
        )
        self.bounded = self.variables.each(lambda x: all(_sides(order[x])))
        self.wide = self.unknowns.each(lambda x: is_wide(order[x]))
        self.wide_variables = self.variables.each(lambda x: is_wide(order[x]))
        self.unbounded = self.unknowns.each(lambda x: not any(_sides(order[x])))
        self.unscaled = self.wide | self.unknowns.each(
            lambda x: order[x].role != "conjugate" and not all(_sides(order[x]))
        )
        self.box = [
            np.hstack([_fixed(order[x], side, shape) for x, shape in self.unknowns.shapes.items()])
            for side in (0, 1)
        ]
        self.is_minimised = set(self.roles.values()) == {"min"}
        keeps_hessian = not by_role["conjugate"] and self.unknowns.size <= _LARGEST_KEPT_HESSIAN
        self.metric = self.unknowns.size * keeps_hessian
        self.has_closed = any(order[name].include for name in self.unknowns.shapes)
        self.steps = steps_of(self)
        self.collapsible = self.marks(*(step.overlap for step in self.steps))
        self.block_sizes = self.marks(*(step.size for step in self.steps))
        self.fixable = self.block_sizes | self.unknowns.each(lambda x: order[x].fixable)
        is_maximised = {*self.roles.values()} == {"max"} and not (self.steps or self.fixable.any())
        self.downhill = int(self.is_minimised) - int(is_maximised)

    def marks(self, *names: str) -> np.ndarray:
        """Which unknowns are elements of these order parameters."""
        return self.unknowns.each(lambda name: name in names)

    def among_variables(self, marked: np.ndarray) -> np.ndarray:
        """The same marks, over all order parameters."""
        named = self.unknowns.unpack(marked)
        return self.variables.each(lambda name: name in named and named[name].any())

    def idle(self, collapsed: Array) -> Array:
        """The block sizes that have no effect, given the unknowns that are on lower bounds."""
        idle = jnp.zeros(self.unknowns.size, bool)
        for step in self.steps:
            idle |= self.marks(step.size) & (self.marks(step.overlap) & collapsed).any()
        return idle

    def unfold(
        self, position: Array, params: Values, units: Array | None = None
    ) -> tuple[Values, Geometry]:
        """The values of the unknowns at a position. A positive unit is the scale of its unknown."""
        given = self.unknowns.unpack(units) if units is not None and self.unscaled.any() else {}
        point: Values = {}
        parts = {}
        coordinates = self.unknowns.unpack(position)
        for name in self.variables.shapes:
            if name in coordinates:
                interval = self.landscape.interval(name, point, params)
                place = interval.place(coordinates[name])
                point |= self.landscape.entries(name, interval, place)
                parts[name] = _geometry(interval, place, coordinates[name], given.get(name))
        fields = (
            self.unknowns.pack({name: part[k] for name, part in parts.items()})
            for k in range(len(Geometry._fields))
        )
        return point, Geometry(*fields)

    def point_at(self, position: Array, params: Values, level: Array) -> Values:
        """The values of all the order parameters at a position."""
        point = self.unfold(position, params)[0]
        return self.pairing.complete(point, params, level) if self.pairing.found else point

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


def _sides(order: Order) -> tuple[bool, ...]:
    """Whether it has a lower bound, and whether an upper."""
    return tuple(bound is not None for bound in bounds(order))


def _fixed(order: Order, side: int, shape: tuple[int, ...]) -> np.ndarray:
    bound = bounds(order)[side]
    number = (-np.inf, np.inf)[side] if bound is None or callable(bound) else bound
    return np.broadcast_to(np.asarray(number, float), shape).ravel()


def _geometry(interval: Interval, place: Place, coordinate: Array, unit: Array | None) -> Geometry:
    scale, slope = interval.scale(place.value, unit), interval.slope(place)
    return Geometry(
        jnp.where(place.above <= place.below, -1.0, 1.0),
        jnp.minimum(place.above, place.below) / scale,
        scale,
        slope / scale,
        interval.resolution(place) / slope,
        *interval.room(coordinate, place),
    )
