"""Teachers. To a linear student, any teacher is a linear one with extra noise."""

import inspect
import math
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import erf

from jaxrs import gaussian_mean, log_H
from jaxrs.parts import Potential, choose, kinks

Activation = Callable[..., Any]
Line = tuple[Array | float, Array | float]
Mean = Callable[[Callable[[Array], Any], Array], Any]

_MOST_BREAKS = 32
_SEEN = 8  # Standard deviations, within which a break that has no rule would matter.

NOISE_LAWS: dict[str, Callable[[Array], Array] | None] = {
    "gaussian": None,
    "laplace": lambda z: -jnp.sign(z) * (log_H(jnp.abs(z)) + math.log(2)) / math.sqrt(2),
    "uniform": lambda z: math.sqrt(3) * erf(z / math.sqrt(2)),
    "binary": jnp.sign,
}
"""Each turns a standard normal number into one with that law, and with the variance 1."""


class Teacher(NamedTuple):
    """An activation g, and the law of the noise that joins its field.

    Attributes:
        function: g, which may take parameters of its own after the field.
        gaussian: For a Gaussian field h of a given spread, the slope κ of the best line through the
            origin, and the mean of (g(h) − κh)². It holds where g has its own defaults.
        straight: Whether g is that line.
        law: An entry of `NOISE_LAWS`.
        own: The values that a call has given to g's parameters.
    """

    function: Activation
    gaussian: Callable[[Array], Line] | None
    straight: bool = False
    law: Callable[[Array], Array] | None = None
    own: Mapping[str, Array] = {}

    def given(self, own: Mapping[str, Array]) -> "Teacher":
        """The same with values for some of g's parameters."""
        return self._replace(gaussian=None, straight=False, own=own) if own else self

    def line(self, spread: Array, noise: Array | None = None) -> Line:
        """κ, and the mean of (g(h + η) − κh)², for a Gaussian h and an η of the variance
        `noise`."""
        if noise is None:
            return self.gaussian(spread) if self.gaussian else self._shifted(spread, None)
        if self.law is None or self.straight:
            slope, residual = self.line(jnp.sqrt(spread**2 + noise))
            return slope, residual + slope**2 * noise
        return self._shifted(spread, jnp.sqrt(noise))

    def _shifted(self, spread: Array, scale: Array | None) -> Line:
        """The kinks of g are found anew, since they move with its parameters and with the noise."""

        def g(field: Array) -> Array:
            return jnp.asarray(self.function(field, **self.own), float)

        turns, chord = Potential(g).turns, _chord(g, spread) / spread

        def moments(shift: Any) -> Array:
            def at(field: Array) -> Array:
                rest = g(field) - chord * (field - shift)
                return jnp.stack([(field - shift) / spread * rest, rest**2])

            return Potential(at, turns, 1.5 if turns is None else None).mean(shift, spread)

        if scale is None or (law := self.law) is None:
            first, second = moments(0.0)
        else:
            # Two of the laws have a kink or a step at z = 0.
            first, second = Potential(lambda z: moments(scale * law(z)), jnp.zeros(1)).mean(
                0.0, 1.0
            )
        return _line(chord * spread + first, second - first**2, spread)


def _chord(activation: Activation, spread: Array) -> Array:
    """Taking this off first keeps the digits of a small residual."""
    return lax.stop_gradient(activation(spread) - activation(-spread)) / 2


def _line(rise: Array, residual: Array, spread: Array) -> Line:
    even = rise**2 < 1e-24 * residual  # All that is left of its slope is rounding.
    return (rise - lax.stop_gradient(even * rise)) / spread, residual


def _integrated(activation: Activation, mean: Mean) -> Callable[[Array], Line]:
    def line(spread: Array) -> Line:
        chord = _chord(activation, spread)

        def moments(z: Array) -> tuple[Array, Array]:
            rest = activation(spread * z) - chord * z
            return z * rest, rest**2

        first, second = mean(moments, spread)
        return _line(chord + first, second - first**2, spread)

    return line


def piecewise_mean(f: Callable[[Array], Any], breaks: np.ndarray, spread: Array) -> Any:
    """∫Dz f(z), for an f that varies on the scale 1/spread and breaks where spread · z does.

    Each break has a rule of its own, and a share of f that vanishes smoothly at the others. The
    mean is NaN if too many breaks lie under the Gaussian.
    """
    if not len(breaks):
        return gaussian_mean(f, width=1 / spread)
    breaks, omitted = np.split(breaks, [_MOST_BREAKS])
    sound = jnp.where(_SEEN * spread < np.abs(omitted).min(initial=np.inf), 1, jnp.nan)

    def around(place: Any) -> Any:
        def share(z: Array) -> Any:
            squares = (spread * z - breaks) ** 2 + 1e-30
            weight = 1 / jnp.sum((((spread * z - place) ** 2 + 1e-30) / squares) ** 4)
            return jax.tree.map(lambda value: weight * value, f(z))

        return gaussian_mean(share, center=place / spread, width=1e-11 / jnp.maximum(spread, 1))

    return jax.tree.map(lambda parts: sound * parts.sum(), jax.vmap(around)(breaks))


LINEAR = Teacher(lambda field: field, lambda spread: (1.0, 0.0), straight=True)
_NAMED = {
    "linear": LINEAR,
    "tanh": Teacher(
        jnp.tanh, _integrated(jnp.tanh, lambda f, spread: gaussian_mean(f, width=1 / spread))
    ),
    "sign": Teacher(jnp.sign, lambda spread: (math.sqrt(2 / math.pi) / spread, 1 - 2 / math.pi)),
}


def own_parameters(function: Any, taken: Collection[str]) -> dict[str, bool]:
    """The arguments after a function's first that a call may give, and whether it must.

    One whose default is no number, or whose name the model has taken, keeps its default.
    """
    try:
        _, *others = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # A name, or a function that does not tell its arguments.
        return {}
    found: dict[str, Any] = {}
    for x in (x for x in others if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)):
        is_required = x.default is x.empty
        if is_required and x.name in taken:
            raise ValueError(f"the name {x.name!r} is taken: rename it in {_title(function)}")
        is_number = isinstance(x.default, numbers.Real) and not isinstance(x.default, bool)
        found |= {x.name: is_required} if x.name not in taken and (is_required or is_number) else {}
    return found


def teacher_of(given: str | Activation, required: Collection[str], noise_law: str) -> Teacher:
    """The teacher with this name or this activation, which needs the `required` parameters."""
    law = choose("noise_law", noise_law, NOISE_LAWS)
    if not callable(given):
        return choose("teacher", given, _NAMED, ", or a function")._replace(law=law)  # type: ignore[no-any-return]

    def activation(field: Array) -> Array:
        return jnp.asarray(given(field, **dict.fromkeys(required, 1.0)), float)

    try:
        shape = jax.eval_shape(activation, np.float64(0)).shape
    except TypeError as error:
        raise TypeError(
            f"the teacher {_title(given)} must be a function of one number that JAX can trace: "
            "write it with jax.numpy in place of numpy and math, and jnp.where in place of if"
        ) from error
    if shape:
        raise ValueError(f"the teacher {_title(given)} must return a scalar, not shape {shape}")
    if required:
        return Teacher(given, None, law=law)
    breaks = kinks(activation)
    with jax.ensure_compile_time_eval():
        fields = np.outer([-1, 1], np.geomspace(1e-3, 1e3, 50)).ravel()
        slopes = np.asarray(jax.vmap(activation)(jnp.asarray(fields))) / fields
    gaussian = _integrated(activation, lambda f, spread: piecewise_mean(f, breaks, spread))
    return Teacher(given, gaussian, bool(np.ptp(slopes) <= 1e-15 * abs(slopes[0])), law)


def _title(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
