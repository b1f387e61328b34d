"""The whole search at some points, led by the host. `traced.py` does the same under `jit`."""

import numpy as np

from jaxrs._problem.status import Status
from jaxrs._solve import explore, locate, units
from jaxrs._solve.candidate import DUPLICATE, PENDING, REPEATED
from jaxrs._solve.lanes import Lanes, placed
from jaxrs._solve.machine import Machine
from jaxrs._solve.tasks import Survey, Task

_LARGEST_GENERATION = 512
_MOST_COMPARED = 2**23  # Pairs of coordinates that are compared at once, for their memory.


def search(
    machine: Machine,
    points: np.ndarray,
    positions: np.ndarray,
    survey: Survey,
    aim: locate.Aim,
    trusting: bool = False,
) -> tuple[Lanes, np.ndarray]:
    """Follow the starts at these positions to their verdicts, and then as many more as are wanted.

    A `trusting` search takes a model's word that a state is unique. It then tries the other
    scattered starts only where the first has failed.

    Returns the lanes, and a table with a row of them for each point, filled up with −1.
    """
    lanes = Lanes(machine, points.repeat(positions.shape[1]))
    table = np.arange(len(lanes.points)).reshape(positions.shape[:2])
    lanes.begin(slice(-1), positions.reshape(table.size, -1), machine.ladder.first)
    first = locate.first_status(positions, survey.admission)
    is_spare = survey.unique[:, None] & (first == PENDING) & (table > table[:, :1])
    is_spare &= trusting and aim is locate.Aim.BEST
    lanes.field(lanes.columns.status)[table] = np.where(is_spare, REPEATED, first)
    _settle(machine, lanes, table)

    def is_done() -> np.ndarray:
        return survey.unique & (lanes.field(lanes.columns.status)[table] == Status.OK).any(axis=1)

    if (is_needed := is_spare & ~is_done()[:, None]).any():
        lanes.field(lanes.columns.status)[table[is_needed]] = PENDING
        _settle(machine, lanes, table[is_needed.any(axis=1)])
    if aim is locate.Aim.GIVEN:
        return lanes, table
    open_ = np.flatnonzero((survey.admission == Status.OK) & ~is_done())
    return lanes, _explored(machine, lanes, table, open_, aim is locate.Aim.EVERY)


def _explored(
    machine: Machine, lanes: Lanes, table: np.ndarray, open_: np.ndarray, every: bool
) -> np.ndarray:
    """The table with the later starts of the `open_` rows, in generations that double in size."""
    chart, first = machine.chart, table.shape[1]
    tried, count = first, explore.generation_size(chart)
    while True:
        known = _distinct(lanes, table[open_])
        going = explore.wanted(chart, lanes[known], first, every) > tried
        open_, known = open_[going], known[going]
        if not len(open_):
            return table
        if tried >= max(explore.MOST_STARTS, 4 * first):
            # A list of states may be incomplete, but none is vouched for while better ones appear.
            crowded = known[explore.wanted(chart, lanes[known], first, False) > tried]
            status = lanes.field(lanes.columns.status)
            status[crowded[status[crowded] == Status.OK]] = Status.NOT_CONVERGED
            return table
        new = np.full((len(table), count), -1)
        pairs = len(open_) * (known.shape[1] + count) ** 2 * chart.unknowns.size
        parts = min(pairs // _MOST_COMPARED + 1, len(open_))
        for part in np.array_split(np.arange(len(open_)), parts):
            new[open_[part]] = _generation(machine, lanes, known[part], first, tried, count)
        # Only a lone point is asked for the fate of every start.
        table = np.hstack([table, new if len(table) == 1 else _distinct(lanes, new)])
        tried, count = tried + count, min(2 * count, _LARGEST_GENERATION)


def _generation(
    machine: Machine, lanes: Lanes, known: np.ndarray, first: int, tried: int, count: int
) -> np.ndarray:
    """Try `count` later starts beside each row of known candidates, and return their lanes."""
    points, columns = lanes.points[known[:, 0]], lanes.columns
    later = explore.later_starts(machine.chart, lanes[known], tried - first, count)
    positions = placed(machine, points, later.values, later.defaults, guessed=True)
    new = lanes.add(points.repeat(count))
    lanes.begin(new, positions.reshape(len(new), -1), machine.ladder.first)
    new = new.reshape(len(points), count)
    lanes.field(columns.tried)[new] = tried + count
    lanes.field(columns.home)[new], lanes.field(columns.units)[new] = later.homes, later.units
    lanes.field(columns.walk.radius)[new] = explore.FIRST_RADIUS
    _settle(machine, lanes, np.hstack([known, new]))
    return new


def _distinct(lanes: Lanes, table: np.ndarray) -> np.ndarray:
    """The same rows, without the candidates that met another or were never tried."""
    kept = lanes.field(lanes.columns.status)[table] >= 0
    order = np.argsort(~kept, axis=1, kind="stable")[:, : kept.sum(axis=1).max(initial=1)]
    return np.take_along_axis(np.where(kept, table, -1), order, axis=1)


def _settle(machine: Machine, lanes: Lanes, table: np.ndarray) -> None:
    """Bring the candidates of a table to their verdicts, in other units where that is needed."""
    _run_waves(machine, lanes, table)
    if not machine.chart.unscaled.any():
        return
    columns = lanes.columns

    def measured(chosen: np.ndarray) -> list[np.ndarray]:
        ends = np.hstack([lanes.field(x)[chosen] for x in (columns.position, columns.root.point)])
        return np.hsplit(machine.apply(machine.tasks.measuring, lanes.points[chosen], ends), 3)

    if len(doubted := table[units.are_in_doubt(machine.chart, lanes[table])]):
        _, found, positions = measured(doubted)
        misjudged = found.any(axis=1)
        lanes.field(columns.units)[doubted[misjudged]] = found[misjudged]
        lanes.begin_again(doubted[misjudged], positions[misjudged], machine.ladder.first)
        _run_waves(machine, lanes, table)
    if len(raised := table[units.are_raised(lanes[table])]):
        refuted = units.are_too_large(lanes.field(columns.units)[raised], measured(raised)[0])
        lanes.field(columns.status)[raised[refuted]] = Status.NO_SOLUTION


def _run_waves(machine: Machine, lanes: Lanes, table: np.ndarray) -> None:
    status = lanes.field(lanes.columns.status)
    while len(open_ := table[(status[table] == PENDING).any(axis=1)]):
        wave, level = locate.next_wave(status[open_], lanes.levels[open_])
        # A candidate that is alone can meet no other, and need not stop after each round.
        if machine.walks and (status[open_] >= 0).sum() == len(open_):
            lanes.run(open_[wave], Task.FINISH)
            break
        lanes.end_round(open_[wave], Task.CONCLUDE)
        met, restart = locate.merge(machine.chart, machine.ladder, lanes[open_], wave, level)
        status[open_[met]] = DUPLICATE
        if len(again := open_[restart]):
            starts = lanes.field(lanes.columns.start)[again]
            lanes.begin_again(again, starts, level[restart.nonzero()[0]] + 1)
