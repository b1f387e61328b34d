"""Writing results, so that a file is either whole or untouched."""

import contextlib
import os
import pathlib
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._problem.datasets import check_names
from jaxrs._problem.status import Status

_TABLES = (".nc", ".csv")
_FIGURES = (".png", ".pdf", ".svg")

_ROWS_AT_ONCE = 50_000
_PRINT_STYLE: Any = {"font.family": "STIXGeneral", "mathtext.fontset": "stix", "font.size": 13}


class Files(NamedTuple):
    """Where a command's result goes."""

    tables: Sequence[pathlib.Path]
    figure: pathlib.Path | None
    force: bool
    log: Sequence[str] = ()  # What the figure shows on a logarithmic scale.

    def check(self, names: Iterable[str]) -> None:
        """Raise unless all can be written, with variables of these names."""
        if any(path.suffix.lower() == ".nc" for path in self.tables):
            check_names(names, "a netCDF file")
        for path in self.tables:
            _check_writable(path, _TABLES, self.force)
        if self.log and not self.figure:
            raise ValueError("--log chooses the scales of --plot: add --plot FILE.png")
        if self.figure:
            _check_writable(self.figure, _FIGURES, self.force)

    def write(self, result: xr.Dataset, rows: str, draw: Callable[..., Any]) -> None:
        """A CSV file has a row for each element of the variable `rows`. `draw` takes `log`, and
        returns axes."""
        for path in self.tables:
            with _replacing(path) as draft:
                if path.suffix.lower() == ".nc":
                    result.to_netcdf(draft, engine="h5netcdf")
                else:
                    with draft.open("w", encoding="utf-8", newline="") as stream:
                        write_csv(result, rows, stream)
        if self.figure:
            import matplotlib as mpl

            mpl.use("agg")
            with mpl.rc_context(_PRINT_STYLE), _replacing(self.figure) as draft:
                np.ravel(draw(log=self.log))[0].figure.savefig(draft, dpi=200)


def _check_writable(path: pathlib.Path, suffixes: Collection[str], force: bool) -> None:
    """Raise unless a file of one of these kinds can be written there."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"cannot tell the format of {path}: end it in {' or '.join(suffixes)}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder")
    if path.exists() and not force:
        raise FileExistsError(f"{path} exists: choose another name, or add --force to replace it")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    try:
        with _draft(path) as draft:
            draft.touch()
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror}") from error


@contextlib.contextmanager
def _replacing(path: pathlib.Path) -> Iterator[pathlib.Path]:
    """A path to write to, which becomes `path` if all goes well."""
    with _draft(path) as draft:
        yield draft
        draft.replace(path.resolve())


def write_csv(result: xr.Dataset, like: str, stream: TextIO) -> None:
    """A row for each point; a column for each parameter, and for each element of each output."""
    grid = result[like]
    if like == "line":  # A diagram's shading is no part of its table.
        result = result.drop_dims([*result["phase"].dims, "phase_index"])
    for start in range(0, max(grid.size, 1), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, grid.size))
        index = np.unravel_index(rows, grid.shape) if grid.ndim else ()
        part = result.isel({dim: ("row", i) for dim, i in zip(grid.dims, index, strict=True)})
        columns: dict[str, Any] = {}
        for name in [*result.coords, *result.data_vars]:
            variable = part.variables[name]
            values = variable.set_dims({"row": len(rows), **variable.sizes}).values
            elements = [*np.ndindex(values.shape[1:])]
            headings = ["_".join(map(str, (name, *element))) for element in elements]
            if values.ndim > 1 and any(x in columns or x in result.variables for x in headings):
                headings = [f"{name}{[*element]}" for element in elements]
            for heading, element in zip(headings, elements, strict=True):
                # A spreadsheet would take a heading that begins so for a formula.
                quoted = "'" * heading.startswith(("=", "+", "-", "@")) + heading
                columns[quoted] = values[(slice(None), *element)]
        if "status" in columns and "ok" in columns:
            columns["status"] = np.array([code.name.lower() for code in Status])[columns["status"]]
        table = pd.DataFrame(columns)
        table.to_csv(stream, header=start == 0, index=False, na_rep="nan", lineterminator="\n")


@contextlib.contextmanager
def _draft(path: pathlib.Path) -> Iterator[pathlib.Path]:
    with tempfile.TemporaryDirectory(prefix=".jaxrs-", dir=path.resolve().parent) as folder:
        yield pathlib.Path(folder, path.name)
