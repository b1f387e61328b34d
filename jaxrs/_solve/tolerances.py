"""Every tolerance of the engine: what counts as converged, equal, tied or on a bound.

A length is measured in the chart, where each unknown is a logit, a logarithm or an arcsinh. It is
therefore relative for a variable with a bound. It is divided by `Root.length` where the variable's
scale is far below that of its chart. An error of a score or an equation is relative to the size of
the free energy's terms, which `sizes.py` finds. So none depends on units. The numbers that only
steer a search, and decide nothing about an answer, stand beside the rule that uses them.
"""

ACCURACY = 1e-8
"""What `ok` promises by default: two rules agree this well on the root and on every output."""

TWIN_AGREEMENT = 0.2
"""The share of that which is asked of two rules that are equally fine. Neither is then far better
than their difference, so the demand is stricter. Their mean is the answer."""

LOOSE_AGREEMENT = 0.05
"""The share of a looser `Options.tolerance` that is asked of two rules. It is chosen where they
converge slowly, and there the finer is not much better, and two may agree by chance."""

SLOW_AGREEMENT = 0.01
"""The share of the accuracy that is asked of very fine rules. Across a kink that they do not know
of, their errors scatter, and one pair in ten agrees by chance. For a smooth integrand this costs
one more level at most, since each level squares the error."""

LOCATED = 3e-3
"""The Newton step at which the coarsest rule has located a root. It is no better than that."""

TRACKED = 1e-6
"""The last Newton step before a root's outputs are first taken. The error that it leaves is its
square, which is far below the accuracy."""

SAME_WHEN_LOCATED, SAME_WHEN_TRACKED = 1e-3, 1e-6
"""Two roots this near each other are one. Each is far above the error that those steps leave."""

SETTLED = 1e-4
"""A finer rule that moves a root by less than this cannot change its stability."""

EDGE = 1e-8
"""A root this near a bound, for the variable's scale, is extrapolated to and not stepped onto.
Nearer, the derivatives of √q z have lost too many digits."""

NEAR_A_BOUND = 1e-4
"""Within this gap, an equation that is regular at the bound is linear up to it."""

ON_A_BOUND = 1e-14
"""An extrapolated root whose gap is smaller than this is put exactly on its bound."""

REGULAR = 1e-6
"""The most that a slope may change across the gap to a bound, for it to count as linear."""

DERIVATIVE_GAP = 1e-5
"""The distance from a bound at which derivatives are taken. It balances the error of extrapolating
against the rounding of second derivatives."""

RESIDUAL_ROUNDING = 4e-15
"""The rounding error of a saddle equation: some twenty operations in float64."""

USUAL_ROUNDING = 1 / 16
"""The share of that which is usual: about one unit in the last place."""

OUTPUT_ROUNDING = 1e-12
"""That of an output, which may be a difference of terms as large as f."""

LARGEST_PURE_TERM = 1e4
"""Any other output is taken to be a sum of terms as large as 1 + |f|, but no larger than this."""

EDGE_ROUNDING = 1e-10
"""That of an output which is extrapolated to a bound."""

MAGNIFIED = EDGE**-0.5 / 40
"""How much the square root of a collapsed q₁ − q₀ magnifies the rounding of every equation. The
divisor is empirical: the SK model shows a quarter of this."""

FLAT_IN_M = 1e-4
"""At the edge of a collapsed step, m keeps less than this share of its usual effect on f."""

CANCELLED = 1e6
"""Where the terms of f exceed their sum by this factor, an equation may only seem to be flat."""

FADED = 1e8
"""An equation whose slopes are below this many times its rounding vanishes with a bound's gap."""

TIE = 1e-13
"""Scores this close are equal, and the larger order parameters win."""

SCORE_ROUNDING = 1e-15
"""That of a score, relative to itself. It matters only if a large constant has been added."""

EQUAL_VARIABLES = 1e-7, 1e-10
"""The relative and absolute difference within which order parameters cannot break such a tie."""

NEAR_TIE = 1e-5
"""A state whose unverified score is this near the best is verified too. Its rule was accurate at a
neighbouring point, so this allows for an error that has grown a thousandfold."""

AHEAD = 1e-9
"""A start that failed withholds the answer if its score is better by this much."""

WITHIN_SIGHT = 0.1
"""If the Newton step of a start that failed is shorter than this, there is a root near it."""

UNDETERMINED = 1e-4
"""An output that differs by this much between states along a flat direction has no value."""


def agreement_for(tolerance: float) -> float:
    """How well two rules must agree, for an answer to be within a tolerance."""
    return min(tolerance, max(LOOSE_AGREEMENT * tolerance, ACCURACY))
