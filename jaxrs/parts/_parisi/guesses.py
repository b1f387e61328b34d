"""The trials of the search for a hierarchy, in their order, and where each of them begins."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.parts._parisi import nodes
from jaxrs.parts._parisi.equations import NO_CANDIDATE, Verdict
from jaxrs.parts._parisi.glass import Glass, Scale
from jaxrs.parts._parisi.hierarchy import NO_RAMP, Hierarchy
from jaxrs.parts._protocols import Known

MARGINAL = 1e-9
"""A replicon above minus this is not negative."""


class Base(enum.IntEnum):
    """The hierarchy that a trial adds to: the best so far of its kind."""

    SYMMETRIC, ONE_STEP, BEST = range(3)


class Move(enum.IntEnum):
    """How a trial is guessed. A block is a ramp or, with no ramps, all the steps that are left.

    The shares and factors in these guesses were found by trial. They can decide which root Newton's
    method reaches, but not where that root lies. `guessed` lists its guesses in this order.
    """

    BLOCK = 0  # An unstable level is split into a block.
    STEP = 1  # It is split into one step.
    NEW_LEVEL = 2  # A level is added where that gains most.
    SPREAD = 3  # A block takes the place of the only step.
    EXPECTED = 4  # A block where the glass expects one, whatever the base.
    WIDE_STEP = 5  # One step from a small overlap to a large one, whatever the base.
    DEEP = 6  # Replica symmetry, with a large overlap.
    SHALLOW = 7  # The same with a small one.
    REMEMBERED = 8  # The hierarchy that was found last.
    PRUNED = 9  # The same without its narrowest slot.


_FIRST, _LAST, _WORST = range(3)  # Which level is split. The worst is the least stable.


def _rows(base: Base, level: int, *moves: Move) -> list[tuple[int, int, int]]:
    return [(base, move, level) for move in moves]


TRIALS = np.array(
    [
        # Across a transition the hierarchy has one slot more than it had, or one fewer.
        *_rows(Base.BEST, _WORST, Move.REMEMBERED, Move.BLOCK, Move.NEW_LEVEL, Move.PRUNED),
        # A continuous onset grows from an unstable symmetric state.
        *_rows(
            Base.SYMMETRIC, _FIRST, Move.EXPECTED, Move.DEEP, Move.SHALLOW, Move.BLOCK, Move.STEP
        ),
        *_rows(Base.ONE_STEP, _WORST, Move.SPREAD),
        # A discontinuous one does not. It may give a better step to spread.
        *_rows(Base.SYMMETRIC, _FIRST, Move.NEW_LEVEL, Move.WIDE_STEP),
        *_rows(Base.ONE_STEP, _WORST, Move.SPREAD),
        # Beyond Gardner's transition, either level of that step may break.
        *((Base.ONE_STEP, move, at) for move in (Move.BLOCK, Move.STEP) for at in (_LAST, _FIRST)),
        *_rows(Base.ONE_STEP, _FIRST, Move.NEW_LEVEL),
        # Two more rounds of growth serve a mixture that breaks in several pieces.
        *2 * _rows(Base.BEST, _WORST, Move.BLOCK, Move.NEW_LEVEL, Move.STEP),
    ]
)
"""A row of a base, a move and a level for each."""


class _Split(NamedTuple):
    """A level of a hierarchy that is to become some slots, which reach so far down and up in depth.
    Their x passes through `middle`, unless that is NaN."""

    old: Hierarchy
    level: Any
    is_block: Any
    down: Any
    up: Any
    is_wanted: Any
    middle: Any = np.nan


def guessed(
    glass: Glass,
    known: Known,
    steps: float,
    remembered: tuple[Hierarchy, Array],
    base: tuple[Hierarchy, Verdict, Array],
    move: Array,
    where: Array,
) -> tuple[Hierarchy, Array]:
    """The start of a trial, and whether it is worth trying.

    `remembered` and `base` each end with whether there is one. The move is traced, so every kind of
    guess is made, and one is chosen.
    """
    (last, is_known), (old, verdict, exists), scale = remembered, base, glass.scale(known)
    level = jnp.minimum(jnp.stack([0, old.used, jnp.argmin(verdict.replicons)])[where], old.used)
    is_unstable = exists & (verdict.replicons[level] < -MARGINAL)
    first, end = glass.expected(known, steps)
    splits = [
        _unstable_level(old, level, verdict, scale, is_unstable, is_block=True),
        _unstable_level(old, level, verdict, scale, is_unstable, is_block=False),
        _new_level(old, old.spans(glass, known), verdict, exists),
        _spread(old, scale, is_unstable),
        _Split(_symmetric(old, first), 0, True, 0.0, end - first, end > 1.1 * first),
        _Split(_symmetric(old, 0.05 * scale.deep), 0, False, 0.0, 0.95 * scale.deep, True),
    ]
    split = chosen(splits, jnp.minimum(move, Move.WIDE_STEP))
    guesses = [
        (_with_slots(split), split.is_wanted),
        (_symmetric(old, scale.deep), True),
        (_symmetric(old, 0.01 * scale.deep), ~exists | glass.rivals),
        (last, is_known),
        (pruned(last), is_known & (last.used > 0) & ~exists),
    ]
    return chosen(guesses, jnp.maximum(move - Move.WIDE_STEP, 0))  # type: ignore[no-any-return]


def _unstable_level(
    old: Hierarchy, level: Array, verdict: Verdict, scale: Scale, is_unstable: Array, is_block: bool
) -> _Split:
    """It is split by an amount that grows with its instability, but not as far as a neighbour."""
    width, depths = 2 * jnp.log1p(jnp.abs(verdict.replicons[level])), old.depths
    below = depths[level] - jnp.append(0, depths)[level]
    above = jnp.where(level < old.used, depths[level + 1], scale.ceiling) - depths[level]
    reach = jnp.where(level == 0, 1 - 0.5 / (_added(old, is_block) + 1), 0.5)
    down = jnp.minimum(0.7 * width, reach * below)
    has_room = (old.used < len(old.widths)) & ((old.ramp == NO_RAMP) | (not is_block))
    up = jnp.minimum(width - down, 0.6 * above)
    return _Split(old, level, is_block, down, up, is_unstable & has_room)


def _new_level(old: Hierarchy, spans: Any, verdict: Verdict, exists: Array) -> _Split:
    """That is a split of its neighbour in which only one side moves."""
    (starts, widths), interval = spans, verdict.gain_interval
    place = starts[interval] + old.descent(widths)[0][interval] @ nodes.basis(verdict.gain_time)
    level = jnp.clip(interval - 1, 0, old.used)
    shift = place - old.depths[level]
    is_wanted = exists & (old.used < len(old.widths)) & (verdict.gain > NO_CANDIDATE)
    return _Split(old, level, False, jnp.maximum(-shift, 0), jnp.maximum(shift, 0), is_wanted)


def _spread(step: Hierarchy, scale: Scale, is_unstable: Array) -> _Split:
    """The block is a little wider than the step, and has its m in the middle."""
    width, old = step.widths[0], _symmetric(step, step.first)._replace(own=step.own)
    down = jnp.minimum(width / 4, step.first / 2)
    up = jnp.minimum(1.25 * width, 0.9 * (scale.ceiling - step.first))
    is_more_than_a_step = step.rise.size > 0 or len(step.widths) > 1
    return _Split(old, 0, True, down, up, is_unstable & is_more_than_a_step, step.x[0, 0])


def chosen(trees: Sequence[Any], index: Array) -> Any:
    """One of some trees that have the same structure, by a traced index."""
    return jax.tree.map(lambda *leaves: jnp.stack(leaves)[index], *trees)


def either(condition: Array, yes: Any, no: Any) -> Any:
    """`jnp.where` for two trees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), yes, no)


def pruned(old: Hierarchy) -> Hierarchy:
    """The hierarchy without its narrowest slot."""
    gone, slots = jnp.argmin(jnp.where(old.in_use, old.widths, np.inf)), jnp.arange(len(old.widths))
    kept = jnp.minimum(slots + (slots >= gone), slots[-1])
    ramp = jnp.where(old.ramp == gone, NO_RAMP, old.ramp - (old.ramp > gone))
    new = old._replace(used=old.used - 1, ramp=ramp)
    return new._replace(widths=old.widths[kept] * new.in_use).with_x(old.x[kept])


def _symmetric(like: Hierarchy, depth: Any) -> Hierarchy:
    blank = like.with_numbers(jnp.zeros_like(like.numbers))
    return blank._replace(
        used=jnp.asarray(0), ramp=jnp.asarray(NO_RAMP), first=jnp.asarray(depth, float)
    )


def _added(old: Hierarchy, is_block: Any) -> Array:
    """The slots that a split adds."""
    return jnp.where(is_block & (old.rise.size == 0), len(old.widths) - old.used, 1)


def _with_slots(split: _Split) -> Hierarchy:
    """The hierarchy after a split. The new slots are equally wide, and their x rises from that of
    the slot before them."""
    old, level, is_block, down, up, _, middle = split
    added, is_ramp = _added(old, is_block), is_block & (old.rise.size > 0)
    index = jnp.arange(len(old.depths))
    within = jnp.clip(index - level, 0, added)
    depths = old.depths[index - within]
    depths += jnp.where(index - within == level, within / added * (down + up) - down, 0)

    def shape(left: Any) -> Array:
        """x over its top value, with a share of the way left: roughly that of a cold SK model."""
        return jnp.exp(-left * (down + up) / 2) * (1 - left / 2)

    x = jnp.pad(old.x, ((1, 1), (0, 0)), constant_values=(0, 1))
    low, high = x[level, -1], x[level + 1, 0]
    height = jnp.where(jnp.isnan(middle), (high - low) / 2, middle / shape(0.5))
    times = jnp.where(is_ramp, old.descent((down + up)[None])[0][0] / (down + up), 0.5)
    rising = low + height * shape(1 - (within[:-1, None] + times) / added)
    is_new = (index[:-1] >= level) & (index[:-1] < level + added)
    ramp = jnp.where(is_ramp, level, old.ramp + added * (old.ramp >= level))
    new = old._replace(used=old.used + added, ramp=ramp, first=depths[0])
    new = new._replace(widths=jnp.diff(depths) * new.in_use)
    return new.with_x(jnp.where(is_new[:, None], rising, old.x[(index - within)[:-1]]))
