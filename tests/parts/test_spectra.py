"""Spectra, against their moments and against sampled matrices."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import exp1

from jaxrs import Model, Order, solve
from jaxrs.parts import Spectrum
from tests.examples import close

POINTS = np.array([-1e6, -0.7, -1e-9, 30]), np.array([1 + 0.3j, 2 - 1j])


def test_marchenko_pastur():
    @jax.jit
    def found(ratio):
        law = Spectrum.marchenko_pastur(ratio)
        means = law.mean(lambda x: (x ** jnp.arange(4), *(1 / (x - z) for z in POINTS)))
        return means, [law.stieltjes(z) for z in POINTS], law.stieltjes(1 + ratio)

    for c in (1e-3, 0.4, 1.0, 3.0):
        (moments, *integrated), closed, in_the_band = found(c)
        close(moments, [1, 1, 1 + c, 1 + 3 * c + c**2])
        for numbers, exact in zip(integrated, closed, strict=True):
            close(numbers, exact, atol=0)
        assert np.isnan(in_the_band)
    x = np.random.default_rng(0).normal(size=(200, 600))
    close(
        Spectrum.from_eigenvalues(np.linalg.eigvalsh(x.T @ x / 200)).stieltjes(-0.7),
        closed[0][1],
        2e-3,
    )


def test_the_semicircle_and_its_density_typed_by_hand():
    @jax.jit
    def found(radius):
        law = Spectrum.semicircle(radius)
        typed = Spectrum.from_density(
            lambda x: jnp.sqrt((radius - x) * (radius + x)), -radius, radius
        )
        z = jnp.array([-3.5, 3.001, 1 + 0.5j, 0.2])
        return law.mean(lambda x: x**4), law.stieltjes(z), typed.stieltjes(z)

    fourth, closed, typed = found(3.0)
    close(fourth, 2 * 1.5**4)
    close(typed[:3], closed[:3])
    assert np.isnan(typed[3])


def test_a_density_with_no_upper_end():
    law = Spectrum.from_density(lambda x: jnp.exp(-x), 0, np.inf)
    close(jax.jit(law.stieltjes)(-0.5), np.exp(0.5) * exp1(0.5))


@pytest.mark.slow
def test_a_spectrum_inside_a_free_energy_has_its_derivatives():
    def beta_f(m, ratio):
        return m**2 / 2 - m * Spectrum.marchenko_pastur(ratio).mean(jnp.log)

    model = Model(beta_f, {"m": Order(None, None, "min")})
    value, slope = jax.value_and_grad(lambda ratio: solve(model, ratio=ratio)["m"])(0.9)
    close(value, (1 - 1 / 0.9) * np.log(0.1) - 1)
    close(slope, np.log(0.1) / 0.81 + 1 / 0.9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Spectrum.marchenko_pastur(0), "ratio must be one positive number"),
        (lambda: Spectrum.semicircle([1, 2]), "radius must be one positive number"),
        (lambda: Spectrum.from_density(jnp.exp, 1, 0), "low < high"),
        (lambda: Spectrum.from_eigenvalues([1, 2], [1]), "one weight for each"),
        (lambda: Spectrum.from_eigenvalues([1, 2], [1, -1]), "must not be negative"),
    ],
)
def test_bad_spectra(make, message):
    with pytest.raises(ValueError, match=message):
        make()
