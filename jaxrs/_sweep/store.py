"""A sweep on disk, as a Zarr store that can be killed at any moment.

The group `_ledger` says which sweep a store holds, and is the first thing to be written. The rest
of the metadata follows, and that of the ledger's array comes last. A store that lacks it is laid
out again. The same steps make a store grow. Its new chunks then have keys of another form, so that
the earlier ones stay readable beside them.
"""

import contextlib
import json
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import Crc32cCodec

from jaxrs._problem.datasets import check_names
from jaxrs._sweep import growth, lease, manifest
from jaxrs._sweep.arrays import BLANKS, LEDGER, OWN, Arrays
from jaxrs._sweep.chunks import Chunks
from jaxrs._sweep.folder import Folder
from jaxrs._sweep.grid import Grid

_RENAMING_FORMAT = 2  # A store in which no name had to change is of format 1.
_RENAMED, _EARLIER = "jaxrs_renamed", "jaxrs_earlier"
_KEYS = [{"name": x, "separator": y} for x, y in [("default", "/"), ("default", "."), ("v2", ".")]]
_SYSTEM_FILES = {"lost+found", ".DS_Store", "Thumbs.db", "desktop.ini"}


class Store:
    """The chunks of the named variables of a store that has been laid out."""

    def __init__(self, folder: Folder, names: Iterable[str], read_only: bool = False) -> None:
        about, self.folder = attributes(folder), folder
        renamed = json.loads(about.get(_RENAMED, "{}"))
        paths = {name: renamed.get(name, name) for name in names}
        self.metadata = {path: folder.metadata(path) for path in (*paths.values(), LEDGER)}
        for path in (path for path, found in self.metadata.items() if not found):
            raise ValueError(
                f"{folder} has lost the file {path}/zarr.json: restore it, or begin again"
            )
        self._arrays = Arrays(folder, paths, self.metadata, read_only)
        self.chunks, self.earlier, self._places = self._arrays.chunks, None, ()
        if before := about.get(_EARLIER):
            self.earlier = Arrays(folder, paths, before["metadata"], read_only=True)
            self._places = before["places"]

    def is_finished(self) -> bool:
        """Whether every chunk is written and sound."""
        every = range(self.chunks.total)
        return len(self._arrays.written()) == len(every) and all(map(self._arrays.read, every))

    def missing(self) -> list[int]:
        """The chunks that are yet to be computed. Damaged ones are erased, and are among them."""
        written = self._arrays.written()
        damaged = {index for index in written if self._arrays.read(index) is None}
        todo = [k for k in range(self.chunks.total) if k in damaged or k not in written]
        self._arrays.erase(todo)
        if damaged:
            warnings.warn(
                f"{self.folder} has {len(damaged)} damaged chunk{'s' * (len(damaged) > 1)}, which "
                "will be computed again",
                RuntimeWarning,
                stacklevel=5,
            )
        return todo

    def solved(self, index: int, part: Grid, solve: Callable[[Grid], Any]) -> Any:
        """The values of a chunk, which is this part of the grid. Earlier points are reused."""
        if self.earlier is None:
            return solve(part)
        return growth.completed(self.earlier, self._places, self.chunks.region(index), part, solve)

    def write(self, index: int, values: Mapping[str, np.ndarray]) -> None:
        """Those of a chunk."""
        with _writing(self.folder):
            self._arrays.write(index, values)


def attributes(folder: Folder) -> dict[str, Any]:
    """Those of the store in a folder, if there is one. It raises if its format is too new."""
    own, root = (dict(folder.metadata(node).get("attributes", {})) for node in (OWN, ""))
    for about in (own, root):
        if isinstance(version := about.get("jaxrs_format"), int) and version > _RENAMING_FORMAT:
            raise ValueError(
                f"{folder} has format {version}, from jaxrs {about.get('jaxrs_version')}, and this "
                f"jaxrs knows formats up to {_RENAMING_FORMAT}: upgrade it"
            )
    return root | own


@contextlib.contextmanager
def claimed(
    folder: Folder, like: xr.Dataset, labels: xr.Dataset, chunks: Chunks, places: Any
) -> Iterator[Store | None]:
    """The store in a folder, for this run alone, or None if it is finished. It is made if need be.

    Args:
        folder: It has a store of the same call, or one that is to grow, or nothing.
        like: The variables, at one point.
        labels: The coordinates and the attributes, with the manifest.
        chunks: Those of a new store.
        places: Where the points of a store that is to grow lie in the new grid, or else None.
    """
    about, names = attributes(folder), [*map(str, like.data_vars)]
    is_new = not about.keys() >= {"jaxrs_format", *manifest.PARTS}
    if is_new and {*folder.names()} - {OWN, *_SYSTEM_FILES}:
        raise ValueError(
            f"{folder} exists, and is not a store that a sweep made: choose another path"
        )
    if is_new or places:
        check_names([*names, *labels.coords], "a store")
        folder.check_room(math.prod(chunks.whole) * sum(x.nbytes for x in like.data_vars.values()))
    elif _is_tidy(folder, about, labels) and Store(folder, names, read_only=True).is_finished():
        yield None
        return
    with contextlib.ExitStack() as stack:
        with _writing(folder):
            stack.enter_context(lease.held(folder, f"{OWN}/lease"))
            if attributes(folder) != about:
                raise RuntimeError(f"{folder} was being written by another run: try again")
            if is_new or places:
                about = _declared(folder, about, like, labels, places)
            for partial in (
                key for key in folder.files() if key.endswith(".partial") and "lease" not in key
            ):
                folder.delete(partial)
            if not _is_tidy(folder, about, labels):
                _lay_out(folder, about, like, labels, chunks)
        yield Store(folder, names)


def opened(folder: Folder, names: Iterable[Any] | None = None) -> xr.Dataset:
    """The store as a Dataset that reads its outputs when they are used."""
    stored = xr.open_zarr(folder.for_zarr(read_only=True), chunks=None)
    renamed = json.loads(stored.attrs.get(_RENAMED, "{}"))
    stored = stored.rename({path: name for name, path in renamed.items()})
    chosen = stored if names is None else stored[[*names]]
    result = chosen.assign_coords(stored.coords.to_dataset().load().coords)
    result.attrs = {k: x for k, x in result.attrs.items() if k != _RENAMED} | {"jaxrs_format": 1}
    return result


@contextlib.contextmanager
def _writing(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            f"cannot write to {folder}: {error.strerror or error}. What was finished is kept, and "
            "the same call will go on from there",
        ) from error


def _declared(
    folder: Folder, old: Mapping[str, Any], like: xr.Dataset, labels: xr.Dataset, places: Any
) -> dict[str, Any]:
    """Write which sweep the store holds from now on, in one step, and return those attributes."""
    about, names = {**old, **labels.attrs}, [*map(str, like.data_vars)]
    if places:
        before = Store(folder, names)
        if before.earlier:
            before.earlier.erase(range(before.earlier.chunks.total))
        about[_EARLIER] = {
            "count": _growths(old) + 1,
            "places": places,
            "metadata": before.metadata,
        }
    elif renamed := _apart_in_any_case([*map(str, labels.coords), *names]):
        about[_RENAMED] = json.dumps(renamed)
    about |= {"jaxrs_format": _RENAMING_FORMAT} if _RENAMED in about else {}
    folder.write(f"{OWN}/zarr.json", _group(about))
    return about


def _apart_in_any_case(names: list[str]) -> dict[str, str]:
    """New names for those that differ from another only in their case, as Q_hat does from q_hat.
    On macOS and Windows their folders would be one."""
    taken, renamed = {name.casefold() for name in names}, {}
    kept = {name.casefold(): name for name in sorted(names)}  # Small letters sort last.
    for name in (name for name in names if kept[name.casefold()] != name):
        renamed[name] = name + "_upper"
        while renamed[name].casefold() in taken:
            renamed[name] += "_"
        taken.add(renamed[name].casefold())
    return renamed


def _growths(about: Mapping[str, Any]) -> int:
    return int(about.get(_EARLIER, {}).get("count", 0))


def _is_laid_out(folder: Folder, about: Mapping[str, Any]) -> bool:
    ledger = folder.metadata(LEDGER)
    return bool(ledger) and ledger.get("attributes", {}).get("growths", 0) == _growths(about)


def _is_tidy(folder: Folder, about: Mapping[str, Any], labels: xr.Dataset) -> bool:
    """Whether it is laid out, and its attributes and its coordinates are undamaged."""
    root = folder.metadata("").get("attributes", {})
    if not (_is_laid_out(folder, about) and root.keys() >= {*manifest.PARTS}):
        return False
    renamed, store = json.loads(about.get(_RENAMED, "{}")), folder.for_zarr(read_only=True)
    with contextlib.suppress(ValueError, IndexError, TypeError, FileNotFoundError):
        return all(
            np.array_equal(
                zarr.open_array(store, path=renamed.get(name, name), mode="r")[...],
                x,
                equal_nan=True,
            )
            for name, x in labels.coords.items()
            if x.dtype.kind in "iuf"
        )
    return False


def _lay_out(
    folder: Folder, about: Mapping[str, Any], like: xr.Dataset, labels: xr.Dataset, chunks: Chunks
) -> None:
    """Write the coordinates and all metadata. Arrays that are laid out already stay as they are."""
    renamed, files = json.loads(about.get(_RENAMED, "{}")), dict[str, Any]()
    like, labels = (
        x.rename({k: v for k, v in renamed.items() if k in x.variables or k in x.dims})
        for x in (like, labels)
    )
    # Zarr makes new nodes with hard links, so it drafts them in memory.
    draft, checked = zarr.storage.MemoryStore(files), {"compressors": [Crc32cCodec()]}
    encoding = {name: checked | {"write_empty_chunks": True} for name in labels.coords}
    labels.to_zarr(draft, zarr_format=3, consolidated=False, encoding=encoding)
    group: Any = zarr.open_group(draft, mode="r+")
    shown = dict(group.attrs) | {k: x for k, x in about.items() if k != _EARLIER}
    if not _is_laid_out(folder, about):
        keys = {"chunk_key_encoding": _KEYS[_growths(about) % len(_KEYS)], **checked}
        for name, variable in like.data_vars.items():
            own = variable.shape[len(chunks.whole) :]
            group.create_array(
                name,
                shape=(*chunks.whole, *own),
                chunks=(*chunks.one, *own),
                dtype=variable.dtype,
                fill_value=BLANKS.get(str(name), np.nan),
                dimension_names=variable.dims,
                attributes={key: np.asarray(x).tolist() for key, x in variable.attrs.items()},
                **keys,
            )
        count = {"growths": _growths(about)}
        group.create_array(
            LEDGER, shape=(chunks.total,), chunks=(1,), dtype="uint64", attributes=count, **keys
        )
    last = files.pop(f"{LEDGER}/zarr.json", None)
    for key in files.keys() - {"zarr.json", f"{OWN}/zarr.json"}:
        folder.write(key, files[key].to_bytes())
    nodes = {name: found for name in folder.names() if (found := folder.metadata(name))}
    nodes.pop(OWN, None)
    listed = {"kind": "inline", "must_understand": False, "metadata": nodes}
    folder.write("zarr.json", _group(shown, consolidated_metadata=listed))
    if last is not None:
        folder.write(f"{LEDGER}/zarr.json", last.to_bytes())


def _group(about: Mapping[str, Any], **more: Any) -> bytes:
    return json.dumps(
        {"zarr_format": 3, "node_type": "group", "attributes": about, **more}
    ).encode()
