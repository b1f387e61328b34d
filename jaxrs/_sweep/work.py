"""Solving the points of a grid, or of a part of one, on all the local devices."""

import functools
import itertools
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from jaxrs._numerics import compiler
from jaxrs._problem import arguments
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve.solver import FULL_EFFORT, Solver, solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batches import run_batches
from jaxrs._sweep.grid import Axes, Grid, batch_axes

_EFFORTS = (3, 5, 7, FULL_EFFORT)
"""A batch costs as much as its hardest point, so points that need finer rules are regrouped."""

_SLOW = 1.0
"""Seconds. After a regrouped batch this slow, compiling again for single points costs less than
filling the next batch with copies of the few that are left."""


class Work:
    """A model made ready for a grid of `count` points, of which `like` is the whole or a part.

    Attributes:
        unposed: The model as it was given, before the grid fixed any order parameter.
        layout: Of the outputs.
        size: Of a batch.
    """

    def __init__(self, model: Model, like: Grid, options: Options, count: int) -> None:
        self.unposed, self.options = model, options
        shapes = {name: field.shape for name, field in like.fields.items()}
        self.solver = solver_for(arguments.posed(model, like.fields), shapes, options)
        self.layout = self.solver.landscape.layout(self.solver.outputs)
        self.size = options.batch_size or device.batch_size(self.solver.landscape, count)
        self._devices = itertools.cycle(jax.local_devices())
        self._seconds: dict[int, float] = {}

    def kernel(self, grid: Grid) -> Any:
        """The compiled code for one batch, which takes what `inputs` gives, and an effort."""
        axes = batch_axes(grid.fields), batch_axes(grid.inits) if grid.inits else None
        return _kernel(self.solver, self.options.state, *axes)

    def inputs(self, grid: Grid, points: np.ndarray, size: int) -> tuple[Any, Any]:
        """The parameters and the starting values of some points, repeated to fill a batch."""
        padded = points if len(points) == size else np.resize(points, size)
        return grid.gather(grid.fields, padded), grid.inits and grid.gather(grid.inits, padded)

    def solve(
        self, grid: Grid, advance: Callable[[int], object] = lambda count: None
    ) -> dict[str, np.ndarray]:
        """The outputs, `ok` and `status`. `advance` is told how many points have been finished."""
        values = np.empty((self.layout.size, grid.count))
        status = np.full(grid.count, Status.NOT_COMPUTED, np.int8)
        kernel, several = self.kernel(grid), jax.local_device_count() > 1

        def run(points: np.ndarray, effort: int, size: int) -> None:
            inputs = *self.inputs(grid, points, size), np.int64(effort)
            placed = jax.device_put(inputs, next(self._devices)) if several else inputs
            codes, outputs = (np.asarray(x)[: len(points)] for x in kernel(*placed))
            status[points], values[:, points] = codes, outputs.T

        def solve_batch(points: np.ndarray, effort: int) -> np.ndarray:
            begun, seconds = time.perf_counter(), self._seconds
            slow = any(
                _EFFORTS[0] < lower < effort and seconds[lower] > _SLOW for lower in [*seconds]
            )
            if slow and len(points) < self.size / 4:
                for point in np.split(points, len(points)):
                    run(point, effort, 1)
            else:
                run(points, effort, self.size)
            seconds[effort] = max(seconds.get(effort, 0), time.perf_counter() - begun)
            return points[status[points] == Status.NOT_COMPUTED]

        # An accelerator finishes a batch in one call, and never waits for the host to regroup it.
        efforts = _EFFORTS[-1:] if device.is_accelerator() else _EFFORTS
        threads = self.options.threads or device.thread_count()
        run_batches(
            solve_batch, grid.count, self.size, efforts, threads, advance, bool(self._seconds)
        )
        return self.named(values.T.reshape(*grid.shape, -1), status.reshape(grid.shape))

    def named(self, values: np.ndarray, status: np.ndarray) -> dict[str, np.ndarray]:
        """Packed outputs and their verdicts, by name."""
        return self.layout.unpack(values) | {"ok": status == Status.OK, "status": status}

    def blank(self, shape: tuple[int, ...]) -> Mapping[str, np.ndarray]:
        """Room for the results of a grid."""
        values = np.moveaxis(np.empty((self.layout.size, *shape)), 0, -1)
        return {k: np.asarray(x) for k, x in self.named(values, np.ones(shape, np.int8)).items()}


@functools.lru_cache(maxsize=64)
def _kernel(solver: Solver, place: int, axes: Axes, init_axes: Axes | None) -> Any:
    one = functools.partial(solver.values, place=place)
    batch = jax.vmap(one, in_axes=(dict(axes), init_axes and dict(init_axes), None))
    return jax.jit(batch, compiler_options=compiler.settings("batch"))
