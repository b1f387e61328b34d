import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.linear_model import Lasso
from sklearn.svm import LinearSVC

from jaxrs import Parameter, Status, optimize, solve, sweep
from jaxrs.models import LinearStudent, LogisticRegression, Network
from tests.examples import close

RIDGE = Network("gaussian", "linear", "square", setting="minimum")
LASSO = Network("l1", "linear", "square", setting="minimum", teacher_prior="gauss_bernoulli")
SVM = Network("gaussian", "sign", "hinge", setting="minimum")


def fits(fit, alpha, teacher, size=500, count=12):
    """R and Q of finite students, for a teacher whose size is exact."""
    random, found = np.random.default_rng(0), []
    for _ in range(count):
        inputs = random.normal(size=(round(alpha * size), size)) / np.sqrt(size)
        weights = fit(inputs, inputs @ teacher(size), random)
        found.append([weights @ teacher(size) / size, weights @ weights / size])
    return np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(count - 1)


def agrees(state, means, errors):
    assert (abs(np.array([state["R"], state["Q"]]) - means) < 3 * errors + 0.01 * means).all()


@pytest.mark.parametrize(
    ("alpha", "blocks", "gen_error", "train_error"),
    [
        (0.5, None, 0.32275067, 0.18271846),
        (2, None, 0.17966239, 0.18214964),
        pytest.param(2, [0.5, 1.5], 0.17140145, 0.18178217, marks=pytest.mark.slow),
    ],
)
def test_logistic_regression_against_gcmproject(alpha, blocks, gen_error, train_error):
    state = solve(LogisticRegression(), alpha=alpha, weight_decay=0.1, input_variance=blocks)
    close([state["gen_error"], state["train_error"]], [gen_error, train_error], 0, 1e-8)


def test_separable_data_diverge():
    """Random labels are separable up to α = 2 (Cover, 1965)."""

    def status(alpha, **noise):
        return solve(LogisticRegression(), alpha=alpha, weight_decay=0, **noise).status

    assert status(0.5) is status(100) is status(1.99, flip=0.5) is Status.DIVERGES
    assert status(2.01, flip=0.5) is Status.OK


def test_the_norm_grows_without_limit_at_the_separable_edge():
    random = np.random.default_rng(0)
    field, noise, other = random.normal(size=(3, 2_000_000))
    aligned = (
        field * np.sign(field + 0.5 * noise) * np.where(random.random(len(field)) < 0.05, -1, 1)
    )
    edge = 1 / min(
        np.mean(np.maximum(other - t * aligned, 0) ** 2) for t in np.arange(0.5, 2, 0.05)
    )
    below, near, far = (
        solve(LogisticRegression(), alpha=x * edge, weight_decay=0, noise=0.25, flip=0.05)
        for x in (0.99, 1.01, 1.2)
    )
    assert below.status is Status.DIVERGES
    assert near["Q"] > 10 * far["Q"]


@pytest.mark.parametrize("weight_decay", [1e3, 1e5, 1e9])
def test_a_strong_penalty_gives_hebbs_rule(weight_decay):
    state = solve(LogisticRegression(), alpha=0.3, weight_decay=weight_decay)
    close(state["cosine"], (1 + np.pi / 0.6) ** -0.5, 1 / weight_decay + 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0, 1e-13, 1e-9])
def test_with_no_examples_nothing_is_learnt(alpha):
    state = solve(LogisticRegression(), alpha=alpha, weight_decay=1)
    close([state["cosine"], state["gen_error"]], [(2 * alpha / np.pi) ** 0.5, 0.5], 2e-5, 1e-6)
    state = solve(RIDGE, alpha=alpha, weight_decay=1)
    close([state["cosine"], state["gen_error"]], [alpha**0.5, 0.5], 1e-6, 1e-6)


@pytest.mark.slow
def test_the_best_penalty_for_flipped_labels():
    given = {"alpha": 3.0, "flip": 0.1}
    best = optimize(LogisticRegression(), "gen_error", over={"weight_decay": 1.0}, **given)
    decays = np.geomspace(0.01, 100, 401)
    errors = sweep(LogisticRegression(), weight_decay=decays, **given)["gen_error"].values
    assert best.status is Status.OK
    assert 0 < errors.argmin() < 400
    close(best.params["weight_decay"], decays[errors.argmin()], 0.012)
    assert 0 <= errors.min() - best.value < 1e-6


def test_ridge_regression():
    def error(alpha, weight_decay):
        return (
            2 * solve(RIDGE, alpha=alpha, weight_decay=weight_decay, noise=0.25)["gen_error_noisy"]
        )

    close(error(0.5, 0.1), 0.9095224838, 0, 5e-11)
    close(error(1, 1e-6), 125.125547, 0, 5e-7)
    for values in 10 ** np.random.default_rng(0).uniform([-2, -5, -3, -1], [2, 3, 1, 1], (30, 4)):
        given = dict(zip(["alpha", "weight_decay", "noise", "gain"], values, strict=True))
        composed, known = solve(RIDGE, **given), solve(LinearStudent(), **given)
        for name in ("R", "response", "gen_error", "gen_error_noisy", "train_error", "f"):
            close(composed[name], known[name])


@pytest.mark.slow
def test_the_lasso_against_scikit_learn():
    def teacher(size):
        slab = norm.ppf((np.arange(size // 5) + 0.5) / (size // 5))
        return np.pad(slab / slab.std(), (0, size - len(slab)))

    def fit(inputs, fields, random):
        labels = fields + 0.1 * random.normal(size=len(fields))
        return Lasso(0.1 / len(labels), fit_intercept=False, tol=1e-8).fit(inputs, labels).coef_

    agrees(
        solve(LASSO, alpha=0.6, density=0.2, noise=0.01, l1_penalty=0.1), *fits(fit, 0.6, teacher)
    )


@pytest.mark.slow
def test_the_lasso_solves_everywhere():
    """For a linear teacher R̂ = Q̂ = α/(1 + χ), and the replicon is the share of examples that the
    nonzero weights leave free."""
    for values in 10 ** np.random.default_rng(0).uniform(
        [-1.5, -2, -8, -3], [1.5, 0, 0, 1.5], (200, 4)
    ):
        given = dict(zip(["alpha", "density", "noise", "l1_penalty"], values, strict=True))
        state = solve(LASSO, **given)
        close([state["R_hat"], state["Q_hat"]], given["alpha"] / (1 + state["response"]))
        close(state["replicon"], 1 / (1 + state["response"]))


@pytest.mark.slow
def test_the_hinge_against_scikit_learn_and_as_a_function():
    def fit(inputs, fields, random):
        labels = np.sign(fields) * np.where(
            random.permutation(len(fields)) < len(fields) / 10, -1, 1
        )
        machine = LinearSVC(C=2, loss="hinge", fit_intercept=False, max_iter=10**5, random_state=0)
        return machine.fit(inputs, labels).coef_[0]

    given = {"alpha": 2, "weight_decay": 0.5, "flip": 0.1}
    state = solve(SVM, **given)
    agrees(state, *fits(fit, 2, np.ones))
    written = Network("gaussian", "sign", lambda y, h: jnp.maximum(0, 1 - y * h), setting="minimum")
    close(list(solve(written, **given).values()), list(state.values()))


@pytest.mark.slow
def test_a_loss_whose_kinks_move_with_its_parameter_and_the_label():
    def huber(y, h, delta=1.0):
        return jnp.where(abs(y - h) < delta, (y - h) ** 2 / 2, delta * (abs(y - h) - delta / 2))

    def fit(inputs, fields, random):
        labels = fields + np.sqrt(0.5) * random.normal(size=len(fields))

        def cost(w):
            pulls = np.clip(residuals := inputs @ w - labels, -0.4, 0.4)
            return pulls @ (residuals - pulls / 2) + 0.1 * w @ w, pulls @ inputs + 0.2 * w

        return minimize(cost, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x

    domains = {"delta": Parameter(0, exclude="lower")}
    model = Network("gaussian", "linear", huber, setting="minimum", parameters=domains)
    given = {"alpha": 2, "weight_decay": 0.2, "noise": 0.5}
    agrees(solve(model, delta=0.4, **given), *fits(fit, 2, np.ones))
    close(solve(model, delta=30, **given)["mse"], solve(RIDGE, **given)["mse"])


@pytest.mark.slow
def test_a_written_penalty_and_its_slopes():
    def elastic(w, l1, l2=0.0):
        return l1 * abs(w) + l2 * w**2 / 2

    model = Network(elastic, "linear", "square", setting="minimum", teacher_prior="gauss_bernoulli")
    given = {"alpha": 0.6, "density": 0.2, "noise": 0.01}

    def outputs(l1):
        state = solve(model, l1=l1, **given)
        return jnp.stack([state["mse"], state["replicon"], state["train_error"]])

    def known(l1):
        state = solve(LASSO, l1_penalty=l1, **given)
        return np.array([state["mse"], state["replicon"], state["train_error"]])

    close(outputs(0.1), known(0.1))
    close(jax.jacfwd(outputs)(0.1), (known(0.10001) - known(0.09999)) / 2e-5, 1e-6)


@pytest.mark.slow
def test_a_loss_that_fails_flags_the_point():
    def loss(y, h, scale=1.0, dent=0.0):
        return jnp.sqrt(scale) * (y - h) ** 2 / 2 + dent * jnp.cos(h)

    model = Network("gaussian", "random", loss, setting="minimum")
    given = {"alpha": 2, "weight_decay": 0.1}
    assert solve(model, **given).ok
    assert solve(model, scale=-1, **given).status is Status.NOT_FINITE
    assert not solve(model, dent=3, **given).ok  # It is no longer convex.
