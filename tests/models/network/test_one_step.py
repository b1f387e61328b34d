import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_ndtr, logsumexp, ndtr

from jaxrs import Status, solve, states, trace
from jaxrs._numerics.gaussian import at_level
from jaxrs._problem.formulas import evaluate
from jaxrs._problem.identity import identity
from jaxrs._problem.landscape import Landscape
from jaxrs.models import BinaryPerceptron, Network, SphericalPerceptron, TreeCommittee
from tests.examples import close, quickly_compiled

NETWORKS = [(BinaryPerceptron, {"gamma": 0.8}), (TreeCommittee, {"gamma": 0.8, "delta": 0.9})]
Z = np.linspace(-9, 9, 601)
DZ = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


def free_energy_of(model, level=4):
    @quickly_compiled
    def compiled(values):
        complements = {
            f"one_minus_{x}": 1 - values[x] for x in ("R", "q", "q0", "q1") if x in values
        }
        with at_level(level):
            return evaluate(model.free_energy, complements | values)

    return lambda **values: compiled(
        {
            k: jnp.float64(v)
            for k, v in (model._definition.defaults | values).items()
            if v is not None
        }
    )


@pytest.mark.parametrize(("network", "noise"), NETWORKS)
@pytest.mark.slow
def test_one_step_lies_between_symmetry_and_the_frozen_limit(network, noise):
    broken, symmetric = free_energy_of(network("1rsb"), level=6), free_energy_of(network())
    for R, q, m, R_hat, q_hat, T in np.random.default_rng(0).uniform(0.3, 0.9, (5, 6)):
        given = {"alpha": 2, "R": R * q, **noise}
        first = given | {"R_hat": R_hat, "q0": q, "q0_hat": q_hat, "m": m, "temperature": T}
        plain = symmetric(**given, R_hat=R_hat, q=q, q_hat=q_hat, temperature=T)
        close(broken(**first, q1=q, q1_hat=q_hat), plain, 1e-12)
        limit = symmetric(**given, R_hat=m * R_hat, q=q, q_hat=m**2 * q_hat, temperature=T / m) / m
        misses = [
            abs(broken(**first, q1=1 - gap, one_minus_q1=gap, q1_hat=q1_hat) - limit)
            for gap, q1_hat in [(1e-4, 30), (1e-12, 300), (1e-48, 3000)]
        ]
        assert misses[0] > 10 * misses[1] > 100 * misses[2]
        assert misses[2] < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "given", "overlaps", "beta_f"),
    [
        (
            BinaryPerceptron,
            {"alpha": 2, "temperature": 0.2, "m": 0.35},
            [0.3460199, 0.5904582, 0.8178705],
            1.058981472,
        ),
        (
            TreeCommittee,
            {"alpha": 5, "temperature": 0.3, "m": 0.2, "delta": 1},
            [0.4216048, 0.4887823, 0.8024159],
            2.919234437,
        ),
    ],
)
def test_solutions_at_a_fixed_m(network, given, overlaps, beta_f):
    state = solve(network("1rsb"), gamma=0.5, **given)
    close([state[x] for x in ("R", "q0", "q1")], overlaps, 0, 5e-8)
    close(state["beta_f"], beta_f, 0, 5e-10)
    assert state["collapsed"] == 0
    _, low, high = overlaps
    spread = [low, high, given["m"] * low + (1 - given["m"]) * high]
    close([state[x] for x in ("q_min", "q_max", "mean_q")], spread, 0, 5e-8)
    more, less = (
        solve(network("1rsb"), gamma=0.5, **given | {"m": given["m"] + x}) for x in (1e-4, -1e-4)
    )
    close(state["complexity"], given["m"] ** 2 * (more["beta_f"] - less["beta_f"]) / 2e-4, 1e-5)


@pytest.mark.slow
def test_with_m_free_binary_weights_collapse_or_freeze():
    model = BinaryPerceptron("1rsb")
    for given in (
        {"alpha": 1, "temperature": 0.5, "gamma": 0.5},
        {"alpha": 3, "temperature": 1, "gamma": 0.95},
    ):
        state, plain = solve(model, **given), solve(BinaryPerceptron(), **given)
        assert (state["collapsed"], state["complexity"]) == (1, 0)
        assert jnp.isnan(state["m"])
        close([state[x] for x in ("q0", "q1", "mean_q")], plain["q"])
        for name in ("R", "beta_f", "entropy", "train_error", "replicon"):
            close(state[name], plain[name])
    assert solve(model, alpha=3, temperature=0.5, gamma=1)["mean_q"] == 1
    assert solve(model, alpha=2, temperature=0.2, gamma=0.5).status is Status.NO_SOLUTION


@pytest.mark.slow
def test_the_broken_branch_leaves_the_symmetric_one_where_its_replicon_vanishes():
    given = {"alpha": (1.4, 1.7), "temperature": 0.2, "gamma": 0.5}
    curve = trace(BinaryPerceptron("1rsb"), m=0.35, **given)
    (onset,) = trace(BinaryPerceptron(), **given).critical("replicon")
    close(curve.critical("continuous"), [onset])
    assert not len(curve.critical("spinodal"))
    points = curve.to_xarray()
    broken = (points["collapsed"] == 0) & (points["stretch_kind"] == "equilibrium")
    close(points["alpha"][broken].min(), onset, 5e-4)


def clustered(log_weights, m):
    return -logsumexp(m * log_weights, b=DZ, axis=1) / m


def counted_errors(alpha, beta, margin, Q, q0, q1, m):
    """G_r for random labels."""
    fields = np.sqrt(q0) * Z[:, None] + np.sqrt(q1 - q0) * Z
    right = log_ndtr((fields - margin) / np.sqrt(Q - q1))
    return alpha * DZ @ clustered(np.logaddexp(-beta, np.log(-np.expm1(-beta)) + right), m)


@pytest.mark.slow
def test_the_sphere_breaks_its_symmetry_at_a_maximum_of_the_known_formula():
    """The weights' term is that of Crisanti and Sommers (1992)."""

    def beta_f(q0, q1, m):
        inner = 1 - q1 + m * (q1 - q0)
        weights = q0 / inner + np.log(1 - q1) + np.log(inner / (1 - q1)) / m
        return counted_errors(3, 1 / 0.15, 0.1, 1, q0, q1, m) - weights / 2

    given = {"alpha": 3, "temperature": 0.15, "gamma": 0, "margin": 0.1}
    state, plain = (
        solve(SphericalPerceptron("1rsb"), **given),
        solve(SphericalPerceptron(), **given),
    )
    assert plain["replicon"] < 0
    assert state["beta_f"] > plain["beta_f"]
    point = np.array([state[x] for x in ("q0", "q1", "m")])
    close([state["beta_f"], state["complexity"]], [beta_f(*point), 0])
    close([beta_f(*point + d) - beta_f(*point - d) for d in 1e-5 * np.eye(3)], 0, atol=1e-10)


def shortfall(model, symmetric, **given):
    """What the ranking of one step adds to βf at a symmetric state."""
    values = {k: v for k, v in model._definition.defaults.items() if v is not None}
    values |= {**given, **symmetric, "m": 0.5, "beta_f": 0.0, "_f": 0.0}
    for level in ("q0", "q1"):
        values |= {level: symmetric["q"], f"{level}_hat": symmetric["q_hat"]}
    values |= {f"one_minus_{x}": 1 - values[x] for x in ("R", "q0", "q1")}

    @quickly_compiled
    def compiled(values):
        with at_level(3):
            return evaluate(model._definition.equilibrium, values)

    return compiled(jax.tree.map(jnp.float64, values))


@pytest.mark.slow
def test_just_beyond_a_discontinuous_transition_the_glass_replaces_the_stable_symmetric_state():
    given = {"alpha": 288, "temperature": 0, "gamma": 0, "margin": -2.5}
    model, plain = SphericalPerceptron("1rsb"), solve(SphericalPerceptron(), **given)
    glass = solve(model, **given)
    assert plain["replicon"] > 0.1
    assert glass["q1"] - glass["q0"] > 0.5
    # βf is a parabola in m. It is βf_RS at m = 1, where its slope is minus the shortfall.
    gain = (1 - glass["m"]) * shortfall(model, plain, **given) / 2
    close(glass["beta_f"] - plain["beta_f"], gain, 0.02)


@pytest.mark.slow
def test_gaussian_weights_fall_as_short_as_a_sphere_of_their_size():
    given = {"alpha": 330, "temperature": 0.1, "margin": -2.5}
    plain = solve(Network("spherical", "random", "margin"), **given)
    expected = shortfall(Network("spherical", "random", "margin", ansatz="1rsb"), plain, **given)
    q, q_hat = plain["q"], plain["q_hat"]
    doubled = {"R": 0, "R_hat": 0, "Q": 4, "q": 4 * q, "variance": 4 - 4 * q, "q_hat": q_hat / 4}
    doubled |= {"Q_hat": 1 / (4 - 4 * q) - 0.001 / 0.1}
    model = Network("gaussian", "random", "margin", ansatz="1rsb")
    assert expected > 0.01
    close(
        shortfall(model, doubled, **given | {"margin": -5, "weight_decay": 0.001}), expected, 1e-6
    )


@pytest.mark.slow
def test_a_glass_competes_with_another_branch_by_its_free_energy_alone():
    model = Network("binary", "linear", "square", ansatz="1rsb")
    good, glass, *_ = states(model, alpha=0.55, temperature=0.05, noise=0.03)
    assert (good["collapsed"], glass["collapsed"]) == (1, 0)
    assert good["R"] > 0.99 > glass["R"]
    assert good["beta_f"] < glass["beta_f"]


@pytest.mark.slow
@pytest.mark.parametrize("prior", [(-1, 0, 2), "gauss_bernoulli", "l1"])
def test_the_free_energy_of_other_priors_against_dense_sums(prior):
    order = {"R": 0, "R_hat": 0, "Q": 1.3, "variance": 0.4, "q0": 0.5, "m": 0.4}
    order |= {"Q_hat": 1.5, "q0_hat": 0.6, "q1_hat": 1.4}
    fields = np.sqrt(0.6) * Z[:, None] + np.sqrt(0.8) * Z
    if prior == "l1":
        pulls = (np.array([fields, -fields]) - 0.3 / 0.5) / np.sqrt(1.5)
        sites = logsumexp(pulls**2 / 2 + log_ndtr(pulls), axis=0) + np.log(2 * np.pi / 1.5) / 2
    elif prior == "gauss_bernoulli":
        sites = np.logaddexp(np.log(0.7), np.log(0.3 / np.sqrt(2.5)) + fields**2 / 5)
    else:
        sites = logsumexp([w * fields - 0.75 * w**2 for w in prior], axis=0)
    coupling = (0.4 * 1.4 - 1.3 * 1.5 + 0.4 * (0.9 * 1.4 - 0.5 * 0.6)) / 2
    expected = counted_errors(2, 2, 0.2, 1.3, 0.5, 0.9, 0.4) + coupling + DZ @ clustered(sites, 0.4)
    beta_f = free_energy_of(Network(prior, "random", "margin", ansatz="1rsb"))
    close(
        beta_f(**order, alpha=2, temperature=0.5, margin=0.2, density=0.3, l1_penalty=0.3), expected
    )


@pytest.mark.slow
def test_the_free_energy_of_a_loss_with_no_closed_form():
    coarse, weights = Z[::4], DZ[::4] / DZ[::4].sum()
    fields = np.sqrt(0.5) * coarse[:, None] + np.sqrt(0.3) * Z
    losses = np.logaddexp(0, -(fields[..., None] + np.sqrt(0.2) * coarse))
    labels = 2 * weights * ndtr(0.4 * coarse / np.sqrt(0.5 - 0.16))
    examples = labels @ clustered(logsumexp(-2 * losses, b=weights, axis=2), 0.4)
    beta_f = free_energy_of(Network("spherical", "sign", "logistic", ansatz="1rsb"), level=1)
    order = {"R": 0.4, "q0": 0.5, "q1": 0.8, "m": 0.4, "R_hat": 1, "q0_hat": 1, "q1_hat": 2}
    close(
        beta_f(**order, alpha=1, temperature=0.5) - beta_f(**order, alpha=0, temperature=0.5),
        examples,
    )


@pytest.mark.slow
def test_a_store_recognises_a_model_whose_step_runs_on_the_grid():
    """The number is the one that stores hold, from nested integrals by the coarsest rule."""
    model = Network("spherical", "sign", lambda y, h: jnp.maximum(0, 1 - y * h), ansatz="1rsb")
    point = {"alpha": 1.0, "temperature": 0.5, "noise": 0.1, "flip": 0.1}
    landscape = Landscape(model._definition, dict.fromkeys(point, ()), ["beta_f"])
    probed = identity(landscape, [{name: np.asarray(x) for name, x in point.items()}])["values"]
    close(float(*probed["beta_f"]), -0.49851181710178083, 1e-12)
    assert Landscape.SCORE not in probed  # Stores hold the values of an earlier ranking.


@pytest.mark.slow
def test_a_convex_problem_never_breaks():
    given = {"alpha": 1.5, "temperature": 0.3, "weight_decay": 0.2, "noise": 0.1}
    state = solve(Network("gaussian", "linear", "square", ansatz="1rsb"), **given)
    plain = solve(Network("gaussian", "linear", "square"), **given)
    assert state["collapsed"] == 1
    for name in ("R", "Q", "beta_f", "gen_error", "replicon"):
        close(state[name], plain[name])
