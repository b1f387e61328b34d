"""One smooth piece of a branch: how it is followed, and why it ends.

A place is the coordinate of the parameter. An arc is followed over a window of places, which is the
range that was asked for with a margin, and never leaves the parameter's domain.
"""

import enum
import functools
from typing import NamedTuple

import numpy as np

from jaxrs._numerics.continuation import Course, End, Path
from jaxrs._numerics.curves import Sample
from jaxrs._phases.equations.active_set import ActiveSet
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.steps import longest_steps
from jaxrs._phases.equations.system import DefiningSystem, state_of
from jaxrs._phases.equations.walls import DEEPEST
from jaxrs._phases.tolerances import DEPTH_ROUNDING, UNRESOLVED_GAP
from jaxrs._solve.tolerances import MAGNIFIED

_COLLAPSED = 1e-4  # A gap q₁ − q₀ that is followed no further.
_STILL_FLAT = 1e-9  # The largest residual of an unknown that the free energy does not depend on.
_AT_THE_BORDER = 1e-7  # A path that ends this near the window's edge has reached it.

# An unknown runs off to infinity, as at a capacity, while the place converges. That is judged by
# a pair: the least size of its coordinate, and the most speed of the place in the arclength. It is
# believed soonest outside the range, where nothing is reported, and next for a path that has ended.
_RUNAWAY_OUTSIDE = 5.0, 1e-3
_RUNAWAY_ENDED = 10.0, 1e-5
_RUNAWAY = 20.0, 5e-8  # The rest of the way is extrapolated, before rounding grows.

_SWAMPED = (
    "the free energy has too few digits at a bound, so critical points near there may be false or "
    "missing: write it with jaxrs.log2cosh, and with no constant that cancels"
)
_TOO_NEAR = (
    "an order parameter is too near its bound for floating point: if x nears 1, let the free "
    "energy take one_minus_x"
)


class Cause(enum.Enum):
    """Why a piece of a branch ends."""

    CUT = enum.auto()  # The range ends, or the branch closes on itself.
    FOLD = enum.auto()  # Only a stretch ends so. An arc goes on through its folds.
    CROSSING = enum.auto()  # Another branch crosses it, as at a pitchfork.
    JUNCTION = enum.auto()  # An unknown reaches or leaves its wall.
    STABILITY = enum.auto()  # It is lost or gained in any other way, or a declared state ends.
    DOMAIN = enum.auto()  # It leaves the domain of the order parameters.
    BREAKING = enum.auto()  # A collapsed q₁ begins to leave q₀.
    COLLAPSING = enum.auto()  # q₁ is so near q₀ that the rest of the way cannot be resolved.
    LOST = enum.auto()


class Ending(NamedTuple):
    """One end of a piece: its cause, the unknown concerned if any, and why if it was lost."""

    cause: Cause
    unknown: int = -1
    reason: str = ""


class Arc(NamedTuple):
    """A piece of a branch with one active set, and with no crossing inside it."""

    system: DefiningSystem
    samples: list[Sample]
    endings: tuple[Ending, Ending]


# The rows of an arc's test functions. Each has one for every unknown, but the last has only one.
_OUTWARDS, _INWARDS, _DEAD_END, _EXISTS = range(4)


def course(branch: DefiningSystem, window: tuple[float, float]) -> Course:
    """How an arc is followed, within a window of places on the only axis."""
    active, (axis,) = branch.active, branch.frame.axes
    low, high = axis.ends

    def matters(sample: Sample) -> bool:
        """Whether it is within the range, or the outermost seeds, which lie just outside."""
        return bool(abs(sample.z[-1] - (low + high) / 2) <= 0.501 * (high - low))

    def escaped(sample: Sample) -> bool:
        if not matters(sample):
            return _runaway(active, sample, *_RUNAWAY_OUTSIDE) >= 0
        left = _to_the_border(axis, window, sample)
        stands_on_the_border = max(abs(sample.tangent[-1]), left) < _AT_THE_BORDER / 100
        return stands_on_the_border or _runaway(active, sample, *_RUNAWAY, left) >= 0

    return Course(
        np.array(window[:1]),
        np.array(window[1:]),
        functools.partial(longest_steps, branch),
        lambda sample: _tests(active, branch.frame.chart.collapsible, state_of(sample)),
        escaped,
        matters,
        looks_ahead=True,
    )


def _tests(active: ActiveSet, collapsible: np.ndarray, state: Evaluation) -> np.ndarray:
    """The test functions, row after row. An arc ends where a positive one falls to zero.

    - `_OUTWARDS`: a free unknown reaches its wall, or a held one is no longer pushed outwards. For
      a q₁ on its lower side, the gap to q₀ closes or else the collapsed state turns unstable.
    - `_INWARDS`: a held unknown is no longer pushed inwards, as on an unstable branch at q = 0.
    - `_DEAD_END`: a held unknown's root passes its bound, or a flat unknown ceases to be flat.
    - `_EXISTS`: an overlap that is not an unknown leaves its bounds, or a boundary state ends.
    """
    exists = [1 if state.inside else -1]
    if state.is_boundary:
        return np.array(exists)
    held, push = active.held != 0, state.push
    doubt = MAGNIFIED * state.noise
    collapsing = collapsible & (state.side < 0)
    if (np.abs(push) < 2 * doubt)[collapsing & held].any():
        # q₀ and q₁ may leave their bounds at the same place, as in the SK model. The other pushes
        # get the benefit of the doubt, so that the breaking is met first and names the transition.
        push = push + doubt * (held & state.regular)
    outwards = np.where(active.free, state.room, np.where(held, push, 1))
    of_the_step = np.where(held, state.replicon, state.gap - _COLLAPSED)
    may_pass = held & ~state.root_on_bound & ~state.pinnable
    dead_end = np.where(may_pass, DEEPEST - state.depth, 1)
    return np.concatenate(
        [
            np.where(collapsing, of_the_step, outwards),
            np.where(held & ~collapsing, -push, 1),
            np.where(active.flat, _STILL_FLAT - np.abs(push), dead_end),
            exists,
        ]
    )


def ending(branch: DefiningSystem, path: Path, window: tuple[float, float]) -> Ending:
    """What the end of a path means for its state."""
    active, last = branch.active, path.samples[-1]
    left = _to_the_border(branch.frame.axes[0], window, last)
    row, unknown = divmod(path.test, len(active.free)) if active.free.size else (_EXISTS, -1)
    tested = path.end is End.TEST
    if path.end is End.CROSSING:
        return Ending(Cause.CROSSING)
    at_a_junction = tested and row in (_OUTWARDS, _INWARDS)
    if path.end in (End.WINDOW, End.LOOP) or (left < _AT_THE_BORDER and not at_a_junction):
        return Ending(Cause.CUT)
    if of_a_step := _at_a_step_of_breaking(branch, path):
        return of_a_step
    if tested and (found := _at_a_test(active, path, row, unknown)):
        return found
    if (runaway := _runaway(active, last, *_RUNAWAY_ENDED, left)) >= 0:
        return Ending(Cause.DOMAIN, runaway)
    return Ending(Cause.LOST, reason=_TOO_NEAR if tested else path.reason)


def _at_a_step_of_breaking(branch: DefiningSystem, path: Path) -> Ending | None:
    """The ending, if a q₁ leaves or joins its q₀ there. A path that is lost while that gap is small
    and closing has met the rounding of m's equation, and counts as having arrived. So has one that
    ends there because the push on a held q₀ seems to turn, since that push is as small."""
    active, last, state = branch.active, path.samples[-1], state_of(path.samples[-1])
    if state.is_boundary:
        return None
    for unknown in np.flatnonzero(branch.frame.chart.collapsible & (state.side < 0)).tolist():
        tested = path.end is End.TEST and path.test == _OUTWARDS * len(active.free) + unknown
        if active.held[unknown] and tested:
            return Ending(Cause.BREAKING, unknown)
        if active.free[unknown]:
            closing = last.tangent @ active.along(unknown) < 0
            row, other = divmod(path.test, len(active.free))
            has_turned = row in (_OUTWARDS, _INWARDS) and active.held[other] != 0
            is_rounding = path.end is not End.TEST or has_turned
            unresolved = is_rounding and state.gap[unknown] < UNRESOLVED_GAP
            if tested or (closing and unresolved):
                return Ending(Cause.COLLAPSING, unknown)
    return None


def _at_a_test(active: ActiveSet, path: Path, row: int, unknown: int) -> Ending | None:
    """The ending at a test's zero, or None at a wall where the unknown cannot be held."""
    state = state_of(path.samples[-1])
    if row == _EXISTS:
        return Ending(Cause.STABILITY if state.is_boundary else Cause.DOMAIN)
    if row == _DEAD_END and not active.held[unknown]:
        return Ending(Cause.STABILITY)
    if row == _DEAD_END:
        # A root that has lain on its bound all along can have left it only by rounding.
        depths = np.array([state_of(sample).depth[unknown] for sample in path.samples])
        if len(depths) > 3 and np.median(np.abs(depths - 1)) < DEPTH_ROUNDING:
            return Ending(Cause.LOST, reason=_SWAMPED)
        return Ending(Cause.DOMAIN, unknown)
    if active.held[unknown] or state.regular[unknown] or state.pinnable[unknown]:
        return Ending(Cause.JUNCTION, unknown)
    return None


def _to_the_border(axis: Axis, window: tuple[float, float], sample: Sample) -> float:
    """How far a sample is from the window's edges, or from an end of the range at 0. The domain
    usually ends there, whether or not the model says so."""
    borders = [*window, *(end for end in axis.ends if end == 0)]
    return float(min(abs(sample.z[-1] - border) for border in borders))


def _runaway(
    active: ActiveSet, sample: Sample, far: float, speed: float, left: float = np.inf
) -> int:
    """The unknown that is leaving for infinity fastest while the place converges, or −1.

    The place must converge well short of the border, which is `left` away. A state that diverges
    only as the range ends, as it may at T → 0, has no capacity.
    """
    if not abs(sample.tangent[-1]) < min(speed, left / 1000):
        return -1
    coordinates, heading = sample.z[:-1], sample.tangent[:-1]
    outwards = np.where(np.abs(coordinates) > far, heading * np.sign(coordinates), 0)
    if outwards.max(initial=0) <= 0.1:
        return -1
    return int(np.flatnonzero(active.free)[outwards.argmax()])
