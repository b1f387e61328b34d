"""Variables that a model extremises by a method of its own, such as Parisi's hierarchy."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from jaxrs._problem.declarations import Formula


@dataclasses.dataclass(frozen=True, eq=False)
class Inner:
    """The engine only remembers such variables, and hands them back as the next first guess.

    It keeps them as one hidden order parameter, in so small a unit that no test of convergence or
    of continuity notices them. They are checked through the outputs that they give.

    Attributes:
        name: Of that order parameter.
        solve: A formula that gives its solved value, the slopes of the free energy there in the
            other order parameters, and the free energy. The first two must be differentiable.
        state: A hidden observable that holds all that one costly evaluation gives. It is a mapping,
            with the free energy under "potential", so that this need not be evaluated apart.
        accuracy: The absolute difference within which two rules agree on an output.
        looser: The same for the outputs that are only for drawing.
        transitions: Hidden outputs that pass through 0 at a continuous transition. Each has a kink
            there, since the state changes its form. If the first element of the order parameter is
            k units, the method keeps to the form that is stable before the k-th of them. That
            output is then smooth, and its zero can be followed as a line.
        form: The output that says which form a state has, and so names a phase.
        advice: What a user is told if `solve` gives NaN.
    """

    UNIT: ClassVar[float] = 1e-20
    # It is declared on (−1, 1), where the coordinate of so small an x is ln[(1 + x)/(1 − x)] = 2x.
    COORDINATE_PER_VALUE: ClassVar[float] = 2.0

    name: str
    solve: Formula
    state: str
    accuracy: float
    looser: Mapping[str, float]
    transitions: tuple[str, ...]
    form: str
    advice: str

    def allowance(self, output: str) -> float:
        """The absolute difference that two rules may have in an output."""
        is_hidden = output == self.name or output in self.transitions
        return np.inf if is_hidden else self.looser.get(output, self.accuracy)
