"""For each rule of the search, a point that needs it.

`experiments/ablation.py` found these points by switching off one rule at a time. The rules that are
not named here have their tests elsewhere, which docs/architecture.md lists.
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


@pytest.mark.parametrize(
    "temperature", [0.6179490880161698, 0.6375375259030116], ids=["hurried", "narrowed"]
)
def test_the_paramagnet_is_found_beside_the_end_of_the_glass(temperature):
    close(solve(GLASS, temperature=temperature)["beta_f"], -1 / 4 / temperature**2)


def test_stopping_at_the_edge_finds_the_cold_glass():
    """The truth is from Crisanti and Sommers (1992)."""
    temperature = 0.12554797470254905
    y = brentq(lambda y: y * (1 - y + np.log(y)) / (1 - y) ** 2 + 1 / 3, 0.1, 0.9)
    q = brentq(lambda q: 1.5 * q * (1 - q) ** 2 - y * temperature**2, 0.5, 1)
    state = solve(GLASS, temperature=temperature)
    close([state["q"], state["m"]], [q, (1 - y) / y * (1 - q) / q])


def test_leaving_linearly_lets_m_move_off_an_included_bound():
    order = {"q": Order(0, 1, "max"), "m": Order(0, 1, "max", include="upper")}
    temperature = 0.6147740285677551
    state = solve(Model(spherical_glass, order, **HIGHEST), temperature=temperature)
    close(state["beta_f"], -1 / 4 / temperature**2)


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
def test_friction_keeps_conjugates_on_the_flow_of_the_iteration():
    point = {
        "alpha": 0.1432308162667809,
        "balance": 0.3048599418043718,
        "noise": 0.4193675215132043,
        "weight_decay": 0.001647387614771516,
    }
    state = solve(typed.mixture, **point)
    # The saddle equation of q̂, by hand.
    close(state["V"], point["noise"] / (point["weight_decay"] + state["V_hat"]))


@pytest.mark.slow
@pytest.mark.heavy
def test_breaking_last_finds_a_cold_one_step_state():
    point = {"alpha": 1.3414686601417891, "temperature": 0.1579476048314867}
    state = solve(models.BinaryPerceptron("1rsb"), **point, gamma=0.841260853974278)
    assert state.ok
    assert state["q1"] > state["q0"]
