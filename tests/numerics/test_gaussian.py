import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from jaxrs import H, gaussian_mean
from tests.examples import close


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


def test_an_unresolved_step_is_nan_with_a_warning():
    with pytest.warns(RuntimeWarning, match="center= and width="):
        assert jnp.isnan(gaussian_mean(lambda z: z > 0.01))
    assert jnp.isnan(jax.jit(jax.grad(lambda x: gaussian_mean(lambda z: x * (z > x))))(0.3))


@pytest.mark.parametrize(
    ("feature", "message"),
    [({"center": 1}, "width"), ({"width": -1}, "positive"), ({"width": [1, 2]}, "scalar")],
)
def test_bad_features(feature, message):
    with pytest.raises(ValueError, match=message):
        gaussian_mean(jnp.cos, **feature)


def test_mapped_over_a_numpy_array_under_jit():
    def means(scale):
        return jax.vmap(lambda x: gaussian_mean(lambda z: (scale * z - x) ** 2))(np.arange(3.0))

    close(jax.jit(means)(2.0), [4, 5, 8])
