"""From starting positions to verified states.

Each start is a candidate that goes through rounds. A round is Newton's method with one quadrature
rule, and the next round takes the next finer rule. The first is cheap and only locates a root.
A candidate is accepted when two later rounds agree on its position and on every output.

One loop runs all rounds of all candidates, coarsest first. So the program holds a single copy of
the Hessian, and the points of a batch stay in step.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import newton, rules
from jaxrs._numerics.layout import ravel, unravel
from jaxrs._numerics.staging import blank
from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve import edges
from jaxrs._solve.chart import Chart
from jaxrs._solve.equations import Equations
from jaxrs._solve.starts import with_detours
from jaxrs._solve.step import ACCURACY, Root, propose

DUPLICATE = -1
_PENDING = int(Status.NOT_COMPUTED)

_TOLERANCES = (3e-3, 1e-5)  # Of the first two rounds.
_TWIN_AGREEMENT = 2e-10  # Twice the error that is left, since neither rule is the finer.
_ROUNDING = 1e-12  # Of an output, relative to 1 + |f|.
_RETRIES = {0: 0, 1: 6, 2: 3}
"""Finer rules with which a start is tried again, by how deep the integrals nest. Half as many if
it escaped."""
_WAITING_TRIES = 2
_FAR_FROM_ITS_START, _TRUSTED = 6.0, rules.level_with(96)
_PATIENCE, _SHORT_PATIENCE = 100, 25  # Steps of a round; fewer if a finer rule can try again.
_HASTY_PATIENCE = 16
_MOST_NODES = {1: 16384, 2: 1024, 3: 160}  # For each integral, by how deep they nest.


class Effort(NamedTuple):
    """How far a search may go before it gives up its point. That changes none of its answers."""

    refinements: Any  # Of the rule.
    patient: Any = True  # Otherwise it gives up as soon as one start is slow to converge.


FULL_EFFORT = Effort(len(rules.SIZES))


class Candidate(NamedTuple):
    """What became of one start. `search` returns them stacked."""

    status: Array
    position: Array
    level: Array  # Of its next round, or of its last if it is finished.
    rounds: Array  # Those that have converged since it last left its start.
    outputs: Array
    doubt: Array  # How much its score changed in the last round.
    root: Root


def finest_level(depth: int) -> int:
    """The finest rule that is worth its time, for integrals that nest so deep."""
    return rules.level_with(_MOST_NODES.get(depth, 96))


def search(
    equations: Equations,
    starts: Array,
    params: Values,
    first: int,
    effort: Effort,
    guess: Array | None = None,
) -> Candidate:
    """Follow every start to a verdict, with rules from level `first` up.

    A candidate that needs more than this effort is left `NOT_COMPUTED`. A `guess` that is finite
    counts as a root that the first round has found, and takes the place of all the starts.
    """
    depth = equations.chart.landscape.depth
    last = max(finest_level(depth), first + (2 if depth else 4))
    ceiling, retries = first + effort.refinements, _RETRIES.get(depth, 1)
    last_start = min(first + retries, last - 2)
    step = jax.jit(lambda at, level, wait: propose(equations, at, params, level, wait), inline=True)
    admission = equations.chart.landscape.admission(params)
    guessed = jnp.asarray(False) if guess is None else jnp.isfinite(guess).all()
    downhill = _descends_to_a_boundary(equations.chart, params)
    unstarted = Candidate(
        status=jnp.where(admission == Status.OK, _PENDING, admission),
        position=starts[0],
        level=jnp.asarray(first),
        rounds=jnp.asarray(0),
        outputs=jnp.full(equations.chart.landscape.outputs.size, jnp.nan),
        doubt=jnp.zeros(()),
        root=blank(step.eval_shape(starts[0], jnp.zeros((), int), True).report),
    )

    def afresh(start: Array, level: Array, status: Array = unstarted.status) -> Array:
        return ravel(unstarted._replace(position=start, level=level, status=status))

    def waiting(all_: Candidate) -> Array:
        return (all_.status == _PENDING) & (all_.level <= ceiling)

    def run_round(rows: Array) -> Array:
        all_ = unravel(unstarted, rows)
        pending = waiting(all_)
        index = jnp.argmin(jnp.where(pending, all_.level, last + 1))
        old, chosen = unravel(unstarted, rows[index]), jnp.arange(len(rows)) == index
        level = jnp.where(pending.any(), old.level, rules.IDLE)
        tolerance = jnp.select([old.rounds == 0, old.rounds == 1], _TOLERANCES, ACCURACY)
        patience = jnp.where((level < last_start) | guessed, _SHORT_PATIENCE, _PATIENCE)
        patience = jnp.where(effort.patient, patience, _HASTY_PATIENCE) * pending.any()
        tries = with_detours(equations.chart, old.position)
        # The "max" unknowns may have no place to settle at until the "min" ones have moved.
        wait = (old.rounds > 0) | (level < first + _WAITING_TRIES)
        # A guess comes from roots that finer rules have confirmed, so a cheaper check is tried.
        rule = level
        outcome = newton.iterate(lambda y: step(y, rule, wait), tries, tolerance, patience)
        lost = (outcome.escaped | ~outcome.started) & (level >= first + retries // 2)
        lost |= outcome.escaped & downhill
        again = ~outcome.converged & (level < last_start) & ~lost & ~guessed
        new, moved = _judge(equations, old, outcome, params, level, rule, again, level == last)
        repeats = _repeats(all_, chosen, new)
        new = new._replace(status=jnp.where(repeats, DUPLICATE, new.status))
        if equations.chart.landscape.model._starts:
            # A model's own start was meant for a state nearby, whose basin a coarse rule may blur.
            way = jnp.abs(outcome.position - starts[index]) * ~outcome.report.pinned
            far = (way > _FAR_FROM_ITS_START).any()
            again |= repeats & far & (old.rounds == 0) & (level < min(_TRUSTED, last_start))

        # A rule that misplaces a root may have merged two, or lost one: restart those it dismissed.
        misled = (old.rounds > 0) & (~outcome.converged | (moved**2 > 4e-4 * new.root.softness))
        revived = (all_.status == DUPLICATE) & misled & (level <= last_start)
        abandoned = ~outcome.converged & ~jnp.asarray(effort.patient)
        restart = jnp.where(chosen, again, revived) | abandoned
        levels = jnp.where(abandoned, ceiling + 1, level + chosen)
        rows = jnp.where(chosen[:, None], ravel(new), rows)
        return jnp.where(restart[:, None], jax.vmap(afresh)(starts, levels), rows)

    repeated = jnp.tril((starts[:, None] == starts).all(axis=2), -1).any(axis=1)
    status = jnp.where(repeated, int(Status.NOT_FINITE), unstarted.status)  # Never to be tried.
    rows = jax.vmap(afresh, in_axes=(0, None, 0))(starts, jnp.asarray(first), status)
    if guess is not None:
        located = unstarted._replace(
            position=guess, level=unstarted.level + 1, rounds=jnp.asarray(1)
        )
        unwanted = afresh(starts[0], jnp.asarray(first), jnp.asarray(int(Status.NOT_FINITE)))
        only = jnp.where(jnp.arange(len(rows))[:, None] == 0, ravel(located), unwanted)
        rows = jnp.where(guessed, only, rows)
    rows = lax.while_loop(lambda rows: waiting(unravel(unstarted, rows)).any(), run_round, rows)
    return unravel(unstarted, rows)


def _descends_to_a_boundary(chart: Chart, params: Values) -> Array:
    """Whether a start that escapes has gone downhill all the way to a declared state. A minimum so
    shallow that a coarse rule hid it then cannot be the lowest."""
    model = chart.landscape.model
    if "max" in chart.roles.values() or model._equilibrium is not None:
        return jnp.asarray(False)
    states = model._boundary_states
    return jnp.array([chart.landscape.exists(state, params) for state in states], bool).any()


def _judge(
    equations: Equations,
    old: Candidate,
    outcome: newton.Outcome,
    params: Values,
    level: Array,
    rule: Array,
    again: Array,
    finest: Array,
) -> tuple[Candidate, Array]:
    """The candidate after a round, and how far the round moved it."""
    chart, root = equations.chart, outcome.report
    landscape = chart.landscape
    point, inside = edges.settle(chart, root.point, root.touching * root.held, params)
    on_edge = root.held.any()
    wanted = jnp.where(outcome.converged, old.rounds > 0, outcome.started & ~again)
    outputs = edges.observe(chart, point, on_edge, params, jnp.where(wanted, rule, rules.IDLE))
    free_energy = landscape.outputs.unpack(outputs)[landscape.model._potential]

    change = jnp.abs(outputs - old.outputs)
    rounding = jnp.where(on_edge, edges.EDGE_ROUNDING, _ROUNDING) * (1 + jnp.abs(free_energy))
    rounding += jnp.minimum(root.uncertainty, ACCURACY)
    agreement = jnp.where(rule == rules.TWIN, _TWIN_AGREEMENT, ACCURACY)
    close = jnp.isfinite(outputs) & (change <= agreement * jnp.abs(outputs) + rounding)
    same = close | (outputs == old.outputs) | (jnp.isnan(outputs) & jnp.isnan(old.outputs))
    distance = jnp.abs(outcome.position - old.position) - root.blur - old.root.blur
    moved = jnp.where((root.held != 0) & (old.root.held != 0), 0, jnp.maximum(distance, 0)).max()
    checked = old.rounds >= 2
    verdicts = {
        Status.NOT_FINITE: ~outcome.started,
        Status.NO_SOLUTION: outcome.escaped
        | (outcome.converged & checked & (root.blocked | ~inside)),
        Status.NOT_CONVERGED: ~outcome.converged,
        Status.UNSTABLE: checked & ~root.stable & (moved < 1e-4),
        Status.DEGENERATE: checked & (root.uncertainty > ACCURACY),
        Status.OK: checked & same.all() & (moved <= agreement) & jnp.isfinite(free_energy),
        Status.INACCURATE: finest & (landscape.depth > 0) & jnp.isfinite(free_energy),
    }
    status = jnp.where(finest, int(Status.NOT_CONVERGED), _PENDING)
    for verdict, holds in reversed(verdicts.items()):
        status = jnp.where(holds, int(verdict), status)
    candidate = Candidate(
        status=status,
        position=outcome.position,
        level=level + (status == _PENDING),
        rounds=jnp.where(outcome.converged, old.rounds + 1, 0),
        outputs=jnp.where(inside, outputs, jnp.nan),
        doubt=jnp.nan_to_num(change[-1]),
        root=root,
    )
    return candidate, moved


def _repeats(all_: Candidate, chosen: Array, new: Candidate) -> Array:
    """Whether another candidate has already reached the same root."""
    radius = jnp.where(new.rounds == 1, 1e-3, 1e-6) + new.root.blur + all_.root.blur
    near = jnp.abs(all_.position - new.position) < radius
    same = jnp.where(new.root.held != 0, all_.root.held == new.root.held, near).all(axis=1)
    others = ~chosen & (all_.rounds > 0) & (all_.status != DUPLICATE)
    return (new.rounds > 0) & (same & others).any()
