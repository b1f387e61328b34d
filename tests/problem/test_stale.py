"""Whatever a formula reads, a change of it is noticed."""

import dataclasses
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from experiments import typed
from jaxrs import Model, Options, Order, models, solve, sweep
from jaxrs._problem.arguments import posed
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._solve.solver import solver_for
from tests.examples import close

ORDER = {"x": Order(None, None, "min")}
HERE = sys.modules[__name__]
held = None


@dataclasses.dataclass(frozen=True)
class Frozen:
    value: float


def module_with(value):
    module = types.ModuleType("settings")
    module.value = value
    return module


@pytest.mark.parametrize(
    ("before", "after", "read"),
    [
        (jnp.maximum, jnp.minimum, lambda pick: pick(1.0, 3.0)),
        (np.True_, np.False_, lambda flag: 3.0 if flag else 1.0),
        (range(3), range(1), len),
        (pd.Series([3.0]), pd.Series([1.0]), lambda series: series.sum()),
        (xr.DataArray(3.0), xr.DataArray(1.0), float),
        ({3.0}, {1.0}, sum),
        (Frozen(3.0), Frozen(1.0), lambda settings: settings.value),
        (module_with(3.0), module_with(1.0), lambda settings: settings.value),
        (np.poly1d([3.0]), np.poly1d([1.0]), lambda polynomial: polynomial(0)),
        ([3.0].__getitem__, [1.0].__getitem__, lambda item: item(0)),
    ],
)
def test_a_global_that_is_bound_anew(before, after, read, monkeypatch):
    model = Model(lambda x: (x - read(held)) ** 2, ORDER)
    for value, right in ((before, 3), (after, 1)):
        monkeypatch.setattr(HERE, "held", value)
        close(solve(model)["x"], right)


def test_a_change_inside_an_object_is_noticed_and_nothing_else_compiles():
    settings = types.SimpleNamespace(centre=3.0, unused=0)
    model = Model(lambda x: (x - jax.jit(lambda: settings.centre)()) ** 2, ORDER)
    first = solver_for(posed(model), {}, Options())
    settings.unused = 1
    assert solver_for(posed(model), {}, Options()) is first
    settings.centre = 1.0
    close(solve(model)["x"], 1)


def test_a_change_that_only_a_rule_for_a_derivative_reads():
    settings = types.SimpleNamespace(tilt=3.0)
    square = jax.custom_jvp(lambda x: x**2 / 2)
    square.defjvp(lambda x, dx: (square(x[0]), (x[0] - settings.tilt) * dx[0]))
    model = Model(lambda x: -square(x), {"x": Order(None, None, "max")})
    close(solve(model)["x"], 3)
    settings.tilt = 1.0
    close(solve(model)["x"], 1)


def test_a_store_never_gets_a_stale_answer(tmp_path):
    settings = types.SimpleNamespace(slope=3.0)
    model = Model(lambda x, a: (x - settings.slope * a) ** 2, ORDER)
    sweep(model, a=[1.0, 2.0], store=tmp_path / "old.zarr")
    settings.slope = 1.0
    close(sweep(model, a=[1.0, 2.0], store=tmp_path / "new.zarr")["x"], [1, 2])
    with pytest.raises(ValueError, match="has been edited"):
        sweep(model, a=[1.0, 2.0], store=tmp_path / "old.zarr")


def test_ordinary_formulas_are_compared_without_being_traced():
    built_in = models.BinaryPerceptron("frozen"), models.LinearStudent(jnp.tanh), models.SK("1rsb")
    for model in (*built_in, typed.kernel, typed.spike, typed.soft_committee_unconstrained(3)):
        assert fingerprint(model._definition.sources) is not None
