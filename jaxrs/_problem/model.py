"""A free energy, with what is needed to make sense of it."""

import textwrap
import types
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from jax.typing import ArrayLike

from jaxrs._problem import kept
from jaxrs._problem.declarations import BoundaryState, Breaking, Formula, Order, Parameter
from jaxrs._problem.formulas import COMPLEMENT, arguments, required, suggest, title
from jaxrs._problem.sampling import FunctionSampler, Sampler

_RESULT_FIELDS = ("ok", "status")


class Model:
    """A replica free energy. The library derives its saddle points and all that follows from them.

    Every function given here takes its arguments by name, and only those that it needs. An
    argument `one_minus_x`, for an order parameter x, receives 1 − x with no cancellation.

    Args:
        free_energy: Returns βf, a scalar. Arguments named in `order` are solved for; the others are
            parameters, and their defaults hold: one whose default is None may be left out. It is
            traced by JAX, so write it with `jax.numpy`.
            A global number or array that it reads is compiled in: a change of one is noticed, but a
            change inside an object or another module is not. Make such a value a parameter.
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
            stationary state. There a sweep need not look for islands of other states, which saves
            a little time on a large grid and more on a small one.
        sampler: For `simulate`: a function of `key`, `size` and parameters, which draws one finite
            system with `jax.random` and returns a dict of its outputs.
        labels: Names of parameters and outputs for plots, such as `{"alpha": r"$\\alpha$"}`.
        name: The default is the function's name.
        breaking: The steps of replica symmetry breaking. By default a step is recognised where the
            free energy ceases to depend on a `fixable` m once an overlap equals its lower bound.
        uninformed: The values of order parameters for one who knows nothing of the signal, such as
            `{"m": 0}`. A phase diagram is then shaded as easy, hard and impossible.

    Attributes:
        free_energy: As given.
        order: As given.
        name: As given, or its default.
        parameters: Every parameter with its domain.
        outputs: The names of what a solution holds.
    """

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
        sampler: Formula | None = None,
        labels: Mapping[str, str] | None = None,
        name: str | None = None,
        breaking: Sequence[Breaking] | None = None,
        uninformed: Mapping[str, ArrayLike | Formula] | None = None,
    ) -> None:
        if not callable(free_energy):
            raise TypeError(f"the free energy must be a function, not {free_energy!r}")
        self.free_energy = free_energy
        self.name = name or title(free_energy)
        self.order = _checked_mapping(order, Order, "order")
        self._requires = dict(requires or {})
        self._diverges = diverges
        self._observables = dict(observables or {})
        self._boundary_states = tuple(boundary_states)
        self._equilibrium = equilibrium
        self._starts = tuple(dict(start) for start in starts)
        if not (uninformed is None or (isinstance(uninformed, Mapping) and uninformed)):
            raise TypeError(f"uninformed must map order parameters to values, not {uninformed!r}")
        self._uninformed = dict(uninformed or {})
        if not (isinstance(unique, bool) or callable(unique)):
            raise TypeError(f"unique must be True, False or a function, not {unique!r}")
        self._unique = unique
        self._labels = dict(labels or {})
        if breaking is not None and not (
            isinstance(breaking, Sequence) and all(isinstance(x, Breaking) for x in breaking)
        ):
            raise TypeError(f"breaking must be a list of jaxrs.Breaking(...), not {breaking!r}")
        self._breaking = None if breaking is None else tuple(breaking)
        self._built_in, self._kept = False, kept.Kept()
        self._fixed: tuple[str, ...] = ()  # Order parameters that a call has made parameters.
        self._units: dict[
            str, float
        ] = {}  # Of order parameters, where continuation has measured them.
        self._origins: tuple[object, ...] = ()  # Formulas of a model that this one transforms.

        taken = {name for formula in self._formulas() for name in arguments(formula)}
        self._complements = tuple(x for x in self.order if COMPLEMENT + x in taken)
        self._unknowns = (*self.order, *(COMPLEMENT + x for x in self._complements))
        own = {k: v for k, v in arguments(free_energy).items() if k not in self._unknowns}
        self._defaults = {k: v.default for k, v in own.items() if v.default is not v.empty}
        declared = _checked_mapping(parameters or {}, Parameter, "parameters")
        self._temperature = _temperature([*own, *declared], temperature, ground_state)
        domains = {name: Parameter() for name in own}
        if self._temperature:
            domains[self._temperature.removeprefix("1/")] = Parameter(0)
        self.parameters = types.MappingProxyType(domains | dict(declared))
        # An observable f takes the name, and leaves what is extremised hidden.
        ground_potential = "_f" if "f" in self._observables else "f"
        self._potential = ground_potential if ground_state else "beta_f"
        thermal = ("energy", "entropy") if self._temperature else ()
        self._known = (*self._unknowns, self._potential, *thermal, *self._observables)
        self.outputs = tuple(x for x in self._known if x in self.order or not x.startswith("_"))
        self._sampler: Sampler | None = None
        if sampler is not None:
            self._sampler = FunctionSampler(sampler, self.parameters)
        self._check_names(taken | set(arguments(sampler)))
        self._check_formulas()
        for step in self._breaking or ():
            self._check_step(step)

    def __repr__(self) -> str:
        width, lines = max(map(len, self.parameters), default=0), [self.name, "Parameters:"]
        for name, domain in self.parameters.items():
            kind = ("", "a vector ", "a matrix ", "an array ")[min(domain.rank, 3)]
            lines.append(f"  {name:<{width}}  {kind}in {domain}")
            if name in self._defaults:
                default = self._defaults[name]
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

    @property
    def _ranks_by_free_energy(self) -> bool:
        """Whether the rule for the equilibrium is the default, or takes the free energy."""
        return self._equilibrium is None or self._potential in arguments(self._equilibrium)

    def _with(self, **changed: Any) -> "Model":
        """A plain `Model` that differs from this one in some attributes."""
        result = Model.__new__(Model)
        vars(result).update(vars(self), **changed)
        return result

    def _share(self, *identity: Any) -> None:
        """Share compiled code with every model that has these names, the first of which is that of
        a module. They must determine all of its formulas."""
        self._built_in, self._kept = identity[0].startswith("jaxrs."), kept.shared(identity)

    def _formulas(self) -> Iterator[object]:
        """Everything in the model that may be a function."""
        yield from (self.free_energy, self._equilibrium, *self._observables.values())
        yield from (self._diverges, self._unique, *self._requires.values())
        for order in self.order.values():
            yield from (order.lower, order.upper, order.shape)
        for state in self._boundary_states:
            yield from (state.free_energy, state.exists, *state.values.values())
        for start in self._starts:
            yield from start.values()

    def _check_names(self, taken: Collection[str]) -> None:
        if all(order.role == "conjugate" for order in self.order.values()):
            raise ValueError("order needs at least one order parameter with role 'min' or 'max'")
        own = arguments(self.free_energy)
        for name in self.order:
            if name not in own and COMPLEMENT + name not in own:
                raise ValueError(f"{self.name} has no argument {name!r}: {suggest(name, own)}")
        for name in self.parameters:
            if name not in taken:
                raise ValueError(f"nothing takes the parameter {name!r}: {suggest(name, own)}")
        names = [*_RESULT_FIELDS, *self.outputs, *self.parameters]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(
                    f"{name!r} names two things among the parameters and the outputs "
                    f"({', '.join([*self.outputs, *_RESULT_FIELDS])}): rename one"
                )

    def _check_formulas(self) -> None:
        earlier = list(self.parameters)
        for name, order in self.order.items():
            _check_takes(order.shape, self.parameters, f"the shape of {name}")
            for bound in (order.lower, order.upper):
                _check_takes(bound, earlier, f"a bound of {name} (declare what it needs first)")
                if order.include:
                    _check_takes(bound, self.parameters, f"a bound of {name}, which has include=,")
            earlier += [name, COMPLEMENT + name] if name in self._complements else [name]
        for name, observable in self._observables.items():
            if not callable(observable):
                raise TypeError(f"the observable {name!r} must be a function, not {observable!r}")
            before = self._known[: self._known.index(name)]
            _check_takes(observable, [*self.parameters, *before], f"the observable {name}")
        _check_takes(self._equilibrium, [*self.parameters, *self._known], "equilibrium")
        _check_takes(self._diverges, self.parameters, "diverges")
        _check_takes(self._unique, self.parameters, "unique")
        for message, condition in self._requires.items():
            if not callable(condition):
                raise TypeError(f"requires must map {message!r} to a function, not {condition!r}")
            _check_takes(condition, self.parameters, f"the requirement {message!r}")
        for start in self._starts:
            self._check_values(start, self._unknowns, "a start")
        self._check_values(self._uninformed, self.order, "uninformed")
        for state in self._boundary_states:
            self._check_values(state.values, [*self.order, *self._observables], "a boundary state")
            if missing := [name for name in self.order if name not in state.values]:
                raise ValueError(f"a boundary state gives no value for {', '.join(missing)}")
            for formula in (state.free_energy, state.exists):
                _check_takes(formula, self.parameters, "a boundary state")

    def _check_step(self, step: Breaking) -> None:
        for name in (step.overlap, step.size):
            if name not in self.order:
                raise ValueError(f"breaking names {name!r}: {suggest(name, self.order)}")
        if not arguments(self.order[step.overlap].lower).keys() & {*self._unknowns}:
            raise ValueError(
                f"breaking: {step.overlap} needs the overlap below it as its lower bound, as in "
                "Order(lambda q0: q0, 1, 'max')"
            )
        if step.replicon is not None and step.replicon not in self.outputs:
            advice = suggest(step.replicon, self.outputs)
            raise ValueError(f"breaking names the output {step.replicon!r}: {advice}")

    def _check_values(self, values: Mapping[str, Any], allowed: Collection[str], who: str) -> None:
        for name, value in values.items():
            if name not in allowed:
                raise ValueError(f"{who} gives a value for {name!r}: {suggest(name, allowed)}")
            _check_takes(value, self.parameters, who)


def _checked_mapping(given: Mapping[str, Any], kind: type, argument: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(v, kind) for v in given.values()):
        raise TypeError(f"{argument} must map names to jaxrs.{kind.__name__}(...), not {given!r}")
    return types.MappingProxyType(dict(given))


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
