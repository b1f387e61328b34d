"""Parallel tempering: two independent ladders of chains, from a high temperature down.

A sweep offers every weight one move, and then neighbouring rungs an exchange. The chains lie along
the last axis and visit the weights in step, so that they share each read of the inputs.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrs.models._finite.network_data import Lesson, sign
from jaxrs.models._finite.parts import COUNTS, Function, Values, is_penalty, mixture

SWEEPS = 2048
RECORDS = 128


def rungs(rows: int) -> int:
    """Enough for exchanges to be accepted, with so many examples."""
    return 8 if rows <= 128 else 16


def equilibrium(lesson: Lesson, starts: Array, beta: Array, key: Array, sweeps: Array) -> Array:
    """Records of the two coldest chains from the second half of a run that begins at `starts`."""
    count, between = rungs(len(lesson.labels)), -(-sweeps // (2 * RECORDS))
    betas = jnp.tile(
        _ladder(beta, lesson.count / lesson.teacher.size, count, lesson.parts.loss in COUNTS), 2
    )
    inputs = lesson.inputs.astype(jnp.float32 if lesson.parts.loss in COUNTS else jnp.float64).mT

    def advance(step: Array, weights: Array) -> Array:
        moving, swapping = jax.random.split(jax.random.fold_in(key, step))
        weights, energies = _sweep(lesson, inputs, weights, betas, moving)
        return weights[..., exchange(energies, betas, step, swapping)]

    def record(weights: Array, index: Array) -> tuple[Array, Array]:
        weights = lax.fori_loop(
            0, between, lambda k, now: advance(index * between + k, now), weights
        )
        return weights, weights[..., count - 1 :: count]

    first = jnp.repeat(jnp.moveaxis(starts, 0, -1), count, axis=-1)
    return jnp.moveaxis(lax.scan(record, first, jnp.arange(2 * RECORDS))[1][RECORDS:], -1, 1)


def _ladder(beta: Array, alpha: Array, count: int, counted: bool) -> Array:
    """The hottest rung lies above every transition of the binary networks. Errors that are counted
    scatter evenly in arctan e^(−β/2), which reaches T = 0."""
    hottest = jnp.minimum(beta / 2, 1 / jnp.maximum(alpha / 1.4, 1))
    if not counted:
        return jnp.geomspace(hottest / 2, beta, count)
    first, last = jnp.arctan(jnp.exp(-jnp.stack([hottest, beta]) / 2))
    angles = jnp.linspace(first, last, count)
    return (-2 * jnp.log(jnp.tan(angles))).clip(1e-30).at[-1].set(beta)


def exchange(energies: Array, betas: Array, step: Array, key: Array) -> Array:
    """The chain that each rung goes on with. Even and odd pairs take turns."""
    own, count = jnp.arange(len(betas)), len(betas) // 2
    other = own + jnp.where((own + step) % 2 == 0, 1, -1)
    other = jnp.where(other // count == own // count, other, own)
    gain = (betas - betas[other]) * (energies - energies[other])
    chance = jax.random.exponential(key, own.shape)[jnp.minimum(own, other)]
    return jnp.where(gain > -chance, other, own)


def _sweep(
    lesson: Lesson, inputs: Array, weights: Array, betas: Array, key: Array
) -> tuple[Array, Array]:
    """The new weights, and their losses."""
    kind, units = inputs.dtype, len(inputs)
    labels, cost = lesson.labels.astype(kind)[:, None], lesson.parts.cost(lesson.known)

    def losses(field: Array) -> Array:
        return jnp.where(lesson.present[:, None], cost(labels, field), 0)

    if not lesson.parts.tree:
        new, _, energies = _unit(lesson, inputs[0], weights[0], losses, betas, key)
        return new[None], energies

    signs, keys = sign(inputs.mT @ weights.astype(kind)), jax.random.split(key, units)
    if lesson.parts.machine:  # It has few units, and its output is no sum of their votes.
        for k in range(units):
            up, down = (losses(lesson.parts.combined(signs.at[k].set(side))) for side in (1, -1))
            own, field, _ = _unit(lesson, inputs[k], weights[k], _step(up - down), betas, keys[k])
            weights, signs = weights.at[k].set(own), signs.at[k].set(sign(field))
        return weights, losses(lesson.parts.combined(signs)).sum(axis=0)

    def visit(votes: Array, unit: tuple[Array, Array, Array, Array]) -> tuple[Array, Array]:
        own, old, vote, key = unit
        up, down = (losses((votes - vote + side) / units**0.5) for side in (1, -1))
        new, field, _ = _unit(lesson, own, old, _step(up - down), betas, key)
        return votes - vote + sign(field), new

    votes, new = lax.scan(visit, signs.sum(0), (inputs, weights, signs, keys))
    return new, losses(votes / units**0.5).sum(axis=0)


def _step(gain: Array) -> Function:
    """The losses as one hidden unit sees them, less a constant. A `where` would not vectorise."""
    return lambda field: (field > 0) * gain


def _unit(
    lesson: Lesson, inputs: Array, weights: Array, losses: Function, betas: Array, key: Array
) -> tuple[Array, Array, Array]:
    """A sweep of one unit: its new weights, its fields and the losses. A move is taken with the
    heat bath's probability. The penalty is at the coldest temperature on every rung."""
    kind, (ordering, moving, accepting) = inputs.dtype, jax.random.split(key, 3)
    sites = jnp.arange(len(weights))[:, None]
    if lesson.parts.prior == "spherical":
        sites = jax.random.permutation(ordering, len(weights))[: len(weights) // 2 * 2].reshape(
            -1, 2
        )
    old, penalty = weights[sites], lesson.parts.penalty(lesson.known)
    new = _proposal(lesson, old, betas[-1], moving)
    chance = jax.random.logistic(accepting, old[:, 0].shape, kind)
    allowed = (chance - betas[-1] * (penalty(new) - penalty(old)).sum(axis=1)) / betas

    def offer(
        state: tuple[Array, Array], move: tuple[Array, ...]
    ) -> tuple[tuple[Array, Array], Array]:
        (fields, energies), (x, change, most) = state, move

        def moved(change: Array) -> Array:
            return sum((x[k, :, None] * change[k] for k in range(len(x))), fields)

        trial = losses(moved(change)).sum(axis=0)
        taken = trial - energies < most
        return (moved(taken * change), jnp.where(taken, trial, energies)), taken

    fields = inputs.T @ weights.astype(kind)
    moves = inputs[sites], (new - old).astype(kind), allowed.astype(kind)
    (fields, energies), taken = lax.scan(offer, (fields, losses(fields).sum(axis=0)), moves)
    return weights.at[sites].set(jnp.where(taken[:, None], new, old)), fields, energies


def _proposal(lesson: Lesson, old: Array, beta: Array, key: Array) -> Array:
    """Moves that keep the prior's measure. Continuous ones come in many lengths."""
    prior, (sizing, turning) = lesson.parts.prior, jax.random.split(key)
    if isinstance(prior, Values) and len(prior.values) == 2 and len(set(prior.measure)) == 1:
        return jnp.where(old == prior.values[0], prior.values[1], prior.values[0])
    if prior != "spherical" and not is_penalty(prior):
        return mixture(prior, lesson.known, lesson.known.get("density")).draw(key, old.shape)
    length = 10 ** jax.random.uniform(sizing, old[:, :1].shape, minval=-1, maxval=0.5)
    step = length * jax.random.normal(turning, length.shape)
    if prior != "spherical":
        return old + step / jnp.sqrt(beta)
    return jnp.cos(step) * old + jnp.sin(step) * old[:, ::-1] * jnp.array([[1.0], [-1.0]])
