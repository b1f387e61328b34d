"""Roots, proximal points and potentials, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import lambertw
from scipy.stats import norm

import jaxrs
from jaxrs._numerics.gaussian import at_level
from jaxrs.parts import Potential, envelope, prox, root
from tests.examples import close, quickly_compiled

X = np.linspace(-3.1, 3.2, 37)


def test_a_root_and_its_derivatives():
    def lambert(y):
        return root(lambda w: y - w * jnp.exp(w), 0, jnp.inf)

    slopes = quickly_compiled(jax.vmap(lambda y: [lambert(y), jax.grad(jax.grad(lambert))(y)]))
    y = np.array([1e-12, 0.3, 5, 1e40])
    w = lambertw(y).real
    close(slopes(y), [w, -(w**2) * (w + 2) / (y**2 * (1 + w) ** 3)], 1e-12, 0)


@pytest.mark.parametrize(
    ("f", "ends", "expected"),
    [
        (lambda x: x**2 - 1e-20, (0, 1), 1e-10),
        (lambda x: -jnp.log(x) - 3, (0, 1), np.exp(-3)),
        (lambda x: jnp.tanh(x - 1e5), (-np.inf, np.inf), 1e5),
        (lambda x: jnp.cos(x) + x - 1, (-1, 0.9), 0),
        (lambda x: x**2 + 1, (0, 1), np.nan),
        (lambda x: x - 2, (0, 1), np.nan),
        (lambda x: 1 / (x - 0.3), (0, 1), np.nan),
    ],
)
def test_roots_of_any_size_or_none(f, ends, expected):
    np.testing.assert_allclose(root(f, *ends), expected, 1e-10, 1e-16 * (expected == 0))


def test_the_prox_of_a_moving_kink_is_soft_thresholding():
    def point(centre, x):
        return prox(lambda h: 0.7 * jnp.abs(h - centre), x, 1.5)

    values, slopes = quickly_compiled(jax.vmap(jax.value_and_grad(point), (None, 0)))(0.2, X)
    close(values, 0.2 + np.sign(X - 0.2) * np.maximum(abs(X - 0.2) - 1.05, 0))
    close(slopes, abs(X - 0.2) < 1.05)


def test_the_envelope_of_the_absolute_value_is_hubers_function():
    close(envelope(jnp.abs, X, 0.8), np.where(abs(X) < 0.8, X**2 / 1.6, abs(X) - 0.4))


def test_the_prox_of_the_exponential():
    close(prox(jnp.exp, X, 2.0), X - lambertw(2 * np.exp(X)).real)


@pytest.mark.parametrize(
    ("f", "response"),
    [(lambda h: 1.0 * (h < 0), 1), (lambda h: -(h**2), 0.1), (lambda h: -abs(h), 1), (jnp.exp, -1)],
    ids=["step", "concave", "concave kink", "negative response"],
)
def test_what_has_no_prox_gives_nan(f, response):
    assert np.isnan(prox(f, 0.3, response))


def test_bad_shapes():
    with pytest.raises(ValueError, match="one number to one number"):
        prox(lambda h: jnp.stack([h, h]), 0.0, 1.0)
    with pytest.raises(ValueError, match=r"map it with jax\.vmap"):
        root(lambda x: x - jnp.ones(2), 0, 2)
    with pytest.raises(TypeError, match="a function of one number"):
        Potential(3.0)


def test_a_potential_finds_its_own_step():
    def smoothed(margin):
        with at_level(4):
            step = Potential(lambda h: jnp.where(h < margin, 1.0, 0.0))
            return step.smoothed(0.5, 2.0).value(0.1)

    x = (0.4 - 0.1) / 0.5**0.5
    weight = np.exp(-2) + (1 - np.exp(-2)) * norm.sf(x)
    slope = (1 - np.exp(-2)) * norm.pdf(x) / 0.5**0.5 / weight
    close(quickly_compiled(jax.value_and_grad(smoothed))(0.4), [-np.log(weight), slope])


def test_a_smooth_potential_needs_no_hint():
    site = Potential(lambda h: -jaxrs.log2cosh(h - 30))
    assert site.turns is None

    def means(gap):
        with at_level(4):  # With m = 1 a cluster is an annealed average.
            return site.clustered(gap, 1.0).value(30.3), site.squared_curvature().mean(30, 1e3)

    clustered, squares = quickly_compiled(means)(0.6)
    close(clustered, -0.3 - np.log(2 * np.cosh(0.3)))
    close(squares, 4 / 3 * norm.pdf(0) / 1e3, 1e-6)


def test_an_integral_follows_the_kinks_of_an_envelope():
    """Those of the loss of support vector regression, which is 0 within a tube."""

    def numerical(spread, chi, tube=0.3):
        def loss(r):
            return jnp.maximum(abs(r) - tube, 0)

        return jaxrs.gaussian_mean(lambda z: envelope(loss, spread * z, chi))

    def closed(spread, chi, tube=0.3):
        def squared_excess(cut):
            t = cut / spread
            return spread**2 * ((1 + t * t) * jaxrs.H(t) - t * jax.scipy.stats.norm.pdf(t))

        return (squared_excess(tube) - squared_excess(tube + chi)) / chi

    found, truth = (jax.jit(jax.jacfwd(f, (0, 1)))(0.8, 0.7) for f in (numerical, closed))
    np.testing.assert_allclose(found, truth, rtol=1e-11)


@pytest.mark.parametrize("steepness", [None, 5.0])
def test_the_mean_of_a_smooth_envelope_is_that_of_its_values(steepness):
    """One is taken over the proximal point, and the other finds a root at each node."""

    def mean(numbers, by_substitution):
        center, spread, response = numbers
        site = Potential(lambda x: jnp.logaddexp(0, -x), 0.0, 2.0).envelope(response)
        weight = steepness and (lambda z: jaxrs.H(-steepness * z), steepness)
        with at_level(4 if by_substitution else 6):
            return (type(site) if by_substitution else Potential).mean(site, center, spread, weight)

    def with_slopes(numbers):
        return [jnp.append(mean(numbers, x), jax.jacfwd(mean)(numbers, x)) for x in (True, False)]

    both = jax.jit(with_slopes)
    for numbers in [
        (0.5, 1, 1),
        (1, -2, 1e-4),
        (1, 1e-3, 1),
        (0, 0, 1),
        (5, 10, 80),
        (1, 1e3, 1e6),
    ]:
        close(*both(np.array(numbers, float)), rtol=1e-9, atol=1e-12)


def test_the_mean_of_an_envelope_is_nan_where_the_function_is_not_convex():
    def mean(bump):
        with at_level(2):
            return Potential(lambda x: x * x + bump * jnp.cos(x), width=1).envelope(0.1).mean(0, 1)

    assert np.isnan(jax.jit(jax.vmap(mean))(np.array([1.0, 3.0]))).tolist() == [False, True]


def test_a_careless_width_gives_the_right_mean_of_an_envelope_or_none():
    @jax.jit
    def mean(unit, width):
        site = Potential(lambda h: jnp.sqrt(1 + (h / unit) ** 2), width=width)
        with at_level(4):
            return site.envelope(2 * unit**2).mean(0.3 * unit, 0.5 * unit)

    close([mean(1.0, 1e3), mean(1.0, np.inf), mean(1e-3, 1e-3)], mean(1.0, 1.0))
    assert np.isnan(mean(1e-3, 1.0))
