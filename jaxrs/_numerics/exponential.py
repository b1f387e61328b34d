"""eˣ for the inner loops. XLA's own takes twice as long on a CPU, and was a third of a sweep."""

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_INTEGER_BITS = 2.0**52 + 1023  # Added to k, this leaves the exponent of 2ᵏ in the last bits.


def exp(x: Array) -> Array:
    """Right to 5e-16. It is 0 below −708.7 and infinite above 709.4, a little sooner than eˣ."""
    return _exp_p.bind(jnp.asarray(x, jnp.float64))


def _pade(x: Array) -> Array:
    """2ᵏ eʳ with |r| ≤ (ln 2)/2, and the (6, 6) approximant of eʳ. It ends in a division, which
    keeps XLA from copying it into every kernel that uses it."""
    x = jnp.where(x < -709, -709, jnp.where(x > 710, 710, x))
    k = jnp.floor(x * 1.4426950408889634 + 0.5)
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    square = r * r
    even = 1 + square * (5 / 44 + square * (1 / 792 + square * (1 / 665280)))
    odd = r * (1 / 2 + square * (1 / 66 + square * (1 / 15840)))
    bits = lax.bitcast_convert_type(k + _INTEGER_BITS, jnp.int64) << 52
    return lax.bitcast_convert_type(bits, jnp.float64) * (even + odd) / (even - odd)


_exp_p = Primitive("quick_exp")
_exp_p.def_impl(jnp.exp)
_exp_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(_exp_p, mlir.lower_fun(jnp.exp, multiple_results=False))
mlir.register_lowering(_exp_p, mlir.lower_fun(_pade, multiple_results=False), platform="cpu")
batching.defvectorized(_exp_p)
ad.defjvp2(_exp_p, lambda tangent, value, _: tangent * value)
