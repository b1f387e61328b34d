"""What all figures share: their panels, scales and labels."""

import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cbook import is_math_text
from matplotlib.mathtext import MathTextParser

from jaxrs._problem.formulas import suggest

Names = str | Sequence[str]

# Of the mean steps in the logarithm, in the two halves. Even values give 2.8 or more.
_UNEVEN = 1.6


def new_axes(count: int) -> list[Axes]:
    """The panels of a new figure."""
    import matplotlib.pyplot as plt  # Loading it chooses a backend, which a caller may not want.

    columns = count if count <= 3 else math.ceil(count / 2)
    rows = math.ceil(count / columns)
    size = (5.2, 3.7) if count == 1 else (3.0 * columns + 0.8, 2.7 * rows + 0.4)
    figure = plt.figure(figsize=size, layout="constrained")
    first = figure.add_subplot(rows, columns, 1)
    shared = {"sharex": first, "sharey": first}
    return [first, *(figure.add_subplot(rows, columns, k + 1, **shared) for k in range(1, count))]


def scale_of(axis: xr.DataArray) -> str:
    """Logarithmic for values that were spaced so over at least a decade, in either direction.

    They may have been rounded, as 1, 2, 5, 10 and a number of examples are.
    """
    if axis.dtype.kind not in "fiu":
        return "linear"
    values = np.unique(axis.values)
    if len(values) < 3 or not 0 < 10 * values[0] <= values[-1] < np.inf:
        return "linear"
    steps = np.diff(np.log(values))
    halves = steps[: len(steps) // 2].mean(), steps[len(steps) // 2 :].mean()
    allowed = _UNEVEN if len(values) > 4 else 1.01  # So few values may seem geometric by chance.
    return "log" if max(halves) < allowed * min(halves) else "linear"


def logarithmic(log: Names, shown: Mapping[Hashable, Any]) -> set[Hashable]:
    """The names that a caller wants on a logarithmic scale, among the values that are `shown`."""
    names = [log] if isinstance(log, str) else list(log)
    for name in names:
        if name not in shown:
            raise ValueError(
                f"log names {name!r}, which has no axis: {suggest(name, [*map(str, shown)])}"
            )
        if not (np.asarray(shown[name]) > 0).any():
            raise ValueError(f"{name} has no positive value, so its scale cannot be logarithmic")
    return {*names}


def set_logarithmic(ax: Axes, log: Collection[Hashable], x: Hashable, y: Hashable) -> None:
    """Make those of two axes logarithmic that are named. What is not positive is left out."""
    for name, set_scale, limits, set_limits, least in (
        (x, ax.set_xscale, ax.get_xlim(), ax.set_xlim, ax.dataLim.minposx),
        (y, ax.set_yscale, ax.get_ylim(), ax.set_ylim, ax.dataLim.minposy),
    ):
        if name in log:
            if limits[0] <= 0:
                set_limits(least, limits[1], auto=None)
            set_scale("log", nonpositive="mask")


def label_of(values: xr.DataArray) -> str:
    """The symbol, or else the name."""
    return as_text(str(values.attrs.get("long_name", values.name)))


def as_text(label: str) -> str:
    """A user's label, such that matplotlib draws it.

    Mathematics that it cannot typeset is shown as it was typed. A legend would leave out a label
    that begins with an underscore, so that gets a space of no width before it.
    """
    try:
        if is_math_text(label):
            MathTextParser("path").parse(label)
    except ValueError:
        label = re.sub(r"(?<!\\)\$", r"\\$", label)
    return "\N{ZERO WIDTH SPACE}" * label.startswith("_") + label


def equation(value: xr.DataArray) -> str:
    """symbol = value"""
    shown = format(value.item(), ".6g" if value.dtype.kind == "f" else "")
    return f"{label_of(value)} = {as_text(shown)}"


def fixed_values(values: xr.DataArray) -> str:
    """The scalar coordinates, for a title."""
    return ",  ".join(equation(value) for value in values.coords.values() if value.ndim == 0)
