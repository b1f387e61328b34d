"""States of a network that are no stationary points: the perfect one, and infinite ones."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics.scalar import derivative
from jaxrs._problem.declarations import BoundaryState, Formula
from jaxrs.parts._channels import UserChannel
from jaxrs.parts._overlap import Overlap
from jaxrs.parts._penalties import Penalty
from jaxrs.parts._priors import Finite
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Assembly
from jaxrs.parts._replicas.error_count import inverse
from jaxrs.parts._replicas.examples import Examples, Geometry, Mistakes
from jaxrs.parts._replicas.hidden_units import HiddenUnits
from jaxrs.parts._teachers import Fields, Larger, Random, Sign

_NEAR = 1e-9  # A field on one side of 0.


def perfect_states(
    net: Assembly, observables: Mapping[str, Any], freezes: bool
) -> list[BoundaryState]:
    """Discrete students that are a multiple of their teacher, where the loss has a cusp there."""
    student, teacher = net.weights.student, net.weights.teacher
    if not (isinstance(student, Finite) and isinstance(teacher, Finite) and has_cusp(net.examples)):
        return []
    states = []
    for scale in np.unique(np.round(student.values / max(teacher.values, key=abs), 12)):
        matches = np.isclose(scale * teacher.values[:, None], student.values, rtol=1e-10, atol=0)
        if scale > 0 and matches.any(axis=1).all():
            entropy = np.average(np.log(matches @ student.measure), weights=teacher.measure)
            states.append(_perfect(net, observables, scale, entropy, freezes))
    return states


def has_cusp(examples: Examples) -> bool:
    """Whether the mean loss may fall with an infinite slope as the student nears its teacher.

    That takes a step in both networks: a hidden sign unit, or else a step in the loss and the rule.
    """
    teacher = examples.teacher
    sharp = examples.loss.jumps and (not isinstance(teacher, UserChannel) or teacher.jumps)
    return (sharp or not examples.is_perceptron) and not isinstance(teacher, Random)


def _perfect(
    net: Assembly, observables: Mapping[str, Any], scale: float, entropy: float, freezes: bool
) -> BoundaryState:
    examples, weights = net.examples, net.weights

    def size(known: Known) -> Array:
        return (scale / known.get("gain", 1.0)) ** 2 * weights.power(known)

    def at(known: Known) -> Geometry:
        same = Overlap(jnp.ones(()), jnp.full((), 1e-200))
        return Geometry(same, same, size(known), weights.power(known))

    def exact(error: Array) -> Array:
        return jnp.where(error < 1e-40, 0, error)

    def loss(known: Known) -> Array:
        if isinstance(examples, Mistakes) and isinstance(examples.teacher, Larger):
            return jnp.arccos(known["gamma"]) / jnp.pi
        return exact(examples.test_loss(known, at(known)))

    def annealed(known: Known, beta: Array) -> Array:
        return exact(examples.annealed(known, at(known), beta))

    def beta_f(known: Known) -> Array:
        temperature = known["temperature"]
        if not net.depth:
            return known["alpha"] * annealed(known, inverse(temperature)) - entropy
        return known["alpha"] * loss(known) / jnp.where(temperature > 0, temperature, 1) - entropy

    def train_error(known: Known) -> Array:
        if net.depth:
            return loss(known)
        return exact(jax.jacfwd(lambda x: annealed(known, x))(inverse(known["temperature"])))

    def exists(known: Known) -> Array:
        possible = (known["temperature"] > 0) | (freezes or not net.depth)
        if isinstance(examples, HiddenUnits):
            return _gains(net, known, at(known)) & (possible | (loss(known) == 0))
        if not examples.loss.jumps:
            return (known["delta"] == 1 if isinstance(examples.teacher, Larger) else True) & _gains(
                net, known, at(known)
            )
        return _noiseless(net, known) & _cusp(net, known) & (possible | (loss(known) == 0))

    def error(known: Known) -> Array:
        if isinstance(examples.teacher, Larger) and not examples.loss.squared:
            return jnp.arccos(known["gamma"]) / jnp.pi
        return exact(examples.test_error(known, at(known)))

    def distance(known: Known) -> Array:
        return (scale / known.get("gain", 1.0) - 1) ** 2 * weights.teacher_size(known)

    norm = weights.student.norm
    formulas = {
        "R": lambda known: scale / known.get("gain", 1.0) * weights.power(known),
        **dict.fromkeys(["Q", "q", "q0", "q1"], size if norm is None else lambda known: norm),
        "mse": distance,
        "gen_error": lambda known: error({**known, "flip": 0.0}),
        "gen_error_noisy": error,
        "train_error": train_error,
    }
    values: dict[str, Any] = {name: net.of_parameters(f) for name, f in formulas.items()}
    values |= dict.fromkeys(["R_hat", "Q_hat", "q_hat", "q0_hat", "q1_hat"], jnp.inf)
    values |= {"variance": 0, "cosine": 1, "m": jnp.nan, "replicon": jnp.nan}
    values |= {"collapsed": 1, "complexity": 0}
    named = {k: v for k, v in values.items() if k in net.order or k in observables}
    named |= {name: jnp.nan for name in net.order if name not in named}  # Those of a user's ansatz.
    return BoundaryState(net.of_parameters(beta_f), named, exists=net.of_parameters(exists))


def _noiseless(net: Assembly, known: Known) -> Array:
    """Also where a tree's good state, with 1 − q ∝ (1 − γ)⁸, underflows."""
    if not isinstance(net.examples.teacher, Larger):
        return (known["noise"] == 0) | (net.depth == 0 and not net.is_perceptron)
    nearly = (known["gamma"] > 1 - 1e-8) & (known["temperature"] > 0)
    if not net.depth:  # Nothing fluctuates, so the cusp of ε_g is enough.
        nearly = known["gamma"] > 0
    return (known[net.examples.architecture.perfect_if] == 1) & ((known["gamma"] == 1) | nearly)


def _gains(net: Assembly, known: Known, perfect: Geometry) -> Array:
    """Whether a continuous loss still falls as R_e reaches 1. In a tree, that makes a cusp in R."""

    def energy(distance: Array) -> Array:
        at = perfect._replace(teacher=Overlap(1 - distance, distance))
        if not net.depth:
            return net.examples.annealed(known, at, inverse(known["temperature"]))
        return net.examples.test_loss(known, at)

    near, nearer = jax.vmap(energy)(jnp.array([1e-6, 1e-12]))
    return near > nearer


def _cusp(net: Assembly, known: Known) -> Array:
    """Whether the loss jumps up when the student's field crosses 0 and the teacher's does not."""
    teacher, loss = net.examples.teacher, net.examples.loss

    def rise(side: Array) -> Array:
        label = teacher.label(known, side * _NEAR)
        field = side * _NEAR * (label if loss.of_margin else 1)
        value = loss.potential(known, label).value
        return value(-field) - value(field)

    return (1 - 2 * known.get("flip", 0.0)) * jax.vmap(rise)(jnp.array([-1.0, 1.0])).sum() > 1e-6


def divergence(net: Assembly) -> Formula | None:
    """With no penalty the weights run off if a loss that falls for ever meets separable data, and
    at a temperature also if there are fewer examples than weights."""
    student, teacher, loss = net.weights.student, net.examples.teacher, net.examples.loss
    if not isinstance(student, Penalty) or student.strength is None:
        return None
    strength, ground = student.strength, net.weights.ground

    def diverges(known: Known) -> Array:
        runs_off = jnp.asarray(not ground) & (known["alpha"] <= 1)
        if isinstance(net.examples, HiddenUnits):  # A sign unit forgets the size of its weights.
            runs_off = jnp.asarray(True)
        elif isinstance(teacher, Sign):
            value = loss.potential(known, 1.0).value
            far = jnp.asarray(30.0)
            falls = value(1e4 * far) <= value(far)
            if ground:  # A loss that reaches its floor has minima, though not a single one.
                falls &= derivative(value)(far) < 0
            runs_off |= falls & (load(net, known) <= 1)
        return (known[strength] == 0) & runs_off

    return net.of_parameters(diverges)


def perfect_fields(net: Assembly, known: Known) -> Fields:
    """Those of a student that is its teacher."""
    same = Overlap(jnp.ones(()), jnp.full((), 0.0 if net.is_perceptron else 1e-200))
    return net.examples.fields(known, Geometry(same, same, jnp.ones(()), net.weights.power(known)))


def load(net: Assembly, known: Known) -> Array:
    """α over the largest α at which a plane separates the labels of a sign teacher.

    The inverse of that is the least over t of ⟨(z − t y x)₊²⟩, where x is the teacher's field and z
    an independent one (Candès and Sur, 2020).
    """
    fields = perfect_fields(net, known)
    clarity, bias = net.examples.teacher.correlation(known, fields), 1 - 2 * known.get("flip", 0.0)

    def moment(sine: Array) -> Array:
        """At t = tan θ. Both terms are moments of a Gaussian pair over a quadrant."""
        c = sine * clarity.value
        return (0.5 - bias / jnp.pi * (jnp.arcsin(c) + c * jnp.sqrt(1 - c * c))) / (1 - sine**2)

    def narrow(_: int, ends: Array) -> Array:
        return ends.at[(derivative(moment)(ends.mean()) > 0).astype(int)].set(ends.mean())

    best = lax.fori_loop(0, 30, narrow, jnp.array([0.0, 1.0])).mean()
    noiseless = (clarity.complement < 1e-50) & (bias == 1)
    return jnp.where(noiseless, 0, known["alpha"] * moment(best))
