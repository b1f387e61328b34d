"""Where the search for a network's states begins. Only its speed and its reach depend on this."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrs._problem.declarations import Formula
from jaxrs.parts._losses import ErrorCount
from jaxrs.parts._penalties import L1, Gaussian, Penalty
from jaxrs.parts._priors import Finite
from jaxrs.parts._protocols import Known
from jaxrs.parts._replicas.assembly import Assembly
from jaxrs.parts._replicas.binary_starts import rs_starts
from jaxrs.parts._replicas.extremes import has_cusp, load, perfect_fields
from jaxrs.parts._replicas.hidden_units import HiddenUnits
from jaxrs.parts._teachers import Larger, Random, Sign

Start = dict[str, Formula | float]


class _Guess(NamedTuple):
    """Cosines: with the teacher, between clusters and within one."""

    teacher: float
    clusters: float
    replicas: float
    m: float = 0.5


_POOR, _GOOD, _BEST = _Guess(0.3, 0.4, 0.4), _Guess(0.95, 0.96, 0.96), _Guess(*[0.9999] * 3)
# Just beyond a discontinuous transition, clusters exist only with m near 1.
_BROKEN = [_Guess(0.3, 0.5, 0.8, 0.4), _Guess(0.3, 0.3, 0.95, 0.95)]


def starts(net: Assembly) -> list[Start]:
    """A convex problem has one state. Otherwise a student may be poor, good or all but perfect.

    Nothing is known of the states of a user's architecture, so it gets the engine's own search.
    """
    if isinstance(net.examples, HiddenUnits):
        return []
    student, loss = net.weights.student, net.examples.loss
    blind = isinstance(net.examples.teacher, Random)
    convex, cusp = is_convex(net), _has_cusp(net)
    guesses = [_POOR] if convex else [_POOR, _GOOD]
    if isinstance(student, Finite) or not (student.norm or isinstance(student, Penalty)):
        guesses.append(_BEST)
    if cusp and type(loss) is ErrorCount and net.weights.student.norm:
        guesses = []
    if net.depth > 1 and not convex:
        guesses += _BROKEN
    if blind:
        guesses = [guess._replace(teacher=0.0) for guess in guesses]
    near_cusp = [_near_cusp(net, row) for row in range(3 * cusp)]
    return near_cusp + [_from_overlaps(net, guess) for guess in guesses]


def is_convex(net: Assembly) -> bool:
    """Whether the energy is, at any parameters."""
    penalised = isinstance(net.weights.student, Gaussian | L1) and net.is_perceptron
    loss = net.examples.loss
    return loss.convex if net.weights.ground else penalised and loss.always_convex


def _has_cusp(net: Assembly) -> bool:
    discrete = isinstance(net.weights.student, Finite) and isinstance(net.weights.teacher, Finite)
    return discrete and net.examples.loss.jumps and has_cusp(net.examples)


def _near_cusp(net: Assembly, row: int) -> Start:
    """The starts of the binary networks, at the noise that would round the cusp off as much."""
    teacher, architecture = net.examples.teacher, net.examples.architecture

    def fields(known: Known) -> tuple[Array, Array]:
        perfect = perfect_fields(net, {**known, "delta": 1.0})
        lack = teacher.correlation(known, perfect).complement + known.get("margin", 0.0) ** 2 / 2
        noise = {"gamma": jnp.maximum(1 - lack, 0), "delta": jnp.ones(())}
        if isinstance(teacher, Larger) and not net.is_perceptron:
            noise["delta"] = known["delta"]
        alpha = known["alpha"] * (1 - 2 * known.get("flip", 0.0))
        noise = {name: noise[name] for name in architecture.noise}
        R_hat, q_hat = rs_starts(architecture, alpha, known["temperature"], noise)
        power = net.weights.power(known)
        size = net.weights.student.norm or power
        return R_hat[row] / jnp.sqrt(size * power), (q_hat[row] + 1e-3 * (alpha == 0)) / size

    drive = net.of_parameters(lambda known: fields(known)[0])
    noise = net.of_parameters(lambda known: fields(known)[1])
    values: Start = {"R_hat": drive, "Q_hat": drive, "m": 0.5}
    values |= {"q_hat": noise, "q0_hat": noise, "q1_hat": noise}
    return {name: value for name, value in values.items() if name in net.order}


def _from_overlaps(net: Assembly, guess: _Guess) -> Start:
    student = net.weights.student

    def size(known: Known) -> Array:
        return net.weights.power(known) if student.norm is None else jnp.asarray(student.norm)

    def apart(known: Known) -> Array:
        """Continuous weights in a smooth loss fluctuate in proportion to the temperature."""
        distance = (1 - guess.replicas) * size(known)
        if net.examples.loss.jumps or student.is_discrete:
            return distance
        return distance * known["temperature"] / (distance + known["temperature"])

    def between(known: Known) -> Array:
        return (size(known) - apart(known)) * guess.clusters / guess.replicas - 1e-9 * apart(known)

    formulas = {
        "R": lambda known: guess.teacher * jnp.sqrt(size(known) * net.weights.power(known)),
        "Q": size,
        "response": lambda known: _response(net, known),
        "variance": apart,
        "q": lambda known: 1 - apart(known),
        "q1": lambda known: 1 - apart(known),
        "q0": between,
    }
    values: Start = {name: net.of_parameters(formula) for name, formula in formulas.items()}
    return {name: value for name, value in (values | {"m": guess.m}).items() if name in net.order}


def _response(net: Assembly, known: Known) -> Array:
    """That of ridge regression, which solves α/(1 + χ) + λ = 1/χ, at about the same load."""
    strength, alpha = net.weights.student.strength, known["alpha"]
    decay = known[strength] if strength else 1.0
    if isinstance(net.examples.teacher, Sign) and not net.examples.loss.squared:
        alpha = load(net, known) + alpha / (2 + alpha)
    b = alpha + decay - 1
    root = jnp.sqrt(b * b + 4 * decay)
    return jnp.where(b > 0, 2 / (root + b), (root - b) / (2 * decay)).clip(max=1e30)
