"""`sweep`: a model solved at every point of a grid."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._problem import arguments
from jaxrs._problem.datasets import dataset, labelled_outputs, verdicts
from jaxrs._problem.definition import Definition
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._sweep import cluster, device, manifest
from jaxrs._sweep.batches import progress_bar
from jaxrs._sweep.chunks import Chunks, chunks_of, usual_points
from jaxrs._sweep.grid import Grid, paired
from jaxrs._sweep.work import Work

if TYPE_CHECKING:
    from jaxrs._sweep.folder import Folder
    from jaxrs._sweep.store import Store

_MOST_AT_ONCE = 2**21  # Points, so that the work on them takes little memory beside the result.
_OR_STORE = "sweep it to a store="


def sweep(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | pd.DataFrame | None = None,
    init: Mapping[Any, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> xr.Dataset:
    """The equilibrium state at every point of a grid.

    It searches some points as `solve` does, follows every state that it finds to the others, and
    audits itself with further searches. So each answer is that of `solve`, or a better state, with
    one exception: a state can be missed if the whole region where it exists is narrower, along some
    axis, than both 8 steps and a sixteenth of that axis. `Options(starts=...)` gives every point a
    full search.

    Args:
        model: What to solve.
        params: Parameters as a mapping, instead of or besides the keywords. The columns of a
            DataFrame are paired: each row is a point.
        init: As for `solve`. Values may be DataArrays over the grid's dimensions, so an earlier
            sweep will do.
        store: A folder or an fsspec address to write the result to, chunk by chunk, as a Zarr
            store. The same call then computes only what is missing there, and so does one whose
            axes have more values. The result is read from the store as it is used.
        options: Settings of the search and of the batches, and a Dask `client` to run them on.
        **parameters: A list or an array for a scalar parameter is an axis of the grid. A DataArray
            brings its own dimensions, and those that share one are paired along it. The last
            dimensions of a vector or matrix parameter hold one value. An element of a vector may
            be an axis, as in `[1.0, np.linspace(0, 1)]`.

    Returns:
        Every output, `ok` and `status`, with the parameters as coordinates. The outputs are NaN
        where `ok` is false.

    Raises:
        TypeError: A parameter is missing or unknown.
        ValueError: An axis is empty, or a value has the wrong shape or lies outside its domain;
            or `store` holds something else, which is left untouched.
        RuntimeError: Another run is writing to the store.
        OSError: The store would not fit on its disk.
        MemoryError: The result would not fit in memory.

    Warns:
        RuntimeWarning: An audit found a state that had been missed, and mended the result.
    """
    params = paired(params)
    posed = arguments.posed(model, params, parameters)
    given = arguments.gather(posed, params, parameters)
    options = arguments.checked_options(posed, options, init)
    folder, are_chosen = None if store is None else _folder(store), bool(options.outputs)
    grid = Grid(posed, given)
    if folder:
        options = _as_stored(options, posed, folder)
    else:
        grid.check_fits(len(options.outputs or posed.outputs), _OR_STORE)
    work = Work(model, grid, options, grid.count, init is not None)
    if init is not None:
        grid.inits = grid.starts(posed, work.solver.landscape.shapes, init)
    if folder:
        result = _stored(work, grid, folder, are_chosen)
    else:
        grid.check_fits(work.layout.size, _OR_STORE)
        result = _labelled(work, grid, _in_memory(work, grid), grid.coords)
    if work.report.mended:
        warnings.warn(
            f"an audit of this sweep found a state that had been missed, and mended "
            f"{work.report.mended:,} points. Other small islands of states may remain: "
            "Options(starts=...) gives every point a full search",
            RuntimeWarning,
            stacklevel=2,
        )
    return result.assign_attrs(evidence=str(work.report)) if options.evidence else result


def _chunks(work: Work, grid: Grid) -> Chunks:
    at_once = work.size * (device.thread_count() if device.is_accelerator() else 1)
    following = work.options.client is None and work.follows
    usual = usual_points(grid.count, at_once, work.layout.size + 4, following)
    return chunks_of(grid.shape, work.options.chunk_size or usual)


def _labelled(
    work: Work, grid: Grid, values: Mapping[str, np.ndarray], coords: Mapping[Any, Any]
) -> xr.Dataset:
    dims, outputs = tuple(grid.sizes), {name: values[name] for name in work.layout.shapes}
    variables = labelled_outputs(dims, outputs) | verdicts(dims, values["status"])
    return dataset(work.solver.landscape.model, variables, coords)


def _in_memory(work: Work, grid: Grid) -> Mapping[str, np.ndarray]:
    with progress_bar(grid.count, work.options.progress) as bar:
        local = work.options.client is None
        if local and grid.count <= _MOST_AT_ONCE:
            return work.solve(grid, bar.update)
        chunks = chunks_of(grid.shape, _MOST_AT_ONCE) if local else _chunks(work, grid)
        values, todo = work.blank(grid.shape), range(chunks.total)
        parts = ((k, work.solve(grid.part(chunks.region(k)), bar.update)) for k in todo)
        for index, part in parts if local else cluster.solved(work, grid, chunks, todo, None):
            for name, array in values.items():
                array[chunks.region(index)] = part[name]
            bar.update(0 if local else chunks.points(index))
        return values


def _folder(store: object) -> "Folder":
    from jaxrs._sweep.folder import Folder  # Zarr takes long to load, and most sweeps need none.

    if not isinstance(store, str | os.PathLike) or not os.fspath(store):
        raise TypeError(f"store must be the path of a folder, such as 'scan.zarr', not {store!r}")
    return Folder(store)


def _as_stored(options: Options, model: Definition, folder: "Folder") -> Options:
    """A store that was made before the model had some of its outputs goes on without them."""
    from jaxrs._sweep import store

    kept = manifest.unchosen_outputs(store.attributes(folder))
    if options.outputs or not kept or kept >= {*model.outputs}:
        return options
    return dataclasses.replace(options, outputs=[x for x in model.outputs if x in kept] or None)


def _growth(work: Work, grid: Grid, folder: "Folder", wanted: Mapping[str, str]) -> Any:
    """Where a store's points lie in a larger grid, if it is to grow. It raises if the store holds
    any other sweep, and touches nothing."""
    from jaxrs._sweep import growth, store

    about, places = store.attributes(folder), None
    if not about.keys() >= {*manifest.PARTS} or not (found := manifest.differences(about, wanted)):
        return None
    with contextlib.suppress(ValueError, KeyError, FileNotFoundError):  # It may be half made.
        places = growth.places_in(grid, old := store.opened(folder))
    if places:
        found = manifest.differences(about, manifest.before_growth(work, grid, about, places))
        for name in {*old.data_vars} - {*work.layout.shapes, "ok", "status"} if not found else ():
            found.append(f"its variable {name} was added by hand, and cannot grow with the grid")
    if found:
        raise ValueError(
            f"{folder} holds another sweep: {'; '.join(found)}. Choose another path, or delete it"
        )
    return places


def _stored(work: Work, grid: Grid, folder: "Folder", are_chosen: bool) -> xr.Dataset:
    from jaxrs._sweep import store

    like = _labelled(work, grid, work.blank((1,) * len(grid.shape)), {})
    labels = dataset(work.solver.landscape.model, {}, grid.coords)
    labels.attrs |= manifest.manifest(work, grid, are_chosen)
    places = _growth(work, grid, folder, labels.attrs)
    with store.claimed(folder, like, labels, _chunks(work, grid), places) as target:
        if target is not None:
            _fill(work, grid, target)
    return store.opened(folder, like.data_vars)


def _fill(work: Work, grid: Grid, target: "Store") -> None:
    """Solve and write the chunks that a store lacks."""
    todo, chunks = target.missing(), target.chunks
    done = grid.count - sum(map(chunks.points, todo))
    with progress_bar(grid.count, work.options.progress, done) as bar:
        if work.options.client is not None:
            for index, _ in cluster.solved(work, grid, chunks, todo, target.folder):
                bar.update(chunks.points(index))
            return
        solve = functools.partial(work.solve, advance=bar.update)
        with ThreadPoolExecutor(1) as writer:  # A chunk is written as the next is solved.
            writing = writer.submit(lambda: None)
            for index in todo:
                values = target.solved(index, grid.part(chunks.region(index)), solve)
                writing.result()
                writing = writer.submit(target.write, index, values)
            writing.result()
