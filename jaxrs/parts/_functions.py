"""What trial evaluations show of a user's function or part, when a network is built."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._numerics.kinks import kink_count, moving_kinks
from jaxrs._numerics.scalar import Function, derivative
from jaxrs._problem.declarations import Parameter
from jaxrs._problem.formulas import arguments, title
from jaxrs.parts._potential import USUAL_WIDTH, Potential
from jaxrs.parts._protocols import Known, Part

_TAKEN = {
    *("alpha", "temperature", "noise", "flip", "gain", "input_variance", "fractions"),
    *("teacher_density", "R", "Q", "q", "q0", "q1", "m", "variance", "response"),
    *("R_hat", "Q_hat", "q_hat", "q0_hat", "q1_hat"),
}
_TRIAL_FIELDS = np.sinh(np.linspace(-4.5, 4.5, 400) + 0.003)
_TRIAL_LABELS = np.array([0, -41.3, -1.7, -1, -0.02, 0.1, 1, 2.9, 37.1])


def trial_values(part: Part) -> dict[str, Any]:
    """Values of a user's part's parameters at which to examine it: the defaults, where it has some.

    It raises unless the parameters are declared properly.
    """
    who, found = type(part).__name__, {}
    declared = part.parameters.values() if isinstance(part.parameters, Mapping) else [None]
    if not all(isinstance(domain, Parameter) for domain in declared):
        raise TypeError(f"the parameters of {who} must map names to jaxrs.Parameter(...)")
    for name in part.parameters.keys() & _TAKEN:
        raise ValueError(f"the name {name!r} is taken: rename it in {who}")
    for name in part.defaults.keys() - part.parameters.keys():
        raise ValueError(f"{who} has a default for {name!r}, which is not among its parameters")
    for k, (name, domain) in enumerate(part.parameters.items()):
        value, lower, upper = _trial_value(k), domain.lower, domain.upper
        if domain.rank and name not in part.defaults:
            raise ValueError(f"{name} is an array, so {who} needs a default to be examined at")
        if np.isfinite(lower):
            value = lower + value * min(1, (upper - lower) / (2 + value))
        found[name] = min(value, upper - value) if lower == -np.inf else value
    given = {**found, **part.defaults}
    return {name: np.asarray(value, float) for name, value in given.items() if value is not None}


def _trial_value(position: int) -> float:
    """Numbers with no simple ratios, so that no two kinks coincide by chance."""
    return 0.83 + 0.31 * position


class UserFunction(Part):
    """A function whose first arguments are numbers, and whose others are parameters."""

    def __init__(self, function: Callable[..., Any], role: str, takes: str) -> None:
        self.function, self.described = function, f"the {role} {title(function)}"
        count = len(takes.split(","))
        try:
            signature = inspect.signature(function)
            signature.bind_partial(*[0.0] * count)
            leading = list(signature.parameters)[:count]
            # The ufuncs of jax.numpy have settings that are no parameters.
            foreign = str(getattr(function, "__module__", "")).partition(".")[0] == "jax"
            own = (
                {}
                if foreign
                else {k: v for k, v in arguments(function).items() if k not in leading}
            )
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{self.described} must take ({takes}) and then parameters by name: {error}"
            ) from error
        for name in own.keys() & _TAKEN:
            raise ValueError(f"the name {name!r} is taken: rename it in {self.described}")
        self.parameters = dict.fromkeys(own, Parameter())
        self.defaults = {k: v.default for k, v in own.items() if v.default is not v.empty}
        self.trial = {name: _trial_value(k) for k, name in enumerate(own)} | self.defaults
        try:
            shape = jax.eval_shape(lambda x: self(self.trial, *[x] * count), np.float64(0)).shape
        except TypeError as error:
            raise TypeError(
                f"{self.described} must be a function of ({takes}) that JAX can trace: write it "
                "with jax.numpy in place of numpy and math, and jnp.where in place of if"
            ) from error
        if shape:
            raise ValueError(f"{self.described} must return a scalar, not shape {shape}")

    def __call__(self, known: Known, *numbers: Array) -> Array:
        given = {name: known[name] for name in self.parameters if name in known}
        return jnp.asarray(self.function(*numbers, **given), float)


class Shape:
    """What some trial cases of a function show of it.

    Attributes:
        kinks: The most that any case has.
        jumps: Whether one has a step.
        convex: Whether all are convex.
    """

    def __init__(self, cases: list[Function]) -> None:
        with jax.ensure_compile_time_eval():
            counts = [kink_count(case) for case in cases]
            self.kinks = max(counts)
            self.jumps, self.convex = False, True
            for case, count in zip(cases, counts, strict=True):
                jumps, slopes = jax.jit(lambda f=case, n=count: _samples(f, n))()
                self.jumps |= bool((np.abs(jumps) > 1e-6).any())
                with np.errstate(invalid="ignore"):
                    falls = np.diff(slopes) < -1e-10 * (1 + np.abs(slopes[1:]))
                self.convex &= not (falls.any() or self.jumps)

    def potential(self, function: Function) -> Potential:
        """One more case of the function."""
        if self.kinks:
            return Potential(function, moving_kinks(function, self.kinks), None)
        return Potential(function, width=USUAL_WIDTH)


def moves_with_its_label(loss: Callable[[Array], Function]) -> Array:
    """Whether loss(y), a function of h, depends on y − h alone, as far as trial values show."""
    table = jax.vmap(lambda y: jax.vmap(loss(y))(y + _TRIAL_FIELDS))(_TRIAL_LABELS)
    return jnp.allclose(table, table[0], rtol=1e-10, atol=1e-12, equal_nan=True)


def is_of_residual(loss: Callable[[Known, Array], Function], trial: Known) -> bool:
    """The same for loss(parameters, y), before its parameters are known.

    It is tried beside the defaults too, since y − a·h would pass at a default of a = 1.
    """
    passes = jax.jit(lambda known: moves_with_its_label(lambda y: loss(known, y)))
    with jax.ensure_compile_time_eval():
        return all(bool(passes(known)) for known in (trial, jax.tree.map(_nudged, trial)))


def _nudged(value: Any) -> Any:
    """A little nearer to 0.1, so that it stays within the usual domains."""
    return 0.93 * np.asarray(value) + 0.007


def _samples(f: Function, count: int) -> tuple[Array, Array]:
    places = moving_kinks(f, count)
    jumps = jax.vmap(f)(places + 1e-10) - jax.vmap(f)(places - 1e-10)
    return jumps, jax.vmap(derivative(f))(jnp.asarray(_TRIAL_FIELDS))
