"""Solving the points of a grid, or of a part of one, on all the local devices."""

import functools
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrs._numerics import compiler
from jaxrs._problem import arguments
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve.search import FULL_EFFORT, Effort
from jaxrs._solve.solver import Solver, solver_for
from jaxrs._sweep import device
from jaxrs._sweep.batches import run_batches
from jaxrs._sweep.grid import Axes, Grid, batch_axes
from jaxrs._sweep.neighbours import Lattice

_EFFORTS = (Effort(3), Effort(5), Effort(7), FULL_EFFORT)
"""A batch costs as much as its hardest point, so those that need more leave it to be regrouped."""

_HASTY, _GUESSED = Effort(3, patient=False), Effort(2, patient=False)

_SLOW = 3.0
"""Seconds. After a batch this slow, compiling again for single points costs less than giving more
effort to a batch that is filled with copies of the few that are left."""

_ERRORS = (1e-6, 1e-5, 1e-4, 1e-2)
"""A worse guess takes more steps, so each class of them gets batches of its own."""

_FEWEST_BATCHES = 8  # Of a grid whose points are worth guessing from their neighbours.


class _Found(NamedTuple):
    values: np.ndarray
    status: np.ndarray
    guesses: np.ndarray | None


class Work:
    """A model made ready for a grid of `count` points, of which `like` is the whole or a part.

    Attributes:
        unposed: The model as it was given, before the grid fixed any order parameter.
        layout: Of the outputs.
        size: Of a batch.
    """

    def __init__(self, model: Model, like: Grid, options: Options, count: int) -> None:
        self.unposed, self.options = model, options
        shapes = {name: field.shape for name, field in like.fields.items()}
        self.solver = solver_for(arguments.posed(model, like.fields), shapes, options)
        self.layout = self.solver.landscape.layout(self.solver.outputs)
        self.size = options.batch_size or device.batch_size(self.solver, count)
        self._unknowns = self.solver.equations.chart.unknowns.size
        self._devices = itertools.cycle(jax.local_devices())
        self._seconds: dict[Effort, float] = {}

    def kernel(self, grid: Grid) -> Any:
        """The compiled code for one batch, which takes what `inputs` gives, and an effort."""
        axes = batch_axes(grid.fields), batch_axes(grid.inits) if grid.inits else None
        return _kernel(self.solver, self.options.state, *axes)

    def inputs(
        self, grid: Grid, points: np.ndarray, size: int, guesses: np.ndarray | None = None
    ) -> tuple[Any, Any, Any]:
        """The parameters, starting values and guesses of some points, repeated to fill a batch."""
        padded = points if len(points) == size else np.resize(points, size)
        inits = grid.inits and grid.gather(grid.inits, padded)
        return grid.gather(grid.fields, padded), inits, None if guesses is None else guesses[padded]

    def solve(
        self, grid: Grid, advance: Callable[[int], object] = lambda count: None
    ) -> dict[str, np.ndarray]:
        """The outputs, `ok` and `status`. `advance` is told how many points have been finished."""
        found = _Found(
            np.empty((self.layout.size, grid.count)),
            np.full(grid.count, Status.NOT_COMPUTED, np.int8),
            np.full((grid.count, self._unknowns), np.nan) if self._guessing(grid) else None,
        )
        efforts = self._efforts()
        if found.guesses is not None and grid.count >= _FEWEST_BATCHES * self.size:
            lattice = Lattice(grid, self.solver.landscape.model.parameters)
            self._finish(grid, lattice.anchors, efforts, found, advance)
            found.guesses[:], errors = lattice.guesses(found.guesses[lattice.anchors])
            guessed = np.flatnonzero((found.status == Status.NOT_COMPUTED) & np.isfinite(errors))
            kinds = np.searchsorted(_ERRORS, errors[guessed]).astype(np.int8)
            guessed = guessed[np.argsort(kinds, kind="stable")]
            self._finish(grid, guessed, (_GUESSED, *efforts), found, advance)
        rest = np.flatnonzero(found.status == Status.NOT_COMPUTED)
        self._finish(grid, rest, efforts, found, advance)
        return self.named(found.values.T.reshape(*grid.shape, -1), found.status.reshape(grid.shape))

    def _efforts(self) -> Sequence[Effort]:
        if device.is_accelerator():  # It finishes a batch in one call, with no wait for the host.
            return [FULL_EFFORT]
        return [_HASTY] * (self.solver.is_guided and self.solver.landscape.depth > 0) + [*_EFFORTS]

    def _guessing(self, grid: Grid) -> bool:
        """Whether neighbours may be used. Any setting that widens the search rules that out."""
        plain = not (
            grid.inits or self.options.state or self.options.starts or device.is_accelerator()
        )
        return plain and self.solver.landscape.model._unique is not False

    def _finish(
        self,
        grid: Grid,
        chosen: np.ndarray,
        efforts: Sequence[Effort],
        found: _Found,
        advance: Callable[[int], object],
    ) -> None:
        kernel, several, seconds = self.kernel(grid), jax.local_device_count() > 1, self._seconds

        def run(points: np.ndarray, effort: Effort, size: int) -> None:
            if effort == FULL_EFFORT and found.guesses is not None:
                found.guesses[points] = np.nan  # This is the last try.
            inputs = (
                *self.inputs(grid, points, size, found.guesses),
                jax.tree.map(np.asarray, effort),
            )
            placed = jax.device_put(inputs, next(self._devices)) if several else inputs
            status, values, guesses = kernel(*placed)
            begun = time.perf_counter()  # The call has compiled, and does not wait for its result.
            found.status[points] = np.asarray(status)[: len(points)]
            seconds[effort] = max(seconds.get(effort, 0), time.perf_counter() - begun)
            found.values[:, points] = np.asarray(values)[: len(points)].T
            if found.guesses is not None:
                found.guesses[points] = np.asarray(guesses)[: len(points)]

        def solve_batch(numbers: np.ndarray, effort: Effort) -> np.ndarray:
            points = chosen[numbers]
            slow = any(lower < effort and seconds[lower] > _SLOW for lower in [*seconds])
            if slow and len(points) <= self.size / 4:
                for point in np.split(points, len(points)):
                    run(point, effort, 1)
            else:
                run(points, effort, self.size)
            return numbers[found.status[points] == Status.NOT_COMPUTED]

        threads = self.options.threads or device.thread_count()
        run_batches(solve_batch, len(chosen), self.size, efforts, threads, advance, bool(seconds))

    def named(self, values: np.ndarray, status: np.ndarray) -> dict[str, np.ndarray]:
        """Packed outputs and their verdicts, by name."""
        return self.layout.unpack(values) | {"ok": status == Status.OK, "status": status}

    def blank(self, shape: tuple[int, ...]) -> Mapping[str, np.ndarray]:
        """Room for the results of a grid."""
        values = np.moveaxis(np.empty((self.layout.size, *shape)), 0, -1)
        return {k: np.asarray(x) for k, x in self.named(values, np.ones(shape, np.int8)).items()}


@functools.lru_cache(maxsize=64)
def _kernel(solver: Solver, place: int, axes: Axes, init_axes: Axes | None) -> Any:
    one = functools.partial(solver.values, place=place)
    batch = jax.vmap(one, in_axes=(dict(axes), init_axes and dict(init_axes), 0, None))
    return jax.jit(batch, compiler_options=compiler.settings("batch"))
