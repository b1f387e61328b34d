"""Each closed form against the quadrature or the minimisation that it replaces."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrs._numerics.gaussian import at_level
from jaxrs._numerics.scalar import derivative
from jaxrs.parts._closed_forms import Step, Wedge
from jaxrs.parts._penalties import L1
from jaxrs.parts._potential import Potential
from tests.examples import close, quickly_compiled

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("known", [Wedge(1.0, 1.0, 0.0), Wedge(0.0, 0.7, 0.7), Step(0.4)])
def test_smoothing(known):
    def values(x, variance, beta):
        with at_level(3):
            both = known, Potential(known.value, known.turns, None)
            smooth = [potential.smoothed(variance, beta).value for potential in both]
            return [jnp.stack([f(x), derivative(f)(x)]) for f in smooth]

    points = np.random.default_rng(0).uniform([-3, 0.05, 0.2], [3, 2, 20], (30, 3))
    close(*quickly_compiled(jax.vmap(values))(*points.T))


def test_a_laplace_prior_against_direct_integration():
    @quickly_compiled
    def error(signal):
        with at_level(2):
            return 2 * derivative(lambda x: L1().information({}, x))(signal)

    weights, seen = np.linspace(-16, 16, 6401), np.linspace(-24, 24, 961)[:, None]
    joint = np.exp(-np.sqrt(2) * abs(weights) - (seen - np.sqrt(1.3) * weights) ** 2 / 2)
    close(1 - error(1.3), ((joint @ weights) ** 2 / joint.sum(axis=1)).sum() / joint.sum(), 2e-5)
