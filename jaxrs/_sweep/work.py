"""Solving the points of a grid, or of a part of one, on all the local devices."""

from collections.abc import Callable, Mapping

import numpy as np

from jaxrs._numerics.layout import Layout
from jaxrs._problem import arguments
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve import record
from jaxrs._solve.solver import solver_for
from jaxrs._sweep import device
from jaxrs._sweep.cloud import MOST_DIMENSIONS, Cloud
from jaxrs._sweep.following import Follower, Neighbourhood
from jaxrs._sweep.grid import Grid
from jaxrs._sweep.lanes import Machine
from jaxrs._sweep.lattice import Lattice
from jaxrs._sweep.report import Report
from jaxrs._sweep.stages import Stages

EVIDENCE = tuple(f"evidence_{name}" for name in (*record.EFFORT, "searched"))
"""The variables that `Options(evidence=True)` adds to a result."""


class Work:
    """A model made ready for a grid of `count` points, of which `like` is the whole or a part.

    Attributes:
        unposed: The model as it was given, before the grid fixed any order parameter.
        layout: Of the outputs.
        size: Of a batch.
        report: Of all the parts that it has solved.
    """

    def __init__(self, model: Model, like: Grid, options: Options, count: int) -> None:
        self.unposed, self.options, self.report = model, options, Report()
        shapes = {name: field.shape for name, field in like.fields.items()}
        self.solver = solver_for(arguments.posed(model, like.fields), shapes, options)
        extra = dict.fromkeys(EVIDENCE if options.evidence else (), ())
        for name in extra.keys() & {*model.outputs, *model.parameters, *like.coords, *like.sizes}:
            raise ValueError(f"Options(evidence=True) adds a variable {name!r}: rename yours")
        self.layout = Layout(self.solver.landscape.shapes | extra, [*self.solver.outputs, *extra])
        self.size = options.batch_size or device.batch_size(self.solver, count)

    def machine(self, grid: Grid) -> Machine:
        """What runs the kernels at the points of a grid."""
        batches = device.batches_in_a_call(self.size)
        return Machine(self.solver, grid, self.size, batches)

    def solve(
        self, grid: Grid, advance: Callable[[int], object] = lambda count: None
    ) -> dict[str, np.ndarray]:
        """The outputs, `ok` and `status`. `advance` is told how many points have been finished."""
        machine, options = self.machine(grid), self.options
        with self.report.timing("compiling"):
            starts = machine.compile()
        stages = Stages(machine, options.state, options.evidence)
        threads = options.threads or device.thread_count()
        lanes = 4 * machine.batch, device.lanes_in_a_block(machine.call, len(machine.kernels.blank))
        follower = Follower(stages, starts, lanes, threads, self.report, advance)
        if (around := self._neighbourhood(machine)) is None:
            follower.search_all()
        else:
            follower.follow(around)
        found = stages.findings
        return self.named(found.values.T.reshape(*grid.shape, -1), found.status.reshape(grid.shape))

    def follows(self, grid: Grid) -> bool:
        """Whether points may take their states from their neighbours."""
        return not grid.inits and not self.options.state and self.options.starts is None

    def _neighbourhood(self, machine: Machine) -> Neighbourhood | None:
        """None if every point is to be searched by itself."""
        grid, model = machine.grid, self.solver.landscape.model
        if not self.follows(grid):
            return None
        if any(grid.orderings.values()):
            ends = np.linspace(0, grid.count - 1, machine.call).astype(int)
            unique = model._unique is not False and bool(machine.survey(ends).unique.all())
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
