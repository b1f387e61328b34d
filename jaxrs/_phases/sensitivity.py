"""Derivatives of a critical point's position, by the implicit function theorem on its locus."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.derivatives import jacobian, with_jacobian
from jaxrs._numerics.layout import Layout
from jaxrs._phases.critical import Critical
from jaxrs._phases.probe import Reading
from jaxrs._problem.landscape import Values


def position(point: Critical, traced: Values) -> Array:
    """The parameter's value at a critical point, as a function of the `traced` parameters.

    Where no equations define it, as at the end of a boundary state, its derivatives are NaN.
    """
    (axis,) = point.locus.frame.axes
    value = axis.value(point.place)
    if not traced:
        return jnp.asarray(value)

    def slopes(names: list[str], params: Values, _: None) -> Values:
        inputs = params | {"": root(params, None)}
        parts = jacobian(lambda at, _: _residual(point, at), ["", *names], inputs, None)
        drive = jnp.hstack([parts[x].reshape(len(parts[""]), params[x].size) for x in names])
        if len(drive) == len(point.z):
            rows = lax.stop_gradient(jnp.abs(parts[""]).sum(axis=1, keepdims=True))
            response = -jnp.linalg.solve(parts[""] / rows, drive / rows)
        else:
            response = jnp.full((len(point.z), drive.shape[1]), jnp.nan)
        return Layout({name: params[name].shape for name in names}, names).unpack(response)

    root = with_jacobian(lambda params, _: jnp.asarray(point.z), slopes)
    moved = axis.scale * jnp.sinh(root(traced, None)[-1])
    return value + (moved - lax.stop_gradient(moved))


def _residual(point: Critical, inputs: Values) -> Array:
    locus, z = point.locus, inputs[""]
    frame, (axis,) = locus.frame, locus.frame.axes
    params = {name: jnp.asarray(inputs.get(name, value)) for name, value in frame.params.items()}
    params[axis.name] = axis.scale * jnp.sinh(z[-1])
    landscape, readings = frame.probe.landscape, []
    for face, part in zip(locus.faces, locus.parts, strict=True):
        if face.boundary is None:
            place = jnp.asarray(face.base).at[np.flatnonzero(face.free)].set(z[part])
            readings.append(Reading(*frame.probe.smooth(place, params, jnp.asarray(point.level))))
        else:
            outputs = landscape.boundary(landscape.model.boundary_states[face.boundary], params)
            readings.append(Reading(jnp.zeros(0), None, outputs))

    def look(state: int, shift: Any = 0) -> Reading:
        return readings[state]

    return jnp.concatenate(locus.residual(look, z))
