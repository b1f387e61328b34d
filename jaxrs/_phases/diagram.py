"""`phase_diagram`: the critical lines of a model in a plane of two parameters."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

import jaxrs
from jaxrs._compile import blas
from jaxrs._compile.waiting import waiting
from jaxrs._numerics.curves import Failure
from jaxrs._phases import request as requests
from jaxrs._phases.branches.seeds import Seeder
from jaxrs._phases.equations.axis import Axis
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.plane import cusps, difficulty
from jaxrs._phases.plane.finder import LineFinder
from jaxrs._phases.plane.pieces import Piece
from jaxrs._phases.plane.regions import Regions, regions
from jaxrs._phases.request import Request
from jaxrs._phases.tables import table
from jaxrs._problem import arguments
from jaxrs._problem.formulas import suggest
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options


class Diagram:
    """The critical lines of a model in a plane, and their cusps. `phase_diagram` makes it."""

    def __init__(self, request: Request) -> None:
        self._request, self._axes = request, request.frame.axes
        self._finder = LineFinder(request.frame, Seeder(request.frame, request.options))
        self._finder.find(request.kinds)

    @property
    def lost(self) -> tuple[str, ...]:
        """For each line or branch that could not be followed to its end, where and why."""
        return tuple(self._finder.lost)

    @property
    def cusps(self) -> list[dict[str, float]]:
        """The two parameters at each point where spinodals meet."""
        places = sorted(tuple(sample.z[-2:]) for _, sample in self._finder.cusps)
        return [
            {x.name: _values(x, u).item() for x, u in zip(self._axes, p, strict=True)}
            for p in places
        ]

    def lines(self, kind: str) -> list[xr.Dataset]:
        """The lines of a kind, as named for `Curve.critical`. There may be none.

        Each has the outputs along the dimension `point`, with both parameters as coordinates; on a
        first-order line, which has two states, they are NaN. The attribute `state` says whether
        the state concerned is the "equilibrium" or "metastable", and is empty for a spinodal.
        """
        self._request.check_kind(kind)
        pieces = self._finder.pieces("zero_entropy" if kind == "entropy" else kind)
        return [self._table([piece]).assign_attrs(state=piece.state) for piece in pieces]

    def cusp_line(
        self, index: int = 0, /, *, params: Mapping[str, Any] | None = None, **parameter: Any
    ) -> xr.Dataset:
        """Continue a cusp in a third parameter, as in `cusp_line(gamma=(0.05, 1))`.

        Args:
            index: Which of `cusps`.
            params: The parameter as a mapping, instead of the keyword.
            **parameter: Its range, or any values. The line covers them, and has a point at each.

        Returns:
            The diagram's two parameters and the outputs, along the third parameter.
        """
        model, given = self._request.model, {**(params or {}), **parameter}
        allowed = [x for x, own in model.parameters.items() if not own.rank]
        allowed = [x for x in allowed if x not in (axis.name for axis in self._axes)]
        if len(given) != 1 or not given.keys() <= {*allowed}:
            hint = suggest(next(iter(given), ""), allowed)
            raise TypeError(f"cusp_line takes one parameter that is no axis of the diagram: {hint}")
        ((name, value),) = given.items()
        values = arguments.as_real(name, value).ravel()
        arguments.check_domain(model, name, values)
        found = sorted(self._finder.cusps, key=lambda cusp: tuple(cusp[1].z[-2:]))
        if not -len(found) <= index < len(found):
            raise ValueError(f"the diagram has {len(found)} cusps in its ranges: widen them")
        third = requests.axis_over(model, name, np.append(values, self._request.frame.params[name]))
        try:
            system, points, stops = cusps.continued(*found[index], third, values)
        except Failure as failure:
            raise RuntimeError(f"the cusp cannot be continued in {name}: {failure}") from None
        requests.warn_of(stops)
        size = system.frame.landscape.outputs.size
        packed = np.reshape([state_of(sample).outputs for _, sample in points], (-1, size))
        coords = {name: (name, [value for value, _ in points])} | {
            axis.name: (name, [axis.value(sample.z[k - 3]) for _, sample in points])
            for k, axis in enumerate(system.frame.axes[:2])
        }
        result = table(self._request, [name], packed, coords).assign_attrs(lost="\n".join(stops))
        return result.reset_coords([axis.name for axis in self._axes])

    def to_xarray(self) -> xr.Dataset:
        """All lines along the dimension `point`, and the phases between them on a grid.

        `line` numbers the lines, `line_kind` and `line_state` are as for `lines`, and a cusp is a
        line of one point with the kind "cusp". `phase` indexes `phase_name`, and `stable_states`
        counts the stable states, mirror images once. The grid is for drawing, not for numbers.
        For a model with an `uninformed` start, `difficulty` indexes `difficulty_name`. If lines
        were lost, `lost_` and each parameter's name give the places.
        """
        pieces = self._pieces + [
            Piece("cusp", "", sample.z[None, -2:], state_of(sample).outputs[None])
            for _, sample in self._finder.cusps
        ]
        counts, found = [len(piece.places) for piece in pieces], self._regions
        grids = {f"{x.name}_grid": grid for x, grid in zip(self._axes, found.grids, strict=True)}
        variables: dict[str, Any] = {
            "line": ("point", np.repeat(np.arange(len(counts)), counts)),
            "line_kind": ("point", np.repeat(np.array([x.kind for x in pieces], str), counts)),
            "line_state": ("point", np.repeat(np.array([x.state for x in pieces], str), counts)),
            "phase": ([*grids][::-1], found.phase),
            "phase_name": ("phase_index", np.array(found.names, str)),
            "stable_states": ([*grids][::-1], found.stable_states),
        }
        if found.difficulty is not None:
            variables["difficulty"] = [*grids][::-1], found.difficulty
            variables["difficulty_name"] = "difficulty_index", np.array(difficulty.NAMES, str)
        if places := [place for place in self._finder.lost.values() if place is not None]:
            columns = zip(self._axes, np.transpose(places), strict=True)
            variables |= {f"lost_{x.name}": ("lost_index", _values(x, u)) for x, u in columns}
        result = self._table(pieces, variables).assign_coords(grids)
        return result.assign_attrs(
            x=self._axes[0].name, y=self._axes[1].name, lost="\n".join(self.lost)
        )

    def plot(self, *, ax: Any = None, log: str | Sequence[str] = ()) -> Any:
        """Draw it, as `jaxrs.plot.diagram` does, and return the axes."""
        return jaxrs.plot.diagram(self.to_xarray(), ax=ax, log=log)

    def __repr__(self) -> str:
        ranges = " and ".join(f"{x.name} {x.low:g} to {x.high:g}" for x in self._axes)
        rows = [f"Diagram of {self._request.model.name}, {ranges}"]
        limits = self._request.frame.corners
        for piece in self._pieces:
            ends = " to ".join(
                self._request.frame.describe(np.clip(x, *limits)) for x in piece.places[[0, -1]]
            )
            state = f" ({piece.state})" if piece.state == "metastable" else ""
            rows.append(f"  {piece.kind:<13} {ends}{state}")
        for cusp in self.cusps:
            rows.append(f"  {'cusp':<13} {', '.join(f'{x} = {v:.8g}' for x, v in cusp.items())}")
        return "\n".join([*rows, *(f"  {message}" for message in self.lost)])

    @property
    def _pieces(self) -> list[Piece]:
        return [piece for kind in self._request.kinds for piece in self._finder.pieces(kind)]

    @functools.cached_property
    def _regions(self) -> Regions:
        with waiting("labelling the phases", self._request.options.progress):
            return regions(self._finder, self._pieces)

    def _table(self, pieces: Sequence[Piece], variables: Any = None) -> xr.Dataset:
        size = self._request.frame.landscape.outputs.size
        places = np.vstack([np.zeros((0, 2)), *(piece.places for piece in pieces)])
        packed = np.vstack([np.zeros((0, size)), *(piece.outputs for piece in pieces)])
        coords = {x.name: ("point", _values(x, places[:, k])) for k, x in enumerate(self._axes)}
        return table(self._request, ["point"], packed, coords, variables)


def phase_diagram(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> Diagram:
    """Find the critical lines of a model in a plane of two parameters.

    Args:
        model: What to map.
        params: Parameters as a mapping, instead of or besides the keywords.
        options: `starts`, `nodes` and `outputs` apply.
        **parameters: Ranges (start, stop) for two scalar parameters, the first of which is drawn
            along x, and a value for each other.

    Warns:
        RuntimeWarning: A line was lost. What was found is kept, and `Diagram.lost` says more.
    """
    with waiting("mapping the phases", arguments.as_options(options).progress):
        request = requests.read("phase_diagram", 2, model, params, options, parameters)
        if request.traced:
            raise TypeError("a diagram has no derivatives: differentiate trace(...).critical(...)")
        with blas.suited_to(request.frame.chart.unknowns.size):
            diagram = Diagram(request)
    requests.warn_of(diagram.lost)
    return diagram


def _values(axis: Axis, places: Any) -> np.ndarray:
    return np.clip(np.vectorize(axis.value, otypes=[float])(places), axis.low, axis.high)
