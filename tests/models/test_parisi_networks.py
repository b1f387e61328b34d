"""Networks under several steps of breaking, against the nested integrals of the simpler ansätze."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxrs
from jaxrs import models, parts
from jaxrs._numerics.gaussian import at_level
from jaxrs.parts._closed_forms import Step
from jaxrs.parts._parisi import turns
from jaxrs.parts._parisi.equations import judged
from jaxrs.parts._parisi.grid import FINE, Fineness
from jaxrs.parts._parisi.hierarchy import Hierarchy
from jaxrs.parts._parisi.network import Network
from tests.examples import quickly_compiled

FULL, PLAIN = models.SphericalPerceptron("full"), models.SphericalPerceptron()
SPECTRUM = {"input_variance": np.array([0.5, 1.5]), "fractions": np.array([0.3, 0.7])}


def near(found, truth, within):
    np.testing.assert_allclose(found, truth, rtol=0, atol=within)


def cauchy(y, h, scale=0.5):
    return jnp.log1p(((y - h) / scale) ** 2)


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, h: jnp.abs(y - jnp.tanh(h)),
        lambda y, h, slope=1.0: jnp.abs(y - slope * h),
        lambda y, h: jnp.abs(jnp.clip(y, -5, 5) - h),
    ],
    ids=["an activation", "only at its default", "only for small labels"],
)
def test_real_labels_are_refused_unless_the_loss_is_of_the_residual(loss):
    with pytest.raises(ValueError, match="y − h alone"):
        models.Network("binary", "linear", loss, ansatz="2rsb")


@pytest.mark.slow
def test_a_loss_that_ceases_to_be_of_the_residual_gives_no_number():
    def loss(y, h, limit=1000.0):
        return cauchy(limit * jnp.sign(y) * jnp.minimum(jnp.abs(y) / limit, 1), h)

    glass = Network(parts.Composition("spherical", "linear", loss)._terms)

    @quickly_compiled
    def beta_f(limit):
        known = {"alpha": 1.0, "temperature": 1.0, "R": 0.3, "noise": 0.1, "limit": limit}
        at = Hierarchy.blank(glass, 2, False)._replace(first=jnp.asarray(0.3))
        with at_level(1):
            path = at.path(glass, known)
            return glass.profile(known, path, at.own, Fineness(jnp.asarray(1))).potential

    assert np.isfinite([beta_f(1000.0), beta_f(1.0)]).tolist() == [True, False]


@pytest.mark.parametrize("margin", [-9.0, -3.5, 0.0, 2.0])
def test_a_mistake_keeps_its_finite_cost_while_that_could_matter(margin):
    """However rare the mistakes are, they change the examples' term by the factor 1 − e^(−β)."""
    beta, one = 20.0, jnp.ones((1, 1))
    site, _ = turns.of_an_example(Step(jnp.asarray(margin)), beta, one, one, 1.0)
    near(site.value(margin - 30), beta, 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("composed", "given", "points"),
    [
        (
            ("spherical", "larger", "margin"),
            {"gamma": 0.0},
            [
                {"alpha": 5.0, "temperature": 0.2, "margin": -0.5},
                {"alpha": 4.0, "temperature": 0.001, "margin": -0.5},
                {"alpha": 50.0, "temperature": 0.1, "margin": -2.0},
            ],
        ),
        (
            ("gaussian", "sign", "error_count"),
            {"noise": 0.0, "flip": 0.2, "weight_decay": 0.3, **SPECTRUM},
            [{"alpha": 2.0, "temperature": 0.2}],
        ),
        (
            ("gauss_bernoulli", "linear", "square"),
            {"noise": 0.3, "density": 0.1, "teacher_density": 0.5},
            [{"alpha": 1.0, "temperature": 0.15}],
        ),
        (
            ("spherical", "linear", cauchy),
            {"noise": 1.0, "scale": 0.5},
            [{"alpha": 8.0, "temperature": 0.1}],
        ),
    ],
    ids=["a knee, near and far", "a spectrum", "turns off the centre", "a narrow loss"],
)
def test_the_symmetric_state_solves_the_equations_on_the_grid(composed, given, points):
    glass, plain = Network(parts.Composition(*composed)._terms), models.Network(*composed)

    @quickly_compiled
    def profile(known, q):
        scale = glass.scale(known)
        depth = jnp.log((scale.size - scale.floor) / (scale.size - q))
        at = Hierarchy.blank(glass, 2, False)._replace(first=depth)
        with at_level(FINE):
            found = glass.profile(known, at.path(glass, known), at.own, Fineness(jnp.asarray(FINE)))
        return found._replace(density=None)

    for point in (given | more for more in points):
        state = jaxrs.solve(plain, **point)
        found = profile(point | {x: state[x] for x in glass.slopes}, state["q"])
        near([found.origin * found.unit[0, 0], *found.own_residuals], 0, 1e-8)
        near(found.replicon[-1, 0] * found.unit[-1, 0], state["replicon"], 1e-8)
        if "mse" in plain.outputs:
            near(found.mse, state["mse"], 1e-8)
        if "weight_decay" not in given:  # The prior's normalisation is added to that later.
            near(found.potential, state["beta_f"], 1e-8)


@pytest.mark.slow
def test_at_a_temperature_the_full_solution_of_the_perceptron_lies_just_above_one_step():
    point = {"alpha": 5, "temperature": 0.2, "margin": -0.5, "gamma": 0}
    full, one = (jaxrs.solve(x, **point) for x in (FULL, models.SphericalPerceptron("1rsb")))
    assert (full["steps"], full["replicon"]) == (np.inf, 0)
    assert 0 < full["beta_f"] - one["beta_f"] < 2e-8
    near(full["mean_q"], one["mean_q"], 1e-5)


@pytest.mark.slow
def test_a_search_may_begin_where_the_free_energy_is_steep_in_the_overlap_with_the_teacher():
    point = {"alpha": 100, "temperature": 1, "margin": 0, "gamma": 0.9}
    full, plain = (jaxrs.solve(model, **point) for model in (FULL, PLAIN))
    near([full["R"], full["q_max"]], [plain["R"], plain["q"]], 1e-8)


@pytest.mark.slow
def test_the_perceptron_leaves_replica_symmetry_where_its_replicon_vanishes():
    alpha = xr.DataArray([[3.8, 2.66], [4.0, 2.68]], dims=("side", "case"))
    margin = xr.DataArray([-0.5, -0.2], dims="case")
    point = {"alpha": alpha, "temperature": 0, "margin": margin, "gamma": 0}
    full, plain = (jaxrs.sweep(model, **point) for model in (FULL, PLAIN))
    assert np.sign(plain["replicon"]).values.tolist() == [[1, 1], [-1, -1]]
    assert full["steps"].values.tolist() == [[0, 0], [np.inf, np.inf]]
    near(full["replicon"], plain["replicon"].clip(0), 1e-7)
    near(full["beta_f"][0], plain["beta_f"][0], 1e-8)
    assert (full["beta_f"][1] > plain["beta_f"][1]).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("composed", "more"),
    [
        (("binary", "larger", "error_count"), {}),
        (("spherical", "larger", "margin"), {"architecture": "tree"}),
        (("gaussian", "sign", "error_count"), {}),
        (((-1, 0, 1), "linear", "square"), {}),
    ],
    ids=["binary", "tree", "free size", "real labels"],
)
def test_two_levels_that_merge_are_one_step_fewer(composed, more):
    glass = Network(parts.Composition(*composed, **more)._terms)
    known = {"alpha": 1.3, "temperature": 0.5, "R": 0.3, "Q": 0.8, "gain": 1.0, "margin": 0.2}
    known |= {"gamma": 0.9, "delta": 0.95, "noise": 0.1, "flip": 0.05, "weight_decay": 0.7}
    known = jax.tree.map(jnp.asarray, known)

    @quickly_compiled
    def beta_f(used, widths, m):
        at = Hierarchy.blank(glass, 2, False)._replace(used=used, widths=widths)
        at = at._replace(first=jnp.asarray(0.3)).with_x(m[:, None])
        return glass.profile(
            known, at.path(glass, known), at.own, Fineness(jnp.asarray(FINE))
        ).potential

    one, *merged, two = (
        beta_f(used, np.array(widths), np.array(m))
        for used, widths, m in [
            (1, [0.8, 0], [0.4, 1]),
            (2, [0.3, 0.5], [0.4, 0.4]),  # The middle level has no weight.
            (2, [0.8, 1e-12], [0.4, 0.7]),  # It meets the last.
            (2, [1e-12, 0.8], [0.1, 0.4]),  # It meets the first.
            (2, [0.3, 0.5], [0.1, 0.7]),
        ]
    )
    near(merged, [one] * 3, 1e-8)
    assert abs(two - one) > 1e-5


@pytest.mark.slow
def test_binary_weights_under_the_square_loss_gain_from_a_tight_cluster():
    """By nested integrals, "1rsb" is symmetric at the first load, and has m = 0.95 at the next."""
    composed = "binary", "linear", "square"
    glass = Network(parts.Composition(*composed)._terms)

    @quickly_compiled
    def symmetric(known, q):
        depth = jnp.log((1 - known["R"] ** 2) / (1 - q))
        at = Hierarchy.blank(glass, 2, False)._replace(first=depth)
        path = at.path(glass, known)
        profile = glass.profile(known, path, at.own, Fineness(jnp.asarray(FINE)))
        return profile.potential, judged(at, path, profile).gain

    for alpha, gains in [(0.48, False), (0.5, True)]:
        point = {"alpha": alpha, "temperature": 0.05, "noise": 0.1}
        plain = jaxrs.solve(models.Network(*composed), **point)
        beta_f, gain = symmetric(point | {"R": plain["R"], "gain": 1.0}, plain["q"])
        near(beta_f, plain["beta_f"], 1e-8)
        assert (gain > 0) == gains
