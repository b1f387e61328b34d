"""The linear student against reference values, 120-digit formulas and finite networks."""

import json
import pathlib
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from jaxrs import Status
from jaxrs.models import LinearStudent
from tests import linear_truth as truth
from tests.examples import close, quickly_compiled

CASES = json.loads((pathlib.Path(__file__).parents[1] / "data/linear.json").read_text())
VECTORS = {
    "fractions": 0,
    "penalty": 1,
    "teacher_variance": 1,
    "input_variance": 1,
    "teacher_input_noise": 0,
    "data_input_noise": 0,
}


def solve(teacher="linear", spherical=False, **given):
    """Optional parameters get neutral values, and blocks are padded, so that few shapes compile."""
    prior, neutral = "gaussian", {}
    if spherical:
        prior = "spherical"
    elif "coupling" in given:
        prior = "rank_one"
    elif "penalty_matrix" in given:
        prior, neutral = "dense", {"data_input_noise": np.zeros((2, 2))}
    elif "fractions" in given:
        prior, neutral = "blocks", {"scaled_decay": np.inf}
        for name, filler in VECTORS.items():
            given[name] = [*given.get(name, ()), filler, filler, filler][:3]
    elif teacher == "linear":
        neutral = {"scaled_decay": np.inf, "data_input_noise": 0}
    return jaxrs.solve(LinearStudent(teacher, prior=prior), **neutral | given)


def agrees(state, expected):
    assert state.ok
    for name, value in expected.items():
        # The truth takes zero as 1e-60, so what should be infinite there is merely huge.
        close(state[name], np.inf if value > 1e19 else float(value), atol=1e-19)


def drawn(random, low, high, zeros=0.0, size=None):
    values = np.exp(random.uniform(np.log(low), np.log(high), size))
    return values * (random.random(size) >= zeros)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_reference_values(case):
    agrees(solve(**case["inputs"]), case["outputs"])


def test_ridge_at_its_peak():
    state = solve(alpha=1, weight_decay=1e-6, noise=0.25)
    close(2 * state["gen_error_noisy"], 125.125547, rtol=0, atol=5e-7)


@pytest.mark.parametrize(("teacher", "count"), [("linear", 400), ("tanh", 20), ("sign", 5)])
def test_weight_decay_over_the_whole_range(teacher, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        point = {
            "alpha": random.choice(
                [drawn(random, 1e-4, 1e4), 1, 1e-4, 1e4], p=[0.7, 0.1, 0.1, 0.1]
            ),
            "weight_decay": random.choice([drawn(random, 1e-8, 1e6), 1e-8, 1e6], p=[0.8, 0.1, 0.1]),
            "temperature": drawn(random, 1e-6, 1e4, zeros=0.4),
            "noise": drawn(random, 1e-6, 100, zeros=0.3),
            "gain": random.choice([drawn(random, 0.05, 100), 100], p=[0.8, 0.2]),
        }
        agrees(solve(teacher, **point), truth.weight_decay(teacher=teacher, **point))


def test_blocks_with_and_without_penalties():
    random = np.random.default_rng(1)
    for _ in range(80):
        point = {
            "alpha": drawn(random, 1e-2, 1e2),
            "fractions": random.dirichlet([1, 1, 1]),
            "penalty": drawn(random, 1e-8, 1e6, zeros=0.25, size=3),
            "teacher_variance": drawn(random, 1e-2, 1e2, size=3),
            "input_variance": drawn(random, 1e-3, 1e3, size=3),
            "noise": drawn(random, 1e-6, 10, zeros=0.3),
        }
        point["temperature"] = drawn(random, 1e-6, 1e4, zeros=0.3) * point["penalty"].all()
        agrees(solve(**point), truth.blocks(**point))


def test_the_sphere_on_both_sides_of_its_exact_fit():
    random = np.random.default_rng(2)
    for _ in range(100):
        point = {
            "alpha": random.choice([drawn(random, 1e-4, 1e4), 1 + drawn(random, 1e-5, 1), 1]),
            "temperature": drawn(random, 1e-6, 1e4, zeros=0.4),
            "noise": drawn(random, 1e-6, 100),
            "gain": drawn(random, 0.01, 100),
        }
        agrees(solve(spherical=True, **point), truth.sphere(**point))
    for alpha in (0, 0.5, 1 - 1e-6, 1, 1.001, 3):
        close(solve(spherical=True, alpha=alpha)["gen_error"], max(1 - alpha, 0), atol=1e-14)


def test_the_state_is_a_saddle_point_of_the_replica_free_energy():
    """Equations 3.8 and 6.7, with none of the six order parameters integrated out."""
    (case,) = (case for case in CASES if case["case"] == "noncommuting_matrices")
    given = case["inputs"] | {"alpha": 0.7, "temperature": 0.6, "noise": 0.4}
    L, S0, S = (
        np.array(given[x]) for x in ("penalty_matrix", "teacher_covariance", "input_covariance")
    )
    alpha, beta, signal = given["alpha"], 1 / given["temperature"], np.trace(S0 @ S) / 2

    def beta_f(variables):
        q0, q1, R, h0, h1, hR = variables
        X, E = beta * (q0 - q1), q1 - 2 * R + signal * (1 + given["noise"])
        C = beta * L + (h1 - 2 * h0) * S
        K = S @ jnp.linalg.inv(C)
        traces = jnp.log(np.linalg.det(beta * L) / jnp.linalg.det(C))
        traces += h1 * jnp.trace(K) + hR**2 * jnp.trace(K @ S @ S0)
        entropic = -R * hR - q0 * h0 + q1 * h1 / 2 + traces / 4
        return alpha * (jnp.log1p(X) + beta * E / (1 + X)) / 2 - entropic

    state = solve(**given)
    hR = beta * alpha / (1 + state["response"])
    h1 = hR**2 * state["bruce_saad_error"] / alpha
    variables = jnp.array([state["q0"], state["q1"], state["R"], (h1 - hR) / 2, h1, hR])
    value, slopes = quickly_compiled(jax.value_and_grad(beta_f))(variables)
    close(slopes, 0)
    close(value, state["beta_f"])


@pytest.mark.parametrize(
    ("alpha", "penalty", "inputs", "blur"),
    [
        (1.2, [[1, 0.6], [0.6, 0.5]], [[0.4, 0.3], [0.3, 2]], [[0.5, -0.2], [-0.2, 0.1]]),
        (0.25, [[1, 1], [1, 1]], [[0.4, 0.3], [0.3, 2]], [[0.3, 0], [0, 0]]),
        (1.0, [[1, 1], [1, 1]], [[0.4, 0.3], [0.3, 2]], [[0, 0], [0, 0]]),
        (1.0, [[0, 0], [0, 0]], [[1, 2], [2, 4]], [[0, 0], [0, 0]]),
    ],
    ids=["noisy inputs", "exact fit", "singular penalty", "collinear inputs"],
)
def test_dense_matrices_against_finite_networks(alpha, penalty, inputs, blur):
    size, random, errors = 96, np.random.default_rng(3), []
    S0 = [[1.5, -0.7], [-0.7, 0.5]]
    L, S = (np.kron(np.eye(size // 2), x) for x in (penalty, inputs))

    def vectors(covariance, count):
        return random.multivariate_normal([0, 0], covariance, (count, size // 2)).reshape(count, -1)

    signal, rows = np.trace(np.dot(S0, inputs)) / 2, round(alpha * size)
    for teacher in vectors(S0, 300):
        clean = vectors(inputs, rows) / np.sqrt(size)
        labels = clean @ teacher + np.sqrt(0.3 * signal) * random.normal(size=rows)
        seen = clean + vectors(blur, rows) / np.sqrt(size)
        miss = np.linalg.solve(seen.T @ seen + L + 1e-9 * np.eye(size), seen.T @ labels) - teacher
        errors.append(miss @ S @ miss / size / 2)
    state = solve(
        alpha=alpha,
        noise=0.3,
        penalty_matrix=penalty,
        teacher_covariance=S0,
        input_covariance=inputs,
        data_input_noise=blur,
    )
    doubt = np.std(errors) / np.sqrt(len(errors))
    close(state["gen_error"], np.mean(errors), rtol=0.02, atol=3 * doubt)


def test_the_pole_diverges_only_with_noise_or_heat():
    assert solve(alpha=1, weight_decay=0, noise=0.2).status == Status.DIVERGES
    assert solve(alpha=1 - 1e-16, weight_decay=0, noise=0.2).status == Status.DIVERGES
    assert solve("tanh", alpha=1, weight_decay=0).status == Status.DIVERGES
    assert solve(alpha=0.5, weight_decay=0, temperature=0.1).status == Status.DIVERGES
    assert solve(alpha=0.3, fractions=[0.3, 0.7], penalty=[0, 1]).status == Status.DIVERGES
    close(solve(alpha=1, weight_decay=0)["gen_error"], 0)
    for alpha in (1 - 1e-5, 1 + 1e-5):
        state = solve(alpha=alpha, weight_decay=0, noise=0.2)
        close(state["q1"], float(truth.weight_decay(alpha, 0, noise=0.2)["q1"]))


def test_no_examples():
    state = solve(alpha=0, weight_decay=2, temperature=0.5, noise=0.2)
    expected = {"gen_error": 0.625, "R": 0, "cosine": 0, "response": 0.5, "beta_f": 0, "cost": 1e99}
    agrees(state, expected)


@pytest.mark.slow
def test_derivatives_at_the_edges():
    @quickly_compiled
    def slopes(*point):
        def error(alpha, weight_decay, temperature):
            given = {"alpha": alpha, "weight_decay": weight_decay, "temperature": temperature}
            return solve(**given, noise=0.2)["gen_error"]

        return jax.grad(error, (0, 1, 2))(*point)

    step = truth.mp.mpf(10) ** -20
    for point in [(1.0, 1e-6, 0.0), (2.0, 0.0, 0.0), (0.5, 0.0, 0.0), (0.0, 0.5, 0.3)]:
        base = np.array([truth.mp.mpf(x) or 1e-40 for x in point]) * [1, 1, point[2] > 0]
        values = [
            truth.weight_decay(*x, 0.2)["gen_error"] for x in (base, *base + step * np.eye(3))
        ]
        expected = np.array([float((value - values[0]) / step) for value in values[1:]])
        np.testing.assert_allclose(
            slopes(*point), np.where(expected > 1e19, np.nan, expected), 1e-8
        )


@pytest.mark.slow
def test_the_slope_in_a_fraction_that_is_zero():
    blocks = {"penalty": [0, 1], "teacher_variance": [1, 0.5], "input_variance": [1, 2]}

    def error(k):
        return solve(alpha=0.7, fractions=[k, 1 - k], **blocks)["train_error"]

    step = truth.mp.mpf(10) ** -20
    near, far = (truth.blocks(0.7, [k, 1 - k], **blocks)["train_error"] for k in (step, 2 * step))
    close(quickly_compiled(jax.grad(error))(0.0), float((far - near) / step))


@pytest.mark.slow
def test_the_slope_of_an_exact_fit_on_the_sphere():
    slope = jax.grad(lambda alpha: solve(spherical=True, alpha=alpha, noise=0.2)["gen_error"])
    close(quickly_compiled(slope)(0.4), -1)


def bent(x):
    """An even function with two kinks and two steps, and NaN far out."""
    return jnp.maximum(x**2, 1) + (abs(x) > 0.3) + 0 * jnp.sqrt(500 - abs(x))


@pytest.mark.slow
def test_a_teacher_with_steps_and_kinks():
    def exact(x):
        return max(x**2, 1) + (abs(x) > 0.3)

    model, mp = LinearStudent(bent), truth.mp
    for gain in (0.3, 2):
        state = jaxrs.solve(model, alpha=2, weight_decay=0, gain=gain)
        _, power = truth.moments(exact, mp.mpf(gain), mp.zero, (-1, -0.3, 0.3, 1))
        agrees(state, {"gen_error": power, "R": 0, "effective_noise": 1e99})
    assert not jaxrs.solve(model, alpha=2, weight_decay=0, gain=200).ok


def test_a_student_survives_pickling():
    copy = pickle.loads(pickle.dumps(LinearStudent("tanh")))
    state = jaxrs.solve(copy, alpha=2, weight_decay=0.3, noise=0.2)
    agrees(state, truth.weight_decay(2, 0.3, noise=0.2, teacher="tanh"))


@pytest.mark.parametrize(
    ("prior", "given", "message"),
    [
        ("blocks", {"fractions": [0.5, 0.6]}, "fractions must sum to 1"),
        ("blocks", {"fractions": [1.5, -0.5]}, "fractions must have no negative"),
        ("blocks", {"penalty": [1, -1]}, r"penalty must be in \[0, inf\)"),
        ("blocks", {"penalty": [1, 2], "fractions": [1]}, r"shapes must agree.*penalty.*\(2,\)"),
        ("blocks", {"penalty": 1}, "penalty must be a vector"),
        ("blocks", {"teacher_variance": [1, 0], "input_variance": [0, 1]}, "teacher_variance and"),
        ("dense", {"penalty_matrix": [[1, 1], [0, 1]]}, "penalty_matrix must be symmetric"),
        ("dense", {"input_covariance": [[1, 2], [2, 1]]}, "input_covariance must be positive semi"),
        ("dense", {"teacher_covariance": np.ones((2, 3))}, "teacher_covariance must be square"),
        ("dense", {"penalty_matrix": [[np.nan]]}, "penalty_matrix must be finite"),
        (
            "dense",
            {"penalty_matrix": np.eye(2), "input_covariance": np.eye(3)},
            "shapes must agree",
        ),
        ("rank_one", {"weight_decay": 0.1, "coupling": -0.2}, "coupling must be at least"),
        ("gaussian", {"weight_decay": 1, "gain": 0}, "gain must be in"),
    ],
)
@pytest.mark.parametrize("call", [jaxrs.solve, jaxrs.sweep])
def test_bad_parameters_are_named(call, prior, given, message):
    with pytest.raises(ValueError, match=message):
        call(LinearStudent(prior=prior), alpha=1, **given)


def test_bad_structure_is_named():
    with pytest.raises(ValueError, match="did you mean 'tanh'"):
        LinearStudent("tan")
    with pytest.raises(ValueError, match="did you mean 'spherical'"):
        LinearStudent(prior="sphere")
    with pytest.raises(TypeError, match=r"teacher tanh .* jax\.numpy"):
        LinearStudent(np.tanh)
    with pytest.raises(TypeError, match="needs a value for weight_decay"):
        jaxrs.solve(LinearStudent(), alpha=1)
