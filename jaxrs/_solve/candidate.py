"""A candidate: one start or guess, on its way to a verdict.

It goes through rounds. A round is a walk of Newton's method with one quadrature rule, and the next
round takes the next finer rule. The first only locates a root. A candidate is accepted when two
later rounds agree on its position and on every output. A guess from neighbouring points counts as
located already, and is checked by the twin of its rule, which is cheaper than a finer one.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxrs._numerics import newton, rules
from jaxrs._problem.status import Status
from jaxrs._solve.chart import Chart
from jaxrs._solve.root import blank_root
from jaxrs._solve.tolerances import ACCURACY, LOCATED

PENDING = int(Status.NOT_COMPUTED)
DUPLICATE = -1
"""The status of a candidate that has reached the root of another."""
REPEATED = -2
"""That of a start which is never tried, since it could only repeat an earlier one."""

LASTING = ("tried", "home", "units", "steps")
"""The fields that a candidate keeps when it begins again."""

_MOST_NODES = {1: 16384, 2: 1024, 3: 160}  # For each integral, by how deep they nest.
_RETRIES = {0: 0, 1: 6, 2: 3}


class Candidate(NamedTuple):
    """Its fields are JAX arrays in a kernel, and NumPy arrays, with leading axes, between calls."""

    status: Any
    start: Any
    guessed: Any
    tried: Any  # 0 for one of the first starts, or else how many had been tried with it.
    home: Any  # The position that it leapt from, or 0. It is empty unless `Chart.metric`.
    units: Any  # The scale of each unknown, or 0 for the usual. Empty unless one is `unscaled`.
    rule: Any  # Of its present round, or of its last if it is finished.
    rounds: Any  # Those in a row that have converged. A guess begins with 1.
    steps: Any  # Of all its finished rounds.
    outputs: Any  # Of its last round. The last is its score.
    doubt: Any  # How much the score changed in that round.
    held: Any  # These two are of the root from which its present round began.
    rounding: Any
    walk: newton.Walk

    @property
    def level(self) -> Any:
        """Of its rule."""
        return self.rule % rules.TWIN

    @property
    def position(self) -> Any:
        return self.walk.position

    @property
    def root(self) -> Any:
        """The `Root` that its last step predicted."""
        return self.walk.report


class Ladder(NamedTuple):
    """The levels of the rules that a search takes. A kernel has them as arguments."""

    first: Any
    last_start: Any  # The finest with which a start that failed is tried again.
    last: Any
    located: Any = LOCATED  # The tolerance of the first round.
    short_patience: Any = 25  # The steps of a round, if there is another way to try.
    agreement: Any = ACCURACY  # That of two rules, at which a root is accepted.


def finest_level(depth: int) -> int:
    """The finest rule that is worth its time, for integrals that nest so deep."""
    return rules.level_with(_MOST_NODES.get(depth, 96))


def ladder_from(first: int, depth: int) -> Ladder:
    """With no integrals, the levels only count the rounds."""
    last = max(finest_level(depth), first + (2 if depth else 4))
    return Ladder(first, min(first + _RETRIES.get(depth, 1), last - 2), last)


def restarted(chart: Chart, candidate: Candidate, level: Any) -> Candidate:
    """A candidate that is back at its start, with another rule."""
    kept = {name: getattr(candidate, name) for name in LASTING}
    return unstarted(chart, candidate.start, level)._replace(**kept)


def unstarted(chart: Chart, start: Any, level: Any) -> Candidate:
    """A candidate that is about to take its first step."""
    root, no = blank_root(chart), np.asarray(False)
    return Candidate(
        status=np.asarray(PENDING),
        start=start,
        guessed=no,
        tried=np.asarray(0),
        home=np.zeros(chart.metric),
        units=np.zeros(chart.unknowns.size * chart.unscaled.any()),
        rule=np.asarray(0) + level,
        rounds=np.asarray(0),
        steps=np.asarray(0),
        outputs=np.full(chart.landscape.outputs.size, np.nan),
        doubt=np.zeros(()),
        held=root.held,
        rounding=root.rounding,
        walk=newton.begin(start, root),
    )
