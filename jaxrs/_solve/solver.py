"""A model made ready to solve, kept for as long as its shapes and settings recur."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._numerics import compiler, rules
from jaxrs._problem.fingerprint import fingerprint
from jaxrs._problem.landscape import Landscape, Values
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options
from jaxrs._problem.state import State
from jaxrs._problem.status import Status
from jaxrs._solve.chart import Chart
from jaxrs._solve.equations import Equations
from jaxrs._solve.implicit import attach
from jaxrs._solve.ranking import Choice, rank
from jaxrs._solve.search import FULL_EFFORT, Candidate, Effort, search
from jaxrs._solve.starts import starting_positions, usual_count

_NEAR = 0.1  # How far a root may lie from its guess, in the chart.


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
        self._chart = Chart(self.landscape)
        self.equations = Equations(self._chart)
        # A coarse rule moves the spinodals. That loses no equilibrium, but may lose another state.
        self._fine_level = max(
            request.level, rules.level_with(160 if self.landscape.depth < 2 else 64)
        )
        self._level = self._fine_level if request.thorough else request.level
        usual = usual_count(self._chart)
        if request.starts is not None:
            self._scattered = max(request.starts, not model._starts)
        else:
            self._scattered = 4 * usual if request.thorough else 0 if model._starts else usual
        self.is_guided = not self._scattered  # So a start that fails is the exception.
        self.most_states = len(model._starts) + self._scattered + len(model._boundary_states)
        self.state = compiler.for_one_point(self._state, static_argnums=2)
        self.ranked = compiler.for_one_point(self._ranked, static_argnums=2)
        self.attached = compiler.for_one_point(self._attached)

    def values(
        self, params: Values, init: Values | None, guess: Array | None, effort: Effort, place: int
    ) -> tuple[Array, Array, Array | None]:
        """The status and the packed outputs of the state at a place in the ranking, and a guess.

        The status is `NOT_COMPUTED` if that takes more than this effort.

        A `guess` is the position of the model's unique root, or NaN. It can only save time: if it
        leads to anything but a stable root close by, the status is `NOT_COMPUTED`, and the guess
        that is returned is NaN. Otherwise that is the root, where it lies clear of every bound.
        """
        if guess is not None:
            unique = self.landscape.is_unique(params)
            guess = jnp.where(unique, guess, jnp.nan)
        choices, candidates = self._ranked(params, init, place + 1, effort, guess)
        choice, wanted = _nth(choices, place), self.landscape.layout(self.outputs)
        unfinished = (candidates.status == Status.NOT_COMPUTED).any()
        if guess is not None:
            guess, unfinished = _next_guess(candidates, guess, unique, unfinished)
        status = jnp.where(unfinished, int(Status.NOT_COMPUTED), choice.status)
        return status, wanted.pack(self.landscape.outputs.unpack(choice.outputs)), guess

    def _state(self, params: Values, init: Values | None, place: int) -> State:
        choices, candidates = self._ranked(params, init, place + 1)
        return self._attached(params, choices, candidates, place)

    def _ranked(
        self,
        params: Values,
        init: Values | None,
        count: int,
        effort: Effort = FULL_EFFORT,
        guess: Array | None = None,
    ) -> tuple[Choice, Candidate]:
        params, init = lax.stop_gradient((params, init))
        given = self.landscape.model._starts if init is None else [init]
        scattered = self._scattered if init is None else 0
        first = self._level if init is None else self._fine_level
        level = jnp.asarray(first)
        starts = starting_positions(self.equations, given, scattered, params, level, init is None)
        candidates = search(self.equations, starts, params, first, effort, guess)
        return rank(self._chart, candidates, params, init, count), candidates

    def _attached(
        self, params: Values, choices: Choice, candidates: Candidate, place: int
    ) -> State:
        choice = _nth(choices, place)
        packed = attach(self._chart, choice, candidates, lax.stop_gradient(params), params)
        outputs = self.landscape.outputs.unpack(packed)
        return State({name: outputs[name] for name in self.outputs}, choice.status)


def _next_guess(
    candidates: Candidate, guess: Array, unique: Array, unfinished: Array
) -> tuple[Array, Array]:
    """Where a later search may begin, and whether this point needs one."""
    index = jnp.argmax(candidates.status == Status.OK)
    best: Candidate = jax.tree.map(lambda leaf: leaf[index], candidates)
    guessed, near = jnp.isfinite(guess).all(), (jnp.abs(best.position - guess) < _NEAR).all()
    clear = unique & (best.rounds > 0) & ~(best.root.held != 0).any() & ~best.root.flat.any()
    found = clear & (best.status == Status.OK) & (near | ~guessed)
    useful = found | (unfinished & clear & near)
    return jnp.where(useful, best.position, jnp.nan), unfinished | (guessed & ~found)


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
