import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrs
from jaxrs import Model, Order, Status, solve
from tests.examples import MAGNET, SK, close, magnet_beta_f, magnetisation


@pytest.mark.slow
def test_curie_weiss_susceptibility_to_second_order():
    def m(field):
        return solve(MAGNET, temperature=0.8, field=field)["m"]

    value = magnetisation(0.8, 0.1)
    chi = 1 / (0.8 / (1 - value**2) - 1)
    bend = -2 * 0.8 * value * chi**3 / (1 - value**2) ** 2
    close([jax.grad(m)(0.1), jax.jacfwd(m)(0.1)], chi)
    close([jax.hessian(m)(0.1), jax.grad(jax.grad(m))(0.1)], bend)


@pytest.mark.slow
def test_derivatives_at_a_root_on_its_bound():
    def outputs(point):
        state = solve(SK, temperature=point[0], field=point[1])
        return jnp.array([state["beta_f"], state["q"]])

    for t in (1.02, 1.5):
        beta_f, q = jax.hessian(outputs)(jnp.array([t, 0.0]))
        close(beta_f, np.diag([-1.5 / t**4, -1 / t**2]), rtol=1e-6)
        close(q, np.diag([0, 2 / (t**2 - 1)]), rtol=1e-6, atol=1e-6)


def test_a_divergent_susceptibility_is_not_a_number():
    assert jnp.isnan(jax.grad(lambda h: solve(MAGNET, temperature=1, field=h)["m"])(0.0))


def test_jit_and_vmap_return_states():
    temperatures = jnp.array([0.5, 0.9, 2.0])
    states = jax.jit(jax.vmap(lambda t: solve(MAGNET, temperature=t, field=0.2)))(temperatures)
    assert states.ok.all()
    close(states["m"], [magnetisation(t, 0.2) for t in temperatures.tolist()])
    constant = jax.jit(lambda: solve(MAGNET, temperature=0.5, field=0.2))()
    assert constant.status is Status.OK
    assert (
        jax.grad(lambda x: x * solve(MAGNET, temperature=0.5, field=0.2)["m"])(1.0) == constant["m"]
    )


@pytest.mark.slow
def test_a_bad_point_is_flagged_alone_in_a_large_batch():
    temperatures = jnp.linspace(0.3, 2, 5000).at[jnp.array([7, 4500])].set([-1, jnp.nan])
    states = jax.vmap(lambda t: solve(MAGNET, temperature=t, field=0.2))(temperatures)
    assert np.flatnonzero(~states.ok).tolist() == [7, 4500]
    assert (states.status[~states.ok] == Status.OUT_OF_DOMAIN).all()
    assert jnp.isnan(states["m"][~states.ok]).all()
    m = states["m"][states.ok]
    close(m, jnp.tanh((m + 0.2) / temperatures[states.ok]))


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd, jax.hessian])
def test_flagged_points_have_nan_derivatives_and_can_be_masked(derivative):
    def total(field, temperatures, masked):
        states = jax.vmap(lambda t: solve(MAGNET, temperature=t, field=field))(temperatures)
        return jnp.where(states.ok | ~masked, states["m"], 0).sum()

    slope = jax.jit(derivative(total))
    mixed, good = jnp.array([0.5, -1.0]), jnp.array([0.5, 0.5])
    close(slope(0.1, mixed, True), slope(0.1, good, True) / 2)
    assert jnp.isnan(slope(0.1, mixed, False))


def test_states_are_differentiable_but_not_jittable():
    def metastable(field):
        return jaxrs.states(MAGNET, temperature=0.5, field=field)[1]["m"]

    close(jax.grad(metastable)(0.1), 1 / (0.5 / (1 - metastable(0.1) ** 2) - 1))
    with pytest.raises(TypeError, match=r"Options\(state"):
        jax.jit(metastable)(0.1)


def test_new_values_never_recompile():
    model = Model(magnet_beta_f, MAGNET.order)
    solve(model, temperature=0.5)
    events = []
    values = (2, 2.5, np.float32(3), np.int64(4), jnp.asarray(5.0), np.array(6.0), True)

    def listen(event, duration, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        for value in values:
            solve(model, field=value, temperature=value)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "backend_compile" in event]


COUPLING = 1.0


def coupled(x):
    return (x - coupling()) ** 2


def coupling():
    return COUPLING


def test_a_changed_global_is_noticed(monkeypatch):
    model = Model(coupled, {"x": Order(None, None, "min")})
    close(solve(model)["x"], 1)
    monkeypatch.setitem(globals(), "COUPLING", 3.0)
    close(solve(model)["x"], 3)


def test_a_traced_value_must_be_a_parameter():
    def build_and_solve(a):
        return solve(Model(lambda x: (x - a) ** 2, {"x": Order(None, None, "min")}))["x"]

    with pytest.raises(TypeError, match="pass it as a parameter"):
        jax.grad(build_and_solve)(1.0)
