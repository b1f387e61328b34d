"""Which unknowns of a state move along a branch, and which are held."""

from typing import Any, NamedTuple

import numpy as np


class ActiveSet(NamedTuple):
    """The part that each unknown plays. It stays the same along a smooth piece of a branch.

    | the unknown is | `held` | `free` | `equations` |
    | --- | --- | --- | --- |
    | moving | 0 | yes | yes |
    | at its wall | ±1 | no | no |
    | just leaving its wall, as on a line of transitions | ±1 | no | yes |
    | flat: the free energy does not depend on it | 0 | no | no |
    | stopped on its way to infinity, as on a line of capacities | 0 | no | yes |
    """

    base: np.ndarray  # A position, which gives the coordinates that do not move.
    held: np.ndarray  # −1 at the lower wall and +1 at the upper.
    free: np.ndarray  # Its coordinate is an unknown of the continuation.
    equations: np.ndarray  # Its saddle equation must hold.
    boundary: int | None = None  # The index of a declared boundary state, which has no unknowns.

    @classmethod
    def of_boundary(cls, index: int) -> "ActiveSet":
        """That of a declared boundary state."""
        none = np.zeros(0, bool)
        return cls(np.zeros(0), np.zeros(0), none, none, index)

    @property
    def key(self) -> tuple[Any, ...]:
        """Two branches can coincide only if their active sets have equal keys."""
        return self.boundary, tuple(self.held), tuple(self.free)

    @property
    def flat(self) -> np.ndarray:
        """The unknowns that the free energy does not depend on."""
        return (self.held == 0) & ~self.free & ~self.equations

    @property
    def stopped(self) -> np.ndarray:
        """The unknowns that are stopped on their way to infinity."""
        return (self.held == 0) & ~self.free & self.equations

    def position(self, z: np.ndarray) -> np.ndarray:
        """All coordinates, given a vector that begins with the free ones."""
        position = self.base.copy()
        position[self.free] = z[: self.free.sum()]
        return position

    def along(self, unknown: int) -> np.ndarray:
        """The direction of a free unknown, among the free ones and one parameter."""
        return np.append(self._only(unknown)[self.free], 0.0)

    def holding(self, position: np.ndarray, unknown: int, side: float) -> "ActiveSet":
        """The same with an unknown held at the wall on this side or, for side 0, set free."""
        held, free = self.held.copy(), self.free.copy()
        held[unknown], free[unknown] = side, side == 0
        return ActiveSet(position, held, free, free)

    def leaving(self, unknown: int) -> "ActiveSet":
        """The same with the equation of a held unknown too, which holds where it leaves."""
        return self._replace(equations=self.free | self._only(unknown))

    def stopping(self, position: np.ndarray, unknown: int) -> "ActiveSet":
        """The same with a free unknown stopped where it is. Its equation must still hold."""
        return ActiveSet(position, self.held, self.free & ~self._only(unknown), self.free)

    def _only(self, unknown: int) -> np.ndarray:
        return np.arange(len(self.free)) == unknown
