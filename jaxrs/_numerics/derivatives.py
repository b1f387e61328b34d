"""Derivatives that are NaN where they do not exist, and harm nothing else.

In ordinary autodiff a NaN slope spoils every sum that it enters, even with a weight of zero. Here
a Jacobian is formed whole, and meets its tangents in a product for which zero times NaN is zero.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

from jaxrs._numerics import internals
from jaxrs._numerics.layout import Layout
from jaxrs._numerics.staging import is_traced

Inputs = dict[str, Array]
Function = Callable[[Inputs, Any], Array]
Slopes = Callable[[list[str], Inputs, Any], Inputs]
Jacobian = Callable[[Function, list[str], Inputs, Any], Inputs]

_MOST_FORWARD_PASSES = 64


def _multiply(left: Array, right: Array) -> Array:
    return jnp.where((left == 0) | (right == 0), 0.0, left * right)


def _batch(operands: tuple[Array, Array], axes: tuple[Any, Any]) -> tuple[Array, int]:
    pairs = list(zip(operands, axes, strict=True))
    fronted = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    return _times(*fronted), 0


def _times(left: Array, right: Array) -> Array:
    return _times_p.bind(*jnp.broadcast_arrays(left, right))


_times_p = Primitive("product_with_strong_zero")
_times_p.def_impl(_multiply)
_times_p.def_abstract_eval(lambda left, right: left.update(weak_type=False))
mlir.register_lowering(_times_p, mlir.lower_fun(_multiply, multiple_results=False))
internals.define_batching(_times_p, _batch)
ad.defbilinear(
    _times_p, lambda ct, _, right: _times(ct, right), lambda ct, left, _: _times(left, ct)
)


@jax.custom_jvp
def smooth_unless(singular: Array, value: Array) -> Array:
    """The value unchanged, but with a derivative of NaN where `singular` is true.

    A formula that takes a limit by `jnp.where` would otherwise report the slope of the limit's
    branch, which looks right and is not. Derivatives that do not pass through it are unharmed.
    """
    return value


@smooth_unless.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return smooth_unless(*primals), _times(jnp.where(primals[0], jnp.nan, 1.0), tangents[1])


def jacobian(function: Function, names: list[str], inputs: Inputs, context: Any) -> Inputs:
    """The Jacobians of function(inputs, context) in the named inputs."""
    varied = {name: inputs[name] for name in names}
    few = sum(value.size for value in varied.values()) <= _MOST_FORWARD_PASSES
    mode = jax.jacfwd if few else jax.jacrev
    slopes: Inputs = mode(lambda varied: function(inputs | varied, context))(varied)
    return slopes


def with_jacobian(value: Function, slopes: Slopes) -> Function:
    """`value`, differentiated as `slopes(names, inputs, context)` says. The context is constant."""
    function = jax.custom_jvp(value)

    def rule(primals: tuple[Inputs, Any], tangents: tuple[Inputs, Any]) -> tuple[Array, Array]:
        result = function(*primals)
        moved = {k: v for k, v in tangents[0].items() if not isinstance(v, SymbolicZero)}
        change = jnp.zeros_like(result)
        if moved:
            for name, slope in slopes(list(moved), *primals).items():
                change += _times(slope, moved[name]).sum(tuple(range(result.ndim, slope.ndim)))
        return result, change

    function.defjvp(rule, symbolic_zeros=True)

    def call(inputs: Inputs, context: Any) -> Array:
        # Plain numbers need no rule, and JAX takes a millisecond to attach one.
        traced = any(map(is_traced, jax.tree.leaves((inputs, context))))
        return (function if traced else value)(inputs, context)

    return call


def guarded_slopes(
    formula: Function,
    exists: Callable[[str, Inputs, Any], Array],
    differentiate: Jacobian,
    compiled: Callable[[tuple[Any, ...], Function], Function],
    earlier: tuple[Any, ...] = (),
) -> Slopes:
    """The Jacobians of a `formula` that returns a vector, themselves differentiable to every order.

    `exists(name, inputs, context)` says which of its elements have a derivative in the named input.
    Those of the others are NaN. `compiled(names, function)` may give a faster way to the values of
    a derivative, which is known by the names of the inputs at each of its orders.
    """

    def slopes(names: list[str], inputs: Inputs, context: Any) -> Inputs:
        def packed(inputs: Inputs, context: Any) -> Array:
            parts = differentiate(formula, names, inputs, context)
            columns = []
            for name in names:
                shape = parts[name].shape[: parts[name].ndim - inputs[name].ndim]
                mask = exists(name, inputs, context).reshape(-1, *(1,) * len(shape))
                columns.append(jnp.where(mask, parts[name].reshape(*shape, -1), jnp.nan))
            return jnp.concatenate(columns, axis=-1)

        taken = (*earlier, tuple(names))
        further = guarded_slopes(packed, exists, differentiate, compiled, taken)
        whole = with_jacobian(compiled(taken, packed), further)(inputs, context)
        return Layout({name: inputs[name].shape for name in names}, names).unpack(whole)

    return slopes
