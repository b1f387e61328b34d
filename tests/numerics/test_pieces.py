import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import lambertw
from scipy.stats import norm

from jaxrs._numerics import linear
from jaxrs._numerics.gaussian import gaussian_mean, line_integral
from jaxrs._numerics.kinks import NOWHERE, kink_count, moving_kinks
from jaxrs._numerics.scalar import derivative, root, valley
from tests.examples import close, quickly_compiled


def test_a_mean_between_two_steps_moves_with_them():
    def mass(ends):
        return gaussian_mean(lambda z: (z > ends[0]) & (z < ends[1]), center=ends, width=0)

    both = quickly_compiled(jax.value_and_grad(mass))
    for ends in np.sort(np.random.default_rng(0).normal(0, 2, (20, 2))):
        value, slopes = both(ends)
        close(value, np.diff(norm.cdf(ends))[0], 1e-10, 1e-14)
        close(slopes, norm.pdf(ends) * [-1, 1], 1e-9, 1e-13)


def test_an_integral_with_exponential_tails():
    close(line_integral(lambda x: jnp.exp(-abs(x - 0.7)), jnp.array([0.7])), 2, 1e-12)


def huber(y, delta):
    return lambda h: jnp.where((y - h) ** 2 < delta**2, (y - h) ** 2 / 2, delta * abs(y - h))


@pytest.mark.parametrize(
    ("function", "count"),
    [(jnp.tanh, 0), (jax.nn.relu, 1), (lambda x: jnp.clip(x, -1, 2), 2), (huber(5.0, 0.01), 3)],
)
def test_kinks_are_counted(function, count):
    assert kink_count(function) == count


def test_kinks_move_with_the_parameters():
    def places(y, delta):
        return moving_kinks(huber(y, delta), 4)

    both = quickly_compiled(lambda *at: (places(*at), jax.jacfwd(places, (0, 1))(*at)))
    random = np.random.default_rng(0)
    for y, delta in zip(random.normal(0, 30, 20), 10 ** random.uniform(-4, 2, 20), strict=True):
        found, slopes = both(y, delta)
        close(found, [y - delta, y, y + delta, NOWHERE], 1e-14, 1e-14)
        close(slopes, [[1, 1, 1, 0], [-1, 0, 1, 0]], 1e-7)


def test_a_root_and_its_derivatives():
    def lambert(y):
        return root(lambda w: w - y * jnp.exp(-w), 0 * y, y, 0 * y)

    y = np.geomspace(1e-3, 1e90, 30)
    orders = lambert, derivative(lambert), derivative(derivative(lambert))
    w, first, second = quickly_compiled(jax.vmap(lambda y: [f(y) for f in orders]))(y)
    close(w, lambertw(y).real, 1e-14)
    close(first * y, w / (1 + w), 1e-12)
    close(second * y**2, -(w**2) * (2 + w) / (1 + w) ** 3, 1e-11)


def test_a_step_through_zero_is_no_root():
    ends = jnp.array([-1.0, 2.0, 1.0])
    assert jnp.isnan(root(lambda x: x + jnp.where(x < 0.1, -1, 1), *ends))


@pytest.mark.parametrize(("center", "width"), [(0.3, 1), (-900, 1), (2.5, 1e-4)])
def test_a_valley_is_found_at_any_distance_and_width(center, width):
    place, least, scale = valley(lambda x: ((x - center) / width) ** 2 / 2, jnp.asarray(4.0))
    assert least < 1
    assert abs(place - center) < 1.5 * width
    assert width / 10 < scale < 2 * width


def test_relaxing_is_newtons_step_or_else_leads_away():
    random = np.random.default_rng(0)
    for eigenvalues in ([2, 0.3, 1], [2, -0.3, 1], [-5, -0.3, 1]):
        basis, force = random.normal(size=(3, 3)), random.normal(size=3)
        step = linear.relax(basis @ np.diag(eigenvalues) @ np.linalg.inv(basis), force)
        gains = np.linalg.solve(basis, step) / np.linalg.solve(basis, force)
        assert (gains > 0).all()
        if min(eigenvalues) > 0:
            close(gains, np.reciprocal(eigenvalues, dtype=float))
