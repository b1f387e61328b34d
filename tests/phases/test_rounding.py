import itertools

import jax.numpy as jnp
import pytest
from jax.scipy.special import logsumexp

import jaxrs
from tests.examples import close


@pytest.mark.slow
def test_a_transition_at_a_bound_survives_a_formula_that_loses_digits_there():
    def spiked(m, snr, share):  # Rank-one estimation of signs, which becomes possible at snr = 1.
        def site(z):
            field = snr * m + jnp.sqrt(snr * m) * z
            return logsumexp(jnp.array([field, -field]), b=share)

        return snr * m**2 / 4 + snr * m / 2 - jaxrs.gaussian_mean(site)

    model = jaxrs.Model(spiked, {"m": jaxrs.Order(0, 1, "min")})
    spans = [(0.5, 2), (0.2, 3), (0.9, 1.3), (0.3, 1.7), (0.6, 1.1), (0.1, 5), (0.95, 1.02)]
    for span, share in itertools.product(spans, [1, 0.5, 7]):
        curve = jaxrs.trace(model, snr=span, share=share)
        (found,) = curve.critical("continuous")
        close(found, 1, rtol=1e-7)
        assert not [*curve.lost, *curve.critical("capacity"), *curve.critical("spinodal")]


def test_a_state_that_only_creeps_off_its_bound_has_no_transition():
    def magnet(m, temperature):
        return m**2 / (2 * temperature) - jaxrs.log2cosh(m / temperature)

    model = jaxrs.Model(magnet, {"m": jaxrs.Order(-1, 1, "min")})
    assert not jaxrs.trace(model, temperature=(0.01, 0.12)).critical("continuous").size
