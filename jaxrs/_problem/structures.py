"""Order parameters with a structure, each written as some plain ones, called its pieces.

The engine solves for the pieces, and needs to know nothing of matrices. They are the independent
elements themselves wherever possible, since a term such as tr(q q̂) then stays bilinear and its
conjugates can be eliminated. The structure is kept by bounds that depend on earlier pieces.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.matrices import logdet, schur_complement
from jaxrs._numerics.staging import once
from jaxrs._problem.declarations import Order, Parameter, check_rules, structure_rules
from jaxrs._problem.formulas import arguments, evaluate

Known = Mapping[str, Any]

_LARGEST_SEMIDEFINITE = 12  # Each column is traced by itself, so compiling grows fast with them.
_LONGEST_ORDERED = 64
_SLACK = 1e-10  # What rounding may do to a start, relative to its size.
_LIFT = 1e-6  # A start that is singular is raised by this share of its trace, to have a factor.


class Bound(NamedTuple):
    """A piece's bound: a function of what is known, and the names that it reads."""

    takes: tuple[str, ...]
    function: Callable[[Known], Any]


class Piece(NamedTuple):
    """A plain order parameter. Each bound is a `Bound`, numbers, or None."""

    shape: tuple[int, ...]
    lower: Any = None
    upper: Any = None


class Structure:
    """How one order parameter of a given shape is made of its `pieces`, in their order."""

    pieces: dict[str, Piece]

    def __init__(self, name: str, order: Order, shape: tuple[int, ...]) -> None:
        self.name, self.order, self.shape, self.size = name, order, shape, shape[0]

    def whole(self, known: Known) -> Array:
        """Its value, from those of its pieces."""
        raise NotImplementedError

    def split(self, value: Any) -> dict[str, Any]:
        """The inverse, for a NumPy or JAX array whose last axes hold one value, or one number."""
        raise NotImplementedError

    def condition(self) -> Bound | None:
        """What must hold besides the bounds of the pieces."""
        return None

    def _filled(self, value: Any) -> Any:
        shape = np.broadcast_shapes(value.shape, self.shape)
        return value.__array_namespace__().broadcast_to(value, shape)

    def _part(self, bound: Any, index: Any) -> Any:
        """Some elements of a declared bound."""
        if bound is None:
            return None
        if not callable(bound):
            return np.broadcast_to(np.asarray(bound, float), self.shape)[index]
        return Bound(
            tuple(arguments(bound)),
            lambda known: jnp.broadcast_to(evaluate(bound, known), self.shape)[index],
        )


def structure_of(name: str, order: Order, shape: tuple[int, ...]) -> Structure:
    """That of a declared order parameter. It raises if the shape does not suit it."""
    is_vector = order.structure == "ordered"
    if len(shape) != (1 if is_vector else 2) or shape[0] != shape[-1] or not shape[0]:
        wanted = "a vector" if is_vector else "a square matrix"
        raise ValueError(f"{name} is {order.structure}, so it must be {wanted}, not shape {shape}")
    if np.asarray(order.diagonal).shape not in ((), shape[:1]):
        raise ValueError(f"the diagonal of {name} must be one number, or {shape[0]} of them")
    if order.structure == "symmetric":
        return _Symmetric(name, order, shape)
    most = _LONGEST_ORDERED if is_vector else _LARGEST_SEMIDEFINITE
    if shape[0] > most:
        raise ValueError(
            f"{name} has the size {shape[0]}, and the limit for the structure {order.structure!r} "
            f"is {most}: state its conditions with Model(valid=...) instead"
        )
    kind = _Ordered if is_vector else _Factored if order.include else _Semidefinite
    return kind(name, order, shape)


class _Ordered(Structure):
    """lower < x₀ < x₁ < … < upper. Each element is a piece, and bounds the next from below."""

    def __init__(self, name: str, order: Order, shape: tuple[int, ...]) -> None:
        super().__init__(name, order, shape)
        self.pieces, lower = {}, self._part(order.lower, 0)
        for k in range(self.size):
            self.pieces[piece := f"_{name}_{k}"] = Piece((), lower, self._part(order.upper, k))
            lower = Bound((piece,), lambda known, piece=piece: known[piece])  # type: ignore[misc]

    def whole(self, known: Known) -> Array:
        return jnp.stack([known[piece] for piece in self.pieces])

    def split(self, value: Any) -> dict[str, Any]:
        return {piece: self._filled(value)[..., k] for k, piece in enumerate(self.pieces)}


class _Symmetric(Structure):
    """One piece holds the lower triangle, less the diagonal if that is fixed."""

    def __init__(self, name: str, order: Order, shape: tuple[int, ...]) -> None:
        super().__init__(name, order, shape)
        self._index = rows, _ = np.tril_indices(self.size, 0 if order.diagonal is None else -1)
        bounds = (self._part(bound, self._index) for bound in (order.lower, order.upper))
        self.pieces = {f"_{name}_triangle": Piece(rows.shape, *bounds)} if rows.size else {}

    def whole(self, known: Known) -> Array:
        return _from_triangle(self, self._index, [known[piece] for piece in self.pieces])

    def split(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.pieces, self._filled(value)[..., *self._index])


class _Semidefinite(Structure):
    """lower ≺ Q ≺ upper as matrices, where a number stands for that multiple of the identity.

    The pieces are the diagonal and then the columns below it. Let S be the Schur complement of
    Q − lower once the earlier columns are eliminated. Q − lower is positive exactly when each
    element of the next column has |Sᵢⱼ| < √(Sᵢᵢ Sⱼⱼ), which is an interval. An element's place in
    it is a partial correlation (Lewandowski, Kurowicka and Joe 2009). The upper bound is a
    condition.
    """

    def __init__(self, name: str, order: Order, shape: tuple[int, ...]) -> None:
        super().__init__(name, order, shape)
        self.pieces, size = {}, self.size
        if order.diagonal is None:
            lower, upper = 0.0 if order.lower is None else order.lower, order.upper
            bounds = self._diagonal_of(lower), None if upper is None else self._diagonal_of(upper)
            self.pieces[f"_{name}_diagonal"] = Piece((size,), *bounds)
        self._index = np.diag_indices(size if order.diagonal is None else 0)
        for j in range(size - 1):
            takes = (*arguments(order.lower), *self.pieces)
            ends = (Bound(takes, self._end(j, side)) for side in (-1, 1))
            self.pieces[f"_{name}_column_{j}"] = Piece((size - j - 1,), *ends)
        columns, rows = np.triu_indices(size, 1)
        self._index = np.append(self._index[0], rows), np.append(self._index[1], columns)

    def whole(self, known: Known) -> Array:
        """A piece that is not known yet counts as 0."""
        parts = [known.get(name, jnp.zeros(piece.shape)) for name, piece in self.pieces.items()]
        return _from_triangle(self, self._index, parts)

    def split(self, value: Any) -> dict[str, Any]:
        elements = _as_matrix(value, self.size)[..., *self._index]
        stops = np.cumsum([0, *(piece.shape[0] for piece in self.pieces.values())])
        return {x: elements[..., stops[k] : stops[k + 1]] for k, x in enumerate(self.pieces)}

    def condition(self) -> Bound | None:
        if (upper := self.order.upper) is None:
            return None

        def is_below(known: Known) -> Array:
            return ~jnp.isnan(logdet(self._matrix(upper, known) - self.whole(known)))

        return Bound((*arguments(upper), *self.pieces), is_below)

    def _matrix(self, bound: Any, known: Known) -> Array:
        value = jnp.asarray(0.0 if bound is None else evaluate(bound, known), float)
        if value.shape not in ((), self.shape):
            raise ValueError(f"a bound of {self.name} has shape {value.shape}, not {self.shape}")
        return _as_matrix(value, self.size)

    def _diagonal_of(self, bound: Any) -> Any:
        if callable(bound):
            return Bound((*arguments(bound),), lambda known: jnp.diag(self._matrix(bound, known)))
        return np.diag(_as_matrix(np.asarray(bound, float), self.size))

    def _end(self, column: int, side: int) -> Callable[[Known], Array]:
        """The lower or the upper end of the interval of each element of a column."""

        def end(known: Known) -> Array:
            # The column itself is still 0 here, so its part of S is minus the interval's centre.
            rest = self.whole(known) - self._matrix(self.order.lower, known)
            for _ in range(column):
                rest = schur_complement(rest)
            variances = jnp.maximum(jnp.diag(rest), 0)
            return side * jnp.sqrt(variances[0] * variances[1:]) - rest[1:, 0]

        return end


class _Factored(Structure):
    """Q = L Lᵀ with a free lower triangle L, for an extremum that may rest on a singular matrix.

    That is an ordinary stationary point in L, and it is stable exactly when the slope of the free
    energy pushes outwards in the whole null space (Burer and Monteiro 2003).
    """

    def __init__(self, name: str, order: Order, shape: tuple[int, ...]) -> None:
        super().__init__(name, order, shape)
        self._index, self._piece = np.tril_indices(self.size), f"_{name}_factor"
        self.pieces = {self._piece: Piece(self._index[0].shape)}

    def whole(self, known: Known) -> Array:
        factor = jnp.zeros(self.shape).at[self._index].set(known[self._piece])
        return factor @ factor.T

    def split(self, value: Any) -> dict[str, Any]:
        matrix = jnp.asarray(_as_matrix(value, self.size))
        lift = _LIFT * jnp.maximum(jnp.trace(matrix, axis1=-2, axis2=-1), _LIFT)[..., None, None]
        return {
            self._piece: jnp.linalg.cholesky(matrix + lift * np.eye(self.size))[..., *self._index]
        }


def _as_matrix(value: Any, size: int) -> Any:
    """A number stands for that multiple of the identity."""
    return value if value.shape[-2:] == (size, size) else value * np.eye(size)


def _from_triangle(structure: Structure, index: Any, parts: list[Array]) -> Array:
    """The symmetric matrix with these elements at `index`, and with its fixed diagonal if any."""
    size, diagonal = structure.size, structure.order.diagonal
    fixed = np.broadcast_to(np.asarray(0 if diagonal is None else diagonal, float), size)
    sources = np.diag(np.arange(size))
    sources[index] = sources[index[::-1]] = size + np.arange(len(index[0]))
    elements = jnp.concatenate([fixed, *parts])
    return once(elements[sources])


def check_structure(who: str, order: Order, values: np.ndarray, shape: tuple[int, ...]) -> None:
    """Raise if any of some starts, each of this shape, breaks the structure of its Order."""
    if not shape and order.structure == "semidefinite" and (values < 0).any():
        raise ValueError(f"{who} must be positive semi-definite, but is {values.min()}")
    if shape:
        given = values.reshape(-1, *shape)
        given = given[~np.isnan(given).reshape(len(given), -1).any(axis=1)]
        check_rules(who, given, _rules(order, given))


def _rules(order: Order, value: np.ndarray) -> dict[str, Any]:
    """What an Order's structure demands of starting values, in words, and which of them meet it."""
    if order.structure == "ordered":
        return {"rise from each element to the next": (np.diff(value) >= 0).all(axis=-1)}
    rules = structure_rules(Parameter(structure="semidefinite"), value)
    if order.structure == "symmetric":
        del rules["be positive semi-definite"]
    elif order.upper is not None and not callable(order.upper):
        upper = _as_matrix(np.asarray(order.upper, float), value.shape[-1])
        slack = _SLACK * np.abs(upper).max()
        rules["not exceed its upper bound"] = np.linalg.eigvalsh(upper - value)[..., 0] >= -slack
    if order.diagonal is not None:
        fixed = np.isclose(value.diagonal(0, -2, -1), order.diagonal, rtol=_SLACK, atol=0)
        rules[f"have the diagonal {order.diagonal}"] = fixed.all(axis=-1)
    return rules
