"""A model in which some order parameters have become parameters."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrs._problem.declarations import Order, Parameter
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import COMPLEMENT

_EXCLUDED: dict[Any, Any] = {None: "both", "lower": "upper", "upper": "lower", "both": None}


def with_fixed(model: Definition, names: tuple[str, ...]) -> Definition:
    """The same formulas, with these order parameters given and no longer solved for."""

    def others(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in names}

    if all(own.role == "conjugate" for own in others(model.order).values()):
        raise ValueError(f"with {', '.join(names)} fixed, {model.name} has nothing to solve for")
    for name in set(names) & set(model.complements):
        raise ValueError(f"{name} cannot be fixed in a model that takes {COMPLEMENT}{name}")
    states = (dataclasses.replace(x, values=others(x.values)) for x in model.boundary_states)
    return model.changed(
        order=others(model.order),
        parameters={**model.parameters, **{name: _domain(model.order[name]) for name in names}},
        uninformed=others(model.uninformed),
        starts=tuple(map(others, model.starts)),
        boundary_states=tuple(states),
        fixed=names,
    )


def _domain(order: Order) -> Parameter:
    lower = -np.inf if order.lower is None else float(np.asarray(order.lower))
    upper = np.inf if order.upper is None else float(np.asarray(order.upper))
    return Parameter(lower, upper, exclude=_EXCLUDED[order.include])
