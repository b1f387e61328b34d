"""Chunks solved by the workers of a dask.distributed cluster."""

import dataclasses
import functools
import itertools
import pathlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

import jaxrs
from jaxrs._problem import arguments
from jaxrs._sweep.chunks import Chunks
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.report import Report
from jaxrs._sweep.work import Work

_FEWEST_TASKS = 64  # Kept waiting, so that workers which join later find something to do.
_preparing = threading.Lock()


def solved(
    work: Work, grid: Grid, chunks: Chunks, todo: Sequence[int], path: pathlib.Path | None
) -> Iterator[tuple[int, Any]]:
    """Each chunk as it is finished, with its values unless its worker has written them to `path`.

    Dask runs a chunk again if its worker dies. Writing one twice does no harm.
    """
    import cloudpickle
    from distributed import as_completed

    client = work.options.client
    if client.status != "running":
        raise RuntimeError(f"the Dask client is {client.status}: connect a new one")
    threads = work.options.threads or 1  # Each of a worker's threads has a chunk of its own.
    options = dataclasses.replace(work.options, client=None, optimizer=None, threads=threads)
    try:
        recipe = cloudpickle.dumps((work.unposed, options, grid.count))
    except Exception as error:
        raise TypeError(
            f"{work.unposed.name} cannot be sent to the workers, because of something that its "
            f"formulas read: {error}"
        ) from error
    waiting, finished = iter(todo), as_completed(loop=client.loop)
    running: dict[Any, int] = {}

    def submit() -> None:
        room = max(_FEWEST_TASKS, 3 * sum(client.nthreads().values())) - len(running)
        for index in itertools.islice(waiting, max(room, 0)):
            task = functools.partial(_solve, recipe, grid.part(chunks.region(index)))
            future = client.submit(task, jaxrs.__version__, path, index, pure=False)
            running[future] = index
            finished.add(future)

    try:
        submit()
        for future in finished:
            values, report = future.result()
            work.report.add(report)
            yield running.pop(future), values
            submit()
    finally:
        for future in running:
            future.release()


def _solve(
    recipe: bytes, part: Grid, version: str, path: pathlib.Path | None, index: int
) -> tuple[dict[str, np.ndarray] | None, Report]:
    """Runs on a worker, which does not inherit the client's precision."""
    if version != jaxrs.__version__:
        raise RuntimeError(f"a worker has jaxrs {jaxrs.__version__}, and the client has {version}")
    if path and not (path / "zarr.json").exists():
        raise FileNotFoundError(
            f"a worker cannot see {path}: put the store on a shared file system"
        )
    with _preparing:
        jax.config.update("jax_enable_x64", True)
        model, options, count = _unpacked(recipe)
        arguments.check_model(model)
        work = Work(model, part, options, count, bool(part.inits))
    values = work.solve(part)
    if path is None:
        return values, work.report
    from jaxrs._sweep.store import Store

    Store(path, [*values]).write(index, values)
    return None, work.report


@functools.lru_cache(maxsize=8)
def _unpacked(recipe: bytes) -> Any:
    """The same model for every chunk, so that it is compiled once."""
    import cloudpickle

    return cloudpickle.loads(recipe)
