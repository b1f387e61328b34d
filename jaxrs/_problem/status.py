"""Why a point is or is not to be trusted."""

import enum
from typing import Any

import numpy as np


class Status(enum.IntEnum):
    """The verdict on one point. The codes are fixed; `message` says what to try."""

    OK = 0
    NOT_COMPUTED = 1
    OUT_OF_DOMAIN = 2
    NO_SOLUTION = 3
    NOT_CONVERGED = 4
    UNSTABLE = 5
    INACCURATE = 6
    DEGENERATE = 7
    NOT_FINITE = 8
    DIVERGES = 9
    AT_BOUND = 10
    AT_INFINITY = 11
    AT_JUMP = 12
    BLOCKED = 13
    NOT_UNIQUE = 14
    NOT_EQUILIBRATED = 15

    @property
    def message(self) -> str:
        """The cause in words."""
        return _MESSAGES[self]


def tally(codes: Any) -> list[str]:
    """A line for each status in an array, with its count."""
    flat = np.ravel(codes)  # It may be vast, and `bincount` would make it eight times as large.
    counts = np.array([np.count_nonzero(flat == int(code)) for code in Status])
    return [
        f"{counts[code]:,} of {counts.sum():,} {code.name}: {code.message}"
        for code in map(Status, np.flatnonzero(counts).tolist())
    ]


_MESSAGES = {
    Status.OK: "converged, accurate and stable",
    Status.NOT_COMPUTED: "this point has not been computed",
    Status.OUT_OF_DOMAIN: "a parameter is NaN, outside its domain, or at odds with another",
    Status.NO_SOLUTION: (
        "no such state was found: the search left the domain, as it does past a capacity or with "
        "a wrong sign or role. jaxrs.check tells which"
    ),
    Status.NOT_CONVERGED: (
        "the iteration did not converge: try init= or Options(starts=...), or for an optimum "
        "another start or Options(steps=...)"
    ),
    Status.UNSTABLE: "every stationary point found is unstable: jaxrs.check tries other roles",
    Status.INACCURATE: (
        "an integral did not converge: if its integrand hides a sharp feature behind another "
        "nonlinear function, give gaussian_mean the center and width of that feature"
    ),
    Status.DEGENERATE: "rounding leaves the state uncertain, as it does near a critical point",
    Status.NOT_FINITE: (
        "the free energy or its derivatives are not finite at any start: check the bounds, and "
        "that the formula holds at these parameters, as a minimised loss must be convex"
    ),
    Status.DIVERGES: "the state diverges here: its outputs grow without limit",
    Status.AT_BOUND: "the optimum lies on a bound of the parameters' domain",
    Status.AT_INFINITY: "the optimum lies at infinity: the objective falls to a limit, or for ever",
    Status.AT_JUMP: "the optimum lies at a first-order jump, on its better side",
    Status.BLOCKED: "the objective is still falling where the model or the objective fails",
    Status.NOT_UNIQUE: "this is one optimum of many: along some direction the objective is flat",
    Status.NOT_EQUILIBRATED: (
        "independent starts of a simulation disagree, as they do in a glassy phase: try more "
        "Options(steps=...), or a smaller size"
    ),
}
