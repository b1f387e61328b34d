"""Averages over a standard normal variable, and the control of their accuracy.

The derivative of an average is the average of the derivative. Differentiating a quadrature
therefore makes one new quadrature, of the integrand together with its slopes in the few numbers
that it closes over. Its cost does not depend on how many unknowns those numbers depend on.
"""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr
from jax.typing import ArrayLike

from jaxrs._numerics import fitted, pieces, rules
from jaxrs._numerics.features import Features, features
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.special import density
from jaxrs._numerics.staging import Opened, forget_traces, is_traced, opened

_Places = ArrayLike | Sequence[ArrayLike]
_Integrand = Callable[[Any, list[Array]], Any]
_Placer = Callable[..., rules.Rule]
"""Makes a rule from a level and some arrays, which are not differentiated."""

_AGREEMENT = 1e-10
_FIRST_TRUSTED_LEVEL = 4
_LAST_LEVEL = len(rules.SIZES) - 1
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


def sampled_at(nodes: float | tuple[float, ...]) -> Any:
    """A context in which every `gaussian_mean` is the plain mean of its integrand at these nodes.

    That is no integral, but its program has no loop, and shows what the integrand is made of.
    """
    return _current(Quadrature(None, sample=nodes))


def gaussian_mean(
    f: Callable[[Array], Any], /, *, center: _Places | None = None, width: _Places | None = None
) -> Any:
    """The mean of f(z) over a standard normal z, ∫Dz f(z).

    The nodes crowd around the turns, dips, kinks and steps of f, which are read from its formula.
    The rule is refined until the mean and the derivatives taken of it are right to 1e-8. Where that
    fails the result is NaN or, inside a model, the point is flagged `Status.INACCURATE`.

    Args:
        f: Called with one scalar. It may return an array or a tuple, and may itself call
            `gaussian_mean`.
        center: Where f has a step, a peak or a kink, or a list of such places. It is needed only
            for one that is hidden behind another nonlinear function, as in `tanh(z) > 0.5`. The
            rule moves with it under differentiation, so even the derivatives of a step are right.
        width: The scale of that feature; 0 for a true step or kink. With a width, no other feature
            is sought, and the centre is 0 by default. Each of several features is treated as a
            step, which serves for any width.
    """
    require_float64()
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

    def integrand(z: Array, constants: list[Array]) -> list[Array]:
        values = jax.tree.leaves(function(z, constants))
        return [
            jnp.asarray(value, complex if jnp.iscomplexobj(value) else float) for value in values
        ]

    level = None if quadrature is None else quadrature.level
    if width is not None:
        integral = _around(integrand, constants, center, width)
    elif quadrature is None or quadrature.fitted:
        integral = _fitted(integrand, constants, _features(f, function, constants, looping))
    else:
        integral = _fitted(integrand, constants, None)
    term, placer, operands, places = integral
    means = _quadrature(term, placer, looping, operands, places, level)
    if any(not is_traced(mean) and np.isnan(mean).any() for mean in means):
        warnings.warn(
            "gaussian_mean gave NaN: the integrand is not finite, or has a feature too sharp to "
            "find. Say where it is with center= and width=",
            RuntimeWarning,
            stacklevel=2,
        )
    return jax.tree.unflatten(function.results, means)


def line_integral(f: Callable[[Array], Any], cuts: Array) -> Any:
    """∫dx f(x), for an f that lives on the scale 1 and may break at the cuts."""
    return gaussian_mean(pieces.unfolded(f, cuts), width=pieces.CORE)


def _weighted(f: Callable[[Array], Any]) -> Callable[[Array], Any]:
    return lambda z: jax.tree.map(lambda value: density(z) * value, f(z))


def _has_loop(jaxpr: Jaxpr) -> bool:
    inner = (getattr(value, "jaxpr", None) for eqn in jaxpr.eqns for value in _settings(eqn))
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

    term: _Integrand
    placer: _Placer
    operands: list[Array]
    places: tuple[Array, ...]


def _features(
    f: Callable[[Array], Any], function: Opened, constants: list[Array], looping: bool
) -> Features | None:
    if looping:
        with _current(_SKETCH):
            function, constants = opened(lambda z: f(z))  # JAX remembers its trace of f itself.
    return features(function.jaxpr, constants)


def _around(integrand: _Integrand, constants: list[Array], center: Array, width: Any) -> _Integral:
    """The integral about a feature that the caller has named. All nodes move with its centre."""
    far = ~(jnp.abs(center) < _FARTHEST_FEATURE)
    center, width = jnp.where(far, 0, center), jnp.where(far, jnp.inf, width)

    def term(distance: Array, operands: list[Array]) -> Any:
        z = operands[0] + distance
        weight = density(z)
        return jax.tree.map(lambda value: weight * value, integrand(z, operands[1:]))

    return _Integral(term, rules.around, [center, *constants], (lax.stop_gradient(center), width))


def _fitted(integrand: _Integrand, constants: list[Array], found: Features | None) -> _Integral:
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


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _quadrature(
    term: _Integrand,
    placer: _Placer,
    looping: bool,
    operands: list[Array],
    places: tuple[Array, ...],
    level: Array | None,
) -> Any:
    """The sum by the rule of a level, or else by as fine a rule as it needs.

    A `looping` integrand, such as another integral, takes all its slopes in one pass, since the
    compiler would not merge the copies of its loop.
    """
    if level is None:
        return _refined_sum(term, operands, lambda level: placer(level, *places))
    return _sum(term, operands, placer(level, *places))


@functools.partial(_quadrature.defjvp, symbolic_zeros=True)
def _quadrature_jvp(
    term: _Integrand, placer: _Placer, looping: bool, primals: Any, tangents: Any
) -> tuple[Any, Any]:
    operands, places, level = primals
    moved = {
        index: tangent
        for index, tangent in enumerate(tangents[0])
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def with_slopes(z: Any, operands: list[Array]) -> Any:
        def slope(index: int) -> Any:
            def varied(operand: Array) -> Any:
                return term(z, [*operands[:index], operand, *operands[index + 1 :]])

            operand = jnp.asarray(operands[index])
            if operand.ndim == 0:
                return jax.jvp(varied, (operand,), (jnp.ones_like(operand),))
            return varied(operand), jax.jacfwd(varied)(operand)

        pairs = [slope(index) for index in moved]
        return pairs[0][0] if pairs else term(z, operands), [pair[1] for pair in pairs]

    def with_all_slopes(z: Any, operands: list[Array]) -> Any:
        def varied(chosen: list[Array]) -> Any:
            new = dict(zip(moved, chosen, strict=True))
            return (term(z, [new.get(index, old) for index, old in enumerate(operands)]),) * 2

        slopes, values = jax.jacfwd(varied, has_aux=True)([operands[index] for index in moved])
        return values, [
            jax.tree.map(lambda _, row, k=k: row[k], values, slopes) for k in range(len(moved))
        ]

    def contract(mean: Array, *slopes: Array) -> Array:
        if level is None:  # A mean that failed has no derivative either.
            slopes = tuple((slope.T + 0 * mean.T).T for slope in slopes)
        changes = (
            slope * tangent if tangent.ndim == 0 else jnp.tensordot(slope, tangent, tangent.ndim)
            for slope, tangent in zip(slopes, moved.values(), strict=True)
        )
        return functools.reduce(operator.add, changes) if moved else jnp.zeros_like(mean)

    sloped = with_all_slopes if looping and len(moved) > 1 else with_slopes
    means, slopes = _quadrature(sloped, placer, looping, operands, places, level)
    return means, jax.tree.map(contract, means, *slopes)


def _sum(term: _Integrand, operands: list[Array], rule: rules.Rule) -> Any:
    """Apply one rule, block by block."""
    terms = jax.jit(jax.vmap(term, in_axes=(0, None)), inline=True)

    def add_block(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        index, totals = carry
        nodes, weights = rule.block(index)

        def add(total: Array, values: Array) -> Array:
            return total + jnp.sum(weights.reshape(-1, *(1,) * total.ndim) * values, axis=0)

        return index + 1, jax.tree.map(add, totals, terms(nodes, operands))

    shapes = terms.eval_shape(jax.eval_shape(rule.block, jnp.asarray(0, int))[0], operands)
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape[1:], shape.dtype), shapes)
    start = jnp.asarray(0, int), zeros  # With no conversion in its test, `fusion` knows this loop.
    return lax.while_loop(lambda carry: carry[0] < rule.blocks, add_block, start)[1]


def _refined_sum(
    term: _Integrand, operands: list[Array], rule_at: Callable[[Array], rules.Rule]
) -> Any:
    """Climb the ladder until two rules agree; NaN where they never do."""

    def with_magnitudes(z: Any, operands: list[Array]) -> Any:
        values = term(z, operands)
        return values, jax.tree.map(jnp.abs, values)

    def climb(carry: Any) -> Any:
        level, previous, _, _ = carry
        means, magnitudes = _sum(with_magnitudes, operands, rule_at(level))
        total = sum(jnp.nansum(magnitude) for magnitude in jax.tree.leaves(magnitudes))
        agreed = jax.tree.map(
            lambda new, old, size: jnp.abs(new - old) <= _AGREEMENT * size + 1e-16 * total,
            means,
            previous,
            magnitudes,
        )
        pairs = zip(jax.tree.leaves(agreed), jax.tree.leaves(means), strict=True)
        done = jnp.stack([jnp.all(same | ~jnp.isfinite(mean)) for same, mean in pairs]).all()
        # An integrand that is zero at every node may yet have a narrow peak between them.
        hidden = (total == 0) & (level < 10)
        return jnp.maximum(level + 1, _FIRST_TRUSTED_LEVEL), means, agreed, done & ~hidden

    shapes = jax.eval_shape(lambda: _sum(term, operands, rule_at(jnp.asarray(0))))
    unknown = jax.tree.map(lambda shape: jnp.full(shape.shape, jnp.nan, shape.dtype), shapes)
    start = (jnp.asarray(1), unknown, jax.tree.map(jnp.isfinite, unknown), jnp.asarray(False))
    _, means, agreed, _ = lax.while_loop(
        lambda carry: ~carry[3] & (carry[0] <= _LAST_LEVEL), climb, start
    )
    return jax.tree.map(lambda mean, same: jnp.where(same, mean, jnp.nan), means, agreed)
