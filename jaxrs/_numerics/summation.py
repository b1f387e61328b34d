"""Applying a quadrature rule, refining it, and differentiating the result.

The derivative of an average is the average of the derivative. Differentiating a quadrature
therefore makes one new quadrature, of the integrand together with its slopes in the few numbers
that it closes over. Its cost does not depend on how many unknowns those numbers depend on.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxrs._numerics import rules

Integrand = Callable[[Any, list[Array]], Any]
Placer = Callable[..., rules.Rule]
"""Makes a rule from a level and some arrays, which are not differentiated."""


class Climb(NamedTuple):
    """How an integral outside a model is refined, until two rules agree."""

    first_trusted: int
    last: int
    agreement: float


_Name = tuple[int, ...]
"""That of a derivative: the indices of the operands in which it is taken."""


@dataclasses.dataclass(frozen=True, eq=False)
class _WithSlopes:
    """An integrand that gives a dict of the derivatives with these names. The value's is ()."""

    function: Integrand
    names: list[_Name]

    def __call__(self, z: Any, operands: list[Array]) -> Any:
        return self.function(z, operands)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2, 3))
def weighted_sum(
    term: Integrand,
    placer: Placer,
    looping: bool,
    climb: Climb,
    operands: list[Array],
    places: tuple[Array, ...],
    level: Array | None,
) -> Any:
    """The sum by the rule of a level, or else by as fine a rule as it needs.

    A `looping` integrand, such as another integral, takes all its slopes in one pass, since the
    compiler would not merge the copies of its loop.
    """
    if level is None:
        return _refined_sum(term, operands, lambda level: placer(level, *places), climb)
    return _sum(term, operands, placer(level, *places))


@functools.partial(weighted_sum.defjvp, symbolic_zeros=True)
def _weighted_sum_jvp(
    term: Integrand, placer: Placer, looping: bool, climb: Climb, primals: Any, tangents: Any
) -> tuple[Any, Any]:
    operands, places, level = primals
    is_bare = not isinstance(term, _WithSlopes)
    known = (
        term if isinstance(term, _WithSlopes) else _WithSlopes(lambda *at: {(): term(*at)}, [()])
    )
    moved = {
        index: tangent
        for index, tangent in enumerate(tangents[0])
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def with_slopes(z: Any, operands: list[Array]) -> Any:
        def slope(index: int) -> Any:
            def varied(operand: Array) -> Any:
                return known(z, [*operands[:index], operand, *operands[index + 1 :]])

            operand = jnp.asarray(operands[index])
            if operand.ndim == 0:
                return jax.jvp(varied, (operand,), (jnp.ones_like(operand),))
            return varied(operand), jax.jacfwd(varied)(operand)

        pairs = [slope(index) for index in moved]
        return pairs[0][0] if pairs else known(z, operands), [pair[1] for pair in pairs]

    def with_all_slopes(z: Any, operands: list[Array]) -> Any:
        def varied(chosen: list[Array]) -> Any:
            new = dict(zip(moved, chosen, strict=True))
            return (known(z, [new.get(index, old) for index, old in enumerate(operands)]),) * 2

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

    def further(name: _Name, index: int) -> _Name:
        """Derivatives in scalars commute, so one name serves for them in any order."""
        name = (*name, index)
        return name if any(jnp.ndim(operands[k]) for k in name) else tuple(sorted(name))

    def distinct(z: Any, operands: list[Array]) -> dict[_Name, Any]:
        sloped = with_all_slopes if looping and len(moved) > 1 else with_slopes
        values, slopes = sloped(z, operands)
        pairs = zip(moved, slopes, strict=True)
        return {further(name, k): x for k, slope in pairs for name, x in slope.items()} | values

    names = {*known.names, *(further(name, k) for name in known.names for k in moved)}
    whole = _WithSlopes(distinct, sorted(names))
    sums = weighted_sum(whole, placer, looping, climb, operands, places, level)
    means = {name: sums[name] for name in known.names}
    slopes = [{name: sums[further(name, k)] for name in means} for k in moved]
    changes = jax.tree.map(contract, means, *slopes)
    return (means[()], changes[()]) if is_bare else (means, changes)


def _sum(term: Integrand, operands: list[Array], rule: rules.Rule) -> Any:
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
    term: Integrand, operands: list[Array], rule_at: Callable[[Array], rules.Rule], climb: Climb
) -> Any:
    """Climb the ladder until two rules agree; NaN where they never do."""

    def with_magnitudes(z: Any, operands: list[Array]) -> Any:
        values = term(z, operands)
        return values, jax.tree.map(jnp.abs, values)

    def next_level(carry: Any) -> Any:
        level, previous, _, _ = carry
        means, magnitudes = _sum(with_magnitudes, operands, rule_at(level))
        total = sum(jnp.nansum(magnitude) for magnitude in jax.tree.leaves(magnitudes))
        agreed = jax.tree.map(
            lambda new, old, size: jnp.abs(new - old) <= climb.agreement * size + 1e-16 * total,
            means,
            previous,
            magnitudes,
        )
        pairs = zip(jax.tree.leaves(agreed), jax.tree.leaves(means), strict=True)
        done = jnp.stack([jnp.all(same | ~jnp.isfinite(mean)) for same, mean in pairs]).all()
        # An integrand that is zero at every node may yet have a narrow peak between them.
        hidden = (total == 0) & (level < min(10, climb.last))
        return jnp.maximum(level + 1, climb.first_trusted), means, agreed, done & ~hidden

    shapes = jax.eval_shape(lambda: _sum(term, operands, rule_at(jnp.asarray(0))))
    unknown = jax.tree.map(lambda shape: jnp.full(shape.shape, jnp.nan, shape.dtype), shapes)
    start = (jnp.asarray(1), unknown, jax.tree.map(jnp.isfinite, unknown), jnp.asarray(False))
    _, means, agreed, _ = lax.while_loop(
        lambda carry: ~carry[3] & (carry[0] <= climb.last), next_level, start
    )
    return jax.tree.map(lambda mean, same: jnp.where(same, mean, jnp.nan), means, agreed)
