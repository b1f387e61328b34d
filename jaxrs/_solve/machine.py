"""Running the stages at some points, one lane after another.

These kernels are the quickest to compile, and every call on a few points shares them: the options,
the starts and the number of lanes are all among their arguments. A large sweep has a machine that
runs the same stages in batches.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._compile.kernel import Kernel, finished
from jaxrs._numerics import rules
from jaxrs._problem.landscape import Values
from jaxrs._solve.candidate import Ladder
from jaxrs._solve.tasks import Stage, Survey, Task, Tasks, settings

Parameters = Callable[[np.ndarray], Any]
"""Gives the parameters at some points, by their indices. A value that is the same at all of them
need not have an axis for the points."""

_own = threading.local()


class Halted(Exception):
    """Another thread has failed, or the user has interrupted."""


@contextlib.contextmanager
def halted_by(halt: threading.Event) -> Iterator[None]:
    """End this thread's work at its next call of a kernel, once the event is set."""
    _own.halt = halt
    with contextlib.suppress(Halted):
        yield


def stop_if_halted() -> None:
    """A long job calls this now and then, so that Ctrl-C need not wait for its end."""
    if hasattr(_own, "halt") and _own.halt.is_set():
        raise Halted


class Machine:
    """The kernels of a system, at the points that `parameters` describes.

    Attributes:
        wanted: Which outputs are to be verified. The others come back as NaN.
        batch: The lanes that are computed together.
        call: Those that are handed over together.
        walks: Whether every task begins by taking a lane to the end of its walk.
    """

    batch, call, walks = 1, 32, True
    devices: Sequence[Any] = (None,)  # That is the one for single points.

    def __init__(
        self, tasks: Tasks, ladder: Ladder, wanted: np.ndarray, parameters: Parameters
    ) -> None:
        self.tasks, self.ladder, self.wanted, self.parameters = tasks, ladder, wanted, parameters
        self.chart = tasks.system.chart
        self._examples = self.chart.landscape.examples[1]
        self._scalars = sorted(name for name, like in self._examples.items() if not like.shape)
        self._arrays = sorted(name for name, like in self._examples.items() if like.shape)

    def kernels(self) -> Iterator[tuple[str, Kernel, tuple[Any, ...]]]:
        """Those that work on candidates, each with its title and the shapes of its arguments."""
        work, given = self.tasks.work, settings(Task.STEP, self.ladder, self.wanted)
        table = np.empty((self.call, work.width + len(self._scalars)))
        arrays = {name: self._examples[name] for name in self._arrays}
        yield "work", self._kernel(work), (table, arrays, np.append(given, 0))

    def prepare(self) -> list[Future[Any]]:
        """Begin to compile those, which are the largest, so that others are traced meanwhile."""
        return [
            kernel.prepare(*arguments, device=device)
            for _, kernel, arguments in self.kernels()
            for device in self.devices
        ]

    def wait(self) -> list[Any]:
        """Finish compiling them."""
        return [finished(future) for future in self.prepare()]

    def survey(self, points: np.ndarray) -> Survey:
        """What the parameters of some points say."""
        return self.tasks.surveyed(self.apply(self.tasks.survey, points))

    def place(
        self, points: np.ndarray, rows: np.ndarray, complete: bool, guessed: bool
    ) -> np.ndarray:
        """The positions of some starts. If they are `complete`, no conjugate need be implied."""
        # One kernel serves both cases, since a rule with no nodes takes no time.
        level = rules.IDLE if complete else self.ladder.first
        return self.apply(self.tasks.placing(False), points, rows, [level, guessed])

    def run(self, rows: np.ndarray, points: np.ndarray, chosen: np.ndarray, task: Task) -> None:
        """Do a task on the chosen rows, in place. `points` says where each row belongs."""
        given = settings(task, self.ladder, self.wanted)
        rows[chosen] = self.apply(self.tasks.work, points[chosen], rows[chosen], given)

    def apply(self, stage: Stage, points: np.ndarray, rows: Any = None, given: Any = ()) -> Any:
        """The results of a stage, for rows that belong to these points."""
        results = np.empty((len(points), stage.width))
        if not results.size:
            return results
        kernel, width = self._kernel(stage), 0 if rows is None else rows.shape[1]
        for lanes, params in self._calls(points):
            stop_if_halted()
            count = lanes.stop - lanes.start
            table = np.empty((self.call, width + len(self._scalars)))
            if width:
                table[:count, :width] = rows[lanes]
            for column, name in enumerate(self._scalars, width):
                table[:count, column] = params[name]
            arrays = {name: params[name] for name in self._arrays}
            done = kernel(table, arrays, np.concatenate([given, [count]], dtype=float))
            results[lanes] = np.asarray(done)[:count]
        return results

    def _calls(self, points: np.ndarray) -> Iterator[tuple[slice, Any]]:
        """The lanes of each call, which share every parameter that is no scalar, and their own."""
        first = self.parameters(points[:1]) if self._arrays else {}
        varying = [name for name in self._arrays if first[name].ndim > self._examples[name].ndim]
        cuts = [0, *(np.flatnonzero(np.diff(points)) + 1 if varying else ()), len(points)]
        for begin, end in itertools.pairwise(cuts):
            for start in range(begin, end, self.call):
                lanes = slice(start, min(start + self.call, end))
                params = self.parameters(points[lanes][:1] if varying else points[lanes])
                yield lanes, params | {name: params[name][0] for name in varying}

    def _kernel(self, stage: Stage) -> Kernel:
        scalars = self._scalars

        def looped(table: Array, arrays: Values, given: Array) -> Array:
            width = table.shape[1] - len(scalars)

            def one(index: Array, results: Array) -> Array:
                row = lax.dynamic_index_in_dim(table, index, keepdims=False)
                params = arrays | {name: row[k] for k, name in enumerate(scalars, width)}
                result = stage.function(row[:width], params, given[:-1])
                return lax.dynamic_update_index_in_dim(results, result, index, 0)

            return lax.fori_loop(
                0, given[-1].astype(int), one, jnp.zeros((len(table), stage.width))
            )

        return self.chart.landscape.kernels.get(stage.key, looped)
