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


def test_what_cannot_be_drawn():
    with pytest.raises(ValueError, match="did you mean 'entropy'"):
        jaxrs.plot.sweep(jaxrs.sweep(MAGNET, temperature=[1, 2]), "entrop")
    with pytest.raises(ValueError, match="1 to 3 dimensions"):
        jaxrs.plot.sweep(jaxrs.sweep(MAGNET, temperature=1), "m")
