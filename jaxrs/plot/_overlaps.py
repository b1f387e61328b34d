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
        result: From `solve` or `sweep`, for a model with several steps of breaking or "full". A
            flagged point has no curve, and the legend says so.
        ax: Axes to draw on, perhaps beside other curves. The default is a new figure.
        **style: For matplotlib's `plot`, such as `color`, or a `label` for the legend.
    """
    if not isinstance(result, Mapping) or "q_of_x" not in result:
        raise TypeError(
            "plot.overlaps draws the output q_of_x of a state or a sweep: solve a model with an "
            "ansatz such as '2rsb' or 'full'"
        )
    along = "beta_x" if "beta_x" in result else "x"
    if not isinstance(result, xr.Dataset):
        curves = {name: ("corner", np.asarray(result[name])) for name in (along, "q_of_x")}
        result = xr.Dataset(curves | {"ok": ((), np.isfinite(result["q_of_x"]).all())})
    points = result["ok"]
    if points.size > _MOST_CURVES:
        raise ValueError(
            f"{points.size} curves are too many: choose up to {_MOST_CURVES} with .isel"
        )
    ax = new_axes(1)[0] if ax is None else ax
    style |= {"label": as_text(str(style["label"]))} if style.get("label") else {}
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, points.size))
    for colour, place in zip(colours, np.ndindex(points.shape), strict=True):
        point = result.isel(dict(zip(points.dims, place, strict=True)))
        label = ", ".join(equation(point[name]) for name, x in points.coords.items() if x.ndim)
        own = {"color": colour, "label": label + " (flagged)" * (not point["ok"])} if label else {}
        ax.plot(point[along], point["q_of_x"], **own | style)
    ax.set(xlabel="$x$" if along == "x" else r"$\beta x$", ylabel="$q(x)$", xlim=(0, None))
    ax.set_title(fixed_values(points), fontsize="medium")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small", loc="lower right", ncols=2)
    return ax
