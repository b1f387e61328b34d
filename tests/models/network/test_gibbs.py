import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import norm

from jaxrs import Status, frozen, solve, trace
from jaxrs.models import (
    BinaryPerceptron,
    LinearStudent,
    LogisticRegression,
    Network,
    SphericalPerceptron,
    TreeCommittee,
)
from tests.examples import close

SHARED = {"Q": "q0", "q": "q1"} | {
    x: x for x in ("R", "cosine", "gen_error", "gen_error_noisy", "train_error", "beta_f", "f")
}


def same_as_linear(state, known):
    for name, theirs in SHARED.items():
        if name in state:
            close(state[name], known[theirs], atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("teacher", "activation"),
    [("tanh", "linear"), ("sign", "linear"), pytest.param("tanh", lambda h: h, id="by quadrature")],
)
def test_a_linear_activation_gives_the_linear_student(teacher, activation):
    model = Network("gaussian", teacher, "square", activation=activation)
    for values in 10 ** np.random.default_rng(0).uniform(
        -1, 0.5, (2 if callable(activation) else 20, 5)
    ):
        given = dict(
            zip(["alpha", "temperature", "weight_decay", "noise", "gain"], values, strict=True)
        )
        given = {name: given[name] for name in given if name in model.parameters}
        same_as_linear(solve(model, **given), solve(LinearStudent(teacher), **given))


@pytest.mark.slow
def test_the_sphere_and_a_spectrum_give_the_linear_student():
    given = {"alpha": 1.4, "temperature": 0.3, "noise": 0.2, "gain": 1.3}
    state = solve(Network("spherical", "linear", "square"), **given)
    same_as_linear(state, solve(LinearStudent(prior="spherical"), **given))
    given |= {"weight_decay": 0.4, "input_variance": [0.5, 2.0], "fractions": [2 / 3, 1 / 3]}
    state = solve(Network("gaussian", "linear", "square"), **given)
    same_as_linear(state, solve(LinearStudent(prior="blocks"), **given))


@pytest.mark.slow
def test_a_tanh_student_against_a_finite_one():
    model = Network("gaussian", "tanh", "square", activation="tanh")
    state = solve(model, alpha=10, noise=0.5, temperature=1e-4, weight_decay=0)
    random, found = np.random.default_rng(0), []
    for _ in range(8):
        inputs, weights = random.normal(size=(3000, 300)) / np.sqrt(300), np.zeros(300)
        labels = np.tanh(inputs.sum(axis=1) + np.sqrt(0.5) * random.normal(size=3000))
        for _ in range(300):
            outputs = np.tanh(inputs @ weights)
            weights += ((labels - outputs) * (1 - outputs**2)) @ inputs / 12
        found.append(
            [weights.mean(), weights @ weights / 300, np.mean((labels - outputs) ** 2) / 2]
        )
    errors = np.std(found, axis=0) / np.sqrt(7)
    misses = np.mean(found, axis=0) - np.array([state[x] for x in ("R", "Q", "train_error")])
    assert (abs(misses) < 3 * errors + 1e-3).all()


@pytest.mark.parametrize("margin", [0, 0.5, 1])
@pytest.mark.slow
def test_gardners_capacity(margin):
    curve = trace(SphericalPerceptron(), alpha=(0.1, 3), temperature=0, gamma=0, margin=margin)
    capacity = 1 / ((1 + margin**2) * norm.cdf(margin) + margin * norm.pdf(margin))
    close(curve.critical("capacity"), [capacity], 0, 5e-11)


@pytest.mark.slow
def test_the_replicon_of_the_spherical_tree():
    tree = Network("spherical", "random", "error_count", architecture="tree")
    zero = trace(tree, alpha=(0.5, 4), temperature=0).critical_states("replicon")
    close([*zero["alpha"], *zero["q"]], [2.987819, 0.630341], 0, 5e-7)


def test_the_named_networks_are_compositions():
    composed = Network("binary", "larger", "error_count", architecture="tree")
    point = {"R": 0.5, "q": 0.6, "R_hat": 0.7, "q_hat": 0.8, "one_minus_R": 0.5, "one_minus_q": 0.4}
    point |= {"alpha": 2.0, "temperature": 0.5, "gamma": 0.9, "delta": 0.8}
    values = [jax.jit(model.free_energy)(**point) for model in (composed, TreeCommittee())]
    assert (composed.outputs, values[0]) == (TreeCommittee().outputs, values[1])


@pytest.mark.slow
def test_a_little_noise_does_not_hide_the_good_state():
    model, random = Network("binary", "sign", "error_count"), np.random.default_rng(0)
    for alpha, temperature, noise in 10 ** random.uniform([0, -1.3, -6], [0.5, 0, -2], (300, 3)):
        given = {"alpha": alpha, "temperature": temperature}
        known = solve(BinaryPerceptron(), gamma=(1 + noise) ** -0.5, **given)
        close(solve(model, noise=noise, **given)["beta_f"], known["beta_f"])


@pytest.mark.slow
def test_general_parts_give_the_binary_perceptron():
    """Noise of variance 1/γ² − 1 is a larger teacher, and weights ±2 make the same errors."""
    known = solve(BinaryPerceptron(), alpha=1.6, temperature=0.4, gamma=0.9)
    model = Network((-2, 2), "sign", lambda y, h: 1.0 * (y * h < 0), teacher_prior="binary")
    state = solve(model, alpha=1.6, temperature=0.4, noise=1 / 0.81 - 1)
    close([state["R"] / 2, state["q"] / 4], [known["R"], known["q"]])
    for name in ("beta_f", "entropy", "train_error", "replicon"):
        close(state[name], known[name])
    close(state["gen_error_noisy"], known["gen_error"])
    perfect = solve(model, alpha=4, temperature=0.4, flip=0.01)
    close([perfect[x] for x in ("R", "q", "gen_error", "beta_f")], [2, 4, 0, 0.1])


@pytest.mark.slow
def test_any_discrete_network_freezes():
    model = frozen(Network("binary", "sign", "error_count"))
    state = solve(model, alpha=3, temperature=0, noise=1 / 0.81 - 1)
    known = solve(BinaryPerceptron("frozen"), alpha=3, temperature=0, gamma=0.9)
    for name in ("R", "q", "freezing_temperature", "f"):
        close(state[name], known[name])


@pytest.mark.slow
def test_cooling_leads_to_the_minimum():
    given = {"alpha": 2, "flip": 0.1, "weight_decay": 0.3}
    least, model = solve(LogisticRegression(), **given), Network("gaussian", "sign", "logistic")
    warm = [solve(model, temperature=x, **given) for x in (1e-4, 2e-4)]
    for name in ("R", "Q", "train_error"):
        close(2 * warm[0][name] - warm[1][name], least[name], 3e-5)
    close(warm[0]["variance"] / 1e-4, least["response"], 1e-2)


@pytest.mark.slow
def test_with_no_penalty_a_gibbs_student_may_have_nothing_to_hold_it():
    model = Network("gaussian", "tanh", "square")
    assert solve(model, alpha=0.9, temperature=0.1, weight_decay=0).status is Status.DIVERGES
    assert solve(model, alpha=1.5, temperature=0.1, weight_decay=0)["beta_f"] == np.inf


@pytest.mark.slow
def test_the_annealed_perceptron():
    """Its transition and spinodal at T = 0 are 1.448 and 1.73 (Seung, Sompolinsky and Tishby)."""
    curve = trace(BinaryPerceptron("annealed"), alpha=(0.1, 3), temperature=0, gamma=1)
    close([*curve.critical("first_order"), *curve.critical("spinodal")], [1.448, 1.730], 0, 5e-4)

    def beta_f(R):
        mixing = sum(p * np.log(p) for p in ((1 - R) / 2, (1 + R) / 2))
        return mixing - 2.2 * np.log1p(np.expm1(-1 / 0.7) * np.arccos(0.8 * R) / np.pi)

    least = minimize_scalar(beta_f, bounds=(0, 1), options={"xatol": 1e-12})
    state = solve(BinaryPerceptron("annealed"), alpha=2.2, temperature=0.7, gamma=0.8)
    close([state["beta_f"], state["R"]], [least.fun, least.x], 1e-7)


@pytest.mark.slow
def test_annealed_regression():
    """With the error E = Q − 2R + 1 + noise, the examples give α ln(1 + βE)/2."""
    model = Network("gaussian", "linear", "square", ansatz="annealed")
    state = solve(model, alpha=1.5, temperature=0.5, weight_decay=0.3, noise=0.2)
    R, Q = state["R"], state["Q"]
    error = Q - 2 * R + 1.2
    stiffness = 1.5 / (0.5 + error)
    close([R, Q - R**2], np.array([stiffness, 1]) / (stiffness + 0.6))
    prior = (0.6 * Q - 1 - jnp.log(0.6 * (Q - R**2))) / 2
    close(state["beta_f"], 0.75 * np.log1p(2 * error) + prior)
