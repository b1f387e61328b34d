"""Derivatives of a state in the parameters, to any order, by the implicit function theorem.

The search is never differentiated. Its result is an anchor, from which the order parameters move
so as to keep the gradient of the free energy constant.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import linear
from jaxrs._numerics.derivatives import Function, guarded, jacobian, with_jacobian
from jaxrs._numerics.layout import Layout
from jaxrs._problem.declarations import BoundaryState
from jaxrs._problem.landscape import Values, shift
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.edges import nudge
from jaxrs._solve.ranking import Choice
from jaxrs._solve.system import SaddleSystem


class _Anchor(NamedTuple):
    point: Values
    scale: Array
    inward: Array
    pinned: Array  # −1 or +1 on a bound.
    flat: Array
    level: Array
    outputs: Array
    valid: Array


def attach(
    system: SaddleSystem, choice: Choice, candidates: Candidate, found_at: Values, params: Values
) -> Array:
    """The outputs of a state as a differentiable function of `params`, which equal `found_at`."""
    chart, landscape = system.chart, system.chart.landscape
    declared = landscape.model._boundary_states
    index = jnp.maximum(choice.source - len(declared), 0)
    candidate: Candidate = jax.tree.map(lambda leaf: leaf[index], candidates)
    root, ok = candidate.root, choice.status == Status.OK
    point = chart.points.unpack(candidate.outputs[: chart.points.size])
    anchor = _Anchor(
        point=nudge(chart, point, found_at),
        scale=jnp.maximum(root.scale, jnp.abs(root.inward)),
        inward=root.inward,
        pinned=chart.variables.pack(chart.spread(jnp.where(root.pinned, root.held, 0))),
        flat=chart.variables.pack(chart.spread(root.flat)),
        level=candidate.rule,
        outputs=choice.outputs,
        valid=ok & (choice.source >= len(declared)),
    )

    def stored(_: Values, anchor: _Anchor) -> Array:
        return anchor.outputs

    def defined(name: str, params: Values, anchor: _Anchor) -> Array:
        return anchor.valid & jnp.isfinite(anchor.outputs)

    outputs = guarded(stored, functools.partial(_interior, system), defined)(params, anchor)
    for k, state in enumerate(declared):

        def formula(params: Values, _: _Anchor, state: BoundaryState = state) -> Array:
            return landscape.boundary(state, params)

        def persists(name: str, params: Values, anchor: _Anchor, k: int = k) -> Array:
            step = 1e-9 * (1 + jnp.abs(params[name]))
            sides = (params | {name: params[name] + sign * step} for sign in (-1, 1))
            return defined(name, params, anchor) & jnp.logical_or(
                *(landscape.exists(declared[k], side) for side in sides)
            )

        chosen = ok & (choice.source == k)
        boundary = guarded(stored, formula, persists, _one_at_a_time)
        outputs = jnp.where(chosen, boundary(params, anchor._replace(valid=chosen)), outputs)
    return outputs


def _one_at_a_time(function: Function, names: list[str], params: Values, anchor: _Anchor) -> Values:
    """Jacobians for which an infinite slope in one parameter leaves the others finite."""
    return {name: jacobian(function, [name], params, anchor)[name] for name in names}


def _interior(system: SaddleSystem, params: Values, anchor: _Anchor) -> Array:
    """An interior state's outputs. On a bound, they are extrapolated from two points inside."""
    chart = system.chart

    def inside(multiple: Array) -> Array:
        moved = anchor._replace(point=_shifted(chart, anchor, multiple * anchor.inward))
        point = _shifted(chart, moved, anchor.scale * _displacement(system)(params, moved))
        return chart.landscape.observe(point, params, anchor.level)

    near, far = jax.vmap(inside)(jnp.array([1.0, 2.0]))
    return near + (near - far)


def _shifted(chart: Chart, anchor: _Anchor, amount: Array) -> Values:
    return shift(anchor.point, chart.variables.unpack(amount))


def _displacement(system: SaddleSystem) -> Function:
    """How far the root is from its anchor, over `scale`: zero, but with the right derivatives."""
    chart = system.chart

    def slopes(names: list[str], params: Values, anchor: _Anchor) -> Values:
        def residual(inputs: Values, _: None) -> Array:
            point = _shifted(chart, anchor, anchor.scale * inputs[""])
            moved = {name: inputs[name] for name in params}
            return system.stationarity(point, moved, anchor.level, anchor.pinned)

        inputs = params | {"": displacement(params, anchor)}
        parts = jacobian(residual, ["", *names], inputs, None)
        size, flat = chart.variables.size, anchor.flat[:, None]
        drive = jnp.concatenate([parts[name].reshape(size, -1) for name in names], axis=1)
        hessian = jnp.where(flat, jnp.eye(size), parts[""])
        response = -linear.solve(hessian, jnp.where(flat, 0, drive))
        sizes = chart.variables.pack(chart.spread(jnp.asarray(chart.sizes)))[:, None]
        response = jnp.where(flat & ~sizes & (jnp.abs(drive) > 1e-12), jnp.nan, response)
        return Layout({name: params[name].shape for name in names}, names).unpack(response)

    displacement = with_jacobian(lambda _, anchor: jnp.zeros_like(anchor.scale), slopes)
    return displacement
