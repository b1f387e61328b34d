"""Several steps of breaking, against a recursion on a fixed grid, closed forms and exact laws."""

import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxrs
from jaxrs import models, parts

SPHERE = models.PSpin(3, "1rsb", spins="spherical")


def near(found, truth, within):
    np.testing.assert_allclose(found, truth, rtol=0, atol=within)


def one_step_on_the_sphere(temperature, p=3):
    """q and m, after Crisanti and Sommers (1992)."""
    y = brentq(lambda y: 2 / p + 2 * y * (1 - y + np.log(y)) / (1 - y) ** 2, 0.01, 0.9, xtol=1e-15)
    q = brentq(
        lambda q: p * q ** (p - 2) * (1 - q) ** 2 - 2 * y * temperature**2, 1 / 3, 1, xtol=1e-15
    )
    return q, (1 - y) * (1 - q) / (y * q)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: models.SK("17rsb"), "from 1 to 16 steps"),
        (lambda: models.PSpin({}), "empty"),
        (lambda: models.PSpin({3: -1}), "not negative"),
        (lambda: models.PSpin({1: 1}), "from 2 to 32"),
        (
            lambda: models.Network("l1", "sign", "hinge", setting="minimum", ansatz="full"),
            "no ansatz",
        ),
    ],
)
def test_what_has_no_hierarchy_is_refused_when_it_is_built(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.slow
def test_the_spherical_glass_has_its_closed_form_under_every_call():
    scan = jaxrs.sweep(SPHERE, temperature=[0.2, 0.5, 0.7])
    assert scan["steps"].values.tolist() == [1, 1, 0]
    near(np.stack([scan["q1"], scan["m"]], 1)[:2], [*map(one_step_on_the_sphere, (0.2, 0.5))], 1e-8)
    assert len(jaxrs.plot.overlaps(scan).lines) == 3

    slope = np.subtract(*(one_step_on_the_sphere(0.5 + x)[0] for x in (1e-5, -1e-5))) / 2e-5
    near(jax.grad(lambda t: jaxrs.solve(SPHERE, temperature=t)["q1"])(0.5), slope, 1e-7)
    best = jaxrs.optimize(SPHERE, lambda q1: (q1 - 0.8) ** 2, over={"temperature": 0.5})
    near(one_step_on_the_sphere(best.params["temperature"])[0], 0.8, 1e-6)

    curve = jaxrs.trace(SPHERE, temperature=(0.3, 0.8))
    static = brentq(lambda t: one_step_on_the_sphere(t)[1] - 1, 0.4, 0.7)
    near(curve.critical("continuous"), [static], 1e-7)
    near(curve.critical("dynamic_margin"), [np.sqrt(3 / 8)], 1e-7)
    assert jaxrs.check(SPHERE, temperature=0.5).ok


@pytest.mark.slow
def test_the_full_solution_of_the_sk_model():
    scan = jaxrs.sweep(models.SK("full"), temperature=[0.3, 0.5, 0.9], field=[0, 0.2])
    cold, warm = scan.sel(temperature=0.3, field=0.2), scan.sel(temperature=0.5, field=0)
    near([warm["beta_f"], warm["energy"]], [-1.582355150, -0.71146143], 3e-8)
    near([cold["beta_f"], cold["energy"]], [-2.62912845, -0.77001892], 3e-8)
    near([warm["q_max"], cold["q_max"]], [0.63816, 0.86060], 5e-6)
    near(scan["mean_q"].sel(field=0), 1 - scan["temperature"], 1e-7)
    assert (scan["entropy"] > 0).all()
    symmetric = scan.sel(temperature=0.9, field=0.2)
    plain = jaxrs.solve(models.SK(), temperature=0.9, field=0.2)
    assert symmetric["steps"] == 0
    near(
        [symmetric[x] for x in ("beta_f", "q_max", "replicon")],
        [plain[x] for x in ("beta_f", "q", "replicon")],
        1e-8,
    )


@pytest.mark.slow
def test_the_ising_3_spin_glass():
    state = jaxrs.solve(models.PSpin(3, "1rsb"), temperature=0.4)
    near([state["beta_f"], state["q1"], state["m"]], [-2.0457539522, 0.92922326, 0.55437062], 1e-8)
    near(
        jaxrs.solve(models.PSpin(3, "1rsb"), temperature=0.24026004)["replicon"], 0, 3e-8
    )  # Gardner


@pytest.mark.slow
def test_the_recursion_gives_the_free_energy_of_two_steps():
    q, m, beta = np.array([0.37189045, 0.66169886, 0.85318841]), [0.20506912, 0.36547605], 1 / 0.3
    couplings = beta**2 / 4 * (1 - 2 * q[-1] + np.diff([0, *m, 1]) @ q**2)
    near(-couplings - parts.parisi(jaxrs.log2cosh, beta**2 * q, m, 0.2 * beta), -2.6291623058, 1e-9)


@pytest.mark.slow
def test_the_perceptron_leaves_replica_symmetry_where_its_replicon_vanishes():
    point = {"alpha": [3.8, 4.0], "temperature": 0, "margin": -0.5, "gamma": 0}
    full, plain = (jaxrs.sweep(models.SphericalPerceptron(x), **point) for x in ("full", "rs"))
    assert np.sign(plain["replicon"]).values.tolist() == [1, -1]
    assert full["steps"].values.tolist() == [0, np.inf]
    near(full["replicon"], plain["replicon"].clip(0), 1e-7)
    near(full["beta_f"][0], plain["beta_f"][0], 1e-8)
    assert full["beta_f"][1] > plain["beta_f"][1]
