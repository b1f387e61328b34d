"""Averages over a standard normal variable, and the control of their accuracy."""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
import math
import numbers
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Jaxpr
from jax.typing import ArrayLike

from jaxrs._numerics import cubature, fitted, pieces, rules
from jaxrs._numerics.derivatives import smooth_unless
from jaxrs._numerics.features import Features, features
from jaxrs._numerics.layout import ravel
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.special import density
from jaxrs._numerics.staging import SHARED, Opened, forget_traces, is_traced, opened
from jaxrs._numerics.summation import Climb, Integrand, Placer, weighted_sum

_Places = ArrayLike | Sequence[ArrayLike]


_LONG_CLIMB = Climb(4, len(rules.SIZES) - 1, 1e-10)
_SHORT_CLIMB = Climb(2, cubature.LAST_LEVEL, 2e-9)  # Of a product rule, whose levels cost far more.
_DEEPEST = 4
_FARTHEST_FEATURE = 40.0  # The Gaussian underflows before this.


@dataclasses.dataclass(eq=False)
class Quadrature:
    """The level that every `gaussian_mean` takes inside `at_level`, and how deep they nested."""

    level: Array | None
    fitted: bool = True  # Whether an integrand is searched for its features.
    deepest: int = 0
    sample: float | tuple[float, ...] | None = None  # Or else, the only nodes: see `sampled_at`.


# Part of the key of JAX's caches, so a user's jitted helper is traced again for each Quadrature.
_current = jax.make_user_context(None)
_depth = contextvars.ContextVar("depth", default=0)

# JAX also traces its own functions again for each Quadrature, and keeps those traces for ever, at
# about 0.5 MB a time. They are dropped whenever this many Quadratures have been made.
_MOST_REMEMBERED, _made = 32, itertools.count(1)

_SKETCH = Quadrature(None, sample=0.0)
"""An inner integrand at z = 0 shows an outer integral where it may turn."""


@contextlib.contextmanager
def at_level(level: ArrayLike, fitted: bool = True) -> Iterator[Quadrature]:
    """Make every `gaussian_mean` take one rule. The caller answers for its accuracy."""
    if next(_made) % _MOST_REMEMBERED == 0:
        forget_traces()
    quadrature = Quadrature(jnp.asarray(level, dtype=int), fitted)
    try:
        with _current(quadrature):
            yield quadrature
    finally:
        quadrature.level = None  # The caches outlive the trace that the level belongs to.


def level_for(depth: int) -> Array | None:
    """The level in force, for a rule of another kind that costs as much as integrals this deep.

    It is None outside a model, where the caller must refine the rule itself.
    """
    if (quadrature := _current.value) is None:
        return None
    quadrature.deepest = max(quadrature.deepest, depth)
    return jnp.asarray(0) if quadrature.level is None else quadrature.level


def must_nest() -> bool:
    """Whether nested integrals may not give way to another method here.

    Inside an integrand that method would run at every node. And the values of rules that are not
    `fitted` identify a model in its stores, so they never change.
    """
    return _depth.get() > 0 or (_current.value is not None and not _current.value.fitted)


def sampled_at(nodes: float | tuple[float, ...]) -> Any:
    """A context in which every `gaussian_mean` is the plain mean of its integrand at these nodes.

    That is no integral, but its program has no loop, and shows what the integrand is made of.
    """
    return _current(Quadrature(None, sample=nodes))


def gaussian_mean(
    f: Callable[[Array], Any],
    /,
    *,
    center: _Places | None = None,
    width: _Places | None = None,
    shape: int | tuple[int, ...] = (),
) -> Any:
    """The mean of f(z) over a standard normal z, ∫Dz f(z).

    The nodes crowd around the turns, dips, kinks and steps of f, which are read from its formula.
    The rule is refined until the mean and the derivatives taken of it are right to 1e-8. Where that
    fails the result is NaN or, inside a model, the point is flagged `Status.INACCURATE`.

    Args:
        f: Called with one z, which is a scalar by default. It may return an array or a tuple, and
            may itself call
            `gaussian_mean`.
        center: Where f has a step, a peak or a kink, or a list of such places. It is needed only
            for one that is hidden behind another nonlinear function, as in `tanh(z) > 0.5`. The
            rule moves with it under differentiation, so even the derivatives of a step are right.
        width: The scale of that feature; 0 for a true step or kink. With a width, no other feature
            is sought, and the centre is 0 by default. Each of several features is treated as a
            step, which serves for any width.
        shape: That of z, for up to 6 independent variables. Two are integrated one inside the
            other, with their features. More take a product rule, which suits a smooth f: with a
            kink it needs `Options(tolerance=...)`, and a step that moves has NaN derivatives.
    """
    require_float64()
    if shape != ():
        if center is not None or width is not None:
            raise ValueError("gaussian_mean: center and width are for a scalar z, with no shape")
        return _over_an_array(f, shape)
    center, width = _checked_features(center, width)
    quadrature = _current.value
    if quadrature is not None and quadrature.sample is not None:
        nodes = jnp.asarray(quadrature.sample, float)
        if not nodes.ndim:
            return jax.tree.map(lambda value: 1.0 * value, f(nodes))
        return jax.tree.map(lambda values: values.mean(axis=0), jax.vmap(f)(nodes))
    if center.ndim:
        f, center, width = pieces.unfolded(_weighted(f), center), jnp.zeros(()), pieces.CORE
    with _nested_in(quadrature):
        function, constants = opened(f)
    looping = _has_loop(function.jaxpr)

    integrand = functools.partial(_leaves, function)
    if width is not None:
        integral = _around(integrand, constants, center, width)
    elif quadrature is None or quadrature.fitted:
        integral = _fitted(integrand, constants, _features(f, function, constants, looping))
    else:
        integral = _fitted(integrand, constants, None)
    return _evaluated(function, integral, "find. Say where it is with center= and width=")


def _over_an_array(f: Callable[[Array], Any], given: Any) -> Any:
    shape = (given,) if isinstance(given, numbers.Integral) else given
    if not isinstance(shape, tuple | list) or not all(
        isinstance(size, numbers.Integral) and int(size) > 0 for size in shape
    ):
        raise ValueError(f"gaussian_mean: shape must hold positive integers, not {given!r}")
    if (count := math.prod(shape)) > cubature.MOST_DIMENSIONS:
        raise ValueError(
            f"gaussian_mean has {count} variables, and the limit is {cubature.MOST_DIMENSIONS}: "
            "the nodes grow as a power of their number. If f reads only a few combinations of "
            "them, integrate over those"
        )

    def of_vector(z: Array) -> Any:
        return f(z.reshape(shape))

    if count == 1:
        return gaussian_mean(of_vector)
    if count == 2:
        return gaussian_mean(lambda x: gaussian_mean(lambda y: of_vector(jnp.stack([x, y]))))
    line, quadrature = np.cos(1 + np.arange(count) ** 2), _current.value  # With no pattern.
    if quadrature is not None and quadrature.sample is not None:
        return gaussian_mean(lambda t: of_vector(t * line))
    with _nested_in(quadrature), _nested_in(quadrature):  # Its ladder is as long as that of two.
        function, constants = opened(of_vector, line)
    placer = functools.partial(cubature.rule, dimension=count)
    integral = _Integral(functools.partial(_leaves, function), placer, constants, (), _SHORT_CLIMB)
    means = _evaluated(function, integral, "resolve. A model can take Options(tolerance=...)")
    spoiler = _moving_steps(lambda t: of_vector(t * line + line[::-1] / 3))
    return jax.tree.map(lambda mean: mean + spoiler, means)


def _moving_steps(f: Callable[[Array], Any]) -> Array:
    """0, but with a derivative of NaN if f has a step whose place moves.

    The nodes of a product rule do not move with a step. Every rule would miss its share of the
    derivative, and so they would all agree on a wrong one.
    """
    with _current(_SKETCH):
        function, constants = opened(f)
    found = features(function.jaxpr, constants)
    if found is None or not found.kinks:
        return jnp.zeros(())
    places = found.centers[: found.kinks]
    fixed, constants = lax.stop_gradient((places, constants))

    def jumps(place: Array) -> Array:
        left, right = (ravel(_leaves(function, place + x, constants)) for x in (-1e-11, 1e-11))
        return (jnp.abs(right - left) > 1e-7 * (1 + jnp.abs(left))).any()

    return (smooth_unless(jax.vmap(jumps)(fixed), places) - places).sum()


def _leaves(function: Opened, z: Array, constants: list[Array]) -> list[Array]:
    values = jax.tree.leaves(function(z, constants))
    return [jnp.asarray(value, complex if jnp.iscomplexobj(value) else float) for value in values]


def _evaluated(function: Opened, integral: "_Integral", advice: str) -> Any:
    """The means, in the tree that the function returns."""
    level = None if _current.value is None else _current.value.level
    term, placer, operands, places, climb = integral
    means = weighted_sum(term, placer, _has_loop(function.jaxpr), climb, operands, places, level)
    if any(not is_traced(mean) and np.isnan(mean).any() for mean in means):
        warnings.warn(
            "gaussian_mean gave NaN: the integrand is not finite, or has a feature too sharp to "
            + advice,
            RuntimeWarning,
            stacklevel=3,
        )
    return jax.tree.unflatten(function.results, means)


def line_integral(f: Callable[[Array], Any], cuts: Array) -> Any:
    """∫dx f(x), for an f that lives on the scale 1 and may break at the cuts."""
    return gaussian_mean(pieces.unfolded(f, cuts), width=pieces.CORE)


def _weighted(f: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda z: jax.tree.map(lambda value: density(z) * value, f(z))


def _has_loop(jaxpr: Jaxpr) -> bool:
    """Whether it has a loop that each of its slopes would run again."""
    own = [eqn for eqn in jaxpr.eqns if eqn.params.get("name") != SHARED]
    inner = (getattr(value, "jaxpr", None) for eqn in own for value in _settings(eqn))
    return any(eqn.primitive.name == "while" for eqn in jaxpr.eqns) or any(
        _has_loop(program) for program in inner if isinstance(program, Jaxpr)
    )


def _settings(equation: Any) -> list[Any]:
    return jax.tree.leaves(list(equation.params.values()))


def _checked_features(center: Any, width: Any) -> tuple[Array, Any]:
    if width is None:
        if center is not None:
            raise ValueError("gaussian_mean: give a width beside the center (0 for a step)")
        return jnp.zeros(()), None
    if not any(map(is_traced, jax.tree.leaves(width))) and not (np.asarray(width) >= 0).all():
        raise ValueError(f"gaussian_mean: width must be zero or positive, not {width}")
    center, width = (jnp.asarray(x, float) for x in (0 if center is None else center, width))
    if center.ndim > 1 or width.shape not in ((), center.shape):
        raise ValueError(
            "gaussian_mean: center is a scalar or a list, with one width or one for each, but "
            f"their shapes are {center.shape} and {width.shape}. Map over integrals with jax.vmap"
        )
    return center, jnp.abs(lax.stop_gradient(width))


@contextlib.contextmanager
def _nested_in(quadrature: Quadrature | None) -> Iterator[None]:
    if (depth := _depth.get() + 1) > _DEEPEST:
        raise ValueError(
            f"gaussian_mean is nested {depth} deep, and the limit is {_DEEPEST}: the nodes of the "
            "integrals multiply, to billions. Gaussian variables that enter only through their sum "
            "are one, with the sum of their variances, and H integrates a step in closed form"
        )
    if quadrature is not None:
        quadrature.deepest = max(quadrature.deepest, depth)
    token = _depth.set(depth)
    try:
        yield
    finally:
        _depth.reset(token)


class _Integral(NamedTuple):
    """Σ weight · term(node, operands), over the rule placer(level, *places)."""

    term: Integrand
    placer: Placer
    operands: list[Array]
    places: tuple[Array, ...]
    climb: Climb = _LONG_CLIMB


def _features(
    f: Callable[[Array], Any], function: Opened, constants: list[Array], looping: bool
) -> Features | None:
    if looping:
        with _current(_SKETCH):
            function, constants = opened(lambda z: f(z))  # JAX remembers its trace of f itself.
    return features(function.jaxpr, constants)


def _around(integrand: Integrand, constants: list[Array], center: Array, width: Any) -> _Integral:
    """The integral about a feature that the caller has named. All nodes move with its centre."""
    far = ~(jnp.abs(center) < _FARTHEST_FEATURE)
    center, width = jnp.where(far, 0, center), jnp.where(far, jnp.inf, width)

    def term(distance: Array, operands: list[Array]) -> Any:
        z = operands[0] + distance
        weight = density(z)
        return jax.tree.map(lambda value: weight * value, integrand(z, operands[1:]))

    return _Integral(term, rules.around, [center, *constants], (lax.stop_gradient(center), width))


def _fitted(integrand: Integrand, constants: list[Array], found: Features | None) -> _Integral:
    """The integral over the features that were found."""
    if found is None:
        return _Integral(integrand, rules.plain, constants, ())
    count, centers = fitted.movable(found), lax.stop_gradient(found.centers)
    # Each is 0, but has the derivatives of its kink's place.
    shifts = [found.centers[k] - centers[k] for k in range(count)]

    def term(node: fitted.Node, operands: list[Array]) -> Any:
        if not count:
            return integrand(node.z, operands)
        z = node.z + sum(map(operator.mul, node.pull, operands))
        weight = density(z) * (1 + sum(map(operator.mul, node.stretch, operands)))
        return jax.tree.map(lambda value: weight * value, integrand(z, operands[count:]))

    placer = functools.partial(fitted.rule, kinks=count)
    return _Integral(term, placer, [*shifts, *constants], (centers, found.widths))
