"""Track: one Newton step of a candidate, which also classifies the root that it is heading for."""

import jax.numpy as jnp
from jax import Array

from jaxrs._numerics import newton
from jaxrs._problem.landscape import Values
from jaxrs._solve.candidate import Candidate, Ladder
from jaxrs._solve.starts import with_detours
from jaxrs._solve.step import propose
from jaxrs._solve.system import SaddleSystem
from jaxrs._solve.tolerances import TRACKED

_PATIENCE = 100  # The most steps of a round.
_PATIENCE_DOWNHILL = 400  # Each of these makes progress, however long the valley.
_WAITING_TRIES = 2


def step(
    system: SaddleSystem, ladder: Ladder, candidate: Candidate, params: Values, rule: Array
) -> Candidate:
    """The candidate after one step. `rule` is its own, given apart so that a batch can share it."""
    walk, rounds = candidate.walk, candidate.rounds
    tracked = jnp.maximum(jnp.where(rounds == 1, TRACKED, 0), ladder.agreement)
    tolerance = jnp.where(rounds == 0, ladder.located, tracked)
    hasty = (candidate.level < ladder.last_start) | candidate.guessed
    wait = _waits(ladder, candidate)
    proposal = propose(system, walk.position, params, rule, candidate.units, wait)
    tries = with_detours(system.chart, walk.origin, candidate.home)
    usual = _PATIENCE_DOWNHILL if system.chart.downhill else _PATIENCE
    patience = jnp.where(hasty, ladder.short_patience, usual)
    return candidate._replace(walk=newton.advance(walk, proposal, tries, tolerance, patience))


def _waits(ladder: Ladder, candidate: Candidate) -> Array:
    """The "max" unknowns may have no place to settle at until the "min" ones have moved."""
    return (candidate.rounds > 0) | (candidate.level < ladder.first + _WAITING_TRIES)
