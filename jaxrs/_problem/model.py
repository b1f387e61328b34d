"""A free energy, with what is needed to make sense of it."""

import inspect
import textwrap
import types
from collections.abc import Mapping, Sequence
from typing import Any

from jax.typing import ArrayLike

from jaxrs._problem import validation
from jaxrs._problem.declarations import BoundaryState, Breaking, Formula, Order, Parameter
from jaxrs._problem.definition import Definition
from jaxrs._problem.formulas import arguments, suggest, title
from jaxrs._problem.sampling import FunctionSampler, Sampler

_MERGED = ("order", "parameters", "requires", "observables", "labels")


class Model:
    """A replica free energy. The library derives its saddle points and all that follows from them.

    Every function given here takes its arguments by name, and only those that it needs. An
    argument `one_minus_x`, for an order parameter x, receives 1 − x with no cancellation.

    Args:
        free_energy: Returns βf, a scalar. Arguments named in `order` are solved for; the others are
            parameters, and their defaults hold: one whose default is None may be left out. It is
            traced by JAX, so write it with `jax.numpy`.
            A global that it reads is compiled in, and a change of one is noticed.
        order: The order parameters.
        parameters: Domains and ranks. The default is any finite scalar, and T ≥ 0.
        requires: Conditions on several parameters at once, each under the message of its error.
        diverges: A function of parameters, true where the state is infinite, as at a pole.
        temperature: The parameter that gives the outputs `energy` and `entropy`: its name, or
            "1/name" for an inverse temperature. The default is "temperature", if there is one.
        ground_state: The function returns f itself, and there is no temperature. The output is `f`,
            unless an observable has that name.
        observables: Further outputs. Each may take parameters and any output before it. One
            whose name begins with an underscore is no output: it holds work that later ones share.
        boundary_states: States that compete for the equilibrium without being stationary points.
        equilibrium: A function of outputs and parameters; the stable state with the lowest value is
            the equilibrium. The default is the free energy. A tie goes to the state with the
            largest order parameters, the first declared first.
        starts: Values of order parameters, or functions of parameters that give them, from which
            every equilibrium can be reached. They replace the default search, to save time.
        unique: True, or a function of parameters that is true, where there is at most one stable
            stationary state. There a sweep needs few starts, and does not look for islands of other
            states. That saves a little time on a large grid, and much on a small one.
        sampler: For `simulate`: a function of `key`, `size` and parameters, which draws one finite
            system with `jax.random` and returns a dict of its outputs. Or a `parts.Sampler`.
        labels: Names of parameters and outputs for plots, such as `{"alpha": r"$\\alpha$"}`.
        name: The default is the function's name.
        breaking: The steps of replica symmetry breaking. By default a step is recognised where the
            free energy ceases to depend on a `fixable` m once an overlap equals its lower bound.
        uninformed: The values of order parameters for one who knows nothing of the signal, such as
            `{"m": 0}`. A phase diagram is then shaded as easy, hard and impossible.
        valid: A function of order parameters and parameters that is true where the formula holds,
            if bounds cannot say so. The search stays there, and no state outside is reported.
        symmetry: What can be done to order parameters without changing the free energy, such as
            `{"m": "sign"}`. Each is "sign", "permutation" or "signed permutation" of its elements.
            States that differ only so, and have equal free energies, count as one.

    Attributes:
        free_energy: As given.
        order: As given.
        name: As given, or its default.
        parameters: Every parameter with its domain.
        outputs: The names of what a solution holds.
    """

    free_energy: Formula
    order: Mapping[str, Order]
    name: str
    parameters: Mapping[str, Parameter]
    outputs: tuple[str, ...]
    _definition: Definition

    def __init__(
        self,
        free_energy: Formula,
        order: Mapping[str, Order],
        *,
        parameters: Mapping[str, Parameter] | None = None,
        requires: Mapping[str, Formula] | None = None,
        diverges: Formula | None = None,
        temperature: str | None = None,
        ground_state: bool = False,
        observables: Mapping[str, Formula] | None = None,
        boundary_states: Sequence[BoundaryState] = (),
        equilibrium: Formula | None = None,
        starts: Sequence[Mapping[str, ArrayLike | Formula]] = (),
        unique: bool | Formula = False,
        sampler: Formula | Sampler | None = None,
        labels: Mapping[str, str] | None = None,
        name: str | None = None,
        breaking: Sequence[Breaking] | None = None,
        uninformed: Mapping[str, ArrayLike | Formula] | None = None,
        valid: Formula | None = None,
        symmetry: Mapping[str, str] | None = None,
    ) -> None:
        validation.check_types(free_energy, order, parameters, unique, breaking, uninformed, valid)
        given = Definition(
            free_energy=free_energy,
            order=dict(order),
            parameters=dict(parameters or {}),
            requires=dict(requires or {}),
            diverges=diverges,
            temperature=temperature,
            ground_state=ground_state,
            observables=dict(observables or {}),
            boundary_states=tuple(boundary_states),
            equilibrium=equilibrium,
            starts=tuple(dict(start) for start in starts),
            unique=unique,
            sampler=None,
            labels=dict(labels or {}),
            name=name or title(free_energy),
            breaking=None if breaking is None else tuple(breaking),
            uninformed=dict(uninformed or {}),
            valid=valid,
            symmetry=validation.symmetry(symmetry, order),
        )
        definition = validation.completed(given)
        if not isinstance(sampler, Sampler | None):
            sampler = FunctionSampler(sampler, definition.parameters)
        definition = definition.changed(sampler=sampler)
        validation.check(definition)
        adopt(self, definition)

    def replace(self, **changes: Any) -> "Model":
        """A copy with some of the constructor's arguments changed.

        The entries of `order`, `parameters`, `requires`, `observables` and `labels` are added to
        those that the model has, and an entry of None removes one. So
        `model.replace(observables={"up": lambda m: (1 + m) / 2})` has one more output. Any other
        argument takes the place of the old one, and `starts=()` restores the default search.
        """
        old, allowed = definition_of(self), inspect.signature(Model).parameters
        for name in changes.keys() - allowed.keys():
            raise TypeError(f"a Model has no argument {name!r}: {suggest(name, allowed)}")
        given = {name: getattr(old, name) for name in allowed}
        given["uninformed"] = old.uninformed or None
        given["temperature"] = None if old.temperature == "temperature" else old.temperature
        if isinstance(old.sampler, FunctionSampler):
            given["sampler"] = old.sampler.function
        # A parameter that only the old free energy took goes with it.
        dropped = arguments(old.free_energy).keys() - arguments(changes.get("free_energy")).keys()
        if "free_energy" in changes:
            given["parameters"] = {k: v for k, v in old.parameters.items() if k not in dropped}
        for name, new in changes.items():
            given[name] = _merged(name, given[name], new) if name in _MERGED else new
        new = definition_of(Model(**given))
        defaults = {k: v for k, v in old.defaults.items() if k in new.parameters}
        defaults |= new.defaults if "free_energy" in changes else {}
        if old.inner and changes.keys() & {"free_energy", "order"}:
            raise ValueError(
                f"{old.name} finds its hierarchy of overlaps by equations of its own, so its free "
                "energy and its order parameters cannot be replaced: type one with parts.parisi"
            )
        return model_of(new.changed(defaults=defaults, origins=old.origins, inner=old.inner))

    def __repr__(self) -> str:
        defaults = self._definition.defaults
        width, lines = max(map(len, self.parameters), default=0), [self.name, "Parameters:"]
        for name, domain in self.parameters.items():
            kind = ("", "a vector ", "a matrix ", "an array ")[min(domain.rank, 3)]
            lines.append(f"  {name:<{width}}  {kind}in {domain}")
            if name in defaults:
                default = defaults[name]
                shown = (
                    "with a default" if getattr(default, "size", 1) > 6 else f"default {default}"
                )
                lines[-1] += ", optional" if default is None else f", {shown}"
        fixable = [name for name, order in self.order.items() if order.fixable]
        lines += [f"  {name}, which is solved for unless it is given" for name in fixable]
        outputs = textwrap.wrap(", ".join(self.outputs), 78)
        return "\n".join([*lines, "Outputs:", *(f"  {line}" for line in outputs)])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"order": dict(self.order), "parameters": dict(self.parameters)}


def definition_of(model: Model) -> Definition:
    """What the engine reads. A user may have renamed the model since it was built."""
    definition = model._definition
    if model.name == definition.name and model.free_energy is definition.free_energy:
        return definition
    return definition.changed(name=model.name, free_energy=model.free_energy)


def model_of(definition: Definition) -> Model:
    """The model that has this definition."""
    return adopt(Model.__new__(Model), definition)


def adopt(model: Model, definition: Definition) -> Model:
    """Give a model its definition, and the public attributes that show parts of it."""
    model._definition = definition
    model.free_energy, model.name = definition.free_energy, definition.name
    hidden = definition.inner and definition.inner.name
    model.order = types.MappingProxyType({k: x for k, x in definition.order.items() if k != hidden})
    model.parameters = types.MappingProxyType(definition.parameters)
    model.outputs = definition.outputs
    return model


def _merged(argument: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(new, Mapping):
        raise TypeError(f"{argument} must be a mapping of the entries to change, not {new!r}")
    for name in (name for name in new if new[name] is None and name not in old):
        raise ValueError(f"{argument} has no {name!r} to remove: {suggest(name, old)}")
    return {name: value for name, value in {**old, **new}.items() if value is not None}
