"""The compiled code of a sweep: the stages of `solve`, each for a batch of lanes.

A lane is one candidate at one point, packed as a row of numbers. The lanes of a batch share their
quadrature rule, and nothing else. One call runs several batches, to spare the cost of calling.
"""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics import compiler, rules
from jaxrs._numerics.layout import ravel, unravel
from jaxrs._problem.landscape import Values
from jaxrs._solve import ranking, track, verify
from jaxrs._solve.candidate import PENDING, Candidate, unstarted
from jaxrs._solve.solver import Solver
from jaxrs._sweep.grid import Axes


class Task(enum.IntEnum):
    """What a batch is to do."""

    STEP = 0  # One Newton step.
    SCORE = 1
    CONCLUDE = 2  # End the round.
    CONFIRM = 3  # Take a step if one is due, end the round, and do the same with the twin rule.


class Survey(NamedTuple):
    """What the parameters of a point say, with no search."""

    admission: Any
    unique: Any
    declared: ranking.Boundaries
    begun: Any  # Which of those `init` lies on.


class Kernels:
    """Those of one solver, for parameters and starting values that vary along these axes.

    Attributes:
        survey, starts: Take the parameters and the starting values of some points.
        work: Takes rows, their parameters, the rule and the `Task` of each batch, and a count of
            the batches that are in use.
        blank: The row of a candidate that has not started.
        columns: A `Candidate` that holds the columns of each field.
    """

    def __init__(self, solver: Solver, axes: Axes, init_axes: Axes | None) -> None:
        self.solver, self.ladder, self._axes = solver, solver.ladder(bool(init_axes)), dict(axes)
        chart = solver.chart
        self._like = unstarted(chart, jnp.zeros(chart.unknowns.size), self.ladder.first)
        self.blank = np.concatenate([np.ravel(x) for x in jax.tree.leaves(self._like)], dtype=float)
        integers = jax.tree.map(lambda leaf: np.zeros(leaf.shape, int), self._like)
        self.columns: Candidate = unravel(integers, np.arange(len(self.blank)))
        in_axes = self._axes, init_axes and dict(init_axes)

        def for_points(function: Callable[..., Any]) -> Any:
            def batch(_: Array, *given: Any) -> Any:  # The first argument only gives the size.
                return jax.vmap(function, in_axes, axis_size=len(_))(*given)

            return jax.jit(batch, compiler_options=compiler.settings("batch"))

        self.survey, self.starts = for_points(self._survey), for_points(solver.starts)
        self.work = jax.jit(self._work, compiler_options=compiler.settings("batch"))

    def unpacked(self, rows: Any) -> Candidate:
        """The candidates in some rows."""
        candidates: Candidate = unravel(self._like, rows)
        return candidates

    def _survey(self, params: Values, init: Values | None) -> Survey:
        landscape = self.solver.landscape
        declared = ranking.boundaries(landscape, params)
        begun = None if init is None else ranking.begun_on(self.solver.chart, declared, init)
        return Survey(landscape.admission(params), landscape.is_unique(params), declared, begun)

    def _work(self, rows: Array, params: Values, plan: Array, count: Array) -> Array:
        size = len(rows) // len(plan)

        def run_batch(index: Array, rows: Array) -> Array:
            def part(values: Array) -> Array:
                return lax.dynamic_slice_in_dim(values, index * size, size)

            own = {k: x if self._axes[k] is None else part(x) for k, x in params.items()}
            rule, task = plan[index]
            candidates = lax.fori_loop(
                0,
                1 + (task == Task.CONFIRM),
                lambda turn, lanes: self._turn(lanes, own, rule + turn * rules.TWIN, task),
                self.unpacked(part(rows)),
            )
            packed = jax.vmap(ravel)(candidates)
            return lax.dynamic_update_slice_in_dim(rows, packed, index * size, 0)

        return lax.fori_loop(0, count, run_batch, rows)

    def _turn(self, lanes: Candidate, params: Values, rule: Array, task: Array) -> Candidate:
        system, chart, ladder = self.solver.system, self.solver.chart, self.ladder
        due = (lanes.status == PENDING) & (lanes.rule == rule)

        def each(stage: Callable[..., Candidate], wanted: Array, rule: Array) -> Any:
            """The lanes with a stage applied to those that want it, if any does."""

            def one(lane: Candidate, params: Values, wanted: Array) -> Any:
                new = stage(lane, params, rule)
                return jax.tree.map(lambda a, b: jnp.where(wanted, a, b), new, lane)

            batch = jax.vmap(one, (0, self._axes, 0))
            return lax.cond(wanted.any(), lambda: batch(lanes, params, wanted), lambda: lanes)

        lanes = each(functools.partial(track.step, system, ladder), due & lanes.walk.going, rule)
        ended = due & ~lanes.walk.going
        lanes = each(functools.partial(verify.score, chart), ended & (task == Task.SCORE), rule)
        needs = jax.vmap(functools.partial(verify.needs_outputs, chart, ladder), (0, self._axes))
        observing = jnp.where((ended & needs(lanes, params)).any(), rule, rules.IDLE)
        conclude = functools.partial(verify.conclude, chart, ladder)
        return each(conclude, ended & (task >= Task.CONCLUDE), observing)


kernels_for = functools.lru_cache(maxsize=64)(Kernels)
