"""What each command does, once its arguments are read."""

import dataclasses
import functools
import inspect
import json
import math
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import click
import numpy as np

import jaxrs
from jaxrs._cli import loading, machine
from jaxrs._cli.files import Files, write_csv
from jaxrs._problem import arguments
from jaxrs._problem.formulas import suggest
from jaxrs._problem.status import tally


def describe(name: str | None, ansatz: str | None, words: Mapping[str, Any]) -> None:
    """List the built-in models, or one model's parameters and outputs."""
    if name is None:
        for key, kind in loading.built_in().items():
            click.echo(f"{key:<22}{str(inspect.getdoc(kind)).splitlines()[0]}")
        click.echo("\n`jaxrs models NAME` shows a model's parameters and outputs.")
        return
    kind = loading.built_in().get(name)
    if kind and not words and (kind is jaxrs.models.Network or loading.lacking(kind, words)):
        click.echo(f"{inspect.getdoc(kind)}\n\nName its parts to see the parameters.")
        return
    model = loading.load(name, ansatz, words)
    if type(model) is not jaxrs.Model:
        click.echo(f"{inspect.getdoc(model)}\n")
    click.echo(repr(model))


def solve(model: jaxrs.Model, every: bool, as_json: bool, **call: Any) -> None:
    """Print the equilibrium or every stable state. A flagged point is an error."""
    for name in _axes(model, call["params"]):
        raise ValueError(f"{name} has several values: use `jaxrs sweep`")
    init = call.pop("init")
    if every and init:
        raise ValueError("--all and --init both choose the states: give only one")
    found = (jaxrs.states(model, **call) if every else []) or [
        jaxrs.solve(model, init=init, **call)
    ]
    for state in found:
        if not state.ok:
            status = jaxrs.Status(int(state.status))
            raise RuntimeError(f"{status.name}: {status.message}")
    if as_json:
        tables = [_numbers(state) for state in found]
        click.echo(json.dumps(tables if every else tables[0], indent=2))
    else:
        click.echo("\n\n".join(map(repr, found)))


def sweep(
    shown: str | None, scheduler: str | None, files: Files, model: jaxrs.Model, **call: Any
) -> None:
    """Sweep, write the files or else a table to standard output, and report on the points."""
    shown = _plotted(files, model, shown, call["options"])
    _check_drawable(files, model, call["params"])
    with machine.client_of(scheduler) as client:
        call["options"] = dataclasses.replace(call["options"], client=client)
        result = jaxrs.sweep(model, **call)
    _write_grid(files, result, shown, printed=not call["store"])


def simulate(
    shown: str | None, extrapolate: bool, files: Files, model: jaxrs.Model, **call: Any
) -> None:
    """Simulate, and write the result as a sweep's."""
    shown = _plotted(files, model, shown, call["options"])
    if extrapolate and np.size(call["size"]) < 2:
        raise ValueError("--extrapolate needs several sizes, such as --size 100,200,400")
    several = [
        np.size(x) > 1 for x in (*call["params"].values(), 0 if extrapolate else call["size"])
    ]
    if files.figure and not any(several):
        raise ValueError("--plot needs a parameter, a size or a time with several values")
    result = jaxrs.simulate(model, **call)
    result = jaxrs.extrapolate(result) if extrapolate else result
    rows = max(result.data_vars, key=lambda name: ("time" in result[name].dims, name == "status"))
    if not (files.tables or files.figure):
        write_csv(result, str(rows), sys.stdout)
    click.echo("\n".join(tally(result["status"].values)), err=True)
    files.write(
        result, str(rows), functools.partial(jaxrs.plot.simulation, result, shown, theory=model)
    )


def optimize(
    shown: str | None, as_json: bool, files: Files, model: jaxrs.Model, objective: str, **call: Any
) -> None:
    """Print the optimum at one point, where none is an error, or write a grid's as a sweep's."""
    tuned = [x for x in call["over"] if x in model.parameters and not model.parameters[x].rank]
    shown = _plotted(files, model, shown, call["options"], [*tuned, "objective"])
    _check_drawable(files, model, call["params"] | call["over"])
    if as_json and _axes(model, call["params"] | call["over"]):
        raise ValueError("--json prints one point: for a grid, use --out")
    best = jaxrs.optimize(model, objective, **call)
    if not isinstance(best.status, jaxrs.Status):
        _write_grid(files, best.to_xarray(), shown)
        return
    if not best.state.ok:
        raise RuntimeError(f"{best.status.name}: {best.status.message}")
    files.write(best.to_xarray(), "status", lambda log: None)
    found = {"status": best.status.name, "objective": _plain(float(best.value))}
    found |= {"params": _numbers(best.params), "state": _numbers(best.state)}
    click.echo(json.dumps(found, indent=2) if as_json else f"{best!r}\n{best.state!r}")


def trace(
    shown: str | None,
    as_json: bool,
    zeros: Sequence[str],
    files: Files,
    model: jaxrs.Model,
    **call: Any,
) -> None:
    """Print the critical points and write the files. A lost branch is a warning."""
    shown = _plotted(files, model, shown, call["options"])
    for name in zeros:
        arguments.check_output(arguments.posed(model), name)
    with _without_lost_warnings():
        curve = jaxrs.trace(model, **call)
    found = {kind: curve.critical(kind).tolist() for kind in [*curve._request.kinds, *zeros]}
    result = curve.to_xarray()
    files.write(result, "stretch", functools.partial(jaxrs.plot.curve, result, shown))
    width = max(map(len, found))
    rows = [
        f"{k:<{width}}  {', '.join(f'{x:.10g}' for x in v) or 'none'}" for k, v in found.items()
    ]
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(rows))
    for message in curve.lost:
        click.echo(f"jaxrs: warning: {message}", err=True)


def phase(files: Files, model: jaxrs.Model, **call: Any) -> None:
    """Print the ends of the lines, the cusps and what was lost, and write the files."""
    with _without_lost_warnings():
        diagram = jaxrs.phase_diagram(model, **call)
    result = diagram.to_xarray()
    files.write(result, "line", functools.partial(jaxrs.plot.diagram, result))
    click.echo(repr(diagram))


def _without_lost_warnings() -> Any:
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)


def _axes(model: jaxrs.Model, params: Mapping[str, Any]) -> dict[str, int]:
    """How many values each parameter has that is given as a list or a range of them."""
    counts, domains = {}, arguments.posed(model, params).parameters
    for name in params.keys() & domains.keys():
        value, rank = params[name], domains[name].rank
        if rank == 0 and isinstance(value, list | np.ndarray):
            counts[name] = np.size(value)
        elif rank == 1 and isinstance(value, list) and any(hasattr(x, "dims") for x in value):
            counts[name] = max(map(np.size, value))
    return counts


def _check_drawable(files: Files, model: jaxrs.Model, params: Mapping[str, Any]) -> None:
    axes = sum(count > 1 for count in _axes(model, params).values())
    if files.figure and any(hasattr(value, "dims") for value in params.values()):
        raise ValueError("--plot draws a grid, and not --points")
    if files.figure and not 1 <= axes <= 3:
        raise ValueError(f"--plot needs 1 to 3 parameters with several values, not {axes}")


def _write_grid(files: Files, result: Any, shown: str, printed: bool = True) -> None:
    files.write(result, "status", functools.partial(jaxrs.plot.sweep, result, shown))
    if printed and not (files.tables or files.figure):
        write_csv(result, "status", sys.stdout)
    click.echo("\n".join(tally(result["status"])), err=True)


def _plotted(
    files: Files,
    model: jaxrs.Model,
    shown: str | None,
    options: jaxrs.Options,
    first: Sequence[str] = (),
) -> str:
    """What to draw, among the outputs and the names that come `first`, checked before the work."""
    if shown and not files.figure:
        raise ValueError("--show chooses what --plot draws: add --plot FILE.png")
    outputs = [*first, *(options.outputs or model.outputs)]
    shown = shown or ("gen_error" if "gen_error" in outputs and not first else outputs[0])
    if shown not in outputs:
        raise ValueError(f"cannot plot {shown!r}: {suggest(shown, outputs)}")
    drawn = [shown, *model.parameters, *model.order, "size", "time"]
    for name in (name for name in files.log if name not in drawn):
        raise ValueError(f"--log names {name!r}, which is not drawn: {suggest(name, drawn)}")
    return shown


def _numbers(values: Mapping[str, Any]) -> Any:
    return {name: _plain(value.tolist()) for name, value in values.items()}


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as strings that `float` reads."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if math.isfinite(value) else str(value)
