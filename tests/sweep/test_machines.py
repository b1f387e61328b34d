"""Other processes and other devices."""

import os
import pathlib
import random
import re
import signal
import subprocess
import sys
import threading
import time

import jax
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import jaxrs
from jaxrs import Options, models, sweep
from jaxrs._cli.main import main
from jaxrs._problem.arguments import gather, posed
from jaxrs._sweep import device
from jaxrs._sweep.batched import Accelerated
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.work import Work
from tests.examples import MAGNET, close

ROOT = pathlib.Path(__file__).parents[2]
GRID = {"temperature": np.linspace(0.5, 2, 400), "field": np.linspace(0.01, 1, 50)}

KILLED = """
import os, sys
import jax, optax, xarray, zarr, fsspec, jaxrs._sweep.store, jaxrs._sweep.sweep
for _ in sys.stdin:  # A fork for each run spares the imports.
    if not (child := os.fork()):
        import numpy as np
        from tests.examples import MAGNET
        print(os.getpid(), flush=True)
        grid = {"temperature": np.linspace(0.5, 2, 400), "field": np.linspace(0.01, 1, 50)}
        jaxrs.sweep(MAGNET, **grid, store=sys.argv[1], options=jaxrs.Options(chunk_size=50))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""

FOUR = """
import sys, jax, numpy as np, jaxrs
from tests.examples import MAGNET
from jaxrs._sweep.batched import Batched
used, done = set(), Batched._done
Batched._done = lambda *given: used.add(given[-1].id) or done(*given)
grid = {"temperature": np.linspace(0.5, 2, 400), "field": np.linspace(0.01, 1, 50)}
jaxrs.sweep(MAGNET, **grid).to_netcdf(sys.argv[1])
assert used == {0, 1, 2, 3}, used
"""


def finished(path):
    return len(list(path.glob("_ledger/checksums/c/*")))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(tmp_path):
    path, chance = tmp_path / "scan.zarr", random.Random(0)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", KILLED, path], cwd=ROOT, **pipes) as runner:
        for kill in range(8):
            before = finished(path)
            print(file=runner.stdin, flush=True)
            child = int(runner.stdout.readline())
            if kill == 0:  # While the store is being made.
                wait_until(lambda: any(tmp_path.iterdir()))
            else:
                wait_until(lambda before=before: finished(path) > before)
            time.sleep(chance.uniform(0, 0.03))
            os.kill(child, signal.SIGKILL)
            assert int(runner.stdout.readline()) == -signal.SIGKILL
            assert finished(path) >= before
        runner.stdin.close()
    part = xr.open_zarr(path)
    assert 0 < part["ok"].sum() < part["ok"].size
    assert part["m"].where(part["ok"], 0).notnull().all()
    unbroken = sweep(MAGNET, **GRID, store=tmp_path / "unbroken.zarr")
    xr.testing.assert_allclose(sweep(MAGNET, **GRID, store=path), unbroken, rtol=1e-13, atol=1e-15)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["scan.zarr", "unbroken.zarr"]


@pytest.mark.slow
def test_a_cluster_survives_the_death_of_a_worker(tmp_path, monkeypatch):
    names = {"__name__": "__main__", "jaxrs": jaxrs}  # As in a notebook: no file, and no import.
    exec("def bowl(x, a, b): return jaxrs.log2cosh(x - a * b)", names)
    model = jaxrs.Model(names["bowl"], {"x": jaxrs.Order(None, None, "min")}, starts=[{"x": 0}])
    grid, path = (
        {"a": np.linspace(1, 2, 150) / 3, "b": np.linspace(1, 2, 7)},
        tmp_path / "scan.zarr",
    )
    monkeypatch.setenv("JAX_ENABLE_X64", "0")
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        victim = min(client.run(os.getpid).values())

        def kill():
            wait_until(lambda: finished(path) > 10)
            os.kill(victim, signal.SIGKILL)
            names["at"] = finished(path)

        killer = threading.Thread(target=kill)
        killer.start()
        options = Options(client=client, chunk_size=7)
        stored = sweep(model, **grid, store=path, options=options)
        killer.join()
        assert names["at"] < 150
        close(stored["x"], np.outer(*grid.values()), rtol=1e-12)
        xr.testing.assert_allclose(stored, sweep(model, **grid), rtol=1e-13, atol=1e-15)
        xr.testing.assert_equal(stored, sweep(model, **grid, options=options))

        shell = "sweep binary-perceptron --ansatz high_t alpha_beta=1:2:5 gamma=0.9 --scheduler"
        main([*shell.split(), cluster.scheduler_address, "--store", str(tmp_path / "hot.zarr")])
        assert xr.open_zarr(tmp_path / "hot.zarr")["ok"].all()


@pytest.mark.slow
def test_four_devices_give_the_answers_of_one(tmp_path):
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run(
        [sys.executable, "-c", FOUR, tmp_path / "four.nc"], cwd=ROOT, env=four, check=True
    )
    xr.testing.assert_allclose(
        xr.load_dataset(tmp_path / "four.nc"), sweep(MAGNET, **GRID), rtol=1e-13
    )


@pytest.fixture
def accelerator(monkeypatch):
    """The CPU stands in for a GPU. The list holds the size of each batch that is run."""
    sizes, done = [], Accelerated._done
    monkeypatch.setattr(device, "is_accelerator", lambda: True)
    monkeypatch.setattr(Accelerated, "_done", lambda *x: sizes.append(len(x[1])) or done(*x))
    return sizes


def test_an_accelerator_runs_the_same_stages_in_large_batches(request):
    told = Options(evidence=True)
    usual = sweep(MAGNET, **GRID, options=told)
    sizes = request.getfixturevalue("accelerator")
    large = sweep(MAGNET, **GRID, options=told)
    xr.testing.assert_allclose(large, usual, rtol=1e-13, atol=1e-13)
    assert large["evidence_searched"].mean() < 0.2
    assert set(sizes) == {1024}
    solver = Work(MAGNET, Grid(posed(MAGNET), GRID), Options(), 1, False).solver
    assert [device.batch_size(solver, n) for n in (5, 10**5, 10**8)] == [1024, 4096, 2**16]


def test_a_batch_shrinks_until_its_compiled_kernels_fit(accelerator, monkeypatch):
    grid, options = Grid(posed(MAGNET), GRID), Options(threads=2 * jax.local_device_count())
    taken = Work(MAGNET, grid, options, grid.count, False).machine(grid).memory()
    # Half of the memory is spared, and two batches are in flight: so a third of one fits.
    monkeypatch.setattr(device, "free_device_memory", lambda: 4 * taken // 3)
    result = sweep(MAGNET, **GRID, options=options)
    assert set(accelerator) == {256}
    close(result["m"], np.tanh((result["m"] + result["field"]) / result["temperature"]))


@pytest.mark.parametrize(
    "model",
    [MAGNET, models.LinearStudent("tanh", prior="dense"), models.CompressedSensing()],
    ids=lambda model: model.name,
)
def test_kernels_lower_for_cuda_with_no_host_callback(model):
    """`make gpu-compile` goes further, with more models and NVIDIA's compiler."""
    point = {x: 0.5 for x in model.parameters if x not in model._definition.defaults}
    point |= {x: np.eye(2) for x in model.parameters if x == "penalty_matrix"}
    grid = Grid(posed(model), gather(posed(model), None, point))
    solver = Work(model, grid, Options(), 1, False).solver
    for _, kernel, shapes in Accelerated(solver.tasks, solver.ladder(False), grid, 64).kernels():
        text = jax.export.export(jax.jit(kernel.function), platforms=["cuda"])(
            *shapes
        ).mlir_module()
        assert not re.search(r"custom_call @\w*(callback|lapack)|outfeed|stablehlo.send", text)
