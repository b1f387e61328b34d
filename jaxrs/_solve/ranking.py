"""Rank: choosing among the states that were found and those that the model declares.

These functions take JAX arrays for one point, or NumPy arrays with a leading axis over many.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrs._problem.landscape import Landscape, Values
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.sizes import of_score
from jaxrs._solve.tolerances import (
    AHEAD,
    EQUAL_VARIABLES,
    OUTPUT_ROUNDING,
    SCORE_ROUNDING,
    TIE,
    UNDETERMINED,
    WITHIN_SIGHT,
)

# With no stable state, the verdict is the first of these that some start ended in.
_FAILURES = (
    Status.OUT_OF_DOMAIN,
    Status.DIVERGES,
    Status.INACCURATE,
    Status.DEGENERATE,
    Status.NOT_CONVERGED,
    Status.NO_SOLUTION,
    Status.UNSTABLE,
    Status.NOT_FINITE,
)
_OK, _ABSENT = int(Status.OK), int(Status.NOT_FINITE)


class Boundaries(NamedTuple):
    """The declared boundary states at a point."""

    outputs: Any
    exist: Any


class Choice(NamedTuple):
    """A state. `source` counts the boundary states first, then the candidates."""

    status: Any
    outputs: Any
    source: Any
    present: Any  # False if there are not that many stable states.
    rival: Any  # The best score of a start that failed, which any answer must beat.
    size: Any  # Of the terms of its score.


def boundaries(landscape: Landscape, params: Values) -> Boundaries:
    """Their outputs, and which of them exist."""
    declared = landscape.model.boundary_states
    outputs = jnp.array([landscape.boundary(state, params) for state in declared], float)
    exist = jnp.array([landscape.exists(state, params) for state in declared], bool)
    return Boundaries(outputs.reshape(len(declared), landscape.outputs.size), exist)


def begun_on(declared: Boundaries, init: Any) -> Any:
    """Which boundary states have exactly the values that `init` gives. NaN is no value."""
    given = init[..., None, :]
    equal = declared.outputs[..., : init.shape[-1]] == given
    return declared.exist & equal.any(axis=-1) & (equal | (given != given)).all(axis=-1)


def leading_to(
    candidates: Candidate, declared: Boundaries, begun: Any
) -> tuple[Candidate, Boundaries]:
    """Keep only the state that `init` leads to: a boundary state on which it has `begun`, or to
    which its one candidate escaped, or else that candidate."""
    xp = candidates.status.__array_namespace__()
    escaped = candidates.status[..., :1] == Status.NO_SOLUTION
    exist = declared.exist & xp.where(begun.any(axis=-1, keepdims=True), begun, escaped)
    status = xp.where(exist.any(axis=-1, keepdims=True), _ABSENT, candidates.status)
    return candidates._replace(status=status), declared._replace(exist=exist)


def rank(chart: Chart, candidates: Candidate, declared: Boundaries, own: int, count: int) -> Choice:
    """The `count` best states, stacked along a first axis.

    The first `own` candidates are from the model's own starts, if those were used.
    """
    xp = candidates.status.__array_namespace__()
    if xp is np and count == 1 and (only := _unrivalled(chart, candidates, declared)):
        return only

    def joined(of_boundaries: Any, of_candidates: Any) -> Any:
        of_boundaries = xp.broadcast_to(xp.asarray(of_boundaries), declared.exist.shape)
        return xp.concatenate([of_boundaries, of_candidates], axis=-1)

    outputs = xp.concatenate([declared.outputs, candidates.outputs], axis=-2)
    score, doubt = outputs[..., -1], joined(0.0, candidates.doubt)
    status = joined(xp.where(declared.exist, _OK, _ABSENT), candidates.status)
    status = xp.where((status == _OK) & xp.isnan(score), _ABSENT, status)
    # The terms of a boundary state's score are not known, and it may hold a large constant.
    sizes = joined(xp.fmin(abs(declared.outputs[..., -1]), 1), size_of_scores(chart, candidates))
    interior = joined(False, xp.ones(candidates.status.shape, bool))
    flat = candidates.root.flat
    vague = joined(False, flat.any(axis=-1))
    direct = outputs[..., chart.columns(chart.direct)]
    failure = xp.asarray(int(Status.NO_SOLUTION))  # The verdict once the stable states run out.
    for verdict in reversed(_FAILURES):
        failure = xp.where((status == verdict).any(axis=-1), int(verdict), failure)
    failure = xp.where((status == _OK).any(axis=-1), int(Status.NO_SOLUTION), failure)
    threat = joined(xp.inf, _threats(chart, candidates, own))
    # An m that has no effect, at q₁ = q₀, has no value. Nor has what its rounding leaves uncertain.
    may_lack = chart.fixable | (bool(chart.steps) & ~chart.collapsible & ~chart.paired)
    their_columns = np.arange(outputs.shape[-1]) == chart.columns(chart.unknowns)[may_lack, None]
    lacks = ((flat & chart.fixable) | candidates.root.unresolved) if chart.steps else flat
    lacking = [joined(False, lacks[..., k]) for k in np.flatnonzero(may_lack)]

    def next_best(carry: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], Choice]:
        left, threat = carry
        # A state whose score is infinite must still come before those that do not exist.
        finite = xp.minimum(score, np.finfo(float).max)
        lowest = xp.argmin(xp.where(left, finite, xp.inf), axis=-1, keepdims=True)
        least, its_doubt, its_size = (
            xp.take_along_axis(x, lowest, axis=-1) for x in (score, doubt, sizes)
        )
        size = xp.maximum(sizes, its_size)
        rounding = SCORE_ROUNDING * xp.where(xp.isfinite(least), xp.abs(least), 0)
        tied = left & (score <= least + TIE * size + rounding + doubt + its_doubt)
        best = _largest(outputs[..., : chart.variables.size], tied)[..., None]

        def chosen(values: Any) -> Any:
            if values.ndim == best.ndim:
                return xp.take_along_axis(values, best, axis=-1)
            return xp.take_along_axis(values, best[..., None], axis=-2)

        ahead = threat < chosen(score) - AHEAD * size - rounding
        first = xp.take_along_axis(status, xp.argmax(ahead, axis=-1, keepdims=True), axis=-1)
        verdict = xp.where(ahead.any(axis=-1), first[..., 0], _OK)
        coincident = (direct == chosen(direct)).all(axis=-1) | (np.arange(score.shape[-1]) == best)
        if chart.landscape.has_copies:
            tie = AHEAD * size + rounding + doubt + its_doubt
            coincident = coincident | chart.landscape.are_copies(outputs, chosen(outputs), tie)
        # A constant that was added to f has swamped the difference between two states. Those
        # of a continuum, and two boundary states, may tie exactly.
        others = tied & ~coincident & ~vague & (interior | chosen(interior))
        swamped = (others & (rounding > AHEAD * size)).any(axis=-1)
        verdict = xp.where(swamped, int(Status.DEGENERATE), verdict)
        verdict = xp.where(left.any(axis=-1), verdict, failure)

        # Along a flat direction the starts end at different values. Those are not determined.
        as_good = xp.abs(score - chosen(score)) <= OUTPUT_ROUNDING * size + rounding + doubt
        peers = chosen(vague) & vague & as_good & ((status == _OK) | (status == Status.DEGENERATE))
        values = chosen(outputs)
        undetermined = (verdict != _OK)[..., None]
        if xp is jnp or peers.any():
            apart = xp.abs(outputs - values) > UNDETERMINED * (1 + xp.abs(values))
            undetermined = undetermined | (peers[..., None] & apart).any(axis=-2)
        for column, flags in zip(their_columns, lacking, strict=True):
            undetermined = undetermined | (chosen(flags) & column)
        values = xp.where(undetermined, xp.nan, values[..., 0, :])
        present, rival = left.any(axis=-1), threat.min(axis=-1)
        choice = Choice(verdict, values, best[..., 0], present, rival, chosen(sizes)[..., 0])
        # The failures that are no worse concerned this state, and do not threaten the next.
        threat = xp.where(score > chosen(score) + UNDETERMINED * size, threat, xp.inf)
        return (left & ~peers & ~coincident, threat), choice

    with np.errstate(invalid="ignore"):
        return _scan(xp, next_best, (status == _OK, threat), None, count)[1]


def size_of_scores(chart: Chart, candidates: Candidate) -> Any:
    """That of the terms of each candidate's score, to which a tie is relative."""
    return of_score(chart, candidates.root.size, candidates.outputs)


def _unrivalled(chart: Chart, candidates: Candidate, declared: Boundaries) -> Choice | None:
    """What `rank` would give, in a tenth of its time, if each point has one state and no rival."""
    distinct = candidates.status >= 0  # The others have met it, or were never tried.
    if declared.exist.any() or chart.fixable.any() or (distinct.sum(axis=-1) != 1).any():
        return None
    status, outputs = candidates.status[distinct], candidates.outputs[distinct]
    if (status != _OK).any() or np.isnan(outputs[:, -1]).any():
        return None
    source = distinct.argmax(axis=-1) + declared.exist.shape[-1]
    size = size_of_scores(chart, candidates)[distinct]
    fields = status, outputs, source, status == _OK, np.full(len(status), np.inf), size
    return Choice(*(field[None] for field in fields))


def _threats(chart: Chart, candidates: Candidate, own: int) -> Any:
    """The score of each failed candidate that may have been heading for the true state.

    That of one which escaped bounds the others' only if the free energy is simply minimised. A
    failure is credible if it had converged with a coarser rule. Otherwise it must be one of the
    first starts, and of the model's own if it has any. With wide bounds, half of those guess the
    scale wrongly on purpose, so their failures at a saddle say nothing.
    """
    xp, status = candidates.status.__array_namespace__(), candidates.status
    failures = [Status.INACCURATE, Status.DEGENERATE, Status.NOT_CONVERGED]
    failures += [Status.NO_SOLUTION] if chart.is_minimised else []
    failed = (status[..., None] == np.array(failures)).any(axis=-1)
    # A start that was only a further guess may stray, and that is no sign.
    credible = (candidates.tried == 0) & (chart.is_minimised or not chart.wide_variables.any())
    if own:
        credible &= xp.arange(status.shape[-1]) < own
    elif chart.is_minimised:  # Any place with a lower free energy disproves a minimum.
        credible |= status != Status.NO_SOLUTION
    else:  # The free energy of a saddle is no bound at all, unless a root was within sight.
        credible &= candidates.root.distance < WITHIN_SIGHT
    failed &= credible | (candidates.rounds > 0)
    if not (chart.is_minimised or own) and (xp is jnp or failed.any()):
        failed &= ~_were_arriving(candidates)
    score = candidates.outputs[..., -1] - candidates.doubt
    if (
        chart.landscape.model.inner
    ):  # Its method failed at once, so nothing is known of that region.
        score = xp.where(xp.isnan(score), -xp.inf, score)
    return xp.where(failed & ~xp.isnan(score), score, xp.inf)


def _were_arriving(candidates: Candidate) -> Any:
    """Which candidates ran out of steps within a step or two of a state that another has found."""
    position, root = candidates.position, candidates.root
    apart = abs(position[..., None, :] - position[..., None, :, :]) / root.length[..., None, :]
    near = apart.max(axis=-1) <= 2 * root.distance[..., None]
    known = (near & (candidates.status == Status.OK)[..., None, :]).any(axis=-1)
    return known & (candidates.rounds == 0)


def _largest(variables: Any, tied: Any) -> Any:
    """The tied row with the largest first element, then second, and so on. The first, if equal."""
    xp, (relative, beside_all) = tied.__array_namespace__(), EQUAL_VARIABLES
    largest = xp.where(tied[..., None] & xp.isfinite(variables), abs(variables), 0)
    absolute = beside_all * xp.minimum(largest.max(axis=(-2, -1)), 1)[..., None]

    def narrow(tied: Any, column: Any) -> tuple[Any, None]:
        top = xp.where(tied, column, -xp.inf).max(axis=-1, keepdims=True)
        return tied & ((column == top) | (column >= top - relative * abs(top) - absolute)), None

    if xp is jnp or (tied.sum(axis=-1) > 1).any():
        tied = _scan(xp, narrow, tied, xp.moveaxis(variables, -1, 0), variables.shape[-1])[0]
    return xp.argmax(tied, axis=-1)


def _scan(xp: Any, function: Callable[..., Any], carry: Any, items: Any, count: int) -> Any:
    """`lax.scan`, or the same loop in Python for NumPy."""
    if xp is jnp:
        return lax.scan(function, carry, items, count, unroll=items is not None and count <= 6)
    results = []
    for k in range(count):
        carry, result = function(carry, None if items is None else items[k])
        results.append(result)
    return carry, jax.tree.map(lambda *leaves: np.stack(leaves), *results)
