import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxrs
from jaxrs._numerics import special

CENTRE = np.linspace(-9, 9, 37) + 0.0123
POINTS = [*CENTRE, 0.0, 1e-9, -1e-9, -20.0, -37.0, 20.0, 26.6 * 2**0.5, 100.0, 1e4, 1e5, 1e9]


def derivatives(function, points):
    functions = [function]
    for _ in range(3):
        functions.append(jax.grad(functions[-1]))
    return np.array(jax.jit(jax.vmap(lambda x: [f(x) for f in functions]))(jnp.array(points)))


def exact(function, points):
    def at(x):
        with mp.workdps(40 + int(x * x / 4 if -40 < x < 0 else min(abs(x), 300))):
            exact = [float(d) for d in mp.diffs(function, mp.mpf(x), 3)]
        return [0 if x == 0 and abs(d) < 1e-40 else d for d in exact]

    return np.array([at(x) for x in points]).T


def tail(x):
    return mp.erfc(x / mp.sqrt(2)) / 2


@pytest.mark.parametrize(
    ("ours", "truth", "points"),
    [
        (jaxrs.log_H, lambda x: mp.log(tail(x)), POINTS),
        (jaxrs.H, tail, [*CENTRE, 0.0, -30.0, 30.0]),
        (jaxrs.log2cosh, lambda x: mp.log(2 * mp.cosh(x)), [*CENTRE, 0.0, 1e-9, 20, -40, 300]),
        (special.softplus, lambda x: mp.log1p(mp.exp(x)), [*CENTRE, 0.0, 40, -40, 300, -300]),
    ],
)
def test_relative_accuracy_through_the_third_derivative(ours, truth, points):
    np.testing.assert_allclose(derivatives(ours, points), exact(truth, points), 2e-12, 1e-300)


@pytest.mark.parametrize("depth", [1e-3, 2.0, 40.0, 900.0])
def test_floored_tail(depth):
    def truth(x):
        return mp.log(mp.exp(-depth) - mp.expm1(-depth) * tail(x))

    points = [*CENTRE, 0.0, -30.0, 42.0, 43.0, 200.0]
    ours = derivatives(lambda x: special.log_floored_H(x, jnp.asarray(depth)), points)
    np.testing.assert_allclose(ours, exact(truth, points), rtol=1e-10, atol=1e-15)


def test_floored_tail_in_its_depth():
    def truth(depth):
        return mp.log(mp.exp(-depth) - mp.expm1(-depth) * tail(mp.mpf("1.5")))

    points = [0.01, 1.0, 5.0, 50.0]
    ours = derivatives(lambda depth: special.log_floored_H(jnp.asarray(1.5), depth), points)
    np.testing.assert_allclose(ours, exact(truth, points), rtol=1e-9)


def test_limits_and_nan():
    ends = jnp.array([-jnp.inf, jnp.inf, jnp.nan])
    np.testing.assert_array_equal(jaxrs.log_H(ends), [0, -np.inf, np.nan])
    np.testing.assert_array_equal(jaxrs.H(ends), [1, 0, np.nan])
    np.testing.assert_array_equal(jaxrs.log2cosh(ends), [np.inf, np.inf, np.nan])
    assert jnp.isnan(special.log_floored_H(ends[2], jnp.asarray(1.0)))


@given(st.floats(-30, 30))
def test_the_two_tails_sum_to_one(x):
    assert float(jaxrs.H(x) + jnp.exp(jaxrs.log_H(-x))) == pytest.approx(1, abs=1e-15)


def test_integers_and_float32_are_computed_in_float64():
    assert jaxrs.log_H(np.float32(2)) == jaxrs.log_H(2) == jaxrs.log_H(2.0)
