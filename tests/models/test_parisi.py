"""Several steps of breaking, against a recursion on a fixed grid, closed forms and exact laws."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxrs
from jaxrs import models, parts
from jaxrs.parts._parisi.equations import judged
from jaxrs.parts._parisi.grid import Fineness, Turn, laid_out
from jaxrs.parts._parisi.guesses import pruned
from jaxrs.parts._parisi.hierarchy import Hierarchy
from jaxrs.parts._parisi.spins import Sphere
from tests.examples import quickly_compiled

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
def test_a_diagram_follows_the_line_on_which_one_step_ceases_to_do():
    """The free energy of one step is stationary there, and its outer replicon vanishes."""

    def xi(q):
        return (q**2 + 1.5 * q**4) / 2

    def conditions(q0, q1, m, beta, field):
        def entropy_less_energy(x):
            q0, q1, m = x
            chi = 1 - q1 + m * (q1 - q0)
            energy = xi(1) - xi(q1) + m * (xi(q1) - xi(q0)) + field**2 * chi
            return beta**2 * energy + q0 / chi + jnp.log(chi / (1 - q1)) / m + jnp.log(1 - q1)

        replicon = 1 - beta**2 * (1 + 9 * q0**2) * (1 - q1 + m * (q1 - q0)) ** 2
        return jnp.append(jax.grad(entropy_less_energy)(jnp.stack([q0, q1, m])), replicon)

    model = models.PSpin({2: 1, 4: 1.5}, "full", spins="spherical")
    diagram = jaxrs.phase_diagram(model, temperature=(0.7, 0.92), field=(0.005, 0.04))
    (line,) = diagram.lines("continuous")
    assert not diagram.lost
    near([line["field"].min(), line["field"].max()], [0.005, 0.04], 1e-9)
    (q0, q1, *_), m = line["q"].values.T, line["weight"].values[:, 0]
    near(
        jax.vmap(conditions)(q0, q1, m, 1 / line["temperature"].values, line["field"].values),
        0,
        1e-7,
    )
    assert diagram.to_xarray()["phase_name"].values.tolist() == ["steps = 1", "steps = inf"]


@pytest.mark.slow
def test_a_glass_takes_an_earlier_state_as_a_start_but_no_values():
    warm = jaxrs.solve(SPHERE, temperature=0.5)
    cold = jaxrs.solve(SPHERE, temperature=0.2, init=warm)
    found, errors = ([x["q1"], x["m"]] for x in (cold, cold.errors))
    assert (np.abs(np.subtract(found, one_step_on_the_sphere(0.2))) < errors).all()
    assert max(errors) < 3e-8
    with pytest.raises(ValueError, match="finds its own hierarchy"):
        jaxrs.solve(SPHERE, temperature=0.2, init={"q1": 0.9})


@pytest.mark.slow
def test_the_symmetric_ansatz_stays_symmetric_where_a_mixture_would_break():
    model = models.PSpin({3: 1, 4: 1}, "rs", spins="spherical")
    scan = jaxrs.sweep(model, temperature=np.linspace(0.2, 1, 30), field=0.9)
    assert (scan["steps"] == 0).all()
    assert (scan["replicon"] < 0).any()


def test_a_hierarchy_loses_its_narrowest_slot():
    old = Hierarchy.blank(Sphere({3: 1}), 3, False)._replace(used=3, widths=jnp.array([1, 0.1, 2]))
    new = pruned(old.with_x(jnp.array([[0.2], [0.4], [0.6]])))
    near(new.widths, [1, 2, 0], 0)
    near(new.x[:, 0], [0.2, 0.6, 1], 1e-15)


def test_the_replicon_vanishes_where_a_ramp_begins_though_newton_has_not_finished():
    """Otherwise the search would take that level for unstable, and begin again from nothing."""
    glass, known = Sphere({2: 1, 4: 1}), {"temperature": 0.5, "field": 0.1}
    at = Hierarchy.blank(glass, 2, True)._replace(used=2, ramp=1, widths=jnp.array([0.5, 0.3]))

    @quickly_compiled
    def replicons(at):
        at = at._replace(first=jnp.asarray(0.1)).with_x(jnp.full((2, 1), 0.4))
        path = at.path(glass, known)
        return judged(at, path, glass.profile(known, path, at.own, None)).replicons

    assert (replicons(at) == 0).tolist() == [False, True, True]


def test_no_level_has_the_grid_of_the_next():
    @quickly_compiled
    def grid(level):
        laid = laid_out(Fineness(level), jnp.ones((1, 33)), Turn(0.0, 1.5), 0.0, 0.0)
        return laid.spacing

    assert np.diff([grid(level) for level in range(10)]).all()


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
def test_in_a_weak_field_the_least_overlap_grows_as_its_power_two_thirds():
    """The law is that of Parisi (1980)."""
    fields = np.array([1e-5, 1e-7, 1e-9, 1e-10, 1e-12, 1e-30])
    found = [jaxrs.solve(models.SK("full"), temperature=0.3, field=h)["q_min"] for h in fields]
    near(found, found[0] * (fields / fields[0]) ** (2 / 3), 1e-9)


@pytest.mark.slow
def test_on_a_sphere_a_ramp_begins_at_its_closed_form_in_any_field():
    """There h² + ξ′(q) = q ξ″(q), which for this mixture is h² = 6q³."""
    model = models.PSpin({2: 1, 4: 1.5}, "full", spins="spherical")
    fields = 10.0 ** np.array([-3, -6, -9, -12])
    found = jaxrs.sweep(model, temperature=0.98, field=fields)["q_min"]
    near(found, (fields**2 / 6) ** (1 / 3), 1e-10)


@pytest.mark.slow
def test_a_ramp_is_found_however_little_it_weighs_and_however_cold_it_is():
    """It runs from h² = qξ″ − ξ′ to ξ″(1 − q)² = T², unless the first of those is the greater."""
    model = models.PSpin({2: 0.95, 20: 0.05}, "full", spins="spherical")
    points = [(0.94, 0), (0.8, 0), (0.83, 1e-14), (0.58, 1e-8), (0.9746, 1e-12), (0.955, 1e-12)]
    for temperature, field in points:
        state = jaxrs.solve(model, temperature=temperature, field=field)
        last = brentq(lambda q, t=temperature: (0.95 + 9.5 * q**18) * (1 - q) ** 2 - t**2, 0, 0.6)
        first = (field**2 / 9) ** (1 / 19)
        near([state["q_min"], state["q_max"]], [min(first, last), last], 1e-8)
        assert state["steps"] == (np.inf if first < last else 0)
    cold = models.PSpin({2: 0.9, 10: 0.1}, "full", spins="spherical")
    q = jaxrs.solve(cold, temperature=0.0157)["mean_q"]
    near(1 - q, 0.0157 / np.sqrt(0.9), 1e-8)  # The response is that at which q = 0 is marginal.


@pytest.mark.slow
def test_a_spherical_glass_in_a_strong_field_and_in_the_cold():
    """There the gain of a new level spans so many decades that rounding could hide its sign."""
    strong = jaxrs.solve(SPHERE, temperature=1, field=30)
    near(strong["q1"], brentq(lambda q: (1.5 * q**2 + 900) * (1 - q) ** 2 - q, 0, 1), 1e-9)
    cold = jaxrs.solve(SPHERE, temperature=0.02)
    near([cold["q1"], cold["m"]], one_step_on_the_sphere(0.02), 1e-8)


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
def test_a_typed_free_energy_of_two_steps_is_solved_from_a_rough_start():
    def two_steps(q, m, temperature, field):
        couplings = (1 - 2 * q[-1] + jnp.diff(m, prepend=0, append=1) @ q**2) / 4
        site = parts.parisi(jaxrs.log2cosh, q / temperature**2, m, field / temperature)
        return -couplings / temperature**2 - site

    sizes = {"q": 3, "m": 2}
    order = {x: jaxrs.Order(0, 1, "max", shape=k, structure="ordered") for x, k in sizes.items()}
    model = jaxrs.Model(two_steps, order, starts=[{"q": [0.2, 0.4, 0.6], "m": [0.3, 0.6]}])
    state = jaxrs.solve(model, temperature=0.3, field=0.2)
    near(state["beta_f"], -2.6291623058, 1e-9)
    near(state["q"], [0.37189045, 0.66169886, 0.85318841], 1e-8)
    near(state["m"], [0.20506912, 0.36547605], 1e-8)


@pytest.mark.slow
def test_the_recursion_in_a_batch_whose_lanes_need_different_grids():
    def term(scale):
        return parts.parisi(jaxrs.log2cosh, scale * jnp.array([0.0, 1.0]), 1.0)

    scales = np.array([0.1, 4, 16])
    near(jax.vmap(term)(scales), np.log(2) + scales / 2, 1e-7)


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
