"""The values of the first four tests are Tree-AMP's, or mpmath's where they have more digits.

Tree-AMP's 0.210300960499 and 0.0760415035 are each high by one in the last digit.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import Options, solve, states, sweep, trace
from jaxrs.models import BinaryPerceptron, CompressedSensing, LinearStudent, Network, TreeCommittee
from tests.examples import DZ, Z, close

BINARY = Network("binary", "sign", setting="bayes")
GAUSSIAN = Network("gaussian", "sign", setting="bayes")


@pytest.mark.slow
def test_binary_weights():
    close(solve(BINARY, alpha=0.5)["mse"], 0.706910969946, 0, 5e-13)
    close(solve(BINARY, alpha=1)["mse"], 0.439285262905, 0, 5e-13)
    assert solve(BINARY, alpha=1.4)["mse"] == 0
    close(solve(BINARY, alpha=1.4, init={"variance": 0.5})["mse"], 0.21030096049805, 0, 1e-13)


def test_gaussian_weights():
    close([solve(GAUSSIAN, alpha=x)["mse"] for x in (0.5, 2)], [0.71967427, 0.27170183], 0, 5e-9)


@pytest.mark.slow
def test_compressed_sensing():
    errors = [
        solve(CompressedSensing(), alpha=x, density=0.3, noise=0.01)["mse"] for x in (0.3, 0.8)
    ]
    close(errors, [0.1858466815, 0.0142364776], 0, 5e-11)
    both = states(CompressedSensing(), alpha=0.45, density=0.3, noise=1e-4)
    close(sorted(state["mse"] for state in both), [0.0004923427, 0.07604150345], 0, 5e-11)


@pytest.mark.slow
def test_the_poor_state_of_compressed_sensing_ends():
    curve = trace(CompressedSensing(), alpha=(0.3, 0.9), density=0.5, noise=1e-11)
    close(curve.critical("spinodal")[-1], 0.686, 0, 1e-3)


def test_compressed_sensing_solves_its_state_evolution_anywhere():
    random = np.random.default_rng(0)
    for alpha, density, noise in 10 ** random.uniform([-1, -1.5, -3], [0.5, 0, 0], (15, 3)):
        state = solve(CompressedSensing(), alpha=alpha, density=density, noise=noise)
        signal = alpha / (noise + float(state["mse"]))
        seen = np.sqrt(1 + signal) * Z  # Of a weight that is not 0.
        odds = (1 - density) / density * np.sqrt(1 + signal) * np.exp(-signal * Z**2 / 2)
        overlap = density * DZ @ (signal * seen**2 / (1 + signal) ** 2 / (1 + odds))
        close(state["mse"], density - overlap)


def test_dense_signals_are_ridge_regression():
    bayes = solve(CompressedSensing(), alpha=1.3, density=1, noise=0.2)
    ridge = solve(LinearStudent(), alpha=1.3, weight_decay=0.2, noise=0.2)
    for name in ("gen_error", "gen_error_noisy"):
        close(bayes[name], ridge[name])
    close(bayes["replicon"], 1 - 1.3 * (ridge["response"] / (1 + ridge["response"])) ** 2)


@pytest.mark.slow
def test_the_binary_perceptron_is_bayes_optimal_in_the_cold():
    gibbs = solve(BinaryPerceptron(), alpha=0.9, temperature=0, gamma=1)
    bayes = solve(BINARY, alpha=0.9)
    close([bayes["q"], bayes["replicon"]], [gibbs["q"], gibbs["replicon"]])
    close(bayes["beta_f"], np.log(2) - gibbs["entropy"])


@pytest.mark.slow
def test_transitions_of_the_binary_networks():
    tree = Network("binary", "sign", setting="bayes", architecture="tree")
    for model, jump, end in [(BINARY, 1.244684, 1.492632), (tree, 1.064712, 1.956212)]:
        curve = trace(model, alpha=(0.5, 2.5))
        close([*curve.critical("first_order"), *curve.critical("spinodal")], [jump, end], 0, 5e-7)
    gibbs = solve(TreeCommittee(), alpha=0.9, temperature=0, gamma=1, delta=1)
    close(solve(tree, alpha=0.9)["replicon"], gibbs["replicon"])


@pytest.mark.slow
def test_on_the_nishimori_line_a_gibbs_student_samples_the_posterior():
    ternary = {-1: 0.2, 0: 0.5, 2: 0.3}
    cases = [
        ("gauss_bernoulli", "linear", "square", {"density": 0.3, "noise": 0.05}, 0.05),
        (ternary, "sign", "error_count", {"flip": 0.1}, 1 / np.log(9)),
    ]
    for prior, teacher, loss, given, temperature in cases:
        bayes = solve(Network(prior, teacher, setting="bayes"), alpha=0.8, **given)
        gibbs = solve(Network(prior, teacher, loss), alpha=0.8, temperature=temperature, **given)
        close([gibbs["R"], gibbs["q"]], bayes["q"])
        close([gibbs["mse"], gibbs["replicon"]], [2 * bayes["mse"], bayes["replicon"]])


@pytest.mark.slow
def test_a_spectrum_against_a_finite_posterior():
    random, variances = np.random.default_rng(0), np.repeat([0.2, 3.0], [900, 300])
    samples = random.normal(size=(6, 960, 1200)) * np.sqrt(variances / 1200)
    posterior = np.array([np.diag(np.linalg.inv(np.eye(1200) + x.T @ x / 0.1)) for x in samples])
    blocks = {"input_variance": [0.2, 3.0], "fractions": [0.75, 0.25]}
    state = solve(Network("gaussian", "linear", setting="bayes"), alpha=0.8, noise=0.1, **blocks)
    close(
        [state["mse"], state["variance"]], [posterior.mean(), (variances * posterior).mean()], 3e-3
    )


@pytest.mark.slow
def test_phase_retrieval_begins_at_one_half():
    """Below α = 1/2 nothing is learnt (Mondelli and Montanari, 2018)."""
    model = Network("gaussian", jnp.abs, setting="bayes")
    blind, weak, good = (solve(model, alpha=x, noise=1e-4) for x in (0.49, 0.51, 1.5))
    close([blind["mse"], blind["replicon"]], [1, 1 - 2 * 0.49 / (1 + 1e-4) ** 2])
    assert good["mse"] < 1e-3 < 0.95 < weak["mse"] < 0.999
    close(blind["gen_error"], (1 - 2 / np.pi) / 2)


@pytest.mark.slow
def test_a_step_that_is_not_known_for_a_sign():
    reversed_sign = Network("gaussian", lambda z: jnp.where(z < 0, 1, -1), setting="bayes")
    general, known = (solve(x, alpha=2, noise=0.1, flip=0.1) for x in (reversed_sign, GAUSSIAN))
    for name in ("mse", "beta_f", "replicon"):
        close(general[name], known[name])


@pytest.mark.slow
def test_sweeps_and_slopes():
    grid = sweep(
        CompressedSensing(),
        alpha=[0, 0.45, 0.6],
        density=0.3,
        noise=1e-4,
        options=Options(progress=False),
    )
    close(grid["mse"][:2], [0.3, 0.0760415035])

    def at(noise):
        return solve(CompressedSensing(), alpha=0.6, density=0.3, noise=noise)

    # The slope of the labels' entropy in the noise is α/2 over the variance that is left.
    close(jax.grad(lambda x: at(x)["beta_f"])(1e-4), 0.3 / (1e-4 + grid["mse"][2]))
