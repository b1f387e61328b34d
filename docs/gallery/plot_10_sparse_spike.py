"""
Easy, hard and impossible
=========================

Finding a sparse vector in a noisy matrix (Lesieur, Krzakala and Zdeborová 2017).
"""

import jax.numpy as jnp

import jaxrs


def spike(m, density, noise):
    A = m / noise

    def log_z(B):
        active = jnp.log(density) - jnp.log(1 + A) / 2 + B**2 / (2 * (1 + A))
        return jnp.logaddexp(jnp.log(1 - density), active)

    def site(z):
        return (1 - density) * log_z(jnp.sqrt(A) * z) + density * log_z(jnp.sqrt(A + A * A) * z)

    return m**2 / (4 * noise) - jaxrs.gaussian_mean(site)


order = {"m": jaxrs.Order(0, lambda density: density, "min")}
model = jaxrs.Model(spike, order, uninformed={"m": 0})
jaxrs.phase_diagram(model, density=(0.02, 0.4), noise=(2e-4, 0.25)).plot()
jaxrs.trace(model, density=0.1, noise=(2e-4, 0.25)).critical("continuous")  # [0.01000]
