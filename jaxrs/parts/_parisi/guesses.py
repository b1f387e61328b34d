"""The trials of the search for a hierarchy, in their order, and where each of them begins."""

import enum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.parts._parisi import nodes
from jaxrs.parts._parisi.equations import Verdict
from jaxrs.parts._parisi.glass import Glass
from jaxrs.parts._parisi.hierarchy import NO_RAMP, Hierarchy
from jaxrs.parts._protocols import Known

MARGINAL = 1e-9
"""A replicon above minus this is not negative."""


class Base(enum.IntEnum):
    """The hierarchy that a trial adds to: the best so far of its kind."""

    SYMMETRIC, ONE_STEP, BEST = range(3)


class Move(enum.IntEnum):
    """How a trial is guessed. A block is a ramp or, with no ramps, all the steps that are left."""

    REMEMBERED = 0
    EXPECTED = 1  # A block where the glass expects one.
    DEEP = 2  # Replica symmetry, with a large overlap.
    SHALLOW = 3  # The same with a small one.
    BLOCK = 4  # An unstable level is split into a block.
    STEP = 5  # It is split into one step.
    NEW_LEVEL = 6  # A level is added where that gains most.
    WIDE_STEP = 7  # One step from a small overlap to a large one, whatever the base.
    SPREAD = 8  # A block takes the place of the only step.
    PRUNED = 9  # The remembered hierarchy, without its narrowest slot.


_FIRST, _LAST, _WORST = range(3)  # The level that is split.

_FROM_MEMORY = Move.REMEMBERED, Move.BLOCK, Move.NEW_LEVEL, Move.PRUNED

TRIALS = np.array(
    [
        # Across a transition the hierarchy has one slot more than it had, or one fewer.
        *((Base.BEST, move, _WORST) for move in _FROM_MEMORY),
        *((Base.SYMMETRIC, move, _FIRST) for move in Move if Move.EXPECTED <= move <= Move.STEP),
        (Base.ONE_STEP, Move.SPREAD, _WORST),
        *((Base.SYMMETRIC, move, _FIRST) for move in (Move.NEW_LEVEL, Move.WIDE_STEP)),
        (Base.ONE_STEP, Move.SPREAD, _WORST),
        *((Base.ONE_STEP, move, at) for move in (Move.BLOCK, Move.STEP) for at in (_LAST, _FIRST)),
        (Base.ONE_STEP, Move.NEW_LEVEL, _FIRST),
        *2 * [(Base.BEST, move, _WORST) for move in (Move.BLOCK, Move.NEW_LEVEL, Move.STEP)],
    ]
)
"""A row of a base, a move and a level for each."""

SYMMETRIC_TRIALS = 1 + TRIALS[:, 1].tolist().index(Move.SHALLOW)
"""So many of them are enough where no step is allowed."""


def guessed(
    glass: Glass,
    known: Known,
    steps: float,
    base: Hierarchy,
    verdict: Verdict,
    exists: Array,
    move: Array,
    where: Array,
) -> tuple[Hierarchy, Array]:
    """The start of a trial, and whether it is worth trying. A base that `exists` has a verdict."""
    scale, level = (
        glass.scale(known),
        jnp.stack([0, base.used, jnp.argmin(verdict.replicons)])[where],
    )
    is_wide, is_spread = move == Move.WIDE_STEP, move == Move.SPREAD
    is_new_level = (move == Move.NEW_LEVEL) | is_wide
    is_needed = jnp.where(is_new_level, verdict.gain > -1, verdict.replicons[level] < -MARGINAL)
    # A level is split by an amount that grows with its instability.
    width = 2 * jnp.log1p(jnp.abs(verdict.replicons[level]))

    old = either(is_wide, _symmetric(base, scale.deep / 20), base)
    old = either(is_spread, _symmetric(base, base.first)._replace(own=base.own), old)
    is_expected, (first, last) = move == Move.EXPECTED, glass.expected(known, steps)
    old = either(is_expected, _symmetric(base, jnp.asarray(first)), old)
    level, depths, spare = jnp.minimum(level, old.used), old.depths, len(old.widths) - old.used
    is_block = (move == Move.BLOCK) | is_spread | is_expected
    is_ramp = is_block & (old.rise.size > 0)
    added = jnp.where(is_block & ~is_ramp, spare, 1)

    below = depths[level] - jnp.append(0, depths)[level]
    above = jnp.where(level < old.used, depths[level + 1], scale.ceiling) - depths[level]
    down = jnp.minimum(0.7 * width, jnp.where(level == 0, 1 - 0.5 / (added + 1), 0.5) * below)
    up = jnp.minimum(width - down, 0.6 * above)
    down = jnp.where(is_spread, jnp.minimum(base.widths[0] / 4, below / 2), down)
    up = jnp.where(is_spread, jnp.minimum(1.25 * base.widths[0], 0.9 * above), up)
    down, up = jnp.where(is_expected, 0, down), jnp.where(is_expected, last - first, up)

    # A new level is the same as a split that moves only one side.
    (starts, widths), interval = old.spans(glass, known), verdict.gain_interval
    place = starts[interval] + old.descent(widths)[0][interval] @ nodes.basis(verdict.gain_time)
    level = jnp.where(is_new_level, jnp.clip(interval - 1, 0, old.used), level)
    shift = jnp.where(is_wide, scale.deep, place) - depths[level]
    down = jnp.where(is_new_level, jnp.maximum(-shift, 0), down)
    up = jnp.where(is_new_level, jnp.maximum(shift, 0), up)

    has_room = exists & (spare > is_spread) & ~(is_ramp & (old.ramp != NO_RAMP))
    is_symmetric = (move == Move.DEEP) | (move == Move.SHALLOW)
    is_wanted = is_symmetric | is_wide | ((has_room | (exists & is_spread & is_ramp)) & is_needed)
    is_wanted = jnp.where(is_expected, last > 1.1 * first, is_wanted)
    is_wanted &= ~((move == Move.SHALLOW) & exists & ~jnp.asarray(glass.rivals))
    symmetric = _symmetric(base, jnp.where(move == Move.DEEP, 1, 0.01) * scale.deep)
    middle = jnp.where(is_spread, base.x[0, 0], np.nan)
    return either(
        is_symmetric, symmetric, _split(old, level, added, is_ramp, (down, up), middle)
    ), is_wanted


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


def _symmetric(like: Hierarchy, depth: Array) -> Hierarchy:
    blank = like.with_numbers(jnp.zeros_like(like.numbers))
    return blank._replace(used=jnp.asarray(0), ramp=jnp.asarray(NO_RAMP), first=depth)


def _split(
    old: Hierarchy,
    level: Array,
    added: Array,
    is_ramp: Array,
    by: tuple[Array, Array],
    middle: Array,
) -> Hierarchy:
    """The hierarchy with some equal slots in place of a level, which is split `by` so much down
    and up. Their x rises from that of the slot before them, through `middle` unless that is NaN."""
    index, (down, up) = jnp.arange(len(old.depths)), by
    within = jnp.clip(index - level, 0, added)
    depths = old.depths[index - within]
    depths += jnp.where(index - within == level, within / added * (down + up) - down, 0)

    def shape(left: Any) -> Array:
        """That of the SK model in the cold, with a share of the way still left."""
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
