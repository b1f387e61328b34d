"""The objective and its implicit gradient, compiled for a batch of points."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics import compiler
from jaxrs._optimize.coordinates import Coordinates
from jaxrs._optimize.walk import Sample
from jaxrs._problem.formulas import evaluate, required, title
from jaxrs._problem.state import State
from jaxrs._problem.status import Status
from jaxrs._solve.solver import Solver
from jaxrs._sweep.grid import Axes

Goal = str | Callable[..., Any]
Inputs = tuple[Mapping[str, Any], Mapping[str, Any] | None]
"""The fixed parameters, and the starting values of the order parameters."""


@dataclasses.dataclass(frozen=True)
class Objective:
    """Everything that the compiled code depends on."""

    solver: Solver
    place: int
    goal: Goal
    version: Hashable  # Of what the goal reads.
    coordinates: Coordinates
    axes: tuple[Axes, Axes | None]  # Of the `Inputs`.
    batch: int

    def __call__(self, position: Array, inputs: Inputs) -> tuple[Array, State]:
        params = {**inputs[0], **self.coordinates.values(position)}
        state, _ = self.solver.state(params, inputs[1], self.place)
        value = state[self.goal] if isinstance(self.goal, str) else _apply(self.goal, state, params)
        if not isinstance(value, Array | np.ndarray | float | int) or jnp.iscomplexobj(value):
            raise TypeError(f"the objective must return one real number, not {value!r:.60}")
        if jnp.ndim(value):
            raise ValueError(f"the objective must be a scalar, but has shape {jnp.shape(value)}")
        return jnp.asarray(value, float), state

    @property
    def in_axes(self) -> Any:
        return tuple(None if axes is None else dict(axes) for axes in self.axes)

    def sample(self, positions: np.ndarray, inputs: Callable[[np.ndarray], Inputs]) -> Sample:
        """Evaluate some positions. `inputs` gives those of some of them, by their indices."""
        parts = []
        for start in range(0, len(positions), self.batch):
            indices = np.arange(start, min(start + self.batch, len(positions)))
            padded = np.resize(indices, self.batch)
            results = _kernel(self)(positions[padded], inputs(padded))
            parts.append([np.asarray(result)[: len(indices)] for result in results])
        return Sample(positions, *map(np.concatenate, zip(*parts, strict=True)))


def _apply(goal: Callable[..., Any], state: State, params: Mapping[str, Any]) -> Any:
    whole = dict.fromkeys(required(goal)[:1], state)
    try:
        return evaluate(goal, {**whole, **params, **state})
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise TypeError(
            f"the objective {title(goal)} cannot be traced by JAX: write it with jax.numpy in "
            "place of numpy and math, and jnp.where in place of if"
        ) from error


@functools.lru_cache(maxsize=64)
def _kernel(objective: Objective) -> Callable[..., Any]:
    solver = objective.solver

    def one(position: Array, inputs: Inputs) -> tuple[Array, ...]:
        (value, state), gradient = jax.value_and_grad(objective, has_aux=True)(position, inputs)
        status = jnp.where(state.ok & jnp.isnan(value), int(Status.NOT_FINITE), state.status)
        status = jnp.where(
            objective.coordinates.allows(position), status, int(Status.OUT_OF_DOMAIN)
        )
        order = solver.system.chart.direct.pack(state)
        return value, gradient, status, order, solver.landscape.layout(solver.outputs).pack(state)

    if objective.batch > 1:
        batch = jax.vmap(one, in_axes=(0, objective.in_axes))
        return jax.jit(batch, compiler_options=compiler.settings("batch"))

    def alone(positions: Array, inputs: Inputs) -> tuple[Array, ...]:
        first: Any = tuple(
            given and {name: x if axes[name] is None else x[0] for name, x in given.items()}
            for given, axes in zip(inputs, objective.in_axes, strict=True)
        )
        return tuple(result[None] for result in one(positions[0], first))

    return jax.jit(alone, compiler_options=compiler.settings("point"))
