"""A model at fixed shapes: its free energy, bounds and outputs as functions of arrays."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._compile.digest import digest
from jaxrs._compile.kernel import Kernels
from jaxrs._numerics.fusion import fused
from jaxrs._numerics.gaussian import at_level, sampled_at
from jaxrs._numerics.interval import Interval, Place
from jaxrs._numerics.layout import Layout
from jaxrs._numerics.staging import Staged
from jaxrs._numerics.terms import Terms, terms, variable
from jaxrs._problem import declarations
from jaxrs._problem.declarations import BoundaryState, Formula, in_domain, structure_rules
from jaxrs._problem.definition import Definition
from jaxrs._problem.expansion import INVARIANTS, expanded
from jaxrs._problem.formulas import COMPLEMENT, arguments, evaluate
from jaxrs._problem.status import Status

Values = dict[str, Array]
"""Arrays by name. A point holds the order parameters and the complements that the model takes."""

_SAME_INVARIANTS = 1e-6  # A share of the largest.
_TYPICAL_Z = 0.8  # An integrand there is about as large as its mean.


class Landscape:
    """The arrays behind a model, for parameters of given shapes.

    Functions here take `(point, params, level)`, where `level` names the quadrature rule.

    Attributes:
        declared: The model as it was given.
        model: The same, with plain order parameters in place of those that have a structure.
        needed: The outputs that the engine itself reads.
        shapes: The shape of every output.
        outputs: The layout of the outputs that are computed, which ends with the `SCORE`.
        energies: Which of those have the unit of the free energy.
        allowances: The absolute difference that two rules may have in each, beyond rounding.
        solve_inner: `Inner.solve`, if the model has that.
        depth: How deep the Gaussian integrals nest.
        outputs_nest_deeper: Whether they do so only for the sake of an observable.
        kernels: All that is compiled for the model at these shapes.
    """

    SCORE = "the value of the equilibrium rule"

    def __init__(
        self,
        model: Definition,
        shapes: Mapping[str, tuple[int, ...]],
        wanted: Sequence[str],
        fitted: bool = True,
    ) -> None:
        self.declared, self._fitted = model, fitted
        self.model = model = expanded(model, _order_shapes(model, shapes))
        self.depth = 0
        derived = [*model.structures, *model.observables.keys() & {INVARIANTS}]
        derived += (*model.inner.transitions, model.inner.form) if model.inner else ()
        self.needed = [*model.unknowns, model.potential, *derived]
        self._computed = list(dict.fromkeys([*self.needed, *wanted]))
        self.shapes = _order_shapes(model, shapes)
        self.examples = (
            {name: jax.ShapeDtypeStruct(shape, float) for name, shape in self.shapes.items()},
            {name: jax.ShapeDtypeStruct(shape, float) for name, shape in shapes.items()},
            jax.ShapeDtypeStruct((), int),
        )
        self.free_energy = self._staged(self._free_energy)
        if inner := model.inner:
            self.solve_inner = self._staged(
                lambda at, params, _: evaluate(inner.solve, params | at)
            )
        shallow = self.depth
        observe = self._staged(lambda *where: self._observe(self._with_by_products, {}, *where))
        self.shapes |= {name: result.shape for name, result in observe.result.items()}
        self.outputs = Layout(self.shapes, [*self._computed, self.SCORE])
        energies = model.potential, *(("energy", "entropy") if model.temperature else ())
        energies += (self.SCORE,) * model.ranks_by_free_energy
        self.energies = self.outputs.each(energies.__contains__)
        self.allowances = np.zeros(self.outputs.size)
        for name, columns in self.outputs.unpack(np.arange(self.outputs.size)).items():
            self.allowances[columns] = inner.allowance(name) if inner else 0
        self._observed, self.outputs_nest_deeper = observe, self.depth > shallow
        self.kernels = Kernels(self._digest)

    def observe(self, point: Values, params: Values, level: Array) -> Array:
        """The outputs at an interior point."""
        return self.outputs.pack(self._observed(point, params, level))

    def measure(self, point: Values, params: Values, level: Array) -> Array:
        """The same, faster, where no derivative is wanted."""
        return (fused(self.observe) if self.depth else self.observe)(point, params, level)

    def score(self, point: Values, params: Values, level: Array) -> Array:
        """The value of the equilibrium rule, with no other output."""
        return self._observed(point, params, level)[self.SCORE]

    def terms(self, point: Values, params: Values) -> Terms:
        """How large the terms of the free energy are that depend on the order parameters."""
        varying = map(variable, jax.tree.leaves({name: point[name] for name in self.examples[0]}))
        return terms(self._sketch, [*varying, *jax.tree.leaves(params)])

    def sampled(self, nodes: float | tuple[float, ...]) -> Callable[[Values, Values], Array]:
        """The free energy, with each integrand taken at some nodes in place of its integral."""

        def free_energy(point: Values, params: Values) -> Array:
            with sampled_at(nodes):
                return self._free_energy(point, params, None)

        return free_energy

    def unfitted(self) -> "Landscape":
        """The same, with rules that take no notice of an integrand's features unless told, and
        with the plain logit or logarithm of the bounds as they were given."""
        shapes = {name: example.shape for name, example in self.examples[1].items()}
        return Landscape(self.model, shapes, self._computed, fitted=False)

    def are_copies(self, outputs: Any, others: Any, tie: Any) -> Any:
        """Whether packed outputs belong to one state or to its copies under a declared symmetry.

        Their scores must be within a `tie` too, since a parameter may break that symmetry.
        """
        first, second = (self.outputs.unpack(x)[INVARIANTS] for x in (outputs, others))
        near = abs(first - second) <= _SAME_INVARIANTS * abs(first).max(axis=-1, keepdims=True)
        return near.all(axis=-1) & (abs(outputs[..., -1] - others[..., -1]) <= tie)

    @property
    def has_copies(self) -> bool:
        """Whether `are_copies` applies."""
        return INVARIANTS in self.outputs.shapes

    def is_unique(self, params: Values) -> Array:
        """Whether the model says that it has at most one stable stationary state."""
        return jnp.asarray(evaluate(self.model.unique, params), bool).all()

    def is_valid(self, point: Values, params: Values) -> Array:
        """Whether the model says that its formula holds at a point."""
        valid = self.model.valid
        return jnp.asarray(valid is None or evaluate(valid, params | point), bool).all()

    def layout(self, names: Iterable[str]) -> Layout:
        """The layout of some outputs."""
        return Layout(self.shapes, names)

    def interval(self, name: str, point: Values, params: Values) -> Interval:
        """The bounds of an order parameter, given those declared before it."""
        order = self.model.order[name]
        lower, upper = (
            None if bound is None else jnp.asarray(evaluate(bound, params | point), float)
            for bound in (
                declarations.bounds(order) if self._fitted else (order.lower, order.upper)
            )
        )
        centred = self._fitted and declarations.is_centred(order)
        return Interval(
            lower, upper, self._is_exact_at_one(name), centred, self.model.units.get(name, 1.0)
        )

    def entries(self, name: str, interval: Interval, place: Place) -> Values:
        """What a point holds for an order parameter at this place."""
        if name not in self.model.complements:
            return {name: place.value}
        complement = place.below if interval.exact_upper else 1 - place.value
        return {name: place.value, COMPLEMENT + name: complement}

    def bounded_by(self, name: str) -> set[str]:
        """The order parameters that the bounds of this one depend on."""
        order = self.model.order[name]
        taken = [*arguments(order.lower), *arguments(order.upper)]
        return {x for x in self.model.order if x in taken or COMPLEMENT + x in taken}

    def admission(self, params: Values) -> Array:
        """What the parameters alone say: `OK` to search, `OUT_OF_DOMAIN` or `DIVERGES`."""
        model = self.model
        met = [jnp.all(evaluate(condition, params)) for condition in model.requires.values()]
        for name, value in params.items():
            domain = model.parameters[name]
            met += [in_domain(domain, value).all(), *structure_rules(domain, value).values()]
        infinite = model.diverges is not None and jnp.any(evaluate(model.diverges, params))
        inside = jnp.where(infinite, int(Status.DIVERGES), int(Status.OK))
        return jnp.where(jnp.array(met, bool).all(), inside, int(Status.OUT_OF_DOMAIN))

    def slopes(
        self, names: Iterable[str], point: Values, params: Values, level: Array
    ) -> tuple[Array, Values]:
        """The free energy, and its gradient in the named order parameters."""
        if self.model.inner:
            value, slopes, _ = self.with_inner_solved(point, params, level)
            return value, {name: slopes[name] for name in names}

        def shifted(shifts: Values) -> Array:
            return self.free_energy(shift(point, shifts), params, level)

        return jax.value_and_grad(shifted)({name: jnp.zeros(self.shapes[name]) for name in names})

    def with_inner_solved(
        self, point: Values, params: Values, level: Array
    ) -> tuple[Array, Values, Values]:
        """The free energy, its slopes and the point, once the inner variables have been solved for.

        Their own slope is their distance from that solution.
        """
        assert self.model.inner
        name, (solved, slopes, value) = (
            self.model.inner.name,
            self.solve_inner(point, params, level),
        )
        distance = (point[name] - solved) / self.model.inner.UNIT
        return value, slopes | {name: distance}, point | {name: solved}

    def exists(self, state: BoundaryState, params: Values) -> Array:
        """Whether a boundary state exists at these parameters."""
        declared = True if state.exists is None else evaluate(state.exists, params)
        return jnp.asarray(declared, bool).all() & (self.admission(params) == Status.OK)

    def boundary(self, state: BoundaryState, params: Values) -> Array:
        """The outputs of a boundary state."""
        given = {k: self._array(k, v, params) for k, v in state.values.items() if k in self.shapes}
        point = {name: given[name] for name in self.model.order}
        point |= {COMPLEMENT + name: 1 - point[name] for name in self.model.complements}

        def free_energy(_: Values, params: Values, level: None) -> tuple[Array, Values]:
            return jnp.asarray(evaluate(state.free_energy, params), float), {}

        return self.outputs.pack(self._observe(free_energy, given, point, params, None))

    @functools.cached_property
    def _sketch(self) -> Any:
        return jax.make_jaxpr(self.sampled(_TYPICAL_Z))(*self.examples[:2])

    def as_traced(self) -> str | None:
        """A name for what the formulas compute now, whatever they have read.

        The rule of a user's own derivative shows only in the trace of a derivative.
        """

        def with_slopes(point: Values, params: Values, level: Array) -> Any:
            return jax.jvp(
                functools.partial(self.observe, level=level), (point, params), (point, params)
            )

        return self._digest() or digest(
            jax.make_jaxpr(with_slopes)(*self.examples), self._digest(whole=False), whole=False
        )

    def _digest(self, whole: bool = True) -> str | None:
        """A name for all that a kernel can take from the model: each formula as JAX traces it, and
        each declaration that is no formula."""
        model = self.model

        def formulas(point: Values, params: Values, level: Array) -> Any:
            intervals = [self.interval(name, point, params) for name in model.order]
            return (
                self.free_energy(point, params, level),
                self._observed(point, params, level),
                [(x.lower, x.upper) for x in intervals],
                [self.boundary(state, params) for state in model.boundary_states],
                [self.exists(state, params) for state in model.boundary_states],
                [{k: evaluate(x, params) for k, x in start.items()} for start in model.starts],
                self.admission(params),
                self.is_unique(params),
                self.is_valid(point, params),
                *([self.solve_inner(point, params, level)] if model.inner else []),
            )

        program, results = jax.make_jaxpr(formulas, return_shape=True)(*self.examples)
        order = [
            (name, x.role, x.include, x.fixable, [*arguments(x.lower)], [*arguments(x.upper)])
            for name, x in model.order.items()
        ]
        return digest(
            program,
            (self.examples, results, self.outputs.shapes, self.depth, self._fitted),
            (order, [self._is_exact_at_one(name) for name in model.order], model.unknowns),
            (
                model.potential,
                model.equilibrium is None,
                [*self.energies],
                model.fixed,
                model.breaking,
            ),
            model.units,
            [(declarations.is_wide(x), declarations.is_centred(x)) for x in model.order.values()],
            dict(model.parameters),  # Their domains.
            whole=whole,
        )

    def _is_exact_at_one(self, name: str) -> bool:
        """Whether the upper bound is 1, and the free energy takes the distance from it."""
        upper = self.model.order[name].upper
        at_one = not callable(upper) and bool(np.all(np.asarray(upper) == 1))
        return at_one and COMPLEMENT + name in arguments(self.model.free_energy)

    def _array(self, name: str, formula: Any, params: Values) -> Array:
        return jnp.broadcast_to(jnp.asarray(evaluate(formula, params), float), self.shapes[name])

    def _staged(self, function: Callable[[Values, Values, Array], Any]) -> Staged:
        def integrated(point: Values, params: Values, level: Array) -> Any:
            with at_level(level, self._fitted) as quadrature:
                result = function(point, params, level)
            self.depth = max(self.depth, quadrature.deepest)
            return result

        try:
            staged = Staged(integrated, *self.examples)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise TypeError(
                f"{self.model.name} cannot be traced by JAX: write it with jax.numpy in place of "
                "numpy and math, and jnp.where in place of if"
            ) from error
        if staged.captures_tracers:
            raise TypeError(
                f"{self.model.name} closes over a value that JAX is transforming: make that value "
                "an argument of the free energy, and pass it as a parameter"
            )
        return staged

    def _free_energy(self, point: Values, params: Values, level: Array | None) -> Array:
        value = evaluate(self.model.free_energy, params | point)
        if not isinstance(value, Array | np.ndarray | float | int) or jnp.iscomplexobj(value):
            raise TypeError(f"{self.model.name} must return one real number, not {value!r:.60}")
        if jnp.ndim(value):
            raise ValueError(
                f"{self.model.name} must return a scalar, but returns shape {jnp.shape(value)}: "
                "sum or average over that axis"
            )
        return jnp.asarray(value, float)

    def _with_by_products(
        self, point: Values, params: Values, level: Array
    ) -> tuple[Array, Values]:
        """The free energy, and any observable that comes of the same work."""
        if not (inner := self.model.inner):
            return self.free_energy(point, params, level), {}
        state = evaluate(self.model.observables[inner.state], params | point)
        return state["potential"], {inner.state: state}

    def _observe(
        self, free_energy: Any, given: Values, point: Values, params: Values, level: Array | None
    ) -> Values:
        model = self.model
        known = point | _thermodynamics(model, lambda p: free_energy(point, p, level), params)
        known |= given

        def compute(formula: Formula) -> Any:
            for name in arguments(formula):
                if name in model.observables and name not in known:
                    known[name] = compute(model.observables[name])
            return evaluate(formula, params | known)

        for name in self._computed:
            if name not in known:
                known[name] = compute(model.observables[name])
        rule = model.equilibrium
        score = known[model.potential] if rule is None else compute(rule)
        if jnp.ndim(score):
            raise ValueError(f"equilibrium must return a scalar, not shape {jnp.shape(score)}")
        results = {name: known[name] for name in self._computed} | {self.SCORE: score}
        return {name: jnp.asarray(value, float) for name, value in results.items()}


def shift(point: Values, shifts: Values) -> Values:
    """Move some order parameters, and their complements with them."""
    moved = {name: point[name] + amount for name, amount in shifts.items()}
    for name, amount in shifts.items():
        if COMPLEMENT + name in point:
            moved[COMPLEMENT + name] = point[COMPLEMENT + name] - amount
    return point | moved


def _order_shapes(
    model: Definition, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, tuple[int, ...]]:
    examples = {name: np.broadcast_to(0.0, shape) for name, shape in shapes.items()}
    found = {}
    for name, order in model.order.items():
        bounds = [np.asarray(b).shape for b in (order.lower, order.upper) if not callable(b)]
        found[name] = np.broadcast_shapes(evaluate(order.shape, examples), *bounds)
    return found | {COMPLEMENT + name: found[name] for name in model.complements}


def _thermodynamics(
    model: Definition, free_energy: Callable[[Values], tuple[Array, Values]], params: Values
) -> Values:
    """βf, the energy ∂(βf)/∂β and the entropy β ∂(βf)/∂β − βf, with the by-products of βf."""
    if model.temperature is None:
        value, found = free_energy(params)
        return found | {model.potential: value}
    name = model.temperature.removeprefix("1/")
    given = params[name]
    value, slope, found = jax.jvp(
        lambda x: free_energy(params | {name: x}), (given,), (jnp.ones(()),), has_aux=True
    )
    found["beta_f"] = value
    if name != model.temperature:
        return found | {"energy": slope, "entropy": given * slope - value}
    return found | {"energy": 0 - given**2 * slope, "entropy": 0 - given * slope - value}
