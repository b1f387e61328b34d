"""The lines and the shaded phases of a diagram."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from jaxrs.plot._axes import (
    Names,
    as_text,
    fixed_values,
    label_of,
    logarithmic,
    new_axes,
    scale_of,
    set_logarithmic,
)

_LINES: dict[str, dict[str, Any]] = {
    "first_order": {"color": "black", "linewidth": 1.8},
    "continuous": {"color": "#b2182b"},
    "spinodal": {"color": "0.25", "linewidth": 1.0, "linestyle": (0, (4, 2))},
    "capacity": {"color": "#8c510a"},
    "zero_entropy": {"color": "#2166ac"},
    "replicon": {"color": "#762a83"},
    "cusp": {"color": "black", "marker": "o", "markersize": 5, "linestyle": "none"},
}
_PHASES = ("#fff1c9", "#cfe3f5", "#d9f0d3", "#e7d9ee", "#fddbc7", "#ccece6", "#f4d6e4", "#e8e4d0")
_NO_STATE = "white"
_DIFFICULTIES = {
    "easy": "#d3ead9",
    "hard": "#fdd08a",
    "impossible": "#d9d9e8",
    "unknown": _NO_STATE,
}
_LOST: dict[str, Any] = {
    "color": "red",
    "marker": "x",
    "markersize": 8,
    "linestyle": "none",
    "clip_on": False,
}
_LOST_NOTE: dict[str, Any] = {"color": "red", "fontsize": "small", "verticalalignment": "top"}
_SHADE = 0.88  # Darkens a phase that has metastable states.


def diagram(result: Any, /, *, ax: Any = None, log: Names = ()) -> Any:
    """Draw a phase diagram.

    Each phase has a colour, darker where other states are stable too. A line that concerns a
    metastable state is dotted. For a model with an `uninformed` start, the colours say instead
    where inference is easy, hard and impossible. A diagram that lost a line says so, and marks the
    place.

    Args:
        result: From `jaxrs.phase_diagram`, or its Dataset.
        ax: Axes to draw on. The default is a new figure.
        log: The names of the parameters to show on a logarithmic scale.
    """
    data = result if isinstance(result, xr.Dataset) else result.to_xarray()
    if "line" not in data:
        raise TypeError("plot.diagram draws the result of phase_diagram: use plot.sweep or .curve")
    if ax is None:
        (ax,) = new_axes(1)
        ax.figure.set_figwidth(7.0)
    x, y = data[data.attrs["x"]], data[data.attrs["y"]]
    along, up = data[f"{x.name}_grid"], data[f"{y.name}_grid"]

    keys = {}
    numbers = data["line"].values
    for number in np.unique(numbers):
        own = numbers == number
        kind, state = (str(data[name].values[own][0]) for name in ("line_kind", "line_state"))
        dotted = {"linestyle": ":"} if state == "metastable" else {}
        label = kind.replace("_", " ") + (", metastable" if dotted else "")
        (keys[label],) = ax.plot(x[own], y[own], label=label, **_LINES[kind] | dotted)

    if f"lost_{x.name}" in data:
        places = data[f"lost_{x.name}"], data[f"lost_{y.name}"]
        (keys["lost here"],) = ax.plot(*places, label="lost here", **_LOST)
    if lost := data.attrs.get("lost"):
        count = len(lost.splitlines())
        note = f"incomplete: {count} lost {'line' if count == 1 else 'lines'}"
        ax.text(0.02, 0.98, note, transform=ax.transAxes, **_LOST_NOTE)
    image, patches = _by_difficulty(data) if "difficulty" in data else _by_phase(data)
    ax.pcolormesh(along, up, image, rasterized=True, zorder=0)

    ax.set(xlabel=label_of(x), xscale=scale_of(along), xlim=along.values[[0, -1]])
    ax.set(ylabel=label_of(y), yscale=scale_of(up), ylim=up.values[[0, -1]])
    set_logarithmic(ax, logarithmic(log, {x.name: along, y.name: up}), x.name, y.name)
    ax.set_title(fixed_values(data["line"]), fontsize="medium")
    if handles := [*(keys[label] for label in sorted(keys)), *patches]:
        ax.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
        )
    return ax


def _by_phase(data: xr.Dataset) -> tuple[np.ndarray, list[Patch]]:
    """The colour of each cell, and the legend's entries."""
    names = [str(name) for name in data["phase_name"].values]
    colours = np.array(
        [
            to_rgb(_NO_STATE if x == "no state" else _PHASES[k % len(_PHASES)])
            for k, x in enumerate(names)
        ]
    )
    several = data["stable_states"].values > 1
    image = colours[data["phase"].values] * np.where(several, _SHADE, 1)[..., None]
    patches = [
        Patch(fc=c, ec="0.6", label=as_text(name)) for c, name in zip(colours, names, strict=True)
    ]
    patches = patches if len(names) > 1 else []
    if several.any():
        shade = _SHADE * (np.ones(3) if patches else colours[0])
        patches.append(Patch(fc=shade, ec="0.6", label="with a metastable state"))
    return image, patches


def _by_difficulty(data: xr.Dataset) -> tuple[np.ndarray, list[Patch]]:
    """The same for a problem of inference."""
    names, grades = (
        [str(name) for name in data["difficulty_name"].values],
        data["difficulty"].values,
    )
    colours = np.array([to_rgb(_DIFFICULTIES[name]) for name in names])
    return colours[grades], [
        Patch(fc=colours[k], ec="0.6", label=names[k]) for k in np.unique(grades)
    ]
