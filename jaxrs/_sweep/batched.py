"""Running the stages on batches of lanes, on each local device in turn.

The lanes of a batch share their quadrature rule, and nothing else. Those that are unfinished after
a step are gathered anew, so that no lane waits for a slower one.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._compile.kernel import Kernel, bytes_taken
from jaxrs._compile.simplify import compact
from jaxrs._numerics import rules
from jaxrs._numerics.layout import ravel
from jaxrs._problem.landscape import Values
from jaxrs._solve import track, verify
from jaxrs._solve.candidate import PENDING, Candidate, Ladder
from jaxrs._solve.machine import Machine, stop_if_halted
from jaxrs._solve.tasks import Stage, Task, Tasks
from jaxrs._sweep.grid import Grid, batch_axes

_OWN, _TWIN = 0, rules.TWIN
_SEQUENCES = {task: [(task, _OWN)] for task in (Task.STEP, Task.SCORE, Task.CONCLUDE)} | {
    Task.CONFIRM: [(Task.CONCLUDE, _OWN), (Task.STEP, _TWIN), (Task.CONCLUDE, _TWIN)]
}

_turns = itertools.count()  # Shared, so that the chunks of one worker begin on different devices.


class Batched(Machine):
    """A machine for a CPU. One call runs several batches, to spare the cost of calling."""

    walks = False

    def __init__(self, tasks: Tasks, ladder: Ladder, grid: Grid, batch: int, batches: int) -> None:
        everything = np.ones(tasks.system.chart.landscape.outputs.size, bool)
        super().__init__(tasks, ladder, everything, functools.partial(grid.gather, grid.fields))
        self.batch, self.call, self._grid = batch, batch * batches, grid
        self.devices, self._axes = jax.local_devices(), batch_axes(grid.fields)

    def kernels(self) -> Iterator[tuple[str, Kernel, tuple[Any, ...]]]:
        plan, rows = np.zeros((self.call // self.batch, 2), int), self._blank(self.call)
        yield "work", self._work(), (*rows, np.array(self.ladder, float), plan, np.asarray(0))

    def place(
        self, points: np.ndarray, rows: np.ndarray, complete: bool, guessed: bool
    ) -> np.ndarray:
        return self.apply(self.tasks.placing(complete), points, rows, [self.ladder.first, guessed])

    def run(self, rows: np.ndarray, points: np.ndarray, chosen: np.ndarray, task: Task) -> None:
        if not len(chosen):
            return
        used = rows[chosen, self.tasks.columns.rule].astype(np.int8)
        groups = {rule: chosen[used == rule] for rule in np.flatnonzero(np.bincount(used))}
        filled = [_padded(lanes, self.batch) for lanes in groups.values()]
        rule_of_batch = np.repeat([*groups], [len(x) // self.batch for x in filled])
        order, grid = np.concatenate(filled), self._grid
        params = grid.batches(grid.fields, points[_padded(order, self.call)], self.call)
        for first, own in zip(range(0, len(order), self.call), params, strict=True):
            stop_if_halted()
            lanes = order[first : first + self.call]
            given = np.empty((self.call, rows.shape[1]))
            rows.take(lanes, axis=0, out=given[: len(lanes)], mode="clip")
            own_rules = rule_of_batch[first // self.batch :][: len(lanes) // self.batch]
            done = self._done(
                given, own, own_rules, task, self.devices[next(_turns) % len(self.devices)]
            )
            rows[lanes] = np.asarray(done)[: len(lanes)]

    def apply(self, stage: Stage, points: np.ndarray, rows: Any = None, given: Any = ()) -> Any:
        if not stage.width:
            return np.empty((len(points), 0))
        # Every point is surveyed, but only a few are searched.
        grid, size = self._grid, self.call if stage is self.tasks.survey else self.batch
        lanes, kernel = _padded(np.arange(len(points)), size), self.mapped(stage)
        rows = np.empty((len(lanes), 0)) if rows is None else rows[lanes]
        parts = []
        for k, params in enumerate(grid.batches(grid.fields, points[lanes], size)):
            stop_if_halted()
            own, device = (
                rows[k * size : (k + 1) * size],
                self.devices[next(_turns) % len(self.devices)],
            )
            parts.append(kernel(own, params, np.asarray(given, float), device=device))
        return np.concatenate(parts)[: len(points)]

    def mapped(self, stage: Stage) -> Kernel:
        """The kernel of a stage that has no loop over Newton steps."""
        return self._kept(stage.key, jax.vmap(stage.function, (0, dict(self._axes), None)))

    def _blank(self, count: int) -> tuple[Any, Any]:
        """The shapes of so many candidates' rows, and of their parameters."""
        params = {
            name: jax.ShapeDtypeStruct((count,) * (axis == 0) + self._examples[name].shape, float)
            for name, axis in self._axes
        }
        return jax.ShapeDtypeStruct((count, len(self.tasks.blank)), float), params

    def _done(self, rows: Any, params: Any, own_rules: np.ndarray, task: Task, device: Any) -> Any:
        plan = np.full((self.call // self.batch, 2), int(task))
        plan[: len(own_rules), 0] = own_rules
        ladder, count = np.array(self.ladder, float), np.asarray(len(own_rules))
        return self._work()(rows, params, ladder, plan, count, device=device)

    def _work(self) -> Kernel:
        return self._kept("work", functools.partial(_work, self.tasks, dict(self._axes)))

    def _kept(self, key: Any, function: Callable[..., Any]) -> Kernel:
        return self.chart.landscape.kernels.get((key, self._axes), function, "batch")


class Accelerated(Batched):
    """A machine for a GPU, which must wait for the host at every branch and every turn of a loop.

    So the host chooses the task, each has a kernel of its own, and a call is one large batch.
    """

    def __init__(self, tasks: Tasks, ladder: Ladder, grid: Grid, batch: int) -> None:
        super().__init__(tasks, ladder, grid, batch, 1)

    def kernels(self) -> Iterator[tuple[str, Kernel, tuple[Any, ...]]]:
        arguments = *self._blank(self.batch), np.array(self.ladder, float), np.asarray(0)
        for task in (Task.STEP, Task.CONCLUDE, Task.SCORE):
            yield task.name.lower(), self._task(task), arguments

    def memory(self) -> int:
        """The most bytes that a batch takes on a device, as the compiler has laid them out."""
        return max(map(bytes_taken, self.wait()))

    def _done(self, rows: Any, params: Any, own_rules: np.ndarray, task: Task, device: Any) -> Any:
        params, ladder = jax.device_put((params, np.array(self.ladder, float)), device)
        for part, shift in _SEQUENCES[task]:  # The rows stay on the device in between.
            rule = np.asarray(own_rules[0] + shift)
            rows = self._task(part)(rows, params, ladder, rule, device=device)
        return rows

    def _task(self, task: Task) -> Kernel:
        function = functools.partial(_alone, self.tasks, dict(self._axes), task)
        return self._kept(task.name, function)


def _work(
    tasks: Tasks, axes: Any, rows: Array, params: Values, ladder: Array, plan: Array, count: Array
) -> Array:
    """`plan` holds the rule and the `Task` of each batch, of which `count` are in use."""
    size = len(rows) // len(plan)

    def run_batch(index: Array, rows: Array) -> Array:
        def part(values: Array) -> Array:
            return lax.dynamic_slice_in_dim(values, index * size, size)

        own = {k: x if axes[k] is None else part(x) for k, x in params.items()}
        first_rule, task = plan[index]

        def take_turn(turn: Array, lanes: Candidate) -> Candidate:
            rule = first_rule + turn * rules.TWIN
            asked = {
                Task.STEP: jnp.asarray(True),
                Task.SCORE: task == Task.SCORE,
                Task.CONCLUDE: task >= Task.CONCLUDE,
            }
            for stage, is_asked in asked.items():
                due = _due(stage, lanes, rule) & is_asked
                do = functools.partial(_done, tasks, axes, stage, own, ladder, rule, due)
                lanes = lax.cond(due.any(), do, lambda same: same, lanes)
            return lanes

        lanes = lax.fori_loop(0, 1 + (task == Task.CONFIRM), take_turn, tasks.unpacked(part(rows)))
        return lax.dynamic_update_slice_in_dim(rows, jax.vmap(ravel)(lanes), index * size, 0)

    return lax.fori_loop(0, count, run_batch, rows)


def _alone(
    tasks: Tasks, axes: Any, task: Task, rows: Array, params: Values, ladder: Array, rule: Array
) -> Array:
    """One task, on one batch."""
    lanes = tasks.unpacked(rows)
    due = _due(task, lanes, rule)
    return jax.vmap(ravel)(_done(tasks, axes, task, params, ladder, rule, due, lanes))


def _due(task: Task, lanes: Candidate, rule: Array) -> Array:
    going = lanes.walk.going if task == Task.STEP else ~lanes.walk.going
    return (lanes.status == PENDING) & (lanes.rule == rule) & going


def _done(
    tasks: Tasks,
    axes: Any,
    task: Task,
    params: Values,
    levels: Array,
    rule: Array,
    due: Array,
    lanes: Candidate,
) -> Candidate:
    """The lanes, with a step, a score or the end of a round for each that is due."""
    system, chart, ladder = tasks.system, tasks.system.chart, Ladder(*levels)
    stage: Callable[..., Candidate] = {
        Task.STEP: functools.partial(track.step, system, ladder),
        Task.SCORE: functools.partial(verify.score, chart),
        Task.CONCLUDE: functools.partial(verify.conclude_in_a_sweep, chart, ladder),
    }[task]
    if task == Task.CONCLUDE:
        needs = jax.vmap(functools.partial(verify.needs_outputs, chart, ladder), (0, axes))
        rule = jnp.where((due & needs(lanes, params)).any(), rule, rules.IDLE)

    def one(lane: Candidate, params: Values, due: Array) -> Any:
        new = compact(stage)(lane, params, rule)
        return jax.tree.map(lambda a, b: jnp.where(due, a, b), new, lane)

    return jax.vmap(one, (0, axes, 0))(lanes, params, due)


def _padded(indices: np.ndarray, size: int) -> np.ndarray:
    """A batch that is not full repeats its last lane."""
    return np.append(indices, indices[-1:].repeat(-len(indices) % size))
