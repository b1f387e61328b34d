"""The evidence of a search, taken from its candidates."""

from typing import Any

from jax import Array

from jaxrs._numerics import rules
from jaxrs._problem.evidence import COLUMNS, Evidence
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import DUPLICATE, REPEATED, Candidate
from jaxrs._solve.chart import Chart
from jaxrs._solve.ranking import Choice

FATES = {int(code): code.name for code in Status} | {DUPLICATE: "DUPLICATE", REPEATED: "REPEATED"}

EFFORT = COLUMNS[1:]


def effort(chart: Chart, candidates: Candidate) -> Any:
    """The steps, the nodes and the residual of each candidate, along a last axis."""
    xp, tried = candidates.status.__array_namespace__(), candidates.steps > 0
    nodes = rules.nodes(candidates.rule) * tried * (chart.landscape.depth > 0)
    return xp.stack([candidates.steps, nodes, candidates.root.residual], axis=-1)


def nearest(candidates: Candidate) -> Any:
    """Which candidate has the least residual."""
    xp, residual = candidates.status.__array_namespace__(), candidates.root.residual
    return xp.argmin(xp.where(xp.isnan(residual), xp.inf, residual), axis=-1)


def effort_of_choice(chart: Chart, candidates: Candidate, choice: Choice) -> Any:
    """That of the candidate which gave a state or, if it is flagged, had the least residual."""
    xp, efforts = candidates.status.__array_namespace__(), effort(chart, candidates)
    source = choice.source - len(chart.landscape.model.boundary_states)
    index = xp.where(choice.status == Status.OK, source, nearest(candidates))[..., None]
    own = xp.take_along_axis(efforts, xp.maximum(index, 0)[..., None], axis=-2)[..., 0, :]
    return xp.where(index < 0, 0, own)


def table(chart: Chart, candidates: Candidate, choice: Choice) -> Array:
    """The numbers of an `Evidence`."""
    xp, landscape = candidates.status.__array_namespace__(), chart.landscape
    reached = xp.isfinite(candidates.root.residual)[:, None]
    ends = xp.where(reached, candidates.root.point[:, : chart.variables.size], xp.nan)
    potential = landscape.outputs.unpack(candidates.outputs)[landscape.model.potential]
    rows = xp.column_stack([candidates.status, effort(chart, candidates), ends, potential])
    own = choice.status, effort_of_choice(chart, candidates, choice)
    return xp.vstack([xp.hstack([*own, xp.zeros(rows.shape[1] - len(COLUMNS))]), rows])


def evidence(chart: Chart, numbers: Array) -> Evidence:
    """A `table` with its names."""
    names = [*chart.variables.shapes, chart.landscape.model.potential]
    return Evidence(numbers, chart.landscape.layout(names), FATES)
