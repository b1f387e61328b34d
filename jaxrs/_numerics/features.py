"""Where an integrand turns, dips or has a kink, read from its traced program.

An integrand depends on z through a few polynomials, such as p = a z + b, which then enter nonlinear
functions. A function like tanh turns where its argument is 0, and is analytic within some distance
h of the real line. The roots of p(z) = ih are therefore the singularities that limit a quadrature:
the real part of each is the centre of a feature, and its imaginary part is the width. A comparison
of two polynomials puts a kink or a step where they are equal.

Sums of exponentials, as in a logarithm of weights, are followed too, but without their signs.
Little else is learnt from a nonlinear function of a nonlinear function. Such a feature is left to
the ladder of rules, which resolves it or fails.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr, Literal

from jaxrs._numerics import internals
from jaxrs._numerics.polynomials import NOWHERE, Polynomial
from jaxrs._numerics.staging import apply, called, evaluated, interpreted, name_of

_TAIL = 1.3
"""The h of a Gaussian tail. It has no pole, but grows as exp(h²/2), which acts like one here."""

_HALF_WIDTHS = {
    **dict.fromkeys(["tanh", "_log2cosh", "_tanh", "_sech_squared"], math.pi / 2),
    **dict.fromkeys(["logistic", "softplus", "sigmoids"], math.pi),
    **dict.fromkeys(["_tail", "_log_tail", "_floored_tail", "_hazard", "log_ndtr"], _TAIL),
    **dict.fromkeys(["erf", "erfc", "_erfcx", "atan", "asinh"], 1.0),
}
"""The h of each smooth function. Its program is not read, since its branches join smoothly."""

SMOOTH = (*_HALF_WIDTHS, "logaddexp", "hypot")

_SWITCHES = ("lt", "le", "gt", "ge", "max", "min")
_SINGULAR_AT_ZERO = ("log", "sqrt", "rsqrt", "cbrt", "pow", "integer_pow")
_REARRANGING = (
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "slice", "rev", "copy", "copy_p"),
    *("concatenate", "stack", "convert_element_type"),
)
_MOST_BRANCHES = 4


class Features(NamedTuple):
    """The centres and the widths, as vectors. The first `kinks` of them are kinks or steps.

    Only the centres of those have derivatives. One that does not exist is at `NOWHERE`.
    """

    centers: Array
    widths: Array
    kinks: int


class _Piecewise(NamedTuple):
    """A value that is one of these polynomials, depending on z."""

    branches: tuple[Polynomial, ...]


class _Exponentials(NamedTuple):
    """A sum of terms, whose sizes are the exponentials of these polynomials."""

    exponents: tuple[Polynomial, ...]


class _Unknown:
    """Any other function of z."""


_UNKNOWN = _Unknown()
_FORMS = (_Piecewise, _Exponentials, _Unknown)


@jax.jit
def unread(x: Array) -> Array:
    """x itself, but no feature is sought in what is made of it. `_Reader` knows it by name."""
    return x


def features(jaxpr: Jaxpr, constants: Sequence[Any]) -> Features | None:
    """Those of a program of one scalar, if it shows any."""
    reader = _Reader()
    z = Polynomial((None, jnp.ones(())))
    reader.read(jaxpr, constants, [_Piecewise((z,))])
    found = reader.kinks + reader.turns
    if not found:
        return None
    centers, widths = (
        jnp.concatenate([jnp.ravel(feature[k]) for feature in found]) for k in range(2)
    )
    return Features(centers, widths, sum(center.size for center, _ in reader.kinks))


class _Reader:
    """Runs a program on forms in place of numbers, and notes the features that it meets."""

    def __init__(self) -> None:
        self.kinks: list[tuple[Array, Array]] = []
        self.turns: list[tuple[Array, Array]] = []

    def read(self, jaxpr: Jaxpr, constants: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        seams = _seams_of_ndtr(jaxpr)

        def results(equation: Any, inputs: list[Any]) -> Sequence[Any]:
            name, inner = name_of(equation), called(equation)
            if not any(isinstance(x, _FORMS) for x in inputs):
                return evaluated(jaxpr, equation, inputs)
            if name == "unread" or equation in seams:
                return [_UNKNOWN]
            if inner is not None and name not in SMOOTH:
                return self.read(internals.unclosed(inner), inner.consts, inputs)
            return [self._form(name, equation, inputs)] * len(equation.outvars)

        return interpreted(jaxpr, [*constants, *arguments], results)(jaxpr.outvars)

    def _form(self, name: str, equation: Any, inputs: list[Any]) -> Any:
        """The form of an equation's result."""
        first = inputs[0]
        if name in _HALF_WIDTHS:
            self._turn(first, _HALF_WIDTHS[name])
        elif name == "logaddexp":
            self._turn(_combined(Polynomial.minus, *inputs), math.pi)
        elif name == "hypot":
            self._singular(_sum(*map(_squared, inputs)))
        elif name in ("exp", "quick_exp", "expm1", "cosh", "sinh"):
            return self._exponential(name, first)
        elif name in _SWITCHES:
            self._kink(_combined(Polynomial.minus, *inputs))
            return _either(inputs) if name in ("max", "min") else _UNKNOWN
        elif name in ("abs", "sign"):
            self._kink(first)
            return _either([first, _product(first, -1.0)]) if name == "abs" else _UNKNOWN
        elif name in ("reduce_max", "reduce_min", "argmax", "argmin"):
            for pair in _pairs(_along(first, equation.params["axes"])):
                self._kink(_combined(Polynomial.minus, *pair))
        elif name == "select_n":
            return _either(inputs[1:])
        elif name == "log1p":
            self._singular(_sum(first, 1.0))
        elif name == "square" or _is_a_square(name, equation, inputs):
            return _squared(first)
        elif name in _SINGULAR_AT_ZERO and equation.params.get("y", -1) < 0:
            # Only `integer_pow` has the exponent y, and it is smooth unless that is negative.
            self._singular(first)
        elif name == "div" and isinstance(inputs[1], _FORMS):
            self._singular(inputs[1])
        else:
            return _arithmetic(name, equation, inputs)
        return _UNKNOWN

    def _exponential(self, name: str, argument: Any) -> Any:
        if not isinstance(argument, _Piecewise):  # exp(−eᵖ) turns where eᵖ is about 1.
            self._turn(argument, math.pi / 2)
            return _UNKNOWN
        exponents = argument.branches
        self.turns += [p.peak(math.sqrt(2) * _TAIL) for p in exponents if p.degree == 2]
        if name in ("cosh", "sinh"):
            exponents += tuple(p.mapped(jnp.negative) for p in exponents)
        elif len(exponents) > 1:
            return _UNKNOWN
        return _sum(_Exponentials(exponents), -1.0) if name == "expm1" else _Exponentials(exponents)

    def _turn(self, argument: Any, half_width: float) -> None:
        if isinstance(argument, _Exponentials):  # It passes the size 1 where an exponent is 0.
            argument, half_width = _Piecewise(argument.exponents), math.pi / 2
        for polynomial in _branches(argument):
            self.turns += polynomial.complex_roots(half_width)

    def _singular(self, argument: Any) -> None:
        """A sum of exponentials has a zero where two exponents differ by iπ. A real zero of a line
        would make the function infinite, unless a kink keeps it away."""
        if isinstance(argument, _Exponentials):
            for left, right in _pairs(argument.exponents):
                self.turns += left.minus(right).complex_roots(math.pi)
        for polynomial in _branches(argument):
            self.turns += polynomial.complex_roots(0) if polynomial.degree == 2 else []

    def _kink(self, switch: Any) -> None:
        """Beside a kink, the integrand may also vary on the scale that moves the switch by 1."""
        for polynomial in _branches(switch):
            for root, slope in polynomial.real_roots():
                self.kinks.append((root, _TAIL / jnp.maximum(jnp.abs(slope), 1 / NOWHERE)))


def _arithmetic(name: str, equation: Any, inputs: list[Any]) -> Any:
    first = inputs[0]
    if name in ("add", "add_any"):
        return _sum(*inputs)
    if name == "sub":
        return _sum(first, _product(inputs[1], -1.0))
    if name == "mul":
        return _product(*inputs)
    if name in ("neg", "div"):
        return _product(first, -1.0 if name == "neg" else 1 / inputs[1])
    if not jnp.issubdtype(equation.outvars[0].aval.dtype, jnp.floating):
        return _UNKNOWN
    if name == "reduce_sum" and isinstance(first, _Exponentials):
        return functools.reduce(_sum, _along(first, equation.params["axes"]))
    if name in (*_REARRANGING, "reduce_sum"):
        return _linear(lambda *x: apply(equation, x)[0], equation, inputs)
    if name == "dot_general" and not all(isinstance(x, _FORMS) for x in inputs):
        k = 0 if isinstance(first, _FORMS) else 1
        if isinstance(inputs[k], _Piecewise):
            return _linear(
                lambda x: apply(equation, [*inputs[:k], x, *inputs[k + 1 :]])[0],
                equation.replace(invars=[equation.invars[k]]),
                [inputs[k]],
            )
    return _UNKNOWN


def _linear(function: Callable[..., Array], equation: Any, inputs: list[Any]) -> Any:
    """A linear map acts on each coefficient."""
    exponential = any(isinstance(x, _Exponentials) for x in inputs)
    terms = [_exponents(x) if exponential else _branches(x) for x in inputs]
    if any(len(polynomials) != 1 for polynomials in terms[1:]) or not terms[0]:
        return _UNKNOWN

    def image(parts: Sequence[Polynomial]) -> Polynomial:
        shapes = [variable.aval.shape for variable in equation.invars]
        degree = max(p.degree for p in parts)
        columns = (
            [jnp.broadcast_to(p[k], shape) for p, shape in zip(parts, shapes, strict=True)]
            for k in range(degree + 1)
        )
        return Polynomial(tuple(function(*column) for column in columns))

    images = tuple(map(image, itertools.product(*terms)))
    return _Exponentials(images) if exponential else _Piecewise(images)


def _branches(value: Any) -> tuple[Polynomial, ...]:
    if isinstance(value, _FORMS):
        return value.branches if isinstance(value, _Piecewise) else ()
    return () if jnp.iscomplexobj(value) else (Polynomial((jnp.asarray(value, float),)),)


def _exponents(value: Any) -> tuple[Polynomial, ...]:
    if isinstance(value, _FORMS):
        return value.exponents if isinstance(value, _Exponentials) else ()
    return (Polynomial((jnp.log(jnp.abs(lax.stop_gradient(value))),)),)


def _form_of(kind: Any, polynomials: Sequence[Polynomial | None]) -> Any:
    usable = 0 < len(polynomials) <= _MOST_BRANCHES and all(p is not None for p in polynomials)
    return kind(tuple(polynomials)) if usable else _UNKNOWN


def _combined(operation: Callable[..., Polynomial | None], left: Any, right: Any) -> Any:
    pairs = itertools.product(_branches(left), _branches(right))
    return _form_of(_Piecewise, [operation(*pair) for pair in pairs])


def _either(values: Sequence[Any]) -> Any:
    parts = [_branches(value) for value in values]
    return _form_of(_Piecewise, [*itertools.chain(*parts)]) if all(parts) else _UNKNOWN


def _sum(left: Any, right: Any) -> Any:
    if isinstance(left, _Exponentials) or isinstance(right, _Exponentials):
        parts = _exponents(left), _exponents(right)
        return _form_of(_Exponentials, parts[0] + parts[1]) if all(parts) else _UNKNOWN
    return _combined(Polynomial.plus, left, right)


def _product(left: Any, right: Any) -> Any:
    if isinstance(left, _Exponentials) or isinstance(right, _Exponentials):
        pairs = itertools.product(_exponents(left), _exponents(right))
        return _form_of(_Exponentials, [p.plus(q) for p, q in pairs])
    return _combined(Polynomial.times, left, right)


def _squared(value: Any) -> Any:
    if isinstance(value, _Exponentials):  # A cross term is never larger than both of its squares.
        return _Exponentials(tuple(p.plus(p) for p in value.exponents))
    return _form_of(_Piecewise, [p.times(p) for p in _branches(value)])


def _is_a_square(name: str, equation: Any, inputs: list[Any]) -> bool:
    if name == "pow":
        return isinstance(equation.invars[1], Literal) and bool(np.all(inputs[1] == 2))
    return name == "integer_pow" and equation.params["y"] == 2


def _along(value: Any, axes: Sequence[int]) -> list[Any]:
    """The slices of a form along the one axis that is reduced."""
    polynomials = _branches(value) or _exponents(value)
    if len(axes) != 1 or len(polynomials) != 1:
        return [_UNKNOWN]
    (whole,), (axis,) = polynomials, axes
    if axis >= len(whole.shape) or whole.shape[axis] > _MOST_BRANCHES:
        return [_UNKNOWN]

    def part(index: int) -> Polynomial:
        return whole.mapped(lambda c: jnp.take(jnp.broadcast_to(c, whole.shape), index, axis))

    return [type(value)((part(index),)) for index in range(whole.shape[axis])]


def _pairs(items: Sequence[Any]) -> Any:
    return itertools.combinations(items, 2)


def _seams_of_ndtr(jaxpr: Jaxpr) -> list[Any]:
    """JAX's normal distribution function changes from erf(x) to erfc|x|. That is no kink."""
    erf, erfc = (
        [x.invars[0] for x in jaxpr.eqns if x.primitive.name == name] for name in ("erf", "erfc")
    )
    sizes = [x for x in jaxpr.eqns if x.primitive.name == "abs" and x.outvars[0] in erfc]
    arguments = [x.invars[0] for x in sizes if x.invars[0] in erf]
    return [x for x in jaxpr.eqns if x.primitive.name in ("abs", "gt") and x.invars[0] in arguments]
