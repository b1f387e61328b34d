"""Finding all critical lines in a plane.

Slices across the plane give critical points, and each that is on no known line starts a new one.
Where a line ends inside the plane, the sides of a small box around its end are sliced too. That
finds whatever goes on from a corner, a triple point or a change of kind. So are the sides of a box
around a cusp that no first-order line leads to.

Distances in the plane are shares of the ranges.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._numerics.continuation import End
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches import critical
from jaxrs._phases.branches.labels import EQUILIBRIUM
from jaxrs._phases.branches.section import UNSTABLE_BRANCH, Section
from jaxrs._phases.branches.seeds import Seeder, fractions
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.system import DefiningSystem
from jaxrs._phases.plane import cusps, lines
from jaxrs._phases.plane.lines import Line
from jaxrs._phases.plane.pieces import Piece, by_state, joined
from jaxrs._phases.tolerances import SAME_POINT

_SLICES = (5, 4)  # Along the first axis, and along the second.
_SEEDS, _SEEDS_IN_A_BOX = 7, 2  # On each slice.
_MARGIN = 1e-5  # Of a slice.
_BOX, _SMALLEST_BOX = 0.007, 0.002  # Half its side. It is smaller if another end is near.
_TO_THE_CUSP = 0.05  # The longest gap over which a first-order line is drawn on to its cusp.
_MOST_LINES = 100

# The edge of a plane is often a singular limit, such as T = 0. A line that ends this near it has
# reached it, one that is lost this near has too, and a slice this near may lose its branches.
_ON_THE_EDGE, _LOST_AT_THE_EDGE, _SLICE_AT_THE_EDGE = 1e-5, 2e-3, 0.01


class _LooseEnd(NamedTuple):
    """Where a line ends inside the plane, and why it was lost there if it was."""

    kind: str
    place: np.ndarray
    reason: str


class _Slice(NamedTuple):
    """The states on a straight line through a place, along one of the two axes."""

    section: Section
    origin: np.ndarray
    along: int

    def place(self, coordinate: float) -> np.ndarray:
        """Where a coordinate on the slice lies in the plane."""
        return np.where(np.arange(2) == self.along, coordinate, self.origin)


class LineFinder:
    """The lines of a frame with two axes.

    Attributes:
        cusps: Each with the system of folds that it lies on.
    """

    def __init__(self, frame: Frame, seeder: Seeder) -> None:
        self.frame, self.seeder = frame, seeder
        self.cusps: list[tuple[DefiningSystem, Sample]] = []
        self._kinds: list[str] = []
        self._lines: list[tuple[Line, list[Piece]]] = []
        self._slices: list[_Slice] = []
        self._ends: list[_LooseEnd] = []
        self._boxed: list[np.ndarray] = []
        self._notes: dict[str, np.ndarray | None] = {}
        lowest, highest = frame.corners
        for along, count in enumerate(_SLICES):
            for share in fractions(count):
                self._slice(lowest + share * (highest - lowest), along, frame.corners, _SEEDS)

    def find(self, kinds: Sequence[str]) -> None:
        """Follow the lines of these kinds."""
        new = [kind for kind in kinds if kind not in self._kinds]
        self._kinds += new
        for known in list(self._slices) if new else []:
            self._follow_from(known)
        while (place := next(self._unexplored(), None)) is not None:
            self._box(place)

    def pieces(self, kind: str) -> list[Piece]:
        """The lines of a kind, found first if they are not known."""
        self.find([kind])
        own = [piece for line, pieces in self._lines if line.kind == kind for piece in pieces]
        return joined(self.frame, [*map(self._drawn_to_its_cusp, own)])

    @property
    def lost(self) -> dict[str, np.ndarray | None]:
        """What went wrong, each message with its place if that is known.

        A line that was lost beside the end of another is not reported, since that one goes on.
        """
        places = [end.place for end in self._ends]
        alone = [x for x in self._ends if x.reason and len(self._near(x.place, places, _BOX)) == 1]
        return {
            f"the {kind} line was lost at {self.frame.describe(place)}: {reason}": place
            for kind, place, reason in alone
        } | self._notes

    def _unexplored(self) -> Iterator[np.ndarray]:
        """The places from which an unknown line may go on, and which have had no box."""
        places = [
            x.place for x in self._ends if len(self._ends_near(x.kind, x.place, SAME_POINT)) != 2
        ]
        if critical.FIRST_ORDER in self._kinds:
            merged = self._merging_ends()
            places += [x.z[-2:] for _, x in self.cusps if not self._near(x.z[-2:], merged, _BOX)]
        return (place for place in places if not self._near(place, self._boxed, _SMALLEST_BOX))

    def _box(self, centre: np.ndarray) -> None:
        """Slice the four sides of a box. It leaves out the other ends, and is a little off centre,
        so that a line of symmetry misses its corners."""
        gaps = [self.frame.distance(centre, end.place) for end in self._ends]
        lowest, highest = self.frame.corners
        half = min([_BOX, *(0.7 * gap for gap in gaps if gap > _SMALLEST_BOX)]) * (highest - lowest)
        corners = np.clip([centre - half, centre + 0.93 * half], lowest, highest)
        self._boxed.append(centre)
        for corner in corners:
            for along in (0, 1):
                self._slice(corner, along, corners, _SEEDS_IN_A_BOX)

    def _slice(self, origin: np.ndarray, along: int, corners: np.ndarray, seeds: int) -> None:
        """Add the slice through a place, as far as a rectangle with these corners reaches."""
        axis, other = self.frame.axes[along], self.frame.axes[1 - along]
        low, high = map(axis.value, corners[:, along])
        frame = self.frame.along(axis._replace(low=low, high=high), origin)
        new = _Slice(Section(frame, self.seeder, seeds, 2 * seeds, _MARGIN), origin, along)
        if self.frame.clearance(origin)[1 - along] > _SLICE_AT_THE_EDGE:
            where = f"{other.name} = {other.value(origin[1 - along]):.8g}"
            for message in (x for x in new.section.lost if not x.startswith(UNSTABLE_BRANCH)):
                end = new.section.lost_at.get(message)
                self._notes[f"at {where}, {message}"] = None if end is None else new.place(end)
        self._slices.append(new)
        self._follow_from(new)

    def _follow_from(self, across: _Slice) -> None:
        """Follow the line through each critical point of a slice that is on no known line."""
        for point in [x for kind in self._kinds for x in across.section.critical(kind)]:
            place = across.place(point.z[-1])
            alike = (line for line, _ in self._lines if line.kind == point.kind)
            try:
                if any(line.crosses(place, across.along) for line in alike):
                    continue
                if len(self._lines) >= _MOST_LINES:
                    self._notes[f"stopped after {_MOST_LINES} lines: narrow the ranges"] = None
                    return
                self._add(lines.continued(point, self.frame, place, 1 - across.along))
            except Failure as failure:
                # Just past the end of a line, a slice cannot yet tell it from the one that goes on.
                past_an_end = self._ends_near(point.kind, place, 2 * _BOX)
                if not (past_an_end and str(failure) == lines.CHANGES_KIND):
                    where = self.frame.describe(place)
                    self._notes[f"the {point.kind} at {where} cannot be continued: {failure}"] = (
                        place
                    )

    def _add(self, line: Line) -> None:
        """Keep a line with its cusps, its pieces and its loose ends."""
        samples = list(line.samples)
        for k, cusp in reversed(list(cusps.on(line))):
            samples.insert(k + 1, cusp)
            if not self._near(cusp.z[-2:], [x.z[-2:] for _, x in self.cusps], SAME_POINT):
                self.cusps.append((line.system, cusp))
        line = line._replace(samples=samples)
        parts = list(by_state(line, self.seeder, self._notes.__setitem__))
        for old in [old for old, _ in self._lines if line.covers(old)]:
            self._forget(old)
        ends = [(x.samples[-1].z[-2:], x.reason) for x in line.ends if x.end is not End.LOOP]
        if line.kind == critical.FIRST_ORDER:  # It is a transition only between equilibrium states.
            ends += [(part[0].z[-2:], "") for _, part in parts[1:]]
            parts = [(state, part) for state, part in parts if state == EQUILIBRIUM]
        self._lines.append((line, [Piece.of(line, *part) for part in parts]))
        for place, reason in ends:
            if self.frame.clearance(place).min() > (_LOST_AT_THE_EDGE if reason else _ON_THE_EDGE):
                self._ends.append(_LooseEnd(line.kind, place, reason))

    def _forget(self, line: Line) -> None:
        """Drop a line that stopped short, now that it is part of a longer one."""
        own = [path.samples[-1].z[-2:] for path in line.ends]
        self._lines = [pair for pair in self._lines if pair[0] is not line]
        self._ends = [
            x for x in self._ends if x.kind != line.kind or not self._near(x.place, own, 0)
        ]

    def _drawn_to_its_cusp(self, piece: Piece) -> Piece:
        """A first-order line stops just short of where its states merge, since its equations are
        singular there. It is drawn on to the nearest place at which spinodals meet."""
        merged = self._merging_ends() if piece.kind == critical.FIRST_ORDER else []
        meetings = [sample.z[-2:] for _, sample in self.cusps]
        meetings += [end.place for end in self._ends if end.kind == critical.SPINODAL]
        for _ in range(2):
            piece = piece.reversed()
            near = self._near(piece.places[-1], meetings, _TO_THE_CUSP)
            if near and self._near(piece.places[-1], merged, 0):
                piece = piece.extended(near[0][None], piece.outputs[:1])
        return piece

    def _merging_ends(self) -> list[np.ndarray]:
        return [place for line, _ in self._lines for place in line.merging_ends]

    def _ends_near(self, kind: str, place: np.ndarray, within: float) -> list[np.ndarray]:
        return self._near(place, (end.place for end in self._ends if end.kind == kind), within)

    def _near(
        self, place: np.ndarray, others: Iterable[np.ndarray], within: float
    ) -> list[np.ndarray]:
        """Those of the others that are within a distance of a place, the nearest first."""
        near = (other for other in others if self.frame.distance(place, other) <= within)
        return sorted(near, key=lambda other: self.frame.distance(place, other))
