"""Copies of a model with changes, the domain of its formula, and classes of models."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import Model, Order, Parameter, frozen, parts, solve, states, sweep
from jaxrs.models import SK, LinearStudent
from tests.examples import MAGNET, close, magnetisation


def test_a_copy_gains_an_output_and_leaves_the_original():
    copy = MAGNET.replace(observables={"up": lambda m: (1 + m) / 2})
    close(solve(copy, temperature=0.5, field=0.1)["up"], (1 + magnetisation(0.5, 0.1)) / 2)
    assert copy.replace(observables={"up": None}).outputs == MAGNET.outputs
    assert "up" not in MAGNET.outputs


def test_a_copy_keeps_all_else():
    for model in (SK("1rsb"), LinearStudent("tanh", prior="blocks"), frozen(MAGNET)):
        assert repr(model.replace()) == repr(model)
        assert not model.replace()._definition.built_in  # A store must look at what it now is.


def test_a_new_free_energy_brings_its_own_parameters():
    copy = MAGNET.replace(free_energy=lambda m, temperature, centre=0.3: (m - centre) ** 2)
    assert set(copy.parameters) == {"temperature", "centre"}
    close(solve(copy, temperature=1)["m"], 0.3)


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"observable": {}}, TypeError, "did you mean 'observables'"),
        ({"observables": [abs]}, TypeError, "must be a mapping"),
        ({"observables": {"up": None}}, ValueError, "no 'up' to remove"),
        ({"parameters": {"x": Parameter()}}, ValueError, "nothing takes"),
        ({"valid": lambda x: x > 0}, ValueError, "valid takes the unknown argument 'x'"),
        ({"valid": True}, TypeError, "valid must be a function"),
    ],
)
def test_bad_changes(changes, kind, message):
    with pytest.raises(kind, match=message):
        MAGNET.replace(**changes)


def test_no_state_is_reported_where_the_formula_is_not_valid():
    opposed = MAGNET.replace(valid=lambda m, field: m * field < 0)
    (state,) = states(opposed, temperature=0.5, field=0.05)
    close(state["m"], np.tanh((state["m"] + 0.05) / 0.5))
    assert state["m"] < -0.9
    assert sweep(opposed, temperature=0.5, field=[0.05, 0.6])["ok"].values.tolist() == [1, 0]


def test_frozen_keeps_the_starts():
    def beta_f(e, x, temperature):
        well = jnp.exp(-(((x - 700) / 1e-3) ** 2))  # No search could find it.
        return (e - well) / temperature + e**2 - np.log(2) + 1e-9 * x**2 / temperature

    order = {"e": Order(None, None, "min"), "x": Order(None, None, "min")}
    model = Model(beta_f, order, starts=[{"e": lambda temperature: -0.5 / temperature, "x": 700}])
    close(solve(frozen(model), temperature=0)["f"], -1 + 49e-5 - np.sqrt(np.log(2)))


def _well(power):
    table = {"quadratic": 2, "quartic": 4}
    exponent = parts.choose("power", power, table)
    f = parts.formula_of(
        ["x", "tilt"], lambda known: known["x"] ** exponent - known["tilt"] * known["x"]
    )
    return Model(f, {"x": Order(None, None, "min")})


class Well(parts.Family):
    def __init__(self, power):
        super().__init__(_well, {"power": power}, name="Well({power})", defaults={"tilt": 4.0})


def test_a_family_of_closures_can_be_pickled():
    copy = pickle.loads(pickle.dumps(Well("quartic")))
    assert (type(copy), copy.name) == (Well, "Well('quartic')")
    close(solve(copy)["x"], 1)
    with pytest.raises(ValueError, match="did you mean 'quartic'"):
        Well("quartik")
