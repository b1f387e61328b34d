"""The stages of `solve`, composed for a block of a sweep's points.

`search` is the whole of `solve`. `follow` and `offer` begin at guesses instead, and verify only the
states that could be the answer. They always give the equilibrium, so a sweep with `init` or another
`Options.state` only searches.

The candidates are the rows of a `Lanes`. A `table` lists those of each point, and is filled up with
−1, which is a spare row that counts as never tried.
"""

import functools
from typing import Any

import numpy as np

from jaxrs._problem.options import Options
from jaxrs._problem.status import Status
from jaxrs._solve import locate, ranking, record
from jaxrs._solve.candidate import PENDING, REPEATED, Candidate
from jaxrs._solve.inquiry import errors
from jaxrs._solve.lanes import Lanes
from jaxrs._solve.machine import Machine
from jaxrs._solve.ranking import Boundaries, Choice
from jaxrs._solve.search import search
from jaxrs._solve.solver import Solver
from jaxrs._solve.tasks import Task
from jaxrs._solve.tolerances import ACCURACY, AHEAD, NEAR_TIE, SAME_WHEN_LOCATED
from jaxrs._sweep.findings import Findings, Guesses, distance
from jaxrs._sweep.grid import Grid


class Stages:
    """They write to the `findings`. Their points are sorted flat indices, each given once."""

    def __init__(self, solver: Solver, machine: Machine, grid: Grid, options: Options) -> None:
        self._solver, self._machine, self._grid = solver, machine, grid
        self._chart, self._state, self._evidence = solver.chart, options.state, options.evidence
        outputs = solver.landscape.outputs
        columns = outputs.unpack(np.arange(outputs.size))
        self._wanted = np.concatenate([columns[name].ravel() for name in solver.outputs])
        self._errors = options.errors
        size = len(self._wanted) * (1 + options.errors) + options.evidence * (
            len(record.EFFORT) + 1
        )
        self.findings = Findings(grid.count, self._chart.unknowns.size, size, solver.agreement)

    def search(self, points: np.ndarray, trusting: bool) -> None:
        """Locate, verify and rank the states that the starts lead to."""
        machine, found = self._machine, self.findings
        survey, init = machine.survey(points), self._grid.packed_inits(self._chart, points)
        positions = self._solver.starts(machine, points, init)
        aim = self._solver.aim(init is not None)
        lanes, table = search(machine, points, positions, survey, aim, trusting)
        candidates = lanes[table]
        choices = self._solver.rank(candidates, survey.declared, init, self._state + 1)
        choice = Choice(*(field[-1] for field in choices))
        found.searched[points], found.unique[points] = True, survey.unique
        found.rivals[points], found.sizes[points] = choice.rival, choice.size
        self._write(points, candidates, choice)
        stable, vague = candidates.status == Status.OK, self._is_vague(candidates.root.flat)
        vague |= (candidates.units > 1).any(axis=-1)  # A guess would not know its unit.
        failed = (choice.status != Status.OK) & (survey.admission == Status.OK)
        found.hard[points] = failed | (stable & vague).any(axis=1)
        found.forget(points)
        # Of the two rules that agreed, the coarser will do for a neighbour.
        self._keep(lanes, np.where(stable & ~vague, table, -1), lanes.levels - 1)

    def follow(self, points: np.ndarray, guesses: Guesses) -> np.ndarray:
        """Track the guesses to the states of the points, and choose among those.

        Returns the points at which something went wrong, and which need a search.
        """
        found, survey = self.findings, self._machine.survey(points)
        admitted = survey.admission == Status.OK
        found.unique[points] = survey.unique
        if not admitted.all():
            guesses = guesses.only(np.isin(guesses.points, points[admitted]))
        lanes, table, lost = self._tracked(points, guesses)
        self._verify_the_best(lanes, table, survey.declared)
        found.forget(points)
        self._keep(lanes, table, lanes.levels)
        lone = self._is_lone(lanes, table, survey.declared) & ~found.searched[points]
        if lone.any():
            outputs = lanes.field(lanes.columns.outputs)[table[lone, 0]]
            found.answer(points[lone], outputs[:, self._wanted], Status.OK, outputs[:, -1])
        if len(rest := np.flatnonzero(~lone)):
            declared = Boundaries(*(field[rest] for field in survey.declared))
            lost[rest] |= self._choose(points[rest], lanes[table[rest]], declared)
        return points[lost]

    def offer(self, points: np.ndarray, guesses: Guesses) -> tuple[np.ndarray, np.ndarray]:
        """Try guesses at points that have their answers, and keep any state that is new there.

        Returns the points that gained one, and those that need a search.
        """
        found = self.findings
        barred = np.isin(found.status[guesses.points], (Status.OUT_OF_DOMAIN, Status.DIVERGES))
        lanes, table, lost = self._tracked(points, guesses.only(~barred))
        columns, fresh = lanes.columns, table[table >= 0]
        positions = lanes.positions(fresh).T
        apart = np.abs(found.nearest(lanes.points[fresh], positions)[0] - positions)
        known = apart < SAME_WHEN_LOCATED + 2 * lanes.field(columns.root.rounding)[fresh].T
        fresh = fresh[~known.all(axis=0)]
        lanes.run(fresh, Task.SCORE)
        scores = lanes.field(columns.outputs[-1])
        fresh = fresh[scores[fresh] != np.inf]
        before = found.counts[points]
        self._keep(lanes, lanes.table(points, fresh), lanes.levels)
        best = found.scores[lanes.points[fresh]]
        contested = np.unique(lanes.points[fresh[~self._loses(scores[fresh], best)]])
        troubled = points[lost]
        if len(contested):
            troubled = np.union1d(troubled, self.follow(contested, found.states(contested)))
        return points[found.counts[points] > before], troubled

    def _tracked(
        self, points: np.ndarray, guesses: Guesses
    ) -> tuple[Lanes, np.ndarray, np.ndarray]:
        """Track and classify: a table of the distinct stable states, and the points that lost one.

        An offer may lead to another state or to an unstable one, since its own may have ended. But
        if Newton's method fails, or a smooth branch is not where it should be, a search is needed.
        """
        lanes = Lanes.from_guesses(self._machine, guesses.points, guesses.positions, guesses.levels)
        columns = lanes.columns
        lanes.walk(np.arange(len(lanes.points)))
        converged, stable, blocked, flat = (
            lanes.field(x)[:-1] != 0
            for x in (
                columns.walk.converged,
                columns.root.stable,
                columns.root.blocked,
                columns.root.flat,
            )
        )
        vague = self._is_vague(flat)
        is_state = converged & stable & ~blocked & ~vague
        moved = distance(lanes.positions(slice(-1)).T, guesses.positions.T)
        astray = np.isfinite(guesses.radii) & ~(is_state & (moved <= guesses.radii))
        lost = np.zeros(len(points), bool)
        lost[np.searchsorted(points, lanes.points[~converged | vague | astray])] = True
        table = lanes.table(points, np.flatnonzero(is_state))
        if table.shape[1] > 1:
            several = np.flatnonzero(table[:, 1] >= 0)
            candidates = lanes[table[several]]
            same = locate.coincide(candidates, np.asarray(SAME_WHEN_LOCATED), flat=True)
            table[several] = np.where(np.tril(same, -1).any(axis=2), -1, table[several])
            table = lanes.table(points, table[table >= 0])
        return lanes, table, lost

    def _verify_the_best(self, lanes: Lanes, table: np.ndarray, declared: Boundaries) -> None:
        """Verify and observe the best state of each point, and any that nearly ties with it.

        A root that turns out to lie outside its bounds is struck from the table. `status` and
        `scores` are views, which change as the lanes are run.
        """
        status, scores = lanes.field(lanes.columns.status), lanes.field(lanes.columns.outputs[-1])
        of_boundaries = np.where(declared.exist, declared.outputs[..., -1], np.inf)
        best_boundary = np.fmin.reduce(of_boundaries, axis=1, initial=np.inf)
        contested = ((table >= 0).sum(axis=1) + np.isfinite(best_boundary) > 1)[:, None] & (
            table >= 0
        )
        lanes.run(table[contested], Task.SCORE)
        table[scores[table] == np.inf] = -1  # An overlap has left its bounds.
        while True:  # Verifying may change a score, and with it the order.
            standing = np.where(np.isin(status[table], (Status.OK, PENDING)), scores[table], np.inf)
            best = np.fmin(np.fmin.reduce(standing, axis=1), best_boundary)[:, None]
            chosen = table[(status[table] == PENDING) & ~self._loses(scores[table], best)]
            if not len(chosen):
                return
            lanes.finish(chosen)

    def _is_lone(self, lanes: Lanes, table: np.ndarray, declared: Boundaries) -> np.ndarray:
        """Which points have one verified state and nothing else, so that there is nothing to rank.

        Most do, and ranking them would take a tenth of the time of a cheap model.
        """
        if self._evidence or self._errors or self._chart.fixable.any():  # Ranking writes these.
            return np.zeros(len(table), bool)
        status, scores = lanes.field(lanes.columns.status), lanes.field(lanes.columns.outputs[-1])
        verified = (status[table[:, 0]] == Status.OK) & ~np.isnan(scores[table[:, 0]])
        return verified & (table[:, 1:] < 0).all(axis=1) & ~declared.exist.any(axis=1)

    def _choose(
        self, points: np.ndarray, candidates: Candidate, declared: Boundaries
    ) -> np.ndarray:
        """Write the best of some tracked states. Returns whether each point had a failure."""
        choice = Choice(*(x[0] for x in ranking.rank(self._chart, candidates, declared, 0, 1)))
        self.findings.sizes[points] = choice.size
        self._write(points, candidates, choice, self._overrules(points, choice))
        failed = ~np.isin(candidates.status, (Status.OK, PENDING, REPEATED))
        return failed.any(axis=1) | (choice.status != Status.OK)

    def _overrules(self, points: np.ndarray, choice: Choice) -> np.ndarray:
        """Whether the best of some tracked states replaces the answer that a point has.

        A state does if it is no worse, and if it also beats the starts that failed in a search. A
        failure does only if it was heading for a better state. A tie is left to the search at a
        `hard` point, since only its many starts can tell which outputs are determined.
        """
        found, ok = self.findings, choice.status == Status.OK
        old, new = found.scores[points], np.where(ok, choice.outputs[:, -1], choice.rival)
        margin = found.margin(AHEAD, points)
        first = np.isnan(old) & (ok | ~found.searched[points])
        no_worse = ok & ~found.hard[points] & (new <= old + margin)
        beaten = ok & (found.rivals[points] < new - margin)
        return (first | no_worse | (new < old - margin)) & ~beaten

    def _write(
        self, points: np.ndarray, candidates: Candidate, choice: Choice, chosen: Any = ...
    ) -> None:
        """Record the answers of the points that a mask has `chosen`, by default of all."""
        found, values = self.findings, choice.outputs[:, self._wanted]
        if self._errors:
            parameters = functools.partial(self._grid.gather, self._grid.fields)
            estimate = errors.estimated(self._solver, parameters, points, candidates, choice)
            values = np.hstack([values, estimate[:, self._wanted]])
        if self._evidence:
            effort = record.effort_of_choice(self._chart, candidates, choice)
            values = np.column_stack([values, effort, found.searched[points]])
        scores = choice.outputs[chosen, -1]
        found.answer(points[chosen], values[chosen], choice.status[chosen], scores)

    def _keep(self, lanes: Lanes, table: np.ndarray, levels: np.ndarray) -> None:
        for column in table.T:
            own = column[column >= 0]
            self.findings.add(lanes.points[own], lanes.positions(own), levels[own])

    def _is_vague(self, flat: np.ndarray) -> np.ndarray:
        """Whether a state is one of a continuum. Only many starts can tell which outputs it has."""
        return (flat & ~self._chart.fixable).any(axis=-1)

    def _loses(self, scores: np.ndarray, best: np.ndarray) -> np.ndarray:
        """Whether a score that has not been verified is surely worse. NaN is not."""
        near = NEAR_TIE * max(self._solver.agreement / ACCURACY, 1)
        return scores > best + near * (1 + np.abs(best))
