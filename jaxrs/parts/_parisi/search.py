"""Finding the hierarchy of a glass: which slots it needs, and their numbers.

The search tries one hierarchy after another, each by Newton's method. It begins with the one that
was found last. Then it grows one from replica symmetry, by adding slots where a replicon is
negative or a new level would gain. It ends at the first that no further level can improve. If the
ansatz has too few steps for that, the highest free energy wins, which is Parisi's variational
principle.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs.parts._parisi import equations, guesses, newton
from jaxrs.parts._parisi.equations import Verdict
from jaxrs.parts._parisi.glass import Glass
from jaxrs.parts._parisi.guesses import MARGINAL, TRIALS, Base, Move, either, guessed
from jaxrs.parts._parisi.hierarchy import NO_RAMP, Hierarchy

_ALL_BUT_MARGINAL = 1e-6  # This will do if nothing better is found, as right on a transition.
_DOUBTFUL_GAIN = 1e-3  # Within this of 0, the new level is tried, and the free energies decide.
_TIE = 1e-9  # Between free energies this close, the hierarchy with more slots wins.
# Of `Verdict.tail`, at a temperature and at T = 0. It leaves an error of some 25 times its square
# in the energy, but the energy of a ground state is stationary, and has far less.
_RESOLVED = 2e-5, 2e-4


class Trial(NamedTuple):
    """A stationary hierarchy. Its potential is −∞ if none was found, or if it is not ordered."""

    hierarchy: Hierarchy
    potential: Array
    verdict: Verdict
    is_exhausted: Array  # It has every step that the ansatz allows.

    @property
    def exists(self) -> Array:
        """Whether there is one."""
        return self.potential > -np.inf

    @property
    def will_do(self) -> Array:
        """Whether it is the answer, if no other is better."""
        stable = self.verdict.replicons.min() > -_ALL_BUT_MARGINAL
        return self.exists & (self.is_exhausted | (stable & (self.verdict.gain < _DOUBTFUL_GAIN)))

    def is_final(self, glass: Glass) -> Array:
        """Whether no other can be better."""
        verdict = self.verdict
        clear = glass.continuous | ((verdict.gain < -_DOUBTFUL_GAIN) & ~verdict.is_open_ended)
        stable = clear & (verdict.replicons.min() > -MARGINAL)
        return self.exists & (stable | (self.is_exhausted & (not glass.rivals)))

    def beats(self, other: "Trial") -> Array:
        """Whether it is the better of two."""
        tie = _TIE * jnp.sign(self.hierarchy.used - other.hierarchy.used - 0.5)
        higher = self.potential + tie > other.potential
        return self.exists & jnp.where(self.will_do == other.will_do, higher, self.will_do)


def found(
    system: newton.System, steps: float, most: Array, remembered: Hierarchy, is_new: Array
) -> Trial:
    """The equilibrium with at most so many steps. Its potential is −∞ if none is vouched for.

    Along the line of a transition, `most` limits the steps further. Otherwise it is infinite.
    """
    glass, known = system.glass, system.known

    def tried(guess: Hierarchy, is_wanted: Array) -> Trial:
        is_allowed = jnp.where(guess.ramp == NO_RAMP, guess.used, np.inf) <= most
        at, profile, converged = newton.root(system, guess, is_wanted & is_allowed)
        verdict = equations.judged(at, at.path(glass, known), profile)
        potential = jnp.where(converged & verdict.is_ordered, profile.potential, -np.inf)
        return Trial(at, potential, verdict, at.used == jnp.minimum(steps, most))

    def try_the_next(carry: tuple[Array, list[Trial], Array]) -> tuple[Array, list[Trial], Array]:
        index, kept, _ = carry
        kind, move, where = jnp.asarray(TRIALS)[index]
        base = jax.tree.map(lambda *leaves: jnp.stack(leaves)[kind], *kept)
        guess, is_wanted = guessed(
            glass, known, steps, base.hierarchy, base.verdict, base.exists, move, where
        )
        is_first, is_pruned = move == Move.REMEMBERED, move == Move.PRUNED
        guess, is_wanted = either(is_first, (remembered, ~is_new), (guess, is_wanted))
        has_closed = ~is_new & (remembered.used > 0) & ~base.exists
        new = tried(
            *either(is_pruned, (guesses.pruned(remembered), has_closed), (guess, is_wanted))
        )
        is_followed = (
            is_first & (glass.one_branch | (most < np.inf)) & new.exists & new.is_exhausted
        )
        count, is_final = new.hierarchy.used, new.is_final(glass) | is_followed
        fits = count == 0, (count == 1) & (new.hierarchy.ramp == NO_RAMP), jnp.asarray(True)
        kept = [
            either(is_final | (fit & new.beats(old)), new, old)
            for fit, old in zip(fits, kept, strict=True)
        ]
        return index + 1, kept, is_final

    none = _zeros(lambda: equations.judged(*_anything(system, remembered)))
    blank = Trial(remembered, jnp.asarray(-np.inf), none, jnp.asarray(False))
    best = lax.while_loop(
        lambda carry: (carry[0] < (len(TRIALS) if steps else guesses.SYMMETRIC_TRIALS)) & ~carry[2],
        try_the_next,
        (jnp.asarray(0), [blank] * len(Base), jnp.asarray(False)),
    )[1][Base.BEST]
    is_sound = (best.will_do | best.is_final(glass)) & (
        system.is_rough | (best.verdict.tail < _RESOLVED[glass.is_cold])
    )
    return best._replace(potential=jnp.where(is_sound, best.potential, -np.inf))


def _anything(system: newton.System, at: Hierarchy) -> Any:
    return at, at.path(system.glass, system.known), system.answer(at)[1]


def _zeros(function: Callable[[], Any]) -> Any:
    return jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), jax.eval_shape(function))
