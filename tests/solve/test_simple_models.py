"""Models with one order parameter, against scalar root finding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf

import jaxrs
from jaxrs import Model, Options, Order, Status, gaussian_mean, log2cosh, solve
from tests.examples import DZ, MAGNET, SK, Z, close, magnetisation, sk_overlap


@pytest.mark.parametrize("field", [0, 1e-4, 0.1, 2])
@pytest.mark.parametrize("temperature", [0.05, 0.2, 0.5, 0.999, 1, 1.001, 1.5, 30])
def test_sherrington_kirkpatrick(temperature, field):
    state = solve(SK, temperature=temperature, field=field)
    q = sk_overlap(temperature, field)
    local = (np.sqrt(q) * Z + field) / temperature
    beta_f = -((1 - q) ** 2) / 4 / temperature**2 - DZ @ np.logaddexp(local, -local)
    energy = -(1 - q**2) / 2 / temperature - field * DZ @ np.tanh(local)
    assert state.status is Status.OK
    close([state["q"], state["beta_f"], state["energy"]], [q, beta_f, energy])
    close(state["entropy"], energy / temperature - beta_f, atol=1e-9)


def test_the_paramagnet_is_exactly_zero():
    temperatures = 1, 1.0001, 2, 100, *(1 + np.geomspace(1e-9, 10, 100))
    assert all(solve(SK, temperature=t, field=0)["q"] == 0 for t in temperatures)


def test_a_weak_field_on_the_critical_isotherm_is_not_lost():
    for field in (1e-6, 1e-5, 1e-4, 1e-3):
        state = solve(SK, temperature=1, field=field, init={"q": 0})
        close(state["q"], sk_overlap(1, field), atol=1e-9)


def test_a_cold_integral_needs_no_hint():
    close(solve(SK, temperature=1e-4, field=0.1)["energy"], sk_ground_energy(0.1), rtol=1e-4)


def sk_ground_energy(field):
    return -np.sqrt(2 / np.pi) * np.exp(-(field**2) / 2) - field * erf(field / np.sqrt(2))


def test_an_integral_that_cannot_be_refined_is_flagged():
    def hidden(x, level):
        return (x - gaussian_mean(lambda z: jnp.tanh(z) > level)) ** 2

    state = solve(Model(hidden, {"x": Order(None, None, "min")}), level=0.3)
    assert state.status is Status.INACCURATE
    assert not state.ok
    assert np.isnan(list(state.values())).all()


def site(q, temperature, field):
    return gaussian_mean(lambda z: log2cosh((jnp.sqrt(q) * z + field) / temperature))


def nested_site(q, temperature, field):
    def inner(x):
        return gaussian_mean(lambda y: log2cosh((jnp.sqrt(q / 2) * (x + y) + field) / temperature))

    return gaussian_mean(inner)


def vectorised_site(q, temperature, field):
    return jnp.vectorize(site)(q, temperature, jnp.array([field, -field])).mean()


@pytest.mark.parametrize("helper", [jax.jit(site), nested_site, jax.jit(vectorised_site)])
def test_integrals_are_refined_wherever_they_hide(helper):
    helper(0.5, 1.0, 0.1)  # A jitted helper now has a trace with no level in it.
    model = Model(
        lambda q, temperature, field: (
            -((1 - q) ** 2) / 4 / temperature**2 - helper(q, temperature, field)
        ),
        order=SK.order,
    )
    close(solve(model, temperature=0.15, field=0.2)["q"], sk_overlap(0.15, 0.2))


def test_an_observable_is_refined_even_if_the_free_energy_has_no_integral():
    def spread(m):
        return gaussian_mean(lambda z: jaxrs.H(60 * z + m))

    model = Model(lambda m: (m - 9) ** 2, {"m": Order(0, None, "min")}, observables={"x": spread})
    close(solve(model)["x"], jaxrs.H(9 / np.hypot(1, 60)))


@given(st.floats(0.01, 5), st.floats(1e-6, 2), st.sampled_from([-1, 1]))
def test_curie_weiss_follows_its_field(temperature, field, sign):
    state = solve(MAGNET, temperature=temperature, field=sign * field)
    close(state["m"], magnetisation(temperature, sign * field))


@pytest.mark.parametrize("temperature", [0.01, 0.06, 0.5, 0.9999, 1, 1.0001, 3])
def test_a_tie_goes_to_the_positive_side(temperature):
    close(solve(MAGNET, temperature=temperature)["m"], magnetisation(temperature, 0))


def test_metastable_states_on_request():
    point = {"temperature": 0.5, "field": -0.1}
    best, second = jaxrs.states(MAGNET, **point)
    assert best["m"] < 0 < second["m"]
    close(second["m"], np.tanh((second["m"] - 0.1) / 0.5))
    close(solve(MAGNET, **point, options=Options(state=1))["m"], second["m"])
    close(solve(MAGNET, **point, init={"m": 0.6})["m"], second["m"])
    assert solve(MAGNET, **point, options=Options(state=2)).status is Status.NO_SOLUTION


def test_init_follows_a_state_until_its_spinodal():
    edge = np.sqrt(0.5)
    spinodal = 0.5 * np.arctanh(edge) - edge
    state = solve(MAGNET, temperature=0.5, field=0.1)
    state = solve(MAGNET, temperature=0.5, field=spinodal + 1e-6, init=state)
    assert state["m"] > edge
    assert solve(MAGNET, temperature=0.5, field=spinodal - 1e-6, init=state)["m"] < -0.9


def test_an_unstable_point_is_not_a_state():
    assert solve(MAGNET, temperature=0.5, init={"m": 0}).status is Status.UNSTABLE


@pytest.mark.parametrize(
    ("free_energy", "order", "status"),
    [
        (lambda x: -x, Order(0, None, "min"), Status.NO_SOLUTION),
        (lambda x: jnp.log(x), Order(0, 1, "min"), Status.NO_SOLUTION),
        (lambda x: jnp.log(x), Order(None, -1, "min"), Status.NOT_FINITE),
        (lambda x: (x**2 - 1) ** 2 - x**6 / 20, Order(None, None, "min"), Status.NO_SOLUTION),
    ],
)
def test_no_number_where_there_is_no_answer(free_energy, order, status):
    model = Model(free_energy, {"x": order})
    assert solve(model).status is status


@pytest.mark.parametrize("decay", [lambda x: jnp.exp(-x), lambda x: 1 / x])
def test_a_minimum_at_infinity_is_not_a_number(decay):
    assert jnp.isnan(solve(Model(lambda x: 1 + decay(x), {"x": Order(0, None, "min")}))["x"])


def test_units_do_not_matter():
    model = Model(lambda x, unit, at: unit * (x / at - jnp.log(x)), {"x": Order(0, None, "min")})
    for unit, at in [(1e-21, 1), (1e9, 1), (1, 1e6), (1, 1e-6)]:
        close(solve(model, unit=unit, at=at)["x"], at, atol=0)
