"""Finding every branch in one parameter.

A branch is followed in smooth arcs. An arc ends at the edge of the window, or at a node: where
another branch crosses it, or where an unknown reaches or leaves its wall. Each node leads on to
further arcs, and seeds across the range lead to the branches that no node does.
"""

import contextlib
import itertools

import numpy as np

from jaxrs._numerics import continuation, curves
from jaxrs._numerics.curves import Failure, Sample
from jaxrs._phases.branches.arcs import Arc, Cause, Ending, course, ending
from jaxrs._phases.branches.comparison import are_copies
from jaxrs._phases.branches.seeds import Seeder, places
from jaxrs._phases.branches.switching import Departure, departures
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.tolerances import ROUGH_NODE, UNRESOLVED_GAP

_FIRST_STEP = 0.005

# Where only rounding makes the nodes, they would go on without end. These limits stop that.
_MOST_ARCS = 200
_MOST_VISITS = 6  # To one node.
_MOST_HOPS = 8  # Arcs from one junction to another.
_RESTLESS = "a state keeps leaving and rejoining a bound: rounding may make false critical points"


def explore(frame: Frame, seeder: Seeder, seeds: int, margin: float) -> tuple[list[Arc], list[str]]:
    """The arcs over the frame's only axis and a margin around it, and what else went wrong."""
    window = frame.axes[0].window(margin)
    graph, earlier_failures = _Graph(window), len(seeder.failures)
    for place in places(frame, seeds, window):
        for branch, seed in seeder.states(frame, place, graph.passes):
            if not (_is_unresolved(branch, seed, graph.arcs) or graph.has_a_copy(branch, seed)):
                graph.grow(branch, seed)
            if len(graph.arcs) >= _MOST_ARCS:
                note = f"stopped after {_MOST_ARCS} pieces of branches: narrow the range"
                return graph.arcs, [note]
    hops = sum(all(end.cause is Cause.JUNCTION for end in arc.endings) for arc in graph.arcs)
    notes = [_RESTLESS] if hops > _MOST_HOPS else []
    return graph.arcs, notes + [
        f"a state at {frame.describe(at)} could not be followed: {reason}"
        for at, reason in seeder.failures[earlier_failures:]
    ]


class _Graph:
    """The arcs that have been followed so far."""

    def __init__(self, window: tuple[float, float]) -> None:
        self.arcs: list[Arc] = []
        self._window = window
        self._visited: list[np.ndarray] = []

    def passes(self, active: ActiveSet, z: np.ndarray, tangent: np.ndarray | None = None) -> bool:
        """Whether an arc with this active set passes a point, along the tangent if one is given."""
        alike = (arc for arc in self.arcs if arc.system.active.key == active.key)
        return any(continuation.passes(arc.samples, z, tangent) for arc in alike)

    def has_a_copy(self, branch: DefiningSystem, seed: Sample) -> bool:
        """Whether an arc passes a copy of a seed. All that the seed leads to is then a copy too."""
        place = seed.z[-1]
        for arc in self.arcs if branch.frame.landscape.has_copies else ():
            for a, b in itertools.pairwise(arc.samples):
                if (a.z[-1] - place) * (b.z[-1] - place) < 0:
                    with contextlib.suppress(Failure):
                        there = state_of(curves.cut(arc.system, a, b, -1, place))
                        if are_copies(branch.frame, there, state_of(seed)):
                            return True
        return False

    def grow(self, branch: DefiningSystem, seed: Sample) -> None:
        """Add the arc through a seed, and all that can be reached from its ends."""
        window = self._window
        samples, paths = continuation.both_ways(branch, seed, course(branch, window), _FIRST_STEP)
        first, last = (ending(branch, path, window) for path in paths)
        self.arcs.append(Arc(branch, samples, (first, last)))
        nodes = [(branch, paths[0].samples[-1], first), (branch, paths[1].samples[-1], last)]
        while nodes and len(self.arcs) < _MOST_ARCS:
            origin, node, start = nodes.pop()
            if self._visit(origin, node) > _MOST_VISITS:
                continue
            for way in departures(origin, node, start):
                z, tangent = way.first.z, way.first.tangent
                if window[0] <= z[-1] <= window[1] and not self.passes(
                    way.branch.active, z, tangent
                ):
                    self.arcs.append(arc := self._followed(way, start))
                    nodes.append((arc.system, arc.samples[-1], arc.endings[1]))

    def _followed(self, way: Departure, start: Ending) -> Arc:
        # With no earlier step to judge by, the first is no longer than the one off its crossing.
        step = (
            curves.distance(way.node, way.first) if start.cause is Cause.CROSSING else _FIRST_STEP
        )
        path = continuation.follow(way.branch, way.first, course(way.branch, self._window), step)
        last = ending(way.branch, path, self._window)
        return Arc(way.branch, [way.node, *path.samples], (start, last))

    def _visit(self, branch: DefiningSystem, node: Sample) -> int:
        """Record a visit to a node, and count the visits there."""
        self._visited.append(here := np.append(branch.active.position(node.z), node.z[-1]))
        return sum(
            x.shape == here.shape and bool(np.abs(x - here).max() < ROUGH_NODE)
            for x in self._visited
        )


def _is_unresolved(branch: DefiningSystem, seed: Sample, arcs: list[Arc]) -> bool:
    """Whether a seed has q₁ so near q₀ that rounding hides the equation of m. Its branch would keep
    a false m if that seems flat, or else repeat the one that has been followed up to there."""
    active, state = branch.active, state_of(seed)
    followed = any(end.cause is Cause.COLLAPSING for arc in arcs for end in arc.endings)
    if state.is_boundary or not (active.flat.any() or followed):
        return False
    parted = branch.frame.chart.collapsible & (active.held == 0) & (state.side < 0)
    return bool((parted & (state.gap < UNRESOLVED_GAP)).any())
