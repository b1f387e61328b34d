"""`solve`, `states` and `check`: one point of parameter space."""

import functools
from collections.abc import Mapping
from typing import Any

from jax import Array
from jax.typing import ArrayLike

from jaxrs._compile.waiting import waiting
from jaxrs._numerics.staging import numbers_of
from jaxrs._problem import arguments
from jaxrs._problem.definition import Definition
from jaxrs._problem.landscape import Values
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.state import State
from jaxrs._solve import record, starts
from jaxrs._solve.inquiry.deferred import Deferred
from jaxrs._solve.inquiry.diagnosis import Diagnosis, diagnosed
from jaxrs._solve.inquiry.searches import Search, searched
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
    posed = arguments.posed(model, params, parameters)
    values = _values(posed, params, parameters)
    options = arguments.checked_options(posed, options, init)
    given = {} if init is None else arguments.starting_values(posed, init)
    given = {name: arguments.as_real(name, value) for name, value in given.items()}
    numbers = numbers_of((values, given))
    shapes = {name: value.shape for name, value in values.items()}
    with waiting(f"solving {posed.name}", options.progress):
        solver = solver_for(posed, shapes, options, sharing=numbers is not None)
        for name, value in given.items():
            arguments.check_start(posed, name, value, value.shape, solver.landscape.shapes[name])
        if numbers is None:
            start = starts.packed(solver.chart, given) if given else None
            return _with_evidence(solver, *solver.traced_state(values, start, options.state))
        start = starts.packed(solver.chart, numbers[1], (1,)) if given else None
        return _state(searched(solver, numbers[0], start, options.state + 1)[-1], values, options)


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
    posed = arguments.posed(model, params, parameters)
    values = _values(posed, params, parameters)
    options = arguments.checked_options(posed, options, None)
    if (numbers := numbers_of(values)) is None:
        raise TypeError("states cannot run under jit or vmap: use solve with Options(state=...)")
    shapes = {name: value.shape for name, value in values.items()}
    with waiting(f"finding the states of {posed.name}", options.progress):
        solver = solver_for(posed, shapes, options, thorough=True, sharing=True)
        found = searched(solver, numbers, None, None)
        return [_state(one, values, options, True) for one in found if one.choice.present]


def check(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> Diagnosis:
    """Check the sign of a model's free energy and the roles of its order parameters, at one point.

    It solves the model, and compares the curvatures at the stationary points with the roles. Where
    anything looks wrong, it tries the opposite sign and other roles, and names those that work.
    Each of those is compiled, which takes a few seconds. The arguments are those of `solve`: choose
    a point at which you expect a stable state.
    """
    posed = arguments.posed(model, params, parameters)
    options = arguments.checked_options(posed, options, None)
    if (numbers := numbers_of(_values(posed, params, parameters))) is None:
        raise TypeError("check cannot run under jit or vmap: give it plain numbers")
    with waiting(f"checking {posed.name}", options.progress):
        solver = solver_for(posed, {k: x.shape for k, x in numbers.items()}, options, sharing=True)
        return diagnosed(searched(solver, numbers)[0])


def _state(search: Search, values: Values, options: Options, thorough: bool = False) -> State:
    """The state that a search has chosen, as a function of the parameters' `values`."""
    solver, numbers, candidates, choice = search
    state = _with_evidence(solver, *solver.attached(values, numbers, choice, candidates))
    shapes = {name: value.shape for name, value in numbers.items()}
    rebuild = functools.partial(solver_for, shapes=shapes, options=options, thorough=thorough)
    state._deferred = Deferred(search, rebuild, options.progress)
    return state


def _with_evidence(solver: Solver, state: State, table: Array) -> State:
    state._evidence = record.evidence(solver.chart, table)
    return state


def _values(model: Definition, params: Mapping[str, Any] | None, named: dict[str, Any]) -> Values:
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
