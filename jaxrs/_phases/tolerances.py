"""The tolerances that several steps of continuation share.

A place is a coordinate on an `Axis`, so a difference of places is a relative change of the
parameter. A number that only one step uses stands beside that step.
"""

from jaxrs._solve.tolerances import EDGE

WALL = EDGE / 2
"""The gap from a bound at which an unknown is held, since its coordinate never gets there."""

SAME_PLACE = 2e-7
"""Places this close are one. Holding an unknown at its wall moves a transition by less."""

SAME_NODE = 5 * SAME_PLACE
"""The ends of two branches that are this close meet. Each was located by itself."""

ROUGH_NODE = 1e-4
"""How far rounding may move a junction, in a formula that loses digits near its bound."""

DEPTH_ROUNDING = 1e-3
"""That of `Evaluation.depth`. A root whose depth is this near 1 lies on the bound."""

UNRESOLVED_GAP = 0.02
"""Below this gap q₁ − q₀ the equation of m, which is of third order in it, may be all rounding."""

SAME_POINT = 1e-4
"""Points of a plane are one if they differ by less than this share of each range."""
