import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

import jaxrs
from jaxrs import solve
from tests.examples import close

NET, TREE = jaxrs.models.BinaryPerceptron("high_t"), jaxrs.models.TreeCommittee("high_t")


@pytest.mark.parametrize(
    ("model", "noise", "appears", "jumps", "vanishes"),
    [
        (NET, {"gamma": 1}, 0, 1.695933, 2.082070),
        (NET, {"gamma": 0.999}, 0.705599, 1.780107, 2.088923),
        (NET, {"gamma": 0.98}, 2.044827, 2.166674, 2.233235),
        (TREE, {"gamma": 1, "delta": 1}, 0, 1.478790, 2.674597),
        (TREE, {"gamma": 0.9, "delta": 1}, 0, 2.177428, 3.085393),
        (TREE, {"gamma": 1, "delta": 0.99}, 1.146757, 2.189359, 2.749321),
    ],
)
def test_transitions(model, noise, appears, jumps, vanishes):
    def counts(*values):
        return [len(jaxrs.states(model, alpha_beta=value, **noise)) for value in values]

    assert counts(max(appears - 1e-6, 0), appears + 1e-6 if appears else 0.1) == [1, 2]
    assert counts(vanishes - 1e-6, vanishes + 1e-6) == [2, 1]
    below, above = (solve(model, alpha_beta=jumps + h, **noise) for h in (-1e-6, 1e-6))
    assert above["R"] > below["R"] + 0.1


@given(st.floats(0, 6), st.floats(0, 1), st.floats(0.8, 1))
def test_the_equilibrium_is_the_global_minimum(alpha_beta, gamma, delta):
    R = np.tanh(np.linspace(0, 20, 400_001))
    error = np.arccos(np.minimum(2 / np.pi * gamma * np.arcsin(delta * R), 1)) / np.pi
    beta_f = xlogy((1 - R) / 2, (1 - R) / 2) + xlogy((1 + R) / 2, (1 + R) / 2) + alpha_beta * error
    state = solve(TREE, alpha_beta=alpha_beta, gamma=gamma, delta=delta)
    close(state["beta_f"], beta_f.min(), atol=1e-8)
    close(state["entropy"], alpha_beta * state["gen_error"] - state["beta_f"])


def test_is_the_limit_of_replica_symmetry():
    limit = solve(NET, alpha_beta=2, gamma=0.9)
    hot = solve(jaxrs.models.BinaryPerceptron(), alpha=2e4, temperature=1e4, gamma=0.9)
    names = [name for name in hot if name != "energy"]
    close([hot[name] for name in names], [limit[name] for name in names], rtol=2e-4, atol=1e-4)


def test_a_state_nearer_to_the_teacher_than_floats_can_tell():
    field = 30 * 0.99 / np.pi / np.sqrt(1 - 0.99**2)
    state = solve(NET, alpha_beta=30, gamma=0.99)
    close([state["R_hat"], state["one_minus_R"]], [field, 2 * np.exp(-2 * field)], atol=0)
    beyond = solve(NET, alpha_beta=3000, gamma=0.99)
    assert beyond["one_minus_R"] == 0
    close(beyond["R_hat"], 100 * field)
    slope = jax.grad(lambda gamma: solve(NET, alpha_beta=3000, gamma=gamma)["gen_error"])
    close(slope(0.99), -1 / np.pi / np.sqrt(1 - 0.99**2))
