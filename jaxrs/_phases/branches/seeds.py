"""Seeds: the states from which branches are followed, found by the search of `solve`."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxrs._numerics import curves, rules
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches.symmetry import in_one_gauge
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.evaluator import Found
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.equations.walls import is_held_rightly
from jaxrs._problem.options import Options
from jaxrs._solve.starts import usual_count

_IRRATIONAL = 2**0.5 - 1  # It keeps seeds off the round values at which transitions sit.
_BESIDE_AN_END, _BESIDE_AN_EDGE = 1e-3 * _IRRATIONAL, 1e-6  # As shares of the range.
_EXTRA_STARTS = 2  # Scattered ones at each place, for a model that has its own.
_BEST_STARTS = 3  # The centre and the two ends of the diagonal find the most, so they always run.
_FINER_LEVELS = 3  # A place with no state is searched again with a rule this much finer.
_SAME_POSITION = 1e-4
_TO_THE_WALL = -250, 5  # The farthest that a held coordinate is moved, inwards and outwards.

Known = Callable[[ActiveSet, np.ndarray], bool]


def fractions(count: int) -> np.ndarray:
    """Numbers spread over (0, 1), the first and the last almost at its ends."""
    inner = (np.arange(count - 2) + _IRRATIONAL) / (count - 2)
    return np.array([_BESIDE_AN_END, *inner, 1 - _BESIDE_AN_END])


def places(frame: Frame, count: int, window: tuple[float, float]) -> list[float]:
    """Where to seek seeds on the only axis: by turns evenly in the place, and evenly in the value.

    The first and the last lie just outside the range if they can, to catch what ends on its edge.
    The edge of a domain is often singular, with states that exist only very near it, so a range
    that ends there gets one more.
    """
    (axis,), shares = frame.axes, fractions(count)
    low, high = axis.ends
    inside = [
        axis.coordinate(axis.low + share * (axis.high - axis.low))
        if k % 2
        else low + share * (high - low)
        for k, share in enumerate(shares)
    ]
    first, last = 2 * low - inside[0], 2 * high - inside[-1]
    return [
        first if first > window[0] else inside[0],
        *inside[1:-1],
        last if last < window[1] else inside[-1],
        *([low + _BESIDE_AN_EDGE * (high - low)] if axis.low == axis.domain.lower != 0 else []),
        *([high - _BESIDE_AN_EDGE * (high - low)] if axis.high == axis.domain.upper else []),
    ]


class Seeder:
    """Searches for states at one place after another.

    A branch spans many places, so each search takes only the next few of the scattered starts.

    Attributes:
        failures: Where a state was found but could not be confirmed, and why.
    """

    def __init__(self, frame: Frame, options: Options) -> None:
        self._own, usual = len(frame.landscape.model.starts), usual_count(frame.chart)
        default = _EXTRA_STARTS if self._own else usual
        self._each = max(default if options.starts is None else options.starts, not self._own)
        self._each *= not frame.landscape.model.inner
        self._pool, self._turn = max(4 * usual, self._each), 0
        self._level = rules.level_with(max(options.nodes, 96 if frame.landscape.depth < 2 else 64))
        self.failures: list[tuple[np.ndarray, str]] = []

    def states(
        self, frame: Frame, place: float, known: Known = lambda active, z: False
    ) -> Iterator[tuple[DefiningSystem, Sample]]:
        """The states at a place on the frame's only axis, but for those that are `known`."""
        at, level = np.array([place]), self._level
        for index in range(len(frame.landscape.model.boundary_states)):
            branch = DefiningSystem(frame, (ActiveSet.of_boundary(index),))
            sample = Sample(at, np.ones(1), 1, branch.linearise(at, 1).data)
            if state_of(sample).inside and not known(branch.active, at):
                yield branch, sample
        roots = self._search(frame, at, level)
        if not roots and frame.landscape.depth == 1:
            roots = self._search(frame, at, level := level + _FINER_LEVELS)
        for root in roots:
            active = _active_set(frame, root, at, level)
            guess = np.append(active.base[active.free], place)
            if known(active, guess):
                continue
            branch = DefiningSystem(frame, (active,))
            try:
                sample = curves.correct(branch, guess, curves.unit(len(guess), -1), level, reach=1)
            except Failure as failure:
                if str(failure) == curves.INACCURATE:  # Any other failure means that it is no root.
                    self.failures.append((at, str(failure)))
                continue
            if is_held_rightly(active, state_of(sample)) and not known(active, sample.z):
                yield branch, sample

    def stable_states(self, frame: Frame, place: np.ndarray) -> list[Evaluation]:
        """The stable states at a place on any number of axes, the equilibrium first."""
        found = self.states(frame.along(frame.axes[0], place), place[0])
        states = [state_of(sample) for _, sample in found]
        return sorted((state for state in states if state.stable), key=lambda state: state.score)

    def _search(self, frame: Frame, at: np.ndarray, level: int) -> list[Found]:
        """The distinct roots that the next starts lead to."""
        evaluator, values = frame.evaluator, frame.values(at)
        always = 0 if self._own else min(_BEST_STARTS, self._each)
        taken = (self._turn + np.arange(self._each - always)) % (self._pool - always) + always
        self._turn += len(taken)
        chosen = [*range(self._own + always), *(self._own + taken)]
        starts = np.unique(evaluator.starts(self._pool, chosen, values, level), axis=0)
        if frame.memory:
            starts = np.array([frame.memory.guess(start, values) for start in starts])
        distinct: list[Found] = []
        for new in in_one_gauge(evaluator, evaluator.search(starts, values, level), values, level):
            if new.converged and not any(_same(new, old) for old in distinct):
                distinct.append(new)
        return distinct


def _same(a: Found, b: Found) -> bool:
    near = (np.abs(a.position - b.position) < _SAME_POSITION) | (a.flat & b.flat) | (a.held != 0)
    return bool((near & (a.held == b.held)).all())


def _active_set(frame: Frame, root: Found, at: np.ndarray, level: int) -> ActiveSet:
    """Hold on its wall each unknown that the search held, or that lies behind that wall."""
    state = frame.at_position(root.position, root.held, at, level)
    held = np.where((root.held != 0) | (state.room < 0), state.side, 0)
    position = root.position + held * np.where(held != 0, np.clip(state.room, *_TO_THE_WALL), 0)
    free = (held == 0) & ~root.flat
    return ActiveSet(position, held, free, free)
