"""The outer loop of Newton's method: how far to trust a step, and when to stop.

A `Walk` holds all that the method remembers, so that it can be put down after any step and taken up
again in another batch.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

LONGEST_STEP = 32.0

_MOST_SETBACKS = 10  # Steps onto points where the equations are not finite.
_MOST_STALLS = 6  # Overshoots by a step so short that only rounding can be their cause.
_STALLED, _SHORT = 1e-4, 1e-2
_FAR = 15.0  # A walk that strays this far and does not converge has run off into rounding noise.


class Proposal(NamedTuple):
    """What one linearisation finds."""

    step: Array
    error: Array  # The length of the step, less what rounding explains. NaN if anything failed.
    escaped: Array  # The step leaves the region in which a root can be represented.
    height: tuple[Array, Array] | None  # A function that every step must lower, and its rounding.
    report: Any  # Its `length` is the change of each coordinate that counts as 1 in a step.


class Walk(NamedTuple):
    """An iteration, with the report of its last finite linearisation."""

    origin: Array
    position: Array
    report: Any
    move: Array  # The last step.
    height: Array  # Before that step.
    radius: Array  # The longest step that is trusted.
    widest: Array  # What the radius may grow to. Each overshoot lowers it, so no cycle can last.
    steps: Array
    setbacks: Array
    stalls: Array
    strayed: Array
    going: Array
    converged: Array
    escaped: Array
    started: Array  # False until the equations have been finite.


def begin(origin: Any, report: Any) -> Walk:
    """A walk that has taken no step."""
    radii, counts, flags = (1.0, LONGEST_STEP), (0, 0, 0), (False, True, False, False, False)
    fields: Any = map(np.asarray, (np.zeros(origin.shape), np.inf, *radii, *counts, *flags))
    return Walk(origin, origin, report, *fields)


def advance(walk: Walk, proposal: Proposal, tries: Array, tolerance: Any, patience: Any) -> Walk:
    """Take one step. The walk ends at one within the tolerance, or after `patience` of them.

    A step is cut to a radius, which doubles while steps keep their direction and halves when they
    turn back. A step that goes uphill, or onto a point where the equations are not finite, is
    mostly taken back. Such an origin, which is the first of `tries`, gives way to the next of them.
    """
    step, error, escaped, height, report = proposal
    broken = ~jnp.isfinite(error)
    unit = jnp.where(broken, walk.report.length, report.length)
    length, last = jnp.abs(step / unit).max(), jnp.abs(walk.move / unit).max()
    finite = ~broken & ~_went_uphill(walk, height, last)
    # A walk that only goes downhill cannot cycle, and may turn as a winding valley does.
    turned = (jnp.sum(step * walk.move / unit**2) < 0) & (height is None or last <= _SHORT)
    turned &= walk.steps > 0  # The move of an earlier walk is only there to be taken back.
    overshot = finite & turned & (length > last / 2)
    widest = _narrowed(walk.widest, overshot, last)
    grown = jnp.minimum(jnp.maximum(walk.radius, 2 * last), widest)
    radius = jnp.where(finite, jnp.where(turned, last / 2, grown), last / 4)
    converged = finite & (error <= tolerance)
    taken = step * jnp.where(converged | (length <= radius), 1, radius / length)
    setbacks = walk.setbacks + broken
    if height is not None:  # Going downhill along a narrow valley, it may meet the sides often.
        setbacks = jnp.where(finite, 0, setbacks)
    stalls = walk.stalls + (overshot & (last < _STALLED))
    strayed = walk.strayed | _is_far(walk)
    spent = (stalls >= _MOST_STALLS) | (walk.steps + 1 >= patience)
    escaped = (finite & escaped) | (setbacks >= _MOST_SETBACKS) | (strayed & spent & ~converged)
    started = walk.started | finite
    hopeless = ~started & (setbacks >= len(tries))
    other = tries[jnp.minimum(setbacks, len(tries) - 1)]
    retreat = jnp.where(started, -0.75 * walk.move, other - walk.position)
    return Walk(
        origin=walk.origin,
        position=walk.position + jnp.where(finite, taken, retreat),
        report=jax.tree.map(lambda new, old: jnp.where(finite, new, old), report, walk.report),
        move=jnp.where(finite, taken, walk.move / 4),
        height=walk.height if height is None else jnp.where(finite, height[0], walk.height),
        radius=jnp.where(started, radius, walk.radius),
        widest=widest,
        steps=walk.steps + 1,
        setbacks=setbacks,
        stalls=stalls,
        strayed=strayed,
        going=~(converged | escaped | hopeless | spent),
        converged=converged & ~escaped,
        escaped=escaped,
        started=started,
    )


def _went_uphill(walk: Walk, height: tuple[Array, Array] | None, last: Array) -> Any:
    """Newton's step from an inflection may land anywhere, and leave a deep well for a shallow one.

    A short step is not judged, since a coarse quadrature rule has slopes that are not quite its
    own.
    """
    if height is None:
        return np.False_
    return (height[0] > walk.height + height[1]) & (last > _SHORT)


def _narrowed(widest: Array, overshot: Array, last: Array) -> Array:
    return jnp.where(overshot, jnp.clip(0.75 * last, widest / 2, widest), widest)


def _is_far(walk: Walk) -> Array:
    outward = jnp.abs(walk.position) > jnp.abs(walk.origin)
    return (outward & (jnp.abs(walk.position - walk.origin) > _FAR)).any()
