"""Keeping the threads of BLAS and LAPACK from waiting for each other."""

import contextlib
import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import jax
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX calls, so that it can be limited)
from threadpoolctl import ThreadpoolController

from jaxrs._compile.limits import core_count

_libraries = functools.cache(ThreadpoolController)

_MODEST = range(7, 200)  # Smaller systems are solved with no BLAS, and larger ones gain by threads.

_BATCHED_CALL = re.compile(r'@lapack_.*num_batch_dims = "[1-9]')

_all_but_one_core = threading.Semaphore(max(core_count() - 1, 1))


def shares_out_a_batch(program: str) -> bool:
    """Whether the text of a lowered program calls LAPACK on several matrices at once."""
    return bool(_BATCHED_CALL.search(program))


def leaving_a_core_free(executable: Callable[..., Any]) -> Callable[..., Any]:
    """The same program, run by fewer threads at a time than there are cores.

    A batched call of LAPACK shares its matrices out among XLA's threads, and blocks one of those
    until they are done. If every thread is blocked so, none is left to do the work.
    """

    def call(*arguments: Any) -> Any:
        with _all_but_one_core:
            return jax.block_until_ready(executable(*arguments))

    return call


def one_thread(wanted: bool = True) -> Any:
    """A context in which BLAS has one thread."""
    return _libraries().limit(limits=1) if wanted else contextlib.nullcontext()


def suited_to(unknowns: int) -> Any:
    """The same for Newton's method on a modest system. If another program holds a core, each of its
    factorisations would otherwise wait some milliseconds for a thread."""
    return one_thread(unknowns in _MODEST)
