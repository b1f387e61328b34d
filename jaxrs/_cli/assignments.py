"""Reading `name=value` arguments."""

import pathlib
from collections.abc import Iterable, Mapping
from typing import Any

_FORMS = "a number, a list a,b,c, a range start:stop:count, or start:stop:count:log"
_LONGEST_RANGE = 10**9


def split_words(assignments: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Those whose value is a word, such as teacher=tanh, which build the model; and the others."""
    words: dict[str, str] = {}
    others = []
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        is_word = text.isidentifier() or (name == "ansatz" and text)
        if not is_word or text.lower() in ("inf", "infinity", "nan"):
            others.append(assignment)
        elif words.setdefault(name, text) != text:
            raise ValueError(f"{name} is given twice")
    return words, others


def parse(
    assignments: Iterable[str], spans: bool = False, ranks: Mapping[str, int] | None = None
) -> dict[str, Any]:
    """A number or an array for each name. With `spans`, a range is start:stop, and gives a pair.

    The `ranks` of the parameters tell how to read a file that could be a column or a matrix.
    """
    values: dict[str, Any] = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals and text):
            raise ValueError(f"expected name=value with no spaces, not {assignment!r}")
        if name in values:
            raise ValueError(f"{name} is given twice")
        try:
            if text.startswith("@"):
                from jaxrs._cli.tables import read_array

                values[name] = read_array(pathlib.Path(text[1:]), name, (ranks or {}).get(name))
            else:
                values[name] = _span(text) if spans and ":" in text else _value(name, text)
        except (ValueError, OSError) as error:
            raise ValueError(f"cannot read {assignment}: {error}") from None
    return values


def _value(name: str, text: str) -> Any:
    if ";" in text:
        rows = text.removesuffix(";").split(";")
        return [[_number(item) for item in row.split(",")] for row in rows]
    if "," not in text:
        return _range(text) if ":" in text else _number(text)
    items = text.removesuffix(",").split(",")
    if ":" not in text:
        return [_number(item) for item in items]

    import xarray as xr

    axis = next(f"{name}_{k}" for k, item in enumerate(items) if ":" in item)
    return [xr.DataArray(_range(x), dims=axis) if ":" in x else _number(x) for x in items]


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
