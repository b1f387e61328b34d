"""A finite regression problem for the linear student: its operators, its data and its outputs."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrs.models._finite import sizes
from jaxrs.models._finite.parts import Point

_NAMES = {
    "inputs": ("input_variance", "input_covariance"),
    "teacher": ("teacher_variance", "teacher_covariance"),
    "penalty": ("penalty", "penalty_matrix"),
    "teacher_noise": ("teacher_input_noise",),
    "data_noise": ("data_input_noise",),
}


_LAWS: dict[str, Callable[..., Array]] = {
    "gaussian": jax.random.normal,
    "laplace": lambda key, shape: jax.random.laplace(key, shape) / 2**0.5,
    "uniform": lambda key, shape: 3**0.5 * jax.random.uniform(key, shape, minval=-1),
    "binary": lambda key, shape: jax.random.rademacher(key, shape, float),
}


class Draws(NamedTuple):
    """The laws of the noise on the teacher's field and of the inputs, and g's own parameters."""

    noise: str = "gaussian"
    inputs: str = "gaussian"
    own: tuple[str, ...] = ()

    def tests(self, key: Array, count: int) -> Array:
        """Rows of numbers for new examples: four that are normal, and one of the noise."""
        noise = _LAWS[self.noise](jax.random.fold_in(key, 1), (1, count))
        return jnp.vstack([jax.random.normal(key, (4, count)), noise])


class Layout(NamedTuple):
    """Covariances and the penalty, as stacks of n × n blocks.

    Attributes:
        roots: The square roots of those that were given.
        counts: How many times each block lies along the diagonal.
        free: How many directions have inputs and no penalty.
        log_det: Of the whole penalty. One free direction among N is no reason for it to be −∞.
        used: The fractions, if they were rounded.
    """

    roots: dict[str, np.ndarray]
    counts: np.ndarray
    free: int
    log_det: float
    used: dict[str, np.ndarray]


def layout_of(point: Point, size: int) -> Layout:
    """Raise unless the blocks fit into this size."""
    given = {role: point[x] for role, names in _NAMES.items() for x in names if x in point}
    shapes = {x: np.shape(value) for x, value in point.items() if np.ndim(value)}
    if len(set(shapes.values())) > 1:
        listed = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"the shapes must agree, but {listed}")
    shape, used = next(iter(shapes.values()), ()), {}
    width = shape[0] if len(shape) == 2 else 1
    if size % width:
        raise ValueError(
            f"the matrices repeat along the diagonal, so size must be a multiple of {width}, such "
            f"as {size - size % width + width}, and not {size}"
        )
    counts = np.array([size // width])
    if len(shape) == 1:
        counts, used["fractions"] = sizes.blocks(point.get("fractions", np.ones(shape)), size)
    one = np.broadcast_to(np.eye(width), (len(counts), width, width))
    blocks = {"inputs": one, "teacher": one, "penalty": 0 * one}
    blocks |= {role: np.reshape(value, one.shape) for role, value in given.items()}
    blocks["penalty"] = blocks["penalty"] + point.get("weight_decay", 0) * one

    penalties = _spectrum(blocks["penalty"])[0]
    seen = blocks["inputs"] + blocks.get("data_noise", 0)
    idle = _spectrum(_levelled(blocks["penalty"]) + _levelled(seen))[0] == 0
    free = int(counts @ ((penalties == 0).sum(axis=1) - idle.sum(axis=1)))
    with np.errstate(divide="ignore"):
        log_det = counts[counts > 0] @ np.log(penalties[counts > 0]).sum(axis=1)
        if "coupling" in point:  # It moves one eigenvalue.
            decay, spike = point["weight_decay"], point["weight_decay"] + point["coupling"]
            free = (size - 1) * int(decay == 0) + int(spike == 0)
            log_det = (size - 1) * np.log(decay if size > 1 else 1) + np.log(spike or decay)
    roots = {role: _root(value) for role, value in blocks.items()}
    return Layout(roots, counts, free, float(log_det), used)


def _spectrum(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(blocks)
    return np.where(values > 4e-15 * values[:, -1:], values, 0), vectors


def _levelled(blocks: np.ndarray) -> np.ndarray:
    return blocks / (np.abs(blocks).max(axis=(1, 2), keepdims=True) + 1e-300)


def _root(blocks: np.ndarray) -> np.ndarray:
    values, vectors = _spectrum(blocks)
    return (vectors * np.sqrt(values)[:, None]) @ vectors.mT


class Regression:
    """A teacher and its examples. Rows beyond the number of examples are zero."""

    def __init__(
        self,
        key: Array,
        values: Mapping[str, Any],
        shape: tuple[int, int],
        g: Callable[..., Any],
        draws: Draws,
    ) -> None:
        (rows, size), self._known, self._is_gaussian = (
            shape,
            values["known"],
            draws.noise == "gaussian",
        )
        self._count, self._size = values["examples"], size
        own = {name: self._known[name] for name in draws.own if name in self._known}
        self._g: Callable[[Array], Array] = jax.vmap(lambda z: jnp.asarray(g(z, **own), float))
        self._roots = {
            role: jnp.repeat(x, values["counts"], 0, total_repeat_length=size // x.shape[-1])
            for role, x in values["roots"].items()
        }
        keys = dict(zip(["weights", "eta", *_NAMES], jax.random.split(key, 7), strict=True))

        def drawn(role: str) -> Any:
            if role not in self._roots:
                return 0.0
            law = _LAWS[draws.inputs if role == "inputs" else "gaussian"]
            return self._root(role, law(keys[role], (rows, size))) / size**0.5

        gain, shared = (
            self._known["gain"],
            self._known.get("correlation", 1.0 * ("coupling" in self._known)),
        )
        unit = shared**0.5 + (1 - shared) ** 0.5 * jax.random.normal(keys["weights"], (size,))
        self.teacher = gain * self._root("teacher", unit)
        spoil = jax.random.normal(jax.random.fold_in(keys["weights"], 1), (size,))
        self._spoil = self._known.get("teacher_weight_noise", 0.0) ** 0.5 * spoil
        power = gain**2 * jnp.sum((self._roots["inputs"] @ self._roots["teacher"]) ** 2) / size
        self._field_noise = self._known["noise"] * power
        clean, present = drawn("inputs"), jnp.arange(rows) < self._count
        eta = jnp.sqrt(self._field_noise) * _LAWS[draws.noise](keys["eta"], (rows,))
        labels = self._g((clean + drawn("teacher_noise")) @ (self.teacher + self._spoil) + eta)
        self.labels = jnp.where(present, labels, 0)
        self.inputs = present[:, None] * (clean + drawn("data_noise"))

    def hessian(self) -> Array:
        """Of the energy."""
        penalty = self._root("penalty", self._root("penalty", jnp.eye(self._size)))
        return self.inputs.T @ self.inputs + penalty + self._known.get("coupling", 0) / self._size

    def seen(self, vectors: Array) -> Array:
        """Σ vᵀSv/N, for the inputs that the student is trained on."""
        return self._square("inputs", vectors) + self._square("data_noise", vectors)

    def energies(self, weights: Array, labels: Array | float) -> tuple[Array, Array]:
        """The energy's first term and the whole of it, summed over some vectors."""
        misfit = jnp.sum((weights @ self.inputs.T - labels) ** 2) / 2
        spike = self._known.get("coupling", 0) * jnp.sum(weights.mean(axis=-1) ** 2)
        return misfit, misfit + self._size * (self._square("penalty", weights) + spike) / 2

    def outputs(self, tests: Array, mean: Array, spread: Array, known: float) -> dict[str, Array]:
        """Those of students scattered about a mean, with the covariance Σ vvᵀ over `spread`.

        `mean` itself holds the share 1 − `known` of that scatter. The fields of new examples are
        made from the numbers of `Draws.tests`.
        """
        student, teacher = self._root("inputs", mean), self._root("inputs", self.teacher)
        power, R = jnp.mean(teacher**2), jnp.mean(student * teacher)
        field, output = _fields(teacher, student, tests)
        # The noisy labels are those of the teacher with its own fixed noise.
        source, noisy = _fields(self._root("inputs", self.teacher + self._spoil), student, tests)
        noisy += jnp.sqrt(self._square("data_noise", mean)) * tests[2]
        blur = self._square("teacher_noise", self.teacher + self._spoil)
        if self._is_gaussian:
            source += jnp.sqrt(self._field_noise + blur) * tests[3]
        else:
            source += jnp.sqrt(blur) * tests[3] + jnp.sqrt(self._field_noise) * tests[4]
        error = jnp.mean((noisy - self._g(source)) ** 2)
        thermal, clean = self.seen(spread), known * self._square("inputs", spread)
        energies = jnp.array([self.energies(mean, self.labels), self.energies(spread, 0.0)])
        train_error, cost = (energies[0] + known * energies[1]) / self._count
        return {
            "gen_error": (jnp.mean((output - self._g(field)) ** 2) + clean) / 2,
            "gen_error_noisy": (error + known * thermal) / 2,
            "test_mse": error + known * thermal,
            "bruce_saad_error": error - (1 - known) * thermal,
            "train_error": train_error,
            "cost": cost,
            "R": R,
            "q0": self.seen(mean) + known * thermal,
            "q1": self.seen(mean) - (1 - known) * thermal,
            "cosine": R / jnp.sqrt(power * (jnp.mean(student**2) + clean) + 1e-300),
        }

    def _root(self, role: str, vectors: Array) -> Array:
        blocks = self._roots[role]
        if blocks.shape[-1] == 1:
            return vectors * blocks.ravel()
        split = vectors.reshape(*vectors.shape[:-1], *blocks.shape[:2])
        return jnp.einsum("bij,...bj->...bi", blocks, split).reshape(vectors.shape)

    def _square(self, role: str, vectors: Array) -> Any:
        return jnp.sum(self._root(role, vectors) ** 2) / self._size if role in self._roots else 0.0


def _fields(teacher: Array, student: Array, tests: Array) -> tuple[Array, Array]:
    """Those of two vectors on new examples, which are jointly Gaussian."""
    power = jnp.mean(teacher**2)
    slope, field = jnp.mean(student * teacher) / (power + 1e-300), jnp.sqrt(power) * tests[0]
    return field, slope * field + jnp.sqrt(jnp.mean((student - slope * teacher) ** 2)) * tests[1]
