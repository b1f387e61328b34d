"""The number of units or classes that a model is built with."""

import numbers
from typing import Any

import numpy as np


def counted(name: str, given: Any, least: int, most: int, why: str) -> int:
    """A whole number within its limits. `why` gives the reason for the upper one."""
    value = given.item() if isinstance(given, np.ndarray) and not given.ndim else given
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1 != 0:
        raise TypeError(f"{name} must be a whole number, not {given!r}")
    if not least <= int(value) <= most:  # type: ignore[call-overload]
        reason = f": {why}" if value > most else ""
        raise ValueError(f"{name} must be from {least} to {most}, not {value}{reason}")
    return int(value)  # type: ignore[call-overload]
