"""Running a job over many batches, on every core, with a progress bar."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tqdm.auto import tqdm


def run_batches(
    job: Callable[[int, int], None], count: int, size: int, threads: int, progress: bool | None
) -> None:
    """Call job(start, stop) for consecutive stretches of `count` points, in no fixed order.

    An error or Ctrl-C stops all threads after the batch that each has in hand.
    """
    starts = itertools.count(0, size)
    lock, halt = threading.Lock(), threading.Event()
    bar = tqdm(
        total=count,
        unit=" points",
        unit_scale=True,
        disable=None if progress is None else not progress,
        delay=1.0 if progress is None else 0.0,
    )

    def work(most: int) -> None:
        try:
            for _ in range(most):
                with lock:
                    start = next(starts)
                if start >= count or halt.is_set():
                    return
                stop = min(start + size, count)
                job(start, stop)
                with lock:
                    bar.update(stop - start)
        except BaseException:
            halt.set()
            raise

    with bar, ThreadPoolExecutor(threads) as pool:
        work(1)  # Compile once, before the threads begin.
        try:
            for future in [pool.submit(work, count) for _ in range(threads)]:
                future.result()
        finally:
            halt.set()
