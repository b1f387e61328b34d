import errno
import json
import pathlib
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import jaxrs
from jaxrs import Model, Options, Order, Parameter, Status, sweep
from jaxrs._sweep import store
from jaxrs._sweep.chunks import chunks_of
from jaxrs._sweep.work import Work
from tests.examples import MAGNET, close, magnetisation
from tests.released import STORES

GRID = {"temperature": np.linspace(0.5, 2, 7), "field": np.linspace(0.1, 1, 5)}
SMALL = Options(chunk_size=10)
SAMPLE = pathlib.Path(__file__).parents[1] / "data" / "store_format_1.zarr"
SOURCE = """
import jaxrs
def helper(a):
    return SCALE * a
def bowl(x, a):
    return (x - helper(a) - config.shift) ** 2
model = jaxrs.Model(bowl, {"x": jaxrs.Order(None, None, "min")}, starts=[{"x": 0}])
"""


def written(source=SOURCE, scale=1.0, shift=0.0):
    names = {"SCALE": scale, "config": type("Config", (), {"shift": shift})}
    exec(source, names)
    return names["model"]


def files(path):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns)
        for file in path.rglob("*")
        if file.is_file()
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.zarr"


@pytest.fixture
def solved(monkeypatch):
    """The number of points in each chunk that is solved. Setting `fail` makes that one raise."""

    class Log(list):
        fail = None

    log, solve = Log(), Work.solve

    def spy(work, grid, *rest, **more):
        if len(log) == log.fail:
            raise KeyboardInterrupt
        log.append(grid.count)
        return solve(work, grid, *rest, **more)

    monkeypatch.setattr(Work, "solve", spy)
    return log


def test_plain_xarray_opens_what_a_sweep_in_memory_gives(path):
    result, usual = sweep(MAGNET, **GRID, store=path, options=SMALL), sweep(MAGNET, **GRID)
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(path)
    for stored in (result, plain):
        xr.testing.assert_equal(stored, usual)
        assert (stored["ok"].dtype, stored["status"].dtype) == (bool, np.int8)
    assert list(result.data_vars) == list(usual.data_vars)
    assert plain["beta_f"].attrs == usual["beta_f"].attrs
    assert plain.attrs.items() >= usual.attrs.items()
    assert json.loads(plain.attrs["jaxrs_settings"])["nodes"] == 32
    result.to_netcdf(path.with_suffix(".nc"))
    xr.testing.assert_equal(xr.load_dataset(path.with_suffix(".nc")), usual)


def test_tables_vectors_and_single_points(tmp_path):
    table = pd.DataFrame({"temperature": [0.5, 1, 2], "field": [0.3, 0.2, 0.1]})
    result = sweep(MAGNET, params=table, store=tmp_path / "a", options=Options(chunk_size=2))
    close(result["m"], [magnetisation(*row) for row in table.values])
    assert result["field"].dims == ("point",)
    assert sweep(MAGNET, params=table.set_axis([4, 5, 6]))["point"].values.tolist() == [4, 5, 6]
    point = sweep(MAGNET, temperature=0.5, store=tmp_path / "b")
    xr.testing.assert_equal(point, sweep(MAGNET, temperature=0.5))
    model = Model(
        lambda x, target, scale: ((x - scale * target) ** 2).sum(),
        {"x": Order(None, None, "min", shape=2)},
        parameters={"target": Parameter(rank=1)},
    )
    vectors = sweep(model, target=[1, -2], scale=[1, 2, 3], store=tmp_path / "c", options=SMALL)
    close(vectors["x"], np.outer([1, 2, 3], [1, -2]))


def test_ctrl_c_loses_only_the_chunk_in_hand(path, solved):
    solved.fail = 2
    with pytest.raises(KeyboardInterrupt):
        sweep(MAGNET, **GRID, store=path, options=SMALL)
    part = xr.open_zarr(path).load()
    assert part["ok"].sum() == 20
    assert (part["status"][4:] == Status.NOT_COMPUTED).all()
    assert part["m"].notnull().equals(part["ok"])

    solved.fail = None
    whole = sweep(MAGNET, **GRID, store=path, options=Options(threads=1, chunk_size=3))
    sweep(MAGNET, **GRID, store=path)
    assert solved == [10, 10, 10, 5]
    xr.testing.assert_equal(whole, sweep(MAGNET, **GRID))


def test_a_full_disk_leaves_it_resumable(path, monkeypatch):
    left, write = [15], zarr.Array.__setitem__

    def filling(array, *arguments):
        left[0] -= array.ndim == 2
        if left[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(array, *arguments)

    monkeypatch.setattr(zarr.Array, "__setitem__", filling)
    with pytest.raises(OSError, match=r"No space left.*go on from there"):
        sweep(MAGNET, **GRID, store=path, options=SMALL)
    assert xr.open_zarr(path)["ok"].sum() == 20
    monkeypatch.undo()
    xr.testing.assert_equal(sweep(MAGNET, **GRID, store=path), sweep(MAGNET, **GRID))


DAMAGE = {
    "flipped": lambda file: file.write_bytes(b"\x01" + file.read_bytes()[1:-1] + b"\x07"),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:2]),
    "emptied": lambda file: file.write_bytes(b""),
    "deleted": pathlib.Path.unlink,
    "swapped": lambda file: shutil.copy(file.parents[1] / "0" / "0", file),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_found_and_mended(path, solved, kind):
    sound = sweep(MAGNET, **GRID, store=path, options=SMALL).load()
    DAMAGE[kind](path / "m/c/3/0")
    DAMAGE["cut"](path / "_ledger/checksums/c/1")
    DAMAGE["flipped"](path / "field/c/0")
    (path / "m/c/0/0.1234.partial").touch()
    with pytest.warns(RuntimeWarning, match="2 damaged chunks"):
        xr.testing.assert_identical(sweep(MAGNET, **GRID, store=path), sound)
    assert solved[4:] == [10, 5]
    assert not list(path.rglob("*.partial"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"field": np.linspace(0.1, 1, 6)}, "field is 5 values from 0.1 to 1.0, and not 6 values"),
        ({"field": np.geomspace(0.1, 1, 5)}, "field has other values"),
        ({"field": xr.DataArray(GRID["field"], dims="k")}, "field lies along"),
        ({"options": Options(nodes=64)}, r"Options\(nodes=32\), and not 64"),
        ({"options": Options(outputs="m")}, "outputs="),
        ({"init": {"m": 0.5}}, "another init"),
    ],
)
def test_another_call_is_refused_untouched(path, change, message):
    sweep(MAGNET, **GRID, store=path)
    before = files(path)
    with pytest.raises(ValueError, match=message):
        sweep(MAGNET, **GRID | change, store=path)
    with pytest.raises(ValueError, match="in the order temperature, field, and not field, temp"):
        sweep(MAGNET, **dict(reversed(GRID.items())), store=path)
    assert files(path) == before


def test_an_edit_makes_another_model(path, solved):
    sweep(written(), a=[1, 2], store=path)
    noted = SOURCE.replace("a):\n", 'a):\n    """Described."""\n\n    # And commented.\n')
    sweep(written(noted), a=[1, 2], store=path)
    assert solved == [2]
    for other in (
        written(SOURCE.replace("SCALE * a", "SCALE * a + (a > 99)")),
        written(scale=1 + 1e-12),
        written(shift=0.01),
    ):
        with pytest.raises(ValueError, match="bowl has been edited"):
            sweep(other, a=[1, 2], store=path)
    with pytest.raises(ValueError, match="its model is bowl, and not magnet_beta_f"):
        sweep(MAGNET, **GRID, store=path)


def test_keywords_and_boundary_states_are_part_of_a_model(path):
    energy = "lambda a: config.shift + clip(a - 99, min=0)"
    edge = f"boundary_states=[jaxrs.BoundaryState({energy}, dict(x=9))]"
    source = "from jax.numpy import clip" + SOURCE.replace(" - config.shift", "")
    source = source.replace("starts=", f"{edge}, starts=")
    sweep(written(source), a=[1, 2], store=path)
    for other in (written(source, shift=-1.0), written(source.replace("min=", "max="))):
        with pytest.raises(ValueError, match="has been edited"):
            sweep(other, a=[1, 2], store=path)


def test_nan_outputs_and_added_variables_are_no_damage(path, solved):
    table = pd.DataFrame({"a": [1, 2]}, pd.MultiIndex.from_tuples([(0, 1), (0, 2)]))
    model = written(SOURCE.replace("starts=", "observables={'y': lambda x: (-x) ** 0.5}, starts="))
    first = sweep(model, params=table, store=path).load()
    xr.Dataset({"mine": ("point", [3, 4])}).to_zarr(path, mode="a", consolidated=False)
    xr.testing.assert_identical(sweep(model, params=table, store=path), first)
    assert solved == [2]
    assert first["y"].isnull().all()


def test_what_is_no_store_is_left_alone(tmp_path, path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "thesis.tex").write_text("mine")
    sweep(MAGNET, **GRID).to_zarr(tmp_path / "saved", consolidated=False)
    sweep(MAGNET, **GRID, store=path)
    about = json.loads((path / "zarr.json").read_text())
    about["attributes"] |= {"jaxrs_format": 3, "jaxrs_version": "9.0"}
    (path / "zarr.json").write_text(json.dumps(about))
    before = files(tmp_path)
    for name in ("notes", "notes/thesis.tex", "saved"):
        with pytest.raises(ValueError, match="not a store that a sweep made"):
            sweep(MAGNET, **GRID, store=tmp_path / name)
    with pytest.raises(ValueError, match=r"format 3, from jaxrs 9\.0.*upgrade"):
        sweep(MAGNET, **GRID, store=path)
    assert files(tmp_path) == before
    with pytest.raises(TypeError, match="path of a folder"):
        sweep(MAGNET, **GRID, store=True)


def test_a_second_run_is_refused_while_the_first_writes(path, monkeypatch):
    write, refusals = store.Store.write, []

    def interrupted(*arguments):
        with pytest.raises(RuntimeError, match="being written by another run") as refusal:
            sweep(MAGNET, **GRID, store=path)
        refusals.append(refusal)
        write(*arguments)

    monkeypatch.setattr(store.Store, "write", interrupted)
    assert sweep(MAGNET, **GRID, store=path)["ok"].all()
    assert refusals


def test_the_store_of_format_1_opens_and_resumes(path, solved):
    """It lacks its last chunk. It was made under Python 3.12, with a later jax than 0.10."""
    shutil.copytree(SAMPLE, path)
    old = xr.open_zarr(path).load()
    assert old["status"].values.tolist() == [[0, 0], [0, 0], [1, 1]]
    grid = {"temperature": [0.5, 1, 2], "field": [0.1, 0.2]}
    new = sweep(MAGNET, **grid, store=path, options=Options(outputs="m"))
    assert solved == [2]
    xr.testing.assert_equal(new.isel(temperature=[0, 1]), old.isel(temperature=[0, 1]))
    close(new["m"], [[magnetisation(t, h) for h in grid["field"]] for t in grid["temperature"]])


@pytest.mark.parametrize(
    "name", [x if x == "plain" else pytest.param(x, marks=pytest.mark.slow) for x in STORES]
)
def test_stores_of_users_models_from_the_first_release_resume(tmp_path, solved, name):
    """Each lacks its last chunk."""
    shutil.unpack_archive(SAMPLE.with_name("users_stores_format_1.zip"), tmp_path)
    (model, grid), path = STORES[name], tmp_path / f"{name}.zarr"
    old = xr.open_zarr(path).load()
    new = sweep(model, **grid, store=path)
    assert solved == [2]
    xr.testing.assert_equal(new.isel(temperature=0), old.isel(temperature=0))
    assert new["ok"].isel(temperature=1).all()
    fresh = sweep(model, **grid)
    xr.testing.assert_allclose(new.where(new["ok"]), fresh.where(new["ok"]), rtol=2e-8, atol=1e-11)


@pytest.mark.parametrize("shape", [(), (1,), (10,), (3, 4, 5), (7, 1, 2), (70, 3, 45)])
@pytest.mark.parametrize("wanted", [1, 4, 19, 1000, 3000])
def test_chunks_cover_a_grid_once(shape, wanted):
    chunks, covered = chunks_of(shape, wanted), np.zeros(shape)
    for index in range(chunks.total):
        covered[chunks.region(index)] += 1
        assert 0 < chunks.points(index) <= wanted
    assert (covered == 1).all()


def test_large_chunks_are_cubes_so_that_few_points_lie_on_their_faces():
    assert chunks_of((100, 100, 100), 125_000).one == (50, 50, 50)
    assert chunks_of((1000, 3, 1000), 30_000).one == (100, 3, 100)


def test_a_grid_too_large_for_memory_may_be_stored(path, solved, monkeypatch):
    monkeypatch.setattr(jaxrs._sweep.device, "free_memory", lambda: 1000)
    with pytest.raises(MemoryError, match="store="):
        sweep(MAGNET, **GRID)
    assert sweep(MAGNET, **GRID, store=path)["ok"].all()
