"""Parisi's function q(x)."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrs.plot._axes import as_text, equation, fixed_values, new_axes

_MOST_CURVES = 24


def overlaps(
    result: xr.Dataset | Mapping[str, Any], /, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw q(x) for a state, or for each point of a small sweep. At T = 0 it is drawn against βx.

    Args:
        result: From `solve` or `sweep`, for a model with one step of breaking, several or "full".
            A flagged point has no curve, and the legend says so.
        ax: Axes to draw on, perhaps beside other curves. The default is a new figure.
        **style: For matplotlib's `plot`, such as `color`, or a `label` for the legend.
    """
    if not isinstance(result, Mapping) or not ("q_of_x" in result or "q0" in result):
        raise TypeError(
            "plot.overlaps draws q(x) for a state or a sweep: solve a model with an ansatz such as "
            "'1rsb' or 'full'"
        )
    along = r"$\beta x$" if "beta_x" in result or "beta_m" in result else "$x$"
    points = result["ok"] if isinstance(result, xr.Dataset) else xr.DataArray(True)
    if points.size > _MOST_CURVES:
        raise ValueError(
            f"{points.size} curves are too many: choose up to {_MOST_CURVES} with .isel"
        )
    ax = new_axes(1)[0] if ax is None else ax
    style |= {"label": as_text(str(style["label"]))} if style.get("label") else {}
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, points.size))
    for colour, place in zip(colours, np.ndindex(points.shape), strict=True):
        where = dict(zip(points.dims, place, strict=True))
        point: Any = result.isel(where) if isinstance(result, xr.Dataset) else result
        label = ", ".join(equation(point[name]) for name, x in points.coords.items() if x.ndim)
        own = {"color": colour, "label": label + " (flagged)" * (not point["ok"])} if label else {}
        ax.plot(*_corners(point), **own | style)
    ax.set(xlabel=along, ylabel="$q(x)$", xlim=(0, None))
    ax.set_title(fixed_values(points), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small", loc="lower right", ncols=2)
    return ax


def _corners(point: Mapping[Any, Any]) -> tuple[Any, Any]:
    """x and q. One step has only its two overlaps and its m, which is NaN if it has collapsed."""
    if "q_of_x" in point:
        return point["beta_x" if "beta_x" in point else "x"], point["q_of_x"]
    is_cold = "beta_m" in point
    if not (is_cold or "m" in point):
        raise TypeError("a state with a fixed m does not hold it: draw a sweep, which does")
    m, low = float(point["beta_m" if is_cold else "m"]), float(point["q0"])
    high = float(point["q1" if "q1" in point else "q_max"])
    m = 1.0 if low == high else m
    return [0, m, m, 2 * m if is_cold else 1], [low, low, high, high]
