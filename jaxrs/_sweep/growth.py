"""A store that grows along its axes: which of its points the new grid has, and the rest."""

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._problem.status import Status
from jaxrs._sweep.arrays import Arrays
from jaxrs._sweep.grid import Grid

Places = Sequence[Sequence[int]]
"""For each dimension, where the earlier grid's values lie in the new one."""

Values = dict[str, np.ndarray]

_SAME = 1e-14  # Two ways to space an axis give values that differ by a few roundings.


def places_in(grid: Grid, old: xr.Dataset) -> Places | None:
    """None unless the grid has every point of an earlier sweep, and more."""
    if old["status"].dims != tuple(grid.sizes) or {*old.coords} != {*grid.coords}:
        return None
    rows: dict[Hashable, list[np.ndarray]] = {dim: [] for dim in grid.sizes}
    for name, new in grid.coords.items():
        own, before = [dim for dim in new.dims if dim in grid.sizes], old[name].variable
        if before.dims != new.dims or (len(own) != 1 and not before.equals(new)):
            return None
        if len(own) == 1:
            first, second = (x.transpose(*own, ...).values for x in (before, new))
            if first.shape[1:] != second.shape[1:]:
                return None
            rows[own[0]] += [
                *map(
                    _labels, np.concatenate([first, second]).reshape(len(first) + len(second), -1).T
                )
            ]
    places = [_matched(labels, old.sizes[dim], grid.sizes[dim]) for dim, labels in rows.items()]
    is_larger = old["status"].size < grid.count
    return places if is_larger and all(-1 not in x for x in places) else None


def _labels(values: np.ndarray) -> np.ndarray:
    """Whole numbers that are equal where the values are, but for rounding."""
    labels, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    if values.dtype.kind != "f":
        return labels
    with np.errstate(invalid="ignore"):
        gaps = np.diff(distinct)
        # A value that should be 0 is rounded as its neighbours are.
        beside = np.maximum(np.append(gaps[1:], 0), np.append(0, gaps[:-1]))
        apart = ~(gaps <= _SAME * np.abs(distinct[1:]))
        apart &= ~(
            (gaps <= _SAME * beside)
            & (distinct[1:] * distinct[:-1] == 0)
            & np.isfinite(beside)
            & (np.sign(distinct[0]) < 0)
        )
    return np.cumsum(np.append(0, apart | np.isinf(gaps)))[labels]


def _matched(labels: list[np.ndarray], before: int, now: int) -> list[int]:
    """Each of the first rows, among the others, or −1. A row that is repeated is matched in
    turn."""
    if not labels:
        return [*range(before)] if before == now else [-1]
    table = pd.DataFrame(np.transpose(labels))
    old, new = (x.assign(turn=x.groupby([*x]).cumcount()) for x in (table[:before], table[before:]))
    return pd.MultiIndex.from_frame(new).get_indexer(pd.MultiIndex.from_frame(old)).tolist()


def completed(
    earlier: Arrays,
    places: Places,
    region: Sequence[slice],
    part: Grid,
    solve: Callable[[Grid], Values],
) -> Values:
    """The values of a part of the new grid, with only its new points solved.

    Those are the points that are new along the first dimension, then those that are old along the
    first and new along the second, and so on. Each such set is a grid.
    """
    here = [np.asarray(x) - side.start for x, side in zip(places, region, strict=True)]
    old = [np.flatnonzero((x >= 0) & (x < size)) for x, size in zip(here, part.shape, strict=True)]
    if (values := _taken(earlier, old, here, part.shape)) is None:
        return solve(part)
    known = [np.sort(x[kept]) for x, kept in zip(here, old, strict=True)]
    for k, size in enumerate(part.shape):
        chosen = [
            *known[:k],
            np.setdiff1d(range(size), known[k]),
            *map(np.arange, part.shape[k + 1 :]),
        ]
        if len(chosen[k]):
            for name, found in solve(part.chosen(chosen)).items():
                values[name][np.ix_(*chosen)] = found
    return values


def _taken(
    earlier: Arrays, old: list[np.ndarray], here: list[np.ndarray], shape: tuple[int, ...]
) -> Values | None:
    """Room for a part, with its earlier points filled in. None if it has none, or lacks some."""
    values: Values | None = None
    chunks = earlier.chunks
    for place in itertools.product(
        *(np.unique(x // n) for x, n in zip(old, chunks.one, strict=True))
    ):
        if (found := earlier.read(int(np.ravel_multi_index(place, chunks.counts)))) is None:
            return None
        values = values or _blank(found, shape)
        own = [x[x // n == k] for x, n, k in zip(old, chunks.one, place, strict=True)]
        source = np.ix_(*(x % n for x, n in zip(own, chunks.one, strict=True)))
        target = np.ix_(*(where[x] for where, x in zip(here, own, strict=True)))
        for name, array in values.items():
            array[target] = found[name][source]
    return values


def _blank(like: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> Values:
    values = {name: np.zeros(shape + x.shape[len(shape) :], x.dtype) for name, x in like.items()}
    values["status"][...] = Status.NOT_COMPUTED
    return values
