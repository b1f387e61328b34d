"""The conditions that define each kind of critical point (Kuznetsov 2004, chapter 10).

Below, r(x) are the saddle equations of the free unknowns, and J is their Jacobian.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.system import Conditions, DefiningSystem, States
from jaxrs._solve.tolerances import RESIDUAL_ROUNDING

_CURVATURE_STEP = 1e-3  # Of the central difference of J along the null vector.
_NEAR_THE_CUSP = 0.5  # Two coexisting states are there if no coordinate differs by more.


def free_block(active: ActiveSet, state: Evaluation) -> Any:
    """J: the derivatives of the free unknowns' residuals in their coordinates."""
    free = np.flatnonzero(active.free)
    return state.jacobian[free][:, free]


class Fold(Conditions):
    """J v = 0 and v·v = 1, where the null vector v is the auxiliary unknown."""

    def residual(self, system: DefiningSystem, states: States, auxiliary: Any) -> list[Any]:
        null = auxiliary
        return [free_block(system.active, states(0)) @ null, (null @ null - 1)[None]]


class Cusp(Conditions):
    """A fold at which r″(v, v) lies in the range of J, so that the quadratic term vanishes too.

    The auxiliary unknowns are v and a vector w, with J w + r″(v, v) = 0 and v·w = 0. Since r″ is a
    finite difference already, its rounding is larger and its own differences need longer steps.
    """

    increment_factor = 30.0

    def residual(self, system: DefiningSystem, states: States, auxiliary: Any) -> list[Any]:
        null, across = auxiliary.reshape(2, -1)
        here, ahead, behind = (
            free_block(system.active, states(0, sign * _CURVATURE_STEP * null))
            for sign in (0, 1, -1)
        )
        curvature = (ahead - behind) @ null / (2 * _CURVATURE_STEP)
        fold = Fold().residual(system, states, null)
        return [*fold, here @ across + curvature, (null @ across)[None]]

    def noise(self, jacobian: np.ndarray, states: Sequence[Evaluation]) -> np.ndarray:
        return 1e-9 * np.abs(jacobian).sum(axis=1)


@dataclasses.dataclass
class Crossing(Conditions):
    """Two branches in a parameter λ cross, by the system of Moore (1980).

    That is r + ε u = 0, u J = 0, u·∂r/∂λ = 0 and u·u = 1, for the auxiliary unknowns u and ε. It
    takes the place of r = 0. The last unknown keeps it regular, and is 0 at a true crossing.
    """

    parameter: str

    def residual(self, system: DefiningSystem, states: States, auxiliary: Any) -> list[Any]:
        active, state, left, unfolding = system.active, states(0), auxiliary[:-1], auxiliary[-1]
        free = np.flatnonzero(active.free)
        column = len(active.free) + system.frame.evaluator.varied.index(self.parameter)
        return [
            state.residual[free] + unfolding * left,
            left @ free_block(active, state),
            (left @ state.jacobian[free, column])[None],
            (left @ left - 1)[None],
        ]


class Coexistence(Conditions):
    """Two states have the same score, which is Maxwell's rule for a first-order transition."""

    def residual(self, system: DefiningSystem, states: States, auxiliary: Any) -> list[Any]:
        return [(states(0).score - states(1).score)[None]]

    def noise(self, jacobian: np.ndarray, states: Sequence[Evaluation]) -> np.ndarray:
        of_scores = RESIDUAL_ROUNDING * max(x.size + abs(x.score) for x in states)
        return super().noise(jacobian, states) + of_scores

    def are_nearly_singular(self, system: DefiningSystem, z: np.ndarray) -> bool:
        """Near their cusp, what fixes the two states falls as the cube of their distance. That is
        below the error of a difference which is one-sided, or was taken a step ago."""
        (first, second), (x, y) = system.active_sets, (z[part] for part in system.parts)
        return first.key == second.key and bool((np.abs(x - y) < _NEAR_THE_CUSP).all())


@dataclasses.dataclass
class Zero(Conditions):
    """An output vanishes."""

    output: str

    def residual(self, system: DefiningSystem, states: States, auxiliary: Any) -> list[Any]:
        return [system.frame.output(states(0), self.output)[None]]
