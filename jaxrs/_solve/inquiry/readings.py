"""Other readings of a model: the opposite sign, or another role for one variable.

Many papers print −βf, and few say which variables are maximised. The Hessian at any stationary
point tells which readings it could be stable under. Each such reading is then solved, to be sure.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrs._problem.declarations import Role
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import arguments, evaluate, formula_of
from jaxrs._problem.kept import Kept
from jaxrs._problem.landscape import Landscape, Values, shift
from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import REPEATED, Candidate
from jaxrs._solve.edges import nudge
from jaxrs._solve.inquiry.searches import Search, searched
from jaxrs._solve.pairing import Pairing
from jaxrs._solve.solver import solver_for

_MOST_SOLVED = 8  # Each is compiled.
_MOST_NAMED = 2
_MOST_ESCAPED = 0.3  # Of the starts. With more, a state is probably the wrong kind of extremum.
_MOST_ROOTS = 8
_FLAT = 1e-7  # An eigenvalue this small beside the diagonal may have either sign.
_ROLES: tuple[Role, ...] = ("min", "max", "conjugate")


class Reading(NamedTuple):
    """A change to the declarations: one variable's new role or, with no name, the opposite sign."""

    name: str | None = None
    role: Role = "min"

    @property
    def sign(self) -> int:
        """That which it gives to the free energy."""
        return -1 if self.name is None else 1

    def of(self, model: Definition) -> Definition:
        """The model with this change."""
        if self.name is not None:
            changed = dataclasses.replace(model.order[self.name], role=self.role)
            return model.changed(order={**model.order, self.name: changed}, kept=Kept())
        states = [
            dataclasses.replace(state, free_energy=_negated(state.free_energy))
            for state in model.boundary_states
        ]
        return model.changed(
            free_energy=_negated(model.free_energy),
            boundary_states=tuple(states),
            origins=(*model.formulas(), *model.origins),
            kept=Kept(),
        )


class Trial(NamedTuple):
    """How the search went under a reading, or under the declarations if that is None."""

    reading: Reading | None
    search: Search
    fits: bool  # There is an answer, and it has the curvatures of its roles.
    escaped: float  # The share of the starts that left the domain.


def tried(search: Search, reading: Reading | None = None) -> Trial:
    """Judge a search."""
    status, chosen = search.candidates.status, search.chosen
    fits = search.status == Status.OK and (chosen is None or _fits(search, chosen, _roles(search)))
    lost = (status == Status.NO_SOLUTION) & (not search.solver.landscape.declared.boundary_states)
    return Trial(reading, search, fits, lost.sum() / max((status != REPEATED).sum(), 1))


def working(declared: Trial) -> list[Trial]:
    """The readings that do better than the declarations, the best first."""
    search = declared.search
    model, pairs = search.solver.landscape.declared, _pairs(search)
    own = search.solver.chart.pairing.overlaps.size
    # A reading that parts an overlap from its conjugate is not what the paper meant, and nor is
    # a conjugate that determines nothing.
    left = [Reading(), *(x for x, count in pairs.items() if count >= own + (x.role == "conjugate"))]
    roots, found = _roots(search), list[Trial]()

    def promise(reading: Reading) -> tuple[bool, bool]:
        """Whether it pairs more variables, and whether a known root is stable under it."""
        roles = _roles(search, reading)
        fitting = any(_fits(where, root, roles, reading.sign * seen) for where, root, seen in roots)
        return pairs.get(reading, own) > own, fitting

    def is_worth_solving(reading: Reading) -> bool:
        if any(pairs.get(reading, own) < pairs.get(x.reading or reading, own) for x in found):
            return False  # One that pairs more variables works already.
        if any(promise(reading)):
            return True
        if declared.fits:  # Starts that escape may be heading for the wrong extremum.
            return declared.escaped > 0 and (reading.name is None or len(model.order) == 1)
        return all(trial.escaped > _MOST_ESCAPED for trial in found)

    for _ in range(_MOST_SOLVED):
        if (reading := max(filter(is_worth_solving, left), key=promise, default=None)) is None:
            break
        left.remove(reading)
        solver = solver_for(reading.of(model), _shapes(search), Options())
        trial = tried(searched(solver, search.params)[0], reading)
        roots += _roots(trial.search, reading.sign)
        is_better = not declared.fits or trial.escaped < declared.escaped or promise(reading)[0]
        found += [trial] * bool(trial.fits and is_better and _tells_the_role(trial))

    def rank(trial: Trial) -> tuple[int, bool]:
        return -trial.search.solver.chart.pairing.overlaps.size, trial.escaped > _MOST_ESCAPED

    return [trial for trial in found if rank(trial) == min(map(rank, found))][:_MOST_NAMED]


def _tells_the_role(trial: Trial) -> bool:
    """Where the free energy is flat in a variable, as in m at q₁ = q₀, any role would do for it."""
    search, chosen = trial.search, trial.search.chosen
    if chosen is None:
        return True
    chart, changed = search.solver.chart, trial.reading and trial.reading.name
    structure = chart.landscape.model.structures.get(changed or "")
    flat = chart.spread(chosen.root.flat)
    names = [x for x in (structure.pieces if structure else [changed]) if x in flat]
    return not (names and all(flat[x].all() for x in names))


def _negated(formula: Any) -> Any:
    if not callable(formula):
        return -formula
    taken = arguments(formula)
    defaults = {k: x.default for k, x in taken.items() if x.default is not x.empty}
    return formula_of(taken, lambda known: -evaluate(formula, known), defaults)


def _shapes(search: Search) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(value) for name, value in search.params.items()}


def _roles(search: Search, reading: Reading | None = None) -> np.ndarray:
    """That of each element of the order parameters."""
    chart = search.solver.chart
    roles, structures = dict(chart.roles), chart.landscape.model.structures
    if reading and (name := reading.name):
        roles |= dict.fromkeys(
            structures[name].pieces if name in structures else [name], reading.role
        )
    return chart.variables.each(roles.__getitem__)


def _pairs(search: Search) -> dict[Reading, int]:
    """Each change of one role that can be declared, and how many overlaps it leaves determined."""
    model, own = search.solver.landscape.declared, search.solver.chart.pairing.overlaps.size

    def readings() -> Iterator[Reading]:
        for name, order in model.order.items():
            others = [x.role for other, x in model.order.items() if other != name]
            may_be_conjugate = not (order.include or order.fixable) and {*others} - {"conjugate"}
            roles = _ROLES if may_be_conjugate else _ROLES[:2]
            yield from (Reading(name, role) for role in roles if role != order.role)

    def count(reading: Reading) -> int:
        if "conjugate" not in (reading.role, model.order[str(reading.name)].role):
            return own
        return Pairing(Landscape(reading.of(model), _shapes(search), ())).overlaps.size

    return {reading: count(reading) for reading in readings()}


def _roots(search: Search, sign: int = 1) -> list[tuple[Search, Candidate, int]]:
    """The stationary points of a search, each with the sign that its free energy was given."""
    found = search.ended_in(Status.OK, Status.UNSTABLE, Status.DEGENERATE)[:_MOST_ROOTS]
    return [(search, root, sign) for root in found]


def _fits(search: Search, one: Candidate, roles: np.ndarray, sign: int = 1) -> bool:
    """Whether a root is a maximum in the "max" variables and then a minimum in the "min" ones, once
    the conjugates are eliminated."""
    chart = search.solver.chart
    hessian = sign * _hessian(search, one)
    if not np.isfinite(hessian).all():
        return True
    pinned = np.asarray(chart.variables.pack(chart.spread(one.root.pinned | one.root.flat)))
    left = ~pinned
    for role, wanted in (("conjugate", 0), ("max", -1), ("min", 1)):
        own = left & (roles == role)
        left = left & ~own
        if not own.any():
            continue
        block = hessian[np.ix_(own, own)]
        size = np.sqrt(np.where(np.diag(block) != 0, abs(np.diag(block)), abs(block).max(axis=1)))
        size = np.where(size > 0, size, 1)
        values, vectors = np.linalg.eigh(block / size / size[:, None])
        if (wanted * values < -_FLAT).any() and not (
            role == "max" and _is_past_a_pole(search, one, roles)
        ):
            return False
        if role == "conjugate" and (abs(values) < 1e-12).any():
            return True  # A Lagrange multiplier leaves the verdict to the search.
        inverse = (vectors / np.where(abs(values) > 1e-12, values, np.inf)) @ vectors.T
        hessian = hessian - hessian[:, own] / size @ inverse @ (hessian[own] / size[:, None])
    return True


def _is_past_a_pole(search: Search, one: Candidate, roles: np.ndarray) -> bool:
    """An overlap that falls as its variance grows has a curvature of the other sign: see
    `stability.is_stable`. Its conjugate's own curvature has then changed sign too."""
    chart = search.solver.chart
    if one.status != Status.OK or (roles != _roles(search)).any() or chart.variances.sum() != 1:
        return False
    variance = chart.among_variables(chart.variances)
    return bool((roles == "max").sum() == 1 and _hessian(search, one)[variance, variance] < 0)


def _hessian(search: Search, one: Candidate) -> np.ndarray:
    """That of the free energy in all order parameters, just off the bounds."""
    chart = search.solver.chart

    def hessian(point: Array, inward: Array, params: Values, level: Array) -> Array:
        at = nudge(chart, chart.points.unpack(point), params)

        def free_energy(amount: Array) -> Array:
            moved = shift(at, chart.variables.unpack(amount))
            return chart.landscape.free_energy(moved, params, level)

        result: Array = jax.jacfwd(jax.grad(free_energy))(inward)
        return result

    kernel = chart.landscape.kernels.get("hessian", hessian)
    arguments = one.root.point, one.root.inward, search.params, np.asarray(one.level)
    return np.asarray(kernel(*arguments))
