"""The optax optimiser's part: from the start to the neighbourhood of the optimum."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxrs._optimize.iterates import LONGEST_STEP, TINY, Iterates, Problem, Sample
from jaxrs._optimize.objective import Inputs, Objective
from jaxrs._problem.options import Options

_DEFAULT = optax.chain(optax.scale_by_lbfgs(memory_size=20), optax.scale(-1))
_MOST_STEPS = 2000

_STALLED = 1e-4  # The share of all progress that the last steps made, when a descent has stalled.
_WINDOW, _DEFAULT_WINDOW = 50, 10  # The number of those steps.
_FIRST_STEP = 0.1  # Of the default, which then doubles, so as not to leap out of a near basin.
_ARRIVED = 1e-5  # The length of the default's step at which it hands over to Newton's method.
_BACKTRACK = 3  # A step that is refused is divided by this.
_MOST_REFUSED = 12  # In excess of the steps that were taken.


class Optimiser:
    """An optax optimiser with its memory, for a batch of `size` rows that have these `inputs`.

    Attributes:
        is_default: Whether it is L-BFGS. A user's own is left to take the steps that it means.
        most_steps: The number that it may take.
    """

    def __init__(self, options: Options, objective: Objective, inputs: Inputs, size: int) -> None:
        self.is_default, self.most_steps = options.optimizer is None, options.steps or _MOST_STEPS
        self._inputs, self._size, self._memory = inputs, size, None
        chosen = _DEFAULT if self.is_default else options.optimizer
        extended = optax.with_extra_args_support(chosen)
        if not self.is_default:
            _check_usable(extended)

        def begin(position: Array) -> Any:
            # A weak type here would make the second update compile again.
            memory = extended.init(position)
            return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), memory)

        def update(
            memory: Any, position: Array, value: Array, gradient: Array, due: Array, inputs: Inputs
        ) -> tuple[Any, Array]:
            def value_fn(position: Array) -> Array:
                return jnp.nan_to_num(objective(position, inputs)[0], nan=jnp.inf, posinf=jnp.inf)

            extras = {"value": value, "grad": gradient, "value_fn": value_fn}
            step, new = extended.update(gradient, memory, position, **extras)
            return jax.tree.map(lambda a, b: jnp.where(due, a, b), new, memory), step

        updates = jax.vmap(update, (0, 0, 0, 0, 0, objective.in_axes))
        self._begin = objective.kernel((chosen, "begin"), jax.vmap(begin))
        self._update = objective.kernel((chosen, "update"), updates)

    def steps(self, here: Sample, unit: np.ndarray, due: np.ndarray) -> np.ndarray:
        """The next steps, with the objective in a `unit`. Only the `due` rows remember them."""
        columns = here.position, here.value / unit, here.gradient / unit[:, None], due
        padded = [np.resize(column, (self._size, *column.shape[1:])) for column in columns]
        memory = self._begin(padded[0]) if self._memory is None else self._memory
        self._memory, result = self._update(memory, *padded, self._inputs)
        steps = np.asarray(result)[: len(due)]
        # On a concave stretch the model of L-BFGS points uphill.
        return steps * -np.sign(here.slope(steps))[:, None] if self.is_default else steps


def _check_usable(optimiser: Any) -> None:
    """Raise unless it can take a step on a parabola with what `Optimiser` gives it."""

    def step(x: Array) -> Any:
        extras = {"value": x @ x, "grad": 2 * x, "value_fn": lambda y: y @ y}
        return optimiser.update(2 * x, optimiser.init(x), x, **extras)

    try:
        jax.eval_shape(step, jnp.ones(2))
    except (TypeError, ValueError, AttributeError, AssertionError) as error:
        raise TypeError(
            "this optimiser needs more than an array of parameters and its `value`, `grad` and "
            f"`value_fn`, as optax's lookahead, sophia and opaque sam do: take another ({error})"
        ) from error


def descend(problem: Problem, iterates: Iterates, optimiser: Optimiser) -> np.ndarray:
    """Step until progress stalls, and return which rows ran out of steps instead.

    A step onto a failed point is shortened. So is one of the default's that goes uphill.
    """
    here, default = iterates.best.take(iterates.rows), optimiser.is_default
    going, due, first = here.usable, here.usable, here.value.copy()
    recent = np.full((len(going), _DEFAULT_WINDOW if default else _WINDOW), np.inf)
    unit = np.abs(here.gradient).max(axis=1) + TINY if default else np.ones(len(going))
    step, (count, refused) = np.zeros_like(here.position), np.zeros((2, len(going)), int)
    while going.any():
        if due.any():
            step[due] = optimiser.steps(here, unit, due)[due]
            length = np.abs(step).max(axis=1)
            longest = np.minimum(_FIRST_STEP * 2.0**count if default else np.inf, LONGEST_STEP)
            step /= np.maximum(length / longest, 1)[:, None]
            going &= np.isfinite(length) & ((length > _ARRIVED) | (not default))
        if not len(rows := np.flatnonzero(going)):
            break
        trial = problem.at(rows, here.position[rows] + step[rows])
        taken = trial.is_no_worse(here.take(rows)) if default else trial.usable
        step[rows[~taken]] /= _BACKTRACK
        refused[rows] = np.maximum(refused[rows] + np.where(taken, -1, 1), 0)

        rows, trial = rows[taken], trial.take(taken)
        here.put(rows, trial)
        iterates.record(rows, trial)
        better = trial.is_no_worse(iterates.best.take(rows))
        iterates.best.put(rows[better], trial.take(better))

        best, oldest = iterates.best.value[rows], count[rows] % recent.shape[1]
        going[rows] = recent[rows, oldest] - best > _STALLED * (first[rows] - best)
        recent[rows, oldest] = best
        count[rows] += 1
        going &= (count < optimiser.most_steps) & (refused < _MOST_REFUSED)
        due = going & np.isin(iterates.rows, rows)
    return count >= optimiser.most_steps
