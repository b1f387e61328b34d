"""Users' models of every kind, whose half-finished stores in `data/` were made by release ac414d0.

A store knows its model by its code and by its values at fixed places, so these may not be edited.
"""

import jax.numpy as jnp

import jaxrs
from jaxrs import Model, Order, gaussian_mean, log2cosh


def plain(q, temperature, field):
    site = gaussian_mean(lambda z: log2cosh((jnp.sqrt(q) * z + field) / temperature))
    return -((1 - q) ** 2) / 4 / temperature**2 - site


def told(q, temperature, field):
    site = gaussian_mean(
        lambda z: log2cosh((jnp.sqrt(q) * z + field) / temperature),
        center=-field / jnp.sqrt(q),
        width=temperature / jnp.sqrt(q),
    )
    return -((1 - q) ** 2) / 4 / temperature**2 - site


def kinked(x, temperature, field):
    return (x - field) ** 2 + gaussian_mean(lambda z: jnp.maximum(temperature * z + x, 0) ** 3)


def nested(q0, q1, m, temperature, field):
    def cluster(z):
        def weight(y):
            local = jnp.sqrt(q0) * z + jnp.sqrt(q1 - q0) * y + field
            return jnp.exp(m * log2cosh(local / temperature))

        return jnp.log(gaussian_mean(weight)) / m

    return -((1 - q1) ** 2 - m * (q1**2 - q0**2)) / 4 / temperature**2 - gaussian_mean(cluster)


def random_energy(e, temperature, field):
    return e / temperature - (jnp.log(2) - e**2) - gaussian_mean(lambda z: log2cosh(30 * field * z))


OVERLAP = {"q": Order(0, 1, "max")}
STEP = {
    "q0": Order(0, 1, "max"),
    "q1": Order(lambda q0: q0, 1, "max"),
    "m": Order(0, 1, "max", fixable=True),
}
COLD = {"temperature": [0.02, 0.5], "field": [0.1, 0.2]}
WARM = {"temperature": [0.4, 0.5], "field": [0.1, 0.2]}
STORES = {
    "plain": (Model(plain, OVERLAP), COLD),
    "told": (Model(told, OVERLAP), COLD),
    "kinked": (Model(kinked, {"x": Order(None, None, "min")}), WARM),
    "nested": (
        Model(
            nested,
            STEP,
            equilibrium=lambda beta_f: -beta_f,
            starts=[{"q0": 0.3, "q1": 0.7, "m": 0.3}],
        ),
        WARM,
    ),
    "frozen": (jaxrs.frozen(Model(random_energy, {"e": Order(None, None, "min")})), WARM),
    "built_in": (jaxrs.models.SK(), WARM),
}
