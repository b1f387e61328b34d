import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

from jaxrs.models._linear.teachers import piecewise_mean
from jaxrs.parts import kinks
from tests.examples import close, quickly_compiled


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (jax.nn.gelu, []),
        (jnp.sin, []),
        (lambda x: jnp.clip(x, -1, 600), [-1, 600]),
        (lambda x: x + (abs(x - 1) < 1e-3), [0.999, 1.001]),
        (lambda x: jnp.sign(x) * (abs(x) > 2e-5), [-2e-5, 2e-5]),
    ],
)
def test_breaks_are_found(function, expected):
    close(np.sort(kinks(function)), expected, rtol=1e-10)


@pytest.mark.slow
def test_a_staircase_is_right_until_it_has_too_many_steps():
    breaks = kinks(jnp.round)
    mean = quickly_compiled(lambda s: piecewise_mean(lambda z: jnp.round(s * z) ** 2, breaks, s))
    levels = np.arange(1, 30)
    close(mean(1.5), 2 * np.sum((2 * levels - 1) * norm.sf((levels - 0.5) / 1.5)))
    assert np.isnan(mean(5.0))
