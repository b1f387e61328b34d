"""The devices of this machine, and the way to a cluster of others."""

import collections
import contextlib
import importlib.metadata
import os
import platform
from typing import Any

import jax

import jaxrs
from jaxrs._compile.limits import core_count
from jaxrs._sweep import device


def report() -> str:
    """What `jaxrs info` prints."""
    kinds = collections.Counter(one.device_kind for one in jax.local_devices())
    precision = jax.dtypes.canonicalize_dtype(float).name
    versions = [f"jaxrs {jaxrs.__version__}", f"Python {platform.python_version()}"]
    for name in ("jax", "xarray", "zarr", "distributed"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions.append(f"{name} {importlib.metadata.version(name)}")
    refused = ", so jaxrs will refuse to compute: unset JAX_ENABLE_X64"
    rows = {
        "versions": ", ".join(versions),
        "backend": jax.default_backend(),
        "devices": ", ".join(f"{count} × {kind}" for kind, count in kinds.items()),
        "precision": precision + refused * (precision != "float64"),
        "cores": f"{core_count()}, with {device.thread_count()} batches in flight",
        "free memory": f"{device.free_device_memory() / 1e9:.1f} GB",
    }
    return "\n".join(f"{name:<13}{value}" for name, value in rows.items())


def client_of(scheduler: str | None) -> contextlib.AbstractContextManager[Any]:
    """A Dask client for an address or a scheduler file; None for none."""
    if scheduler is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise RuntimeError("--scheduler needs Dask: install jaxrs[dask]") from None
    if os.path.isfile(scheduler):
        return Client(scheduler_file=scheduler, set_as_default=False)
    if ":" not in scheduler:
        raise ValueError(f"--scheduler takes HOST:PORT or a file that exists, not {scheduler!r}")
    return Client(scheduler, set_as_default=False)
