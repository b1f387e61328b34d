"""
The capacity of a perceptron
============================

The overlap of two perceptrons that store the same random patterns with a margin κ (Gardner 1988).
It reaches 1 at the capacity.
"""

import jax.numpy as jnp
import matplotlib.pyplot as plt

import jaxrs


def beta_f(q, one_minus_q, alpha, margin):  # Minus the logarithm of Gardner's volume
    def pattern(z):
        return jaxrs.log_H((margin + jnp.sqrt(q) * z) / jnp.sqrt(one_minus_q))

    return -alpha * jaxrs.gaussian_mean(pattern) - (jnp.log(one_minus_q) + q / one_minus_q) / 2


volume, ax = jaxrs.Model(beta_f, {"q": jaxrs.Order(0, 1, "max")}), plt.axes()
for margin in (1, 0.5, 0):
    curve = jaxrs.trace(volume, alpha=(0, 2.2), margin=margin)
    curve.plot("q", ax=ax, label=rf"$\kappa = {margin}$")
curve.critical("capacity")  # [2.000000]
