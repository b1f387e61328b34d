"""An estimate of the error of every output, by experiment.

The root is found again several times with a finer quadrature rule, each time from a slightly
different place and with the inputs moved by their last bit. That draws the rounding errors afresh,
so the distance of these samples from the answer shows both its quadrature error and its rounding,
however much the formulas magnify them.
"""

from typing import Any

import jax
import numpy as np

from jaxrs._numerics import rules
from jaxrs._solve.candidate import Candidate
from jaxrs._solve.lanes import Lanes
from jaxrs._solve.machine import Machine, Parameters
from jaxrs._solve.ranking import Choice
from jaxrs._solve.solver import Solver
from jaxrs._solve.tasks import Task
from jaxrs._solve.tolerances import ACCURACY, EDGE, ON_A_BOUND

_SAMPLES = 6
_SAFETY = 4.0  # The largest of so few samples is often below the error that they stand for.
_EPSILON = 2.0**-52
_ASIDE = 1e-9  # A sample begins this far from the root, in its lengths, beyond its rounding.
_MOST_NODES = 2**21  # Of a finer rule. Beyond that the comparison is with a coarser one.


def estimated(
    solver: Solver, parameters: Parameters, points: np.ndarray, found: Candidate, choice: Choice
) -> np.ndarray:
    """The error of each of the outputs of a choice among some candidates, at each point."""
    if solver.landscape.model.inner:
        return _as_verified(solver, choice.outputs)
    random = np.random.default_rng(0)
    kicks = {name: random.choice([-1, 1], _SAMPLES) for name in solver.landscape.examples[1]}

    def moved(samples: np.ndarray) -> Any:
        """A whole number is exact, and may be one at which the formula changes."""
        given = dict(parameters(points[samples // _SAMPLES]))
        for name, value in given.items():
            if not solver.landscape.examples[1][name].shape:
                kick = kicks[name][samples % _SAMPLES] * (value != np.round(value))
                given[name] = value * (1 + _EPSILON * kick)
        return given

    machine, declared = solver.machine(moved, False), len(solver.landscape.model.boundary_states)
    samples = np.full((len(points), _SAMPLES, choice.outputs.shape[-1]), np.nan)
    numbers = np.arange(samples[..., 0].size).reshape(-1, _SAMPLES)
    errors = 2 * _EPSILON * np.abs(choice.outputs)
    known = ~np.isnan(choice.outputs).all(axis=-1)
    if len(own := np.flatnonzero(known & (choice.source < declared))):
        outputs = machine.survey(numbers[own].ravel()).declared.outputs
        kinds = choice.source[own].repeat(_SAMPLES)
        samples[own] = outputs[np.arange(len(kinds)), kinds].reshape(len(own), _SAMPLES, -1)
    if len(own := np.flatnonzero(known & (choice.source >= declared))):
        chosen = jax.tree.map(lambda leaf: leaf[own, choice.source[own] - declared], found)
        samples[own] = _solved_again(machine, chosen, numbers[own])
        # A root that was put on its bound may lie just off it or, at a critical point, anywhere
        # up to the place from which it was extrapolated.
        root, columns = chosen.root, solver.chart.columns(solver.chart.unknowns)
        share = np.where(root.flat, 1, ON_A_BOUND / EDGE) * (root.touching & ~root.pinned)
        errors[own[:, None], columns] += share * root.scale[:, columns]
    with np.errstate(invalid="ignore"):
        spread = np.fmax.reduce(np.abs(samples - choice.outputs[:, None]), axis=1)
    return np.where(np.isinf(choice.outputs), 0, errors + _SAFETY * spread)


def _as_verified(solver: Solver, outputs: np.ndarray) -> np.ndarray:
    """The difference that two rules were allowed. It stands for the error under an `Inner` method,
    which stops within its own tolerance, and so would give the same digits in every sample."""
    absolute = np.nan_to_num(solver.landscape.allowances, posinf=0)
    allowed = absolute * max(solver.agreement / ACCURACY, 1) + solver.agreement * np.abs(outputs)
    return np.where(outputs == np.round(outputs), 0, allowed)


def _solved_again(machine: Machine, chosen: Candidate, numbers: np.ndarray) -> np.ndarray:
    """The outputs of each sample, as [point, sample, output]."""
    chart, root, random = machine.chart, chosen.root, np.random.default_rng(1)
    affordable = rules.nodes(chosen.level + 1).astype(float) ** chart.landscape.depth <= _MOST_NODES
    levels = np.where(affordable, chosen.level + 1, np.maximum(chosen.level - 1, 0))
    aside = (_ASIDE * root.length + np.minimum(root.rounding, 1e-3)) * ~root.flat
    kicks = random.uniform(-1, 1, (_SAMPLES, chart.unknowns.size))
    positions = (chosen.position[:, None] + kicks * aside[:, None]).reshape(numbers.size, -1)

    lanes = Lanes.from_guesses(machine, numbers.ravel(), positions, levels.repeat(_SAMPLES))
    columns, everyone = lanes.columns, np.arange(numbers.size)
    lanes.field(columns.units)[everyone] = chosen.units.repeat(_SAMPLES, axis=0)
    lanes.walk(everyone)
    # An output may be a difference of order parameters, which have a last bit of their own.
    kicks = random.choice([-1, 1], (_SAMPLES, chart.points.size))
    lanes.field(columns.root.point)[everyone] *= 1 + _EPSILON * np.tile(kicks, (len(numbers), 1))
    lanes.run(everyone, Task.CONCLUDE)
    return lanes.field(columns.outputs)[everyone].reshape(*numbers.shape, -1)
