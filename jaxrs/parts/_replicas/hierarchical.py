"""The model of a network under two or more steps of symmetry breaking, or the full solution."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._problem.declarations import BoundaryState, Formula, Order
from jaxrs._problem.formulas import evaluate, formula_of
from jaxrs._problem.model import Model, definition_of
from jaxrs.parts._parisi.model import Declared, model_for, symmetric_outputs
from jaxrs.parts._parisi.network import Network
from jaxrs.parts._penalties import Penalty
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Assembly
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._replicas.extremes import divergence, perfect_fields
from jaxrs.parts._replicas.hidden_units import HiddenUnits
from jaxrs.parts._replicas.starts import is_convex
from jaxrs.parts._teachers import Random

_COSINES = (
    0.3,
    0.9,
    0.999,
)  # With the teacher, at which searches begin. The last is for discrete weights.


def hierarchical(net: Assembly, symmetric: Model, steps: float) -> Model:
    """`net` and `symmetric` are the same network under replica symmetry."""
    if is_convex(net):  # A log-concave measure has one state.
        return _never_broken(symmetric, steps)
    _check(net)
    glass, student = Network(net.terms), net.weights.student
    parameters = net.parameters
    order = {"Q": Order(0, None, "min")} if student.norm is None else {}

    def formula(function: Any, *outputs: str) -> Formula:
        return formula_of([*order, "R", *parameters, *outputs], function, net.defaults)

    def of_parameters(function: Any, *more: str) -> Formula:
        return formula_of([*more, *parameters], function, net.defaults)

    def aligned(cosine: float, *more: str) -> Formula:
        """R at a cosine. Where Q is not given, it is the teacher's."""

        def overlap(known: Known) -> Array:
            power = net.weights.power(known)
            return cosine * jnp.sqrt(power * known.get("Q", student.norm or power))

        return of_parameters(overlap, *more)

    def begun(cosine: float) -> Formula:
        """At T = 0 only students near the typical one make no mistake, so all starts are there."""

        def overlap(known: Known) -> Array:
            clarity = net.examples.teacher.correlation(known, perfect_fields(net, known)).value
            typical = clarity * jnp.cos(np.pi / (2 + 1.6 * known["alpha"]))
            own = jnp.where(known["temperature"] > 0, cosine * (clarity > 0), typical)
            return own * evaluate(aligned(1), known)  # type: ignore[no-any-return]

        return of_parameters(overlap)

    cosines = _COSINES[: 2 + student.is_discrete]
    sizes = dict.fromkeys(order, of_parameters(net.weights.power))
    whole = order | {"R": Order(aligned(-1, *order), aligned(1, *order), "min")}
    clean = {x: 0.0 for x in ("noise", "flip") if x in net.examples.teacher.parameters}

    def error(known: Known) -> Array:
        return net.examples.test_error(known, glass.geometry(known))

    observables = {"gen_error": formula(lambda known: error({**known, **clean}))}
    observables |= {"gen_error_noisy": formula(error)} if clean else {}
    if order and not isinstance(net.examples.teacher, Random):
        observables["cosine"] = formula(lambda known: glass.geometry(known).teacher.value)
        observables["mse"] = lambda _state: _state["mse"]
    is_penalised = isinstance(student, Penalty)
    if isinstance(student, Penalty):
        observables["beta_f"] = formula(
            lambda known: known["_f"] + student.log_mass(known, inverse(known["temperature"])), "_f"
        )
        observables["f"] = lambda beta_f, temperature: temperature * beta_f
    starts = [sizes | {"R": begun(cosine)} for cosine in cosines]
    declared = Declared(parameters, net.defaults, whole, starts, observables, is_penalised)
    model = model_for(glass, steps, declared)
    states = definition_of(symmetric).boundary_states
    return model.replace(
        diverges=divergence(net), boundary_states=[_perfect(x, model, steps) for x in states]
    )


def _check(net: Assembly) -> None:
    examples = net.examples
    if isinstance(examples, HiddenUnits):
        raise ValueError(
            "symmetry breaking would need a grid of fields for each hidden unit: use the ansatz "
            "'rs', 'annealed' or 'frozen'"
        )
    if not (examples.teacher.binary or examples.loss.of_residual):
        raise ValueError(
            "with labels other than ±1, this loss would need a recursion for each label, so it has "
            "at most one step of breaking: use '1rsb', or a loss that depends on y − h alone"
        )


def _never_broken(symmetric: Model, steps: float) -> Model:
    """With the outputs of a hierarchy. Its one overlap becomes the levels `q`."""
    shown = symmetric_outputs(steps)

    def output(name: str) -> Formula:
        return formula_of(["Q", "variance"], lambda k: shown(k["Q"] - k["variance"])[name])

    return symmetric.replace(observables={name: output(name) for name in shown(0.0)})


def _perfect(state: BoundaryState, model: Model, steps: float) -> BoundaryState:
    """The state that is its teacher, with no breaking and no curves of its examples."""
    definition, shown = definition_of(model), symmetric_outputs(steps)
    size = state.values["q"]

    def output(name: str) -> Formula:
        return formula_of(
            definition.parameters, lambda k: shown(evaluate(size, k))[name], definition.defaults
        )

    values: dict[str, Any] = dict.fromkeys([*definition.order, *definition.observables], np.nan)
    values |= {name: x for name, x in state.values.items() if name in values}
    return dataclasses.replace(state, values=values | {name: output(name) for name in shown(0.0)})
