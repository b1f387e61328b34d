import threading

import jax
import numpy as np
import pytest
import xarray as xr

import jaxrs
from jaxrs import Model, Options, Order, Parameter, Status, sweep
from jaxrs._sweep.batches import run_batches
from tests.examples import MAGNET, SK, close, magnetisation, sk_overlap

VECTOR = Model(
    lambda x, target, scale: ((x - scale * target) ** 2).sum(),
    {"x": Order(None, None, "min", shape=2)},
    parameters={"target": Parameter(rank=1)},
)


def test_axes_of_any_kind_in_the_order_given():
    grid = sweep(MAGNET, field=np.float32([0.5, -0.25]), temperature=range(3, 0, -1))
    assert grid["m"].dims == ("field", "temperature")
    assert grid["temperature"].values.tolist() == [3, 2, 1]
    assert list(grid.data_vars) == [*MAGNET.outputs, "ok", "status"]
    assert grid["ok"].all()
    close(grid["m"], [[magnetisation(t, h) for t in (3, 2, 1)] for h in (0.5, -0.25)])


def test_scalars_and_defaults_are_coordinates():
    grid = sweep(MAGNET, temperature=0.5)
    assert not grid.dims
    assert (grid["field"].item(), grid["temperature"].item()) == (0, 0.5)
    close(grid["m"], magnetisation(0.5, 0))
    assert sweep(MAGNET, temperature=[0.5]).sizes == {"temperature": 1}


def test_arrays_that_share_a_dimension_are_paired():
    path = xr.DataArray([0.5, 1.0, 2.0], coords={"step": [10, 20, 30]})
    line = sweep(MAGNET, temperature=path, field=path / 10)
    assert line["m"].dims == ("step",)
    close(line["m"].sel(step=30), magnetisation(2, 0.2))
    axis = sweep(MAGNET, temperature=[1.0, 2.0])["temperature"]
    again = sweep(MAGNET, temperature=axis, field=axis / 10)
    close(again["m"].sel(temperature=2), magnetisation(2, 0.2))
    with pytest.raises(ValueError, match="field has 2 values along step"):
        sweep(MAGNET, temperature=path, field=path[:2])
    with pytest.raises(ValueError, match="disagree on the coordinate step"):
        sweep(MAGNET, temperature=path, field=path[::-1])
    with pytest.raises(ValueError, match="disagree on the coordinate temperature"):
        sweep(MAGNET, temperature=[2.0, 1.0], field=axis / 10)


def test_vector_parameters_and_outputs():
    one = sweep(VECTOR, target=[1, -2], scale=[1, 2, 3])
    assert one["x"].dims == ("scale", "x_dim_0")
    close(one["x"], np.outer([1, 2, 3], [1, -2]))
    targets = xr.DataArray(np.arange(6).reshape(3, 2), dims=["case", "component"])
    close(sweep(VECTOR, target=targets, scale=2)["x"], 2 * targets)
    with pytest.raises(ValueError, match="target must be a vector"):
        sweep(VECTOR, target=targets.values, scale=2)


@pytest.mark.slow
def test_no_answer_depends_on_the_batches():
    temperatures = np.geomspace(0.003, 3, 41)
    usual = sweep(SK, temperature=temperatures, field=0.1)
    other = sweep(SK, temperature=temperatures[::-1], field=0.1, options=Options(batch_size=3))
    xr.testing.assert_allclose(usual, other.sortby("temperature"), rtol=1e-10)
    assert usual["ok"].all()
    for index in (10, 30):
        close(usual["q"][index], jaxrs.solve(SK, temperature=temperatures[index], field=0.1)["q"])


def test_metastable_states_and_init():
    fields = np.linspace(-0.4, 0.4, 9)
    second = sweep(MAGNET, temperature=0.5, field=fields, options=Options(state=1, outputs="m"))
    assert list(second.data_vars) == ["m", "ok", "status"]
    assert second["ok"].values.tolist() == (abs(fields) < 0.266).tolist()
    up = sweep(MAGNET, temperature=0.5, field=fields, init={"m": 0.99})
    assert (up["m"] > 0).values.tolist() == (fields > -0.266).tolist()
    close(up["m"][2], second["m"][2])
    colder = sweep(MAGNET, temperature=0.45, field=fields, init=up)
    assert ((colder["m"] > 0) == (up["m"] > 0)).all()
    close(sweep(MAGNET, temperature=0.45, field=fields[::-1], init=up)["m"][::-1], colder["m"])


def test_bad_grids_are_refused_at_once():
    with pytest.raises(ValueError, match="temperature is empty"):
        sweep(MAGNET, temperature=[])
    with pytest.raises(ValueError, match=r"must be in \(0, inf\), not 0"):
        sweep(MAGNET, temperature=[1, 0])
    with pytest.raises(MemoryError, match=r"1000000 × 1000000 = 1e\+12 points needs 34,000.0 GB"):
        sweep(MAGNET, temperature=np.ones(10**6), field=np.ones(10**6))
    with pytest.raises(TypeError, match="vmap solve"):
        jax.grad(lambda t: sweep(MAGNET, temperature=t))(1.0)


def test_progress_bar(capsys):
    sweep(MAGNET, temperature=np.linspace(1, 2, 600), options=Options(progress=True))
    assert "100%" in capsys.readouterr().err


def test_every_point_is_finished_once_by_some_thread():
    finished, threads = [], set()

    def job(points):
        threads.add(threading.get_ident())
        finished.extend(points)

    run_batches(job, 1000, 7, threads=3)
    assert sorted(finished) == list(range(1000))
    assert len(threads) > 1


def test_an_error_stops_every_thread():
    calls = []

    def job(points):
        calls.append(points)
        if len(calls) == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batches(job, 10**12, 10, threads=2)


def test_an_element_of_a_vector_can_be_an_axis():
    grid = sweep(VECTOR, target=[1.0, np.array([2.0, 3.0])], scale=[1, 2])
    close(grid["x"].sel(target_1=3, scale=2), [2, 6])
    k = xr.DataArray([0.25, 0.5], dims="k")
    close(sweep(VECTOR, target=[k, 1 - k], scale=2)["x"].sel(k=0.25), [0.5, 1.5])
    with pytest.raises(ValueError, match="elements of target disagree"):
        sweep(VECTOR, target=[k, k[:1]], scale=2)


def test_points_that_break_a_requirement_or_diverge_are_flagged():
    model = Model(
        lambda x, a, b=None: (x - a) ** 2,
        {"x": Order(None, None, "min")},
        requires={"a must not be negative": lambda a: a >= 0},
        diverges=lambda a: a == 1,
        starts=[{"x": 0}],
    )
    grid = sweep(model, a=[-1, 1, 2])
    assert grid["status"].values.tolist() == [Status.OUT_OF_DOMAIN, Status.DIVERGES, Status.OK]
    assert "b" not in grid.coords
    with pytest.raises(ValueError, match="a must not be negative, but a = -1"):
        sweep(model, a=-1)


def test_points_that_need_different_rules_share_a_sweep():
    temperatures = [1, 0.5, 0.1, 0.03, 0.01]
    grid = sweep(SK, temperature=temperatures, field=0.1)
    close(grid["q"], [sk_overlap(temperature, 0.1) for temperature in temperatures])
