"""Running a job over many batches, on every core, with a progress bar."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX calls, so that it can be limited)
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Job = Callable[[np.ndarray, Any], np.ndarray]
"""Takes the indices of some points and an effort, and returns those that need more effort."""

_libraries = functools.cache(ThreadpoolController)


class _Queue:
    """Hands out batches: new points in order, and points handed back once they fill a batch."""

    def __init__(self, count: int, size: int, tiers: int) -> None:
        self._count, self._size, self._next = count, size, 0
        self._waiting = [np.zeros(0, int) for _ in range(tiers)]

    def take(self) -> tuple[np.ndarray, int] | None:
        """A batch and the number of times that its points have been handed back."""
        tiers = [k for k, points in enumerate(self._waiting) if len(points) >= self._size]
        if not tiers and self._next < self._count:
            start, self._next = self._next, min(self._next + self._size, self._count)
            return np.arange(start, self._next), 0
        for tier in tiers or [k for k, points in enumerate(self._waiting) if len(points)]:
            batch, self._waiting[tier] = np.split(self._waiting[tier], [self._size])
            return batch, tier
        return None

    def hand_back(self, points: np.ndarray, tier: int) -> None:
        if len(points):
            self._waiting[tier + 1] = np.concatenate([self._waiting[tier + 1], points])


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
    job: Job,
    count: int,
    size: int,
    efforts: Sequence[Any],
    threads: int,
    advance: Callable[[int], object],
    warm: bool = False,
) -> None:
    """Run the job on `count` points, each with rising effort until it is done.

    `advance` is told how many points each batch has finished. An error or Ctrl-C stops all threads
    after the batch that each has in hand. Unless the job is `warm`, the first batch runs alone.
    """
    queue = _Queue(count, size, len(efforts))
    lock, halt = threading.Lock(), threading.Event()

    def run_one() -> bool:
        with lock:
            batch = queue.take()
        if batch is None:
            return False
        points, tier = batch
        left = job(points, efforts[tier])
        with lock:
            queue.hand_back(left, tier)
            advance(len(points) - len(left))
        return True

    def work() -> None:
        try:
            while not halt.is_set() and run_one():
                pass
        except BaseException:
            halt.set()
            raise

    # The threads of BLAS would only fight with these for the cores.
    alone = _libraries().limit(limits=1) if threads > 1 else contextlib.nullcontext()
    with alone, ThreadPoolExecutor(threads) as pool:
        if not warm:
            run_one()  # Compile once, before the threads begin.
        try:
            for future in [pool.submit(work) for _ in range(threads)]:
                future.result()
        finally:
            halt.set()
