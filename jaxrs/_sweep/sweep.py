"""`sweep`: a model solved at every point of a grid."""

import functools
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrs._numerics import compiler
from jaxrs._problem import arguments
from jaxrs._problem.datasets import dataset, labelled_outputs, verdicts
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


def sweep(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    init: Mapping[Any, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> xr.Dataset:
    """The equilibrium state at every point of a grid.

    Each point is solved on its own, as by `solve`, so no answer depends on the grid.

    Args:
        model: What to solve.
        params: Parameters as a mapping, instead of or besides the keywords.
        init: As for `solve`. Values may be DataArrays over the grid's dimensions, so an earlier
            sweep will do.
        options: Settings of the search and of the batches.
        **parameters: A list or an array for a scalar parameter is an axis of the grid. A DataArray
            brings its own dimensions, and those that share one are paired along it. The last
            dimensions of a vector or matrix parameter hold one value. An element of a vector may
            be an axis, as in `[1.0, np.linspace(0, 1)]`.

    Returns:
        Every output, `ok` and `status`, with the parameters as coordinates. The outputs are NaN
        where `ok` is false.

    Raises:
        TypeError: A parameter is missing or unknown.
        ValueError: An axis is empty, or a value has the wrong shape or lies outside its domain.
        MemoryError: The result would not fit in memory.
    """
    model = arguments.posed(model, params, parameters)
    given = arguments.gather(model, params, parameters)
    options = arguments.checked_options(model, options, init)
    grid = Grid(model, given)
    grid.check_fits(len(options.outputs or model.outputs))
    solver = solver_for(model, {name: field.shape for name, field in grid.fields.items()}, options)
    layout = solver.landscape.layout(solver.outputs)
    grid.check_fits(layout.size)
    starts = None if init is None else grid.starts(model, solver.landscape.shapes, init)

    kernel = _kernel(
        solver, options.state, batch_axes(grid.fields), batch_axes(starts) if starts else None
    )
    size = options.batch_size or device.batch_size(solver.landscape)
    values = np.empty((layout.size, grid.count))
    status = np.full(grid.count, Status.NOT_COMPUTED, np.int8)

    seconds: dict[int, float] = {}

    def run(points: np.ndarray, effort: int, size: int) -> None:
        padded = points if len(points) == size else np.resize(points, size)
        inputs = grid.gather(grid.fields, padded), starts and grid.gather(starts, padded)
        codes, outputs = (np.asarray(x)[: len(points)] for x in kernel(*inputs, np.int64(effort)))
        status[points], values[:, points] = codes, outputs.T

    def solve_batch(points: np.ndarray, effort: int) -> np.ndarray:
        begun = time.perf_counter()
        slow = any(_EFFORTS[0] < lower < effort and seconds[lower] > _SLOW for lower in [*seconds])
        if slow and len(points) < size / 4:
            for point in np.split(points, len(points)):
                run(point, effort, 1)
        else:
            run(points, effort, size)
        seconds[effort] = max(seconds.get(effort, 0), time.perf_counter() - begun)
        return points[status[points] == Status.NOT_COMPUTED]

    threads = options.threads or device.thread_count()
    run_batches(solve_batch, grid.count, size, _EFFORTS, threads, options.progress)
    outputs = layout.unpack(values.T.reshape(*grid.shape, layout.size))
    dims = tuple(grid.sizes)
    variables = labelled_outputs(dims, outputs) | verdicts(dims, status.reshape(grid.shape))
    return dataset(model, variables, grid.coords)


@functools.lru_cache(maxsize=64)
def _kernel(solver: Solver, place: int, axes: Axes, init_axes: Axes | None) -> Callable[..., Any]:
    """The compiled code for one batch."""
    one = functools.partial(solver.values, place=place)
    batch = jax.vmap(one, in_axes=(dict(axes), init_axes and dict(init_axes), None))
    return jax.jit(batch, compiler_options=compiler.settings("batch"))
