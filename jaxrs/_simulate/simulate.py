"""`simulate`: a model's finite systems at every point of a grid."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._numerics.staging import is_traced
from jaxrs._problem import arguments
from jaxrs._problem.datasets import dataset, own_dims, verdicts
from jaxrs._problem.definition import Definition
from jaxrs._problem.fingerprint import sources
from jaxrs._problem.formulas import arguments as taken_by
from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options, check_count
from jaxrs._problem.sampling import Plan, Point, Sampler
from jaxrs._problem.status import Status
from jaxrs._simulate.runs import Run, draw
from jaxrs._simulate.statistics import DISAGREEMENT, STDERR, USED, summarise
from jaxrs._sweep.grid import Grid, paired

_LONGER = 4  # A chain that has not equilibrated is run once more, this many times as long.
_NUMBERS_A_PLAN = 500  # What a plan and its summary take up, to refuse a grid that is too large.


def simulate(
    model: Model,
    /,
    *,
    size: int | Sequence[int] | np.ndarray,
    samples: int = 32,
    seed: int = 0,
    params: Mapping[str, Any] | pd.DataFrame | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> xr.Dataset:
    """Averages over finite systems, under the names that the theory gives them.

    Each sample is a new teacher with new data. The samples of a point depend on the seed, the size
    and that point's parameters alone, so points are independent of each other and of the grid.

    Args:
        model: One that has a sampler, as the built-in networks do.
        size: N, the number of weights. Several sizes give a dimension, for `extrapolate`.
        samples: How many systems to draw at each point and size.
        seed: Any integer that is not negative.
        params: As for `sweep`.
        options: `method` and `steps` choose how a built-in model is sampled.
        **parameters: As for `sweep`. A tree also takes its number of `hidden_units`. A student
            that can be trained by gradient takes `time`, and then gives its outputs at those
            training times.

    Returns:
        The mean of each output x, and its standard error `x_stderr`; `ok` and `status`; and for
        each parameter p that had to be rounded, `p_used`. Outputs are NaN where `ok` is false,
        which it is if any one sample failed or a chain has not equilibrated.

    Raises:
        TypeError: A parameter is missing or unknown.
        ValueError: The model has no sampler, or the method cannot do this size or these values.
        MemoryError: One sample would not fit in memory.
    """
    params = paired(params)
    posed = arguments.posed(model, params, parameters)
    sampler = _sampler_of(posed)
    params, time = _without_time(posed, sampler, params, parameters)
    finite = _finite(posed, sampler)
    given = arguments.gather(finite, params, parameters)
    options = arguments.as_options(options)
    arguments.check_local("simulate", options)
    sizes = _sizes(size)
    check_count("samples", samples, 2, ", for a standard error")
    check_count("seed", seed, 0)
    grid = Grid(finite, given)
    for name in {"size", "method", *["time"] * (time is not None)} & {*grid.coords, *grid.sizes}:
        raise ValueError(f"simulate has a coordinate {name!r} of its own: rename yours")
    grid.check_fits(_NUMBERS_A_PLAN * sizes.size)

    times = None if time is None else time.reshape(-1)
    places = [(point, int(n)) for point in _points(finite, grid) for n in sizes.ravel()]

    def planned(point: Point, size: int, steps: int | None) -> Run:
        plan = sampler.plan(size, point, dataclasses.replace(options, steps=steps), times)
        return Run(plan, _key(seed, size, point), size)

    def summarised(runs: list[Run]) -> list[dict[str, Any]]:
        check = _check_outputs(finite, options)
        drawn = draw(runs, int(samples), sources([sampler]), posed.kept, options, check)
        return [summarise(one) | _used(run.plan) for run, one in zip(runs, drawn, strict=True)]

    runs = [planned(*place, options.steps) for place in places]
    summaries = summarised(runs)
    longer = {
        k: planned(*places[k], _LONGER * run.plan.steps)
        for k, run in enumerate(runs)
        if run.plan.steps
        and not options.steps
        and summaries[k]["status"] == Status.NOT_EQUILIBRATED
    }
    for k, summary in zip(longer, summarised([*longer.values()]) if longer else [], strict=True):
        summaries[k] = summary
    result = _labelled(finite, grid, sizes, time, summaries, options)
    methods = np.reshape([run.plan.method for run in runs[: sizes.size]], sizes.shape)
    result.coords["method"] = (result["size"].dims, methods)
    result.attrs |= {"samples": int(samples), "seed": int(seed)}
    return result


def _sampler_of(model: Definition) -> Sampler:
    if model.sampler is None:
        raise ValueError(
            f"{model.name} has no sampler, so it cannot be simulated: a model brings one as "
            "Model(..., sampler=function)"
        )
    model.sampler.check()
    return model.sampler


def _finite(model: Definition, sampler: Sampler) -> Definition:
    """The model with its sampler's parameters too."""
    parameters = {**sampler.parameters, **model.parameters}
    return model.changed(parameters=parameters, defaults={**sampler.defaults, **model.defaults})


def _without_time(
    model: Definition, sampler: Sampler, params: Mapping[str, Any] | None, named: dict[str, Any]
) -> tuple[Mapping[str, Any] | None, np.ndarray | None]:
    """One run passes through all the times, so they are no axis of the grid.

    That holds too if the theory takes a `time` that may be left out.
    """
    is_its_own = "time" in model.parameters and model.defaults.get("time", 0) is not None
    if not sampler.timed or is_its_own or not isinstance(params, Mapping | None):
        return params, None
    params = dict(params or {})
    given = named.pop("time") if "time" in named else params.pop("time", None)
    if given is None:
        return params, None
    if getattr(given, "dims", ()) not in ((), ("time",)):
        raise ValueError("time cannot be paired with other parameters: give it as a plain list")
    time = arguments.as_real("time", given)
    if is_traced(time) or time.ndim > 1 or not time.size or not (time >= 0).all():
        raise ValueError(f"time must be a number or a list of them, none negative: {given!r:.60}")
    if np.isinf(time).any():
        raise ValueError("time must be finite: leave it out for the equilibrium")
    return params, time


def _sizes(given: Any) -> np.ndarray:
    sizes = arguments.as_real("size", given)
    whole = np.isfinite(sizes).all() and (sizes == np.round(sizes)).all() and (sizes >= 1).all()
    if sizes.ndim > 1 or not sizes.size or not whole or (sizes > 2**53).any():
        raise ValueError(f"size must be a positive integer, or a list of them, not {given!r:.60}")
    if len(np.unique(sizes)) < sizes.size:
        raise ValueError(f"size names a value twice: {given!r:.60}")
    return sizes.astype(int)


def _points(model: Definition, grid: Grid) -> list[Point]:
    """Each is checked against the model's requirements, since no solver is there to flag it."""
    points: list[Point] = [grid.point(k) for k in range(grid.count)]
    conditions = model.requires.values()
    if any(grid.fields[x].dims for c in conditions for x in taken_by(c) if x in grid.fields):
        for point in points:
            arguments.check_together(model, point)
    return points


def _key(seed: int, size: int, point: Point) -> np.ndarray:
    digest = hashlib.blake2b(f"{seed} {size}".encode(), digest_size=8)
    for name in sorted(point):
        digest.update(name.encode() + np.asarray(point[name] + 0.0, "<f8").tobytes())
    return np.frombuffer(digest.digest(), "<u4")


def _used(plan: Plan) -> dict[str, Any]:
    used = {**plan.used, **({"steps": plan.steps} if plan.steps else {})}
    return {name + USED: value for name, value in used.items()}


def _check_outputs(model: Definition, options: Options) -> Any:
    def check(names: Sequence[str]) -> None:
        for name in options.outputs or ():
            if name not in names:
                raise ValueError(f"the simulation has no output {name!r}: {suggest(name, names)}")
        for name in [name for name in names if name.endswith(STDERR)]:
            raise ValueError(f"the sampler's output {name!r} is named like a standard error")
        for name in {*names} & {*model.parameters, "size", "method"}:
            raise ValueError(f"the sampler's output {name!r} is named like a coordinate: rename it")

    return check


def _labelled(
    model: Definition,
    grid: Grid,
    sizes: np.ndarray,
    time: np.ndarray | None,
    summaries: list[dict[str, Any]],
    options: Options,
) -> xr.Dataset:
    """An output that only some sizes have is NaN at the others."""
    dims, shape = (*grid.sizes, *["size"] * sizes.ndim), (*grid.shape, *sizes.shape)
    coords = grid.coords | {"size": xr.Variable(dims[len(grid.sizes) :], sizes)}
    if time is not None:
        coords["time"] = xr.Variable(["time"] * time.ndim, time, {"long_name": "$t$"})
    examples = {name: value for summary in summaries for name, value in summary.items()}
    place = {name: k for k, name in enumerate(model.outputs)}
    variables = {}
    for name in sorted(examples, key=lambda x: (place.get(x.removesuffix(STDERR), len(place)), x)):
        output, own = name.removesuffix(STDERR), np.shape(examples[name])
        is_output = output + STDERR in examples
        if name == "status" or (is_output and output not in (options.outputs or [output])):
            continue
        parts = [summary.get(name, np.full(own, np.nan)) for summary in summaries]
        if len({np.shape(part) for part in parts}) > 1:
            raise ValueError(f"the sampler's {name} changes its shape: return a summary of it")
        along = own_dims(output.removesuffix(USED), len(own))
        if time is not None and is_output:
            along, own = ("time",) * time.ndim, time.shape
        variables[name] = ((*dims, *along), np.reshape(parts, (*shape, *own)))
    if DISAGREEMENT in variables:
        variables[DISAGREEMENT] = variables.pop(DISAGREEMENT)
    status = np.reshape([summary["status"] for summary in summaries], shape)
    result = dataset(model, variables | verdicts(dims, status), coords)
    result["size"].attrs["long_name"] = "$N$"
    return result
