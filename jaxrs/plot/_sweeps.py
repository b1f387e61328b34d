"""Curves and maps of a sweep."""

from collections.abc import Hashable
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator

from jaxrs._problem.formulas import suggest
from jaxrs.plot._axes import (
    Names,
    equation,
    fixed_values,
    label_of,
    logarithmic,
    new_axes,
    scale_of,
    set_logarithmic,
)

_MOST_CURVES = 8
_MOST_PANELS = 6
_FLAGGED = "0.85"


def sweep(result: xr.Dataset, /, output: str, *, ax: Any = None, log: Names = ()) -> Any:
    """Draw one output of a sweep. Flagged points are gaps in a curve, and grey in a map.

    Dimensions are taken in order, except that those with at most 8 values come last. The first
    runs along x. The second gives a curve for each value if it has at most 8, and otherwise a
    colour map with contours. The third gives a panel for each value, or for 6 of them spread
    evenly. Use `result.sel(...)` for any other view.

    Args:
        result: From `jaxrs.sweep`.
        output: The name of a scalar output.
        ax: Axes to draw on, one for each panel. The default is a new figure.
        log: The names of the output or parameters to show on a logarithmic scale. A parameter whose
            values were spaced so needs no mention.

    Returns:
        The axes, or an array of them if there are several panels.
    """
    if output not in result.data_vars:
        names = [str(name) for name in result.data_vars]
        raise ValueError(f"the sweep has no output {output!r}: {suggest(output, names)}")
    values = result[output].squeeze()
    dims = _arranged(values)
    values = values.astype(float).sortby([dim for dim in dims if dim in values.coords])
    panels = [values]
    if len(dims) == 3:
        count = values.sizes[dims[2]]
        chosen = np.linspace(0, count - 1, min(count, _MOST_PANELS)).round().astype(int)
        panels = [values.isel({dims[2]: k}) for k in chosen]
    are_curves = len(dims) == 1 or values.sizes[dims[1]] <= _MOST_CURVES
    along = dims[: 1 if are_curves else 2]
    logs = logarithmic(log, {output: values} | {dim: values[dim] for dim in along})
    axes = new_axes(len(panels)) if ax is None else list(np.ravel(ax))
    if len(axes) != len(panels):
        raise ValueError(f"this sweep needs {len(panels)} axes, one for each {dims[-1]} shown")

    if are_curves:
        for panel, on in zip(panels, axes, strict=True):
            _curves(on, panel, *dims[:2])
        if len(dims) > 1:
            axes[0].legend(frameon=False)
    else:
        _maps(axes, panels, dims[0], dims[1], output in logs)
    for panel, on in zip(panels, axes, strict=True):
        set_logarithmic(on, logs, dims[0], output if are_curves else dims[1])
        on.set_title(fixed_values(panel), fontsize="medium")
        if ax is None:
            on.label_outer()
    return axes[0] if len(axes) == 1 else np.array(axes)


def _arranged(values: xr.DataArray) -> list[Hashable]:
    """The dimensions for x, for the curves or y, and for the panels."""
    if not 1 <= values.ndim <= 3:
        raise ValueError(
            f"a plot needs 1 to 3 dimensions with several values, and {values.name} has "
            f"{values.ndim}: {', '.join(map(str, values.dims)) or 'sweep a parameter'}"
        )
    return sorted(values.dims, key=lambda dim: -min(values.sizes[dim], _MOST_CURVES + 1))


def _curves(ax: Axes, values: xr.DataArray, x: Hashable, hue: Hashable | None = None) -> None:
    curves = [values] if hue is None else list(values.transpose(hue, x))
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(curves)))
    for curve, colour in zip(curves, colours, strict=True):
        label = None if hue is None else equation(curve[hue])
        marker = "o" if curve.size < 12 else None
        ax.plot(curve[x], curve, color=colour, label=label, marker=marker, markersize=3)
    ax.set(xlabel=label_of(values[x]), ylabel=label_of(values), xscale=scale_of(values[x]))


def _maps(
    axes: list[Axes], panels: list[xr.DataArray], x: Hashable, y: Hashable, log: bool
) -> None:
    panels = [panel.where(panel > 0) for panel in panels] if log else panels
    finite = np.concatenate([panel.values[np.isfinite(panel.values)] for panel in panels])
    norm = (LogNorm if log else Normalize)(
        *((finite.min(), finite.max()) if finite.size else (0.1, 1))
    )
    colours = mpl.colormaps["viridis"].with_extremes(bad=_FLAGGED)
    for panel, ax in zip(panels, axes, strict=True):
        along, up = panel[x], panel[y]
        mesh = ax.pcolormesh(
            along, up, panel.transpose(y, x), cmap=colours, norm=norm, rasterized=True
        )
        if norm.vmin != norm.vmax:
            levels = (LogLocator(subs=(1, 3)) if log else MaxNLocator(10)).tick_values(
                finite.min(), finite.max()
            )
            lines: Any = {"colors": "white", "linewidths": 0.5, "alpha": 0.7, "linestyles": "solid"}
            # In a phase where m = 0, that contour would otherwise follow the rounding errors.
            shares = norm(panel.transpose(y, x).values).round(8)
            ax.contour(along, up, shares, np.round(norm(np.asarray(levels)), 8), **lines)
        ax.set(xlabel=label_of(along), xscale=scale_of(along), xlim=(along.min(), along.max()))
        ax.set(ylabel=label_of(up), yscale=scale_of(up), ylim=(up.min(), up.max()))
    axes[0].figure.colorbar(mesh, ax=axes, label=label_of(panels[0]), pad=0.02, aspect=25)
    for panel, ax in zip(panels, axes, strict=True):
        if not np.isfinite(panel).all():
            ax.legend(handles=[Patch(color=_FLAGGED, label="no value")], fontsize="small")
            break
