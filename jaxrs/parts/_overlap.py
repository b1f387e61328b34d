"""Arithmetic on overlaps that keeps the digits of 1 − overlap."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Overlap(NamedTuple):
    """A cosine x together with 1 − x, each to full relative precision."""

    value: Array
    complement: Array

    def scaled(self, factor: Array | float) -> "Overlap":
        """factor · x"""
        return Overlap(factor * self.value, (1 - factor) + factor * self.complement)

    def sine_squared(self) -> Array:
        """1 − x²"""
        return self.complement * (1 + self.value)

    def angle(self) -> Array:
        """arccos x"""
        return jnp.arctan2(jnp.sqrt(self.sine_squared()), self.value)

    def angle_beyond(self, other: "Overlap", shortfall: Array) -> Array:
        """arccos x − arccos y, given y − x. For those angles, y − x = 2 sin(A+B)/2 sin(A−B)/2."""
        mean_sine = jnp.sin((self.angle() + other.angle()) / 2)
        return 2 * jnp.arcsin(shortfall / (2 * mean_sine + 1e-300))

    def of_signs(self) -> "Overlap":
        """(2/π) arcsin x: the overlap of the signs of two Gaussians with correlation x."""
        arcsine = jnp.arctan2(self.value, jnp.sqrt(self.sine_squared()))
        return Overlap(2 / jnp.pi * arcsine, 2 / jnp.pi * self.angle())

    def beyond(self, other: "Overlap", signed: bool = False) -> Array:
        """x − y², where y is the other: the variance that x accounts for and y does not."""
        direct, near_one = self.value - other.value**2, other.sine_squared() - self.complement
        rest = jnp.where(self.value < 0.5, direct, near_one)
        return rest if signed else rest.clip(1e-200)
