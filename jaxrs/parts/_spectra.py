"""Spectra: distributions of eigenvalues, with their means and Stieltjes transforms."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrs._numerics.gaussian import gaussian_mean
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.special import density as gaussian
from jaxrs._numerics.special import sigmoids
from jaxrs._numerics.staging import is_traced

Function = Callable[[Array], Any]

_RATE = 0.55  # With s = 2 sinh(rate · z), the coarsest rule comes within e⁻⁸⁰ of each edge.
_FARTHEST = 230.0  # In s. Beyond it a gap is below 1e-100.


class Spectrum:
    """A distribution of eigenvalues, for use inside a free energy.

    Make one with a method below, from numbers or from the model's parameters. Its means are refined
    and differentiated like any `gaussian_mean`.
    """

    @staticmethod
    def marchenko_pastur(ratio: ArrayLike) -> "Spectrum":
        """That of XᵀX/n, for an n × d matrix X of standard normal numbers with `ratio` = d/n.

        Its mean is 1. If the ratio exceeds 1, a share 1 − 1/ratio of the eigenvalues are 0.
        """
        return _MarchenkoPastur(_positive("ratio", ratio))

    @staticmethod
    def semicircle(radius: ArrayLike = 2.0) -> "Spectrum":
        """Wigner's, on (−radius, radius). The default has the variance 1."""
        return _Semicircle(_positive("radius", radius))

    @staticmethod
    def from_density(density: Function, low: ArrayLike, high: ArrayLike) -> "Spectrum":
        """A density that is smooth between `low` and `high`, which may be infinite.

        It need not be normalised, and may vanish or diverge as a power at either end.
        """
        return _Density(density, low, high)

    @staticmethod
    def from_eigenvalues(eigenvalues: ArrayLike, weights: ArrayLike | None = None) -> "Spectrum":
        """A vector of eigenvalues, equally likely unless they have `weights`."""
        return _Discrete(eigenvalues, weights)

    def mean(self, f: Function) -> Any:
        """The mean of f(x) over the eigenvalues x. f may return an array or a tuple."""
        raise NotImplementedError

    def stieltjes(self, z: ArrayLike) -> Array:
        """The mean of 1/(x − z), for a complex z or a real one. It is NaN inside a real band."""
        return self.mean(lambda x: 1 / (x - jnp.asarray(z)))


class _Discrete(Spectrum):
    def __init__(self, eigenvalues: ArrayLike, weights: ArrayLike | None) -> None:
        require_float64()
        self._values = jnp.asarray(eigenvalues, float)
        given = jnp.ones_like(self._values) if weights is None else jnp.asarray(weights, float)
        if self._values.ndim != 1 or not self._values.size or given.shape != self._values.shape:
            raise ValueError(
                "a spectrum takes a vector of eigenvalues and one weight for each, but their "
                f"shapes are {self._values.shape} and {given.shape}"
            )
        if not is_traced(given) and not ((given >= 0).all() and given.sum() > 0):
            raise ValueError("the weights of a spectrum must not be negative, or all be 0")
        self._weights = given / given.sum()

    def mean(self, f: Function) -> Any:
        values = jax.vmap(f)(self._values)
        return jax.tree.map(lambda x: jnp.tensordot(self._weights.astype(x.dtype), x, 1), values)


class _Density(Spectrum):
    def __init__(self, density: Function, low: Any, high: Any) -> None:
        require_float64()
        if not callable(density):
            raise TypeError(f"a density is a function of one eigenvalue, not {density!r}")
        if not (is_traced(low) or is_traced(high) or low < high):
            raise ValueError(f"a density needs low < high, not {low} and {high}")
        self._density, self._low, self._high = density, low, high

    def mean(self, f: Function) -> Any:
        def weighted(s: Array) -> Any:
            x, slope = self._eigenvalue(s)
            # A node that has rounded onto an end is left out, since the density may diverge there.
            inside = (x != self._low) & (x != self._high)
            x = jnp.where(inside, x, self._eigenvalue(jnp.zeros(()))[0])
            weight = inside * slope * self._density(x)
            weight *= jnp.where(weight < 0, jnp.nan, 1)
            return weight, jax.tree.map(lambda value: weight * value, f(x))

        total, sums = _over_the_line(weighted)
        return jax.tree.map(lambda value: value / total, sums)

    def stieltjes(self, z: ArrayLike) -> Array:
        z = jnp.asarray(z)
        inside = (z.imag == 0) & (z.real > self._low) & (z.real < self._high)
        return jnp.where(inside, jnp.nan, super().stieltjes(jnp.where(inside, jnp.inf, z)))

    def _eigenvalue(self, s: Array) -> tuple[Array, Array]:
        """The support as a function of s on the whole line, and its slope."""
        low, high = self._low, self._high
        no_low, no_high = (not is_traced(x) and math.isinf(x) for x in (low, high))
        if no_low and no_high:
            return jnp.sinh(s), jnp.cosh(s)
        if no_low or no_high:
            return (high - jnp.exp(s) if no_low else low + jnp.exp(s)), jnp.exp(s)
        above, below = sigmoids(s)
        width = high - low
        return jnp.where(s < 0, low + width * above, high - width * below), width * above * below


class _Semicircle(Spectrum):
    def __init__(self, radius: Array) -> None:
        self._radius = radius

    def mean(self, f: Function) -> Any:
        def weighted(s: Array) -> Any:
            above, below = sigmoids(s)
            weight = 8 / math.pi * (above * below) ** 1.5
            return jax.tree.map(lambda value: weight * value, f(self._radius * (above - below)))

        return _over_the_line(weighted)

    def stieltjes(self, z: ArrayLike) -> Array:
        return -2 / (jnp.asarray(z) + _root(jnp.asarray(z), -self._radius, self._radius))


class _MarchenkoPastur(Spectrum):
    """With c the ratio, the density is √((high − x)(x − low))/(2π c x) between (1 ∓ √c)²."""

    def __init__(self, ratio: Array) -> None:
        self._ratio, root = ratio, jnp.sqrt(ratio)
        self._low, self._width = ((1 - ratio) / (1 + root)) ** 2, 4 * root

    def mean(self, f: Function) -> Any:
        def weighted(s: Array) -> Any:
            above, below = sigmoids(s)
            x = self._low + self._width * above
            weight = 8 / math.pi * (above * below) ** 1.5 / x
            return jax.tree.map(lambda value: weight * value, f(x))

        # If there are no zeros, f is not asked for its value at 0, where it may have none.
        has_zeros = self._ratio > 1
        share = jnp.where(has_zeros, 1 - 1 / self._ratio, 0)
        at_zero = f(jnp.where(has_zeros, 0.0, 1.0))
        return jax.tree.map(lambda band, x: band + share * x, _over_the_line(weighted), at_zero)

    def stieltjes(self, z: ArrayLike) -> Array:
        """The root of c z g² + (z + c − 1) g + 1 = 0, in whichever form does not cancel."""
        z, c = jnp.asarray(z), self._ratio
        b, root = 1 - c - z, _root(z, self._low, self._low + self._width)
        plain = jnp.abs(b - root) >= jnp.abs(b + root)
        return jnp.where(plain, 2, b + root) / jnp.where(plain, b - root, 2 * c * z)


def _root(z: Array, low: Array, high: Array) -> Array:
    """The branch of √((z − low)(z − high)) that is like z far from the band."""
    if jnp.iscomplexobj(z):
        return jnp.sqrt(z - low) * jnp.sqrt(z - high)
    return jnp.where(z <= low, -1, 1) * jnp.sqrt((z - low) * (z - high))


def _over_the_line(f: Function) -> Any:
    """∫ds f(s), for an f that falls exponentially on both sides.

    The substitution makes it fall doubly exponentially (Takahasi and Mori 1974), so the rules of
    `gaussian_mean` suit it once the Gaussian is divided out.
    """

    def integrand(z: Array) -> Any:
        s = 2 * jnp.sinh(_RATE * z)
        near = jnp.abs(s) < _FARTHEST
        weight = jnp.where(near, 2 * _RATE * jnp.cosh(_RATE * z) / gaussian(z), 0)
        return jax.tree.map(lambda value: weight * value, f(jnp.where(near, s, 0)))

    return gaussian_mean(integrand, width=np.inf)


def _positive(name: str, value: ArrayLike) -> Array:
    require_float64()
    if np.ndim(value) or not (is_traced(value) or 0 < np.asarray(value) < np.inf):
        raise ValueError(f"a spectrum's {name} must be one positive number, not {value}")
    return jnp.asarray(value, float)
