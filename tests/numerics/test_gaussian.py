import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from jaxrs import H, gaussian_mean
from tests.examples import close, quickly_compiled


@jax.jit
def smoothed_step(slope, offset):
    return gaussian_mean(lambda z: H(slope * z + offset))


@jax.jit
def told_step(slope, offset):
    return gaussian_mean(lambda z: H(slope * z + offset), center=-offset / slope, width=1 / slope)


def step_mean(slope, offset):
    return H(offset / jnp.sqrt(1 + slope**2))


def test_moments_as_an_array_and_as_a_tuple():
    powers, growth = gaussian_mean(lambda z: (z ** jnp.arange(7), jnp.exp(10 * z)))
    close(powers, [1, 0, 1, 0, 3, 0, 15])
    close(growth, np.exp(50))


@given(st.floats(0.01, 300), st.floats(-3, 3))
def test_refines_a_feature_that_it_was_not_told_of(slope, place):
    close(smoothed_step(slope, place * slope), step_mean(slope, place * slope))


@given(st.floats(-2, 10), st.floats(-4, 4))
def test_resolves_a_feature_however_narrow(exponent, place):
    slope = 10**exponent
    close(told_step(slope, place * slope), step_mean(slope, place * slope))


@pytest.mark.parametrize("mean", [smoothed_step, told_step])
def test_derivatives_are_refined_too(mean):
    close(jax.hessian(mean, (0, 1))(40.0, 17.0), jax.hessian(step_mean, (0, 1))(40.0, 17.0))


def test_a_true_step_has_its_derivative():
    def beyond(x):
        return gaussian_mean(lambda z: z > x, center=x, width=0)

    close(beyond(0.7), norm.sf(0.7))
    close(jax.grad(beyond)(0.7), -norm.pdf(0.7))


def test_nested_and_vectorised():
    @jnp.vectorize
    def outer(a):
        return gaussian_mean(lambda x: gaussian_mean(lambda y: H(a * (x + y) + 1)))

    a = jnp.array([[0.5], [6.0]])
    close(outer(a), step_mean(a * 2**0.5, 1.0))


def test_gradient_in_a_vector_that_the_integrand_closes_over():
    def mean(rates):
        return gaussian_mean(lambda z: jnp.cos(rates * z)).sum()

    rates = jnp.array([0.5, 1.0, 2.0])
    close(jax.grad(mean)(rates), -rates * jnp.exp(-(rates**2) / 2))


def test_a_hidden_step_is_nan_with_a_warning():
    with pytest.warns(RuntimeWarning, match="center= and width="):
        assert jnp.isnan(gaussian_mean(lambda z: jnp.sin(z) > 0.01))
    assert jnp.isnan(
        jax.jit(jax.grad(lambda x: gaussian_mean(lambda z: x * (jnp.sin(z) > x))))(0.3)
    )


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"center": 1}, "width"),
        ({"width": -1}, "positive"),
        ({"width": [1, 2]}, "scalar"),
        ({"center": np.eye(2), "width": 0}, "vmap"),
        ({"center": [0, 1], "width": [1, -1]}, "positive"),
    ],
)
def test_bad_features(feature, message):
    with pytest.raises(ValueError, match=message):
        gaussian_mean(jnp.cos, **feature)


@pytest.mark.slow
def test_several_kinks_move_with_their_places():
    def clipped(low, high):
        return gaussian_mean(lambda z: jnp.clip(z, low, high), center=[high, low], width=0)

    both = quickly_compiled(lambda *ends: (clipped(*ends), jax.hessian(clipped, (0, 1))(*ends)))
    for low, high in [*np.sort(np.random.default_rng(0).normal(0, 2, (10, 2))), (-1, 60.0)]:
        value, bends = both(float(low), float(high))
        close(value, low * norm.cdf(low) + high * norm.sf(high) + norm.pdf(low) - norm.pdf(high))
        close(bends, np.diag([norm.pdf(low), -norm.pdf(high)]))


def test_several_peaks_of_any_widths():
    @quickly_compiled
    def mass(centers, widths):
        def peaks(z):
            return jnp.sum(jnp.exp(-(((z - centers) / widths) ** 2) / 2) / widths)

        return gaussian_mean(peaks, center=centers, width=widths)

    random = np.random.default_rng(0)
    for _ in range(10):
        centers, widths = random.normal(0, 2, 3), 10 ** random.uniform(-6, 1, 3)
        truth = np.sqrt(2 * np.pi) * norm.pdf(centers, scale=np.hypot(1, widths)).sum()
        close(mass(centers, widths), truth)


def test_mapped_over_a_numpy_array_under_jit():
    def means(scale):
        return jax.vmap(lambda x: gaussian_mean(lambda z: (scale * z - x) ** 2))(np.arange(3.0))

    close(jax.jit(means)(2.0), [4, 5, 8])
