"""Finite networks against the theory, against each other, and against brute force."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import Lasso

import jaxrs
from jaxrs import Options, Status, models
from jaxrs.models._finite import convex, enumeration
from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import Parts, Values
from tests.examples import close

NET, TREE = models.BinaryPerceptron(), models.TreeCommittee()
TEMPERING, LANGEVIN = Options(method="tempering", steps=1024), Options(method="langevin")
OVERLAPS_AND_ERRORS = ["R", "q", "gen_error", "train_error"]


def misses(runs, theory, share, names=None):
    """The outputs that are more than 3 standard errors and a share of the theory away from it."""
    assert runs["ok"].all()
    assert theory["ok"].all()
    names = names or [name for name in theory if f"{name}_stderr" in runs]
    assert names
    allowed = {x: 3 * runs[f"{x}_stderr"] + share * abs(theory[x]) + 1e-12 for x in names}
    assert all(
        (np.isfinite(runs[x]) == np.isfinite(theory[x])).all() for x in names if x != "response"
    )
    return [x for x in names if (abs(runs[x] - theory[x]) > allowed[x]).any()]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


MATRICES = {
    "penalty_matrix": [[1, 0.3], [0.3, 0.4]],
    "input_covariance": [[1, -0.5], [-0.5, 2]],
    "teacher_covariance": [[2, 0.7], [0.7, 0.5]],
    "data_input_noise": [[0.2, 0.1], [0.1, 0.3]],
}
BLOCKS = {"penalty": [0, 1], "fractions": [0.3, 0.7], "teacher_input_noise": [0.3, 0]}


@pytest.mark.parametrize(
    ("teacher", "prior", "own"),
    [
        ("tanh", "gaussian", {"weight_decay": 0.3, "gain": 1.5}),
        slow("linear", "spherical", {"alpha": 0.3}),
        slow("linear", "gaussian", {"weight_decay": 0, "temperature": 0, "scaled_decay": 2}),
        slow("sign", "blocks", BLOCKS | {"input_variance": [2, 0.5]}),
        slow("linear", "dense", MATRICES),
    ],
)
def test_linear_student(teacher, prior, own):
    model = models.LinearStudent(teacher, prior=prior)
    point = {"alpha": 0.6, "temperature": [0, 0.3], "noise": 0.2} | own
    steps = Options(steps=512 if prior == "spherical" else None)
    runs = jaxrs.simulate(model, size=400, samples=12, options=steps, **point)
    assert not misses(runs, jaxrs.sweep(model, **point), 0.02)
    assert misses(runs, jaxrs.sweep(model, **point | {"noise": 0.6}), 0.02)


@pytest.mark.slow
def test_the_rank_one_response_needs_extrapolating():
    model = models.LinearStudent(prior="rank_one")
    point = {"alpha": 0.1, "weight_decay": 1.0, "coupling": -1.0, "noise": 0.2, "temperature": 0.1}
    runs = jaxrs.simulate(model, size=[200, 400], samples=16, **point)
    theory = jaxrs.sweep(model, **point)
    assert misses(runs.sel(size=200), theory, 0.02, ["response"])
    assert not misses(jaxrs.extrapolate(runs), theory, 0.02)


@pytest.mark.slow
def test_training_follows_the_spectrum_and_ends_in_the_posterior():
    alpha, decay, noise, temperature = 2.0, 0.1, 0.3, 0.2
    point = {"alpha": alpha, "weight_decay": decay, "noise": noise, "temperature": temperature}
    times = np.array([30, 0, 0.1, 0.5, 2])
    runs = jaxrs.simulate(models.LinearStudent(), size=150, time=times, **point)
    angles = (np.arange(400) + 0.5) * np.pi / 400  # The law of Marchenko and Pastur.
    x = 1 + alpha + 2 * np.sqrt(alpha) * np.cos(angles)
    shares = np.sin(angles) ** 2 / x / (np.sin(angles) ** 2 / x).sum()
    faded = np.exp(-np.outer(times, x + decay))
    gain = (1 - faded) / (x + decay)
    errors = (1 - x * gain) ** 2 + noise * x * gain**2 + temperature * (1 - faded**2) / (x + decay)
    assert (abs(runs["gen_error"] - errors @ shares / 2) < 3 * runs["gen_error_stderr"]).all()
    assert (abs(runs["R"] - (x * gain) @ shares) <= 3 * runs["R_stderr"]).all()
    assert runs["gen_error"].dims == ("time",)
    assert runs["ok"].dims == ()


@pytest.mark.slow
def test_training_that_has_not_relaxed_is_flagged():
    """Near the pole both students drift towards the noisy fit together."""
    point = {"size": 20, "samples": 4, "alpha": 1, "noise": 0.3, "weight_decay": [1e-4, 1e-2]}
    exact = jaxrs.simulate(models.LinearStudent(), **point)
    trained = jaxrs.simulate(models.LinearStudent(), options=LANGEVIN, **point)
    assert trained["status"].values.tolist() == [Status.NOT_EQUILIBRATED, Status.OK]
    close(trained["gen_error"][1], exact["gen_error"][1], rtol=0.005)


@pytest.mark.slow
def test_tempering_agrees_with_enumeration_on_the_same_examples():
    point = {"size": 20, "samples": 12, "alpha": [1.5, 2], "temperature": 0.5, "gamma": 0.9}
    exact, sampled = jaxrs.simulate(NET, **point), jaxrs.simulate(NET, options=TEMPERING, **point)
    assert (exact["method"], sampled["method"]) == ("enumeration", "tempering")
    for name in OVERLAPS_AND_ERRORS:
        assert (abs(exact[name] - sampled[name]) < exact[f"{name}_stderr"]).all()
    assert exact["gamma_used"][0] == np.sqrt(20 / 25)

    free = jaxrs.simulate(NET, **point | {"alpha": 1.5, "temperature": 1e12})
    close([free["entropy"], free["q"]], [np.log(2), 0])
    close(free["train_error"], 0.5, atol=1e-7)  # Errors are counted in single precision.


@pytest.mark.parametrize("tree", [False, True])
def test_enumeration_against_a_list_of_all_students(tree, monkeypatch):
    monkeypatch.setattr(enumeration, "_MOST_TAILS", 30)
    prior, shape = Values((-1.0, 0.0, 2.0), (0.2, 0.5, 0.3)), (3, 12, 2) if tree else (1, 12, 6)
    parts = Parts(prior, "gaussian", "sign", "error_count", "linear", "gibbs", tree, True, False)
    values = {"known": {}, "examples": 9, "share": 1.0, "spare": 0.0, "counts": np.array(shape[2:])}

    @jax.jit
    def run(beta):
        lesson = Lesson(parts, jax.random.key(1), values, shape)
        sums = enumeration.sums(lesson, prior, beta, jax.random.key(2))
        return lesson.inputs[:, :9], lesson.labels[:9], sums

    digits = np.array(list(itertools.product(range(3), repeat=6)))
    students, measure = np.take(prior.values, digits), np.take(prior.measure, digits).prod(axis=1)
    for beta in (0.8, 1e20):
        inputs, labels, sums = run(beta)
        fields = np.einsum("kpi,ski->skp", inputs, students.reshape(-1, *shape[::2]))
        energies = (
            np.asarray(labels) * (np.where(fields > 0, 1, -1) if tree else fields).sum(1) <= 0
        ).sum(1)
        weights = measure * np.exp(-beta * (energies - energies.min()))
        chances = weights / weights.sum()
        close(sums.energy, chances @ energies)
        close(sums.entropy, -chances @ np.log(np.where(chances > 0, chances / measure, 1)))
        close(sums.mean.ravel(), chances @ students)
        close(sums.square.ravel(), chances @ students**2)
        close(sums.drawn.mean(axis=0), sums.mean, atol=0.25)


@pytest.mark.slow
def test_the_binary_perceptron_extrapolates_to_replica_symmetry():
    point = {"alpha": [1.2, 2], "temperature": 0.5, "gamma": 0.9}
    runs = jaxrs.simulate(NET, size=[17, 64], samples=16, options=Options(steps=1024), **point)
    limit = jaxrs.extrapolate(runs)
    assert not misses(limit, jaxrs.sweep(NET, **point), 0.01, OVERLAPS_AND_ERRORS)
    assert misses(limit, jaxrs.sweep(NET, **point | {"gamma": 0.7}), 0.01, ["gen_error"])
    assert runs["entropy"].notnull().values.tolist() == [[True, False]] * 2


@pytest.mark.slow
def test_a_glassy_chain_is_flagged():
    point = {"alpha": 2, "temperature": [0.05, 1.5], "gamma": 0}
    runs = jaxrs.simulate(NET, size=64, samples=4, options=Options(steps=512), **point)
    assert runs["status"].values.tolist() == [Status.NOT_EQUILIBRATED, Status.OK]
    assert runs["q"].notnull().values.tolist() == [False, True]


@pytest.mark.slow
def test_the_tree_nears_its_limit_as_it_widens():
    point = {"alpha": 0.5, "temperature": 0.5, "gamma": 1, "delta": 1}
    quick = Options(steps=256)
    runs = jaxrs.simulate(TREE, size=75, hidden_units=[1, 5], options=quick, **point)
    narrow, wide = runs["R"].values - float(jaxrs.solve(TREE, **point)["R"])
    assert narrow > abs(wide) + 3 * runs["R_stderr"].sum()


@pytest.mark.slow
def test_both_methods_agree_on_a_tree_with_a_larger_teacher():
    point = {"alpha": [1.2, 2], "temperature": 0.5, "gamma": 0.8, "delta": 0.9, "hidden_units": 3}
    exact = jaxrs.simulate(TREE, size=15, samples=12, **point)
    sampled = jaxrs.simulate(TREE, size=15, samples=12, options=TEMPERING, **point)
    for name in OVERLAPS_AND_ERRORS:
        assert (abs(exact[name] - sampled[name]) < exact[f"{name}_stderr"]).all()
    close([exact["gamma_used"][0] ** 2, exact["delta_used"][0] ** 2], [3 / 5, 5 / 6])


@pytest.mark.slow
def test_the_tanh_student_does_not_reach_its_teacher():
    net = models.Network("gaussian", "tanh", "square", activation="tanh")
    point = {"alpha": 10, "noise": 0.5, "weight_decay": 0, "temperature": 1e-3}
    runs = jaxrs.simulate(net, size=64, options=Options(steps=384), **point)
    theory = jaxrs.solve(net, **point, options=Options(outputs=["R"]))
    assert abs(theory["R"] - 0.79) < 0.005
    assert abs(runs["R"] - float(theory["R"])) < 3 * runs["R_stderr"] < 0.08


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "size", "point"),
    [
        (models.LogisticRegression(), 200, {"weight_decay": [0.01, 1], "flip": 0.1}),
        (models.CompressedSensing(), 600, {"density": 0.2, "noise": [1e-4, 0.1]}),
        (models.Network("binary", "sign", setting="bayes"), 500, {"flip": 0.1}),
    ],
    ids=["logistic", "sensing", "bayes perceptron"],
)
def test_estimators(model, size, point):
    runs = jaxrs.simulate(model, size=size, samples=16, alpha=0.9, **point)
    assert not misses(runs, jaxrs.sweep(model, alpha=0.9, **point), 0.02)
    assert misses(runs, jaxrs.sweep(model, alpha=0.6, **point), 0.02)


def test_minima_with_kinks_against_other_programs():
    random = np.random.default_rng(0)
    inputs, labels = random.normal(size=(30, 40)) / 40**0.5, random.choice([-1.0, 1.0], 30)

    @jax.jit
    def minimum(hinged, strength):
        def terms(places):
            h, w = places[:30], places[30:]
            losses = jnp.where(hinged, jnp.maximum(1 - labels * h, 0), (labels - h) ** 2 / 2)
            return jnp.concatenate([losses, strength * jnp.abs(w)])

        return convex.minimise(jnp.asarray(inputs), terms, False, convex.STEPS)

    for strength in (0.02, 0.5):
        lasso = Lasso(strength / 30, fit_intercept=False, tol=1e-14, max_iter=10**6)
        weights, status = minimum(False, strength)
        assert status == Status.OK
        close(weights, lasso.fit(inputs, labels).coef_, atol=1e-6)
        margins = labels[:, None] * inputs
        costs = np.r_[np.full(80, strength), np.ones(30)]
        best = linprog(costs, np.c_[-margins, margins, -np.eye(30)], -np.ones(30)).x
        close(minimum(True, strength)[0], best[:40] - best[40:80], atol=1e-6)
    assert minimum(False, 0.0)[1] == Status.NOT_UNIQUE


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["gaussian", "spherical"])
def test_tempering_and_training_of_continuous_weights(prior):
    """Both against the linear student, whose theory has no code in common with theirs."""
    net = models.Network(prior, "linear", "square")
    point = {"alpha": 2, "temperature": 0.5, "noise": 0.3}
    point |= {"weight_decay": 0.5} if prior == "gaussian" else {}
    theory = jaxrs.sweep(models.LinearStudent(prior=prior), **point)
    for options in (LANGEVIN, TEMPERING):
        runs = jaxrs.simulate(net, size=40, samples=12, options=options, **point)
        assert not misses(runs, theory.rename(q1="q"), 0.02, OVERLAPS_AND_ERRORS)
