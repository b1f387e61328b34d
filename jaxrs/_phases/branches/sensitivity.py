"""Derivatives of a critical point's position, by the implicit function theorem.

Its defining system G(z, p) = 0 holds as the other parameters p move, so dz/dp = −G_z⁻¹ G_p.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.derivatives import jacobian, with_jacobian
from jaxrs._numerics.layout import Layout
from jaxrs._phases.branches.critical import Critical
from jaxrs._phases.equations.evaluation import Evaluation, of_boundary
from jaxrs._problem.landscape import Values

_Z = ""  # The key of z among the parameters. No parameter can have this name.


def position(point: Critical, traced: Values) -> Array:
    """The parameter's value at a critical point, as a function of the `traced` parameters.

    Where no equations define it, as at the end of a boundary state, its derivatives are NaN.
    """
    (axis,) = point.system.frame.axes

    def slopes(names: list[str], params: Values, _: None) -> Values:
        inputs = params | {_Z: root(params, None)}
        of = jacobian(lambda at, _: _residual(point, at), [_Z, *names], inputs, None)
        in_z = of[_Z]
        in_params = jnp.hstack([of[name].reshape(len(in_z), params[name].size) for name in names])
        if len(in_z) == len(point.z):
            rows = lax.stop_gradient(jnp.abs(in_z).sum(axis=1, keepdims=True))
            response = -jnp.linalg.solve(in_z / rows, in_params / rows)
        else:
            response = jnp.full((len(point.z), in_params.shape[1]), jnp.nan)
        return Layout({name: params[name].shape for name in names}, names).unpack(response)

    root = with_jacobian(lambda params, _: jnp.asarray(point.z), slopes)
    moved = axis.scale * jnp.sinh(root(traced, None)[-1])
    # The value is that of `place`, which may have been extrapolated a little way from z.
    return axis.value(point.place) + (moved - lax.stop_gradient(moved))


def _residual(point: Critical, inputs: Values) -> Array:
    """G in JAX, at z and the parameters in `inputs`."""
    system, z = point.system, inputs[_Z]
    frame, (axis,) = system.frame, system.frame.axes
    params = {name: jnp.asarray(inputs.get(name, value)) for name, value in frame.params.items()}
    params[axis.name] = axis.scale * jnp.sinh(z[-1])
    states = []
    for active, part in zip(system.active_sets, system.parts, strict=True):
        if active.boundary is None:
            at = jnp.asarray(active.base).at[np.flatnonzero(active.free)].set(z[part])
            states.append(Evaluation(*frame.evaluator.smooth(at, params, jnp.asarray(point.level))))
        else:
            states.append(of_boundary(frame.landscape, active.boundary, params))
    return jnp.concatenate(system.residual(states.__getitem__, z))
