"""Locate: from many starts at one point to its distinct roots.

The candidates go in waves. In a wave each takes one round, and then those that have met are merged.
`search.py` runs the waves on the host and `traced.py` in one traced loop, so these functions take
NumPy or JAX arrays with any leading axes.
"""

import enum
from typing import Any

from jaxrs._numerics import rules
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import DUPLICATE, PENDING, REPEATED, Candidate, Ladder
from jaxrs._solve.chart import Chart
from jaxrs._solve.tolerances import SAME_WHEN_LOCATED, SAME_WHEN_TRACKED

_FAR_FROM_ITS_START, _TRUSTED = 6.0, rules.level_with(96)


class Aim(enum.Enum):
    """Which states a search is for."""

    GIVEN = enum.auto()  # Those that its first starts lead to.
    BEST = enum.auto()
    EVERY = enum.auto()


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
    position, held, rounding = candidates.position, candidates.root.held, candidates.root.rounding
    rounding = xp.where(flat & candidates.root.flat, xp.inf, rounding)
    apart = xp.abs(position[..., :, None, :] - position[..., None, :, :])
    radius = radius[..., None] * candidates.root.length
    near = apart < (radius + rounding)[..., :, None, :] + rounding[..., None, :, :]
    own = held[..., :, None, :]
    return xp.where(own != 0, own == held[..., None, :, :], near).all(axis=-1)


def _wandered(chart: Chart, ladder: Ladder, candidates: Candidate, level: Any, met: Any) -> Any:
    """A model's own start was meant for a state nearby, whose basin a coarse rule may blur."""
    way = abs(candidates.position - candidates.start) * ~candidates.root.pinned
    coarse = (level < min(_TRUSTED, ladder.last_start)) & bool(chart.landscape.model.starts)
    far = (way > _FAR_FROM_ITS_START).any(axis=-1)
    return met & far & (candidates.rounds == 1) & coarse[..., None]
