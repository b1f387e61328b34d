"""The points of a simulation, on the theory's curves."""

from collections.abc import Hashable
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model
from jaxrs._simulate.statistics import STDERR, USED
from jaxrs._sweep.sweep import sweep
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

_CURVE_POINTS = 200
_MOST_SERIES = 12


def simulation(
    runs: xr.Dataset,
    /,
    output: str,
    *,
    theory: Model | xr.Dataset | None = None,
    ax: Any = None,
    log: Names = (),
) -> Axes:
    """Draw one output of a simulation, with bars of one standard error.

    `time` runs along x if it is a dimension, and otherwise the first parameter with several values,
    at the values really used; failing both, 1/N. Other dimensions give a series each. A flagged
    point is a cross on the x axis.

    Args:
        runs: From `jaxrs.simulate` or `jaxrs.extrapolate`.
        output: The name of a scalar output.
        theory: A model, to be solved over the same range; or a sweep of one.
        ax: The axes to draw on. The default is a new figure.
        log: The names of the output or parameters to show on a logarithmic scale.
    """
    if output + STDERR not in runs:
        names = [str(name) for name in runs.data_vars if f"{name}{STDERR}" in runs]
        raise ValueError(f"the simulation has no output {output!r}: {suggest(output, names)}")
    dims = [dim for dim, count in runs[output].sizes.items() if count > 1]
    if not dims:
        raise ValueError("a plot needs a parameter, a size or a time with several values")
    x, *others = sorted(dims, key=lambda dim: (dim != "time", dim == "size"))
    series = list(np.ndindex(*(runs.sizes[dim] for dim in others)))
    if len(series) > _MOST_SERIES:
        raise ValueError(
            f"{', '.join(map(str, others))} give {len(series)} series, and a plot can show "
            f"{_MOST_SERIES}: choose some with runs.sel(...)"
        )
    runs = runs.assign_coords({d: range(n) for d, n in runs[output].sizes.items() if d not in runs})
    logs = logarithmic(log, {name: runs[name] for name in (x, output)})
    if isinstance(theory, Model):
        theory = _solved(theory, runs, x)
    on = new_axes(1)[0] if ax is None else ax
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(series)))
    drawn: list[xr.DataArray] = []
    for index, colour in zip(series, colours, strict=True):
        part = runs.isel(dict(zip(others, index, strict=True)))
        _points(on, part, output, x, colour, ", ".join(equation(part[dim]) for dim in others))
        if theory is not None:
            curve = _matching(theory, part, output, x)
            if not any(curve.equals(earlier) for earlier in drawn):
                shared = not theory[output].sizes.keys() & others
                line: Any = {"color": "0.3" if shared else colour, "linewidth": 1.2, "zorder": 1}
                line["label"] = None if drawn else "theory"
                on.plot(curve[x], curve, **line) if curve.ndim else on.axhline(curve.item(), **line)
                drawn.append(curve)
    if x == "size":
        on.set(xlabel="$1/N$", xlim=(0, None))
    else:
        on.set(xlabel=label_of(runs[x]), xscale=scale_of(runs[x]))
    set_logarithmic(on, logs, x, output)
    fixed = runs[output].squeeze().drop_vars("method", errors="ignore")
    on.set_ylabel(label_of(runs[output]))
    on.set_title(fixed_values(fixed), fontsize="medium", wrap=True)
    labelled = {name: artist for artist, name in zip(*on.get_legend_handles_labels(), strict=True)}
    if labelled:
        on.legend(labelled.values(), labelled, frameon=False)
    return on


def _points(ax: Axes, part: xr.Dataset, output: str, x: Hashable, colour: Any, label: str) -> None:
    arrays = part.get(f"{x}{USED}", part[x]), part[output], part[output + STDERR], part["ok"]
    along, means, errors, ok = (array.values.ravel() for array in xr.broadcast(*arrays))
    along = 1 / along if x == "size" else along
    marks: Any = {"fmt": "o", "markersize": 4, "capsize": 2, "linewidth": 1}
    ax.errorbar(along, means, errors, color=colour, label=label or "simulation", **marks)
    if not ok.all():
        floor: Any = {"transform": ax.get_xaxis_transform(), "clip_on": False, "label": "flagged"}
        ax.plot(along[~ok], 0 * along[~ok], "x", color=colour, **floor)


def _solved(model: Model, runs: xr.Dataset, x: Hashable) -> xr.Dataset:
    known = [*model.parameters, *(name for name, order in model.order.items() if order.fixable)]
    params = {name: runs[name].reset_coords(drop=True) for name in known if name in runs.coords}
    if x in params and sum(x in value.dims for value in params.values()) == 1:
        ends = np.append(runs[x], runs.get(f"{x}{USED}", runs[x]))
        spaced = np.geomspace if scale_of(runs[x]) == "log" else np.linspace
        params[str(x)] = xr.DataArray(spaced(ends.min(), ends.max(), _CURVE_POINTS), dims=[x])
    return sweep(model, params=params)


def _matching(theory: xr.Dataset, part: xr.Dataset, output: str, x: Hashable) -> xr.DataArray:
    """The theory along x at the other parameters of one series."""
    if not isinstance(theory, xr.Dataset) or output not in theory:
        raise ValueError(f"theory must be a model or a sweep that has the output {output!r}")
    curve = theory[output]
    for name in curve.coords.keys() & part.coords.keys():
        if not (curve[name].ndim or part[name].ndim) and curve[name] != part[name]:
            raise ValueError(f"the theory has {name} = {curve[name].item()}, unlike the simulation")
    for dim in [dim for dim in curve.dims if dim != x]:
        wanted = part[dim].item() if dim in part.coords else np.nan
        found = np.flatnonzero(curve[dim].values == wanted)
        if not len(found):
            raise ValueError(
                f"the theory has no {dim} like the simulation's: sweep the same values"
            )
        curve = curve.isel({dim: found[0]})
    return curve.sortby(x) if x in curve.coords and curve.ndim else curve
