"""
Where replica symmetry fails
============================

The line of de Almeida and Thouless (1978), below which the SK model's replicon is negative.
"""

import jax.numpy as jnp

import jaxrs


def beta_f(q, temperature, field):
    site = jaxrs.gaussian_mean(lambda z: jaxrs.log2cosh((jnp.sqrt(q) * z + field) / temperature))
    return -((1 - q) ** 2) / (4 * temperature**2) - site


def replicon(q, temperature, field):
    sech4 = jaxrs.gaussian_mean(lambda z: jnp.cosh((jnp.sqrt(q) * z + field) / temperature) ** -4)
    return 1 - sech4 / temperature**2


order, labels = {"q": jaxrs.Order(0, 1, "max")}, {"field": "$h$"}
sk = jaxrs.Model(beta_f, order, observables={"replicon": replicon}, labels=labels)
jaxrs.phase_diagram(sk, temperature=(0.1, 1.2), field=(0, 2)).plot()
jaxrs.trace(sk, field=(0, 2), temperature=0.5).critical("replicon")  # [0.570]
