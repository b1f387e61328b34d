"""A grid cut into boxes, each of which is solved, sent and stored as a whole."""

import bisect
import math
from typing import NamedTuple

import numpy as np

_MOST_NUMBERS = 2**22  # In a chunk, which sets the memory that a stored sweep takes.
_USUAL_COUNT = 64  # Of chunks, so that a small grid of a slow model is saved often too.
_FEWEST = 8
_SHORTEST_SIDE = 16


class Chunks(NamedTuple):
    """The shapes of the grid and of one chunk. Chunks are numbered in the grid's order."""

    whole: tuple[int, ...]
    one: tuple[int, ...]

    @property
    def counts(self) -> tuple[int, ...]:
        """Along each dimension."""
        return tuple(-(-total // part) for total, part in zip(self.whole, self.one, strict=True))

    @property
    def total(self) -> int:
        """How many there are."""
        return math.prod(self.counts)

    def place(self, index: int) -> tuple[int, ...]:
        """Its number along each dimension."""
        return tuple(map(int, np.unravel_index(index, self.counts)))

    def region(self, index: int) -> tuple[slice, ...]:
        """Its part of the grid."""
        sides = zip(self.place(index), self.one, self.whole, strict=True)
        return tuple(slice(k * part, min((k + 1) * part, total)) for k, part, total in sides)

    def points(self, index: int) -> int:
        """How many it holds."""
        return math.prod(side.stop - side.start for side in self.region(index))


def usual_points(count: int, batch: int, numbers: int, following: bool) -> int:
    """The default size of a chunk, in a grid of `count` points that hold so many numbers each.

    A sweep that is `following` branches must search all the faces of each chunk, so it takes fewer
    and larger ones.
    """
    points = max(count // _USUAL_COUNT, 16 * batch)
    if following:
        points = max(points, min(count // _FEWEST, 1024 * batch))
    return max(min(points, _MOST_NUMBERS // numbers), batch)


def chunks_of(shape: tuple[int, ...], most: int) -> Chunks:
    """Chunks of at most so many points, and as near to cubes as the grid allows.

    Small ones are nearly all faces in any case, so they keep the last dimensions whole instead.
    """

    def volume(side: int) -> int:
        return math.prod(min(total, side) for total in shape)

    side = bisect.bisect_right(range(max(shape, default=0) + 1), most, key=volume) - 1
    longest, room, sides = side if side >= _SHORTEST_SIDE else most, most, []
    for total in reversed(shape):
        pieces = -(-total // max(min(room, longest), 1))
        sides.append(-(-total // pieces))
        room //= sides[-1]
    return Chunks(shape, tuple(reversed(sides)))
