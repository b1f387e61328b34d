"""Everything that a model can say: vectors, roles, moving bounds, rules and boundary states."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq

import jaxrs
from jaxrs import BoundaryState, Model, Order, Parameter, Status, gaussian_mean, log2cosh, solve
from tests.examples import DZ, Z, close, magnetisation, sk_beta_f, sk_overlap, spherical_glass

FREE = (None, None)


@pytest.mark.parametrize("size", [2, 10])
@pytest.mark.slow
def test_vector_order_parameter_shaped_by_a_matrix(size):
    model = Model(
        lambda x, matrix, drive: x @ matrix @ x / 2 - drive @ x,
        order={"x": Order(*FREE, "min", shape=lambda drive: drive.shape)},
        parameters={"matrix": Parameter(rank=2), "drive": Parameter(rank=1)},
        ground_state=True,
    )
    random = np.random.default_rng(size)
    root, drive = random.normal(size=(size, size)), random.normal(size=size)
    matrix = root @ root.T + np.eye(size)
    state = solve(model, matrix=matrix, drive=drive)
    assert list(state) == ["x", "f"]
    close(state["x"], np.linalg.solve(matrix, drive))
    response = jax.jacrev(lambda drive: solve(model, matrix=matrix, drive=drive)["x"])(drive)
    close(response, np.linalg.inv(matrix))
    in_matrix = jax.grad(lambda matrix: solve(model, matrix=matrix, drive=drive)["f"])(matrix)
    close(in_matrix, np.outer(state["x"], state["x"]) / 2)


def test_stability_follows_the_roles_and_not_the_inertia():
    def saddle(x, y, a, b, c):
        return a * x**2 / 2 + b * y**2 / 2 + c * x * y

    model = Model(saddle, {"x": Order(*FREE, "min"), "y": Order(*FREE, "max")})
    origin = {"x": 0, "y": 0}
    assert solve(model, a=1, b=-1, c=0, init=origin).ok
    assert solve(model, a=-1, b=-1, c=2, init=origin).ok  # A minimum only once y follows x.
    assert solve(model, a=-1, b=1, c=0, init=origin).status is Status.UNSTABLE
    assert solve(model, a=1, b=1, c=2, init=origin).status is Status.UNSTABLE


def test_a_conjugate_that_determines_its_overlap():
    def beta_f(q, q_hat, temperature, field):
        site = gaussian_mean(lambda z: log2cosh(jnp.sqrt(q_hat) * z + field / temperature))
        return -(1 - q**2) / 4 / temperature**2 + q_hat * (1 - q) / 2 - site

    model = Model(beta_f, {"q": Order(0, 1, "max"), "q_hat": Order(0, None, "conjugate")})
    for temperature, field in [(0.3, 0.2), (0.8, 0), (1.3, 0), (2, 0.5), (0.5, 1), (0.5, 3)]:
        state = solve(model, temperature=temperature, field=field)
        q = sk_overlap(temperature, field)
        close([state["q"], state["q_hat"]], [q, q / temperature**2])


def test_a_conjugate_that_determines_nothing():
    def beta_f(m, h, temperature, field):
        return (
            -(m**2 / 2 + field * m) / temperature + m * jnp.sinh(h + m) - log2cosh(jnp.sinh(h + m))
        )

    model = Model(beta_f, {"m": Order(-1, 1, "min"), "h": Order(*FREE, "conjugate")})
    close(solve(model, temperature=0.8, field=-0.05)["m"], magnetisation(0.8, -0.05))


def test_a_lagrange_multiplier_finds_the_lowest_eigenvalue():
    matrix = np.array([[2.0, 1.0], [1.0, -1.0]])
    model = Model(
        lambda x, multiplier: x @ matrix @ x + multiplier * (1 - x @ x),
        {"x": Order(*FREE, "min", shape=2), "multiplier": Order(*FREE, "conjugate")},
    )
    state = solve(model)
    close([state["beta_f"], state["multiplier"]], np.linalg.eigvalsh(matrix)[0])
    assert state["x"][0] > 0


def test_bounds_that_depend_on_parameters_and_on_each_other():
    def beta_f(low, high, top):
        return -jnp.log(low) - 2 * jnp.log(high - low) - 3 * jnp.log(top - high)

    order = {
        "low": Order(0, lambda top: top, "min"),
        "high": Order(lambda low: low, lambda top: top, "min"),
    }
    state = solve(Model(beta_f, order), top=12)
    close([state["low"], state["high"]], [2, 6])


def test_an_extremum_on_a_bound_is_no_state_unless_declared():
    model = Model(lambda x, a: (x - a) ** 2, {"x": Order(0, 1, "min")})
    assert solve(model, a=1)["x"] == 1
    assert solve(model, a=1.5).status is Status.NO_SOLUTION
    wrong_role = Model(sk_beta_f, {"q": Order(0, 1, "min")})
    assert not solve(wrong_role, temperature=0.5, field=0.3).ok


@pytest.mark.slow
def test_hopfield():
    def beta_f(m, q, r, alpha, temperature):
        beta = 1 / temperature
        soft = 1 - beta * (1 - q)
        site = gaussian_mean(lambda z: log2cosh(beta * (m + jnp.sqrt(alpha * r) * z)))
        noise = jnp.log(soft) - beta * q / soft + beta**2 * r * (1 - q)
        return beta * m**2 / 2 + alpha * noise / 2 - site

    order = {"m": Order(-1, 1, "min"), "q": Order(0, 1, "max"), "r": Order(0, None, "conjugate")}
    model = Model(beta_f, order)
    for alpha, temperature in [(0.02, 0.2), (0.01, 0.5), (0.04, 0.1), (0.02, 0.7)]:
        m, q = float(temperature < 0.6), 1.0  # At the last point the spin glass is lower.
        for _ in range(600):
            r = q / (1 - (1 - q) / temperature) ** 2
            spins = np.tanh((m + np.sqrt(alpha * r) * Z) / temperature)
            m, q = (DZ @ spins if m else 0.0), 0.9 * q + 0.1 * DZ @ spins**2
        state = solve(model, alpha=alpha, temperature=temperature)
        close([state["m"], state["q"], state["r"]], [m, q, r])


def test_a_flat_direction_is_stable_but_has_no_value():
    model = Model(
        lambda x, m, a: 1 + (x - a) ** 2 + 0 * m,
        {"x": Order(*FREE, "min"), "m": Order(0, 1, "max")},
    )
    state = solve(model, a=0.3)
    assert state.ok
    close([state["x"], state["beta_f"]], [0.3, 1])
    assert jnp.isnan(state["m"])


def test_the_model_chooses_its_equilibrium():
    order = {"q": Order(0, 1, "max"), "m": Order(0, 1, "max")}
    lowest = solve(Model(spherical_glass, order), temperature=0.4)
    close([lowest["q"], lowest["beta_f"]], [0, -1.5625])
    highest = Model(spherical_glass, order, equilibrium=lambda beta_f: -beta_f)
    glass = solve(highest, temperature=0.4)
    assert glass["beta_f"] == pytest.approx(-1.454, abs=5e-4)
    close(jax.grad(spherical_glass, (0, 1))(glass["q"], glass["m"], 0.4), 0)
    for temperature in np.linspace(0.7, 1.2, 100):
        close(solve(highest, temperature=temperature)["beta_f"], -1 / 4 / temperature**2)


def test_a_glass_at_rest_on_m_equal_to_1_has_no_false_states():
    order = {"q": Order(0, 1, "max"), "m": Order(0, 1, "max", include="upper")}
    model = Model(spherical_glass, order, equilibrium=lambda beta_f: -beta_f)
    for temperature in (0.6, 0.7, 1.1):
        close(solve(model, temperature=temperature)["q"], 0)

    q = brentq(lambda q: q**2 / (3 * (1 - q)) + q + np.log(1 - q), 0.5, 0.9)
    curve = jaxrs.trace(model, temperature=(0.3, 0.9))
    close(curve.critical("spinodal"), [np.sqrt(3 / 8)])
    close(curve.critical("continuous"), [np.sqrt(1.5 * q * (1 - q))])
    assert curve.to_xarray()["q"].max() < 0.85


def test_boundary_states_compete_and_can_be_followed():
    model = Model(
        lambda x, beta, gap: beta * (x - 0.5) ** 2 - 1,
        {"x": Order(0, 1, "min")},
        temperature="1/beta",
        observables={"double": lambda x: 2 * x, "ratio": lambda x: (1 - x) / (1 - x)},
        boundary_states=[
            BoundaryState(
                lambda beta, gap: beta * gap, {"x": 1, "ratio": 7}, exists=lambda gap: gap < 1
            )
        ],
    )
    edge = solve(model, beta=2, gap=-3)
    assert dict(edge) == {"x": 1, "beta_f": -6, "energy": -3, "entropy": 0, "double": 2, "ratio": 7}
    assert jax.grad(lambda gap: solve(model, beta=2, gap=gap)["beta_f"])(-3.0) == 2
    assert [float(s["x"]) for s in jaxrs.states(model, beta=2, gap=0)] == pytest.approx([0.5, 1])
    assert len(jaxrs.states(model, beta=2, gap=2)) == 1
    assert solve(model, beta=2, gap=0, init=edge)["x"] == 1
    close(solve(model, beta=2, gap=2, init=edge)["x"], 0.5)


def test_a_complement_keeps_its_digits():
    model = Model(
        lambda one_minus_x, depth: one_minus_x * (jnp.log(one_minus_x) + depth - 1),
        {"x": Order(0, 1, "min")},
    )
    close(solve(model, depth=90)["one_minus_x"], np.exp(-90), atol=0)
    close(jax.grad(lambda d: solve(model, depth=d)["one_minus_x"])(90.0), -np.exp(-90), atol=0)


def test_a_state_with_an_infinite_score_or_no_value_is_ranked_once():
    model = Model(
        lambda x, a: (x - a) ** 2,
        {"x": Order(*FREE, "min")},
        boundary_states=[
            BoundaryState(5.0, {"x": 7.0}, exists=lambda a: a < 0),
            BoundaryState(3.0, {"x": np.nan}, exists=lambda a: a > 2),
        ],
        equilibrium=lambda beta_f, a: jnp.where(a == 1, jnp.inf, beta_f),
    )
    close(solve(model, a=1)["x"], 1)
    close([state["beta_f"] for state in jaxrs.states(model, a=3)], [0, 3])
    assert not solve(model, a=3, options=jaxrs.Options(state=2)).ok
