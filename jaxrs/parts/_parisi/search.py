"""Finding the hierarchy of a glass: which slots it needs, and their numbers.

The search tries one hierarchy after another, each by Newton's method. It begins with the one that
was found last. Then it grows one from replica symmetry, by adding slots where a replicon is
negative or a new level would gain. It ends at the first that no further level can improve. If the
ansatz has too few steps for that, the highest free energy wins, which is Parisi's variational
principle.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs.parts._parisi import equations, newton
from jaxrs.parts._parisi.equations import Verdict
from jaxrs.parts._parisi.glass import Glass, Profile
from jaxrs.parts._parisi.guesses import MARGINAL, TRIALS, Base, Move, chosen, either, guessed
from jaxrs.parts._parisi.hierarchy import NO_RAMP, Hierarchy

_ALL_BUT_MARGINAL = 1e-6  # This will do if nothing better is found, as right on a transition.
_DOUBTFUL_GAIN = 1e-3  # Within this of 0, the new level is tried, and the free energies decide.
_TIE = 1e-9  # Between free energies this close, the hierarchy with more slots wins.
# The most that `Verdict.tail` may be. It leaves an error of some 25 times its square
# in the energy, but the energy of a ground state is stationary, and has far less.
_TAIL, _TAIL_AT_T_0 = 2e-5, 2e-4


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
        """Whether it is the better of two. In a tie with as many slots, the other stays."""
        tie = _TIE * jnp.sign(self.hierarchy.used - other.hierarchy.used - 0.5)
        higher = self.potential + tie > other.potential
        return self.exists & jnp.where(self.will_do == other.will_do, higher, self.will_do)


def found(
    system: newton.System, steps: float, held_to: Array, remembered: Hierarchy, is_new: Array
) -> Trial:
    """The equilibrium with at most so many steps. Its potential is −∞ if none is vouched for.

    Along the line of a transition it is `held_to` fewer steps. Otherwise that number is infinite.
    """
    glass, known, most = system.glass, system.known, jnp.minimum(steps, held_to)

    def judged(at: Hierarchy, profile: Profile) -> Verdict:
        return equations.judged(at, at.path(glass, known), profile, glass.least_of_a_ramp(known))

    def tried(guess: Hierarchy, is_wanted: Array) -> Trial:
        is_allowed = jnp.where(guess.ramp == NO_RAMP, guess.used, np.inf) <= most
        at, profile, converged = newton.root(system, guess, is_wanted & is_allowed)
        verdict = judged(at, profile)
        potential = jnp.where(converged & verdict.is_ordered, profile.potential, -np.inf)
        return Trial(at, potential, verdict, at.used == most)

    def try_the_next(carry: tuple[Array, list[Trial], Array]) -> tuple[Array, list[Trial], Array]:
        index, kept, _ = carry
        kind, move, where = jnp.asarray(TRIALS)[index]
        old = chosen(kept, kind)
        base = old.hierarchy, old.verdict, old.exists
        new = tried(*guessed(glass, known, steps, (remembered, ~is_new), base, move, where))
        # What was remembered needs no comparison if it has every step that is allowed, and either
        # no other branch can overtake it or a line is being followed on it.
        is_followed = (move == Move.REMEMBERED) & new.exists & new.is_exhausted
        is_followed &= glass.one_branch | (held_to < np.inf)
        count, is_final = new.hierarchy.used, new.is_final(glass) | is_followed
        fits = count == 0, (count == 1) & (new.hierarchy.ramp == NO_RAMP), jnp.asarray(True)
        kept = [
            either(is_final | (fit & new.beats(old)), new, old)
            for fit, old in zip(fits, kept, strict=True)
        ]
        return index + 1, kept, is_final

    shapes = jax.eval_shape(lambda at: judged(at, system.answer(at)[1]), remembered)
    none = jax.tree.map(lambda like: jnp.zeros(like.shape, like.dtype), shapes)
    blank = Trial(remembered, jnp.asarray(-np.inf), none, jnp.asarray(False))
    best: Trial = lax.while_loop(
        lambda carry: (carry[0] < len(TRIALS)) & ~carry[2],
        try_the_next,
        (jnp.asarray(0), [blank] * len(Base), jnp.asarray(False)),
    )[1][Base.BEST]
    is_resolved = best.verdict.tail < (_TAIL_AT_T_0 if glass.is_ground_state else _TAIL)
    is_sound = (best.will_do | best.is_final(glass)) & (system.only_locates | is_resolved)
    return best._replace(potential=jnp.where(is_sound, best.potential, -np.inf))
