"""`trace`: every branch of a model over a range of one parameter."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

import jaxrs
from jaxrs._compile import blas
from jaxrs._compile.waiting import waiting
from jaxrs._phases import request as requests
from jaxrs._phases.branches import sensitivity
from jaxrs._phases.branches.critical import FIRST_ORDER
from jaxrs._phases.branches.section import Section
from jaxrs._phases.branches.seeds import Seeder
from jaxrs._phases.branches.stretches import Stretch
from jaxrs._phases.equations.system import state_of
from jaxrs._phases.request import Request
from jaxrs._phases.tables import table
from jaxrs._problem import arguments
from jaxrs._problem.model import Model
from jaxrs._problem.options import Options

_SEEDS = 12  # The places at which states are sought.
_STEPS = 12  # The least number across the range. A drawing gets more, when it is asked for.
_MARGIN = 0.25  # Branches are followed beyond the range by this share of the parameter.


class Curve:
    """The states of a model along one parameter, and their critical points. `trace` makes it."""

    def __init__(self, request: Request) -> None:
        self._request, (self._axis,) = request, request.frame.axes
        seeder = Seeder(request.frame, request.options)
        self._section = Section(request.frame, seeder, _SEEDS, _STEPS, _MARGIN)
        for kind in request.kinds:
            self._section.critical(kind)

    @property
    def lost(self) -> tuple[str, ...]:
        """For each branch that could not be followed to its end, where and why."""
        empty = ["no state was found in this range: `solve` says why"] * self._section.is_empty
        return tuple(self._section.lost or empty)

    def critical(self, kind: str) -> Array:
        """The sorted values of the parameter at the critical points of a kind. There may be none.

        They can be differentiated in the other parameters, but not under `jit` or `vmap`.

        Args:
            kind: "spinodal", where a stable state ends; "first_order", where the equilibrium jumps
                at equal free energy; "continuous", where one stable state goes over into another;
                "capacity", where a stable state leaves the domain, as at q → 1; "zero_entropy"; or
                the name of a scalar output, such as "replicon", for its zeros on stable states.
        """
        self._request.check_kind(kind)
        known = len(self._section.lost)
        points, traced = self._section.critical(kind), self._request.traced
        requests.warn_of(self._section.lost[known:])
        if not traced:
            return jnp.asarray(np.array([self._axis.value(point.place) for point in points]))
        with waiting("differentiating the critical points", self._request.options.progress):
            return jnp.array([sensitivity.position(point, traced) for point in points], float)

    def critical_states(self, kind: str) -> xr.Dataset:
        """The outputs at those points. For "first_order", `side` is "below" or "above" the jump."""
        self._request.check_kind(kind)
        points, size = self._section.critical(kind), self._request.frame.landscape.outputs.size
        packed = np.array([[state.outputs for state in point.states] for point in points])
        coords: dict[str, Any] = {
            self._axis.name: ("point", [self._axis.value(point.place) for point in points])
        }
        if kind != FIRST_ORDER:
            return table(self._request, ["point"], packed.reshape(-1, size), coords)
        coords["side"] = ["below", "above"]
        return table(self._request, ["point", "side"], packed.reshape(-1, 2, size), coords)

    def to_xarray(self) -> xr.Dataset:
        """Every output along the dimension `point`, with the parameter as a coordinate.

        `stretch` numbers the pieces, in each of which the parameter rises, and `stretch_kind` is
        "equilibrium", "metastable" or "unstable". The critical points come last, with a `stretch`
        of −1 and their `critical_kind`. A first-order point takes two rows: below, then above.
        """
        request, axis, known = self._request, self._axis, len(self._section.lost)
        with waiting("refining the branches", request.options.progress):
            chains = self._section.chains()
        requests.warn_of(self._section.lost[known:])
        rows = [
            (axis.value(place), outputs, number, kind, "")
            for number, (chain, kind) in enumerate(chains)
            for stretch in map(Stretch.for_drawing, chain)
            for place, outputs in zip(stretch.places, _outputs(stretch), strict=True)
        ] + [
            (axis.value(point.place), state.outputs, -1, "", kind)
            for kind in request.kinds
            for point in self._section.critical(kind)
            for state in point.states
        ]
        columns = [[row[k] for row in rows] for k in range(5)]
        places = np.array(columns[0])
        packed = np.reshape(columns[1], (-1, request.frame.landscape.outputs.size))
        variables = {
            "stretch": ("point", np.array(columns[2], int)),
            "stretch_kind": ("point", np.array(columns[3], str)),
            "critical_kind": ("point", np.array(columns[4], str)),
        }
        result = table(request, ["point"], packed, {axis.name: ("point", places)}, variables)
        return result.assign_attrs(
            parameter=axis.name, range=[axis.low, axis.high], lost="\n".join(self.lost)
        )

    def plot(self, output: str, *, ax: Any = None, **style: Any) -> Any:
        """Draw an output, as `jaxrs.plot.curve` does, and return the axes."""
        return jaxrs.plot.curve(self.to_xarray(), output, ax=ax, **style)

    def __repr__(self) -> str:
        axis = self._axis
        lines = [f"Curve of {self._request.model.name}, {axis.name} {axis.low:g} to {axis.high:g}"]
        for kind in self._request.kinds:
            if values := [f"{axis.value(x.place):.9g}" for x in self._section.critical(kind)]:
                lines.append(f"  {kind:<13} {', '.join(values)}")
        return "\n".join([*lines, *(f"  {message}" for message in self.lost)])


def trace(
    model: Model,
    /,
    *,
    params: Mapping[str, Any] | None = None,
    options: Options | None = None,
    **parameters: Any,
) -> Curve:
    """Follow every branch of a model over a range of one parameter, through its folds.

    Args:
        model: What to trace.
        params: Parameters as a mapping, instead of or besides the keywords.
        options: `starts`, `nodes` and `outputs` apply.
        **parameters: A range (start, stop) for one scalar parameter, and a value for each other.

    Warns:
        RuntimeWarning: A branch was lost. What was traced is kept, and `Curve.lost` says more.
    """
    with waiting("tracing the branches", arguments.as_options(options).progress):
        request = requests.read("trace", 1, model, params, options, parameters)
        with blas.suited_to(request.frame.chart.unknowns.size):
            curve = Curve(request)
    requests.warn_of(curve.lost)
    return curve


def _outputs(stretch: Stretch) -> np.ndarray:
    """Packed, with NaN for an order parameter that the free energy does not depend on."""
    active, frame = stretch.system.active, stretch.system.frame
    packed = np.array([state_of(sample).outputs for sample in stretch.samples])
    if active.boundary is None:
        for name, flat in frame.chart.unknowns.unpack(active.flat).items():
            packed[:, frame.evaluator.columns[name][flat]] = np.nan
    return packed
