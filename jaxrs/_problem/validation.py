"""Completing a model's declarations, and refusing those that do not fit together."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jaxrs._problem.declarations import Breaking, Order, Parameter
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import COMPLEMENT, arguments, required, suggest
from jaxrs._problem.sampling import FunctionSampler
from jaxrs._problem.structures import check_structure, structure_of

_RESULT_FIELDS = ("ok", "status")
_SYMMETRIES = ("sign", "permutation", "signed permutation")


def check_types(
    free_energy: object,
    order: object,
    parameters: object,
    unique: object,
    breaking: object,
    uninformed: object,
    valid: object,
) -> None:
    """Raise unless these arguments of a `Model` are the right kind of thing."""
    if not callable(free_energy):
        raise TypeError(f"the free energy must be a function, not {free_energy!r}")
    for name, given, kind in (("order", order, Order), ("parameters", parameters or {}, Parameter)):
        if not isinstance(given, Mapping) or not all(isinstance(x, kind) for x in given.values()):
            raise TypeError(f"{name} must map names to jaxrs.{kind.__name__}(...), not {given!r}")
    if not (uninformed is None or (isinstance(uninformed, Mapping) and uninformed)):
        raise TypeError(f"uninformed must map order parameters to values, not {uninformed!r}")
    if not (isinstance(unique, bool) or callable(unique)):
        raise TypeError(f"unique must be True, False or a function, not {unique!r}")
    if not (valid is None or callable(valid)):
        raise TypeError(f"valid must be a function of the order parameters, not {valid!r}")
    if breaking is not None and not (
        isinstance(breaking, Sequence) and all(isinstance(x, Breaking) for x in breaking)
    ):
        raise TypeError(f"breaking must be a list of jaxrs.Breaking(...), not {breaking!r}")


def symmetry(given: object, order: Collection[str]) -> dict[str, str]:
    """The declared symmetries, checked."""
    if not isinstance(given, Mapping | None):
        raise TypeError(f'symmetry must be like {{"m": "sign"}}, not {given!r}')
    for name, kind in (given or {}).items():
        if name not in order:
            raise ValueError(f"symmetry names {name!r}: {suggest(name, order)}")
        if kind not in _SYMMETRIES:
            raise ValueError(f"unknown symmetry {kind!r} of {name}: {suggest(kind, _SYMMETRIES)}")
    return dict(given or {})


def completed(model: Definition) -> Definition:
    """The definition with all that its formulas' arguments imply: the complements that they take,
    the parameters that were not declared, their defaults, and the temperature."""
    taken = {name for formula in model.formulas() for name in arguments(formula)}
    model = model.changed(complements=tuple(x for x in model.order if COMPLEMENT + x in taken))
    own = {k: v for k, v in arguments(model.free_energy).items() if k not in model.unknowns}
    temperature = _temperature([*own, *model.parameters], model.temperature, model.ground_state)
    domains = {name: Parameter() for name in own}
    if temperature:
        domains[temperature.removeprefix("1/")] = Parameter(0)
    return model.changed(
        parameters=domains | dict(model.parameters),
        defaults={k: v.default for k, v in own.items() if v.default is not v.empty},
        temperature=temperature,
    )


def check(model: Definition) -> None:
    """Raise unless each name means one thing, and each formula takes only what it can be given."""
    _check_names(model)
    _check_formulas(model)
    for step in model.breaking or ():
        _check_step(model, step)
    for name, order in model.order.items():
        if order.structure:
            _check_structured(model, name, order)


def _check_structured(model: Definition, name: str, order: Order) -> None:
    if name in model.complements:
        raise ValueError(f"{name} has a structure, so no formula can take {COMPLEMENT}{name}")
    if callable(order.shape):  # Then it is checked when the parameters are known.
        return
    fixed = [np.shape(x) for x in (order.lower, order.upper) if x is not None and not callable(x)]
    shape = np.broadcast_shapes(order.shape, *fixed)
    structure_of(name, order, shape)
    for value in (start[name] for start in model.starts if name in start):
        if not callable(value):
            if np.shape(value) not in ((), shape):
                raise ValueError(
                    f"a start of {name} must have shape {shape}, not {np.shape(value)}"
                )
            check_structure(f"a start of {name}", order, np.asarray(value, float), np.shape(value))


def _check_names(model: Definition) -> None:
    sampled = model.sampler.function if isinstance(model.sampler, FunctionSampler) else None
    taken = {name for formula in (*model.formulas(), sampled) for name in arguments(formula)}
    if all(order.role == "conjugate" for order in model.order.values()):
        raise ValueError("order needs at least one order parameter with role 'min' or 'max'")
    own = arguments(model.free_energy)
    for name in model.order:
        if name not in own and COMPLEMENT + name not in own:
            raise ValueError(f"{model.name} has no argument {name!r}: {suggest(name, own)}")
    for name in model.parameters:
        if name not in taken:
            raise ValueError(f"nothing takes the parameter {name!r}: {suggest(name, own)}")
    names = [*_RESULT_FIELDS, *model.outputs, *model.parameters]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(
                f"{name!r} names two things among the parameters and the outputs "
                f"({', '.join([*model.outputs, *_RESULT_FIELDS])}): rename one"
            )


def _check_formulas(model: Definition) -> None:
    earlier = list(model.parameters)
    for name, order in model.order.items():
        _check_takes(order.shape, model.parameters, f"the shape of {name}")
        for bound in (order.lower, order.upper):
            _check_takes(bound, earlier, f"a bound of {name} (declare what it needs first)")
            if order.include and not order.structure:
                _check_takes(bound, model.parameters, f"a bound of {name}, which has include=,")
        earlier += [name, COMPLEMENT + name] if name in model.complements else [name]
    for name, observable in model.observables.items():
        if not callable(observable):
            raise TypeError(f"the observable {name!r} must be a function, not {observable!r}")
        before = model.computed[: model.computed.index(name)]
        _check_takes(observable, [*model.parameters, *before], f"the observable {name}")
    _check_takes(model.equilibrium, [*model.parameters, *model.computed], "equilibrium")
    _check_takes(model.valid, [*model.parameters, *model.unknowns], "valid")
    _check_takes(model.diverges, model.parameters, "diverges")
    _check_takes(model.unique, model.parameters, "unique")
    for message, condition in model.requires.items():
        if not callable(condition):
            raise TypeError(f"requires must map {message!r} to a function, not {condition!r}")
        _check_takes(condition, model.parameters, f"the requirement {message!r}")
    for start in model.starts:
        _check_values(start, model.unknowns, model, "a start")
    _check_values(model.uninformed, model.order, model, "uninformed")
    for state in model.boundary_states:
        _check_values(state.values, [*model.order, *model.observables], model, "a boundary state")
        if missing := [name for name in model.order if name not in state.values]:
            raise ValueError(f"a boundary state gives no value for {', '.join(missing)}")
        for formula in (state.free_energy, state.exists):
            _check_takes(formula, model.parameters, "a boundary state")


def _check_step(model: Definition, step: Breaking) -> None:
    for name in (step.overlap, step.size):
        if name not in model.order:
            raise ValueError(f"breaking names {name!r}: {suggest(name, model.order)}")
    if not arguments(model.order[step.overlap].lower).keys() & {*model.unknowns}:
        raise ValueError(
            f"breaking: {step.overlap} needs the overlap below it as its lower bound, as in "
            "Order(lambda q0: q0, 1, 'max')"
        )
    if step.replicon is not None and step.replicon not in model.outputs:
        advice = suggest(step.replicon, model.outputs)
        raise ValueError(f"breaking names the output {step.replicon!r}: {advice}")


def _check_values(
    values: Mapping[str, Any], allowed: Collection[str], model: Definition, who: str
) -> None:
    for name, value in values.items():
        if name not in allowed:
            raise ValueError(f"{who} gives a value for {name!r}: {suggest(name, allowed)}")
        _check_takes(value, model.parameters, who)


def _temperature(names: Collection[str], given: str | None, ground_state: bool) -> str | None:
    if given is None:
        return "temperature" if "temperature" in names and not ground_state else None
    if ground_state:
        raise ValueError("a ground-state model has no temperature: give only one of the two")
    if given.removeprefix("1/") not in names:
        raise ValueError(f"temperature={given!r} names no parameter: {suggest(given, names)}")
    return given


def _check_takes(formula: object, allowed: Collection[str], who: str) -> None:
    for name in required(formula):
        if name not in allowed:
            raise ValueError(f"{who} takes the unknown argument {name!r}: {suggest(name, allowed)}")
