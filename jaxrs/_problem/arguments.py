"""Checking the numbers that a call gives to a model."""

from collections.abc import Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.staging import is_traced
from jaxrs._problem.declarations import check_rules, in_domain, structure_rules
from jaxrs._problem.definition import Definition
from jaxrs._problem.fixing import with_fixed
from jaxrs._problem.formulas import arguments, evaluate, suggest
from jaxrs._problem.model import Model, definition_of
from jaxrs._problem.options import Options
from jaxrs._problem.structures import check_structure

RESERVED = ("params", "init", "options", "store", "over", "size", "samples", "seed")
"""Keywords of the library's calls. A parameter with such a name goes in `params`."""

_RANKS = ("a scalar", "a vector", "a matrix")


def posed(model: Model, *given: object) -> Definition:
    """The model of a call that names these mappings' keys: some may fix an order parameter."""
    check_model(model)
    definition = definition_of(model)
    values = {k: v for part in given if isinstance(part, Mapping) for k, v in part.items()}
    names = [x for x, order in model.order.items() if order.fixable and x in values]
    return with_fixed(definition, tuple(names)) if names else definition


def check_model(model: object) -> None:
    """Raise unless it is a Model, and JAX is fit to work on it."""
    require_float64()
    if not isinstance(model, Model):
        hint = "build it first" if isinstance(model, type) else "wrap a function in jaxrs.Model"
        raise TypeError(f"the first argument must be a Model, not {model!r}: {hint}")


def gather(
    model: Definition, params: Mapping[str, Any] | None, named: dict[str, Any]
) -> dict[str, Any]:
    """The parameters given, in the caller's order, then the defaults, less any that are None."""
    if not isinstance(params, Mapping | None):
        raise TypeError(f"params must map names to values, not {params!r}")
    for name in named:
        if name in (params or {}):
            raise TypeError(f"{name} is given twice, in params and as a keyword")
        if name in RESERVED and name in model.parameters:
            raise TypeError(f"{name} is a reserved keyword: write params={{{name!r}: ...}}")
    given = {**(params or {}), **named}
    for name in given:
        if name in model.order:
            raise TypeError(
                f"{name} is solved for: to start from a value, use init={{{name!r}: ...}}"
            )
        if name not in model.parameters:
            is_option = name in Options.__dataclass_fields__
            hint = f"write options=jaxrs.Options({name}=...), or " if is_option else ""
            raise TypeError(
                f"{model.name} has no parameter {name!r}: {hint}{suggest(name, model.parameters)}"
            )
    given |= {name: value for name, value in model.defaults.items() if name not in given}
    if missing := [name for name in model.parameters if name not in given]:
        needs = ", ".join(f"{name} in {model.parameters[name]}" for name in missing)
        raise TypeError(f"{model.name} needs a value for {needs}")
    optional = [name for name, default in model.defaults.items() if default is None]
    return {k: value for k, value in given.items() if value is not None or k not in optional}


def as_real(name: str, value: Any) -> Any:
    """The value as float64: a NumPy array or, under a transformation, a JAX one."""
    traced = any(map(is_traced, jax.tree.leaves(value)))
    try:
        array = jnp.asarray(value) if traced else np.asarray(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a number or a regular array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {value!r:.60}")
    return array.astype(np.float64)


def check_rank(model: Definition, name: str, shape: tuple[int, ...], advice: str) -> None:
    """Raise unless one value of the parameter may have this shape."""
    rank = model.parameters[name].rank
    if len(shape) != rank:
        kind = _RANKS[rank] if rank < len(_RANKS) else f"an array of rank {rank}"
        raise ValueError(f"{name} must be {kind}, but has shape {shape}: {advice}")


def check_domain(model: Definition, name: str, value: Any) -> None:
    """Raise if the value is empty or, as far as can be known, outside the parameter's domain."""
    if value.size == 0:
        raise ValueError(f"{name} is empty: give it at least one value")
    if not is_traced(value):
        domain = model.parameters[name]
        outside = value[~in_domain(domain, value)]
        if outside.size:
            wanted = "finite" if domain.structure else f"in {domain}"
            raise ValueError(f"{name} must be {wanted}, not {outside.flat[0]}")
        rules = structure_rules(domain, value) if value.ndim >= domain.rank else {}
        check_rules(name, value, rules)


def check_together(
    model: Definition, values: Mapping[str, Any], varying: Collection[str] = ()
) -> None:
    """Raise if the values break a requirement of the model.

    One that takes a `varying` or a traced parameter is left for the solver to flag.
    """
    for message, condition in model.requires.items():
        taken = {name: values[name] for name in arguments(condition) if name in values}
        if arguments(condition).keys() & varying or any(map(is_traced, taken.values())):
            continue
        with jax.ensure_compile_time_eval():
            if not np.all(evaluate(condition, taken)):
                scalars = [f"{name} = {value:g}" for name, value in taken.items() if not value.ndim]
                raise ValueError(message + (f", but {', '.join(scalars)}" if scalars else ""))


def check_output(model: Definition, name: str) -> None:
    """Raise unless the model has this output."""
    if name not in model.outputs:
        raise ValueError(f"{model.name} has no output {name!r}: {suggest(name, model.outputs)}")


def as_options(options: object) -> Options:
    """Those given, or the defaults."""
    if not isinstance(options, Options | None):
        raise TypeError(f"options must be jaxrs.Options(...), not {options!r}")
    return options or Options()


def check_local(call: str, options: Options) -> None:
    """Raise if work that was meant for a cluster would be done on this machine."""
    if options.client is not None:
        raise ValueError(
            f"{call} runs on this machine, and only sweep takes Options(client=...): leave it out, "
            f"or give client.submit a call of {call} for each part of the grid"
        )


def checked_options(model: Definition, options: Options | None, init: object) -> Options:
    """The options, with their defaults and with every output named known to the model."""
    options = as_options(options)
    if init is not None and options.state:
        raise ValueError("init and Options(state=...) both choose a state: give only one")
    for name in options.outputs or ():
        check_output(model, name)
    return options


def starting_values(model: Definition, init: Mapping[Any, Any]) -> dict[str, Any]:
    """The order parameters among `init`, which may be a whole earlier result."""
    if not isinstance(init, Mapping):
        raise TypeError(f"init must be a State, or map order parameters to values, not {init!r}")
    known = [*model.outputs, "ok", "status"]
    whole = hasattr(init, "ok")  # A result, perhaps of another model.
    for name in init:
        if name not in known and not whole:
            raise ValueError(f"init names {name!r}: {suggest(name, model.unknowns)}")
    values = {name: init[name] for name in model.unknowns if name in init}
    settable = [name for name in model.order if not (model.inner and name == model.inner.name)]
    if not settable and not whole:
        raise ValueError(f"{model.name} finds its own hierarchy of overlaps: leave out init")
    if settable and not values:
        raise ValueError(f"init gives none of the order parameters {', '.join(settable)}")
    return values


def check_start(
    model: Definition, name: str, value: Any, shape: tuple[int, ...], expected: tuple[int, ...]
) -> None:
    """Raise if starting values break their shape, structure or fixed bounds. NaN means no value."""
    if shape not in ((), expected):
        raise ValueError(f"init: {name} must have shape {expected}, not {shape}")
    if is_traced(value) or name not in model.order:
        return
    order = model.order[name]
    if order.structure:
        check_structure(f"init: {name}", order, np.asarray(value), shape)
    if order.structure == "semidefinite":
        return
    for bound, beyond, side in ((order.lower, np.less, "least"), (order.upper, np.greater, "most")):
        if bound is not None and not callable(bound) and beyond(value, np.asarray(bound)).any():
            raise ValueError(f"init: {name} must be at {side} {bound}")
