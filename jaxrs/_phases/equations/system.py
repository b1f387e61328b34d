"""The defining system G(z) = 0 of a branch, or of a kind of critical point.

G holds the saddle equations of one or two states, and then any further `Conditions`. The vector z
holds the free coordinates of those states, then the conditions' auxiliary unknowns, then the place.

With one axis, a state alone is a curve and a critical point is isolated. With two axes that point
is a line and a cusp is isolated. With three, the cusp is a line.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxrs._numerics.curves import Linearised, Sample
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.frame import Frame
from jaxrs._solve.candidate import finest_level

States = Callable[..., Evaluation]
"""states(k, shift=0) is state k at some z, with its free coordinates shifted."""

_INCREMENT = 1e-6  # Of a coordinate, in a finite difference.
_SAME_SLOPES = 1e-4  # Within this distance, the last finite differences are used again.

_AGREEMENT = 3e-9, 1e-11
"""Two rules agree on an output within this relative error, plus this absolute one."""

_AGREEMENT_AT_A_CAPACITY = 1e-6, 1e-6
"""There terms as large as 1/(1 − q) cancel, and no rule removes their rounding. So the outputs are
asked only for the digits that they share with their limits."""


class Conditions:
    """The equations that make a state critical.

    They are plain arithmetic, so that they serve NumPy in the search and JAX for derivatives.
    """

    increment_factor = 1.0
    """How much longer than usual the steps of their finite differences must be."""

    def residual(self, system: "DefiningSystem", states: States, auxiliary: Any) -> list[Any]:
        """The left sides of the equations, as a list of vectors."""
        raise NotImplementedError

    def noise(self, jacobian: np.ndarray, states: Sequence[Evaluation]) -> np.ndarray:
        """The rounding error of each, given their rows of the Jacobian."""
        return 1e-13 * np.abs(jacobian).sum(axis=1)

    def are_nearly_singular(self, system: "DefiningSystem", z: np.ndarray) -> bool:
        """Whether they need central differences at z, taken afresh."""
        return False


@dataclasses.dataclass(eq=False)
class DefiningSystem:
    """States with their active sets, and the conditions on them. It is a `curves.System`.

    Attributes:
        parts: For each state, the slice of z that holds its free coordinates.
        auxiliary: The slice that holds the conditions' own unknowns.
        axes: The slice that holds the place.
    """

    frame: Frame
    active_sets: tuple[ActiveSet, ...]
    conditions: Conditions | None = None
    _differenced: tuple[np.ndarray, np.ndarray] | None = None  # The last z, and its differences.

    def __post_init__(self) -> None:
        stops = np.cumsum([active.free.sum() for active in self.active_sets]).tolist()
        self.parts = [slice(*ends) for ends in itertools.pairwise([0, *stops])]
        self.auxiliary = slice(stops[-1], -len(self.frame.axes))
        self.axes = slice(-len(self.frame.axes), None)
        self.finest, self.looseness = finest_level(self.frame.landscape.depth), self.frame.looseness

    @property
    def active(self) -> ActiveSet:
        """That of the first state, which is usually the only one."""
        return self.active_sets[0]

    def remembered(self, size: int) -> np.ndarray:
        """Which elements of z are only an `Inner` method's first guess. No output reads them."""
        chart, marks = self.frame.evaluator.chart, np.zeros(size, bool)
        if inner := chart.landscape.model.inner:
            for active, part in zip(self.active_sets, self.parts, strict=True):
                marks[part] = chart.unknowns.each(inner.name.__eq__)[active.free]
        return marks

    def states_at(
        self, z: np.ndarray, level: int, seen: dict[Any, Evaluation] | None = None
    ) -> States:
        """The states at z, each evaluated when it is first asked for and then kept in `seen`."""
        kept = {} if seen is None else seen

        def states(k: int, shift: Any = 0) -> Evaluation:
            active = self.active_sets[k]
            position, place = active.position(z[self.parts[k]] + shift), z[self.axes]
            key = k, position.tobytes(), place.tobytes()
            if key not in kept:
                kept[key] = self.frame.evaluate(active, position, place, level)
            return kept[key]

        return states

    def residual(self, states: States, z: Any) -> list[Any]:
        """G, as a list of vectors."""
        saddle = [states(k).residual[x.equations] for k, x in enumerate(self.active_sets)]
        if self.conditions is None:
            return saddle
        return saddle + self.conditions.residual(self, states, z[self.auxiliary])

    def linearise(self, z: np.ndarray, level: int) -> Linearised:
        """G and its Jacobian, which is exact in the saddle equations and differenced below them."""
        seen: dict[Any, Evaluation] = {}
        at_z = self.states_at(z, level, seen)
        residual = np.concatenate(self.residual(at_z, z))
        states = tuple(at_z(k) for k in range(len(self.active_sets)))
        jacobian, noise, row = np.zeros((len(residual), len(z))), np.zeros(len(residual)), 0
        for active, part, state in zip(self.active_sets, self.parts, states, strict=True):
            if not (count := int(active.equations.sum())):
                continue
            rows, row = slice(row, row + count), row + count
            slopes = self.frame.slopes(active, active.position(z[part]), z[self.axes], level, state)
            jacobian[rows, part] = state.jacobian[active.equations][:, np.flatnonzero(active.free)]
            jacobian[rows, self.axes] = slopes[active.equations]
            noise[rows] = state.noise[active.equations]
        if self.conditions:
            jacobian[row:] = self._differences(self.conditions, z, level, seen, residual)[row:]
            noise[row:] = self.conditions.noise(jacobian[row:], states)
        # A held unknown has no equation in G, but its overflow would pass for a loss of stability.
        finite = all(
            math.isfinite(self.frame.potential(x) + x.residual.sum() + np.trace(x.jacobian))
            for x in states
        )
        return Linearised(
            residual if finite else residual * np.nan, jacobian, noise, states, finite
        )

    def finer(self, z: np.ndarray, level: int, local: Linearised) -> tuple[np.ndarray, bool]:
        """G by the next quadrature rule, and whether that rule agrees on the outputs."""
        if not (self.frame.landscape.depth and local.residual.size):
            return local.residual, True
        states = self.states_at(z, level + 1)
        agreed = all(
            self._agree(active, states(k), local.data[k])
            for k, active in enumerate(self.active_sets)
        )
        return np.concatenate(self.residual(states, z)), agreed

    def _agree(self, active: ActiveSet, fine: Evaluation, coarse: Evaluation) -> bool:
        relative, absolute = _AGREEMENT_AT_A_CAPACITY if active.stopped.any() else _AGREEMENT
        with np.errstate(invalid="ignore"):
            change = np.abs(fine.outputs - coarse.outputs)
        floor = absolute * np.where(self.frame.landscape.energies, fine.size, 1)
        floor += self.frame.landscape.allowances
        return not (change > self.looseness * (relative * np.abs(fine.outputs) + floor)).any()

    def _differences(
        self,
        conditions: Conditions,
        z: np.ndarray,
        level: int,
        seen: dict[Any, Evaluation],
        residual: np.ndarray,
    ) -> np.ndarray:
        """The Jacobian of G by finite differences. Exact ones would need third derivatives of f."""
        central, last = conditions.are_nearly_singular(self, z), self._differenced
        if last and not central and np.abs(z - last[0]).max() <= _SAME_SLOPES:
            return last[1]

        def changes(steps: np.ndarray) -> np.ndarray:
            moved = [self.residual(self.states_at(w, level, seen), w) for w in z + steps]
            return (np.array([np.concatenate(pieces) for pieces in moved]) - residual).T

        increments = np.full(len(z), _INCREMENT)
        increments[self.axes] = self.frame.increments(z[self.axes])
        increments *= conditions.increment_factor
        slopes, read = np.zeros((len(residual), len(z))), ~self.remembered(len(z))
        slopes[:, read] = changes(np.diag(increments)[read]) / increments[read]
        if central:
            free = slice(self.auxiliary.start)
            behind = changes(-np.diag(increments)[free]) / -increments[free]
            slopes[:, free] = (slopes[:, free] + behind) / 2
        self._differenced = z, slopes
        return slopes


def state_of(sample: Sample) -> Evaluation:
    """The first state of a sample of a defining system."""
    return sample.data[0]
