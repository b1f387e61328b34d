"""How large the terms of a formula are, read from its traced program.

Rounding is relative to the terms of a sum, and not to the sum. The size that is found here is
proportional to the formula's unit, and takes no notice of an added constant, so a tolerance that is
relative to it depends on neither.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun

from jaxrs._numerics import internals
from jaxrs._numerics.staging import apply, called, evaluated, interpreted, name_of

_DIMENSIONLESS = (
    *("log", "logaddexp", "softplus", "_log2cosh", "_log_tail", "_floored_tail"),
    *("log_ndtr", "xlogy", "entr", "lgamma", "sin", "cos", "asin", "acos", "atan", "tanh", "erf"),
)
"""These take and give pure numbers. They and their slopes are rounded beside 1 even where they are
near 0, as ln cosh x is."""

_LINEAR = (
    *("add", "add_any", "concatenate", "stack", "reduce_sum", "broadcast_in_dim", "reshape"),
    *("squeeze", "transpose", "slice", "rev", "copy", "copy_p", "convert_element_type"),
)


class Terms(NamedTuple):
    """A value that varies, and the sum of the absolute values of its terms that do."""

    value: Array
    size: Array
    has_unit: bool = False  # One of them is a multiple of a pure number, so `size` is never 0.


def variable(value: Array) -> Terms:
    """An argument that varies."""
    return Terms(value, jnp.abs(value))


def terms(program: ClosedJaxpr, arguments: Sequence[Any]) -> Terms:
    """Those of a program with one result. An argument that is not a `variable` is a constant."""
    (result,) = _run(internals.unclosed(program), program.consts, arguments)
    return result if isinstance(result, Terms) else Terms(result, jnp.zeros_like(result))


def _run(jaxpr: Jaxpr, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    stopped = {x.outvars[0]: x.invars[0] for x in jaxpr.eqns if x.primitive.name == "stop_gradient"}

    def results(equation: Any, inputs: list[Any]) -> Sequence[Any]:
        name, inner = name_of(equation), called(equation)
        values = [x.value if isinstance(x, Terms) else x for x in inputs]
        if name == "stop_gradient" or not any(isinstance(x, Terms) for x in inputs):
            return evaluated(jaxpr, equation, values)
        if name == "sub" and _is_exactly_zero(equation, stopped):
            return [*map(variable, evaluated(jaxpr, equation, values))]
        if inner is None:
            return [_sized(name, equation, inputs, x) for x in evaluated(jaxpr, equation, values)]
        if name in _DIMENSIONLESS or "custom" in equation.primitive.name:
            return [_sized(name, equation, inputs, x) for x in jaxpr_as_fun(inner)(*values)]
        return _run(internals.unclosed(inner), inner.consts, inputs)

    return interpreted(jaxpr, [*constants, *arguments], results)(jaxpr.outvars)


def _is_exactly_zero(difference: Any, stopped: dict[Any, Any]) -> bool:
    """x − stop_gradient(x) is a way to write a slope with no value, and has no rounding."""
    first, second = difference.invars
    return not isinstance(second, Literal) and stopped.get(second) is first


def _sized(name: str, equation: Any, inputs: list[Any], value: Array) -> Any:
    """The result of an equation, some of whose inputs vary."""
    if not jnp.issubdtype(value.dtype, jnp.floating):
        return value  # A comparison or an index, which has no slope.
    varying = [x for x in inputs if isinstance(x, Terms)]
    sizes = [x.size if isinstance(x, Terms) else jnp.zeros_like(x) for x in inputs]
    if name in ("sub", "neg"):
        size = sum(sizes[1:], sizes[0])
    elif name in _LINEAR:
        (size,) = apply(equation, sizes)
    elif name == "select_n":
        (size,) = apply(equation, [inputs[0], *sizes[1:]])
    elif name in ("mul", "dot_general") or (name == "div" and isinstance(inputs[0], Terms)):
        if len(varying) > 1:
            # A factor counts as it stands, so (1 − q)² is small near q = 1. The rounding of a pure
            # number is magnified by the other, as in ln(…)/m.
            keeps = varying[0].has_unit, varying[1].has_unit and name != "div"
            inputs = [x if kept else x.value for x, kept in zip(varying, keeps, strict=True)]
            varying = []
        (size,) = apply(equation, [x.size if isinstance(x, Terms) else jnp.abs(x) for x in inputs])
    else:
        pure = name in _DIMENSIONLESS
        return Terms(value, pure + jnp.abs(value), pure)
    return Terms(value, size, any(x.has_unit for x in varying))
