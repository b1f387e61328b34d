"""What each command does, once its arguments are read."""

import inspect
import json
import math
import pathlib
import sys
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

import jaxrs
from jaxrs._cli import loading
from jaxrs._problem.formulas import suggest

_PRINT_STYLE: Any = {"font.family": "STIXGeneral", "mathtext.fontset": "stix", "font.size": 13}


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


def sweep(
    model: jaxrs.Model,
    tables: Sequence[pathlib.Path],
    figure: pathlib.Path | None,
    shown: str | None,
    force: bool,
    **call: Any,
) -> None:
    """Sweep, write the files or else a table to standard output, and report on the points."""
    from jaxrs._cli import files

    for path in tables:
        files.check_writable(path, files.TABLES, force)
    if figure:
        files.check_writable(figure, files.FIGURES, force)
        shown = _plotted(model, shown, call["params"], call["options"])
    elif shown:
        raise ValueError("--show chooses what --plot draws: add --plot FILE.png")
    result = jaxrs.sweep(model, **call)
    for path in tables:
        files.save(result, path)
    if figure and shown:
        import matplotlib as mpl

        mpl.use("agg")
        with mpl.rc_context(_PRINT_STYLE), files.replacing(figure) as draft:
            np.ravel(jaxrs.plot.sweep(result, shown))[0].figure.savefig(draft, dpi=200)
    elif not tables:
        files.write_csv(result, sys.stdout)

    counts = np.bincount(result["status"].values.ravel())
    for code in np.flatnonzero(counts):
        status = jaxrs.Status(int(code))
        click.echo(
            f"{counts[code]:,} of {counts.sum():,} {status.name}: {status.message}", err=True
        )


def _plotted(model: jaxrs.Model, shown: str | None, params: Any, options: jaxrs.Options) -> str:
    """The output to draw, checked before the sweep is paid for."""
    outputs = options.outputs or model.outputs
    shown = shown or ("gen_error" if "gen_error" in outputs else outputs[0])
    if shown not in outputs:
        raise ValueError(f"cannot plot {shown!r}: {suggest(shown, outputs)}")
    scalars = [name for name in params if not getattr(model.parameters.get(name), "rank", 0)]
    axes = sum(np.size(params[name]) > 1 for name in scalars)
    if not 1 <= axes <= 3:
        raise ValueError(f"--plot needs 1 to 3 parameters with several values, not {axes}")
    return shown


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as strings that `float` reads."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value if math.isfinite(value) else str(value)
