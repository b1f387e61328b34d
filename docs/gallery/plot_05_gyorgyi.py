"""
A jump to perfect learning
==========================

A perceptron with weights ±1 learns from a teacher like itself (Györgyi 1990). At α = 1.245 its
error jumps to zero.
"""

import jax.numpy as jnp

import jaxrs
from jaxrs import BoundaryState, H, Model, Order, gaussian_mean, log2cosh, log_H


def beta_f(q, q_hat, alpha):
    slope = jnp.sqrt(q / (1 - q))
    examples = 2 * alpha * gaussian_mean(lambda z: H(slope * z) * log_H(slope * z))
    weights = gaussian_mean(lambda z: log2cosh(q_hat + jnp.sqrt(q_hat) * z))
    return (1 + q) * q_hat / 2 - weights - examples


order = {"q": Order(0, 1, "min"), "q_hat": Order(0, None, "conjugate")}
error = {"gen_error": lambda q: jnp.arccos(q) / jnp.pi}
perfect = BoundaryState(0.0, {"q": 1, "q_hat": jnp.inf})
net = Model(beta_f, order, observables=error, boundary_states=[perfect])
curve = jaxrs.trace(net, alpha=(0.1, 1.8))
curve.plot("gen_error")
curve.critical("first_order"), curve.critical("spinodal")  # 1.245, 1.493
