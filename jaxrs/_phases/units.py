"""Putting a model's order parameters in units that suit continuation.

Its steps and tolerances are measured in the chart, which takes a variable with no bounds to be of
order 1, and one with bounds to fill them. A few states show whether that is so.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrs._phases.equations.axis import Axis
from jaxrs._problem.declarations import bounds, is_number
from jaxrs._problem.definition import Definition
from jaxrs._problem.status import Status
from jaxrs._solve.solver import Solver

_SHARES = 0.08, 0.37, 0.66, 0.93  # Of the ranges, at which states are found.
_FAR = 50.0  # Continuation copes with a scale that is within this factor of the chart's.
_TINY = 1e-30


def in_its_units(solver: Solver, params: dict[str, Any], axes: Sequence[Axis]) -> Definition:
    """The solver's model, or the same with a unit for each order parameter that needs one."""
    chart, model = solver.chart, solver.landscape.model
    if not chart.unscaled.any() or solver.is_guided:
        return model
    places = {
        axis.name: np.array([axis.value(np.interp(share, (0, 1), axis.ends)) for share in _SHARES])
        for axis in axes
    }
    machine = solver.machine(lambda at: params | {k: x[at] for k, x in places.items()}, False)
    found = solver.ranked(machine, np.arange(len(_SHARES)), None, 1)[1]
    points, lanes = np.nonzero(found.status == Status.OK)
    ends = np.hstack([found.position[points, lanes], found.root.point[points, lanes]])
    scales = machine.apply(machine.tasks.measuring, points, ends)[:, : chart.unknowns.size]
    # The terms of a polynomial at its root 0 double over any distance at all, which tells nothing.
    gaps = found.root.scale[points, lanes][:, chart.columns(chart.unknowns)]
    least = np.where(found.root.touching[points, lanes], _FAR * gaps, _TINY)
    telling = (scales > least) & (scales < np.inf)

    units, order = {}, dict(model.order)
    for name, columns in chart.unknowns.unpack(np.arange(chart.unknowns.size)).items():
        own = scales[:, columns.ravel()][telling[:, columns.ravel()]]
        if not (own.size and chart.unscaled[columns].any()) or order[name].include:
            continue
        lower, upper = bounds(order[name])
        assumed = np.max(upper - lower) if is_number(lower) and is_number(upper) else 1
        if own.max() < assumed / _FAR or own.min() > assumed * _FAR:
            # Each unit is compiled in, so calls at nearby parameters should share theirs.
            units[name] = unit = 10.0 ** round(float(np.median(np.log10(own))))
            order[name] = dataclasses.replace(
                order[name], lower=_near(lower, unit), upper=_near(upper, unit)
            )
    return model.changed(order=order, units=units) if units else model


def _near(bound: Any, unit: float) -> Any:
    """A bound, unless it is so far away that it stands for none."""
    return None if is_number(bound) and np.all(np.abs(bound) > _FAR * unit) else bound
