"""What all labelled results have in common."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

import jaxrs
from jaxrs._problem.definition import Definition
from jaxrs._problem.status import Status

FORMAT_VERSION = 1
"""Of the variables and attributes of the Datasets, which users save."""

_LABELS = {
    "temperature": "$T$",
    "beta_f": r"$\beta f$",
    "f": "$f$",
    "entropy": "$s$",
    "energy": "$e$",
}


def dataset(
    model: Definition, variables: Mapping[Any, Any], coords: Mapping[Any, Any]
) -> xr.Dataset:
    """A Dataset that records its model and its format, with a `long_name` for plots."""
    about = {
        "model": model.name,
        "jaxrs_version": jaxrs.__version__,
        "jaxrs_format": FORMAT_VERSION,
    }
    result = xr.Dataset(variables, coords, about)
    for name, label in {**_LABELS, **model.labels}.items():
        if name in result.variables:
            result[name].attrs = result[name].attrs | {"long_name": label}
    return result


def labelled_outputs(dims: tuple[Hashable, ...], outputs: Mapping[str, Any]) -> dict[str, Any]:
    """The variables for arrays that lie along these dimensions, and then along their own."""
    return {
        name: ((*dims, *own_dims(name, values.ndim - len(dims))), values)
        for name, values in outputs.items()
    }


def verdicts(dims: tuple[Hashable, ...], status: np.ndarray) -> dict[str, Any]:
    """The variables `ok` and `status`."""
    flags = {
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": " ".join(code.name.lower() for code in Status),
    }
    return {"ok": (dims, status == Status.OK), "status": (dims, status.astype(np.int8), flags)}


def check_names(names: Iterable[Hashable], what: str) -> None:
    """Raise unless netCDF and Zarr can hold variables with these names, as a path within a file."""
    for name in map(str, names):
        if "/" in name or "\\" in name or not name.strip(".") or name == "zarr.json":
            raise ValueError(
                f"{what} cannot hold a variable named {name!r}, since it reads that as a path: "
                "rename it, or leave it out of the outputs"
            )


def own_dims(name: str, rank: int) -> tuple[str, ...]:
    """The dimensions of one value of a vector or a matrix."""
    return tuple(f"{name}_dim_{k}" for k in range(rank))
