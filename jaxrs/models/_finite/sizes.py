"""Whole numbers of examples and weights, for parameters that are real."""

import math
from collections.abc import Collection

import numpy as np

from jaxrs import Options


def examples(alpha: float, size: int) -> tuple[int, int]:
    """How many there are, and the rows set aside for them: N times a power of 2, so that a few
    compiled programs serve every α."""
    count = math.floor(alpha * size + 0.5)
    return count, size << max((count - 1) // size, 0).bit_length()


def blocks(fractions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The weights that each block gets, and their fractions."""
    counts = np.diff(np.floor(np.cumsum(fractions / fractions.sum()) * size + 0.5), prepend=0)
    return counts.astype(int), counts / size


def method(options: Options, offered: Collection[str], time: np.ndarray | None) -> str:
    """The method asked for, or else the first on offer."""
    if options.method is not None and options.method not in offered:
        raise ValueError(
            f"this model cannot be simulated by the method {options.method!r}: choose from "
            + ", ".join(offered)
        )
    if time is not None and (options.method or "langevin") != "langevin":
        raise ValueError(f"time is that of the method 'langevin', and not of {options.method!r}")
    return "langevin" if time is not None else options.method or next(iter(offered))
