"""A site's term under given steps of breaking: `parisi` for a free energy that is typed by hand,
and `with_steps` for a network under "1rsb" or under a user's `Ansatz`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics.gaussian import level_for, must_nest
from jaxrs._numerics.kinks import NOWHERE, moving_kinks
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.staging import constant, is_traced
from jaxrs.parts._parisi import flow, grid
from jaxrs.parts._parisi.model import MOST_STEPS
from jaxrs.parts._potential import USUAL_WIDTH, Gap, Potential, Weight

_AGREEMENT = 2e-9  # Of two grids outside a model, relative to 1 + |term|.


def parisi(
    site: Callable[[Array], Array] | Potential,
    variances: ArrayLike,
    m: ArrayLike,
    field: ArrayLike = 0.0,
) -> Array:
    """Parisi's recursion: ∫Dz φ₀(field + √v₀ z), where φₖ is the site's own term and

        φᵢ₋₁(h) = (1/mᵢ) ln ∫Dz exp[mᵢ φᵢ(h + √(vᵢ − vᵢ₋₁) z)].

    It runs on a grid of fields, at a cost that is at most linear in the k steps. It has derivatives
    in all its arguments and in all that the site closes over, also where two variances meet. The
    grid is refined like the rule of a `gaussian_mean`. Where that fails the result is NaN or,
    inside a model, the point is flagged.

    Args:
        site: φₖ, a function of one number in `jax.numpy`. It is taken to turn near 0 as ln cosh
            does, and a `Potential` can say otherwise with its `turns` and `width`. If it has kinks,
            as abs(h) has at T = 0, the last step is a quadrature, and must not be empty.
        variances: v₀ ≤ v₁ ≤ … ≤ vₖ, for up to 16 steps.
        m: m₁, …, mₖ.
        field: The mean of the field.
    """
    require_float64()
    variances, m = (jnp.atleast_1d(jnp.asarray(x, float)) for x in (variances, m))
    field = jnp.asarray(field, float)
    if m.ndim > 1 or variances.shape != (len(m) + 1,) or field.ndim:
        raise ValueError(
            "parisi takes k + 1 variances, k sizes m and one field, and not the shapes "
            f"{variances.shape}, {m.shape} and {field.shape}. Map over several with jax.vmap"
        )
    if len(m) > MOST_STEPS:
        raise ValueError(f"parisi has {len(m)} steps, and the limit is {MOST_STEPS}")
    gaps, x = jnp.diff(variances, prepend=0), jnp.append(0, m)
    if not is_traced(gaps) and not (np.asarray(gaps) >= 0).all():
        raise ValueError(f"the variances must rise from 0, each to the next, unlike {variances}")

    site = site if isinstance(site, Potential) else _as_potential(site)
    turns = jnp.zeros(1) if site.turns is None else site.turns
    center, width = turns[jnp.argmin(jnp.abs(turns - field))], site.width
    value = site.value
    if site.turns is not None and width is None:
        energy = Potential(lambda h: -site.value(h), site.turns)
        if not len(m):
            return -energy.mean(field, jnp.sqrt(gaps[0]))
        smooth, width = energy.clustered(gaps[-1], x[-1]), jnp.sqrt(gaps[-1])
        value, gaps, x = lambda h: -smooth.value(h), gaps[:-1], x[:-1]
    turn = grid.Turn(center, _or_usual(width))
    rate, x = _intervals(gaps, x, turn.width)

    def at(level: Array) -> Array:
        laid = grid.laid_out(grid.Fineness(level), rate, turn, field, 0.0)
        return flow.term(laid, laid.tabulated(value), laid.first_weights(field), rate, x)

    if (level := level_for(grid.NESTING)) is not None:
        return at(level)
    level, agreed = constant(lambda: _fine_enough(at))
    if not is_traced(agreed) and not agreed:
        warnings.warn(
            "parisi gave NaN: the site's term is not finite, or turns too sharply for the finest "
            "grid. Say where it turns, and how widely, with a Potential",
            RuntimeWarning,
            stacklevel=2,
        )
    return at(level) * jnp.where(agreed, 1, np.nan)


def with_steps(site: Potential, steps: Sequence[Gap], read: Potential | None = None) -> Potential:
    """The same recursion for a network's energy, from the last of these steps to the first.

    With `read`, it is the mean of that potential under the weights of all the steps.

    For one step, nested quadrature is quicker than the grid and resolves colder points. The grid
    takes over where the nodes would multiply further: with more steps, or where the site is itself
    an integral and all three are cut into pieces at its turns.
    """
    is_costly = len(steps) + (site._is_an_integral and site.turns is not None) > 1
    has_closed_steps = type(site).clustered is not Potential.clustered
    if is_costly and not (has_closed_steps or must_nest()):
        return _OnAGrid(site, steps, read)
    for gap, m in reversed(steps):
        site, read = site.clustered(gap, m), read and site.clustered(gap, m, read)
    return read or site


class _OnAGrid(Potential):
    """A site after some steps. Each of its means solves Parisi's equation once."""

    def __init__(self, site: Potential, steps: Sequence[Gap], read: Potential | None) -> None:
        super().__init__(lambda field: self.mean(field, 0.0), ())
        self._site, self._steps, self._read = site, steps, read

    def mean(self, center: Any, spread: Any, weight: Weight | None = None) -> Array:
        # With no weight, the Gaussian field is one more step, whose m is 0.
        site, steps = self._site, self._steps if weight else [(spread**2, 0), *self._steps]
        gaps, m = jnp.array(steps, float).T
        turns = jnp.zeros(1) if site.turns is None else site.turns
        turns = jnp.where(jnp.abs(turns) < NOWHERE, turns, 0)
        turn = grid.Turn((turns.min() + turns.max()) / 2, _or_usual(site.width))
        rate, x = _intervals(gaps, m, turn.width)
        laid = grid.laid_out(grid.in_force(), rate, turn, center, spread**2 if weight else 0.0)
        first = Potential(laid.first_weights, width=site._widened(gaps.sum()))
        weights = first.mean(center, spread, weight) if weight else laid.first_weights(center)
        problem = laid, -laid.tabulated(site.value), weights, rate, x
        if self._read is None:
            return -flow.term(*problem)
        return flow.solved(*problem, rough=False).last_weights @ laid.tabulated(self._read.value)


def _intervals(gaps: Array, m: Array, width: Any) -> tuple[Array, Array]:
    """dv/dτ and x at the nodes of each step, for a site whose turn has this width."""
    later = jnp.cumsum(gaps[::-1])[::-1] - gaps
    rate = gaps[:, None] * grid.shares(gaps, width**2 + later)
    return rate, jnp.broadcast_to(m[:, None], rate.shape)


def _or_usual(width: Any) -> Any:
    return USUAL_WIDTH if width is None else width


def _as_potential(site: Any) -> Potential:
    if not callable(site):
        raise TypeError(f"a site's term is a function of one number, not {site!r}")
    return Potential(site, moving_kinks(site))


def _fine_enough(at: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The first level that agrees with the one before it, and whether there is one."""

    def climb(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        level, before, _ = carry
        value = at(level + 1)
        return level + 1, value, jnp.abs(value - before) <= _AGREEMENT * (1 + jnp.abs(value))

    start = jnp.asarray(grid.FINE - 2), jnp.asarray(np.nan), jnp.asarray(False)
    level, _, agreed = lax.while_loop(lambda x: ~x[2] & (x[0] < grid.FINEST), climb, start)
    return level, agreed
