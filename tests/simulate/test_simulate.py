"""The call itself, on samplers whose answers are known."""

import pickle

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrs
from jaxrs import Options, Status, models
from tests.examples import close

NET, TREE, STUDENT = models.BinaryPerceptron(), models.TreeCommittee(), models.LinearStudent()
COLD = {"alpha": 1, "temperature": 0.5, "gamma": 0.9}
OFFSET = 0.0


def bowl(x, a):
    return (x - a) ** 2


def noisy(key, size, a, bias=0.0, gap=0.0, stuck=0.0, failing=0.0, spoilt=0.0):
    z, luck = jax.random.normal(key, (2,)), jax.random.uniform(jax.random.fold_in(key, 1))
    return {
        "x": jnp.where(luck < spoilt, jnp.nan, a + OFFSET + bias / size + z[0]),
        "pair": z,
        "a_used": a + 0.5,
        "ok": luck >= failing,
        "disagreement": gap + 0.01 * z[1] + 0.5 * (luck < stuck),
    }


TOY = jaxrs.Model(bowl, {"x": jaxrs.Order(None, None, "min")}, sampler=noisy)


def test_errors_are_honest_and_points_independent():
    runs = jaxrs.simulate(TOY, size=10, samples=100, a=np.arange(200.0))
    scores = ((runs["x"] - runs["a"]) / runs["x_stderr"]).values
    close([scores.mean(), scores.std(), np.mean(scores[1:] * scores[:-1])], [0, 1, 0], atol=0.2)
    close(runs["x_stderr"].mean(), 0.1, rtol=0.02)
    close(runs["a_used"], runs["a"] + 0.5)
    assert runs["pair_stderr"].dims == ("a", "pair_dim_0")


def test_a_point_depends_on_its_seed_and_on_nothing_around_it(tmp_path):
    runs = jaxrs.simulate(TOY, size=[10, 20], seed=3, a=[1, 2])
    alone = jaxrs.simulate(TOY, size=20, seed=3, params={"a": 2}, options=Options(batch_size=5))
    xr.testing.assert_allclose(runs.sel(size=20, a=2), alone, rtol=1e-13)
    assert jaxrs.simulate(TOY, size=20, seed=4, a=2)["x"] != alone["x"]
    runs.to_netcdf(tmp_path / "runs.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "runs.nc"), runs)
    assert (runs.attrs["samples"], runs.attrs["seed"], runs.attrs["jaxrs_format"]) == (32, 3, 1)
    chosen = jaxrs.simulate(TOY, size=20, a=2, options=Options(outputs="x"))
    assert "pair" not in chosen


@pytest.mark.parametrize(
    ("trouble", "status"),
    [
        ({"gap": 0.003}, Status.OK),
        ({"gap": 0.02}, Status.NOT_EQUILIBRATED),
        ({"stuck": 0.03}, Status.NOT_EQUILIBRATED),
        ({"failing": 0.03}, Status.NOT_CONVERGED),
        ({"spoilt": 0.03}, Status.NOT_FINITE),
    ],
)
def test_one_bad_sample_flags_its_point(trouble, status):
    ((name, value),) = trouble.items()
    runs = jaxrs.simulate(TOY, size=10, samples=200, a=1, params={name: [0, value]})
    assert runs["status"].values.tolist() == [Status.OK, status]
    assert (runs["x"].notnull() == runs["ok"]).all()
    assert (runs["x_stderr"].notnull() == runs["ok"]).all()


def test_a_changed_global_is_noticed(monkeypatch):
    before = jaxrs.simulate(TOY, size=10, a=1)["x"]
    monkeypatch.setitem(noisy.__globals__, "OFFSET", 5.0)
    close(jaxrs.simulate(TOY, size=10, a=1)["x"], before + 5)


def test_a_parameter_may_set_a_shape():
    def counted(key, size, a, sweeps=3):
        return {"x": jnp.ones((sweeps, round(a * size))).sum() / size / sweeps}

    model = jaxrs.Model(bowl, TOY.order, sampler=counted)
    close(jaxrs.simulate(model, size=10, a=[0.51, 2])["x"], [0.5, 2])


def test_extrapolation():
    runs = jaxrs.simulate(TOY, size=[10, 20, 40], samples=50, a=np.arange(150.0), bias=30)
    limit = jaxrs.extrapolate(runs)
    scores = ((limit["x"] - limit["a"]) / limit["x_stderr"]).values
    close([scores.mean(), scores.std()], [0, 0.9], atol=0.2)
    assert "size" not in limit.dims

    curved = runs.isel(a=[0, 1]).copy(deep=True)
    curved["x"][:] = (2 + 3 / runs["size"] + 4000 / runs["size"] ** 2).values
    close(jaxrs.extrapolate(curved, degree=2)["x"], 2)
    assert (jaxrs.extrapolate(curved)["x_stderr"] > 5 * limit["x_stderr"][0]).all()
    curved["status"][1, 2], curved["ok"][1, 2] = Status.NOT_EQUILIBRATED, False
    assert jaxrs.extrapolate(curved)["x"].notnull().values.tolist() == [True, False]
    with pytest.raises(ValueError, match="at least 2 different sizes"):
        jaxrs.extrapolate(runs.sel(size=[10, 10]))


def test_the_plot_lays_points_on_the_theory():
    runs = jaxrs.simulate(TOY, size=[10, 20], a=[1, 2, 3], failing=[0, 1])
    ax = jaxrs.plot.simulation(runs.sel(size=10), "x", theory=TOY)
    lines = {line.get_label(): line for line in ax.lines}
    close(lines["theory"].get_ydata(), lines["theory"].get_xdata())
    close(
        ax.containers[0].lines[0].get_xydata().T.astype(float),
        [[1.5, 2.5, 3.5], runs["x"][:, 0, 0]],
    )
    assert len(lines["flagged"].get_xdata()) == 3
    ax = jaxrs.plot.simulation(runs.sel(a=2, failing=0), "x", theory=jaxrs.sweep(TOY, a=[1, 2]))
    close(ax.containers[0].lines[0].get_xdata().astype(float), [0.1, 0.05])
    close(ax.lines[-1].get_ydata(), 2)
    with pytest.raises(ValueError, match="no output 'y'"):
        jaxrs.plot.simulation(runs, "y")
    plt.close("all")


def test_rounding_is_recorded_and_poles_are_flagged():
    blocks = pickle.loads(pickle.dumps(models.LinearStudent(prior="blocks")))
    point = {"penalty": [0, 1], "fractions": [0.33, 0.67], "noise": 0.1, "temperature": [0, 0.1]}
    runs = jaxrs.simulate(blocks, size=20, samples=2, alpha=[0.11, 0.36, 0.99], **point)
    close(runs["alpha_used"][:, 0], [0.1, 0.35, 1])
    close(runs["fractions_used"][0, 0], [0.35, 0.65])
    assert (runs["status"] == Status.DIVERGES).values.tolist() == [[0, 1], [1, 1], [0, 0]]


@pytest.mark.parametrize(
    ("model", "call", "error", "message"),
    [
        (
            NET,
            COLD | {"size": 31, "options": Options(method="enumeration")},
            ValueError,
            "30.*temper",
        ),
        (NET, COLD | {"size": 10**6}, MemoryError, "limit is a size of about.*extrapolate"),
        (NET, COLD | {"options": Options(method="amp")}, ValueError, "enumeration, tempering"),
        (NET, COLD | {"time": 1}, TypeError, "no parameter 'time'"),
        (NET, COLD | {"size": 2.5}, ValueError, "size must be a positive integer"),
        (NET, COLD | {"size": [4, 4]}, ValueError, "twice"),
        (NET, COLD | {"samples": 1}, ValueError, "at least 2, for a standard error"),
        (NET, COLD | {"seed": -1}, ValueError, "seed must be"),
        (NET, COLD | {"gamma": 2}, ValueError, "gamma must be in"),
        (TREE, COLD | {"delta": 1}, TypeError, "needs a value for hidden_units"),
        (TREE, COLD | {"delta": 1, "hidden_units": [3, 4]}, ValueError, "odd integer"),
        (TREE, COLD | {"delta": 1, "hidden_units": 5}, ValueError, "multiple of 5, such as 15"),
        (models.Hopfield(), {"alpha": 0.1, "temperature": 1}, ValueError, "has no sampler"),
        (models.BinaryPerceptron("high_t"), {}, ValueError, "no sampler.*high temperature"),
        (STUDENT, {"alpha": 1, "weight_decay": 1, "time": -1}, ValueError, "none negative"),
        (
            models.LinearStudent(prior="dense"),
            {"alpha": 1, "penalty_matrix": np.eye(5)},
            ValueError,
            "of 5",
        ),
        (
            models.LinearStudent(prior="rank_one"),
            {"alpha": 1, "weight_decay": 1, "coupling": [0, -2]},
            ValueError,
            "at least -weight_decay",
        ),
        (TOY, {"a": 1, "options": Options(outputs="y")}, ValueError, "no output 'y'"),
        (STUDENT, {"params": pd.DataFrame({"alpha": [1], "time": [1]})}, ValueError, "be paired"),
        (TOY, {"a": 1, "options": Options(steps=5)}, ValueError, "built-in samplers"),
    ],
)
def test_refusals(model, call, error, message):
    with pytest.raises(error, match=message):
        jaxrs.simulate(model, **{"size": 12} | call)


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (lambda a: {}, "function of key, size"),
        (lambda key, size: 1.0, "dict of outputs"),
        (lambda key, size: {"x": float(jax.random.normal(key))}, "cannot be traced"),
        (lambda key, size: {"x": jnp.tanh(np.random.normal(size=size)).sum()}, "numpy.random"),
        (lambda key, size: {"x": np.random.normal()}, "numpy.random"),
        (lambda key, size: {"x": 1.0, "x_stderr": 1.0}, "like a standard error"),
        (lambda key, size: {"a": 1.0}, "named like a coordinate"),
    ],
)
def test_bad_samplers(sampler, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxrs.simulate(jaxrs.Model(bowl, TOY.order, sampler=sampler), size=2, a=1)
