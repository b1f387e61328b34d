"""The result of `optimize`."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxrs._optimize.minimise import Outcome
from jaxrs._problem.datasets import dataset, labelled_outputs, verdicts
from jaxrs._problem.definition import Definition
from jaxrs._problem.state import State, table
from jaxrs._problem.status import Status, tally
from jaxrs._sweep.grid import Grid

OWN_NAMES = ("objective", "step")
"""Of the Datasets' variables and dimensions."""


class Optimum:
    """The best parameters at one point or, as DataArrays, at every point of a grid.

    Where no optimum was found, `params`, `value` and the state's outputs are NaN.

    Attributes:
        params: The tuned parameters. One at its bound is exactly there, and one at infinity is inf.
        value: The objective there, or its limit.
        state: The `State` there. For a grid, a Dataset like that of `sweep`.
        status: `OK` for a strict minimum inside the domain. `AT_BOUND`, `AT_INFINITY`, `AT_JUMP`,
            `NOT_UNIQUE` and `BLOCKED` say what else was found. Any other says why nothing was.
        ok: Whether the status is `OK`.
        history: A Dataset of `objective` and of the tuned parameters along `step`, from the start.
            It ends in NaN at points that took fewer steps than others.
    """

    params: dict[str, Any]
    value: Any
    state: Any
    status: Any
    ok: Any
    history: xr.Dataset

    def __init__(
        self, model: Definition, grid: Grid, outputs: Mapping[str, np.ndarray], outcome: Outcome
    ) -> None:
        dims = tuple(grid.sizes)

        def shaped(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
            return {name: x.reshape(grid.shape + x.shape[1:]) for name, x in arrays.items()}

        def labelled(arrays: Mapping[str, np.ndarray], status: np.ndarray) -> xr.Dataset:
            flags = verdicts(dims, status.reshape(grid.shape))
            return dataset(model, labelled_outputs(dims, shaped(arrays)) | flags, grid.coords)

        best = {**outcome.params, "objective": outcome.value, **outputs}
        self._whole = labelled(best, outcome.status)
        past = shaped({"objective": outcome.past_values, **outcome.past_params})
        self.history = dataset(model, labelled_outputs((*dims, "step"), past), grid.coords)
        if dims:
            self.params = {name: self._whole[name] for name in outcome.params}
            self.value, self.status, self.ok = (
                self._whole[x] for x in ("objective", "status", "ok")
            )
            self.state = labelled(outputs, outcome.state_status)
        else:
            self.params = {name: x[0] for name, x in outcome.params.items()}
            self.value, self.status = outcome.value[0], Status(outcome.status[0])
            self.ok = self.status == Status.OK
            alone = {name: jnp.asarray(x[0]) for name, x in outputs.items()}
            self.state = State(alone, jnp.asarray(outcome.state_status[0]))

    def to_xarray(self) -> xr.Dataset:
        """The tuned parameters, `objective` and the outputs, with `ok` and `status`."""
        return self._whole.copy()

    def __repr__(self) -> str:
        if isinstance(self.status, Status):
            heading = [f"Optimum ({self.status.name}: {self.status.message})"]
        else:
            heading = [f"Optimum over {dict(self.status.sizes)}", *tally(self.status.values)]
        rows = {**self.params, "objective": self.value}
        return "\n".join([*heading, *table(rows)])
