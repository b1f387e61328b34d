"""Integrals over several variables, functions of matrices, bivariate tails and proximal points."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.special import ndtr

from jaxrs import gaussian_mean, log2cosh
from jaxrs.parts import bivariate_H, envelope, log_bivariate_H, logdet, prox, sqrtm
from tests.examples import DZ, Z, close

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(1,), (2,), 3, (2, 2), pytest.param(6, marks=pytest.mark.slow)])
def test_a_mean_over_an_array_and_its_gradient(shape):
    a = np.random.default_rng(1).normal(size=shape)
    a *= 0.4 / np.linalg.norm(a)

    def mean(a):
        return gaussian_mean(lambda z: log2cosh(jnp.sum(a * z) + 0.3), shape=shape)

    value, gradient = jax.jit(jax.value_and_grad(mean))(a)
    close(value, DZ @ np.log(2 * np.cosh(0.4 * Z + 0.3)))
    close(gradient, a * (DZ @ np.cosh(0.4 * Z + 0.3) ** -2))


def test_a_step_in_two_variables_has_its_derivative():
    def chance(t):
        return gaussian_mean(lambda z: jnp.where(z[0] + 2 * z[1] > t, 1.0, 0.0), shape=(2,))

    value, slope = jax.jit(jax.value_and_grad(chance))(0.7)
    close(value, ndtr(-0.7 / 5**0.5))
    close(slope, -np.exp(-0.049) / np.sqrt(10 * np.pi))


def test_a_step_near_the_centre_of_three_variables_is_not_taken_for_one_half():
    with pytest.warns(RuntimeWarning, match="tolerance"):
        assert np.isnan(gaussian_mean(lambda z: jnp.where(z[0] > 1e-6, 1.0, 0.0), shape=3))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"shape": (7,)}, "7 variables, and the limit is 6"),
        ({"shape": (0,)}, "positive integers"),
        ({"shape": 2.5}, "positive integers"),
        ({"shape": 2, "width": 1}, "for a scalar z"),
    ],
)
def test_bad_shapes(given, message):
    with pytest.raises(ValueError, match=message):
        gaussian_mean(jnp.sum, **given)


@pytest.mark.parametrize("size", [2, 3])
def test_the_square_root_at_repeated_eigenvalues(size):
    matrix, way = 0.5 * np.eye(size) + 0.2 * (size > 2), RANDOM.normal(size=(size, size))
    way += way.T

    def slope(f):
        return lambda t: jax.jvp(f, (t,), (1.0,))[1]

    def along(t):
        return sqrtm(matrix + t * way)

    root, first, second = jax.jit(lambda t: (along(t), slope(along)(t), slope(slope(along))(t)))(
        0.0
    )
    close(root, scipy.linalg.sqrtm(matrix))
    close(root @ first + first @ root, way)
    close(root @ second + second @ root, -2 * first @ first)
    close(jax.jit(jax.grad(lambda a: jnp.trace(sqrtm(a))))(matrix), np.linalg.inv(root) / 2)
    assert np.isnan(sqrtm(matrix - np.diag(np.arange(size)))).all()


@pytest.mark.parametrize("size", [2, 3])
def test_a_mean_has_its_derivative_at_a_singular_covariance(size):
    """The mean of cos(a·ω) is exp(−a·q·a/2). Its nodes here are a symmetric product rule."""
    a, q = np.linspace(0.3, -0.8, size), np.full((size, size), 0.3)
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    z = np.stack(np.meshgrid(*[nodes] * size), -1).reshape(-1, size)
    weights = np.prod(np.meshgrid(*[weights / weights.sum()] * size), axis=0).ravel()
    slopes = jax.jit(jax.grad(lambda q: weights @ jnp.cos(z @ sqrtm(q) @ a)))(q)
    close(slopes, -np.outer(a, a) / 2 * np.exp(-a @ q @ a / 2), atol=1e-7)


@pytest.mark.parametrize("size", [1, 4, 8])
def test_the_log_determinant(size):
    matrix = np.eye(size) + 0.3
    value, slopes = jax.jit(jax.value_and_grad(logdet))(matrix)
    close(value, np.log(1 + 0.3 * size))
    close(slopes, np.linalg.inv(matrix))
    assert np.isnan(jax.jit(logdet)(-matrix))


def exact_log_tail(h, k, rho):
    with mpmath.workdps(25):
        h, k, rho = map(mpmath.mpf, (h, k, rho))
        spread = mpmath.sqrt(1 - rho**2)

        def integrand(x):
            return mpmath.npdf(x) * mpmath.ncdf((rho * x - k) / spread)

        cuts = [h + x for x in 4.0 ** np.arange(-7, 3)] + [k * rho + x for x in (-3, 0, 3)]
        cuts += [k / rho + x * spread for x in (-4, 0, 4)]
        cuts = sorted(x for x in cuts if h < x < 60)
        top = max(map(integrand, [h, *cuts]))
        total = mpmath.quad(lambda x: integrand(x) / top, [h, *cuts, 70], method="gauss-legendre")
        return float(mpmath.log(total * top))


@pytest.mark.slow
def test_bivariate_tails_against_mpmath():
    random = np.random.default_rng(2)
    h, k = random.normal(size=(2, 30)) * np.repeat([1, 3, 9], 10)
    rho = np.tanh(2 * random.normal(size=30))
    exact = np.array([*map(exact_log_tail, h, k, rho)])
    close(jax.jit(log_bivariate_H)(h, k, rho), exact, rtol=1e-11, atol=1e-12)
    close(jax.jit(jax.vmap(bivariate_H))(h, k, rho), np.exp(exact), rtol=0, atol=1e-14)


def test_bivariate_limits_and_derivatives():
    limits = jax.jit(bivariate_H)(
        0.3, np.array([-0.5, -0.5, -np.inf, 0]), np.array([1, -1, 0.4, 2])
    )
    close(limits[:3], [ndtr(-0.3), ndtr(0.5) - ndtr(0.3), ndtr(-0.3)], atol=1e-14)
    assert np.isnan(limits[3])
    point, steps = np.array([0.4, 1.1, -0.6]), 1e-5 * np.eye(3)
    for f in (bivariate_H, log_bivariate_H):
        both = jax.jit(jax.value_and_grad(lambda x, f=f: f(*x)))
        slopes = [(both(point + step)[0] - both(point - step)[0]) / 2e-5 for step in steps]
        close(both(point)[1], slopes, rtol=1e-7)


def test_a_proximal_point_in_three_dimensions():
    x, response = np.array([4.0, -30.0, 2.0]), 20 * (np.eye(3) + 0.4)

    def loss(h, weight=1.0):
        return weight * (jax.nn.logsumexp(h) - h[1])

    @jax.jit
    def found(x):
        value, slopes = jax.value_and_grad(envelope, 1)(loss, x, response, vector=True)
        return prox(loss, x, response, vector=True), value, slopes

    p, value, slopes = found(x)
    pull = np.linalg.solve(response, x - p)
    close(scipy.special.softmax(p) - [0, 1, 0], pull)
    close(value, loss(p) + pull @ response @ pull / 2)
    close(slopes, pull)
    step = np.array([1e-4, 0, 0])
    curvature = jax.jit(jax.hessian(lambda x: envelope(loss, x, response, vector=True)))(x)
    close(curvature[0], (found(x + step)[2] - found(x - step)[2]) / 2e-4, 1e-6)


def test_a_proximal_point_that_cannot_be_found_is_nan():
    x = np.array([0.1, 0.2])
    assert np.isnan(prox(lambda h: jnp.abs(h).sum(), x, 1.0, vector=True)).all()
    assert np.isnan(prox(lambda h: -h @ h, x, 1.0, vector=True)).all()
    with pytest.raises(ValueError, match="a number or a square matrix"):
        prox(jnp.sum, x, np.ones(2), vector=True)
