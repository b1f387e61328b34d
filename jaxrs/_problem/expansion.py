"""A model with structures or symmetries, written as a plain one for the engine.

Each structured order parameter gives way to its pieces, and becomes an observable. The formulas
that took it are wrapped so as to take the pieces.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Formula, Order
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import arguments, evaluate, formula_of
from jaxrs._problem.structures import Bound, Known, Structure, structure_of

INVARIANTS = "_invariants"
"""A hidden output that is equal for the copies of a state."""


def expanded(model: Definition, shapes: Mapping[str, tuple[int, ...]]) -> Definition:
    """The plain model, given the shapes of its order parameters. One that is plain stays itself."""
    declared = {name: order for name, order in model.order.items() if order.structure}
    if not (declared or model.symmetry):
        return model
    structures = {name: structure_of(name, order, shapes[name]) for name, order in declared.items()}

    def formula(takes: Iterable[str], function: Callable[[Known], Any]) -> Formula:
        wholes = {name: structures[name] for name in takes if name in structures}
        names = [x for name in takes for x in (wholes[name].pieces if name in wholes else [name])]
        return formula_of(
            names, lambda known: function(known | {k: x.whole(known) for k, x in wholes.items()})
        )

    def wrapped(given: Any) -> Any:
        if isinstance(given, Bound):
            return formula(*given)
        if structures.keys() & arguments(given):
            return formula([*arguments(given)], functools.partial(evaluate, given))
        return given

    order = {}
    for name, own in model.order.items():
        if name not in structures:
            order[name] = dataclasses.replace(
                own, lower=wrapped(own.lower), upper=wrapped(own.upper)
            )
        for key, piece in structures[name].pieces.items() if name in structures else ():
            order[key] = Order(
                wrapped(piece.lower), wrapped(piece.upper), own.role, shape=piece.shape
            )
    if all(own.role == "conjugate" for own in order.values()):
        raise ValueError(f"{model.name} has nothing to solve for: its diagonal is all of a matrix")

    observables = {name: formula_of(x.pieces, x.whole) for name, x in structures.items()}
    if model.symmetry or any(own.include for own in declared.values()):  # A factor has any sign.
        direct = [name for name, own in model.order.items() if own.role != "conjugate"]
        observables[INVARIANTS] = formula_of(direct, functools.partial(_invariants, model.symmetry))
    conditions = [model.valid, *(structure.condition() for structure in structures.values())]
    values = functools.partial(_with_pieces, structures)
    return model.changed(
        free_energy=wrapped(model.free_energy),
        order=order,
        observables=observables | dict(model.observables),
        valid=_all_of([wrapped(x) for x in conditions if x is not None]),
        starts=tuple(map(values, model.starts)),
        uninformed=values(model.uninformed),
        boundary_states=tuple(
            dataclasses.replace(state, values=values(state.values))
            for state in model.boundary_states
        ),
        symmetry={},
        structures=structures,
    )


def split(structures: Mapping[str, Structure], values: Mapping[str, Any]) -> dict[str, Any]:
    """Some arrays by name, with each structured one replaced by its pieces."""
    found: dict[str, Any] = {}
    for name, value in values.items():
        found |= structures[name].split(value) if name in structures else {name: value}
    return found


def _with_pieces(structures: Mapping[str, Structure], values: Mapping[str, Any]) -> dict[str, Any]:
    """The same for declared values, which may be functions of the parameters."""

    def piece_of(name: str, piece: str) -> Formula:
        def function(known: Known) -> Array:
            return structures[name].split(jnp.asarray(evaluate(values[name], known), float))[piece]

        return formula_of(arguments(values[name]), function)

    plain = {name: value for name, value in values.items() if name not in structures}
    whole = [name for name in values if name in structures]
    return plain | {x: piece_of(name, x) for name in whole for x in structures[name].pieces}


def _invariants(symmetry: Mapping[str, str], known: Known) -> Array:
    """The order parameters, without the signs or the order that their symmetries can change."""
    parts = []
    for name in sorted(known):
        kind, elements = symmetry.get(name, ""), jnp.ravel(known[name])
        elements = jnp.abs(elements) if "sign" in kind else elements
        parts.append(jnp.sort(elements) if "permutation" in kind else elements)
    return jnp.concatenate(parts)


def _all_of(conditions: list[Formula]) -> Formula | None:
    def function(known: Known) -> Array:
        return jnp.array([jnp.all(evaluate(condition, known)) for condition in conditions]).all()

    takes = [name for condition in conditions for name in arguments(condition)]
    return formula_of(takes, function) if conditions else None
