"""Running a job over many batches, on every core, with a progress bar."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from jaxrs._compile import blas
from jaxrs._solve.machine import halted_by


def progress_bar(total: int, shown: bool | None, done: int = 0, unit: str = "points") -> Any:
    """By default it appears after a second, in a terminal or a notebook, unless tqdm is off."""
    return tqdm(
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=total >= 1000,
        disable=(bool(os.environ.get("TQDM_DISABLE")) or None) if shown is None else not shown,
        delay=1.0 if shown is None else 0.0,
    )


def run_batches(
    job: Callable[[np.ndarray], object],
    count: int,
    size: int,
    threads: int,
    advance: Callable[[int], object] = int,
    warm: bool = False,
) -> None:
    """Give the job the numbers up to `count`, in batches of a size.

    `advance` is told the length of each batch that is finished. An error or Ctrl-C stops all
    threads. Unless the job is `warm`, the first batch runs alone, so that it is compiled once.
    """
    firsts, lock, halt = iter(range(0, count, size)), threading.Lock(), threading.Event()

    def run_one() -> bool:
        with lock:
            first = next(firsts, None)
        if first is None:
            return False
        numbers = np.arange(first, min(first + size, count))
        job(numbers)
        with lock:
            advance(len(numbers))
        return True

    def work() -> None:
        try:
            with halted_by(halt):
                while not halt.is_set() and run_one():
                    pass
        except BaseException:
            halt.set()
            raise

    if count <= size:
        run_one()
        return
    # The threads of BLAS would only fight with these for the cores.
    with blas.one_thread(threads > 1), ThreadPoolExecutor(threads) as pool:
        if not warm:
            run_one()
        try:
            for future in [pool.submit(work) for _ in range(threads)]:
                future.result()
        finally:
            halt.set()
