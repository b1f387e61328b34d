"""Making a traced program smaller before it is compiled.

Differentiating twice repeats each special function many times over. XLA would find the repeats, but
only after JAX had lowered every copy, and the time of each of its passes grows with the program.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, Var, jaxpr_as_fun
from jax.interpreters.partial_eval import dce_jaxpr

from jaxrs._numerics import internals
from jaxrs._numerics.staging import called

_WITH_BODIES = ("while", "cond", "scan")


def compact(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function by way of its `simplified` program, for a `vmap` or a `jit` to go through."""

    def run(*arguments: Any) -> Any:
        # JAX keeps a trace while its function lives, and a rule in the trace may keep the function
        # alive in turn, with its whole model. This copy of the function goes at once.
        copy = functools.partial(function)
        traced, shapes = jax.make_jaxpr(copy, return_shape=True)(*arguments)
        results = jaxpr_as_fun(simplified(traced))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return run


def simplified(program: ClosedJaxpr) -> ClosedJaxpr:
    """The same values, with calls inlined and with repeated and unused equations dropped.

    Any rules for its derivatives are lost.
    """
    if program.effects:
        return program
    jaxpr, block = internals.unclosed(program), _Block()
    results = block.read(jaxpr, [*jaxpr.constvars, *jaxpr.invars])
    flat = jaxpr.replace(eqns=block.equations, outvars=results)
    return internals.closed(
        dce_jaxpr(flat, [True] * len(results), instantiate=True)[0], program.consts
    )


class _Block:
    """A list of equations in which none is repeated."""

    def __init__(self) -> None:
        self.equations: list[Any] = []
        self._seen: dict[Hashable, list[Var]] = {}

    def read(self, jaxpr: Any, inputs: Sequence[Any]) -> list[Any]:
        """Append a program, and return what stands for its results."""
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

        def renamed(atoms: Sequence[Any]) -> list[Any]:
            return [atom if isinstance(atom, Literal) else known[atom] for atom in atoms]

        for equation in jaxpr.eqns:
            inner, operands = called(equation), renamed(equation.invars)
            if inner is not None and not inner.consts:
                results = self.read(internals.unclosed(inner), operands)
            else:
                results = self._add(equation, operands)
            known.update(zip(equation.outvars, results, strict=True))
        return renamed(jaxpr.outvars)

    def _add(self, equation: Any, operands: list[Any]) -> list[Var]:
        params = equation.params
        key: Hashable = equation.primitive, tuple(params.items()), *map(_name, operands)
        try:
            hash(key)
        except TypeError:  # As for `lax.custom_root` in jax 0.11.
            key = object()
        if key not in self._seen:
            if equation.primitive.name in _WITH_BODIES:
                params = {name: _within(value) for name, value in params.items()}
            self._seen[key] = results = [Var(old.aval) for old in equation.outvars]
            self.equations.append(equation.replace(invars=operands, outvars=results, params=params))
        return self._seen[key]


def _name(atom: Any) -> Hashable:
    """A literal is known by its bits, so that 0 and −0 stay apart."""
    return (atom.aval, np.asarray(atom.val).tobytes()) if isinstance(atom, Literal) else atom


def _within(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_within, value))
    return simplified(value) if isinstance(value, ClosedJaxpr) else value
