"""Reading `name=value` arguments."""

from collections.abc import Iterable
from typing import Any

_FORMS = "a number, a list a,b,c, a range start:stop:count, or start:stop:count:log"
_LONGEST_RANGE = 10**9


def parse(assignments: Iterable[str], spans: bool = False) -> dict[str, Any]:
    """A number or an array for each name. With `spans`, a range is start:stop, and gives a pair."""
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals and text):
            raise ValueError(f"expected name=value with no spaces, not {assignment!r}")
        if name in values:
            raise ValueError(f"{name} is given twice")
        try:
            read = _numbers if ":" not in text else _span if spans else _range
            values[name] = read(text)
        except ValueError as error:
            raise ValueError(f"cannot read {assignment}: {error}") from None
    return values


def _numbers(text: str) -> float | list[float]:
    if "," not in text:
        return _number(text)
    return [_number(item) for item in text.removesuffix(",").split(",")]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"give {_FORMS}") from None


def _span(text: str) -> tuple[float, float]:
    """A count, as `sweep` takes, is allowed and has no use."""
    try:
        start, stop, *rest = map(float, text.removesuffix(":log").split(":"))
    except ValueError:
        rest = [0, 0]
    if len(rest) > 1:
        raise ValueError("give a number, or a range start:stop")
    return start, stop


def _range(text: str) -> Any:
    import numpy as np

    parts = text.removesuffix(":log").split(":")
    if len(parts) != 3:
        raise ValueError(f"give {_FORMS}")
    start, stop, count = map(_number, parts)
    if not (count.is_integer() and 1 <= count <= _LONGEST_RANGE):
        raise ValueError("the last number is a count of values, from 1 to 1e9, and not a step")
    if not np.isfinite([start, stop]).all():
        raise ValueError("the ends of a range must be finite")
    if not text.endswith(":log"):
        return np.linspace(start, stop, int(count))
    if start * stop <= 0:
        raise ValueError("a logarithmic range cannot reach or cross 0")
    return np.geomspace(start, stop, int(count))
