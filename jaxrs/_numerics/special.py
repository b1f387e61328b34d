"""H, ln H and ln 2cosh, with derivatives that keep their relative accuracy on the whole line.

The Gaussian tail rests on Laplace's continued fraction. For x ≥ 0,

    φ(x)/H(x) = x + r₁,    rₖ = k/(x + rₖ₊₁),    rₖ′ = rₖ (rₖ − rₖ₊₁).

Neither relation cancels, so one approximation, of r₃, gives ln H and its first three derivatives.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from jaxrs._numerics.exponential import exp
from jaxrs._numerics.opaque import Opaque
from jaxrs._numerics.precision import require_float64

# r₃ = t P(t)/Q(t) with t = 4/(x + 4), to 4e-15 relative on [0, ∞). P/Q interpolates r₃/t at the 21
# Chebyshev points of 0 < t < 1. Coefficients in ascending order.
_P = (
    0.7499999999999989,
    -1.4868084635759573,
    4.326922282501271,
    -4.223241721285168,
    6.518718813899989,
    -2.7297988659406527,
    3.6056325213355227,
    0.056925755843119756,
    0.905968394281271,
    0.230289109903437,
    0.0318192459952222,
)
_Q = (
    1.0,
    -2.982411284769303,
    8.001640994966339,
    -11.645821504044816,
    15.441193982055282,
    -12.621904489188365,
    10.008040290184725,
    -4.282367993867553,
    2.2354825991106577,
    -0.2973467215942199,
    0.14824510573604424,
)
_SQRT_2PI = math.sqrt(2 * math.pi)
_BITS_OF_SQRT_HALF = 0x3FE6A09E667F3BCD
_ARTANH = tuple(2 / (2 * k + 1) for k in range(17))


def H(x: ArrayLike) -> Array:
    """The Gaussian tail, H(x) = ∫ₓ^∞ Du."""
    return _tail(_as_float64(x))


def log_H(x: ArrayLike) -> Array:
    """ln H(x), accurate through its third derivative for every x."""
    return _log_tail(_as_float64(x))


def log2cosh(x: ArrayLike) -> Array:
    """ln 2cosh(x), accurate through its third derivative for every x."""
    return _log2cosh(_as_float64(x))


def density(x: Array) -> Array:
    """The standard normal density φ(x)."""
    return exp(-x * x / 2) * (1 / _SQRT_2PI)


def _as_float64(x: ArrayLike) -> Array:
    require_float64()
    return jnp.asarray(x, dtype=jnp.float64)


def _slope(function: Any, derivative: Callable[[Array, Array], Array]) -> None:
    """Give a `custom_jvp` function of x its derivative, as a function of its value and of x."""

    def rule(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        value = function(*primals)
        return value, tangents[0] * derivative(value, *primals)

    function.defjvp(rule)


def _horner(coefficients: Sequence[float], t: Array) -> Array:
    total = coefficients[-1] * t + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * t + coefficient
    return total


@Opaque
def _log(x: Array) -> Array:
    """ln x for a positive normal x. XLA's own is not vectorised on a CPU, and is 3 times slower.

    With x = 2ᵏ m and 1/√2 ≤ m < √2, ln x = k ln 2 + 2 artanh((m − 1)/(m + 1)).
    """
    bits = lax.bitcast_convert_type(x, jnp.int64)
    k = (bits - _BITS_OF_SQRT_HALF) >> 52
    m = lax.bitcast_convert_type(bits - (k << 52), jnp.float64)
    s = (m - 1) / (m + 1)
    # The last term keeps a NaN.
    return k.astype(float) * math.log(2) + s * _horner(_ARTANH[:10], s * s) + 0 * x


@Opaque
def _twice_artanh(s: Array) -> Array:
    """For |s| ≤ 1/3."""
    return s * _horner(_ARTANH, s * s)


def _log1p_exp(x: Array) -> Array:
    """ln(1 + eˣ) for x ≤ 0, by the same series."""
    small = exp(x)
    return _twice_artanh(small / (2 + small))


@functools.partial(Opaque, count=4)
def _convergents(x: Array) -> tuple[Array, Array, Array, Array]:
    """c₀ … c₃ with rₖ = cₖ/cₖ₋₁: the fraction unrolled, since divisions are slow."""
    x = jnp.minimum(x, 1e100)
    t = 4 / (x + 4)
    third, second = t * _horner(_P, t), _horner(_Q, t)
    first = (x * second + third) / 2
    return x * first + second, first, second, third


def _third_remainder(x: Array) -> Array:
    _, _, second, third = _convergents(x)
    return third / second


@jax.custom_jvp
def _second_remainder(x: Array) -> Array:
    _, first, second, _ = _convergents(x)
    return second / first


@jax.custom_jvp
def _first_remainder(x: Array) -> Array:
    zeroth, first, _, _ = _convergents(x)
    return first / zeroth


_slope(_second_remainder, lambda r2, x: r2 * (r2 - _third_remainder(x)))
_slope(_first_remainder, lambda r1, x: r1 * (r1 - _second_remainder(x)))


def _magnitude(x: Array) -> Array:
    """|x|, with slope 1 at zero: the side on which every branch below puts x = 0."""
    return jnp.where(x < 0, -x, x)


def _outer_hazard(x: Array) -> Array:
    """φ/H at |x|."""
    return _magnitude(x) + _first_remainder(_magnitude(x))


@jax.custom_jvp
def _tail(x: Array) -> Array:
    zeroth, first, _, _ = _convergents(jnp.abs(x))
    outer = density(x) * zeroth / (jnp.abs(x) * zeroth + first)
    return jnp.where(x < 0, 1 - outer, outer)


@jax.custom_jvp
def _log_tail(x: Array) -> Array:
    hazard = _outer_hazard(x)
    # On the left ln(1 − p) = −2 artanh(p/(2 − p)), with p = φ/hazard. XLA's log1p loses a digit.
    s = density(x) / (2 * hazard - density(x))
    right = -x * x / 2 - _log(jnp.minimum(hazard, 1e300) * _SQRT_2PI)
    return jnp.where(x < 0, -_twice_artanh(s), right)


@jax.custom_jvp
def _hazard(x: Array) -> Array:
    """φ(x)/H(x), which is −d ln H/dx."""
    outer = _outer_hazard(x)
    return jnp.where(x < 0, density(x) * outer, outer) / jnp.where(x < 0, outer - density(x), 1)


def _hazard_slope(hazard: Array, x: Array) -> Array:
    r1, r2 = _first_remainder(_magnitude(x)), _second_remainder(_magnitude(x))
    return jnp.where(x < 0, hazard * (hazard - x), 1 + r1 * (r1 - r2))


_slope(_tail, lambda _, x: -density(x))
_slope(_log_tail, lambda _, x: -_hazard(x))
_slope(_hazard, lambda hazard, x: _hazard_slope(hazard, x))


def log_floored_H(x: Array, depth: Array) -> Array:
    """ln[e^−depth + (1 − e^−depth) H(x)] for any depth > 0, at the cost of one ln H."""
    return _floored_tail(x, depth)[0]


@jax.custom_jvp
def _floored_tail(x: Array, depth: Array) -> tuple[Array, Array, Array, Array]:
    """The logarithm, the shares of the tail and of the floor in the sum, and the hazard."""
    left, exponent, hazard = x < 0, x * x / 2, _outer_hazard(x)
    # On the right the larger of e^−depth and e^−exponent is factored out of the sum.
    small = exp(-jnp.where(left, exponent, jnp.abs(depth - exponent)))
    sunk = exponent > depth
    outer = jnp.where(left | sunk, small, 1) / (_SQRT_2PI * hazard)
    tail = -jnp.expm1(-depth) * jnp.where(left, 1 - outer, outer)
    floor = jnp.where(left, jnp.exp(-depth), jnp.where(sunk, 1, small))
    total = tail + floor
    log = _log(total) - jnp.where(left, 0, jnp.minimum(depth, exponent))
    return log, tail / total, floor / total, hazard * jnp.where(left, outer / (1 - outer), 1)


@functools.partial(_floored_tail.defjvp, symbolic_zeros=True)
def _floored_tail_jvp(primals: Any, tangents: Any) -> Any:
    (x, depth), (dx, d_depth) = primals, tangents
    results = _, tail, floor, hazard = _floored_tail(x, depth)
    d_log = d_odds = d_hazard = jnp.zeros_like(hazard)
    if not isinstance(dx, SymbolicZero):
        d_odds, d_hazard = -hazard * dx, _hazard_slope(hazard, x) * dx
        d_log = tail * d_odds
    if not isinstance(d_depth, SymbolicZero):
        ratio = jnp.exp(-depth) / -jnp.expm1(-depth)
        d_odds += (1 + ratio) * d_depth
        d_log += (tail * ratio - floor) * d_depth
    d_tail = tail * floor * d_odds
    return results, (d_log, d_tail, -d_tail, d_hazard)


@jax.custom_jvp
def _log2cosh(x: Array) -> Array:
    return jnp.abs(x) + _log1p_exp(-2 * jnp.abs(x))


@jax.custom_jvp
def _tanh(x: Array) -> Array:
    return jnp.tanh(x)


@jax.custom_jvp
def _sech_squared(x: Array) -> Array:
    small = exp(-2 * jnp.abs(x))
    return 4 * small / (1 + small) ** 2


_slope(_log2cosh, lambda _, x: _tanh(x))
_slope(_tanh, lambda _, x: _sech_squared(x))
_slope(_sech_squared, lambda value, x: -2 * value * _tanh(x))


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """ln(1 + eˣ). Unlike JAX's own, every derivative keeps its digits for large |x|."""
    return jnp.maximum(x, 0) + _log1p_exp(-jnp.abs(x))


@jax.custom_jvp
def sigmoids(x: Array) -> tuple[Array, Array]:
    """1/(1 + e⁻ˣ) and 1/(1 + eˣ), with the same property."""
    small = exp(-jnp.abs(x))
    large = 1 / (1 + small)
    return jnp.where(x < 0, small, 1) * large, jnp.where(x < 0, 1, small) * large


@sigmoids.defjvp
def _sigmoids_jvp(primals: Any, tangents: Any) -> Any:
    up, down = sigmoids(*primals)
    change = up * down * tangents[0]
    return (up, down), (change, -change)


_slope(softplus, lambda _, x: sigmoids(x)[0])
