"""The search finds the equilibrium of models that it was not tuned for."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

from experiments import typed
from experiments.robustness import families, trust
from jaxrs import Model, Options, Order, Status, log2cosh, models, solve, states
from tests.examples import close, magnetisation

FREE = Order(None, None, "min")
WELLS = families.FAMILIES["wells on the line"]


@pytest.mark.parametrize(
    "title",
    [
        pytest.param(title, marks=[pytest.mark.slow] * (title in ("hinge loss", "kernel ridge")))
        for title in families.FAMILIES
    ],
)
def test_random_problems_are_right_and_their_errors_are_covered(title):
    family = families.FAMILIES[title]
    drawn, truths = trust.problems(family, 12, seed=7)
    for way in (trust.solved, trust.swept):
        tally = trust.tally(way(family, drawn), truths)
        assert tally.ok.all()
        assert not tally.wrong.any()
        assert np.mean(tally.ratios >= 1) > 0.95
        assert np.median(tally.ratios) < 1000


def test_leaps_follow_a_thin_domain():
    state = solve(typed.soft_committee(5), load=50)
    close(state["R"] - state["S"], 0.6533059254)
    family = families.FAMILIES["soft committee"]
    # At the second point, a step that locates the root ends just outside the domain.
    for K, load in [(20, 72), (18, 262.16986444301017)]:
        close(solve(family.model, K=K, load=load)["R"], float(family.truth(K, load)["R"][0]))


def test_the_lowest_of_four_wells():
    model = Model(lambda x, c: (x - c) ** 2 + 0.3 * jnp.cos(12 * x), {"x": Order(-1, 1, "min")})
    close(solve(model, c=-0.018531581411369125)["x"], -0.25100651, rtol=1e-7)


@pytest.mark.slow
def test_a_traced_search_explores_as_the_hosts_does():
    drawn, truths = trust.problems(WELLS, 30, seed=3)
    columns = {name: np.array([point[name] for point in drawn]) for name in drawn[0]}
    found = jax.vmap(lambda point: solve(WELLS.model, **point)["x"])(columns)
    close(found, [float(truth["x"][0]) for truth in truths])


def test_a_well_far_beyond_the_first_starts():
    def beta_f(x, field):
        m = x / 1000 - 1
        return m**2 / (2 * 0.2049) - log2cosh((m + field) / 0.2049)

    model, right = Model(beta_f, {"x": Order(0, None, "min")}), magnetisation(0.2049, 0.00369)
    for options in (Options(), Options(starts=100)):
        close(solve(model, field=0.00369, options=options)["x"], 1000 * (1 + right))


def test_every_retrieval_and_mixture_state_of_three_patterns():
    """There are 2 × 3 of the first kind and 2³ of the second (Amit, Gutfreund, Sompolinsky
    1985)."""
    patterns = np.array(list(itertools.product([1.0, -1.0], repeat=3)))
    model = Model(
        lambda m, T: m @ m / (2 * T) - log2cosh(patterns @ m / T).mean(),
        {"m": Order(-1.5, 1.5, "min", shape=(3,))},
    )
    assert len(states(model, T=0.3)) == 14


def test_a_free_energy_that_is_finite_only_far_from_the_middle_is_found_in_the_dark():
    def beta_f(x, y):
        return x - jnp.log(0.005 - (x - 0.6) ** 2 - (y + 0.7) ** 2)

    state = solve(Model(beta_f, dict.fromkeys("xy", Order(-1, 1, "min"))))
    close([state["x"], state["y"]], [1.6 - np.sqrt(1.005), -0.7])


@pytest.mark.slow
def test_a_landscape_with_too_many_states_is_flagged():
    phases = np.random.default_rng(0).normal(size=(40, 6))
    model = Model(
        lambda x: jnp.cos(30 * phases @ x + phases[:, 0]).sum() + (x**8).sum(),
        {"x": Order(-2, 2, "min", shape=6)},
    )
    state = solve(model)
    assert state.status is Status.NOT_CONVERGED
    assert len(state.evidence.starts) > 2000


@pytest.mark.slow
def test_levenberg_minimises_what_bfgs_does():
    model = typed.soft_committee_unconstrained(4)
    both = jax.jit(
        jax.value_and_grad(lambda x: model.free_energy(x[:16].reshape(4, 4), x[16:], 50))
    )
    start = np.random.default_rng(0).normal(size=22)
    close(solve(model, load=50)["beta_f"], minimize(both, start, jac=True, tol=1e-10).fun)
    close(solve(model, load=50)["beta_f"], 5.273238574)


def test_a_winding_valley():
    def rosenbrock(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    close(solve(Model(rosenbrock, {"x": Order(None, None, "min", shape=12)}))["x"], 1)


def test_a_step_that_went_uphill_is_taken_back():
    """From the well's inflection, Newton's step would land in the shallow basin beside it."""
    model = Model(lambda x: (x - 1) ** 2 / 100 - jnp.exp(-((20 * x) ** 2)), {"x": FREE})
    assert abs(solve(model, init={"x": -0.035})["x"]) < 1e-3


def test_a_maximum_is_guarded_as_a_minimum_is():
    def peak(x):
        return jnp.exp(-((20 * x) ** 2)) - (x - 1) ** 2 / 100

    assert abs(solve(Model(peak, {"x": Order(None, None, "max")}), init={"x": -0.035})["x"]) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize(
    "point",
    [
        (10, 0.2, 1, 0.01),
        (4.51800045944807, 0.11279338361885759, 1.718194233211669, 0.03453632875681427),
        (2.125041431750219, 0.7997682794894646, 2.1100939467272353, 0.2464032909429256),
        (1.8688552360099584, 0.5751393612905347, 2.1154972396723095, 0.0027316220803097653),
    ],
    ids=["with_a_bias", "within_sight", "were_arriving", "a_multiplier"],
)
def test_starts_that_fail_withhold_no_answer_from_a_convex_problem(point):
    given = dict(zip(("alpha", "balance", "noise", "weight_decay"), point, strict=True))
    close(solve(typed.mixture, **given)["bias"], float(families.mixture_truth(**given)["bias"][0]))


def test_a_sparse_prior_at_low_noise():
    close(solve(typed.spike, density=0.1, scaled_noise=1e-3)["mse"], 0.0001137066222)


@pytest.mark.slow
def test_a_collapsed_start_is_parted_and_breaking_is_followed_to_its_onset():
    model = models.SK("1rsb")
    cooled = solve(model, temperature=0.5, init={"q0": 0.5, "q1": 0.5, "m": 0.5})
    close(cooled["q1"], 0.61920089, rtol=1e-7)
    cooled = solve(model, temperature=0.8, init=solve(model, temperature=1.2))
    close(cooled["q1"], solve(model, temperature=0.8)["q1"])
    close(solve(model, temperature=0.96)["q1"], 0.041418454, rtol=1e-7)
    # Near T = 1 the step has q₁ = τ, q₀ = τ/3 and m = 4τ/3 (Parisi 1979).
    near = solve(model, temperature=0.985)
    close([near["q1"], near["q0"], near["m"]], 0.015 * np.array([1, 1 / 3, 4 / 3]), rtol=0.04)
    # In a field the gap closes at a finite m, which is the first to lose its digits.
    barely = solve(model, temperature=0.651, field=0.3)
    assert 0 < barely["q1"] - barely["q0"] < 2e-3
    assert np.isnan(barely["m"])
