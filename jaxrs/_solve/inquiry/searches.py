"""A search at one point, kept with all that it found."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrs._compile import blas
from jaxrs._problem.landscape import Values
from jaxrs._problem.status import Status
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.ranking import Choice
from jaxrs._solve.solver import Solver


class Search(NamedTuple):
    """The candidates of one point, and the choice that was made among them."""

    solver: Solver
    params: Values
    candidates: Candidate
    choice: Choice

    @property
    def status(self) -> Status:
        return Status(int(self.choice.status))

    @property
    def chosen(self) -> Candidate | None:
        """The candidate that gave the answer, unless that is flagged or a boundary state."""
        index = int(self.choice.source) - len(self.solver.landscape.model.boundary_states)
        return self.candidate(index) if self.status == Status.OK and index >= 0 else None

    def candidate(self, index: Any) -> Candidate:
        """One of them."""
        return jax.tree.map(lambda leaf: leaf[index], self.candidates)

    def ended_in(self, *statuses: Status) -> list[Candidate]:
        """The candidates with any of these fates."""
        return [*map(self.candidate, np.flatnonzero(np.isin(self.candidates.status, statuses)))]

    def place(self, point: np.ndarray) -> str:
        """The order parameters at a point, for messages."""
        values, landscape = self.solver.chart.points.unpack(point), self.solver.landscape
        values |= {name: x.whole(values) for name, x in landscape.model.structures.items()}
        return listed({name: values[name] for name in landscape.declared.order})


def searched(
    solver: Solver, params: Values, init: np.ndarray | None = None, count: int | None = 1
) -> list[Search]:
    """One for each of so many of the best states of a point, or for all of them."""
    machine = solver.machine(lambda _: params, init is not None)
    with blas.suited_to(solver.chart.unknowns.size):
        choices, candidates = solver.ranked(machine, np.zeros(1, int), init, count)
    candidates = jax.tree.map(lambda leaf: leaf[0], candidates)
    each = (Choice(*fields) for fields in zip(*(x[:, 0] for x in choices), strict=True))
    return [Search(solver, params, candidates, choice) for choice in each]


def listed(values: Values) -> str:
    """name = value, for each."""

    def shown(value: Any) -> str:
        if np.size(value) > 4:
            return f"[{np.min(value):.6g} … {np.max(value):.6g}]"
        text = np.array2string(np.asarray(value), formatter={"float": "{:.6g}".format})
        return " ".join(text.split())

    return ", ".join(f"{name} = {shown(value)}" for name, value in values.items())
