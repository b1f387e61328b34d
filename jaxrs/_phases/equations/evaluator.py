"""The door from continuation, which runs in NumPy, to a model's compiled equations and search."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrs._compile.kernel import finished
from jaxrs._phases.equations import evaluation
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._problem.landscape import Values
from jaxrs._solve import lanes, starts
from jaxrs._solve.candidate import Ladder
from jaxrs._solve.machine import Machine
from jaxrs._solve.tasks import Tasks

_LOCATED = 1e-5  # The Newton step at which a search stops. Continuation finds the other digits.
_MOST_STEPS = 30
_POLISHING_STEPS = 2

_FLOW_STEP = 0.05  # A step this short is taken not to jump over a state.
_MOST_FLOW_STEPS = 5000
_BESIDE = 1e-3  # A flow begins this far from its start, which may be an unstable root.


class Found(NamedTuple):
    """Where the search of `solve` leads from one start, with one quadrature rule."""

    position: Any
    converged: Any
    held: Any
    flat: Any


class Evaluator:
    """Evaluates a model, with derivatives in the parameters that are `varied`.

    Attributes:
        columns: Where each output stands in a packed vector.
        smooth: `evaluation.smooth`, for derivatives.
    """

    def __init__(self, tasks: Tasks, varied: tuple[str, ...]) -> None:
        self._tasks, self.varied = tasks, varied
        self.chart, self.landscape = tasks.system.chart, tasks.system.chart.landscape
        self.columns = self.landscape.outputs.unpack(np.arange(self.landscape.outputs.size))
        self.smooth = jax.jit(functools.partial(evaluation.smooth, tasks.system, varied))
        self._scalars = [k for k, like in self.landscape.examples[1].items() if not like.shape]
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def at_position(self, position: Any, marks: Any, params: Values, level: int) -> Evaluation:
        """See `evaluation.at_position`."""

        def evaluate(numbers: Array, params: Values) -> Evaluation:
            position, marks = numbers[:-1].reshape(2, -1)
            system, level = self._tasks.system, numbers[-1].astype(int)
            return evaluation.at_position(system, self.varied, position, marks, params, level)

        numbers = np.concatenate([position, marks, [level]])
        return self._run(("state", self.varied), evaluate, numbers, params)

    def of_boundary(self, index: int, params: Values) -> Evaluation:
        """A declared boundary state."""

        def evaluate(_: Array, params: Values) -> Evaluation:
            return evaluation.of_boundary(self.landscape, index, params)

        return self._run(("boundary state", index), evaluate, np.zeros(0), params)

    def starts(self, scattered: int, chosen: list[int], params: Values, level: int) -> np.ndarray:
        """Some of the starting positions, which are the model's own and then scattered ones."""
        machine, point = self._machine(params, level, _MOST_STEPS), np.zeros(1, int)
        machine.prepare()
        defaults = starts.default_coordinates(self.chart, scattered)
        values = starts.filled(lanes.own_starts(machine, point), len(defaults))
        return lanes.placed(machine, point, values[:, chosen], defaults[chosen])[0]

    def search(self, positions: np.ndarray, params: Values, level: int) -> list[Found]:
        """Newton's method from each position, drawn to stable states."""
        machine = self._machine(params, level, _MOST_STEPS)
        walked = lanes.Lanes(machine, np.zeros(len(positions), int))
        walked.begin(slice(-1), positions, level)
        walked.walk(np.arange(len(positions)))
        if self.chart.unknowns.size > 1 and not self.chart.paired.all():
            # A valley of equal states shows that it is flat only once the root has all its digits.
            for _ in range(_POLISHING_STEPS):
                done = np.flatnonzero(walked.field(walked.columns.walk.converged)[:-1])
                walked.field(walked.columns.walk.going)[done] = True
                walked.walk(done)
        ends = walked[:-1]
        converged = ends.walk.converged & ~ends.root.blocked
        return [*map(Found, ends.position, converged, ends.root.held, ends.root.flat)]

    def flow(self, values: np.ndarray, params: Values, level: int) -> tuple[Found, bool]:
        """Where short steps downhill lead from some packed values of the order parameters, and
        whether they left the domain instead of finding a state."""
        machine, point = self._machine(params, level, _MOST_FLOW_STEPS), np.zeros(1, int)
        centre = np.zeros((1, self.chart.variables.size))
        start = lanes.placed(machine, point, values[None, None], centre)[0]
        walked = lanes.Lanes(machine, point)
        # The offsets differ, so that they break any symmetry between the unknowns.
        walked.begin(slice(-1), start + _BESIDE * np.linspace(1, 2, start.size), level)
        for radius in (walked.columns.walk.radius, walked.columns.walk.widest):
            walked.field(radius)[:] = _FLOW_STEP
        walked.walk(point)
        end = walked[0]
        converged = end.walk.converged & ~end.root.blocked
        return Found(end.position, converged, end.root.held, end.root.flat), bool(end.walk.escaped)

    def _machine(self, params: Values, level: int, steps: int) -> Machine:
        ladder = Ladder(level, level + 1, level + 1, _LOCATED, steps)
        every_output = np.ones(self.landscape.outputs.size, bool)
        return Machine(self._tasks, ladder, every_output, lambda _: params)

    def _run(
        self, key: Any, evaluate: Callable[[Array, Values], Any], numbers: Any, params: Values
    ) -> Any:
        """Call the compiled function that `key` names.

        Each array that goes in or out costs microseconds, and a diagram makes tens of thousands of
        calls. So the scalar parameters travel with the numbers, and the result is packed too.
        """
        count, scalars = len(numbers), self._scalars

        def unpacking(inputs: Array, arrays: Values) -> Any:
            given = {name: inputs[k] for k, name in enumerate(scalars, count)}
            return evaluate(inputs[:count], arrays | given)

        arrays = {name: value for name, value in params.items() if name not in scalars}
        inputs = np.concatenate([numbers, [params[name] for name in scalars]])
        if key not in self._compiled:
            kernel = self.landscape.kernels.get(key, unpacking, packed=True)
            self._compiled[key] = finished(kernel.prepare(inputs, arrays))
        return self._compiled[key](inputs, arrays)
