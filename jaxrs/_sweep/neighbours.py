"""Guessing a grid's roots from those at some of its points.

Along each long axis about every fourth point is an anchor, and the others are interpolated. A guess
is then good to about 1e-6, and spares the search all its steps but the last.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrs._problem.declarations import Parameter
from jaxrs._sweep.grid import Grid

_STRIDE = 4
_STENCIL, _ROUGH_STENCIL = 6, 5


class _Axis(NamedTuple):
    places: np.ndarray | None  # None if every point is an anchor.
    anchors: np.ndarray


class Lattice:
    """The anchors of a grid.

    Attributes:
        anchors: Their flat indices.
    """

    def __init__(self, grid: Grid, domains: Mapping[str, Parameter]) -> None:
        self._axes = [_axis(_places(grid, dim, domains), size) for dim, size in grid.sizes.items()]
        places = np.ix_(*(axis.anchors for axis in self._axes))
        self.anchors = np.ravel(np.ravel_multi_index(places, grid.shape) if places else 0)

    def guesses(self, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A root for each point, from one for each anchor, and a rough bound on its error.

        Both are NaN near an anchor whose root is.
        """
        fine, rough = (self._spread(roots.T, count) for count in (_STENCIL, _ROUGH_STENCIL))
        return fine.T, np.abs(fine - rough).sum(axis=0)

    def _spread(self, roots: np.ndarray, count: int) -> np.ndarray:
        values: Any = roots.reshape(-1, *(len(axis.anchors) for axis in self._axes))
        for k, (places, anchors) in reversed(list(enumerate(self._axes, 1))):
            if places is not None:
                shape = (-1, *[1] * (values.ndim - k - 1))
                values = sum(
                    values.take(stencil, axis=k) * weights.reshape(shape)
                    for stencil, weights in zip(*_lagrange(places, anchors, count), strict=True)
                )
        return values.reshape(len(roots), -1)


def _places(grid: Grid, dim: object, domains: Mapping[str, Parameter]) -> np.ndarray | None:
    """A coordinate in which roots are smooth, if one scalar parameter alone lies along a dimension.

    They tend to go as a power of its distance from the ends of its domain.
    """
    along = [name for name, field in grid.fields.items() if dim in field.dims]
    values = grid.fields[along[0]].values
    if len(along) > 1 or values.ndim > 1 or len(values) < 2 * _STENCIL or np.isinf(values).any():
        return None
    lower, upper, blur = domains[along[0]].lower, domains[along[0]].upper, 1e-3 * np.ptp(values)
    places = 0 * values if np.isfinite([lower, upper]).any() else values.copy()
    for sign, end in ((1, lower), (-1, upper)):
        if np.isfinite(end):
            distances = sign * (values - end)
            places += sign * np.log(distances + (blur + 1e-300) * (distances.min() == 0))
    return places if len(np.unique(places)) == len(places) else None


def _axis(places: np.ndarray | None, size: int) -> _Axis:
    """Anchors are spread evenly, half by their count and half by their place."""
    if places is None:
        return _Axis(None, np.arange(size))
    order = np.argsort(places)
    length = np.linspace(0, 1, size) + (places[order] - places.min()) / np.ptp(places)
    wanted = np.linspace(0, 2, max(size // _STRIDE, _STENCIL) + 1)
    return _Axis(places, order[np.unique(np.searchsorted(length, wanted).clip(0, size - 1))])


def _lagrange(places: np.ndarray, anchors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest anchors of each point and their weights, with the points along the last axis."""
    count = min(count, len(anchors))
    first = (np.searchsorted(places[anchors], places) - count // 2).clip(0, len(anchors) - count)
    stencils = first + np.arange(count)[:, None]
    nodes, weights = places[anchors][stencils], np.ones((count, len(places)))
    for k, node in enumerate(nodes):
        others = np.arange(count) != k
        weights[others] *= (places - node) / (nodes[others] - node)
    return stencils, weights
