"""`solve` and `states`: one point of parameter space."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrs._numerics.staging import is_traced
from jaxrs._problem import arguments
from jaxrs._problem.landscape import Values
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.state import State
from jaxrs._solve import record
from jaxrs._solve.solver import Solver, solver_for


def solve(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    init: Mapping[str, ArrayLike] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> State:
    """The equilibrium state of a model.

    It works under `jit`, `vmap`, `grad`, `jacfwd` and `hessian`. Where the state is not `ok`, its
    outputs and their derivatives are NaN; masking them leaves other gradients clean.

    Args:
        model: What to solve.
        params: Parameters as a mapping, instead of or besides the keywords.
        init: A state, or values of some order parameters. The result is then the stable state that
            they lead to, which need not be the equilibrium.
        options: Settings of the search.
        **parameters: One value for each parameter.

    Raises:
        TypeError: A parameter is missing or unknown.
        ValueError: A value has the wrong shape or lies outside its domain. Under a JAX
            transformation the latter flags the point `OUT_OF_DOMAIN` instead.
    """
    model = arguments.posed(model, params, parameters)
    values = _values(model, params, parameters)
    options = arguments.checked_options(model, options, init)
    solver = solver_for(model, {name: value.shape for name, value in values.items()}, options)
    start = None
    if init is not None:
        given = arguments.starting_values(model, init)
        start = {name: arguments.as_real(name, value) for name, value in given.items()}
        for name, value in start.items():
            arguments.check_start(model, name, value, value.shape, solver.landscape.shapes[name])
    return _with_evidence(solver, *solver.state(values, start, options.state))


def states(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> list[State]:
    """Every stable state that a thorough search finds: the equilibrium, then the metastable ones.

    The arguments are those of `solve`. With no stable state the list is empty, and `solve` says
    why. A state whose place in the order is in doubt is listed, but flagged. The length varies, so
    this works under `grad` but not under `jit` or `vmap`: there, use `Options(state=1)`.
    """
    model = arguments.posed(model, params, parameters)
    values = _values(model, params, parameters)
    options = arguments.checked_options(model, options, None)
    shapes = {name: value.shape for name, value in values.items()}
    solver = solver_for(model, shapes, options, thorough=True)
    choices, candidates = solver.ranked(values, None, solver.most_states)
    if is_traced(choices.present):
        raise TypeError("states cannot run under jit or vmap: use solve with Options(state=...)")
    places = np.flatnonzero(choices.present)
    found = (solver.attached(values, choices, candidates, place) for place in places)
    return [_with_evidence(solver, *parts) for parts in found]


def _with_evidence(solver: Solver, state: State, table: Array) -> State:
    state._evidence = record.evidence(solver.chart, table)
    return state


def _values(model: Model, params: Mapping[str, Any] | None, named: dict[str, Any]) -> Values:
    given = arguments.gather(model, params, named)
    values = {name: arguments.as_real(name, value) for name, value in given.items()}
    for name, value in values.items():
        advice = "use sweep or jax.vmap for many values, and Parameter(rank=...) for a vector"
        if value.ndim < model.parameters[name].rank:
            advice = "give each of its elements"
        arguments.check_rank(model, name, value.shape, advice)
        arguments.check_domain(model, name, value)
    arguments.check_together(model, values)
    return values
