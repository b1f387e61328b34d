"""Finding all critical lines in a plane.

Slices across the plane give critical points, and each that is on no known line starts a new one.
Where a line ends inside the plane, the sides of a small box around its end are sliced too: that
finds whatever goes on from a corner, a triple point or a change of kind. So are those of a box
around a cusp that no first-order line leads to.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import End, passes
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases import critical, lines
from jaxrs._phases.equilibrium import EQUILIBRIUM, METASTABLE, margin, same_state
from jaxrs._phases.frame import Frame
from jaxrs._phases.lines import Line
from jaxrs._phases.locus import Locus
from jaxrs._phases.section import UNSTABLE_BRANCH, Section
from jaxrs._phases.seeds import Seeder, fractions

_SLICES = (5, 4)  # Along the first axis, and along the second.
_SEEDS = 7
_BOX = 0.007  # Half its side, as a fraction of the ranges.
_SMALLEST_BOX = 0.002
_SAME = 1e-4  # Ends this close, as such a fraction, meet.
_SAG = 0.1
_MOST_LINES = 100
_CHECKED = 6  # One sample in so many is compared with the equilibrium.


class Piece(NamedTuple):
    """Part of a line: places on the axes, and the packed outputs of its state."""

    kind: str
    state: str  # `EQUILIBRIUM` or `METASTABLE`; empty for a spinodal.
    places: np.ndarray
    outputs: np.ndarray


class Atlas:
    """The lines of a frame with two axes.

    Attributes:
        cusps: Each with the locus of folds that it lies on.
    """

    def __init__(self, frame: Frame, seeder: Seeder) -> None:
        self.frame, self.seeder = frame, seeder
        self.cusps: list[tuple[Locus, Sample]] = []
        self._kinds: list[str] = []
        self._lines: list[Line] = []
        self._pieces: list[tuple[Line, Piece]] = []
        self._slices: list[tuple[Section, np.ndarray, int]] = []
        self._ends: list[tuple[str, np.ndarray, str]] = []  # Kind, place, and why it is lost there.
        self._boxed: list[np.ndarray] = []
        self._notes: dict[str, np.ndarray | None] = {}  # Each with its place.
        lower, upper = np.transpose([axis.ends for axis in frame.axes])
        self._spans = upper - lower
        for along, count in enumerate(_SLICES):
            for share in fractions(count):
                self._slice(lower + share * self._spans, along, lower[along], upper[along], _SEEDS)

    def pieces(self, kind: str) -> list[Piece]:
        """The lines of a kind, found first if they are not known."""
        self.find([kind])
        own = [self._closed(piece) for _, piece in self._pieces if piece.kind == kind]
        whole = _joined(own, self._spans)
        return [
            piece for piece in whole if (np.ptp(piece.places, axis=0) > _SAME * self._spans).any()
        ]

    def find(self, kinds: Sequence[str]) -> None:
        """Follow the lines of these kinds."""
        new = [kind for kind in kinds if kind not in self._kinds]
        self._kinds += new
        for section in list(self._slices) if new else []:
            self._harvest(*section)
        while (place := next(filter(self._is_unboxed, self._loose()), None)) is not None:
            self._box(place)

    @property
    def lost(self) -> list[str]:
        """The lines that stop with nothing to go on from them, and the slices' lost branches."""
        return list(self._losses())

    @property
    def lost_at(self) -> list[np.ndarray]:
        """Their places, as far as those are known."""
        return [place for place in self._losses().values() if place is not None]

    def _losses(self) -> dict[str, np.ndarray | None]:
        loose = {
            f"the {kind} line was lost at {self.frame.describe(place)}: {reason}": place
            for kind, place, reason in self._ends
            if reason and sum(self._near(place, other, _BOX) for _, other, _ in self._ends) == 1
        }
        return {**loose, **self._notes}

    def _loose(self) -> Iterator[np.ndarray]:
        """The places from which an unknown line may go on."""
        for kind, place, _ in self._ends:
            if sum(k == kind and self._near(place, x, _SAME) for k, x, _ in self._ends) != 2:
                yield place
        cusps = [sample.z[-2:] for _, sample in self.cusps]
        if cusps and critical.FIRST_ORDER in self._kinds:
            tips = self._merged()
            yield from (x for x in cusps if not any(self._near(x, tip, _BOX) for tip in tips))

    def _is_unboxed(self, place: np.ndarray) -> bool:
        return not any(self._near(place, x, _SMALLEST_BOX) for x in self._boxed)

    def _slice(self, place: np.ndarray, along: int, low: float, high: float, seeds: int) -> None:
        axis, other = self.frame.axes[along], self.frame.axes[1 - along]
        narrowed = axis._replace(low=axis.value(low), high=axis.value(high))
        section = Section(self.frame.along(narrowed, place), self.seeder, seeds, 2 * seeds, 1e-5)
        where = f"{other.name} = {other.value(place[1 - along]):.8g}"
        lost = [message for message in section.lost if not message.startswith(UNSTABLE_BRANCH)]
        if 0.01 < self.frame.shares(place)[1 - along] < 0.99:  # An edge is often a singular limit.
            for message in lost:
                end = section.lost_at.get(message)
                there = None if end is None else np.where(np.arange(2) == along, end, place)
                self._notes[f"at {where}, {message}"] = there
        self._slices.append((section, place, along))
        self._harvest(section, place, along)

    def _box(self, centre: np.ndarray) -> None:
        others = [np.abs((centre - x) / self._spans).max() for _, x, _ in self._ends]
        half = min([_BOX, *(0.7 * gap for gap in others if gap > _SMALLEST_BOX)]) * self._spans
        lower, upper = np.transpose([axis.ends for axis in self.frame.axes])
        corners = np.clip([centre - half, centre + 0.93 * half], lower, upper)
        self._boxed.append(centre)
        for corner in corners:
            for along in (0, 1):
                self._slice(corner, along, corners[0][along], corners[1][along], 2)

    def _harvest(self, section: Section, origin: np.ndarray, along: int) -> None:
        for point in [x for kind in self._kinds for x in section.critical(kind)]:
            place = np.where(np.arange(2) == along, point.z[-1], origin)
            try:
                if self._known(point.kind, place, along):
                    continue
                if len(self._lines) >= _MOST_LINES:
                    self._notes[f"stopped after {_MOST_LINES} lines: narrow the ranges"] = None
                    return
                self._add(lines.continued(point, self.frame, place, 1 - along))
            except Failure as failure:
                # Just past the end of a line, a slice cannot yet tell it from the one that goes on.
                ends = [x for kind, x, _ in self._ends if kind == point.kind]
                past = any(self._near(place, x, 2 * _BOX) for x in ends)
                if past and str(failure) == lines.CHANGES_KIND:
                    continue
                where = self.frame.describe(place)
                self._notes[f"the {point.kind} at {where} cannot be continued: {failure}"] = place

    def _known(self, kind: str, place: np.ndarray, along: int) -> bool:
        """Whether a line of this kind crosses the slice at this place."""
        fixed = -1 - along
        for line in (line for line in self._lines if line.kind == kind):
            places = np.array([sample.z[-2:] for sample in line.samples])
            offsets = places[:, fixed] - place[fixed]
            for k in np.flatnonzero(offsets[:-1] * offsets[1:] <= 0):
                a, b = line.samples[k : k + 2]
                if np.abs(places[k] - place).max() < 2 * curves.distance(a, b):
                    there = curves.cut(line.locus, a, b, fixed, place[fixed]).z[-2:]
                    if abs(there[along] - place[along]) < 1e-5:
                        return True
        return False

    def _add(self, line: Line) -> None:
        samples = list(line.samples)
        for k, cusp in reversed(list(lines.cusps(line))):
            samples.insert(k + 1, cusp)
            if not any(self._near(cusp.z[-2:], x.z[-2:], _SAME) for _, x in self.cusps):
                self.cusps.append((line.locus, cusp))
        parts = list(self._by_state(line := line._replace(samples=samples)))
        for old in [old for old in self._lines if _covers(line, old)]:
            self._drop(old)
        self._lines.append(line)
        for state, whole in parts:
            if line.kind != critical.FIRST_ORDER or state == EQUILIBRIUM:
                part = lines.trimmed(line.locus, whole)
                outputs = np.array([sample.data[0].outputs for sample in part]) + line.divergent
                outputs *= np.nan if line.kind == critical.FIRST_ORDER else 1
                places = np.array([sample.z[-2:] for sample in part])
                self._pieces.append((line, Piece(line.kind, state, places, outputs)))
        ends = [(x.samples[-1].z[-2:], x.reason) for x in line.ends if x.end is not End.LOOP]
        if line.kind == critical.FIRST_ORDER:
            ends += [(part[0].z[-2:], "") for _, part in parts[1:]]
        for place, reason in ends:
            # A line that is lost just short of an edge is running into a singular limit there.
            if (np.abs(self.frame.shares(place) - 0.5) < 0.5 - (2e-3 if reason else 1e-5)).all():
                self._ends.append((line.kind, place, reason))

    def _drop(self, line: Line) -> None:
        """Forget a line that stopped short, now that it is part of a longer one."""
        tips = [end.samples[-1].z[-2:] for end in line.ends]
        self._lines = [other for other in self._lines if other is not line]
        self._pieces = [pair for pair in self._pieces if pair[0] is not line]
        self._ends = [
            (kind, place, reason)
            for kind, place, reason in self._ends
            if kind != line.kind or not any((place == tip).all() for tip in tips)
        ]

    def _by_state(self, line: Line) -> Iterator[tuple[str, list[Sample]]]:
        """A line in parts, on each of which its state is the equilibrium or is not."""
        samples = line.samples
        if line.kind == critical.SPINODAL or len(samples) < 2:
            yield "", samples
            return

        def leads(sample: Sample) -> float:
            others = self.seeder.stable_states(self.frame, sample.z[-2:])
            if line.kind == critical.CAPACITY:  # A state has too few digits to tie with itself.
                rivals = [sample._replace(data=(reading,)) for reading in others]
                others = [x.data[0] for x in rivals if not same_state(line.locus, x, sample)]
            best = min((reading.outputs[-1] for reading in others), default=np.inf)
            own = min((reading.outputs + line.divergent)[-1] for reading in sample.data)
            return 1.0 if own <= best + margin(1e-7, *sample.data, *others[:1]) else -1.0

        checked = sorted({*range(1, len(samples) - 1, _CHECKED), len(samples) - 2})
        start, part, now = checked[0], samples[: checked[0] + 1], leads(samples[checked[0]])
        for stop in checked[1:]:
            if leads(samples[stop]) != now:
                k = next((k for k in range(start + 1, stop) if leads(samples[k]) != now), stop)
                change = self._change(line, samples[k - 1], samples[k], leads)
                yield (
                    EQUILIBRIUM if now > 0 else METASTABLE,
                    [*part, *samples[start + 1 : k], change],
                )
                start, part, now = k - 1, [change], -now
            part += samples[start + 1 : stop + 1]
            start = stop
        yield EQUILIBRIUM if now > 0 else METASTABLE, part + samples[start + 1 :]

    def _change(self, line: Line, a: Sample, b: Sample, leads: Callable[[Sample], float]) -> Sample:
        """Where a line's state begins or ceases to be the equilibrium."""
        try:
            return curves.locate(line.locus, a, b, leads, 1e-7)
        except Failure as failure:
            if not self._near(a.z[-2:], b.z[-2:], _SAME):
                where = self.frame.describe(b.z[-2:])
                self._notes[f"the {line.kind} line is inexact before {where}: {failure}"] = b.z[-2:]
            return b

    def _merged(self) -> list[np.ndarray]:
        """The ends of first-order lines at which their states have become one."""
        return [
            end.samples[-1].z[-2:]
            for line in self._lines
            for end in line.ends
            if (line.kind, end.end, end.limit) == (critical.FIRST_ORDER, End.LIMIT, lines.MERGED)
        ]

    def _closed(self, piece: Piece) -> Piece:
        """A first-order line whose states merged, drawn on to where the spinodals meet."""
        merged = self._merged() if piece.kind == critical.FIRST_ORDER else []
        meetings = [sample.z[-2:] for _, sample in self.cusps]
        meetings += [place for kind, place, _ in self._ends if kind == critical.SPINODAL]
        for _ in range(2):
            piece = _reversed(piece)
            tip = piece.places[-1]
            near = [place for place in meetings if self._near(tip, place, 0.05)]
            if near and any((tip == place).all() for place in merged):
                nearest = self._nearest(tip, near)
                piece = _appended(
                    piece, piece._replace(places=nearest[None], outputs=piece.outputs[:1])
                )
        return piece

    def _nearest(self, place: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
        return min(others, key=lambda other: np.abs((other - place) / self._spans).max())

    def _near(self, a: np.ndarray, b: np.ndarray, within: float) -> bool:
        return bool((np.abs(a - b) <= within * self._spans).all())


def _covers(line: Line, other: Line) -> bool:
    """Whether all of another line lies on this one, in the plane."""
    if line.kind != other.kind or min(len(line.samples), len(other.samples)) < 3:
        return False
    places = np.array([sample.z[-2:] for sample in line.samples])
    chords = np.diff(places, axis=0)
    lengths = np.linalg.norm(chords, axis=1) + 1e-300

    def lies_on_it(place: np.ndarray) -> bool:
        offsets = place - places[:-1]
        shares = np.clip((offsets * chords).sum(axis=1) / lengths / lengths, 0, 1)
        # A chord misses its arc by a small part of its length.
        misses = np.linalg.norm(offsets - shares[:, None] * chords, axis=1)
        return bool((misses <= _SAG * lengths + 1e-6).any())

    return all(lies_on_it(sample.z[-2:]) for sample in other.samples) and _meet(line, other)


def _meet(line: Line, other: Line) -> bool:
    """Whether two lines that run together have the same state, and are not merely close."""
    middle = other.samples[len(other.samples) // 2]
    if [face.key for face in line.locus.faces] != [face.key for face in other.locus.faces]:
        return False
    # The sign of a null vector is a matter of chance.
    flipped = middle.z.copy()
    flipped[other.locus.auxiliary] *= -1
    return len(middle.z) == len(line.samples[0].z) and any(
        passes(line.samples, z) for z in (middle.z, flipped)
    )


def _reversed(piece: Piece) -> Piece:
    return piece._replace(places=piece.places[::-1], outputs=piece.outputs[::-1])


def _appended(first: Piece, second: Piece) -> Piece:
    return Piece(*first[:2], *(np.vstack(pair) for pair in zip(first[2:], second[2:], strict=True)))


def _joined(pieces: list[Piece], spans: np.ndarray) -> list[Piece]:
    """Pieces that meet end to end as one, each rising in the second axis, from left to right."""
    whole: list[Piece] = []
    for piece in pieces:
        for _ in range(2):
            piece = _reversed(piece)
            for k, other in [(k, way) for k, x in enumerate(whole) for way in (x, _reversed(x))]:
                meets = (np.abs(piece.places[-1] - other.places[0]) <= _SAME * spans).all()
                if meets and other.state == piece.state:
                    piece = _appended(piece, other)
                    del whole[k]
                    break
        whole.append(piece)
    rising = [x if (*x.places[0, ::-1],) <= (*x.places[-1, ::-1],) else _reversed(x) for x in whole]
    return sorted(rising, key=lambda piece: piece.places[:, 0].mean())
