"""What each command does, once its arguments are read."""

import inspect
import json
import math
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

import jaxrs
from jaxrs._cli import loading
from jaxrs._cli.files import Files, write_csv
from jaxrs._problem.formulas import suggest


def describe(name: str | None, ansatz: str | None) -> None:
    """List the built-in models, or one model's parameters and outputs."""
    if name is None:
        for key, kind in loading.built_in().items():
            click.echo(f"{key:<20}{str(inspect.getdoc(kind)).splitlines()[0]}")
        click.echo("\n`jaxrs models NAME` shows a model's parameters and outputs.")
        return
    model = loading.load(name, ansatz)
    click.echo(model.name)
    if type(model) is not jaxrs.Model:
        click.echo(f"\n{inspect.getdoc(model)}")
    click.echo("\nParameters:")
    for key, domain in model.parameters.items():
        default = f", default {model._defaults[key]}" if key in model._defaults else ""
        click.echo(f"    {key} in {domain}{default}")
    click.echo(f"\nOutputs:\n    {', '.join(model.outputs)}")


def solve(model: jaxrs.Model, every: bool, as_json: bool, **call: Any) -> None:
    """Print the equilibrium or every stable state. A flagged point is an error."""
    for name, value in call["params"].items():
        if np.ndim(value) and name in model.parameters and not model.parameters[name].rank:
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
        tables = [{name: _plain(value.tolist()) for name, value in s.items()} for s in found]
        click.echo(json.dumps(tables if every else tables[0], indent=2))
    else:
        click.echo("\n\n".join(map(repr, found)))


def sweep(files: Files, shown: str | None, model: jaxrs.Model, **call: Any) -> None:
    """Sweep, write the files or else a table to standard output, and report on the points."""
    files.check()
    shown = _plotted(files, model, shown, call["options"])
    scalars = [x for x in call["params"] if not getattr(model.parameters.get(x), "rank", 0)]
    axes = sum(np.size(call["params"][name]) > 1 for name in scalars)
    if files.figure and not 1 <= axes <= 3:
        raise ValueError(f"--plot needs 1 to 3 parameters with several values, not {axes}")
    result = jaxrs.sweep(model, **call)
    files.write(result, "status", lambda: jaxrs.plot.sweep(result, shown))
    if not (files.tables or files.figure):
        write_csv(result, "status", sys.stdout)

    counts = np.bincount(result["status"].values.ravel())
    for code in np.flatnonzero(counts):
        status = jaxrs.Status(int(code))
        click.echo(
            f"{counts[code]:,} of {counts.sum():,} {status.name}: {status.message}", err=True
        )


def trace(
    files: Files,
    shown: str | None,
    as_json: bool,
    zeros: Sequence[str],
    model: jaxrs.Model,
    **call: Any,
) -> None:
    """Print the critical points and write the files. A lost branch is a warning."""
    files.check()
    shown = _plotted(files, model, shown, call["options"])
    for name in zeros:
        if name not in model.outputs:
            raise ValueError(f"{model.name} has no output {name!r}: {suggest(name, model.outputs)}")
    with _without_lost_warnings():
        curve = jaxrs.trace(model, **call)
    found = {kind: curve.critical(kind).tolist() for kind in [*curve._request.kinds, *zeros]}
    result = curve.to_xarray()
    files.write(result, "stretch", lambda: jaxrs.plot.curve(result, shown))
    width = max(map(len, found))
    rows = [
        f"{k:<{width}}  {', '.join(f'{x:.10g}' for x in v) or 'none'}" for k, v in found.items()
    ]
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(rows))
    for message in curve.lost:
        click.echo(f"jaxrs: warning: {message}", err=True)


def phase(files: Files, model: jaxrs.Model, **call: Any) -> None:
    """Print the ends of the lines, the cusps and what was lost, and write the files."""
    files.check()
    with _without_lost_warnings():
        diagram = jaxrs.phase_diagram(model, **call)
    result = diagram.to_xarray()
    files.write(result, "line", lambda: jaxrs.plot.diagram(result))
    click.echo(repr(diagram))


def _without_lost_warnings() -> Any:
    return warnings.catch_warnings(action="ignore", category=RuntimeWarning)


def _plotted(files: Files, model: jaxrs.Model, shown: str | None, options: jaxrs.Options) -> str:
    """The output to draw, checked before the work is paid for."""
    if shown and not files.figure:
        raise ValueError("--show chooses what --plot draws: add --plot FILE.png")
    outputs = options.outputs or model.outputs
    shown = shown or ("gen_error" if "gen_error" in outputs else outputs[0])
    if shown not in outputs:
        raise ValueError(f"cannot plot {shown!r}: {suggest(shown, outputs)}")
    return shown


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as strings that `float` reads."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if math.isfinite(value) else str(value)
