"""The best penalties of the linear student, which are known exactly."""

import numpy as np
import optax
import pytest
import xarray as xr
from scipy.optimize import brentq

import jaxrs
from jaxrs import Options, Status
from jaxrs.models import LinearStudent
from tests.examples import close

STUDENT = LinearStudent()


def best_decay(start=1.0, **given):
    return jaxrs.optimize(STUDENT, "gen_error", over={"weight_decay": start}, **given)


def warm_optimum(alpha, temperature, noise):
    """Section 3.10 of Dunmur (1994)."""

    def condition(decay):
        psi = (1 + alpha + decay) ** 2 - 4 * alpha
        phi = (1 + alpha + decay + np.sqrt(psi)) / 2
        return 2 * alpha * (decay - noise) * (phi - 1) ** 2 - temperature * phi * psi

    if temperature == 0:
        return noise
    return np.inf if temperature >= 2 * alpha else brentq(condition, noise, 1e9)


def test_table_3_1():
    grid = {"noise": [0, 0.2, 1], "gain": [0.5, 1, 2], "alpha": [0.5, 2]}
    best = jaxrs.optimize(
        LinearStudent("tanh"), "gen_error_noisy", over={"weight_decay": 1}, **grid
    )
    table = [[0.01609, 0.07473, 0.19379], [0.22450, 0.30479, 0.45444], [1.07509, 1.25661, 1.52666]]
    assert best.ok.all()
    for alpha in grid["alpha"]:
        close(best.params["weight_decay"].sel(alpha=alpha), table, rtol=0, atol=5e-6)
    close(best.params["weight_decay"], best.state["effective_noise"])
    close(best.value, best.state["gen_error_noisy"])


@pytest.mark.slow
def test_a_grid_of_temperatures_up_to_infinite_decay(tmp_path):
    alphas, temperatures = np.linspace(0.25, 3, 12), np.linspace(0, 3, 193)
    best = best_decay(alpha=alphas, temperature=temperatures, noise=0.2)
    expected = np.vectorize(warm_optimum)(alphas[:, None], temperatures, 0.2)
    close(best.params["weight_decay"], expected, rtol=1e-6)
    assert (best.status == np.where(np.isinf(expected), Status.AT_INFINITY, Status.OK)).all()
    close(best.value.values[np.isinf(expected)], 0.5)

    assert (best.history["weight_decay"].isel(step=0) == 1).all()
    close(best.history["objective"].min("step"), best.value)
    best.to_xarray().to_netcdf(tmp_path / "best.nc")
    assert xr.load_dataset(tmp_path / "best.nc").identical(best.to_xarray())


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 1e-13, 1, 1e60])
@pytest.mark.parametrize(("alpha", "temperature"), [(0.5, 0), (1, 1.999)])
def test_no_start_is_too_far_out(start, alpha, temperature):
    best = best_decay(start, alpha=alpha, temperature=temperature, noise=0.2)
    assert best.status is Status.OK
    close(best.params["weight_decay"], warm_optimum(alpha, temperature, 0.2), rtol=1e-6)
    close(best.state["gen_error"], best.value)


@pytest.mark.parametrize("alpha", [0.5, 1, 2])
def test_with_no_noise_the_optimum_is_on_the_bound(alpha):
    best = best_decay(alpha=alpha)
    assert (best.status, best.ok, best.params) == (Status.AT_BOUND, False, {"weight_decay": 0})
    close(best.value, max(1 - alpha, 0) / 2)
    assert "AT_BOUND" in repr(best)


def test_an_optimiser_of_the_users():
    adam = Options(optimizer=optax.adam(0.1))
    best = best_decay(alpha=1, temperature=0.5, noise=0.2, options=adam)
    close(best.history["weight_decay"][1], np.exp(0.1), rtol=1e-5)
    close(best.params["weight_decay"], 1.6)
    assert best_decay(alpha=1, temperature=3, options=adam).status is Status.AT_INFINITY


def test_too_few_steps_give_no_number():
    best = best_decay(100, alpha=1, noise=0.2, options=Options(steps=2))
    assert best.status is Status.NOT_CONVERGED
    assert np.isnan([best.params["weight_decay"], best.value, best.state["R"]]).all()
    assert best.history.sizes["step"] == 3


@pytest.mark.slow
def test_random_problems_from_random_starts():
    random = np.random.default_rng(0)

    def drawn(low, high, zeros=0):
        values = 10 ** random.uniform(low, high, 1000) * (random.random(1000) >= zeros)
        return xr.DataArray(values, dims="point")

    alpha, noise = drawn(-2, 2), drawn(-4, 1, zeros=0.2)
    temperature = 2 * alpha * drawn(-4, 0.3, zeros=0.3)
    best = best_decay(drawn(-12, 30), alpha=alpha, temperature=temperature, noise=noise)
    expected = np.vectorize(warm_optimum, [float])(alpha, temperature, noise)
    close(best.params["weight_decay"], expected, rtol=1e-6, atol=0)
    assert (best.ok == (np.isfinite(expected) & (expected > 0))).all()


def test_several_starts_extend_the_grid():
    best = best_decay([1e-3, 10], alpha=[1, 2, 3], noise=0.2)
    assert best.status.sizes == {"alpha": 3, "weight_decay_start": 2}
    close(best.history["weight_decay"].isel(alpha=0, step=0), [1e-3, 10])
    close(best.params["weight_decay"], 0.2)


@pytest.mark.slow
def test_a_spectrum_of_200_penalties():
    teacher, inputs = np.exp(np.random.default_rng(0).normal(size=(2, 200)))
    given = {"teacher_variance": teacher, "input_variance": inputs, "alpha": 1.5, "noise": 0.3}
    model, start = LinearStudent(prior="blocks"), {"penalty": np.ones(200)}
    best = jaxrs.optimize(model, "gen_error", over=start, **given)
    assert best.ok
    close(best.params["penalty"], 0.3 * np.mean(teacher * inputs) / teacher, rtol=1e-6)


@pytest.mark.slow
def test_a_dense_penalty_from_the_identity():
    def best_for(teacher):
        given = {"teacher_covariance": teacher, "input_covariance": inputs, "noise": 0.3}
        start = {"penalty_matrix": np.eye(4)}
        return jaxrs.optimize(
            LinearStudent(prior="dense"), "gen_error", over=start, alpha=1.5, **given
        )

    roots = np.random.default_rng(0).normal(size=(2, 4, 6))
    teacher, inputs = roots @ roots.mT / 6
    best = best_for(teacher)
    assert best.ok
    expected = 0.3 * np.trace(teacher @ inputs) / 4 * np.linalg.inv(teacher)
    close(best.params["penalty_matrix"], expected, rtol=1e-6)
    # A direction that the teacher never uses cannot be penalised enough.
    best = best_for(roots[0, :, :3] @ roots[0, :, :3].T / 3)
    assert best.status is Status.AT_INFINITY
    assert np.isinf(best.params["penalty_matrix"]).any()


@pytest.mark.parametrize(
    ("objective", "given", "error", "message"),
    [
        ("gen_eror", {}, ValueError, "did you mean 'gen_error'"),
        (3, {}, TypeError, "an output's name or a function"),
        (lambda state, load: 0, {}, ValueError, "'load', which is no output"),
        ("R", {"over": ["weight_decay"]}, TypeError, "over must map"),
        ("R", {"over": {"weight_decai": 1}}, TypeError, "did you mean 'weight_decay'"),
        ("R", {"over": {"weight_decay": -1}}, ValueError, "weight_decay must be in"),
        ("R", {"over": {"weight_decay": [[1, 2]]}}, ValueError, "weight_decay must be a scalar"),
        ("R", {"weight_decay": 1}, TypeError, "both tuned and fixed"),
        ("R", {"options": Options(bounds={"noise": (0, 1)})}, ValueError, "not tuned"),
        ("R", {"options": Options(bounds={"weight_decay": (2, 3)})}, ValueError, "start of weight"),
    ],
)
def test_bad_calls_are_named(objective, given, error, message):
    with pytest.raises(error, match=message):
        jaxrs.optimize(STUDENT, objective, **{"over": {"weight_decay": 1}, "alpha": 1} | given)
