"""Locate: from many starts at one point to its distinct roots, each with a verdict.

The candidates go in waves. In a wave each takes one round, and then those that have met are merged.
`search` runs the waves in one traced loop, for `solve` under `jit` or `vmap`. `lanes.search` runs
the same waves on the host, so the functions that compare candidates take NumPy or JAX arrays with
any leading axes.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import rules
from jaxrs._numerics.layout import ravel, unravel
from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve import track, verify
from jaxrs._solve.candidate import DUPLICATE, PENDING, REPEATED, Candidate, Ladder, unstarted
from jaxrs._solve.chart import Chart
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import SAME_WHEN_LOCATED, SAME_WHEN_TRACKED

_FAR_FROM_ITS_START, _TRUSTED = 6.0, rules.level_with(96)


def search(system: SaddleSystem, ladder: Ladder, starts: Array, params: Values) -> Candidate:
    """Follow every start to a verdict. The candidates are returned stacked."""
    chart = system.chart
    like = unstarted(chart, starts[0], ladder.first)

    def rows_from(level: Any, status: Array, steps: Array) -> Array:
        def row(start: Array, status: Array, steps: Array) -> Array:
            return ravel(unstarted(chart, start, level)._replace(status=status, steps=steps))

        return jax.vmap(row)(starts, status, steps)

    def run_round(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, waiting = carry
        chosen = jnp.arange(len(rows)) == jnp.argmax(waiting)
        candidate = unravel(like, rows[jnp.argmax(waiting)])
        # Under `vmap` a point that is done still runs this, and must not hold up the others.
        rule = jnp.where(waiting.any(), candidate.rule, rules.IDLE)
        candidate = lax.while_loop(
            lambda one: one.walk.going & waiting.any(),
            lambda one: track.step(system, ladder, one, params, rule),
            candidate,
        )
        rule = jnp.where(verify.needs_outputs(chart, ladder, candidate, params), rule, rules.IDLE)
        row = ravel(verify.conclude(chart, ladder, candidate, params, rule))
        return jnp.where(chosen[:, None], row, rows), waiting & ~chosen

    def run_wave(rows: Array) -> Array:
        wave, level = next_wave((old := unravel(like, rows)).status, old.level)
        rows, _ = lax.while_loop(lambda carry: carry[1].any(), run_round, (rows, wave))
        candidates = unravel(like, rows)
        met, restart = merge(chart, ladder, candidates, wave, level)
        status = jnp.where(met, DUPLICATE, candidates.status)
        rows = jax.vmap(ravel)(candidates._replace(status=status))
        afresh = rows_from(level + 1, jnp.full_like(status, PENDING), candidates.steps)
        return jnp.where(restart[:, None], afresh, rows)

    status = first_status(starts, chart.landscape.admission(params))
    rows = rows_from(ladder.first, status, jnp.zeros_like(status))
    rows = lax.while_loop(
        lambda rows: (unravel(like, rows).status == PENDING).any(), run_wave, rows
    )
    return unravel(like, rows)


def first_status(starts: Any, admission: Any) -> Any:
    """That of each start before the search, given what the parameters alone say."""
    xp = starts.__array_namespace__()
    equal = (starts[..., :, None, :] == starts[..., None, :, :]).all(axis=-1)
    status = xp.where(admission == Status.OK, PENDING, admission)[..., None]
    return xp.where(xp.tril(equal, k=-1).any(axis=-1), REPEATED, status)


def next_wave(status: Any, levels: Any) -> tuple[Any, Any]:
    """The unfinished candidates with the coarsest rule, and its level."""
    level = status.__array_namespace__().where(status == PENDING, levels, rules.TWIN).min(axis=-1)
    return (status == PENDING) & (levels == level[..., None]), level


def merge(
    chart: Chart, ladder: Ladder, candidates: Candidate, wave: Any, level: Any
) -> tuple[Any, Any]:
    """After a wave: which candidates have met another, and which begin again one level finer."""
    xp = candidates.status.__array_namespace__()
    rooted = (candidates.rounds > 0) & (candidates.status != DUPLICATE)
    radius = xp.where(candidates.rounds == 1, SAME_WHEN_LOCATED, SAME_WHEN_TRACKED)
    index = xp.arange(wave.shape[-1])
    before = rooted[..., None, :] & (~wave[..., None, :] | (index < index[:, None]))
    met = wave & rooted & (before & coincide(candidates, radius)).any(axis=-1)
    return met, _wandered(chart, ladder, candidates, level, met)


def coincide(candidates: Candidate, radius: Any, flat: bool = False) -> Any:
    """For each two candidates of a point, whether they are at one root."""
    xp = candidates.status.__array_namespace__()
    position, held, blur = candidates.position, candidates.root.held, candidates.root.blur
    blur = xp.where(flat & candidates.root.flat, xp.inf, blur)
    apart = xp.abs(position[..., :, None, :] - position[..., None, :, :])
    near = apart < (radius[..., None] + blur)[..., :, None, :] + blur[..., None, :, :]
    own = held[..., :, None, :]
    return xp.where(own != 0, own == held[..., None, :, :], near).all(axis=-1)


def _wandered(chart: Chart, ladder: Ladder, candidates: Candidate, level: Any, met: Any) -> Any:
    """A model's own start was meant for a state nearby, whose basin a coarse rule may blur."""
    way = abs(candidates.position - candidates.start) * ~candidates.root.pinned
    coarse = (level < min(_TRUSTED, ladder.last_start)) & bool(chart.landscape.model._starts)
    far = (way > _FAR_FROM_ITS_START).any(axis=-1)
    return met & far & (candidates.rounds == 1) & coarse[..., None]
