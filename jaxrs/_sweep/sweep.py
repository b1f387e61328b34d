"""`sweep`: a model solved at every point of a grid."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrs._numerics import compiler
from jaxrs._problem import arguments
from jaxrs._problem.datasets import dataset, own_dims
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve.solver import FULL_EFFORT, Solver, solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batches import run_batches
from jaxrs._sweep.grid import Field, Grid, varies

_EFFORTS = (3, 5, 7, FULL_EFFORT)
"""A batch costs as much as its hardest point, so points that need finer rules are regrouped."""

_Axes = tuple[tuple[str, int | None], ...]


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
            dimensions of a vector or matrix parameter hold one value.

    Returns:
        Every output, `ok` and `status`, with the parameters as coordinates. The outputs are NaN
        where `ok` is false.

    Raises:
        TypeError: A parameter is missing or unknown.
        ValueError: An axis is empty, or a value has the wrong shape or lies outside its domain.
        MemoryError: The result would not fit in memory.
    """
    given = arguments.gather(model, params, parameters)
    options = arguments.checked_options(model, options, init)
    grid = Grid(model, given)
    _check_fits(grid, len(options.outputs or model.outputs))
    solver = solver_for(model, {name: field.shape for name, field in grid.fields.items()}, options)
    layout = solver.landscape.layout(solver.outputs)
    _check_fits(grid, layout.size)
    starts = None if init is None else _starts(model, solver, grid, init)

    kernel = _kernel(solver, options.state, _axes(grid.fields), _axes(starts) if starts else None)
    size = options.batch_size or device.batch_size(solver.landscape.depth)
    values = np.empty((layout.size, grid.count))
    status = np.full(grid.count, Status.NOT_COMPUTED, np.int8)

    def solve_batch(points: np.ndarray, effort: int) -> np.ndarray:
        padded = points if len(points) == size else np.resize(points, size)
        inputs = grid.gather(grid.fields, padded), starts and grid.gather(starts, padded)
        codes, outputs = (np.asarray(x)[: len(points)] for x in kernel(*inputs, np.int64(effort)))
        status[points], values[:, points] = codes, outputs.T
        return points[codes == Status.NOT_COMPUTED]

    threads = options.threads or device.thread_count()
    run_batches(solve_batch, grid.count, size, _EFFORTS, threads, options.progress)
    outputs = layout.unpack(values.T.reshape(*grid.shape, layout.size))
    return _dataset(model, grid, outputs, status.reshape(grid.shape))


def _check_fits(grid: Grid, numbers: int) -> None:
    needed, free = grid.count * (8 * numbers + 2), device.free_memory()
    if needed > free:
        raise MemoryError(
            f"a grid of {' × '.join(map(str, grid.shape))} = {grid.count:.3g} points needs "
            f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free: sweep it in parts, or ask "
            "for fewer outputs"
        )


def _starts(model: Model, solver: Solver, grid: Grid, init: Mapping[Any, Any]) -> dict[str, Field]:
    fields = {}
    for name, value in arguments.starting_values(model, init).items():
        fields[name] = field = grid.field(name, value)
        arguments.check_start(model, name, field.values, field.shape, solver.landscape.shapes[name])
    return fields


def _axes(fields: Mapping[str, Field]) -> _Axes:
    return tuple(sorted((name, 0 if varies(field) else None) for name, field in fields.items()))


@functools.lru_cache(maxsize=64)
def _kernel(solver: Solver, place: int, axes: _Axes, init_axes: _Axes | None) -> Callable[..., Any]:
    """The compiled code for one batch."""
    one = functools.partial(solver.values, place=place)
    batch = jax.vmap(one, in_axes=(dict(axes), init_axes and dict(init_axes), None))
    return jax.jit(batch, compiler_options=compiler.settings("batch"))


def _dataset(
    model: Model, grid: Grid, outputs: Mapping[str, np.ndarray], status: np.ndarray
) -> xr.Dataset:
    dims = tuple(grid.sizes)
    variables: dict[str, Any] = {
        name: ((*dims, *own_dims(name, values.ndim - len(dims))), values)
        for name, values in outputs.items()
    }
    flags = {
        "flag_values": np.array(list(Status), np.int8),
        "flag_meanings": " ".join(code.name.lower() for code in Status),
    }
    variables |= {"ok": (dims, status == Status.OK), "status": (dims, status, flags)}
    return dataset(model, variables, grid.coords)
