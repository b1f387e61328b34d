"""The regions between the lines of a diagram, on a grid, for shading."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from jaxrs._phases.branches.comparison import margin
from jaxrs._phases.branches.labels import EQUILIBRIUM
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.evaluation import Evaluation
from jaxrs._phases.equations.frame import Frame
from jaxrs._phases.plane.difficulty import NAMES, difficulty
from jaxrs._phases.plane.finder import LineFinder
from jaxrs._phases.plane.pieces import Piece

_SIDE = 400  # Cells along each axis.
_SAME_SCORE = 1e-8  # States whose scores are this near, for their size, are mirror images.
_ZERO = 1e-9  # An order parameter below this share of its unit is called 0.
_SMALLEST = 20  # Cells. A smaller region is a sliver between lines that run together.


class Regions(NamedTuple):
    """Arrays run over the second axis, then the first."""

    grids: list[np.ndarray]
    phase: np.ndarray
    names: list[str]
    stable_states: np.ndarray
    difficulty: np.ndarray | None  # An index into `difficulty.NAMES`, for a model that has them.


def regions(finder: LineFinder, pieces: Sequence[Piece]) -> Regions:
    """Search for the states at the innermost point of each region that the lines enclose.

    A phase is bounded only by lines of the equilibrium, so it may hold several such regions. It is
    named after the equilibrium of its largest.
    """
    frame = finder.frame
    grids = [_grid(axis) for axis in frame.axes]
    coordinates = [np.arcsinh(grid / x.scale) for grid, x in zip(grids, frame.axes, strict=True)]
    cells, depth = _enclosed(coordinates, pieces)
    phases, _ = _enclosed(coordinates, [piece for piece in pieces if piece.state == EQUILIBRIUM])
    counts, members = np.zeros(cells.max() + 1, np.int8), np.zeros(cells.max() + 1, int)
    grades, is_graded = np.zeros_like(counts), bool(frame.landscape.model.uninformed)
    found: dict[tuple[int, bool], Evaluation | None] = {}
    for cell in sorted(np.unique(cells), key=lambda cell: -(cells == cell).sum()):
        row, column = ndimage.maximum_position(depth, cells, cell)
        place = np.array([coordinates[0][column], coordinates[1][row]])
        states = finder.seeder.stable_states(frame, place)
        if is_graded:
            grades[cell] = NAMES.index(difficulty(frame, place, states))
        key = phases[row, column], bool(states)
        found.setdefault(key, states[0] if states else None)
        scores = np.array([state.score for state in states])
        distinct = np.diff(scores, prepend=-np.inf) > [
            margin(_SAME_SCORE, state) for state in states
        ]
        counts[cell], members[cell] = distinct.sum(), list(found).index(key)
    names = _names(frame, list(found.values()))
    listed = sorted(set(names))
    index = np.array([listed.index(name) for name in names], np.int8)
    return Regions(
        grids, index[members[cells]], listed, counts[cells], grades[cells] if is_graded else None
    )


def _grid(axis: Axis) -> np.ndarray:
    """The cells' values, which are geometric over two decades or more, as the plot's axis is."""
    wide = axis.low > 0 and axis.high >= 100 * axis.low
    return (np.geomspace if wide else np.linspace)(axis.low, axis.high, _SIDE)


def _enclosed(
    coordinates: list[np.ndarray], pieces: Sequence[Piece]
) -> tuple[np.ndarray, np.ndarray]:
    """A number for each region that the lines enclose, and every cell's distance from its edge."""
    walls = np.zeros((_SIDE, _SIDE), bool)
    for piece in pieces:
        steps = np.arange(len(piece.places))
        dense = np.linspace(0, steps[-1], 200 * len(steps))
        columns, rows = (
            np.interp(dense, steps, np.interp(places, grid, np.arange(_SIDE))).round().astype(int)
            for places, grid in zip(piece.places.T, coordinates, strict=True)
        )
        walls[rows, columns] = True
    labels, _ = ndimage.label(~ndimage.binary_dilation(walls))
    labels[np.bincount(labels.ravel())[labels] < _SMALLEST] = 0
    depth = ndimage.distance_transform_edt(np.pad(labels > 0, 1))[1:-1, 1:-1]
    nearest = ndimage.distance_transform_edt(
        labels == 0, return_distances=False, return_indices=True
    )
    return labels[tuple(nearest)], depth


def _names(frame: Frame, states: Sequence[Evaluation | None]) -> list[str]:
    """What tells each equilibrium from the others, such as "m ≠ 0" or "frozen".

    Traits that all share are left out. States that are alike in all are ranked as "low", "middle"
    and "high" by their first order parameter.
    """
    chart, shapes = frame.chart, frame.landscape.outputs.shapes
    direct = sorted(chart.direct.shapes, key=lambda name: chart.roles[name] != "min")
    model = frame.landscape.model
    direct = [name for name in direct if not model.order[name].include] or direct
    whole = {
        piece: name for name, structure in model.structures.items() for piece in structure.pieces
    }
    direct = list(dict.fromkeys(whole.get(name, name) for name in direct))
    if model.inner:
        direct.remove(model.inner.name)

    def traits(state: Evaluation) -> list[str]:
        if state.is_boundary:
            return ["boundary state"]
        found = [
            f"{x} {'≠' if np.abs(frame.output(state, x)).max() > _ZERO * frame.unit(x) else '='} 0"
            for x in direct
        ]
        if model.inner:
            found.append(f"{model.inner.form} = {frame.output(state, model.inner.form):g}")
        if "entropy" in shapes:
            entropy = frame.output(state, "entropy")
            found.append("frozen" if entropy == 0 else f"entropy {'<' if entropy < 0 else '>'} 0")
        if shapes.get("replicon") == ():
            found.append(f"replicon {'<' if frame.output(state, 'replicon') < 0 else '>'} 0")
        return found

    described = [["no state"] if state is None else traits(state) for state in states]
    interior = [
        x for x, state in zip(described, states, strict=True) if state and not state.is_boundary
    ]
    shared = [
        trait for own in interior for trait in own if all(trait in other for other in interior)
    ]
    plain = [", ".join(trait for trait in own if trait not in shared) for own in described]
    sizes = [np.mean(frame.output(state, direct[0])) if state and direct else 0 for state in states]
    names = []
    for k, name in enumerate(plain):
        alike = sorted((j for j in range(len(plain)) if plain[j] == name), key=lambda j: sizes[j])
        rank = "low" if k == alike[0] else "high" if k == alike[-1] else "middle"
        words = [f"{rank} {direct[0]}"] if len(alike) > 1 and states[k] and direct else []
        names.append(", ".join(filter(None, [*words, name])) or "interior state")
    return names
