"""`optimize`: reading the call, and running it over a grid."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxrs._compile.waiting import waiting
from jaxrs._optimize.coordinates import Coordinates
from jaxrs._optimize.descent import Optimiser
from jaxrs._optimize.iterates import Problem, Sample
from jaxrs._optimize.minimise import Outcome, minimise
from jaxrs._optimize.objective import Goal, Inputs, Objective
from jaxrs._optimize.optimum import OWN_NAMES, Optimum
from jaxrs._problem import arguments
from jaxrs._problem.declarations import Parameter, in_domain
from jaxrs._problem.definition import Definition
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._problem.formulas import required, suggest
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._solve.solver import solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batches import progress_bar, run_batches
from jaxrs._sweep.grid import Field, Grid, batch_axes, paired

_MOST_ROWS = 2048  # That descend together. Those still going are packed into batches.
_MOST_ONE_BY_ONE = 32  # Points of a grid. Some seconds, where a batch takes twenty to compile.
_MOST_HESSIAN_ELEMENTS = 2**18  # Of the rows that descend together.
_USUAL_STEPS = 50  # For the estimate of a history's memory.
_REMOTE = 100  # The distance of a bound, beside the start, at which it is no longer a guide.


def optimize(
    model: Model,
    objective: Goal,
    /,
    *,
    over: Mapping[str, Any],
    params: Mapping[str, Any] | pd.DataFrame | None = None,
    init: Mapping[Any, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> Optimum:
    """Minimise an output of the equilibrium over some parameters, inside their domains.

    An optax optimiser follows the implicit gradient until it stalls. Newton's method then sharpens
    the minimum and says what kind it is. The minimum is the local one that the start leads to.

    Args:
        model: What to solve.
        objective: The name of a scalar output, or a function in `jax.numpy`. Its arguments receive
            the outputs and the parameters that they name, or else the first receives the `State`.
        over: The parameters to tune, each with its starting value: a scalar, a vector or a matrix.
            Several starts are given as for the other parameters, and extend the grid.
        params: The other parameters, as for `sweep`.
        init: As for `sweep`.
        options: `optimizer`, `steps` and `bounds`, and the settings of the search.
        **parameters: As for `sweep`: arrays make a grid, and each of its points is optimised.

    Raises:
        TypeError: A parameter is missing, unknown, or both tuned and fixed.
        ValueError: A value has the wrong shape or lies outside its domain.
        MemoryError: The result would not fit in memory.
    """
    params = paired(params)
    posed = arguments.posed(model, params, parameters, over)
    given = _gather(posed, over, params, parameters)
    options = _with_needed(posed, objective, arguments.checked_options(posed, options, init))
    arguments.check_local("optimize", options)
    grid = Grid(posed, {name: x for name, x in given.items() if name not in over}, over)
    if clashes := {*grid.coords, *grid.sizes, *posed.outputs, *over} & {*OWN_NAMES}:
        raise ValueError(f"optimize uses the name {clashes.pop()!r} in its result: rename yours")
    starts = grid.tuned
    coordinates = _coordinates(posed, starts, options.bounds or {})
    fields = grid.fields | starts

    few = grid.count <= _MOST_ONE_BY_ONE and options.batch_size is None
    shapes = {name: field.shape for name, field in fields.items()}
    title = f"optimising {posed.name}"
    with waiting(title, options.progress):
        solver = solver_for(posed, shapes, options, sharing=few)
    layout, count = solver.landscape.layout(solver.outputs), coordinates.layout.size
    grid.check_fits(2 * (layout.size + _USUAL_STEPS * (count + 1)))
    if init is not None:
        grid.inits = grid.starts(posed, solver.landscape.shapes, init)
    function = Objective(
        solver,
        options.state,
        objective,
        fingerprint([objective]) or object(),
        coordinates,
        batch_axes(grid.fields),
        1 if few else options.batch_size or device.solves_at_once(solver),
    )
    size = max(min(_MOST_ROWS, _MOST_HESSIAN_ELEMENTS // count**2), 1) if grid.count > 1 else 1
    outcomes = {}

    def inputs(points: np.ndarray) -> Inputs:
        return grid.gather(grid.fields, points), grid.packed_inits(solver.chart, points)

    def run(points: np.ndarray) -> None:
        def sample(rows: np.ndarray, positions: np.ndarray) -> Sample:
            return function.sample(positions, lambda indices: inputs(points[rows[indices]]))

        positions = coordinates.positions(grid.gather(starts, points), len(points))
        optimiser = Optimiser(options, function, inputs(np.resize(points, size)), size)
        with waiting(title, options.progress if points[0] == 0 else False):  # Then the bar shows.
            outcomes[points[0]] = minimise(Problem(sample), coordinates, positions, optimiser)

    threads = options.threads or device.thread_count()
    with progress_bar(grid.count, grid.count > 1 and options.progress) as bar:
        run_batches(run, grid.count, size, threads, bar.update)
    whole: Outcome = jax.tree.map(_joined, *(outcomes[first] for first in sorted(outcomes)))
    whole = whole._replace(params={name: whole.params[name] for name in over})
    return Optimum(posed, grid, layout.unpack(whole.outputs), whole)


def _gather(
    model: Definition,
    over: Mapping[str, Any],
    params: Mapping[str, Any] | None,
    named: dict[str, Any],
) -> dict[str, Any]:
    if not isinstance(over, Mapping) or not over:
        raise TypeError(f"over must map the parameters to tune to their starts, not {over!r}")
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must map names to values, not {params!r}")
    for name in over:
        if name in named or name in (params or {}):
            raise TypeError(f"{name} is both tuned and fixed: give its start in over alone")
    return arguments.gather(model, {**(params or {}), **over}, named)


def _with_needed(model: Definition, objective: Goal, options: Options) -> Options:
    """The options with the outputs that the descent itself reads."""
    if isinstance(objective, str):
        arguments.check_output(model, objective)
    elif not callable(objective):
        raise TypeError(f"the objective must be an output's name or a function, not {objective!r}")
    else:
        allowed = [*model.outputs, *model.parameters]
        for name in required(objective)[1:]:
            if name not in allowed:
                raise ValueError(
                    f"the objective takes {name!r}, which is no output or parameter: "
                    f"{suggest(name, allowed)}"
                )
    taken = [objective] if isinstance(objective, str) else required(objective)
    named = [name for name in taken if name in model.outputs]
    outputs = options.outputs and [*options.outputs, *named, *model.order]
    return dataclasses.replace(options, outputs=outputs)


def _coordinates(
    model: Definition, starts: Mapping[str, Field], bounds: Mapping[str, tuple[Any, Any]]
) -> Coordinates:
    for name in bounds:
        if name not in starts:
            raise ValueError(f"bounds names {name!r}, which is not tuned: {suggest(name, starts)}")
    domains, fences = [], []
    for name, field in starts.items():
        domain = model.parameters[name]
        if name in bounds:
            domain = _narrowed(name, domain, *bounds[name])
        if not in_domain(dataclasses.replace(domain, finite=True), field.values).all():
            raise ValueError(f"the start of {name} must be finite and in {domain}")
        if domain.lower == domain.upper or (domain.structure == "simplex" and field.shape == (1,)):
            raise ValueError(f"{name} has only one value that it can take: fix it instead")
        room = np.minimum(field.values - domain.lower, domain.upper - field.values)
        if np.isfinite(room).all() and (room > _REMOTE * (1 + np.abs(field.values))).all():
            fences.append((name, domain))
            domain = Parameter(rank=domain.rank)
        domains.append((name, domain, field.shape))
    return Coordinates(tuple(domains), tuple(fences))


def _narrowed(name: str, domain: Parameter, lower: Any, upper: Any) -> Parameter:
    if domain.structure:
        raise ValueError(f"{name} lies in {domain}, and takes no bounds")
    wanted = Parameter(lower, upper)
    lower, upper = max(wanted.lower, domain.lower), min(wanted.upper, domain.upper)
    if lower > upper:
        raise ValueError(f"the bounds of {name}, {wanted}, lie outside its domain {domain}")
    return Parameter(lower, upper, rank=domain.rank)


def _joined(*parts: np.ndarray) -> np.ndarray:
    """The batches' rows in one array. Shorter histories are padded."""
    shape = np.max([part.shape[1:] for part in parts], axis=0)

    def padded(part: np.ndarray) -> np.ndarray:
        lacking = [(0, int(n)) for n in np.subtract(shape, part.shape[1:])]
        return np.pad(part, [(0, 0), *lacking], constant_values=np.nan) if np.any(lacking) else part

    return np.concatenate([padded(part) for part in parts])
