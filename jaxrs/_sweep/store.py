"""A sweep on disk, as a Zarr store that can be killed at any moment.

A new store is built beside its place and then renamed, and Zarr replaces each file in one step. A
chunk counts as done only once the ledger has the checksum of all its values, which is written last.
"""

import contextlib
import glob
import json
import math
import os
import pathlib
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import filelock
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import Crc32cCodec

from jaxrs._problem.datasets import FORMAT_VERSION
from jaxrs._problem.status import Status
from jaxrs._sweep import manifest
from jaxrs._sweep.chunks import Chunks

_OWN = "_ledger"  # It has a copy of the attributes, which xarray drops when it adds a variable.
_LEDGER = f"{_OWN}/checksums"
_WRITTEN = 1 << 32  # Added to a checksum, so that none is the ledger's 0.
_BLANKS = {"ok": False, "status": int(Status.NOT_COMPUTED)}


class Store:
    """The chunks of the named variables of an existing store."""

    def __init__(self, path: pathlib.Path, names: list[str]) -> None:
        self.path, group = path, zarr.open_group(path, mode="r+")
        self._arrays: dict[str, Any] = {name: group[name] for name in sorted(names)}
        self._in_order = sorted(names, key=lambda name: (name in _BLANKS, name == "ok"))
        self._ledger: Any = group[_LEDGER]
        self.chunks = Chunks(self._arrays["status"].shape, self._arrays["status"].chunks)

    def missing(self) -> list[int]:
        """The chunks that are yet to be computed. Damaged ones are erased, and are among them."""
        todo, damaged = [], 0
        for index in range(self.chunks.total):
            written = self._file(self._ledger, (index,)).exists()
            if not written or not self._is_sound(index):
                todo.append(index)
                damaged += written
                self._erase(index)
        if damaged:
            warnings.warn(
                f"{self.path} has {damaged} damaged chunk{'s' * (damaged > 1)}, which will be "
                "computed again",
                RuntimeWarning,
                stacklevel=4,
            )
        return todo

    def write(self, index: int, values: Mapping[str, np.ndarray]) -> None:
        """The verdicts follow the outputs, so that a reader never takes a blank for a result."""
        try:
            for name in self._in_order:
                self._arrays[name][self.chunks.region(index)] = values[name]
            self._ledger[index] = self._checksum(values)
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write to {self.path}: {error.strerror}. What was finished is kept, and "
                "the same call will go on from there",
            ) from error

    def _checksum(self, values: Mapping[str, Any]) -> int:
        total = 0
        for name, array in self._arrays.items():
            part = values[name]
            if array.dtype.kind == "f":  # A chunk of NaNs is not stored, and so loses their bits.
                part = np.where(np.isnan(part), np.nan, part)
            total = zlib.crc32(
                np.ascontiguousarray(part, array.dtype.newbyteorder("<")).data, total
            )
        return _WRITTEN + total

    def _is_sound(self, index: int) -> bool:
        with contextlib.suppress(ValueError, IndexError, TypeError):
            values = {name: x[self.chunks.region(index)] for name, x in self._arrays.items()}
            return bool(self._ledger[index] == self._checksum(values))
        return False

    def _erase(self, index: int) -> None:
        for name in reversed(self._in_order):
            self._file(self._arrays[name], self.chunks.place(index)).unlink(missing_ok=True)
        self._file(self._ledger, (index,)).unlink(missing_ok=True)

    def _file(self, array: Any, place: tuple[int, ...]) -> pathlib.Path:
        key = array.metadata.encode_chunk_key((*place, *[0] * (array.ndim - len(place))))
        return self.path / array.path / key


@contextlib.contextmanager
def claimed(
    path: pathlib.Path, like: xr.Dataset, labels: xr.Dataset, chunks: Chunks
) -> Iterator[Store]:
    """The store at a path, for this run alone. It is made if there is none.

    Args:
        path: A store of the same call, an empty folder, or nothing.
        like: The variables, at one point.
        labels: The coordinates and the attributes, with the manifest.
        chunks: Those of a new store.
    """
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        _create(path, like, labels, chunks)
    _check(path, labels.attrs)
    lock = filelock.FileLock(path / _LEDGER / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RuntimeError(
            f"{path} is being written by another run: wait for that to end, or stop it"
        ) from None
    try:
        _tidy(path, labels)
        yield Store(path, [*map(str, like.data_vars)])
    finally:
        lock.release()


def opened(path: pathlib.Path, like: xr.Dataset) -> xr.Dataset:
    """The store as a Dataset that reads its values when they are used."""
    stored = xr.open_zarr(path, chunks=None)
    return stored[[*like.data_vars]].assign_coords(stored.coords)


def _attributes(group: pathlib.Path) -> dict[str, Any]:
    try:
        return dict(json.loads((group / "zarr.json").read_bytes())["attributes"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}


def _consolidate(path: pathlib.Path) -> None:
    with warnings.catch_warnings(action="ignore"):  # That this is an extension of Zarr 3.
        zarr.consolidate_metadata(path)


def _check(path: pathlib.Path, wanted: Mapping[str, Any]) -> None:
    """Raise unless this call made it. Nothing is touched."""
    about = _attributes(path / _OWN) | _attributes(path)
    if isinstance(version := about.get("jaxrs_format"), int) and version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, from jaxrs {about.get('jaxrs_version')}, and this jaxrs "
            f"knows formats up to {FORMAT_VERSION}: upgrade it"
        )
    if not about.keys() >= {"jaxrs_format", *manifest.PARTS}:
        raise ValueError(
            f"{path} exists, and is not a store that a sweep made: choose another path"
        )
    if found := manifest.differences(about, wanted):
        raise ValueError(
            f"{path} holds another sweep: {'; '.join(found)}. Choose another path, or delete it"
        )


def _create(path: pathlib.Path, like: xr.Dataset, labels: xr.Dataset, chunks: Chunks) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    needed = math.prod(chunks.whole) * sum(x.nbytes for x in like.data_vars.values())
    if needed > (free := shutil.disk_usage(path.parent).free):
        warnings.warn(
            f"{path} will need {needed / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} GB free",
            RuntimeWarning,
            stacklevel=5,
        )
    with tempfile.TemporaryDirectory(prefix=_draft_prefix(path), dir=path.parent) as folder:
        draft, checked = pathlib.Path(folder, "store"), {"compressors": [Crc32cCodec()]}
        encoding = dict.fromkeys(labels.coords, checked)
        labels.to_zarr(draft, zarr_format=3, consolidated=False, encoding=encoding)
        group: Any = zarr.open_group(draft, mode="r+")
        for name, variable in like.data_vars.items():
            own = variable.shape[len(chunks.whole) :]
            group.create_array(
                name,
                shape=(*chunks.whole, *own),
                chunks=(*chunks.one, *own),
                dtype=variable.dtype,
                fill_value=_BLANKS.get(str(name), np.nan),
                dimension_names=variable.dims,
                attributes={key: np.asarray(x).tolist() for key, x in variable.attrs.items()},
                **checked,
            )
        group.create_group(_OWN, attributes=dict(group.attrs))
        group.create_array(_LEDGER, shape=(chunks.total,), chunks=(1,), dtype="uint64", **checked)
        _consolidate(draft)
        try:
            os.rename(draft, path)
        except OSError:
            if not (path / "zarr.json").exists():  # Otherwise another run came first.
                raise


def _draft_prefix(path: pathlib.Path) -> str:
    return f".{path.name}.jaxrs-draft-"


def _tidy(path: pathlib.Path, labels: xr.Dataset) -> None:
    """Clear away what a killed run left half written, and mend the attributes and coordinates."""
    for draft in path.parent.glob(glob.escape(_draft_prefix(path)) + "*"):
        shutil.rmtree(draft, ignore_errors=True)
    for partial in path.rglob("*.partial"):
        partial.unlink(missing_ok=True)
    if not _attributes(path).keys() >= set(manifest.PARTS):
        about = _attributes(path / _OWN) | _attributes(path)
        root = {"zarr_format": 3, "node_type": "group", "attributes": about}
        (path / "zarr.json").write_text(json.dumps(root), "utf-8")
        _consolidate(path)
    group: Any = zarr.open_group(path, mode="r+")
    for name, coordinate in labels.coords.items():
        if coordinate.dtype.kind in "iuf":
            with contextlib.suppress(ValueError, IndexError, TypeError):
                if np.array_equal(group[name][...], coordinate.values, equal_nan=True):
                    continue
            group[name][...] = coordinate.values
