"""Compiled kernels on disk, for later processes.

An entry is named after all that its machine code depends on, so it is never updated: it is written
under another name and then renamed, which needs no lock and leaves nothing half written. Whatever
goes wrong with the disk costs only the time to compile again.
"""

import contextlib
import functools
import hashlib
import os
import pathlib
import pickle
import platform
import sys
import tempfile
import zlib
from typing import Any

import jax
import jaxlib.version
import numpy as np
import scipy

import jaxrs

LIMIT = 2**30
"""The most bytes that are kept. The entries that were used longest ago go first."""

_ENTRY, _UNFINISHED = ".kernel", ".kernel-part"
_OFF = ("off", "0", "false", "no")


def folder() -> pathlib.Path | None:
    """Where the entries are, or None if the cache is turned off."""
    chosen, of_jax = os.environ.get("JAXRS_CACHE", ""), jax.config.values
    if chosen.lower() in _OFF or not of_jax["jax_enable_compilation_cache"] or not _limit():
        return None
    if chosen:
        return pathlib.Path(os.path.expanduser(chosen))
    # JAX's own folder may be set to nothing, which turns its cache off. It may also be a bucket,
    # which is no place for a file that is renamed.
    if (own := of_jax["jax_compilation_cache_dir"]) is not None and "://" not in str(own):
        return pathlib.Path(os.path.expanduser(own), "jaxrs") if own else None
    variable, usual = {
        "win32": ("LOCALAPPDATA", "~/AppData/Local"),
        "darwin": ("XDG_CACHE_HOME", "~/Library/Caches"),
    }.get(sys.platform, ("XDG_CACHE_HOME", "~/.cache"))
    parent = pathlib.Path(os.environ.get(variable) or os.path.expanduser(usual))
    return parent / "jaxrs" if parent.is_absolute() else None


def path_of(device: Any, *facts: object) -> pathlib.Path | None:
    """The entry of a kernel that the facts describe, compiled here and now for a device."""
    parent, source = folder(), _source()
    if parent is None or source is None:
        return None
    versions = [sys.version, *(x.__version__ for x in (jax, jaxlib.version, np, scipy))]
    card = device.client.platform_version, device.device_kind, device.id
    settings = os.environ.get("XLA_FLAGS"), sorted(jax.config.values.items())
    text = repr((source, versions, _processor(), card, settings, facts))
    return parent / (hashlib.sha256(text.encode()).hexdigest() + _ENTRY)


def read(path: pathlib.Path) -> Any:
    """What an entry holds, or None if it is missing, damaged or another user's."""
    try:
        with path.open("rb") as file:
            # An entry is code, so nobody else may supply it.
            if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            content = pickle.loads(zlib.decompress(file.read()))  # zlib verifies a checksum.
    except (OSError, zlib.error, ImportError, AttributeError):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return content


def write(path: pathlib.Path, content: Any) -> None:
    """Add an entry if the disk allows it, and keep to the limit."""
    # The state of a user's optimiser may be of a class that pickle cannot name.
    with contextlib.suppress(OSError, pickle.PicklingError, AttributeError):
        data = zlib.compress(pickle.dumps(content), 1)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle, unfinished = tempfile.mkstemp(_UNFINISHED, dir=path.parent)
        try:
            with open(handle, "wb") as file:
                file.write(data)
            os.replace(unfinished, path)
        finally:
            pathlib.Path(unfinished).unlink(missing_ok=True)
        _trim(path.parent)


def _trim(parent: pathlib.Path) -> None:
    """What a killed process left unfinished ages like any entry. Other files are never touched."""
    files = []
    for file in parent.iterdir():
        if file.suffix in (_ENTRY, _UNFINISHED):
            with contextlib.suppress(FileNotFoundError):  # Another process is trimming too.
                files.append((file.stat(), file))
    room = _limit()
    for about, file in sorted(files, key=lambda pair: -pair[0].st_mtime_ns):
        if (room := room - about.st_size) < 0:
            file.unlink(missing_ok=True)


def _limit() -> int:
    chosen = jax.config.values["jax_compilation_cache_max_size"]
    return LIMIT if chosen < 0 else int(chosen)


def _source() -> str | None:
    """The digest of this library's code. None if a file has changed since it was imported, as one
    does in an upgrade, since the code that is running may then be of either version."""
    try:
        files = sorted(pathlib.Path(jaxrs.__file__).parent.rglob("*.py"))
        if files and max(file.stat().st_ctime for file in files) < jaxrs._IMPORTED:
            return _digest_of(tuple(files))
    except OSError:
        pass
    return None


@functools.cache
def _digest_of(files: tuple[pathlib.Path, ...]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def _processor() -> list[str]:
    """The instructions that it has. The nodes of a cluster may differ, and yet share a home."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        if found := {line for line in lines if line.startswith(("flags", "Features"))}:
            return sorted(found)
    return [platform.node(), platform.machine()]
