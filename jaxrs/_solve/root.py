"""What a Newton step reports of the root that it is heading for."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxrs._solve.chart import Chart


class Root(NamedTuple):
    """The root that a linearisation predicts. Vectors run over the unknowns, unless noted."""

    point: Array  # Over `Chart.points`.
    scale: Array  # Over `Chart.variables`: the change of each in a step of length 1.
    inward: Array  # Over `Chart.variables`: a shift off the bounds to where derivatives are sound.
    held: Array  # −1 or +1 for an unknown that is held near its lower or upper bound, else 0.
    to_wall: Array  # The shift of such an unknown to one standard place, since any nearby will do.
    touching: Array  # It lies on that bound.
    pinned: Array  # It would cross it.
    flat: Array
    rounding: Array  # The rounding error of the coordinate, at the worst.
    unresolved: Array  # The rounding of m leaves it uncertain. Empty unless `Chart.steps`.
    stable: Array
    blocked: Array  # A bound, or the rounding beside one, stops it short of a stationary point.
    uncertainty: Array  # The largest rounding error of a value, over its scale.
    residual: Array  # The largest of an equation that no bound overrules.
    distance: Array  # The length of the step to it.
    size: Array  # Of the terms of the free energy, which sets its rounding.
    length: Array  # A change of the coordinate that counts as large: 1, unless its scale is small.
    hessian: Array  # In the values, over `size`. It is empty unless `Chart.metric`.


def blank_root(chart: Chart) -> Root:
    """That of a candidate which has taken no step."""
    numbers, flags = np.zeros(chart.unknowns.size), np.zeros(chart.unknowns.size, bool)
    fields: dict[str, Any] = {
        "point": np.zeros(chart.points.size),
        **dict.fromkeys(["scale", "inward"], np.zeros(chart.variables.size)),
        **dict.fromkeys(["held", "to_wall", "rounding"], numbers),
        **dict.fromkeys(["touching", "pinned", "flat"], flags),
        **dict.fromkeys(["stable", "blocked"], np.asarray(False)),
        **dict.fromkeys(["uncertainty", "distance", "size"], np.zeros(())),
        "unresolved": flags if chart.steps else flags[:0],
        "residual": np.asarray(np.nan),
        "length": numbers + 1,
        "hessian": np.zeros(chart.metric**2),
    }
    return Root(**fields)
