"""The compiled part of continuation: everything that is known at one position.

A log coordinate never reaches its bound. So each has a wall just short of it, where the unknown
is held while the others go on. The root is extrapolated from there, as `solve` does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._compile.kernel import finished
from jaxrs._numerics import linear
from jaxrs._problem.landscape import Values
from jaxrs._solve import active_set, edges, lanes, rounding, sizes, stability, starts
from jaxrs._solve.candidate import Ladder
from jaxrs._solve.direction import NewtonSystem, descend
from jaxrs._solve.machine import Machine
from jaxrs._solve.tasks import Tasks
from jaxrs._solve.tolerances import EDGE, FADED, MAGNIFIED, NEAR_A_BOUND

WALL = EDGE / 2
FLAT = 2
"""Marks an unknown that is held because the free energy does not depend on it."""

_COARSEST = 1e-5  # The resolution of a coordinate at which a singular bound has its wall.
_LOCATED, _PATIENCE = 1e-5, 30  # Of a descent.
_POLISHING = 2
_BESIDE, _SHORT_STEP, _MOST_SHORT_STEPS = 1e-3, 0.05, 5000  # Of a flow.


class Reading(NamedTuple):
    """Vectors run over the unknowns. Those of a boundary state are empty."""

    force: Any  # On a free unknown, with the held ones moved on to their roots.
    jacobian: Any  # In the coordinates, then in the probe's parameters.
    outputs: Any
    noise: Any = np.zeros(0)
    side: Any = np.zeros(0)
    room: Any = np.zeros(0)  # How far the coordinate is from its wall.
    pinnable: Any = np.zeros(0, bool)  # It can rest on its bound, which is included or singular.
    regular: Any = np.zeros(0, bool)
    rooted: Any = np.zeros(0, bool)  # Its force vanishes on the bound itself.
    depth: Any = np.zeros(0)  # Of its root behind the wall: 0 at the wall, 1 on the bound.
    sharpness: Any = np.zeros(0)
    inside: Any = True  # The state exists: no overlap has left its bounds.
    upright: Any = True  # It is stable in the unknowns that are free.
    stable: Any = True
    gap: Any = np.zeros(0)
    firmness: Any = 1.0  # Positive while order parameters that have merged stay so.
    size: Any = 0.0  # Of the terms of the score, to which a tie is relative.


class Descent(NamedTuple):
    """Where the search of `solve` leads from one start, with one rule."""

    position: Any
    converged: Any
    held: Any
    flat: Any


class Probe:
    """Evaluates a model for NumPy code, with derivatives in the parameters `names`."""

    def __init__(self, tasks: Tasks, names: tuple[str, ...]) -> None:
        self._tasks, self.system, self.names = tasks, tasks.system, names
        self.chart, self.landscape = self.system.chart, self.system.chart.landscape
        self._outputs = np.ones(self.landscape.outputs.size, bool)
        self.size = self.chart.unknowns.size
        self.columns = self.landscape.outputs.unpack(np.arange(self.landscape.outputs.size))
        self._scalars = [k for k, like in self.landscape.examples[1].items() if not like.shape]
        self.smooth = jax.jit(self._smooth)
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def read(self, position: Any, held: Any, params: Values, level: int) -> Reading:
        """`held` is −1 or +1 for an unknown at its lower or upper wall, `FLAT`, or else 0."""
        return self._run(
            self._read, (self.names,), np.concatenate([position, held, [level]]), params
        )

    def boundary(self, index: int, params: Values) -> Reading:
        """A declared boundary state."""
        return self._run(self._boundary, (index,), np.zeros(0), params)

    def starts(self, scattered: int, chosen: list[int], params: Values, level: int) -> np.ndarray:
        """Some of the starting positions, which are the model's own and then scattered ones."""
        machine, point = self._machine(params, level), np.zeros(1, int)
        machine.prepare()
        defaults = starts.default_coordinates(self.chart, scattered)
        values = starts.filled(lanes.own_starts(machine, point), len(defaults))
        return lanes.placed(machine, point, values[:, chosen], defaults[chosen])[0]

    def descend(self, positions: np.ndarray, params: Values, level: int) -> list[Descent]:
        """Newton's method from each position, drawn to stable states."""
        walked = lanes.Lanes(self._machine(params, level), np.zeros(len(positions), int))
        walked.begin(slice(-1), positions, level)
        walked.walk(np.arange(len(positions)))
        if self.size > 1 and not self.chart.paired.all():
            # A valley of equal states shows that it is flat only once the root has all its digits.
            for _ in range(_POLISHING):
                done = np.flatnonzero(walked.field(walked.columns.walk.converged)[:-1])
                walked.field(walked.columns.walk.going)[done] = True
                walked.walk(done)
        ends = walked[:-1]
        found = ends.walk.converged & ~ends.root.blocked
        return [*map(Descent, ends.position, found, ends.root.held, ends.root.flat)]

    def flow(self, values: np.ndarray, params: Values, level: int) -> tuple[Descent, bool]:
        """Where steps that are too short to jump over a state lead from some values, laid out as
        a point, and whether they left the domain instead. They begin just beside the values, which
        may be an unstable root."""
        ladder = Ladder(level, level + 1, level + 1, _LOCATED, _MOST_SHORT_STEPS)
        machine, point = (
            Machine(self._tasks, ladder, self._outputs, lambda _: params),
            np.zeros(1, int),
        )
        start = lanes.placed(
            machine, point, values[None, None], np.zeros((1, self.chart.variables.size))
        )
        walked = lanes.Lanes(machine, point)
        walked.begin(slice(-1), start[0] + _BESIDE * np.linspace(1, 2, self.size), level)
        for radius in (walked.columns.walk.radius, walked.columns.walk.widest):
            walked.field(radius)[:] = _SHORT_STEP
        walked.walk(point)
        end = walked[0]
        found = end.walk.converged & ~end.root.blocked
        return Descent(end.position, found, end.root.held, end.root.flat), bool(end.walk.escaped)

    def _read(self, numbers: Array, params: Values, names: tuple[str, ...]) -> Reading:
        chart, size = self.chart, self.size
        position, marks, level = numbers[:size], numbers[size:-1], numbers[-1].astype(int)
        held = jnp.abs(marks) == 1
        local = self.system.linearise(position, params, level, names)
        side, gap, _, _, resolution, fall, rise = local.geometry
        terms = sizes.of_slopes(chart, local)
        noise = rounding.of_residuals(chart, terms)
        newton = NewtonSystem(local.jacobian, jnp.zeros(size), noise).holding(marks != 0)
        pivots = descend(self.system, newton).pivots
        upright = stability.is_stable(
            self.system, local, marks != 0, newton.jacobian, pivots, terms
        )
        noise /= jnp.where(chart.paired, jnp.minimum(gap, 1), 1)
        regular = active_set.regular_unknowns(chart, local)
        near, push, own = gap < NEAR_A_BOUND, local.push, jnp.diag(local.jacobian)
        spent = ~chart.paired & (jnp.abs(push) * gap < 1e-9 * terms)
        sharpness = ~chart.paired * jnp.abs(own) * local.geometry.slope / terms
        regular, closed = regular & near, chart.closed(side) & near

        # A paired conjugate's inward force is a logarithm, which a root on the bound leaves flat.
        excess = jnp.where(chart.paired & (push < 0), own, push - own)
        slack = jnp.where(chart.paired, 1e-5, 10 * noise) + 1e-6 * jnp.abs(push)
        merged = chart.collapsible & held
        slack *= jnp.where(merged.any(), jnp.where(chart.paired, 100, WALL**-0.5), 1)
        rooted = regular & ~closed & (jnp.abs(excess) < slack)
        rooted |= merged
        depth = jnp.where(rooted | closed | ~regular, 1, push / own)
        shift = jnp.where(held & regular, side * jnp.clip(jnp.nan_to_num(depth), 0, 1), 0)
        root = local.point + linear.product(local.tangent, shift)
        touching = jnp.where(held & (depth > 1 - 1e-6), side, 0)
        point, inside = edges.settle(chart, root, touching, params)
        # An equation that vanishes with the gap, as that of q does at m = 1, is kept at the wall.
        jacobian = -jnp.hstack([local.jacobian, local.parameter_slopes])
        as_it_is = held | ((held & closed).any() & (jnp.abs(jacobian).sum(axis=1) < FADED * noise))
        room = jnp.minimum(jnp.log(_COARSEST / resolution), jnp.minimum(fall, rise) - 2)
        outputs = edges.observe(chart, point, (held & ~closed).any(), params, level)
        firmness, doubt = jnp.ones(()), noise * jnp.where(merged.any(), MAGNIFIED, 1)
        if chart.collapsible.any():
            named = self.landscape.outputs.unpack(outputs)
            # Rounding leaves the push only four digits there. The replicon says the same with all.
            stiffness = push / gap
            for step in chart.steps:
                if step.replicon in named:
                    broken = chart.marks(step.overlap)
                    stiffness = jnp.where(broken, named[step.replicon], stiffness)
            firmness = jnp.where(merged, stiffness, 1).min()
            idle = chart.variables.pack(chart.spread(chart.idle(merged)))
            outputs = jnp.where(jnp.pad(idle, (0, len(outputs) - len(idle))), jnp.nan, outputs)
        return Reading(
            force=-local.residual - jnp.where(as_it_is, 0, linear.product(local.jacobian, shift)),
            jacobian=jacobian,
            outputs=outputs,
            noise=noise + linear.product(jnp.abs(local.jacobian), resolution),
            side=side,
            room=jnp.where(regular, jnp.minimum(jnp.log(gap / WALL), room), room),
            pinnable=closed | (near & ~regular & spent),
            regular=regular,
            rooted=rooted,
            depth=depth,
            sharpness=sharpness,
            inside=inside,
            upright=upright,
            stable=upright
            & (~held | closed | merged | (push >= -doubt)).all()
            & (firmness > -1e-9),
            gap=gap,
            firmness=firmness,
            size=sizes.of_score(chart, sizes.of_free_energy(chart, local), outputs),
        )

    def _smooth(self, position: Array, params: Values, level: Array) -> tuple[Array, Array, Array]:
        """The first fields of a `Reading`, with nothing moved onto a bound, for derivatives."""
        local = self.system.linearise(position, params, level, self.names)
        outputs = self.landscape.observe(self.chart.points.unpack(local.point), params, level)
        return -local.residual, -jnp.hstack([local.jacobian, local.parameter_slopes]), outputs

    def _boundary(self, _: Array, params: Values, index: int) -> Reading:
        state = self.landscape.model.boundary_states[index]
        outputs, exists = (
            self.landscape.boundary(state, params),
            self.landscape.exists(state, params),
        )
        return Reading(
            jnp.zeros(0),
            jnp.zeros((0, 0)),
            outputs,
            inside=exists,
            size=jnp.fmin(abs(outputs[-1]), 1),
        )

    def _machine(self, params: Values, level: int) -> Machine:
        ladder = Ladder(level, level + 1, level + 1, _LOCATED, _PATIENCE)
        return Machine(self._tasks, ladder, self._outputs, lambda _: params)

    def _run(
        self, method: Callable[..., Any], static: tuple[Any, ...], numbers: Any, params: Values
    ) -> Any:
        """Call a method with one vector in and one out, since each array costs microseconds."""
        count, scalars = len(numbers), self._scalars

        def unpacking(inputs: Array, arrays: Values) -> Any:
            given = {name: inputs[k] for k, name in enumerate(scalars, count)}
            return method(inputs[:count], arrays | given, *static)

        arrays = {name: value for name, value in params.items() if name not in scalars}
        inputs = np.concatenate([numbers, [params[name] for name in scalars]])
        key = method.__name__, static
        if key not in self._compiled:
            kernel = self.landscape.kernels.get(key, unpacking, packed=True)
            self._compiled[key] = finished(kernel.prepare(inputs, arrays))
        return self._compiled[key](inputs, arrays)
