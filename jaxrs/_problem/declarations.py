"""What a model declares about its order parameters, its parameters and its boundary states."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from jax.typing import ArrayLike

Formula = Callable[..., Any]
"""A function whose arguments are filled in by name."""

Role = Literal["min", "max", "conjugate"]
Ends = Literal["lower", "upper", "both"]
Structure = Literal["simplex", "semidefinite"]

_STRUCTURE_RANKS = {"simplex": 1, "semidefinite": 2}
_WIDE = 1e3  # A bound farther from 0 than this may stand for "no bound".
_ABSENT = 1e100  # One as far as this does: its square is not far from overflowing.
_SLACK = 1e-10  # What rounding may do to a structure, relative to the size of the value.


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """An order parameter: its bounds, and how the free energy is extremised over it.

    Args:
        lower: A number, None or -inf for no bound, or a function of parameters and of order
            parameters declared earlier, such as `lambda R: R**2`.
        upper: The same.
        role: "min" or "max" if a physical state is a minimum or a maximum in it once the conjugates
            are eliminated; "conjugate" if it only enforces a constraint.
        shape: For a vector or a matrix. It may be a function of the parameters, such as
            `lambda spectrum: spectrum.shape`.
        include: The bounds on which the extremum may rest with a slope that is not zero, as m = 1
            does above a glass transition. They may not depend on order parameters.
        fixable: A call may give it a value, which makes it a parameter of that call. It must be a
            scalar whose bounds are numbers.
        structure: "symmetric" for such a matrix, whose bounds hold for each element. "ordered" for
            a vector whose elements rise from `lower` to `upper`. "semidefinite" for a symmetric
            matrix with lower ⪯ Q ⪯ upper as matrices, as in `lower=lambda R: R @ R.T`. There a
            number stands for that multiple of the identity, and `lower` is 0 by default.
        diagonal: A number or a vector that fixes the diagonal of a matrix with a structure.
    """

    lower: ArrayLike | Formula | None
    upper: ArrayLike | Formula | None
    role: Role
    shape: int | tuple[int, ...] | Formula = dataclasses.field(default=(), kw_only=True)
    include: Ends | None = dataclasses.field(default=None, kw_only=True)
    fixable: bool = dataclasses.field(default=False, kw_only=True)
    structure: Literal["symmetric", "semidefinite", "ordered"] | None = dataclasses.field(
        default=None, kw_only=True
    )
    diagonal: ArrayLike | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.role not in ("min", "max", "conjugate"):
            raise ValueError(f"an Order's role is 'min', 'max' or 'conjugate', not {self.role!r}")
        for side, absent in (("lower", -math.inf), ("upper", math.inf)):
            bound = getattr(self, side)
            if bound is None or callable(bound):
                continue
            numbers = np.asarray(bound, dtype=float)
            if np.all(numbers == absent):
                object.__setattr__(self, side, None)
            elif not np.isfinite(numbers).all():
                raise ValueError(f"an Order's {side} bound must be all finite or {absent}: {bound}")
        fixed = [np.asarray(b) for b in (self.lower, self.upper) if not (b is None or callable(b))]
        self._check_structure()
        if self.structure == "semidefinite":  # Its bounds are compared as matrices.
            return
        if len(fixed) == 2 and not np.all(fixed[0] < fixed[1]):
            raise ValueError(f"an Order needs lower < upper, not {self.lower} and {self.upper}")
        plain = not any(callable(x) or np.ndim(x) for x in (self.lower, self.upper))  # type: ignore[arg-type]
        if self.fixable and not (plain and self.shape == () and self.role != "conjugate"):
            raise ValueError("a fixable Order is a 'min' or 'max' scalar whose bounds are numbers")
        if self.include not in (None, "lower", "upper", "both"):
            raise ValueError(f"include is 'lower', 'upper', 'both' or None, not {self.include!r}")
        for side in ("lower", "upper"):
            if includes(self, side) and (getattr(self, side) is None or self.role == "conjugate"):
                raise ValueError(f"include needs a {side} bound, and the role 'min' or 'max'")

    def _check_structure(self) -> None:
        kind, diagonal = self.structure, self.diagonal
        if kind not in (None, "symmetric", "semidefinite", "ordered"):
            raise ValueError(
                f"an Order's structure is 'symmetric', 'semidefinite' or 'ordered', not {kind!r}"
            )
        if diagonal is not None and kind not in ("symmetric", "semidefinite"):
            raise ValueError("a fixed diagonal needs structure='symmetric' or 'semidefinite'")
        if diagonal is not None and (callable(diagonal) or not np.isfinite(diagonal).all()):
            raise ValueError(f"a fixed diagonal is a finite number or vector, not {diagonal!r}")
        if kind and (self.fixable or (self.include and kind != "semidefinite")):
            raise ValueError(f"an Order with structure={kind!r} takes neither include nor fixable")
        if kind == "semidefinite":
            _check_semidefinite(self)


def _check_semidefinite(order: Order) -> None:
    lower: Any = 0.0 if order.lower is None else order.lower
    upper: Any = order.upper
    if not callable(lower) and _least_eigenvalue(lower) < -_SLACK:
        raise ValueError(
            f"the bounds of a semidefinite Order are matrices, so the lower cannot be {lower}: "
            "bounds on each element need structure='symmetric'"
        )
    if is_number(lower) and is_number(upper):
        size = max(np.shape(lower) + np.shape(upper), default=1)
        low, high = (x if np.ndim(x) else x * np.eye(size) for x in (lower, upper))
        if not _least_eigenvalue(np.subtract(high, low)) > 0:
            raise ValueError(f"an Order needs lower < upper, not {lower} and {order.upper}")
    if order.diagonal is not None and not (np.asarray(order.diagonal) > 0).all():
        raise ValueError(f"a semidefinite Order needs a positive diagonal, not {order.diagonal}")
    is_cone = is_number(lower) and not np.any(lower) and order.upper is order.diagonal is None
    if order.include and not (order.include == "lower" and is_cone and order.role != "conjugate"):
        raise ValueError(
            "a semidefinite Order can include only its lower bound 0, with the role 'min' or 'max' "
            "and with no upper bound or fixed diagonal"
        )


def _least_eigenvalue(bound: Any) -> float:
    matrix = np.atleast_2d(np.asarray(bound, float))
    if matrix.shape != (len(matrix),) * 2 or not np.allclose(matrix, matrix.T):
        raise ValueError(f"a semidefinite Order's bound is a number or a symmetric matrix: {bound}")
    return float(np.linalg.eigvalsh(matrix)[0])


def includes(order: Order, side: str) -> bool:
    """Whether the extremum may rest on the "lower" or the "upper" bound."""
    return order.include in (side, "both")


def bounds(order: Order) -> tuple[Any, Any]:
    """The lower and the upper bound, with None for one that cannot matter.

    A conjugate is only ever stationary, so a wide bound says nothing about it.
    """
    far = _WIDE if order.role == "conjugate" else _ABSENT

    def kept(bound: Any, sign: int) -> Any:
        return None if is_number(bound) and np.all(sign * np.asarray(bound) >= far) else bound

    if order.include:
        return order.lower, order.upper
    return kept(order.lower, -1), kept(order.upper, 1)


def is_wide(order: Order) -> bool:
    """Whether a bound is so far away that the variable's own scale may be far smaller."""
    return any(is_number(bound) and np.abs(bound).max() >= _WIDE for bound in bounds(order))


def is_centred(order: Order) -> bool:
    """Whether 0 is the middle of the interval, or lies within a wide one."""
    lower, upper = bounds(order)
    if callable(lower) or callable(upper) or (lower is None and upper is None):
        return False
    low, high = (
        np.asarray(x, float)
        for x in (-np.inf if lower is None else lower, np.inf if upper is None else upper)
    )
    return bool(np.all((low < 0) & (high > 0)) and (is_wide(order) or np.all(low == -high)))


def is_number(bound: object) -> bool:
    """Whether a bound is given, and is no function."""
    return bound is not None and not callable(bound)


@dataclasses.dataclass(frozen=True)
class Parameter:
    """The domain and the rank of a parameter.

    Args:
        lower: The smallest value.
        upper: The largest value.
        exclude: Which of the two ends is not itself allowed.
        rank: 0 for a scalar, 1 for a vector, 2 for a matrix. The domain holds for each element.
        structure: "simplex" for a vector of fractions that sum to 1, or "semidefinite" for a
            symmetric matrix with no negative eigenvalue. It sets the rank, and takes no bounds.
        finite: False lets an infinite end be a value too.
    """

    lower: float = -math.inf
    upper: float = math.inf
    _: dataclasses.KW_ONLY
    exclude: Ends | None = None
    rank: int = 0
    structure: Structure | None = None
    finite: bool = True

    def __post_init__(self) -> None:
        for side, absent in (("lower", -math.inf), ("upper", math.inf)):
            bound = getattr(self, side)
            object.__setattr__(self, side, absent if bound is None else float(bound))
        if not self.lower <= self.upper:
            raise ValueError(f"a Parameter needs lower <= upper, not {self.lower} and {self.upper}")
        if self.exclude not in (None, "lower", "upper", "both"):
            raise ValueError(f"exclude is 'lower', 'upper', 'both' or None, not {self.exclude!r}")
        if not isinstance(self.rank, int) or self.rank < 0:
            raise ValueError(f"a Parameter's rank is 0, 1, 2, ..., not {self.rank!r}")
        if self.structure is not None:
            if self.structure not in _STRUCTURE_RANKS:
                raise ValueError(
                    f"structure is 'simplex' or 'semidefinite', not {self.structure!r}"
                )
            rank = _STRUCTURE_RANKS[self.structure]
            if self.rank not in (0, rank) or np.isfinite([self.lower, self.upper]).any():
                raise ValueError(f"a {self.structure} Parameter has rank {rank} and no bounds")
            object.__setattr__(self, "rank", rank)

    def __str__(self) -> str:
        if self.structure:
            return "the simplex" if self.structure == "simplex" else "the semidefinite matrices"
        open_below, open_above = _open_ends(self)
        return f"{'[('[open_below]}{self.lower:g}, {self.upper:g}{'])'[open_above]}"


def _open_ends(parameter: Parameter) -> tuple[bool, bool]:
    return (
        parameter.exclude in ("lower", "both")
        or (parameter.finite and math.isinf(parameter.lower)),
        parameter.exclude in ("upper", "both")
        or (parameter.finite and math.isinf(parameter.upper)),
    )


def in_domain(parameter: Parameter, value: Any) -> Any:
    """Which elements of a NumPy or JAX array are allowed. NaN never is."""
    open_below, open_above = _open_ends(parameter)
    above = value > parameter.lower if open_below else value >= parameter.lower
    return above & (value < parameter.upper if open_above else value <= parameter.upper)


def structure_rules(parameter: Parameter, value: Any) -> dict[str, Any]:
    """What the structure demands, in words, and which values meet it. The last axes hold one."""
    xp = value.__array_namespace__()
    if parameter.structure == "simplex":
        return {
            "have no negative element": (value >= 0).all(axis=-1),
            "sum to 1": abs(value.sum(axis=-1) - 1) <= _SLACK,
        }
    if parameter.structure is None:
        return {}
    if value.shape[-1] != value.shape[-2]:
        return {"be square": xp.zeros(value.shape[:-2], bool)}
    slack = _SLACK * abs(value).max(axis=(-2, -1))
    return {
        "be symmetric": abs(value - value.mT).max(axis=(-2, -1)) <= slack,
        "be positive semi-definite": xp.linalg.eigvalsh(value)[..., 0] >= -slack,
    }


def check_rules(who: str, value: np.ndarray, rules: Mapping[str, Any]) -> None:
    """Raise unless all values meet such rules, and show the first that does not."""
    for rule, met in rules.items():
        if not np.all(met):
            shown = np.array2string(value[~met][0], threshold=9, edgeitems=2)
            raise ValueError(f"{who} must {rule}, but is {' '.join(shown.split())}")


@dataclasses.dataclass(frozen=True, eq=False)
class BoundaryState:
    """A state on the edge of the order parameters' domain, which no stationary point gives.

    Args:
        free_energy: Its βf (f in a ground-state model), as a number or a function of parameters.
        values: A number or a function of parameters for every order parameter, and for each
            observable whose formula fails there.
        exists: A function of parameters, true where the state is locally stable. The default is
            everywhere.
    """

    free_energy: float | Formula
    values: Mapping[str, ArrayLike | Formula]
    exists: Formula | None = dataclasses.field(default=None, kw_only=True)


@dataclasses.dataclass(frozen=True)
class Breaking:
    """One step of replica symmetry breaking, which collapses where q₁ = q₀.

    A collapsed step is solved without its size m, which then has no effect and is NaN.

    Args:
        overlap: The name of q₁, whose lower bound is q₀. If only its conjugate has such a bound,
            name that.
        size: The name of m.
        replicon: An output that is positive while the collapsed state is stable. `trace` and
            `phase_diagram` then place the onset of breaking at its zero, with all its digits.
    """

    overlap: str
    size: str
    replicon: str | None = dataclasses.field(default=None, kw_only=True)
