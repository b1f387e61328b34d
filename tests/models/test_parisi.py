"""Several steps of breaking, against a recursion on a fixed grid, closed forms and exact laws."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from scipy.optimize import brentq

import jaxrs
from jaxrs import models, parts
from jaxrs.parts._parisi.grid import FINE, Fineness
from jaxrs.parts._parisi.hierarchy import Hierarchy
from jaxrs.parts._parisi.network import Network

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
def test_a_diagram_follows_the_onset_of_breaking():
    """In a strong field the spherical glass breaks continuously, at the zero of its replicon."""
    diagram = jaxrs.phase_diagram(SPHERE, temperature=(0.45, 0.7), field=(0.5, 0.8))
    (line,) = diagram.lines("continuous")
    assert not diagram.lost
    near([line["field"].min(), line["field"].max()], [0.5, 0.8], 1e-9)
    q = np.sqrt(2 / 3) * line["field"]  # Its equation and the replicon give h² = 3q²/2.
    near(line["temperature"], np.sqrt(3 * q) * (1 - q), 1e-7)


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
    alpha = xr.DataArray([[3.8, 2.66], [4.0, 2.68]], dims=("side", "case"))
    margin = xr.DataArray([-0.5, -0.2], dims="case")
    point = {"alpha": alpha, "temperature": 0, "margin": margin, "gamma": 0}
    full, plain = (jaxrs.sweep(models.SphericalPerceptron(x), **point) for x in ("full", "rs"))
    assert np.sign(plain["replicon"]).values.tolist() == [[1, 1], [-1, -1]]
    assert full["steps"].values.tolist() == [[0, 0], [np.inf, np.inf]]
    near(full["replicon"], plain["replicon"].clip(0), 1e-7)
    near(full["beta_f"][0], plain["beta_f"][0], 1e-8)
    assert (full["beta_f"][1] > plain["beta_f"][1]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("composed", "more"),
    [
        (("binary", "larger", "error_count"), {}),
        (("spherical", "larger", "margin"), {"architecture": "tree"}),
        (("gaussian", "sign", "error_count"), {}),
        (((-1, 0, 1), "linear", "square"), {}),
    ],
    ids=["binary", "tree", "free size", "real labels"],
)
def test_two_levels_that_merge_are_one_step_fewer(composed, more):
    glass = Network(parts.Composition(*composed, **more)._terms)
    known = {"alpha": 1.3, "temperature": 0.5, "R": 0.3, "Q": 0.8, "gain": 1.0, "margin": 0.2}
    known |= {"gamma": 0.9, "delta": 0.95, "noise": 0.1, "flip": 0.05, "weight_decay": 0.7}
    known = jax.tree.map(jnp.asarray, known)

    @jax.jit
    def beta_f(used, widths, m):
        at = Hierarchy.blank(glass, 2, False)._replace(used=used, widths=widths)
        at = at._replace(first=jnp.asarray(0.3)).with_x(m[:, None])
        return glass.potential(known, at.path(glass, known), at.own, Fineness(jnp.asarray(FINE)))

    one, *merged, two = (
        beta_f(used, np.array(widths), np.array(m))
        for used, widths, m in [
            (1, [0.8, 0], [0.4, 1]),
            (2, [0.3, 0.5], [0.4, 0.4]),  # The middle level has no weight.
            (2, [0.8, 1e-12], [0.4, 0.7]),  # It meets the last.
            (2, [1e-12, 0.8], [0.1, 0.4]),  # It meets the first.
            (2, [0.3, 0.5], [0.1, 0.7]),
        ]
    )
    near(merged, [one] * 3, 1e-8)
    assert abs(two - one) > 1e-5


@pytest.mark.parametrize("order", [2, 3])
def test_the_sampler_of_a_small_glass_agrees_with_enumeration(order):
    size, temperature, field = 8, 0.5, 0.2
    spins = np.array([*itertools.product([-1, 1], repeat=size)])
    sets = [*itertools.combinations(range(size), order)]
    spread = np.sqrt(np.arange(1, order + 1).prod() / (2 * size ** (order - 1)))
    couplings = spread * np.random.default_rng(0).normal(size=(4000, len(sets)))
    energies = -couplings @ spins[:, sets].prod(axis=2).T - field * spins.sum(axis=1)
    weights = np.exp(-energies / temperature)
    truth = np.mean((weights * energies).sum(axis=1) / weights.sum(axis=1)) / size
    options, point = jaxrs.Options(steps=128), {"temperature": temperature, "field": field}
    runs = jaxrs.simulate(models.PSpin(order), size=size, samples=400, options=options, **point)
    near(runs["energy"], truth, 3.5 * float(runs["energy_stderr"]))
    near(runs["overlap_density"].mean() * 2, 1, 1e-6)
