"""A parameter's range, and the coordinate in which it is continued."""

import math
from typing import NamedTuple

import numpy as np

from jaxrs._problem.declarations import Parameter, in_domain

DRAWN_STEPS = 40
"""The steps across a range that make a smooth drawing."""

_LONGEST_STEP = 0.25  # Within the range, a step changes the parameter by a quarter at most.
_PAST_ZERO = 1e-6  # The margin beyond an end at 0, where many formulas stop making sense.
_LARGEST = 1e12  # An unbounded parameter is followed no farther than this.


class Axis(NamedTuple):
    """A parameter's range. Its coordinate, arcsinh(value / scale), is called a place.

    That is a logarithm far from 0, so a range over many decades is followed evenly.
    """

    name: str
    low: float
    high: float
    scale: float
    domain: Parameter
    steps: int = DRAWN_STEPS  # The least number of steps across the range.

    @classmethod
    def over(cls, name: str, low: float, high: float, domain: Parameter) -> "Axis":
        """An axis with the scale that suits its range."""
        scale = min(abs(low), abs(high)) if low * high > 0 else min(high - low, 1)
        return cls(name, low, high, scale, domain)

    def coordinate(self, value: float) -> float:
        """The place of a value."""
        return math.asinh(value / self.scale)

    def value(self, place: float) -> float:
        """The inverse of `coordinate`, exact at the ends and never outside the domain."""
        value = self.scale * math.sinh(min(max(place, -700), 700))  # Beyond that, sinh overflows.
        for end in (self.low, self.high):
            if math.isclose(value, end, rel_tol=1e-15):
                return end
        return min(max(value, self.domain.lower), self.domain.upper)

    def slope(self, place: float) -> float:
        """d value / d place"""
        return math.hypot(self.scale, self.value(place))

    @property
    def ends(self) -> tuple[float, float]:
        """The places at which the range ends."""
        return self.coordinate(self.low), self.coordinate(self.high)

    @property
    def edges(self) -> tuple[float, float]:
        """The places at which the parameter's domain ends. They may be infinite."""
        return self.coordinate(self.domain.lower), self.coordinate(self.domain.upper)

    def window(self, margin: float) -> tuple[float, float]:
        """The ends with a margin, which stops halfway to the edge of the domain."""
        (low, high), (lowest, highest) = self.ends, self.edges
        return (
            low - min(margin, (low - lowest) / 2, margin if low else _PAST_ZERO),
            high + min(margin, (highest - high) / 2, margin if high else _PAST_ZERO),
        )

    def longest_step(self, place: float) -> float:
        """It makes `steps` steps in the place and in the value, and grows outside the range."""
        low, high = self.ends
        even = min(high - low, (self.high - self.low) / self.slope(place)) / self.steps
        return min(even, _LONGEST_STEP) + max(low - place, place - high, 0)

    def whole(self) -> "Axis":
        """The same coordinate over the parameter's whole domain, just inside any open edge."""
        edges = np.clip([self.domain.lower, self.domain.upper], -_LARGEST, _LARGEST)
        inward = np.where(in_domain(self.domain, edges), 0, 1e-9 * self.scale) * [1, -1]
        low, high = (edges + inward).tolist()
        return self._replace(low=low, high=high)
