"""Stores on the systems that users have, each of which is simulated."""

import errno
import fcntl
import json
import os
import pathlib
import shutil
import threading
import types

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

from jaxrs import Model, Options, Order, sweep
from jaxrs._cli.main import main
from jaxrs._compile import limits
from jaxrs._sweep import cluster, device, lease
from jaxrs._sweep.folder import Folder
from jaxrs._sweep.work import Work
from tests.examples import MAGNET

GRID = {"temperature": np.linspace(0.5, 2, 7), "field": np.linspace(0.1, 1, 5)}
SMALL = Options(chunk_size=10)


def twins(q, Q, a):
    return (q - a) ** 2 + (Q - 2 * a) ** 2


FREE = Order(None, None, "min")
TWINS = Model(twins, {"q": FREE, "Q": FREE}, observables={"E/N": lambda q: q})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.zarr"


@pytest.fixture
def solved(monkeypatch):
    """The number of points in each part that is solved."""
    log, solve = [], Work.solve
    monkeypatch.setattr(Work, "solve", lambda *x, **k: log.append(x[1].count) or solve(*x, **k))
    return log


def refusing(code):
    def call(*arguments, **keywords):
        raise OSError(code, os.strerror(code))

    return call


def test_names_that_differ_only_in_case_get_folders_of_their_own(path, solved):
    for _ in range(2):
        result = sweep(TWINS, a=[1, 2], store=path, options=Options(outputs=["q", "Q"]))
        np.testing.assert_allclose([result["q"], result["Q"]], [[1, 2], [2, 4]])
    names = [x.name.casefold() for x in path.iterdir()]
    assert len(names) == len({*names})
    assert solved == [2]
    np.testing.assert_allclose(xr.open_zarr(path)["Q_upper"], [2, 4])


def test_a_name_that_no_file_can_hold_is_refused_before_any_work(path, solved):
    with pytest.raises(ValueError, match="cannot hold a variable named 'E/N'"):
        sweep(TWINS, a=[1, 2], store=path)
    assert not solved
    assert not path.exists()


def test_an_address_is_no_local_folder(tmp_path, monkeypatch, solved):
    monkeypatch.chdir(tmp_path)
    address = f"memory://{tmp_path.name}/scan.zarr"
    for _ in range(2):
        result = sweep(MAGNET, **GRID, store=address, options=SMALL).load()
    assert solved == [10, 10, 10, 5]
    xr.testing.assert_equal(result, sweep(MAGNET, **GRID))
    with pytest.raises(SystemExit):
        main(["sweep", "sk", "temperature=1,2", "--store", "nowhere://bucket/scan.zarr"])
    with pytest.raises(ValueError, match="unknown scheme 'nowhere'"):
        sweep(MAGNET, **GRID, store="nowhere://bucket/scan.zarr")
    assert not [*tmp_path.iterdir()]


def test_an_empty_folder_is_filled_with_no_lock_or_hard_link(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", refusing(errno.ENOLCK))
    monkeypatch.setattr(os, "link", refusing(errno.EPERM))
    monkeypatch.chdir(tmp_path)
    before = tmp_path.stat().st_ino
    assert sweep(MAGNET, **GRID, store=".")["ok"].all()
    assert tmp_path.stat().st_ino == before


def test_a_finished_store_opens_on_a_read_only_mount(path, monkeypatch):
    first = sweep(MAGNET, **GRID, store=path).load()
    for name in ("write_bytes", "mkdir", "unlink", "replace"):
        monkeypatch.setattr(pathlib.Path, name, refusing(errno.EROFS))
    xr.testing.assert_identical(sweep(MAGNET, **GRID, store=path), first)


def test_the_lease_of_another_node_holds_only_while_it_is_renewed(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT", 0.01)
    folder, beats = Folder(tmp_path), iter(range(100))

    def renew(_seconds=0):
        folder.write("lease", json.dumps({"host": "node7", "pid": 1, "beat": next(beats)}).encode())

    renew()
    with monkeypatch.context() as alive:
        alive.setattr(lease, "time", types.SimpleNamespace(sleep=renew))
        with pytest.raises(RuntimeError, match="process 1 on node7"), lease.held(folder, "lease"):
            pass
    with lease.held(folder, "lease"):
        assert json.loads(folder.read("lease"))["pid"] == os.getpid()


def test_a_scan_too_large_for_its_disk_is_refused(path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(total=999, free=99))
    with pytest.raises(OSError, match=r"would need .* GB"):
        sweep(MAGNET, **GRID, store=path)
    assert not path.exists()


def test_a_store_grows_finer_and_wider_and_solves_each_point_once(path, solved):
    grids = [
        GRID,
        GRID | {"temperature": np.linspace(0.5, 2, 13)},
        {"temperature": np.linspace(0.25, 2, 15), "field": [0.05, *GRID["field"], 3]},
        {"temperature": np.linspace(0.25, 2, 15), "field": [4, 3, 0.05, *GRID["field"]]},
    ]
    for grid in grids:
        grown = sweep(MAGNET, **grid, store=path, options=SMALL).load()
        assert sum(solved) == grown["ok"].size
    xr.testing.assert_allclose(grown, sweep(MAGNET, **grid), rtol=1e-12)
    xr.testing.assert_equal(xr.open_zarr(path), grown)
    with pytest.raises(ValueError, match="holds another sweep"):
        sweep(MAGNET, **GRID, store=path)


def test_a_store_does_not_grow_under_another_model(path):
    sweep(MAGNET, **GRID, store=path)
    with pytest.raises(ValueError, match="holds another sweep"):
        sweep(
            MAGNET,
            **GRID | {"field": np.linspace(0.1, 1, 9)},
            store=path,
            options=Options(nodes=64),
        )


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/job_7/memory.max": "3000",
                "slurm/memory.max": "max",
                "cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/slurm/job_7\n2:cpu,cpuacct:/box",
            {
                "memory/slurm/job_7/memory.limit_in_bytes": "3000",
                "cpu/box/cpu.cfs_quota_us": "100000",
                "cpu/box/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_the_limits_of_a_job_are_seen(tmp_path, monkeypatch, membership, files):
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)
    assert (limits.memory_limit(), limits.core_count()) == (3000, 1)


def test_a_chunk_fills_a_batch_on_each_device_of_a_worker(monkeypatch):
    monkeypatch.setattr(device.jax, "local_device_count", lambda: 4)
    assert [device.share_of_a_chunk(n) for n in (1, 4096, 20_000)] == [1, 1024, 4096]


def test_a_cluster_with_no_worker_is_reported_and_waited_for(path, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE", 0.0)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "processes": False,
        "protocol": "tcp://",
    }
    with LocalCluster(n_workers=0, **local) as workers, Client(workers) as client:
        told = []

        def warn(message, *_, **__):
            told.append(message)
            threading.Thread(target=workers.scale, args=(1,)).start()

        monkeypatch.setattr(cluster, "warnings", types.SimpleNamespace(warn=warn))
        result = sweep(MAGNET, **GRID, store=path, options=Options(client=client, chunk_size=20))
    assert "has no worker" in told[0]
    assert result["ok"].all()
