"""A sweep that follows every branch from the points that it searches.

1. Search the anchors, and let them offer their states to one another.
2. Fill in the other points by tracking the states of known neighbours. Search where that fails.
3. Search the probes, which leave no room for a large island of states to hide.
4. Spread: wherever a state does not go on smoothly to the next point, offer it there, until no
   point gains a state.
5. Audit: search random points. If one gets another answer, spread from there and audit again.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from jaxrs._problem.status import Status
from jaxrs._sweep.batches import run_batches
from jaxrs._sweep.findings import Findings, Guesses
from jaxrs._sweep.lattice import Guesser
from jaxrs._sweep.report import Report
from jaxrs._sweep.stages import Stages

_AUDITED_SHARE, _FEWEST_AUDITED = 1e-3, 16


class Neighbourhood(Protocol):
    """How the points lie: a `Lattice` or a `Cloud`."""

    anchors: np.ndarray
    probes: np.ndarray

    def passes(self) -> Iterator[tuple[np.ndarray, Guesser]]: ...

    def offers(self, found: Findings, points: np.ndarray, anchors: bool, both: bool) -> Guesses: ...

    def neighbours(self, points: np.ndarray) -> np.ndarray: ...


class Follower:
    """Runs the stages over all points, in blocks of about so many `lanes`, on several threads."""

    def __init__(
        self,
        stages: Stages,
        starts: int,
        lanes: tuple[int, int],
        threads: int,
        report: Report,
        advance: Callable[[int], object],
    ) -> None:
        self._stages, self._found, self._starts = stages, stages.findings, starts
        self._lanes, self._threads, self._report, self._advance = lanes, threads, report, advance
        self._advancing = threading.Lock()

    def search_all(self) -> None:
        """A full search at every point."""
        self._search("searching", np.arange(len(self._found.status)))

    def follow(self, around: Neighbourhood) -> None:
        """The five steps above."""
        found = self._found
        self._search("anchors", around.anchors, trusting=True)
        if len(around.anchors) < len(found.status):
            self._spread(around, around.anchors, anchors=True)
        troubled = [self._track(points, guess) for points, guess in around.passes()]
        # A few searches take as long as a batch of them, so they wait for the last pass.
        left = np.sort(np.concatenate([around.anchors[:0], *troubled]))
        self._search("searching", left, trusting=True)
        self._search("probes", around.probes[~found.unique[around.probes]])
        self._spread(around, np.flatnonzero(~found.unique | found.hard))
        random = np.random.default_rng(0)
        while len(missed := self._audit(random)):
            before = found.scores.copy()
            if found.unique[missed].any():  # The model's promise is false.
                found.unique[:] = False
            self._spread(around, missed, both=True)
            self._report.mended += len(missed) + found.differ(..., before).sum()

    def _search(self, part: str, points: np.ndarray, trusting: bool = False) -> None:
        """Search those that have not been. They keep any state that the starts do not reach.

        An audit is not `trusting`, so that it may show a promise of a unique state to be false.
        """
        found, stages = self._found, self._stages
        points = points[~found.searched[points]]

        def job(block: np.ndarray) -> None:
            known = found.states(block)
            stages.search(block, trusting)
            nearest = found.nearest(known.points, known.positions.T)[0].T
            known = known.only(~(np.abs(nearest - known.positions) < 1e-6).all(axis=1))
            if len(known.points):
                stages.offer(np.unique(known.points), known)

        self._run(part, job, points, self._starts)

    def _track(self, points: np.ndarray, guess: Guesser) -> np.ndarray:
        """Returns the points that need a search."""
        troubled = [points[:0]]

        def job(block: np.ndarray) -> None:
            troubled.append(self._stages.follow(block, guess(self._found, block)))

        self._run("tracking", job, points, len(self._found.positions))
        return np.concatenate(troubled)

    def _spread(
        self, around: Neighbourhood, points: np.ndarray, anchors: bool = False, both: bool = False
    ) -> None:
        found = self._found
        while len(points):
            gained, troubled = self._offer(around, points, anchors, both)
            if not anchors:  # What made one point hard may hold at the next, unseen by tracking.
                troubled = np.union1d(troubled, around.neighbours(points[found.hard[points]]))
            troubled = troubled[~found.searched[troubled]]
            before = found.counts[troubled], found.scores[troubled]
            self._search("searching", troubled)
            changed = (found.counts[troubled] != before[0]) | found.hard[troubled]
            changed |= found.differ(troubled, before[1])
            points, both = np.union1d(gained, troubled[changed]), True

    def _offer(
        self, around: Neighbourhood, points: np.ndarray, anchors: bool, both: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """One wave of offers. Returns the points that gained a state, and those to be searched."""
        parts: dict[int, Guesses] = {}  # By block, so that their order is the same in every run.

        def compare(block: np.ndarray) -> None:
            parts[block[0]] = around.offers(self._found, block, anchors, both)

        self._run("comparing", compare, points, 1)
        offers = Guesses.joined([parts[first] for first in sorted(parts)])
        offers = offers.only(np.argsort(offers.points, kind="stable"))
        results = [(points[:0], points[:0])]

        def job(block: np.ndarray) -> None:
            own = np.arange(*np.searchsorted(offers.points, [block[0], block[-1] + 1]))
            results.append(self._stages.offer(block, offers.only(own)))

        targets = np.unique(offers.points)
        self._run("offering", job, targets, len(offers.points) // max(len(targets), 1) + 1)
        gained, troubled = (np.sort(np.concatenate(x)) for x in zip(*results, strict=True))
        return gained, troubled

    def _audit(self, random: np.random.Generator) -> np.ndarray:
        """Search some points that were only tracked. Returns those whose answer changed."""
        found = self._found
        tracked = np.flatnonzero(~found.searched)
        count = min(max(int(_AUDITED_SHARE * len(tracked)), _FEWEST_AUDITED), len(tracked))
        points = np.sort(random.choice(tracked, count, replace=False))
        before = found.scores[points]
        self._search("auditing", points)
        return points[found.differ(points, before)]

    def _run(
        self, part: str, job: Callable[[np.ndarray], None], points: np.ndarray, width: int
    ) -> None:
        """Share out points that take `width` lanes each."""
        fewest, most = (max(lanes // width, 1) for lanes in self._lanes)
        blocks = -(-len(points) // (most * self._threads)) * self._threads
        size = max(-(-len(points) // max(blocks, 1)), fewest)

        def counted(numbers: np.ndarray) -> None:
            block = points[numbers]
            new = np.count_nonzero(self._found.status[block] == Status.NOT_COMPUTED)
            job(block)
            with self._advancing:
                self._advance(int(new))

        if len(points):
            with self._report.timing(part, len(points)):
                run_batches(counted, len(points), size, self._threads, warm=True)
