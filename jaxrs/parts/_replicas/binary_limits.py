"""The high-temperature and the frozen limit of the binary networks of Sporre (1995)."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._problem.declarations import BoundaryState, Formula, Order, Parameter
from jaxrs._problem.formulas import formula_of
from jaxrs._problem.freezing import EFFECTIVE, MAGNIFIED, floored, frozen
from jaxrs._problem.model import Model, definition_of
from jaxrs.parts._architectures import FieldMap
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._replicas import binary_prior as prior
from jaxrs.parts._replicas import error_count as channel
from jaxrs.parts._replicas.binary_starts import descent, frozen_starts, rs_starts


def _least_error(gamma: Array) -> Array:
    """ε_g of the perfect state."""
    return jnp.arccos(gamma) / jnp.pi


_PERFECT: dict[str, Any] = {
    "R": 1,
    "R_hat": jnp.inf,
    "gen_error": _least_error,
    "train_error": _least_error,
}


def symmetric_starts(net: FieldMap) -> list[dict[str, Formula]]:
    """Starts that reach every RS equilibrium in a few steps."""
    return _starts(net, rs_starts, ("R_hat", "q_hat"), 3)


def smooth(net: FieldMap) -> Formula:
    """Whether there is so much noise that there is a single state."""
    return _formulas_of(net)(lambda noise: noise[net.perfect_if] < net.smooth_below)


def excess_errors(net: FieldMap) -> dict[str, Formula]:
    """ε_opt, the error at R = 1, and ε_g − ε_opt, which keeps its digits however small it is."""
    formula, same = _formulas_of(net), Overlap(np.ones(()), np.zeros(()))  # type: ignore[arg-type]

    @formula
    def least_error(noise: dict[str, Array]) -> Array:
        return net.teacher(same, **noise).angle() / jnp.pi

    @formula
    def excess_error(R: Overlap, R_e: Overlap, noise: dict[str, Array]) -> Array:
        return R_e.angle_beyond(net.teacher(same, **noise), net.shortfall(R, **noise)) / jnp.pi

    return {"least_error": least_error, "excess_error": excess_error}


def high_temperature(net: FieldMap) -> Model:
    """βf = (1−R)/2 ln((1−R)/2) + (1+R)/2 ln((1+R)/2) + αβ ε_g(R), a minimum in R."""
    formula = _formulas_of(net)

    @formula
    def beta_f(alpha_beta: Array, R: Overlap, R_e: Overlap) -> Array:
        return prior.high_temperature(R) + alpha_beta * channel.generalisation_error(R_e)

    @formula
    def R_hat(R: Overlap, alpha_beta: Array, noise: dict[str, Array]) -> Array:
        """−αβ dε_g/dR, which is artanh R, but stays finite where 1 − R underflows."""
        return alpha_beta * descent(net, R.complement, noise)

    def perfect_f(alpha_beta: Array, gamma: Array) -> Array:
        return alpha_beta * _least_error(gamma)

    @formula
    def has_cusp(alpha_beta: Array, noise: dict[str, Array]) -> Array:
        return (noise[net.perfect_if] == 1) & (noise["gamma"] > 0) & (alpha_beta > 0)

    return Model(
        beta_f,
        {"R": Order(-1, 1, "min")},
        parameters={"alpha_beta": Parameter(0), **_noise(net)},
        temperature="1/alpha_beta",
        observables={
            "q": lambda R: R**2,
            "one_minus_q": lambda R, one_minus_R: one_minus_R * (1 + R),
            "R_hat": R_hat,
            "q_hat": lambda: 0.0,
            "gen_error": formula(channel.generalisation_error),
            "train_error": lambda gen_error: gen_error,
            "replicon": lambda: 1.0,
        },
        boundary_states=[BoundaryState(perfect_f, _PERFECT, exists=has_cusp)],
        starts=[{"R": 0.0}, {"one_minus_R": 1e-30}],
    )


def frozen_limit(net: FieldMap, symmetric: Model) -> Model:
    """Replica symmetry down to zero entropy, by the transformation that any model can take.

    The good state of a tree with δ = 1 is frozen at any temperature, and is then the perfect state
    even if γ < 1. The entropy of a good state is a tiny difference of terms of order αβ, so what is
    extremised is the same f less α ε_opt, in a form in which they cancel beforehand.
    """
    formula = _formulas_of(net)
    exists = formula(lambda noise: (noise[net.perfect_if] == 1) & (noise["gamma"] > 0))
    perfect = dataclasses.replace(definition_of(symmetric).boundary_states[0], exists=exists)
    plain = frozen(symmetric.replace(boundary_states=[perfect], starts=()))
    (perfect,) = definition_of(plain).boundary_states

    def floor(alpha: Array, noise: dict[str, Array]) -> Array:
        teacher = net.teacher(Overlap(jnp.ones(()), jnp.full((), 1e-200)), **noise)
        return lax.stop_gradient(alpha * channel.generalisation_error(teacher))

    @formula
    def excess(
        R: Overlap,
        q: Overlap,
        R_hat: Array,
        q_hat: Array,
        effective_temperature: Array,
        alpha: Array,
        R_e: Overlap,
        noise: dict[str, Array],
    ) -> Array:
        temperature = floored(effective_temperature)
        hot = temperature > 0.5
        examples = channel.fluctuation(R_e, net.replicas(q), temperature, hot)
        rest = alpha * examples + prior.replica_symmetric(R, q.complement, R_hat, q_hat)
        errors = jnp.where(hot, alpha * channel.generalisation_error(R_e), 0)
        return temperature * rest + (errors - floor(alpha, noise))

    @formula
    def perfect_excess(alpha: Array, gamma: Array, noise: dict[str, Array]) -> Array:
        return alpha * _least_error(gamma) - floor(alpha, noise)

    return plain.replace(
        free_energy=excess,
        boundary_states=[dataclasses.replace(perfect, free_energy=perfect_excess)],
        equilibrium=formula(lambda _f, alpha, noise: MAGNIFIED * (_f + floor(alpha, noise))),
        unique=smooth(net),
        starts=_starts(net, frozen_starts, ("R_hat", "q_hat", EFFECTIVE), 3),
    )


def _starts(
    net: FieldMap, table: Callable[..., Any], names: tuple[str, ...], count: int
) -> list[dict[str, Formula]]:
    """Starts from a function that gives `count` values of each named order parameter."""

    def entry(column: int, row: int) -> Formula:
        return _formulas_of(net)(
            lambda alpha, temperature, noise: table(net, alpha, temperature, noise)[column][row]
        )

    return [{name: entry(k, row) for k, name in enumerate(names)} for row in range(count)]


def _noise(net: FieldMap) -> dict[str, Parameter]:
    return dict.fromkeys(net.noise, Parameter(0, 1))


def _formulas_of(net: FieldMap) -> Callable[[Formula], Formula]:
    """A decorator that lets a formula take R, q and R_e as overlaps, and `noise` as a dict."""
    sources = {
        "R": ("R", "one_minus_R"),
        "q": ("q", "one_minus_q"),
        "R_e": ("R", "one_minus_R", *net.noise),
        "noise": net.noise,
    }

    def value(name: str, given: dict[str, Array]) -> Any:
        if name == "noise":
            return {key: given[key] for key in net.noise}
        if name == "R_e":
            return net.teacher(value("R", given), **value("noise", given))
        return Overlap(*(given[key] for key in sources[name])) if name in sources else given[name]

    def decorate(function: Formula) -> Formula:
        wanted = inspect.signature(function).parameters
        names = (key for name in wanted for key in sources.get(name, (name,)))
        return formula_of(names, lambda given: function(**{x: value(x, given) for x in wanted}))

    return decorate
