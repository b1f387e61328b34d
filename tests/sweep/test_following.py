"""Beginning at a neighbour's root saves time, and changes no answer."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxrs
from jaxrs import Model, Options, Order, Status, sweep
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.neighbours import Lattice
from jaxrs._sweep.work import Work
from tests.examples import MAGNET, close

NET = jaxrs.models.BinaryPerceptron()


@pytest.fixture
def guessed(monkeypatch):
    """How many points of each batch had a guess."""
    counts, inputs = [], Work.inputs

    def spy(work, grid, points, size, guesses):
        counts.append(0 if guesses is None else np.isfinite(guesses[points, 0]).sum())
        return inputs(work, grid, points, size, guesses)

    monkeypatch.setattr(Work, "inputs", spy)
    return counts


def test_interpolation_in_any_order_of_an_axis():
    random = np.random.default_rng(0)
    axes = {
        "temperature": random.permutation(np.linspace(0.01, 5, 90)),
        "field": np.linspace(1, -1, 60),
    }
    lattice = Lattice(Grid(MAGNET, axes), MAGNET.parameters)
    t, h = (x.ravel() for x in np.meshgrid(*axes.values(), indexing="ij"))
    roots = np.column_stack([np.log(t) ** 3 * h**2, np.sin(h)])
    guesses, errors = lattice.guesses(roots[lattice.anchors])
    assert len(lattice.anchors) < t.size / 12
    close(guesses, roots, atol=2e-7)
    assert errors.max() < 1e-5


def test_a_grid_agrees_with_its_points_solved_apart(guessed):
    """It reaches into the cold, to α = 0, and past the cusp, where there are several states."""
    axes = {
        "alpha": np.linspace(0, 6, 48),
        "temperature": [1.5, 0.7, 0.3, 0.1, 0],
        "gamma": np.append(np.linspace(0, 0.955, 58), [0.99, 0.999]),
    }
    grid = sweep(NET, **axes).to_dataframe()
    assert sum(guessed) > 1000
    guessed.clear()
    apart = sweep(NET, params=pd.DataFrame(grid.index.tolist(), columns=[*axes])).to_dataframe()
    assert not any(guessed[:50])
    for name in [*NET.outputs, "status"]:
        np.testing.assert_allclose(grid[name], apart[name], rtol=1e-9, atol=1e-11)


def test_a_state_between_the_anchors_is_not_missed(guessed):
    def wells(x, a):
        return (x**2 - 1) ** 2 + x * jnp.where(jnp.abs(a - 0.5005) < 1e-4, -0.1, 0.1 + a)

    order, a = {"x": Order(None, None, "min")}, np.linspace(0, 1, 2001)
    options = Options(batch_size=64)
    honest = Model(wells, order, unique=lambda a: a > 0.6, diverges=lambda a: a == 0.75)
    found = sweep(honest, a=a, options=options)
    assert np.flatnonzero(found["x"] > 0).tolist() == [1001]
    assert np.flatnonzero(found["status"] == Status.DIVERGES).tolist() == [1500]
    assert sum(guessed) > 500
    plain = sweep(Model(wells, order), a=a, options=options)
    xr.testing.assert_allclose(found.drop_sel(a=0.75), plain.drop_sel(a=0.75), rtol=1e-10)
