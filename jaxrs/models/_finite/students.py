"""One sample of a finite network by each method, under the names of the theory's outputs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs.models._finite import (
    chains,
    convex,
    enumeration,
    langevin,
    message_passing,
    mirrors,
    tempering,
)
from jaxrs.models._finite.network_data import Lesson
from jaxrs.models._finite.parts import Values, is_penalty, mixture

Outputs = dict[str, Any]

_TESTS = 2**15  # New examples, shared out among the students of one sample.
_COLDEST = 1e-20


def enumerated(lesson: Lesson, key: Array, steps: Array, time: None) -> Outputs:
    """Everything is exact but the errors on new examples, which are those of exact draws."""
    drawing, testing = jax.random.split(key)
    size, temperature = lesson.teacher.size, lesson.known["temperature"]
    sums = enumeration.sums(lesson, lesson.parts.prior, _beta(lesson), drawing)
    energy, entropy = sums.energy / size, sums.entropy / size
    outputs = jax.tree.map(
        jnp.mean, _measured(lesson, mirrors.aligned(lesson, sums.drawn), testing)
    )
    mean, doubt = lesson.overlaps(sums.mean), jnp.maximum(sums.square - sums.mean**2, 0)
    Q = jnp.mean(lesson.scales**2 * sums.square)
    outputs |= {"R": mean["R"], "Q": Q, "mse": mean["mse"] + doubt.mean()}
    return _thermal(lesson, outputs | {"train_error": sums.energy / lesson.count}, mean["Q"]) | {
        "energy": energy,
        "entropy": entropy,
        "beta_f": jnp.where(energy > 0, energy / temperature, 0) - entropy,
        "f": energy - temperature * entropy,
    }


def tempered(lesson: Lesson, key: Array, steps: Array, time: None) -> Outputs:
    """One ladder begins at the teacher, and the other anywhere."""
    starting, moving, testing = jax.random.split(key, 3)
    records = tempering.equilibrium(lesson, _starts(lesson, starting), _beta(lesson), moving, steps)
    return _averaged(
        lesson, records, testing, 1.0 if isinstance(lesson.parts.prior, Values) else 1e-3
    )


def trained(lesson: Lesson, key: Array, steps: Array, time: Array | None) -> Outputs:
    """In time, training begins at zero weights or anywhere on the sphere."""
    starting, moving, testing = jax.random.split(key, 3)
    dynamics = _dynamics(lesson)
    if time is None:
        starts = _starts(lesson, starting)[:, 0]
        records = langevin.equilibrium(dynamics, starts, moving, steps)
        outputs = _averaged(lesson, records[:, :, None], testing, 1e-12)
        left = langevin.unrelaxed(dynamics, starts, records, steps)
        return outputs | {"disagreement": jnp.append(outputs["disagreement"], left)}
    starts = langevin.on_sphere(jax.random.normal(starting, (2, lesson.teacher.size)))
    records = langevin.training(dynamics, dynamics.spherical * starts, moving, time)

    def measure(pair: Array) -> Outputs:
        outputs = jax.tree.map(jnp.mean, _measured(lesson, pair[:, None], testing))
        return _thermal(lesson, outputs, jnp.mean(lesson.scales**2 * pair[0] * pair[1]))

    return lax.map(measure, mirrors.aligned(lesson, records[:, :, None])[:, :, 0])


def minimised(lesson: Lesson, key: Array, steps: Array, time: None) -> Outputs:
    """The student of least energy."""
    inputs, parts, known = lesson.inputs[0], lesson.parts, lesson.known

    def terms(places: Array) -> Array:
        fields, weights = jnp.split(places, [len(inputs)])
        losses = jnp.where(lesson.present, parts.cost(known)(lesson.labels, fields), 0)
        return jnp.concatenate([losses, parts.penalty(known)(weights)])

    weights, status = convex.minimise(inputs, terms, parts.smooth, steps)
    outputs = jax.tree.map(jnp.mean, _measured(lesson, weights[None, None], key))
    energy = terms(jnp.concatenate([inputs @ weights, weights])).sum()
    return outputs | {"f": energy / len(weights), "status": status}


def inferred(lesson: Lesson, key: Array, steps: Array, time: None) -> Outputs:
    """The student predicts with the mean label under its beliefs."""
    beliefs = message_passing.infer(lesson, steps)
    nodes, shares = np.polynomial.hermite_e.hermegauss(24)

    def predict(field: Array, noisy: bool) -> Array:
        spread = jnp.sqrt(beliefs.variance + noisy * lesson.known["noise"])
        labels = lesson.parts.label(lesson.known)(field[:, None] + spread * nodes)
        return labels @ (shares / shares.sum())

    mean = beliefs.mean[None]
    overlaps = lesson.overlaps(mean)
    return lesson.errors(mean, key, _TESTS, predict) | {
        "q": overlaps["Q"],
        "mse": overlaps["mse"],
        "variance": jnp.mean((lesson.scales * (mean - lesson.teacher)) ** 2),
        "ok": beliefs.settled,
    }


METHODS: dict[str, tuple[Callable[..., Outputs], int]] = {
    "enumeration": (enumerated, 0),
    "tempering": (tempered, tempering.SWEEPS),
    "langevin": (trained, langevin.STEPS),
    "newton": (minimised, convex.STEPS),
    "amp": (inferred, message_passing.STEPS),
}
"""Each with its usual number of steps."""


def _beta(lesson: Lesson) -> Array:
    return 1 / jnp.maximum(lesson.known["temperature"], _COLDEST)


def _starts(lesson: Lesson, key: Array) -> Array:
    """The student that is most like the teacher, and one that knows nothing."""
    prior, teacher = lesson.parts.prior, lesson.teacher
    if prior == "spherical" or is_penalty(prior):
        anywhere = jax.random.normal(key, teacher.shape)
        if prior != "spherical":
            return jnp.stack([teacher, anywhere])
        return langevin.on_sphere(jnp.stack([teacher + 1e-6 * anywhere, anywhere]))
    distribution = mixture(prior, lesson.known, lesson.known.get("density"))
    if isinstance(prior, Values):
        values = jnp.array(prior.values)
        teacher = values[jnp.abs(teacher[..., None] - values).argmin(-1)]
    return jnp.stack([teacher, distribution.draw(key, teacher.shape)])


def _dynamics(lesson: Lesson) -> langevin.Dynamics:
    """The stiffness is bounded by the largest curvatures over a wide range of fields."""
    parts, known, inputs = lesson.parts, lesson.known, lesson.inputs[0]
    trials = jnp.linspace(-5, 5, 101)

    def curvature(f: Callable[[Array], Array]) -> Array:
        return jnp.abs(jnp.diff(f(trials), 2)).max() / (trials[1] - trials[0]) ** 2

    def energy(pair: Array) -> Array:
        losses = parts.cost(known)(lesson.labels, pair @ inputs.T)
        return jnp.where(lesson.present, losses, 0).sum() + parts.penalty(known)(pair).sum()

    stiffness = langevin.largest_eigenvalue(lambda w: inputs @ w @ inputs, inputs.shape[1])
    stiffness *= curvature(lambda h: parts.cost(known)(lesson.labels[:, None], h))
    stiffness += curvature(parts.penalty(known))
    if (parts.loss, parts.activation) != ("square", "linear") or callable(parts.prior):
        stiffness += 10 * known["temperature"]  # No kick may jump over a feature of the energy.
    return langevin.Dynamics(
        jax.grad(energy), stiffness, known["temperature"], parts.prior == "spherical"
    )


def _measured(lesson: Lesson, students: Array, key: Array) -> Outputs:
    def measure(weights: Array, key: Array) -> Outputs:
        errors = lesson.errors(weights, key, _TESTS // len(students))
        return (
            lesson.overlaps(weights) | errors | {"train_error": lesson.loss(weights) / lesson.count}
        )

    return jax.vmap(measure)(students, jax.random.split(key, len(students)))


def _averaged(lesson: Lesson, records: Array, key: Array, floor: float) -> Outputs:
    records = mirrors.aligned(lesson, records)
    students = records.reshape(-1, *lesson.teacher.shape)
    outputs = jax.tree.map(jnp.mean, _measured(lesson, students, key))
    pairs = (lesson.scales * records).reshape(len(records), 2, -1)
    gaps = chains.disagreement(pairs, (lesson.scales * lesson.teacher).ravel(), floor)
    return _thermal(lesson, outputs, chains.overlap(pairs)) | {"disagreement": gaps}


def _thermal(lesson: Lesson, outputs: Outputs, q: Array) -> Outputs:
    loss = jnp.where(lesson.count > 0, outputs["train_error"] * lesson.count, 0)
    return outputs | {
        "q": q,
        "variance": outputs["Q"] - q,
        "one_minus_R": 1 - outputs["R"],
        "one_minus_q": 1 - q,
        "energy": loss / lesson.teacher.size,
    }
