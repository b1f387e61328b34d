"""For each rule of the search, a point that needs it.

`experiments/ablation.py` found these points by switching off one rule at a time. Some rules have
their tests in other files, and docs/architecture.md lists them all.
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


def test_unhinged_solves_a_free_energy_that_is_linear_in_a_maximised_variable():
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


def test_a_finer_rule_finds_a_root_that_the_coarse_one_lacks_and_minima_do_not_wait_for_ever():
    point = {"alpha": 3.4729919334357273, "temperature": 0.6129498056595568}
    state = solve(models.BinaryPerceptron("frozen"), **point, gamma=0.9997159963332874)
    assert state.ok
    assert state.evidence.starts["nodes"].max() <= 256  # It would be 2,048 if they always waited.


def test_a_start_that_is_lost_twice_is_given_up():
    state = solve(GARDNER, alpha=3, margin=0)
    assert state.status == Status.NO_SOLUTION
    assert state.evidence.starts["nodes"].min() <= 160


def test_a_start_that_descends_to_a_boundary_state_is_not_tried_again():
    state = solve(models.Network("binary", "sign", setting="bayes"), alpha=2)
    assert state["gen_error"] == 0
    assert state.evidence.starts["nodes"].max() <= 64


@pytest.mark.slow
@pytest.mark.heavy
def test_breaking_last_finds_a_cold_one_step_state():
    point = {"alpha": 1.3414686601417891, "temperature": 0.1579476048314867}
    state = solve(models.BinaryPerceptron("1rsb"), **point, gamma=0.841260853974278)
    assert state.ok
    assert state["q1"] > state["q0"]
