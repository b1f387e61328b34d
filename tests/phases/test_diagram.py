"""Lines and cusps of small models, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs import Model, Order, phase_diagram
from tests.examples import GARDNER, MAGNET, SK, close, gardner_capacity, magnet_spinodal

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

FREE = Order(None, None, "min")


@pytest.mark.parametrize("field", [(-0.5, 0.5), (0, 0.5), (0.7, -0.1)])
def test_the_magnet(field):
    diagram = phase_diagram(MAGNET, temperature=(0.3, 1.5), field=field)
    (cusp,), (spinodal,) = diagram.cusps, diagram.lines("spinodal")
    close([cusp["temperature"], cusp["field"]], [1, 0], atol=1e-9)
    close(abs(spinodal["field"]), magnet_spinodal(spinodal["temperature"].clip(max=1)), atol=2e-6)
    coldest = spinodal.isel(point=spinodal["temperature"].argmin("point"))  # On a range's edge.
    close(abs(coldest["field"]), magnet_spinodal(coldest["temperature"]))
    assert diagram.lines("continuous") == []
    if field[0]:
        (jump,) = diagram.lines("first_order")
        close(jump["field"], 0, atol=1e-9)
        close(np.sort(jump["temperature"][[0, -1]]), [0.3, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("margin", "alpha"), [(1.1, (0.12, 2.14)), (0.54, (0.22, 2.68))])
def test_a_line_of_capacities(margin, alpha):
    (line,) = phase_diagram(GARDNER, margin=(0, margin), alpha=alpha).lines("capacity")
    close(line["alpha"], gardner_capacity(line["margin"]), rtol=3e-7)
    close(np.sort(line["margin"][[0, -1]]), [0, margin])
    assert line.attrs["state"] == "equilibrium"
    assert (line["beta_f"] == np.inf).all()


def test_a_cusp_in_a_third_parameter():
    model = Model(lambda x, a, b, c: x**4 / 4 + c * x**3 / 3 + a * x**2 / 2 + b * x, {"x": FREE})
    line = phase_diagram(model, a=(-1, 1), b=(-1, 1), c=0.3).cusp_line(c=[3, -1, 0.5])
    c = line["c"]
    assert {-1, 0.5, 3} <= {*c.values}
    close([line["a"], line["b"]], [c**2 / 3, c**3 / 27], atol=1e-9)


@pytest.mark.slow
def test_a_tricritical_point():
    model = Model(lambda x, a, b: a * x**2 / 2 + b * x**4 / 4 + x**6 / 6, {"x": FREE})
    diagram = phase_diagram(model, a=(-0.5, 0.5), b=(-1, 1))
    (continuous,), (jump,) = diagram.lines("continuous"), diagram.lines("first_order")
    close(continuous["a"], 0, atol=1e-8)
    close(continuous["b"][[0, -1]], [0, 1], atol=1e-5)
    close(jump["a"], 3 * jump["b"] ** 2 / 16, atol=1e-6)
    close(jump["b"][[0, -1]], [-1, 0], atol=1e-3)
    for line in diagram.lines("spinodal"):
        close(line["a"] * (line["a"] - line["b"] ** 2 / 4), 0, atol=1e-6)
        assert line["b"].max() < 1e-5
    assert {*diagram.to_xarray()["phase_name"].values} == {"x = 0", "x ≠ 0"}


@pytest.mark.slow
def test_a_triple_point():
    def wells(x, a, b):
        return jnp.cos(2 * jnp.pi * x + jnp.pi) + (a * x + b * x**2) / 50 + jnp.abs(x / 1.5) ** 30

    diagram = phase_diagram(Model(wells, {"x": FREE}), a=(-1, 1), b=(-1, 1.2))
    tips = np.vstack([np.c_[x["a"], x["b"]] for x in diagram.lines("first_order")])
    assert tips[:, 1].min() == -1
    assert {tips[:, 0].min(), tips[:, 0].max()} == {-1, 1}
    assert len(diagram.to_xarray()["phase_name"]) == 3


@pytest.mark.slow
def test_the_glass_with_a_ferromagnetic_bias():
    def beta_f(m, q, bias, temperature):
        return bias * m**2 / (2 * temperature) + SK.free_energy(q, temperature, bias * m)

    model = Model(beta_f, {"m": Order(-1, 1, "min"), "q": Order(0, 1, "max")})
    diagram = phase_diagram(model, bias=(0.3, 2), temperature=(0.5, 2))
    bias, temperature = np.hstack(
        [[x["bias"], x["temperature"]] for x in diagram.lines("continuous")]
    )
    upper = temperature > 1 - 1e-7
    close(temperature[upper], np.maximum(bias[upper], 1), atol=1e-5)
    assert bias.min() == 0.3
    assert temperature.min() == 0.5
    assert temperature.max() > 2 - 1e-5
    for low, cold in [(0.1, 0.3), (0.1, 0.2), (0.05, 0.4), (0.2, 0.6)]:
        drawn = phase_diagram(model, bias=(low, 2), temperature=(cold, 2)).to_xarray()
        assert set(drawn["line_state"].values) == {"equilibrium"}
        glass = drawn["phase"].sel(bias_grid=0.5, temperature_grid=0.8, method="nearest")
        assert drawn["phase_name"][glass].item().startswith("m = 0, q ≠ 0")


def test_no_transition_and_a_named_zero():
    model = Model(lambda x, a, b: (x - a - b) ** 2, {"x": FREE}, observables={"y": lambda x: x - 1})
    diagram = phase_diagram(model, a=(0, 2), b=(0, 2))
    assert diagram.cusps == diagram.lines("spinodal") == []
    assert diagram.plot().get_legend() is None
    (line,) = diagram.lines("y")
    close(line["a"] + line["b"], 1, atol=2e-6)
    with pytest.raises(ValueError, match="0 cusps"):
        phase_diagram(
            Model(lambda x, a, b, c: (x - a - b - c) ** 2, {"x": FREE}), a=(0, 1), b=(0, 1), c=0
        ).cusp_line(c=(0, 1))
    with pytest.raises(TypeError, match="no axis of the diagram"):
        diagram.cusp_line(a=(0, 1))
    with pytest.raises(ValueError, match="use trace"):
        phase_diagram(model, a=(0, 2), b=0)
