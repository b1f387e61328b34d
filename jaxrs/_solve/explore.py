"""Explore: how long a search goes on, and where its later starts begin.

The first starts know only the bounds. The later ones also leap from the best roots so far, by
distances that the Hessian there sets. That follows a thin domain along its length, reaches the next
well of a rugged one, and does not depend on the units of any variable.

These functions take JAX arrays for one point, or NumPy arrays with a leading axis over many.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from jaxrs._problem.status import Status
from jaxrs._solve import ranking, starts
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import AHEAD

MOST_STARTS = 2000
"""A search that still finds better states after so many cannot vouch for its best."""

BEST = 16
"""A search for the equilibrium goes on only for a new state among this many of the best."""

FIRST_RADIUS = 0.1
"""The first step of a later start is short, so that it stays in the well where it begins."""

_STARTS_A_STATE = 12
_HOMES = 4  # The best roots, from which the leaps are made.
_LEAPS = 0.7, 12.0  # In units of the distance over which f changes by the size of its terms.
_SOFTEST = 1e-4  # An eigenvalue of the Hessian, over its diagonal, counts as at least this.
_SHARES = 0.97 - 0.6 * starts.even_fractions(1, MOST_STARTS, offset=0.5)[:, 0]
_IN_THE_DARK = 500  # The starts of a point at which the free energy has not yet been finite.
_DECADES = (-16.0, 16.0, -40.0, 40.0)  # Coordinates, for a variable whose scale is far from 1.


class Later(NamedTuple):
    """Some later starts. Their `values` and `defaults` are as `starts.position` takes them."""

    values: Any
    defaults: Any
    homes: Any  # The position that each leapt from, or 0.
    units: Any


def generation_size(chart: Chart) -> int:
    """The fewest later starts that are tried together."""
    return 2 * (starts.usual_count(chart) // 2 + 4)


def wanted(chart: Chart, candidates: Candidate, first: int, every: bool) -> Any:
    """How many starts a point deserves, of which the `first` were tried before any was explored.

    That is twice as many as it took to find the last new state, and a dozen for each state. Mirror
    images count as one, unless `every` state is asked for and no symmetry is declared. The states
    of a continuum always do.
    """
    xp, score = candidates.status.__array_namespace__(), candidates.outputs[..., -1]
    is_state = (candidates.status == Status.OK) & ~xp.isnan(score)
    score = xp.where(is_state, score, xp.inf)
    order = xp.argsort(score, axis=-1)
    score, is_state, tried, size, vague = (
        xp.take_along_axis(x, order, axis=-1)
        for x in (
            score,
            is_state,
            xp.maximum(candidates.tried, first),
            ranking.size_of_scores(chart, candidates),
            candidates.root.flat.any(axis=-1),
        )
    )
    with np.errstate(invalid="ignore"):
        rises = xp.diff(score, axis=-1, prepend=-xp.inf) > AHEAD * size
    counts_ties = every and not chart.landscape.has_copies
    level = xp.cumsum(is_state & (rises | (counts_ties & ~vague)), axis=-1) * is_state
    count = level.max(axis=-1)
    if every:
        earlier = (level[..., None, :] == level[..., None]) & (
            tried[..., None, :] < tried[..., None]
        )
        latest = xp.where(is_state & ~earlier.any(axis=-1), tried, 0).max(axis=-1)
    else:
        of_level = level[..., None, :] == np.arange(1, BEST + 1)[:, None]
        found_at = xp.where(of_level, tried[..., None, :], 2 * MOST_STARTS).min(axis=-1)
        latest = xp.where(of_level.any(axis=-1), found_at, 0).max(axis=-1)
        count = xp.minimum(count, BEST)
    deserved = xp.maximum(xp.maximum(2 * latest, _STARTS_A_STATE * count), first + 1)
    in_the_dark = ~xp.isfinite(candidates.root.residual).any(axis=-1)
    deserved = xp.where(in_the_dark, _IN_THE_DARK, deserved)
    # With no Hessian to leap by, more of the same starts would find the same lone state.
    return deserved if chart.metric else xp.where((count == 1) & (latest == first), 0, deserved)


def later_starts(chart: Chart, candidates: Candidate, serial: Any, count: int) -> Later:
    """The next `count` of them, after `serial` earlier ones. Every other one is a leap."""
    xp, root = candidates.status.__array_namespace__(), candidates.root
    rows = (serial + xp.arange(count)) // (2 if chart.metric else 1) % MOST_STARTS
    home, has_home = _homes(candidates, rows)

    def at_home(field: Any) -> Any:
        return xp.take_along_axis(field, home[..., None], axis=-2)

    # If no start has come near a root, a variable's scale may be many decades from 1. So it may if
    # the root is a polynomial's at 0, which shows no scale. Going downhill from afar does no harm.
    always = chart.is_minimised and not chart.landscape.depth
    usual, remote = (xp.asarray(_scattered(chart, far))[rows] for far in (always, True))
    defaults = xp.where(has_home[..., None], usual, remote)
    values, units = xp.full((*home.shape, chart.points.size), xp.nan), at_home(candidates.units)
    if not chart.metric:
        return Later(values, defaults, at_home(candidates.home), units)

    columns = chart.columns(chart.unknowns)
    origins = at_home(root.point)[..., columns]
    hessians = at_home(root.hessian).reshape(*home.shape, chart.metric, chart.metric)
    leaps = _leaps(hessians, xp.asarray(_directions(chart.metric))[rows])
    landed = origins + _within_bounds(chart, origins, leaps, xp.asarray(_SHARES)[rows])
    placing = np.arange(chart.points.size) == columns[:, None]
    leaping = ((xp.arange(count) % 2 == 1) & has_home)[..., None]
    values = xp.where(leaping & placing.any(axis=0), landed[..., placing.argmax(axis=0)], values)
    return Later(values, defaults, xp.where(leaping, at_home(candidates.position), 0), units)


def _homes(candidates: Candidate, rows: Any) -> tuple[Any, Any]:
    """The candidate that each later start belongs to, and whether there is any.

    The best states take turns. With no state, a saddle or the end of a failed walk will do.
    """
    xp, status = candidates.status.__array_namespace__(), candidates.status
    reached = (status >= 0) & (status != Status.NO_SOLUTION) & xp.isfinite(candidates.root.residual)
    score = xp.nan_to_num(candidates.outputs[..., -1], nan=1e300, posinf=1e300)
    merit = xp.where(status == Status.OK, score, xp.where(reached, 1e301, xp.inf))
    turns = rows // 2 % xp.clip((status == Status.OK).sum(axis=-1), 1, _HOMES)[..., None]
    home = xp.take_along_axis(xp.argsort(merit, axis=-1), turns, axis=-1)
    return home, xp.take_along_axis(reached, home, axis=-1)


def _within_bounds(chart: Chart, origins: Any, leaps: Any, shares: Any) -> Any:
    """A leap that would pass a fixed bound keeps its direction, and goes a share of the way."""
    xp = leaps.__array_namespace__()
    with np.errstate(all="ignore"):
        room = xp.where(leaps > 0, chart.box[1] - origins, chart.box[0] - origins) / leaps
        room = xp.where(leaps != 0, room, xp.inf).min(axis=-1)
        return xp.where(room > 1, 1, shares * room)[..., None] * leaps


def _leaps(hessian: Any, directions: Any) -> Any:
    """|H|^(−1/2) z, with the elements of z along the eigenvectors, the softest first."""
    xp = hessian.__array_namespace__()
    with np.errstate(all="ignore"):
        diagonal = xp.sqrt(abs(xp.diagonal(hessian, axis1=-2, axis2=-1)))
        diagonal = xp.where((diagonal > 1e-100) & (diagonal < 1e100), diagonal, 1)
        scaled = hessian / diagonal[..., None] / diagonal[..., None, :]
    scaled = xp.where(abs(scaled) < 1e100, scaled, 0)
    curvatures, axes = xp.linalg.eigh((scaled + scaled.mT) / 2)
    along = directions / xp.sqrt(xp.maximum(abs(curvatures), _SOFTEST))
    return (axes * along[..., None, :]).sum(axis=-1) / diagonal


def _scattered(chart: Chart, far: bool) -> np.ndarray:
    """Coordinates of the order parameters. They are even in the value between two bounds, and reach
    over a few decades otherwise."""
    scattered = _logits(chart.variables.size) * np.where(chart.bounded, 1, 1.5)
    if far and (unscaled := chart.among_variables(chart.unscaled)).any():
        scattered[1 : 2 * len(_DECADES) : 2] = np.outer(_DECADES, unscaled)
    return scattered


@functools.lru_cache(maxsize=16)
def _logits(size: int) -> np.ndarray:
    return np.asarray(logit(starts.even_fractions(size, MOST_STARTS, offset=0.2)))


@functools.cache
def _directions(size: int) -> np.ndarray:
    """Pairs of opposites. Every other pair lies along the softest axis, where a barrier is
    lowest."""
    fractions = starts.even_fractions(size + 1, MOST_STARTS // 2, offset=0.4)
    z = ndtri(fractions[:, 1:])
    z[::2] = np.arange(size) == 0
    lengths = _LEAPS[0] * (_LEAPS[1] / _LEAPS[0]) ** fractions[:, :1]
    z *= lengths / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-300)
    return np.stack([z, -z], axis=1).reshape(MOST_STARTS, size)
