import json
import pathlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrs
from jaxrs import BoundaryState, Model, Order, frozen, solve
from jaxrs.models import BinaryPerceptron, TreeCommittee
from tests.examples import SK, close, quickly_compiled

REFERENCE = json.loads((pathlib.Path(__file__).parents[1] / "data/binary.json").read_text())
NET, TREE, RS = BinaryPerceptron("frozen"), TreeCommittee("frozen"), BinaryPerceptron()
KEPT = ("R", "q", "R_hat", "q_hat", "gen_error", "train_error", "energy", "replicon")


@pytest.mark.parametrize(
    "case",
    [point for point in REFERENCE["points"] if point["ansatz"] == "frozen"],
    ids=lambda case: str(case["inputs"]),
)
def test_reference_points(case):
    state = solve(getattr(jaxrs.models, case["model"])("frozen"), **case["inputs"])
    close([state[name] for name in case["outputs"]], list(case["outputs"].values()))


@given(st.floats(0, 30), st.just(0.0) | st.floats(0.01, 3), st.floats(0, 0.96))
def test_a_state_is_symmetric_at_its_effective_temperature(alpha, temperature, gamma):
    state = solve(NET, alpha=alpha, temperature=temperature, gamma=gamma)
    symmetric = solve(RS, alpha=alpha, temperature=state["effective_temperature"], gamma=gamma)
    for name in (*KEPT, "entropy"):
        close(state[name], symmetric[name], rtol=1e-7, atol=1e-9)
    close(state["f"], state["energy"] - temperature * state["entropy"])
    if state["entropy"] > 0:
        assert state["effective_temperature"] == temperature
        assert np.isnan(state["freezing_temperature"])
        close(state["beta_f"], symmetric["beta_f"])
    else:
        assert state["freezing_temperature"] == state["effective_temperature"] > temperature
        assert state["beta_f"] == (state["f"] / temperature if temperature else np.inf)


@pytest.mark.slow
def test_a_sweep_jumps_at_the_transition():
    alphas = 1.523664052 + np.array([-0.3, -1e-7, 1e-7, 0.1])
    grid = jaxrs.sweep(NET, alpha=alphas, temperature=[0, 0.2], gamma=0.999)
    assert ((grid["R"] > 0.99).T == [False, False, True, True]).all()
    assert grid["ok"].all()


@pytest.mark.parametrize(
    ("call", "R"),
    [
        ({"alpha": 141.734, "temperature": 0, "gamma": 0.2255953, "delta": 0.9996651}, 0.97022),
        ({"alpha": 11.449, "temperature": 0, "gamma": 0.6619033, "delta": 0.9992941}, 0.9328),
    ],
)
def test_the_poor_state_near_a_cusp_is_not_missed(call, R):
    close(solve(TREE, **call)["R"], R, atol=2e-4)


def test_the_perfect_state_of_the_tree():
    state = solve(TREE, alpha=5, temperature=0.3, gamma=0.9, delta=1)
    close([state["R"], state["entropy"], state["f"]], [1, 0, 5 * np.arccos(0.9) / np.pi])
    assert state["freezing_temperature"] == np.inf


@pytest.mark.parametrize(
    ("model", "noise", "power"), [(NET, {}, 2), (TREE, {"delta": 0.9}, 4 / 3)], ids=["net", "tree"]
)
def test_powers_at_large_alpha(model, noise, power):
    least = np.arccos(0.9 * (2 / np.pi * np.arcsin(0.9) if noise else 1)) / np.pi
    alphas = np.array([1.98e4, 2.02e4])
    states = [solve(model, alpha=alpha, temperature=0, gamma=0.9, **noise) for alpha in alphas]
    logs = np.log([[state["gen_error"] - least, state["one_minus_q"]] for state in states])
    close(-np.diff(logs, axis=0)[0] / np.diff(np.log(alphas / np.log(alphas))), power, rtol=0.05)


@pytest.mark.slow
def test_derivatives():
    def outputs(x):
        state = solve(NET, alpha=x[0], temperature=x[1], gamma=x[2])
        return jnp.stack([state[name] for name in ("gen_error", "f", "entropy")])

    slopes = quickly_compiled(jax.jacfwd(outputs))
    for point in np.array([[2, 0.1, 0.9], [2, 0.6, 0.9], [0.7, 0, 0.9]]):
        ahead, farther = (
            np.array([outputs(point + h * e) for e in np.eye(3)]) for h in (1e-4, 2e-4)
        )
        close(slopes(point).T, (4 * ahead - farther - 3 * outputs(point)) / 2e-4, 1e-6, 1e-7)


RANDOM_ENERGY = {
    "microcanonical": Model(
        lambda e, temperature: e / temperature + e**2 - jnp.log(2), {"e": Order(None, None, "min")}
    ),
    "inverse": Model(
        lambda x, beta, coupling=1.0: beta * (x - 1) ** 2 - (beta * coupling) ** 2 / 4 - jnp.log(2),
        {"x": Order(None, None, "min")},
        temperature="1/beta",
    ),
}


@pytest.mark.parametrize("form", RANDOM_ENERGY)
def test_the_random_energy_model(form):
    model, critical = frozen(RANDOM_ENERGY[form]), 1 / (2 * np.sqrt(np.log(2)))
    for T in (1e-9, 0.3, 0.6005, 0.6006, 2):
        state = solve(model, params={"beta": 1 / T} if form == "inverse" else {"temperature": T})
        effective = max(T, critical)
        close(state["f"], -1 / (4 * effective) - effective * np.log(2))
        close(state["entropy"], np.log(2) - 1 / (4 * effective**2))
        close(state["effective_temperature"], effective)


def test_a_boundary_state_is_carried_over():
    crystal = BoundaryState(lambda temperature: -1 / temperature, {"e": -1})
    own = RANDOM_ENERGY["microcanonical"]
    model = frozen(Model(own.free_energy, own.order, boundary_states=[crystal]))
    state = solve(model, temperature=0)
    close([state["f"], state["energy"], state["entropy"]], [-1, -1, 0])
    assert solve(model, temperature=2)["entropy"] > 0


@pytest.mark.slow
def test_a_changed_global_is_noticed_through_the_transformation():
    levels = [np.log(2)]
    own = Model(
        lambda e, temperature: e / temperature + e**2 - levels[0], {"e": Order(-9, 9, "min")}
    )
    model = frozen(own)
    for levels[0] in (np.log(2), np.log(3)):
        close(solve(model, temperature=0)["f"], -np.sqrt(levels[0]))


def test_what_cannot_be_frozen():
    assert frozen(TreeCommittee()).name == TREE.name
    with pytest.raises(ValueError, match="only a replica-symmetric"):
        frozen(NET)
    with pytest.raises(ValueError, match="no temperature"):
        frozen(Model(lambda x: x**2, {"x": Order(-1, 1, "min")}))
    with pytest.raises(ValueError, match="its own rule"):
        frozen(Model(SK.free_energy, SK.order, equilibrium=lambda q: -q))
    with pytest.raises(ValueError, match="include needs a lower bound"):
        Order(None, 1, "max", include="lower")


@pytest.mark.parametrize(
    ("alpha", "temperature", "gamma"),
    [
        (5.3041275194232735, 0.9742157979178827, 0.9513558920984172),
        (65.67451609509216, 16.29045970087389, 0.9913742008630475),
    ],
)
def test_starts_whose_maxima_cannot_settle_first(alpha, temperature, gamma):
    state = solve(NET, alpha=alpha, temperature=temperature, gamma=gamma)
    warm = solve(RS, alpha=alpha, temperature=state["freezing_temperature"], gamma=gamma)
    close([warm["R"], warm["entropy"]], [state["R"], 0])
