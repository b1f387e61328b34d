import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxrs
from jaxrs import Model, Order, gaussian_mean, log2cosh, solve, sweep, trace
from jaxrs.models import SK, Hopfield
from tests.examples import DZ, Z, close, sk_overlap

ONE_STEP = {"beta_f": -1.5824176848, "q0": 0.214631, "q1": 0.619201, "m": 0.281843}


def check_one_step(state):
    for name, value in ONE_STEP.items():
        close(state[name], value, 0, 5e-11 if name == "beta_f" else 5e-7)


def almeida_thouless(field):
    def replicon(T):
        fields = (np.sqrt(sk_overlap(T, field)) * Z + field) / T
        return T**2 - DZ @ np.cosh(fields) ** -4

    return brentq(replicon, 0.2, 0.99, xtol=1e-13)


@pytest.mark.slow
def test_sk_in_replica_symmetry():
    close(solve(SK(), temperature=0.5)["q"], 0.5303683921, 0, 5e-11)
    close(trace(SK(), temperature=(0.5, 2)).critical("continuous"), [1])
    close(
        trace(SK(), temperature=(0.5, 2), field=0.3).critical("replicon"), [almeida_thouless(0.3)]
    )


@pytest.mark.slow
def test_sk_in_one_step():
    state = solve(SK("1rsb"), temperature=0.5)
    check_one_step(state)
    close([state["collapsed"], state["complexity"]], 0)
    q0, q1, m = (ONE_STEP[x] for x in ("q0", "q1", "m"))
    shown = [state[x] for x in ("q_min", "q_max", "mean_q")]
    close(shown, [q0, q1, m * q0 + (1 - m) * q1], 0, 1e-6)
    near_the_onset = sweep(SK("1rsb"), temperature=np.linspace(0.96, 0.994, 18))
    assert near_the_onset["ok"].all()
    assert np.isnan(near_the_onset["mean_q"][[0, -1]]).values.tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("temperature", "field"), [(1.002, 0), (1.5, 0), (1.5, 0.3), (0.5, 0.6), (0.3, 2)]
)
def test_sk_collapses_above_the_almeida_thouless_line(temperature, field):
    broken, plain = (solve(SK(x), temperature=temperature, field=field) for x in ("1rsb", "rs"))
    assert broken["collapsed"] == 1
    assert jnp.isnan(broken["m"])
    close([broken["q0"], broken["q1"]], sk_overlap(temperature, field), atol=1e-10)
    for name in ("beta_f", "energy", "replicon"):
        close(broken[name], plain[name])


@pytest.mark.slow
def test_a_collapsed_paramagnet_lies_on_its_bound():
    for temperature in 1 + np.geomspace(1e-3, 1, 12):
        assert solve(SK("1rsb"), temperature=temperature, field=0)["q0"] == 0


@pytest.mark.slow
def test_the_complexity_at_a_fixed_m_is_the_slope_of_the_free_energy():
    def at(m):
        return solve(SK("1rsb"), temperature=0.5, m=m)

    assert "m" not in at(0.2)
    close(at(0.2)["complexity"], 0.04 * (at(0.2001)["beta_f"] - at(0.1999)["beta_f"]) / 2e-4, 1e-5)
    grid = sweep(SK("1rsb"), temperature=0.5, m=[0.2, ONE_STEP["m"], 0.4])
    assert "m" in grid.coords
    assert np.sign(grid["complexity"].round(8)).values.tolist() == [1, 0, -1]


@pytest.mark.slow
def test_a_collapsed_state_has_derivatives():
    slope = jax.grad(lambda T: solve(SK("1rsb"), temperature=T, field=0.3)["beta_f"])(1.5)
    close(slope, (1 - sk_overlap(1.5, 0.3) ** 2) / (2 * 1.5**3) + _field_term(1.5, 0.3), 1e-6)


def _field_term(T, field):
    return field * (DZ @ np.tanh((np.sqrt(sk_overlap(T, field)) * Z + field) / T)) / T**2


@pytest.mark.slow
@pytest.mark.parametrize("field", [0, 0.3])
def test_a_trace_finds_where_the_symmetry_breaks(field):
    curve = trace(SK("1rsb"), temperature=(0.4, 1.5), field=field)
    close(curve.critical("continuous"), [almeida_thouless(field) if field else 1], 1e-7)
    for kind in ("spinodal", "first_order", "capacity", "replicon"):
        assert not len(curve.critical(kind))
    assert set(curve.to_xarray()["collapsed"].values) == {0, 1}


@pytest.mark.slow
def test_rounding_beside_the_breaking_makes_no_critical_points():
    # In two of these q0's force turns by rounding. The others put a seed where m seems flat.
    for span in [
        (0.3245841143617168, 1.1148748719756763),
        (0.663981465460308, 1.7565469048855986),
        (0.7377932678579665, 1.2580900585423032),
        (0.86042610957375, 1.4220156770381633),
    ]:
        curve = trace(SK("1rsb"), temperature=span, field=0)
        close(curve.critical("continuous"), [1])
        assert curve.critical("spinodal").size == curve.critical("first_order").size == 0
        assert not curve.lost


@pytest.mark.slow
def test_ground_states():
    close(solve(SK(setting="minimum"))["f"], -0.7978845608, 0, 5e-11)
    state = solve(SK("1rsb", setting="minimum"))
    close(state["f"], -0.7652594347, 0, 5e-11)
    close([state["q0"], state["beta_m"]], [0.476784, 1.360821], 0, 5e-7)


@pytest.mark.slow
def test_a_hand_written_one_step_model_needs_no_start():
    def beta_f(q0, q1, m, temperature):
        beta = 1 / temperature

        def cluster(z):
            fields = beta * jnp.sqrt(q0) * z, beta * jnp.sqrt(q1 - q0)
            return jnp.log(
                gaussian_mean(lambda y: jnp.exp(m * log2cosh(fields[0] + fields[1] * y)))
            )

        return (
            -(beta**2) / 4 * (1 - 2 * q1 + (1 - m) * q1**2 + m * q0**2) - gaussian_mean(cluster) / m
        )

    order = {
        "q0": Order(0, 1, "max"),
        "q1": Order(lambda q0: q0, 1, "max"),
        "m": Order(0, 1, "max"),
    }
    check_one_step(solve(Model(beta_f, order, equilibrium=lambda beta_f: -beta_f), temperature=0.5))


def test_hopfield_retrieval_ends():
    end = trace(Hopfield(setting="minimum"), alpha=(0.01, 0.2)).critical_states("spinodal")
    close(end["alpha"], [0.1379055665], 0, 5e-11)
    close(end["overlap"], [0.967417], 0, 5e-7)


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [0.02, 0.1])
def test_hopfield_cools_into_its_ground_state(alpha):
    warm, cold = (
        solve(Hopfield(), alpha=alpha, temperature=1e-3),
        solve(Hopfield(setting="minimum"), alpha=alpha),
    )
    close([warm["overlap"], warm["energy"]], [cold["overlap"], cold["f"]], atol=1e-5)


@pytest.mark.parametrize("alpha", [0.1, 0.5])
def test_hopfield_turns_glassy_at_the_known_temperature(alpha):
    above, below = (
        solve(Hopfield(), alpha=alpha, temperature=1 + alpha**0.5 + x) for x in (1e-3, -1e-3)
    )
    assert above["q"] < 1e-12 < 1e-4 < below["q"]
    close(above["replicon"], 1 - alpha / (alpha**0.5 + 1e-3) ** 2)


def test_bad_input():
    with pytest.raises(ValueError, match="setting='minimum' is the limit"):
        solve(SK(), temperature=0)
    with pytest.raises(ValueError, match="did you mean '1rsb'"):
        SK("1rs")
    with pytest.raises(ValueError, match=r"m must be in \(0, 1\)"):
        solve(SK("1rsb"), temperature=0.5, m=1)
    with pytest.raises(TypeError, match="q0 is solved for"):
        solve(SK("1rsb"), temperature=0.5, q0=0.2)
    with pytest.raises(ValueError, match="bounds are numbers"):
        Order(lambda q0: q0, 1, "max", fixable=True)
    with pytest.raises(ValueError, match="nothing to solve for"):
        solve(Model(lambda x: x**2, {"x": Order(0, 1, "min", fixable=True)}), x=0.5)


def test_pickling():
    assert pickle.loads(pickle.dumps(SK("1rsb", setting="minimum"))).order.keys() == {
        "q0",
        "beta_m",
    }


@pytest.mark.slow
def test_one_step_is_drawn_as_a_step():
    def corners(result):
        return [line.get_xydata() for line in jaxrs.plot.overlaps(result).lines]

    broken, flat = corners(jaxrs.sweep(SK("1rsb"), temperature=[0.5, 1.2]))
    q0, q1, m = 0.214631, 0.619201, 0.281843
    close(broken, [[0, q0], [m, q0], [m, q1], [1, q1]], 0, 1e-6)
    close(flat[:, 1], 0, 0, 1e-6)
    assert flat[[0, -1], 0].tolist() == [0, 1]
    (cold,) = corners(solve(SK("1rsb", setting="minimum")))
    close(cold[1:3], [[1.360821, 0.476784], [1.360821, 1]], 0, 1e-6)
