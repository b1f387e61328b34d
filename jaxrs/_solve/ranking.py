"""Choosing among the states that were found and those that the model declares."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve.chart import Chart
from jaxrs._solve.search import Candidate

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


class Choice(NamedTuple):
    """A state. `source` counts the boundary states first, then the candidates."""

    status: Array
    outputs: Array
    source: Array
    present: Array  # False if there are not that many stable states.


def rank(
    chart: Chart, candidates: Candidate, params: Values, init: Values | None, count: int
) -> Choice:
    """The `count` best states, stacked. With `init`, the first is the state that it leads to."""
    landscape = chart.landscape
    declared = landscape.model._boundary_states
    outputs = jnp.vstack([*(landscape.boundary(s, params) for s in declared), candidates.outputs])
    exist = jnp.array([landscape.exists(state, params) for state in declared], bool)
    status = candidates.status
    if init is not None and declared:
        begun_on = exist & _begins_on(chart, outputs[: len(declared)], init)
        exist &= jnp.where(begun_on.any(), begun_on, status[0] == Status.NO_SOLUTION)
        status = jnp.where(exist.any(), int(Status.NOT_FINITE), status)
    status = jnp.concatenate([jnp.where(exist, int(Status.OK), int(Status.NOT_FINITE)), status])
    padding = (len(declared), 0)
    doubt = jnp.pad(candidates.doubt, padding)
    vague = jnp.pad(candidates.root.flat.any(axis=1), padding)
    adrift = jax.vmap(lambda flat: chart.variables.pack(chart.spread(flat)))(
        candidates.root.flat & chart.fixable
    )
    loose = jnp.pad(adrift, (padding, (0, outputs.shape[1] - chart.variables.size)))
    score = outputs[:, -1]
    status = jnp.where((status == Status.OK) & jnp.isnan(score), int(Status.NOT_FINITE), status)
    variables = outputs[:, : chart.variables.size]
    direct = chart.part(chart.direct, outputs.T).T
    failure = jnp.asarray(int(Status.NO_SOLUTION))
    for verdict in reversed(_FAILURES):
        failure = jnp.where((status == verdict).any(), int(verdict), failure)

    # A failed candidate with a better score may be the true state, unless its score means nothing:
    # that of one which escaped bounds the others' only if the free energy is simply minimised.
    rivals = [Status.INACCURATE, Status.DEGENERATE, Status.NOT_CONVERGED]
    rivals += [Status.NO_SOLUTION] if set(chart.roles.values()) == {"min"} else []
    rival = jnp.isin(status, jnp.array(rivals))
    # One that lost its way as m → 0 has a score whose rounding grows as 1/m.
    maximised = chart.unknowns.each(lambda name: chart.roles[name] == "max")
    nearness = jnp.exp(jnp.clip(-candidates.position, 0, 40) * maximised).max(axis=1)
    rounding = jnp.pad(1e-15 * nearness * (candidates.status == Status.NOT_CONVERGED), padding)
    if landscape.model._starts and init is None:  # They suffice, so a stray further one is no sign.
        own = jnp.arange(len(candidates.status)) < len(landscape.model._starts)
        rival &= jnp.pad(own | (candidates.rounds > 0), padding)

    def next_best(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Choice]:
        left, rival = carry
        lowest = jnp.argmin(jnp.where(left, score, jnp.inf))
        size = 1 + jnp.abs(jnp.nan_to_num(score[lowest], posinf=0, neginf=0))
        level = score <= score[lowest] + 1e-13 * size + doubt + doubt[lowest]
        best = _largest(variables, left & level)
        ahead = rival & (score - doubt + rounding < score[best] - 1e-9 * size)
        verdict = jnp.where(ahead.any(), status[jnp.argmax(ahead)], int(Status.OK))
        lacking = jnp.where((status == Status.OK).any(), int(Status.NO_SOLUTION), failure)
        verdict = jnp.where(left.any(), verdict, lacking)

        # Along a flat direction the starts end at different values. Those are not determined.
        peers = vague[best] & vague & (jnp.abs(score - score[best]) <= 1e-12 * size + doubt)
        peers &= (status == Status.OK) | (status == Status.DEGENERATE)
        apart = jnp.abs(outputs - outputs[best]) > 1e-4 * (1 + jnp.abs(outputs[best]))
        undetermined = (peers[:, None] & apart).any(axis=0) | loose[best]
        values = jnp.where((verdict != Status.OK) | undetermined, jnp.nan, outputs[best])
        coincident = (direct == direct[best]).all(axis=1)
        rival &= score > score[best] + 1e-4 * size  # The others were heading for this state.
        return (left & ~peers & ~coincident, rival), Choice(verdict, values, best, left.any())

    return lax.scan(next_best, (status == Status.OK, rival), length=count)[1]


def _begins_on(chart: Chart, boundaries: Array, init: Values) -> Array:
    """Which boundary states have exactly the values that `init` gives."""
    given = chart.points.pack(dict.fromkeys(chart.points.shapes, jnp.nan) | init)
    equal = boundaries[:, : chart.points.size] == given
    return equal.any(axis=1) & (equal | jnp.isnan(given)).all(axis=1)


def _largest(variables: Array, tied: Array) -> Array:
    """The tied row with the largest first element, then second, and so on. The first, if equal."""

    def narrow(tied: Array, column: Array) -> tuple[Array, None]:
        top = jnp.where(tied, column, -jnp.inf).max()
        return tied & ((column == top) | (column >= top - 1e-7 * jnp.abs(top) - 1e-10)), None

    return jnp.argmax(lax.scan(narrow, tied, variables.T, unroll=variables.shape[1] <= 6)[0])
