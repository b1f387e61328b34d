"""The optax optimiser's part: from the start to the neighbourhood of the optimum."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxrs._optimize.objective import Inputs, Objective
from jaxrs._optimize.walk import LONGEST_STEP, Terrain, Walk, no_worse

_DEFAULT = optax.chain(optax.scale_by_lbfgs(memory_size=20), optax.scale(-1))

_SETTLED = 1e-4  # The share of all progress that the last steps made, when it has stalled.
_WINDOW, _DEFAULT_WINDOW = 50, 10  # Those steps.
_FIRST_STEP = 0.1  # Of the default, which then doubles, so as not to leap out of a near basin.
_ARRIVED = 1e-5  # The length of a quasi-Newton step.
_MOST_SETBACKS = 12  # In excess of the steps taken.

Rule = Callable[[Any, np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[Any, np.ndarray]]
"""Takes its memory (None at first), positions, values, gradients, and which rows are due to step.
Returns its memory and the steps."""


def rule_for(optimizer: Any, objective: Objective, inputs: Inputs, size: int) -> Rule:
    """An optimiser's update for `size` rows, which is what `inputs` are given for."""
    begin, update = _compiled(_DEFAULT if optimizer is None else optimizer, objective)

    def rule(memory: Any, *columns: np.ndarray) -> tuple[Any, np.ndarray]:
        padded = [np.resize(column, (size, *column.shape[1:])) for column in columns]
        memory, steps = update(begin(padded[0]) if memory is None else memory, *padded, inputs)
        return memory, np.asarray(steps)[: len(columns[0])]

    return rule


def descend(terrain: Terrain, walk: Walk, rule: Rule, own: bool, limit: int) -> np.ndarray:
    """Step until progress stalls, and return which rows were stopped by the limit instead.

    A step onto a failed point is shortened. So is one uphill, unless the optimiser is the user's
    `own`, which may mean it.
    """
    here = walk.now.take(np.arange(len(walk.size)))
    going, due = here.usable, here.usable
    window = _WINDOW if own else _DEFAULT_WINDOW
    first, recent = here.value.copy(), np.full((len(going), window), np.inf)
    unit = np.ones(len(going)) if own else np.abs(here.gradient).max(axis=1) + 1e-300
    memory, step = None, np.zeros_like(here.position)
    count, setbacks = np.zeros(len(going), int), np.zeros(len(going), int)
    while going.any():
        if due.any():
            slopes = here.gradient / unit[:, None]
            memory, proposed = rule(memory, here.position, here.value / unit, slopes, due)
            if not own:  # Its model of a concave stretch points the wrong way.
                proposed = proposed * -np.sign((proposed * slopes).sum(axis=1, keepdims=True))
            step[due] = proposed[due]
            length = np.abs(step).max(axis=1)
            reach = np.minimum(_FIRST_STEP * 2.0 ** np.minimum(count, 10), LONGEST_STEP)
            step /= np.maximum(length / (LONGEST_STEP if own else reach), 1)[:, None]
            going &= np.isfinite(length) & (own | (length > _ARRIVED))
        if not going.any():
            break
        rows = np.flatnonzero(going)
        trial = terrain.at(rows, here.position[rows] + step[rows])
        taken = trial.usable if own else no_worse(trial, here.take(rows))
        step[rows[~taken]] /= 3
        setbacks[rows] = np.maximum(setbacks[rows] + np.where(taken, -1, 1), 0)

        rows, trial = rows[taken], trial.take(taken)
        here.put(rows, trial)
        walk.note(rows, trial)
        better = no_worse(trial, walk.now.take(rows))
        walk.now.put(rows[better], trial.take(better))
        best, slot = walk.now.value[rows], count[rows] % window
        going[rows] = recent[rows, slot] - best > _SETTLED * (first[rows] - best)
        recent[rows, slot] = best
        count[rows] += 1
        going &= (count < limit) & (setbacks < _MOST_SETBACKS)
        due = going & np.isin(np.arange(len(going)), rows)
    return count >= limit


def _compiled(optimizer: Any, objective: Objective) -> tuple[Callable[..., Any], ...]:
    extended = optax.with_extra_args_support(optimizer)

    def update(
        memory: Any, position: Array, value: Array, gradient: Array, due: Array, inputs: Inputs
    ) -> tuple[Any, Array]:
        def value_fn(position: Array) -> Array:
            return jnp.nan_to_num(objective(position, inputs)[0], nan=jnp.inf, posinf=jnp.inf)

        extras = {"value": value, "grad": gradient, "value_fn": value_fn}
        step, new = extended.update(gradient, memory, position, **extras)
        return jax.tree.map(lambda a, b: jnp.where(due, a, b), new, memory), step

    def begin(position: Array) -> Any:
        # A weak type here would make the second update compile again.
        return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), extended.init(position))

    updates = jax.vmap(update, (0, 0, 0, 0, 0, objective.in_axes))
    return objective.kernel((optimizer, 0), jax.vmap(begin)), objective.kernel(
        (optimizer, 1), updates
    )
