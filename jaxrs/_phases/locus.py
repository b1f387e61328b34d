"""The equations of a branch, and of each kind of critical point.

A point z of a locus holds the free coordinates of its states, then any auxiliary unknowns, then the
coordinates of the axes. With one axis, a state alone is a curve and a critical point is isolated.
With two, that point is a line and a cusp is isolated; with three, the cusp is a line.

Conditions are plain arithmetic, so that they serve NumPy for the search and JAX for derivatives.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrs._numerics.curves import Local, Sample
from jaxrs._phases.frame import Face, Frame
from jaxrs._phases.probe import Reading
from jaxrs._solve.candidate import finest_level
from jaxrs._solve.tolerances import RESIDUAL_ROUNDING

Look = Callable[..., Reading]
"""look(k, shift=0): the reading of state k, with its free coordinates shifted."""

Conditions = Callable[["Locus", Look, Any], list[Any]]

_NUDGE = 1e-6
_SAME_SLOPES = 1e-4  # Differences are not taken again within this distance.
_MERGING = 0.5


@dataclasses.dataclass(eq=False)
class Locus:
    """States on their faces, with further conditions on them. It is a `System`."""

    frame: Frame
    faces: tuple[Face, ...]
    conditions: Conditions | None = None
    _differenced: tuple[np.ndarray, np.ndarray] | None = None

    def __post_init__(self) -> None:
        stops = np.cumsum([face.free.sum() for face in self.faces]).tolist()
        self.parts = [slice(a, b) for a, b in zip([0, *stops], stops, strict=False)]
        self.auxiliary = slice(stops[-1], -len(self.frame.axes))
        self.axes = slice(-len(self.frame.axes), None)
        self.finest = finest_level(self.frame.probe.landscape.depth)

    def position(self, z: np.ndarray, state: int = 0) -> np.ndarray:
        """All coordinates of a state."""
        return self.faces[state].position(z[self.parts[state]])

    def looker(self, z: np.ndarray, level: int, seen: dict[Any, Reading]) -> Look:
        """What conditions see at z. Readings are kept in `seen`."""

        def look(state: int, shift: Any = 0) -> Reading:
            face = self.faces[state]
            position, place = face.position(z[self.parts[state]] + shift), z[self.axes]
            key = state, position.tobytes(), place.tobytes()
            if key not in seen:
                seen[key] = self.frame.read(face, position, place, level)
            return seen[key]

        return look

    def residual(self, look: Look, z: Any) -> list[Any]:
        """The equations, in pieces."""
        forces = [look(k).force[face.equations] for k, face in enumerate(self.faces)]
        return forces + (self.conditions(self, look, z[self.auxiliary]) if self.conditions else [])

    def linearise(self, z: np.ndarray, level: int) -> Local:
        seen: dict[Any, Reading] = {}
        look = self.looker(z, level, seen)
        residual = np.concatenate(self.residual(look, z))
        readings = tuple(look(k) for k in range(len(self.faces)))
        # An unknown that is held has no equation, but an overflow in its force would read as a
        # flip.
        finite = all(
            math.isfinite(self.frame.potential(x) + x.force.sum() + np.trace(x.jacobian))
            for x in readings
        )
        jacobian, noise, row = np.zeros((len(residual), len(z))), np.zeros(len(residual)), 0
        for face, part, reading in zip(self.faces, self.parts, readings, strict=True):
            if not (count := int(face.equations.sum())):
                continue
            rows = slice(row, row := row + count)
            slopes = self.frame.slopes(face, face.position(z[part]), z[self.axes], level, reading)
            jacobian[rows, part] = reading.jacobian[face.equations, : len(face.free)][:, face.free]
            jacobian[rows, self.axes] = slopes[face.equations]
            noise[rows] = reading.noise[face.equations]
        if self.conditions:
            jacobian[row:] = self._differences(z, level, seen, residual)[row:]
            rounding = 1e-9 if self.conditions is cusp else 1e-13
            noise[row:] = rounding * np.abs(jacobian[row:]).sum(axis=1)
            if self.conditions is coexistence:
                noise[row:] += RESIDUAL_ROUNDING * max(
                    x.size + abs(x.outputs[-1]) for x in readings
                )
        return Local(residual if finite else residual * np.nan, jacobian, noise, readings, finite)

    def finer(self, z: np.ndarray, level: int, local: Local) -> tuple[np.ndarray, bool]:
        if not (self.frame.probe.landscape.depth and local.residual.size):
            return local.residual, True
        look = self.looker(z, level + 1, {})
        energies = self.frame.probe.landscape.energies
        agreed = all(
            _agree(face, look(k), local.data[k], energies) for k, face in enumerate(self.faces)
        )
        return np.concatenate(self.residual(look, z)), agreed

    def _differences(
        self, z: np.ndarray, level: int, seen: dict[Any, Reading], residual: np.ndarray
    ) -> np.ndarray:
        def changes(steps: np.ndarray) -> np.ndarray:
            moved = [self.residual(self.looker(w, level, seen), w) for w in z + steps]
            return (np.array([np.concatenate(pieces) for pieces in moved]) - residual).T

        merging = self._merging(z)
        if (
            not self._differenced
            or merging
            or np.abs(z - self._differenced[0]).max() > _SAME_SLOPES
        ):
            nudges = np.full(len(z), _NUDGE)
            nudges[self.axes] = self.frame.nudges(z[self.axes])
            nudges *= 30 if self.conditions is cusp else 1  # It is a difference already.
            slopes, states = changes(np.diag(nudges)) / nudges, slice(self.auxiliary.start)
            if merging:
                behind = changes(-np.diag(nudges)[states]) / -nudges[states]
                slopes[:, states] = (slopes[:, states] + behind) / 2
            self._differenced = z, slopes
        return self._differenced[1]

    def _merging(self, z: np.ndarray) -> bool:
        """Whether two coexisting states near their cusp.

        What fixes them there falls as the cube of their distance, below the error of a difference
        that is one-sided or was taken a step ago.
        """
        if self.conditions is not coexistence or self.faces[0].key != self.faces[1].key:
            return False
        return bool((np.abs(z[self.parts[0]] - z[self.parts[1]]) < _MERGING).all())


def _agree(face: Face, fine: Reading, coarse: Reading, energies: np.ndarray) -> bool:
    """Whether two rules give the same outputs.

    Beside a capacity, terms as large as 1/(1 − q) cancel, and no rule removes their rounding.
    The outputs are asked only for the digits that they share with their limits.
    """
    relative, absolute = (1e-6, 1e-6) if face.receding.any() else (3e-9, 1e-11)
    with np.errstate(invalid="ignore"):
        change = np.abs(fine.outputs - coarse.outputs)
    floor = absolute * np.where(energies, fine.size, 1)
    return not (change > relative * np.abs(fine.outputs) + floor).any()


def free_block(face: Face, reading: Reading) -> Any:
    """The derivatives of the free unknowns' forces in their coordinates."""
    free = np.flatnonzero(face.free)
    return reading.jacobian[free][:, free]


def null_vector(matrix: np.ndarray) -> np.ndarray:
    """The unit vector that a matrix shrinks most. Its rows may differ widely in scale."""
    sizes = np.abs(matrix).sum(axis=1, keepdims=True)
    least = 1e-4 * min(sizes.max(initial=0), 1) + 1e-300  # A row that vanishes must stay small.
    return np.linalg.svd(matrix / np.maximum(sizes, least))[2][-1]


def fold(locus: Locus, look: Look, null: Any) -> list[Any]:
    """The stiffness has a null vector, which is the auxiliary unknown."""
    return [free_block(locus.faces[0], look(0)) @ null, (null @ null - 1)[None]]


def cusp(locus: Locus, look: Look, auxiliary: Any) -> list[Any]:
    """A fold whose curvature along the null vector can be undone by a move `mend` across it."""
    face, (null, mend), step = locus.faces[0], auxiliary.reshape(2, -1), 1e-3
    ahead, behind = (free_block(face, look(0, sign * step * null)) for sign in (1, -1))
    curvature = (ahead - behind) @ null / (2 * step)
    undone = free_block(face, look(0)) @ mend + curvature
    return [*fold(locus, look, null), undone, (null @ mend)[None]]


def crossing(parameter: str) -> Conditions:
    """Two branches in the parameter cross: a left null vector annuls its derivative too.

    The last auxiliary unknown keeps the system regular, and is zero where they really do cross.
    """

    def conditions(locus: Locus, look: Look, auxiliary: Any) -> list[Any]:
        face, reading, left, gap = locus.faces[0], look(0), auxiliary[:-1], auxiliary[-1]
        free = np.flatnonzero(face.free)
        drift = reading.jacobian[free, len(face.free) + locus.frame.probe.names.index(parameter)]
        return [
            reading.force[free] + gap * left,
            left @ free_block(face, reading),
            (left @ drift)[None],
            (left @ left - 1)[None],
        ]

    return conditions


def coexistence(locus: Locus, look: Look, _: Any) -> list[Any]:
    """Two states are equal by the model's rule for the equilibrium."""
    return [look(0).outputs[-1:] - look(1).outputs[-1:]]


def zero_of(output: str) -> Conditions:
    """An output vanishes."""
    return lambda locus, look, _: [locus.frame.output(look(0), output)[None]]


def reading_of(sample: Sample) -> Reading:
    """That of a sample's first state."""
    return sample.data[0]
