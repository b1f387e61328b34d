"""Averages over a standard normal variable, and the control of their accuracy.

The derivative of an average is the average of the derivative. Differentiating a quadrature
therefore makes one new quadrature, of the integrand together with its slopes in the few numbers
that it closes over. Its cost does not depend on how many unknowns those numbers depend on.
"""

import contextlib
import dataclasses
import functools
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr
from jax.typing import ArrayLike

from jaxrs._numerics import pieces, rules
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.special import density
from jaxrs._numerics.staging import is_traced, opened

_Places = ArrayLike | Sequence[ArrayLike]
_Integrand = Callable[[Array, list[Array]], Any]

_AGREEMENT = 1e-10
_FIRST_TRUSTED_LEVEL = 4
_LAST_LEVEL = len(rules.SIZES) - 1
_FARTHEST_FEATURE = 40.0  # The Gaussian underflows before this.


@dataclasses.dataclass(eq=False)
class Quadrature:
    """The level that every `gaussian_mean` takes inside `at_level`, and how deep they nested."""

    level: Array | None
    depth: int = 0
    deepest: int = 0


# Part of the key of JAX's caches, so a user's jitted helper is traced again for each Quadrature.
_current = jax.make_user_context(None)


@contextlib.contextmanager
def at_level(level: ArrayLike) -> Iterator[Quadrature]:
    """Make every `gaussian_mean` take one rule. The caller answers for its accuracy."""
    quadrature = Quadrature(jnp.asarray(level, dtype=int))
    try:
        with _current(quadrature):
            yield quadrature
    finally:
        quadrature.level = None  # The caches outlive the trace that the level belongs to.


def gaussian_mean(
    f: Callable[[Array], Any], /, *, center: _Places | None = None, width: _Places | None = None
) -> Any:
    """The mean of f(z) over a standard normal z, ∫Dz f(z).

    The rule is refined until the mean and the derivatives taken of it are right to 1e-8. Where that
    fails the result is NaN or, inside a model, the point is flagged `Status.INACCURATE`.

    Args:
        f: Called with one scalar. It may return an array or a tuple, and may itself call
            `gaussian_mean`.
        center: Where f has a step, a peak or a kink, or a list of such places. The default is 0.
            The rule moves with it under differentiation, so even the derivatives of a
            discontinuous f are right.
        width: The scale of that feature; 0 for a true step or kink. With a width, the nodes crowd
            around the feature, and about a hundred resolve it however narrow it is. Each of
            several features is treated as a step, which serves for any width.
    """
    require_float64()
    center, width = _checked_features(center, width)
    if center.ndim:
        f, center, width = pieces.unfolded(_weighted(f), center), jnp.zeros(()), pieces.CORE
    if width is not None:
        far = ~(jnp.abs(center) < _FARTHEST_FEATURE)
        center, width = jnp.where(far, 0, center), jnp.where(far, jnp.inf, width)
    quadrature = _current.value
    with _nested_in(quadrature):
        function, constants = opened(f)

    def integrand(z: Array, constants: list[Array]) -> list[Array]:
        values = jax.tree.leaves(function(z, constants))
        return [
            jnp.asarray(value, complex if jnp.iscomplexobj(value) else float) for value in values
        ]

    level = None if quadrature is None else quadrature.level
    means = _integral(integrand, _has_loop(function.jaxpr), [center, *constants], width, level)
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
    if quadrature is None:
        yield
        return
    quadrature.depth += 1
    quadrature.deepest = max(quadrature.deepest, quadrature.depth)
    try:
        yield
    finally:
        quadrature.depth -= 1


def _integral(
    integrand: _Integrand,
    looping: bool,
    operands: list[Array],
    width: Array | None,
    level: Array | None,
) -> Any:
    """∫Dz integrand(z, operands[1:]), where operands[0] is the centre of the feature.

    A `looping` integrand, such as another integral, takes all its slopes in one pass, since the
    compiler would not merge the copies of its loop.
    """

    def moving(distance: Array, operands: list[Array]) -> Any:
        z = operands[0] + distance
        weight = density(z)
        return jax.tree.map(lambda value: weight * value, integrand(z, operands[1:]))

    def plain(z: Array, operands: list[Array]) -> Any:
        return integrand(z, operands[1:])

    return _quadrature(plain if width is None else moving, looping, operands, width, level)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _quadrature(
    term: _Integrand, looping: bool, operands: list[Array], width: Array | None, level: Array | None
) -> Any:
    if level is None:
        return _refined_sum(term, operands, width)
    return _sum(term, operands, width, level)


@functools.partial(_quadrature.defjvp, symbolic_zeros=True)
def _quadrature_jvp(
    term: _Integrand, looping: bool, primals: Any, tangents: Any
) -> tuple[Any, Any]:
    operands, width, level = primals
    moved = {
        index: tangent
        for index, tangent in enumerate(tangents[0])
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def with_slopes(z: Array, operands: list[Array]) -> Any:
        def slope(index: int) -> Any:
            def varied(operand: Array) -> Any:
                return term(z, [*operands[:index], operand, *operands[index + 1 :]])

            operand = jnp.asarray(operands[index])
            if operand.ndim == 0:
                return jax.jvp(varied, (operand,), (jnp.ones_like(operand),))
            return varied(operand), jax.jacfwd(varied)(operand)

        pairs = [slope(index) for index in moved]
        return pairs[0][0] if pairs else term(z, operands), [pair[1] for pair in pairs]

    def with_all_slopes(z: Array, operands: list[Array]) -> Any:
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
    means, slopes = _quadrature(sloped, looping, operands, width, level)
    return means, jax.tree.map(contract, means, *slopes)


def _sum(term: _Integrand, operands: list[Array], width: Array | None, level: Array) -> Any:
    """Apply the rule of one level."""
    rule = rules.plain(level) if width is None else rules.around(level, operands[0], width)
    terms = jax.jit(jax.vmap(term, in_axes=(0, None)), inline=True)

    def add_block(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        index, totals = carry
        nodes, weights = rule.block(index)

        def add(total: Array, values: Array) -> Array:
            return total + jnp.sum(weights.reshape(-1, *(1,) * total.ndim) * values, axis=0)

        return index + 1, jax.tree.map(add, totals, terms(nodes, operands))

    shapes = terms.eval_shape(jax.ShapeDtypeStruct((rules.BLOCK,), float), operands)
    zeros = jax.tree.map(lambda shape: jnp.zeros(shape.shape[1:], shape.dtype), shapes)
    start = jnp.asarray(0, int), zeros  # With no conversion in its test, `merging` knows this loop.
    return lax.while_loop(lambda carry: carry[0] < rule.blocks, add_block, start)[1]


def _refined_sum(term: _Integrand, operands: list[Array], width: Array | None) -> Any:
    """Climb the ladder until two rules agree; NaN where they never do."""

    def with_magnitudes(z: Array, operands: list[Array]) -> Any:
        values = term(z, operands)
        return values, jax.tree.map(jnp.abs, values)

    def climb(carry: Any) -> Any:
        level, previous, _, _ = carry
        means, magnitudes = _sum(with_magnitudes, operands, width, level)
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

    shapes = jax.eval_shape(term, np.float64(0), operands)
    unknown = jax.tree.map(lambda shape: jnp.full(shape.shape, jnp.nan, shape.dtype), shapes)
    start = (jnp.asarray(1), unknown, jax.tree.map(jnp.isfinite, unknown), jnp.asarray(False))
    _, means, agreed, _ = lax.while_loop(
        lambda carry: ~carry[3] & (carry[0] <= _LAST_LEVEL), climb, start
    )
    return jax.tree.map(lambda mean, same: jnp.where(same, mean, jnp.nan), means, agreed)
