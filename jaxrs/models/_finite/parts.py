"""The priors, teachers and losses of a finite network, from the words that name them."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs._problem.sampling import Point

Function = Callable[..., Any]

ACTIVATIONS: dict[str, Function] = {
    "linear": lambda z: z,
    "tanh": jnp.tanh,
    "sign": lambda z: jnp.where(z > 0, 1.0, -1.0).astype(z.dtype),
}
SIGNS = ("sign", "larger", "random")
COUNTS = ("error_count", "margin")

_LOSSES: dict[str, Function] = {
    "error_count": lambda y, h: y * h <= 0,
    "margin": lambda y, h, margin: y * h <= margin,
    "square": lambda y, h: (y - h) ** 2 / 2,
    "logistic": lambda y, h: -jax.nn.log_sigmoid(y * h),
    "hinge": lambda y, h: jnp.maximum(1 - y * h, 0),
}
_PENALTIES: dict[str, Function] = {
    "gaussian": lambda w, weight_decay: weight_decay * w**2 / 2,
    "l1": lambda w, l1_penalty: l1_penalty * jnp.abs(w),
}
_NODES = np.sinh(np.linspace(-1, 1, 1201) * np.arcsinh(200)) / 2


class Values(NamedTuple):
    """A discrete prior."""

    values: tuple[float, ...]
    measure: tuple[float, ...]


class Mixture(NamedTuple):
    """A distribution of one weight, as a mixture of Gaussians."""

    shares: Array
    means: Array
    spreads: Array

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Independent weights."""
        choosing, moving = jax.random.split(key)
        chosen = jax.random.choice(choosing, len(self.shares), shape, p=self.shares)
        return self.means[chosen] + self.spreads[chosen] * jax.random.normal(moving, shape)


def prior_of(given: Any) -> Any:
    """A word, a function or `Values`."""
    if isinstance(given, str | None) or callable(given):
        return Values((-1.0, 1.0), (1.0, 1.0)) if given == "binary" else given
    values = tuple(map(float, given))
    measure = given.values() if isinstance(given, Mapping) else [1] * len(values)
    return Values(values, tuple(map(float, measure)))


def is_penalty(prior: Any) -> bool:
    """Whether it is a term of the energy, and not a measure."""
    return callable(prior) or prior in _PENALTIES


def mixture(prior: Any, known: Point, density: Any) -> Mixture:
    """What weights are drawn from. A density is laid on a fine grid."""
    parts: tuple[Any, Any, Any]
    if isinstance(prior, Values):
        parts = (
            np.divide(prior.measure, sum(prior.measure)),
            prior.values,
            [0.0] * len(prior.values),
        )
    elif prior == "gauss_bernoulli":
        parts = [1 - density, density], [0.0, 0.0], [0.0, 1.0]
    elif prior in ("gaussian", "spherical"):
        parts = [1.0], [0.0], [1.0]
    else:
        energy = _bound(prior, 1, known) if callable(prior) else lambda w: 2**0.5 * jnp.abs(w)
        cells = np.gradient(_NODES)
        parts = jax.nn.softmax(np.log(cells) - energy(jnp.asarray(_NODES))), _NODES, 0.6 * cells
    return Mixture(*map(jnp.asarray, parts))


@dataclasses.dataclass(frozen=True)
class Parts:
    """The structure of a network. Its methods give functions that act on each element.

    Attributes:
        binary: Whether the labels are ±1.
        smooth: Whether the loss and the penalty have neither a kink nor a step.
    """

    prior: Any
    teacher_prior: Any
    teacher: str | Function
    loss: str | Function | None
    activation: str | Function
    setting: str
    tree: bool
    binary: bool
    smooth: bool

    @property
    def classifies(self) -> bool:
        """Whether its errors are counted, and not squared."""
        return self.binary and self.loss != "square"

    def label(self, known: Point) -> Function:
        """g(z)"""
        g = "sign" if self.teacher in SIGNS else self.teacher
        return _bound(ACTIVATIONS.get(g, g), 1, known)  # type: ignore[arg-type]

    def output(self, known: Point) -> Function:
        """The student's, as a function of its field."""
        return _bound(ACTIVATIONS.get(self.activation, self.activation), 1, known)  # type: ignore[arg-type]

    def cost(self, known: Point) -> Function:
        """The loss, as a function of the label and the student's field."""
        loss = _bound(_LOSSES.get(self.loss, self.loss), 2, known)  # type: ignore[arg-type]
        return lambda y, h: loss(y, self.output(known)(h))

    def penalty(self, known: Point) -> Function:
        """r(w)"""
        if not is_penalty(self.prior):
            return jnp.zeros_like
        return _bound(_PENALTIES.get(self.prior, self.prior), 1, known)


def _bound(function: Function, count: int, known: Point) -> Function:
    """A function of `count` numbers, with its parameters filled in, in their precision."""
    further = list(inspect.signature(function).parameters)[count:]
    foreign = str(getattr(function, "__module__", "")).partition(".")[0] == "jax"

    def scalar(*numbers: Array) -> Array:
        kind = numbers[-1].dtype
        given = {x: jnp.asarray(known[x], kind) for x in further if x in known and not foreign}
        return jnp.asarray(function(*numbers, **given), kind)

    return jnp.vectorize(scalar)
