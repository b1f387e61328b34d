"""The arguments of the `jaxrs` command, and its one-line errors."""

import functools
import io
import os
import pathlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

import jaxrs
from jaxrs._cli.assignments import parse, split_words

_PATH = click.Path(path_type=pathlib.Path)
_ansatz = click.option(
    "--ansatz",
    help="Of a built-in model: rs, 1rsb, 2rsb and so on, full, frozen, annealed or high_t.",
)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: functools.reduce(lambda f, add: add(f), reversed(decorators), command)


_numbers = _together(
    click.argument("parameters", nargs=-1, metavar="NAME=VALUE..."),
    _ansatz,
    click.option("--starts", type=int, help="How many starting points to search from."),
    click.option("--outputs", metavar="A,B", help="Compute only these outputs."),
    click.option("--tolerance", default=1e-8, help="The relative error allowed: 1e-8 by default."),
)
_problem = _together(click.argument("model"), _numbers)
_choice = _together(
    click.option(
        "--init",
        multiple=True,
        metavar="NAME=VALUE",
        help="Follow the state that begins at this value of an order parameter.",
    ),
    click.option(
        "--state", default=0, help="0 for the equilibrium, 1 for the best metastable state."
    ),
)
_files = _together(
    click.option("--out", "tables", multiple=True, type=_PATH, help="Write a .nc or .csv file."),
    click.option("--plot", "figure", type=_PATH, help="Draw a .png, .pdf or .svg figure."),
    click.option("--force", is_flag=True, help="Replace files that exist."),
    click.option("--log", multiple=True, metavar="NAME", help="Plot this on a logarithmic scale."),
)
_show = click.option(
    "--show", "shown", metavar="OUTPUT", help="What to draw: gen_error or the first output."
)
_progress = click.option(
    "--progress/--no-progress", default=None, help="Show a bar; the default in a terminal."
)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _call(
    model: str,
    parameters: Sequence[str],
    ansatz: str | None,
    outputs: str | None,
    init: Sequence[str] | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """The arguments of the library's call. One that takes no `init` takes ranges as spans."""
    words, numbers = split_words(parameters)
    files = [x for x in numbers if x.partition("=")[2].startswith("@")]
    params = parse([x for x in numbers if x not in files], spans=init is None)
    start = {} if init is None else {"init": parse(init) or None}
    written = [settings.pop(x) for x in ("tables", "figure", "force", "log") if x in settings]
    options = jaxrs.Options(outputs=outputs.split(",") if outputs else None, **settings)

    from jaxrs._cli import loading
    from jaxrs._cli.files import Files

    builds = loading.structural(model, [x.partition("=")[0] for x in numbers])
    structure = parse(x for x in numbers if x.partition("=")[0] in builds)
    loaded = loading.load(model, ansatz, words | structure)
    if files:  # They are read last, when it is known what each must hold.
        ranks = _ranks(loaded)
        params = parse(
            [x for x in numbers if x.partition("=")[0] not in builds], init is None, ranks
        )
    params = {name: value for name, value in params.items() if name not in builds}
    call: dict[str, Any] = {"model": loaded, "params": params, "options": options, **start}
    if written:
        call["files"] = Files(*written)
        call["files"].check(options.outputs or loaded.outputs)
    return call


def _ranks(model: Any) -> dict[str, int]:
    return {name: domain.rank for name, domain in model.parameters.items()}


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(jaxrs.__version__, prog_name="jaxrs")
def cli() -> None:
    """Solve replica free energies.

    MODEL is a built-in model (see `jaxrs models`), or file.py:name for one of your own. A word
    such as teacher=tanh goes to its constructor. Set JAXRS_TRACEBACK=1 to see where an error arose.
    """


@cli.command()
@click.argument("model", required=False)
@click.argument("structure", nargs=-1, metavar="[NAME=WORD]...")
@_ansatz
def models(model: str | None, structure: Sequence[str], ansatz: str | None) -> None:
    """List the built-in models, or describe one.

    \b
    jaxrs models tree-committee --ansatz high_t
    jaxrs models linear-student prior=blocks
    """
    from jaxrs._cli import commands

    words, numbers = split_words(structure)
    commands.describe(model, ansatz, words | parse(numbers))


@cli.command()
def info() -> None:
    """Show the versions, the devices and the precision in use.

    \b
    jaxrs info
    """
    from jaxrs._cli import machine

    click.echo(machine.report())


@cli.command()
@_problem
@_choice
@click.option("--all", "every", is_flag=True, help="Print the metastable states too.")
@_json
def solve(every: bool, as_json: bool, **problem: Any) -> None:
    """Print the equilibrium state at one point.

    \b
    jaxrs solve binary-perceptron alpha=2 temperature=0.5 gamma=0.9
    """
    call = _call(**problem)

    from jaxrs._cli import commands

    commands.solve(every=every, as_json=as_json, **call)


@cli.command()
@_problem
@_choice
@_files
@_show
@click.option("--points", type=_PATH, help="A CSV file with a point in each row, and names on top.")
@click.option(
    "--store", metavar="PATH", help="Write a Zarr store as the sweep goes, or resume one."
)
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster, or its scheduler file.")
@click.option("--chunk-size", type=int, help="The most points that are stored or sent at a time.")
@_progress
def sweep(
    points: pathlib.Path | None,
    store: str | None,
    scheduler: str | None,
    shown: str | None,
    **problem: Any,
) -> None:
    """Solve every point of a grid.

    A VALUE is a number, a list a,b,c, a range start:stop:count, or start:stop:count:log. With no
    --out, --plot or --store, CSV goes to standard output.

    \b
    jaxrs sweep binary-perceptron alpha=0.1:8:100 temperature=0.25:2:100 gamma=0.9 \\
        --out scan.nc --plot scan.png
    """
    call = _call(**problem)

    from jaxrs._cli import commands
    from jaxrs._cli.tables import read_points

    if points:
        model = call["model"]
        known = [*model.parameters, *(name for name, x in model.order.items() if x.fixable)]
        call["params"] = read_points(points, known, call["params"]) | call["params"]
    commands.sweep(shown, scheduler, store=store, **call)


@cli.command()
@_problem
@_files
@_show
@_json
@click.option("--zero", "zeros", multiple=True, metavar="OUTPUT", help="Find its zeros too.")
def trace(
    shown: str | None,
    as_json: bool,
    zeros: Sequence[str],
    **problem: Any,
) -> None:
    """Follow every branch over one range start:stop, and print the critical points.

    \b
    jaxrs trace binary-perceptron --ansatz frozen alpha=0.1:4 temperature=0 gamma=0.999 \\
        --plot curve.png
    """
    call = _call(**problem)

    from jaxrs._cli import commands

    commands.trace(shown, as_json, zeros, **call)


@cli.command()
@_problem
@_files
def phase(
    **problem: Any,
) -> None:
    """Find the critical lines over two ranges start:stop, and print their ends and cusps.

    \b
    jaxrs phase binary-perceptron --ansatz frozen alpha=0.1:4 temperature=0:1 gamma=0.999 \\
        --plot phases.png
    """
    call = _call(**problem)

    from jaxrs._cli import commands

    commands.phase(**call)


@cli.command()
@click.argument("model")
@click.argument("objective")
@_numbers
@click.option("--over", multiple=True, required=True, metavar="NAME=START", help="Tune this.")
@click.option("--bounds", multiple=True, metavar="NAME=LOW:HIGH", help="Its range; inf for no end.")
@click.option("--steps", type=int, help="The most steps of the optimiser: 2000 by default.")
@_choice
@_files
@click.option("--show", "shown", metavar="NAME", help="What to draw: the first tuned parameter.")
@_json
@_progress
def optimize(
    objective: str,
    over: Sequence[str],
    bounds: Sequence[str],
    shown: str | None,
    as_json: bool,
    **problem: Any,
) -> None:
    """Minimise the output OBJECTIVE, at one point or at every point of a grid.

    \b
    jaxrs optimize linear-student gen_error_noisy --over weight_decay=1 \\
        teacher=tanh alpha=2 noise=0.2
    """
    if "=" in objective:
        raise click.UsageError("name the output to minimise after the model, such as gen_error")
    call = _call(**problem, bounds=parse(bounds, spans=True) or None)

    from jaxrs._cli import commands

    tuned = parse(over, ranks=_ranks(call["model"]))
    commands.optimize(shown, as_json, objective=objective, over=tuned, **call)


@cli.command()
@click.argument("model")
@click.argument("parameters", nargs=-1, metavar="NAME=VALUE...")
@_ansatz
@click.option("--size", required=True, metavar="N[,N...]", help="The number of weights.")
@click.option("--samples", default=32, show_default=True, help="Systems drawn at each point.")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same numbers.")
@click.option("--method", help="exact, langevin, enumeration, tempering, newton or amp.")
@click.option("--steps", type=int, help="Steps or sweeps of the method.")
@click.option("--outputs", metavar="A,B", help="Give only these outputs.")
@click.option("--extrapolate", is_flag=True, help="Give the limit of the sizes, fitted in 1/N.")
@_files
@_show
@_progress
def simulate(
    size: str,
    samples: int,
    seed: int,
    extrapolate: bool,
    shown: str | None,
    **problem: Any,
) -> None:
    """Average finite networks at every point of a grid. --plot lays them on the theory's curve.

    \b
    jaxrs simulate linear-student alpha=0.5,1,2 weight_decay=0.3 noise=0.2 --size 200 \\
        --plot runs.png
    """
    call = _call(**problem, init=())
    del call["init"]
    call |= parse([f"size={size}"]) | {"samples": samples, "seed": seed}

    from jaxrs._cli import commands

    commands.simulate(shown, extrapolate, **call)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with 0, or with 1 for an error and 2 for a misuse."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A table may be sent to a file, which is UTF-8.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        cli.main(arguments, prog_name="jaxrs", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except Exception as error:
        if os.environ.get("JAXRS_TRACEBACK"):
            raise
        expected = isinstance(error, ValueError | TypeError | OSError | RuntimeError | MemoryError)
        _fail(str(error) if expected and str(error) else f"{type(error).__name__}: {error}", 1)


def _fail(message: str, code: int) -> None:
    click.echo(f"jaxrs: {' '.join(message.split())}", err=True)
    sys.exit(code)
