"""Why a search failed, and what would mend it, in words."""

import collections
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxrs._numerics.blame import blame
from jaxrs._problem.status import Status
from jaxrs._solve import explore, record
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.inquiry.searches import Search
from jaxrs._solve.tolerances import AHEAD, NEAR_A_BOUND, SCORE_ROUNDING

_NODES = tuple(np.linspace(-10, 10, 41) + 0.01)  # They reach as far as the usual rules do.
_FAR = 15.0  # A coordinate beyond this is on its way to infinity.
_ONWARD = (1e-6, 1e-3, 0.03, 0.3)  # How far beyond its end a walk is searched for a NaN.


def causes(search: Search) -> Iterator[str]:
    """Sentences on a flagged search."""
    status, found = search.status, search.candidates
    stable = search.ended_in(Status.OK)
    if status in (Status.OUT_OF_DOMAIN, Status.DIVERGES):
        return
    if found.tried.max() >= explore.MOST_STARTS and not stable:
        yield (
            f"After {found.tried.max():,} starts the search was still finding better states, so "
            "none can be called the equilibrium. Use init= to follow one, or narrow the bounds."
        )
    elif not search.choice.present and stable:
        yield f"Stable interior states: {len(stable)}. Options(state=...) counts from 0."
    elif stable:
        yield from _withheld(search, min(stable, key=lambda one: one.outputs[-1]))
    else:
        yield from _fate(search, search.ended_in(status))


def withheld_values(search: Search) -> Iterator[str]:
    """A sentence on the order parameters that are NaN in a state that is not flagged."""
    landscape = search.solver.landscape
    outputs = landscape.outputs.unpack(np.asarray(search.choice.outputs))
    shown = (name for name in landscape.declared.order if name in outputs)
    if names := [name for name in shown if np.isnan(outputs[name]).any()]:
        yield (
            f"No value is given for {', '.join(names)}. The free energy is flat in that direction, "
            "or so nearly flat that rounding leaves fewer digits than are promised."
        )


def summary(search: Search) -> Iterator[str]:
    """The fates of the starts, and the one that came nearest."""
    found = search.candidates
    fates = collections.Counter(record.FATES[int(x)] for x in found.status)
    yield "Starts: " + ", ".join(f"{count} {fate}" for fate, count in fates.most_common()) + "."
    if np.isfinite(found.root.residual).any():
        best = search.candidate(record.nearest(found))
        place = search.place(best.root.point)
        yield f"The best iterate has the residual {best.root.residual:.1e}, at {place}."


def _withheld(search: Search, best: Candidate) -> Iterator[str]:
    score, place = best.outputs[-1], search.place(best.root.point)
    if search.status == Status.DEGENERATE and SCORE_ROUNDING * abs(score) > AHEAD * best.root.size:
        yield (
            f"The free energy, {score:.6g}, is so much larger than the terms that vary that "
            "float64 cannot tell which state is lowest. Leave the constant out."
        )
        return
    yield f"There is a stable state at {place}, but a start that failed did better."
    rivals = sorted(search.ended_in(search.status), key=lambda one: np.nan_to_num(one.outputs[-1]))
    yield from _fate(search, rivals[:1])
    yield "To have the stable state all the same, give its values as init=."


def _fate(search: Search, failed: list[Candidate]) -> Iterator[str]:
    """The cause of the failure that these candidates share."""
    status = search.status
    if status == Status.NO_SOLUTION:
        ends = collections.Counter(filter(None, (_escape(search, one) for one in failed)))
        yield from (text for text, _ in ends.most_common(2))
        stopped = [one for one in failed if not _escape(search, one)]
        if stopped and not ends:
            yield from _not_finite(search, _beyond(stopped[0]), "The search ran into a place where")
    elif status == Status.NOT_FINITE and failed:
        yield from _not_finite(search, [failed[0].start], "At the first start,")
    elif status == Status.INACCURATE:
        yield (
            "Even the finest quadrature rules disagree. An integrand has a step or a peak behind "
            "another nonlinear function: give gaussian_mean its center and width."
        )
    elif status == Status.DEGENERATE and failed:
        one = min(failed, key=lambda one: one.root.uncertainty)
        yield (
            f"The free energy is so flat at {search.place(one.root.point)} that rounding may move "
            f"the state by {one.root.uncertainty:.0e}. Step away from the critical point, or write "
            "the formula so that its large terms do not cancel, as with log1p and expm1."
        )
    elif status == Status.NOT_CONVERGED and failed:
        one = min(failed, key=lambda one: np.nan_to_num(one.root.residual, nan=np.inf))
        if one.root.residual < 1e-8 * one.root.size:
            yield (
                "Newton's method came near a root, and then met the rounding of the formula. Take "
                "one_minus_q in place of 1 - q, and jaxrs.log2cosh and jaxrs.log_H."
            )
        else:
            yield (
                "Newton's method did not settle. It needs a free energy with two continuous "
                "derivatives. If a nearby point solves, give its state as init=."
            )
    elif (
        status == Status.UNSTABLE
        and failed
        and failed[0].root.residual > min(failed[0].root.size, 1)
    ):
        # Newton's steps vanish where a slope is infinite too, as that of √x is at 0.
        yield from _not_finite(search, _beyond(failed[0]), "The search ran into a place where")
    elif status == Status.UNSTABLE:
        yield "Every stationary point that was found has a curvature that its roles forbid."


def _escape(search: Search, one: Candidate) -> str | None:
    """Where a candidate left the domain, if it did."""
    chart, model = search.solver.chart, search.solver.landscape.model
    if not np.isfinite(one.root.residual):
        return None
    geometry = jax.tree.map(np.asarray, chart.unfold(one.position, search.params)[1])
    owners = {piece: name for name, whole in model.structures.items() for piece in whole.pieces}
    own_names = chart.unknowns.each(lambda name: name)
    names = [owners.get(name, name) for name in own_names]
    at_a_bound = one.root.pinned | (geometry.gap < NEAR_A_BOUND)
    for k in np.flatnonzero(one.root.pinned & one.root.blocked & ~chart.closed(geometry.side)):
        side = "lower" if geometry.side[k] < 0 else "upper"
        return (
            f"The extremum in {names[k]} rests on its {side} bound, where the slope is not zero. "
            f'If that is a state, declare {names[k]} with include="{side}".'
        )
    k = np.argmax(np.abs(one.position) * (at_a_bound | (np.abs(one.position) > _FAR)))
    name = str(names[k])
    if at_a_bound[k]:
        side = "lower" if geometry.side[k] < 0 else "upper"
        return (
            f"{name} runs to its {side} bound, and no stationary point stops it. That is so past a "
            "capacity. If the limit there is a state, declare it as a BoundaryState."
        )
    if abs(one.position[k]) > _FAR:
        partners = chart.pairing.partners(str(own_names[k])) if chart.paired[k] else []
        partners = [*dict.fromkeys(owners.get(x, x) for x in partners)]
        return (
            f"{name} runs to {'+' if one.position[k] > 0 else '−'}∞"
            + f", and takes {', '.join(partners)} to a limit" * bool(partners)
            + f": {model.potential} has no extremum that way, as past a capacity."
        )
    return None


def _beyond(one: Candidate) -> list[np.ndarray]:
    """Positions just past the end of a walk, along its way and along each axis."""
    ways = [one.position - one.start, *np.eye(len(one.start))[:8], *-np.eye(len(one.start))[:8]]
    return [one.position + distance * way for distance in _ONWARD for way in ways]


def _not_finite(search: Search, positions: list[np.ndarray], lead: str) -> Iterator[str]:
    """The operation that spoils the free energy, or else its slopes, at the first such position."""
    chart, params = search.solver.chart, search.params
    function = chart.landscape.sampled(_NODES)
    points = [*map(jax.jit(lambda x: chart.point_at(x, params, jnp.asarray(1))), positions)]
    for what, formula in (("is", function), ("has slopes that are", jax.grad(function))):
        compiled = jax.jit(formula)
        for point in points:
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(compiled(point, params))):
                place = search.place(np.asarray(chart.points.pack(point)))
                yield f"{lead} the free energy {what} not finite. At {place},"
                yield f"{blame(formula, point, params)}"
                yield (
                    "Tighten the bounds so that this cannot happen or, for an overflow, work with "
                    "logarithms: jaxrs.log2cosh, jaxrs.log_H and jnp.logaddexp."
                )
                return
    for point in points:
        if not chart.landscape.is_valid(point, params):
            place = search.place(np.asarray(chart.points.pack(point)))
            yield f"{lead} the model says that its formula is not valid: {place}."
            return
