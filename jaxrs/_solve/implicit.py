"""Derivatives of a state in the parameters, to any order, by the implicit function theorem.

The search is never differentiated. Its result is an anchor, from which the order parameters move
so as to keep the gradient of the free energy constant.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._compile.simplify import compact
from jaxrs._numerics import linear
from jaxrs._numerics.derivatives import Function, Slopes, guarded_slopes, jacobian, with_jacobian
from jaxrs._numerics.layout import Layout
from jaxrs._numerics.staging import is_traced
from jaxrs._problem.landscape import Values, shift
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.edges import nudge
from jaxrs._solve.ranking import Choice
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import OUTPUT_ROUNDING

_GAUGE = 1e-8  # What may be left of a sum of terms that a symmetry makes cancel.


class _Anchor(NamedTuple):
    point: Values
    scale: Array
    pinned: Array  # −1 or +1 on a bound.
    flat: Array
    level: Array
    size: Array  # Of the terms of the free energy.


class Found(NamedTuple):
    """What the search found, and at which parameters. None of it is differentiated."""

    candidate: Candidate
    params: Values
    outputs: Any
    valid: Any
    offset: Any = np.ones(())  # How many times `Root.inward` the state is moved off its bounds.


def attach(
    system: SaddleSystem, choice: Choice, candidates: Candidate, found_at: Values, params: Values
) -> Any:
    """The outputs of a state as a differentiable function of `params`, which equal `found_at`."""
    if not any(map(is_traced, params.values())):
        return choice.outputs
    declared = len(system.chart.landscape.model.boundary_states)

    def outputs_of(kind: int) -> Array:
        found = found_for(kind, declared, choice, candidates, found_at)
        return with_jacobian(lambda _, found: found.outputs, slopes_of(system, kind))(params, found)

    if not is_traced(choice.source):
        return outputs_of(min(int(choice.source), declared))
    outputs = outputs_of(declared)
    for kind in range(declared):
        chosen = (choice.status == Status.OK) & (choice.source == kind)
        outputs = jnp.where(chosen, outputs_of(kind), outputs)
    return outputs


def found_for(
    kind: int, declared: int, choice: Choice, candidates: Candidate, found_at: Values
) -> Found:
    """A state's `kind` is its place among the `declared` boundary states, or after them."""
    xp = candidates.status.__array_namespace__()
    index = xp.maximum(choice.source - declared, 0)
    valid = (choice.status == Status.OK) & (xp.minimum(choice.source, declared) == kind)
    return Found(
        jax.tree.map(lambda leaf: leaf[index], candidates), found_at, choice.outputs, valid
    )


def slopes_of(system: SaddleSystem, kind: int) -> Slopes:
    """The Jacobians of the outputs of a state of this kind, given what was `Found`."""
    landscape = system.chart.landscape
    declared = landscape.model.boundary_states

    def compiled(names: tuple[Any, ...], function: Function) -> Function:
        function = _extrapolated(compact(function)) if kind == len(declared) else compact(function)

        def value(*arguments: Any) -> Any:
            if any(map(is_traced, jax.tree.leaves(arguments))):
                return function(*arguments)
            kernel = landscape.kernels.get(("derivative", kind, names), function)
            return np.asarray(kernel(*jax.tree.map(np.asarray, arguments)))

        return value

    def defined(name: str, params: Values, found: Found) -> Array:
        return found.valid & jnp.isfinite(found.outputs)

    if kind == len(declared):
        return guarded_slopes(functools.partial(_interior, system), defined, jacobian, compiled)

    def formula(params: Values, _: Found) -> Array:
        return landscape.boundary(declared[kind], params)

    def persists(name: str, params: Values, found: Found) -> Array:
        step = 1e-9 * (1 + jnp.abs(params[name]))
        sides = (params | {name: params[name] + sign * step} for sign in (-1, 1))
        exists = jnp.logical_or(*(landscape.exists(declared[kind], side) for side in sides))
        return defined(name, params, found) & exists

    return guarded_slopes(formula, persists, _one_at_a_time, compiled)


def _extrapolated(derivative: Function) -> Function:
    """On a bound, a derivative is extrapolated from two points inside. Elsewhere they coincide."""

    def value(params: Values, found: Found) -> Array:
        offsets = jnp.array([1.0, 2.0])
        near, far = lax.map(lambda x: derivative(params, found._replace(offset=x)), offsets)
        return near + (near - far)

    return value


def _anchor(chart: Chart, found: Found) -> _Anchor:
    root = found.candidate.root
    point = chart.points.unpack(found.candidate.outputs[: chart.points.size])
    inward = chart.variables.unpack(found.offset * root.inward)
    scale = jnp.maximum(root.scale, jnp.abs(root.inward))
    if inner := chart.landscape.model.inner:
        scale = chart.variables.pack(chart.variables.unpack(scale) | {inner.name: inner.UNIT})
    return _Anchor(
        point=shift(nudge(chart, point, found.params), inward),
        scale=scale,
        pinned=chart.variables.pack(chart.spread(jnp.where(root.pinned, root.held, 0))),
        flat=chart.variables.pack(chart.spread(root.flat)),
        level=found.candidate.rule,
        size=root.size,
    )


def _one_at_a_time(function: Function, names: list[str], params: Values, found: Found) -> Values:
    """Jacobians for which an infinite slope in one parameter leaves the others finite."""
    return {name: jacobian(function, [name], params, found)[name] for name in names}


def _interior(system: SaddleSystem, params: Values, found: Found) -> Array:
    """The outputs of a stationary state."""
    chart, anchor = system.chart, _anchor(system.chart, found)
    point = _shifted(chart, anchor, anchor.scale * _displacement(system)(params, anchor))
    return chart.landscape.observe(point, params, anchor.level)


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
        sizes = chart.variables.pack(chart.spread(jnp.asarray(chart.fixable)))[:, None]
        # A flat variable is held still. That is a choice of gauge if its own equation then goes on
        # holding, as under a continuous symmetry. Otherwise the state has no derivative.
        left = jnp.abs(drive + linear.product(parts[""], response)) * anchor.scale[:, None]
        terms = linear.product(jnp.abs(parts[""]), jnp.abs(response)) * anchor.scale[:, None]
        holds = left <= _GAUGE * terms + OUTPUT_ROUNDING * anchor.size
        response = jnp.where(flat & ~sizes & ~holds, jnp.nan, response)
        return Layout({name: params[name].shape for name in names}, names).unpack(response)

    displacement = with_jacobian(lambda _, anchor: jnp.zeros_like(anchor.scale), slopes)
    return displacement
