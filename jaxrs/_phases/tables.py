"""The outputs of states as labelled arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from jaxrs._phases.request import Request
from jaxrs._problem.datasets import dataset, labelled_outputs, own_dims


def table(
    request: Request,
    dims: Sequence[str],
    packed: np.ndarray,
    coords: Mapping[str, Any],
    variables: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Packed outputs over `dims`, with every parameter as a coordinate. `coords` has the axes."""
    outputs = request.frame.landscape.outputs.unpack(packed)
    found = labelled_outputs(tuple(dims), {name: outputs[name] for name in request.outputs})
    fixed = {x: (own_dims(x, np.ndim(v)), v) for x, v in request.frame.params.items()}
    for name in {*dims, *(variables or {})} & {*found, *fixed} - {*coords}:
        raise ValueError(f"{name!r} names both a part of this result and of the model: rename that")
    return dataset(request.model, found | dict(variables or {}), fixed | dict(coords))
