"""The whole search at one point as one program, for `solve` under `jit` or `vmap`.

It takes the steps of `search.py`. Its table cannot grow, so each generation of later starts takes
the place of the last, whose best candidates are kept.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import rules
from jaxrs._numerics.layout import ravel, unravel
from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve import explore, locate, starts, track, units, verify
from jaxrs._solve.candidate import (
    DUPLICATE,
    PENDING,
    REPEATED,
    Candidate,
    Ladder,
    restarted,
    unstarted,
)
from jaxrs._solve.system import SaddleSystem


def search(
    system: SaddleSystem,
    ladder: Ladder,
    positions: Array,
    params: Values,
    aim: locate.Aim = locate.Aim.GIVEN,
) -> Candidate:
    """Follow the starts at these positions, and any later ones. The candidates are stacked."""
    chart, first = system.chart, len(positions)
    admission = chart.landscape.admission(params)
    found = _begun(system, ladder, positions)
    found = found._replace(status=locate.first_status(positions, admission))
    if aim is locate.Aim.GIVEN:
        return _settled(system, ladder, found, params)
    count = explore.generation_size(chart)
    spare = _begun(system, ladder, jnp.zeros((explore.BEST + count, positions.shape[1])))
    found = _joined(found, spare._replace(status=jnp.full_like(spare.status, REPEATED)))

    def take_turn(carry: tuple[Candidate, Array, Array]) -> tuple[Candidate, Array, Array]:
        found, tried, _ = carry
        found = _settled(system, ladder, found, params)
        is_state = found.status == Status.OK
        going = (explore.wanted(chart, found, first, False) > tried) & (admission == Status.OK)
        going &= ~(chart.landscape.is_unique(params) & is_state.any())
        crowded = going & (tried >= max(explore.MOST_STARTS, 4 * first))
        status = jnp.where(crowded & is_state, int(Status.NOT_CONVERGED), found.status)
        found, going = found._replace(status=status), going & ~crowded
        renewed = _joined(_kept(found, first), _later(system, ladder, found, first, tried, params))
        return _where(going, renewed, found), tried + count, going

    start = found, jnp.asarray(first), jnp.asarray(True)
    return lax.while_loop(lambda carry: carry[2], take_turn, start)[0]


def _kept(found: Candidate, first: int) -> Candidate:
    """The first starts, and the best of the later ones that have a root of their own."""
    score = jnp.nan_to_num(found.outputs[first:, -1], nan=1e300, posinf=1e300)
    rooted = (found.status[first:] >= 0) & (found.rounds[first:] > 0)
    best = first + jnp.argsort(jnp.where(rooted, score, jnp.inf))[: explore.BEST]
    return jax.tree.map(lambda leaf: jnp.concatenate([leaf[:first], leaf[best]]), found)


def _later(
    system: SaddleSystem, ladder: Ladder, found: Candidate, first: int, tried: Array, params: Values
) -> Candidate:
    count, level = explore.generation_size(system.chart), jnp.asarray(ladder.first)
    later = explore.later_starts(system.chart, found, tried - first, count)

    def position(values: Array, default: Array) -> Array:
        return starts.position(system, values, default, params, level, False, True)

    new = _begun(system, ladder, jax.vmap(position)(later.values, later.defaults))
    return new._replace(
        tried=new.tried + tried + count,
        home=later.homes,
        units=later.units,
        walk=new.walk._replace(radius=explore.FIRST_RADIUS * new.walk.radius),
    )


def _settled(system: SaddleSystem, ladder: Ladder, found: Candidate, params: Values) -> Candidate:
    """The candidates with their verdicts, in other units where that was needed."""
    chart = system.chart
    if not chart.unscaled.any():
        return _waves(system, ladder, found, params)

    def take_turn(turn: Array, found: Candidate) -> Candidate:
        """The first finds the units, and the second confirms them."""

        def measure(carry: tuple[Candidate, Array]) -> tuple[Candidate, Array]:
            found, left = carry
            k = jnp.argmax(left)
            one = jax.tree.map(lambda leaf: leaf[k], found)
            scales, own, position = units.measured(chart, one.position, one.root.point, params)
            again = restarted(chart, one._replace(start=position, units=own), ladder.first)
            status = jnp.where(
                units.are_too_large(one.units, scales), int(Status.NO_SOLUTION), one.status
            )
            one = _where(own.any() & (turn == 0), again, one._replace(status=status))
            return jax.tree.map(lambda x, y: x.at[k].set(y), found, one), left.at[k].set(False)

        found = _waves(system, ladder, found, params)
        left = jnp.where(turn == 0, units.are_in_doubt(chart, found), units.are_raised(found))
        return lax.while_loop(lambda carry: carry[1].any(), measure, (found, left))[0]

    return lax.fori_loop(0, 2, take_turn, found)


def _waves(system: SaddleSystem, ladder: Ladder, found: Candidate, params: Values) -> Candidate:
    chart, like = system.chart, jax.tree.map(lambda leaf: leaf[0], found)

    def run_round(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, waiting = carry
        k = jnp.argmax(waiting)
        candidate = unravel(like, rows[k])
        # Under `vmap` a point that is done still runs this, and must not hold up the others.
        rule = jnp.where(waiting.any(), candidate.rule, rules.IDLE)
        candidate = lax.while_loop(
            lambda one: one.walk.going & waiting.any(),
            lambda one: track.step(system, ladder, one, params, rule),
            candidate,
        )
        rule = jnp.where(verify.needs_outputs(chart, ladder, candidate, params), rule, rules.IDLE)
        row = ravel(verify.conclude(chart, ladder, candidate, params, rule))
        return rows.at[k].set(row), waiting.at[k].set(False)

    def run_wave(rows: Array) -> Array:
        wave, level = locate.next_wave((old := unravel(like, rows)).status, old.level)
        rows, _ = lax.while_loop(lambda carry: carry[1].any(), run_round, (rows, wave))
        found = unravel(like, rows)
        met, restart = locate.merge(chart, ladder, found, wave, level)
        rows = jax.vmap(ravel)(found._replace(status=jnp.where(met, DUPLICATE, found.status)))
        afresh = jax.vmap(lambda one: ravel(restarted(chart, one, level + 1)))(found)
        return jnp.where(restart[:, None], afresh, rows)

    def goes_on(rows: Array) -> Array:
        return (unravel(like, rows).status == PENDING).any()

    return unravel(like, lax.while_loop(goes_on, run_wave, jax.vmap(ravel)(found)))


def _begun(system: SaddleSystem, ladder: Ladder, positions: Array) -> Candidate:
    return jax.vmap(lambda start: unstarted(system.chart, start, ladder.first))(positions)


def _joined(first: Candidate, second: Candidate) -> Candidate:
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b]), first, second)


def _where(condition: Array, yes: Any, no: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)
