"""Following branches from anchors saves time, and changes no answer."""

import itertools
import warnings

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial import KDTree

import jaxrs
from experiments.robustness import islands
from jaxrs import Model, Options, Order, Status, sweep
from jaxrs._problem.arguments import posed
from jaxrs._solve.lanes import Lanes
from jaxrs._sweep.findings import Findings
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.lattice import Lattice
from tests.examples import MAGNET, close, magnetisation, spherical_glass

TOLD = Options(evidence=True)
FREE = {"x": Order(None, None, "min")}


def test_smooth_branches_are_interpolated_in_any_order_of_an_axis():
    random = np.random.default_rng(0)
    axes = {
        "temperature": random.permutation(np.geomspace(0.01, 5, 130)),
        "field": np.linspace(1, -1, 140),
    }
    lattice = Lattice(Grid(posed(MAGNET), axes), MAGNET.parameters, unique=False)
    t, h = (x.ravel() for x in np.meshgrid(*axes.values(), indexing="ij"))
    branch = np.column_stack([np.log(t) + h**2 / 9, np.sin(h)])
    found = Findings(t.size, unknowns=2, outputs=0)

    def learn(points):
        for shift in (0, 5):
            found.add(points, branch[points] + shift, np.zeros(len(points), int))

    learn(lattice.anchors)
    assert len(lattice.anchors) < t.size / 50
    for points, guess in lattice.passes():
        guesses = guess(found, points)
        assert np.array_equal(np.sort(guesses.points), points.repeat(2))
        shifts = guesses.positions - branch[guesses.points]
        close(shifts, 5 * (shifts > 2), atol=1e-6)
        assert (shifts > 2).mean() == 0.5
        learn(points)
    assert (found.counts == 2).all()


@pytest.mark.parametrize(
    "shape",
    [
        *[(300,), (90,), (140, 135), (100, 70), (40, 200), (147, 22), (30, 200)],
        *[(131, 131, 131), (100, 90, 50), (25, 140, 140), (28, 30, 200)],
    ],
)
def test_the_searched_points_leave_no_room_for_an_island(shape):
    axes = {name: np.linspace(0, 1, size) for name, size in zip("abc", shape, strict=False)}
    given = dict.fromkeys("abc", 0.5) | axes | {"centre": np.zeros(3), "radii": np.ones(3)}
    lattice = Lattice(Grid(posed(islands.MODEL), given), islands.MODEL.parameters, unique=False)
    searched = np.column_stack(np.unravel_index(np.union1d(lattice.anchors, lattice.probes), shape))
    last = np.subtract(shape, 1)
    radii = np.minimum(8, last / 16) / 2
    centres = np.random.default_rng(0).uniform(radii, last - radii, (100_000, len(shape)))
    assert KDTree(searched / radii).query(centres / radii)[0].max() <= 1
    assert len(searched) < np.prod(shape) / 3


@pytest.mark.parametrize(
    ("dimensions", "longest"), [(1, 1000), (2, 150), pytest.param(3, 60, marks=pytest.mark.slow)]
)
def test_random_islands_are_found_whatever_the_order_or_the_chunks(dimensions, longest):
    random = np.random.default_rng(dimensions)
    trials = [islands.trial(random, dimensions, longest, stored=k == 0) for k in range(5)]
    wrong, points = np.sum(trials, axis=0)
    assert wrong == 0
    assert points > 10


def test_an_audit_mends_what_it_finds_and_says_so():
    """A second state exists in stripes between the anchors, which only the audits can meet."""

    def striped(x, a):
        return (x + 0.5) ** 2 - 3 * (a % 8 >= 2) * (a % 8 <= 6) * jnp.exp(-25 * (x - 0.7) ** 2)

    model, a = Model(striped, {"x": Order(-1, 1, "min")}), np.arange(161)
    with pytest.warns(RuntimeWarning, match=r"audit .* mended 100 points.*Options\(starts="):
        found = sweep(model, a=a, options=TOLD)
    assert np.array_equal(found["x"] > 0, (a % 8 >= 2) & (a % 8 <= 6))
    assert "mended 100 points" in found.attrs["evidence"]


def test_starts_gives_every_point_a_search_and_unique_is_trusted_only_where_it_holds():
    def wells(x, a):
        return (x**2 - 1) ** 2 + x * jnp.where(jnp.abs(a - 0.5005) < 1e-4, -0.1, 0.1 + a)

    a = np.linspace(0, 1, 2001)
    model = Model(wells, FREE, unique=lambda a: a > 0.6, diverges=lambda a: a == 0.75)
    found = sweep(model, a=a, options=TOLD)
    assert np.flatnonzero(found["x"] > 0).tolist() == [1001]  # The other well wins at one point.
    assert np.flatnonzero(found["status"] == Status.DIVERGES).tolist() == [1500]
    assert found["evidence_searched"].mean() < 0.2
    full = sweep(model, a=a, options=Options(evidence=True, starts=12))
    assert full["evidence_searched"].all()
    xr.testing.assert_allclose(found[["x", "beta_f"]], full[["x", "beta_f"]], rtol=1e-10)


def test_a_state_that_no_start_reaches_is_followed_from_where_one_does():
    """The deeper well grows narrow as it moves away."""

    def needle(x, a):
        return x**2 / 200 - 2 * jnp.exp(-(((x - 1 - 4 * a) * (1 + 45 * a)) ** 2))

    model = Model(needle, FREE)
    assert sweep(model, a=[1.0])["x"].item() == pytest.approx(0, abs=1e-6)
    with warnings.catch_warnings(action="error"):
        found = sweep(model, a=np.linspace(0, 1, 1500))
    close(found["x"], 1 + 4 * found["a"], atol=3e-3)


def test_a_first_order_line_and_its_end_in_every_layout():
    axes = {"temperature": np.linspace(0.3, 1.7, 70), "field": np.linspace(-0.5, 0.5, 60)}
    table = pd.DataFrame(itertools.product(*axes.values()), columns=[*axes])
    truth = np.array([magnetisation(*row) for row in table.to_numpy()])
    grid = sweep(MAGNET, **axes, options=TOLD)
    close(grid["m"].values.ravel(), truth)
    turned = sweep(MAGNET, field=axes["field"][::-1], temperature=axes["temperature"])
    close(turned["m"].values[::-1].T.ravel(), truth)
    close(sweep(MAGNET, params=table)["m"], truth)
    assert grid["evidence_searched"].mean() < 0.4


def test_a_random_design_takes_its_guesses_from_its_nearest_points():
    random = np.random.default_rng(0)
    design = pd.DataFrame(
        {"temperature": random.uniform(0.3, 1.7, 6000), "field": random.uniform(-0.5, 0.5, 6000)}
    )
    found = sweep(MAGNET, params=design, options=TOLD)
    close(found["m"], [magnetisation(*row) for row in design.to_numpy()])
    assert found["evidence_searched"].mean() < 0.3


def test_paired_points_along_a_path_are_followed():
    path = xr.DataArray(np.linspace(0, 1, 400), dims="step")
    found = sweep(MAGNET, temperature=0.4 + path**2, field=0.3 - path, options=TOLD)
    close(found["m"], [magnetisation(0.4 + s**2, 0.3 - s) for s in path.values])
    assert found["evidence_searched"].mean() < 0.3


@pytest.mark.slow
def test_a_grid_agrees_with_its_points_searched_apart():
    """It reaches into the cold, to α = 0, and past the cusp, where there are several states."""
    net = jaxrs.models.BinaryPerceptron()
    axes = {
        "alpha": np.linspace(0, 6, 48),
        "temperature": [1.5, 0.7, 0.3, 0.1, 0],
        "gamma": np.append(np.linspace(0, 0.955, 58), [0.99, 0.999]),
    }
    grid, apart = sweep(net, **axes, options=TOLD), sweep(net, **axes, options=Options(starts=0))
    assert grid["evidence_searched"].mean() < 0.6
    for name in [*net.outputs, "status"]:
        np.testing.assert_allclose(grid[name], apart[name], rtol=1e-8, atol=1e-11)


@pytest.mark.slow
def test_a_guess_that_fails_does_not_spoil_the_answer_of_a_search():
    """Past its end, the glass leads Newton's method to a degenerate copy of the paramagnet."""
    order = {"q": Order(0, 1, "max"), "m": Order(0, 1, "max", include="upper")}
    glass = Model(spherical_glass, order, equilibrium=lambda beta_f: -beta_f)
    result = sweep(glass, temperature=np.linspace(0.1, 1.5, 500))
    warm = result.sel(temperature=slice(0.7, None))
    close(warm["beta_f"], -1 / 4 / warm["temperature"] ** 2)


def test_the_anchors_of_a_unique_state_need_the_other_starts_only_if_the_first_fails(monkeypatch):
    model = Model(lambda x, a: (x - a) ** 2 - jnp.log(x - a + 1), FREE, unique=True)
    lanes, run = [], Lanes.run
    monkeypatch.setattr(Lanes, "run", lambda *given: (lanes.append(len(given[1])), run(*given))[1])
    close(sweep(model, a=[0.1, 0.2, 0.3])["x"], np.array([0.1, 0.2, 0.3]) + (3**0.5 - 1) / 2)
    assert max(lanes) <= 3
    close(sweep(model, a=[30.0])["x"], 30 + (3**0.5 - 1) / 2)  # It is NaN at the first start.
