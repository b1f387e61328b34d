"""The frozen one-step ansatz, derived from any replica-symmetric free energy of discrete variables.

With q₁ → 1, βf = (1/m) βf_RS(mβ), and the conjugates are rescaled by powers of m. So f is the RS
free energy at the effective temperature T/m, a maximum over m ≤ 1. Its slope there is minus the RS
entropy: the maximum is at m = 1 while that is positive, and otherwise where it is zero.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs._problem.declarations import BoundaryState, Formula, Order
from jaxrs._problem.formulas import arguments, evaluate, formula_of
from jaxrs._problem.model import Model, definition_of, model_of

EFFECTIVE = "effective_temperature"

_COLDEST = 1e-7
"""Stands for anything lower. A discrete spectrum cannot tell the difference, and at this
temperature states of equal energy are still ranked by their entropy."""

MAGNIFIED = 1e3
"""States are ranked by this multiple of f, so that the entropy's part stands clear of a tie."""

_EXCESSES = (0.05, 0.5, 5.0)
"""It is not known beforehand where a state freezes. So each of the model's starts is tried at the
effective temperatures T + x (1 + T), for these x."""

_Known = dict[str, Any]


@functools.singledispatch
def frozen(model: Model, /) -> Model:
    """The frozen one-step form of a replica-symmetric model of discrete variables.

    Each state follows its RS branch while its entropy is positive. Below the temperature at which
    that reaches zero it keeps the order parameters, observables and energy that it had there.

    The new model takes the same parameters, T = 0 included. Its further outputs are `f`,
    `freezing_temperature` (NaN for a state that is not frozen) and `effective_temperature`, which
    is T/m. Its conjugates are those of the RS state at that temperature. It keeps the model's
    starts, boundary states and sampler.
    """
    if not isinstance(model, Model):
        raise TypeError(f"frozen takes a Model, not {model!r}")
    rs = definition_of(model)
    if rs.temperature is None:
        raise ValueError(f"{rs.name} has no temperature to freeze at: name it with temperature=")
    if rs.equilibrium is not None:
        raise ValueError(f"frozen states compete by free energy, but {rs.name} has its own rule")
    heat = _Heat(rs.temperature)
    parameters = dict(rs.parameters)
    if heat.inverse and parameters[heat.name].lower == 0:
        parameters[heat.name] = dataclasses.replace(parameters[heat.name], exclude="lower")
    result = Model(
        heat.potential(rs.free_energy, EFFECTIVE),
        _order(heat, rs.order),
        parameters=parameters,
        requires=rs.requires,
        diverges=rs.diverges,
        ground_state=True,
        observables=_thermodynamics(heat, rs.free_energy)
        | {name: heat.moved(formula) for name, formula in rs.observables.items()},
        boundary_states=[_boundary(heat, state) for state in rs.boundary_states],
        equilibrium=lambda _f: MAGNIFIED * _f,
        starts=[heat.start(start, excess) for start in rs.starts for excess in _EXCESSES],
        labels={**rs.labels, EFFECTIVE: "$T/m$", "freezing_temperature": "$T_f$"},
        name=f"frozen({rs.name})",
        valid=heat.moved(rs.valid),
        symmetry=rs.symmetry,
    )
    carried = {"defaults": rs.defaults, "sampler": rs.sampler, "origins": tuple(rs.formulas())}
    return model_of(definition_of(result).changed(**carried))


def _order(heat: "_Heat", symmetric: Mapping[str, Order]) -> dict[str, Order]:
    """The effective temperature is declared last, unless a bound depends on it."""
    order = {
        name: dataclasses.replace(own, lower=heat.moved(own.lower), upper=heat.moved(own.upper))
        for name, own in symmetric.items()
    }
    effective = {EFFECTIVE: Order(heat.actual, None, "max", include="lower")}
    needed = any(EFFECTIVE in {*arguments(x.lower), *arguments(x.upper)} for x in order.values())
    return effective | order if needed else order | effective


class _Heat:
    """Rewrites formulas that take the model's temperature, or its inverse."""

    def __init__(self, temperature: str) -> None:
        self.name = temperature.removeprefix("1/")
        self.inverse = self.name != temperature
        self.actual = formula_of([self.name], lambda known: self._flipped(known[self.name]))

    def moved(self, formula: Any) -> Any:
        """The formula at the effective temperature."""
        if not {self.name, "beta_f"} & arguments(formula).keys():
            return formula

        def at_effective(known: _Known) -> Any:
            rs = {"beta_f": known["_symmetric"][0]} if "_symmetric" in known else {}
            return self._at(formula, known | rs, floored(known[EFFECTIVE]))

        names = self._others(formula, EFFECTIVE)
        return formula_of(["_symmetric" if x == "beta_f" else x for x in names], at_effective)

    def start(self, start: Mapping[str, Any], excess: float) -> dict[str, Formula]:
        """A symmetric start, taken at an effective temperature above the actual one."""

        def warmer(known: _Known) -> Array:
            return (1 + excess) * evaluate(self.actual, known) + excess

        def entry(value: Any) -> Formula:
            names = self._others(value, self.name)
            return formula_of(names, lambda known: self._at(value, known, warmer(known)))

        entries = {name: entry(value) for name, value in start.items()}
        return entries | {EFFECTIVE: formula_of([self.name], warmer)}

    def potential(self, beta_f: Any, source: str) -> Formula:
        """T βf, at the temperature that the argument `source` gives."""

        def f(known: _Known) -> Array:
            temperature = self._read(known, source)
            value = self._at(beta_f, known, temperature)
            # An entropy that tends to zero from above must not freeze by its rounding.
            return temperature * (value - lax.stop_gradient(2e-14 * (1 + jnp.abs(value))))

        return formula_of(self._others(beta_f, source), f)

    def state(self, beta_f: Any, source: str) -> Formula:
        """βf, the energy and the entropy, at that temperature."""

        def quantities(known: _Known) -> tuple[Array, Array, Array]:
            temperature = self._read(known, source)
            value, slope = jax.jvp(
                lambda t: jnp.asarray(self._at(beta_f, known, t), float),
                (temperature,),
                (-temperature,),
            )
            entropy = slope - value
            rounding = jnp.where(jnp.abs(entropy) < 1e-15 * jnp.abs(value), entropy, 0)
            return value, 0 + temperature * slope, entropy - lax.stop_gradient(rounding)

        return formula_of(self._others(beta_f, source), quantities)

    def _read(self, known: _Known, source: str) -> Array:
        return floored(known[source] if source == EFFECTIVE else self._flipped(known[source]))

    def _at(self, formula: Any, known: _Known, temperature: Array) -> Any:
        return evaluate(formula, known | {self.name: self._flipped(temperature)})

    def _others(self, formula: Any, source: str) -> list[str]:
        return [*(name for name in arguments(formula) if name != self.name), source]

    def _flipped(self, value: Array) -> Array:
        return 1 / value if self.inverse else value


def floored(temperature: Array) -> Array:
    """At least `_COLDEST`, and with a slope of 1 there too."""
    return temperature + lax.stop_gradient(jnp.maximum(_COLDEST - temperature, 0))


def _thermodynamics(heat: _Heat, beta_f: Formula) -> dict[str, Formula]:
    def formula(function: Any, *names: str) -> Formula:
        """`function` takes the temperature, then the named outputs."""
        return formula_of(
            [heat.name, *names],
            lambda known: function(evaluate(heat.actual, known), *(known[x] for x in names)),
        )

    def reduced(temperature: Array, energy: Array, entropy: Array) -> Array:
        return energy / jnp.where((energy == 0) & (temperature == 0), 1, temperature) - entropy

    return {
        "_symmetric": heat.state(beta_f, EFFECTIVE),
        "freezing_temperature": formula(lambda T, T_e: jnp.where(T_e > T, T_e, jnp.nan), EFFECTIVE),
        "energy": lambda _symmetric: _symmetric[1],
        "entropy": formula(
            lambda T, T_e, rs: jnp.where(T_e > T, 0, rs[2]), EFFECTIVE, "_symmetric"
        ),
        "f": formula(lambda T, energy, entropy: energy - T * entropy, "energy", "entropy"),
        "beta_f": formula(reduced, "energy", "entropy"),
    }


def _boundary(heat: _Heat, state: BoundaryState) -> BoundaryState:
    """A boundary state lasts while its entropy is not negative. With none, it is always frozen."""
    own = heat.state(state.free_energy, heat.name)

    def derived(function: Any) -> Formula:
        """`function` takes the parameters, the energy and the entropy."""
        names = [*arguments(own), *arguments(state.exists)]
        return formula_of(names, lambda known: function(known, *evaluate(own, known)[1:]))

    def exists(known: _Known, energy: Array, entropy: Array) -> Array:
        return (entropy >= 0) & (True if state.exists is None else evaluate(state.exists, known))

    values = {
        EFFECTIVE: heat.actual,
        "energy": derived(lambda known, energy, entropy: energy),
        "entropy": derived(lambda known, energy, entropy: entropy),
        "freezing_temperature": derived(lambda known, _, s: jnp.where(s == 0, jnp.inf, jnp.nan)),
    }
    potential = heat.potential(state.free_energy, heat.name)
    return BoundaryState(potential, {**state.values, **values}, exists=derived(exists))
