"""For each rule of the search, a point that needs it.

`experiments/robustness/ablation.py` found these points by switching off one rule at a time. Some
rules have their tests in other files, and the page on the architecture lists them all.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq, minimize

from experiments import typed
from jaxrs import Model, Order, Status, frozen, models, solve
from tests.examples import GARDNER, close, spherical_glass

HIGHEST = {"equilibrium": lambda beta_f: -beta_f}
GLASS = Model(spherical_glass, {"q": Order(0, 1, "max"), "m": Order(0, 1, "max")}, **HIGHEST)


def test_stopping_at_the_edge_finds_the_cold_glass():
    """The truth is from Crisanti and Sommers (1992)."""
    y = brentq(lambda y: y * (1 - y + np.log(y)) / (1 - y) ** 2 + 1 / 3, 0.1, 0.9)

    def excess(q, temperature):
        return 1.5 * q * (1 - q) ** 2 - y * temperature**2

    for temperature in np.linspace(0.1, 0.2, 200):
        q = brentq(excess, 0.5, 1, args=temperature)
        state = solve(GLASS, temperature=temperature)
        close([state["q"], state["m"]], [q, (1 - y) / y * (1 - q) / q])


def test_a_zero_pivot_does_not_stop_a_free_energy_that_is_linear_in_a_maximised_variable():
    def random_energy(e, temperature):
        return e / temperature - (jnp.log(2) - e**2)

    model = frozen(Model(random_energy, {"e": Order(None, None, "min")}))
    close(solve(model, temperature=0.053474440345836954)["f"], -np.sqrt(np.log(2)))


def test_detours_reach_a_state_from_starts_at_which_the_free_energy_is_not_finite():
    model, load = typed.soft_committee(3), 74.3633960391274
    beta_f = jax.jit(lambda x: model.free_energy(*x, load))
    settings = {"method": "Nelder-Mead", "options": {"xatol": 1e-9, "fatol": 1e-12}}
    lowest = min(minimize(beta_f, x, **settings).fun for x in ([0.9, 0.01, 0.01], [0.2, 0.2, 0.2]))
    close(solve(model, load=load)["beta_f"], lowest)


def test_a_finer_rule_finds_a_root_that_the_coarse_one_lacks():
    point = {"alpha": 1.8271073922890229, "temperature": 0.057878026706031135}
    assert solve(models.BinaryPerceptron("frozen"), **point, gamma=0.9990284955310292).ok


def test_minima_do_not_wait_for_ever():
    net, point = models.BinaryPerceptron("frozen"), {"temperature": 0.6, "gamma": 0.9997}
    found = [solve(net, alpha=alpha, **point).evidence for alpha in np.linspace(2, 4, 21)]
    # It would be 2,048 if they always waited for the maxima.
    assert np.median([evidence.starts["nodes"].max() for evidence in found]) <= 256


@pytest.mark.parametrize(
    ("alpha", "temperature", "gamma"),
    [
        (1.8333333333333333, 0.4040404040404041, 0.9933474747474748),
        (2.3454545454545452, 0.6666666666666667, 0.9893151515151515),
        (2.4242424242424243, 0.7474747474747475, 0.9999),
        (2.503030303030303, 0.7171717171717172, 0.9872989898989899),
    ],
)
def test_every_start_reaches_a_state_that_is_only_just_frozen(alpha, temperature, gamma):
    """It is the replica-symmetric state whose entropy is zero."""
    point = {"alpha": alpha, "gamma": gamma}
    state = solve(models.BinaryPerceptron("frozen"), **point, temperature=temperature)
    assert state.evidence.starts["steps"].max() < 100
    at = {name: state[name] for name in typed.perceptron.order}
    at["temperature"] = state["freezing_temperature"]
    beta_f, slopes = jax.value_and_grad(lambda at: typed.perceptron.free_energy(**at, **point))(at)
    entropy = -at["temperature"] * slopes.pop("temperature") - beta_f
    np.testing.assert_allclose([entropy, slopes["R_hat"], slopes["q_hat"]], 0, atol=1e-8)


def test_a_start_that_keeps_escaping_is_given_up():
    state = solve(GARDNER, alpha=3, margin=0)
    assert state.status == Status.NO_SOLUTION
    assert state.evidence.starts["nodes"].min() <= 160


def test_a_start_that_descends_to_a_boundary_state_is_not_tried_again():
    state = solve(models.Network("binary", "sign", setting="bayes"), alpha=2)
    assert state["gen_error"] == 0
    assert state.evidence.starts["nodes"].max() <= 64


@pytest.mark.slow
def test_breaking_last_finds_a_cold_one_step_state():
    point = {"alpha": 1.3414686601417891, "temperature": 0.1579476048314867}
    state = solve(models.BinaryPerceptron("1rsb"), **point, gamma=0.841260853974278)
    assert state.ok
    assert state["q1"] > state["q0"]
