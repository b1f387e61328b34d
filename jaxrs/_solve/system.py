"""The saddle equations as a force on each unknown, and their linearisation.

A "min" variable is pushed down its slope and a "max" variable up it. A conjugate that determines
an overlap is pushed to the value that the overlap implies, by the difference of their coordinates.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import linear
from jaxrs._numerics.interval import Place
from jaxrs._numerics.staging import Staged, once
from jaxrs._numerics.terms import Terms
from jaxrs._problem.landscape import Values
from jaxrs._solve.chart import Chart, Geometry
from jaxrs._solve.tolerances import EDGE


class Linearisation(NamedTuple):
    """The equations at a position. Derivatives are in the coordinates."""

    free_energy: Array
    terms: Terms  # Of the free energy.
    point: Array
    geometry: Geometry
    force: Array
    stiffness: Array  # −d force
    drift: Array  # d force / d parameter, for those that were asked for.
    tangent: Array  # d point
    curvature: Array  # The reduced Hessian: see `SaddleSystem.linearise`.


class SaddleSystem:
    """The saddle equations of a model in a chart."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        landscape, pairing = chart.landscape, chart.pairing
        self._sloped = chart.direct if pairing.found else chart.variables
        self._slopes = Staged(
            lambda *at: landscape.slopes(self._sloped.shapes, *at)[1], *landscape.examples
        )
        self._signs = {name: 1.0 if role == "max" else -1.0 for name, role in chart.roles.items()}

    def linearise(
        self,
        position: Array,
        params: Values,
        level: Array,
        varied: Sequence[str] = (),
        units: Array | None = None,
    ) -> Linearisation:
        """Differentiate the forces, in the coordinates and in the `varied` scalar parameters.

        The curvature is the Hessian in the direct variables with the conjugates eliminated. Its
        rows and columns are scaled, and its "max" rows negated, so that a state is stable exactly
        when all its pivots are positive.
        """
        chart, count = self.chart, len(position)

        def evaluate(both: Array) -> Any:
            moved = {name: both[count + k] for k, name in enumerate(varied)}
            return self._evaluate(both[:count], params | moved, level, units)

        both = jnp.concatenate([position, *(params[name][None] for name in varied)])
        derivatives, (force, point, geometry) = jax.jacfwd(evaluate, has_aux=True)(both)
        derivatives, force = once((derivatives, force), position[0])
        pull, slopes, tangent = (part[:, :count] for part in derivatives)
        stiffness, drift = -pull, derivatives[0][:, count:]
        values = chart.points.unpack(point)
        if chart.landscape.model.valid is not None:  # The search turns back from a NaN.
            force = jnp.where(chart.landscape.is_valid(values, params), force, jnp.nan)
        moves = chart.part(chart.direct, tangent)
        if free := chart.free:
            follow = -linear.solve(self.conjugate_block(stiffness), stiffness[:free, free:])
            slopes = slopes[:, free:] + linear.product(slopes[:, :free], follow)
            moves = moves[:, free:] + linear.product(moves[:, :free], follow)
        if chart.pairing.found or any(map(chart.landscape.bounded_by, chart.direct.shapes)):
            moves /= jnp.abs(moves).sum(axis=1, keepdims=True)
            slopes = linear.solve(moves.T, slopes.T).T
        scales = {x: chart.measure(x, values, params)[0].scale(values[x]) for x in chart.roles}
        own = chart.unknowns.unpack(geometry.scale)
        scales |= {name: own[name] for name in own if chart.roles[name] != "conjugate"}
        rows = -chart.direct.pack(self._signs) * chart.direct.pack(scales)
        # Paired conjugates are found with no need of f itself.
        needed = not chart.paired.all()
        f = chart.landscape.free_energy(values, params, level) if needed else jnp.ones(())
        terms = chart.landscape.terms(values, params)
        terms = terms._replace(size=jnp.where(jnp.isfinite(terms.size), terms.size, 1 + jnp.abs(f)))
        curvature = rows[:, None] * slopes
        local = Linearisation(
            f, terms, point, geometry, force, stiffness, drift, tangent, curvature
        )
        return self._parked(local, position) if chart.steps else local

    def _parked(self, local: Linearisation, position: Array) -> Linearisation:
        """An idle unknown is drawn to the middle of its interval, to keep the system regular."""
        idle = self.chart.idle(local.geometry.on_lower)
        apart = self.chart.direct.pack(self.chart.spread(idle))
        return local._replace(
            force=jnp.where(idle, -position, local.force),
            stiffness=jnp.where(idle[:, None] | idle, jnp.eye(len(idle)), local.stiffness),
            drift=jnp.where(idle[:, None], 0, local.drift),
            curvature=jnp.where(apart[:, None] | apart, jnp.eye(len(apart)), local.curvature),
        )

    def stationarity(self, point: Values, params: Values, level: Array, pinned: Array) -> Array:
        """What stays constant along a state as the parameters move, for every order parameter.

        That is its slope or, if `pinned` marks it with −1 or +1, its distance from that bound.
        """
        chart, names = self.chart, self.chart.variables.shapes
        slopes = chart.landscape.slopes(names, point, params, level)[1]
        places = {name: chart.measure(name, point, params)[1] for name in names}
        above = chart.variables.pack({name: place.above for name, place in places.items()})
        below = chart.variables.pack({name: place.below for name, place in places.items()})
        gap = jnp.where(pinned < 0, above, below)
        return jnp.where(pinned == 0, chart.variables.pack(slopes), gap)

    def implied(self, point: Values, params: Values, level: Array) -> tuple[Values, Values]:
        """The conjugates that a point's overlaps imply, and the slopes in its direct variables."""
        pairing = self.chart.pairing
        return pairing.implied(lambda at: self._slopes(at, params, level), point, params, level)

    def conjugate_block(self, stiffness: Array) -> Array:
        """The block of the free conjugates, made regular where they are Lagrange multipliers."""
        free = self.chart.free
        sign = -1 if "min" in self.chart.roles.values() else 1
        size = jnp.abs(stiffness[:free]).sum(axis=1)
        return stiffness[:free, :free] + jnp.diag(sign * 1e-10 * size)

    def _evaluate(
        self, position: Array, params: Values, level: Array, units: Array | None
    ) -> tuple[tuple[Array, Array, Array], tuple[Array, Array, Geometry]]:
        chart, pairing = self.chart, self.chart.pairing
        point, geometry = chart.unfold(position, params, units)
        if pairing.found:
            point = pairing.complete(point, params, level)
            implied, slopes = self.implied(point, params, level)
        else:
            slopes = self._slopes(point, params, level)
        scales = chart.unknowns.unpack(lax.stop_gradient(geometry.scale))
        forces = {x: self._signs[x] * scales[x] * slopes[x] for x in scales if x in slopes}
        if pairing.found:
            coordinates = chart.unknowns.unpack(position)
            for name in pairing.conjugates.shapes:
                forces[name] = self._pull(name, coordinates[name], point, point | implied, params)
        force, packed = chart.unknowns.pack(forces), chart.points.pack(point)
        return (force, chart.direct.pack(slopes), packed), (force, packed, geometry)

    def _pull(
        self, name: str, coordinate: Array, point: Values, implied: Values, params: Values
    ) -> Array:
        """The force on a paired conjugate. At a bound it is linear, so as to reach the bound."""
        interval = self.chart.landscape.interval(name, point, params)
        now = interval.place(coordinate)
        _, then = self.chart.measure(name, implied, params)
        least = lax.stop_gradient(now)
        shrinking = 1e-50 if self.chart.pairing.total else 1e-9  # Any more is lost in rounding.
        inside = Place(
            then.value,
            jnp.maximum(then.above, shrinking * least.above),
            jnp.maximum(then.below, shrinking * least.below),
        )
        force = interval.coordinate(inside) - coordinate
        edge = EDGE * interval.scale(now.value)
        if interval.lower is not None:
            linear_force = (then.above - now.above) / least.above
            force = jnp.where((now.above < edge) & (linear_force < 0), linear_force, force)
        if interval.upper is not None:
            linear_force = (now.below - then.below) / least.below
            force = jnp.where((now.below < edge) & (linear_force > 0), linear_force, force)
        return force
