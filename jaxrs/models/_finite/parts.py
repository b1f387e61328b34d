"""The priors, teachers and losses of a finite network, from the words that name them."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.parts import Architecture, Channel, Loss, Prior

Function = Callable[..., Any]
Point = Mapping[str, Any]
"""The value of each parameter."""

ACTIVATIONS: dict[str, Function] = {
    "linear": lambda z: z,
    "tanh": jnp.tanh,
    "sign": lambda z: jnp.where(z > 0, 1.0, -1.0).astype(z.dtype),
}
SIGNS = ("sign", "larger", "random")
COUNTS = ("error_count", "margin")

LOSSES: dict[str, Function] = {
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

    def moments(self) -> tuple[Array, Array]:
        """The mean of a weight, and of its square."""
        return self.shares @ self.means, self.shares @ (self.means**2 + self.spreads**2)

    def posterior(self, field: Array, precision: Array) -> tuple[Array, Array]:
        """The mean and the variance of weights under it times e^(field w − precision w²/2)."""
        field, precision, widths = field[:, None], precision[:, None], self.spreads**2
        shrink = 1 / (1 + precision * widths)
        exponent = shrink * (widths * field**2 + (2 * field - precision * self.means) * self.means)
        shares = jax.nn.softmax(jnp.log(self.shares) + (jnp.log(shrink) + exponent) / 2)
        means = shrink * (self.means + widths * field)
        mean = (shares * means).sum(axis=1)
        return mean, (shares * (shrink * widths + (means - mean[:, None]) ** 2)).sum(axis=1)


class Custom(NamedTuple):
    """A user's prior, with the methods of a `Mixture`. Its moments are the slopes of its site."""

    prior: Prior
    known: Point

    def draw(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.asarray(self.prior.draw(self.known, key, shape), float)

    def moments(self) -> tuple[Array, Array]:
        mean, square = (self.prior.mean(self.known, f) for f in (lambda w: w, jnp.square))
        return mean, square

    def posterior(self, field: Array, precision: Array) -> tuple[Array, Array]:
        mean = jax.grad(lambda field, precision: -self.prior.site(self.known, field, precision))
        return jax.vmap(jax.value_and_grad(mean))(field, precision)


def prior_of(given: Any) -> Any:
    """A word, a function, a `Prior` or `Values`."""
    if isinstance(given, str | Prior | None) or callable(given):
        return Values((-1.0, 1.0), (1.0, 1.0)) if given == "binary" else given
    values = tuple(map(float, given))
    measure = given.values() if isinstance(given, Mapping) else [1] * len(values)
    return Values(values, tuple(map(float, measure)))


def is_penalty(prior: Any) -> bool:
    """Whether it is a term of the energy, and not a measure."""
    return callable(prior) or prior in _PENALTIES


def mixture(prior: Any, known: Point, density: Any) -> Mixture | Custom:
    """What weights are drawn from. A density is laid on a fine grid."""
    if isinstance(prior, Prior):
        return Custom(prior, known)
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
        tree: Whether it has hidden units.
        machine: Their output, if that is not their vote.
        binary: Whether the labels are ±1.
        smooth: Whether the loss and the penalty have neither a kink nor a step.
    """

    prior: Any
    teacher_prior: Any
    teacher: str | Function | Channel
    loss: str | Function | Loss | None
    activation: str | Function
    setting: str
    tree: bool
    binary: bool
    smooth: bool
    machine: Architecture | None = None

    @property
    def classifies(self) -> bool:
        """Whether its errors are counted, and not squared."""
        return self.binary and self.loss != "square"

    def label(self, known: Point) -> Function:
        """g(z)"""
        g = "sign" if self.teacher in SIGNS else self.teacher
        return _bound(ACTIVATIONS.get(g, g), 1, known)  # type: ignore[arg-type]

    def drawn_labels(self, known: Point, fields: Array, key: Array) -> Array:
        """g(z), or what a channel draws at these fields."""
        if not isinstance(channel := self.teacher, Channel):
            return self.label(known)(fields)
        labels = jnp.asarray(channel.labels, float)
        chances = jnp.vectorize(lambda y, z: 1.0 * channel.probability(known, y, z))
        return labels[jax.random.categorical(key, jnp.log(chances(labels, fields[..., None])))]

    def combined(self, signs: Array) -> Array:
        """The output unit's field, from the hidden units' signs along the first axis."""
        if self.machine is None:
            return signs.sum(axis=0) / len(signs) ** 0.5
        output = jnp.vectorize(self.machine.output, signature="(k)->()")
        return output(jnp.moveaxis(signs, 0, -1)).astype(signs.dtype)

    def output(self, known: Point) -> Function:
        """The student's, as a function of its field."""
        return _bound(ACTIVATIONS.get(self.activation, self.activation), 1, known)  # type: ignore[arg-type]

    def cost(self, known: Point) -> Function:
        """The loss, as a function of the label and the student's field."""
        if isinstance(own := self.loss, Loss):
            return jnp.vectorize(lambda y, h: own.potential(known, y).value(h))
        loss = _bound(LOSSES.get(self.loss, self.loss), 2, known)  # type: ignore[arg-type]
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
