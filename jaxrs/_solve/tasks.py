"""What a kernel does to one lane.

A lane is a row of numbers that belongs to one point: most often a candidate. A `Stage` turns one
row into another, so that a machine can run it on the lanes one by one, or on a batch of them.
"""

import enum
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics import rules
from jaxrs._numerics.layout import ravel, unravel
from jaxrs._problem.landscape import Values
from jaxrs._solve import ranking, starts, track, units, verify
from jaxrs._solve.candidate import PENDING, Candidate, Ladder, unstarted
from jaxrs._solve.system import SaddleSystem


class Task(enum.IntEnum):
    """What is to be done to a candidate."""

    STEP = 0  # Newton's method: one step in a batch, and the whole walk for a lane by itself.
    SCORE = 1
    CONCLUDE = 2  # End the round.
    CONFIRM = 3  # Take a step if one is due, end the round, and do the same with the twin rule.
    FINISH = 4  # Every round that is left. Only a lane by itself can be asked to.


class Stage(NamedTuple):
    """`function(row, params, settings)` gives a row of `width` numbers. All lanes share the
    settings, which are a vector."""

    key: Hashable
    function: Callable[[Array, Values, Array], Array]
    width: int


class Survey(NamedTuple):
    """What the parameters of some points say, with no search."""

    admission: Any
    unique: Any
    declared: ranking.Boundaries


class Tasks:
    """The stages of one system. Nothing in them depends on the options of a call.

    Attributes:
        blank: The row of a candidate that has not started.
        columns: A `Candidate` that holds the columns of each field.
        survey: Gives a row that `surveyed` reads.
        own_starts: Gives the values of the model's own starts, one after another.
        measuring: From a position and its point to what `units.measured` gives.
        work: Does a `Task` on a candidate, with the `settings`.
    """

    def __init__(self, system: SaddleSystem) -> None:
        self.system, chart = system, system.chart
        own = len(chart.landscape.model.starts)
        self._declared = len(chart.landscape.model.boundary_states), chart.landscape.outputs.size
        self._like = unstarted(chart, np.zeros(chart.unknowns.size), 0)
        leaves, self._structure = jax.tree.flatten(self._like)
        self.blank = np.concatenate([np.ravel(x) for x in leaves], dtype=float)
        integers = jax.tree.map(lambda leaf: np.zeros(leaf.shape, int), self._like)
        self.columns: Candidate = unravel(integers, np.arange(len(self.blank)))
        places = zip(jax.tree.leaves(self.columns), leaves, strict=True)
        self._fields = [(span(columns), leaf.dtype) for columns, leaf in places]
        self.survey = Stage(
            "survey", self._survey, 2 + self._declared[0] + math.prod(self._declared)
        )
        self.own_starts = Stage("own starts", self._own_starts, own * chart.points.size)
        self.measuring = Stage("measuring", self._measured, 3 * chart.unknowns.size)
        self.work = Stage("work", self._work, len(self.blank))

    def unpacked(self, rows: Any) -> Candidate:
        """The candidates in some rows."""
        fields = [rows[..., at].astype(kind, copy=False) for at, kind in self._fields]
        return jax.tree.unflatten(self._structure, fields)

    def placing(self, complete: bool) -> Stage:
        """From a start's values and default coordinates to its position, given the level and
        whether the values are guesses."""
        chart = self.system.chart

        def place(row: Array, params: Values, given: Array) -> Array:
            values, default = row[: chart.points.size], row[chart.points.size :]
            rule, guessed = given[0].astype(int), given[1] != 0
            return starts.position(self.system, values, default, params, rule, complete, guessed)

        return Stage(("placing", complete), place, chart.unknowns.size)

    def surveyed(self, rows: np.ndarray) -> Survey:
        """What the rows of `survey` say."""
        exist, outputs = np.split(rows[:, 2:], [self._declared[0]], axis=1)
        declared = ranking.Boundaries(outputs.reshape(len(rows), *self._declared), exist != 0)
        return Survey(rows[:, 0].astype(int), rows[:, 1] != 0, declared)

    def _survey(self, _: Array, params: Values, __: Array) -> Array:
        landscape = self.system.chart.landscape
        outputs, exist = ranking.boundaries(landscape, params)
        return ravel([landscape.admission(params), landscape.is_unique(params), exist, outputs])

    def _own_starts(self, _: Array, params: Values, __: Array) -> Array:
        return starts.own_values(self.system.chart, params).ravel()

    def _measured(self, row: Array, params: Values, _: Array) -> Array:
        chart = self.system.chart
        position, point = jnp.split(row, [chart.unknowns.size])
        return ravel(units.measured(chart, position, point, params))

    def _work(self, row: Array, params: Values, settings: Array) -> Array:
        system, chart = self.system, self.system.chart
        task, wanted = settings[0], settings[1 + len(Ladder._fields) :] != 0
        ladder = Ladder(*settings[1 : 1 + len(Ladder._fields)])
        own_rule = self.unpacked(row).rule

        def goes_on(carry: tuple[Array, Array]) -> Array:
            turn, row = carry
            asked = (turn < 1 + (task == Task.CONFIRM)) | (task == Task.FINISH)
            return asked & (self.unpacked(row).status == PENDING)

        def take_turn(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            turn, lane = carry[0], self.unpacked(carry[1])
            rule = jnp.where(task == Task.FINISH, lane.rule, own_rule + turn * rules.TWIN)
            due = lane.rule == rule
            lane = lax.while_loop(
                lambda one: due & one.walk.going,
                lambda one: track.step(system, ladder, one, params, rule),
                lane,
            )
            # The score is one of the outputs, so that it needs no code of its own.
            scoring, ending = due & (task == Task.SCORE), due & (task >= Task.CONCLUDE)
            needed = scoring | (ending & verify.needs_outputs(chart, ladder, lane, params))
            outputs, inside = verify.observe(
                chart, lane, params, jnp.where(needed, rule, rules.IDLE), wanted
            )
            judged = ravel(verify.judge(chart, ladder, lane, params, outputs, inside))
            score = jnp.where(scoring, jnp.where(inside, outputs[-1], jnp.inf), lane.outputs[-1])
            scored = lane._replace(outputs=jnp.append(lane.outputs[:-1], score))
            return turn + 1, jnp.where(ending, judged, ravel(scored))

        return lax.while_loop(goes_on, take_turn, (jnp.asarray(0), row))[1]


def settings(task: Task, ladder: Ladder, wanted: np.ndarray) -> np.ndarray:
    """Those of `Tasks.work`. `wanted` marks the outputs that are to be verified."""
    return np.concatenate([(task, *ladder), wanted], dtype=float)


def span(columns: Any) -> slice | int:
    """The columns of a field, as an index that makes no copy."""
    if not columns.ndim:
        return int(columns)
    return slice(int(columns[0]), int(columns[-1]) + 1) if columns.size else slice(0)
