"""A model in which some order parameters have become parameters."""

import dataclasses
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrs._problem.declarations import Order, Parameter
from jaxrs._problem.formulas import COMPLEMENT
from jaxrs._problem.model import Model

_EXCLUDED: dict[Any, Any] = {None: "both", "lower": "upper", "upper": "lower", "both": None}


def with_fixed(model: Model, names: tuple[str, ...]) -> Model:
    """The same formulas, with these order parameters given and no longer solved for."""

    def others(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in names}

    order = others(model.order)
    if all(own.role == "conjugate" for own in order.values()):
        raise ValueError(f"with {', '.join(names)} fixed, {model.name} has nothing to solve for")
    for name in set(names) & set(model._complements):
        raise ValueError(f"{name} cannot be fixed in a model that takes {COMPLEMENT}{name}")
    result = model._with(order=types.MappingProxyType(order))
    domains = {name: _domain(model.order[name]) for name in names}
    result.parameters = types.MappingProxyType({**model.parameters, **domains})
    for field in ("_unknowns", "_known", "outputs"):
        setattr(result, field, tuple(x for x in getattr(model, field) if x not in names))
    result._uninformed = others(model._uninformed)
    result._starts = tuple(map(others, model._starts))
    result._boundary_states = tuple(
        dataclasses.replace(state, values=others(state.values)) for state in model._boundary_states
    )
    result._fixed = names
    return result


def _domain(order: Order) -> Parameter:
    lower = -np.inf if order.lower is None else float(np.asarray(order.lower))
    upper = np.inf if order.upper is None else float(np.asarray(order.upper))
    return Parameter(lower, upper, exclude=_EXCLUDED[order.include])
