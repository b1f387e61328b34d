"""Small hand-written models, with answers found by other means."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

import jaxrs
from jaxrs._compile import compiler

Z = np.linspace(-12, 12, 48001)
DZ = np.exp(-(Z**2) / 2) / np.exp(-(Z**2) / 2).sum()


def sk_beta_f(q, temperature, field):
    beta = 1 / temperature
    site = jaxrs.gaussian_mean(lambda z: jaxrs.log2cosh(beta * (jnp.sqrt(q) * z + field)))
    return -(beta**2) / 4 * (1 - q) ** 2 - site


SK = jaxrs.Model(sk_beta_f, order={"q": jaxrs.Order(0, 1, "max")})


def sk_overlap(temperature, field):
    if field == 0 and temperature >= 1:
        return 0.0

    def excess(q):
        return DZ @ np.tanh((np.sqrt(q) * Z + field) / temperature) ** 2 / q - 1

    return brentq(excess, 1e-20, 1, xtol=1e-20, rtol=1e-14)


def magnet_beta_f(m, temperature, field=0.0):
    up, down = (1 + m) / 2, (1 - m) / 2
    return -(m**2 / 2 + field * m) / temperature + up * jnp.log(up) + down * jnp.log(down)


MAGNET = jaxrs.Model(
    magnet_beta_f,
    order={"m": jaxrs.Order(-1, 1, "min")},
    parameters={"temperature": jaxrs.Parameter(0, exclude="lower")},
)


def magnetisation(temperature, field):
    """Of the Curie-Weiss magnet, on the side that the field favours."""
    if field == 0 and temperature >= 1:
        return 0.0
    root = brentq(lambda m: np.tanh((m + abs(field)) / temperature) / m - 1, 1e-20, 1, xtol=1e-16)
    return -root if field < 0 else root


def magnet_spinodal(temperature):
    """The field that the opposed state can withstand."""
    m = np.sqrt(1 - temperature)
    return m - temperature * np.arctanh(m)


def gardner_beta_f(q, alpha, margin):
    def log_volume(z):
        return jaxrs.log_H((margin + jnp.sqrt(q) * z) / jnp.sqrt(1 - q))

    examples = jaxrs.gaussian_mean(
        log_volume, center=-margin / jnp.sqrt(q), width=jnp.sqrt((1 - q) / q)
    )
    return -jnp.log(1 - q) / 2 - q / (2 * (1 - q)) - alpha * examples


GARDNER = jaxrs.Model(gardner_beta_f, {"q": jaxrs.Order(0, 1, "max")})


def gardner_capacity(margin):
    """Of the spherical perceptron, from Gardner (1988)."""
    return 1 / ((1 + margin**2) * norm.cdf(margin) + margin * norm.pdf(margin))


def spherical_glass(q, m, temperature):
    """The 3-spin spherical model in one-step symmetry breaking, with q0 = 0."""
    entropy = (m - 1) / m * jnp.log(1 - q) + jnp.log(1 - (1 - m) * q) / m
    return -(1 - (1 - m) * q**3) / 4 / temperature**2 - entropy / 2


def built_in():
    """Every structure of the named models, and two composed ones."""
    models = jaxrs.models
    for ansatz in ("rs", "frozen", "high_t", "annealed", "1rsb"):
        yield from (models.BinaryPerceptron(ansatz), models.TreeCommittee(ansatz))
    yield from map(models.SphericalPerceptron, ("rs", "annealed", "1rsb"))
    for prior in ("gaussian", "blocks", "dense", "rank_one", "spherical"):
        yield models.LinearStudent("tanh", prior=prior)
    for setting in ("gibbs", "minimum"):
        yield from (models.SK(ansatz, setting=setting) for ansatz in ("rs", "1rsb"))
        yield models.Hopfield(setting=setting)
        yield models.Network("l1", "linear", "square", setting=setting)
    yield from (models.CompressedSensing(), models.LogisticRegression())
    yield from (models.RandomFeatures(), models.GaussianMixture(), models.KernelRidge())
    yield from map(models.SpikedWigner, ("gauss_bernoulli", "binary"))
    yield from (models.SoftCommittee(3), models.Committee(1), models.Committee(2, "binary"))
    yield models.SoftmaxRegression(3)


def quickly_compiled(function):
    return jax.jit(function, compiler_options=compiler.settings("point", jax.default_backend()))


def close(actual, expected, rtol=1e-8, atol=1e-11):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, equal_nan=False)
