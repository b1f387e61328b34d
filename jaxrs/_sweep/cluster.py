"""Chunks solved by the workers of a dask.distributed cluster."""

import dataclasses
import functools
import itertools
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

import jaxrs
from jaxrs._problem import arguments
from jaxrs._sweep import device
from jaxrs._sweep.chunks import Chunks
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.report import Report
from jaxrs._sweep.work import Work

if TYPE_CHECKING:
    from jaxrs._sweep.folder import Folder

_FEWEST_TASKS = 64  # Kept waiting, so that workers which join later find something to do.
PATIENCE = 60.0
"""The seconds for which a cluster may have no worker before the user is told."""

_preparing = threading.Lock()


def solved(
    work: Work, grid: Grid, chunks: Chunks, todo: Sequence[int], folder: "Folder | None"
) -> Iterator[tuple[int, Any]]:
    """Each chunk as it is finished, with its values unless its worker has written them to a store.

    Dask runs a chunk again if its worker dies. Writing one twice does no harm.
    """
    import cloudpickle
    from distributed import as_completed

    client = work.options.client
    if client.status != "running":
        raise RuntimeError(f"the Dask client is {client.status}: connect a new one")
    options = dataclasses.replace(work.options, client=None, optimizer=None)
    try:
        recipe = cloudpickle.dumps((work.unposed, options, grid.count, chunks.points(0)))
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
            future = client.submit(task, jaxrs.__version__, folder, index, pure=False)
            running[future] = index
            finished.add(future)

    try:
        submit()
        while running:
            future = _next_finished(finished, client)
            values, report = future.result()
            work.report.add(report)
            yield running.pop(future), values
            submit()
    finally:
        for future in running:
            future.release()


def _next_finished(futures: Any, client: Any) -> Any:
    """It waits for as long as that takes, and says so if no worker is left to finish one."""
    seen, told = time.monotonic(), False
    while True:
        with futures.thread_condition:
            if futures.has_ready() or (futures.thread_condition.wait(1) and futures.has_ready()):
                break
        if client.nthreads():
            seen, told = time.monotonic(), False
        elif not told and time.monotonic() - seen > PATIENCE:
            told = True
            warnings.warn(
                "the cluster has no worker, and the sweep is waiting for one. If their jobs have "
                "reached their time limit, start more, or use cluster.adapt",
                RuntimeWarning,
                stacklevel=2,
            )
    return next(futures)


def _solve(
    recipe: bytes, part: Grid, version: str, folder: "Folder | None", index: int
) -> tuple[dict[str, np.ndarray] | None, Report]:
    """Runs on a worker, which does not inherit the client's precision."""
    if version != jaxrs.__version__:
        raise RuntimeError(f"a worker has jaxrs {jaxrs.__version__}, and the client has {version}")
    if folder and not folder.has("zarr.json"):
        raise FileNotFoundError(
            f"a worker cannot see {folder}: put the store on a shared file system"
        )
    with _preparing:
        jax.config.update("jax_enable_x64", True)
        model, options, count, chunk = _unpacked(recipe)
        # Each of a worker's threads has a chunk of its own, and keeps a batch on every device.
        options = dataclasses.replace(options, threads=options.threads or jax.local_device_count())
        arguments.check_model(model)
        work = Work(model, part, options, count, bool(part.inits))
        if options.batch_size is None and device.is_accelerator():
            work.size = min(work.size, device.share_of_a_chunk(chunk))
    if folder is None:
        return work.solve(part), work.report
    from jaxrs._sweep.store import Store

    store = Store(folder, [*work.layout.shapes, "ok", "status"])
    store.write(index, store.solved(index, part, work.solve))
    return None, work.report


@functools.lru_cache(maxsize=8)
def _unpacked(recipe: bytes) -> Any:
    """The same model for every chunk, so that it is compiled once."""
    import cloudpickle

    return cloudpickle.loads(recipe)
