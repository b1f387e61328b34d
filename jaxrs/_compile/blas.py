"""Keeping BLAS to one thread where more would only wait for each other."""

import contextlib
import functools
from typing import Any

import scipy.linalg  # noqa: F401  (loads the BLAS that JAX calls, so that it can be limited)
from threadpoolctl import ThreadpoolController

_libraries = functools.cache(ThreadpoolController)

_MODEST = range(7, 200)  # Smaller systems are solved with no BLAS, and larger ones gain by threads.


def one_thread(wanted: bool = True) -> Any:
    """A context in which BLAS has one thread."""
    return _libraries().limit(limits=1) if wanted else contextlib.nullcontext()


def suited_to(unknowns: int) -> Any:
    """The same for Newton's method on a modest system. If another program holds a core, each of its
    factorisations would otherwise wait some milliseconds for a thread."""
    return one_thread(unknowns in _MODEST)
