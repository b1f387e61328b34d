"""Functions traced once, with their dead code removed and their true inputs known."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from jaxrs._numerics import internals

_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call")

SHARED = "jaxrs_shared"
"""The name by which a program shows a call of a `shared` function."""


def is_traced(value: object) -> bool:
    """Whether a JAX transformation stands between this value and its numbers."""
    return isinstance(value, jax.core.Tracer)


def numbers_of(tree: Any) -> Any:
    """The tree with NumPy arrays in place of those that are only being differentiated.

    Under `jit` or `vmap` there are no numbers yet, and the result is None.
    """
    leaves, structure = jax.tree.flatten(tree)
    plain = [jax.lax.stop_gradient(leaf) if is_traced(leaf) else leaf for leaf in leaves]
    if any(map(is_traced, plain)):
        return None
    return jax.tree.unflatten(structure, map(np.asarray, plain))


def forget_traces() -> None:
    """Empty the one cache of JAX's that has no limit. `jax.clear_caches` would also drop all that
    the user has compiled. JAX has no public name for it, so a later version may just keep it."""
    with contextlib.suppress(ImportError, AttributeError):
        from jax._src.interpreters import partial_eval

        partial_eval.trace_to_jaxpr.cache_clear()


def called(equation: Any) -> ClosedJaxpr | None:
    """The program that an equation does nothing but call, if it does."""
    if equation.primitive.name not in _CALLS:
        return None
    return equation.params.get("jaxpr") or equation.params["call_jaxpr"]


def name_of(equation: Any) -> str:
    """That of its primitive, or of the function that it calls."""
    inner = called(equation)
    return str(internals.unclosed(inner).debug_info.func_name if inner else equation.primitive.name)


def interpreted(
    jaxpr: Jaxpr, inputs: Sequence[Any], rule: Callable[[Any, list[Any]], Sequence[Any]]
) -> Callable[[Sequence[Any]], list[Any]]:
    """Run a program on its constants and then its arguments, with rule(equation, its inputs) for
    the results of each equation. The function that is returned reads any of its variables."""
    known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

    def read(variables: Sequence[Any]) -> list[Any]:
        return [v.val if isinstance(v, Literal) else known[v] for v in variables]

    for equation in jaxpr.eqns:
        known |= zip(equation.outvars, rule(equation, read(equation.invars)), strict=True)
    return read


def apply(equation: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """The results of an equation."""
    results = equation.primitive.bind(*inputs, **equation.params)
    return results if equation.primitive.multiple_results else [results]


def evaluated(jaxpr: Jaxpr, equation: Any, inputs: Sequence[Any]) -> Sequence[Any]:
    """The same for any equation of a program, with its own rules for derivatives."""
    given = {
        v: x for v, x in zip(equation.invars, inputs, strict=True) if not isinstance(v, Literal)
    }
    alone = jaxpr.replace(
        constvars=[*given],
        invars=[],
        outvars=equation.outvars,
        eqns=[equation],
        debug_info=jaxpr.debug_info.with_unknown_names(),
    )
    return jax.tree.leaves(jaxpr_as_fun(internals.closed(alone, [*given.values()]))())


def once(values: Any) -> Any:
    """The values, computed once. XLA copies cheap arithmetic into every kernel that uses it,
    however long the chain, but never copies a division.

    Each element has a divisor of its own, since XLA would turn a shared one into a factor.
    """
    return jax.tree.map(lambda value: value / jnp.where(jnp.isnan(value), 2.0, 1.0), values)


def shared(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function with a loop, traced only once. Its calls then hold the very same program, so
    those with the same arguments are merged before they are compiled."""

    def call(*arguments: Any) -> Any:
        return function(*arguments)

    call.__name__ = SHARED
    return jax.jit(call)


def constant(function: Callable[[], Any]) -> Any:
    """What the function returns, with nothing that it closes over being differentiated."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    results = jaxpr_as_fun(
        internals.closed(internals.unclosed(traced), jax.lax.stop_gradient(traced.consts))
    )()
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


@dataclasses.dataclass(frozen=True, eq=False)
class Opened:
    """A function of one argument that also takes the values which it had closed over."""

    jaxpr: Jaxpr
    results: Any  # The structure of their tree.

    def __call__(self, x: Any, operands: list[Any]) -> Any:
        return jax.tree.unflatten(
            self.results, jaxpr_as_fun(internals.closed(self.jaxpr, operands))(x)
        )


def opened(f: Callable[[Any], Any], like: Any = 0.0) -> tuple[Opened, list[Any]]:
    """The function in that form, for arguments `like` this one, and those values."""
    traced, shapes = jax.make_jaxpr(f, return_shape=True)(np.asarray(like, float))
    # A NumPy array that the caller maps over would reach `custom_jvp` raw, which JAX cannot take.
    operands = [value.copy() if is_traced(value) else value for value in traced.consts]
    return Opened(internals.unclosed(traced), jax.tree.structure(shapes)), operands


class Staged:
    """A function at fixed shapes. Differentiating it does not run the Python again.

    Attributes:
        result: The shapes of what it returns.
        reads: The arguments' tree, with True at each leaf that the result depends on.
        captures_tracers: Whether it closes over a value of an enclosing transformation.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any) -> None:
        traced, self.result = jax.make_jaxpr(function, return_shape=True)(*examples)
        pruned, self._read = dce_jaxpr(internals.unclosed(traced), [True] * len(traced.out_avals))
        self._run = jax.jit(jaxpr_as_fun(internals.closed(pruned, traced.consts)), inline=True)
        self.reads = jax.tree.unflatten(jax.tree.structure(examples), self._read)
        self.captures_tracers = any(map(is_traced, traced.consts))

    def __call__(self, *arguments: Any) -> Any:
        leaves = zip(jax.tree.leaves(arguments), self._read, strict=True)
        results = self._run(*(leaf for leaf, read in leaves if read))
        return jax.tree.unflatten(jax.tree.structure(self.result), results)
