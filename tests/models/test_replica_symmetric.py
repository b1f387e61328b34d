"""The RS networks against Sporre (1995) as corrected, and against equations derived by hand."""

import json
import pathlib
import pickle

import numpy as np
import pytest
import xarray as xr

import jaxrs
from experiments.benchmarks import baseline
from experiments.robustness import networks
from jaxrs import Options, Status, solve
from jaxrs.models import BinaryPerceptron, TreeCommittee
from tests.examples import close

REFERENCE = json.loads((pathlib.Path(__file__).parents[1] / "data/binary.json").read_text())
POINTS = [point for point in REFERENCE["points"] if point["ansatz"] == "rs"]
TRANSITIONS = [point for point in REFERENCE["transitions"] if point["ansatz"] == "rs"]
NET, TREE = BinaryPerceptron(), TreeCommittee()
BOTH = pytest.mark.parametrize(
    ("model", "more"), [(NET, {}), (TREE, {"delta": 1})], ids=["net", "tree"]
)


def model_of(point):
    return getattr(jaxrs.models, point["model"])()


@pytest.mark.parametrize("point", POINTS, ids=lambda point: str(list(point["inputs"].values())))
def test_reference_points(point):
    state = solve(model_of(point), **point["inputs"])
    assert state.ok
    close([state[name] for name in point["outputs"]], list(point["outputs"].values()), 1e-7, 0)
    if "stable_states" in point:
        assert len(jaxrs.states(model_of(point), **point["inputs"])) == point["stable_states"]


@pytest.mark.parametrize("point", TRANSITIONS, ids=lambda point: str(point["inputs"]))
def test_states_appear_swap_and_vanish_where_they_should(point):
    def around(name):
        alphas = point["outputs"][name] * np.array([1 - 1e-6, 1 + 1e-6])
        return [point["inputs"] | {"alpha": alpha} for alpha in alphas]

    model = model_of(point)
    assert [len(jaxrs.states(model, **at)) for at in around("alpha_sp1")] == [1, 2]
    assert [len(jaxrs.states(model, **at)) for at in around("alpha_sp2")] == [2, 1]
    below, above = (solve(model, **at) for at in around("alpha_tr"))
    assert above["R"] > below["R"] + 0.1


def test_agrees_with_hand_derived_equations():
    random = np.random.default_rng(1)
    for alpha, temperature, gamma in random.uniform([0.1, 0.2, 0], [10, 3, 0.95], (12, 3)):
        state = solve(NET, alpha=alpha, temperature=temperature, gamma=gamma)
        close([state["R"], state["q"]], baseline.solve(alpha, temperature, gamma, tol=1e-12))


@BOTH
@pytest.mark.parametrize("temperature", [0, 0.7])
def test_no_examples(model, more, temperature):
    state = solve(model, alpha=0, temperature=temperature, gamma=0.8, **more)
    assert [state[name] for name in ("R", "q", "R_hat", "q_hat", "energy")] == [0] * 5
    error = 1 / (1 + np.exp(1 / temperature)) if temperature else 0
    names = ("entropy", "gen_error", "train_error", "replicon")
    close([state[name] for name in names], [np.log(2), 0.5, error, 1], 1e-14, 0)


@pytest.mark.parametrize(
    ("model", "more", "frozen", "q", "unstable"),
    [(NET, {}, 0.833079, 0.563949, 1.014654), (TREE, {"delta": 1}, 0.946952, 0.308769, 2.034701)],
)
def test_storage(model, more, frozen, q, unstable):
    def at(alpha):
        return solve(model, alpha=alpha, temperature=0, gamma=0, **more)

    assert at(frozen)["R"] == at(frozen)["train_error"] == 0
    assert at(frozen)["q"] == pytest.approx(q, abs=1e-6)
    assert at(frozen - 1e-6)["entropy"] > 0 > at(frozen + 1e-6)["entropy"]
    assert at(unstable - 1e-6)["replicon"] > 0 > at(unstable + 1e-6)["replicon"]


@pytest.mark.parametrize(
    ("model", "more", "jump"), [(NET, {}, 1.244684), (TREE, {"delta": 1}, 1.064712)]
)
def test_a_realizable_rule_jumps_to_the_perfect_state(model, more, jump):
    poor = solve(model, alpha=jump - 1e-6, temperature=0, gamma=1, **more)
    close(poor["q"], poor["R"])
    assert poor["R"] < 0.7
    for alpha, temperature in [(jump + 1e-6, 0), (3, 0), (6.1, 0), (100, 0), (5, 1)]:
        perfect = solve(model, alpha=alpha, temperature=temperature, gamma=1, **more)
        names = ("R", "q", "one_minus_q", "q_hat", "beta_f", "entropy", "gen_error", "train_error")
        assert [perfect[name] for name in names] == [1, 1, 0, np.inf, 0, 0, 0, 0]


def test_the_branch_with_q_above_R():
    perfect, other = jaxrs.states(NET, alpha=2, temperature=0, gamma=1)
    assert perfect["R"] == 1
    close([other["R"], other["q"]], [0.92408, 0.98249], atol=5e-6)
    # With a little noise there is no perfect state, and just before the spinodal this one wins.
    point = {"alpha": 1.48, "temperature": 0, "gamma": 0.99999}
    best, poor = jaxrs.states(NET, **point)
    assert best["R"] > 0.97 > poor["R"]
    close(solve(NET, **point)["R"], best["R"])


def test_a_tree_with_hidden_noise_has_no_perfect_state():
    point = {"temperature": 1, "gamma": 0.9, "delta": 1}
    assert [len(jaxrs.states(TREE, alpha=a, **point)) for a in (1.47485, 1.47487)] == [1, 2]
    state = solve(TREE, alpha=1e3, temperature=20, gamma=0.9, delta=1)
    assert 5e-23 < state["one_minus_q"] < 2e-22


@BOTH
@pytest.mark.parametrize("noise", [1e-4, 1e-7, 1e-9, 1e-13])
def test_the_good_state_is_found_however_small_the_noise(model, more, noise):
    alpha = 1.9 if model is NET else 2.2  # Times T: past the jump, but with the poor state alive.
    state = solve(model, alpha=7 * alpha, temperature=7, gamma=1 - noise, **more)
    close(state["gen_error"], np.arccos(1 - noise) / np.pi, rtol=1e-2)


@pytest.mark.parametrize(
    ("gamma", "capacity", "R"),
    [
        (0, 4 / np.pi, 0),
        (0.5, 1.369046, 0.222390),
        (0.9, 1.814731, 0.548001),
        (0.99, 2.250341, 0.753134),
    ],
)
def test_no_solution_past_the_capacity(gamma, capacity, R):
    inside = solve(NET, alpha=capacity - 2e-6, temperature=0, gamma=gamma)
    assert inside["R"] == pytest.approx(R, abs=1e-5)
    for alpha in (capacity + 1e-4, 3, 30):
        assert solve(NET, alpha=alpha, temperature=0, gamma=gamma).status is Status.NO_SOLUTION


@pytest.mark.slow
def test_points_with_no_solution_leave_a_batch_untouched():
    alpha = np.linspace(0.01, 1.85, 10_000)
    line = jaxrs.sweep(NET, alpha=alpha, temperature=0, gamma=0.9)
    np.testing.assert_array_equal(line["status"], np.where(alpha < 1.814731, 0, Status.NO_SOLUTION))
    for index in (0, 5000, 9700, 9800):
        alone = solve(NET, alpha=alpha[index], temperature=0, gamma=0.9)
        close([line[name][index] for name in alone], list(alone.values()))


@pytest.mark.parametrize("model", [NET, TREE], ids=["net", "tree"])
@pytest.mark.slow
def test_random_points_are_solved_and_physical(model):
    points = networks.random_points(model, 3000, seed=7)
    result = jaxrs.sweep(model, params=points)
    assert result["ok"].all()
    assert (result["R"] ** 2 <= result["q"] + 1e-12).all()
    assert (result["entropy"] <= np.log(2)).all()
    assert (result["train_error"] <= result["gen_error"]).all()
    close(result["energy"], result["alpha"] * result["train_error"])


@pytest.mark.slow
def test_more_nodes_and_starts_change_nothing():
    random = np.random.default_rng(3)
    near = {"alpha": random.uniform(1, 3, 128), "temperature": random.uniform(0.05, 1, 128)}
    near["gamma"] = 1 - 10 ** random.uniform(-6, -1, 128)
    wide = networks.random_points(NET, 128, seed=3)
    points = {k: xr.DataArray(np.append(v, wide[k]), dims="point") for k, v in near.items()}
    usual = jaxrs.sweep(NET, params=points)
    thorough = jaxrs.sweep(NET, params=points, options=Options(nodes=64, starts=12))
    assert (networks.disagreement(NET, usual, thorough) <= 1).all()


def test_models_of_one_kind_share_their_code_and_pickle():
    copy = pickle.loads(pickle.dumps(NET))
    point = {"alpha": 1, "temperature": 1, "gamma": 0.5}
    assert dict(solve(copy, **point)) == dict(solve(NET, **point))


@pytest.mark.parametrize(
    ("noise", "alpha", "powers"),
    [({}, 1e5, [1, 2]), ({"delta": 1}, 1e3, [1, 4]), ({"delta": 0.9}, 1e5, [1 / 3, 4 / 3])],
)
def test_powers_at_large_alpha(noise, alpha, powers):
    model = (jaxrs.models.TreeCommittee if noise else jaxrs.models.BinaryPerceptron)()
    least = np.arccos(0.9 * (2 / np.pi * np.arcsin(noise["delta"]) if noise else 1)) / np.pi
    alphas = alpha * np.array([0.99, 1.01])
    states = [jaxrs.solve(model, alpha=a, temperature=1, gamma=0.9, **noise) for a in alphas]
    logs = np.log([[state["gen_error"] - least, state["one_minus_q"]] for state in states])
    close(-np.diff(logs, axis=0)[0] / np.diff(np.log(alphas / np.log(alphas))), powers, rtol=0.05)


@pytest.mark.parametrize(
    ("alpha", "temperature", "gamma"),
    [
        (1.34062094612925, 0.47894222560341204, 0.9999963901265806),
        (2.0274135, 0.4019787, 0.9999985),
    ],
)
def test_the_good_state_of_an_almost_realizable_tree_is_not_missed(alpha, temperature, gamma):
    state = solve(TreeCommittee(), alpha=alpha, temperature=temperature, gamma=gamma, delta=1)
    assert state["one_minus_R"] < 1e-12


def test_the_cold_state_with_more_overlap_than_R_is_not_missed():
    call = {"alpha": 1.465, "temperature": 0, "gamma": 0.99992}
    state = jaxrs.solve(jaxrs.models.BinaryPerceptron(), **call)
    poor = jaxrs.solve(jaxrs.models.BinaryPerceptron(), **call, init={"R": 0.8, "q": 0.8})
    assert state["q"] > state["R"] > 0.97
    assert state["beta_f"] < poor["beta_f"]
