"""Solving the points of a grid, or of a part of one, on all the local devices."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from jaxrs._compile.waiting import waiting
from jaxrs._numerics.layout import Layout
from jaxrs._problem import arguments
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve import record
from jaxrs._solve.machine import Machine
from jaxrs._solve.solver import solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batched import Accelerated, Batched
from jaxrs._sweep.cloud import MOST_DIMENSIONS, Cloud
from jaxrs._sweep.following import Follower, Neighbourhood
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.lattice import Lattice
from jaxrs._sweep.report import Report
from jaxrs._sweep.stages import Stages

EVIDENCE = tuple(f"evidence_{name}" for name in (*record.EFFORT, "searched"))
"""The variables that `Options(evidence=True)` adds to a result."""

# So many points take about a second on the kernels of `solve`. Those for batches are several times
# faster, but take ten seconds or more to compile.
_MOST_ONE_BY_ONE = 4096
_STEPS_A_START = 2  # Beside all those of a point that is followed.
_SURVEYED = 1024  # The points at which a model is asked whether it is `unique`.


class Work:
    """A model made ready for a grid of `count` points, of which `like` is the whole or a part.

    Attributes:
        unposed: The model as it was given, before the grid fixed any order parameter.
        layout: Of the outputs.
        follows: Whether points may take their states from their neighbours.
        is_small: Whether the kernels of `solve` will do.
        size: Of a batch.
        report: Of all the parts that it has solved.
    """

    def __init__(self, model: Model, like: Grid, options: Options, count: int, init: bool) -> None:
        self.unposed, self.options, self.report = model, options, Report()
        shapes = {name: field.shape for name, field in like.fields.items()}
        self.follows = not init and not options.state and options.starts is None
        effort = count * (1 if self.follows else _STEPS_A_START * max(options.starts or 0, 4))
        self.is_small = effort <= _MOST_ONE_BY_ONE and options.batch_size is None
        posed = arguments.posed(model, like.fields)
        # In a batch, each lane would wait for every grid and every trial of an inner search.
        self.is_small |= posed.inner is not None
        with waiting(f"sweeping {model.name}", options.progress):
            self.solver = solver_for(posed, shapes, options, sharing=self.is_small)
        shapes, outputs = self.solver.landscape.shapes, self.solver.outputs
        extra = {f"error_of_{name}": shapes[name] for name in outputs if options.errors}
        extra |= dict.fromkeys(EVIDENCE if options.evidence else (), ())
        for name in extra.keys() & {*model.outputs, *model.parameters, *like.coords, *like.sizes}:
            option = "evidence" if name in EVIDENCE else "errors"
            raise ValueError(f"Options({option}=True) adds a variable {name!r}: rename yours")
        self.layout = Layout(shapes | extra, [*outputs, *extra])
        self.size = options.batch_size or device.batch_size(self.solver, count)

    def machine(self, grid: Grid) -> Machine:
        """What runs the kernels at the points of a grid."""
        solver, from_init = self.solver, bool(grid.inits)
        if self.is_small:
            return solver.machine(functools.partial(grid.gather, grid.fields), from_init)
        given = solver.tasks, solver.ladder(from_init), grid
        if not device.is_accelerator():
            return Batched(*given, self.size, device.batches_in_a_call(self.size))
        machine = Accelerated(*given, self.size)
        while self.options.batch_size is None and self.size > 1:
            # Memory grows about in step with the batch, so one more compilation mostly settles it.
            share = device.batch_share(self.options.threads, machine.memory())
            if share >= 1:
                break
            self.size = 1 << max(int(self.size * share).bit_length() - 1, 0)
            machine = Accelerated(*given, self.size)
        return machine

    def solve(
        self, grid: Grid, advance: Callable[[int], object] = lambda count: None
    ) -> dict[str, np.ndarray]:
        """The outputs, `ok` and `status`. `advance` is told how many points have been finished."""
        options, title = self.options, f"sweeping {self.unposed.name}"
        with self.report.timing("compiling"), waiting(title, options.progress):
            starts = self._compiled(machine := self.machine(grid), grid)
        stages = Stages(self.solver, machine, grid, options)
        threads = options.threads or device.thread_count()
        fewest = max(4 * machine.batch, machine.call * self.is_small)
        lanes = fewest, device.lanes_in_a_block(machine.call, len(machine.tasks.blank))
        follower = Follower(stages, starts, lanes, threads, self.report, advance)
        if (around := self._neighbourhood(machine, grid)) is None:
            follower.search_all()
        else:
            follower.follow(around)
        found = stages.findings
        return self.named(found.values.T.reshape(*grid.shape, -1), found.status.reshape(grid.shape))

    def _compiled(self, machine: Machine, grid: Grid) -> int:
        """Compile every kernel before the threads begin, and return the number of starts."""
        first = np.zeros(1, int)
        machine.prepare()
        machine.survey(first)
        starts = self.solver.starts(machine, first, grid.packed_inits(self.solver.chart, first))
        machine.wait()
        return starts.shape[1]

    def _neighbourhood(self, machine: Machine, grid: Grid) -> Neighbourhood | None:
        """None if every point is to be searched by itself."""
        model = self.solver.landscape.model
        if not self.follows:
            return None
        if any(grid.orderings.values()):
            ends = np.linspace(0, grid.count - 1, _SURVEYED).astype(int)
            unique = model.unique is not False and bool(machine.survey(ends).unique.all())
            return Lattice(grid, model.parameters, unique)
        # A search from a model's own few starts costs no more than a guess from scattered points.
        columns = None if self.solver.is_guided or grid.is_part else grid.columns(MOST_DIMENSIONS)
        return None if columns is None else Cloud(columns)

    def named(self, values: np.ndarray, status: np.ndarray) -> dict[str, np.ndarray]:
        """Packed outputs and their verdicts, by name."""
        return self.layout.unpack(values) | {"ok": status == Status.OK, "status": status}

    def blank(self, shape: tuple[int, ...]) -> Mapping[str, np.ndarray]:
        """Room for the results of a grid."""
        values = np.moveaxis(np.empty((self.layout.size, *shape)), 0, -1)
        return {k: np.asarray(x) for k, x in self.named(values, np.ones(shape, np.int8)).items()}
