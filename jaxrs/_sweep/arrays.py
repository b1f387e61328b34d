"""The arrays of a store, chunk by chunk.

Zarr replaces each file in one step. A chunk counts as done only once the ledger has the checksum of
all its values, which is written last.
"""

import contextlib
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath

from jaxrs._problem.status import Status
from jaxrs._sweep.chunks import Chunks
from jaxrs._sweep.folder import Folder

OWN = "_ledger"
"""The group that has a copy of the attributes, which xarray drops when it adds a variable."""

LEDGER = f"{OWN}/checksums"
BLANKS = {"ok": False, "status": int(Status.NOT_COMPUTED)}

_WRITTEN = 1 << 32  # Added to a checksum, so that none is the ledger's 0.


class Arrays:
    """Some variables and their ledger.

    Args:
        folder: Where they lie.
        paths: The array that holds each variable.
        metadata: That of each of those arrays, and of the ledger.
        read_only: Whether nothing will be written.
    """

    def __init__(
        self, folder: Folder, paths: Mapping[str, str], metadata: Mapping[str, Any], read_only: bool
    ) -> None:
        store, self._folder = folder.for_zarr(read_only), folder
        opened = {x: zarr.Array.from_dict(StorePath(store, x), metadata[x]) for x in metadata}
        self._arrays: dict[str, Any] = {name: opened[paths[name]] for name in sorted(paths)}
        self._in_order = sorted(paths, key=lambda name: (name in BLANKS, name == "ok"))
        self._ledger: Any = opened[LEDGER]
        self.chunks = Chunks(self._arrays["status"].shape, self._arrays["status"].chunks)

    def written(self) -> set[int]:
        """The chunks that the ledger has an entry for, sound or not."""
        keys = {*self._folder.files(LEDGER)}
        return {k for k in range(self.chunks.total) if _key(self._ledger, (k,)) in keys}

    def read(self, index: int) -> dict[str, np.ndarray] | None:
        """The values of a chunk, or None unless it is finished and sound."""
        with contextlib.suppress(ValueError, IndexError, TypeError):
            values = {name: x[self.chunks.region(index)] for name, x in self._arrays.items()}
            if self._ledger[index] == self._checksum(values):
                return values
        return None

    def write(self, index: int, values: Mapping[str, np.ndarray]) -> None:
        """The verdicts follow the outputs, so that a reader never takes a blank for a result."""
        for name in self._in_order:
            self._arrays[name][self.chunks.region(index)] = values[name]
        self._ledger[index] = self._checksum(values)

    def erase(self, indices: Any) -> None:
        """Delete all that some chunks have, the verdicts first."""
        present = {*self._folder.files()}
        for index in indices:
            keys = [_key(self._arrays[x], self.chunks.place(index)) for x in self._in_order[::-1]]
            for key in (x for x in (*keys, _key(self._ledger, (index,))) if x in present):
                self._folder.delete(key)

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


def _key(array: Any, place: tuple[int, ...]) -> str:
    chunk = array.metadata.encode_chunk_key((*place, *[0] * (array.ndim - len(place))))
    return f"{array.path}/{chunk}"
