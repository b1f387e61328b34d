"""The neighbours of paired points that lie on no grid, as those of a random design do.

Each parameter is replaced by its rank, so that the points fill a unit cube about evenly. A branch
is guessed by a linear fit to the nearest anchors, and is smooth where that fit is good.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

from jaxrs._sweep.findings import Findings, Guesses, distance
from jaxrs._sweep.lattice import ISLAND_SHARE, ISLAND_STEPS, NOISE, Guesser

MOST_DIMENSIONS = 3
"""In more, hardly any point of a design is near enough to another."""

_MISFIT = 0.1  # The residual of a smooth branch, as a share of its range among the neighbours.


class Cloud:
    """Points with the same methods as a `Lattice`, given their parameters as columns."""

    def __init__(self, values: np.ndarray) -> None:
        count, dimensions = values.shape
        self._places = (values - values.mean(axis=0)) / values.std(axis=0)  # For the fits.
        self._ranks = rankdata(values, axis=0) / count
        self._tree, self._size = KDTree(self._ranks), 2 * dimensions + 2
        # The typical spacing of the points stands for the step of a grid.
        radius = min(ISLAND_STEPS * count ** (-1 / dimensions), ISLAND_SHARE) / 2
        covered, anchors = np.zeros(count, bool), []
        for point in range(count):
            if not covered[point]:
                anchors.append(point)
                covered[self._tree.query_ball_point(self._ranks[point], radius)] = True
        self.anchors = np.array(anchors) if len(anchors) > self._size else np.arange(count)
        self.probes = self.anchors[:0]

    def passes(self) -> Iterator[tuple[np.ndarray, Guesser]]:
        """The other points, all of which are guessed from the anchors."""
        tree = KDTree(self._ranks[self.anchors])

        def guess(found: Findings, points: np.ndarray) -> Guesses:
            members = self.anchors[tree.query(self._ranks[points], self._size)[1]]
            guesses = self._fitted(found, points, members.T)
            return guesses._replace(radii=guesses.radii / _MISFIT)  # This may extrapolate.

        yield np.setdiff1d(np.arange(len(self._ranks)), self.anchors), guess

    def offers(self, found: Findings, points: np.ndarray, anchors: bool, both: bool) -> Guesses:
        """The states of the nearest points that these lack or, with `both`, that those lack."""
        if anchors or len(self._ranks) <= self._size:
            return found.states(points[:0])
        points = self.neighbours(points) if both else points
        guesses = self._fitted(found, points, self._nearest(points)[:, 1:].T)
        own = found.nearest(guesses.points, guesses.positions.T)[0]
        present = np.isfinite(guesses.radii) & (distance(own, guesses.positions.T) <= guesses.radii)
        return guesses._replace(radii=np.full_like(guesses.radii, np.inf)).only(~present)

    def neighbours(self, points: np.ndarray) -> np.ndarray:
        """These points, and the nearest to each."""
        return np.unique(self._nearest(points))

    def _nearest(self, points: np.ndarray) -> np.ndarray:
        places = [*range(1, min(self._size + 1, len(self._ranks)) + 1)]
        return np.asarray(self._tree.query(self._ranks[points], places)[1])

    def _fitted(self, found: Findings, points: np.ndarray, members: np.ndarray) -> Guesses:
        """The smooth branches among the members, at each point, and their other states."""
        offsets = self._places[members.T] - self._places[points, None]
        offsets /= np.abs(offsets).max(axis=1, keepdims=True) + 1e-300
        design = np.concatenate([np.ones((*offsets.shape[:2], 1)), offsets], axis=2)
        ridge = 1e-6 * np.diag(np.arange(design.shape[2]) > 0)  # The members may lie in a line.
        fit = np.linalg.solve(design.mT @ design + ridge, design.mT)
        linked = np.zeros((len(found.positions), *members.shape), bool)
        parts = []
        for slot, positions in enumerate(found.positions[: len(linked)]):
            matched, slots = zip(
                *(found.nearest(x, positions[:, members[0]]) for x in members), strict=True
            )
            values = np.transpose(matched, (2, 0, 1))
            coefficients = fit @ values
            misfit = np.abs(design @ coefficients - values).max(axis=1).sum(axis=1)
            radii = _MISFIT * np.ptp(values, axis=1).sum(axis=1) + NOISE
            smooth = np.flatnonzero((misfit <= radii) & (found.counts[members[0]] > slot))
            for k, own in enumerate(slots):
                linked[own[smooth], k, smooth] = True
            levels = found.levels[slot][members[0]]
            parts.append(Guesses(points, coefficients[:, 0], levels, radii).only(smooth))
        for slot, own in enumerate(linked):
            targets = np.broadcast_to(points, members.shape)
            parts.append(found.offered(slot, members[~own], targets[~own]))
        return Guesses.joined(parts)
