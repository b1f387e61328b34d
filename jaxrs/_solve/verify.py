"""Observe and verify: the outputs at the end of a round, and whether two rules agree on them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import newton, rules
from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve import edges
from jaxrs._solve.candidate import PENDING, Candidate, Ladder, restarted
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import (
    ACCURACY,
    EDGE_ROUNDING,
    LARGEST_PURE_TERM,
    OUTPUT_ROUNDING,
    SETTLED,
    SLOW_AGREEMENT,
    TWIN_AGREEMENT,
)

_SLOW = rules.level_with(1024)


def score(chart: Chart, candidate: Candidate, params: Values, rule: Array) -> Candidate:
    """The candidate with the score of its root, which is all that ranking needs of a loser."""
    point, inside = _point(chart, candidate, params)
    value = jnp.where(inside, chart.landscape.score(point, params, rule), jnp.inf)
    return candidate._replace(outputs=candidate.outputs.at[-1].set(value))


def needs_outputs(chart: Chart, ladder: Ladder, candidate: Candidate, params: Values) -> Array:
    """Whether a candidate's outputs are to be computed at the end of this round.

    Those of a root that is merely located are too rough to compare. A start that has failed for
    good needs them, since its score may show that it was heading for the best state.
    """
    walk = candidate.walk
    final = walk.started & ~_deserves_a_finer_rule(chart, ladder, candidate, params)
    return jnp.where(walk.converged, candidate.rounds > 0, final)


def conclude(
    chart: Chart, ladder: Ladder, candidate: Candidate, params: Values, rule: Array
) -> Candidate:
    """A candidate whose walk has ended: finished with a verdict, or ready for its next round.

    `rule` is its own, or `IDLE` if it does not need its outputs.
    """
    return judge(chart, ladder, candidate, params, *observe(chart, candidate, params, rule))


def conclude_in_a_sweep(
    chart: Chart, ladder: Ladder, candidate: Candidate, params: Values, rule: Array
) -> Candidate:
    """`conclude`, which may accept a guess after its first round if the model has no integrals.

    All rules are then the same, so the guess itself can stand for an earlier round. It must agree
    with the root, in its position and in every output, just as such a round would have to.
    """
    outputs, inside = observe(chart, candidate, params, rule)
    judged = judge(chart, ladder, candidate, params, outputs, inside)
    if chart.landscape.depth:
        return judged
    hopeful = candidate.guessed & (candidate.rounds == 1)
    hopeful &= has_stayed(ladder, candidate.start, candidate.position)
    guess, level = chart.point_at(candidate.start, params, rule), jnp.where(hopeful, 0, rules.IDLE)
    earlier = edges.observe(chart, guess, jnp.asarray(False), params, level)
    second = candidate._replace(rounds=2, outputs=earlier)
    agrees = hopeful & (_verdict(chart, ladder, second, outputs, inside) == Status.OK)
    return judged._replace(status=jnp.where(agrees, int(Status.OK), judged.status))


def has_stayed(ladder: Ladder, start: Any, end: Any) -> Any:
    """Whether a walk has ended so near its start that the two may agree."""
    return (abs(end - start) <= ladder.agreement).all(axis=-1)


def observe(
    chart: Chart, candidate: Candidate, params: Values, rule: Array, wanted: Any = True
) -> tuple[Array, Array]:
    """The outputs at a candidate's root, NaN unless `wanted`, and whether it lies within bounds."""
    point, inside = _point(chart, candidate, params)
    outputs = edges.observe(chart, point, candidate.root.held.any(), params, rule)
    return jnp.where(wanted, outputs, jnp.nan), inside


def judge(
    chart: Chart,
    ladder: Ladder,
    candidate: Candidate,
    params: Values,
    outputs: Array,
    inside: Array,
) -> Candidate:
    """The rest of `conclude`, given what was observed."""
    walk, root = candidate.walk, candidate.root
    outputs = jnp.where(needs_outputs(chart, ladder, candidate, params), outputs, jnp.nan)
    if chart.is_minimised and chart.landscape.model.equilibrium is None:
        # The root ahead of a walk that failed may be far off, but the place where it stood is real.
        lowest = jnp.where(walk.converged, outputs[-1], jnp.fmin(outputs[-1], walk.height))
        outputs = outputs.at[-1].set(lowest)
    status = _verdict(chart, ladder, candidate, outputs, inside)

    twinned = (status == Status.OK) & (candidate.rule >= rules.TWIN) & (chart.landscape.depth > 0)
    mean = jnp.where(twinned, (outputs + candidate.outputs) / 2, outputs)
    by_twin = candidate.guessed & (candidate.rounds == 1)
    next_rule = candidate.level + jnp.where(by_twin, rules.TWIN, 1)
    judged = candidate._replace(
        status=status,
        rule=jnp.where(status == PENDING, next_rule, candidate.rule),
        rounds=jnp.where(walk.converged, candidate.rounds + 1, 0),
        outputs=jnp.where(inside, mean, jnp.nan),
        doubt=jnp.nan_to_num(jnp.abs(outputs - candidate.outputs)[-1]),
        held=root.held,
        rounding=root.rounding,
        walk=_next_walk(chart, candidate),
    )
    again = _deserves_a_finer_rule(chart, ladder, candidate, params)
    afresh = restarted(chart, candidate, candidate.level + 1)
    result: Candidate = jax.tree.map(lambda a, b: jnp.where(again, a, b), afresh, judged)
    return result._replace(steps=candidate.steps + walk.steps)


def _next_walk(chart: Chart, candidate: Candidate) -> newton.Walk:
    """In a thin domain the step that located a root may end outside. The next walk remembers that
    step, so that it can take it back. That is judged by f, which with integrals changes with the
    rule, and at a saddle need not fall."""
    walk = candidate.walk
    fresh = newton.begin(walk.position, walk.report)
    if not chart.downhill or chart.landscape.depth:
        return fresh
    located = walk.converged & (candidate.rounds == 0)
    return fresh._replace(move=jnp.where(located, walk.move, 0), started=located)


def _point(chart: Chart, candidate: Candidate, params: Values) -> tuple[Values, Array]:
    root = candidate.root
    return edges.settle(chart, root.point, root.touching * root.held, params)


def _verdict(
    chart: Chart, ladder: Ladder, candidate: Candidate, outputs: Array, inside: Array
) -> Array:
    """The status after a round.

    `candidate.rounds` counts the rounds before this one, and is 1 for a guess. An output agrees if
    it changed by less than agreement · |output| + rounding · size + the root's own uncertainty.
    """
    walk, root, landscape = candidate.walk, candidate.root, chart.landscape
    distance = jnp.abs(walk.position - walk.origin) - root.rounding - candidate.rounding
    stayed = (root.held != 0) & (candidate.held != 0)
    moved = jnp.where(stayed, 0, jnp.maximum(distance / root.length, 0)).max()
    free_energy = landscape.outputs.unpack(outputs)[landscape.model.potential]
    rounding = jnp.where(root.held.any(), EDGE_ROUNDING, OUTPUT_ROUNDING)
    # Only the outputs that share the unit of f can be a difference of terms as large as its own.
    pure = 1 + jnp.minimum(jnp.minimum(root.size, jnp.abs(free_energy)), LARGEST_PURE_TERM)
    size = jnp.where(landscape.energies, root.size, pure)
    if chart.unscaled.any():  # An order parameter that is near 0 is rounded in its own unit.
        size = size.at[chart.columns(chart.unknowns)].max(candidate.units)
    rounding = (
        rounding + jnp.minimum(root.uncertainty, ladder.agreement) / jnp.maximum(size, 1)
    ) * size
    if landscape.model.inner:
        rounding += landscape.allowances * jnp.maximum(ladder.agreement / ACCURACY, 1)
    agreement = ladder.agreement * jnp.where(candidate.rule >= rules.TWIN, TWIN_AGREEMENT, 1)
    agreement *= jnp.where(_converges_slowly(chart, ladder, candidate), SLOW_AGREEMENT, 1)
    old = candidate.outputs
    close = jnp.isfinite(outputs) & (jnp.abs(outputs - old) <= agreement * abs(outputs) + rounding)
    same = close | (outputs == old) | (jnp.isnan(outputs) & jnp.isnan(old))
    if chart.steps:  # What rounding leaves unresolved is excused, and is reported as NaN.
        same = same.at[chart.columns(chart.unknowns)].max(root.unresolved)
    checked = candidate.rounds >= 2
    finest = (candidate.level >= ladder.last) & ~(candidate.guessed & (candidate.rounds == 1))
    verdicts = {  # The first that holds is the status.
        Status.NOT_FINITE: ~walk.started & (not landscape.model.inner),
        Status.NO_SOLUTION: walk.escaped | (walk.converged & checked & (root.blocked | ~inside)),
        Status.NOT_CONVERGED: ~walk.converged,
        Status.UNSTABLE: checked & ~root.stable & (moved < SETTLED),
        Status.DEGENERATE: checked & (root.uncertainty > ladder.agreement),
        Status.OK: checked & same.all() & (moved <= agreement) & jnp.isfinite(free_energy),
        Status.INACCURATE: finest & (landscape.depth > 0) & jnp.isfinite(free_energy),
    }
    status = jnp.where(finest, int(Status.NOT_CONVERGED), PENDING)
    for verdict, holds in reversed(verdicts.items()):
        status = jnp.where(holds, int(verdict), status)
    return status


def _converges_slowly(chart: Chart, ladder: Ladder, candidate: Candidate) -> Any:
    """Whether a single integral has needed so many nodes that it probably has a hidden kink. A
    looser tolerance allows for that already."""
    is_usual = (chart.landscape.depth == 1) & (ladder.agreement <= ACCURACY)
    return is_usual & (candidate.level >= _SLOW)


def _deserves_a_finer_rule(
    chart: Chart, ladder: Ladder, candidate: Candidate, params: Values
) -> Any:
    """Whether a start that failed is tried again. A rule too coarse for the integrand may have no
    root where the true equations have one."""
    walk = candidate.walk
    lost = _keeps_escaping(ladder, candidate) | (
        walk.escaped & _descends_to_a_boundary(chart, params)
    )
    if chart.landscape.model.inner:  # Its own method gives NaN if the rule is too coarse.
        lost &= walk.started
    return ~walk.converged & ~candidate.guessed & (candidate.level < ladder.last_start) & ~lost


def _keeps_escaping(ladder: Ladder, candidate: Candidate) -> Any:
    """A start that still escapes halfway through its retries is spared the costlier half."""
    walk = candidate.walk
    halfway = (ladder.first + ladder.last_start) // 2
    return (walk.escaped | ~walk.started) & (candidate.level >= halfway)


def _descends_to_a_boundary(chart: Chart, params: Values) -> Array:
    """Whether f is only minimised and a declared state exists, so that an escape is taken to have
    gone downhill to it. A minimum so shallow that a coarse rule hid it cannot be the lowest."""
    model = chart.landscape.model
    if "max" in chart.roles.values() or model.equilibrium is not None:
        return jnp.asarray(False)
    states = model.boundary_states
    return jnp.array([chart.landscape.exists(state, params) for state in states], bool).any()
