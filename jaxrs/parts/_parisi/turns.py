"""Where the term of an example or of a weight turns, which is where its grid must be finest."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.kinks import NOWHERE
from jaxrs._numerics.scalar import derivative
from jaxrs.parts._closed_forms import Quadratic, Step
from jaxrs.parts._parisi.grid import Turn
from jaxrs.parts._potential import USUAL_WIDTH, Potential
from jaxrs.parts._replicas.error_count import inverse

_OUT_OF_REACH = 7  # A field lies so many standard deviations out with a chance of 1e-12.


def of_an_example(
    loss: Potential, beta: Array, response: Array, x: Array, size: Array
) -> tuple[Potential, Turn]:
    """An example's term at the end of a path, and how its turn goes along that path.

    Args:
        loss: As a function of the field.
        beta: The inverse temperature.
        response: χ = V + ∫x dv at each node, where V is the variance that is left at the end.
        x: Parisi's, at each node.
        size: The whole variance of the field.
    """
    if isinstance(loss, Step):
        return _of_an_error_count(loss, beta, response, x, size)
    left = response[-1, -1]
    site = loss.smoothed(left, beta)
    width = _declared_width(site)
    if loss.turns is None:
        # A smooth loss U is narrower than it declares once its weight e^(−βU) is.
        curvature = jnp.abs(derivative(derivative(loss.value))(jnp.zeros(())))
        width = jnp.minimum(width, jnp.sqrt(left + 1 / (beta * curvature)))
    return site, Turn(_nearest_turn(loss), width)


def width_for_a_weight(site: Potential) -> Array:
    """That of a grid about 0. Its cells are about equal out to the site's farthest turn."""
    turns = jnp.zeros(1) if site.turns is None else jnp.abs(site.turns)
    return jnp.hypot(_declared_width(site), jnp.where(turns < NOWHERE, turns, 0).max())


def _of_an_error_count(
    loss: Step, beta: Array, response: Array, x: Array, size: Array
) -> tuple[Potential, Turn]:
    """Its Boltzmann factor is about e^(−β) + H(z), at z standard units below the margin.

    The sharpest turn is the knee at which those two terms are equal, z² ≈ 2β − ln 4πβ. The unit is
    √χ, so the knee moves along the path. Its width is some 1/z units, and the factors in that width
    are those that gave the least errors. Where x < 1 the variance broadens it further.
    """
    margin, left = _nearest_turn(loss), response[-1, -1]
    z = jnp.sqrt(jnp.maximum(2 * beta - jnp.log1p(4 * np.pi * beta), 0))
    distance = z * jnp.sqrt(response[0, 0])
    # A knee so far out that e^(−β) is negligible too would only unsettle the edge of the grid.
    is_as_at_zero = distance > jnp.maximum(margin, 0) + _OUT_OF_REACH * jnp.sqrt(size)
    beta = jnp.where(is_as_at_zero, inverse(jnp.zeros(())), beta)
    # If the quenched part of the field does not reach the knee, the grid stays on the margin.
    quenched = jnp.sqrt(jnp.maximum(size - response[0, 0], 0))
    z = jnp.where(distance < margin + _OUT_OF_REACH * quenched, z, 0)
    width = 6 / jnp.hypot(z, 3.5)
    turn = Turn(margin - z * jnp.sqrt(response), width * jnp.sqrt(left), 1 - x + x * width**2)
    return loss.smoothed(left, beta), turn


def _declared_width(potential: Potential) -> Any:
    """A parabola has no turn, but its weight e^φ narrows the field to this width."""
    if isinstance(potential, Quadratic):
        return (jnp.abs(potential.coefficients[0]) + 1e-12) ** -0.5
    width = jnp.asarray(USUAL_WIDTH if potential.width is None else potential.width)
    return jnp.where(jnp.isfinite(width), width, 1e6)


def _nearest_turn(potential: Potential) -> Any:
    """That which is nearest to 0."""
    if potential.turns is None:
        return 0.0
    nearest = potential.turns[jnp.argmin(jnp.abs(potential.turns))]
    return jnp.where(jnp.abs(nearest) < NOWHERE, nearest, 0)
