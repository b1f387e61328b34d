"""A model made ready to solve, kept for as long as the model is."""

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._compile.simplify import compact
from jaxrs._numerics import rules
from jaxrs._numerics.layout import Layout
from jaxrs._problem.definition import Definition
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._problem.options import Options
from jaxrs._problem.state import State
from jaxrs._problem.status import Status
from jaxrs._solve import implicit, lanes, ranking, record, starts, traced
from jaxrs._solve.candidate import Candidate, Ladder, ladder_from
from jaxrs._solve.chart import Chart
from jaxrs._solve.locate import Aim
from jaxrs._solve.machine import Machine, Parameters
from jaxrs._solve.ranking import Boundaries, Choice
from jaxrs._solve.search import search
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tasks import Tasks
from jaxrs._solve.tolerances import agreement_for

_MOST_UNKNOWNS = 1000


class Solver:
    """Finds the states of one model, with the options of a call.

    Its methods take `params` as a dict of arrays, and `init` as the vector that `starts.packed`
    gives. With numbers, the host leads the search through kernels that all solvers of the model
    share. Under `jit` or `vmap` the same stages are traced as one program.
    """

    def __init__(
        self,
        tasks: Tasks,
        outputs: tuple[str, ...],
        count: int | None,
        level: int,
        thorough: bool,
        agreement: float,
        version: Hashable,
    ) -> None:
        self.tasks, self.system, self.chart = tasks, tasks.system, tasks.system.chart
        self.landscape, self.outputs, self.version = self.chart.landscape, outputs, version
        model = self.landscape.model
        self.agreement, needed = agreement, {*outputs, *self.landscape.needed, Landscape.SCORE}
        self._wanted = self.landscape.outputs.each(needed.__contains__)
        # A coarse rule moves the spinodals. That loses no equilibrium, but may lose another state.
        self._fine_level = max(level, rules.level_with(160 if self.landscape.depth < 2 else 64))
        self._level = self._fine_level if thorough else level
        usual = starts.usual_count(self.chart)
        if model.inner:  # Its variables are not for the engine to scatter.
            scattered = 0
        elif count is not None:
            scattered = max(count, not model.starts)
        else:
            scattered = 4 * usual if thorough else 0 if model.starts else usual
        self._shapes = tuple(self.landscape.outputs.shapes.items())
        self._defaults = starts.default_coordinates(self.chart, scattered)
        self.is_guided = not scattered
        self._aim = Aim.GIVEN if self.is_guided else Aim.EVERY if thorough else Aim.BEST
        self.has_complete_starts = self.is_guided and starts.are_complete(self.chart)
        self.traced_state = jax.jit(self._traced_state, static_argnums=2)

    def ladder(self, from_init: bool) -> Ladder:
        """The levels of a search."""
        first = self._fine_level if from_init else self._level
        return ladder_from(first, self.landscape.depth)._replace(agreement=self.agreement)

    def aim(self, from_init: bool) -> Aim:
        """Which states a search is for."""
        return Aim.GIVEN if from_init else self._aim

    def machine(self, parameters: Parameters, from_init: bool) -> Machine:
        """The one for a few points."""
        return Machine(self.tasks, self.ladder(from_init), self._wanted, parameters)

    def starts(self, machine: Machine, points: np.ndarray, init: np.ndarray | None) -> np.ndarray:
        """The positions at which the search of each point begins."""
        if init is not None:
            given = lanes.placed(machine, points, init[:, None], self._defaults[:1] * 0)
            return starts.parted(self.chart, given)
        own = lanes.own_starts(machine, points)
        return lanes.placed(machine, points, own, self._defaults, self.has_complete_starts)

    def ranked(
        self, machine: Machine, points: np.ndarray, init: np.ndarray | None, count: int | None
    ) -> tuple[Choice, Candidate]:
        """The `count` best states of some points, or all, along a first axis, and the lanes."""
        machine.prepare()
        survey, begun = machine.survey(points), self.starts(machine, points, init)
        found, table = search(machine, points, begun, survey, self.aim(init is not None))
        candidates = found[table]
        if count is None:
            stable = np.hstack([candidates.status == Status.OK, survey.declared.exist])
            count = max(int(stable.sum(axis=1).max()), 1)
        return self.rank(candidates, survey.declared, init, count), candidates

    def rank(self, candidates: Candidate, declared: Boundaries, init: Any, count: int) -> Choice:
        """The `count` best of the states that a search has found."""
        if init is None:
            own = len(self.landscape.model.starts)
            return ranking.rank(self.chart, candidates, declared, own, count)
        kept = ranking.leading_to(candidates, declared, ranking.begun_on(declared, init))
        return ranking.rank(self.chart, *kept, 0, count)

    def attached(
        self, params: Values, found_at: Values, choice: Choice, candidates: Candidate
    ) -> tuple[State, Array]:
        """A state that can be differentiated, and the table of its evidence."""
        packed = implicit.attach(self.system, choice, candidates, found_at, params)
        table = record.table(self.chart, candidates, choice)
        return _split(self._shapes, self.outputs, packed, choice.status, table)

    def named(self, packed: Array, status: Array) -> State:
        """The state with these outputs."""
        return _split(self._shapes, self.outputs, packed, status, ())[0]

    def _traced_state(self, params: Values, init: Array | None, place: int) -> tuple[State, Array]:
        def searched(params: Values, init: Array | None) -> tuple[Choice, Candidate]:
            ladder = self.ladder(init is not None)
            if init is None:
                values, defaults = starts.own_values(self.chart, params), self._defaults
            else:
                values, defaults = init[None], self._defaults[:1] * 0
            complete = init is None and self.has_complete_starts
            level = jnp.asarray(ladder.first)

            def position(values: Array, default: Array) -> Array:
                return starts.position(self.system, values, default, params, level, complete)

            rows = starts.filled(values, len(defaults))
            positions = jax.vmap(position)(rows, jnp.asarray(defaults))
            positions = positions if init is None else starts.parted(self.chart, positions)
            aim = self.aim(init is not None)
            candidates = traced.search(self.system, ladder, positions, params, aim)
            declared = ranking.boundaries(self.landscape, params)
            choices = self.rank(candidates, declared, init, place + 1)
            return Choice(*(field[place] for field in choices)), candidates

        found_at, init = lax.stop_gradient((params, init))
        return self.attached(params, found_at, *compact(searched)(found_at, init))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _split(
    shapes: Any, names: tuple[str, ...], packed: Array, status: Array, table: Any
) -> tuple[State, Any]:
    """One call makes all the arrays of a state, in the time that making one or two would take."""
    outputs = Layout(dict(shapes), dict(shapes)).unpack(packed)
    return State({name: outputs[name] for name in names}, status), table


def _check_size(landscape: Landscape) -> None:
    if (count := landscape.layout(landscape.model.order).size) > _MOST_UNKNOWNS:
        raise ValueError(
            f"{landscape.model.name} has {count:,} order parameters, and the limit is "
            f"{_MOST_UNKNOWNS:,}, since each Newton step takes time as the cube of their number. "
            "Elements that meet only through a few sums can be extremised one by one inside the "
            "free energy, which leaves those sums as the order parameters"
        )


def solver_for(
    model: Definition,
    shapes: Mapping[str, tuple[int, ...]],
    options: Options,
    thorough: bool = False,
    sharing: bool = False,
) -> Solver:
    """The solver of a model, built anew only if something that it compiles in has changed.

    With `sharing`, fewer outputs are taken from the kernels for all of them, if those exist and
    need no deeper integrals. That spares a compilation, but computes the others in vain.
    """
    version = fingerprint(model.sources)
    if version is None:
        version = Landscape(model, dict(shapes), model.outputs).as_traced()
    problem = model.fixed, tuple(model.units.items()), version, tuple(sorted(shapes.items()))
    outputs = computed = tuple(options.outputs or model.outputs)
    whole = sharing and model.kept.find((problem, model.outputs))
    if whole and not whole.system.chart.landscape.outputs_nest_deeper:
        computed = model.outputs

    def tasks() -> Tasks:
        landscape = Landscape(model, dict(shapes), computed)
        _check_size(landscape)
        return Tasks(SaddleSystem(Chart(landscape)))

    shared = model.kept.get((problem, computed), tasks)
    level, agreement = rules.level_with(options.nodes), agreement_for(options.tolerance)
    how = outputs, options.starts, level, thorough or options.state > 0, agreement
    return model.kept.get((shared, how), lambda: Solver(shared, *how, version))
