"""The outer loop of Newton's method: how far to trust a step, and when to stop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics.staging import blank

LONGEST_STEP = 32.0

_MOST_SETBACKS = 10
_MOST_STALLS = 6
_FAR = 15.0  # A walk that strays this far and does not converge has run off into rounding noise.


class Proposal(NamedTuple):
    """What one linearisation finds."""

    step: Array
    error: Array  # The length of the step, less what rounding explains. NaN if anything failed.
    escaped: Array  # The step leaves the region in which a root can be represented.
    report: Any


class Outcome(NamedTuple):
    """Where an iteration ended, with the report of its last finite linearisation."""

    position: Array
    report: Any
    converged: Array
    escaped: Array
    started: Array  # False if the equations were not finite at the start.


class _Walk(NamedTuple):
    outcome: Outcome
    move: Array
    radius: Array
    widest: Array  # What the radius may grow to. Each overshoot lowers it, so no cycle can last.
    steps: Array
    setbacks: Array
    stalls: Array
    strayed: Array
    going: Array


def iterate(
    propose: Callable[[Array], Proposal], starts: Array, tolerance: Array, patience: Array
) -> Outcome:
    """Follow the proposals until one is within the tolerance. It gives up after `patience` steps,
    which may be none.

    A step is cut to a radius, which doubles while steps keep their direction and halves when they
    turn back. A step onto a point where the equations are not finite is mostly taken back. Such a
    start gives way to the next of `starts`.
    """
    propose, start = jax.jit(propose, inline=True), starts[0]

    def advance(walk: _Walk) -> _Walk:
        position = walk.outcome.position
        step, error, escaped, report = propose(position)
        finite = jnp.isfinite(error)
        length, last = jnp.abs(step).max(), jnp.abs(walk.move).max()
        turned = jnp.sum(step * walk.move) < 0
        overshot = finite & turned & (length > last / 2)
        lowered = jnp.clip(0.75 * last, walk.widest / 2, walk.widest)
        widest = jnp.where(overshot, lowered, walk.widest)
        grown = jnp.minimum(jnp.maximum(walk.radius, 2 * last), widest)
        radius = jnp.where(finite, jnp.where(turned, last / 2, grown), last / 4)
        converged = finite & (error <= tolerance)
        taken = step * jnp.where(converged | (length <= radius), 1, radius / length)
        setbacks = walk.setbacks + ~finite
        stalls = walk.stalls + (overshot & (last < 1e-4))
        strayed = walk.strayed | (jnp.abs(position - start) > _FAR).any()
        spent = (stalls >= _MOST_STALLS) | (walk.steps + 1 >= patience)
        escaped = (finite & escaped) | (setbacks >= _MOST_SETBACKS) | (strayed & spent & ~converged)
        started = walk.outcome.started | finite
        hopeless = ~started & (setbacks >= len(starts))
        retreat = jnp.where(
            started, -0.75 * walk.move, starts[jnp.minimum(setbacks, len(starts) - 1)] - position
        )
        return _Walk(
            Outcome(
                position + jnp.where(finite, taken, retreat),
                jax.tree.map(
                    lambda new, old: jnp.where(finite, new, old), report, walk.outcome.report
                ),
                converged & ~escaped,
                escaped,
                started,
            ),
            jnp.where(finite, taken, walk.move / 4),
            jnp.where(started, radius, walk.radius),
            widest,
            walk.steps + 1,
            setbacks,
            stalls,
            strayed,
            ~(converged | escaped | hopeless | spent),
        )

    no, none = jnp.asarray(False), jnp.asarray(0)
    outcome = Outcome(start, blank(propose.eval_shape(start).report), no, no, no)
    walk = _Walk(
        outcome,
        jnp.zeros_like(start),
        jnp.asarray(1.0),
        jnp.asarray(LONGEST_STEP),
        none,
        none,
        none,
        no,
        patience > 0,
    )
    return lax.while_loop(lambda walk: walk.going, advance, walk).outcome
