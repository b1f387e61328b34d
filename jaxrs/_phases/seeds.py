"""States from which branches are followed."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxrs._numerics import curves, rules
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.frame import Face, Frame
from jaxrs._phases.locus import Locus, reading_of
from jaxrs._phases.probe import Descent, Reading
from jaxrs._phases.symmetry import in_one_gauge
from jaxrs._problem.options import Options
from jaxrs._solve.starts import usual_count

_IRRATIONAL = 0.4142135623730951  # Keeps seeds off the round values at which transitions sit.
_EXTRA = 2  # Scattered starts at each seed, for a model that has its own.

Known = Callable[[Face, np.ndarray], bool]


def fractions(count: int) -> np.ndarray:
    """Places spread over (0, 1), the first and the last almost at its ends."""
    inner = (np.arange(count - 2) + _IRRATIONAL) / (count - 2)
    return np.array([1e-3 * _IRRATIONAL, *inner, 1 - 1e-3 * _IRRATIONAL])


def places(frame: Frame, count: int, window: tuple[float, float]) -> list[float]:
    """Coordinates on the only axis: spread evenly in them and, by turns, in the value.

    The first and the last lie just outside the range if they can, to catch what ends on its edge.
    The edge of a domain is often singular, with states that exist only very near it.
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
        *([low + 1e-6 * (high - low)] if axis.low == axis.domain.lower != 0 else []),
        *([high - 1e-6 * (high - low)] if axis.high == axis.domain.upper else []),
    ]


class Seeder:
    """Searches for states at one place after another, with other scattered starts each time.

    Attributes:
        failures: Where a state was found but could not be confirmed, and why.
    """

    def __init__(self, frame: Frame, options: Options) -> None:
        probe = frame.probe
        self._own, usual = len(probe.landscape.model.starts), usual_count(probe.chart)
        self._each = (_EXTRA if self._own else usual) if options.starts is None else options.starts
        self._each = max(self._each, not self._own)
        self._pool, self._turn = max(4 * usual, self._each), 0
        self._level = rules.level_with(max(options.nodes, 96 if probe.landscape.depth < 2 else 64))
        self.failures: list[tuple[np.ndarray, str]] = []

    def states(
        self, frame: Frame, place: float, known: Known = lambda face, z: False
    ) -> Iterator[tuple[Locus, Sample]]:
        """The states at a place on the frame's only axis, but for those that are `known`."""
        at = np.array([place])
        for index in range(len(frame.probe.landscape.model.boundary_states)):
            locus = Locus(frame, (Face.of_boundary(index),))
            sample = Sample(at, np.ones(1), 1, locus.linearise(at, 1).data)
            if reading_of(sample).inside and not known(locus.faces[0], at):
                yield locus, sample
        level = self._level
        descents = self._descents(frame, at, level)
        if not descents and frame.probe.landscape.depth == 1:
            descents = self._descents(frame, at, level := level + 3)
        for descent in descents:
            face = _face(frame, descent, at, level)
            guess = np.append(face.base[face.free], place)
            if known(face, guess):
                continue
            locus = Locus(frame, (face,))
            try:
                sample = curves.correct(locus, guess, curves.unit(len(guess), -1), level, 1.0)
            except Failure as failure:
                if str(failure) == curves.INACCURATE:
                    self.failures.append((at, str(failure)))
                continue
            if exists(face, sample) and not known(face, sample.z):
                yield locus, sample

    def stable_states(self, frame: Frame, place: np.ndarray) -> list[Reading]:
        """The stable states at a place on any number of axes, the equilibrium first."""
        found = self.states(frame.along(frame.axes[0], place), place[0])
        readings = [reading_of(sample) for _, sample in found]
        return sorted((x for x in readings if x.stable), key=lambda reading: reading.outputs[-1])

    def _descents(self, frame: Frame, at: np.ndarray, level: int) -> list[Descent]:
        probe, values = frame.probe, frame.values(at)
        # The first three are the centre and the two ends of the diagonal, which find the most.
        always = 0 if self._own else min(3, self._each)
        taken = (self._turn + np.arange(self._each - always)) % (self._pool - always) + always
        self._turn += len(taken)
        chosen = [*range(self._own + always), *(self._own + taken)]
        starts = np.unique(probe.starts(self._pool, chosen, values, level), axis=0)
        distinct: list[Descent] = []
        for new in in_one_gauge(probe, probe.descend(starts, values, level), values, level):
            if new.converged and not any(_same(new, old) for old in distinct):
                distinct.append(new)
        return distinct


def _same(a: Descent, b: Descent) -> bool:
    near = (np.abs(a.position - b.position) < 1e-4) | (a.flat & b.flat) | (a.held != 0)
    return bool((near & (a.held == b.held)).all())


def _face(frame: Frame, descent: Descent, at: np.ndarray, level: int) -> Face:
    """Put what lies behind a wall on it, and hold what the free energy does not depend on."""
    position, values = descent.position, frame.values(at)
    reading = frame.probe.read(position, descent.held, values, level)
    held = np.where((descent.held != 0) | (reading.room < 0), reading.side, 0)
    position = position + held * np.where(held != 0, np.clip(reading.room, -250, 5), 0)
    free = (held == 0) & ~descent.flat
    return Face(position, held, free, free)


def exists(face: Face, sample: Sample) -> bool:
    """Whether every held unknown belongs at its wall."""
    reading = reading_of(sample)
    pushed = reading.pinnable & (face.held * reading.force > 0)
    behind = reading.regular & (reading.depth > 0) & (reading.depth < 1.001)
    held_well = np.where(reading.pinnable, pushed, reading.rooted | behind)
    return bool(reading.inside and reading.firmness > 0 and (held_well | (face.held == 0)).all())
