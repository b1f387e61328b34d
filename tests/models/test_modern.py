"""Features, mixtures, kernels, spikes, committees and softmax.

The reference values come from fixed-point equations that were derived by hand, on dense quadrature.
"""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import poisson

import jaxrs
from jaxrs import Model, Order, Status, models, solve
from jaxrs._solve.tolerances import EDGE_ROUNDING
from jaxrs.parts import logdet
from tests.examples import close

slow = pytest.mark.slow
MODES = np.arange(1.0, 10001)


@pytest.mark.parametrize(
    ("loss", "point", "error"),
    [
        ("square", (0.5, 1 / 6, 0.1, 0.25), 0.1795178476),
        ("square", (1, 1 / 3, 1e-4, 0.25), 8.027669637),
        ("square", (2, 2 / 3, 0.01, 0.25), 0.4962752248),
        pytest.param("logistic", (0.5, 1 / 6, 0.1, 0), 0.2089833277, marks=slow),
    ],
)
def test_random_features(loss, point, error):
    model = models.RandomFeatures("sign", loss)
    close(solve(model, params=dict(zip(model.parameters, point, strict=True)))["gen_error"], error)


@slow
def test_features_that_see_nothing_of_the_teacher():
    """An even activation gives pure noise, on which least squares has a known error."""
    model = models.RandomFeatures(jnp.abs)
    close(solve(model, alpha=3, ratio=0.5, weight_decay=0)["gen_error"], (1 + 1 / 2) / 2)


@slow
def test_the_best_penalty_removes_the_peak_of_double_descent():
    model, grid = (
        models.RandomFeatures(),
        {"alpha": np.linspace(0.2, 3, 15), "ratio": 1 / 3, "noise": 0.25},
    )
    best = jaxrs.optimize(model, "gen_error", over={"weight_decay": 1e-4}, **grid)
    swept = jaxrs.sweep(model, weight_decay=np.geomspace(1e-4, 100, 200), **grid)["gen_error"]
    assert best.ok.all()
    assert (np.diff(best.value) < 0).all()
    assert swept.isel(weight_decay=0).idxmax() == pytest.approx(1)
    assert (best.value <= swept.min("weight_decay")).all()
    close(best.value, swept.min("weight_decay"), rtol=1e-3)


@slow
@pytest.mark.parametrize(
    ("loss", "error", "bias"),
    [
        ("square", 0.2001997589, -0.3783184394),
        (lambda y, h: (y - h) ** 2 / 2, 0.2001997589, -0.3783184394),
        ("hinge", 0.1994042256, -0.9549909324),
    ],
)
def test_gaussian_mixture(loss, error, bias):
    state = solve(models.GaussianMixture(loss), alpha=2, balance=0.2, noise=1, weight_decay=0.1)
    close([state["gen_error"], state["bias"]], [error, bias])


@pytest.mark.parametrize(
    ("examples", "ridge", "source", "noise", "mse"),
    [
        (100, 1e-3, 0.5, 0, 2.519557290e-4),
        (100, 1e-3, 0.5, 0.1, 0.09267710224),
        (1000, 1e-8, 1, 0, 7.030305034e-11),
        (30000, 0, 1, 0.1, 0.1 / 2),  # Least squares.
        (0, 0, 1, 0.1, np.sum(MODES**-5)),
    ],
)
def test_kernel_ridge(examples, ridge, source, noise, mse):
    spectrum = {"eigenvalues": MODES**-2, "power": MODES ** (-1 - 4 * source)}
    state = solve(models.KernelRidge(), examples=examples, ridge=ridge, noise=noise, **spectrum)
    close(state["mse"], mse, atol=0)


@slow
def test_kernel_ridge_predicts_the_digits():
    from experiments.papers.modern import digits

    for _, predicted, measured in digits(sizes=(50, 500), draws=30).values():
        close(predicted, measured, rtol=0.1)


@pytest.mark.parametrize(
    ("kernel", "labels", "message"),
    [
        (np.ones((2, 3)), [1, 2], "must be square"),
        ([[1, 0.5], [0, 1]], [1, 2], "must be symmetric"),
        ([[0, 1], [1, 0]], [1, 2], "matrix of distances"),
        ([[1, np.nan], [np.nan, 1]], [1, 2], "must be finite"),
        (np.eye(2), [1, 2, 3], "2 rows, but the labels have shape"),
    ],
)
def test_a_kernel_that_is_not_one(kernel, labels, message):
    with pytest.raises(ValueError, match=message):
        models.KernelRidge.from_data(kernel, labels)


def test_a_kernel_that_only_remembers_errs_on_the_rows_that_were_not_drawn():
    model = pickle.loads(pickle.dumps(models.KernelRidge.from_data(np.eye(3), [1, 2, 6])))
    close(solve(model, examples=4, ridge=0)["mse"], np.exp(-4 / 3) * 41 / 3)
    for rate in (2, 400):  # A row that is drawn s times gets s/(s + λ) of its label.
        s = np.arange(1000)
        exact = poisson.pmf(s, rate) @ ((41 / 3 * 0.5**2 + 0.3 * s) / (s + 0.5) ** 2)
        close(solve(model, examples=3 * rate, ridge=0.5, noise=0.3)["mse"], exact)


def test_as_many_examples_as_modes_need_a_ridge():
    state = solve(models.KernelRidge(), examples=2, ridge=0, eigenvalues=[1, 2, 0], power=[1, 1, 1])
    assert state.status == Status.DIVERGES


@slow
def test_spiked_wigner():
    model = models.SpikedWigner("gauss_bernoulli")
    close(solve(model, density=0.05, noise=0.0026)["overlap"], 0.04285937692)
    for density, jump, end in [
        (0.05, 0.006080278877, 0.006482156083),
        (0.01, 0.0008413974102, 0.0009198165145),
    ]:
        curve = jaxrs.trace(model, density=density, noise=(density**2 / 2, 1.5 * end))
        close(curve.critical("first_order"), [jump], 1e-7)
        close(curve.critical("spinodal")[-1], end, 1e-7)
        # The uninformed state gives way to a weakly informed one, which folds almost at once.
        close(curve.critical("spinodal")[0], density**2, 5e-4)


@slow
def test_a_gaussian_spike_has_the_transition_of_its_top_eigenvector():
    model = models.SpikedWigner("gaussian")
    close([solve(model, noise=noise)["mse"] for noise in (0.3, 1.2)], [0.3, 1])


@slow
def test_two_soft_units_specialise():
    curve = jaxrs.trace(models.SoftCommittee(2), load=(10, 40))
    close(curve.critical("continuous"), [23.6759573], 1e-7)


@slow
def test_five_soft_units_specialise():
    curve = jaxrs.trace(models.SoftCommittee(5), load=(30, 70))
    close(curve.critical("spinodal"), [44.33780296, 62.214562], 1e-7)
    close(curve.critical("first_order"), [45.91372021], 1e-7)


@slow
def test_steps_along_the_chart_go_straight_to_a_strongly_specialised_state():
    assert (
        solve(models.SoftCommittee(5), load=70).evidence.starts["fate"] != "NOT_CONVERGED"
    ).all()


def with_equivalent_units(units, c, load):
    """The least βf with three overlaps, by SciPy."""

    def beta_f(x):
        R, S, C = np.tanh(x)
        others = units - 1
        error = c(1) - c(R) + others * (c(C) / 2 + c(0) / 2 - c(S))
        mean, rest = 1 + others * C - (R + others * S) ** 2, 1 - C - (R - S) ** 2
        volume = np.log(mean) + others * np.log(rest) if min(mean, rest) > 0 else -1e9
        return load * units * error - volume / 2

    starts = [[0.1, 0.1, 0], [1, 0, 0], [-0.5, 0.3, 0]]
    tight = {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 5000, "maxfev": 5000}
    return min(minimize(beta_f, x, method="Nelder-Mead", options=tight).fun for x in starts)


@slow
@pytest.mark.parametrize("load", [3, 7, 40])
def test_relu_units(load):
    def c(rho):
        return rho / 4 + (np.sqrt(1 - rho**2) + rho * np.arcsin(rho)) / (2 * np.pi)

    close(
        solve(models.SoftCommittee(3, "relu"), load=load)["beta_f"],
        with_equivalent_units(3, c, load),
    )


@slow
def test_a_soft_committee_typed_from_its_paper_needs_no_start():
    def beta_f(R, Q, load):
        error = 1 / 6 + jnp.sum(jnp.arcsin(Q / 2) - 2 * jnp.arcsin(R / 2)) / (4 * np.pi)
        return load * 4 * error - logdet(Q - R @ R.T) / 2

    order = {
        "R": Order(-1, 1, "min", shape=(4, 4)),
        "Q": Order(-1, 1, "min", shape=(4, 4), structure="symmetric", diagonal=1),
    }
    for load in (20, 42):
        exact = with_equivalent_units(4, lambda rho: 2 / np.pi * np.arcsin(rho / 2), load)
        close(solve(Model(beta_f, order), load=load)["beta_f"], exact)


@slow
def test_two_sign_units():
    model = models.Committee(2)
    close(np.linalg.eigvalsh(solve(model, alpha=1.5)["q"]), [0, 0.614474159])
    close(np.linalg.eigvalsh(solve(model, alpha=3)["q"]), [0.491453909, 0.814377372])
    late, later = (solve(model, alpha=alpha)["gen_error"] for alpha in (100, 1000))
    close(late / later, 10, rtol=0.02)  # The error falls as 1/α.
    close(jaxrs.trace(model, alpha=(1.5, 3)).critical("continuous"), [2.0524], atol=5e-5)


@slow
def test_two_binary_units():
    """Aubin et al. followed the state that an uninformed start leads to. The perfect state has won
    before that specialises, since the labels then hold more than the weights' 2 ln 2."""
    model, start = models.Committee(2, "binary"), {"q_mean": 0.5, "q_difference": 0.01}
    states = [solve(model, alpha=x, init=start) for x in (1.55, 1.6, 1.95, 2)]
    below, above, imperfect, perfect = (float(state["q_difference"]) for state in states)
    # A slope in q that is taken through √q z leaves a root on q = 0 with a rounding of some 1e-12.
    assert below < EDGE_ROUNDING
    assert 1e-3 < above < imperfect < perfect == 1
    assert solve(model, alpha=1.45)["q_mean"] < 1 == solve(model, alpha=1.55)["q_mean"]


@slow
@pytest.mark.parametrize("prior", ["gaussian", "binary"])
def test_one_sign_unit_is_the_perceptron(prior):
    perceptron = models.Network(prior, "sign", setting="bayes")
    for alpha in (0.7, 2):
        ours, theirs = (
            solve(models.Committee(1, prior), alpha=alpha),
            solve(perceptron, alpha=alpha),
        )
        close([ours["q"][0, 0], ours["gen_error"]], [theirs["q"], theirs["gen_error"]])


@slow
def test_two_classes_are_logistic_regression():
    ours = solve(models.SoftmaxRegression(2), alpha=3, weight_decay=0.02)
    theirs = solve(models.LogisticRegression(), alpha=3, weight_decay=0.01)
    close(
        [ours["gen_error"], ours["f"], 2 * ours["Q"]], [theirs[x] for x in ("gen_error", "f", "Q")]
    )


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: models.Committee(3), ValueError, "units must be from 1 to 2, not 3: more need"),
        (lambda: models.SoftCommittee(2.5), TypeError, "whole number"),
        (lambda: models.SoftmaxRegression(1), ValueError, "from 2 to 5, not 1$"),
        (lambda: models.GaussianMixture("hing"), ValueError, "did you mean 'hinge'"),
        (lambda: models.RandomFeatures(jnp.ones_like), ValueError, "must vary"),
        (
            lambda: solve(models.KernelRidge(), examples=1, ridge=1, eigenvalues=[1, 2], power=[1]),
            ValueError,
            "same length",
        ),
    ],
)
def test_bad_structures(build, error, message):
    with pytest.raises(error, match=message):
        build()
