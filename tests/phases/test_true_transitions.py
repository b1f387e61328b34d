"""Critical points are neither false nor missed, and a diagram says what inference can reach."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments import typed
from jaxrs import Model, Order, Parameter, gaussian_mean, phase_diagram, solve, trace
from tests.examples import close

ANGLES = np.arange(64) * 2 * np.pi / 64


def xy(x, y, T):
    energies = x * np.cos(ANGLES) + y * np.sin(ANGLES)
    return (x**2 + y**2) / (2 * T) - jnp.log(jnp.mean(jnp.exp(energies / T)))


def heisenberg(m, T):
    """sinh(r)/r, as its series in r²."""
    terms = ((m @ m / T**2) ** k / float(math.factorial(2 * k + 1)) for k in range(20))
    return m @ m / (2 * T) - jnp.log(sum(terms))


XY = Model(
    xy, dict.fromkeys("xy", Order(-1.5, 1.5, "min")), observables={"size": lambda x, y: x**2 + y**2}
)
WINDOW = Model(
    lambda x, p, half: x**4 / 4 + ((p - 1.03) ** 2 - half**2) * x**2 / 2, {"x": Order(-2, 2, "min")}
)


def kinds(curve):
    names = ("spinodal", "first_order", "continuous", "capacity")
    return {name: curve.critical(name) for name in names if curve.critical(name).size}


@pytest.mark.parametrize("half", [0.03, 1e-3, 1e-4])
def test_two_pitchforks_within_one_step(half):
    found = kinds(trace(WINDOW, p=(0, 2.5), half=half))
    assert found.keys() == {"continuous"}
    close(found["continuous"], [1.03 - half, 1.03 + half])


def test_two_departures_from_a_bound_within_one_step():
    model = Model(
        lambda x, p: x**3 / 3 + ((p - 1.03) ** 2 - 0.03**2) * x**2 / 2, {"x": Order(0, 2, "min")}
    )
    close(trace(model, p=(0, 2.5)).critical("continuous"), [1, 1.06], rtol=1e-6)


def test_an_overflow_is_lost_and_is_no_spinodal():
    def beta_f(m, noise):
        A = m / noise

        def log_z(B):
            return jnp.log(0.99 + 0.01 * jnp.exp(-A / 2) * jnp.cosh(B))

        return m**2 / (4 * noise) - gaussian_mean(
            lambda z: 0.99 * log_z(jnp.sqrt(A) * z) + 0.01 * log_z(A + jnp.sqrt(A) * z)
        )

    with pytest.warns(RuntimeWarning, match="not finite"):
        curve = trace(Model(beta_f, {"m": Order(0, 0.01, "min")}), noise=(1e-5, 2e-3))
    assert curve.critical("spinodal").min() > 9e-5


def test_an_invariant_of_a_continuous_symmetry_has_its_derivative():
    """The truth is from m = I₁(m/T)/I₀(m/T)."""
    close(jax.grad(lambda T: solve(XY, T=T)["size"])(0.3), -2.0610703, rtol=1e-7)
    assert np.isnan(jax.grad(lambda T: solve(XY, T=T)["x"])(0.3))


def test_a_calm_step_stays_on_a_ring_of_states():
    fates = solve(XY, T=0.3).evidence.starts["fate"]
    assert (fates == "NOT_CONVERGED").mean() < 0.15


def test_a_continuous_symmetry_has_one_transition():
    sphere = Model(heisenberg, {"m": Order(None, None, "min", shape=3)})
    for model, critical in ((XY, 1 / 2), (sphere, 1 / 3)):
        curve = trace(model, T=(0.2, 1))
        assert kinds(curve).keys() == {"continuous"}
        close(curve.critical("continuous"), [critical])
        assert not curve.lost


def spike_in_noise(m, density, noise):
    return typed.spike.free_energy(m, density, noise / density**2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("free_energy", "axis", "ends", "power"),
    [
        (typed.spike.free_energy, "scaled_noise", (0.5, 3), 0),
        (spike_in_noise, "noise", (2e-4, 0.25), 2),
    ],
)
def test_easy_hard_and_impossible(free_energy, axis, ends, power):
    """m = 0 turns stable where the noise is the square of the density."""
    domains = {"density": Parameter(0, 1), axis: Parameter(0)}
    model = Model(free_energy, typed.spike.order, parameters=domains, uninformed={"m": 0})
    diagram = phase_diagram(model, density=(0.02, 0.4), **{axis: ends})
    assert not diagram.lost
    assert not diagram.lines("capacity")
    assert len(diagram.lines("spinodal")) == len(diagram.lines("first_order")) == 1
    lines = diagram.lines("continuous")
    density, noise = (np.concatenate([line[x] for line in lines]) for x in ("density", axis))
    close(noise, density**power, rtol=1e-5)
    close([density.min(), density.max()], [0.02, 0.4])

    data = diagram.to_xarray()
    for scaled, name in ((0.7, "easy"), (1.3, "hard"), (1.57, "impossible"), (2.5, "impossible")):
        place = {"density_grid": 0.1, f"{axis}_grid": scaled * 0.1**power}
        assert data["difficulty_name"][data["difficulty"].sel(place, method="nearest")] == name
    labels = {text.get_text() for text in diagram.plot().get_legend().get_texts()}
    assert {"easy", "hard", "impossible"} <= labels


def test_a_figure_shows_that_a_line_was_lost():
    def beta_f(x, a, b):
        return x**4 / 4 + a * x**2 / 2 + x * jnp.where(b > 0.5, jnp.nan, 0)

    with pytest.warns(RuntimeWarning):
        diagram = phase_diagram(Model(beta_f, {"x": Order(-2, 2, "min")}), a=(-1, 1), b=(0, 1))
    close(diagram.to_xarray()["lost_b"], 0.5, atol=1e-4)
    ax = diagram.plot()
    assert "incomplete" in ax.texts[0].get_text()
    assert "lost here" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_an_uninformed_start_names_order_parameters():
    with pytest.raises(ValueError, match="uninformed gives a value for 'n'"):
        Model(spike_in_noise, typed.spike.order, uninformed={"n": 0})
