"""One writer at a time, on file systems that have no locks.

The writer keeps a file with its name in it, and rewrites that every few seconds. Another run on the
same machine asks whether that process lives. One elsewhere watches whether the file still changes,
which needs no agreement between their clocks.
"""

import contextlib
import itertools
import json
import socket
import threading
import time
import uuid
from collections.abc import Iterator

import psutil

from jaxrs._sweep.folder import Folder

BEAT = 3.0
"""The seconds between two rewritings."""

_SILENT_BEATS = 5  # After so many, the writer is taken for dead.
_SETTLING = 0.05  # The seconds in which the later of two simultaneous claims arrives.


@contextlib.contextmanager
def held(folder: Folder, key: str) -> Iterator[None]:
    """The lease, for as long as the context lasts. It raises if another run has it."""
    process = psutil.Process()
    own = {"host": socket.gethostname(), "pid": process.pid, "born": process.create_time()}
    own["run"], stop = uuid.uuid4().hex, threading.Event()

    def write(beat: int) -> None:
        folder.write(key, json.dumps(own | {"beat": beat}).encode())

    def is_ours() -> bool:
        return bool(folder.mapping(key).get("run") == own["run"])

    def keep() -> None:
        for beat in itertools.takewhile(lambda _: not stop.wait(BEAT), itertools.count(1)):
            with contextlib.suppress(OSError):  # A full disk is for the writer to report.
                write(beat)

    if not _is_alive(folder, key):
        write(0)
        time.sleep(_SETTLING)
    if not is_ours():
        holder = folder.mapping(key)
        raise RuntimeError(
            f"{folder} is being written by another run, the process {holder.get('pid')} on "
            f"{holder.get('host')}: wait for that to end, or stop it"
        )
    (keeper := threading.Thread(target=keep, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()
        with contextlib.suppress(OSError):
            folder.delete(key)


def _is_alive(folder: Folder, key: str) -> bool:
    if not (holder := folder.mapping(key)):
        return False
    if holder.get("host") == socket.gethostname():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(holder["pid"])
            is_same = abs(process.create_time() - holder["born"]) < 2
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        return False
    for _ in range(2 * _SILENT_BEATS):
        time.sleep(BEAT / 2)
        if (now := folder.mapping(key)) != holder:
            return bool(now)
    return False
