"""Newton's method for the numbers of a hierarchy, and their derivatives in the parameters.

The Jacobian costs as much as a residual for each unknown. So it is taken on a rough grid, and kept
while the steps shrink fast. That changes how the root is reached, but not where it lies.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrs._numerics import linear
from jaxrs._numerics.derivatives import with_jacobian
from jaxrs._numerics.gaussian import at_level
from jaxrs._numerics.layout import Layout
from jaxrs._numerics.staging import Staged
from jaxrs.parts._parisi import equations, nodes
from jaxrs.parts._parisi.glass import Glass, Profile
from jaxrs.parts._parisi.grid import Fineness
from jaxrs.parts._parisi.hierarchy import Hierarchy

_MOST_STEPS, _MOST_JACOBIANS = 40, 15
_TOLERANCE, _ROUGH_TOLERANCE = 1e-10, 1e-5  # Of the error that a last step is expected to leave.
_FAST = 0.2  # The Jacobian is kept while each step is shorter than the last by this factor.
_LONGEST = 0.5  # A step, in depth and in x.
_CLOSED = 1e-11  # A slot that has shrunk to this width is not wanted.
_MOST_SETBACKS = 3  # Steps onto a place where the equations are not finite.
_MOST_REFINEMENTS = 30
_DERIVATIVE_ERROR = 1e-7  # A derivative that its refinement still changes by this much is NaN.
_SMOOTH_MODES = 8


@dataclasses.dataclass(frozen=True)
class System:
    """The equations of a glass at some parameters, on the grid of a level of quadrature."""

    glass: Glass
    known: dict[str, Array]
    level: Array
    _fine: Staged
    _rough: Staged

    @classmethod
    def of(cls, glass: Glass, known: dict[str, Array], level: Array, like: Hierarchy) -> "System":
        """They are traced once, for hierarchies with the shapes of this one."""

        def answer(rough: bool, at: Hierarchy, known: Any, level: Array) -> tuple[Array, Profile]:
            with at_level(level):
                path = at.path(glass, known)
                profile = glass.profile(known, path, at.own, Fineness(level, rough))
            profile = profile._replace(density=None)
            return equations.residuals(glass, known, at, path, profile), profile

        staged = (Staged(functools.partial(answer, x), like, known, level) for x in (False, True))
        return cls(glass, known, level, *staged)

    @property
    def only_locates(self) -> Array:
        """Whether that level is the first, whose roots need not be accurate."""
        return self.level == 0

    def answer(self, at: Hierarchy) -> tuple[Array, Profile]:
        """The residuals, and the profile that they come from."""
        return self._fine(at, self.known, self.level)  # type: ignore[no-any-return]

    def inverse(self, at: Hierarchy) -> Array:
        """That of the Jacobian on the rough grid.

        A ripple in the ramp hardly changes φ, and so changes only the equations at its own nodes.
        Only the smoothest changes of the ramp need a derivative. With those changes and the other
        unknowns as the columns of V, WV = 1, and D for that diagonal, J ≈ D + (JV − DV) W.
        """

        def slope(direction: Array) -> Any:
            def answer(numbers: Array) -> Any:
                return self._rough(at.with_numbers(numbers), self.known, self.level)

            return jax.jvp(answer, (at.numbers,), (direction,), has_aux=True)[1:]

        whole = np.eye(at.numbers.size)
        in_ramp = np.isin(np.arange(len(whole)), 1 + 2 * len(at.widths) + np.arange(at.rise.size))
        directions = shares = whole[~in_ramp]
        if at.rise.size:
            modes, coefficients = nodes.lowest_modes(_SMOOTH_MODES)
            directions = np.vstack([directions, modes.T @ whole[in_ramp]])
            shares = np.vstack([shares, coefficients @ whole[in_ramp]])
        slopes, profile = jax.vmap(slope, out_axes=(0, None))(jnp.asarray(directions))
        diagonal = jnp.zeros(len(whole))
        if at.rise.size:
            diagonal = (
                equations.diagonal(at, at.path(self.glass, self.known), profile) @ whole[in_ramp]
            )
        jacobian = jnp.diag(diagonal) + (slopes - directions * diagonal).T @ shares
        return linear.solve(jacobian, jnp.asarray(whole))


class _Walk(NamedTuple):
    numbers: Array
    profile: Profile  # From before the last step.
    inverse: Array
    move: Array
    length: Array  # Of the last step, before it was cut.
    needs_jacobian: Array
    steps: Array
    jacobians: Array
    setbacks: Array
    converged: Array
    going: Array


def root(system: System, guess: Hierarchy, is_wanted: Array) -> tuple[Hierarchy, Profile, Array]:
    """The stationary hierarchy with the slots of a guess, its profile, and whether it was found."""
    tolerance = jnp.where(system.only_locates, _ROUGH_TOLERANCE, _TOLERANCE)
    ceiling = system.glass.scale(system.known).ceiling

    def advance(walk: _Walk) -> _Walk:
        at = guess.with_numbers(walk.numbers)
        residuals, profile = system.answer(at)
        inverse = lax.cond(walk.needs_jacobian, lambda: system.inverse(at), lambda: walk.inverse)
        step = -inverse @ residuals
        units = jnp.append(np.ones(size - at.own.size), jnp.full(at.own.size, profile.own_unit))
        length, broken = jnp.abs(step / units).max(), ~jnp.isfinite(step.sum() + profile.potential)
        shrinking = jnp.where(walk.steps == 0, _FAST, length / walk.length)
        # A step leaves about its length times the rate of shrinking, which is doubled for safety.
        converged = ~broken & (length * jnp.clip(2 * shrinking, 1e-3, 1) < tolerance)
        # A step that has grown with an old Jacobian is not taken.
        is_wasted = ~walk.needs_jacobian & (shrinking > 1) & ~converged
        new = _within_bounds(at, step * ~is_wasted / jnp.maximum(length / _LONGEST, 1), ceiling)
        # From where the equations are not finite, it goes half way back, and keeps the other half.
        move = jnp.where(broken, -walk.move / 2, new.numbers - walk.numbers)
        setbacks = walk.setbacks + broken
        is_stuck = (new.in_use & (new.widths < _CLOSED)).any()
        is_stuck |= (
            ~is_wasted & ~converged & (jnp.abs(move / units).max() < 1e-3 * jnp.minimum(length, 1))
        )
        gives_up = is_stuck | (setbacks > _MOST_SETBACKS) | (walk.steps >= _MOST_STEPS)
        gives_up |= (walk.jacobians >= _MOST_JACOBIANS) | (broken & (walk.steps == 0))
        return _Walk(
            numbers=walk.numbers + move,
            profile=profile,
            inverse=inverse,
            move=jnp.where(broken, -move, move),
            length=jnp.where(broken | is_wasted, walk.length, length),
            needs_jacobian=broken | (shrinking > _FAST) | (length > _LONGEST / 5),
            steps=walk.steps + 1,
            jacobians=walk.jacobians + walk.needs_jacobian,
            setbacks=setbacks,
            converged=converged & ~is_stuck,
            going=~(converged | gives_up),
        )

    size, yes = guess.numbers.size, jnp.asarray(True)
    blank = jax.tree.map(lambda x: jnp.zeros(x.shape), system._fine.result[1])
    counts = (jnp.asarray(0), jnp.asarray(0), jnp.asarray(0))
    start = _Walk(
        guess.numbers,
        blank,
        jnp.eye(size),
        jnp.zeros(size),
        jnp.ones(()),
        yes,
        *counts,
        ~yes,
        is_wanted,
    )
    walk = lax.while_loop(lambda walk: walk.going, advance, start)
    return guess.with_numbers(walk.numbers), walk.profile, walk.converged


def _within_bounds(at: Hierarchy, step: Array, ceiling: Array) -> Hierarchy:
    """The hierarchy after a step. A width that would turn negative is about squared instead, so
    that a narrow slot is found, and one that is not wanted soon closes."""
    new = at.with_numbers(at.numbers + step)
    widths = jnp.maximum(new.widths, at.widths**2 / (1 + 4 * at.widths))
    new = new._replace(first=jnp.maximum(new.first, 0), widths=widths * at.in_use)
    shrunk = jnp.minimum(ceiling / (new.depths[-1] + 1e-300), 1)
    return new._replace(first=shrunk * new.first, widths=shrunk * new.widths)


def attached(system: System, at: Hierarchy, known: dict[str, Array]) -> Array:
    """The numbers of a root as a function of `known`, by the implicit function theorem."""

    def slopes(names: list[str], known: dict[str, Array], context: Any) -> dict[str, Array]:
        at, found_at, level = context
        inverse = dataclasses.replace(system, known=found_at, level=level).inverse(at)
        numbers: Array = attach(known, context)  # Higher derivatives must see the root move.
        layout = Layout({x: known[x].shape for x in names}, names)

        def residuals(numbers: Array, varied: Array) -> Any:
            return system._fine(at.with_numbers(numbers), known | layout.unpack(varied), level)[0]

        def refined(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            def defect(response: Array, direction: Array) -> Any:
                return jax.jvp(residuals, (numbers, layout.pack(known)), (response, direction))[1]

            responses, _, count = carry
            change = jax.vmap(defect)(responses, jnp.eye(layout.size)) @ inverse.T
            error = jnp.abs(change).max(axis=1) / (1 + jnp.abs(responses).max(axis=1))
            return responses - change, lax.stop_gradient(error), count + 1

        responses, errors, _ = lax.while_loop(
            lambda carry: (carry[1] > 10 * _TOLERANCE).any() & (carry[2] < _MOST_REFINEMENTS),
            refined,
            (jnp.zeros((layout.size, numbers.size)), jnp.ones(layout.size), jnp.asarray(0)),
        )
        return layout.unpack(jnp.where(errors < _DERIVATIVE_ERROR, responses.T, np.nan))

    attach: Any = with_jacobian(lambda _, context: context[0].numbers, slopes)
    return attach(known, (at, system.known, system.level))
