"""Which unknowns belong to the steps of replica symmetry breaking.

A model declares its steps. One that does not may still have a fixable m and an overlap that another
bounds from below. They count as a step only if the free energy is seen not to depend on that m at
that bound, since q ≥ R² is such a bound too, and has nothing to do with breaking.
"""

import itertools
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._problem.declarations import Breaking, Parameter
from jaxrs._problem.formulas import arguments
from jaxrs._problem.landscape import Values
from jaxrs._solve.tolerances import EDGE, FLAT_IN_M

if TYPE_CHECKING:
    from jaxrs._solve.chart import Chart

_PLACES = 8  # At which the free energy is compared. It need not be finite at all of them.


def steps_of(chart: "Chart") -> list[Breaking]:
    """The steps of a model, with each overlap replaced by the unknown that has its bound."""
    model = chart.landscape.model
    overlaps = {*model.unknowns, *model.fixed}
    bounded = [x for x in chart.unknowns.shapes if overlaps & {*arguments(model.order[x].lower)}]
    if model.breaking is None:
        sizes = [x for x, order in model.order.items() if order.fixable] + [*model.fixed]
        return _confirmed(chart, bounded, sizes) if bounded and sizes else []

    def stands_for(name: str) -> list[str]:
        paired = chart.pairing.found and chart.roles[name] == "conjugate"
        return [name, *(chart.pairing.partners(name) if paired else ())]

    return [
        Breaking(name, step.size, replicon=step.replicon)
        for step in model.breaking
        for name in bounded
        if step.overlap in stands_for(name)
    ]


def _confirmed(chart: "Chart", bounded: list[str], sizes: list[str]) -> list[Breaking]:
    """For each size, the fewest of the bounded unknowns whose collapse makes f flat in it."""
    landscape, random = chart.landscape, np.random.default_rng(0)

    def free_energy(position: Array, params: Values) -> Array:
        level = jnp.asarray(1)
        return landscape.free_energy(chart.point_at(position, params, level), params, level)

    compiled = landscape.kernels.get("free energy", free_energy, packed=True)
    domains, shapes = landscape.model.parameters, landscape.examples[1]
    places = [
        (
            random.uniform(-1, 1, chart.unknowns.size),
            {name: _typical(domains[name], like.shape, random) for name, like in shapes.items()},
        )
        for _ in range(_PLACES)
    ]

    def effect(size: str, collapsed: tuple[str, ...]) -> np.ndarray:
        """How much f changes with the size, at each place."""
        on_bound = chart.marks(*collapsed)
        changes = []
        for position, params in places:
            position = np.where(on_bound, np.log(EDGE), position)
            moved = position + chart.marks(size)
            other = {size: _typical(domains[size], (), random)} if size in params else {}
            with np.errstate(invalid="ignore"):
                changes.append(compiled(moved, params | other) - compiled(position, params))
        return np.abs(changes)

    # The first release gave this meaning to an output of this name.
    replicon = "replicon" if landscape.shapes.get("replicon") == () else None
    steps = []
    for size in sizes:
        usual = effect(size, ())
        # An overlap and its conjugate may both be unknowns, and must then collapse together.
        for collapsed in (*itertools.combinations(bounded, 1), *itertools.combinations(bounded, 2)):
            with np.errstate(invalid="ignore", divide="ignore"):
                left = effect(size, collapsed) / usual
            if np.isfinite(left).any() and np.median(left[np.isfinite(left)]) < FLAT_IN_M:
                steps += [Breaking(name, size, replicon=replicon) for name in collapsed]
                break
    return steps


def _typical(domain: Parameter, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """A random value of order 1 that a parameter may have."""
    if domain.structure:
        return np.full(shape, 1 / shape[0]) if len(shape) == 1 else np.eye(shape[0])
    lower = domain.lower if np.isfinite(domain.lower) else min(domain.upper - 2, 0)
    upper = domain.upper if np.isfinite(domain.upper) else lower + 2
    return np.asarray(lower + (upper - lower) * random.uniform(0.2, 0.8, shape))
