"""What all figures share: their panels, scales and labels."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes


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
    """Logarithmic for values that were spaced so, over at least a decade."""
    values = axis.values
    if values.dtype.kind != "f" or len(values) < 3 or values[0] <= 0:
        return "linear"
    ratios = values[1:] / values[:-1]
    return "log" if values[-1] >= 10 * values[0] and np.allclose(ratios, ratios[0]) else "linear"


def label_of(values: xr.DataArray) -> str:
    """The symbol, or else the name."""
    return str(values.attrs.get("long_name", values.name))


def equation(value: xr.DataArray) -> str:
    """symbol = value"""
    return f"{label_of(value)} = {value.item():{'.6g' if value.dtype.kind == 'f' else ''}}"


def fixed_values(values: xr.DataArray) -> str:
    """The scalar coordinates, for a title."""
    return ",  ".join(equation(value) for value in values.coords.values() if value.ndim == 0)
