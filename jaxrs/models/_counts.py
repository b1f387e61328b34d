"""The number of units or classes that a model is built with."""

from typing import Any

import numpy as np


def counted(name: str, given: Any, least: int, most: int, why: str) -> int:
    """A whole number within its limits. `why` gives the reason for the upper one."""
    value = np.asarray(given)
    if value.ndim or value.dtype.kind not in "iuf" or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {given!r}")
    if not least <= value <= most:
        reason = f": {why}" if value > most else ""
        raise ValueError(f"{name} must be from {least} to {most}, not {value:g}{reason}")
    return int(value)
