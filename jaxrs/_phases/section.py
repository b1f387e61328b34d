"""All states along one axis, with their critical points."""

from jaxrs._numerics.curves import Failure
from jaxrs._phases import critical, equilibrium
from jaxrs._phases.branches import Cause, explore
from jaxrs._phases.critical import Critical
from jaxrs._phases.frame import Frame
from jaxrs._phases.seeds import Seeder
from jaxrs._phases.stretches import Stretch, stretches

_AT_THE_END = 1e-9  # A critical point this near the range is in it.


class Section:
    """The branches over a frame's only axis.

    They are followed over a margin too, which joins those that fold outside the range.

    Attributes:
        lost: What could not be followed, where and why.
    """

    def __init__(self, frame: Frame, seeder: Seeder, seeds: int, margin: float) -> None:
        self.frame = frame
        self._low, self._high = frame.axes[0].ends
        arcs, self.lost = explore(frame, seeder, seeds, margin)
        self._whole: list[Stretch] = []
        for arc in arcs:
            try:
                self._whole += list(stretches(arc)) if len(arc.samples) > 1 else []
            except Failure as failure:
                self._lose(arc.samples[0].z[-1], f"further on, {failure}")
            for sample, tip in zip((arc.samples[0], arc.samples[-1]), arc.tips, strict=True):
                if tip.cause is Cause.LOST and self._covers(sample.z[-1]):
                    self._lose(sample.z[-1], tip.reason)
        self._inside = [
            stretch.part(self._low, self._high, 1e-13)
            for stretch in self._whole
            if stretch.high > self._low + 1e-13 and stretch.low < self._high - 1e-13
        ]
        self._reigns = equilibrium.reigns(self._inside)
        self._found = [*critical.at_tips(self._whole), *critical.first_order(self._reigns)]
        self._critical: dict[str, list[Critical]] = {}

    def marked(self) -> list[tuple[list[Stretch], str]]:
        """The stretches in the range, in order, each equilibrium, metastable or unstable."""
        return equilibrium.marked(self._inside, self._reigns, [x.place for x in self._found])

    def critical(self, kind: str) -> list[Critical]:
        """The points of a kind, or the zeros of the output with that name."""
        if kind not in self._critical:
            output = "entropy" if kind == critical.ZERO_ENTROPY else kind
            same = critical.ZERO_ENTROPY if output == "entropy" else kind
            points = [point for point in self._found if point.kind == same]
            if kind not in critical.STRUCTURAL:
                near = [x for x in self._whole if x.high >= self._low and x.low <= self._high]
                points += critical.zeros(near, output, same)
            self._critical[kind] = critical.distinct([x for x in points if self._covers(x.place)])
        return self._critical[kind]

    def _covers(self, place: float) -> bool:
        return self._low - _AT_THE_END <= place <= self._high + _AT_THE_END

    def _lose(self, place: float, reason: str) -> None:
        self.lost.append(f"a branch was lost at {self.frame.describe([place])}: {reason}")
