import pathlib

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr

import jaxrs
from tests.examples import MAGNET


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_few_values_give_curves_on_the_given_axes():
    grid = jaxrs.sweep(MAGNET, field=[0, 0.1], temperature=np.geomspace(5, 0.1, 20))
    _, ax = plt.subplots()
    assert jaxrs.plot.sweep(grid, "entropy", ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale()) == ("$T$", "$s$", "log")
    assert [text.get_text() for text in ax.get_legend().texts] == ["field = 0", "field = 0.1"]
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), grid["entropy"][1, ::-1])


def test_many_values_give_maps_that_mark_the_flagged_points():
    grid = jaxrs.sweep(MAGNET, field=np.linspace(-1, 1, 10), temperature=np.linspace(0.1, 2, 9))
    stacked = xr.concat([grid, grid.where(grid["m"] > 0)], xr.DataArray([1, 2], dims="k"))
    left, right = jaxrs.plot.sweep(stacked, "m")
    np.testing.assert_array_equal(left.collections[0].get_array(), grid["m"].T)
    assert left.get_title() == "k = 1"
    assert left.get_legend() is None
    assert right.get_legend().texts[0].get_text() == "no value"


@pytest.mark.parametrize(("plateau", "log"), [(0, ()), (1, "m")])
def test_no_contour_follows_rounding_errors(plateau, log):
    x, noise = np.linspace(-1, 9, 30), np.random.default_rng(0).normal(size=(30, 30))
    values = plateau + np.maximum(x - 4, 0) + 1e-15 * noise
    ax = jaxrs.plot.sweep(xr.Dataset({"m": (("y", "x"), values)}, {"x": x, "y": x}), "m", log=log)
    corners = np.vstack([path.vertices for path in ax.collections[1].get_paths()])
    assert len(corners) <= 12 * len(x)  # A dozen straight lines at most.


def test_what_cannot_be_drawn():
    with pytest.raises(ValueError, match="did you mean 'entropy'"):
        jaxrs.plot.sweep(jaxrs.sweep(MAGNET, temperature=[1, 2]), "entrop")
    with pytest.raises(ValueError, match="1 to 3 dimensions"):
        jaxrs.plot.sweep(jaxrs.sweep(MAGNET, temperature=1), "m")


def test_curves_share_their_axes():
    _, ax = plt.subplots()
    for temperature in (0.5, 0.8):
        curve = jaxrs.trace(MAGNET, field=(-1, 1), temperature=temperature)
        assert curve.plot("m", ax=ax, label=f"at {temperature}") is ax
    assert [text.get_text() for text in ax.get_legend().texts] == [
        *("at 0.5", "at 0.8", "equilibrium", "metastable", "unstable", "spinodal", "first order")
    ]
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("field", "m", "")
    for line in (line for line in ax.lines if len(line.get_xdata()) > 2):
        favoured = line.get_xdata() * line.get_ydata() > -1e-9
        if line.get_linestyle() in ("-", ":"):
            assert favoured.all() == (line.get_linestyle() == "-")
    with pytest.raises(ValueError, match="no scalar output 'mm'"):
        curve.plot("mm")


def test_saved_curves_and_diagrams_can_be_drawn():
    folder = pathlib.Path(__file__).parent / "data"
    curve, diagram = (xr.load_dataset(folder / f"{x}_format_1.nc") for x in ("curve", "diagram"))
    assert jaxrs.plot.curve(curve, "entropy").get_title() == "$T$ = 0.5"
    ax = jaxrs.plot.diagram(diagram)
    assert [text.get_text() for text in ax.get_legend().texts] == [
        *("cusp", "first order", "spinodal", "with a metastable state")
    ]
    assert (ax.get_xlim(), ax.get_ylabel()) == ((-0.5, 0.5), "$T$")
    with pytest.raises(TypeError, match="result of trace"):
        jaxrs.plot.curve(diagram, "m")


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (np.geomspace(1e3, 1e-3, 7), "log"),
        (np.unique(np.geomspace(5, 500, 30).round().astype(int)), "log"),
        ([1, 2, 5, 10, 20], "log"),
        (np.linspace(1, 10, 3), "linear"),
        (np.linspace(0.1, 8, 100), "linear"),
        ([0, 1, 10, 100], "linear"),
    ],
)
def test_an_axis_that_was_spaced_geometrically_is_logarithmic(values, scale):
    made = xr.Dataset({"y": ("x", np.ones(len(values)))}, {"x": values})
    assert jaxrs.plot.sweep(made, "y").get_xscale() == scale


def test_a_logarithmic_scale_on_request():
    grid = jaxrs.sweep(MAGNET, field=np.linspace(0, 1, 10), temperature=np.linspace(1.1, 2, 9))
    ax = jaxrs.plot.sweep(grid.isel(temperature=0), "m", log="m")
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    ax = jaxrs.plot.sweep(grid, "m", log=["field", "m"])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    assert ax.get_xlim()[0] > 0
    assert type(ax.collections[0].norm).__name__ == "LogNorm"
    ax.figure.canvas.draw()
    curve = jaxrs.trace(MAGNET, field=(0.1, 1), temperature=2)
    assert curve.plot("m", log="field").get_xscale() == "log"
    with pytest.raises(ValueError, match="did you mean 'field'"):
        jaxrs.plot.sweep(grid, "m", log="feld")
    with pytest.raises(ValueError, match="no positive value"):
        jaxrs.plot.sweep(grid, "beta_f", log="beta_f")
