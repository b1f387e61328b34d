"""What a container or a batch job lets this process use, as Linux's control groups tell it.

A limit may be set on the process's own group, as Slurm sets it, or on any group above that.
"""

import contextlib
import math
import os
import pathlib
from collections.abc import Iterator

MEMBERSHIP, GROUPS = pathlib.Path("/proc/self/cgroup"), pathlib.Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes. It is infinite if there is none."""
    found = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min((float(x[0]) for x in found if x[0].isdigit()), default=math.inf)


def core_count() -> int:
    """Those that this process may use, and has the time on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    found = [*_settings("", "cpu.max"), *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    quotas = (math.ceil(int(x[0]) / int(x[1])) for x in found if x[0].isdigit())
    return min([cores or 1, *quotas])


def _settings(controller: str, *files: str) -> Iterator[list[str]]:
    """The words of some files in each group. The controller is "" in version 2 of the groups."""
    own = "/"
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = path if controller in controllers.split(",") else own
    group = pathlib.PurePosixPath(own.lstrip("/"))
    for folder in (group, *group.parents):
        with contextlib.suppress(OSError):
            texts = [(GROUPS / controller / folder / file).read_text() for file in files]
            yield " ".join(texts).split() or [""]
