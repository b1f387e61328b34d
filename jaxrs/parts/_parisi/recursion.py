"""`parisi`: a site's term under any number of steps, for a free energy that is typed by hand."""

import warnings
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxrs._numerics.gaussian import level_for
from jaxrs._numerics.kinks import moving_kinks
from jaxrs._numerics.precision import require_float64
from jaxrs._numerics.staging import constant, is_traced
from jaxrs.parts._parisi import grid
from jaxrs.parts._parisi.model import MOST_STEPS
from jaxrs.parts._potential import USUAL_WIDTH, Potential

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
    width = USUAL_WIDTH if width is None else width
    rate = gaps[:, None] * grid.shares(gaps, width**2 + jnp.cumsum(gaps[::-1])[::-1] - gaps)
    x = jnp.broadcast_to(x[:, None], rate.shape)

    def at(level: Array) -> Array:
        laid = grid.laid_out(grid.Fineness(level), rate, grid.Turn(center, width), field, 0.0)
        return grid.term(laid, laid.tabulated(value), laid.first_weights(field), rate, x)

    if (level := level_for(grid.DEPTH)) is not None:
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
