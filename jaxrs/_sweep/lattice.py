"""The neighbours of a grid's points: which are searched, and what the others guess from them.

Along each ordered axis some values are anchors. The points between them are filled in by halving
the gaps, one axis at a time, and each branch is interpolated through the six nearest known points.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxrs._problem.declarations import Parameter
from jaxrs._sweep.findings import Findings, Guesses, distance
from jaxrs._sweep.grid import Grid

ISLAND_STEPS, ISLAND_SHARE = 8, 1 / 16
"""A state is sure to be found if it exists over this many steps, or this share, of every axis."""

_ROUGH = 0.3
"""A branch is smooth between two points if its third difference is less than this share of its
first. A jump to another branch makes the third difference twice the jump."""

_LEEWAY = 0.1  # How far a smooth branch may be from its guess, as a share of that first difference.
NOISE = 1e-5  # Differences this small are no sign of anything.
_STENCIL = 6
_GRAZING = 0.5  # A chord shorter than this share of an island's width counts as a smaller island.
# With one state, the anchors serve only to interpolate. They lie this far apart, or so that an axis
# has about so many.
_UNIQUE_STRIDE, _UNIQUE_ANCHORS = 4, 32

Guesser = Callable[[Findings, np.ndarray], Guesses]


class _Axis(NamedTuple):
    """One dimension. Its values are numbered by their rank, and not by their index in the grid."""

    indices: np.ndarray  # Of each rank.
    places: np.ndarray | None  # A coordinate in which roots are smooth, if it is ordered.
    exposed: np.ndarray  # Whether the next value on either side belongs to another chunk.
    island: float  # The width in steps of the smallest that must be found.
    pitch: int  # The change of the flat index from one index to the next.


class Lattice:
    """A grid, or a chunk of one.

    Attributes:
        anchors: The points that are searched first.
        probes: Those that are searched for the sake of islands, where there may be several states.
    """

    def __init__(self, grid: Grid, domains: Mapping[str, Parameter], unique: bool) -> None:
        self._shape = grid.shape
        self._axes = [_axis(grid, k, domains) for k in range(len(grid.shape))]
        self._ranks = [np.argsort(axis.indices) for axis in self._axes]
        long = sum(axis.island >= 2 for axis in self._axes)
        section = _section(self._axes)
        self._anchors = [_anchors(axis, section, long, unique) for axis in self._axes]
        self.anchors = self._points(self._anchors)
        # The centres of the cells make a body-centred lattice, which leaves the smallest holes.
        centres = [
            ranks if len(ranks) == len(axis.indices) else (ranks[1:] + ranks[:-1]) // 2
            for ranks, axis in zip(self._anchors, self._axes, strict=True)
        ]
        probes = [self._points(centres)] if long > 1 else []
        # A state that enters from another chunk may have only a sliver of its region in this one.
        for k, axis in enumerate(self._axes):
            every = self._every()
            probes.append(self._points([*every[:k], every[k][axis.exposed], *every[k + 1 :]]))
        self.probes = np.unique(np.concatenate([np.zeros(0, int), *probes]))

    def passes(self) -> Iterator[tuple[np.ndarray, Guesser]]:
        """The other points, in groups that can be guessed from all the groups before."""
        known = list(self._anchors)
        while any(len(a) < b for a, b in zip(known, self._shape, strict=True)):
            for k, ranks in enumerate(known):
                gaps = np.flatnonzero(np.diff(ranks) > 1)
                if len(gaps):
                    middles = (ranks[gaps] + ranks[gaps + 1]) // 2
                    points = self._points([*known[:k], middles, *known[k + 1 :]])
                    yield points, functools.partial(self._between, k, ranks)
                    known[k] = np.union1d(ranks, middles)

    def offers(self, found: Findings, points: np.ndarray, anchors: bool, both: bool) -> Guesses:
        """The states that do not go on smoothly between these points and the next ones, each as an
        offer to the other side.

        Args:
            anchors: Whether the points are anchors, and the next ones too.
            both: Whether to look back along each axis as well as ahead.
        """
        parts = [found.states(points[:0])]
        for k, known in enumerate(self._anchors if anchors else self._every()):
            if self._axes[k].places is None or len(known) < 2:
                continue
            gaps = np.searchsorted(known, self._rank(k, points))
            gaps, own = (np.append(gaps, gaps - 1), np.tile(points, 2)) if both else (gaps, points)
            inside = (gaps >= 0) & (gaps < len(known) - 1)
            stencils = _stencils(self._axes[k], known, 4)
            members = self._members(k, own[inside], stencils.ranks, gaps[inside])
            wanted = ~(found.unique[members[0]] & found.unique[members[1]])
            members, third = members[:, wanted], stencils.third[:, gaps[inside][wanted]]
            parts += _Links(found, members, third).loose(members[1], members[0])
        return Guesses.joined(parts)

    def neighbours(self, points: np.ndarray) -> np.ndarray:
        """The points next to any of these."""
        parts = [points[:0]]
        for k, axis in enumerate(self._axes):
            for side in (-1, 1) if axis.places is not None else ():
                ranks = (self._rank(k, points) + side).clip(0, len(axis.indices) - 1)
                parts.append(self._moved(k, points, ranks))
        return np.unique(np.concatenate(parts))

    def _between(self, k: int, known: np.ndarray, found: Findings, points: np.ndarray) -> Guesses:
        axis, ranks = self._axes[k], self._rank(k, points)
        assert axis.places is not None
        stencils = _stencils(axis, known, _STENCIL)
        gaps = np.searchsorted(known, ranks) - 1
        members = self._members(k, points, stencils.ranks, gaps)
        links = _Links(found, members, stencils.third[:, gaps])
        nodes, middles = axis.places[stencils.ranks], axis.places[(known[1:] + known[:-1]) // 2]
        cubic, quintic = (_lagrange(x, middles)[:, gaps] for x in (nodes[:4], nodes))
        return Guesses.joined(links.smooth(points, cubic, quintic) + links.loose(points, points))

    def _every(self) -> list[np.ndarray]:
        return [np.arange(size) for size in self._shape]

    def _points(self, ranks: Sequence[np.ndarray]) -> np.ndarray:
        """The sorted flat indices of a product of ranks."""
        flat = np.zeros((), int)
        for axis, own in zip(self._axes, ranks, strict=True):
            flat = np.add.outer(flat, np.sort(axis.indices[own]) * axis.pitch)
        return np.ravel(flat)

    def _index(self, k: int, points: np.ndarray) -> np.ndarray:
        return points // self._axes[k].pitch % self._shape[k]

    def _rank(self, k: int, points: np.ndarray) -> np.ndarray:
        return self._ranks[k][self._index(k, points)]

    def _moved(self, k: int, points: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        axis = self._axes[k]
        return points + (axis.indices[ranks] - self._index(k, points)) * axis.pitch

    def _members(
        self, k: int, points: np.ndarray, ranks: np.ndarray, gaps: np.ndarray
    ) -> np.ndarray:
        return self._moved(k, points, ranks.take(gaps, axis=1))


class _Stencils(NamedTuple):
    """For each gap between known values, along the last axis."""

    ranks: np.ndarray  # Its two ends, and then the nearest other values.
    third: np.ndarray  # The weights of the first four in a third difference over the gap's length.


def _stencils(axis: _Axis, known: np.ndarray, size: int) -> _Stencils:
    assert axis.places is not None
    size, gaps = min(size, len(known)), np.arange(len(known) - 1)
    window = (gaps + 1 - size // 2).clip(0, len(known) - size) + np.arange(size)[:, None]
    nearest_first = np.argsort(np.abs(window - gaps - 0.5), axis=0, kind="stable")
    ranks = known[np.take_along_axis(window, nearest_first, axis=0)]
    nodes = axis.places[ranks[:4]]
    spans = (nodes[:, None] - nodes) / np.abs(nodes[1] - nodes[0]) + np.eye(len(nodes))[..., None]
    # With fewer than four values nothing can be called smooth.
    return _Stencils(ranks, (6 if size >= 4 else np.nan) / spans.prod(axis=1))


def _lagrange(nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The weight of each node in the interpolant at a place. The last axis runs over the places."""
    weights = np.ones_like(nodes)
    for k, node in enumerate(nodes):
        others = np.arange(len(nodes)) != k
        weights[others] *= (places - node) / (nodes[others] - node)
    return weights


class _Branch(NamedTuple):
    """One state at the left end of some gaps, which goes on smoothly through their stencils."""

    gaps: np.ndarray
    positions: list[np.ndarray]
    levels: np.ndarray


class _Links:
    """The states at the two ends of each gap, matched with the nearest ones along its stencil."""

    def __init__(self, found: Findings, members: np.ndarray, third: np.ndarray) -> None:
        self._found, self._ends = found, members[:2]
        counts = found.counts[self._ends]
        self._branches: list[_Branch] = []
        self._linked = np.zeros((2, max(counts.max(initial=0), 1), members.shape[1]), bool)
        for slot in range(counts[0].max(initial=0)):
            gaps = np.flatnonzero(counts[0] > slot)
            own = members.take(gaps, axis=1)
            left = found.positions[slot].take(own[0], axis=1)
            right, slots = found.nearest(own[1], left)
            middle = (left + right) / 2
            positions = [left, right, *(found.nearest(points, middle)[0] for points in own[2:])]
            third_difference = np.abs(_weighted(third.take(gaps, axis=1), positions)).sum(axis=0)
            smooth = np.flatnonzero(third_difference <= _ROUGH * distance(left, right) + NOISE)
            levels = np.maximum(found.levels[slot][own[0]], found.level(own[1], slots))
            self._linked[0, slot, gaps[smooth]] = self._linked[1, slots[smooth], gaps[smooth]] = (
                True
            )
            positions = [x.take(smooth, axis=1) for x in positions]
            self._branches.append(_Branch(gaps[smooth], positions, levels[smooth]))

    def smooth(self, targets: np.ndarray, cubic: np.ndarray, quintic: np.ndarray) -> list[Guesses]:
        """The smooth branches, interpolated. The higher order is used if it changes little."""
        parts = []
        for gaps, positions, levels in self._branches:
            rough, fine = (_weighted(x.take(gaps, axis=1), positions) for x in (cubic, quintic))
            radii = _LEEWAY * distance(*positions[:2]) + NOISE
            guesses = np.where(distance(rough, fine) < _LEEWAY * radii, fine, rough)
            parts.append(Guesses(targets[gaps], guesses.T, levels, radii))
        return parts

    def loose(self, of_left: np.ndarray, of_right: np.ndarray) -> list[Guesses]:
        """The other states of each end, offered as they are to these targets."""
        return [
            self._found.offered(slot, end[~linked], targets[~linked])
            for end, targets, own in zip(self._ends, (of_left, of_right), self._linked, strict=True)
            for slot, linked in enumerate(own)
        ]


def _weighted(weights: np.ndarray, positions: Sequence[np.ndarray]) -> np.ndarray:
    return functools.reduce(np.add, map(np.multiply, weights, positions))


def _axis(grid: Grid, k: int, domains: Mapping[str, Parameter]) -> _Axis:
    dim, size, pitch = [*grid.sizes][k], grid.shape[k], math.prod(grid.shape[k + 1 :])
    ordering = grid.orderings[dim]
    if ordering is None:
        return _Axis(np.arange(size), None, np.zeros(size, bool), 0, pitch)
    indices = np.argsort(ordering.ranks)
    jumps = np.diff(ordering.ranks[indices], prepend=-1, append=ordering.total) > 1
    island = min(ISLAND_STEPS, ISLAND_SHARE * (ordering.total - 1))
    places = _places(ordering.values[indices], domains[ordering.name])
    return _Axis(indices, places, jumps[:-1] | jumps[1:], island, pitch)


def _places(values: np.ndarray, domain: Parameter) -> np.ndarray:
    """Roots tend to go as a power of a parameter's distance from the ends of its domain. If none is
    declared, a parameter that is never negative is taken to have one at 0."""
    lower = 0 if np.isinf(domain.lower) and values[0] >= 0 else domain.lower
    places = 0 * values if np.isfinite([lower, domain.upper]).any() else values
    for sign, end in ((1, lower), (-1, domain.upper)):
        if np.isfinite(end):
            distances = sign * (values - end)
            offset = np.ptp(values) / len(values) + 1e-300 if distances.min() == 0 else 0
            places = places + sign * np.log(distances + offset)
    return places if (np.diff(places) > 0).all() else np.arange(float(len(values)))


def _section(axes: Sequence[_Axis]) -> float:
    """The share of an island's width that the nearest line of the grid is sure to cross.

    Every value of a short axis is an anchor, but may lie half a step from the middle of an island
    that is w steps wide. The chord there is √(1 − 1/w²) of the diameter. An island that is less
    than a step wide can only graze the grid, and no lattice could be sure of it.
    """
    offset = sum(axis.island**-2 for axis in axes if 1 < axis.island < 2)
    return math.sqrt(max(1 - offset, _GRAZING**2))


def _anchors(axis: _Axis, section: float, dimensions: int, unique: bool) -> np.ndarray:
    last = len(axis.indices) - 1
    stride = stride_for(section * axis.island, dimensions)
    if unique and axis.places is not None:
        stride = max(stride, min(_UNIQUE_STRIDE, last // _STENCIL), last // _UNIQUE_ANCHORS)
    return np.unique(np.linspace(0, last, -(-last // stride) + 1).round().astype(int))


def stride_for(island: float, dimensions: int) -> int:
    """The longest at which anchors and probes leave no room for a ball of this diameter.

    The largest hole of a body-centred lattice has the diameter √(d/2) for even d, and √(2d − 1)/2
    for odd d. With an odd stride the centres lie half a step off, which widens the holes a little.
    """
    if dimensions < 2:
        return max(int(island), 1)
    hole = math.sqrt(2 * dimensions - 1) / 2 if dimensions % 2 else math.sqrt(dimensions / 2)
    fitting = (s for s in range(ISLAND_STEPS, 1, -1) if s * hole + s % 2 * 0.5 <= island)
    return next(fitting, 1)
