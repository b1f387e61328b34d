"""What a `State` keeps so that it can be asked later for its errors or its explanation."""

import functools
import weakref
from collections.abc import Callable

import jax
import numpy as np

from jaxrs._compile.waiting import waiting
from jaxrs._problem.kept import Kept
from jaxrs._solve.inquiry import diagnosis, errors
from jaxrs._solve.inquiry.searches import Search
from jaxrs._solve.solver import Solver


class Deferred:
    """A search, without its compiled code. A state that is kept must not keep that alive.

    `rebuild` makes the solver again from a model, should the first have been dropped.
    """

    def __init__(self, search: Search, rebuild: Callable[..., Solver], shown: bool | None) -> None:
        solver, self._found = search.solver, (search.params, search.candidates, search.choice)
        self._solver, self._rebuild, self._shown = weakref.ref(solver), rebuild, shown
        self._model, self._version = solver.landscape.declared.changed(kept=Kept()), solver.version

    @functools.cached_property
    def errors(self) -> dict[str, np.ndarray]:
        """Of each output."""
        with waiting("estimating the errors", self._shown):
            solver, params, *found = self._search()
            stacked = jax.tree.map(lambda leaf: np.asarray(leaf)[None], found)
            packed = errors.estimated(solver, lambda _: params, np.zeros(1, int), *stacked)[0]
        named = solver.landscape.outputs.unpack(packed)
        return {name: named[name] for name in solver.outputs}

    @functools.cached_property
    def explanation(self) -> str:
        """Of the status."""
        with waiting("looking for the cause", self._shown):
            return diagnosis.explanation(self._search())

    def _search(self) -> Search:
        solver = self._solver() or self._rebuild(self._model.changed(kept=Kept()))
        if solver.version != self._version:
            raise LookupError("a value that the model reads has changed since: solve it again")
        return Search(solver, *self._found)
