"""Reading numbers from the text files that users save. What has two readings is refused."""

import io
import pathlib
import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._problem.formulas import suggest

_SEPARATORS = ";\t, "
# A spreadsheet's error, such as #DIV/0!, #NV or ####, is no comment in any language.
_ERROR = re.compile(r"#+(?![-+.\d])[¡¿]?[^\sa-zà-ÿа-я,;#]+(\s*$|[,;\t ])|##+\s*($|[,;\t])")
_REMARK = re.compile(r' # [^"]*$')
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_array(path: pathlib.Path, name: str = "", rank: int | None = None) -> np.ndarray:
    """A `.npy` file or a table, for a parameter with this name and rank.

    A single row or column is a vector. The table may have the parameter's name for a heading, or
    the heading and the index that pandas writes.
    """
    if path.suffix == ".npy":
        return np.load(path)
    lines, separators = _lines(path)
    lines = _without_comments(lines)
    filled = [line for line in lines.values() if line.strip()]
    if filled and filled[0].strip('" ').casefold() == name.casefold() != "":
        del lines[next(k for k, line in lines.items() if line.strip())], filled[0]
    separator = next((x for x in separators if any(x in line for line in filled)), separators[0])
    # Such lines are a column with decimal commas, or else a matrix of whole numbers.
    commas = [line for line in filled if "," in line]
    if (
        separator == ","
        and len(filled) > 1
        and all(map(_DECIMAL_COMMA.fullmatch, (x.strip('"') for x in commas)))
    ):
        is_indexed = [line.partition(",")[0] for line in filled] == [*map(str, range(len(filled)))]
        if rank is None or (rank < 2 and is_indexed):
            raise ValueError(
                f"{path} may be one column with decimal commas, or two columns of whole numbers: "
                "write decimal points"
            )
        separator = ";" if rank < 2 else separator
    cells = _cells(lines, separator, path)
    if (
        min(cells.shape) > 1
        and cells.iat[0, 0] == ""
        and (cells.iloc[0, 1:] != "").all()
        and (cells.iloc[1:, 0] != "").all()
    ):
        cells = cells.iloc[1:, 1:]
    elif cells.iloc[0].tolist() == [*map(str, range(cells.shape[1]))] and not all(
        re.fullmatch(r"[-+]?\d*", x) for x in cells.to_numpy().flat
    ):
        raise ValueError(
            f"its first line, {' '.join(cells.iloc[0])}, may be the heading that pandas writes: "
            "save it with header=False or, if those are values, begin with 0.0"
        )
    return _numbers(cells, path).squeeze()


def read_points(
    path: pathlib.Path, parameters: Collection[str], others: Collection[str]
) -> dict[str, xr.DataArray]:
    """The columns of a table that its heading names as parameters, paired along its rows.

    None may be among the `others`. Columns of text are notes, and an unnamed first one is an index.
    """
    lines, separators = _lines(path)
    first, separator = _heading(lines, separators, parameters, path)
    above = _without_comments({k: line for k, line in lines.items() if k < first})
    for number in (k for k, line in above.items() if _are_numbers(line.split(separator))):
        raise ValueError(f"line {number} of {path} has numbers above the names of the parameters")
    below = _without_comments({k: line for k, line in lines.items() if k > first})
    cells = _cells({first: lines[first].lstrip("# "), **below}, separator, path)
    names, cells = cells.iloc[0], cells.iloc[1:]
    if cells.empty:
        raise ValueError(f"{path} has no row below the names of the parameters")
    columns: dict[str, Hashable] = {}
    for column, heading in names.items():
        values = [x for x in cells[column] if x]
        is_index = column == cells.columns[0] and re.fullmatch(r"|index|Unnamed: 0", heading)
        if name := _parameter(heading, parameters):
            if name in columns or name in others:
                raise ValueError(f"{name} is given twice, counting the columns of {path}")
            columns[name] = column
        elif not is_index and 2 * sum(_are_numbers([x]) for x in values) > len(values):
            raise ValueError(
                f"{path} has numbers in a column named {heading!r}, which is no parameter: "
                + suggest(heading, parameters)
            )
    numbers = _numbers(cells[[*columns.values()]], path)
    return {name: xr.DataArray(x, dims="point") for name, x in zip(columns, numbers.T, strict=True)}


def _lines(path: pathlib.Path) -> tuple[dict[int, str], str]:
    """By their numbers, and the separators that they may have. Excel's first line can name one."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8: save it as such") from None
    lines = dict(enumerate((line.strip(" ") for line in re.split(r"\r*\n|\r", text)), 1))
    if named := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[1]):
        del lines[1]
    return lines, named[1] if named else _SEPARATORS


def _without_comments(lines: dict[int, str]) -> dict[int, str]:
    kept = {k: x for k, x in lines.items() if not x.startswith("#") or _ERROR.match(x)}
    return {number: _REMARK.sub("", line).strip(" ") for number, line in kept.items()}


def _parameter(heading: str, parameters: Collection[str]) -> str | None:
    """The one that a heading names, in any letter case if only one fits."""
    fitting = [name for name in parameters if name.casefold() == heading.casefold()]
    return heading if heading in parameters else fitting[0] if len(fitting) == 1 else None


def _heading(
    lines: dict[int, str], separators: str, parameters: Collection[str], path: pathlib.Path
) -> tuple[int, str]:
    """The line that names the most parameters, and its separator. NumPy writes it as a comment."""
    scores = {}
    for number, line in lines.items():
        if re.search(r"[^\W\deE]|^\W*[eE]\b", line):  # Most lines are only numbers.
            for separator in separators:
                cells = [x.strip('" \t') for x in line.lstrip("# ").split(separator) if x]
                count = sum(_parameter(cell, parameters) is not None for cell in cells)
                scores[number, separator] = count, count / max(len(cells), 1), line[0] != "#"
    if not any(x.strip() for x in _without_comments(lines).values()):
        raise ValueError(f"{path} is empty")
    if not any(count for count, *_ in scores.values()):
        raise ValueError(
            f"no line of {path} names a parameter: its first line must hold the names of some of "
            + ", ".join(parameters)
        )
    # A title may have the words of the heading, so the last of equals is taken.
    return max(scores, key=lambda key: (scores[key], key[0]))


def _cells(lines: dict[int, str], separator: str, path: pathlib.Path) -> pd.DataFrame:
    """As text, by the numbers of their lines and columns, without the empty margins.

    An empty row within a table only divides it. Within a single column it is a missing value.
    """
    filled = [number for number, line in lines.items() if line.strip(separator + " ")]
    if not filled:
        raise ValueError(f"{path} is empty")
    lines = {k: line for k, line in lines.items() if filled[0] <= k <= filled[-1]}
    for number in (k for k, line in lines.items() if line.count('"') % 2):
        raise ValueError(f"line {number} of {path} has a quotation mark that it does not close")
    cells = pd.read_csv(
        io.StringIO("\n".join(lines.values())),
        sep=separator,
        names=range(1, 2 + max(line.count(separator) for line in lines.values())),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells = cells.set_axis([*lines]).fillna("").map(str.strip)
    if not len(used := cells.columns[(cells != "").any()]):
        raise ValueError(f"{path} is empty")
    cells = cells.loc[:, used[0] if len(cells) > 1 else 1 : used[-1]]  # type: ignore[misc]
    return cells[(cells != "").any(axis=1)] if cells.shape[1] > 1 else cells


def _are_numbers(cells: list[str]) -> bool:
    filled = pd.Series(
        [x.strip('" ').replace(",", ".") for x in cells if x.strip('" ')], dtype=object
    )
    return len(filled) > 0 and bool(pd.to_numeric(filled, errors="coerce").notna().all())


def _numbers(cells: pd.DataFrame, path: pathlib.Path) -> np.ndarray:
    """A comma is a decimal mark if no cell has a point, and some cell cannot have thousands."""
    texts, numbers = cells.to_numpy(), np.empty(cells.shape)
    commas = [x for x in texts.flat if _DECIMAL_COMMA.fullmatch(x)]
    is_decimal = not all(map(_THOUSANDS.fullmatch, commas)) and not any(
        "." in x for x in texts.flat
    )
    for place, cell in np.ndenumerate(texts):
        try:
            numbers[place] = float(
                (cell.replace(",", ".") if is_decimal else cell).replace("−", "-")
            )
        except ValueError:
            found = repr(cell) if cell else "an empty cell"
            doubt = ", whose comma may mark decimals or thousands" * bool(
                _DECIMAL_COMMA.fullmatch(cell)
            )
            raise ValueError(
                f"line {cells.index[place[0]]} of {path} has {found} in column "
                f"{cells.columns[place[1]]}{doubt}: write a plain number there, such as 1200.5"
            ) from None
    return numbers
