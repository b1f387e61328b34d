"""The unknowns of a hierarchy: a few slots, each a step of breaking or a continuous ramp.

Over a step x(q) is a constant m, and the overlaps at its two ends are levels that occur. Over a
ramp x(q) rises smoothly, and every overlap occurs. The slots that are in use come first.

    level               0          1          2
    q        ├──────────┼──────────┼──────────┼──────────┤
    slot                     0          1
    interval      0          1          2          3            of the `Path`
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.parts._parisi import nodes
from jaxrs.parts._parisi.glass import Glass, Path
from jaxrs.parts._protocols import Known

NO_RAMP = -1


class Hierarchy(NamedTuple):
    """The first three fields are its form, and the others its `numbers`, in their order.

    Each x is held as (x / last x) exp[(greatest depth − its depth)/2]. That is of order 1 at a low
    temperature too, where x itself falls as the square root of the distance from the size.
    """

    used: Array  # The number of slots in use.
    ramp: Array  # The slot that is a ramp, or `NO_RAMP`.
    crowding: Array  # As for `Glass`.
    first: Array  # The depth of the least overlap.
    widths: Array  # In depth, of each slot.
    step_x: Array  # The held x of each slot that is a step.
    rise: Array  # The same at the nodes of the ramp. It is empty if the ansatz has none.
    own: Array  # The glass's own unknowns.

    @classmethod
    def blank(cls, glass: Glass, slots: int, ramps: bool) -> "Hierarchy":
        """One with no slot in use, whose numbers are all 0."""
        sizes = (slots, slots, nodes.COUNT * ramps, glass.own_count)
        form = map(jnp.asarray, (0, NO_RAMP, glass.crowding))
        return cls(*form, *map(jnp.zeros, ((), *sizes)))

    @property
    def numbers(self) -> Array:
        """The continuous unknowns in one vector."""
        return jnp.hstack(self[3:])

    def with_numbers(self, numbers: Array) -> "Hierarchy":
        """The same slots with other `numbers`."""
        first, *others = jnp.split(numbers, np.cumsum([x.size for x in self[3:-1]]))
        return Hierarchy(*self[:3], first[0], *others)

    @property
    def in_use(self) -> Array:
        """Which slots are."""
        return jnp.arange(len(self.widths)) < self.used

    @property
    def is_ramp(self) -> Array:
        """Which slots are."""
        return jnp.arange(len(self.widths)) == self.ramp

    @property
    def depths(self) -> Array:
        """Of the levels at the ends of the slots."""
        return self.first + jnp.cumsum(jnp.append(0, self.widths * self.in_use))

    @property
    def x(self) -> Array:
        """Parisi's x over the last x, for each slot and each node. It is 1 in an unused slot."""
        below = (self.depths[:-1] - self.depths[-1])[:, None]
        x = self.step_x[:, None] * jnp.exp(below / 2) * np.ones(nodes.COUNT)
        if self.rise.size:
            rising = self.rise * jnp.exp((below + self.descent(self.widths)[0]) / 2)
            x = jnp.where(self.is_ramp[:, None], rising, x)
        return jnp.where(self.in_use[:, None], x, 1)

    def with_x(self, x: Array) -> "Hierarchy":
        """The same levels with another `x`."""
        above = (self.depths[-1] - self.depths[:-1])[:, None]
        held = x * jnp.exp((above - self.descent(self.widths)[0]) / 2)
        rise = jnp.where(self.is_ramp[:, None], held, 0).sum(axis=0)[: self.rise.size]
        return self._replace(
            step_x=jnp.where(self.in_use & ~self.is_ramp, held[:, 0], 0), rise=rise
        )

    def spans(self, glass: Glass, known: Known) -> tuple[Array, Array]:
        """The depth at which each interval of the path begins, and its width in depth."""
        depths, below = self.depths, self.first * glass.from_floor
        widths = jnp.hstack([below, self.widths * self.in_use, glass.beyond(known, depths[-1])])
        return jnp.append(self.first - below, depths), widths

    def path(self, glass: Glass, known: Known) -> Path:
        """The same hierarchy as functions of τ."""
        scale, (starts, widths) = glass.scale(known), self.spans(glass, known)
        deeper, pace = self.descent(widths)
        depth, falling = starts[:, None] + deeper, pace * jnp.exp(-deeper)
        whole = scale.size + scale.offset - scale.floor
        distance = scale.distance(depth)
        x = jnp.pad(self.x, ((1, 1), (0, 0)), constant_values=(0, 1))
        return Path(
            q=scale.floor - whole * jnp.expm1(-depth),
            distance=distance,
            room=whole * jnp.exp(-depth),
            lengths=-whole * jnp.exp(-starts) * jnp.expm1(-widths),
            share=falling / nodes.total(falling)[:, None],
            x=x * glass.last_x(known, distance[-1, 0], self.own),
        )

    def descent(self, widths: Array) -> tuple[Array, Array]:
        """How much deeper each node of some intervals lies than its start, and the slope of that in
        τ over the width. A little crowding is always there, since its formula is 0/0 with none."""
        share, pace = nodes.crowded(0.1 + self.crowding * jnp.log1p(widths))
        return widths[:, None] * share, pace
