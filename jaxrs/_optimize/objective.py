"""The objective and its gradient in the coordinates, by the implicit function theorem."""

import dataclasses
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._compile.kernel import Kernel
from jaxrs._numerics.derivatives import with_jacobian
from jaxrs._optimize.coordinates import Coordinates
from jaxrs._optimize.iterates import Sample
from jaxrs._problem.expansion import split
from jaxrs._problem.formulas import evaluate, required, title
from jaxrs._problem.landscape import Values
from jaxrs._problem.state import State
from jaxrs._problem.status import Status
from jaxrs._solve import implicit
from jaxrs._solve.ranking import Choice
from jaxrs._solve.solver import Solver
from jaxrs._sweep.grid import Axes

Goal = str | Callable[..., Any]
Inputs = tuple[Mapping[str, Any], Any]
"""The fixed parameters, and the packed starting values of the order parameters or None."""


@dataclasses.dataclass(frozen=True)
class Objective:
    """The objective as a function of a position. Its fields are all that its kernels depend on.

    With a `batch` of 1 it uses the kernels of `solve` and of its derivatives. A larger one is
    faster for many points, but is compiled whole.
    """

    solver: Solver
    place: int  # Which state is taken: 0 is the equilibrium.
    goal: Goal
    version: Hashable  # Of what the goal reads.
    coordinates: Coordinates
    axes: Axes  # Of the fixed parameters.
    batch: int

    def __call__(self, position: Array, inputs: Inputs) -> tuple[Array, State]:
        params = {**inputs[0], **self.coordinates.values(position)}
        state, _ = self.solver.traced_state(params, inputs[1], self.place)
        return self._value(state, params), state

    @property
    def in_axes(self) -> Any:
        """The axes along which `Inputs` run over a batch, for `vmap`."""
        return dict(self.axes), 0

    def kernel(self, title: Hashable, function: Callable[..., Any], **how: Any) -> Kernel:
        """That of a function which the title and this objective determine."""
        kept = self.solver.landscape.model.kept
        return kept.get((self, title), lambda: Kernel(function, **how))

    def sample(self, positions: np.ndarray, inputs: Callable[[np.ndarray], Inputs]) -> Sample:
        """Evaluate some positions. `inputs` gives those of some of them, by their indices."""
        if self.batch == 1:
            return Sample(
                positions, *map(np.array, zip(*self._each(positions, inputs), strict=True))
            )
        whole = jax.vmap(lambda *given: self._report(self, *given), (0, self.in_axes))
        kernel, parts = self.kernel("batch", whole, job="batch"), []
        for start in range(0, len(positions), self.batch):
            indices = np.arange(start, min(start + self.batch, len(positions)))
            padded = np.resize(indices, self.batch)
            results = kernel(positions[padded], inputs(padded))
            parts.append([np.asarray(result)[: len(indices)] for result in results])
        return Sample(positions, *map(np.concatenate, zip(*parts, strict=True)))

    def _each(self, positions: np.ndarray, inputs: Callable[[np.ndarray], Inputs]) -> Iterator[Any]:
        """The report of each position, from a search on the host."""
        solver, points = self.solver, np.arange(len(positions))
        tuned, (fixed, init) = self.coordinates.table(positions), inputs(points)
        varying = {*tuned, *(name for name, axis in self.axes if axis == 0)}

        def parameters(chosen: Any) -> Values:
            return {k: x[chosen] if k in varying else x for k, x in {**fixed, **tuned}.items()}

        machine = solver.machine(parameters, init is not None)
        choices, candidates = solver.ranked(machine, points, init, self.place + 1)
        declared = len(solver.landscape.model.boundary_states)
        kernel = self.kernel("linear", self._linear_report, packed=True)
        for point in points:
            params, choice = parameters(point), Choice(*(x[-1, point] for x in choices))
            kind = min(int(choice.source), declared)
            own = jax.tree.map(operator.itemgetter(point), candidates)
            found = implicit.found_for(kind, declared, choice, own, params)
            slopes = implicit.slopes_of(solver.system, kind)(sorted(tuned), params, found)
            yield kernel(positions[point], params, choice.outputs, choice.status, slopes)

    def _linear_report(
        self, position: Array, params: Values, outputs: Array, status: Array, slopes: Values
    ) -> tuple[Array, ...]:
        """The report of a state whose outputs and their Jacobians are known."""
        moving = with_jacobian(lambda _, known: known[0], lambda _, __, known: known[1])

        def objective(position: Array, _: None) -> tuple[Array, State]:
            tuned = self.coordinates.values(position)
            state = self.solver.named(moving(tuned, (outputs, slopes)), status)
            return self._value(state, params | tuned), state

        return self._report(objective, position, None)

    def _report(self, objective: Any, position: Array, inputs: Any) -> tuple[Array, ...]:
        """The fields of a `Sample` that follow its position."""
        solver = self.solver
        (value, state), gradient = jax.value_and_grad(objective, has_aux=True)(position, inputs)
        status = jnp.where(state.ok & jnp.isnan(value), int(Status.NOT_FINITE), state.status)
        status = jnp.where(self.coordinates.allows(position), status, int(Status.OUT_OF_DOMAIN))
        model = solver.landscape.model
        hidden = {model.inner.name: 0.0} if model.inner else {}
        order = solver.chart.direct.pack({**split(model.structures, state), **hidden})
        return value, gradient, status, order, solver.landscape.layout(solver.outputs).pack(state)

    def _value(self, state: State, params: Mapping[str, Any]) -> Array:
        value = state[self.goal] if isinstance(self.goal, str) else _apply(self.goal, state, params)
        if not isinstance(value, Array | np.ndarray | float | int) or jnp.iscomplexobj(value):
            raise TypeError(f"the objective must return one real number, not {value!r:.60}")
        if jnp.ndim(value):
            raise ValueError(f"the objective must be a scalar, but has shape {jnp.shape(value)}")
        return jnp.asarray(value, float)


def _apply(goal: Callable[..., Any], state: State, params: Mapping[str, Any]) -> Any:
    whole = dict.fromkeys(required(goal)[:1], state)
    try:
        return evaluate(goal, {**whole, **params, **state})
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"the objective {title(goal)} cannot be traced by JAX: write it with jax.numpy in "
            "place of numpy and math, and jnp.where in place of if"
        ) from error
