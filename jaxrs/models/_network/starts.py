"""Where the search for a network's states begins. Only its speed and its reach depend on this."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Formula
from jaxrs.models._network.assembly import Assembly
from jaxrs.models._network.extremes import load
from jaxrs.models._network.parts import Known
from jaxrs.models._network.priors import L1, Gaussian, Penalty
from jaxrs.models._network.teachers import Random, Sign


class _Guess(NamedTuple):
    """Cosines: with the teacher, between clusters and within one."""

    teacher: float
    clusters: float
    replicas: float
    m: float = 0.5


_POOR, _GOOD, _BEST = (
    _Guess(0.3, 0.4, 0.4),
    _Guess(0.95, 0.96, 0.96),
    _Guess(0.9999, 0.9999, 0.9999),
)
_BROKEN = [_Guess(0.3, 0.5, 0.8, 0.4), _Guess(0.3, 0.3, 0.95, 0.7)]


def starts(net: Assembly) -> list[dict[str, Formula | float]]:
    """A convex problem has one state. Otherwise a student may be poor, good or all but perfect."""
    student = net.weights.student
    convex = isinstance(student, Gaussian | L1) and net.examples.loss.always_convex
    convex = net.ansatz == "minimum" or (convex and net.is_perceptron)
    guesses = [_POOR] if convex else [_POOR, _GOOD]
    if (student.norm is None and not isinstance(student, Penalty)) or student.values is not None:
        guesses.append(_BEST)
    if isinstance(net.examples.teacher, Random):
        guesses = [guess._replace(teacher=0.0) for guess in guesses]
    if net.ansatz == "1rsb" and not convex:
        guesses += _BROKEN
    return [_start(net, guess) for guess in guesses]


def _start(net: Assembly, guess: _Guess) -> dict[str, Formula | float]:
    student = net.weights.student

    def size(known: Known) -> Array:
        return net.weights.power(known) if student.norm is None else jnp.asarray(student.norm)

    def apart(known: Known) -> Array:
        """Continuous weights in a smooth loss fluctuate in proportion to the temperature."""
        distance = (1 - guess.replicas) * size(known)
        if net.examples.loss.jumps or student.values is not None:
            return distance
        return distance * known["temperature"] / (distance + known["temperature"])

    def response(known: Known) -> Array:
        """That of ridge regression, which solves α/(1 + χ) + λ = 1/χ, at the same load."""
        strength = getattr(student, "strength", None)
        decay = known[strength] if strength else 1.0
        separating = isinstance(net.examples.teacher, Sign) and not net.examples.loss.squared
        alpha = known["alpha"]
        if separating:
            alpha = load(net, known) + alpha / (2 + alpha)
        b = alpha + decay - 1
        root = jnp.sqrt(b * b + 4 * decay)
        return jnp.where(b > 0, 2 / (root + b), (root - b) / (2 * decay)).clip(max=1e30)

    formulas = {
        "response": response,
        "R": lambda known: guess.teacher * jnp.sqrt(size(known) * net.weights.power(known)),
        "Q": size,
        "variance": apart,
        "q": lambda known: 1 - apart(known),
        "q1": lambda known: 1 - apart(known),
        "q0": lambda known: (
            (size(known) - apart(known)) * guess.clusters / guess.replicas - 1e-9 * apart(known)
        ),
    }
    values = {name: net.of_parameters(formula) for name, formula in formulas.items()}
    return {k: v for k, v in (values | {"m": guess.m}).items() if k in net.order}
