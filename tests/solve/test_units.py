"""No answer depends on the units of the free energy or of its variables."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments import typed
from experiments.robustness import families
from jaxrs import Model, Order, Status, log2cosh, solve, sweep, trace
from jaxrs._numerics.terms import terms, variable
from tests.examples import close, magnetisation, sk_overlap

MAGNET, WIDE, GLASS, LANDAU = (
    families.FAMILIES[title].model
    for title in ("magnet, any units", "magnet within ±1e12", "SK, any units", "Landau, any units")
)
PLAIN = {"unit": 1, "scale": 1, "offset": 0}


def test_the_size_of_a_formula_scales_with_it_and_ignores_a_constant():
    def formula(x, scale, offset):
        return scale * (3 * x**2 - log2cosh(x) + 5) + offset

    program = jax.make_jaxpr(formula)(0.5, 1.0, 0.0)
    found = terms(program, [variable(jnp.asarray(0.5)), jnp.asarray(-1e-9), jnp.asarray(1e8)])
    close(found.size, 1e-9 * (0.75 + 1 + np.log(2 * np.cosh(0.5))), atol=0)
    assert found.has_unit


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1e12])
def test_the_scale_of_the_free_energy(scale):
    state = solve(MAGNET, T=0.3, field=-5e-4, **PLAIN | {"scale": scale})
    close(state["x"], magnetisation(0.3, -5e-4))


def test_a_large_constant_changes_nothing_or_is_flagged():
    shifted = PLAIN | {"offset": 1e8}
    close(solve(GLASS, T=1.1468, field=1.63e-3, **shifted)["x"], sk_overlap(1.1468, 1.63e-3))
    close(solve(MAGNET, T=0.3, field=-1e-6, **shifted)["x"], magnetisation(0.3, -1e-6))
    swamped = solve(MAGNET, T=0.3, field=-1e-10, **shifted)
    assert swamped.status is Status.DEGENERATE
    assert "Leave the constant out" in " ".join(swamped.explain().split())


@pytest.mark.parametrize("unit", [1e-15, 1e-6, 1e6, 1e15])
def test_the_unit_of_a_variable(unit):
    given = PLAIN | {"unit": unit}
    for T, field in [(0.5, -0.01), (0.5, 0), (2, 0), (2, 1e-9)]:
        close(solve(MAGNET, T=T, field=field, **given)["x"] / unit, magnetisation(T, field))
    for T in (0.6, 1.5):
        close(solve(GLASS, T=T, field=0, **given)["x"] / unit, sk_overlap(T, 0))


def test_an_unstable_root_on_a_bound_is_no_state_in_a_large_unit():
    temperatures = np.linspace(0.5, 1.5, 40)
    found = sweep(GLASS, T=temperatures, field=0, **PLAIN | {"unit": 300})
    close(found["x"] / 300, [sk_overlap(T, 0) for T in temperatures])


def test_a_multiple_root_hides_no_well_of_a_fine_polynomial():
    point = {"a": 1.112, "b": -2.97, "field": 2.2e-4} | PLAIN | {"unit": 1e-30}
    close(
        solve(LANDAU, **point)["x"] / 1e-30, float(families.landau_truth(**point)["x"][0]) / 1e-30
    )


@pytest.mark.parametrize("unit", [80, 1e9, 1e15])
def test_a_well_at_0_hides_no_far_well_of_a_polynomial(unit):
    point = {"a": 0.773, "b": -2.183, "field": -2.3e-4} | PLAIN | {"unit": unit}
    close(solve(LANDAU, **point)["x"], float(families.landau_truth(**point)["x"][0]))


def test_wide_bounds_are_no_bounds():
    close(solve(WIDE, T=1.967, field=0.028, **PLAIN)["x"], magnetisation(1.967, 0.028))
    assert 0.8 < solve(WIDE, T=0.5, field=-0.1, init={"x": 0.9}, **PLAIN)["x"] < 1
    for bound in (1e6, 1e300):
        glass = Model(GLASS.free_energy, {"x": Order(0, bound, "max")})
        close([solve(glass, T=T, field=0, **PLAIN)["x"] for T in (0.6, 2)], [sk_overlap(0.6, 0), 0])


@pytest.mark.slow
def test_wide_bounds_on_overlaps_and_their_conjugates():
    order = {
        name: Order(-1e12 if own.lower is None else 0, 1e12, own.role)
        for name, own in typed.features.order.items()
    }
    wide = Model(typed.features.free_energy, order, ground_state=True)
    point = {"alpha": 2, "ratio": 0.3, "weight_decay": 0.01, "noise": 0.25}
    close(solve(wide, **point)["qs"], solve(typed.features, **point)["qs"])


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_under_transformations(unit):
    def slope(T):
        return jax.grad(lambda h: solve(MAGNET, T=T, field=h, **PLAIN | {"unit": unit})["x"])(0.0)

    close(np.array([slope(2.0), jax.jit(slope)(2.0)]) / unit, 1)


@pytest.mark.parametrize(
    ("model", "changed"),
    [(MAGNET, {"unit": 1e-9}), (MAGNET, {"unit": 1e9}), (MAGNET, {"scale": 1e-14}), (WIDE, {})],
)
def test_critical_points_in_other_units(model, changed):
    edge = np.sqrt(0.4) - 0.6 * np.arctanh(np.sqrt(0.4))
    curve = trace(model, T=0.6, field=(-0.5, 0.6), **PLAIN | changed)
    close([*curve.critical("spinodal"), *curve.critical("first_order")], [-edge, edge, 0])
    close(trace(model, T=(0.5, 1.6), field=0, **PLAIN | changed).critical("continuous"), [1])
