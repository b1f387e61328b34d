"""A grid cut into boxes, each of which is solved, sent and stored as a whole."""

import math
from typing import NamedTuple

import numpy as np

_MOST_NUMBERS = 2**21  # In a chunk, which sets the memory that a stored sweep takes.
_USUAL_COUNT = 64  # Of chunks, so that a small grid of a slow model is saved often too.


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


def chunks_of(shape: tuple[int, ...], wanted: int | None, batch: int, numbers: int) -> Chunks:
    """Chunks of at most the wanted number of points, or else of some batches that suit the grid.

    A point has so many `numbers`. The last dimensions are kept whole, as far as they fit.
    """
    usual = min(max(math.prod(shape) // _USUAL_COUNT, 16 * batch), _MOST_NUMBERS // numbers)
    room, sides = wanted or max(usual, batch), []
    for total in reversed(shape):
        pieces = -(-total // max(room, 1))
        sides.append(-(-total // pieces))
        room //= total
    return Chunks(shape, tuple(reversed(sides)))
