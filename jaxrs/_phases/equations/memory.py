"""First guesses for a model's `Inner` method, from the places where it has been solved.

Continuation would interpolate them between its samples. That fails across a transition, where the
two samples differ in form, and the method must then search from nothing.
"""

import numpy as np

from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.evaluator import Evaluator
from jaxrs._problem.inner import Inner
from jaxrs._problem.landscape import Values


class Memory:
    """The inner variables of each state that has been evaluated, and where that state lies."""

    def __init__(self, evaluator: Evaluator, name: str) -> None:
        self._evaluator, self._name = evaluator, name
        self._is_inner = evaluator.chart.marks(name)
        self._places: list[np.ndarray] = []
        self._solved: list[np.ndarray] = []

    def guess(self, position: np.ndarray, params: Values) -> np.ndarray:
        """The position, with the inner variables of the nearest state. Any measure of nearness
        will do for a guess. The first of them is left alone: see `Inner.transitions`."""
        guess = position.copy()
        if self._places:
            distances = np.abs(np.array(self._places) - self._place(position, params)).sum(axis=1)
            guess[np.flatnonzero(self._is_inner)[1:]] = self._solved[distances.argmin()][1:]
        return guess

    def evaluate(
        self, position: np.ndarray, marks: np.ndarray, params: Values, level: int
    ) -> Evaluation:
        """`Evaluator.at_position`, by way of that guess."""
        guess = self.guess(position, params)
        state = self._evaluator.at_position(guess, marks, params, level)
        solved = Inner.COORDINATE_PER_VALUE * state.outputs[self._evaluator.columns[self._name]]
        if np.isfinite(solved).all():
            self._places.append(self._place(position, params))
            self._solved.append(solved)
        # The residual of an inner variable is its distance from the solution, so this is exact.
        change = np.diag(state.jacobian) * (position - guess)
        return state._replace(residual=state.residual + change)

    def _place(self, position: np.ndarray, params: Values) -> np.ndarray:
        return np.append(position[~self._is_inner], [params[x] for x in self._evaluator.varied])
