"""The points of a sweep, described by their axes and never stored in full."""

import copy
import functools
import math
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from jaxrs._numerics.staging import is_traced
from jaxrs._problem import arguments
from jaxrs._problem.datasets import own_dims
from jaxrs._problem.definition import Definition
from jaxrs._solve import starts
from jaxrs._solve.chart import Chart
from jaxrs._sweep import device

Axes = tuple[tuple[str, int | None], ...]
"""For each name, the axis of a batch that runs over its points, if one does."""


class Field(NamedTuple):
    """Values over some of a grid's dimensions, followed by the axes of one value."""

    dims: tuple[Hashable, ...]
    values: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one value."""
        return self.values.shape[len(self.dims) :]


class Ordering(NamedTuple):
    """A dimension along which no parameter turns back."""

    name: str  # Of a parameter that changes at every step.
    values: np.ndarray  # Its values, or those of one of its elements.
    ranks: np.ndarray  # Their places in rising order, in the whole grid.
    total: int  # The length of the dimension in the whole grid.


class Grid:
    """The product of all dimensions that the parameters have, in the order given.

    Attributes:
        sizes: The length of each dimension.
        fields: The fixed parameters.
        tuned: The starting values of those that are to be optimised.
        inits: Those of the order parameters, if a sweep was given any.
        coords: What labels a result: the parameters, and the coordinates that they came with.
    """

    def __init__(
        self, model: Definition, given: Mapping[str, Any], tuned: Mapping[str, Any] | None = None
    ) -> None:
        self.sizes: dict[Hashable, int] = {}
        self.fields: dict[str, Field] = {}
        self.tuned: dict[str, Field] = {}
        self.inits: dict[str, Field] | None = None
        self.coords: dict[Hashable, xr.Variable] = {}
        everything = {**given, **(tuned or {})}
        for name, value in everything.items():
            label = name if name in given else f"{name}_start"
            array = _labelled(model, name, value, label)
            dims = array.dims[: array.ndim - model.parameters[name].rank]
            (self.fields if name in given else self.tuned)[name] = Field(dims, array.values)
            if name in given or dims:
                self._add(label, array, dims, everything)
        for name in self.tuned.keys() & {*self.coords, *self.sizes}:
            raise ValueError(f"{name} is tuned: rename the dimension or coordinate of that name")
        for name, field in self.fields.items():
            if name in self.sizes and field.dims != (name,):
                raise ValueError(f"a dimension is named {name}, but {name} does not lie along it")
        if clashes := {*self.coords, *self.sizes} & {*model.outputs, "ok", "status"}:
            raise ValueError(f"{clashes.pop()!r} is an output: rename that dimension or coordinate")
        fields = self.fields | self.tuned
        varying = [name for name, field in fields.items() if field.dims]
        arguments.check_together(model, {name: x.values for name, x in fields.items()}, varying)
        self.shape = tuple(self.sizes.values())
        self.count, self.is_part = math.prod(self.shape), False

    @functools.cached_property
    def orderings(self) -> dict[Hashable, Ordering | None]:
        """For each dimension, if it has one."""
        return {dim: _ordering(self.fields, dim) for dim in self.sizes}

    def columns(self, most: int) -> np.ndarray | None:
        """A row of the numbers that vary for each point, if they are finite and so few."""
        varying = {name: field for name, field in self.fields.items() if field.dims}
        if not 0 < sum(math.prod(field.shape) for field in varying.values()) <= 4 * most:
            return None
        parts = self.gather(varying, np.arange(self.count)).values()
        table = np.hstack([part.reshape(self.count, -1) for part in parts])
        table = table[:, (table != table[0]).any(axis=0)]
        return table if 0 < table.shape[1] <= most and np.isfinite(table).all() else None

    def check_fits(self, numbers: int, advice: str = "take it in parts") -> None:
        """Raise unless there is memory for so many numbers at each point."""
        needed, free = self.count * (8 * numbers + 2), device.free_memory()
        if needed > free:
            raise MemoryError(
                f"a grid of {' × '.join(map(str, self.shape))} = {self.count:.3g} points needs "
                f"{needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free: {advice}, or "
                "ask for fewer outputs"
            )

    def starts(
        self, model: Definition, shapes: Mapping[str, tuple[int, ...]], init: Mapping[Any, Any]
    ) -> dict[str, Field]:
        """The order parameters that `init` gives."""
        fields = {}
        for name, value in arguments.starting_values(model, init).items():
            fields[name] = field = self._field(name, value)
            arguments.check_start(model, name, field.values, field.shape, shapes[name])
        return fields

    def _field(self, name: str, value: Any) -> Field:
        """Starting values: one for all points, or a DataArray over some of the dimensions."""
        if not isinstance(value, xr.DataArray):
            return Field((), _numbers(name, value))
        dims = tuple(dim for dim in value.dims if dim in self.sizes)
        for dim in dims:
            if value.sizes[dim] != self.sizes[dim]:
                found = f"{value.sizes[dim]} values along {dim}, not {self.sizes[dim]}"
                raise ValueError(f"init: {name} has {found}")
            if dim in value.coords and dim in self.coords:  # The same values, in another order?
                places = value.get_index(dim)
                if places.is_unique and places.isin(self.coords[dim].values).all():
                    value = value.sel({dim: self.coords[dim].values})
        return Field(dims, _numbers(name, value.transpose(*dims, ...)))

    def gather(self, fields: Mapping[str, Field], points: np.ndarray) -> dict[str, np.ndarray]:
        """The values at some points, given by their flat indices. See `varies`."""
        along = np.unravel_index(points, self.shape) if self.shape else ()
        index = dict(zip(self.sizes, along, strict=True))
        return {
            name: np.broadcast_to(
                field.values[tuple(index[dim] for dim in field.dims)], (len(points), *field.shape)
            )
            if varies(field)
            else field.values
            for name, field in fields.items()
        }

    def batches(
        self, fields: Mapping[str, Field], points: np.ndarray, size: int
    ) -> Iterator[dict[str, np.ndarray]]:
        """The same, for so many points at a time. Only scalars are gathered all at once."""
        scalars = self.gather({k: x for k, x in fields.items() if not x.shape}, points)
        arrays = {name: field for name, field in fields.items() if field.shape}
        for first in range(0, len(points), size):
            own = {name: values[first : first + size] for name, values in scalars.items()}
            yield own | (self.gather(arrays, points[first : first + size]) if arrays else {})

    def packed_inits(self, chart: Chart, points: np.ndarray) -> np.ndarray | None:
        """A row of starting values for each of some points, if the grid has any."""
        if not self.inits:
            return None
        values = self.gather(self.inits, points)
        for name, field in self.inits.items():
            if not field.shape:  # One number for each point stands for all the elements.
                values[name] = values[name].reshape(-1, *(1,) * len(chart.landscape.shapes[name]))
        return starts.packed(chart, values, (len(points),))

    def point(self, index: int) -> dict[str, np.ndarray]:
        """The parameters at one point."""
        values = self.gather(self.fields, np.array([index]))
        return {name: x[0] if varies(self.fields[name]) else x for name, x in values.items()}

    def part(self, region: Sequence[slice]) -> "Grid":
        """A box within the grid, with its own values alone and no labels."""
        cuts: dict[Hashable, Any] = dict(zip(self.sizes, region, strict=True))
        part = self._cut(cuts, [side.stop - side.start for side in region])
        part.is_part = part.count < self.count
        part.orderings = {
            dim: x and x._replace(values=x.values[cuts[dim]], ranks=x.ranks[cuts[dim]])
            for dim, x in self.orderings.items()
        }
        return part

    def chosen(self, indices: Sequence[np.ndarray]) -> "Grid":
        """The grid of some values along each dimension, as if it had been given by itself."""
        part = self._cut(dict(zip(self.sizes, indices, strict=True)), [*map(len, indices)])
        part.orderings = {dim: _ordering(part.fields, dim) for dim in part.sizes}
        return part

    def _cut(self, cuts: Mapping[Hashable, Any], shape: Sequence[int]) -> "Grid":
        def cut(field: Field) -> Field:
            values = field.values
            for axis, dim in enumerate(field.dims):
                values = values[(*[slice(None)] * axis, cuts[dim], ...)]
            return Field(field.dims, values)

        part = copy.copy(self)
        part.fields = {name: cut(field) for name, field in self.fields.items()}
        part.inits = self.inits and {name: cut(field) for name, field in self.inits.items()}
        part.sizes, part.coords = dict(zip(self.sizes, shape, strict=True)), {}
        part.shape, part.count = tuple(shape), math.prod(shape)
        return part

    def _add(
        self,
        name: str,
        array: xr.DataArray,
        dims: tuple[Hashable, ...],
        parameters: Container[Hashable],
    ) -> None:
        for dim in dims:
            if self.sizes.setdefault(dim, array.sizes[dim]) != array.sizes[dim]:
                raise ValueError(
                    f"{name} has {array.sizes[dim]} values along {dim}, but is paired there with "
                    f"{self.sizes[dim]} values of another parameter"
                )
        own = xr.Variable(array.dims, array.values)
        for key, coordinate in {**array.coords.variables, name: own}.items():
            labels_a_dimension = coordinate.dims == (key,)
            kept = key == name or labels_a_dimension or (coordinate.dims and key not in parameters)
            if kept and not self.coords.setdefault(key, coordinate).equals(coordinate):
                raise ValueError(f"{name} and another parameter disagree on the coordinate {key}")


def paired(params: Any) -> Any:
    """A table's columns as parameters along its rows. Anything else is passed on as it is."""
    if not isinstance(params, pd.DataFrame):
        return params
    for name in params.columns[params.columns.duplicated()]:
        raise ValueError(f"the table has two columns named {name!r}")
    dim, numbered = params.index.name or "point", params.index.equals(pd.RangeIndex(len(params)))
    labels = params.index.to_flat_index().to_numpy()
    if labels.dtype == object:  # Such as tuples and intervals, which no file can hold.
        labels = np.array([str(label) for label in labels], object)
    coords = {} if numbered else {dim: labels}
    return {name: xr.DataArray(params[name].to_numpy(), coords, [dim]) for name in params}


def varies(field: Field) -> bool:
    """Whether a batch holds a value for each point. A scalar always does, so that the same compiled
    code serves whichever scalars are axes."""
    return bool(field.dims) or not field.shape


def batch_axes(fields: Mapping[str, Field]) -> Axes:
    """The axes of what `Grid.gather` gives."""
    return tuple(sorted((name, 0 if varies(field) else None) for name, field in fields.items()))


def _ordering(fields: Mapping[str, Field], dim: Hashable) -> Ordering | None:
    along = {
        name: np.moveaxis(values, dims.index(dim), 0).reshape(values.shape[dims.index(dim)], -1)
        for name, (dims, values) in fields.items()
        if dim in dims
    }
    if not all(np.isfinite(table).all() for table in along.values()):
        return None
    for name, table in along.items():
        values = table[:, np.ptp(table, axis=0).argmax()]
        order = np.argsort(values)
        if len(values) > 1 and np.diff(values[order]).all():
            steps = [np.diff(other[order], axis=0) for other in along.values()]
            if all(((x >= 0).all(axis=0) | (x <= 0).all(axis=0)).all() for x in steps):
                return Ordering(name, values, np.argsort(order), len(values))
    return None


def _numbers(name: str, value: Any) -> np.ndarray:
    numbers = arguments.as_real(name, value)
    if is_traced(numbers):
        raise TypeError(f"only solve can run under a JAX transformation, as {name} is: vmap solve")
    return numbers


def _stacked(name: str, elements: Sequence[Any]) -> Any:
    """A vector, some of whose elements may be axes. Plain arrays among them are paired."""
    plain = [k for k, x in enumerate(elements) if not isinstance(x, xr.DataArray) and np.ndim(x)]
    labelled = any(isinstance(element, xr.DataArray) for element in elements)
    if not labelled and len(plain) in (0, len(elements)):
        return elements
    parts = []
    for k, element in enumerate(elements):
        if k in plain and np.ndim(element) > 1:
            raise ValueError(
                f"element {k} of {name} has shape {np.shape(element)}: use a DataArray"
            )
        dims = f"{name}_{plain[0]}" if k in plain else ()
        if not isinstance(element, xr.DataArray):
            element = xr.DataArray(_numbers(name, element), dims=dims)
        parts.append(element)
    try:
        spread = xr.broadcast(*xr.align(*parts, join="exact"))
    except ValueError as error:
        raise ValueError(f"the elements of {name} disagree along a dimension: {error}") from None
    coords: dict[Hashable, Any] = {
        part.dims[0]: part.values for part in reversed(parts) if part.ndim == 1
    }
    coords |= {dim: part[dim] for part in parts for dim in part.dims if dim in part.coords}
    values = np.stack([part.transpose(*spread[0].dims).values for part in spread], axis=-1)
    return xr.DataArray(values, coords, (*spread[0].dims, *own_dims(name, 1)))


def _labelled(model: Definition, name: str, value: Any, axis: str) -> xr.DataArray:
    """A parameter with named dimensions. Those of one value come last."""
    rank = model.parameters[name].rank
    if rank == 1 and isinstance(value, list | tuple):
        value = _stacked(name, value)
    numbers = _numbers(name, value)
    if isinstance(value, xr.DataArray):
        one = numbers.shape[max(numbers.ndim - rank, 0) :]
        arguments.check_rank(model, name, one, "its last dimensions must hold one value")
        array = xr.DataArray(numbers, value.coords, value.dims)
    elif rank == 0 and numbers.ndim == 1:
        array = xr.DataArray(numbers, dims=axis)
    else:
        advice = "a plain array is one axis of scalars, or one value; for more use xarray.DataArray"
        arguments.check_rank(model, name, numbers.shape, advice)
        array = xr.DataArray(numbers, dims=own_dims(name, rank))
    arguments.check_domain(model, name, numbers)
    return array
