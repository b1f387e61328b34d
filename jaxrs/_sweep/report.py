"""Where the time of a sweep went."""

import collections
import contextlib
import dataclasses
import time
from collections.abc import Iterator


@dataclasses.dataclass
class Report:
    """The seconds and the points of each part of the work, summed over the chunks.

    Attributes:
        mended: The points at which an audit found that a state had been missed.
    """

    seconds: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    points: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    mended: int = 0

    @contextlib.contextmanager
    def timing(self, part: str, points: int = 0) -> Iterator[None]:
        """Count some work towards a part."""
        begun = time.perf_counter()
        yield
        self.seconds.update({part: time.perf_counter() - begun})
        self.points[part] += points

    def add(self, other: "Report") -> None:
        """Take in the report of another process."""
        self.seconds.update(other.seconds)
        self.points.update(other.points)
        self.mended += other.mended

    def __str__(self) -> str:
        lines = [f"{'part':<12}{'seconds':>9}{'points':>14}"]
        lines += [f"{k:<12}{self.seconds[k]:>9.2f}{self.points[k]:>14,}" for k in self.points]
        return "\n".join([*lines, f"The audits mended {self.mended:,} points."])
