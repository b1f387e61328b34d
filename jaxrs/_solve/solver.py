"""A model made ready to solve, kept for as long as its shapes and settings recur."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping

import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import compiler, rules
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.state import State
from jaxrs._solve import ranking, record
from jaxrs._solve.candidate import Candidate, Ladder, ladder_from
from jaxrs._solve.chart import Chart
from jaxrs._solve.implicit import attach
from jaxrs._solve.locate import search
from jaxrs._solve.ranking import Choice
from jaxrs._solve.starts import starting_positions, usual_count
from jaxrs._solve.system import SaddleSystem


@dataclasses.dataclass(frozen=True)
class _Request:
    """Everything that the compiled code depends on."""

    model: Model = dataclasses.field(compare=False)
    identity: Hashable
    shapes: tuple[tuple[str, tuple[int, ...]], ...]
    outputs: tuple[str, ...]
    starts: int | None
    level: int
    thorough: bool


class Solver:
    """Finds the states of one model. Its methods take `params` and `init` as dicts of arrays."""

    def __init__(self, request: _Request) -> None:
        model = request.model
        self.outputs = request.outputs
        self.landscape = Landscape(model, dict(request.shapes), request.outputs)
        self.chart = Chart(self.landscape)
        self.system = SaddleSystem(self.chart)
        # A coarse rule moves the spinodals. That loses no equilibrium, but may lose another state.
        self._fine_level = max(
            request.level, rules.level_with(160 if self.landscape.depth < 2 else 64)
        )
        self._level = self._fine_level if request.thorough else request.level
        usual = usual_count(self.chart)
        if request.starts is not None:
            self._scattered = max(request.starts, not model._starts)
        else:
            self._scattered = 4 * usual if request.thorough else 0 if model._starts else usual
        self.is_guided = not self._scattered
        self.most_states = len(model._starts) + self._scattered + len(model._boundary_states)
        self.state = compiler.for_one_point(self._state, static_argnums=2)
        self.ranked = compiler.for_one_point(self._ranked, static_argnums=2)
        self.attached = compiler.for_one_point(self._attached)

    def ladder(self, from_init: bool) -> Ladder:
        """The levels of a search."""
        return ladder_from(self._fine_level if from_init else self._level, self.landscape.depth)

    def starts(self, params: Values, init: Values | None) -> Array:
        """The positions at which a search begins."""
        given = self.landscape.model._starts if init is None else [init]
        scattered = self._scattered if init is None else 0
        level = jnp.asarray(self.ladder(init is not None).first)
        return starting_positions(self.system, given, scattered, params, level, init is None)

    def _state(self, params: Values, init: Values | None, place: int) -> tuple[State, Array]:
        choices, candidates = self._ranked(params, init, place + 1)
        return self._attached(params, choices, candidates, place)

    def _ranked(self, params: Values, init: Values | None, count: int) -> tuple[Choice, Candidate]:
        params, init = lax.stop_gradient((params, init))
        chart, ladder = self.chart, self.ladder(init is not None)
        candidates = search(self.system, ladder, self.starts(params, init), params)
        declared = ranking.boundaries(self.landscape, params)
        if init is None:
            own = len(self.landscape.model._starts)
            return ranking.rank(chart, candidates, declared, own, count), candidates
        kept = ranking.leading_to(candidates, declared, ranking.begun_on(chart, declared, init))
        return ranking.rank(chart, *kept, 0, count), candidates

    def _attached(
        self, params: Values, choices: Choice, candidates: Candidate, place: int
    ) -> tuple[State, Array]:
        """A state that can be differentiated, and the table of its evidence."""
        choice = _nth(choices, place)
        packed = attach(self.system, choice, candidates, lax.stop_gradient(params), params)
        outputs = self.landscape.outputs.unpack(packed)
        state = State({name: outputs[name] for name in self.outputs}, choice.status)
        return state, record.table(self.chart, candidates, choice)


def _nth(choices: Choice, place: int) -> Choice:
    return Choice(*(field[place] for field in choices))


def solver_for(
    model: Model, shapes: Mapping[str, tuple[int, ...]], options: Options, thorough: bool = False
) -> Solver:
    """The solver of a model, built anew only if something that it compiles in has changed."""
    request = _Request(
        model=model,
        identity=(model._identity, fingerprint([*model._formulas(), *model._origins])),
        shapes=tuple(sorted(shapes.items())),
        outputs=tuple(options.outputs or model.outputs),
        starts=options.starts,
        level=rules.level_with(options.nodes),
        thorough=thorough or options.state > 0,
    )
    return _cached(request)


_cached = functools.lru_cache(maxsize=64)(Solver)
