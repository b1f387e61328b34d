"""Where a store lies: a folder on this machine, or an address that fsspec knows."""

import errno
import json
import os
import pathlib
import shutil
import uuid
from typing import Any

import fsspec
import zarr.storage


class Folder:
    """The files under a path or an address, each named by its key.

    Nothing here needs a lock, a hard link or the renaming of a folder, which many mounts and all
    object stores lack. A file is replaced in one step.
    """

    def __init__(self, given: str | os.PathLike[str]) -> None:
        self._address = os.fspath(given)
        if "://" not in self._address:
            self._address = str(pathlib.Path(given).expanduser().resolve())
        try:
            self._files, self._root = fsspec.core.url_to_fs(self._address)
        except ImportError as error:
            raise ValueError(f"cannot open the store {given}: {error}") from None
        except ValueError:
            scheme = self._address.partition("://")[0]
            raise ValueError(
                f"the store {given} has the unknown scheme {scheme!r}: give the path of a folder, "
                "or an address that fsspec knows, such as s3://bucket/scan.zarr"
            ) from None
        self._local = pathlib.Path(self._root) if "file" in self._files.protocol else None

    def __str__(self) -> str:
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self._address,)

    def for_zarr(self, read_only: bool = False) -> Any:
        """The same as a store of Zarr's."""
        if self._local:
            return zarr.storage.LocalStore(self._local, read_only=read_only)
        return zarr.storage.FsspecStore.from_url(self._address, read_only=read_only)

    def has(self, key: str) -> bool:
        """Whether there is such a file or folder."""
        self._files.invalidate_cache()
        return bool(self._files.exists(self._path(key)))

    def names(self) -> list[str]:
        """What lies at its top. A file in its place counts as something."""
        if not self.has(""):
            return []
        return [x.rstrip("/").rpartition("/")[2] for x in self._files.ls(self._root, detail=False)]

    def files(self, under: str = "") -> list[str]:
        """The keys of all its files, or of those in a folder."""
        self._files.invalidate_cache()
        return [x[len(self._root) :].lstrip("/") for x in self._files.find(self._path(under))]

    def read(self, key: str) -> bytes | None:
        """A file's contents, or None if there is none."""
        self._files.invalidate_cache()
        try:
            return bytes(self._files.cat_file(self._path(key)))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def metadata(self, node: str) -> dict[str, Any]:
        """That of a group or an array."""
        return self.mapping(f"{node}/zarr.json".lstrip("/"))

    def mapping(self, key: str) -> dict[str, Any]:
        """What a JSON file holds. It is empty if the file is missing or damaged."""
        try:
            return dict(json.loads(self.read(key) or b"{}"))
        except (ValueError, TypeError):
            return {}

    def write(self, key: str, contents: bytes) -> None:
        """Make or replace a file."""
        if not self._local:
            self._files.pipe_file(self._path(key), contents)
            return
        file = self._local / key
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f"{file.name}.{uuid.uuid4().hex}.partial")
        draft.write_bytes(contents)
        draft.replace(file)

    def delete(self, key: str) -> None:
        """Delete a file, if there is one."""
        if self.has(key):
            self._files.rm_file(self._path(key))

    def check_room(self, needed: int) -> None:
        """Raise if a local disk has fewer bytes free. Some mounts do not tell their size."""
        if not self._local:
            return
        disk = shutil.disk_usage(next(x for x in (self._local, *self._local.parents) if x.exists()))
        if disk.total and needed > disk.free:
            raise OSError(
                errno.ENOSPC,
                f"{self} would need {needed / 1e9:,.1f} GB, and its disk has "
                f"{disk.free / 1e9:,.1f} GB free: take fewer points, or fewer outputs",
            )

    def _path(self, key: str) -> str:
        return f"{self._root.rstrip('/')}/{key}" if key else str(self._root)
