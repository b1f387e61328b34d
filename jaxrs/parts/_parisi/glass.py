"""What a model must tell of itself, for its hierarchy of overlaps to be found.

A hierarchy is Parisi's function x(q). Along it a spin or a weight feels a field of variance q̂(q),
in which its term is φ. The means below are over that field.

    Γ(q) = ⟨φ′²⟩ − q,      δ(βf) = −½ ∫δx Γ dq̂,      ρ = −dΓ/dq = 1 − (dq̂/dq) ⟨φ″²⟩.

So Γ vanishes at each overlap that occurs, which is called a level. ρ is the replicon.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs.parts._parisi.grid import Fineness
from jaxrs.parts._protocols import Known


class Scale(NamedTuple):
    """How an overlap q is measured by its depth, ln[(size + offset − floor)/(size + offset − q)].

    In the cold the hierarchy crowds towards the size, and it is smooth in the depth.
    """

    floor: Any  # The least overlap.
    size: Any  # The overlap of a replica with itself.
    offset: Any  # Nothing changes on a finer scale than this.
    deep: Any  # The depth of a typical glassy state, at which searches begin.
    ceiling: Any  # The greatest depth.

    def distance(self, depth: Array) -> Array:
        """size − q"""
        return (self.size + self.offset - self.floor) * jnp.exp(-depth) - self.offset


class Path(NamedTuple):
    """A hierarchy as a row of intervals of q, each crossed as a time τ goes from 0 to 1.

    Its arrays have a row for each interval, and a column for each of the `nodes` in τ. The first
    interval lies below the least level, and has x = 0. The last lies above the greatest, and has
    the `Glass.last_x`. Any interval may have no length.
    """

    q: Array
    distance: Array  # size − q
    room: Array  # dq/d depth, which is that plus the offset.
    lengths: Array  # Of each interval.
    share: Array  # dq/dτ over that length.
    x: Array

    @property
    def rate(self) -> Array:
        """dq/dτ"""
        return self.lengths[:, None] * self.share


class Profile(NamedTuple):
    """How a glass answers a path. The arrays have the shape of the path's.

    On a sphere it is simpler to compare the conjugates than the overlaps. Then Γ is the difference
    of those, and it counts with dq in place of dq̂.
    """

    potential: Array  # βf
    origin: Array  # Γ at the start of the path.
    last: Array  # Γ at the last level, or 0 if that says nothing new.
    replicon: Array  # ρ
    bend: Array  # dρ/dq
    bend_per_x: Array  # ∂(dρ/dq)/∂x(q), with φ held.
    measure: Array  # dq̂/dq
    unit: Array  # ρ times this is the replicon as a pure number: 1 on a grid, χ² on a sphere.
    own_residuals: Array  # The equations of the glass's own unknowns.
    own_unit: Any = 1.0  # A change of those by so much is as large as a change of a depth by 1.
    density: Callable[[Array], Array] | None = None  # Of the field at the end of the path.
    mse: Array | None = None  # Of a network whose weights are not on a sphere.


class Glass:
    """A mean-field glass. Its methods find the parameters and any other unknowns in `known`.

    Attributes:
        from_floor: Whether its path begins at the least possible overlap. Otherwise the first
            interval has no length.
        rivals: Whether k steps may have several maxima that are worth comparing.
        one_branch: Whether a single one of those is the highest at all parameters, so that it can
            be followed from point to point with no new comparison.
        continuous: Whether its symmetry is known to break only in one continuous piece.
        is_ground_state: Whether it is the limit T → 0, in which βx takes the place of x.
        crowding: How much the nodes of a wide interval crowd towards its end.
        own_count: How many unknowns of its own it has. Each starts at 0.
        slopes: The model's other order parameters. The first of its own unknowns are the slopes of
            the free energy in these.
        curves: The names of its further outputs, which are for drawing.
    """

    from_floor, is_ground_state = True, False
    rivals, one_branch, continuous = False, False, False
    crowding, own_count = 0.0, 0
    slopes: tuple[str, ...] = ()
    curves: tuple[str, ...] = ()

    def scale(self, known: Known) -> Scale:
        """That of its overlaps."""
        raise NotImplementedError

    def beyond(self, known: Known, depth: Array) -> Array:
        """How much deeper than its greatest overlap a further cluster is looked for."""
        raise NotImplementedError

    def expected(self, known: Known, steps: float) -> tuple[Any, Any]:
        """Roughly the depths of its least and its greatest overlap, if it is known to be broken
        in one piece. Otherwise the second is not the greater."""
        return 0.0, 0.0

    def last_x(self, known: Known, distance: Array, own: Array) -> Array:
        """x above the greatest overlap, which lies at this distance from the size."""
        return jnp.ones(())

    def least_of_a_ramp(self, known: Known) -> Any:
        """The overlap at which a ramp would begin as the first slot, or NaN if there is no closed
        form. A first level that lies higher is unstable."""
        return jnp.nan

    def profile(self, known: Known, path: Path, own: Array, fineness: Fineness) -> Profile:
        """Its answer to a path."""
        raise NotImplementedError

    def densities(self, known: Known, path: Path, profile: Profile) -> Mapping[str, Array]:
        """The outputs that `curves` names."""
        return {}

    def finished(self, outputs: dict[str, Array], path: Path) -> dict[str, Array]:
        """The outputs, with any part of the hierarchy that the glass has kept to itself."""
        return outputs
