"""Lines as a user sees them: cut where their state ceases to be the equilibrium, and joined."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches import critical
from jaxrs._phases.branches.comparison import are_the_same, margin
from jaxrs._phases.branches.labels import EQUILIBRIUM, METASTABLE
from jaxrs._phases.branches.seeds import Seeder
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.plane import lines
from jaxrs._phases.plane.lines import Line
from jaxrs._phases.tolerances import SAME_POINT

_CHECKED = 6  # One sample in so many is compared with the equilibrium, since each takes a search.
_SAME_SCORE = 1e-7  # A share of the score's terms.

Note = Callable[[str, np.ndarray], None]
"""It records what went wrong at a place."""


class Piece(NamedTuple):
    """Part of a line: places in the plane, and the packed outputs of its state at each."""

    kind: str
    state: str  # `EQUILIBRIUM` or `METASTABLE`; empty for a spinodal.
    places: np.ndarray
    outputs: np.ndarray

    @classmethod
    def of(cls, line: Line, state: str, samples: list[Sample]) -> "Piece":
        """Some samples of a line. A first-order line has two states, so its outputs are NaN."""
        samples = lines.trimmed(line.system, samples)
        outputs = np.array([state_of(sample).outputs for sample in samples]) + line.divergent
        outputs *= np.nan if line.kind == critical.FIRST_ORDER else 1
        return cls(line.kind, state, np.array([sample.z[-2:] for sample in samples]), outputs)

    def reversed(self) -> "Piece":
        """The same from its other end."""
        return self._replace(places=self.places[::-1], outputs=self.outputs[::-1])

    def extended(self, places: np.ndarray, outputs: np.ndarray) -> "Piece":
        """The same with further points at its end."""
        return self._replace(
            places=np.vstack([self.places, places]), outputs=np.vstack([self.outputs, outputs])
        )


def by_state(line: Line, seeder: Seeder, note: Note) -> Iterator[tuple[str, list[Sample]]]:
    """A line in parts, on each of which its state is the equilibrium or is metastable."""
    samples = line.samples
    if line.kind == critical.SPINODAL or len(samples) < 2:
        yield "", samples
        return
    leads, labels = functools.partial(_leads, line, seeder), {1: EQUILIBRIUM, -1: METASTABLE}
    checked = sorted({*range(1, len(samples) - 1, _CHECKED), len(samples) - 2})
    start, part, now = checked[0], samples[: checked[0] + 1], leads(samples[checked[0]])
    for stop in checked[1:]:
        if leads(samples[stop]) != now:
            k = next((k for k in range(start + 1, stop) if leads(samples[k]) != now), stop)
            change = _change(line, samples[k - 1], samples[k], leads, note)
            yield labels[now], [*part, *samples[start + 1 : k], change]
            start, part, now = k - 1, [change], -now
        part += samples[start + 1 : stop + 1]
        start = stop
    yield labels[now], part + samples[start + 1 :]


def _leads(line: Line, seeder: Seeder, sample: Sample) -> int:
    """1 if a search finds no better state than the sample's, and otherwise −1."""
    frame = line.system.frame
    others = seeder.stable_states(frame, sample.z[-2:])
    if line.kind == critical.CAPACITY:  # There a state has too few digits to tie with itself.
        others = [state for state in others if not are_the_same(frame, state, state_of(sample))]
    best = others[0].score if others else np.inf
    # A sample's data are from before its last Newton step, which rounding can make as long as 1e-6.
    # Scores can only be compared at one place, so its states are evaluated again.
    own = [*map(line.system.states_at(sample.z, sample.level), range(len(sample.data)))]
    least = min((state.outputs + line.divergent)[-1] for state in own)
    return 1 if least <= best + margin(_SAME_SCORE, *own, *others[:1]) else -1


def _change(line: Line, a: Sample, b: Sample, leads: Callable[[Sample], int], note: Note) -> Sample:
    """Where, between two samples, a line's state begins or ceases to be the equilibrium."""
    try:
        return curves.locate(line.system, a, b, leads, within=1e-7)
    except Failure as failure:
        frame, place = line.system.frame, b.z[-2:]
        if frame.distance(a.z[-2:], place) > SAME_POINT:
            note(
                f"the {line.kind} line is inexact before {frame.describe(place)}: {failure}", place
            )
        return b


def joined(frame: Frame, pieces: Sequence[Piece]) -> list[Piece]:
    """Pieces that meet end to end as one, and none that is a mere point.

    Each rises in the second axis, and they are sorted from left to right.
    """
    whole: list[Piece] = []
    for piece in pieces:
        for _ in range(2):
            piece = piece.reversed()
            for k, other in [(k, way) for k, x in enumerate(whole) for way in (x, x.reversed())]:
                meets = frame.distance(piece.places[-1], other.places[0]) <= SAME_POINT
                if meets and other.state == piece.state:
                    piece = piece.extended(other.places, other.outputs)
                    del whole[k]
                    break
        whole.append(piece)
    long = [x for x in whole if frame.distance(x.places.min(0), x.places.max(0)) > SAME_POINT]
    rising = [x if (*x.places[0, ::-1],) <= (*x.places[-1, ::-1],) else x.reversed() for x in long]
    return sorted(rising, key=lambda piece: piece.places[:, 0].mean())
