"""The saddle equations r(x) = 0, with one residual r for each unknown, and their linearisation.

The residual of a "min" variable is the slope of the free energy, times the variable's scale. That
of a "max" variable is minus that. A conjugate that determines an overlap has its own coordinate,
less that of the value which the overlap implies. Any other conjugate is called free, and has its
slope as a "min" variable does. With these signs the flow dx/dt = −r leads to the stable states.
"""

import functools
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

    # It is 1 if every unknown is a paired conjugate, since no step needs it then.
    free_energy: Array
    terms: Terms  # Of the free energy.
    point: Array
    geometry: Geometry
    residual: Array
    jacobian: Array  # d residual
    parameter_slopes: Array  # d residual / d parameter, for those that were asked for.
    tangent: Array  # d point
    curvature: Array  # The reduced Hessian: see `SaddleSystem.linearise`.

    @property
    def push(self) -> Array:
        """The residual, with the sign that is positive if it drives an unknown into its bound."""
        return -self.geometry.side * self.residual


class SaddleSystem:
    """The saddle equations of a model in a chart."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        landscape, pairing = chart.landscape, chart.pairing
        self._sloped = chart.direct if pairing.found else chart.variables

        def sloped(*at: Any) -> tuple[Array, Values]:
            f, slopes = landscape.slopes(self._sloped.shapes, *at)
            # Paired conjugates are found with no need of f itself.
            return jnp.ones(()) if chart.paired.all() else lax.stop_gradient(f), slopes

        self._f_and_slopes = Staged(sloped, *landscape.examples)
        self._signs = {name: -1.0 if role == "max" else 1.0 for name, role in chart.roles.items()}

    def linearise(
        self,
        position: Array,
        params: Values,
        level: Array,
        varied: Sequence[str] = (),
        units: Array | None = None,
    ) -> Linearisation:
        """Differentiate the residuals, in the coordinates and in the `varied` scalar parameters.

        `level` names the quadrature rule, and `units` may give the scales of the unknowns.

        The curvature is the Hessian in the direct variables x, with the conjugates eliminated. In
        the coordinates u that is (d(∂f/∂x)/du)(dx/du)⁻¹, where the free conjugates follow the
        others. Its rows and columns get positive scales, and its "max" rows are negated, so that
        `stability` can read the signs of its pivots.
        """
        chart, count = self.chart, len(position)

        def evaluate(both: Array) -> Any:
            moved = {name: both[count + k] for k, name in enumerate(varied)}
            return self._evaluate(both[:count], params | moved, level, units)

        both = jnp.concatenate([position, *(params[name][None] for name in varied)])
        derivatives, (residual, point, geometry, f) = jax.jacfwd(evaluate, has_aux=True)(both)
        derivatives, residual = once((derivatives, residual))
        jacobian, hessian, tangent, placing = (part[:, :count] for part in derivatives)
        in_parameters = derivatives[0][:, count:]
        values = chart.points.unpack(point)
        if chart.landscape.model.valid is not None:  # The search turns back from a NaN.
            residual = jnp.where(chart.landscape.is_valid(values, params), residual, jnp.nan)
        moves = chart.part(chart.direct, placing)
        if free := chart.free:  # `follow` is d(free conjugates)/d(others), with their residuals 0.
            follow = -linear.solve(self.conjugate_block(jacobian), jacobian[:free, free:])
            hessian = hessian[:, free:] + linear.product(hessian[:, :free], follow)
            moves = moves[:, free:] + linear.product(moves[:, :free], follow)
        if chart.pairing.found or any(map(chart.landscape.bounded_by, chart.direct.shapes)):
            moves /= jnp.abs(moves).sum(axis=1, keepdims=True)
            hessian = linear.solve(moves.T, hessian.T).T
        scales = {x: chart.measure(x, values, params)[0].scale(values[x]) for x in chart.roles}
        own = chart.unknowns.unpack(geometry.scale)
        scales |= {name: own[name] for name in own if chart.roles[name] != "conjugate"}
        rows = chart.direct.pack(self._signs) * chart.direct.pack(scales)
        if chart.landscape.model.inner:
            terms = Terms(f, 1 + jnp.abs(f), has_unit=True)
        else:
            terms = chart.landscape.terms(values, params)
        terms = terms._replace(size=jnp.where(jnp.isfinite(terms.size), terms.size, 1 + jnp.abs(f)))
        curvature = rows[:, None] * hessian
        local = Linearisation(
            f, terms, point, geometry, residual, jacobian, in_parameters, tangent, curvature
        )
        if chart.downhill and any(map(chart.landscape.bounded_by, chart.direct.shapes)):
            local = self._along_the_chart(local, placing)
        return self._parked(local, position) if chart.steps else local

    def _along_the_chart(self, local: Linearisation, placing: Array) -> Linearisation:
        """The same equations, combined into the slopes along the coordinates.

        A coordinate also moves the variables whose bounds depend on its own. With that counted, the
        Jacobian is symmetric up to its scales, so a step with positive pivots goes downhill.
        """
        moves = self.chart.part(self.chart.unknowns, placing) / local.geometry.scale[:, None]
        combine = functools.partial(linear.product, (moves / local.geometry.slope).T)
        return local._replace(
            residual=combine(local.residual),
            jacobian=combine(local.jacobian),
            parameter_slopes=combine(local.parameter_slopes),
        )

    def _parked(self, local: Linearisation, position: Array) -> Linearisation:
        """The m of a collapsed step has no equation. It gets one that draws it to the middle of its
        interval, so that the Jacobian can be inverted."""
        idle = self.chart.idle(local.geometry.on_lower)
        apart = self.chart.direct.pack(self.chart.spread(idle))
        return local._replace(
            residual=jnp.where(idle, position, local.residual),
            jacobian=jnp.where(idle[:, None] | idle, jnp.eye(len(idle)), local.jacobian),
            parameter_slopes=jnp.where(idle[:, None], 0, local.parameter_slopes),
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

    def implied(self, point: Values, params: Values, level: Array) -> tuple[Values, Array, Values]:
        """The conjugates that a point's overlaps imply, f, and its direct slopes."""
        return self.chart.pairing.implied(self._f_and_slopes, point, params, level)

    def conjugate_block(self, jacobian: Array) -> Array:
        """The block of the free conjugates, with a tiny diagonal added so that it can be inverted.

        A Lagrange multiplier has none of its own. The addition turns it into a stiff penalty on its
        constraint, whose sign makes it a minimum if any variable is "min", and else a maximum.
        """
        free = self.chart.free
        sign = -1 if "min" in self.chart.roles.values() else 1
        size = jnp.abs(jacobian[:free]).sum(axis=1)
        return jacobian[:free, :free] + jnp.diag(sign * 1e-10 * size)

    def _evaluate(
        self, position: Array, params: Values, level: Array, units: Array | None
    ) -> tuple[tuple[Array, ...], tuple[Array, Array, Geometry, Array]]:
        """What `linearise` differentiates, and then what it takes as it is.

        The point comes twice: with any inner variables solved for, and as the coordinates place it.
        Only the second moves with every coordinate, so only its Jacobian can be inverted.
        """
        chart, pairing = self.chart, self.chart.pairing
        point, geometry = chart.unfold(position, params, units)
        solved: Values = {}
        if chart.landscape.model.inner:
            f, slopes, solved = chart.landscape.with_inner_solved(point, params, level)
        elif pairing.found:
            point = pairing.complete(point, params, level)
            implied, f, slopes = self.implied(point, params, level)
        else:
            f, slopes = self._f_and_slopes(point, params, level)
        scales = chart.unknowns.unpack(lax.stop_gradient(geometry.scale))
        residuals = {x: self._signs[x] * scales[x] * slopes[x] for x in scales if x in slopes}
        if pairing.found:
            coordinates = chart.unknowns.unpack(position)
            for name in pairing.conjugates.shapes:
                residuals[name] = -self._shortfall(
                    name, coordinates[name], point, point | implied, params
                )
        residual, packed = chart.unknowns.pack(residuals), chart.points.pack(point | solved)
        varying = residual, chart.direct.pack(slopes), packed, chart.points.pack(point)
        return varying, (residual, packed, geometry, f)

    def _shortfall(
        self, name: str, coordinate: Array, point: Values, implied: Values, params: Values
    ) -> Array:
        """The coordinate of the value that is implied for a paired conjugate, less its own.

        If a gap is below `EDGE` and is to shrink, it is the relative change of that gap instead.
        That agrees to first order, and stays finite where the implied value lies on the bound.
        """
        interval = self.chart.landscape.interval(name, point, params)
        now = interval.place(coordinate)
        _, target = self.chart.measure(name, implied, params)
        frozen = lax.stop_gradient(now)
        # A gap shrinks by no more than this at once. Unless the pairing is total, the implied value
        # is a difference from the present one, and any more would be lost in its rounding.
        shrinking = 1e-50 if self.chart.pairing.total else 1e-9
        inside = Place(
            target.value,
            jnp.maximum(target.above, shrinking * frozen.above),
            jnp.maximum(target.below, shrinking * frozen.below),
        )
        shortfall = interval.coordinate(inside) - coordinate
        edge = EDGE * interval.scale(now.value)
        if interval.lower is not None:
            of_gap = (target.above - now.above) / frozen.above
            shortfall = jnp.where((now.above < edge) & (of_gap < 0), of_gap, shortfall)
        if interval.upper is not None:
            of_gap = (now.below - target.below) / frozen.below
            shortfall = jnp.where((now.below < edge) & (of_gap > 0), of_gap, shortfall)
        return shortfall
