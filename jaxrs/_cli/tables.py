"""Reading numbers from the text files that users save."""

import csv
import pathlib
import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import xarray as xr

# A spreadsheet's #DIV/0! or #N/A is no comment, and must not hide its row.
_COMMENT = re.compile(r"^#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*| # .*")


def read_array(path: pathlib.Path) -> np.ndarray:
    """A `.npy` file, or a table with no heading. A single row or column is a vector."""
    if path.suffix == ".npy":
        return np.load(path)
    cells = _cells(_lines(path), path)
    numbers, first = _numbers(cells, path), cells.iloc[0].tolist()
    if first == [*map(str, range(len(first)))] and any("." in x for x in cells.to_numpy().flat):
        raise ValueError(
            f"its first line, {' '.join(first)}, may be the heading that pandas writes: save it "
            "with header=False or, if those are values, begin with 0.0"
        )
    return numbers.squeeze()


def read_points(path: pathlib.Path, others: Collection[str]) -> dict[str, xr.DataArray]:
    """The columns of a table, paired along its rows. None may be among the `others`."""
    lines = _lines(path)
    cells = _cells(lines, path)
    names, above = [name.strip() for name in cells.iloc[0]], lines.get(cells.index[0] - 1, "")
    commented = re.split(r"[\s,;]+", above.strip("# "))  # As NumPy and gnuplot have a heading.
    if len(commented) == len(names) and above and not any(map(str.isidentifier, names)):
        names = commented
    else:
        cells = cells.iloc[1:]
    for name in names:
        if not name.isidentifier():
            indexed = "if it numbers the rows, leave it out (index=False in pandas)"
            hint = "its first line must hold the names of parameters" if name else indexed
            raise ValueError(f"{path} has a column named {name!r}: {hint}")
        if names.count(name) > 1 or name in others:
            raise ValueError(f"{name} is given twice, counting the columns of {path}")
    columns = zip(names, _numbers(cells, path).T, strict=True)
    return {name: xr.DataArray(column, dims="point") for name, column in columns}


def _lines(path: pathlib.Path) -> dict[int, str]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8: save it as such") from None
    return dict(enumerate((line.strip(" ") for line in text.splitlines()), 1))


def _cells(lines: dict[int, str], path: pathlib.Path) -> pd.DataFrame:
    """As text, by the numbers of their lines and columns, less comments and what is empty."""
    lines = {k: _COMMENT.sub("", line).strip(" ") for k, line in lines.items()}
    lines = {k: line for k, line in lines.items() if line.strip()}
    separator = next((x for x in ";,\t" if x in next(iter(lines.values()), "")), " ")
    rows = list(csv.reader(lines.values(), delimiter=separator, skipinitialspace=True))
    if len(rows) < len(lines):
        raise ValueError(f"{path} has a quotation mark that its line does not close")
    width = max(map(len, rows), default=0)
    padded = [row + [""] * (width - len(row)) for row in rows]
    cells = pd.DataFrame(padded, list(lines), range(1, width + 1), dtype=object)
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any()]
    if cells.empty:
        raise ValueError(f"{path} is empty")
    return cells


def _numbers(cells: pd.DataFrame, path: pathlib.Path) -> np.ndarray:
    numbers = np.empty(cells.shape)
    for place, cell in np.ndenumerate(cells.to_numpy()):
        try:
            numbers[place] = float(cell)
        except ValueError:
            found = repr(cell) if cell else "an empty cell"
            raise ValueError(
                f"line {cells.index[place[0]]} of {path} has {found} in column "
                f"{cells.columns[place[1]]}: write a plain number there, such as 1200.5"
            ) from None
    return numbers
