"""The branches of a traced curve."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxrs._problem.formulas import suggest
from jaxrs.plot._axes import (
    Names,
    as_text,
    fixed_values,
    label_of,
    logarithmic,
    new_axes,
    set_logarithmic,
)

_STRETCHES: dict[str, dict[str, Any]] = {
    "equilibrium": {"linestyle": "-"},
    "metastable": {"linestyle": ":"},
    "stable": {"linestyle": "-."},  # Where the equilibrium could not be decided.
    "unstable": {"linestyle": (0, (4, 2)), "linewidth": 0.7, "alpha": 0.55},
}
_MARK: dict[str, Any] = {"markersize": 4, "markerfacecolor": "white", "linestyle": "none"}
_MARKERS = {
    "spinodal": "o",
    "first_order": "|",
    "continuous": "D",
    "capacity": "s",
    "zero_entropy": "v",
    "replicon": "^",
}


def curve(result: Any, /, output: str, *, ax: Any = None, log: Names = (), **style: Any) -> Any:
    """Draw one output of a traced curve.

    The equilibrium is solid, metastable states are dotted and unstable ones are thin and dashed.
    Critical points are marked, and a thin upright line shows a first-order jump.

    Args:
        result: From `jaxrs.trace`, or its Dataset.
        output: The name of a scalar output.
        ax: Axes to draw on, perhaps beside other curves. The default is a new figure.
        log: The names of the output or parameters to show on a logarithmic scale.
        **style: For matplotlib's `plot`, such as `color`, or a `label` for the legend.
    """
    data = result if isinstance(result, xr.Dataset) else result.to_xarray()
    if "stretch" not in data:
        raise TypeError("plot.curve draws the result of trace: use plot.sweep or plot.diagram")
    names = [str(x) for x, v in data.items() if v.dims == ("point",) and v.dtype.kind == "f"]
    if output not in names:
        raise ValueError(f"the curve has no scalar output {output!r}: {suggest(output, names)}")
    parameter = data.attrs["parameter"]
    logs = logarithmic(log, {name: data[name] for name in (parameter, output)})
    ax = new_axes(1)[0] if ax is None else ax
    first = not any(line.get_gid() == "curve" for line in ax.lines)
    style |= {"label": as_text(str(style["label"]))} if style.get("label") else {}
    (key,) = ax.plot([], [], gid="curve", **style)
    style = {name: value for name, value in style.items() if name not in ("label", "c")}
    style["color"] = key.get_color()

    x, y = data[parameter].values, data[output].values
    numbers, kinds = data["stretch"].values, data["stretch_kind"].values
    for number in np.unique(numbers[numbers >= 0]):
        own = numbers == number
        kind = kinds[own][0]
        ax.plot(x[own], y[own], **style | _STRETCHES[kind])
        _explain(ax, kind, _STRETCHES[kind])
    marked = data["critical_kind"].values
    for kind in dict.fromkeys(marked[marked != ""]):
        mark = _MARK | {"marker": _MARKERS[kind]}
        if kind == "first_order":
            own, mark = marked == kind, mark | {"markersize": 9}
            ax.plot(x[own].reshape(-1, 2).T, y[own].reshape(-1, 2).T, color=style["color"], lw=0.7)
        else:
            ax.plot(x[marked == kind], y[marked == kind], color=style["color"], zorder=3, **mark)
        _explain(ax, kind.replace("_", " "), mark)

    title = fixed_values(data[output])
    ax.set(xlabel=label_of(data[parameter]), ylabel=label_of(data[output]))
    ax.set_title(title if first else _shared(title, ax.get_title()), fontsize="medium")
    low, high = data.attrs["range"]
    if first and low > 0 and high >= 100 * low:
        ax.set_xscale("log")
    set_logarithmic(ax, logs, parameter, output)
    entries = sorted(zip(*ax.get_legend_handles_labels(), strict=True), key=_rank)
    if entries:
        ax.legend(*zip(*entries, strict=True), frameon=False, fontsize="small")
    return ax


def _explain(ax: Axes, label: str, style: dict[str, Any]) -> None:
    """Add a key to the legend, once."""
    if not any(line.get_label() == label for line in ax.lines):
        ax.plot([], [], color="0.25", label=label, gid="key", **style)


def _rank(entry: tuple[Any, str]) -> int:
    """The curves' own labels, then the styles of line, then the marks."""
    handle, label = entry
    if getattr(handle, "get_gid", lambda: None)() != "key":
        return -1
    return [*_STRETCHES].index(label) if label in _STRETCHES else len(_STRETCHES)


def _shared(title: str, other: str) -> str:
    return ",  ".join(part for part in title.split(",  ") if part in other.split(",  "))
