"""What the engine knows of a model. It reads nothing else of one."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from jaxrs._problem import fingerprint
from jaxrs._problem.declarations import BoundaryState, Breaking, Formula, Order, Parameter
from jaxrs._problem.formulas import COMPLEMENT, arguments
from jaxrs._problem.inner import Inner
from jaxrs._problem.kept import Kept
from jaxrs._problem.sampling import Sampler
from jaxrs._problem.structures import Structure


@dataclasses.dataclass(frozen=True, eq=False)
class Definition:
    """The arguments of a `Model`, checked and with their defaults filled in.

    The first attributes are as `Model` describes them. The others are:

    Attributes:
        defaults: The values of the parameters that a call may leave out.
        complements: The order parameters x for which some formula takes 1 − x.
        fixed: The order parameters that a call has turned into parameters.
        units: The scales of order parameters, where continuation has measured them.
        structures: In a model that has been expanded, the order parameters that its pieces make up.
        inner: The variables that it extremises by a method of its own, if any.
        built_in: Whether it is one of the library's models, with nothing of a user's in it. A store
            knows such a model by its name alone.
        origins: What it was built from. A store knows it by these as well as by its formulas.
        kept: The code that has been compiled for it.
    """

    free_energy: Formula
    order: Mapping[str, Order]
    parameters: Mapping[str, Parameter]
    requires: Mapping[str, Formula]
    diverges: Formula | None
    temperature: str | None
    ground_state: bool
    observables: Mapping[str, Formula]
    boundary_states: tuple[BoundaryState, ...]
    equilibrium: Formula | None
    starts: tuple[Mapping[str, Any], ...]
    unique: bool | Formula
    sampler: Sampler | None
    labels: Mapping[str, str]
    name: str
    breaking: tuple[Breaking, ...] | None
    uninformed: Mapping[str, Any]
    valid: Formula | None
    symmetry: Mapping[str, str]

    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    complements: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    units: Mapping[str, float] = dataclasses.field(default_factory=dict)
    structures: Mapping[str, Structure] = dataclasses.field(default_factory=dict)
    inner: Inner | None = None
    built_in: bool = False
    origins: tuple[object, ...] = ()
    kept: Kept = dataclasses.field(default_factory=Kept)

    @functools.cached_property
    def unknowns(self) -> tuple[str, ...]:
        """The names of the order parameters and their complements."""
        return (*self.order, *(COMPLEMENT + name for name in self.complements))

    @property
    def potential(self) -> str:
        """The name of the value of `free_energy`. An observable called f leaves it hidden."""
        if not self.ground_state:
            return "beta_f"
        return "_f" if "f" in self.observables else "f"

    @property
    def computed(self) -> tuple[str, ...]:
        """The names of all that is known of a state, in the order in which it is computed."""
        thermal = ("energy", "entropy") if self.temperature else ()
        return (*self.unknowns, self.potential, *thermal, *self.observables)

    @functools.cached_property
    def outputs(self) -> tuple[str, ...]:
        """Those names, less the hidden ones."""
        shown = self.order.keys() - {self.inner and self.inner.name}
        return tuple(x for x in self.computed if x in shown or not x.startswith("_"))

    @property
    def ranks_by_free_energy(self) -> bool:
        """Whether the rule for the equilibrium is the default, or takes the free energy."""
        return self.equilibrium is None or self.potential in arguments(self.equilibrium)

    @functools.cached_property
    def sources(self) -> list[object]:
        """The user's own functions and values in the model, which may change between calls."""
        return [] if self.built_in else fingerprint.sources(self.formulas())

    def formulas(self) -> Iterator[object]:
        """Everything in the model that may be a function. Stores depend on this order."""
        yield from (self.free_energy, self.equilibrium, *self.observables.values())
        yield from (self.diverges, self.unique, *self.requires.values())
        for order in self.order.values():
            yield from (order.lower, order.upper, order.shape)
        for state in self.boundary_states:
            yield from (state.free_energy, state.exists, *state.values.values())
        for start in self.starts:
            yield from start.values()
        if self.valid is not None:
            yield self.valid

    def changed(self, **changes: Any) -> "Definition":
        """A copy with other attributes. It shares `kept`, unless that is one of them."""
        return dataclasses.replace(self, **changes)
