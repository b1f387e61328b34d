"""One critical point continued in a second parameter, for as long as it keeps its kind.

The last two elements of a line's z are its place in the plane.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from jaxrs._numerics import curves
from jaxrs._numerics.continuation import Course, End, Path, both_ways, passes
from jaxrs._numerics.curves import Failure, Sample, null_vector
from jaxrs._phases.branches import critical
from jaxrs._phases.branches.arcs import Cause, Ending
from jaxrs._phases.branches.critical import Critical
from jaxrs._phases.branches.switching import departures
from jaxrs._phases.equations import walls
from jaxrs._phases.equations.conditions import Coexistence, Fold, Zero, free_block
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.steps import longest_steps
from jaxrs._phases.equations.system import DefiningSystem, state_of

CHANGES_KIND = "it changes its kind there"

FIRST_STEP = 0.05
STILL = 1e-5
"""A line that moves more slowly than this in the plane has no direction there."""

_DEGENERATE, _KEEPS_ITS_KIND = range(2)  # The first two test functions of a line.
_OVERSHOOT = 1e-6  # Lines go this far beyond the ranges, so as to pass a cusp on their edge.
_LEAST_SEPARATION = 0.02  # Of two coexisting states, in their coordinates.
_LEAST_TRANSVERSALITY = 3e-3  # Of a fold, as a share of that at its seed.
_BESIDE_A_FOLD = 1e-3  # Along the null vector, where one side must be stable.
_SAME_CROSSING = 1e-5  # A line that crosses a slice this near a critical point is its line.
_SAG = 0.1  # A chord misses its arc by less than this share of its length.


class Line(NamedTuple):
    """Samples of a defining system, and the paths that end it, each heading outwards.

    The samples of a capacity stop just short of it. `divergent` is then ±∞ for each output that
    grows without bound on the rest of the way, and 0 for the others.
    """

    kind: str
    system: DefiningSystem
    samples: list[Sample]
    ends: tuple[Path, Path]
    divergent: np.ndarray | float = 0.0

    @property
    def places(self) -> np.ndarray:
        """Those of its samples."""
        return np.array([sample.z[-2:] for sample in self.samples])

    @property
    def merging_ends(self) -> list[np.ndarray]:
        """The places at which the two states of a first-order line have become one."""
        merged = (x for x in self.ends if (x.end, x.test) == (End.TEST, _DEGENERATE))
        return [x.samples[-1].z[-2:] for x in merged] if self.kind == critical.FIRST_ORDER else []

    def crosses(self, place: np.ndarray, along: int) -> bool:
        """Whether it crosses a slice along one of the axes at this place."""
        places, fixed = self.places, -1 - along
        offsets = places[:, fixed] - place[fixed]
        for k in np.flatnonzero(offsets[:-1] * offsets[1:] <= 0):
            a, b = self.samples[k : k + 2]
            if np.abs(places[k] - place).max() < 2 * curves.distance(a, b):
                there = curves.cut(self.system, a, b, fixed, place[fixed]).z[-2:]
                if abs(there[along] - place[along]) < _SAME_CROSSING:
                    return True
        return False

    def covers(self, other: "Line") -> bool:
        """Whether all of another line lies on this one, and has the same state."""
        if self.kind != other.kind or min(len(self.samples), len(other.samples)) < 3:
            return False
        if not all(map(self._passes_near, other.places)):
            return False
        keys = [[active.key for active in line.system.active_sets] for line in (self, other)]
        middle = other.samples[len(other.samples) // 2].z
        if keys[0] != keys[1] or len(middle) != len(self.samples[0].z):
            return False
        flipped = middle.copy()
        flipped[other.system.auxiliary] *= -1  # The sign of a null vector is a matter of chance.
        return passes(self.samples, middle) or passes(self.samples, flipped)

    def _passes_near(self, place: np.ndarray) -> bool:
        places = self.places
        chords, offsets = np.diff(places, axis=0), place - places[:-1]
        lengths = np.linalg.norm(chords, axis=1) + np.finfo(float).tiny
        shares = np.clip((offsets * chords).sum(axis=1) / lengths / lengths, 0, 1)
        misses = np.linalg.norm(offsets - shares[:, None] * chords, axis=1)
        return bool((misses <= _SAG * lengths + _OVERSHOOT).any())


def continued(point: Critical, frame: Frame, place: np.ndarray, fixed: int) -> Line:
    """The line through a point at a place, found on a slice with the axis `fixed` held constant."""
    system = DefiningSystem(frame, point.system.active_sets, point.system.conditions)
    z = np.concatenate([point.z[:-1], place])
    inner, zero = frame.landscape.model.inner, system.conditions
    if inner and isinstance(zero, Zero) and zero.output in inner.transitions:
        units = 1 + inner.transitions.index(zero.output)
        z[system.remembered(len(z)).argmax()] = units * inner.UNIT * inner.COORDINATE_PER_VALUE
    if len(system.linearise(z, point.level).residual) != len(z) - 1:
        raise Failure("no equation defines it")
    seed = curves.correct(system, z, curves.unit(len(z), fixed - 2), point.level, reach=0.1)
    course = _course(point, system, seed)
    if course.tests(seed)[_KEEPS_ITS_KIND] < 0:
        raise Failure(CHANGES_KIND)
    line = Line(point.kind, system, *both_ways(system, seed, course, FIRST_STEP))
    if point.kind != critical.CAPACITY:
        return line
    limit = point.states[0].outputs
    return line._replace(divergent=np.where(np.isinf(limit), limit, 0))


def _course(point: Critical, system: DefiningSystem, seed: Sample) -> Course:
    """A line ends before its system becomes singular, where it changes its kind, or where one of
    its states changes its active set."""
    coexisting = isinstance(system.conditions, Coexistence)
    least_transversality = _LEAST_TRANSVERSALITY * min(_transversality(system, seed), 1)
    lower, upper = np.transpose([axis.window(_OVERSHOOT) for axis in system.frame.axes])

    def steps(sample: Sample) -> np.ndarray:
        each = longest_steps(system, sample)
        if coexisting:  # A longer step could land where the two states are one, which also ties.
            each[:-2] = np.minimum(
                each[:-2], max(_separation(system, sample), _LEAST_SEPARATION) / 3
            )
        return each

    def tests(sample: Sample) -> np.ndarray:
        if coexisting:
            regular = _separation(system, sample) - _LEAST_SEPARATION
        else:
            regular = _transversality(system, sample) - least_transversality
        keeps = 1 if _keeps_its_kind(point, system, sample) else -1
        return np.concatenate(
            [[regular, keeps], *map(walls.margins, system.active_sets, sample.data)]
        )

    def stands_on_an_edge(sample: Sample) -> bool:
        left = np.abs(sample.z[-2:] - np.array([lower, upper])).min()
        return bool(np.abs(sample.tangent[-2:]).max() < STILL and left < STILL)

    return Course(lower, upper, steps, tests, stands_on_an_edge)


def trimmed(system: DefiningSystem, samples: list[Sample]) -> list[Sample]:
    """The samples of a line, with an end that overshoots a range brought back to its edge."""
    samples = list(samples)
    for end, before in [(0, 1), (-1, -2)] if len(samples) > 1 else []:
        for index, axis in enumerate(system.frame.axes, start=-2):
            low, high = axis.ends
            edge = float(np.clip(samples[end].z[index], low, high))
            if edge != samples[end].z[index] and low < samples[before].z[index] < high:
                a, b = samples[-2:] if end else samples[:2]
                with contextlib.suppress(Failure):  # An edge is often a singular limit.
                    cut = curves.cut(system, a, b, index, edge)
                    samples[end] = cut._replace(z=cut.z.copy())
                    samples[end].z[index] = edge  # Newton's steps have left their rounding in it.
    return samples


def _transversality(system: DefiningSystem, sample: Sample) -> float:
    """|u·∂r/∂λ| at a fold, where u is the left null vector. For any other line it is 1.

    It vanishes where the fold runs into a crossing, whose line solves the same equations.
    """
    if not isinstance(system.conditions, Fold):
        return 1.0
    active, state = system.active, state_of(sample)
    left = np.linalg.svd(free_block(active, state))[0][:, -1]
    return float(np.abs(left @ state.jacobian[active.free, len(active.free) :]).max())


def _separation(system: DefiningSystem, sample: Sample) -> float:
    """How far apart two states are, in their coordinates if they have the same ones.

    Otherwise one of them is at a wall. A coordinate magnifies differences there, so the order
    parameters themselves count twentyfold.
    """
    (first, second), (a, b), frame = system.active_sets, sample.data, system.frame
    if a.is_boundary or b.is_boundary:
        return np.inf
    if first.key == second.key:
        return float(np.abs(sample.z[system.parts[0]] - sample.z[system.parts[1]]).max())
    names = frame.chart.direct.shapes
    return 20 * float(max(np.abs(frame.output(a, x) - frame.output(b, x)).max() for x in names))


def _keeps_its_kind(point: Critical, system: DefiningSystem, sample: Sample) -> bool:
    """Whether a sample of a point's line still concerns stable states, in the same way."""
    if isinstance(system.conditions, Fold):
        states, null = system.states_at(sample.z, sample.level), sample.z[system.auxiliary]
        return any(states(0, sign * _BESIDE_A_FOLD * null).stable for sign in (1, -1))
    if point.ending.cause not in (Cause.JUNCTION, Cause.CROSSING):
        return all(state.stable for state in sample.data)
    if point.kind not in (critical.CONTINUOUS, critical.SPINODAL):
        return bool(state_of(sample).stable_if_held or _stable_sides(system, sample, point.ending))
    sides = 2 if point.kind == critical.CONTINUOUS else 1
    return _stable_sides(system, sample, point.ending) == sides


def _stable_sides(system: DefiningSystem, sample: Sample, ending: Ending) -> int:
    """On how many sides of a line of nodes there is a stable state, in a slice across the line."""
    across = int(np.abs(sample.tangent[-2:]).argmin())
    active, place = system.active, sample.z[-2:]
    frame = system.frame.along(system.frame.axes[across], place)
    branch = DefiningSystem(frame, (active._replace(equations=active.free),))
    node = sample._replace(z=np.append(sample.z[system.parts[0]], place[across]))
    if ending.cause is Cause.JUNCTION:
        try:
            interior, _ = walls.clear_of_the_wall(branch, node, ending.unknown)
        except Failure:
            return 0
        return int(state_of(sample).stable_if_held) + int(state_of(interior).stable)
    null = np.append(null_vector(free_block(active, state_of(sample))), 0)
    through = null_vector(np.vstack([branch.linearise(node.z, node.level).jacobian, null]))
    ways = departures(branch, node._replace(tangent=through), ending)
    return len({way.first.z[-1] > node.z[-1] for way in ways if state_of(way.first).stable})
